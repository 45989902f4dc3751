//! The workbench: a folder at home, an editor, and the job that was last run from it. `scripts/editor/` does the rest.

use std::collections::BTreeMap;

use askama::Template;
use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use skep_api::{Problem, Upgrade};
use skep_engine::{Engine, Error, Expected};
use skep_model::{Finding, JobId, JobSpec, JobState, Mpi, Timestamp, User};
use skep_protocol::rest::{Image, Job};

use crate::jobs::job_id;
use crate::live::{Fragment, push};
use crate::page::{self, Complaint, Result, address, fragment, html, see};
use crate::ranks::Ranks;
use crate::typed::Typed;
use crate::visitor::{Posted, Visitor};
use crate::waits::Waits;

const PROJECTS_SHOWN: usize = 30;
const SOURCE_ENDINGS: [&str; 11] = [
    "c", "cc", "cpp", "cxx", "f", "f90", "f95", "f08", "py", "pbs", "sh",
];
/// What a new project begins with.
const STARTERS: [(&str, &str, &str); 4] = [
    ("C", "main.c", crate::examples::HELLO),
    (
        "C++",
        "main.cpp",
        include_str!("../../examples/starters/main.cpp"),
    ),
    (
        "Fortran",
        "main.f90",
        include_str!("../../examples/starters/main.f90"),
    ),
    (
        "Python",
        "main.py",
        include_str!("../../examples/starters/main.py"),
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
        .put_home_file(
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
#[template(path = "projects.html")]
struct ProjectsPage<'a> {
    visitor: Visitor,
    /// The folders that have source code, the last changed first.
    projects: Vec<(String, Timestamp)>,
    typed: &'a Typed,
    complaint: &'a Complaint,
}

#[derive(Template)]
#[template(path = "editor.html")]
struct EditorPage {
    visitor: Visitor,
    folder: String,
    job: Option<JobId>,
    typed: Typed,
    mpis: Vec<Mpi>,
}

async fn projects_page(
    engine: &Engine,
    visitor: Visitor,
    typed: &Typed,
    complaint: &Complaint,
) -> Result {
    let mut changed: BTreeMap<String, Timestamp> = BTreeMap::new();
    for found in engine.home_tree(&visitor.user, "").await? {
        let path = &found.file.path;
        if SOURCE_ENDINGS.contains(&&*path.stem_and_extension().1.to_lowercase()) {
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
    let Some(folder) = asked
        .given("folder")
        .map(|folder| folder.trim_matches('/').to_owned())
    else {
        return projects_page(&engine, visitor, &Typed::default(), &Complaint::default()).await;
    };
    // A job that has been deleted since is no reason to refuse the page. Nor is another's a source of commands.
    let job = match asked.given("job").and_then(|id| id.parse().ok()) {
        Some(id) => engine
            .job(&visitor.user, id)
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
            .nodes(&visitor.user)
            .iter()
            .map(|node| &node.toolchain.mpis[..]),
    );
    let typed = Typed::of_spec(job.as_ref().map_or(&usual, |job| &job.spec));
    Ok(html(&EditorPage {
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
        if engine.first_in_home(&visitor.user, folder).await.is_ok() {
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
        &engine.copy_inputs_home(&visitor.user, id).await?,
        Some(id),
    )))
}

/// Answers as the API does. Where a folder has several programs, the one that is `open` runs.
pub(crate) async fn run(
    State(engine): State<Engine>,
    Posted(Visitor { user, .. }, typed): Posted<Typed>,
) -> Response {
    let submit = async |main: Option<&str>| {
        let spec = typed.to_spec()?;
        engine
            .submit(
                &user,
                JobSpec {
                    main: main.map(Into::into).or(spec.main.clone()),
                    ..spec
                },
                engine.upload(&user),
                None,
            )
            .await
    };
    let open = typed.get("open");
    let job = match submit(None).await {
        Err(Error::Ambiguous(_, choices))
            if choices.field == "main" && choices.options.iter().any(|file| file == open) =>
        {
            submit(Some(open)).await
        }
        job => job,
    };
    job.map(Json).map_err(Problem::from).into_response()
}

#[derive(Template)]
#[template(path = "report.html")]
struct Report {
    job: Job,
    findings: Vec<Finding>,
    images: Vec<Image>,
    ranks: Option<Ranks>,
    /// As JSON.
    marks: String,
}

impl Report {
    async fn load(engine: &Engine, user: &User, id: JobId) -> skep_engine::Result<Self> {
        let job = engine.job(user, id).await?;
        let (findings, ranks) = (
            engine.diagnosis(user, id).await?.findings,
            engine.ranks(user, id).await?,
        );
        let marks = if job.state.is_final() || !findings.is_empty() {
            engine.marks(user, id).await?
        } else {
            Vec::new()
        };
        let marks = serde_json::to_string(&marks).map_err(Error::internal)?;
        Ok(Self {
            job,
            findings,
            images: engine.images(user, id).await?,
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
    let id = engine.job(&visitor.user, job_id(&id)?).await?.id;
    Ok(push(
        upgrade,
        engine.watch_job(id),
        |before, after| before != after,
        move || {
            let (engine, user) = (engine.clone(), visitor.user.clone());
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
