//! The node list.

use askama::Template;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::{Query, State};
use axum::response::Response;
use serde::Deserialize;
use skep_engine::Engine;
use skep_protocol::rest::Node;

use crate::live::{Fragment, push};
use crate::page::{self, fragment, html};
use crate::visitor::Visitor;

#[derive(Template)]
#[template(path = "node_table.html")]
pub(crate) struct NodeTable {
    nodes: Vec<Node>,
    visitor: Visitor,
    /// With a button to revoke each.
    manage: bool,
}

impl NodeTable {
    pub fn load(engine: &Engine, visitor: &Visitor, manage: bool) -> Self {
        Self { nodes: engine.nodes(&visitor.user), manage: manage && visitor.user.is_admin(), visitor: visitor.clone() }
    }
}

#[derive(Template)]
#[template(path = "nodes.html")]
struct NodesPage {
    visitor: Visitor,
    table: NodeTable,
}

pub(crate) async fn list(State(engine): State<Engine>, visitor: Visitor) -> Response {
    html(&NodesPage { table: NodeTable::load(&engine, &visitor, false), visitor })
}

#[derive(Deserialize)]
pub(crate) struct View {
    #[serde(default)]
    manage: bool,
}

pub(crate) async fn live_list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(view): Query<View>,
    upgrade: WebSocketUpgrade,
) -> Response {
    push(
        upgrade,
        engine.watch_nodes(),
        |_, _| true,
        move || {
            std::future::ready(Some(Fragment {
                html: fragment(&NodeTable::load(&engine, &visitor, view.manage)),
                ticks: false,
            }))
        },
    )
}
