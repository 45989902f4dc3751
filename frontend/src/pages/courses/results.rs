//! The results of a hand-in's checks. Its own page and the editor both show them, live.

use askama::Template;
use axum::extract::State;
use skep_api::Upgrade;
use skep_courses::rest::{HandIn, HandInKind, HandInState};
use skep_courses::{Difference, Failure};
use skep_engine::{Engine, Error};
use skep_model::{SourceMark, User};
use skep_protocol::transfer::Wanted;

use super::wording;
use crate::pages::jobs::finding::WaitGraph;
use crate::web::extract::Path;
use crate::web::live::{Fragment, RenderOn, push};
use crate::web::marks::{MarkWithLine, with_lines};
use crate::web::page::Result;
use crate::web::session::Visitor;

/// Returns the marks of the build and of every check. Several checks may fail at the same line,
/// which is then marked once.
pub(super) fn marks_of(hand_in: &HandIn) -> Vec<SourceMark> {
    let of_build = hand_in
        .build_failure
        .iter()
        .flat_map(|failure| &failure.marks);
    let failures = hand_in
        .checks
        .iter()
        .filter_map(|check| check.failure.as_ref());
    let mut marks: Vec<SourceMark> = of_build.cloned().collect();
    for mark in failures.flat_map(|failure| &failure.marks) {
        if !marks.iter().any(|known| is_same_line(known, mark)) {
            marks.push(mark.clone());
        }
    }
    marks
}

fn is_same_line(first: &SourceMark, second: &SourceMark) -> bool {
    first.file == second.file && first.line == second.line
}

#[derive(Template)]
#[template(path = "courses/results.html")]
pub(super) struct Results {
    pub hand_in: HandIn,
    marks: Vec<MarkWithLine>,
}

impl Results {
    pub async fn load(engine: &Engine, user: &User, id: i64) -> skep_engine::Result<Self> {
        let hand_ins = &engine.courses.hand_ins;
        let hand_in = hand_ins.get(user, id).await?;
        let open =
            |path: String| async move { hand_ins.file(user, id, &path, &Wanted::default()).await };
        let marks = with_lines(marks_of(&hand_in), open).await;
        Ok(Self { hand_in, marks })
    }

    pub fn is_grading(&self) -> bool {
        self.hand_in.state == HandInState::Grading
    }

    fn marks_as_json(&self) -> String {
        serde_json::to_string(&self.marks).unwrap_or_default()
    }

    fn line_of(&self, mark: &SourceMark) -> Option<&str> {
        let found = self
            .marks
            .iter()
            .find(|known| is_same_line(&known.mark, mark))?;
        Some(found.text.as_deref()?.trim())
    }

    /// Returns the address of the mark's line on the hand-in's page.
    fn url_of(&self, mark: &SourceMark) -> String {
        let files = &self.hand_in.files;
        let file = files
            .iter()
            .position(|path| path.as_str() == mark.file)
            .unwrap_or(0);
        format!("/hand-ins/{}#line-{file}-{}", self.hand_in.id, mark.line)
    }

    fn verdict(&self) -> String {
        let HandIn { checks, kind, .. } = &self.hand_in;
        let passed = checks.iter().filter(|check| check.passed).count();
        let noun = match kind {
            HandInKind::Check => "visible check",
            HandInKind::HandIn => "check",
        };
        let all = skep_model::words::count(checks.len() as u64, noun);
        format!("Passed {passed} of {all}.")
    }

    fn tone(&self) -> &'static str {
        let checks = &self.hand_in.checks;
        if self.hand_in.build_failure.is_none() && checks.iter().all(|check| check.passed) {
            "succeeded"
        } else if checks.iter().any(|check| check.points > 0.0) {
            "cautioned"
        } else {
            "failed"
        }
    }

    /// Only the first failure is open at first, since the later ones often have the same cause.
    fn is_first_failure(&self, name: &str) -> bool {
        let first = self
            .hand_in
            .checks
            .iter()
            .find(|check| check.failure.is_some());
        first.is_some_and(|check| check.name == name)
    }
}

/// Returns the command's arguments as they would be typed into the editor.
fn arguments(failure: &Failure) -> String {
    shlex::try_join(failure.args.iter().map(String::as_str)).unwrap_or_default()
}

/// Several ranks may wait at the same line, which is then listed once.
fn distinct_lines(marks: &[SourceMark]) -> Vec<&SourceMark> {
    let mut distinct: Vec<&SourceMark> = Vec::new();
    for mark in marks {
        if !distinct.iter().any(|known| is_same_line(known, mark)) {
            distinct.push(mark);
        }
    }
    distinct
}

/// A line, split around the part in which it differs from the other one.
struct SplitLine<'a> {
    before: &'a str,
    different: &'a str,
    after: &'a str,
}

/// `line` is either of the difference's two lines.
fn split_line<'a>(line: &'a str, difference: &Difference) -> SplitLine<'a> {
    let expected = difference.expected.as_deref().unwrap_or_default();
    let actual = difference.actual.as_deref().unwrap_or_default();
    let start = shared_bytes(expected.chars(), actual.chars());
    let end = shared_bytes(
        expected[start..].chars().rev(),
        actual[start..].chars().rev(),
    );

    let (before, rest) = line.split_at(start);
    let (different, after) = rest.split_at(rest.len() - end);
    SplitLine {
        before,
        different,
        after,
    }
}

fn shared_bytes(first: impl Iterator<Item = char>, second: impl Iterator<Item = char>) -> usize {
    first
        .zip(second)
        .take_while(|(one, other)| one == other)
        .map(|(character, _)| character.len_utf8())
        .sum()
}

pub(super) fn parse_id(text: &str) -> Result<i64> {
    text.parse()
        .map_err(|_| Error::NotFound(format!("hand-in \"{text}\"")).into())
}

pub(super) async fn live(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(id): Path<String>,
    upgrade: Upgrade,
) -> Result {
    let id = engine
        .courses
        .hand_ins
        .get(&visitor.user, parse_id(&id)?)
        .await?
        .id;
    let changes = engine.courses.hand_ins.watch();
    let render = move || {
        let engine = engine.clone();
        let user = visitor.user.clone();
        async move {
            let results = Results::load(&engine, &user, id).await.ok()?;
            Some(Fragment::new(&results).with_running_clock(results.is_grading()))
        }
    };
    // The signals carry no value, so only the clock renders this again. Before a deadline, every
    // student's page would otherwise be rendered for each of the others' hand-ins.
    Ok(push(upgrade, changes, RenderOn::NewValue, render))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_part_of_a_line_that_differs_is_marked() {
        for (expected, actual, marked) in [
            ("π = 3.14 in all", "π = 4 in all", ["3.1", ""]),
            ("é", "è", ["é", "è"]),
            ("1 1", "1 1 1", ["", " 1"]),
        ] {
            let difference = Difference {
                rank: None,
                line: Some(1),
                expected: Some(expected.into()),
                actual: Some(actual.into()),
            };
            assert_eq!(
                [expected, actual].map(|line| split_line(line, &difference).different),
                marked
            );
        }
    }
}
