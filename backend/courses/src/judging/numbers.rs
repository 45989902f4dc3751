//! Finds the numbers in a line, and compares them with a tolerance.

/// This stands for a number in a line's wording. No line holds it.
const NUMBER_MARK: char = '\n';

/// A line, taken apart into its numbers and the text around them.
pub(super) struct NumericLine {
    /// A run of blanks is one space here, and there is none beside a number or at the start. So
    /// the widths of columns do not matter.
    pub wording: String,
    pub numbers: Vec<f64>,
}

impl NumericLine {
    pub fn parse(line: &str) -> Self {
        let mut wording = String::new();
        let mut numbers = Vec::new();
        let mut rest = line.trim();
        while let Some(first) = rest.chars().next() {
            if let Some((number, after)) = leading_number(rest) {
                wording.truncate(wording.trim_end_matches(' ').len());
                wording.push(NUMBER_MARK);
                numbers.push(number);
                rest = after.trim_start();
            } else if first.is_whitespace() {
                wording.push(' ');
                rest = rest.trim_start();
            } else {
                // A word is taken whole, since the digits in a name or a hash are no number.
                let word_end = rest.find(|next| !is_in_word(next)).unwrap_or(rest.len());
                let (word, after) = rest.split_at(word_end.max(first.len_utf8()));
                wording += word;
                rest = after;
            }
        }
        Self { wording, numbers }
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Reads a number as C, Fortran or Python prints it, and returns it with the text after it.
fn leading_number(text: &str) -> Option<(f64, &str)> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let after = after_decimal(unsigned).or_else(|| after_named_number(unsigned))?;
    let written = &text[..text.len() - after.len()];
    let number: f64 = written
        .parse()
        .or_else(|_| written.replace(['d', 'D'], "e").parse())
        .ok()?;
    // The sign of a NaN means nothing, and would decide where it is sorted.
    Some((if number.is_nan() { f64::NAN } else { number }, after))
}

fn after_digits(text: &str) -> Option<&str> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    (digits > 0).then(|| &text[digits..])
}

fn after_decimal(text: &str) -> Option<&str> {
    let after_mantissa = match after_digits(text) {
        Some(rest) => rest
            .strip_prefix('.')
            .map_or(rest, |fraction| after_digits(fraction).unwrap_or(fraction)),
        None => after_digits(text.strip_prefix('.')?)?,
    };
    let after_exponent = after_mantissa
        .strip_prefix(['e', 'E', 'd', 'D'])
        .and_then(|exponent| after_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent)));
    Some(after_exponent.unwrap_or(after_mantissa))
}

fn after_named_number(text: &str) -> Option<&str> {
    ["nan", "inf", "infinity"].into_iter().find_map(|name| {
        let (start, after) = text.split_at_checked(name.len())?;
        (start.eq_ignore_ascii_case(name) && !after.starts_with(is_in_word)).then_some(after)
    })
}

/// Whether `actual` is within the tolerance of `expected`, as an absolute or as a relative error.
pub(super) fn is_close(actual: f64, expected: f64, tolerance: f64) -> bool {
    if !actual.is_finite() || !expected.is_finite() || tolerance == 0.0 {
        return actual == expected || (actual.is_nan() && expected.is_nan());
    }
    // Decimal numbers that differ by exactly the tolerance may differ by a little more in binary.
    let rounding = 4.0 * f64::EPSILON * expected.abs().max(tolerance);
    (actual - expected).abs() <= tolerance * expected.abs().max(1.0) + rounding
}

pub(super) fn are_close(actual: &[f64], expected: &[f64], tolerance: f64) -> bool {
    actual.len() == expected.len()
        && actual
            .iter()
            .zip(expected)
            .all(|(actual, expected)| is_close(*actual, *expected, tolerance))
}

/// Whether two lines count as the same. Without a tolerance, they must be equal.
pub(super) fn lines_match(actual: &str, expected: &str, tolerance: Option<f64>) -> bool {
    actual == expected
        || tolerance.is_some_and(|tolerance| {
            let actual = NumericLine::parse(actual);
            let expected = NumericLine::parse(expected);
            actual.wording == expected.wording
                && are_close(&actual.numbers, &expected.numbers, tolerance)
        })
}
