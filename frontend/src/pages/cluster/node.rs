//! One node's page, and what an admin can do to the node.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_api::Upgrade;
use skep_engine::{Engine, Error};
use skep_model::{Action, words};
use skep_protocol::rest::{HistoryFilter, Node, NodeEvent, NodeJob, Span};
use strum::VariantArray;

use crate::web::error::FormError;
use crate::web::extract::{Path, Query};
use crate::web::forms::{Checkbox, FormBody, PostedBody};
use crate::web::graph::Graph;
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::once::redirect_with_message;
use crate::web::page::{self, Result, html, redirect};
use crate::web::session::Visitor;

/// The lists of jobs and of events each show this many.
const ITEMS_SHOWN: usize = 15;

/// The part of the page that changes.
#[derive(Template)]
#[template(path = "cluster/node_parts.html")]
struct NodeParts {
    visitor: Visitor,
    node: Node,
    span: Span,
    graphs: Vec<Graph>,
    jobs: Vec<NodeJob>,
    events: Vec<NodeEvent>,
}

impl NodeParts {
    async fn load(engine: &Engine, visitor: Visitor, name: &str, span: Span) -> Result<Self> {
        let user = &visitor.user;
        let history = engine.cluster.health.node_history(user, name, span).await?;
        let events = engine.cluster.health.node_events(user, name).await?;
        Ok(Self {
            node: engine.cluster.nodes.get(user, name)?,
            visitor,
            span,
            graphs: Graph::of_history(&history),
            jobs: history.jobs,
            events,
        })
    }

    /// Whether the engine offers this action to the visitor.
    fn offers(&self, action: Action) -> bool {
        self.node.actions.contains(&action)
    }
}

#[derive(Template)]
#[template(path = "cluster/node_removed.html")]
struct RemovedNode {
    name: String,
}

#[derive(Template)]
#[template(path = "cluster/node.html")]
struct NodePage {
    visitor: Visitor,
    parts: NodeParts,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(name): Path<String>,
    Query(filter): Query<HistoryFilter>,
) -> Result {
    let parts = NodeParts::load(&engine, visitor.clone(), &name, filter.span).await?;
    Ok(html(&NodePage { visitor, parts }))
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(name): Path<String>,
    Query(filter): Query<HistoryFilter>,
    upgrade: Upgrade,
) -> Result {
    let changes = engine.cluster.nodes.watch();
    let render = move || {
        let engine = engine.clone();
        let visitor = visitor.clone();
        let name = name.clone();
        async move {
            if engine.cluster.nodes.get(&visitor.user, &name).is_err() {
                return Some(Fragment::new(&RemovedNode { name }));
            }
            let parts = NodeParts::load(&engine, visitor, &name, filter.span)
                .await
                .ok()?;
            Some(Fragment::new(&parts))
        }
    };
    Ok(push(upgrade, changes, RenderOn::EverySignal, render))
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum NodeAction {
    Drain,
    Resume,
    Revoke,
    Remove,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeForm {
    /// The reason for draining the node.
    reason: String,
    /// The admin has confirmed a removal that affects jobs.
    force: Checkbox,
}

pub(super) async fn act(
    State(engine): State<Engine>,
    Path((name, action)): Path<(String, NodeAction)>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let form: NodeForm = body.read()?;
    let user = &visitor.user;
    let nodes = &engine.cluster.nodes;
    let node = match action {
        NodeAction::Drain => nodes.drain(user, &name, Some(&form.reason)).await?,
        NodeAction::Resume => nodes.drain(user, &name, None).await?,
        NodeAction::Revoke => nodes.revoke(user, &name).await?,
        NodeAction::Remove => {
            return remove(&engine, visitor, &name, form.force.is_ticked, body).await;
        }
    };
    Ok(redirect(&format!("/nodes/{}", node.name)))
}

#[derive(Template)]
#[template(path = "cluster/node_removal.html")]
struct RemovalPage<'a> {
    visitor: Visitor,
    name: &'a str,
    refused_form: FormBody,
    form_error: &'a FormError,
}

/// Asks again if the removal would leave a queue, a reservation or a job without nodes.
async fn remove(
    engine: &Engine,
    visitor: Visitor,
    name: &str,
    is_forced: bool,
    body: FormBody,
) -> Result {
    match engine
        .cluster
        .nodes
        .remove(&visitor.user, name, is_forced)
        .await
    {
        Ok(()) => Ok(redirect_with_message(
            "/nodes",
            format!("Removed node {name}."),
        )),
        Err(error @ Error::AffectsJobs(..)) => {
            let form_error = &FormError::from(error);
            Ok(form_error.respond(&RemovalPage {
                visitor,
                name,
                refused_form: body,
                form_error,
            }))
        }
        Err(error) => Err(error.into()),
    }
}
