//! One attempt's questions: their order, the student's answers, and what the student may see.
//!
//! A student knows a question and a choice only by its number in their own attempt. So nothing that
//! they get tells of the order in the teacher's file, where the right choice often comes first.

use serde::{Deserialize, Serialize};
use skep_model::Invalid;

use super::numbers::read_number;
use super::programs::{Program, programs_in};
use super::{Question, QuestionKind, Response, question_count};
use crate::grades::rounded;
use crate::rest::{QuizAnswer, QuizChoice, QuizMarking, QuizProgram, QuizQuestion};

const MAX_TYPED_CHARACTERS: usize = 200;

/// The part of an attempt that is the student's own: the order that they got, and their answers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sheet(Vec<Slot>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Slot {
    /// An index into the paper's questions.
    question: usize,
    /// The indices of the question's choices, in the order in which they are shown.
    choices: Vec<usize>,
    response: Response,
}

/// A sheet, with the questions for which it was dealt.
#[derive(Debug, Clone, PartialEq)]
pub struct Paper {
    pub questions: Vec<Question>,
    pub sheet: Sheet,
}

/// How much of an attempt is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disclosure {
    /// Only the questions, and what the student has answered.
    Questions,
    /// Also each answer's points, the right answers, the feedback and the explanations.
    Marking,
}

impl Sheet {
    /// Deals a blank sheet, sorted by the numbers that `random` gives. A constant keeps the order.
    ///
    /// A description stays where it is, and no question moves past one, since it may introduce them.
    pub fn deal(questions: &[Question], mut random: impl FnMut() -> u64) -> Self {
        let mut slots = Vec::new();
        for (index, question) in questions.iter().enumerate() {
            let mut choices = Vec::new();
            if question.kind.has_choices() {
                choices.extend(0..question.answers.len());
            }
            if question.kind != QuestionKind::TrueFalse {
                choices.sort_by_cached_key(|_| random());
            }
            slots.push(Slot {
                question: index,
                choices,
                response: Response::default(),
            });
        }
        for section in slots.split_mut(|slot| !questions[slot.question].is_asked()) {
            section.sort_by_cached_key(|_| random());
        }
        Self(slots)
    }

    pub fn is_blank(&self) -> bool {
        self.0.iter().all(|slot| slot.response.is_empty())
    }

    /// Returns the points as a share of all that the questions are worth.
    pub fn share(&self, questions: &[Question]) -> f64 {
        self.points(questions) / f64::from(question_count(questions))
    }

    pub fn points(&self, questions: &[Question]) -> f64 {
        let each = self
            .responses(questions)
            .map(|(question, response)| question.points(response));
        rounded(each.sum())
    }

    /// Lists the questions that ask something, in the student's order, with the student's answers.
    pub(super) fn responses<'a>(
        &'a self,
        questions: &'a [Question],
    ) -> impl Iterator<Item = (&'a Question, &'a Response)> {
        self.0
            .iter()
            .map(|slot| (&questions[slot.question], &slot.response))
            .filter(|(question, _)| question.is_asked())
    }
}

impl Paper {
    /// Finds the place on the sheet of the question that has this number.
    fn place_of(&self, number: u32) -> Result<usize, Invalid> {
        let is_asked = |place: &usize| self.questions[self.sheet.0[*place].question].is_asked();
        let mut numbered = (1..).zip((0..self.sheet.0.len()).filter(is_asked));
        let found = numbered.find(|(own, _)| *own == number);
        found.map(|(_, place)| place).ok_or_else(|| {
            Invalid(format!(
                "There is no question {number}. The questions are 1 to {}.",
                question_count(&self.questions)
            ))
        })
    }

    pub fn answer_all(&mut self, answers: &[QuizAnswer]) -> Result<(), Invalid> {
        answers.iter().try_for_each(|answer| self.answer(answer))
    }

