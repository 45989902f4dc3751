//! The present time, and the zone in which times are shown.

use std::time::SystemTime;

use jiff::tz::TimeZone;
use skep_model::Timestamp;

pub(crate) struct Clock {
    pub now: Timestamp,
    pub zone: TimeZone,
}

impl Clock {
    /// Reads this machine's time and zone.
    pub fn system() -> Self {
        Self {
            now: SystemTime::now().into(),
            zone: TimeZone::system(),
        }
    }

    /// Writes a time as `2027-01-05 14:00:00`.
    pub fn format(&self, time: Timestamp) -> String {
        self.format_as("%Y-%m-%d %H:%M:%S", time)
    }

    pub fn format_as(&self, pattern: &str, time: Timestamp) -> String {
        time.in_zone(&self.zone).strftime(pattern).to_string()
    }

    /// Writes the time if there is one, and otherwise returns `fallback`.
    pub fn format_or(&self, time: Option<Timestamp>, fallback: &str) -> String {
        match time {
            Some(time) => self.format(time),
            None => fallback.to_owned(),
        }
    }
}
