//! Reads a schedule from assignment.toml, and writes one back into it.

use jiff::ToSpan;
use jiff::tz::TimeZone;
use skep_model::{Invalid, Timestamp, parse_last_day, parse_time, words};

use super::document::{self, Table, Value, whole_lines};
use super::{Counting, Schedule};

const MAX_ATTEMPTS: u32 = 100_000;

pub(super) fn read_schedule(top: Table, zone: &TimeZone) -> Result<Schedule, Invalid> {
    let counting = [("best", Counting::Best), ("last", Counting::Last)];
    let schedule = Schedule {
        opens: top.read("opens", |value| read_time(value, zone))?,
        due: top.read("due", |value| read_time(value, zone))?,
        late_penalty: top.read("late_penalty", read_percent)?,
        closes: top.read("closes", |value| read_time(value, zone))?,
        attempts: top.read("attempts", |value| value.whole_number(1..=MAX_ATTEMPTS))?,
        counts: top
            .read("counts", |value| value.choice(&counting))?
            .unwrap_or_default(),
    };
    if let Some((key, cause)) = schedule.fault()
        && let Some(value) = top.get(key)
    {
        return Err(value.refuse(cause));
    }
    Ok(schedule)
}

/// A date alone is the start of that day for `opens`, and otherwise its end.
fn read_time(value: Value, zone: &TimeZone) -> Result<Timestamp, Invalid> {
    let text = value.text()?;
    // A time such as "tomorrow" would move with every push, so it must begin with a date.
    let date = text
        .trim()
        .get(..10)
        .and_then(|date| date.parse::<jiff::civil::Date>().ok());
    if date.is_none_or(|date| date.year() < 1971) {
        return Err(value
            .must_be("a time such as 2027-02-01T23:59:00+01:00, 2027-02-01 23:59 or 2027-02-01"));
    }
    let any_time = Timestamp::from_millis(0).in_zone(zone);
    let parse = if value.key == "opens" {
        parse_time
    } else {
        parse_last_day
    };
    parse(&text, &any_time).map_err(|cause| value.refuse(cause))
}

fn read_percent(value: Value) -> Result<f64, Invalid> {
    let percent = value.text()?.trim_end_matches(['%', ' ']).parse();
    percent.map_err(|_| value.must_be("a percentage for each day, such as 10"))
}

impl Schedule {
    /// Returns the schedule of a later term. Its times keep their hour across a change of the clocks.
    pub fn shifted(&self, days: u32, zone: &TimeZone) -> Self {
        /// No time can move further than this, and a span cannot be much longer.
        const MAX_DAYS: u32 = 4_000_000;
        let span = i64::from(days.min(MAX_DAYS)).days();
        let shift = |time: Timestamp| Timestamp::from(&time.in_zone(zone).saturating_add(span));
        Self {
            opens: self.opens.map(shift),
            due: self.due.map(shift),
            closes: self.closes.map(shift),
            ..self.clone()
        }
    }

    /// Returns the key whose value makes no sense, and the reason.
    pub(crate) fn fault(&self) -> Option<(&'static str, &'static str)> {
        let is_before =
            |one: Option<Timestamp>, other| one.zip(other).is_some_and(|(one, other)| one < other);
        if is_before(self.due, self.opens) {
            Some(("due", "The assignment is due before it opens."))
        } else if is_before(self.closes, self.due) {
            Some(("closes", "The assignment closes before it is due."))
        } else if is_before(self.closes, self.opens) {
            Some(("closes", "The assignment closes before it opens."))
        } else if self
            .late_penalty
            .is_some_and(|percent| !(0.0..=100.0).contains(&percent))
        {
            Some((
                "late_penalty",
                "The late penalty must be from 0 to 100 percent for each day.",
            ))
        } else if self.attempts == Some(0) {
            Some(("attempts", "A student needs at least 1 attempt."))
        } else {
            None
        }
    }

