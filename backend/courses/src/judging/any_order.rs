//! Pairs the lines of two outputs whose order does not matter.
//!
//! With a tolerance, one line may match several, so this is a matching in a bipartite graph. Lines
//! are first split into groups between which nothing can match. In ordinary output, sorting then
//! pairs nearly all lines of a group, and a search for augmenting paths pairs the rest.

use std::cmp::Ordering;
use std::collections::{HashMap, VecDeque};

use super::numbers::{NumericLine, are_close, is_close};

/// The search gives up after this many steps, and the lines that it has not paired count as wrong.
const MAX_SEARCH_STEPS: usize = 20_000_000;

/// The first line on each side that has no partner, as an index into that side.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Unpaired {
    pub actual: Option<usize>,
    pub expected: Option<usize>,
}

/// Returns `None` if every line has a partner.
pub(super) fn unpaired(
    actual: &[&str],
    expected: &[&str],
    tolerance: Option<f64>,
) -> Option<Unpaired> {
    let mut found = Unpaired {
        actual: first_surplus(actual, expected),
        expected: first_surplus(expected, actual),
    };
    if found != Unpaired::default()
        && let Some(tolerance) = tolerance
    {
        found = unpaired_within(tolerance, actual, expected);
    }
    (found != Unpaired::default()).then_some(found)
}

/// Returns the first of `lines` for which `others` has no equal line left.
fn first_surplus(lines: &[&str], others: &[&str]) -> Option<usize> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for line in others {
        *counts.entry(line).or_default() += 1;
    }
    for (index, line) in lines.iter().enumerate() {
        match counts.get_mut(line) {
            Some(count) if *count > 0 => *count -= 1,
            _ => return Some(index),
        }
    }
    None
}

/// The numbers of one line.
struct Row {
    is_expected: bool,
    index: usize,
    numbers: Box<[f64]>,
}

fn unpaired_within(tolerance: f64, actual: &[&str], expected: &[&str]) -> Unpaired {
    let mut by_wording: HashMap<String, Vec<Row>> = HashMap::new();
    for (is_expected, lines) in [(false, actual), (true, expected)] {
        for (index, line) in lines.iter().enumerate() {
            let line = NumericLine::parse(line);
            by_wording.entry(line.wording).or_default().push(Row {
                is_expected,
                index,
                numbers: line.numbers.into(),
            });
        }
    }

    let mut found = Unpaired::default();
    let mut steps_left = MAX_SEARCH_STEPS;
    for rows in by_wording.values_mut() {
        for group in groups(rows, tolerance) {
            let mut matching = Matching::by_sorting(group, tolerance);
            matching.augment(&mut steps_left);
            for row in matching.unpaired() {
                let first = if row.is_expected {
                    &mut found.expected
                } else {
                    &mut found.actual
                };
                *first = Some(first.map_or(row.index, |index| index.min(row.index)));
            }
        }
    }
    found
}

/// Splits rows of the same wording wherever a column has a gap that is wider than the tolerance.
fn groups(rows: &mut [Row], tolerance: f64) -> Vec<&mut [Row]> {
    let columns = rows[0].numbers.len();
    let mut finished = Vec::new();
    let mut pending = vec![(rows, 0)];
    while let Some((group, column)) = pending.pop() {
        if column == columns || group.len() <= 2 {
            finished.push(group);
            continue;
        }
        group.sort_unstable_by(|one, other| one.numbers[column].total_cmp(&other.numbers[column]));
        let parts = group.chunk_by_mut(|lower, higher| {
            let lower = lower.numbers[column];
            let higher = higher.numbers[column];
            is_close(lower, higher, tolerance) || is_close(higher, lower, tolerance)
        });
        pending.extend(parts.map(|part| (part, column + 1)));
    }
    finished
}

fn by_numbers(one: &Row, other: &Row) -> Ordering {
    let mut orders = one
        .numbers
        .iter()
        .zip(&other.numbers)
        .map(|(one, other)| one.total_cmp(other));
    orders
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}

