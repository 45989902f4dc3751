//! Accounting, as charts over time and as a table by user, group, queue or job.

use std::str::FromStr;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use axum::http::HeaderMap;
use skep_engine::{Engine, Error};
use skep_model::words;
use skep_protocol::rest::{Period, UsageFilter, UsageKey, UsageRow};

use crate::web::error::FormError;
use crate::web::extract::{Query, browser_time_zone};
use crate::web::forms::parse;
use crate::web::page::{Result, html, query_string};
use crate::web::session::Visitor;

const ROWS_SHOWN: usize = 100;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct UsageForm {
    from: String,
    to: String,
    period: String,
    by: String,
    time_zone: String,
    user: String,
    group: String,
    queue: String,
}

impl UsageForm {
    fn to_filter(&self, visitor: &Visitor) -> skep_engine::Result<UsageFilter> {
        // Somebody who sees only their own usage would get a single row by user.
        let default_key = if visitor.may_administer() {
            UsageKey::User
        } else {
            UsageKey::Queue
        };
        let given = |text: &str| parse::given(text).map(String::from);
        Ok(UsageFilter {
            by: Some(choice(&self.by, default_key)?),
            period: Some(choice(&self.period, Period::Day)?),
            from: given(&self.from),
            to: given(&self.to),
            time_zone: given(&self.time_zone),
            user: given(&self.user),
            group: given(&self.group),
            queue: given(&self.queue),
        })
    }

    fn chosen_period(&self) -> &str {
        parse::given(&self.period).unwrap_or("day")
    }

    /// Returns the name and the value of each field that narrows the report.
    fn restrictions(&self) -> Vec<(&'static str, &str)> {
        [
            ("user", &self.user),
            ("group", &self.group),
            ("queue", &self.queue),
        ]
        .into_iter()
        .filter_map(|(name, text)| Some((name, parse::given(text)?)))
        .collect()
    }
}

fn choice<T: FromStr>(text: &str, default: T) -> skep_engine::Result<T> {
    let Some(text) = parse::given(text) else {
        return Ok(default);
    };
    text.parse()
        .map_err(|_| Error::invalid("Choose one of the offered periods and groupings."))
}

struct BarChart {
    title: &'static str,
    total: String,
    /// The value that the chart's full height stands for.
    top: String,
    bars: Vec<Bar>,
}

struct Bar {
    title: String,
    height_percent: f64,
}

fn hours(hours: f64) -> String {
    if hours < 100.0 {
        format!("{hours:.2}")
    } else {
        format!("{hours:.0}")
    }
}

fn wait(seconds: f64) -> String {
    words::duration(Duration::from_secs_f64(seconds))
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

#[derive(Default)]
struct Figures {
    filter: UsageFilter,
    total: UsageRow,
    periods: Vec<UsageRow>,
    rows: Vec<UsageRow>,
}

impl Figures {
    async fn load(
        engine: &Engine,
        visitor: &Visitor,
        form: &UsageForm,
    ) -> skep_engine::Result<Self> {
        let filter = form.to_filter(visitor)?;
        let report = async |by, period| {
            let filter = UsageFilter {
                by,
                period,
                ..filter.clone()
            };
            engine.cluster.usage.report(&visitor.user, &filter).await
        };

        let total = report(None, None).await?.items.remove(0);
        let periods = report(None, filter.period).await?.items;
        let rows = report(filter.by, None).await?.items;
        Ok(Self {
            filter,
            total,
            periods,
            rows,
        })
    }

    /// GPUs are left out of a report in which no job had any.
    fn has_gpus(&self) -> bool {
        self.total.gpu_hours > 0.0
    }

    fn charts(&self) -> Vec<BarChart> {
        let mut charts = vec![
            self.chart("Core-hours", |row| row.core_hours, 0.01, hours),
            self.chart("Utilisation", |row| row.utilisation, 1.0, percent),
            self.chart("Mean wait", |row| row.mean_wait_s, 1.0, wait),
        ];
        if self.has_gpus() {
            charts.insert(1, self.chart("GPU-hours", |row| row.gpu_hours, 0.01, hours));
        }
        charts
    }

    /// The chart's full height stands for its largest value, or for `min_top` if that is more.
    fn chart(
        &self,
        title: &'static str,
        value_of: fn(&UsageRow) -> f64,
        min_top: f64,
        format: fn(f64) -> String,
    ) -> BarChart {
        let top = self.periods.iter().map(value_of).fold(min_top, f64::max);
        let bar = |row: &UsageRow| {
            let period = row.period.as_deref().unwrap_or_default();
            Bar {
                title: format!("{period}: {}", format(value_of(row))),
                height_percent: value_of(row) / top * 100.0,
            }
        };
        BarChart {
            title,
            total: format(value_of(&self.total)),
            top: format(top),
            bars: self.periods.iter().map(bar).collect(),
        }
    }

    fn query_for_totals(&self) -> String {
        query_string(UsageFilter {
            period: None,
            ..self.filter.clone()
        })
    }

    fn query_for_periods(&self) -> String {
        query_string(&self.filter)
    }

    /// Returns the query for the jobs that make up one row.
    fn query_for_jobs_of(&self, row: &UsageRow) -> String {
        let all = self.filter.clone();
        let row = row.clone();
        query_string(UsageFilter {
            by: Some(UsageKey::Job),
            user: row.user.or(all.user),
            group: row.group.or(all.group),
            queue: row.queue.or(all.queue),
            ..all
        })
    }

    /// Returns the word for what each row of the table stands for.
    fn key(&self) -> String {
        self.filter.by.map(|by| by.to_string()).unwrap_or_default()
    }
}

#[derive(Template)]
#[template(path = "cluster/usage.html")]
struct UsagePage<'a> {
    visitor: Visitor,
    form: UsageForm,
    figures: Figures,
    form_error: &'a FormError,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(mut form): Query<UsageForm>,
    headers: HeaderMap,
) -> Result {
    if form.time_zone.is_empty() {
        form.time_zone = browser_time_zone(&headers).unwrap_or_default();
    }

    match Figures::load(&engine, &visitor, &form).await {
        Ok(figures) => Ok(html(&UsagePage {
            visitor,
            form,
            figures,
            form_error: &FormError::NONE,
        })),
        Err(error) => {
            let form_error = &FormError::from(error);
            Ok(form_error.respond(&UsagePage {
                visitor,
                form,
                figures: Figures::default(),
                form_error,
            }))
        }
    }
}
