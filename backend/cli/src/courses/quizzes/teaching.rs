//! The commands with which a teacher writes a quiz and follows the class.

use std::path::PathBuf;

use anyhow::Context;
use jiff::Zoned;
use skep_client::{Client, QuizId};
use skep_courses::Slug;
use skep_courses::quiz::{Reveal, gift};
use skep_courses::rest::{QuestionResult, QuizChange, QuizStudent};
use skep_model::words::{count, join};

use super::quiz_facts;
use crate::courses::schedule::ScheduleFlags;
use crate::output::{Clock, Table, or_blank, print, print_json, printable};

const MAX_EXCERPT_CHARACTERS: usize = 50;

#[derive(clap::Args)]
pub(super) struct SettingFlags {
    /// Its title [default: its name].
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    schedule: ScheduleFlags,
    /// Whether each attempt has its own order of questions and choices [default: true].
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    shuffle: Option<bool>,
    /// When students see the right answers [default: at_end].
    #[arg(long, value_name = "at_end|after_attempt|never")]
    reveal: Option<Reveal>,
}

#[derive(clap::Args)]
pub(super) struct PushFlags {
    course: Slug,
    file: PathBuf,
    /// The quiz's name [default: the file's, without its extension].
    #[arg(long)]
    name: Option<Slug>,
    #[command(flatten)]
    settings: SettingFlags,
}

pub(super) async fn push(client: &Client, flags: PushFlags, as_json: bool) -> anyhow::Result<()> {
    let shown_path = flags.file.display();
    let bytes = std::fs::read(&flags.file).with_context(|| format!("Cannot read {shown_path}"))?;
    let source = gift::decode(&bytes)?;

    let name = match flags.name {
        Some(name) => name,
        None => {
            let stem = flags.file.file_stem().unwrap_or_default().to_string_lossy();
            stem.parse().context("Give the quiz a name with --name")?
        }
    };
    let quiz = QuizId {
        course: flags.course,
        name,
    };
    save(client, &quiz, flags.settings, Some(source), as_json).await
}

/// Sends the settings and the questions together, so that a new quiz is never open by mistake.
pub(super) async fn save(
    client: &Client,
    quiz: &QuizId,
    flags: SettingFlags,
    gift: Option<String>,
    as_json: bool,
) -> anyhow::Result<()> {
    let mut quizzes = client.quizzes(&quiz.course).await?.items.into_iter();
    let existing =
        quizzes.find(|other| other.name.as_str().eq_ignore_ascii_case(quiz.name.as_str()));
    let schedule = existing.map(|quiz| quiz.schedule).unwrap_or_default();
    let change = QuizChange {
        gift,
        title: flags.title,
        schedule: Some(flags.schedule.apply(schedule, &Zoned::now())?),
        shuffle: flags.shuffle,
        reveal: flags.reveal,
    };

    let saved = client.set_quiz(quiz, &change).await?;
    if as_json {
        return Ok(print_json(&saved)?);
    }
    for note in &saved.notes {
        eprintln!("skep: {note}");
    }
    if saved.grades_changed > 0 {
        eprintln!(
            "skep: This has changed {}.",
            count(saved.grades_changed, "grade")
        );
    }
    Ok(print(quiz_facts(&saved.quiz, &Clock::system()))?)
}

pub(super) async fn export(client: &Client, quiz: &QuizId) -> anyhow::Result<()> {
    let mut file = Vec::new();
    client.export_quiz(quiz, &mut file).await?;
    Ok(print(printable(String::from_utf8_lossy(&file).trim_end()))?)
}

pub(super) async fn print_results(
    client: &Client,
    quiz: &QuizId,
    as_json: bool,
) -> anyhow::Result<()> {
    let results = client.quiz_results(quiz).await?;
    if as_json {
        return Ok(print_json(&results)?);
    }
    print(student_table(&results.students, &Clock::system()))?;
    Ok(print(format!("\n{}", question_table(&results.questions)))?)
}

fn student_table(students: &[QuizStudent], clock: &Clock) -> Table<5> {
    let mut table = Table::titled([
        "STUDENT",
        "POINTS",
        "ATTEMPT IDS",
        "OWN DUE TIME",
        "EXTRA ATTEMPTS",
    ]);
    for student in students {
        let extension = student.extension.unwrap_or_default();
        table.add([
            student.user.to_string(),
            or_blank(student.points),
            join(student.attempts.iter().map(|attempt| attempt.id)),
            clock.format_or(extension.due, ""),
            or_blank((extension.extra_attempts > 0).then_some(extension.extra_attempts)),
        ]);
    }
    table
}

fn question_table(questions: &[QuestionResult]) -> Table<4> {
    let mut table = Table::titled(["QUESTION", "", "WRONG", "COMMONEST WRONG ANSWER"]);
    for question in questions {
        let label = if question.title.is_empty() {
            &question.text
        } else {
            &question.title
        };
        let commonest = question
            .wrong_answers
            .first()
            .map(|answer| format!("{} ({})", excerpt(&answer.text), answer.students));
        table.add([
            question.number.to_string(),
            excerpt(label),
            format!(
                "{} of {}",
                question.students - question.right,
                question.students
            ),
            or_blank(commonest),
        ]);
    }
    table
}

fn excerpt(text: &str) -> String {
    let line = text.replace('\n', " ");
    match line.char_indices().nth(MAX_EXCERPT_CHARACTERS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
