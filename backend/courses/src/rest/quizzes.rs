//! Quizzes, and attempts at them.

use serde::{Deserialize, Serialize};
use skep_model::{Action, Timestamp, UserName};
use utoipa::ToSchema;

use crate::grades::Extension;
use crate::quiz::{QuestionKind, Reveal};
use crate::{Schedule, Slug};

/// A quiz without its questions, which only an attempt shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Quiz)]
pub struct QuizView {
    pub course: Slug,
    pub name: Slug,
    pub title: String,
    /// A student gets their own schedule, with any extension.
    pub schedule: Schedule,
    /// Whether each attempt has its own order of questions and of choices.
    pub shuffle: bool,
    pub reveal: Reveal,
    /// Each question is worth one point.
    pub max_points: f64,
    /// Your grade so far.
    pub points: Option<f64>,
    /// Your attempts, oldest first. The last one may not be submitted yet.
    pub attempts: Vec<QuizAttemptSummary>,
    /// Why you can neither start an attempt nor go on with one, if that is so.
    pub closed_because: Option<String>,
    /// What you may do: `change`, `delete`, `grade` and `hand_in`.
    pub actions: Vec<Action>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuizAttemptSummary {
    pub id: i64,
    /// Which of the student's attempts this is. It is null for a teacher's or an assistant's
    /// preview, which counts for nothing.
    pub number: Option<u32>,
    pub started_at: Timestamp,
    pub submitted_at: Option<Timestamp>,
    /// The points, less `late_penalty`. It is null until the attempt is submitted. If the quiz has
    /// since got more or fewer questions, they are scaled to its present `max_points`.
    pub points: Option<f64>,
    pub late_penalty: f64,
    /// Whether this is the attempt that gives the student's grade.
    pub counts: bool,
}

/// Makes a quiz or changes it. A field that is left out stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct QuizChange {
    /// All questions, in Moodle's GIFT format. A new quiz needs them.
    pub gift: Option<String>,
    pub title: Option<String>,
    /// This replaces the whole schedule.
    pub schedule: Option<Schedule>,
    pub shuffle: Option<bool>,
    pub reveal: Option<Reveal>,
}

/// The answer to a change of a quiz.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SavedQuiz {
    pub quiz: QuizView,
    /// Sentences on what may not be as you meant it.
    pub notes: Vec<String>,
    /// How many students' grades have changed.
    pub grades_changed: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuizAttempt {
    #[serde(flatten)]
    pub summary: QuizAttemptSummary,
    pub course: Slug,
    pub quiz: Slug,
    pub title: String,
    pub user: UserName,
    pub max_points: f64,
    /// An attempt that is still open at this time is submitted as it was last saved.
    pub closes: Option<Timestamp>,
    pub questions: Vec<QuizQuestion>,
    /// Why the questions of a submitted attempt have no `marking`, if they have none.
    pub unmarked_because: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuizQuestion {
    /// Its number in this attempt, from 1. It is null for a description.
    pub number: Option<u32>,
    pub kind: QuestionKind,
    /// The question, in Markdown.
    pub text: String,
    pub choices: Vec<QuizChoice>,
    /// What the student has typed, for a numeric or a short answer.
    pub typed: String,
    /// The programs in the text that can be run once the attempt is submitted.
    pub programs: Vec<QuizProgram>,
    /// This is null until the student may see the answers.
    pub marking: Option<QuizMarking>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuizChoice {
    /// Its number in this attempt, from 1.
    pub number: u32,
    /// The choice, in Markdown.
    pub text: String,
    pub chosen: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuizProgram {
    /// Its number in the question, from 1.
    pub number: u32,
    pub ranks: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuizMarking {
    /// What the answer has earned, from 0 to 1.
    pub points: f64,
    pub right_choices: Vec<u32>,
    /// The typed answers that earn the whole point, as plain text.
    pub accepted: Vec<String>,
    /// The teacher's remarks on the answer that was given, in Markdown.
    pub feedback: Vec<String>,
    /// The explanation, in Markdown.
    pub explanation: String,
}

/// Answers to some of an attempt's questions. The other questions keep theirs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct QuizAnswers {
    pub answers: Vec<QuizAnswer>,
}

/// The answer to one question. With neither choices nor text, it takes the earlier answer back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QuizAnswer {
    /// The question's number in the attempt.
    pub question: u32,
    #[serde(default)]
    pub choices: Vec<u32>,
    /// A number or a short answer.
    #[serde(default)]
    pub text: String,
}

/// Names a program by its number, and by that of its question in the attempt.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QuizRun {
    pub question: u32,
    pub program: u32,
}

/// How a class has done in a quiz.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuizResults {
    /// Every student of the course, by name.
    pub students: Vec<QuizStudent>,
    /// The questions, with the one that most students got wrong first. Only each student's first
    /// attempt is counted, since they may have seen the answers before a later one.
    pub questions: Vec<QuestionResult>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuizStudent {
    pub user: UserName,
    pub points: Option<f64>,
    pub attempts: Vec<QuizAttemptSummary>,
    pub extension: Option<Extension>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuestionResult {
    /// Its number in the teacher's file, from 1.
    pub number: u32,
    pub title: String,
    pub kind: QuestionKind,
    /// The question, in Markdown.
    pub text: String,
    /// How many students were asked it.
    pub students: u32,
    /// How many of them earned the whole point.
    pub right: u32,
    /// The commonest come first.
    pub wrong_answers: Vec<WrongAnswer>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WrongAnswer {
    /// A choice in Markdown, or what students typed as plain text.
    pub text: String,
    pub students: u32,
}
