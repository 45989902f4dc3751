//! The page of saved and published job templates.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_engine::{Engine, Error};
use skep_model::{Action, JobSpec};
use skep_protocol::rest::{self, NewTemplate};

use super::actions::redirect_to_job;
use super::submit::submit_without_upload;
use crate::web::extract::{Path, parse_job_id};
use crate::web::forms::{Checkbox, Posted, parse};
use crate::web::page::{Result, html, redirect};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "jobs/templates.html")]
struct TemplatesPage {
    visitor: Visitor,
    templates: Vec<rest::Template>,
}

/// Returns the name by which a spec means this template, and not the visitor's own template of the
/// same name.
pub(super) fn unambiguous_name(
    template: &rest::Template,
    all: &[rest::Template],
    visitor: &Visitor,
) -> String {
    let has_namesake = all
        .iter()
        .any(|other| other.name == template.name && other.id != template.id);
    if has_namesake && template.owner != visitor.user.name {
        format!("{}/{}", template.owner, template.name)
    } else {
        template.name.clone()
    }
}

pub(super) async fn list(State(engine): State<Engine>, visitor: Visitor) -> Result {
    let templates = engine.jobs.templates.list(&visitor.user).await?;
    Ok(html(&TemplatesPage { visitor, templates }))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TemplateForm {
    name: String,
    about: String,
    job: String,
    files: Checkbox,
}

pub(super) async fn save(
    State(engine): State<Engine>,
    Posted(visitor, form): Posted<TemplateForm>,
) -> Result {
    let new = NewTemplate {
        name: form.name,
        about: form.about,
        job: parse::given(&form.job).map(parse_job_id).transpose()?,
        with_files: Some(form.files.is_ticked),
        ..NewTemplate::default()
    };
    engine.jobs.templates.save(&visitor.user, new).await?;
    Ok(redirect("/templates"))
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum TemplateAction {
    Publish,
    Withdraw,
    Delete,
    Run,
}

pub(super) async fn act(
    State(engine): State<Engine>,
    Path((id, action)): Path<(i64, TemplateAction)>,
    Posted(visitor, _): Posted,
) -> Result {
    let user = &visitor.user;
    let templates = &engine.jobs.templates;
    match action {
        TemplateAction::Publish => {
            templates.publish(user, id, true).await?;
        }
        TemplateAction::Withdraw => {
            templates.publish(user, id, false).await?;
        }
        TemplateAction::Delete => templates.delete(user, id).await?,
        TemplateAction::Run => return run(&engine, &visitor, id).await,
    }
    Ok(redirect("/templates"))
}

async fn run(engine: &Engine, visitor: &Visitor, id: i64) -> Result {
    let all = engine.jobs.templates.list(&visitor.user).await?;
    let template = all
        .iter()
        .find(|template| template.id == id)
        .ok_or(Error::NotFound(format!("template {id}")))?;
    let spec = JobSpec {
        template: Some(unambiguous_name(template, &all, visitor)),
        ..JobSpec::default()
    };
    let job = submit_without_upload(engine, &visitor.user, spec).await?;
    Ok(redirect_to_job(job.id))
}
