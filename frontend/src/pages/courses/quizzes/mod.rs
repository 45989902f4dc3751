//! Quizzes: their first page, and the pages on which they are taken, written and followed.

mod attempt;
mod class;
mod writer;

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use skep_courses::quiz::Reveal;
use skep_courses::rest::{Course, QuizView};
use skep_engine::Engine;
use skep_model::{Action, User};

use crate::web::extract::Path;
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

pub(super) fn routes() -> Router<Engine> {
    Router::new()
        .route(
            "/courses/{course}/new-quiz",
            get(writer::show_new).post(writer::create),
        )
        .route("/courses/{course}/quizzes/{quiz}", get(show))
        .route(
            "/courses/{course}/quizzes/{quiz}/edit",
            get(writer::show).post(writer::save),
        )
        .route(
            "/courses/{course}/quizzes/{quiz}/delete",
            post(writer::delete),
        )
        .route("/courses/{course}/quizzes/{quiz}/class", get(class::show))
        .route(
            "/courses/{course}/quizzes/{quiz}/extend",
            post(class::extend),
        )
        .route(
            "/courses/{course}/quizzes/{quiz}/attempts",
            post(attempt::start),
        )
        .route(
            "/courses/{course}/quizzes/{quiz}/attempts/{id}",
            get(attempt::show).post(attempt::submit),
        )
        .route(
            "/courses/{course}/quizzes/{quiz}/attempts/{id}/run",
            post(attempt::run),
        )
}

#[derive(serde::Deserialize)]
struct QuizPath {
    course: String,
    quiz: String,
}

fn quiz_url(course: impl std::fmt::Display, quiz: impl std::fmt::Display) -> String {
    format!("/courses/{course}/quizzes/{quiz}")
}

/// What every page of a quiz shows above its own content.
struct Heading {
    course: Course,
    quiz: QuizView,
    /// The path of the quiz's first page.
    url: String,
}

impl Heading {
    async fn load(engine: &Engine, user: &User, course: &str, quiz: &str) -> Result<Self> {
        let quiz = engine.courses.quizzes.get(user, course, quiz).await?;
        Ok(Self {
            course: engine.courses.lookup.get(user, course).await?,
            url: quiz_url(&quiz.course, &quiz.name),
            quiz,
        })
    }

    fn may_grade(&self) -> bool {
        self.quiz.actions.contains(&Action::Grade)
    }

    fn may_change(&self) -> bool {
        self.quiz.actions.contains(&Action::Change)
    }
}

#[derive(Template)]
#[template(path = "courses/quizzes/quiz.html")]
struct QuizPage {
    visitor: Visitor,
    heading: Heading,
}

impl QuizPage {
    fn start_label(&self) -> &'static str {
        let latest = self.heading.quiz.attempts.last();
        match latest.map(|attempt| attempt.submitted_at) {
            _ if self.heading.may_grade() => "Preview it as a student",
            None => "Start the quiz",
            Some(None) => "Go on with your attempt",
            Some(Some(_)) => "Try again",
        }
    }

    fn when_answers_are_shown(&self) -> &'static str {
        let quiz = &self.heading.quiz;
        let closes = skep_courses::quiz::closing_time(&quiz.schedule).is_some();
        match quiz.reveal {
            Reveal::AfterAttempt => "Shown after each attempt",
            Reveal::AtEnd if closes => "Shown once the quiz has closed",
            Reveal::AtEnd if quiz.schedule.attempts.is_some() => "Shown after the last attempt",
            Reveal::AtEnd | Reveal::Never => "Not shown",
        }
    }
}

async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<QuizPath>,
) -> Result {
    let heading = Heading::load(&engine, &visitor.user, &path.course, &path.quiz).await?;
    Ok(html(&QuizPage { visitor, heading }))
}
