//! Cuts what a run read and printed down to what a report can keep.

use skep_model::Finding;

use super::{Observed, Output, RunInput};
use crate::Failure;

const MAX_EXCERPT_BYTES: usize = 4000;
const MAX_FINDINGS: usize = 10;
const MAX_MARKS: usize = 50;

/// Returns a file as text, without any BOM or CRLF. Bytes that are not text become U+FFFD.
pub fn text_of(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    text.replace("\r\n", "\n")
}

/// Describes a run that did not pass. The `message` should name the number of ranks.
pub fn failure(run: &RunInput, observed: &Observed, message: String) -> Failure {
    let output = observed
        .output
        .as_ref()
        .map(Output::joined)
        .unwrap_or_default();
    Failure {
        ranks: run.ranks,
        message: start_of(&message, MAX_EXCERPT_BYTES),
        args: run.args.clone(),
        input: run
            .text
            .as_ref()
            .map(|text| start_of(text, MAX_EXCERPT_BYTES)),
        difference: None,
        findings: observed
            .findings
            .iter()
            .take(MAX_FINDINGS)
            .map(without_variables)
            .collect(),
        marks: observed.marks.iter().take(MAX_MARKS).cloned().collect(),
        output: start_of(&output, MAX_EXCERPT_BYTES),
        errors: from_byte(
            &observed.errors,
            observed.errors.len().saturating_sub(MAX_EXCERPT_BYTES),
        ),
    }
}

/// Variables may hold whatever the run has read, such as a file that its author may not see.
fn without_variables(finding: &Finding) -> Finding {
    Finding {
        variables: Vec::new(),
        ..finding.clone()
    }
}

pub(crate) fn start_of(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
}

fn from_byte(text: &str, start: usize) -> String {
    match start {
        0 => text.to_owned(),
        _ => format!("…{}", &text[text.ceil_char_boundary(start)..]),
    }
}

/// Returns the part of a line around `place`, which is where it begins to differ.
pub(super) fn around(line: &str, place: usize) -> String {
    const MAX_LINE_BYTES: usize = 300;
    const BYTES_BEFORE: usize = 60;
    let is_near_start = place + BYTES_BEFORE <= MAX_LINE_BYTES;
    let start = if is_near_start {
        0
    } else {
        place - BYTES_BEFORE
    };
    start_of(&from_byte(line, start), MAX_LINE_BYTES)
}
