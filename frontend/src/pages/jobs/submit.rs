//! The first page, which has the form that starts a job above the latest jobs.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::{Request, State};
use serde::Deserialize;
use skep_api::{Problem, read_file, read_list, read_multipart, read_text};
use skep_engine::{Engine, Upload};
use skep_model::spec::{Field, Section};
use skep_model::{Group, JobSpec, Mpi, NodeState, Queue, Reservation, User, words};
use skep_protocol::rest::{self, Job, JobFilter, Plan};

use super::actions::redirect_to_job;
use super::form::{JobForm, fields_with_inputs, queue_select};
use super::list::JobTable;
use super::templates::unambiguous_name;
use crate::pages::cluster::queue::coming_reservations;
use crate::pages::courses::list::DueList;
use crate::pages::environments::EnvironmentNames;
use crate::web::error::{FormError, problem};
use crate::web::extract::Query;
use crate::web::forms::{FormBody, Input, Posted, malformed, parse};
use crate::web::page::{self, Result, html};
use crate::web::session::Visitor;

pub(crate) const HELLO_SOURCE: &str = include_str!("../../../../examples/hello.c");
const RECENT_JOBS: u32 = 12;
const DUE_WORK_SHOWN: usize = 3;
const MAX_TEXT_FIELDS: usize = 64;
/// Beside the fields that are about scheduling, these decide when a job can start.
const SIZE_FIELDS: [&str; 6] = ["ranks", "nodes", "threads", "time", "memory", "mpi"];

#[derive(Template)]
#[template(path = "jobs/home.html")]
struct HomePage<'a> {
    visitor: Visitor,
    form: JobForm,
    form_error: &'a FormError,
    upload_limit: u64,
    nodes_up: u32,
    cores_up: u32,
    mpis: Vec<Mpi>,
    sends_mail: bool,
    /// These three lists have only what the visitor may use.
    queues: Vec<Queue>,
    reservations: Vec<Reservation>,
    groups: Vec<Group>,
    templates: Vec<rest::Template>,
    environments: EnvironmentNames,
    table: JobTable,
    due: DueList,
}

impl HomePage<'_> {
    /// Returns the inputs of one section of the form, with its checkboxes last.
    fn inputs(&self, section: Section) -> Vec<Input> {
        let mut inputs: Vec<Input> = fields_with_inputs()
            .filter(|field| field.section == section)
            .filter_map(|field| self.input(field))
            .collect();
        match section {
            Section::Basic => inputs.push(self.form.scaling_checkbox()),
            Section::Running => {
                inputs.extend([
                    self.form.checks_select(true),
                    self.form.repeats_input(),
                    self.form.weak_checkbox(),
                ]);
            }
            Section::Scheduling | Section::Building => {}
        }
        inputs.sort_by_key(Input::is_checkbox);
        inputs
    }

    /// Returns the input for a field, unless the visitor has nothing to choose there.
    fn input(&self, field: &Field) -> Option<Input> {
        let input = self.form.input(field);
        let select = match field.name {
            "template" if self.templates.is_empty() => return None,
            "reservation" if self.reservations.is_empty() => return None,
            "group" if self.groups.len() <= 1 => return None,
            "mail" | "mail-to" if !self.sends_mail => return None,

            "template" => return Some(self.template_select(input)),
            "environment" => return Some(self.environments.offer_in(input)),
            "queue" => queue_select(input, &self.queues),
            "reservation" => input
                .option("", "none")
                .options(self.reservations.iter().map(|each| each.name.as_str())),
            "group" => input.options(self.groups.iter().map(|group| group.name.as_str())),
            "mpi" => input
                .option("", "as needed")
                .options(self.mpis.iter().map(|mpi| mpi.name.as_str())),
            "mail" => input
                .option("", "no time")
                .option("fail", "failure")
                .option("end", "end")
                .option("begin end", "start and end"),
            _ => return Some(input),
        };
        Some(select.class(""))
    }

    fn template_select(&self, input: Input) -> Input {
        let names: Vec<String> = self
            .templates
            .iter()
            .map(|template| unambiguous_name(template, &self.templates, &self.visitor))
            .collect();
        input
            .class("broad")
            .option("", "none")
            .options(names.iter().map(String::as_str))
    }
}

