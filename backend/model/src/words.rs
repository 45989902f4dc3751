//! Wording that several crates share.

use std::time::Duration;

/// `1 core`, `8 cores`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// `a, b, c`.
pub fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The two largest units: `0.3 s`, `45 s`, `2 min 5 s`, `1 h`, `7 d`.
pub fn duration(length: Duration) -> String {
    let seconds = length.as_secs();
    let pair = |unit: u64, name: &str, small: u64, small_name: &str| match seconds % unit / small {
        0 => format!("{} {name}", seconds / unit),
        rest => format!("{} {name} {rest} {small_name}", seconds / unit),
    };
    match seconds {
        0 if length.as_millis() < 100 => format!("{} ms", length.as_millis()),
        0..10 if length.subsec_millis() >= 100 => format!("{seconds}.{} s", length.subsec_millis() / 100),
        0..60 => format!("{seconds} s"),
        60..3600 => pair(60, "min", 1, "s"),
        3600..86_400 => pair(3600, "h", 60, "min"),
        _ => pair(86_400, "d", 3600, "h"),
    }
}

pub fn mebibytes(count: u64) -> String {
    bytesize::ByteSize::mib(count.min(1 << 40)).to_string().replace(".0 ", " ")
}

/// For a file that `node` and an earlier node wrote differently.
pub fn clash_note(path: &str, node: &crate::NodeName) -> String {
    format!(
        "Nodes share no file system, and several wrote the same file, such as \"{path}\". The first node's has that name; the others' are like \"{node}/{path}\"."
    )
}

pub fn seconds(seconds: u32) -> String {
    duration(Duration::from_secs(seconds.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_their_two_largest_units() {
        let said = [40, 340, 2000, 45_500, 125_000, 3_600_000, 93_784_000]
            .map(|millis| duration(Duration::from_millis(millis)));
        assert_eq!(said, ["40 ms", "0.3 s", "2 s", "45 s", "2 min 5 s", "1 h", "1 d 2 h"]);
    }
}
