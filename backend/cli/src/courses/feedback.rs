//! Describes a hand-in's results, so that a student can find their mistake.

use skep_courses::rest::{HandIn, HandInState};
use skep_courses::{BuildFailure, CheckResult, CheckStatus, Difference, Failure, Speed};
use skep_model::words::{count, percent, short_time};

use super::grades::{out_of, points};
use crate::jobs::findings::describe_places;
use crate::output::printable;

/// A longer input, output or standard error is cut to this many lines.
const MAX_EXCERPT_LINES: usize = 10;
const INDENT: &str = "    ";

/// Returns the results of the checks, the comments and the points. The program's own text is
/// indented and has no control characters, so it can neither steer the terminal nor pose as a result.
pub(super) fn describe(hand_in: &HandIn) -> String {
    if hand_in.state == HandInState::Grading {
        return printable(hand_in.progress.as_deref().unwrap_or("It is being graded."));
    }

    let mut lines = Vec::new();
    if let Some(failure) = &hand_in.build_failure {
        lines.extend(describe_build(failure));
    }
    for check in &hand_in.checks {
        lines.push(headline(check));
        lines.extend(indented(describe_check(check)));
    }
    for comment in &hand_in.comments {
        lines.push(format!(
            "Comment {} by {} on {}:{}",
            comment.id, comment.by, comment.file, comment.line
        ));
        lines.extend(indented([&comment.text]));
    }
    lines.push(total(hand_in));
    printable(&lines.join("\n"))
}

fn total(hand_in: &HandIn) -> String {
    let mut total = format!("Points: {}", out_of(hand_in.points, hand_in.max_points));
    if hand_in.late_penalty > 0.0 {
        total += &format!(
            ", after losing {} for being late",
            points(Some(hand_in.late_penalty))
        );
    }
    total
}

fn describe_build(failure: &BuildFailure) -> Vec<String> {
    let mut lines = vec!["The program was not built.".to_owned()];
    lines.extend(indented([&failure.message, &failure.output]));
    lines
}

fn headline(check: &CheckResult) -> String {
    let status = match check.status {
        CheckStatus::Passed => "passed",
        CheckStatus::Partial => "too slow",
        CheckStatus::Failed => "FAILED",
        CheckStatus::NotGraded => "not graded",
    };
    let hidden = if check.hidden { ", hidden" } else { "" };
    format!(
        "{status:<10}  {} ({}{hidden})",
        check.name,
        out_of(Some(check.points), check.max_points)
    )
}

fn describe_check(check: &CheckResult) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(check.note.clone());
    if let Some(failure) = &check.failure {
        lines.extend(describe_failure(failure));
    }
    lines.extend(check.speeds.iter().map(describe_speed));
    if let Some(failure) = &check.solution_failure {
        lines.push("The solution has failed:".into());
        lines.extend(indented(describe_failure(failure)));
    }
    lines
}

fn describe_speed(speed: &Speed) -> String {
    format!(
        "With {}, it took {} and the solution {}. That is {} of the solution's speed.",
        count(speed.ranks, "rank"),
        short_time(speed.seconds),
        short_time(speed.solution_seconds),
        percent(speed.share())
    )
}

fn describe_failure(failure: &Failure) -> Vec<String> {
    let mut lines = vec![failure.message.clone()];
    if let Some(difference) = &failure.difference {
        lines.extend(indented(describe_difference(difference)));
    }

    for finding in &failure.findings {
        if !failure.message.contains(&finding.message) {
            lines.push(finding.message.clone());
        }
        lines.extend(indented(describe_places(finding)));
    }
    // The marks of a finding only repeat its places.
    if failure.findings.is_empty() {
        for mark in &failure.marks {
            lines.push(format!("{}:{}: {}", mark.file, mark.line, mark.message));
        }
    }

    if !failure.args.is_empty() {
        let words = failure.args.iter().map(String::as_str);
        lines.push(format!(
            "Arguments: {}",
            shlex::try_join(words).unwrap_or_default()
        ));
    }
    lines.extend(excerpt(
        "Input:",
        failure.input.as_deref().unwrap_or_default(),
    ));
    lines.extend(excerpt("Output:", &failure.output));
    lines.extend(last_lines("Standard error:", &failure.errors));
    lines
}