/// The pairs within one group. Rows are named by their places in `actual` and in `expected`.
struct Matching<'a> {
    actual: &'a [Row],
    expected: &'a [Row],
    tolerance: f64,
    partner_of_actual: Vec<Option<usize>>,
    partner_of_expected: Vec<Option<usize>>,
}

impl<'a> Matching<'a> {
    /// Walks both sides in rising order. For lines with one number, no matching has more pairs.
    fn by_sorting(group: &'a mut [Row], tolerance: f64) -> Self {
        group.sort_unstable_by(|one, other| {
            let by_side = one.is_expected.cmp(&other.is_expected);
            by_side
                .then_with(|| by_numbers(one, other))
                .then(one.index.cmp(&other.index))
        });
        let (actual, expected) = group.split_at(group.partition_point(|row| !row.is_expected));
        let mut matching = Self {
            actual,
            expected,
            tolerance,
            partner_of_actual: vec![None; actual.len()],
            partner_of_expected: vec![None; expected.len()],
        };

        let mut next_actual = 0;
        let mut next_expected = 0;
        while next_actual < actual.len() && next_expected < expected.len() {
            if matching.can_pair(next_actual, next_expected) {
                matching.pair(next_actual, next_expected);
                next_actual += 1;
                next_expected += 1;
            } else if by_numbers(&actual[next_actual], &expected[next_expected]).is_lt() {
                next_actual += 1;
            } else {
                next_expected += 1;
            }
        }
        matching
    }

    fn can_pair(&self, actual: usize, expected: usize) -> bool {
        are_close(
            &self.actual[actual].numbers,
            &self.expected[expected].numbers,
            self.tolerance,
        )
    }

    /// Returns the expected row's earlier partner.
    fn pair(&mut self, actual: usize, expected: usize) -> Option<usize> {
        self.partner_of_actual[actual] = Some(expected);
        self.partner_of_expected[expected].replace(actual)
    }

    fn augment(&mut self, steps_left: &mut usize) {
        if self
            .expected
            .first()
            .is_none_or(|row| row.numbers.len() < 2)
        {
            return;
        }
        for start in 0..self.expected.len() {
            if self.partner_of_expected[start].is_none() {
                self.augment_from(start, steps_left);
            }
        }
    }

    /// Finds a partner for an expected row, if need be by giving other rows new partners.
    fn augment_from(&mut self, start: usize, steps_left: &mut usize) {
        let mut reached_from = HashMap::new();
        let mut queue = VecDeque::from([start]);
        while let Some(expected) = queue.pop_front() {
            for actual in self.candidates(expected) {
                let Some(left) = steps_left.checked_sub(self.expected[expected].numbers.len())
                else {
                    return;
                };
                *steps_left = left;
                if !self.can_pair(actual, expected) || reached_from.contains_key(&actual) {
                    continue;
                }

                reached_from.insert(actual, expected);
                if let Some(partner) = self.partner_of_actual[actual] {
                    queue.push_back(partner);
                    continue;
                }
                let mut displaced = Some(actual);
                while let Some(actual) = displaced {
                    displaced = self.pair(actual, reached_from[&actual]);
                }
                return;
            }
        }
    }

    /// Returns the actual rows whose first number is close to that of an expected row.
    fn candidates(&self, expected: usize) -> std::ops::Range<usize> {
        let wanted = self.expected[expected].numbers[0];
        let is_near = |row: &Row| is_close(row.numbers[0], wanted, self.tolerance);
        let is_below = |row: &Row| row.numbers[0].total_cmp(&wanted).is_lt();
        let start = self
            .actual
            .partition_point(|row| is_below(row) && !is_near(row));
        start
            ..self
                .actual
                .partition_point(|row| is_below(row) || is_near(row))
    }

    fn unpaired(&self) -> impl Iterator<Item = &Row> {
        let actual = self.actual.iter().zip(&self.partner_of_actual);
        let expected = self.expected.iter().zip(&self.partner_of_expected);
        actual
            .chain(expected)
            .filter(|(_, partner)| partner.is_none())
            .map(|(row, _)| row)
    }
}
