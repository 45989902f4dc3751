//! One node's page, and what an admin can do to the node.

use askama::Template;
use axum::extract::State;
use skep_api::Upgrade;
use skep_engine::{Engine, Error};
use skep_model::words;
use skep_protocol::rest::{HistoryFilter, Node, NodeEvent, NodeJob, Span};
use strum::VariantArray;

use crate::web::extract::{Path, Query};
use crate::web::forms::Typed;
use crate::web::graph::Graph;
use crate::web::live::{Fragment, push};
use crate::web::once::see_and_say;
use crate::web::page::{self, Complaint, Result, fragment, html, see};
use crate::web::session::{Posted, Visitor};

const LISTED: usize = 15;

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
        let history = engine
            .cluster
            .health
            .node_history(&visitor.user, name, span)
            .await?;
        let events = engine
            .cluster
            .health
            .node_events(&visitor.user, name)
            .await?;
        Ok(Self {
            node: engine.cluster.nodes.get(&visitor.user, name)?,
            visitor,
            span,
            graphs: Graph::of_history(&history),
            jobs: history.jobs,
            events,
        })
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

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(name): Path<String>,
    Query(view): Query<HistoryFilter>,
) -> Result {
    Ok(html(&NodePage {
        parts: NodeParts::load(&engine, visitor.clone(), &name, view.span).await?,
        visitor,
    }))
}

pub(crate) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(name): Path<String>,
    Query(view): Query<HistoryFilter>,
    upgrade: Upgrade,
) -> Result {
    let changes = engine.cluster.nodes.watch();
    let render = move || {
        let engine = engine.clone();
        let visitor = visitor.clone();
        let name = name.clone();
        async move {
            let html = match engine.cluster.nodes.get(&visitor.user, &name) {
                Ok(_) => fragment(
                    &NodeParts::load(&engine, visitor, &name, view.span)
                        .await
                        .ok()?,
                ),
                Err(_) => fragment(&RemovedNode { name }),
            };
            Some(Fragment { html, ticks: false })
        }
    };
    Ok(push(upgrade, changes, |_, _| true, render))
}

#[derive(Template)]
#[template(path = "cluster/node_removal.html")]
struct RemovalPage<'a> {
    visitor: Visitor,
    name: &'a str,
    typed: Typed,
    complaint: &'a Complaint,
}

/// Asks again if the removal would leave a queue, a reservation or a job without nodes.
async fn remove(engine: &Engine, visitor: Visitor, name: &str, typed: Typed) -> Result {
    match engine
        .cluster
        .nodes
        .remove(&visitor.user, name, typed.has("force"))
        .await
    {
        Ok(()) => Ok(see_and_say("/nodes", format!("Removed node {name}."))),
        Err(error @ Error::AffectsJobs(..)) => {
            let complaint = &Complaint::about(error);
            Ok(complaint.respond(&RemovalPage {
                visitor,
                name,
                typed,
                complaint,
            }))
        }
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn act(
    State(engine): State<Engine>,
    Path((name, action)): Path<(String, String)>,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    let user = visitor.user.clone();
    let node = match &*action {
        "drain" => {
            engine
                .cluster
                .nodes
                .drain(&user, &name, Some(typed.get("reason")))
                .await?
        }
        "resume" => engine.cluster.nodes.drain(&user, &name, None).await?,
        "revoke" => engine.cluster.nodes.revoke(&user, &name).await?,
        "remove" => return remove(&engine, visitor, &name, typed).await,
        _ => return Err(Error::NotFound("page at this address".into()).into()),
    };
    Ok(see(&format!("/nodes/{}", node.name)))
}
