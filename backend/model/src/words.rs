//! Wording that several crates share.

use std::time::Duration;

/// A job whose threads outnumber its cores gets a note that begins with these words.
pub const OVERSUBSCRIBED: &str = "This job is oversubscribed";

/// Counts things, as in `1 core` or `8 cores`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Lists items with commas between them.
pub fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Names ranks, as in `rank 2`, `ranks 0-3, 7` or `ranks 0, 2 … 254`. The numbers must be in order.
pub fn ranks(numbers: impl IntoIterator<Item = u32>) -> String {
    const MAX_RUNS: usize = 6;
    let numbers: Vec<u32> = numbers.into_iter().collect();
    let mut rest = &numbers[..];
    let mut runs = Vec::new();
    while !rest.is_empty() {
        if runs.len() == MAX_RUNS {
            return format!("ranks {} and {} more", join(runs), rest.len());
        }
        let (run, length) = leading_run(rest);
        runs.push(run);
        rest = &rest[length..];
    }
    format!(
        "{} {}",
        if numbers.len() == 1 { "rank" } else { "ranks" },
        join(runs)
    )
}

/// Describes the numbers with a constant step that `numbers` begins with, and says how many they are.
fn leading_run(numbers: &[u32]) -> (String, usize) {
    let first = numbers[0];
    let step = numbers
        .get(1)
        .map_or(0, |second| second.wrapping_sub(first));
    let steps = numbers
        .windows(2)
        .take_while(|pair| pair[1].wrapping_sub(pair[0]) == step);
    let length = 1 + steps.count();
    let last = numbers[length - 1];
    match (step, length) {
        (1, 3..) => (format!("{first}-{last}"), length),
        (_, 5..) => (format!("{first}, {} … {last}", numbers[1]), length),
        _ => (first.to_string(), 1),
    }
}

/// Writes a time that may be very short with three digits, as in `340 ns`, `12.5 ms` or `2.05 s`.
pub fn nanoseconds(ns: u64) -> String {
    let (size, unit) = match ns {
        0..1000 => return format!("{ns} ns"),
        1000..999_500 => (1e3, "µs"),
        999_500..999_500_000 => (1e6, "ms"),
        999_500_000..100_000_000_000 => (1e9, "s"),
        _ => return duration(Duration::from_nanos(ns)),
    };
    let value = ns as f64 / size;
    format!(
        "{value:.*} {unit}",
        usize::from(value < 99.95) + usize::from(value < 9.995)
    )
}

/// Writes a part from 0 to 1 as `0.4%` or `12%`.
pub fn percent(part: f64) -> String {
    format!(
        "{:.*}%",
        usize::from((0.0005..0.0995).contains(&part)),
        part * 100.0
    )
}

pub fn short_time(seconds: f64) -> String {
    nanoseconds((seconds * 1e9) as u64)
}

pub fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).to_string().replace(".0 ", " ")
}

/// Writes a duration in its two largest units, as in `0.3 s`, `2 min 5 s` or `7 d`.
pub fn duration(length: Duration) -> String {
    let seconds = length.as_secs();
    let pair = |unit: u64, name: &str, small: u64, small_name: &str| match seconds % unit / small {
        0 => format!("{} {name}", seconds / unit),
        rest => format!("{} {name} {rest} {small_name}", seconds / unit),
    };
    match seconds {
        0 if length.as_millis() < 100 => format!("{} ms", length.as_millis()),
        0..10 if length.subsec_millis() >= 100 => {
            format!("{seconds}.{} s", length.subsec_millis() / 100)
        }
        0..60 => format!("{seconds} s"),
        60..3600 => pair(60, "min", 1, "s"),
        3600..86_400 => pair(3600, "h", 60, "min"),
        _ => pair(86_400, "d", 3600, "h"),
    }
}

pub fn mebibytes(count: u64) -> String {
    bytes(count.min(1 << 40) << 20)
}

pub fn seconds(seconds: u32) -> String {
    duration(Duration::from_secs(seconds.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_ranks_read_as_few_words() {
        let said = [
            ranks([2]),
            ranks([0, 1]),
            ranks([0, 1, 2, 3, 7]),
            ranks((0..256).step_by(2)),
            ranks((0..9).map(|root| root * root)),
        ];
        assert_eq!(
            said,
            [
                "rank 2",
                "ranks 0, 1",
                "ranks 0-3, 7",
                "ranks 0, 2 … 254",
                "ranks 0, 1, 4, 9, 16, 25 and 3 more"
            ]
        );
    }

    #[test]
    fn short_times_keep_three_digits() {
        assert_eq!(
            [340, 12_500_000, 999_700, 2_050_000_000].map(nanoseconds),
            ["340 ns", "12.5 ms", "1.00 ms", "2.05 s"]
        );
    }

    #[test]
    fn durations_keep_their_two_largest_units() {
        let said = [40, 340, 2000, 45_500, 125_000, 3_600_000, 93_784_000]
            .map(|millis| duration(Duration::from_millis(millis)));
        assert_eq!(
            said,
            [
                "40 ms",
                "0.3 s",
                "2 s",
                "45 s",
                "2 min 5 s",
                "1 h",
                "1 d 2 h"
            ]
        );
    }
}
