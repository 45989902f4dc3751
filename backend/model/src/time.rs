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
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(
            time.duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_millis() as i64,
        )
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + time.since(Timestamp::from_millis(0))
    }
}

impl std::fmt::Display for Timestamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // RFC 3339 has no year after 9999.
        const LAST: Timestamp = Timestamp(253_402_300_799_999);
        humantime::format_rfc3339_millis(UNIX_EPOCH + LAST.min(*self).since(Self(0))).fmt(f)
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

impl From<&jiff::Zoned> for Timestamp {
    fn from(time: &jiff::Zoned) -> Self {
        Self(time.timestamp().as_millisecond())
    }
}

impl Timestamp {
    pub fn in_zone(self, zone: &jiff::tz::TimeZone) -> jiff::Zoned {
        jiff::Timestamp::from_millisecond(self.0)
            .unwrap_or(jiff::Timestamp::MAX)
            .to_zoned(zone.clone())
    }
}

/// Reads `2027-01-05 14:00`, a date, RFC 3339, `14:00` (the next one), `+2h`, `now+2hours`, `tomorrow`,
/// `noon` or `midnight`, in the zone of `now`.
pub fn parse_time(text: &str, now: &jiff::Zoned) -> Result<Timestamp, Invalid> {
    let lower = text.trim().to_lowercase();
    if let Some(delay) = lower
        .trim_start_matches("now")
        .trim_start()
        .strip_prefix('+')
    {
        // Slurm's bare number is seconds.
        return Ok(
            Timestamp::from(now).plus_seconds(delay.parse().or_else(|_| parse_duration(delay))?)
        );
    }
    let next = |clock: jiff::civil::Time| {
        let today = now.with().time(clock).build().ok()?;
        if today > *now {
            Some(today)
        } else {
            today.tomorrow().ok()
        }
    };
    let zone = || now.time_zone().clone();
    let found = match &*lower {
        "now" => Some(now.clone()),
        "today" => now.start_of_day().ok(),
        "tomorrow" | "midnight" => next(jiff::civil::Time::midnight()),
        "noon" => next(jiff::civil::time(12, 0, 0, 0)),
        _ if !lower.contains('-') => format!(
            "{}{lower}",
            if lower.find(':') == Some(1) { "0" } else { "" }
        )
        .parse()
        .ok()
        .filter(|_| lower.contains(':'))
        .and_then(next),
        _ => match lower.parse::<jiff::Timestamp>() {
            Ok(instant) => Some(instant.to_zoned(zone())),
            Err(_) => {
                match lower
                    .parse::<jiff::civil::DateTime>()
                    .and_then(|local| Ok((local, local.to_zoned(zone())?)))
                {
                    Ok((local, zoned)) if zoned.datetime() != local && lower.contains(':') => {
                        return Err(Invalid(format!(
                            "There is no \"{text}\": the clocks skip it."
                        )));
                    }
                    found => found.ok().map(|(_, zoned)| zoned),
                }
            }
        },
    };
    let unreadable = || {
        Invalid(format!(
            "\"{text}\" is not a time that Skep can read. Write it like 2027-01-05 14:00, 14:00 or +2h."
        ))
    };
    found.as_ref().map(Timestamp::from).ok_or_else(unreadable)
}

/// Reads the end of some time, where a date alone means the last moment of that day.
pub fn parse_last_day(text: &str, now: &jiff::Zoned) -> Result<Timestamp, Invalid> {
    let time = parse_time(text, now)?;
    let is_date = !text.contains(':') && text.trim().parse::<jiff::civil::Date>().is_ok();
    Ok(time
        .in_zone(now.time_zone())
        .end_of_day()
        .ok()
        .filter(|_| is_date)
        .map_or(time, |end| (&end).into()))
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
    seconds
        .try_into()
        .map_err(|_| Invalid(format!("The time \"{text}\" is too long.")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_in_the_zone_of_whoever_types_them() {
        let now = "2027-01-05T13:00+01:00[+01:00]".parse().unwrap();
        let read = |text| parse_time(text, &now).map(|time| time.to_string()[..16].to_owned());
        for text in [
            "14:30",
            "2027-01-05 14:30",
            "2027-01-05T14:30:00",
            "2027-01-05T13:30:00Z",
            "+90m",
            "now+5400",
            "now + 1h 30m",
        ] {
            assert_eq!(read(text).unwrap(), "2027-01-05T13:30", "{text}");
        }
        assert_eq!(
            ["9:00", "tomorrow"].map(|text| read(text).unwrap()),
            ["2027-01-06T08:00", "2027-01-05T23:00"]
        );
        assert!(
            ["01/02/2027", "14", "2027-02-30"]
                .into_iter()
                .all(|text| read(text).is_err())
        );
        assert!(
            parse_time("2027-03-28 02:30", &now.in_tz("Europe/Berlin").unwrap())
                .unwrap_err()
                .0
                .contains("skip")
        );
    }

    #[test]
    fn durations_are_read_as_people_type_them() {
        for text in [
            "90m",
            "1h30m",
            " 1h 30m ",
            "1.5h",
            "01:30:00",
            "90 minutes",
            "90M",
            "5400s",
        ] {
            assert_eq!(parse_duration(text), Ok(5400), "{text}");
        }
    }

    #[test]
    fn ambiguous_durations_are_refused_with_the_cause() {
        assert!(parse_duration("10").unwrap_err().0.contains("needs a unit"));
        assert!(parse_duration("10:00").unwrap_err().0.contains("01:30:00"));
        assert!(
            parse_duration("9999999h")
                .unwrap_err()
                .0
                .contains("too long")
        );
    }

    #[test]
    fn timestamps_are_rfc_3339_in_utc() {
        let instant = Timestamp::from_millis(1_700_000_000_250);
        let json = serde_json::to_string(&instant).unwrap();
        assert_eq!(json, r#""2023-11-14T22:13:20.250Z""#);
        assert_eq!(serde_json::from_str::<Timestamp>(&json).unwrap(), instant);
        assert_eq!(
            Timestamp::from_millis(i64::MAX).to_string(),
            "9999-12-31T23:59:59.999Z"
        );
    }
}
