//! The routes about how the nodes are and have been, and what jobs take of them.

use axum::Json;
use axum::extract::State;
use skep_engine::Engine;
use skep_model::JobId;
use skep_protocol::rest::{History, HistoryFilter, JobMetrics, List, NodeEvent, Overview};

use crate::http::caller::Caller;
use crate::http::extract::{Path, Query};
use crate::http::problem::Result;

/// Show the cluster's totals.
#[utoipa::path(
    get,
    path = "/api/v1/overview",
    tag = "health",
    operation_id = "show_overview",
    responses((status = 200, description = "Nodes, cores, health and jobs.", body = Overview))
)]
pub(super) async fn overview(State(engine): State<Engine>, _: Caller) -> Result<Json<Overview>> {
    Ok(Json(engine.cluster.health.overview()))
}

/// Show the cluster's totals over time.
#[utoipa::path(
    get,
    path = "/api/v1/overview/history",
    tag = "health",
    operation_id = "show_cluster_history",
    params(HistoryFilter),
    responses((status = 200, description = "The history.", body = History))
)]
pub(super) async fn cluster_history(
    State(engine): State<Engine>,
    _: Caller,
    Query(filter): Query<HistoryFilter>,
) -> Result<Json<History>> {
    let history = engine.cluster.health.cluster_history(filter.span).await?;
    Ok(Json(history))
}

/// Show a node's health over time.
#[utoipa::path(
    get,
    path = "/api/v1/nodes/{name}/history",
    tag = "health",
    operation_id = "show_node_history",
    params(("name" = String, Path), HistoryFilter),
    responses((status = 200, description = "The history, with its jobs.", body = History))
)]
pub(super) async fn node_history(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
    Query(filter): Query<HistoryFilter>,
) -> Result<Json<History>> {
    let history = engine
        .cluster
        .health
        .node_history(&user, &name, filter.span)
        .await?;
    Ok(Json(history))
}

/// List a node's events.
#[utoipa::path(
    get,
    path = "/api/v1/nodes/{name}/events",
    tag = "health",
    operation_id = "list_node_events",
    params(("name" = String, Path)),
    responses((
        status = 200,
        description = "The last 200 events, newest first.",
        body = List<NodeEvent>
    ))
)]
pub(super) async fn node_events(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(name): Path<String>,
) -> Result<Json<List<NodeEvent>>> {
    let events = engine.cluster.health.node_events(&user, &name).await?;
    Ok(Json(events.into()))
}

/// Show a job's CPU and memory over time.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/metrics",
    tag = "health",
    operation_id = "show_job_metrics",
    params(("id" = i64, Path)),
    responses((status = 200, description = "Its use of its nodes.", body = JobMetrics))
)]
pub(super) async fn job_metrics(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(id): Path<JobId>,
) -> Result<Json<JobMetrics>> {
    Ok(Json(engine.jobs.diagnosis.metrics(&user, id).await?))
}
