//! Accounting: core-hours, GPU-hours, waits and utilisation. A job's time is split among the periods
//! in which it ran.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::ToSpan;
use jiff::tz::TimeZone;
use skep_courses::spreadsheet::{text_cell, write_csv};
use skep_model::{Action, JobId, Timestamp, User, parse_last_day, parse_time};
use skep_protocol::rest::{Period, Usage, UsageFilter, UsageKey, UsageRow};
use skep_store::{Store, UsageQuery, UsageRecord};

use crate::access::{ListFilter, Resource, authorize};
use crate::content::fair_limits::FairLimits;
use crate::support::now;
use crate::{Error, Result};

const DEFAULT_DAYS: i32 = 30;
const MAX_PERIODS: usize = 1000;
const MAX_ROWS: usize = 100_000;

pub struct Accounting {
    pub(crate) store: Store,
    pub(crate) limits: Arc<FairLimits>,
}

/// Looks a time zone up by its name. With no name, it returns the server's.
pub fn time_zone(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name else {
        return Ok(TimeZone::system());
    };
    TimeZone::get(name.trim()).map_err(|_| {
        Error::invalid(format!(
            "The server knows no time zone \"{name}\". Write it like Europe/Berlin or UTC."
        ))
    })
}

fn report_range(filter: &UsageFilter, zone: &TimeZone) -> Result<Range<Timestamp>> {
    let present = now().in_zone(zone);
    let to = match &filter.to {
        Some(text) => parse_last_day(text, &present)?,
        None => Timestamp::from(&present),
    };
    let from = match &filter.from {
        // A time of day means the last one here, and not the next.
        Some(text) if text.contains(':') => {
            Some(parse_time(text, &present.saturating_sub(1.day()))?)
        }
        Some(text) => Some(parse_time(text, &present)?),
        None => {
            let first_day = to
                .plus_millis(-1)
                .in_zone(zone)
                .saturating_sub((DEFAULT_DAYS - 1).days());
            first_day.start_of_day().ok().as_ref().map(Timestamp::from)
        }
    };
    match from {
        Some(from) if from < to => Ok(from..to),
        _ => Err(Error::invalid("\"from\" must be before \"to\".")),
    }
}

/// One hour, day, week or month of a report, cut to the report's range.
struct ReportPeriod {
    name: Option<String>,
    times: Range<Timestamp>,
}

fn split_into_periods(
    range: &Range<Timestamp>,
    period: Period,
    zone: &TimeZone,
) -> Result<Vec<ReportPeriod>> {
    let from = range.start.in_zone(zone);
    let (first, step) = match period {
        Period::Hour => (
            from.with().minute(0).second(0).subsec_nanosecond(0).build(),
            1.hour(),
        ),
        Period::Day => (from.start_of_day(), 1.day()),
        Period::Week => {
            let monday = from.saturating_sub(from.weekday().to_monday_zero_offset().days());
            (monday.start_of_day(), 1.week())
        }
        Period::Month => (
            from.first_of_month().and_then(|first| first.start_of_day()),
            1.month(),
        ),
    };
    let start_of = |number: usize| first.as_ref().ok()?.checked_add(step * number as i64).ok();
    let format = if period == Period::Hour {
        "%Y-%m-%d %H:%M"
    } else {
        "%Y-%m-%d"
    };

    let mut periods = Vec::new();
    while let Some((start, end)) = start_of(periods.len()).zip(start_of(periods.len() + 1))
        && Timestamp::from(&start) < range.end
    {
        if periods.len() == MAX_PERIODS {
            return Err(Error::invalid(format!(
                "That is more than {MAX_PERIODS} periods. Choose longer ones, or a shorter time."
            )));
        }
        periods.push(ReportPeriod {
            name: Some(start.strftime(format).to_string()),
            times: range.start.max((&start).into())..range.end.min((&end).into()),
        });
    }
    Ok(periods)
}

/// Returns the hours of `amount` cores or cards during `held`, as far as they fall within `period`.
fn hours_held(amount: u32, held: &Range<Timestamp>, period: &Range<Timestamp>) -> f64 {
    let overlap = held.end.min(period.end).since(held.start.max(period.start));
    f64::from(amount) * overlap.as_secs_f64() / 3600.0
}

