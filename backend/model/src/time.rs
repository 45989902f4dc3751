//! Instants, and the ways in which people type times and durations.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::{SignedDuration, Zoned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Invalid;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// An instant. It is written as RFC 3339 in UTC, with milliseconds.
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

    /// A negative number gives an earlier instant.
    pub fn plus_millis(self, millis: i64) -> Self {
        Self(self.0.saturating_add(millis))
    }

    pub fn plus_seconds(self, seconds: u32) -> Self {
        Self(self.0 + i64::from(seconds) * 1000)
    }

    /// Returns the time since `earlier`. That is zero if `earlier` is in fact later, as after the
    /// clock was set.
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
        // RFC 3339 has no year after 9999. A civil time reaches to its end, and jiff's instants do not.
        let since_epoch = SignedDuration::from_millis(self.0.max(0));
        write!(f, "{:.3}Z", EPOCH.saturating_add(since_epoch))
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
        let pieces = Pieces::parse(&text).map_err(serde::de::Error::custom)?;
        let Some((time, offset)) = pieces.time().zip(pieces.to_numeric_offset()) else {
            return Err(serde::de::Error::custom(
                "write a time like 2027-01-05T14:00:00Z",
            ));
        };
        let local = pieces.date().to_datetime(time).duration_since(EPOCH);
        let since_epoch = local - SignedDuration::from_secs(offset.seconds().into());
        Ok(Self(since_epoch.as_millis().max(0) as i64))
    }
}

impl From<&Zoned> for Timestamp {
    fn from(time: &Zoned) -> Self {
        Self(time.timestamp().as_millisecond())
    }
}

impl Timestamp {
    pub fn in_zone(self, zone: &jiff::tz::TimeZone) -> Zoned {
        jiff::Timestamp::from_millisecond(self.0)
            .unwrap_or(jiff::Timestamp::MAX)
            .to_zoned(zone.clone())
    }
}

/// Reads `2027-01-05 14:00`, a date, RFC 3339, `14:00` (the next one), `+2h`, `now+2hours`, `tomorrow`,
/// `noon` or `midnight`, in the zone of `now`.
pub fn parse_time(text: &str, now: &Zoned) -> Result<Timestamp, Invalid> {
    let lower = text.trim().to_lowercase();
    if let Some(delay) = lower
        .trim_start_matches("now")
        .trim_start()
        .strip_prefix('+')
    {
        // Slurm takes a bare number here for seconds.
        let delay_s = delay.parse().or_else(|_| parse_duration(delay))?;
        return Ok(Timestamp::from(now).plus_seconds(delay_s));
    }

    let found = match &*lower {
        "now" => Some(now.clone()),
        "today" => now.start_of_day().ok(),
        "tomorrow" | "midnight" => next_at(Time::midnight(), now),
        "noon" => next_at(jiff::civil::time(12, 0, 0, 0), now),
        _ if lower.contains('-') => parse_date(text, now)?,
        _ => parse_time_of_day(&lower).and_then(|time| next_at(time, now)),
    };
    found.as_ref().map(Timestamp::from).ok_or_else(|| {
        Invalid(format!("\"{text}\" is not a time that Skep can read. Write it like 2027-01-05 14:00, 14:00 or +2h."))
    })
}

/// Returns the next moment at which the clock shows `time`.
fn next_at(time: Time, now: &Zoned) -> Option<Zoned> {
    let today = now.with().time(time).build().ok()?;
    if today > *now {
        Some(today)
    } else {
        today.tomorrow().ok()
    }
}

/// Reads `14:00` or `9:00`. An hour alone is refused, since it may have been meant as a delay.
fn parse_time_of_day(text: &str) -> Option<Time> {
    let (hour, rest) = text.split_once(':')?;
    format!("{hour:0>2}:{rest}").parse().ok()
}

/// Reads a date, with or without a time and an offset. Returns `None` if the text is neither.
fn parse_date(text: &str, now: &Zoned) -> Result<Option<Zoned>, Invalid> {
    let zone = now.time_zone().clone();
    if let Ok(instant) = text.trim().parse::<jiff::Timestamp>() {
        return Ok(Some(instant.to_zoned(zone)));
    }
    let Ok(local) = text.trim().parse::<DateTime>() else {
        return Ok(None);
    };

    let zoned = local.to_zoned(zone).ok();
    let is_skipped = zoned
        .as_ref()
        .is_some_and(|zoned| zoned.datetime() != local);
    if is_skipped && text.contains(':') {
        return Err(Invalid(format!(
            "There is no \"{text}\": the clocks skip it."
        )));
    }
    Ok(zoned)
}

/// Reads the end of a period. A date alone means the last moment of that day.
pub fn parse_last_day(text: &str, now: &Zoned) -> Result<Timestamp, Invalid> {
    let time = parse_time(text, now)?;
    let is_date = !text.contains(':') && text.trim().parse::<Date>().is_ok();
    if is_date && let Ok(end) = time.in_zone(now.time_zone()).end_of_day() {
        return Ok((&end).into());
    }
    Ok(time)
}

/// Reads `90s`, `10m`, `1h 30m`, `1.5h`, `2 days` or `HH:MM:SS` as whole seconds.
///
/// A bare number and `10:00` are refused, because Slurm and Torque read them differently.
pub fn parse_duration(text: &str) -> Result<u32, Invalid> {
    let text = text.trim();
    let clock: Option<Vec<u32>> = text.split(':').map(|part| part.parse().ok()).collect();
    let total_s = match clock.as_deref() {
        Some(&[hours, minutes, seconds]) => u64::from(hours) * 3600 + u64::from(minutes) * 60 + u64::from(seconds),
        Some(&[number]) => {
            return Err(Invalid(format!("The time \"{text}\" needs a unit: {number}s, {number}m or {number}h.")));
        }
        _ => sum_of_terms(&text.to_lowercase()).ok_or_else(|| {
            Invalid(format!("\"{text}\" is not a time that Skep can read. Write it like 90s, 10m, 1h30m or 01:30:00."))
        })?,
    };
    total_s
        .try_into()
        .map_err(|_| Invalid(format!("The time \"{text}\" is too long.")))
}

/// Adds up terms such as `1.5 days` and `30m`, in seconds. jiff reads each unit, but not the whole text,
/// because it takes no fraction of a day and needs the terms in falling order.
fn sum_of_terms(text: &str) -> Option<u64> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut total_ms = 0.0;
    let mut rest = text;
    loop {
        let (number, after) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, later_terms) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        total_ms += (number.parse::<f64>().ok()? * unit_seconds(unit.trim())? * 1000.0).round();
        if later_terms.is_empty() {
            return Some(total_ms as u64 / 1000);
        }
        rest = later_terms;
    }
}

/// Months and years have their average lengths.
fn unit_seconds(unit: &str) -> Option<f64> {
    const DAY_S: f64 = 86_400.0;
    let span: jiff::Span = format!("1{unit}").parse().ok()?;
    match (span.get_years(), span.get_months()) {
        (1, _) => Some(365.25 * DAY_S),
        (_, 1) => Some(30.44 * DAY_S),
        _ => {
            let length_s = span.total((
                jiff::Unit::Second,
                jiff::SpanRelativeTo::days_are_24_hours(),
            ));
            length_s.ok().filter(|&length_s| length_s > 0.0)
        }
    }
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
            "30m 1h",
            "0.0625d",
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
    fn the_last_instant_that_can_be_stored_is_read_back() {
        let json = r#""9999-12-31T23:59:59.999Z""#;
        let instant: Timestamp = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&instant).unwrap(), json);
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
