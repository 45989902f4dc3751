//! Times and sizes. The same text means different things to the two systems: `30` is seconds to
//! Torque and minutes to Slurm, and `512` is bytes to one and MiB to the other.

fn number(text: &str) -> Option<u64> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().ok()
    } else {
        None
    }
}

/// Adds up `fields`, each in the unit beside it.
fn total(fields: &[&str], units: &[u64]) -> Option<u64> {
    fields
        .iter()
        .zip(units)
        .try_fold(0u64, |sum, (field, unit)| {
            sum.checked_add(number(field)?.checked_mul(*unit)?)
        })
}

/// Reads `[[[DD:]HH:]MM:]SS[.fraction]`, and returns seconds.
pub(super) fn pbs_time(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let fields: Vec<&str> = whole.rsplit(':').collect();
    if fields.len() > 4 || number(fraction).is_none() {
        return None;
    }
    total(&fields, &[1, 60, 3600, 86_400])?.checked_add(u64::from(fraction >= "5"))
}

/// Reads `[[[[CC]YY]MM]DD]hhmm[.SS]`. What is left out is as it is now, or the next if that has
/// passed.
pub(super) fn pbs_date(text: &str, now: &jiff::Zoned) -> Option<skep_model::Timestamp> {
    let (digits, seconds) = text.split_once('.').unwrap_or((text, "00"));
    let today = now.strftime("%Y%m%d").to_string();
    let omitted = 12usize.checked_sub(digits.len())?;
    let whole = format!("{}{digits}", today.get(..omitted)?);
    if number(&whole).is_none() || number(seconds).is_none() || !digits.len().is_multiple_of(2) {
        return None;
    }

    let given =
        jiff::civil::DateTime::strptime("%Y%m%d%H%M.%S", format!("{whole}.{seconds}")).ok()?;
    let given = given.to_zoned(now.time_zone().clone()).ok()?;
    let step = match digits.len() {
        // This minute is now, and not a day from now.
        _ if now.duration_since(&given).as_secs() < 60 => jiff::Span::new(),
        4 => jiff::Span::new().days(1),
        6 => jiff::Span::new().months(1),
        8 => jiff::Span::new().years(1),
        _ => jiff::Span::new(),
    };
    Some((&given.checked_add(step).ok()?).into())
}

/// Reads a number with a unit such as `g`, `gb` or `mw`, and returns bytes. `default_unit` is the
/// unit when there is none.
pub(super) fn size(text: &str, default_unit: u64) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let (digits, unit) = text.split_at(
        text.find(|character: char| character.is_ascii_alphabetic())
            .unwrap_or(text.len()),
    );
    let (scale, word_bytes) = match unit.strip_suffix('w') {
        Some(scale) => (scale, 8),
        None => (
            unit.strip_suffix("ib")
                .or(unit.strip_suffix('b'))
                .unwrap_or(unit),
            1,
        ),
    };
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|name| *name == scale)?;
    let unit = if unit.is_empty() {
        default_unit
    } else {
        word_bytes << (10 * power)
    };

    // Neither system takes a fraction, but it can mean only one thing.
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    let part = u128::from(number(fraction)?) * u128::from(unit)
        / 10u128.checked_pow(fraction.len() as u32)?;
    number(whole)?.checked_mul(unit)?.checked_add(part as u64)
}

/// Reads a number that must be at least 1.
pub(super) fn count(text: &str) -> Option<u32> {
    number(text)?.try_into().ok().filter(|&count| count > 0)
}

pub(super) fn mebibytes(bytes: u64) -> u64 {
    bytes.div_ceil(1 << 20)
}
