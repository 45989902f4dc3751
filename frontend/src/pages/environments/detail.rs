//! One environment's page, with the log of its build and the versions of its packages.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_api::Upgrade;
use skep_engine::Engine;
use skep_model::Action;
use skep_protocol::rest::{Audience, Environment, EnvironmentState};

use super::name_in_spec;
use crate::web::extract::Path;
use crate::web::forms::Posted;
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::once::redirect_with_message;
use crate::web::page::{self, Result, html};
use crate::web::session::{FormTokens, Visitor};

/// Everything on the page that changes, except for the log.
#[derive(Template)]
#[template(path = "environments/detail_parts.html")]
struct EnvironmentParts {
    environment: Environment,
    /// The visitor's jobs ask for it by this name.
    name_in_spec: Option<String>,
    form_tokens: FormTokens,
}

impl EnvironmentParts {
    async fn load(engine: &Engine, visitor: &Visitor, id: i64) -> Result<Self> {
        let environment = engine.environments.get(&visitor.user, id).await?;
        let all = engine.environments.list(&visitor.user).await?;
        Ok(Self {
            name_in_spec: name_in_spec(&environment, &all, &visitor.user),
            environment,
            form_tokens: visitor.form_tokens.clone(),
        })
    }

    fn title(&self) -> String {
        match &self.environment.name {
            Some(name) => name.to_string(),
            None => format!("Environment {}", self.environment.id),
        }
    }
}

#[derive(Template)]
#[template(path = "environments/detail.html")]
struct EnvironmentPage {
    visitor: Visitor,
    parts: EnvironmentParts,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<i64>,
) -> Result {
    let parts = EnvironmentParts::load(&engine, &visitor, id).await?;
    Ok(html(&EnvironmentPage { visitor, parts }))
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<i64>,
    upgrade: Upgrade,
) -> Result {
    engine.environments.get(&visitor.user, id).await?;
    let changes = engine.jobs.lookup.watch_all();
    let render = move || {
        let engine = engine.clone();
        let visitor = visitor.clone();
        async move {
            let parts = EnvironmentParts::load(&engine, &visitor, id).await.ok()?;
            Some(Fragment::new(&parts))
        }
    };
    Ok(push(upgrade, changes, RenderOn::EverySignal, render))
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum EnvironmentAction {
    Publish,
    Withdraw,
    Delete,
}

pub(super) async fn act(
    State(engine): State<Engine>,
    Path((id, action)): Path<(i64, EnvironmentAction)>,
    Posted(visitor, _): Posted,
) -> Result {
    let user = &visitor.user;
    let url = format!("/environments/{id}");
    Ok(match action {
        EnvironmentAction::Publish => {
            engine.environments.publish(user, id, true).await?;
            redirect_with_message(&url, "The environment is published.")
        }
        EnvironmentAction::Withdraw => {
            engine.environments.publish(user, id, false).await?;
            redirect_with_message(
                "/environments",
                "The environment is its owner's alone again.",
            )
        }
        EnvironmentAction::Delete => {
            engine.environments.delete(user, id).await?;
            redirect_with_message(
                "/environments",
                "The environment is deleted. Jobs that were given it keep it.",
            )
        }
    })
}
