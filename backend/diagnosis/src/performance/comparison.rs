//! Compares two profiles. The program may have been edited in between, so lines are paired by their
//! text before their numbers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skep_model::{
    CallCost, ComparedCost, ComparedJob, ComparedRow, Comparison, Frame, HotSpot, Job, Profile,
};

const MAX_ROWS: usize = 40;

pub fn compare(before: (&Job, &Profile), after: (&Job, &Profile)) -> Comparison {
    let table =
        |entries_of: fn(&Profile) -> Vec<Entry>| pair_up(entries_of(before.1), entries_of(after.1));
    Comparison {
        before: compared_job(before),
        after: compared_job(after),
        totals: totals(before.1, after.1),
        lines: table(|profile| profile.computing.lines.iter().map(Entry::of_line).collect()),
        functions: table(|profile| {
            profile
                .computing
                .functions
                .iter()
                .map(Entry::of_function)
                .collect()
        }),
        calls: table(|profile| profile.calls.iter().map(Entry::of_call).collect()),
    }
}

fn compared_job((job, profile): (&Job, &Profile)) -> ComparedJob {
    ComparedJob {
        job: job.id,
        name: job.plan.name.clone(),
        ranks: profile.ranks.len() as u32,
        elapsed_ns: profile.elapsed_ns,
    }
}

fn totals(before: &Profile, after: &Profile) -> Vec<ComparedRow> {
    let row = |name: &str, time_of: fn(&Profile) -> Option<u64>| {
        let cost = |profile| {
            Some(ComparedCost {
                total_ns: time_of(profile)?,
                ..ComparedCost::default()
            })
        };
        Some(ComparedRow {
            name: name.into(),
            before: Some(cost(before)?),
            after: Some(cost(after)?),
        })
    };
    let rows = [
        row("The run, from MPI_Init on", |profile| {
            Some(profile.elapsed_ns)
        }),
        row("Before MPI_Init", |profile| {
            Some(profile.startup?.before_init_ns)
        }),
        row("Computing, on the busiest rank", |profile| {
            profile.ranks.iter().map(|rank| rank.compute_ns).max()
        }),
        row("Computing, all ranks", |profile| {
            profile
                .ranks
                .iter()
                .map(|rank| rank.compute_ns)
                .reduce(u64::saturating_add)
        }),
        row("In MPI, all ranks", |profile| {
            profile
                .ranks
                .iter()
                .map(|rank| rank.mpi_ns)
                .reduce(u64::saturating_add)
        }),
        // A profile without a start is from before Skep measured files.
        row("On files, all ranks", |profile| {
            profile.startup.and(Some(profile.computing.file_io_ns))
        }),
    ];
    rows.into_iter().flatten().collect()
}

/// A line, a function or a call of one profile.
#[derive(Default)]
struct Entry {
    name: String,
    /// Only entries of the same kind are paired. For a line, this is empty.
    kind: String,
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    cost: ComparedCost,
}

impl Entry {
    fn at(frame: Option<&Frame>, cost: ComparedCost) -> Self {
        Self {
            function: frame.and_then(|frame| frame.function.clone()),
            file: frame
                .and_then(|frame| frame.file.clone())
                .or(cost.place.clone()),
            line: frame.and_then(|frame| frame.line),
            cost: ComparedCost {
                source: frame.and_then(|frame| frame.source.clone()),
                ..cost
            },
            ..Self::default()
        }
    }

    fn of_line(spot: &HotSpot) -> Self {
        let cost = ComparedCost {
            place: spot.place(),
            total_ns: spot.total_ns,
            ..ComparedCost::default()
        };
        Self {
            name: spot.function().unwrap_or_default().into(),
            ..Self::at(spot.frame.as_ref(), cost)
        }
    }

    fn of_function(spot: &HotSpot) -> Self {
        let Self { name, file, .. } = Self::of_line(spot);
        Self {
            kind: name.clone(),
            name,
            cost: ComparedCost {
                place: file.clone(),
                total_ns: spot.total_ns,
                ..ComparedCost::default()
            },
            file,
            ..Self::default()
        }
    }

    fn of_call(call: &CallCost) -> Self {
        let cost = ComparedCost {
            place: call.place(),
            total_ns: call.total_ns,
            count: Some(call.count),
            source: None,
        };
        Self {
            name: call.call.clone(),
            kind: call.call.clone(),
            ..Self::at(call.frame.as_ref(), cost)
        }
    }

    /// Returns what the entry must have in common with another, or `None` if the rule does not
    /// apply to it.
    fn key(&self, rule: Rule) -> Option<Key<'_>> {
        let text = || Some(self.cost.source.as_ref()?.split_whitespace().collect());
        let anywhere = Key {
            kind: &self.kind,
            ..Key::default()
        };
        let in_function = Key {
            file: self.file.as_deref(),
            function: self.function.as_deref(),
            ..anywhere.clone()
        };
        Some(match rule {
            Rule::TextInFunction => Key {
                text: text()?,
                ..in_function
            },
            Rule::TextAndNumber => Key {
                text: text()?,
                line: self.line,
                ..in_function
            },
            Rule::TextAnywhere => Key {
                text: text()?,
                ..anywhere
            },
            Rule::Number => Key {
                line: self.line,
                ..in_function
            },
            Rule::KindInFunction if !self.kind.is_empty() => Key {
                function: self.function.as_deref(),
                ..anywhere
            },
            Rule::KindInFunction => return None,
        })
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    kind: &'a str,
    file: Option<&'a str>,
    function: Option<&'a str>,
    line: Option<u32>,
    text: String,
}

