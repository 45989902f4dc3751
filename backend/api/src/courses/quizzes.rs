//! The routes that list, write and follow quizzes.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use skep_courses::quiz::gift::{MAX_GIFT_BYTES, decode};
use skep_courses::rest::{NewExtension, QuizChange, QuizResults, QuizView, SavedQuiz};
use skep_engine::{Engine, Error};
use skep_protocol::rest::List;

use crate::http::caller::Caller;
use crate::http::downloads;
use crate::http::extract::{JsonBody, Path, read_body};
use crate::http::problem::Result;

/// List a course's quizzes.
///
/// A student gets only those that have opened.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/quizzes",
    tag = "quizzes",
    operation_id = "list_quizzes",
    params(("course" = String, Path)),
    responses((status = 200, description = "The quizzes, oldest first.", body = List<QuizView>))
)]
pub(super) async fn list(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(course): Path<String>,
) -> Result<Json<List<QuizView>>> {
    Ok(Json(
        engine.courses.quizzes.list(&user, &course).await?.into(),
    ))
}

/// Show a quiz's settings and your attempts.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/quizzes/{quiz}",
    tag = "quizzes",
    operation_id = "show_quiz",
    params(("course" = String, Path), ("quiz" = String, Path)),
    responses((status = 200, description = "The quiz.", body = QuizView))
)]
pub(super) async fn show(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, quiz)): Path<(String, String)>,
) -> Result<Json<QuizView>> {
    Ok(Json(
        engine.courses.quizzes.get(&user, &course, &quiz).await?,
    ))
}

/// Make a quiz, or change it.
///
/// Only teachers may do this. Earlier attempts keep their questions, and are marked again with the
/// new key of each question whose text and choices are unchanged.
#[utoipa::path(
    put,
    path = "/api/v1/courses/{course}/quizzes/{quiz}",
    tag = "quizzes",
    operation_id = "set_quiz",
    params(("course" = String, Path), ("quiz" = String, Path)),
    request_body = QuizChange,
    responses((status = 200, description = "The quiz.", body = SavedQuiz))
)]
pub(super) async fn set(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, quiz)): Path<(String, String)>,
    JsonBody(change): JsonBody<QuizChange>,
) -> Result<Json<SavedQuiz>> {
    Ok(Json(
        engine
            .courses
            .quizzes
            .set(&user, &course, &quiz, change)
            .await?,
    ))
}

/// Delete a quiz, with its attempts and its grades.
///
/// Only teachers may do this.
#[utoipa::path(
    delete,
    path = "/api/v1/courses/{course}/quizzes/{quiz}",
    tag = "quizzes",
    operation_id = "delete_quiz",
    params(("course" = String, Path), ("quiz" = String, Path)),
    responses((status = 204, description = "It is gone."))
)]
pub(super) async fn delete(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, quiz)): Path<(String, String)>,
) -> Result<StatusCode> {
    engine.courses.quizzes.delete(&user, &course, &quiz).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Import a GIFT file as a quiz's questions.
///
/// Only teachers may do this. The body is the file. A quiz that this makes is open at once.
#[utoipa::path(
    put,
    path = "/api/v1/courses/{course}/quizzes/{quiz}/gift",
    tag = "quizzes",
    operation_id = "import_quiz",
    params(("course" = String, Path), ("quiz" = String, Path)),
    request_body(content = String, content_type = "text/plain"),
    responses((status = 200, description = "The quiz.", body = SavedQuiz))
)]
pub(super) async fn import(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, quiz)): Path<(String, String)>,
    body: Body,
) -> Result<Json<SavedQuiz>> {
    // In UTF-16, a file is twice as long as its text.
    let file = read_body(body, "file", 2 * MAX_GIFT_BYTES).await?;
    let change = QuizChange {
        gift: Some(decode(&file).map_err(Error::from)?),
        ..QuizChange::default()
    };
    Ok(Json(
        engine
            .courses
            .quizzes
            .set(&user, &course, &quiz, change)
            .await?,
    ))
}

/// Export a quiz's questions as a GIFT file.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/quizzes/{quiz}/gift",
    tag = "quizzes",
    operation_id = "export_quiz",
    params(("course" = String, Path), ("quiz" = String, Path)),
    responses((status = 200, description = "A file that Moodle imports.", content_type = "text/plain"))
)]
pub(super) async fn export(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, quiz)): Path<(String, String)>,
) -> Result<Response> {
    let gift = engine.courses.quizzes.export(&user, &course, &quiz).await?;
    Ok(downloads::text(&format!("{quiz}.gift"), gift))
}

/// Show how the class has done in a quiz.
///
/// Only teachers and assistants may do this.
#[utoipa::path(
    get,
    path = "/api/v1/courses/{course}/quizzes/{quiz}/results",
    tag = "quizzes",
    operation_id = "show_quiz_results",
    params(("course" = String, Path), ("quiz" = String, Path)),
    responses((status = 200, description = "The students and the questions.", body = QuizResults))
)]
pub(super) async fn results(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, quiz)): Path<(String, String)>,
) -> Result<Json<QuizResults>> {
    Ok(Json(
        engine
            .courses
            .quizzes
            .results(&user, &course, &quiz)
            .await?,
    ))
}

/// Give students more time or more attempts in a quiz.
///
/// Only teachers may do this.
#[utoipa::path(
    post,
    path = "/api/v1/courses/{course}/quizzes/{quiz}/extensions",
    tag = "quizzes",
    operation_id = "extend_quiz",
    params(("course" = String, Path), ("quiz" = String, Path)),
    request_body = NewExtension,
    responses((status = 204, description = "It replaces their earlier extension."))
)]
pub(super) async fn extend(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path((course, quiz)): Path<(String, String)>,
    JsonBody(new): JsonBody<NewExtension>,
) -> Result<StatusCode> {
    engine
        .courses
        .quizzes
        .extend(&user, &course, &quiz, new)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
