//! The routes with which a student takes a quiz.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use skep_courses::rest::{QuizAnswers, QuizAttempt, QuizRun};
use skep_engine::{AttemptAddress, Engine};
use skep_protocol::rest::Job;

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path};
use crate::http::problem::Result;

/// Start an attempt at a quiz.
///
/// If you have one that is not submitted, you get that one. A teacher or an assistant gets a
/// preview, which counts for nothing.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/quizzes/{quiz}/attempts",
    tag = "quizzes",
    operation_id = "start_quiz_attempt",
    params(("course" = String, Path), ("quiz" = String, Path)),
    responses((status = 200, description = "The attempt.", body = QuizAttempt))
)]
pub(super) async fn start(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, quiz)): Path<(String, String)>,
) -> Result<Json<QuizAttempt>> {
    Ok(Json(
        engine.courses.quizzes.start(&user, &course, &quiz).await?,
    ))
}

/// Show an attempt.
///
/// Teachers and assistants may see everybody's.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/quizzes/{quiz}/attempts/{id}",
    tag = "quizzes",
    operation_id = "show_quiz_attempt",
    params(("course" = String, Path), ("quiz" = String, Path), ("id" = i64, Path)),
    responses((status = 200, description = "The attempt.", body = QuizAttempt))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(address): Path<AttemptAddress>,
) -> Result<Json<QuizAttempt>> {
    Ok(Json(engine.courses.quizzes.attempt(&user, &address).await?))
}

/// Save answers in your attempt.
#[utoipa::path(
    patch,
    path = "/api/v1/courses/{course}/quizzes/{quiz}/attempts/{id}",
    tag = "quizzes",
    operation_id = "save_quiz_answers",
    params(("course" = String, Path), ("quiz" = String, Path), ("id" = i64, Path)),
    request_body = QuizAnswers,
    responses((status = 204, description = "They are saved."))
)]
pub(super) async fn save(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(address): Path<AttemptAddress>,
    JsonBody(answers): JsonBody<QuizAnswers>,
) -> Result<StatusCode> {
    engine
        .courses
        .quizzes
        .save_answers(&user, &address, &answers)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Submit your attempt.
///
/// The answers in the body are saved first. A repeat of the request changes nothing.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/quizzes/{quiz}/attempts/{id}/submit",
    tag = "quizzes",
    operation_id = "submit_quiz_attempt",
    params(("course" = String, Path), ("quiz" = String, Path), ("id" = i64, Path)),
    request_body = Option<QuizAnswers>,
    responses((status = 200, description = "The attempt, with its points.", body = QuizAttempt))
)]
pub(super) async fn submit(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(address): Path<AttemptAddress>,
    JsonBody(answers): JsonBody<QuizAnswers>,
) -> Result<Json<QuizAttempt>> {
    Ok(Json(
        engine
            .courses
            .quizzes
            .submit(&user, &address, &answers)
            .await?,
    ))
}

/// Run a question's program as a job of yours.
///
/// The attempt must be submitted.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/quizzes/{quiz}/attempts/{id}/run",
    tag = "quizzes",
    operation_id = "run_quiz_program",
    params(("course" = String, Path), ("quiz" = String, Path), ("id" = i64, Path)),
    request_body = QuizRun,
    responses((status = 201, description = "The job.", body = Job))
)]
pub(super) async fn run(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(address): Path<AttemptAddress>,
    JsonBody(run): JsonBody<QuizRun>,
) -> Result<(StatusCode, Json<Job>)> {
    let job = engine
        .courses
        .quizzes
        .run_program(&user, &address, run)
        .await?;
    Ok((StatusCode::CREATED, Json(job)))
}
