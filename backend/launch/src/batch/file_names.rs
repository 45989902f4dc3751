//! Slurm's patterns for the names of input and output files, such as `%j` and `%4t`.

use serde::{Deserialize, Serialize};
use skep_model::{GroupMember, JobId};

/// In a job that is no member of an array, `%a` stands for this number.
const NO_INDEX: u64 = 4_294_967_294;
const MAX_WIDTH: usize = 10;

/// The names and numbers that identify a job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JobNames {
    pub id: JobId,
    pub name: String,
    pub owner: String,
    pub member: Option<GroupMember>,
}

/// The numbers that identify one task of an `srun` step.
#[derive(Clone, Copy)]
pub(crate) struct TaskNumbers {
    pub step: u32,
    /// The node's number within the step.
    pub node: u32,
    pub task: u32,
}

/// The values that the letters of a pattern stand for.
pub(crate) struct PatternValues<'a> {
    pub job: &'a JobNames,
    pub node: &'a str,
    /// This is `None` for the script itself.
    pub task: Option<TaskNumbers>,
}

impl PatternValues<'_> {
    pub fn fill(&self, pattern: &str) -> String {
        substitute(pattern, |letter, width| self.value(letter, width))
    }

    fn value(&self, letter: char, width: usize) -> Option<String> {
        let job = self.job;
        let padded = |number: &dyn std::fmt::Display| format!("{number:0>width$}");
        let index = job.member.map_or(NO_INDEX, |member| member.index.into());

        Some(match (letter, self.task) {
            ('J', Some(task)) => format!("{}.{}", padded(&job.id.0), task.step),
            ('j' | 'J', _) => padded(&job.id.0),
            ('A', _) => padded(&job.member.map_or(job.id, |member| member.array).0),
            ('a', _) => padded(&index),
            ('b', _) => padded(&(index % 10)),
            ('s', Some(task)) => padded(&task.step),
            ('s', None) => "batch".into(),
            ('n', task) => padded(&task.map_or(0, |task| task.node)),
            ('t', task) => padded(&task.map_or(0, |task| task.task)),
            ('x', _) => job.name.replace('/', "_"),
            ('u', _) => job.owner.clone(),
            ('N', _) => self.node.to_owned(),
            ('%', _) => "%".into(),
            _ => return None,
        })
    }
}

/// Returns whether the pattern names a file for each task or for each node.
pub(crate) fn differs_by_task(pattern: &str) -> bool {
    let mut differs = false;
    substitute(pattern, |letter, _| {
        differs |= matches!(letter, 't' | 'n' | 'N');
        Some(String::new())
    });
    differs
}

/// Replaces each `%` and its letter. `value` is given the letter and the width before it. A letter
/// for which it returns `None` stays as it is.
fn substitute(pattern: &str, mut value: impl FnMut(char, usize) -> Option<String>) -> String {
    // A backslash anywhere turns the patterns off.
    if pattern.contains('\\') {
        return pattern.replace('\\', "");
    }

    let mut name = String::new();
    let mut rest = pattern;
    while let Some((plain, after)) = rest.split_once('%') {
        name += plain;
        let from_letter = after.trim_start_matches(|character: char| character.is_ascii_digit());
        let digits = &after[..after.len() - from_letter.len()];
        let width = digits.parse().unwrap_or(0).min(MAX_WIDTH);

        let mut letters = from_letter.chars();
        match letters.next().and_then(|letter| value(letter, width)) {
            Some(value) => {
                name += &value;
                rest = letters.as_str();
            }
            None => {
                name.push('%');
                rest = after;
            }
        }
    }
    name + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_filled_in_as_slurm_fills_them() {
        let job = JobNames {
            id: JobId(42),
            name: "a/b".into(),
            owner: "ada".into(),
            member: None,
        };
        let mut values = PatternValues {
            job: &job,
            node: "bee",
            task: None,
        };
        assert_eq!(
            values.fill("out/%x-%4j.%N.%u.100%%.%é%"),
            "out/a_b-0042.bee.ada.100%.%é%"
        );

        values.task = Some(TaskNumbers {
            step: 3,
            node: 1,
            task: 7,
        });
        assert_eq!(values.fill("%J-%s-%n-%2t"), "42.3-3-1-07");
        assert_eq!(values.fill("a\\%t"), "a%t");
    }

    #[test]
    fn an_escaped_percent_sign_makes_no_file_for_each_task() {
        assert!(differs_by_task("%3t.out") && !differs_by_task("100%%t.%j"));
    }
}