async fn home_page(
    engine: &Engine,
    visitor: Visitor,
    form: JobForm,
    form_error: &FormError,
) -> Result {
    let user = &visitor.user;
    let mut nodes = engine.cluster.nodes.list(user);
    nodes.retain(|node| node.state == NodeState::Up);

    let mut groups = engine.cluster.setup.groups(user);
    groups.retain(|group| group.members.contains(&user.name));
    let mut queues = engine.cluster.setup.queues();
    queues.retain(|queue| queue.admits(&user.name, &groups));
    let reservations = coming_reservations(engine)
        .into_iter()
        .map(|(reservation, _)| reservation)
        .filter(|reservation| reservation.admits(&user.name, &groups))
        .collect();

    let recent = JobFilter {
        limit: Some(RECENT_JOBS),
        ..JobFilter::default()
    };
    let page = HomePage {
        templates: engine.jobs.templates.list(user).await?,
        environments: EnvironmentNames::load(engine, user).await?,
        table: JobTable::load(engine, &visitor, recent).await?,
        due: DueList::load(engine, &visitor, DUE_WORK_SHOWN).await?,
        upload_limit: engine.settings.upload_limit(),
        sends_mail: engine.settings.mail.is_some(),
        mpis: Mpi::among(nodes.iter().map(|node| &node.toolchain.mpis[..])),
        nodes_up: nodes.len() as u32,
        cores_up: nodes.iter().map(|node| node.cores).sum(),
        visitor,
        form,
        form_error,
        queues,
        reservations,
        groups,
    };
    Ok(form_error.respond(&page))
}

/// The fields that a link may fill in. It may choose what to run, but never brings a command.
#[derive(Deserialize)]
pub(super) struct Preselection {
    template: Option<String>,
    folder: Option<String>,
    environment: Option<String>,
}

pub(super) async fn show_form(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(chosen): Query<Preselection>,
) -> Result {
    let form = FormBody::encode([
        ("template", chosen.template),
        ("folder", chosen.folder),
        ("environment", chosen.environment),
    ])
    .read()?;
    home_page(&engine, visitor, form, &FormError::NONE).await
}

/// The multipart form, once it has arrived.
struct ReceivedForm {
    form: JobForm,
    /// The page's random value, which keeps a form that is sent twice from making two jobs.
    idempotency_key: Option<String>,
    upload: skep_engine::Result<Upload>,
}

async fn receive_form(
    engine: &Engine,
    visitor: &Visitor,
    request: Request,
) -> Result<ReceivedForm> {
    let mut multipart = read_multipart(engine, request).await?;
    visitor.check_multipart_csrf(&mut multipart).await?;

    let mut texts = BTreeMap::new();
    let mut upload = engine.content.uploads.begin(&visitor.user);
    let mut upload_result = Ok(());
    let mut manifest = Vec::new();
    while let Some(field) = multipart.next_field().await.map_err(malformed)? {
        let name = field.name().unwrap_or_default().to_owned();
        match name.as_str() {
            "manifest" => manifest = read_list(&mut upload, field).await?,
            "file" if upload_result.is_ok() => upload_result = read_file(&mut upload, field).await,
            // The fields after a refused file are still wanted, to show them again.
            "file" => {}
            _ => {
                texts.insert(name, read_text(field).await?);
            }
        }
        if texts.len() > MAX_TEXT_FIELDS {
            return Err(malformed("too many fields").into());
        }
    }
    if upload_result.is_ok() && !manifest.is_empty() {
        upload_result = upload.apply_list(manifest).await;
    }

    Ok(ReceivedForm {
        form: FormBody::encode(&texts).read()?,
        idempotency_key: texts
            .get("once")
            .and_then(|key| parse::given(key))
            .map(String::from),
        upload: upload_result.map(|()| upload),
    })
}