fn describe_difference(difference: &Difference) -> [String; 2] {
    let expected = difference.expected.as_deref().unwrap_or("(no such line)");
    let actual = difference.actual.as_deref().unwrap_or("(no such line)");
    [
        format!("expected: {expected}"),
        format!("printed:  {actual}"),
    ]
}

/// Returns the first lines of a text under a label, or nothing if the text is blank.
fn excerpt(label: &str, text: &str) -> Vec<String> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let mut lines = vec![label.to_owned()];
    lines.extend(indented(text.lines().take(MAX_EXCERPT_LINES)));
    if text.lines().count() > MAX_EXCERPT_LINES {
        lines.push(format!("{INDENT}(--json prints more)"));
    }
    lines
}

/// Returns the last lines of a text under a label. A Python traceback names its cause at the end.
fn last_lines(label: &str, text: &str) -> Vec<String> {
    let skipped = text.lines().count().saturating_sub(MAX_EXCERPT_LINES);
    if skipped == 0 {
        return excerpt(label, text);
    }
    let mut lines = vec![label.to_owned(), format!("{INDENT}(--json prints more)")];
    lines.extend(indented(text.lines().skip(skipped)));
    lines
}

/// Indents every line of the texts.
fn indented(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut lines = Vec::new();
    for text in texts {
        lines.extend(text.as_ref().lines().map(|line| format!("{INDENT}{line}")));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::parse;

    fn failed_check(name: &str, failure: Value) -> Value {
        json!({
            "name": name, "hidden": false, "status": "failed", "passed": false, "points": 0,
            "max_points": 2, "speeds": [], "failure": failure,
        })
    }

    fn describe_with(checks: Value) -> String {
        describe(&parse(json!({
            "id": 7, "course": "mpi101", "assignment": "ring", "user": "ada", "kind": "hand_in",
            "attempt": 1, "handed_in_at": "2027-01-05T11:50:00.000Z", "state": "graded",
            "points": 0, "max_points": 2, "late_penalty": 0, "counts": true, "checks": checks,
            "files": ["ring.c"], "comments": [],
        })))
    }

    #[test]
    fn a_finding_is_shown_once_with_the_students_own_line() {
        let frame =
            json!({"function": "main", "file": "ring.c", "line": 9, "source": "MPI_Send(x)"});
        let finding = json!({
            "kind": "mpi_error", "message": "Rank 3 sent to rank 4.",
            "ranks": [{"rank": 3, "node": "bee1", "stack": {"frames": [frame]}}],
        });
        let failure = json!({
            "ranks": 4, "message": "With 4 ranks, it failed. Rank 3 sent to rank 4.",
            "args": ["a b"], "findings": [finding], "marks": [], "output": "", "errors": "",
        });

        let expected = [
            "FAILED      shift (0 of 2)",
            "    With 4 ranks, it failed. Rank 3 sent to rank 4.",
            "        in main at ring.c:9",
            "            MPI_Send(x)",
            "    Arguments: 'a b'",
            "Points: 0 of 2",
        ];
        let text = describe_with(json!([failed_check("shift", failure)]));
        assert_eq!(text, expected.join("\n"));
    }

    #[test]
    fn a_long_traceback_keeps_its_cause() {
        let errors = "File runpy\n".repeat(MAX_EXCERPT_LINES) + "ZeroDivisionError";
        let failure = json!({
            "ranks": 2, "message": "It failed.", "args": [], "findings": [], "marks": [],
            "output": "", "errors": errors,
        });

        let text = describe_with(json!([failed_check("shift", failure)]));
        assert!(text.contains("ZeroDivisionError"), "{text}");
    }

    #[test]
    fn a_programs_output_can_neither_steer_the_terminal_nor_pose_as_a_result() {
        let hostile = "\u{1b}[2J\u{9b}1A\rpassed\nPoints: 2 of 2";
        let failure = json!({
            "ranks": 2, "message": hostile, "args": [], "findings": [], "marks": [],
            "difference": {"line": 1, "expected": "1", "actual": hostile},
            "output": hostile, "errors": hostile,
        });

        let text = describe_with(json!([failed_check("shift", failure)]));
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\r']), "{text:?}");
        let results: Vec<&str> = text
            .lines()
            .filter(|line| !line.starts_with(INDENT))
            .collect();
        assert_eq!(results, ["FAILED      shift (0 of 2)", "Points: 0 of 2"]);
    }
}
