//! How a class has done in a quiz, and its extensions.

use askama::Template;
use axum::extract::State;
use skep_courses::rest::QuizResults;
use skep_engine::Engine;
use skep_model::words;

use super::{Heading, QuizPath, quiz_url};
use crate::pages::courses::class::read_extension;
use crate::web::extract::Path;
use crate::web::forms::PostedBody;
use crate::web::markdown;
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "courses/quizzes/class.html")]
struct ClassPage {
    visitor: Visitor,
    heading: Heading,
    results: QuizResults,
}

impl ClassPage {
    fn count_submitted(&self) -> usize {
        self.results
            .students
            .iter()
            .filter(|student| student.points.is_some())
            .count()
    }
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<QuizPath>,
) -> Result {
    let results = engine
        .courses
        .quizzes
        .results(&visitor.user, &path.course, &path.quiz)
        .await?;
    let heading = Heading::load(&engine, &visitor.user, &path.course, &path.quiz).await?;
    Ok(html(&ClassPage {
        visitor,
        heading,
        results,
    }))
}

pub(super) async fn extend(
    State(engine): State<Engine>,
    Path(path): Path<QuizPath>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    let (extension, message) = read_extension(&body)?;
    engine
        .courses
        .quizzes
        .extend(&visitor.user, &path.course, &path.quiz, extension)
        .await?;
    Ok(redirect_with_message(
        &format!("{}/class", quiz_url(&path.course, &path.quiz)),
        message,
    ))
}
