//! The page of one attempt. It is a form until the attempt is submitted, and then its result.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use skep_courses::quiz::QuestionKind;
use skep_courses::rest::{QuizAnswer, QuizAnswers, QuizAttempt, QuizChoice, QuizQuestion, QuizRun};
use skep_engine::{AttemptAddress, Engine};
use skep_model::words;

use super::{Heading, QuizPath, quiz_url};
use crate::web::extract::Path;
use crate::web::forms::{Posted, parse};
use crate::web::markdown;
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html, redirect};
use crate::web::session::Visitor;

#[derive(Template)]
#[template(path = "courses/quizzes/answering.html")]
struct AnsweringPage {
    visitor: Visitor,
    heading: Heading,
    attempt: QuizAttempt,
}

#[derive(Template)]
#[template(path = "courses/quizzes/review.html")]
struct ReviewPage {
    visitor: Visitor,
    heading: Heading,
    attempt: QuizAttempt,
}

fn attempt_url(attempt: &QuizAttempt) -> String {
    format!(
        "{}/attempts/{}",
        quiz_url(&attempt.course, &attempt.quiz),
        attempt.summary.id
    )
}

fn is_right(question: &QuizQuestion, choice: &QuizChoice) -> bool {
    question
        .marking
        .as_ref()
        .is_some_and(|marking| marking.right_choices.contains(&choice.number))
}

pub(super) async fn start(
    State(engine): State<Engine>,
    Path(path): Path<QuizPath>,
    Posted(visitor, _): Posted,
) -> Result {
    let attempt = engine
        .courses
        .quizzes
        .start(&visitor.user, &path.course, &path.quiz)
        .await?;
    Ok(redirect(&attempt_url(&attempt)))
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(address): Path<AttemptAddress>,
) -> Result {
    let attempt = engine
        .courses
        .quizzes
        .attempt(&visitor.user, &address)
        .await?;
    let heading = Heading::load(&engine, &visitor.user, &address.course, &address.quiz).await?;
    if attempt.summary.submitted_at.is_none() && attempt.user == visitor.user.name {
        return Ok(html(&AnsweringPage {
            visitor,
            heading,
            attempt,
        }));
    }
    Ok(html(&ReviewPage {
        visitor,
        heading,
        attempt,
    }))
}

/// Reads the fields `choice-N` and `text-N`. A question with choices also has a blank field, so
/// that one with nothing ticked is sent too.
fn answers_in(fields: Vec<(String, String)>) -> skep_engine::Result<QuizAnswers> {
    let mut answers = BTreeMap::new();
    for (name, value) in fields {
        let Some((kind, number)) = name.split_once('-') else {
            continue;
        };
        let question = parse::number(number, "a question")?.unwrap_or(0);
        let answer = answers.entry(question).or_insert(QuizAnswer {
            question,
            ..QuizAnswer::default()
        });
        if kind == "choice" {
            answer
                .choices
                .extend(parse::number::<u32>(&value, "a choice")?);
        } else {
            answer.text = value;
        }
    }
    Ok(QuizAnswers {
        answers: answers.into_values().collect(),
    })
}

pub(super) async fn submit(
    State(engine): State<Engine>,
    Path(address): Path<AttemptAddress>,
    Posted(visitor, fields): Posted<Vec<(String, String)>>,
) -> Result {
    let attempt = engine
        .courses
        .quizzes
        .submit(&visitor.user, &address, &answers_in(fields)?)
        .await?;
    Ok(redirect_with_message(
        &attempt_url(&attempt),
        "Your answers are submitted.",
    ))
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct RunForm {
    question: u32,
    program: u32,
}

pub(super) async fn run(
    State(engine): State<Engine>,
    Path(address): Path<AttemptAddress>,
    Posted(visitor, form): Posted<RunForm>,
) -> Result {
    let run = QuizRun {
        question: form.question,
        program: form.program,
    };
    let job = engine
        .courses
        .quizzes
        .run_program(&visitor.user, &address, run)
        .await?;
    Ok(redirect(&format!("/jobs/{}", job.id)))
}
