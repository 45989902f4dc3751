//! Puts the variables of several ranks side by side, in a table for each function.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use skep_model::{Finding, FrameVariables, VariableColumn, VariableRow, VariableTable};

use crate::world::World;

const MAX_TABLES: usize = 4;
const MAX_COLUMNS: usize = 8;
const MAX_TEXT_CHARS: usize = 160;
/// The watchers of all nodes together read fewer ranks than this.
const MAX_READ_RANKS: usize = 2048;

/// The variables of one launch's ranks.
pub(crate) struct LaunchVariables {
    ranks: Vec<RankVariables>,
    /// The line at which each rank waits whose variables were not read.
    unread_lines: Vec<(Option<String>, Option<u32>)>,
}

struct RankVariables {
    rank: u32,
    has_failed: bool,
    frames: Vec<FrameVariables>,
}

/// Ranks that are alike in one function.
struct Group<'a> {
    ranks: Vec<u32>,
    has_failed: bool,
    frame: &'a FrameVariables,
}

impl LaunchVariables {
    pub fn of(world: &World) -> Self {
        let mut variables = Self {
            ranks: Vec::new(),
            unread_lines: Vec::new(),
        };
        for rank in world.ranks.values() {
            let frames = &rank.snapshot.frames;
            if !frames.is_empty() && variables.ranks.len() < MAX_READ_RANKS {
                let frames = frames
                    .iter()
                    .take(FrameVariables::MAX_PER_RANK)
                    .map(tidied)
                    .collect();
                variables.ranks.push(RankVariables {
                    rank: rank.number(),
                    has_failed: rank.snapshot.has_failed,
                    frames,
                });
            } else if rank.snapshot.needs.is_some()
                && let Some(frame) = &rank.current_site().frame
            {
                variables
                    .unread_lines
                    .push((frame.file.clone(), frame.line));
            }
        }
        variables
    }

    pub fn has_failure(&self) -> bool {
        self.ranks.iter().any(|rank| rank.has_failed)
    }

    /// Returns a table for each function of the rank that the finding names, or `None` if the
    /// failure was not in this launch.
    pub fn at_failure(&self, failure: &Finding) -> Option<Vec<VariableTable>> {
        let place = failure
            .ranks
            .iter()
            .find(|place| place.stack.is_some())
            .or(failure.ranks.first())?;
        let culprit = self
            .ranks
            .iter()
            .find(|rank| rank.has_failed && rank.rank == place.rank)?;
        if !culprit.frames.iter().any(|frame| frame.line == place.line) {
            return None;
        }
        Some(self.tables(&culprit.frames, Some(culprit.rank)))
    }

    /// Returns a table for each of the innermost functions of the ranks that the finding names.
    pub fn at_deadlock(&self, deadlock: &Finding) -> Vec<VariableTable> {
        let stuck: BTreeSet<u32> = deadlock.ranks.iter().map(|place| place.rank).collect();
        let mut ranks: Vec<_> = self
            .ranks
            .iter()
            .filter(|rank| stuck.contains(&rank.rank))
            .collect();
        // The deepest stacks come first, so that a function comes before its caller.
        ranks.sort_by_key(|rank| Reverse(rank.frames.len()));
        let depths = 0..FrameVariables::MAX_PER_RANK;
        self.tables(
            depths.flat_map(|depth| ranks.iter().filter_map(move |rank| rank.frames.get(depth))),
            None,
        )
    }

    fn tables<'a>(
        &self,
        frames: impl IntoIterator<Item = &'a FrameVariables>,
        culprit: Option<u32>,
    ) -> Vec<VariableTable> {
        let mut functions: Vec<&FrameVariables> = Vec::new();
        for frame in frames {
            let is_new = !functions.iter().any(|known| is_same_function(known, frame));
            if is_new && !frame.variables.is_empty() && functions.len() < MAX_TABLES {
                functions.push(frame);
            }
        }
        functions
            .into_iter()
            .map(|function| self.table(function, culprit))
            .collect()
    }

    fn table(&self, function: &FrameVariables, culprit: Option<u32>) -> VariableTable {
        let groups = self.groups_in(function);
        let lines: BTreeSet<_> = groups.iter().map(|group| group.frame.line).collect();
        let unread = self
            .unread_lines
            .iter()
            .filter(|(file, line)| *file == function.file && lines.contains(line));
        let rank_count =
            |groups: &[Group]| groups.iter().map(|group| group.ranks.len()).sum::<usize>();
        let known_ranks = rank_count(&groups) + unread.count();

        let groups = shown_groups(groups, culprit);
        VariableTable {
            function: function.function.clone(),
            file: function.file.clone(),
            rows: rows_of(&groups),
            omitted_ranks: (known_ranks - rank_count(&groups)) as u32,
            columns: groups
                .into_iter()
                .map(|group| VariableColumn {
                    ranks: group.ranks,
                    line: group.frame.line,
                    has_failed: group.has_failed,
                })
                .collect(),
        }
    }

    fn groups_in(&self, function: &FrameVariables) -> Vec<Group<'_>> {
        let mut groups: Vec<Group> = Vec::new();
        for rank in &self.ranks {
            let Some(frame) = rank
                .frames
                .iter()
                .find(|frame| is_same_function(frame, function))
            else {
                continue;
            };
            match groups
                .iter_mut()
                .find(|group| group.has_failed == rank.has_failed && group.frame == frame)
            {
                Some(group) => group.ranks.push(rank.rank),
                None => groups.push(Group {
                    ranks: vec![rank.rank],
                    has_failed: rank.has_failed,
                    frame,
                }),
            }
        }
        groups
    }
}

