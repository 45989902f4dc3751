//! The editor's main page, which shows a project and the job that was last run from it.

use askama::Template;
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use skep_engine::{Engine, Error};
use skep_model::home::{path_in_group, split_group, split_home};
use skep_model::spec::{FIELDS, Field, Section};
use skep_model::{FilePath, JobId, JobSpec, Mpi, Queue, User};
use skep_protocol::rest::Job;

use super::projects::{ProjectForm, project_of, projects_page};
use crate::pages::courses::workbench::Coursework;
use crate::pages::environments::EnvironmentNames;
use crate::pages::jobs::form::{JobForm, fields_with_inputs, queue_select};
use crate::pages::jobs::submit::submit_without_upload;
use crate::web::error::{FormError, problem};
use crate::web::extract::Query;
use crate::web::forms::{FormBody, Input, PostedBody, parse};
use crate::web::page::{Result, html_with_inline_styles, redirect, url_with_query};
use crate::web::session::Visitor;

/// The way in which the editor treats one field of a spec.
#[derive(PartialEq)]
enum Treatment {
    /// The field is in the toolbar.
    Toolbar,
    /// The field has an input behind "More".
    More,
    /// The field has no input, but a new run takes its value over from the earlier job.
    CarriedOver,
    /// The field applied only to the earlier job. For example, its earliest start is past.
    Dropped,
}

fn treatment(field: &Field) -> Treatment {
    match field.name {
        "ranks" | "args" | "strict" | "watch" => Treatment::Toolbar,
        "name" | "from" | "template" | "inherit" | "rebuild" | "hold" | "begin" | "depend" => {
            Treatment::Dropped
        }
        // Every run from the editor takes typed input, unless it has a file for that.
        "interactive" => Treatment::Dropped,
        "signal" | "mail" | "mail-to" => Treatment::CarriedOver,
        "queue" => Treatment::More,
        _ if field.section == Section::Scheduling => Treatment::CarriedOver,
        _ => Treatment::More,
    }
}

/// Returns what a new run takes over from a job, beside the fields of the form.
fn carried_over(spec: &JobSpec) -> JobSpec {
    let mut settings = JobSpec {
        scaling: None,
        terminal: None,
        ..spec.clone()
    };
    for field in FIELDS {
        if treatment(field) != Treatment::CarriedOver {
            field.clear(&mut settings);
        }
    }
    settings
}

#[derive(Template)]
#[template(path = "editor/editor.html")]
struct EditorPage {
    visitor: Visitor,
    folder: String,
    job: Option<JobId>,
    form: JobForm,
    /// The settings of the earlier job that the form has no inputs for.
    other_settings: JobSpec,
    mpis: Vec<Mpi>,
    queues: Vec<Queue>,
    environments: EnvironmentNames,
    coursework: Option<Coursework>,
}

impl EditorPage {
    fn other_settings_as_json(&self) -> String {
        serde_json::to_string(&self.other_settings).unwrap_or_default()
    }

    fn toolbar_inputs(&self) -> Vec<Input> {
        self.form
            .rerun_inputs()
            .into_iter()
            .map(|input| input.class("inline"))
            .collect()
    }

    fn more_inputs(&self) -> Vec<Input> {
        let mut fields: Vec<&Field> = fields_with_inputs()
            .filter(|field| treatment(field) == Treatment::More)
            .collect();
        fields.sort_by_key(|field| field.section as u8);

        let mut inputs: Vec<Input> = fields.into_iter().map(|field| self.input(field)).collect();
        // The narrow inputs go first, so that they share rows.
        inputs.sort_by_key(|input| !input.class.is_empty());
        inputs
    }

