//! Reads what is between a question's braces, which also decides the kind of the question.

use skep_model::Invalid;

use super::fault;
use super::formats::Format;
use super::symbols::{Symbol, split_off, split_once, strip_prefix, text_of, trim_start};
use crate::quiz::marking::ANYTHING;
use crate::quiz::numbers::{read_number, read_range};
use crate::quiz::{Answer, Question, QuestionKind};

const MAX_ANSWERS: usize = 50;

/// One answer as it is written: `=%weight%text#feedback`.
struct Entry<'a> {
    line: u32,
    /// It begins with `~`, and not with `=`.
    has_tilde: bool,
    starts_line: bool,
    weight: Option<f64>,
    text: &'a [Symbol],
    feedback: &'a [Symbol],
}

/// Fills in the question's kind and its answers. `line` is that of the opening brace.
pub(super) fn read(
    question: &mut Question,
    key: &[Symbol],
    format: Format,
    line: u32,
) -> Result<(), Invalid> {
    let start = text_of(split_off(key, "#").0);
    if let Some(lacking) = lacking_kind(key, &start) {
        return Err(unsupported(lacking, line));
    }
    if let Some(is_true) = truth(&start) {
        question.kind = QuestionKind::TrueFalse;
        question.answers = true_and_false(is_true, split_off(key, "#").1, format);
        return Ok(());
    }

    let numbers = strip_prefix(trim_start(key), "#");
    let entries = entries(numbers.unwrap_or(key))?;
    question.kind = match numbers {
        Some(_) => QuestionKind::Numeric,
        None => kind_of(&entries, line)?,
    };
    if question.kind.has_choices() {
        refuse_stray_equals_sign(&entries)?;
    }

    for entry in &entries {
        let answer = entry.answer(question.kind, format)?;
        if question.kind.has_choices()
            && question
                .answers
                .iter()
                .any(|other| other.text == answer.text)
        {
            return Err(fault(entry.line, "This choice is there twice."));
        }
        question.answers.push(answer);
    }
    check_weights(question).map_err(|cause| fault(line, cause))
}

fn lacking_kind(key: &[Symbol], start: &str) -> Option<&'static str> {
    // An embedded answer begins like `1:MULTICHOICE:`.
    let is_embedded = match start.splitn(3, ':').collect::<Vec<_>>()[..] {
        [weight, kind, _] => {
            weight.bytes().all(|byte| byte.is_ascii_digit())
                && kind.len() > 1
                && kind
                    .bytes()
                    .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        }
        _ => false,
    };
    if text_of(key).is_empty() {
        Some("an essay")
    } else {
        is_embedded.then_some("an embedded-answer (Cloze)")
    }
}

fn unsupported(kind: &str, line: u32) -> Invalid {
    fault(
        line,
        format!(
            "This is {kind} question, which Skep does not have. Take it out, or make it a choice, \
         true or false, numeric or short-answer question."
        ),
    )
}

fn truth(word: &str) -> Option<bool> {
    match word.to_uppercase().as_str() {
        "T" | "TRUE" => Some(true),
        "F" | "FALSE" => Some(false),
        _ => None,
    }
}

/// GIFT gives the feedback for a wrong answer first, and then that for a right one.
fn true_and_false(is_true: bool, feedback: &[Symbol], format: Format) -> Vec<Answer> {
    let (if_wrong, if_right) = split_off(feedback, "#");
    let answer = |text: &str, is_right: bool| Answer {
        text: text.to_owned(),
        percent: if is_right { 100.0 } else { 0.0 },
        feedback: format.read(if is_right { if_right } else { if_wrong }),
    };
    vec![answer("True", is_true), answer("False", !is_true)]
}

/// Splits the answers at each `=` and `~`. The first answer needs neither.
fn entries(key: &[Symbol]) -> Result<Vec<Entry<'_>>, Invalid> {
    let mut entries = Vec::new();
    let mut starts_line = false;
    for written in key.chunk_by(|_, next| !next.is('=') && !next.is('~')) {
        if let Some(first) = trim_start(written).first() {
            if entries.len() == MAX_ANSWERS {
                return Err(fault(
                    first.line,
                    format!("A question may have {MAX_ANSWERS} answers."),
                ));
            }
            entries.push(Entry::read(trim_start(written), starts_line)?);
        }
        starts_line = written.last().is_some_and(|last| last.is('\n'));
    }
    Ok(entries)
}

