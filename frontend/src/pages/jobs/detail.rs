//! A job's own page.

use askama::Template;
use axum::extract::State;
use skep_api::Upgrade;
use skep_engine::{Engine, Error};
use skep_model::{
    FileOrigin, Finding, FindingKind, JobId, JobSpec, JobState, Profile, Queue, SignalTarget, words,
};
use skep_protocol::rest::{File, Image, Job, JobEvent, JobFilter, SendSignal};

use crate::pages::jobs::list::JobTable;
use crate::pages::jobs::ranks::Ranks;
use crate::pages::jobs::scaling::Study;
use crate::pages::jobs::waits::Waits;
use crate::web::extract::{Path, Query};
use crate::web::forms::{Presence, Typed};
use crate::web::graph::Graph;
use crate::web::live::{Fragment, push};
use crate::web::page::{self, Result, fragment, html, see};
use crate::web::session::{Posted, Proof, Visitor};

/// A page with more rows than this is no help to anybody.
const FILES_SHOWN: usize = 12;
const MEMBERS_SHOWN: u32 = 20;

/// All of a job's page that changes, except its output.
#[derive(Template)]
#[template(path = "jobs/detail_parts.html")]
struct JobParts {
    job: Job,
    files: Vec<File>,
    files_not_shown: usize,
    history: Vec<JobEvent>,
    graphs: Vec<Graph>,
    remarks: Vec<String>,
    findings: Vec<Finding>,
    images: Vec<Image>,
    ranks: Option<Ranks>,
    /// Of its longest launch.
    profile: Option<Profile>,
    study: Option<Study>,
    queues: Vec<Queue>,
    is_admin: bool,
    is_own: bool,
    proof: Proof,
}

/// The job's own address may name a second scaling study.
#[derive(Clone, serde::Deserialize)]
pub(crate) struct Comparison {
    #[serde(default)]
    with: String,
}

pub(crate) fn title(finding: &Finding) -> &'static str {
    match finding.kind {
        FindingKind::NoProgress => "Stalled",
        FindingKind::UnreceivedMessage => "Unreceived message",
        FindingKind::UnfinishedRequest => "Unfinished request",
        FindingKind::CollectiveMismatch => "Collectives differ",
        FindingKind::TypeMismatch => "Types differ",
        _ => "Also",
    }
}

async fn study(
    engine: &Engine,
    visitor: &Visitor,
    id: JobId,
    comparison: &Comparison,
) -> Result<Study> {
    let mut studies = vec![engine.jobs.scaling.results(&visitor.user, id).await?];
    if !comparison.with.is_empty() {
        studies.push(
            engine
                .jobs
                .scaling
                .results(&visitor.user, job_id(&comparison.with)?)
                .await?,
        );
    }
    let mut others = engine.jobs.scaling.newest(&visitor.user).await?;
    others.retain(|(other, _)| *other != id);
    Ok(Study { studies, others })
}

impl JobParts {
    /// Strict mode and a scaling study are for MPI programs.
    fn has_run_mpi(&self) -> bool {
        self.profile.is_some() || !self.findings.is_empty()
    }

    async fn load(
        engine: &Engine,
        visitor: &Visitor,
        id: JobId,
        comparison: &Comparison,
    ) -> Result<Self> {
        let job = engine.jobs.lookup.get(&visitor.user, id).await?;
        let (files, file_count) = engine
            .jobs
            .files
            .first_few(&visitor.user, id, FILES_SHOWN)
            .await?;
        let files_not_shown = file_count - files.len();
        let history = engine.jobs.lookup.history(&visitor.user, id).await?;
        let queues = engine.cluster.setup.queues();
        let metrics = engine.jobs.diagnosis.metrics(&visitor.user, id).await?;
        let mut launches = if job.state.is_final() {
            engine.jobs.diagnosis.profiles(&visitor.user, id).await?
        } else {
            Vec::new()
        };
        Ok(Self {
            profile: crate::pages::jobs::profile::longest(&launches)
                .map(|at| launches.swap_remove(at)),
            images: engine.jobs.files.images(&visitor.user, id).await?,
            ranks: Ranks::of(&engine.jobs.diagnosis.ranks(&visitor.user, id).await?),
            study: if job.spec.scaling.is_some() {
                Some(study(engine, visitor, id, comparison).await?)
            } else {
                None
            },
            graphs: Graph::of_job(&metrics, job.memory_mb),
            remarks: metrics.remarks,
            findings: engine
                .jobs
                .diagnosis
                .findings(&visitor.user, id)
                .await?
                .findings,
            is_own: job.owner == visitor.user.name,
            job,
            files,
            files_not_shown,
            history,
            queues,
            is_admin: visitor.user.is_admin(),
            proof: visitor.proof.clone(),
        })
    }
}

#[derive(Template)]
#[template(path = "jobs/detail.html")]
struct JobPage {
    visitor: Visitor,
    parts: JobParts,
    /// Of an array.
    members: Option<JobTable>,
}

pub(crate) fn job_id(text: &str) -> Result<JobId> {
    Ok(text
        .parse()
        .map_err(|_| Error::NotFound(format!("job \"{text}\"")))?)
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(comparison): Query<Comparison>,
) -> Result {
    let parts = JobParts::load(&engine, &visitor, job_id(&id)?, &comparison).await?;
    let mut members = None;
    if parts.job.array.is_some() {
        let filter = JobFilter {
            array: Some(parts.job.id),
            limit: Some(MEMBERS_SHOWN),
            ..JobFilter::default()
        };
        members = Some(JobTable::load(&engine, &visitor, filter).await?);
    }
    Ok(html(&JobPage {
        parts,
        members,
        visitor,
    }))
}

