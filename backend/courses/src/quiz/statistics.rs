//! Finds the questions that a class got wrong, and the wrong answers that it gave.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::marking::normalized;
use super::revision::counterpart;
use super::{Question, Response, Sheet};
use crate::rest::{QuestionResult, WrongAnswer};

const MAX_WRONG_ANSWERS: usize = 5;

#[derive(Default, Clone)]
struct Tally {
    students: u32,
    right: u32,
    wrong_answers: BTreeMap<String, u32>,
}

/// Sums up sheets for each of the `present` questions, with the one that most got wrong first.
///
/// Each sheet comes with the questions for which it was dealt. An answer to a question that has
/// since been reworded is left out.
pub fn statistics<'a>(
    present: &[Question],
    sheets: impl IntoIterator<Item = (&'a [Question], &'a Sheet)>,
) -> Vec<QuestionResult> {
    let mut tallies = vec![Tally::default(); present.len()];
    for (questions, sheet) in sheets {
        for (question, response) in sheet.responses(questions) {
            if let Some(index) = counterpart(question, present) {
                tallies[index].add(question, response);
            }
        }
    }

    let asked = present
        .iter()
        .zip(tallies)
        .filter(|(question, _)| question.is_asked());
    let mut results: Vec<QuestionResult> = (1..)
        .zip(asked)
        .map(|(number, (question, tally))| tally.result(number, question))
        .collect();
    results.sort_by_key(|result| Reverse(result.students - result.right));
    results
}

impl Tally {
    fn add(&mut self, question: &Question, response: &Response) {
        self.students += 1;
        if question.points(response) == 1.0 {
            self.right += 1;
            return;
        }

        let mut wrong = Vec::new();
        if question.kind.has_choices() {
            let chosen = question.matching(response).into_iter();
            wrong.extend(
                chosen
                    .filter(|answer| answer.percent <= 0.0)
                    .map(|answer| answer.text.clone()),
            );
        } else if !response.is_empty() {
            wrong.push(normalized(&response.typed));
        }
        for text in wrong {
            *self.wrong_answers.entry(text).or_default() += 1;
        }
    }

    fn result(self, number: u32, question: &Question) -> QuestionResult {
        let mut wrong_answers: Vec<WrongAnswer> = self
            .wrong_answers
            .into_iter()
            .map(|(text, students)| WrongAnswer { text, students })
            .collect();
        wrong_answers.sort_by_key(|answer| Reverse(answer.students));
        wrong_answers.truncate(MAX_WRONG_ANSWERS);
        QuestionResult {
            number,
            title: question.title.clone(),
            kind: question.kind,
            text: question.text.clone(),
            students: self.students,
            right: self.right,
            wrong_answers,
        }
    }
}
