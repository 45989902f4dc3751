//! Writes and reads times as Slurm does.

use jiff::civil::{Date, Time};
use jiff::{Span, Zoned};
use skep_model::{Timestamp, parse_time};

use crate::output::Clock;

const STANDARD_FORMAT: &str = "%Y-%m-%dT%H:%M:%S";

/// The present time, and the way in which times are to be written.
pub(super) struct Times {
    pub clock: Clock,
    pattern: String,
}

impl Times {
    /// Obeys `SLURM_TIME_FORMAT`, if that is a pattern for `strftime`.
    pub fn system() -> Self {
        let pattern = std::env::var("SLURM_TIME_FORMAT")
            .ok()
            .filter(|pattern| pattern.contains('%'));
        Self {
            clock: Clock::system(),
            pattern: pattern.unwrap_or(STANDARD_FORMAT.into()),
        }
    }

    /// Writes the time if there is one, and otherwise returns `fallback`.
    pub fn write_or(&self, time: Option<Timestamp>, fallback: &str) -> String {
        let Some(time) = time else {
            return fallback.into();
        };
        jiff::fmt::strtime::format(&self.pattern, &time.in_zone(&self.clock.zone))
            .unwrap_or_else(|_| self.clock.format_as(STANDARD_FORMAT, time))
    }

    pub fn write(&self, time: Timestamp) -> String {
        self.write_or(Some(time), "")
    }

    /// Returns the line with which a long listing begins.
    pub fn heading(&self) -> String {
        self.clock.format_as("%a %b %d %H:%M:%S %Y", self.clock.now)
    }

    pub fn now(&self) -> Zoned {
        self.clock.now.in_zone(&self.clock.zone)
    }
}

/// Writes a length of time as `5:00`, `1:05:00` or `2-01:05:00`.
pub(super) fn short_duration(seconds: u64) -> String {
    match seconds {
        0..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        3600..86_400 => format!(
            "{}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        ),
        _ => full_duration(seconds),
    }
}

/// Writes a length of time as `00:05:00` or `2-01:05:00`.
pub(super) fn full_duration(seconds: u64) -> String {
    let within_day = format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600 % 24,
        seconds / 60 % 60,
        seconds % 60
    );
    match seconds / 86_400 {
        0 => within_day,
        days => format!("{days}-{within_day}"),
    }
}

/// Reads a bound of the period that `sacct` covers. A time of day is today's.
pub(super) fn parse_bound(text: &str, now: &Zoned) -> Option<Timestamp> {
    let lower = text.to_lowercase();
    if let Some(amount) = lower.strip_prefix("now-") {
        let seconds = amount
            .parse()
            .or_else(|_| skep_model::parse_duration(amount))
            .ok()?;
        return Some(
            (&now
                .checked_sub(Span::new().try_seconds(seconds).ok()?)
                .ok()?)
                .into(),
        );
    }

    let (day, time) = lower.split_once('-').unwrap_or((&lower, "00:00"));
    let local = match lower.as_str() {
        "midnight" => now.date().at(0, 0, 0, 0),
        "noon" => now.date().at(12, 0, 0, 0),
        _ if !lower.contains('-') && lower.contains(':') => {
            now.date().to_datetime(time_of_day(&lower)?)
        }
        _ if !is_iso_date(&lower)
            && let Some(date) = american_date(day, now) =>
        {
            date.to_datetime(time_of_day(time)?)
        }
        _ => return parse_time(text, now).ok(),
    };
    Some((&local.to_zoned(now.time_zone().clone()).ok()?).into())
}

fn is_iso_date(text: &str) -> bool {
    text.matches('-').count() >= 2
}

fn time_of_day(text: &str) -> Option<Time> {
    let (hour, rest) = text.split_once(':')?;
    format!("{hour:0>2}:{rest}").parse().ok()
}

/// Reads `MMDD[YY]`, `MM/DD[/YY]` or `MM.DD[.YY]`.
fn american_date(text: &str, now: &Zoned) -> Option<Date> {
    let digits = text.replace(['/', '.'], "");
    let whole = match digits.len() {
        4 => format!("{digits}{:02}", now.year() % 100),
        6 => digits,
        _ => return None,
    };
    Date::strptime("%m%d%y", whole).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_of_a_period_are_read_in_slurms_forms() {
        let now = "2027-01-05T13:00+00:00[UTC]".parse().unwrap();
        for (text, expected) in [
            ("now-2hours", "2027-01-05T11:00"),
            ("now-60", "2027-01-05T12:59"),
            ("9:30", "2027-01-05T09:30"),
            ("midnight", "2027-01-05T00:00"),
            ("0102", "2027-01-02T00:00"),
            ("12/31/26-18:00", "2026-12-31T18:00"),
            ("2026-12-27T05:00", "2026-12-27T05:00"),
        ] {
            assert_eq!(
                &parse_bound(text, &now).unwrap().to_string()[..16],
                expected,
                "{text}"
            );
        }
        assert_eq!(parse_bound("13/45", &now), None);
    }

    #[test]
    fn a_duration_has_only_the_fields_that_it_needs() {
        assert_eq!(
            [59, 3900, 93_780].map(short_duration),
            ["0:59", "1:05:00", "1-02:03:00"]
        );
        assert_eq!(full_duration(3900), "01:05:00");
    }
}
