//! Writes questions as GIFT that Moodle imports.
//!
//! Each text gets a line of its own, so that a backtick in one never pairs with one in another.

use super::symbols::PUNCTUATION;
use crate::quiz::marking::ANYTHING;
use crate::quiz::{Answer, Question, QuestionKind};

pub fn write(questions: &[Question]) -> String {
    let written: Vec<String> = questions
        .iter()
        .map(|question| lines_of(question).join("\n") + "\n")
        .collect();
    written.join("\n")
}

fn lines_of(question: &Question) -> Vec<String> {
    let mut lines = Vec::new();
    if !question.title.is_empty() {
        lines.push(format!("::{}::", escape(&question.title)));
    }
    lines.push(format!("[markdown]{}", escape(&question.text)));

    match question.kind {
        QuestionKind::Description => return lines,
        QuestionKind::TrueFalse => lines.extend(true_or_false(&question.answers)),
        kind => {
            lines.push(
                if kind == QuestionKind::Numeric {
                    "{#"
                } else {
                    "{"
                }
                .to_owned(),
            );
            for answer in &question.answers {
                lines.push(format!("  {}", answer_line(kind, answer)));
                if !answer.feedback.is_empty() {
                    lines.push(format!("    #{}", markdown(&answer.feedback)));
                }
            }
        }
    }
    if !question.explanation.is_empty() {
        lines.push(format!("  ####{}", markdown(&question.explanation)));
    }
    lines.push("}".to_owned());
    lines
}

fn true_or_false(answers: &[Answer]) -> Vec<String> {
    let is_true = answers[0].percent > 0.0;
    let mut lines = vec![if is_true { "{TRUE" } else { "{FALSE" }.to_owned()];
    if answers.iter().any(|answer| !answer.feedback.is_empty()) {
        let wrong = &answers[usize::from(is_true)];
        let right = &answers[usize::from(!is_true)];
        lines.extend([wrong, right].map(|answer| format!("    #{}", markdown(&answer.feedback))));
    }
    lines
}

fn answer_line(kind: QuestionKind, answer: &Answer) -> String {
    let percent = answer.percent;
    match kind {
        QuestionKind::Numeric if answer.text == ANYTHING && percent == 0.0 => "~".to_owned(),
        QuestionKind::Numeric => format!("=%{percent}%{}", answer.text),
        QuestionKind::ShortAnswer => format!("=%{percent}%{}", escape(&answer.text)),
        QuestionKind::SingleChoice if percent == 100.0 => format!("={}", markdown(&answer.text)),
        _ if percent == 0.0 => format!("~{}", markdown(&answer.text)),
        _ => format!("~%{percent}%{}", markdown(&answer.text)),
    }
}

/// Names the format again if the text's own start could be taken for a format or a weight.
fn markdown(text: &str) -> String {
    let tag = if text.starts_with(['[', '%']) {
        "[markdown]"
    } else {
        ""
    };
    format!("{tag}{}", escape(text))
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character == '\\' || character == '\n' || PUNCTUATION.contains(&character) {
            escaped.push('\\');
        }
        escaped.push(if character == '\n' { 'n' } else { character });
    }
    escaped
}
