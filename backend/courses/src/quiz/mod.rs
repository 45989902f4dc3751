//! Quizzes: their questions, the GIFT files that hold them, and the marking of answers.
//!
//! | Module | Its job |
//! |---|---|
//! | `gift` | Reads and writes Moodle's GIFT format. |
//! | `paper` | Deals the questions for one attempt, and shows no more of them than is allowed. |
//! | `marking` | Says what one answer is worth. |
//! | `numbers` | Reads the numbers that teachers and students type. |
//! | `programs` | Finds the programs in a question that may be run. |
//! | `revision` | Carries a corrected answer key over to earlier attempts. |
//! | `statistics` | Finds the questions that a class got wrong. |
//!
//! [`Question`], [`QuizSettings`] and [`Sheet`] are stored as JSON, so their field names are a
//! released format.

pub mod gift;
mod marking;
mod numbers;
mod paper;
mod programs;
mod revision;
mod statistics;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use skep_model::{Invalid, Timestamp};
use utoipa::ToSchema;

pub use paper::{Disclosure, Paper, Sheet};
pub use programs::Program;
pub use revision::revise;
pub use statistics::statistics;

use crate::Schedule;

/// A question with its answer key. It is worth one point, and all of its texts are Markdown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The teacher's name for it, as plain text. Students never get it, since it may give a hint.
    pub title: String,
    pub text: String,
    pub kind: QuestionKind,
    /// The choices, or the typed answers that the teacher has foreseen.
    pub answers: Vec<Answer>,
    pub explanation: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum QuestionKind {
    SingleChoice,
    MultipleChoice,
    TrueFalse,
    Numeric,
    ShortAnswer,
    /// Text between the questions. It asks nothing, and earns no points.
    Description,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// A choice in Markdown, a pattern for a short answer, or a number as GIFT writes it. The
    /// pattern `*` takes any typed answer.
    pub text: String,
    /// What it earns of the question's point, from -100 to 100.
    pub percent: f64,
    pub feedback: String,
}

/// What a student has chosen or typed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Response {
    /// These are indices into the question's answers, whatever order they were shown in.
    chosen: Vec<usize>,
    typed: String,
}

/// All that a teacher decides about a quiz, apart from its questions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QuizSettings {
    pub title: String,
    pub schedule: Schedule,
    /// Whether each attempt has its own order of questions and of choices.
    pub shuffle: bool,
    pub reveal: Reveal,
}

/// When a student sees the right answers and the explanations. Until then, they see only the total
/// of a submitted attempt.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = QuizReveal)]
pub enum Reveal {
    /// Once the quiz has closed for the student. If it never closes, once they have submitted their
    /// last attempt.
    #[default]
    AtEnd,
    /// As soon as an attempt is submitted, even if more attempts remain.
    AfterAttempt,
    Never,
}

impl QuestionKind {
    pub fn has_choices(self) -> bool {
        matches!(
            self,
            Self::SingleChoice | Self::MultipleChoice | Self::TrueFalse
        )
    }
}

impl Question {
    fn is_asked(&self) -> bool {
        self.kind != QuestionKind::Description
    }
}

impl Response {
    fn is_empty(&self) -> bool {
        self.chosen.is_empty() && self.typed.trim().is_empty()
    }
}

/// Counts the questions that ask something. That is also the number of points.
pub fn question_count(questions: &[Question]) -> u32 {
    questions
        .iter()
        .filter(|question| question.is_asked())
        .count() as u32
}

/// Returns the time after which a schedule takes not even a late attempt.
pub fn closing_time(schedule: &Schedule) -> Option<Timestamp> {
    match schedule.late_penalty {
        Some(_) => schedule.closes,
        None => schedule.due.into_iter().chain(schedule.closes).min(),
    }
}

impl QuizSettings {
    pub fn titled(title: String) -> Self {
        Self {
            title,
            schedule: Schedule::default(),
            shuffle: true,
            reveal: Reveal::default(),
        }
    }

    /// Refuses a schedule that an assignment could not have either.
    pub fn check(&self) -> Result<(), Invalid> {
        match self.schedule.fault() {
            Some((_, cause)) => Err(Invalid(cause.replace("assignment", "quiz"))),
            None => Ok(()),
        }
    }

    /// Points out settings that are valid, and may not be what the teacher meant.
    pub fn note(&self) -> Option<&'static str> {
        let never_ends = closing_time(&self.schedule).is_none() && self.schedule.attempts.is_none();
        (self.reveal == Reveal::AtEnd && never_ends).then_some(
            "Students will not see the answers, since the quiz never ends. Give it a deadline \
             or a limit on attempts, or show the answers after each attempt.",
        )
    }
}

impl Reveal {
    /// Says why a student may not see the answers now, if they may not. The schedule must include
    /// their extension, and `may_go_on` says whether they have an attempt left or open.
    pub fn refusal(
        self,
        schedule: &Schedule,
        may_go_on: bool,
        now: Timestamp,
    ) -> Option<&'static str> {
        match (self, closing_time(schedule), schedule.attempts) {
            (Self::AfterAttempt, ..) => None,
            (Self::Never, ..) | (Self::AtEnd, None, None) => {
                Some("This quiz does not show its answers.")
            }
            (Self::AtEnd, Some(closes), _) => {
                (now <= closes).then_some("The answers are shown once the quiz has closed.")
            }
            (Self::AtEnd, None, Some(_)) => {
                may_go_on.then_some("The answers are shown after your last attempt.")
            }
        }
    }
}
