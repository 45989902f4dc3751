//! The whole queue in summary, with the queues and reservations that shape it.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use skep_api::Upgrade;
use skep_engine::Engine;
use skep_model::{Queue, Reservation, words};
use skep_protocol::rest::{JobSummary, List, ScheduleFilter, Window};

use crate::web::extract::Query;
use crate::web::live::{Fragment, push};
use crate::web::page::{self, Result, fragment, html};
use crate::web::pager::{Pager, Position};
use crate::web::session::Visitor;

const ROWS: u32 = 100;

/// Each with its next window, the soonest first.
pub(crate) fn coming_reservations(
    engine: &Engine,
    visitor: &Visitor,
) -> Vec<(Reservation, Window)> {
    let now = jiff::Zoned::now();
    let with_next = |terms: Reservation| {
        let next = terms.windows((&now).into(), now.time_zone()).next()?;
        Some((
            terms,
            Window {
                start: next.start,
                end: next.end,
            },
        ))
    };
    let mut all: Vec<_> = engine
        .cluster
        .setup
        .reservations()
        .into_iter()
        .filter_map(with_next)
        .collect();
    all.sort_by_key(|(_, next)| next.start);
    all
}

#[derive(Template)]
#[template(path = "cluster/queue_table.html")]
struct QueueTable {
    jobs: List<JobSummary>,
    total: u64,
    filter: ScheduleFilter,
}

impl QueueTable {
    fn load(engine: &Engine, visitor: &Visitor, filter: ScheduleFilter) -> Result<Self> {
        let jobs = engine.cluster.schedule.list(
            &visitor.user,
            &ScheduleFilter {
                limit: Some(ROWS),
                ..filter.clone()
            },
        )?;
        Ok(Self {
            jobs,
            total: engine.cluster.schedule.count(&filter),
            filter,
        })
    }

    fn pager(&self) -> Pager {
        // The schedule's cursor is the number of jobs before the page.
        let skipped = self
            .filter
            .cursor
            .as_ref()
            .and_then(|cursor| cursor.parse().ok())
            .unwrap_or(0);
        let position = Position {
            skipped,
            page_size: ROWS.into(),
            shown: self.jobs.items.len(),
            total: self.total,
        };
        Pager::new(position, "job", |skipped| {
            format!("/queue?{}", self.query(&Some(skipped.to_string())))
        })
    }

    fn query(&self, cursor: &Option<String>) -> String {
        serde_urlencoded::to_string(ScheduleFilter {
            cursor: cursor.clone(),
            ..self.filter.clone()
        })
        .unwrap_or_default()
    }
}

#[derive(Template)]
#[template(path = "cluster/queue.html")]
struct QueuePage {
    visitor: Visitor,
    table: QueueTable,
    queues: Vec<Queue>,
    reservations: Vec<(Reservation, Window)>,
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<ScheduleFilter>,
) -> Result {
    let queues = engine.cluster.setup.queues();
    let reservations = coming_reservations(&engine, &visitor);
    Ok(html(&QueuePage {
        table: QueueTable::load(&engine, &visitor, filter)?,
        queues,
        reservations,
        visitor,
    }))
}

pub(crate) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<ScheduleFilter>,
    upgrade: Upgrade,
) -> Response {
    let changes = engine.jobs.lookup.watch_all();
    let render = move || {
        let table = QueueTable::load(&engine, &visitor, filter.clone()).ok();
        std::future::ready(table.map(|table| Fragment {
            html: fragment(&table),
            ticks: false,
        }))
    };
    push(upgrade, changes, |_, _| true, render)
}
