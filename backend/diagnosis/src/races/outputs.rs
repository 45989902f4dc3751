//! Compares what the trials printed and wrote.
//!
//! A correct program's output may well follow the order of its messages: it says who answered, how
//! far it has come and how long it took, and its sums are rounded differently. So only *results*
//! are compared, and neither the order of lines nor a number's last digits count.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::ChangedResult;

/// The probe prints this line at each wildcard, once the rank has had a choice of messages.
const WILDCARD_LINE: &str = "\n\u{1e}\n";
/// Only this many lines at the end of an output are compared.
const MAX_LINES: usize = 1000;
const MAX_QUOTED_CHARS: usize = 120;
/// Two fractions are alike if they differ by less than this part of the larger.
const RELATIVE_TOLERANCE: f64 = 1e-4;
/// A residual is all rounding error, and no digit of it repeats.
const ABSOLUTE_TOLERANCE: f64 = 1e-6;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"-?\d+(\.\d*)?([eE][-+]?\d+)?"));
static NAMED_RANK: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)\b(?:rank|worker|slave|process|proc|node|peer|client|source|src|sender|from|by|p)s?[ #:=_\[(]*(\d+)\b",
    )
});
static SPEAKS_OF_TIME: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)\b(?:\w*time\w*|elapsed|took|sec\w*|wall\w*|rate|speed\w*|\w*flops|bandwidth|latency)\b|\d ?[mun]?s\b|/s\b",
    )
});
static WHOLE_DURATION: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\d+ ?(?:[mun]?s|\w*sec\w*)\b"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// Where a text comes from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// The standard output of this rank.
    Rank(u32),
    /// A text file that the trial made, by its path in the job.
    File(String),
}

pub type TrialOutput = BTreeMap<Source, String>;

struct Line<'a> {
    text: &'a str,
    /// The words of the line, without its numbers.
    pattern: String,
    numbers: Vec<Number>,
}

#[derive(Clone, Copy)]
struct Number {
    value: f64,
    is_whole: bool,
}

impl Number {
    fn is_like(self, other: Self) -> bool {
        let tolerance = if self.is_whole && other.is_whole {
            0.0
        } else {
            ABSOLUTE_TOLERANCE.max(RELATIVE_TOLERANCE * self.value.abs().max(other.value.abs()))
        };
        self.value == other.value || (self.value - other.value).abs() <= tolerance
    }
}

impl<'a> Line<'a> {
    fn parse(text: &'a str) -> Self {
        let has_times = SPEAKS_OF_TIME.is_match(text);
        let rest = WHOLE_DURATION.replace_all(text, "");
        let mut numbers = Vec::new();
        for found in NUMBER.captures_iter(&rest) {
            let is_whole = found.get(1).is_none() && found.get(2).is_none();
            if is_whole || !has_times {
                numbers.push(Number {
                    value: found[0].parse().unwrap_or_default(),
                    is_whole,
                });
            }
        }
        let pattern = NUMBER.replace_all(&rest, "").split_whitespace().collect();
        Self {
            text,
            pattern,
            numbers,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        self.pattern == other.pattern
            && self.numbers.len() == other.numbers.len()
            && self
                .numbers
                .iter()
                .zip(&other.numbers)
                .all(|(own, others)| own.is_like(*others))
    }

    fn is_in(&self, lines: &[Self]) -> bool {
        lines.iter().any(|line| self.is_like(line))
    }

    /// Which rank did what is expected to follow the order of the messages.
    fn names_another_rank(&self, source: &Source) -> bool {
        let own_rank = match source {
            Source::Rank(rank) => *rank,
            Source::File(_) => 0,
        };
        NAMED_RANK
            .captures_iter(self.text)
            .any(|found| found[1].parse() != Ok(own_rank))
    }

    fn quoted(&self) -> String {
        let printable = self
            .text
            .trim()
            .chars()
            .filter(|character| !character.is_control());
        printable.take(MAX_QUOTED_CHARS).collect()
    }
}

fn last_lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(MAX_LINES)
        .map(Line::parse)
}

/// Returns the lines that are results, the last one first.
fn results<'a>(output: &'a TrialOutput, source: &Source) -> Vec<Line<'a>> {
    let text = output.get(source).map_or("", String::as_str);
    let (progress, ending) = match text.rsplit_once(WILDCARD_LINE) {
        Some(parts) => parts,
        // A worker that is handed its tasks prints what it happened to get.
        None if matches!(source, Source::Rank(1..)) => return Vec::new(),
        None => ("", text),
    };

    let progress_patterns: BTreeSet<String> =
        last_lines(progress).map(|line| line.pattern).collect();
    last_lines(ending)
        .filter(|line| {
            !progress_patterns.contains(&line.pattern) && !line.names_another_rank(source)
        })
        .collect()
}

