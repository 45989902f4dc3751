//! The cluster at a glance: totals, a heat map, graphs and the node list.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use skep_api::Upgrade;
use skep_engine::Engine;
use skep_model::{NodeState, words};
use skep_protocol::rest::{Node, Overview, Span};
use strum::VariantArray;

use crate::web::extract::Query;
use crate::web::graph::Graph;
use crate::web::live::{Fragment, push};
use crate::web::page::{self, Result, fragment, html};
use crate::web::pager::{Pager, Position};
use crate::web::session::Visitor;

const ROWS: usize = 50;
/// Up to this many, the heat map has room for names.
const NAMED_TILES: usize = 48;

/// What the heat map shows.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Heat {
    #[default]
    #[strum(to_string = "CPU")]
    Cpu,
    Booked,
    Memory,
    Disk,
    Temperature,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct View {
    heat: Heat,
    span: Span,
    page: u16,
}

impl View {
    fn query(self) -> String {
        serde_urlencoded::to_string(self).unwrap_or_default()
    }

    fn with_heat(self, heat: &Heat) -> String {
        Self {
            heat: *heat,
            ..self
        }
        .query()
    }

    fn with_span(self, span: &Span) -> String {
        Self {
            span: *span,
            ..self
        }
        .query()
    }
}

struct Tile {
    name: String,
    /// A step of heat, or a state.
    class: String,
    value: String,
}

fn tile(node: &Node, heat: Heat) -> Tile {
    let part = |used: u64, total: u64| used as f64 / total.max(1) as f64;
    let level = node.health.and_then(|health| match heat {
        Heat::Cpu => Some(health.cpu),
        Heat::Booked => Some(part(node.cores_in_use.into(), node.cores.into())),
        Heat::Memory => Some(part(health.memory_used_mb, health.memory_total_mb)),
        Heat::Disk => Some(part(health.disk_used_mb, health.disk_total_mb)),
        Heat::Temperature => health.temperature_c.map(|degrees| degrees / 100.0),
    });
    let show = |level: f64| {
        if heat == Heat::Temperature {
            format!("{:.0} °C", level * 100.0)
        } else {
            page::percent(&level)
        }
    };
    let (class, value) = match node.state {
        NodeState::Up => (
            format!("heat-{:.0}", level.unwrap_or(0.0).clamp(0.0, 1.0) * 5.0),
            level.map_or("no reading".into(), show),
        ),
        state => (state.to_string(), state.to_string()),
    };
    Tile {
        name: node.name.to_string(),
        class,
        value,
    }
}

#[derive(Template)]
#[template(path = "cluster/node_table.html")]
pub(crate) struct NodeTable {
    nodes: Vec<Node>,
    pager: Pager,
    is_admin: bool,
}

impl NodeTable {
    /// On a large cluster those that need attention come first.
    pub fn new(mut nodes: Vec<Node>, visitor: &Visitor, view: View) -> Self {
        if nodes.len() > ROWS {
            nodes.sort_by_key(|node| node.state == NodeState::Up || node.revoked);
        }
        let total = nodes.len() as u64;
        let skipped = usize::from(view.page) * ROWS;
        let nodes: Vec<Node> = nodes.into_iter().skip(skipped).take(ROWS).collect();
        let position = Position {
            skipped: skipped as u64,
            page_size: ROWS as u64,
            shown: nodes.len(),
            total,
        };
        let address = |skipped| {
            format!(
                "/nodes?{}",
                View {
                    page: (skipped / ROWS as u64) as u16,
                    ..view
                }
                .query()
            )
        };
        Self {
            nodes,
            pager: Pager::new(position, "node", address),
            is_admin: visitor.user.is_admin(),
        }
    }
}

#[derive(Template)]
#[template(path = "cluster/overview.html")]
struct Glance {
    totals: Overview,
    tiles: Vec<Tile>,
    graphs: Vec<Graph>,
    table: NodeTable,
    view: View,
}

impl Glance {
    async fn load(engine: &Engine, visitor: &Visitor, view: View) -> Result<Self> {
        let mut graphs =
            Graph::of_history(&engine.cluster.health.cluster_history(view.span).await?);
        graphs.truncate(3);
        let nodes = engine.cluster.nodes.list(&visitor.user);
        let tiles = nodes
            .iter()
            .filter(|node| !node.revoked)
            .map(|node| tile(node, view.heat))
            .collect();
        Ok(Self {
            totals: engine.cluster.health.overview(),
            tiles,
            graphs,
            table: NodeTable::new(nodes, visitor, view),
            view,
        })
    }
}

#[derive(Template)]
#[template(path = "cluster/nodes.html")]
struct NodesPage {
    visitor: Visitor,
    glance: Glance,
}

pub(crate) async fn list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(view): Query<View>,
) -> Result {
    Ok(html(&NodesPage {
        glance: Glance::load(&engine, &visitor, view).await?,
        visitor,
    }))
}

pub(crate) async fn live_list(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(view): Query<View>,
    upgrade: Upgrade,
) -> Response {
    let changes = engine.cluster.nodes.watch();
    let render = move || {
        let engine = engine.clone();
        let visitor = visitor.clone();
        async move {
            Some(Fragment {
                html: fragment(&Glance::load(&engine, &visitor, view).await.ok()?),
                ticks: false,
            })
        }
    };
    push(upgrade, changes, |_, _| true, render)
}
