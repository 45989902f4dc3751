//! Courses, for their students and for those who teach them.
//!
//! Most forms here have `data-follow`. A script sends such a form, and shows a refusal within it,
//! so what was typed and chosen stays. Their handlers therefore just return the error.

mod assignment;
mod class;
mod course;
mod grades;
mod hand_in;
pub(crate) mod list;
mod members;
mod push;
mod quizzes;
mod results;
mod schedule;
mod settings;
mod source;
pub(crate) mod wording;
pub(crate) mod workbench;
mod writer;

use axum::Router;
use axum::routing::{get, post};
use skep_engine::{Engine, Error};
use skep_model::Action;

use crate::web::page::Result;

/// The routes beneath an assignment name its course and then the assignment.
#[derive(Clone, serde::Deserialize)]
struct AssignmentPath {
    course: String,
    #[serde(rename = "assignment")]
    name: String,
}

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .merge(course_routes())
        .merge(assignment_routes())
        .merge(hand_in_routes())
        .merge(quizzes::routes())
}

fn course_routes() -> Router<Engine> {
    Router::new()
        .route("/courses", get(list::show).post(list::create))
        .route("/self-study", post(list::begin_self_study))
        .route(
            "/join/{secret}",
            get(members::invitation).post(members::join),
        )
        .route("/courses/{course}", get(course::show))
        .route("/courses/{course}/join", post(course::join))
        .route(
            "/courses/{course}/introduction",
            post(course::add_introduction),
        )
        .route(
            "/courses/{course}/members",
            get(members::show).post(members::change),
        )
        .route(
            "/courses/{course}/class-list",
            post(members::add_class_list),
        )
        .route("/courses/{course}/grades", get(grades::show))
        .route("/courses/{course}/history", get(grades::history))
        .route(
            "/courses/{course}/settings",
            get(settings::show).post(settings::save),
        )
        .route("/courses/{course}/copy", post(settings::copy))
        .route("/courses/{course}/delete", post(settings::delete))
        .route(
            "/courses/{course}/new-assignment",
            get(writer::show_new).post(writer::create),
        )
        .route("/courses/{course}/upload", post(push::upload))
}

fn assignment_routes() -> Router<Engine> {
    Router::new()
        .route(
            "/courses/{course}/assignments/{assignment}",
            get(assignment::show),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/start",
            post(assignment::start),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/nickname",
            post(assignment::set_nickname),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/delete",
            post(assignment::delete),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/edit",
            get(writer::show).post(writer::save),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/open",
            post(push::open_in_editor),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/push",
            post(push::from_home),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/schedule",
            get(schedule::show).post(schedule::save),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/class",
            get(class::show),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/extend",
            post(class::extend),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/adjust",
            post(class::adjust),
        )
        .route(
            "/courses/{course}/assignments/{assignment}/regrade",
            post(class::regrade),
        )
        .route(
            "/live/courses/{course}/assignments/{assignment}",
            get(class::live),
        )
}

fn hand_in_routes() -> Router<Engine> {
    Router::new()
        .route(
            "/courses/{course}/assignments/{assignment}/hand-in",
            post(hand_in::upload),
        )
        .route(
            "/editor/courses/{course}/assignments/{assignment}",
            post(workbench::submit),
        )
        .route("/hand-ins/{id}", get(hand_in::show))
        .route("/hand-ins/{id}/comments", post(hand_in::comment))
        .route(
            "/hand-ins/{id}/comments/{comment}/delete",
            post(hand_in::delete_comment),
        )
        .route("/live/hand-ins/{id}", get(results::live))
}

fn course_url(course: impl std::fmt::Display) -> String {
    format!("/courses/{course}")
}

fn assignment_url(course: impl std::fmt::Display, name: impl std::fmt::Display) -> String {
    format!("/courses/{course}/assignments/{name}")
}

impl AssignmentPath {
    fn url(&self) -> String {
        assignment_url(&self.course, &self.name)
    }
}

/// Keeps others from seeing forms that cannot work. The engine refuses their actions too.
fn require(actions: &[Action], action: Action) -> Result<()> {
    if actions.contains(&action) {
        return Ok(());
    }
    let reason = match action {
        Action::Grade => "This page is for the course's teachers and assistants.",
        _ => "This page is for the course's teachers.",
    };
    Err(Error::Forbidden(reason).into())
}
