//! Carries a corrected answer key over to the questions of earlier attempts.
//!
//! An attempt keeps the questions that its student saw. It takes a new key only for a question that
//! is still asked in the same words, with the same choices.

use super::Question;

/// Gives each of the `earlier` questions the key and the explanation that it has in `present`.
///
/// The order of the questions and of their choices stays, since sheets refer to both by index.
pub fn revise(earlier: &mut [Question], present: &[Question]) {
    for question in earlier {
        let Some(index) = counterpart(question, present) else {
            continue;
        };
        let mut revised = present[index].clone();
        if question.kind.has_choices() {
            let earlier_place = |text: &str| {
                question
                    .answers
                    .iter()
                    .position(|answer| answer.text == text)
            };
            revised
                .answers
                .sort_by_key(|answer| earlier_place(&answer.text));
        }
        *question = revised;
    }
}

/// Finds the one question of `present` that asks the same. If several do, the title decides.
pub(super) fn counterpart(question: &Question, present: &[Question]) -> Option<usize> {
    let mut same: Vec<usize> = (0..present.len())
        .filter(|&index| asks_the_same(question, &present[index]))
        .collect();
    if same.len() > 1 {
        same.retain(|&index| present[index].title == question.title);
    }
    match same[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn asks_the_same(one: &Question, other: &Question) -> bool {
    one.kind == other.kind && one.text == other.text && sorted_choices(one) == sorted_choices(other)
}

fn sorted_choices(question: &Question) -> Vec<&str> {
    if !question.kind.has_choices() {
        return Vec::new();
    }
    let mut texts: Vec<&str> = question
        .answers
        .iter()
        .map(|answer| answer.text.as_str())
        .collect();
    texts.sort_unstable();
    texts
}
