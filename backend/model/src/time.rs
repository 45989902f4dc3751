//! Instants, and durations as people type them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ::time::OffsetDateTime;
use ::time::format_description::well_known::Rfc3339;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Invalid;

/// An instant, written as RFC 3339 in UTC with milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Timestamp(i64);

impl Timestamp {
    pub const fn from_millis(since_epoch: i64) -> Self {
        Self(since_epoch)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    pub fn plus_seconds(self, seconds: u32) -> Self {
        Self(self.0 + i64::from(seconds) * 1000)
    }

    /// Zero if `earlier` is in fact later, as after a clock step.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).try_into().unwrap_or(0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64)
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + time.since(Timestamp::from_millis(0))
    }
}

impl std::fmt::Display for Timestamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + self.since(Self(0))).fmt(f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let parsed = OffsetDateTime::parse(&text, &Rfc3339).map_err(serde::de::Error::custom)?;
        Ok(SystemTime::from(parsed).into())
    }
}

/// Reads `90s`, `10m`, `1h 30m`, `1.5h`, `2 days` or `HH:MM:SS` as whole seconds.
///
/// A bare number and `10:00` are refused: Slurm and Torque read them differently.
pub fn parse_duration(text: &str) -> Result<u32, Invalid> {
    let text = text.trim();
    let clock: Option<Vec<u32>> = text.split(':').map(|part| part.parse().ok()).collect();
    let seconds = match clock.as_deref() {
        Some(&[h, m, s]) => u64::from(h) * 3600 + u64::from(m) * 60 + u64::from(s),
        Some(&[n]) => {
            return Err(Invalid(format!("The time \"{text}\" needs a unit: {n}s, {n}m or {n}h.")));
        }
        // Lower case first, or "10M" would be ten months.
        _ => humantime::parse_duration(&text.to_lowercase())
            .map_err(|_| {
                Invalid(format!(
                    "\"{text}\" is not a time that Skep can read. Write it like 90s, 10m, 1h30m or 01:30:00."
                ))
            })?
            .as_secs(),
    };
    seconds.try_into().map_err(|_| Invalid(format!("The time \"{text}\" is too long.")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for text in ["90m", "1h30m", " 1h 30m ", "1.5h", "01:30:00", "90 minutes", "90M", "5400s"] {
            assert_eq!(parse_duration(text), Ok(5400), "{text}");
        }
    }

    #[test]
    fn ambiguous_durations_are_refused_with_the_cause() {
        assert!(parse_duration("10").unwrap_err().0.contains("needs a unit"));
        assert!(parse_duration("10:00").unwrap_err().0.contains("01:30:00"));
        assert!(parse_duration("9999999h").unwrap_err().0.contains("too long"));
    }

    #[test]
    fn timestamps_are_rfc_3339_in_utc() {
        let instant = Timestamp::from_millis(1_700_000_000_250);
        let json = serde_json::to_string(&instant).unwrap();
        assert_eq!(json, r#""2023-11-14T22:13:20.250Z""#);
        assert_eq!(serde_json::from_str::<Timestamp>(&json).unwrap(), instant);
    }
}