/// Returns the spec for a form that comes with this many files.
pub(super) fn spec_with_files(form: &JobForm, file_count: usize) -> skep_engine::Result<JobSpec> {
    let mut spec = form.to_spec()?;
    // The order in which a browser gives files says nothing, so the first is not the main file. An
    // empty name makes the engine look for it.
    if file_count > 1 {
        spec.main.get_or_insert_default();
    }
    Ok(spec)
}

/// The part of the form that says what would happen if it were submitted.
#[derive(Template)]
#[template(path = "jobs/plan.html")]
struct PlanPreview {
    plan: std::result::Result<Plan, Problem>,
    /// The job's files were not sent, so only its size and its start are known.
    is_partial: bool,
}

pub(super) async fn plan(
    State(engine): State<Engine>,
    visitor: Visitor,
    request: Request,
) -> Result {
    let ReceivedForm { form, upload, .. } = receive_form(&engine, &visitor, request).await?;
    let plan = async {
        let upload = upload?;
        let spec = spec_with_files(&form, upload.file_count())?;
        engine
            .jobs
            .submission
            .plan(&visitor.user, spec, upload)
            .await
    };
    Ok(html(&PlanPreview {
        plan: plan.await.map_err(problem),
        is_partial: false,
    }))
}

/// Says when a job of this size would start, whatever it runs.
pub(super) async fn estimate_start(
    State(engine): State<Engine>,
    Posted(visitor, mut form): Posted<JobForm>,
) -> Result {
    form.retain(|field| field.section == Section::Scheduling || SIZE_FIELDS.contains(&field.name));
    let plan = async {
        let spec = JobSpec {
            command: Some("true".into()),
            ..form.to_spec()?
        };
        let no_files = engine.content.uploads.begin(&visitor.user);
        engine
            .jobs
            .submission
            .plan(&visitor.user, spec, no_files)
            .await
    };
    Ok(html(&PlanPreview {
        plan: plan.await.map_err(problem),
        is_partial: true,
    }))
}

pub(super) async fn submit(
    State(engine): State<Engine>,
    visitor: Visitor,
    request: Request,
) -> Result {
    let ReceivedForm {
        form,
        idempotency_key,
        upload,
    } = receive_form(&engine, &visitor, request).await?;
    let submitted = async {
        let upload = upload?;
        let spec = spec_with_files(&form, upload.file_count())?;
        engine
            .jobs
            .submission
            .submit(&visitor.user, spec, upload, idempotency_key.as_deref())
            .await
    };
    match submitted.await {
        Ok(job) => Ok(redirect_to_job(job.id)),
        Err(error) => home_page(&engine, visitor, form, &error.into()).await,
    }
}

/// Submits a job whose files, if it has any, come from a template or from the home folder.
pub(crate) async fn submit_without_upload(
    engine: &Engine,
    user: &User,
    spec: JobSpec,
) -> skep_engine::Result<Job> {
    let no_files = engine.content.uploads.begin(user);
    engine
        .jobs
        .submission
        .submit(user, spec, no_files, None)
        .await
}

pub(super) async fn run_example(
    State(engine): State<Engine>,
    Posted(visitor, _): Posted,
) -> Result {
    let mut upload = engine.content.uploads.begin(&visitor.user);
    let source = futures_util::stream::iter([Ok(HELLO_SOURCE.into())]);
    upload.add("hello.c", source).await?;

    let spec = JobSpec {
        ranks: Some(2),
        ..JobSpec::default()
    };
    let job = engine
        .jobs
        .submission
        .submit(&visitor.user, spec, upload, None)
        .await?;
    Ok(redirect_to_job(job.id))
}