    /// Puts an answer in place of the earlier answer to its question.
    pub(super) fn answer(&mut self, answer: &QuizAnswer) -> Result<(), Invalid> {
        let number = answer.question;
        let refuse = |cause: String| Invalid(format!("Question {number} {cause}."));
        let place = self.place_of(number)?;
        let slot = &mut self.sheet.0[place];
        let kind = self.questions[slot.question].kind;

        let mut chosen = Vec::new();
        for &choice in &answer.choices {
            let index = (choice as usize)
                .checked_sub(1)
                .and_then(|place| slot.choices.get(place));
            chosen.push(*index.ok_or_else(|| refuse(format!("has no choice {choice}")))?);
        }
        chosen.sort_unstable();
        chosen.dedup();

        let typed = answer.text.trim();
        if chosen.len() > 1 && kind != QuestionKind::MultipleChoice {
            return Err(refuse("takes only one choice".into()));
        }
        if kind.has_choices() && !typed.is_empty() {
            return Err(refuse("takes the number of a choice, and no text".into()));
        }
        if typed.chars().count() > MAX_TYPED_CHARACTERS {
            return Err(refuse(format!(
                "takes at most {MAX_TYPED_CHARACTERS} characters"
            )));
        }
        slot.response = Response {
            chosen,
            typed: typed.replace(char::is_control, " "),
        };
        Ok(())
    }

    /// Refuses a paper with a number that cannot be read, so that a slip costs no point.
    pub fn check_numbers(&self) -> Result<(), Invalid> {
        for (number, (question, response)) in (1..).zip(self.sheet.responses(&self.questions)) {
            if question.kind == QuestionKind::Numeric && !response.is_empty() {
                read_number(&response.typed)
                    .map_err(|cause| Invalid(format!("Question {number}: {cause}")))?;
            }
        }
        Ok(())
    }

    /// Returns a question's program. Both are numbered from 1.
    pub fn program(&self, question: u32, program: u32) -> Option<Program> {
        let slot = &self.sheet.0[self.place_of(question).ok()?];
        let programs = programs_in(&self.questions[slot.question].text).ok()?;
        programs.into_iter().nth((program as usize).checked_sub(1)?)
    }

    /// Lays the paper out. Every question passes through here on its way to a student.
    pub fn view(&self, disclosure: Disclosure) -> Vec<QuizQuestion> {
        let mut asked = 0;
        let mut views = Vec::new();
        for slot in &self.sheet.0 {
            let question = &self.questions[slot.question];
            let mut view = slot.without_marking(question);
            if question.is_asked() {
                asked += 1;
                view.number = Some(asked);
                view.marking = (disclosure == Disclosure::Marking).then(|| slot.marking(question));
            }
            views.push(view);
        }
        views
    }
}

impl Slot {
    fn without_marking(&self, question: &Question) -> QuizQuestion {
        let choices = (1..).zip(&self.choices).map(|(number, index)| QuizChoice {
            number,
            text: question.answers[*index].text.clone(),
            chosen: self.response.chosen.contains(index),
        });
        let programs = (1..).zip(programs_in(&question.text).unwrap_or_default());
        QuizQuestion {
            number: None,
            kind: question.kind,
            text: question.text.clone(),
            choices: choices.collect(),
            typed: self.response.typed.clone(),
            programs: programs
                .map(|(number, program)| QuizProgram {
                    number,
                    ranks: program.ranks,
                })
                .collect(),
            marking: None,
        }
    }

    fn marking(&self, question: &Question) -> QuizMarking {
        let is_right = |index: usize| match question.kind {
            QuestionKind::MultipleChoice => question.answers[index].percent > 0.0,
            _ => question.answers[index].percent == 100.0,
        };
        let right_choices = (1..)
            .zip(&self.choices)
            .filter(|(_, index)| is_right(**index));
        let feedback = question
            .matching(&self.response)
            .into_iter()
            .map(|answer| answer.feedback.clone());
        QuizMarking {
            points: question.points(&self.response),
            right_choices: right_choices.map(|(number, _)| number).collect(),
            accepted: question.accepted(),
            feedback: feedback.filter(|text| !text.is_empty()).collect(),
            explanation: question.explanation.clone(),
        }
    }
}
