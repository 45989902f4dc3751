//! A job's own page.

use askama::Template;
use axum::extract::State;
use skep_api::Upgrade;
use skep_engine::Engine;
use skep_model::home::split_home;
use skep_model::{
    Action, FileOrigin, Finding, Interaction, JobId, JobSpec, JobState, Profile, Queue, Share,
    User, words,
};
use skep_protocol::rest::{File, Image, Job, JobEvent, JobFilter};

use super::advice::AdviceList;
use super::finding::WaitGraph;
use super::form::{self, JobForm};
use super::list::JobTable;

use super::ranks::RankTable;
use super::scaling::ScalingCharts;
use super::time_left::TimeLeft;
use crate::pages::environments::progress::BuildProgress;
use crate::web::extract::{Path, Query, parse_job_id};
use crate::web::forms::Input;
use crate::web::graph::Graph;
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::page::{self, Result, html, url_with_query};
use crate::web::session::{FormTokens, Visitor};

/// The page lists only a few files and members, and links to the rest.
const FILES_SHOWN: usize = 12;
const MEMBERS_SHOWN: u32 = 20;

/// The query of a job's URL, which may name a second scaling study to plot beside the job's own.
#[derive(Clone, serde::Deserialize)]
pub(super) struct Comparison {
    with: Option<String>,
}

/// Everything on a job's page that changes, except for its output.
#[derive(Template)]
#[template(path = "jobs/detail_parts.html")]
struct JobParts {
    job: Job,
    environment_build: Option<BuildProgress>,
    files: Vec<File>,
    files_not_shown: usize,
    history: Vec<JobEvent>,
    graphs: Vec<Graph>,
    remarks: Vec<String>,
    findings: Vec<Finding>,
    images: Vec<Image>,
    ranks: Option<RankTable>,
    /// The profile of the job's longest launch.
    profile: Option<Profile>,
    /// The job whose profile this one is most likely to be compared with.
    earlier_run: Option<JobId>,
    study: Option<ScalingCharts>,
    queues: Vec<Queue>,
    /// This is empty unless the visitor may share the job.
    shares: Vec<Share>,
    /// The job is the visitor's, so the folder that it ran from is in their home folder.
    is_own: bool,
    form_tokens: FormTokens,
}

impl JobParts {
    async fn load(
        engine: &Engine,
        visitor: &Visitor,
        id: JobId,
        comparison: &Comparison,
    ) -> Result<Self> {
        let user = &visitor.user;
        let jobs = &engine.jobs;
        let job = jobs.lookup.get(user, id).await?;
        let (files, file_count) = jobs.files.first_few(user, id, FILES_SHOWN).await?;
        let history = jobs.lookup.history(user, id).await?;
        let metrics = jobs.diagnosis.metrics(user, id).await?;

        let mut profile = None;
        if job.state.is_final() {
            let mut launches = jobs.diagnosis.profiles(user, id).await?;
            if let Some(index) = Profile::longest_of(&launches) {
                profile = Some(launches.swap_remove(index));
            }
        }

        let mut earlier_run = None;
        if profile.is_some() {
            earlier_run = jobs.diagnosis.suggested_comparison(user, id).await?;
        }

        let mut study = None;
        if job.spec.scaling.is_some() {
            study = Some(load_study(engine, user, id, comparison).await?);
        }

        let mut shares = Vec::new();
        if job.actions.contains(&Action::Share) {
            shares = jobs.sharing.list(user, id).await?;
        }

        Ok(Self {
            shares,
            environment_build: BuildProgress::load(engine, user, &job).await,
            images: jobs.files.images(user, id).await?,
            ranks: RankTable::of(&jobs.diagnosis.ranks(user, id).await?),
            graphs: Graph::of_job(&metrics, job.memory_mb),
            remarks: metrics.remarks,
            findings: jobs.diagnosis.findings(user, id).await?.findings,
            files_not_shown: file_count - files.len(),
            queues: engine.cluster.setup.queues(),
            is_own: job.owner == user.name,
            form_tokens: visitor.form_tokens.clone(),
            job,
            files,
            history,
            profile,
            earlier_run,
            study,
        })
    }

