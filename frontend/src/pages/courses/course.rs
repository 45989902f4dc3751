//! A course's first page, which lists its assignments and its quizzes.

use askama::Template;
use axum::extract::State;
use skep_courses::rest::{AssignmentView, Course, QuizView};
use skep_courses::shipped;
use skep_engine::Engine;
use skep_model::Action;

use super::course_url;
use crate::web::extract::Path;
use crate::web::forms::Posted;
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "courses/course.html")]
struct CoursePage {
    visitor: Visitor,
    course: Course,
    assignments: Vec<AssignmentView>,
    quizzes: Vec<QuizView>,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(course): Path<String>,
) -> Result {
    let user = &visitor.user;
    let courses = &engine.courses;
    Ok(html(&CoursePage {
        assignments: courses.assignments.list(user, &course).await?,
        quizzes: courses.quizzes.list(user, &course).await?,
        course: courses.lookup.get(user, &course).await?,
        visitor,
    }))
}

pub(super) async fn join(
    State(engine): State<Engine>,
    Path(course): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let course = engine
        .courses
        .members
        .join_open(&visitor.user, &course)
        .await?;
    Ok(redirect_with_message(
        &course_url(&course.name),
        "You have joined this course.",
    ))
}

pub(super) async fn add_introduction(
    State(engine): State<Engine>,
    Path(course): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    // The engine would make a course that is not there, such as one that has just been deleted.
    engine.courses.lookup.get(&visitor.user, &course).await?;
    let course = engine
        .courses
        .copies
        .install_introduction(&visitor.user, &course)
        .await?;
    let message = format!(
        "Added the assignments and the quiz of \"{}\".",
        shipped::TITLE
    );
    Ok(redirect_with_message(&course_url(&course.name), message))
}
