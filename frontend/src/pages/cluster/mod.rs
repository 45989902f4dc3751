//! What the cluster is doing: its queue, timeline, nodes and usage.

mod node;
pub(crate) mod nodes;
pub(crate) mod queue;
mod timeline;
mod usage;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::Engine;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route("/nodes/{name}", get(node::show))
        .route("/queue", get(queue::show))
        .route("/timeline", get(timeline::show))
        .route("/usage", get(usage::show))
        .route("/nodes", get(nodes::show))
        .route("/live/queue", get(queue::live))
        .route("/live/timeline", get(timeline::live))
        .route("/live/nodes", get(nodes::live))
        .route("/live/nodes/{name}", get(node::live))
        .route("/admin/nodes/{name}/{action}", post(node::act))
}