    /// Whether the engine offers this action to the visitor, for the job as it is now.
    fn offers(&self, action: Action) -> bool {
        self.job.actions.contains(&action)
    }

    fn offers_notebook(&self) -> bool {
        self.job.interaction == Interaction::Notebook && self.offers(Action::Enter)
    }

    /// An allocation's terminal can be opened before it starts, and then waits for that.
    fn offers_terminal(&self) -> bool {
        let is_allocation = self.job.interaction == Interaction::Terminal;
        self.offers(Action::Enter) || (self.is_own && is_allocation && !self.job.state.is_final())
    }

    /// Returns the address in Files of the folder in which the visitor's own job works in place.
    fn working_folder_url(&self) -> Option<String> {
        if !self.is_own {
            return None;
        }
        // Files takes a group's folder by its whole path.
        let (_, path) = split_home(self.job.works_in.as_deref()?);
        Some(url_with_query("/files", &[("path", path)]))
    }

    fn time_left(&self) -> Option<TimeLeft> {
        TimeLeft::of(&self.job, &self.form_tokens)
    }

    /// Strict mode is offered only for MPI programs.
    fn has_run_mpi(&self) -> bool {
        self.profile.is_some() || !self.findings.is_empty()
    }

    fn change_inputs(&self) -> Vec<Input> {
        form::change::inputs(&self.job, &self.queues)
    }

    fn change_original(&self) -> String {
        form::change::original(&self.job)
    }

    fn rerun_inputs(&self) -> Vec<Input> {
        let spec = JobSpec {
            ranks: Some(self.job.ranks),
            ..self.job.spec.clone()
        };
        JobForm::of_spec(&spec).rerun_inputs()
    }

    fn arguments(&self) -> String {
        JobForm::of_spec(&self.job.spec)
            .given("args")
            .unwrap_or_default()
            .to_owned()
    }

    fn changes_with_time(&self) -> bool {
        // The study that this job is compared with may end later, and no signal would say so.
        let has_unfinished_study = self
            .study
            .iter()
            .flat_map(|charts| &charts.studies)
            .any(|study| !study.state.is_final());
        self.job.state == JobState::Running
            || has_unfinished_study
            || self.environment_build.is_some()
    }
}

async fn load_study(
    engine: &Engine,
    user: &User,
    id: JobId,
    comparison: &Comparison,
) -> Result<ScalingCharts> {
    let scaling = &engine.jobs.scaling;
    let mut studies = vec![scaling.results(user, id).await?];
    if let Some(other) = &comparison.with {
        studies.push(scaling.results(user, parse_job_id(other)?).await?);
    }

    let mut others = scaling.newest(user).await?;
    others.retain(|(other, _)| *other != id);
    Ok(ScalingCharts { studies, others })
}

#[derive(Template)]
#[template(path = "jobs/detail.html")]
struct JobPage {
    visitor: Visitor,
    parts: JobParts,
    /// The job's members, if it is an array.
    members: Option<JobTable>,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(comparison): Query<Comparison>,
) -> Result {
    let parts = JobParts::load(&engine, &visitor, parse_job_id(&id)?, &comparison).await?;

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
        visitor,
        parts,
        members,
    }))
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(comparison): Query<Comparison>,
    upgrade: Upgrade,
) -> Result {
    let job = engine
        .jobs
        .lookup
        .get(&visitor.user, parse_job_id(&id)?)
        .await?;
    let id = job.id;
    let changes = engine.jobs.lookup.watch(id);
    let render = move || {
        let engine = engine.clone();
        let visitor = visitor.clone();
        let comparison = comparison.clone();
        async move {
            let parts = JobParts::load(&engine, &visitor, id, &comparison)
                .await
                .ok()?;
            Some(Fragment::new(&parts).with_running_clock(parts.changes_with_time()))
        }
    };
    Ok(push(upgrade, changes, RenderOn::NewValue, render))
}
