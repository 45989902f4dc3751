//! Reads the numbers that teachers and students type.

use std::ops::RangeInclusive;

/// Reads a number such as `3.14`, `3,14`, `1e-3`, `1 024` or `1/4`. The error is a sentence.
pub(super) fn read_number(typed: &str) -> Result<f64, String> {
    let typed = typed.trim();
    let text = typed.replace('\u{2212}', "-");
    if is_ambiguous(&text) {
        return Err(format!(
            "\"{typed}\" can be read in two ways. Write {} or {}.",
            text.replace(',', ""),
            text.replace(',', ".")
        ));
    }

    let value = match text.split_once('/') {
        Some((above, below)) => decimal(above)
            .zip(decimal(below))
            .map(|(above, below)| above / below),
        None => decimal(&text),
    };
    value.filter(|value| value.is_finite()).ok_or_else(|| {
        format!("\"{typed}\" is not a number. Write it like 42, -0.5 or 1e-3, with no unit.")
    })
}

/// Whether the text's one comma may be a decimal comma or may separate thousands, as in `1,024`.
fn is_ambiguous(text: &str) -> bool {
    text.matches(',').count() == 1 && is_grouped(text, |character| character == ',')
}

/// Whether the text is a whole number with a separator before each group of three digits.
fn is_grouped(text: &str, is_separator: impl Fn(char) -> bool) -> bool {
    let groups: Vec<&str> = text
        .trim_start_matches(['-', '+'])
        .split(is_separator)
        .collect();
    let [first, later @ ..] = groups.as_slice() else {
        return false;
    };
    groups
        .iter()
        .all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && !later.is_empty()
        && later.iter().all(|group| group.len() == 3)
}

fn decimal(text: &str) -> Option<f64> {
    let text = text.trim();
    // The decimal mark is the last point or comma, unless that mark occurs more than once.
    let mark = text.chars().rfind(|character| ".,".contains(*character));
    let (whole, fraction) = match mark {
        Some(mark) if text.matches(mark).count() == 1 => text.split_once(mark)?,
        _ => (text, ""),
    };

    let is_separator = |character: char| ".,'".contains(character) || character.is_whitespace();
    let whole = if is_grouped(whole, is_separator) {
        whole.replace(is_separator, "")
    } else {
        whole.to_owned()
    };
    if fraction.is_empty() {
        whole.parse().ok()
    } else {
        format!("{whole}.{fraction}").parse().ok()
    }
}

/// Reads the numbers that GIFT's `7`, `3.14:0.01` or `1..5` accepts. The error is a sentence.
pub(super) fn read_range(text: &str) -> Result<RangeInclusive<f64>, String> {
    let (low, high) = if let Some((low, high)) = text.split_once("..") {
        (read_number(low)?, read_number(high)?)
    } else {
        let (value, tolerance) = text.split_once(':').unwrap_or((text, "0"));
        let value = read_number(value)?;
        let tolerance = read_number(tolerance)?;
        (value - tolerance, value + tolerance)
    };
    if low > high {
        return Err(format!(
            "No number is within \"{text}\". Write a range like 1..5, or a tolerance like 3:0.5."
        ));
    }

    // Without this slack, rounding would put 0.8 outside of 0.7:0.1.
    let slack = low.abs().max(high.abs()) * 1e-14;
    Ok(low - slack..=high + slack)
}

/// Writes what [`read_range`] reads, for a student.
pub(super) fn describe_range(text: &str) -> String {
    match text.split_once(':') {
        Some((value, tolerance)) if read_number(tolerance) == Ok(0.0) => value.trim().to_owned(),
        Some((value, tolerance)) => format!("{} ± {}", value.trim(), tolerance.trim()),
        None => text.replace("..", " to "),
    }
}
