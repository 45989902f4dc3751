//! Slurm's patterns for the names of input and output files, such as `%j` and `%4t`.

use serde::{Deserialize, Serialize};
use skep_model::{GroupMember, JobId};

/// What `%a` stands for in a job that is no member of an array.
const NO_INDEX: u64 = 4_294_967_294;
const MAX_WIDTH: usize = 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JobNames {
    pub id: JobId,
    pub name: String,
    pub owner: String,
    pub member: Option<GroupMember>,
}

#[derive(Clone, Copy)]
pub(crate) struct TaskNames {
    pub step: u32,
    /// The node's number within the step.
    pub node: u32,
    pub task: u32,
}

pub(crate) struct Names<'a> {
    pub job: &'a JobNames,
    pub node: &'a str,
    /// `None` for the script itself.
    pub task: Option<TaskNames>,
}

impl Names<'_> {
    pub fn fill(&self, pattern: &str) -> String {
        fill_with(pattern, |letter, width| self.value(letter, width))
    }

    fn value(&self, letter: char, width: usize) -> Option<String> {
        let job = self.job;
        let padded = |number: &dyn std::fmt::Display| format!("{number:0>width$}");
        Some(match (letter, self.task) {
            ('J', Some(task)) => format!("{}.{}", padded(&job.id.0), task.step),
            ('j' | 'J', _) => padded(&job.id.0),
            ('A', _) => padded(&job.member.map_or(job.id, |member| member.array).0),
            ('a', _) => padded(&job.member.map_or(NO_INDEX, |member| member.index.into())),
            ('b', _) => padded(&(job.member.map_or(NO_INDEX, |member| member.index.into()) % 10)),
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

/// Whether the pattern names a file for each task or for each node.
pub(crate) fn differs_by_task(pattern: &str) -> bool {
    let mut differs = false;
    fill_with(pattern, |letter, _| {
        differs |= matches!(letter, 't' | 'n' | 'N');
        Some(String::new())
    });
    differs
}

/// `value` is given a letter and the width before it. A letter that it does not know stays as it is.
fn fill_with(pattern: &str, mut value: impl FnMut(char, usize) -> Option<String>) -> String {
    // A backslash anywhere turns the patterns off.
    if pattern.contains('\\') {
        return pattern.replace('\\', "");
    }

    let mut name = String::new();
    let mut rest = pattern;
    while let Some((plain, after)) = rest.split_once('%') {
        name += plain;
        let from_letter = after.trim_start_matches(|c: char| c.is_ascii_digit());
        let width = after[..after.len() - from_letter.len()]
            .parse()
            .unwrap_or(0)
            .min(MAX_WIDTH);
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
        let mut names = Names {
            job: &job,
            node: "bee",
            task: None,
        };
        assert_eq!(
            names.fill("out/%x-%4j.%N.%u.100%%.%é%"),
            "out/a_b-0042.bee.ada.100%.%é%"
        );

        names.task = Some(TaskNames {
            step: 3,
            node: 1,
            task: 7,
        });
        assert_eq!(names.fill("%J-%s-%n-%2t"), "42.3-3-1-07");
        assert_eq!(names.fill("a\\%t"), "a%t");
    }

    #[test]
    fn an_escaped_percent_sign_makes_no_file_for_each_task() {
        assert!(differs_by_task("%3t.out") && !differs_by_task("100%%t.%j"));
    }
}
