//! The whole queue in summary, with the queues and reservations that shape it.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use skep_api::Upgrade;
use skep_engine::Engine;
use skep_model::{Queue, Reservation, words};
use skep_protocol::rest::{JobSummary, List, ScheduleFilter, Window};

use crate::web::extract::Query;
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::page::{self, Result, html, query_string};
use crate::web::pager::{Pager, Position};
use crate::web::session::Visitor;

const ROWS_PER_PAGE: u32 = 100;

/// Returns each reservation that is not over, with its next window. The soonest comes first.
pub(crate) fn coming_reservations(engine: &Engine) -> Vec<(Reservation, Window)> {
    let now = jiff::Zoned::now();
    let mut coming = Vec::new();
    for reservation in engine.cluster.setup.reservations() {
        let next = reservation.windows((&now).into(), now.time_zone()).next();
        if let Some(next) = next {
            coming.push((
                reservation,
                Window {
                    start: next.start,
                    end: next.end,
                },
            ));
        }
    }
    coming.sort_by_key(|(_, next)| next.start);
    coming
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
        let one_page = ScheduleFilter {
            limit: Some(ROWS_PER_PAGE),
            ..filter.clone()
        };
        Ok(Self {
            jobs: engine.cluster.schedule.list(&visitor.user, &one_page)?,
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
            page_size: ROWS_PER_PAGE.into(),
            shown: self.jobs.items.len(),
            total: self.total,
        };
        Pager::new(position, "job", |skipped| {
            let filter = ScheduleFilter {
                cursor: Some(skipped.to_string()),
                ..self.filter.clone()
            };
            format!("/queue?{}", query_string(filter))
        })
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

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<ScheduleFilter>,
) -> Result {
    Ok(html(&QueuePage {
        table: QueueTable::load(&engine, &visitor, filter)?,
        queues: engine.cluster.setup.queues(),
        reservations: coming_reservations(&engine),
        visitor,
    }))
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<ScheduleFilter>,
    upgrade: Upgrade,
) -> Response {
    let changes = engine.jobs.lookup.watch_all();
    let render = move || {
        let table = QueueTable::load(&engine, &visitor, filter.clone()).ok();
        std::future::ready(table.as_ref().map(Fragment::new))
    };
    push(upgrade, changes, RenderOn::EverySignal, render)
}
