//! The overview of all nodes: totals, a heat map, graphs and the list of nodes.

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
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::page::{self, Result, html, query_string};
use crate::web::pager::{Pager, Position};
use crate::web::session::Visitor;

const ROWS_PER_PAGE: usize = 50;
/// With up to this many nodes, the heat map has room for their names.
const MAX_NAMED_TILES: usize = 48;
const GRAPHS_SHOWN: usize = 3;

/// The reading by which the heat map is coloured.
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

impl Heat {
    /// Returns the node's reading on a scale from 0 to 1. For a temperature, 1 is 100 °C.
    fn level(self, node: &Node) -> Option<f64> {
        let fraction = |used: u64, total: u64| used as f64 / total.max(1) as f64;
        let health = node.health?;
        match self {
            Self::Cpu => Some(health.cpu),
            Self::Booked => Some(fraction(node.cores_in_use.into(), node.cores.into())),
            Self::Memory => Some(fraction(health.memory_used_mb, health.memory_total_mb)),
            Self::Disk => Some(fraction(health.disk_used_mb, health.disk_total_mb)),
            Self::Temperature => health.temperature_c.map(|degrees| degrees / 100.0),
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodesQuery {
    heat: Heat,
    span: Span,
    page: u16,
}

impl NodesQuery {
    fn with_heat(self, heat: &Heat) -> String {
        query_string(Self {
            heat: *heat,
            ..self
        })
    }

    fn with_span(self, span: &Span) -> String {
        query_string(Self {
            span: *span,
            ..self
        })
    }
}

/// One node in the heat map.
struct Tile {
    name: String,
    /// The CSS class, which is a step of heat or, for a node that is not up, its state.
    class: String,
    value: String,
}

impl Tile {
    fn of(node: &Node, heat: Heat) -> Self {
        let name = node.name.to_string();
        if node.state != NodeState::Up {
            return Self {
                name,
                class: node.state.to_string(),
                value: node.state.to_string(),
            };
        }

        let level = heat.level(node);
        let value = match level {
            None => "no reading".into(),
            Some(level) if heat == Heat::Temperature => format!("{:.0} °C", level * 100.0),
            Some(level) => page::percent(&level),
        };
        let step = level.unwrap_or(0.0).clamp(0.0, 1.0) * 5.0;
        Self {
            name,
            class: format!("heat-{step:.0}"),
            value,
        }
    }
}

#[derive(Template)]
#[template(path = "cluster/node_table.html")]
pub(crate) struct NodeTable {
    nodes: Vec<Node>,
    pager: Pager,
    may_add_nodes: bool,
}

impl NodeTable {
    pub fn new(mut nodes: Vec<Node>, visitor: &Visitor, query: NodesQuery) -> Self {
        if nodes.len() > ROWS_PER_PAGE {
            // On a large cluster, the nodes that need attention come first.
            nodes.sort_by_key(|node| node.state == NodeState::Up || node.revoked);
        }

        let total = nodes.len() as u64;
        let skipped = usize::from(query.page) * ROWS_PER_PAGE;
        let nodes: Vec<Node> = nodes
            .into_iter()
            .skip(skipped)
            .take(ROWS_PER_PAGE)
            .collect();
        let position = Position {
            skipped: skipped as u64,
            page_size: ROWS_PER_PAGE as u64,
            shown: nodes.len(),
            total,
        };
        let pager = Pager::new(position, "node", |skipped| {
            let page = (skipped / ROWS_PER_PAGE as u64) as u16;
            format!("/nodes?{}", query_string(NodesQuery { page, ..query }))
        });
        Self {
            nodes,
            pager,
            may_add_nodes: visitor.may_administer(),
        }
    }
}

/// The part of the page that changes.
#[derive(Template)]
#[template(path = "cluster/overview.html")]
struct OverviewParts {
    totals: Overview,
    tiles: Vec<Tile>,
    graphs: Vec<Graph>,
    table: NodeTable,
    query: NodesQuery,
}

impl OverviewParts {
    async fn load(engine: &Engine, visitor: &Visitor, query: NodesQuery) -> Result<Self> {
        let history = engine.cluster.health.cluster_history(query.span).await?;
        let mut graphs = Graph::of_history(&history);
        graphs.truncate(GRAPHS_SHOWN);

        let nodes = engine.cluster.nodes.list(&visitor.user);
        let tiles = nodes
            .iter()
            .filter(|node| !node.revoked)
            .map(|node| Tile::of(node, query.heat))
            .collect();
        Ok(Self {
            totals: engine.cluster.health.overview(),
            tiles,
            graphs,
            table: NodeTable::new(nodes, visitor, query),
            query,
        })
    }
}

#[derive(Template)]
#[template(path = "cluster/nodes.html")]
struct NodesPage {
    visitor: Visitor,
    overview: OverviewParts,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(query): Query<NodesQuery>,
) -> Result {
    let overview = OverviewParts::load(&engine, &visitor, query).await?;
    Ok(html(&NodesPage { visitor, overview }))
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Query(query): Query<NodesQuery>,
    upgrade: Upgrade,
) -> Response {
    let changes = engine.cluster.nodes.watch();
    let render = move || {
        let engine = engine.clone();
        let visitor = visitor.clone();
        async move {
            let overview = OverviewParts::load(&engine, &visitor, query).await.ok()?;
            Some(Fragment::new(&overview))
        }
    };
    push(upgrade, changes, RenderOn::EverySignal, render)
}
