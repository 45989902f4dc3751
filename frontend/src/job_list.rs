//! Lists of jobs, and actions on many at once.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;
use skep_api::Upgrade;
use skep_engine::{Engine, Error};
use skep_model::{JobOrder, JobState, Queue, words};
use skep_protocol::rest::{Job, JobFilter, List};

use crate::jobs::job_id;
use crate::live::{Fragment, push};
use crate::page::{self, Complaint, Result, fragment, see};
use crate::visitor::{Posted, Visitor, malformed};

const MAX_AT_ONCE: usize = 1000;

#[derive(Template)]
#[template(path = "job_table.html")]
pub(crate) struct JobTable {
    jobs: List<Job>,
    filter: JobFilter,
    shows_owner: bool,
    csrf: String,
}

fn query(filter: &JobFilter) -> String {
    serde_urlencoded::to_string(filter).unwrap_or_default()
}

impl JobTable {
    pub async fn load(engine: &Engine, visitor: &Visitor, mut filter: JobFilter) -> Result<Self> {
        // A form sends its empty fields too.
        for text in [&mut filter.owner, &mut filter.name, &mut filter.queue] {
            text.take_if(|text| text.trim().is_empty());
        }
        let jobs = engine.jobs(&visitor.user, &filter).await?;
        Ok(Self {
            jobs,
            filter,
            shows_owner: visitor.user.is_admin(),
            csrf: visitor.csrf.clone(),
        })
    }

    pub fn query(&self) -> String {
        query(&self.filter)
    }

    fn first_query(&self) -> String {
        query(&JobFilter {
            cursor: None,
            ..self.filter.clone()
        })
    }

    fn next_query(&self) -> Option<String> {
        Some(query(&JobFilter {
            cursor: Some(self.jobs.next.clone()?),
            limit: None,
            ..self.filter.clone()
        }))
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
            cursor: None,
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
#[template(path = "jobs.html")]
struct JobsPage<'a> {
    visitor: Visitor,
    queues: Vec<Queue>,
    complaint: &'a Complaint,
    table: JobTable,
}

impl JobsPage<'_> {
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
            cursor: None,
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

async fn jobs_page(
    engine: &Engine,
    visitor: Visitor,
    filter: JobFilter,
    complaint: &Complaint,
) -> Result {
    let (table, queues) = (
        JobTable::load(engine, &visitor, filter).await?,
        engine.queues(&visitor.user),
    );
    Ok(complaint.respond(&JobsPage {
        visitor,
        queues,
        complaint,
        table,
    }))
}

pub(crate) async fn list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<JobFilter>,
) -> Result {
    jobs_page(&engine, visitor, filter, &Complaint::default()).await
}

pub(crate) async fn live_list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<JobFilter>,
    upgrade: Upgrade,
) -> Response {
    push(
        upgrade,
        engine.watch_jobs(),
        |_, _| true,
        move || {
            let (engine, visitor, filter) = (engine.clone(), visitor.clone(), filter.clone());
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
    let (user, mut refusals, chosen) = (
        &visitor.user,
        Vec::new(),
        values("job").take(MAX_AT_ONCE).count(),
    );
    for id in values("job")
        .take(MAX_AT_ONCE)
        .map(job_id)
        .collect::<Result<Vec<_>>>()?
    {
        let done = match values("action").next() {
            Some("cancel") => engine.cancel(user, id).await.map(drop),
            Some("hold") => engine.hold(user, id).await.map(drop),
            Some("release") => engine.release(user, id).await.map(drop),
            Some("rerun") => engine
                .rerun(user, id, Default::default(), None)
                .await
                .map(drop),
            Some("delete") => engine.delete_job(user, id).await,
            _ => return Err(malformed("it names no action").into()),
        };
        refusals.extend(done.err().map(|refusal| refusal.to_string()));
    }
    if refusals.is_empty() {
        return Ok(see(&format!("/jobs?{}", query(&filter))));
    }
    let done = format!(
        "It was done for {} of {}.",
        chosen - refusals.len(),
        words::count(chosen as u64, "job")
    );
    let said = [done]
        .into_iter()
        .chain(refusals.into_iter().take(5))
        .collect::<Vec<_>>()
        .join("\n");
    jobs_page(
        &engine,
        visitor,
        filter,
        &Complaint::about(Error::WrongState(said)),
    )
    .await
}
