//! Saved and published job templates.

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error};
use skep_model::JobSpec;
use skep_protocol::rest::{self, NewTemplate};

use crate::pages::jobs::detail::job_id;
use crate::web::extract::Path;
use crate::web::forms::Typed;
use crate::web::page::{Result, html, see};
use crate::web::session::{Posted, Visitor};

#[derive(Template)]
#[template(path = "jobs/templates.html")]
struct TemplatesPage {
    visitor: Visitor,
    templates: Vec<rest::Template>,
}

/// The name by which a spec means this template, and not the visitor's own of the same name.
pub(crate) fn reference(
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

pub(crate) async fn list(State(engine): State<Engine>, visitor: Visitor) -> Result {
    Ok(html(&TemplatesPage {
        templates: engine.jobs.templates.list(&visitor.user).await?,
        visitor,
    }))
}

pub(crate) async fn save(
    State(engine): State<Engine>,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    let new = NewTemplate {
        name: typed.get("name").into(),
        about: typed.get("about").into(),
        job: typed.given("job").map(job_id).transpose()?,
        with_files: Some(typed.has("files")),
        ..NewTemplate::default()
    };
    engine.jobs.templates.save(&visitor.user, new).await?;
    Ok(see("/templates"))
}

pub(crate) async fn act(
    State(engine): State<Engine>,
    Path((id, action)): Path<(i64, String)>,
    Posted(visitor, _): Posted,
) -> Result {
    let user = &visitor.user;
    match &*action {
        "publish" | "withdraw" => drop(
            engine
                .jobs
                .templates
                .publish(user, id, action == "publish")
                .await?,
        ),
        "delete" => engine.jobs.templates.delete(user, id).await?,
        "run" => {
            let all = engine.jobs.templates.list(user).await?;
            let found = all
                .iter()
                .find(|template| template.id == id)
                .ok_or(Error::NotFound(format!("template {id}")))?;
            let spec = JobSpec {
                template: Some(reference(found, &all, &visitor)),
                ..JobSpec::default()
            };
            return Ok(see(&format!(
                "/jobs/{}",
                engine
                    .jobs
                    .submission
                    .submit(user, spec, engine.content.uploads.begin(user), None)
                    .await?
                    .id
            )));
        }
        _ => return Err(crate::web::page::not_found().await),
    }
    Ok(see("/templates"))
}