    fn input(&self, field: &Field) -> Input {
        let input = self.form.input(field);
        match field.name {
            "environment" => self.environments.offer_in(input),
            "queue" => queue_select(input, &self.queues),
            "mpi" => {
                // The earlier job may have asked for an MPI in other words than the nodes use.
                let earlier = self.form.given("mpi");
                let installed = self
                    .mpis
                    .iter()
                    .map(|mpi| mpi.name.as_str())
                    .filter(|name| Some(*name) != earlier);
                input
                    .option("", "as needed")
                    .options(earlier)
                    .options(installed)
            }
            "in-place" => Input {
                label: "Work in the project's folder, so that results appear here",
                ..input
            },
            _ => input,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct EditorQuery {
    /// A file in the home folder, whose project is to be opened.
    path: String,
    folder: String,
    job: String,
}

/// Returns a folder's path from the top of the home folder, or a whole path if it is a group's.
fn plain_folder(user: &User, typed: &str) -> String {
    if let (Some(_), _) = split_group(typed) {
        return typed
            .trim_end_matches("/.")
            .trim_end_matches('/')
            .to_owned();
    }
    let path = match split_home(typed) {
        (Some(owner), rest) if owner == user.name.as_str() => rest,
        _ => typed,
    };
    match path.trim_matches('/') {
        "" => ".",
        path => path,
    }
    .to_owned()
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(query): Query<EditorQuery>,
) -> Result {
    let user = &visitor.user;
    let (group, path) = split_group(&query.path);
    if let Some(path) = parse::optional::<FilePath>(path)? {
        let folder = project_of(&engine, user, group, &path).await?;
        let file = path.beneath(folder).unwrap_or(path.as_str());
        return Ok(redirect(&url_with_query(
            "/editor",
            &[("folder", &path_in_group(group, folder)), ("file", file)],
        )));
    }
    let Some(folder) = parse::given(&query.folder) else {
        return projects_page(&engine, visitor, &ProjectForm::default(), &FormError::NONE).await;
    };

    let job = own_job(&engine, user, &query.job).await;
    let default_spec = JobSpec {
        ranks: Some(2),
        ..JobSpec::default()
    };
    let spec = job.as_ref().map_or(&default_spec, |job| &job.spec);
    let nodes = engine.cluster.nodes.list(user);

    let folder = plain_folder(user, folder);
    Ok(html_with_inline_styles(&EditorPage {
        coursework: Coursework::of(&engine, user, &folder).await,
        folder,
        job: job.as_ref().map(|job| job.id),
        form: JobForm::of_spec(spec),
        other_settings: carried_over(spec),
        mpis: Mpi::among(nodes.iter().map(|node| &node.toolchain.mpis[..])),
        queues: engine.cluster.setup.queues(),
        environments: EnvironmentNames::load(&engine, user).await?,
        visitor,
    }))
}

/// Returns the job whose settings fill the form. A job that has been deleted is no reason to refuse
/// the page, and somebody else's job must not be a source of commands. An interactive allocation's
/// command is a shell, which is no way to run a project.
async fn own_job(engine: &Engine, user: &User, id: &str) -> Option<Job> {
    let id = id.trim().parse().ok()?;
    let job = engine.jobs.lookup.get(user, id).await.ok()?;
    (job.owner == user.name && !job.interaction.is_attended()).then_some(job)
}

/// The fields that the editor sends beside those of a [`JobForm`].
#[derive(Default, Deserialize)]
#[serde(default)]
struct RunForm {
    /// The settings that are carried over from the earlier job, as JSON.
    other_settings: String,
    /// The main file that the form showed before the user touched it.
    earlier_main: String,
    /// The file that is open in the editor.
    open: String,
    /// The id of the run that the editor showed until now.
    replaces: String,
}

/// Runs the project. A script calls this, so it answers in JSON as the API does.
pub(super) async fn run(
    State(engine): State<Engine>,
    PostedBody(visitor, body): PostedBody,
) -> Response {
    let job = submit_run(&engine, &visitor.user, &body).await;
    job.map(Json).map_err(problem).into_response()
}

async fn submit_run(engine: &Engine, user: &User, body: &FormBody) -> skep_engine::Result<Job> {
    let run: RunForm = body.read()?;
    let form: JobForm = body.read()?;
    let other_settings = parse::given(&run.other_settings).unwrap_or("{}");
    let mut spec = JobSpec::from_json(other_settings.as_bytes())?.changed_by(form.to_spec()?);

    spec.interactive = spec.stdin.is_none().then_some(true);

    // If a folder has several programs, the open one runs, unless the user has just named another.
    let has_named_main =
        spec.main.is_some() && form.given("main") != parse::given(&run.earlier_main);
    if !has_named_main && is_one_of_several_programs(engine, user, &spec, &run.open).await {
        spec.main = Some(run.open);
    }

    let job = submit_without_upload(engine, user, spec).await?;
    if let Some(earlier) = parse::number(&run.replaces, "replaces")? {
        cancel_earlier_run(engine, user, earlier, &job).await;
    }
    Ok(job)
}

async fn is_one_of_several_programs(
    engine: &Engine,
    user: &User,
    spec: &JobSpec,
    file: &str,
) -> bool {
    let without_main = JobSpec {
        main: None,
        ..spec.clone()
    };
    let no_files = engine.content.uploads.begin(user);
    match engine
        .jobs
        .submission
        .plan(user, without_main, no_files)
        .await
    {
        Err(Error::Ambiguous(_, choices)) => {
            choices.field == "main" && choices.options.iter().any(|option| option == file)
        }
        _ => false,
    }
}

/// A run that has been replaced is out of its owner's sight, and would keep its cores for an hour.
async fn cancel_earlier_run(engine: &Engine, user: &User, earlier: JobId, new: &Job) {
    let Ok(job) = engine.jobs.lookup.get(user, earlier).await else {
        return;
    };
    let is_same_project = job.owner == new.owner && job.spec.folder == new.spec.folder;
    if is_same_project && job.id < new.id && !job.state.is_final() {
        // This fails harmlessly if the job has ended just now.
        let _ = engine.jobs.control.cancel(user, earlier).await;
    }
}
