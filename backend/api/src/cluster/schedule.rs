//! The routes about the queue as a whole: what is to come, and what has been used.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use skep_engine::Engine;
use skep_protocol::rest::{JobSummary, List, ScheduleFilter, Timeline, Usage, UsageFilter};

use crate::http::caller::Caller;
use crate::http::extract::Query;
use crate::http::problem::Result;

/// List the whole queue.
///
/// The list has a summary of everybody's jobs: first those that run, and then those that wait, in
/// their order.
#[utoipa::path(
    get,
    path = "/api/v1/schedule",
    tag = "schedule",
    operation_id = "list_schedule",
    params(ScheduleFilter),
    responses((status = 200, description = "One page of jobs.", body = List<JobSummary>))
)]
pub(super) async fn summary(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<ScheduleFilter>,
) -> Result<Json<List<JobSummary>>> {
    Ok(Json(engine.cluster.schedule.list(&user, &filter)?))
}

/// Show what each node is booked for.
#[utoipa::path(
    get,
    path = "/api/v1/timeline",
    tag = "schedule",
    operation_id = "show_timeline",
    responses((
        status = 200,
        description = "Running jobs, planned starts and reservations.",
        body = Timeline
    ))
)]
pub(super) async fn timeline(State(engine): State<Engine>, Caller(user): Caller) -> Json<Timeline> {
    Json(engine.cluster.schedule.timeline(&user))
}

/// Show usage.
#[utoipa::path(
    get,
    path = "/api/v1/usage",
    tag = "schedule",
    operation_id = "show_usage",
    params(UsageFilter),
    responses((status = 200, description = "Core-hours, waits and utilisation.", body = Usage))
)]
pub(super) async fn usage(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<UsageFilter>,
) -> Result<Json<Usage>> {
    Ok(Json(engine.cluster.usage.report(&user, &filter).await?))
}

/// Download usage as CSV.
///
/// Text that a spreadsheet would take for a formula has an apostrophe before it.
#[utoipa::path(
    get,
    path = "/api/v1/usage.csv",
    tag = "schedule",
    operation_id = "download_usage",
    params(UsageFilter),
    responses((
        status = 200,
        description = "A line for each row of the usage.",
        body = String,
        content_type = "text/csv"
    ))
)]
pub(super) async fn usage_csv(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(filter): Query<UsageFilter>,
) -> Result<Response> {
    let usage = engine.cluster.usage.report(&user, &filter).await?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (
            header::CONTENT_DISPOSITION,
            "attachment; filename=\"usage.csv\"",
        ),
    ];
    Ok((headers, skep_engine::usage_csv(&usage)).into_response())
}
