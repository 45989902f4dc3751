//! The workbench: a folder at home, an editor, and the job that was last run from it. `scripts/editor/` does the rest.

use std::collections::BTreeMap;

use askama::Template;
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use skep_api::Upgrade;
use skep_engine::{Engine, Error, Expected};
use skep_model::{
    FilePath, Finding, JobId, JobSpec, JobState, Mpi, Queue, SourceMark, Timestamp, User,
};
use skep_protocol::rest::{Image, Job};

use crate::pages::jobs::detail::job_id;
use crate::pages::jobs::ranks::Ranks;
use crate::pages::jobs::waits::Waits;
use crate::web::extract::{Path, Query};
use crate::web::forms::Typed;
use crate::web::live::{Fragment, push};
use crate::web::page::{self, Complaint, Result, address, fragment, html, see};
use crate::web::session::{Posted, Visitor};

const PROJECTS_SHOWN: usize = 30;
const SOURCE_ENDINGS: [&str; 11] = [
    "c", "cc", "cpp", "cxx", "f", "f90", "f95", "f08", "py", "pbs", "sh",
];
/// What a new project begins with.
const STARTERS: [(&str, &str, &str); 4] = [
    ("C", "main.c", crate::pages::editor::examples::HELLO),
    (
        "C++",
        "main.cpp",
        include_str!("../../../../examples/starters/main.cpp"),
    ),
    (
        "Fortran",
        "main.f90",
        include_str!("../../../../examples/starters/main.f90"),
    ),
    (
        "Python",
        "main.py",
        include_str!("../../../../examples/starters/main.py"),
    ),
];

pub(crate) fn editor_address(folder: &str, job: Option<JobId>) -> String {
    address("/editor", &[("folder", folder)])
        + &job.map(|job| format!("&job={job}")).unwrap_or_default()
}

pub(crate) async fn put_text(
    engine: &Engine,
    user: &User,
    path: &str,
    text: &'static str,
    expected: Expected,
) -> skep_engine::Result<()> {
    engine
        .homes
        .put(
            user,
            path,
            expected,
            Default::default(),
            None,
            futures_util::stream::iter([Ok(text.into())]),
        )
        .await
        .map(drop)
}

#[derive(Template)]
#[template(path = "editor/projects.html")]
struct ProjectsPage<'a> {
    visitor: Visitor,
    /// The folders that have source code, the last changed first.
    projects: Vec<(String, Timestamp)>,
    typed: &'a Typed,
    complaint: &'a Complaint,
}

#[derive(Template)]
#[template(path = "editor/editor.html")]
struct EditorPage {
    visitor: Visitor,
    folder: String,
    job: Option<JobId>,
    typed: Typed,
    /// The settings of the job that the form has no field for.
    other_settings: JobSpec,
    mpis: Vec<Mpi>,
    queues: Vec<Queue>,
}

impl EditorPage {
    fn other_settings_as_json(&self) -> String {
        serde_json::to_string(&self.other_settings).unwrap_or_default()
    }
}

/// What a new run takes over from a job, beside the fields of the form. When that job was to start is past.
fn other_settings(spec: &JobSpec) -> JobSpec {
    let JobSpec {
        signal,
        exclusive,
        labels,
        hosts,
        reservation,
        group,
        array,
        mail,
        mail_to,
        requeue,
        qsub,
        ..
    } = spec.clone();
    JobSpec {
        signal,
        exclusive,
        labels,
        hosts,
        reservation,
        group,
        array,
        mail,
        mail_to,
        requeue,
        qsub,
        ..JobSpec::default()
    }
}

fn is_source(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, ending)| SOURCE_ENDINGS.contains(&&*ending.to_lowercase()))
}

/// The folder of the project that a file belongs to: the outermost that has a source or a makefile directly in it.
async fn project_of<'a>(
    engine: &Engine,
    user: &User,
    path: &'a FilePath,
) -> skep_engine::Result<&'a str> {
    const PARTS_OF_A_PROJECT: [&str; 5] = ["src", "source", "include", "inc", "lib"];
    let mut outer = None;
    for folder in path.folders() {
        let name = folder.rsplit('/').next().unwrap_or(folder).to_lowercase();
        if let Some(outer) = outer
            && PARTS_OF_A_PROJECT.contains(&name.as_str())
        {
            return Ok(outer);
        }
        let entries = engine.homes.entries(user, folder, 0, 5000).await?;
        let is_code = |name: &str| {
            is_source(name) || name.to_lowercase().ends_with("makefile") || name == "CMakeLists.txt"
        };
        if entries
            .iter()
            .any(|entry| !entry.is_folder && is_code(&entry.name))
        {
            return Ok(folder);
        }
        outer = Some(folder);
    }
    Ok(path.folders().next().unwrap_or("."))
}

