//! Lists of jobs, and actions on many at once.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use skep_api::Upgrade;
use skep_engine::Engine;
use skep_model::{JobOrder, JobState, Queue};
use skep_protocol::rest::{Job, JobFilter, List};

use crate::pages::jobs::detail::job_id;
use crate::web::extract::Query;
use crate::web::live::{Fragment, push};
use crate::web::once::see_and_say;
use crate::web::page::{self, Result, fragment, html};
use crate::web::pager::{Pager, Position};
use crate::web::session::{Posted, Proof, Visitor, malformed};

const ROWS: u32 = 50;
const MAX_AT_ONCE: usize = 1000;

#[derive(Template)]
#[template(path = "jobs/table.html")]
pub(crate) struct JobTable {
    jobs: List<Job>,
    filter: JobFilter,
    total: u64,
    shows_owner: bool,
    proof: Proof,
}

fn query(filter: &JobFilter) -> String {
    serde_urlencoded::to_string(filter).unwrap_or_default()
}

impl JobTable {
    pub async fn load(engine: &Engine, visitor: &Visitor, mut filter: JobFilter) -> Result<Self> {
        // Pages are counted by rows, which lets each lead back to the one before.
        filter.cursor = None;
        let jobs = engine.jobs.lookup.list(&visitor.user, &filter).await?;
        let total = match jobs.next {
            None if !jobs.items.is_empty() => {
                u64::from(filter.skip.unwrap_or(0)) + jobs.items.len() as u64
            }
            _ => engine.jobs.lookup.count(&visitor.user, &filter).await?,
        };
        Ok(Self {
            jobs,
            total,
            filter,
            shows_owner: visitor.user.is_admin(),
            proof: visitor.proof.clone(),
        })
    }

    pub fn query(&self) -> String {
        query(&self.filter)
    }

    fn pager(&self) -> Pager {
        let position = Position {
            skipped: self.filter.skip.unwrap_or(0).into(),
            page_size: ROWS.into(),
            shown: self.jobs.items.len(),
            total: self.total,
        };
        Pager::new(position, "job", |skipped| {
            format!(
                "/jobs?{}",
                query(&JobFilter {
                    skip: Some(skipped as u32),
                    limit: None,
                    ..self.filter.clone()
                })
            )
        })
    }

    /// Where a column's title leads, and how the list is sorted by that column now.
    fn sorting(&self, title: &str) -> (String, Option<&'static str>) {
        let ([first, second], ways) = match title {
            "Job" => (
                [JobOrder::Name, JobOrder::NameReversed],
                ["ascending", "descending"],
            ),
            "Ranks" => (
                [JobOrder::Largest, JobOrder::Smallest],
                ["descending", "ascending"],
            ),
            "Run time" => (
                [JobOrder::Longest, JobOrder::Shortest],
                ["descending", "ascending"],
            ),
            _ => (
                [JobOrder::Newest, JobOrder::Oldest],
                ["descending", "ascending"],
            ),
        };
        let now = self.filter.sort.unwrap_or_default();
        let next = JobFilter {
            sort: Some(if now == first { second } else { first }),
            skip: None,
            limit: None,
            ..self.filter.clone()
        };
        (
            query(&next),
            [first, second]
                .iter()
                .position(|&order| order == now)
                .map(|at| ways[at]),
        )
    }

    fn is_filtered(&self) -> bool {
        !query(&JobFilter {
            limit: None,
            sort: None,
            ..self.filter.clone()
        })
        .is_empty()
    }
}

#[derive(Template)]
#[template(path = "jobs/list.html")]
struct JobsPage {
    visitor: Visitor,
    queues: Vec<Queue>,
    table: JobTable,
}

impl JobsPage {
    const STATES: [JobState; 7] = [
        JobState::Building,
        JobState::Queued,
        JobState::Held,
        JobState::Running,
        JobState::Succeeded,
        JobState::Failed,
        JobState::Cancelled,
    ];

    /// The same list, in another state.
    fn query_with(&self, state: Option<JobState>) -> String {
        query(&JobFilter {
            state,
            skip: None,
            ..self.table.filter.clone()
        })
    }

    /// What the search form must carry along.
    fn kept_fields(&self) -> Vec<(String, String)> {
        let JobFilter {
            state,
            array,
            sort,
            limit,
            ..
        } = self.table.filter;
        serde_urlencoded::from_str(&query(&JobFilter {
            state,
            array,
            sort,
            limit,
            ..JobFilter::default()
        }))
        .unwrap_or_default()
    }
}

pub(crate) async fn list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<JobFilter>,
) -> Result {
    let table = JobTable::load(&engine, &visitor, filter).await?;
    Ok(html(&JobsPage {
        queues: engine.cluster.setup.queues(),
        visitor,
        table,
    }))
}

pub(crate) async fn live_list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<JobFilter>,
    upgrade: Upgrade,
) -> Response {
    push(
        upgrade,
        engine.jobs.lookup.watch_all(),
        |_, _| true,
        move || {
            let engine = engine.clone();
            let visitor = visitor.clone();
            let filter = filter.clone();
            async move {
                let table = JobTable::load(&engine, &visitor, filter).await.ok()?;
                Some(Fragment {
                    html: fragment(&table),
                    ticks: table
                        .jobs
                        .items
                        .iter()
                        .any(|job| job.state == JobState::Running),
                })
            }
        },
    )
}

/// One job's refusal does not spare the others.
pub(crate) async fn act_on_many(
    State(engine): State<Engine>,
    Query(filter): Query<JobFilter>,
    Posted(visitor, fields): Posted<Vec<(String, String)>>,
) -> Result {
    let values = |name: &'static str| {
        fields
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| &**value)
    };
    let user = &visitor.user;
    let action = values("action").next().unwrap_or_default();
    let verbs = [
        ("cancel", "Cancelled"),
        ("hold", "Held"),
        ("release", "Released"),
        ("rerun", "Submitted again"),
        ("delete", "Deleted"),
    ];
    let (_, verb) = verbs
        .into_iter()
        .find(|(known, _)| *known == action)
        .ok_or_else(|| malformed("it names no action"))?;
    let chosen = values("job")
        .take(MAX_AT_ONCE)
        .map(job_id)
        .collect::<Result<Vec<_>>>()?;

    let mut refusals = Vec::new();
    for &id in &chosen {
        let done = match action {
            "cancel" => engine.jobs.control.cancel(user, id).await.map(drop),
            "hold" => engine.jobs.control.hold(user, id).await.map(drop),
            "release" => engine.jobs.control.release(user, id).await.map(drop),
            "rerun" => engine
                .jobs
                .submission
                .rerun(user, id, Default::default(), None)
                .await
                .map(drop),
            _ => engine.jobs.control.delete(user, id).await,
        };
        refusals.extend(done.err().map(|refusal| refusal.to_string()));
    }

    let sentence = page::summary(verb, chosen.len(), "job", &refusals);
    Ok(see_and_say(&format!("/jobs?{}", query(&filter)), sentence))
}