/// Whether two trials have the same results.
pub fn is_alike(one: &TrialOutput, other: &TrialOutput) -> bool {
    changed_result(&[one, other, one, other]).is_none()
}

/// Finds a result that each order repeats, and that the other order never gives. The outputs are
/// those of [`super::Trial::ALL`].
pub fn changed_result(outputs: &[&TrialOutput; 4]) -> Option<ChangedResult> {
    outputs[0].keys().find_map(|source| {
        let [lowest, highest, lowest_again, highest_again] =
            outputs.map(|output| results(output, source));
        let only_lowest = peculiar(&lowest, &lowest_again, [&highest, &highest_again]);
        let only_highest = peculiar(&highest, &highest_again, [&lowest, &lowest_again]);

        let one = only_lowest.first()?;
        let counterpart = only_highest.iter().find(|line| line.pattern == one.pattern);
        let other = counterpart.or(only_highest.first())?;
        Some(ChangedResult {
            source: match source {
                Source::Rank(rank) => format!("rank {rank} prints"),
                Source::File(path) => format!("{path} has"),
            },
            lowest_first: one.quoted(),
            highest_first: other.quoted(),
        })
    })
}

/// Returns those of `lines` that are in `repeat` too, and in neither of `others`.
fn peculiar<'a>(
    lines: &'a [Line<'a>],
    repeat: &[Line<'a>],
    others: [&[Line<'a>]; 2],
) -> Vec<&'a Line<'a>> {
    lines
        .iter()
        .filter(|line| line.is_in(repeat) && !others.iter().any(|other| line.is_in(other)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A `|` stands for a wildcard receive.
    fn compare(rank: u32, texts: [&str; 4]) -> Option<[String; 2]> {
        let outputs = texts.map(|text| {
            TrialOutput::from([(Source::Rank(rank), text.replace('|', WILDCARD_LINE))])
        });
        let changed = changed_result(&outputs.each_ref())?;
        Some([changed.lowest_first, changed.highest_first])
    }

    #[test]
    fn a_result_that_follows_the_order_is_quoted() {
        for [lowest, highest] in [
            ["Rank 0: total 123", "Rank 0: total 321"],
            ["values 1 2 3", "values 3 2 1"],
            ["mean 0.25", "mean 0.75"],
            [
                "result 12 after 0.20 seconds",
                "result 21 after 0.20 seconds",
            ],
            ["passed", "FAILED"],
        ] {
            let texts =
                [lowest, highest, lowest, highest].map(|line| format!("start\n||{line}\nbye\n"));
            assert_eq!(
                compare(0, texts.each_ref().map(String::as_str)),
                Some([lowest.into(), highest.into()])
            );
        }
    }

    #[test]
    fn what_a_correct_program_prints_differently_is_no_result() {
        for (rank, lowest, highest) in [
            (0, "|hello 1\n|hello 2\n", "|hello 2\n|hello 1\n"),
            (
                0,
                "|so far 1\n|so far 3\n|so far 7\n",
                "|so far 4\n|so far 6\n|so far 8\n",
            ),
            (0, "|a 1\nb 2\n", "|b 2\na 1\n"),
            (
                0,
                "|the first answer came from rank 1",
                "|the first answer came from rank 3",
            ),
            (0, "|worker 1 did 5 tasks", "|worker 1 did 2 tasks"),
            (0, "|sum 0.30000000000000004", "|sum 0.3"),
            (0, "|error 1.1e-16", "|error -2.2e-16"),
            (0, "|took 0.01", "|took 0.41"),
            (0, "|done in 12 ms", "|done in 412 ms"),
            (2, "I did 5 tasks", "I did 1 tasks"),
        ] {
            assert_eq!(
                compare(rank, [lowest, highest, lowest, highest]),
                None,
                "{lowest}"
            );
        }
    }

    #[test]
    fn a_value_that_changes_by_itself_is_no_race() {
        assert_eq!(
            compare(0, ["|seed 1", "|seed 2", "|seed 3", "|seed 4"]),
            None
        );
        assert_eq!(
            compare(0, ["|seed 1", "|seed 1", "|seed 2", "|seed 2"]),
            None
        );
    }
}
