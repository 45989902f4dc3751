//! Accounting: core-hours, waits and utilisation. A job's time is split among the periods that it ran in.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{ToSpan, Zoned};
use skep_model::{JobId, Timestamp, User, parse_last_day, parse_time};
use skep_protocol::rest::{Period, Usage, UsageFilter, UsageKey, UsageRow};
use skep_store::{UsageQuery, UsageRecord};

use crate::{Engine, Error, Result, now};

const DEFAULT_DAYS: i32 = 30;
const MAX_PERIODS: usize = 1000;
const MAX_ROWS: usize = 100_000;

/// The server's, if none is named.
pub fn time_zone(name: Option<&str>) -> Result<TimeZone> {
    name.map_or(Ok(TimeZone::system()), |name| {
        TimeZone::get(name.trim()).map_err(|_| {
            Error::invalid(format!(
                "The server knows no time zone \"{name}\". Write it like Europe/Berlin or UTC."
            ))
        })
    })
}

fn range(filter: &UsageFilter, zone: &TimeZone) -> Result<Range<Timestamp>> {
    let present = now().in_zone(zone);
    let to = filter
        .to
        .as_deref()
        .map(|text| parse_last_day(text, &present));
    let to = to.transpose()?.unwrap_or(Timestamp::from(&present));
    let default = || {
        Timestamp::from_millis(to.millis() - 1)
            .in_zone(zone)
            .saturating_sub((DEFAULT_DAYS - 1).days())
            .start_of_day()
    };
    // A time of day means the last one here, and not the next.
    let from = filter
        .from
        .as_deref()
        .map(|text| {
            parse_time(
                text,
                &if text.contains(':') {
                    present.saturating_sub(1.day())
                } else {
                    present.clone()
                },
            )
        })
        .transpose()?;
    let range = from
        .or_else(|| Some((&default().ok()?).into()))
        .map(|from| from..to);
    range
        .filter(|range| !range.is_empty())
        .ok_or_else(|| Error::invalid("\"from\" must be before \"to\"."))
}

/// The name of each period that `range` touches, with the part of it that is within the range.
fn periods(
    range: &Range<Timestamp>,
    period: Period,
    zone: &TimeZone,
) -> Result<Vec<(Option<String>, Range<Timestamp>)>> {
    let from = range.start.in_zone(zone);
    let (first, step) = match period {
        Period::Hour => (
            from.with().minute(0).second(0).subsec_nanosecond(0).build(),
            1.hour(),
        ),
        Period::Day => (from.start_of_day(), 1.day()),
        Period::Week => (
            from.saturating_sub(from.weekday().to_monday_zero_offset().days())
                .start_of_day(),
            1.week(),
        ),
        Period::Month => (
            from.first_of_month().and_then(|first| first.start_of_day()),
            1.month(),
        ),
    };
    let edge = |number: i64| first.as_ref().ok()?.checked_add(step * number).ok();
    let name = |start: &Zoned| {
        start
            .strftime(if period == Period::Hour {
                "%Y-%m-%d %H:%M"
            } else {
                "%Y-%m-%d"
            })
            .to_string()
    };
    let all = (0..)
        .map_while(|number| edge(number).zip(edge(number + 1)))
        .take_while(|(start, _)| Timestamp::from(start) < range.end);
    let all: Vec<_> = all
        .take(MAX_PERIODS + 1)
        .map(|(start, end)| {
            (
                Some(name(&start)),
                range.start.max((&start).into())..range.end.min((&end).into()),
            )
        })
        .collect();
    if all.len() > MAX_PERIODS {
        return Err(Error::invalid(format!(
            "That is more than {MAX_PERIODS} periods. Choose longer ones, or a shorter time."
        )));
    }
    Ok(all)
}

fn core_hours(cores: u32, a: &Range<Timestamp>, b: &Range<Timestamp>) -> f64 {
    f64::from(cores) * a.end.min(b.end).since(a.start.max(b.start)).as_secs_f64() / 3600.0
}

/// An empty row for what `used` counts towards.
fn row_for(by: Option<UsageKey>, used: &UsageRecord) -> UsageRow {
    let has = |key| by == Some(key) || by == Some(UsageKey::Job);
    UsageRow {
        job: has(UsageKey::Job).then_some(used.job),
        name: has(UsageKey::Job).then(|| used.name.clone()),
        user: has(UsageKey::User).then(|| used.user.clone()),
        group: used.group.clone().filter(|_| has(UsageKey::Group)),
        queue: has(UsageKey::Queue).then(|| used.queue.clone()),
        ..UsageRow::default()
    }
}