async fn projects_page(
    engine: &Engine,
    visitor: Visitor,
    typed: &Typed,
    complaint: &Complaint,
) -> Result {
    let mut changed: BTreeMap<String, Timestamp> = BTreeMap::new();
    for found in engine.homes.tree(&visitor.user, "").await? {
        let path = &found.file.path;
        if is_source(path.file_name()) {
            // A project's sources may lie in folders within it. The examples are projects of their own.
            let folder = path
                .folders()
                .find(|folder| *folder != "examples")
                .unwrap_or(".");
            let latest = changed
                .entry(folder.to_owned())
                .or_insert(found.modified_at);
            *latest = found.modified_at.max(*latest);
        }
    }
    let mut projects = Vec::from_iter(changed);
    projects.sort_by_key(|(_, at)| std::cmp::Reverse(*at));
    projects.truncate(PROJECTS_SHOWN);
    Ok(complaint.respond(&ProjectsPage {
        visitor,
        projects,
        typed,
        complaint,
    }))
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(asked): Query<Typed>,
) -> Result {
    if let Some(path) = asked.given("path") {
        let path: FilePath = path.parse().map_err(Error::from)?;
        let folder = project_of(&engine, &visitor.user, &path).await?;
        let file = path.beneath(folder).unwrap_or(path.as_str());
        return Ok(see(&address(
            "/editor",
            &[("folder", folder), ("file", file)],
        )));
    }
    let Some(folder) = asked
        .given("folder")
        .map(|folder| folder.trim_matches('/').to_owned())
    else {
        return projects_page(&engine, visitor, &Typed::default(), &Complaint::default()).await;
    };
    // A job that has been deleted since is no reason to refuse the page. Nor is another's a source of commands.
    let job = match asked.given("job").and_then(|id| id.parse().ok()) {
        Some(id) => engine
            .jobs
            .lookup
            .get(&visitor.user, id)
            .await
            .ok()
            .filter(|job| job.owner == visitor.user.name),
        None => None,
    };
    let usual = JobSpec {
        ranks: Some(2),
        ..JobSpec::default()
    };
    let mpis = Mpi::among(
        engine
            .cluster
            .nodes
            .list(&visitor.user)
            .iter()
            .map(|node| &node.toolchain.mpis[..]),
    );
    let spec = job.as_ref().map_or(&usual, |job| &job.spec);
    let typed = Typed::of_spec(spec);
    Ok(html(&EditorPage {
        other_settings: other_settings(spec),
        queues: engine.cluster.setup.queues(),
        visitor,
        folder,
        job: job.map(|job| job.id),
        typed,
        mpis,
    }))
}

pub(crate) async fn begin(
    State(engine): State<Engine>,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    let (_, file, text) = STARTERS
        .into_iter()
        .find(|(name, ..)| *name == typed.get("language"))
        .unwrap_or(STARTERS[0]);
    let made = async {
        let folder = typed
            .given("name")
            .ok_or_else(|| Error::invalid("Give the project a name."))?;
        if engine.homes.first_file(&visitor.user, folder).await.is_ok() {
            return Err(Error::NameTaken(format!(
                "Your home folder has a \"{folder}\" already. Choose another name."
            )));
        }
        put_text(
            &engine,
            &visitor.user,
            &format!("{}/{file}", folder.trim_end_matches('/')),
            text,
            Expected::Nothing,
        )
        .await?;
        Ok(editor_address(folder, None))
    };
    match made.await {
        Ok(address) => Ok(see(&address)),
        Err(error) => projects_page(&engine, visitor, &typed, &Complaint::about(error)).await,
    }
}

pub(crate) async fn edit_a_copy(
    State(engine): State<Engine>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let id = job_id(&id)?;
    Ok(see(&editor_address(
        &engine
            .jobs
            .files
            .copy_inputs_home(&visitor.user, id)
            .await?,
        Some(id),
    )))
}

/// Answers as the API does.
pub(crate) async fn run(
    State(engine): State<Engine>,
    Posted(Visitor { user, .. }, typed): Posted<Typed>,
) -> Response {
    let job = async {
        let spec = spec_to_run(&engine, &user, &typed).await?;
        let job = engine
            .jobs
            .submission
            .submit(&user, spec, engine.content.uploads.begin(&user), None)
            .await?;
        if let Some(earlier) = typed.number("replaces")? {
            cancel_earlier_run(&engine, &user, earlier, &job).await;
        }
        Ok(job)
    };
    job.await.map(Json).map_err(page::problem).into_response()
}

