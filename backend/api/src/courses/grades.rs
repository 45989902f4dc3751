//! The routes about grades, deadlines and how a class is doing.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use skep_courses::rest::{
    ClassProgress, DueWork, GradeChange, GradeFormat, GradeRow, LeaderboardEntry, NewAdjustment,
    NewExtension,
};
use skep_engine::Engine;
use skep_protocol::rest::List;
use utoipa::IntoParams;

use crate::http::caller::Caller;
use crate::http::downloads;
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::problem::Result;

/// List the assignments and quizzes that you can still work on.
#[utoipa::path(
    get,
    path = "/api/v1/due",
    tag = "grades",
    operation_id = "list_due_work",
    responses((status = 200, description = "The work of all your courses.", body = List<DueWork>))
)]
pub(super) async fn due(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Json<List<DueWork>>> {
    let work = engine.courses.gradebook.due(&user).await?;
    Ok(Json(work.into()))
}

/// List a course's grades.
///
/// A student gets only their own.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/grades",
    tag = "grades",
    operation_id = "list_grades",
    params(("course" = String, Path)),
    responses((
        status = 200,
        description = "A row for each student and piece of work.",
        body = List<GradeRow>
    ))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
) -> Result<Json<List<GradeRow>>> {
    let grades = engine.courses.gradebook.grades(&user, &course).await?;
    Ok(Json(grades.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct ExportOptions {
    /// The default is `csv`. The others are the forms that Canvas and Moodle import.
    #[param(inline)]
    format: Option<GradeFormat>,
}

/// Download a course's grades as CSV.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/grades.csv",
    tag = "grades",
    operation_id = "download_grades",
    params(("course" = String, Path), ExportOptions),
    responses((
        status = 200,
        description = "The grades.",
        body = String,
        content_type = "text/csv"
    ))
)]
pub(super) async fn export(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
    Query(options): Query<ExportOptions>,
) -> Result<Response> {
    let format = options.format.unwrap_or(GradeFormat::Csv);
    let csv = engine
        .courses
        .gradebook
        .export(&user, &course, format)
        .await?;
    let name = match format {
        GradeFormat::Csv => format!("{course}-grades.csv"),
        _ => format!("{course}-{format}.csv"),
    };
    Ok(downloads::csv(&name, csv))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct HistoryFilter {
    /// Only this student's grades are listed.
    user: Option<String>,
}

/// List every change of a course's grades.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/grade-changes",
    tag = "grades",
    operation_id = "list_grade_changes",
    params(("course" = String, Path), HistoryFilter),
    responses((
        status = 200,
        description = "The changes, each with its cause.",
        body = List<GradeChange>
    ))
)]
pub(super) async fn history(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
    Query(filter): Query<HistoryFilter>,
) -> Result<Json<List<GradeChange>>> {
    let changes = engine
        .courses
        .gradebook
        .history(&user, &course, filter.user.as_deref())
        .await?;
    Ok(Json(changes.into()))
}

/// Show how the class is doing on an assignment.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/assignments/{assignment}/progress",
    tag = "grades",
    operation_id = "show_class_progress",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((
        status = 200,
        description = "The students, the checks and the findings.",
        body = ClassProgress
    ))
)]
pub(super) async fn progress(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<Json<ClassProgress>> {
    let progress = engine
        .courses
        .gradebook
        .progress(&user, &course, &assignment)
        .await?;
    Ok(Json(progress))
}

/// Give some students more time or more attempts.
///
/// Only teachers may do this.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/assignments/{assignment}/extensions",
    tag = "grades",
    operation_id = "extend_assignment",
    params(("course" = String, Path), ("assignment" = String, Path)),
    request_body = NewExtension,
    responses((status = 204, description = "The extension has replaced any earlier one."))
)]
pub(super) async fn extend(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
    JsonBody(extension): JsonBody<NewExtension>,
) -> Result<StatusCode> {
    engine
        .courses
        .gradebook
        .extend(&user, &course, &assignment, extension)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Adjust a student's points.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/assignments/{assignment}/adjustments",
    tag = "grades",
    operation_id = "adjust_grade",
    params(("course" = String, Path), ("assignment" = String, Path)),
    request_body = NewAdjustment,
    responses((status = 200, description = "The new grade.", body = GradeRow))
)]
pub(super) async fn adjust(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
    JsonBody(adjustment): JsonBody<NewAdjustment>,
) -> Result<Json<GradeRow>> {
    let grade = engine
        .courses
        .gradebook
        .adjust(&user, &course, &assignment, adjustment)
        .await?;
    Ok(Json(grade))
}

/// Show an assignment's leaderboard.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/assignments/{assignment}/leaderboard",
    tag = "grades",
    operation_id = "show_leaderboard",
    params(("course" = String, Path), ("assignment" = String, Path)),
    responses((
        status = 200,
        description = "The places, fastest first.",
        body = List<LeaderboardEntry>
    ))
)]
pub(super) async fn leaderboard(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, assignment)): Path<(String, String)>,
) -> Result<Json<List<LeaderboardEntry>>> {
    let entries = engine
        .courses
        .gradebook
        .leaderboard(&user, &course, &assignment)
        .await?;
    Ok(Json(entries.into()))
}