impl Engine {
    pub async fn usage(&self, actor: &User, filter: &UsageFilter) -> Result<Usage> {
        if !actor.is_admin()
            && filter
                .user
                .as_ref()
                .is_some_and(|user| !user.eq_ignore_ascii_case(actor.name.as_str()))
        {
            return Err(Error::Forbidden(
                "Only an admin may see another user's usage.",
            ));
        }
        let zone = time_zone(filter.time_zone.as_deref())?;
        let present = now();
        let range = range(filter, &zone)?;
        let periods = filter
            .period
            .map_or(Ok(vec![(None, range.clone())]), |period| {
                periods(&range, period, &zone)
            })?;
        let mut rows: BTreeMap<(usize, Option<JobId>, String), UsageRow> = BTreeMap::new();
        if filter.by.is_none() {
            rows.extend(
                (0..periods.len()).map(|at| ((at, None, String::new()), UsageRow::default())),
            );
        }
        let user = if actor.is_admin() {
            filter.user.as_deref()
        } else {
            Some(actor.name.as_str())
        };
        let query = UsageQuery {
            from: range.start,
            to: range.end,
            user,
            group: filter.group.as_deref(),
            queue: filter.queue.as_deref(),
        };
        let add = |used: UsageRecord| {
            let ran = used.started_at..used.finished_at.unwrap_or(present);
            let empty = row_for(filter.by, &used);
            let first = periods.partition_point(|(_, period)| period.end <= ran.start);
            for (at, (_, period)) in periods
                .iter()
                .enumerate()
                .skip(first)
                .take_while(|(_, (_, period))| period.start <= ran.end)
            {
                let row = rows
                    .entry((at, empty.job, empty.subject()))
                    .or_insert_with(|| empty.clone());
                row.core_hours += core_hours(used.cores, &ran, period);
                if period.contains(&ran.start) {
                    let wait_s = ran.start.since(used.eligible_at).as_secs_f64();
                    row.jobs += 1;
                    row.mean_wait_s += (wait_s - row.mean_wait_s) / f64::from(row.jobs);
                    row.max_wait_s = row.max_wait_s.max(wait_s);
                }
            }
            rows.len() <= MAX_ROWS
        };
        self.shared
            .listings
            .run(actor.id, self.store.visit_usage(&query, add))
            .await?;
        if rows.len() > MAX_ROWS {
            return Err(Error::invalid(format!(
                "That is more than {MAX_ROWS} rows. Choose a shorter time."
            )));
        }

        let capacity = self.store.capacity().await?;
        let ends = || capacity.iter().skip(1).map(|(at, _)| *at).chain([present]);
        let available = |period| {
            capacity
                .iter()
                .zip(ends())
                .map(|(&(at, cores), end)| core_hours(cores, &(at..end), period))
                .sum()
        };
        let available: Vec<f64> = periods
            .iter()
            .map(|(_, period)| available(period))
            .collect();
        let mut rows: Vec<(usize, UsageRow)> =
            rows.into_iter().map(|((at, ..), row)| (at, row)).collect();
        rows.sort_by(|(a_at, a), (b_at, b)| {
            a_at.cmp(b_at).then(b.core_hours.total_cmp(&a.core_hours))
        });
        let complete = |(at, row): (usize, UsageRow)| {
            let utilisation = if available[at] > 0.0 {
                (row.core_hours / available[at]).min(1.0)
            } else {
                0.0
            };
            UsageRow {
                period: periods[at].0.clone(),
                utilisation,
                ..row
            }
        };
        Ok(Usage {
            from: range.start,
            to: range.end,
            items: rows.into_iter().map(complete).collect(),
        })
    }
}

/// A spreadsheet takes a cell for a formula by its first character, and an apostrophe there means text.
/// Some split cells at a semicolon whatever the file has, so a formula must not follow one either.
pub(crate) fn as_text(text: &str) -> String {
    let guard = |part: &str| {
        if part
            .trim_start_matches([' ', '"'])
            .starts_with(['=', '+', '-', '@', '\t', '\r'])
        {
            format!("'{part}")
        } else {
            part.to_owned()
        }
    };
    text.split(';').map(guard).collect::<Vec<_>>().join(";")
}

/// It has the same columns whatever was asked for.
pub fn usage_csv(usage: &Usage) -> Vec<u8> {
    let mut csv = csv::Writer::from_writer(Vec::new());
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
    ];
    let cells = |row: &UsageRow| {
        let texts = [
            &row.period,
            &row.job.map(|id| id.to_string()),
            &row.name,
            &row.user,
            &row.group,
            &row.queue,
        ]
        .map(|text| as_text(text.as_deref().unwrap_or_default()));
        let numbers = [
            (row.jobs.into(), 0),
            (row.core_hours, 6),
            (row.mean_wait_s, 1),
            (row.max_wait_s, 1),
            (row.utilisation, 6),
        ];
        texts
            .into_iter()
            .chain(numbers.map(|(number, places): (f64, usize)| format!("{number:.places$}")))
    };
    csv.write_record(titles)
        .and_then(|()| {
            usage
                .items
                .iter()
                .try_for_each(|row| csv.write_record(cells(row)))
        })
        .expect("rows are alike");
    csv.into_inner().expect("memory takes every write")
}