fn is_same_function(frame: &FrameVariables, other: &FrameVariables) -> bool {
    frame.function == other.function && frame.file == other.file
}

/// Keeps the culprit, one group for each line, and the last ranks, since the ends of a range are
/// where mistakes are made. The first ranks fill the other columns.
fn shown_groups(groups: Vec<Group>, culprit: Option<u32>) -> Vec<Group> {
    let is_culprit = |group: &Group| culprit.is_some_and(|rank| group.ranks.contains(&rank));
    let last_position = groups.len().saturating_sub(1);
    let mut seen_lines = BTreeSet::new();
    let mut ranked: Vec<_> = groups.into_iter().enumerate().collect();
    ranked.sort_by_cached_key(|(position, group)| {
        let is_new_line = seen_lines.insert((group.frame.line, group.has_failed));
        (!is_culprit(group), !is_new_line, *position != last_position)
    });

    let mut shown: Vec<Group> = ranked
        .into_iter()
        .take(MAX_COLUMNS)
        .map(|(_, group)| group)
        .collect();
    shown.sort_by_key(|group| (!is_culprit(group), group.ranks[0]));
    shown
}

fn rows_of(groups: &[Group]) -> Vec<VariableRow> {
    let mut rows: Vec<VariableRow> = Vec::new();
    for variable in groups.iter().flat_map(|group| &group.frame.variables) {
        if rows.iter().any(|row| row.name == variable.name) {
            continue;
        }
        let value_in = |group: &Group| match group
            .frame
            .variables
            .iter()
            .find(|own| own.name == variable.name)
        {
            Some(own) => own.value.clone(),
            None => Some(String::new()),
        };
        let values: Vec<_> = groups.iter().map(value_in).collect();
        let known: BTreeSet<_> = values
            .iter()
            .flatten()
            .filter(|value| !value.is_empty())
            .collect();
        rows.push(VariableRow {
            name: variable.name.clone(),
            type_name: variable.type_name.clone(),
            differs: known.len() > 1,
            values,
        });
    }
    rows.sort_by_key(|row| {
        (
            !row.differs,
            row.values.iter().flatten().all(String::is_empty),
        )
    });
    rows.truncate(FrameVariables::MAX_VARIABLES);
    rows
}

/// Shortens a frame and makes it fit to print, since a job can forge any frame.
fn tidied(frame: &FrameVariables) -> FrameVariables {
    let mut frame = frame.clone();
    frame.variables.truncate(FrameVariables::MAX_VARIABLES);
    let mut texts = vec![&mut frame.function];
    texts.extend(&mut frame.file);
    for variable in &mut frame.variables {
        texts.extend([&mut variable.name, &mut variable.type_name]);
        texts.extend(&mut variable.value);
    }
    for text in texts {
        *text = text
            .replace(char::is_control, " ")
            .chars()
            .take(MAX_TEXT_CHARS)
            .collect();
    }
    frame
}

#[cfg(test)]
mod tests {
    use skep_model::VariableValue;

    use super::*;

    fn rank_with(rank: u32, line: u32, values: [(&str, Option<u32>); 3]) -> RankVariables {
        let variables = values.map(|(name, value)| VariableValue {
            name: name.into(),
            type_name: "int".into(),
            value: value.map(|value| value.to_string()),
        });
        let frame = FrameVariables {
            function: "main".into(),
            file: None,
            line: Some(line),
            variables: variables.into(),
        };
        RankVariables {
            rank,
            has_failed: false,
            frames: vec![frame],
        }
    }

    fn table_of(ranks: impl Iterator<Item = RankVariables>, culprit: Option<u32>) -> VariableTable {
        let launch = LaunchVariables {
            ranks: ranks.collect(),
            unread_lines: Vec::new(),
        };
        launch.table(&launch.ranks[0].frames[0], culprit)
    }

    #[test]
    fn equal_ranks_share_a_column_and_rows_that_differ_come_first() {
        let values = |rank| [("lost", None), ("size", Some(4)), ("half", Some(rank / 2))];
        let table = table_of((0..4).map(|rank| rank_with(rank, 9, values(rank))), None);

        let headings: Vec<_> = table.columns.iter().map(VariableColumn::heading).collect();
        assert_eq!(headings, ["ranks 0, 1", "ranks 2, 3"]);
        let rows: Vec<_> = table
            .rows
            .iter()
            .map(|row| (&*row.name, row.differs))
            .collect();
        assert_eq!(rows, [("half", true), ("size", false), ("lost", false)]);
    }

    #[test]
    fn of_many_ranks_the_culprit_the_odd_one_and_the_ends_are_shown() {
        let ranks = (0..1000).map(|rank| {
            let line = if rank == 400 { 20 } else { 9 };
            rank_with(
                rank,
                line,
                [("rank", Some(rank)), ("size", Some(1000)), ("lost", None)],
            )
        });
        let table = table_of(ranks, Some(777));

        let shown: Vec<_> = table.columns.iter().map(|column| column.ranks[0]).collect();
        assert_eq!(shown, [777, 0, 1, 2, 3, 4, 400, 999]);
        assert_eq!(table.omitted_ranks, 992);
    }
}