    /// Points out settings that are valid, and probably not what the teacher meant.
    pub(super) fn note(&self) -> Option<&'static str> {
        match (self.due, self.late_penalty) {
            (None, Some(_)) => Some("`late_penalty` has no effect, since there is no `due`."),
            (Some(_), None) if self.closes > self.due => Some(
                "Hand-ins are refused after `due`, although `closes` is later. To take late \
                 ones, set `late_penalty`, which may be 0.",
            ),
            (_, Some(percent)) if percent > 0.0 && percent < 1.0 => Some(
                "`late_penalty` is in percent, so a day costs less than 1% of the points. For a \
                 tenth of them, write 10.",
            ),
            _ => None,
        }
    }

    /// Tells a teacher which settings of the `earlier` schedule a push has changed. Their own copy
    /// of the folder does not have what was set on the server.
    pub fn note_on_replacing(&self, earlier: &Self, zone: &TimeZone) -> Option<String> {
        let pairs = earlier.entries(zone).into_iter().zip(self.entries(zone));
        let replaced: Vec<String> = pairs
            .filter(|(before, after)| before != after)
            .filter_map(|((key, value), _)| Some(format!("`{key} = {}`", value?)))
            .collect();
        (!replaced.is_empty()).then(|| {
            format!(
                "The schedule is now that of assignment.toml, and no longer has {}.",
                words::join(replaced)
            )
        })
    }

    /// Returns each key with its value in TOML. A key that has its default has no value.
    fn entries(&self, zone: &TimeZone) -> [(&'static str, Option<String>); 6] {
        let time = |time: Timestamp| {
            time.in_zone(zone)
                .strftime("%Y-%m-%dT%H:%M:%S%.f%:z")
                .to_string()
        };
        let counts = self.counts;
        [
            ("opens", self.opens.map(time)),
            ("due", self.due.map(time)),
            (
                "late_penalty",
                self.late_penalty.map(|percent| percent.to_string()),
            ),
            ("closes", self.closes.map(time)),
            ("attempts", self.attempts.map(|limit| limit.to_string())),
            (
                "counts",
                (counts != Counting::default()).then(|| format!("\"{counts}\"")),
            ),
        ]
    }
}

/// Returns the definition with another schedule. Only the lines of the keys that change are
/// touched, so the teacher's comments and layout stay.
pub fn with_schedule(
    definition: &[u8],
    schedule: &Schedule,
    zone: &TimeZone,
) -> Result<String, Invalid> {
    if let Some((_, cause)) = schedule.fault() {
        return Err(Invalid(cause.into()));
    }
    let read = |text: &str| read_schedule(Table::top(text, &document::parse(text)?), zone);

    let mut text = document::decode(definition)?;
    let old_entries = read(&text)?.entries(zone);
    for (new, old) in schedule.entries(zone).into_iter().zip(old_entries) {
        if new != old {
            text = with_entry(&text, new.0, new.1)?;
        }
    }
    read(&text)?;
    Ok(text)
}

/// Changes, adds or removes one key at the top of the file.
fn with_entry(text: &str, key: &str, new_value: Option<String>) -> Result<String, Invalid> {
    let entries = document::parse(text)?;
    let top = Table::top(text, &entries);
    let (range, replacement) = match (top.get(key), new_value) {
        (Some(old), Some(new)) => (old.span(), new),
        (Some(old), None) => (whole_lines(text, old.span()), String::new()),
        (None, Some(new)) => {
            let last = top.values().into_iter().rfind(|value| value.key != "check");
            let end = last.map_or(0, |value| whole_lines(text, value.span()).end);
            let line_break = if end > 0 && !text[..end].ends_with('\n') {
                "\n"
            } else {
                ""
            };
            (end..end, format!("{line_break}{key} = {new}\n"))
        }
        (None, None) => (0..0, String::new()),
    };
    let mut changed = text.to_owned();
    changed.replace_range(range, &replacement);
    Ok(changed)
}
