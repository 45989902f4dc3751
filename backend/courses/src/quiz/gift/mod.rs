//! Reads and writes GIFT, the text format in which Moodle imports and exports questions.
//!
//! Reading has three steps. `symbols` splits the file into questions and resolves its escapes.
//! `question` and `answers` take one question apart. `formats` turns each text into Markdown, so
//! that nothing later has to know of HTML.

mod answers;
mod formats;
mod html;
mod question;
mod symbols;
mod write;

use skep_model::Invalid;

pub use write::write;

use super::{Question, QuestionKind, question_count};

pub const MAX_GIFT_BYTES: usize = 200 << 10;
const MAX_QUESTIONS: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub struct ReadQuestions {
    pub questions: Vec<Question>,
    /// Sentences on what is allowed, but may not be what the teacher meant.
    pub notes: Vec<String>,
}

fn fault(line: u32, cause: impl std::fmt::Display) -> Invalid {
    Invalid(format!("Line {line}: {cause}"))
}

/// Turns a file into text. It is UTF-8, unless a byte-order mark says that it is UTF-16.
pub fn decode(bytes: &[u8]) -> Result<String, Invalid> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = with_unix_line_ends(&text);
    let unreadable = text.find(|character| {
        character == '\0' || (is_malformed && character == char::REPLACEMENT_CHARACTER)
    });
    match unreadable {
        Some(offset) => Err(fault(
            text[..offset].matches('\n').count() as u32 + 1,
            "This is not text in UTF-8. Save the file as plain text, with the encoding UTF-8.",
        )),
        None => Ok(text),
    }
}

fn with_unix_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Reads all questions, or refuses the text with the line and the cause of its first fault.
pub fn read(text: &str) -> Result<ReadQuestions, Invalid> {
    if text.len() > MAX_GIFT_BYTES {
        return Err(Invalid(format!(
            "A quiz may have {} KiB of text. Split it into several quizzes.",
            MAX_GIFT_BYTES >> 10
        )));
    }

    // Files that were joined may have a byte-order mark in the middle.
    let text = with_unix_line_ends(text).replace('\u{feff}', "");
    let mut questions = Vec::new();
    let mut notes = Vec::new();
    for block in symbols::blocks(&text)? {
        let line = block[0].line;
        if questions.len() == MAX_QUESTIONS {
            return Err(fault(
                line,
                format!("A quiz may have {MAX_QUESTIONS} questions. Split it into several."),
            ));
        }
        let question = question::read(&block)?;
        notes.extend(doubts(&question).map(|doubt| format!("Line {line}: {doubt}")));
        questions.push(question);
    }

    if question_count(&questions) == 0 {
        return Err(Invalid(
            "There is no question. Write one like: The first rank is 0. {TRUE}".into(),
        ));
    }
    Ok(ReadQuestions { questions, notes })
}

fn doubts(question: &Question) -> impl Iterator<Item = &'static str> {
    let costs_nothing = question.answers.iter().all(|answer| answer.percent >= 0.0)
        && question.answers.iter().any(|answer| answer.percent == 0.0);
    let about_kind = match question.kind {
        QuestionKind::Description => {
            Some("This has no answers in braces, so it is shown as text between the questions.")
        }
        QuestionKind::MultipleChoice if costs_nothing => Some(
            "Ticking every choice earns the whole point. Give the wrong ones a weight such as ~%-50%.",
        ),
        _ => None,
    };
    let choices = question.answers.iter().map(|answer| &answer.text);
    let has_image = choices
        .chain([&question.text])
        .any(|text| text.contains(html::MISSING_IMAGE));
    about_kind
        .into_iter()
        .chain(has_image.then_some("An image is left out, since a GIFT file does not hold it."))
}