fn kind_of(entries: &[Entry], line: u32) -> Result<QuestionKind, Invalid> {
    let is_pair = |entry: &Entry| entry.weight.is_none() && split_once(entry.text, "->").is_some();
    let tildes = entries.iter().filter(|entry| entry.has_tilde).count();
    match (tildes, entries.len()) {
        (0, 2..) if entries.iter().all(is_pair) => Err(unsupported("a matching", line)),
        (0, _) => Ok(QuestionKind::ShortAnswer),
        (_, 1) => Err(fault(line, "A question with choices needs at least two.")),
        (tildes, all) if tildes == all => Ok(QuestionKind::MultipleChoice),
        _ => Ok(QuestionKind::SingleChoice),
    }
}

/// Moodle would silently read the choice `~x = 5` as a wrong `x` and a right `5`.
fn refuse_stray_equals_sign(entries: &[Entry]) -> Result<(), Invalid> {
    let has_one_on_each_line = entries.iter().filter(|entry| entry.starts_line).count() > 1;
    let has_several_right = entries.iter().filter(|entry| !entry.has_tilde).count() > 1;
    let stray = entries
        .iter()
        .skip(1)
        .find(|entry| !entry.has_tilde && !entry.starts_line);
    match stray {
        Some(entry) if has_one_on_each_line || has_several_right => Err(fault(
            entry.line,
            "An \"=\" in the middle of this line would begin another right choice. If it is part \
             of the text, write \\=. If not, put each choice on a line of its own.",
        )),
        _ => Ok(()),
    }
}

fn check_weights(question: &Question) -> Result<(), String> {
    let sum = question.sum_of_rewards();
    let has_right_answer = question
        .answers
        .iter()
        .any(|answer| answer.percent == 100.0);
    match question.kind {
        _ if sum == 0.0 => Err("No answer is right. Begin the right one with \"=\".".into()),
        QuestionKind::MultipleChoice if (sum - 100.0).abs() > 1.0 => Err(format!(
            "The weights of the right choices add up to {sum}%, and must make 100%."
        )),
        QuestionKind::MultipleChoice => Ok(()),
        _ if has_right_answer => Ok(()),
        _ => {
            Err("No answer earns the whole point. Give one no weight, or the weight %100%.".into())
        }
    }
}

impl<'a> Entry<'a> {
    fn read(written: &'a [Symbol], starts_line: bool) -> Result<Self, Invalid> {
        let line = written[0].line;
        let has_tilde = written[0].is('~');
        let has_sign = has_tilde || written[0].is('=');
        let (mut text, feedback) = split_off(trim_start(&written[usize::from(has_sign)..]), "#");

        let mut weight = None;
        if let Some((number, rest)) = strip_prefix(text, "%").and_then(|rest| split_once(rest, "%"))
            && let Ok(percent) = read_number(&text_of(number).replace(',', "."))
        {
            if percent.abs() > 100.0 {
                return Err(fault(
                    line,
                    format!("The weight {percent}% is not from -100% to 100%."),
                ));
            }
            weight = Some(percent);
            text = rest;
        }
        Ok(Self {
            line,
            has_tilde,
            starts_line,
            weight,
            text,
            feedback,
        })
    }

    fn answer(&self, kind: QuestionKind, format: Format) -> Result<Answer, Invalid> {
        let mut text = if kind.has_choices() {
            format.read(self.text)
        } else {
            text_of(self.text)
        };
        if kind == QuestionKind::Numeric {
            // Moodle writes the feedback for all other numbers as `~#feedback`.
            if self.has_tilde && text.is_empty() {
                text = ANYTHING.to_owned();
            }
            if text != ANYTHING {
                read_range(&text).map_err(|cause| fault(self.line, cause))?;
            }
        }
        if text.is_empty() {
            return Err(fault(
                self.line,
                "An answer is empty. If \"=\", \"~\" or \"#\" is part of its text, put a \
                 backslash before it.",
            ));
        }

        let unweighted = if self.has_tilde { 0.0 } else { 100.0 };
        Ok(Answer {
            text,
            percent: self.weight.unwrap_or(unweighted),
            feedback: format.read(self.feedback),
        })
    }
}
