//! Takes one question apart: `::title::[format]text {answers ####explanation} more text`.

use skep_model::Invalid;

use super::formats::Format;
use super::symbols::{Symbol, split_off, split_once, strip_prefix, text_of};
use super::{answers, fault};
use crate::quiz::programs::programs_in;
use crate::quiz::{Question, QuestionKind};

/// This stands for the answers if the text goes on after them.
const BLANK: &str = "_____";
const HOW_TO_ESCAPE: &str =
    "If it is part of the text, put a backslash before it, or put the code in backticks.";

/// The part of a question that is in braces, and the text on either side.
struct Parts<'a> {
    before: &'a [Symbol],
    /// The line of the opening brace, and what is inside. A description has neither.
    braces: Option<(u32, &'a [Symbol])>,
    after: &'a [Symbol],
}

pub(super) fn read(block: &[Symbol]) -> Result<Question, Invalid> {
    let line = block[0].line;
    let (title, body) = match strip_prefix(block, "::") {
        Some(rest) => {
            split_once(rest, "::").ok_or_else(|| fault(line, "The title has no closing \"::\"."))?
        }
        None => (&[][..], block),
    };
    let (format, body) = Format::Automatic.overridden_in(body);
    let parts = split_at_braces(body)?;

    let mut text: String = parts.before.iter().map(|symbol| symbol.character).collect();
    if !text_of(parts.after).is_empty() {
        text += BLANK;
        text.extend(parts.after.iter().map(|symbol| symbol.character));
    }
    let text = format.to_markdown(text.trim());
    if text.is_empty() {
        return Err(fault(
            line,
            "This question has no text. A blank line ends a question, so leave none inside it.",
        ));
    }
    programs_in(&text).map_err(|cause| fault(line, cause))?;

    let mut question = Question {
        title: Vec::from_iter(text_of(title).split_whitespace()).join(" "),
        text,
        kind: QuestionKind::Description,
        answers: Vec::new(),
        explanation: String::new(),
    };
    if let Some((line, inside)) = parts.braces {
        let (key, explanation) = split_off(inside, "####");
        question.explanation = format.read(explanation);
        answers::read(&mut question, key, format, line)?;
    }
    Ok(question)
}

fn split_at_braces(body: &[Symbol]) -> Result<Parts<'_>, Invalid> {
    let is_brace = |&place: &usize| body[place].is('{') || body[place].is('}');
    let braces: Vec<usize> = (0..body.len()).filter(is_brace).collect();

    for (count, &place) in braces.iter().enumerate() {
        let cause = match (count, body[place].character) {
            (0, '{') | (1, '}') => continue,
            (_, '}') => "This \"}\" closes nothing.",
            (1, _) => "This \"{\" is inside the braces of the answers.",
            _ => {
                "This is a second \"{\" in one question. A question has one set of answers, and a \
                  blank line must come before the next question."
            }
        };
        return Err(fault(body[place].line, format!("{cause} {HOW_TO_ESCAPE}")));
    }

    match braces[..] {
        [] => Ok(Parts {
            before: body,
            braces: None,
            after: &[],
        }),
        [open, close] => Ok(Parts {
            before: &body[..open],
            braces: Some((body[open].line, &body[open + 1..close])),
            after: &body[close + 1..],
        }),
        _ => Err(fault(
            body[braces[0]].line,
            "This \"{\" has no closing \"}\". A blank line ends a question, so leave none inside it.",
        )),
    }
}
