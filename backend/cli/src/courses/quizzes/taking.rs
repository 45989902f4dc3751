//! The commands with which a student takes a quiz.

use std::process::ExitCode;

use anyhow::Context;
use skep_client::{Client, QuizId};
use skep_courses::quiz::QuestionKind;
use skep_courses::rest::{
    QuizAnswer, QuizAnswers, QuizAttempt, QuizMarking, QuizQuestion, QuizRun,
};
use skep_model::words::{count, join};

use super::Named;
use crate::courses::grades::out_of;
use crate::jobs::follow::attend;
use crate::output::{Clock, print, print_json, printable};

#[derive(clap::Args)]
pub(super) struct AnswerFlags {
    #[command(flatten)]
    named: Named,
    /// The question's number in your attempt.
    question: u32,
    /// The numbers of your choices, a number, or some words. None takes the answer back.
    #[arg(allow_negative_numbers = true)]
    answer: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct ChosenAttempt {
    #[command(flatten)]
    named: Named,
    /// The attempt's id [default: that of your latest].
    #[arg(long, value_name = "ID")]
    attempt: Option<i64>,
}

#[derive(clap::Args)]
pub(super) struct RunFlags {
    #[command(flatten)]
    chosen: ChosenAttempt,
    /// The question's number in the attempt.
    question: u32,
    /// Which of the question's programs to run.
    #[arg(long, value_name = "N", default_value_t = 1)]
    program: u32,
}

async fn latest_attempt(client: &Client, quiz: &QuizId) -> anyhow::Result<i64> {
    let attempts = client.quiz(quiz).await?.attempts;
    let latest = attempts
        .last()
        .context("You have no attempt at this quiz. Begin one with \"skep quizzes start\".")?;
    Ok(latest.id)
}

impl ChosenAttempt {
    async fn id(&self, client: &Client) -> anyhow::Result<i64> {
        match self.attempt {
            Some(id) => Ok(id),
            None => latest_attempt(client, &self.named.quiz).await,
        }
    }
}

pub(super) async fn answer(client: &Client, flags: AnswerFlags) -> anyhow::Result<()> {
    let quiz = &flags.named.quiz;
    let id = latest_attempt(client, quiz).await?;
    let questions = client.quiz_attempt(quiz, id).await?.questions;
    let has_choices = questions
        .iter()
        .any(|question| question.number == Some(flags.question) && question.kind.has_choices());

    let words = flags.answer.join(" ");
    let mut answer = QuizAnswer {
        question: flags.question,
        ..QuizAnswer::default()
    };
    if has_choices {
        for word in words.replace(',', " ").split_whitespace() {
            let choice = word.parse().ok().with_context(|| {
                format!(
                    "Question {} takes the numbers of its choices, and \"{word}\" is none.",
                    flags.question
                )
            })?;
            answer.choices.push(choice);
        }
    } else {
        answer.text = words;
    }
    Ok(client
        .save_quiz_answers(
            quiz,
            id,
            &QuizAnswers {
                answers: vec![answer],
            },
        )
        .await?)
}

pub(super) async fn submit(client: &Client, quiz: &QuizId, as_json: bool) -> anyhow::Result<()> {
    let id = latest_attempt(client, quiz).await?;
    Ok(print_attempt(
        &client.submit_quiz_attempt(quiz, id).await?,
        as_json,
    )?)
}

pub(super) async fn review(
    client: &Client,
    chosen: &ChosenAttempt,
    as_json: bool,
) -> anyhow::Result<()> {
    let id = chosen.id(client).await?;
    Ok(print_attempt(
        &client.quiz_attempt(&chosen.named.quiz, id).await?,
        as_json,
    )?)
}

pub(super) async fn run_program(
    client: &Client,
    flags: RunFlags,
    as_json: bool,
) -> anyhow::Result<ExitCode> {
    let id = flags.chosen.id(client).await?;
    let run = QuizRun {
        question: flags.question,
        program: flags.program,
    };
    let job = client
        .run_quiz_program(&flags.chosen.named.quiz, id, run)
        .await?;
    if as_json {
        print_json(&job)?;
        return Ok(ExitCode::SUCCESS);
    }
    attend(client, job, false).await
}

pub(super) fn print_attempt(attempt: &QuizAttempt, as_json: bool) -> std::io::Result<()> {
    if as_json {
        return print_json(attempt);
    }
    let mut parts = vec![attempt.title.clone()];
    parts.extend(attempt.questions.iter().map(question_text));
    parts.push(conclusion(attempt, &Clock::system()));
    print(printable(&parts.join("\n\n")))
}

fn conclusion(attempt: &QuizAttempt, clock: &Clock) -> String {
    let summary = &attempt.summary;
    let mut lines = Vec::new();
    if summary.submitted_at.is_none() {
        let quiz = format!("{}/{}", attempt.course, attempt.quiz);
        lines.push(format!(
            "Answer with:  skep quizzes answer {quiz} QUESTION ANSWER..."
        ));
        lines.push(format!("Finish with:  skep quizzes submit {quiz}"));
        lines.extend(
            attempt
                .closes
                .map(|closes| format!("The quiz closes at {}.", clock.format(closes))),
        );
    } else {
        lines.push(format!(
            "Points: {}",
            out_of(summary.points, attempt.max_points)
        ));
        if summary.late_penalty > 0.0 {
            lines.push(format!(
                "Taken off for being late: {}",
                summary.late_penalty
            ));
        }
        lines.extend(attempt.unmarked_because.clone());
    }
    lines.join("\n")
}

fn question_text(question: &QuizQuestion) -> String {
    let Some(number) = question.number else {
        return question.text.clone();
    };
    let asked_for = match question.kind {
        QuestionKind::MultipleChoice => "choose all that apply",
        QuestionKind::Numeric => "a number",
        QuestionKind::ShortAnswer => "a short answer",
        _ => "choose one",
    };

    let mut lines = vec![
        format!("Question {number} ({asked_for})"),
        question.text.clone(),
    ];
    for choice in &question.choices {
        let mark = if choice.chosen { 'x' } else { ' ' };
        lines.push(format!(
            "  [{mark}] {}. {}",
            choice.number,
            choice.text.replace('\n', "\n         ")
        ));
    }
    if !question.typed.is_empty() {
        lines.push(format!("  Answer: {}", question.typed));
    }
    if let Some(marking) = &question.marking {
        lines.extend(marking_lines(marking));
        for program in &question.programs {
            lines.push(format!(
                "  \"skep quizzes run\" runs program {} with {}.",
                program.number,
                count(program.ranks, "rank")
            ));
        }
    }
    lines.join("\n")
}

fn marking_lines(marking: &QuizMarking) -> Vec<String> {
    let right = if marking.accepted.is_empty() {
        join(&marking.right_choices)
    } else {
        marking.accepted.join(" or ")
    };
    let mut lines = vec![format!("Points: {} of 1. Right: {right}", marking.points)];
    lines.extend(marking.feedback.iter().cloned());
    lines.extend(marking.explanation.lines().map(String::from));
    lines.iter().map(|line| format!("  {line}")).collect()
}
