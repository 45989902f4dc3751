//! Accounting, as charts over time and a table by user, group, queue or job.

use std::time::Duration;

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use skep_engine::{Engine, Error};
use skep_model::words;
use skep_protocol::rest::{Period, UsageFilter, UsageKey, UsageRow};
use tower_sessions::cookie::Cookie;

use crate::web::extract::Query;
use crate::web::forms::Typed;
use crate::web::page::{Complaint, Result};
use crate::web::session::Visitor;

const ROWS_SHOWN: usize = 100;

struct Chart {
    title: &'static str,
    total: String,
    /// What its full height stands for.
    top: String,
    /// Each one's description, and its height in per cent.
    bars: Vec<(String, f64)>,
}

#[derive(Default)]
struct Figures {
    filter: UsageFilter,
    total: UsageRow,
    periods: Vec<UsageRow>,
    rows: Vec<UsageRow>,
}

fn hours(hours: f64) -> String {
    format!("{hours:.0$}", if hours < 100.0 { 2 } else { 0 })
}

fn wait(seconds: f64) -> String {
    words::duration(Duration::from_secs_f64(seconds))
}

fn percent(part: f64) -> String {
    format!("{:.1}%", part * 100.0)
}

impl Figures {
    async fn load(engine: &Engine, visitor: &Visitor, typed: &Typed) -> skep_engine::Result<Self> {
        let text = |name| typed.given(name).map(str::to_owned);
        let unknown = |_| Error::invalid("Choose one of the offered periods and groupings.");
        let by = if visitor.user.is_admin() {
            UsageKey::User
        } else {
            UsageKey::Queue
        };
        let filter = UsageFilter {
            by: Some(
                typed
                    .given("by")
                    .map_or(Ok(by), str::parse)
                    .map_err(unknown)?,
            ),
            period: Some(
                typed
                    .given("period")
                    .map_or(Ok(Period::Day), str::parse)
                    .map_err(unknown)?,
            ),
            from: text("from"),
            to: text("to"),
            time_zone: text("time_zone"),
            user: text("user"),
            group: text("group"),
            queue: text("queue"),
        };
        let rows = async |by, period| {
            engine
                .cluster
                .usage
                .report(
                    &visitor.user,
                    &UsageFilter {
                        by,
                        period,
                        ..filter.clone()
                    },
                )
                .await
                .map(|usage| usage.items)
        };
        let total = rows(None, None).await?.remove(0);
        let periods = rows(None, filter.period).await?;
        let rows = rows(filter.by, None).await?;
        Ok(Self {
            filter,
            total,
            periods,
            rows,
        })
    }

    fn charts(&self) -> [Chart; 3] {
        let chart =
            |title, value: fn(&UsageRow) -> f64, least_top: f64, show: fn(f64) -> String| {
                let top = self.periods.iter().map(value).fold(least_top, f64::max);
                let bar = |row: &UsageRow| {
                    (
                        format!(
                            "{}: {}",
                            row.period.as_deref().unwrap_or_default(),
                            show(value(row))
                        ),
                        value(row) / top * 100.0,
                    )
                };
                Chart {
                    title,
                    total: show(value(&self.total)),
                    top: show(top),
                    bars: self.periods.iter().map(bar).collect(),
                }
            };
        [
            chart("Core-hours", |row| row.core_hours, 0.01, hours),
            chart("Utilisation", |row| row.utilisation, 1.0, percent),
            chart("Mean wait", |row| row.mean_wait_s, 1.0, wait),
        ]
    }

    fn csv_query(&self, is_by_period: bool) -> String {
        serde_urlencoded::to_string(UsageFilter {
            period: self.filter.period.filter(|_| is_by_period),
            ..self.filter.clone()
        })
        .unwrap_or_default()
    }

    /// The jobs that make up one row.
    fn narrowed_query(&self, row: &UsageRow) -> String {
        let all = self.filter.clone();
        let row = row.clone();
        let filter = UsageFilter {
            by: Some(UsageKey::Job),
            user: row.user.or(all.user),
            group: row.group.or(all.group),
            queue: row.queue.or(all.queue),
            ..all
        };
        serde_urlencoded::to_string(filter).unwrap_or_default()
    }

    fn key(&self) -> String {
        self.filter.by.map(|by| by.to_string()).unwrap_or_default()
    }
}

#[derive(Template)]
#[template(path = "cluster/usage.html")]
struct UsagePage<'a> {
    visitor: Visitor,
    typed: Typed,
    figures: Figures,
    complaint: &'a Complaint,
}

/// Every page's script leaves this cookie, since a link cannot say in which zone its reader is.
fn browsers_zone(headers: &HeaderMap) -> Option<String> {
    let lines = headers
        .get_all(header::COOKIE)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    let cookie = lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == "skep_zone")?;
    skep_engine::time_zone(Some(cookie.value()))
        .ok()
        .map(|_| cookie.value().to_owned())
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(mut typed): Query<Typed>,
    headers: HeaderMap,
) -> Result {
    if let Some(zone) = browsers_zone(&headers) {
        typed.0.entry("time_zone".into()).or_insert(zone);
    }
    let (figures, complaint) = Complaint::split(Figures::load(&engine, &visitor, &typed).await);
    Ok(complaint.respond(&UsagePage {
        visitor,
        typed,
        figures,
        complaint: &complaint,
    }))
}