/// Where a folder has several programs, the one that is open runs, unless the user has just named another.
async fn spec_to_run(engine: &Engine, user: &User, typed: &Typed) -> skep_engine::Result<JobSpec> {
    let other_settings =
        JobSpec::from_json(typed.given("other_settings").unwrap_or("{}").as_bytes())?;
    let mut spec = other_settings.changed_by(typed.to_spec()?);
    if spec.main.is_some() && typed.given("main") != typed.given("earlier_main") {
        return Ok(spec);
    }

    let open = typed.get("open");
    let without_main = JobSpec {
        main: None,
        ..spec.clone()
    };
    if let Err(Error::Ambiguous(_, choices)) = engine
        .jobs
        .submission
        .plan(user, without_main, engine.content.uploads.begin(user))
        .await
        && choices.field == "main"
        && choices.options.iter().any(|file| file == open)
    {
        spec.main = Some(open.into());
    }
    Ok(spec)
}

/// A run that has been replaced is out of its owner's sight, and would keep its cores for an hour.
async fn cancel_earlier_run(engine: &Engine, user: &User, earlier: JobId, new: &Job) {
    let Ok(job) = engine.jobs.lookup.get(user, earlier).await else {
        return;
    };
    if job.id < new.id
        && job.owner == new.owner
        && job.spec.folder == new.spec.folder
        && !job.state.is_final()
    {
        // It may have ended just now.
        let _ = engine.jobs.control.cancel(user, earlier).await;
    }
}

#[derive(Template)]
#[template(path = "editor/report.html")]
struct Report {
    job: Job,
    findings: Vec<Finding>,
    images: Vec<Image>,
    ranks: Option<Ranks>,
    /// As JSON.
    marks: String,
}

/// A mark with what its file was like when the job ran. The editor's file may have changed since.
#[derive(serde::Serialize)]
struct PlacedMark {
    #[serde(flatten)]
    mark: SourceMark,
    text: Option<String>,
    lines_in_file: usize,
}

async fn with_lines(
    engine: &Engine,
    user: &User,
    id: JobId,
    marks: Vec<SourceMark>,
) -> Vec<PlacedMark> {
    const MAX_FILES: usize = 20;
    const MAX_FILE_BYTES: u64 = 2 << 20;
    let read = async |path: &str| {
        engine
            .jobs
            .files
            .open(user, id, path, &Default::default())
            .await
            .ok()?
            .read(MAX_FILE_BYTES)
            .await
            .ok()
    };

    let mut sources: BTreeMap<String, String> = BTreeMap::new();
    let mut placed = Vec::new();
    for mark in marks {
        if sources.len() < MAX_FILES && !sources.contains_key(&mark.file) {
            let content = read(&mark.file).await.unwrap_or_default();
            sources.insert(
                mark.file.clone(),
                String::from_utf8_lossy(&content).into_owned(),
            );
        }
        let source = sources.get(&mark.file).map_or("", String::as_str);
        let text = source
            .lines()
            .nth((mark.line as usize).saturating_sub(1))
            .map(|line| line.chars().take(1000).collect());
        placed.push(PlacedMark {
            lines_in_file: source.split('\n').count(),
            text,
            mark,
        });
    }
    placed
}

impl Report {
    async fn load(engine: &Engine, user: &User, id: JobId) -> skep_engine::Result<Self> {
        let job = engine.jobs.lookup.get(user, id).await?;
        let findings = engine.jobs.diagnosis.findings(user, id).await?.findings;
        let ranks = engine.jobs.diagnosis.ranks(user, id).await?;
        let marks = if job.state.is_final() || !findings.is_empty() {
            engine.jobs.diagnosis.marks(user, id).await?
        } else {
            Vec::new()
        };
        let marks = serde_json::to_string(&with_lines(engine, user, id, marks).await)
            .map_err(Error::internal)?;
        Ok(Self {
            job,
            findings,
            images: engine.jobs.files.images(user, id).await?,
            ranks: Ranks::of(&ranks),
            marks,
        })
    }
}

pub(crate) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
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
            let user = visitor.user.clone();
            async move {
                let report = Report::load(&engine, &user, id).await.ok()?;
                Some(Fragment {
                    html: fragment(&report),
                    ticks: report.job.state == JobState::Running,
                })
            }
        },
    ))
}
