//! Compares a run's output with the expected output, and finds the first line that differs.
//!
//! White space at the end of a line, and blank lines at the end of the output, never matter.

use std::collections::BTreeSet;

use super::Output;
use super::any_order::unpaired;
use super::excerpts::around;
use super::numbers::{NumericLine, lines_match};
use crate::assignment::Order;
use crate::{Check, Difference};

pub(super) struct Mismatch {
    /// The rest of a sentence that begins `With 4 ranks, `.
    pub cause: String,
    pub difference: Difference,
}

/// A line of the program's output and a line of the expected output. Either may be missing.
struct LinePair<'a> {
    /// The number of the line in the program's output.
    number: Option<usize>,
    actual: Option<&'a str>,
    expected: Option<&'a str>,
}

pub(super) fn compare(check: &Check, actual: &Output, expected: &Output) -> Option<Mismatch> {
    if check.order == Order::ByRank {
        let ranks: BTreeSet<u32> = actual.0.keys().chain(expected.0.keys()).copied().collect();
        return ranks.into_iter().find_map(|rank| {
            let [actual, expected] =
                [actual, expected].map(|output| output.0.get(&rank).map_or("", String::as_str));
            compare_texts(check, Some(rank), actual, expected)
        });
    }
    compare_texts(check, None, &actual.joined(), &expected.joined())
}

fn compare_texts(
    check: &Check,
    rank: Option<u32>,
    actual: &str,
    expected: &str,
) -> Option<Mismatch> {
    let pair = match check.order {
        Order::Any => first_unpaired(actual, expected, check.tolerance),
        Order::Exact | Order::ByRank => first_unequal(actual, expected, check.tolerance),
    }?;

    let subject = match (rank, &check.output_file) {
        (Some(rank), _) => format!("rank {rank}'s output"),
        (None, Some(path)) => path.to_string(),
        (None, None) => "the output".into(),
    };
    let mut cause = match (pair.number, pair.actual, pair.expected) {
        _ if actual.trim().is_empty() => format!("{subject} is empty."),
        (None, ..) => format!("an expected line is missing from {subject}."),
        (Some(line), None, _) => {
            format!("{subject} ends before line {line}, and more was expected.")
        }
        (Some(line), _, None) => format!("line {line} of {subject} is one too many."),
        (Some(line), ..) if check.order == Order::Any => {
            format!("line {line} of {subject} is not expected, and an expected line is missing.")
        }
        (Some(line), ..) => format!("line {line} of {subject} differs."),
    };

    if check.order != Order::Any && first_unpaired(actual, expected, check.tolerance).is_none() {
        cause += " The right lines are there, but not in the expected places.";
    } else if let Some((actual, expected)) = pair.actual.zip(pair.expected) {
        cause += &hint(actual, expected, check.tolerance);
    }
    Some(Mismatch {
        cause,
        difference: pair.difference(rank),
    })
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_end().lines().map(str::trim_end)
}

fn first_unequal<'a>(
    actual: &'a str,
    expected: &'a str,
    tolerance: Option<f64>,
) -> Option<LinePair<'a>> {
    let mut actual_lines = lines(actual);
    let mut expected_lines = lines(expected);
    for number in 1.. {
        match (actual_lines.next(), expected_lines.next()) {
            (None, None) => break,
            (Some(actual), Some(expected)) if lines_match(actual, expected, tolerance) => {}
            (actual, expected) => {
                return Some(LinePair {
                    number: Some(number),
                    actual,
                    expected,
                });
            }
        }
    }
    None
}

/// Blank lines are left out, since in another order they could be at the end.
fn first_unpaired<'a>(
    actual: &'a str,
    expected: &'a str,
    tolerance: Option<f64>,
) -> Option<LinePair<'a>> {
    /// A program that prints this many lines too many must not fill the server's memory with them.
    const MAX_SURPLUS_LINES: usize = 10_000;

    let expected: Vec<&str> = lines(expected).filter(|line| !line.is_empty()).collect();
    let max_lines = expected.len() + MAX_SURPLUS_LINES;
    let numbered = (1..)
        .zip(lines(actual))
        .filter(|(_, line)| !line.is_empty());
    let (numbers, actual): (Vec<usize>, Vec<&str>) = numbered.take(max_lines).unzip();

    let mut found = unpaired(&actual, &expected, tolerance)?;
    if actual.len() == max_lines {
        // A line that seems to be missing may be among those that were not read.
        found.expected = None;
    }
    Some(LinePair {
        number: found.actual.map(|index| numbers[index]),
        actual: found.actual.map(|index| actual[index]),
        expected: found.expected.map(|index| expected[index]),
    })
}

/// Returns a sentence on a difference that is hard to see, or else nothing.
fn hint(actual: &str, expected: &str, tolerance: Option<f64>) -> String {
    let without_blanks = |line: &str| line.replace(char::is_whitespace, "");
    if without_blanks(actual) == without_blanks(expected) {
        return " Only the spaces differ.".into();
    }
    if actual.eq_ignore_ascii_case(expected) {
        return " Only capital and small letters differ.".into();
    }
    match tolerance {
        Some(tolerance)
            if NumericLine::parse(actual).wording == NumericLine::parse(expected).wording =>
        {
            format!(" A number is off by more than {tolerance:?}.")
        }
        None if lines_match(actual, expected, Some(0.0)) => {
            " The numbers are right, but written in another format.".into()
        }
        _ => String::new(),
    }
}

impl LinePair<'_> {
    fn difference(&self, rank: Option<u32>) -> Difference {
        let [actual, expected] =
            [self.actual, self.expected].map(|line| line.unwrap_or_default().bytes());
        let place = actual
            .zip(expected)
            .take_while(|(actual, expected)| actual == expected)
            .count();
        Difference {
            rank,
            line: self.number.map(|number| number as u32),
            expected: self.expected.map(|line| around(line, place)),
            actual: self.actual.map(|line| around(line, place)),
        }
    }
}
