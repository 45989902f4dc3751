//! The form that asks for an interactive allocation.

use askama::Template;
use axum::extract::State;

use skep_engine::Engine;
use skep_model::spec::Field;
use skep_model::{Interaction, JobSpec, JobState, Queue};
use skep_protocol::rest::{Job, JobFilter};

use crate::pages::jobs::form::{JobForm, queue_select};
use crate::pages::jobs::submit::submit_without_upload;
use crate::web::error::FormError;
use crate::web::forms::{Input, Posted};
use crate::web::page::{Result, redirect};
use crate::web::session::Visitor;

const FIELD_NAMES: [&str; 8] = [
    "ranks", "nodes", "threads", "memory", "gpus", "time", "queue", "from",
];

#[derive(Template)]
#[template(path = "terminal/allocation.html")]
struct AllocationPage<'a> {
    visitor: Visitor,
    form: JobForm,
    queues: Vec<Queue>,
    /// The user's allocations that are running now.
    running: Vec<Job>,
    form_error: &'a FormError,
}

impl AllocationPage<'_> {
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
            "queue" => queue_select(input, &self.queues).class(""),
            "from" => Input {
                label: "Start in",
                ..input
            },
            _ => input,
        }
    }
}

async fn form_page(
    engine: &Engine,
    visitor: Visitor,
    form: JobForm,
    form_error: &FormError,
) -> Result {
    let user = &visitor.user;
    let filter = JobFilter {
        state: Some(JobState::Running),
        owner: Some(user.name.to_string()),
        limit: Some(1000),
        ..JobFilter::default()
    };
    let mut running = engine.jobs.lookup.list(user, &filter).await?.items;
    running.retain(|job| job.interaction == Interaction::Terminal);

    let groups = engine.cluster.setup.groups(user);
    let mut queues = engine.cluster.setup.queues();
    queues.retain(|queue| queue.admits(&user.name, &groups));
    Ok(form_error.respond(&AllocationPage {
        visitor,
        form,
        queues,
        running,
        form_error,
    }))
}

pub(super) async fn show_form(State(engine): State<Engine>, visitor: Visitor) -> Result {
    let spec = JobSpec {
        ranks: Some(2),
        ..JobSpec::default()
    };
    form_page(&engine, visitor, JobForm::of_spec(&spec), &FormError::NONE).await
}

pub(super) async fn submit(
    State(engine): State<Engine>,
    Posted(visitor, mut form): Posted<JobForm>,
) -> Result {
    form.retain(|field| FIELD_NAMES.contains(&field.name));
    let submitted = async {
        let spec = JobSpec {
            terminal: Some(true),
            ..form.to_spec()?
        };
        submit_without_upload(&engine, &visitor.user, spec).await
    };
    match submitted.await {
        Ok(job) => Ok(redirect(&format!("/jobs/{}/terminal", job.id))),
        Err(error) => form_page(&engine, visitor, form, &error.into()).await,
    }
}
