//! The page that starts a notebook, and the link that opens one.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use skep_api::TicketRequest;
use skep_engine::Engine;
use skep_model::spec::Field;
use skep_model::{JobSpec, Queue, User, parse_duration};
use skep_protocol::rest::{Job, JobFilter};

use crate::pages::environments::EnvironmentNames;
use crate::pages::jobs::form::{JobForm, queue_select};
use crate::pages::jobs::submit::submit_without_upload;
use crate::pages::jobs::time_left::TimeLeft;
use crate::web::error::FormError;
use crate::web::extract::{Path, parse_job_id};
use crate::web::forms::{Input, Posted};
use crate::web::page::{Result, redirect};
use crate::web::session::Visitor;

const FIELD_NAMES: [&str; 9] = [
    "environment",
    "ranks",
    "nodes",
    "threads",
    "gpus",
    "memory",
    "time",
    "queue",
    "from",
];
/// The page looks for unfinished notebooks among this many of the newest.
const NOTEBOOKS_SEARCHED: u32 = 50;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/notebook", get(show_form).post(start))
        .route("/jobs/{id}/notebook", get(open))
}

#[derive(Template)]
#[template(path = "notebooks/start.html")]
struct StartPage<'a> {
    visitor: Visitor,
    form: JobForm,
    queues: Vec<Queue>,
    environments: EnvironmentNames,
    /// The user's notebooks that are running, or waiting to.
    unfinished: Vec<Job>,
    form_error: &'a FormError,
}

impl StartPage<'_> {
    fn inputs(&self) -> Vec<Input> {
        FIELD_NAMES
            .into_iter()
            .filter_map(Field::named)
            .map(|field| self.input(field))
            .collect()
    }

    fn input(&self, field: &Field) -> Input {
        let input = self.form.input(field);
        match field.name {
            "environment" => self.environments.offer_in(input).placeholder("the default"),
            "time" => Input {
                value: in_larger_units(&input.value),
                ..input
            },
            "queue" => queue_select(input, &self.queues).class(""),
            "from" => Input {
                label: "Start in",
                ..input
            }
            .placeholder("your home folder"),
            _ => input,
        }
    }

    fn time_left(&self, job: &Job) -> Option<TimeLeft> {
        TimeLeft::of(job, &self.visitor.form_tokens)
    }
}

/// A spec's time limit comes back as `7200s`, which its owner had typed as `2h`.
fn in_larger_units(time: &str) -> String {
    match parse_duration(time) {
        Ok(length_s) if length_s % 3600 == 0 => format!("{}h", length_s / 3600),
        Ok(length_s) if length_s % 60 == 0 => format!("{}m", length_s / 60),
        _ => time.to_owned(),
    }
}

/// Returns the user's own notebooks, the newest first.
async fn own_notebooks(engine: &Engine, user: &User) -> Result<Vec<Job>> {
    let filter = JobFilter {
        notebook: Some(true),
        owner: Some(user.name.to_string()),
        limit: Some(NOTEBOOKS_SEARCHED),
        ..JobFilter::default()
    };
    Ok(engine.jobs.lookup.list(user, &filter).await?.items)
}

/// Without a `form`, the page has the settings of the user's last notebook.
async fn form_page(
    engine: &Engine,
    visitor: Visitor,
    form: Option<JobForm>,
    form_error: &FormError,
) -> Result {
    let user = &visitor.user;
    let mut notebooks = own_notebooks(engine, user).await?;
    let form = form.or_else(|| notebooks.first().map(|last| JobForm::of_spec(&last.spec)));
    notebooks.retain(|job| !job.state.is_final() && !job.stopping);

    let groups = engine.cluster.setup.groups(user);
    let mut queues = engine.cluster.setup.queues();
    queues.retain(|queue| queue.admits(&user.name, &groups));
    Ok(form_error.respond(&StartPage {
        environments: EnvironmentNames::load(engine, user).await?,
        visitor,
        form: form.unwrap_or_default(),
        queues,
        unfinished: notebooks,
        form_error,
    }))
}

async fn show_form(State(engine): State<Engine>, visitor: Visitor) -> Result {
    form_page(&engine, visitor, None, &FormError::NONE).await
}

async fn start(State(engine): State<Engine>, Posted(visitor, mut form): Posted<JobForm>) -> Result {
    form.retain(|field| FIELD_NAMES.contains(&field.name));
    let submitted = async {
        let spec = JobSpec {
            notebook: Some(true),
            ..form.to_spec()?
        };
        submit_without_upload(&engine, &visitor.user, spec).await
    };
    match submitted.await {
        // The job's page says what the job waits for, and `scripts/notebook.ts` goes on from there.
        Ok(job) => Ok(redirect(&format!("/jobs/{}?open=notebook", job.id))),
        Err(error) => form_page(&engine, visitor, Some(form), &error.into()).await,
    }
}

/// This is a link, since the pages' policy lets no form lead to another origin. It changes nothing,
/// and only the browser that follows it learns the ticket.
async fn open(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    request: TicketRequest,
) -> Result {
    let ticket = request
        .issue(&engine, &visitor.user, parse_job_id(&id)?)
        .await?;
    Ok(Redirect::to(&ticket.url).into_response())
}
