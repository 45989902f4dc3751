//! Says what one answer is worth.

use super::numbers::{describe_range, read_number, read_range};
use super::{Answer, Question, QuestionKind, Response};
use crate::grades::rounded;

/// This pattern takes any typed answer.
pub(super) const ANYTHING: &str = "*";

impl Question {
    /// Returns the points that a response earns, from 0 to 1.
    pub(super) fn points(&self, response: &Response) -> f64 {
        let earned: f64 = self
            .matching(response)
            .iter()
            .map(|answer| answer.percent)
            .sum();
        // Three choices of 33.33 percent make a whole point.
        let whole = match self.kind {
            QuestionKind::MultipleChoice => self.sum_of_rewards(),
            _ => 100.0,
        };
        rounded((earned / whole).clamp(0.0, 1.0))
    }

    /// Adds up the percentages of the answers that earn something.
    pub(super) fn sum_of_rewards(&self) -> f64 {
        self.answers
            .iter()
            .map(|answer| answer.percent.max(0.0))
            .sum()
    }

    /// Returns the chosen answers, or the first answer that fits what was typed.
    pub(super) fn matching(&self, response: &Response) -> Vec<&Answer> {
        if self.kind.has_choices() {
            return response
                .chosen
                .iter()
                .filter_map(|&index| self.answers.get(index))
                .collect();
        }
        if response.is_empty() {
            return Vec::new();
        }

        let fits = |answer: &&Answer| match self.kind {
            QuestionKind::Numeric => fits_number(&answer.text, &response.typed),
            _ => fits_pattern(&answer.text, &response.typed),
        };
        Vec::from_iter(self.answers.iter().find(fits))
    }

    /// Lists the typed answers that earn the whole point, as plain text.
    pub(super) fn accepted(&self) -> Vec<String> {
        let right = self.answers.iter().filter(|answer| answer.percent == 100.0);
        match self.kind {
            QuestionKind::Numeric => right.map(|answer| describe_range(&answer.text)).collect(),
            QuestionKind::ShortAnswer => right
                .map(|answer| literal_parts(&answer.text).join("…"))
                .collect(),
            _ => Vec::new(),
        }
    }
}

fn fits_number(range: &str, typed: &str) -> bool {
    match (read_range(range), read_number(typed)) {
        (Ok(range), Ok(number)) => range.contains(&number),
        _ => range == ANYTHING,
    }
}

/// Takes out the differences that do not count: letter case, spacing, and the curly quotes that
/// phones type.
pub(super) fn normalized(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    words
        .join(" ")
        .to_lowercase()
        .replace(['‘', '’'], "'")
        .replace(['“', '”'], "\"")
}

/// Splits a pattern at each `*`. A `\*` is a star itself.
fn literal_parts(pattern: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for part in pattern.split('*') {
        match parts.last_mut() {
            Some(last) if last.ends_with('\\') => {
                last.pop();
                last.push('*');
                last.push_str(part);
            }
            _ => parts.push(part.to_owned()),
        }
    }
    parts
}

fn fits_pattern(pattern: &str, typed: &str) -> bool {
    let typed = normalized(typed);
    let parts = literal_parts(&normalized(pattern));
    let [first, middle @ .., last] = parts.as_slice() else {
        return parts == [typed];
    };

    let between = typed
        .strip_prefix(first.as_str())
        .and_then(|rest| rest.strip_suffix(last.as_str()));
    between
        .and_then(|between| {
            middle.iter().try_fold(between, |rest, part| {
                Some(rest.split_once(part.as_str())?.1)
            })
        })
        .is_some()
}