/// A reason to take two entries for the same thing.
#[derive(Clone, Copy)]
enum Rule {
    TextInFunction,
    /// This settles lines of which one profile lists more copies than the other.
    TextAndNumber,
    /// The line has moved to another function, or its file has another name.
    TextAnywhere,
    /// The line has been edited where it is.
    Number,
    /// A call has been both moved and edited.
    KindInFunction,
}

/// Each rule pairs what the surer ones before it have left.
const RULES: [Rule; 5] = [
    Rule::TextInFunction,
    Rule::TextAndNumber,
    Rule::TextAnywhere,
    Rule::Number,
    Rule::KindInFunction,
];

/// Returns the indices of the entries that have not been taken, by their keys.
fn groups(entries: &[Option<Entry>], rule: Rule) -> BTreeMap<Key<'_>, Vec<usize>> {
    let mut groups: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Some(key) = entry.as_ref().and_then(|entry| entry.key(rule)) {
            groups.entry(key).or_default().push(index);
        }
    }
    groups
}

/// Entries with one key are paired in the order of their lines, if both sides have equally many.
fn matches(before: &[Option<Entry>], after: &[Option<Entry>], rule: Rule) -> Vec<(usize, usize)> {
    let later_groups = groups(after, rule);
    let mut pairs = Vec::new();
    for (key, earlier) in groups(before, rule) {
        if let Some(later) = later_groups.get(&key)
            && later.len() == earlier.len()
        {
            pairs.extend(earlier.into_iter().zip(later.iter().copied()));
        }
    }
    pairs
}

fn pair_up(before: Vec<Entry>, after: Vec<Entry>) -> Vec<ComparedRow> {
    let in_order = |mut entries: Vec<Entry>| -> Vec<Option<Entry>> {
        entries.sort_by_key(|entry| (entry.file.clone(), entry.line));
        entries.into_iter().map(Some).collect()
    };
    let mut before = in_order(before);
    let mut after = in_order(after);

    let mut rows = Vec::new();
    for rule in RULES {
        for (earlier, later) in matches(&before, &after, rule) {
            rows.extend(row(before[earlier].take(), after[later].take()));
        }
    }
    rows.extend(before.into_iter().filter_map(|entry| row(entry, None)));
    rows.extend(after.into_iter().filter_map(|entry| row(None, entry)));

    rows.sort_by_key(|row| Reverse(row.change_ns().abs()));
    rows.truncate(MAX_ROWS);
    rows
}

fn row(before: Option<Entry>, after: Option<Entry>) -> Option<ComparedRow> {
    Some(ComparedRow {
        name: after.as_ref().or(before.as_ref())?.name.clone(),
        before: before.map(|entry| entry.cost),
        after: after.map(|entry| entry.cost),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(file: &str, lines: &[(u32, &str, u64)]) -> Vec<Entry> {
        let entry = |&(line, source, total_ns): &(u32, &str, u64)| {
            let frame = Frame {
                function: Some("main".into()),
                file: Some(file.into()),
                line: Some(line),
                source: Some(source.into()),
            };
            Entry::of_line(&HotSpot {
                frame: Some(frame),
                total_ns,
                ..HotSpot::default()
            })
        };
        lines.iter().map(entry).collect()
    }

    fn changes(before: Vec<Entry>, after: Vec<Entry>) -> Vec<String> {
        let describe = |row: ComparedRow| format!("{}: {}", row.place(), row.change());
        pair_up(before, after).into_iter().map(describe).collect()
    }

    #[test]
    fn moved_lines_are_paired_by_their_text_and_edited_ones_by_their_number() {
        let before = [
            (5, "sum += x;", 100),
            (7, "sum += x;", 200),
            (9, "y = pow(x, 2);", 900),
            (11, "gone();", 30),
        ];
        let after = [
            (7, "sum+=x;", 101),
            (8, "sum += x;", 202),
            (9, "y = x * x;", 100),
            (12, "fresh();", 40),
        ];
        assert_eq!(
            changes(lines("a.c", &before), lines("a.c", &after)),
            [
                "a.c:9: -800 ns",
                "a.c:12: +40 ns",
                "was a.c:11: -30 ns",
                "a.c:8, was a.c:7: +2 ns",
                "a.c:7, was a.c:5: +1 ns"
            ]
        );
    }

    #[test]
    fn a_line_is_followed_into_a_file_of_another_name() {
        let before = lines("slow.c", &[(5, "work();", 100)]);
        let after = lines("fast.c", &[(8, "work();", 100)]);
        assert_eq!(changes(before, after), ["fast.c:8, was slow.c:5: none"]);
    }
}
