//! Lists of jobs, and actions on many jobs at once.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use skep_api::Upgrade;
use skep_engine::Engine;
use skep_model::{JobId, JobOrder, JobSpec, JobState, Queue, User};
use skep_protocol::rest::{Job, JobFilter, List};

use crate::web::extract::{Query, parse_job_id};
use crate::web::forms::{FormBody, PostedBody, malformed};
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::once::redirect_with_message;
use crate::web::page::{self, Result, html, query_string};
use crate::web::pager::{Pager, Position};
use crate::web::session::{FormTokens, Visitor};

const ROWS_PER_PAGE: u32 = 50;
const MAX_JOBS_PER_ACTION: usize = 1000;

#[derive(Template)]
#[template(path = "jobs/table.html")]
pub(super) struct JobTable {
    jobs: List<Job>,
    filter: JobFilter,
    total: u64,
    shows_owner: bool,
    form_tokens: FormTokens,
}

/// The heading of a column by which the list can be sorted.
struct SortHeading {
    /// The query that a click on the heading leads to.
    query: String,
    /// The value for `aria-sort`, if the list is sorted by this column now.
    direction: Option<&'static str>,
}

impl JobTable {
    pub async fn load(engine: &Engine, visitor: &Visitor, mut filter: JobFilter) -> Result<Self> {
        // Pages are counted by rows, which lets each lead back to the one before.
        filter.cursor = None;
        let jobs = engine.jobs.lookup.list(&visitor.user, &filter).await?;

        let is_last_page = jobs.next.is_none() && !jobs.items.is_empty();
        let total = if is_last_page {
            u64::from(filter.skip.unwrap_or(0)) + jobs.items.len() as u64
        } else {
            engine.jobs.lookup.count(&visitor.user, &filter).await?
        };

        Ok(Self {
            shows_owner: visitor.may_administer() || filter.shared == Some(true),
            jobs,
            total,
            filter,
            form_tokens: visitor.form_tokens.clone(),
        })
    }

    pub fn query(&self) -> String {
        query_string(&self.filter)
    }

    fn pager(&self) -> Pager {
        let position = Position {
            skipped: self.filter.skip.unwrap_or(0).into(),
            page_size: ROWS_PER_PAGE.into(),
            shown: self.jobs.items.len(),
            total: self.total,
        };
        Pager::new(position, "job", |skipped| {
            let filter = JobFilter {
                skip: Some(skipped as u32),
                limit: None,
                ..self.filter.clone()
            };
            format!("/jobs?{}", query_string(filter))
        })
    }

    /// A first click on a heading sorts the list in the `usual` order, and a second reverses it.
    fn sort_heading(&self, usual: JobOrder, reversed: JobOrder) -> SortHeading {
        let current = self.filter.sort.unwrap_or_default();
        let next = JobFilter {
            sort: Some(if current == usual { reversed } else { usual }),
            skip: None,
            limit: None,
            ..self.filter.clone()
        };

        let is_ascending = matches!(
            current,
            JobOrder::Name | JobOrder::Smallest | JobOrder::Shortest | JobOrder::Oldest
        );
        let direction = if is_ascending {
            "ascending"
        } else {
            "descending"
        };
        SortHeading {
            query: query_string(next),
            direction: [usual, reversed].contains(&current).then_some(direction),
        }
    }

    fn is_filtered(&self) -> bool {
        let conditions = JobFilter {
            limit: None,
            sort: None,
            ..self.filter.clone()
        };
        !query_string(conditions).is_empty()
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

    /// Returns the query for the same list, but of jobs in another state.
    fn query_with(&self, state: Option<JobState>) -> String {
        query_string(JobFilter {
            state,
            skip: None,
            ..self.table.filter.clone()
        })
    }

    /// Returns the parts of the filter that the search form must carry along without inputs.
    fn hidden_fields(&self) -> impl Iterator<Item = (String, String)> {
        let JobFilter {
            shared,
            state,
            array,
            sort,
            limit,
            ..
        } = self.table.filter;
        let hidden = JobFilter {
            shared,
            state,
            array,
            sort,
            limit,
            ..JobFilter::default()
        };
        FormBody::encode(hidden).fields().into_iter()
    }
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<JobFilter>,
) -> Result {
    let table = JobTable::load(&engine, &visitor, filter).await?;
    let queues = engine.cluster.setup.queues();
    Ok(html(&JobsPage {
        visitor,
        queues,
        table,
    }))
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(filter): Query<JobFilter>,
    upgrade: Upgrade,
) -> Response {
    let changes = engine.jobs.lookup.watch_all();
    let render = move || {
        let engine = engine.clone();
        let visitor = visitor.clone();
        let filter = filter.clone();
        async move {
            let table = JobTable::load(&engine, &visitor, filter).await.ok()?;
            let has_running_job = table
                .jobs
                .items
                .iter()
                .any(|job| job.state == JobState::Running);
            Some(Fragment::new(&table).with_running_clock(has_running_job))
        }
    };
    push(upgrade, changes, RenderOn::EverySignal, render)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SelectionForm {
    action: String,
    #[serde(rename = "job")]
    jobs: Vec<String>,
}

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum BulkAction {
    Cancel,
    Hold,
    Release,
    Rerun,
    Delete,
}

impl BulkAction {
    fn past_tense(self) -> &'static str {
        match self {
            Self::Cancel => "Cancelled",
            Self::Hold => "Held",
            Self::Release => "Released",
            Self::Rerun => "Submitted again",
            Self::Delete => "Deleted",
        }
    }

    async fn apply(self, engine: &Engine, user: &User, id: JobId) -> skep_engine::Result<()> {
        let jobs = &engine.jobs;
        match self {
            Self::Cancel => jobs.control.cancel(user, id).await.map(drop),
            Self::Hold => jobs.control.hold(user, id).await.map(drop),
            Self::Release => jobs.control.release(user, id).await.map(drop),
            Self::Rerun => jobs
                .submission
                .rerun(user, id, JobSpec::default(), None)
                .await
                .map(drop),
            Self::Delete => jobs.control.delete(user, id).await,
        }
    }
}

/// Applies an action to every selected job, even if it is refused for some of them.
pub(super) async fn act_on_many(
    State(engine): State<Engine>,
    Query(filter): Query<JobFilter>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let form: SelectionForm = body.read_with_lists()?;
    let action: BulkAction = form
        .action
        .parse()
        .map_err(|_| malformed("it names no action"))?;
    let ids = form
        .jobs
        .iter()
        .take(MAX_JOBS_PER_ACTION)
        .map(|id| parse_job_id(id))
        .collect::<Result<Vec<_>>>()?;

    let mut refusals = Vec::new();
    for &id in &ids {
        if let Err(error) = action.apply(&engine, &visitor.user, id).await {
            refusals.push(error.to_string());
        }
    }

    let message = page::summary(action.past_tense(), ids.len(), "job", &refusals);
    let list_url = format!("/jobs?{}", query_string(filter));
    Ok(redirect_with_message(&list_url, message))
}