/// Returns an empty row for the user, group, queue or job that this attempt counts towards.
fn row_for(by: Option<UsageKey>, used: &UsageRecord) -> UsageRow {
    let has = |key| by == Some(key) || by == Some(UsageKey::Job);
    UsageRow {
        job: has(UsageKey::Job).then_some(used.job),
        name: has(UsageKey::Job).then(|| used.name.clone()),
        user: has(UsageKey::User).then(|| used.user.clone()),
        group: has(UsageKey::Group).then(|| used.group.clone()).flatten(),
        queue: has(UsageKey::Queue).then(|| used.queue.clone()),
        ..UsageRow::default()
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    /// The place of the row's period.
    period: usize,
    job: Option<JobId>,
    subject: String,
}

/// A report, while attempts are being added to it.
struct UsageTable {
    periods: Vec<ReportPeriod>,
    by: Option<UsageKey>,
    rows: BTreeMap<RowKey, UsageRow>,
    now: Timestamp,
}

impl UsageTable {
    fn new(periods: Vec<ReportPeriod>, by: Option<UsageKey>) -> Self {
        let mut rows = BTreeMap::new();
        // A report on the whole cluster also shows the periods in which nothing ran.
        if by.is_none() {
            for period in 0..periods.len() {
                rows.insert(
                    RowKey {
                        period,
                        job: None,
                        subject: String::new(),
                    },
                    UsageRow::default(),
                );
            }
        }
        Self {
            periods,
            by,
            rows,
            now: now(),
        }
    }

    fn add(&mut self, attempt: &UsageRecord) {
        let ran = attempt.started_at..attempt.finished_at.unwrap_or(self.now);
        let empty = row_for(self.by, attempt);
        let first = self
            .periods
            .partition_point(|period| period.times.end <= ran.start);

        for (place, period) in self.periods.iter().enumerate().skip(first) {
            if period.times.start > ran.end {
                break;
            }
            let key = RowKey {
                period: place,
                job: empty.job,
                subject: empty.subject(),
            };
            let row = self.rows.entry(key).or_insert_with(|| empty.clone());
            row.core_hours += hours_held(attempt.cores, &ran, &period.times);
            row.gpu_hours += hours_held(attempt.gpus, &ran, &period.times);

            // A job and its wait count in the period in which it started.
            if period.times.contains(&ran.start) {
                let wait_s = ran.start.since(attempt.eligible_at).as_secs_f64();
                row.jobs += 1;
                row.mean_wait_s += (wait_s - row.mean_wait_s) / f64::from(row.jobs);
                row.max_wait_s = row.max_wait_s.max(wait_s);
            }
        }
    }

    /// Sorts the rows by period, with the largest use first. `capacity` has the cluster's cores from each
    /// time on.
    fn finish(self, capacity: &[(Timestamp, u32)]) -> Vec<UsageRow> {
        let available_in = |period: &ReportPeriod| -> f64 {
            let ends = capacity
                .iter()
                .skip(1)
                .map(|(from, _)| *from)
                .chain([self.now]);
            capacity
                .iter()
                .zip(ends)
                .map(|(&(from, cores), end)| hours_held(cores, &(from..end), &period.times))
                .sum()
        };
        let available: Vec<f64> = self.periods.iter().map(available_in).collect();

        let mut rows: Vec<(RowKey, UsageRow)> = self.rows.into_iter().collect();
        rows.sort_by(|(key, row), (other_key, other)| {
            key.period
                .cmp(&other_key.period)
                .then(other.core_hours.total_cmp(&row.core_hours))
        });
        for (key, row) in &mut rows {
            row.period.clone_from(&self.periods[key.period].name);
            if available[key.period] > 0.0 {
                row.utilisation = (row.core_hours / available[key.period]).min(1.0);
            }
        }
        rows.into_iter().map(|(_, row)| row).collect()
    }
}

impl Accounting {
    pub async fn report(&self, actor: &User, filter: &UsageFilter) -> Result<Usage> {
        if let Some(name) = &filter.user {
            authorize(actor, Action::View, Resource::Usage(name))?;
        }
        let user = match ListFilter::of(actor) {
            ListFilter::Everybody => filter.user.as_deref(),
            ListFilter::Only(user) => Some(user.name.as_str()),
        };
        let zone = time_zone(filter.time_zone.as_deref())?;
        let range = report_range(filter, &zone)?;
        let periods = match filter.period {
            Some(period) => split_into_periods(&range, period, &zone)?,
            None => vec![ReportPeriod {
                name: None,
                times: range.clone(),
            }],
        };

        let mut table = UsageTable::new(periods, filter.by);
        let query = UsageQuery {
            from: range.start,
            to: range.end,
            user,
            group: filter.group.as_deref(),
            queue: filter.queue.as_deref(),
        };
        let reading = self.store.visit_usage(&query, |attempt| {
            table.add(&attempt);
            table.rows.len() <= MAX_ROWS
        });
        self.limits.listings.run(actor.id, reading).await?;
        if table.rows.len() > MAX_ROWS {
            return Err(Error::invalid(format!(
                "That is more than {MAX_ROWS} rows. Choose a shorter time."
            )));
        }

        Ok(Usage {
            from: range.start,
            to: range.end,
            items: table.finish(&self.store.capacity().await?),
        })
    }
}

/// The table has the same columns whatever was asked for.
pub fn usage_csv(usage: &Usage) -> Vec<u8> {
    let titles = [
        "period",
        "job",
        "name",
        "user",
        "group",
        "queue",
        "jobs",
        "core_hours",
        "mean_wait_s",
        "max_wait_s",
        "utilisation",
        "gpu_hours",
    ];
    let text = |value: &Option<String>| text_cell(value.as_deref().unwrap_or_default());
    let cells = |row: &UsageRow| {
        [
            text(&row.period),
            row.job.map(|id| id.to_string()).unwrap_or_default(),
            text(&row.name),
            text(&row.user),
            text(&row.group),
            text(&row.queue),
            row.jobs.to_string(),
            format!("{:.6}", row.core_hours),
            format!("{:.1}", row.mean_wait_s),
            format!("{:.1}", row.max_wait_s),
            format!("{:.6}", row.utilisation),
            format!("{:.6}", row.gpu_hours),
        ]
    };
    write_csv(titles, usage.items.iter().map(cells))
}