pub(crate) async fn live_job(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(comparison): Query<Comparison>,
    upgrade: Upgrade,
) -> Result {
    let id = engine
        .jobs
        .lookup
        .get(&visitor.user, job_id(&id)?)
        .await?
        .id;
    Ok(push(
        upgrade,
        engine.jobs.lookup.watch(id),
        |before, after| before != after,
        move || {
            let engine = engine.clone();
            let visitor = visitor.clone();
            let comparison = comparison.clone();
            async move {
                let parts = JobParts::load(&engine, &visitor, id, &comparison)
                    .await
                    .ok()?;
                // The study that it is compared with may end later.
                let is_any_study_open = parts
                    .study
                    .iter()
                    .flat_map(|it| &it.studies)
                    .any(|study| !study.state.is_final());
                Some(Fragment {
                    html: fragment(&parts),
                    ticks: parts.job.state == JobState::Running || is_any_study_open,
                })
            }
        },
    ))
}

fn back_to(id: JobId, done: skep_engine::Result<Job>) -> Result {
    match done {
        // It started or ended just before the click, and its page says so.
        Ok(_) | Err(Error::WrongState(_)) => Ok(see(&format!("/jobs/{id}"))),
        Err(error) => Err(error.into()),
    }
}

macro_rules! buttons {
    ($($action:ident),*) => {$(
        pub(crate) async fn $action(State(engine): State<Engine>, Path(id): Path<String>, Posted(visitor, _): Posted) -> Result {
            back_to(job_id(&id)?, engine.jobs.control.$action(&visitor.user, job_id(&id)?).await)
        }
    )*};
}
buttons!(cancel, hold, release, expedite);

pub(crate) async fn collect(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let job = engine
        .jobs
        .control
        .collect_again(&visitor.user, job_id(&id)?)
        .await?;
    Ok(see(&format!("/jobs/{}", job.id)))
}

#[derive(serde::Deserialize)]
pub(crate) struct SignalForm {
    #[serde(default)]
    signal: String,
    #[serde(default)]
    to: SignalTarget,
}

pub(crate) async fn signal(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, form): Posted<SignalForm>,
) -> Result {
    let id = engine
        .jobs
        .lookup
        .get(&visitor.user, job_id(&id)?)
        .await?
        .id;
    let request = SendSignal {
        signal: form.signal.parse().map_err(Error::from)?,
        to: form.to,
    };
    engine
        .jobs
        .control
        .signal(&visitor.user, id, request)
        .await?;
    Ok(see(&format!("/jobs/{id}")))
}

/// The fields of the form that show their present values, since emptying one is a change.
fn clearable(job: &Job) -> [(&'static str, &'static str, String); 6] {
    [
        ("name", "Name", job.name.clone()),
        ("depend", "After jobs", words::join(&job.depends_on)),
        ("labels", "Node labels", words::join(&job.labels)),
        ("hosts", "Only nodes", words::join(&job.hosts)),
        ("reservation", "Reservation", words::join(&job.reservation)),
        ("group", "Group", words::join(&job.group)),
    ]
}

/// Every field of the Change form that shows its present value.
fn shown_fields(job: &Job) -> Typed {
    let mut fields = Typed::from_fields(clearable(job).map(|(name, _, value)| (name, value)));
    fields.0.insert(
        "exclusive".into(),
        if job.exclusive { "on" } else { "" }.into(),
    );
    fields
}

pub(crate) async fn change(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, mut typed): Posted<Typed>,
) -> Result {
    let job = engine.jobs.lookup.get(&visitor.user, job_id(&id)?).await?;
    let present = shown_fields(&job);
    typed.0.entry("exclusive".into()).or_default();
    let edited = typed.changes_to(&present, Presence::OnlySent)?;
    let is_emptied = |name| edited.has(name) && edited.given(name).is_none();
    let cleared = JobSpec {
        labels: is_emptied("labels").then(Vec::new),
        hosts: is_emptied("hosts").then(Vec::new),
        depends_on: is_emptied("depend").then(Vec::new),
        reservation: is_emptied("reservation").then(String::new),
        ..JobSpec::default()
    };
    let exclusive = edited.has("exclusive").then(|| !is_emptied("exclusive"));

    // The form's other fields start empty, so whatever they hold is a change.
    typed.0.retain(|name, _| !present.has(name));
    typed.0.extend(edited.0);
    let changes = JobSpec {
        exclusive,
        ..cleared.changed_by(typed.to_spec()?)
    };
    engine
        .jobs
        .control
        .change(&visitor.user, job.id, changes)
        .await?;
    Ok(see(&format!("/jobs/{}", job.id)))
}

pub(crate) async fn rerun(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    let mut changes = typed.to_spec()?;
    // An empty field otherwise means no change.
    changes.args = changes.args.or(typed.has("args").then(Vec::new));
    if let Some(checks) = typed.given("checks") {
        changes.strict = Some(checks == "strict");
        changes.watch = Some(checks != "off");
    }
    let job = engine
        .jobs
        .submission
        .rerun(&visitor.user, job_id(&id)?, changes, None)
        .await?;
    Ok(see(&format!("/jobs/{}", job.id)))
}

pub(crate) async fn delete(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    engine
        .jobs
        .control
        .delete(&visitor.user, job_id(&id)?)
        .await?;
    Ok(crate::web::once::see_and_say(
        "/",
        format!("Deleted job {id}."),
    ))
}
