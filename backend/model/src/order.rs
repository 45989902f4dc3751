//! What a job asks of the scheduler beyond its size: where, when, after what, and how many times.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, JobId, JobState, Name, NodeName, Timestamp, UserName};

/// Which nodes will do.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Needs {
    pub queue: Name,
    /// An MPI's full name. Until a node has one for the job it is only the wish, and may be empty.
    pub mpi: String,
    /// A Python there must have mpi4py for that MPI.
    pub mpi4py: bool,
    /// `None` until a node that suits it has joined.
    pub arch: Option<String>,
    pub labels: Vec<Name>,
    /// Empty for any.
    pub hosts: Vec<NodeName>,
    pub reservation: Option<Name>,
}

impl Needs {
    pub fn of(queue: Name) -> Self {
        Self {
            queue,
            mpi: String::new(),
            mpi4py: false,
            arch: None,
            labels: Vec::new(),
            hosts: Vec::new(),
            reservation: None,
        }
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Condition {
    /// It has started.
    After,
    AfterOk,
    /// It has failed or been cancelled.
    AfterNotOk,
    AfterAny,
}

impl Condition {
    /// `None` while that is still open.
    pub fn is_met(self, state: JobState, has_started: bool) -> Option<bool> {
        match self {
            Self::After if has_started => Some(true),
            _ if !state.is_final() => None,
            Self::After => Some(false),
            Self::AfterOk => Some(state == JobState::Succeeded),
            Self::AfterNotOk => Some(state != JobState::Succeeded),
            Self::AfterAny => Some(true),
        }
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::After => "start",
            Self::AfterOk => "succeed",
            Self::AfterNotOk => "fail",
            Self::AfterAny => "end",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    pub condition: Condition,
    pub job: JobId,
    /// With an array as `job`, only this member of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
}

impl std::fmt::Display for Dependency {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.condition, self.job)
    }
}

/// Reads `afterok:12:13,afterany:9.server`, as both Torque and Slurm write it. A bare id means `afterany`.
pub fn parse_dependencies(text: &str) -> Result<Vec<Dependency>, Invalid> {
    let unreadable = || {
        Invalid(format!(
            "\"{text}\" is not a dependency that Skep has. Write after, afterok, afternotok or afterany, and ids: afterok:12:13."
        ))
    };
    let mut all = Vec::new();
    for item in text
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        let (word, ids) = item.split_once(':').unwrap_or(("afterany", item));
        let condition = word
            .replace("afterstartarray", "after")
            .trim_end_matches("array")
            .parse()
            .map_err(|_| unreadable())?;
        for id in ids.split(':') {
            let number = id
                .split(['.', '@'])
                .next()
                .unwrap_or(id)
                .trim_end_matches("[]");
            let (job, index) = number
                .trim_end_matches(']')
                .split_once(['[', '_'])
                .map_or((number, None), |(job, index)| (job, Some(index)));
            let index = index
                .map(str::parse)
                .transpose()
                .map_err(|_| unreadable())?;
            all.push(Dependency {
                condition,
                job: job
                    .parse()
                    .ok()
                    .filter(|_| !id.contains('?'))
                    .ok_or_else(unreadable)?,
                index,
            });
        }
    }
    Ok(all)
}

/// The same job many times, each with an index of its own. One job stands for them all.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Array {
    /// In rising order, and never empty.
    #[serde(with = "runs")]
    pub indices: Vec<u32>,
    /// How many may run at once.
    pub limit: Option<u32>,
    /// Only for a scaling study: its numbers of ranks, in rising order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<u32>,
}

/// An array's row is written whenever a member starts or ends, so its indices are stored in runs.
mod runs {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Run {
        One(u32),
        Many {
            first: u32,
            last: u32,
            step: std::num::NonZeroU32,
        },
    }

    pub fn serialize<S: Serializer>(mut indices: &[u32], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(std::iter::from_fn(|| {
            let first = *indices.first()?;
            let step = indices.get(1).map_or(0, |next| next.saturating_sub(first));
            let more = indices
                .windows(2)
                .take_while(|pair| pair[0].checked_add(step) == Some(pair[1]))
                .count();
            let (run, length) = match step.try_into() {
                Ok(step) if more >= 8 => (
                    Run::Many {
                        first,
                        last: indices[more],
                        step,
                    },
                    more + 1,
                ),
                _ => (Run::One(first), 1),
            };
            indices = &indices[length..];
            Some(run)
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u32>, D::Error> {
        let indices = |run| match run {
            Run::One(index) => (index..=index).step_by(1),
            Run::Many { first, last, step } => (first..=last).step_by(step.get() as usize),
        };
        Ok(Vec::deserialize(from)?
            .into_iter()
            .flat_map(indices)
            .collect())
    }
}

impl FromStr for Array {
    type Err = Invalid;

    /// Reads `1-100`, `0,6,16-32`, `0-15:4` and `1-100%5`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        const MOST: usize = 100_000;
        let read = || {
            let number = |text: &str| text.trim().parse::<u32>().ok();
            let (list, limit) = text
                .split_once('%')
                .map_or((text, None), |(list, limit)| (list, Some(limit)));
            let mut indices = Vec::new();
            for item in list.split(',') {
                let (range, step) = item.split_once(':').unwrap_or((item, "1"));
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let range =
                    Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())?;
                // Enough to be refused for its size.
                indices.extend(
                    range
                        .step_by(number(step).filter(|&step| step > 0)? as usize)
                        .take(MOST + 1 - indices.len()),
                );
            }
            if indices.len() <= MOST {
                indices.sort_unstable();
                indices.dedup();
            }
            let limit = limit.map_or(Some(None), |limit| {
                number(limit).filter(|&limit| limit > 0).map(Some)
            })?;
            Some(Self {
                indices,
                limit,
                sizes: Vec::new(),
            })
        };
        read().ok_or_else(|| {
            Invalid(format!(
                "\"{text}\" is not an array. Write it like 1-100, 0,5,10-20:2 or, for 5 at a time, 1-100%5."
            ))
        })
    }
}

/// One job's place in an array.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Member {
    /// The job that stands for the whole array.
    pub array: JobId,
    pub index: u32,
    pub count: u32,
    pub first: u32,
    pub last: u32,
}

/// How an array's jobs have fared. The rest of them wait.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Their ids begin here, and have no gaps.
    pub first: JobId,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    /// A sentence on the first that failed, or else the first that was cancelled.
    pub first_failure: Option<String>,
}

impl Tally {
    pub fn new(first: JobId) -> Self {
        Self {
            first,
            running: 0,
            succeeded: 0,
            failed: 0,
            cancelled: 0,
            first_failure: None,
        }
    }

    pub fn ended(&self) -> u32 {
        self.succeeded + self.failed + self.cancelled
    }
}

/// What decides a waiting job's turn, and changes while it waits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub held_by: Option<UserName>,
    /// An admin has put it before all others.
    pub urgent: bool,
    /// Its dependencies that are not met yet.
    pub awaiting: Vec<Dependency>,
    /// Since when nothing of its own has kept it from starting.
    pub ready_at: Timestamp,
    /// It started as the first of its owner's in its queue, from when the next one gains age.
    pub was_in_turn: bool,
    /// Lost nodes on which its last attempt may still be writing to a shared folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_on: Vec<crate::NodeName>,
    /// It waits in the queue unbuilt, since it has nowhere to build until Slurm starts it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_build_put_off: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocation: Option<Box<crate::Allocation>>,
    /// How long the attempt ran by its nodes' timers. It is set only if the server's clock disagrees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured_ms: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_are_stored_in_runs_and_read_back_from_a_plain_list_too() {
        let array: Array = "3,7,10-5000:2,5001-9000,4294967295".parse().unwrap();
        let stored = serde_json::to_string(&array).unwrap();
        assert!(stored.len() < 150, "{stored}");
        assert_eq!(serde_json::from_str::<Array>(&stored).unwrap(), array);
        let plain: Array =
            serde_json::from_str(r#"{"indices": [1, 2, 3], "limit": null}"#).unwrap();
        assert_eq!(plain.indices, [1, 2, 3]);
    }

    #[test]
    fn arrays_are_read_in_both_systems_forms() {
        assert_eq!(
            "9, 0-6:3,3%2".parse(),
            Ok(Array {
                indices: vec![0, 3, 6, 9],
                limit: Some(2),
                sizes: Vec::new()
            })
        );
        assert_eq!(
            "0-4294967295".parse::<Array>().unwrap().indices.len(),
            100_001
        );
        for text in ["", "5-1", "1-", "1-5:0", "1-5%0", "a", "-1"] {
            assert!(text.parse::<Array>().is_err(), "{text}");
        }
    }

    #[test]
    fn dependencies_are_read_in_both_systems_forms() {
        let read = |text| {
            parse_dependencies(text).map(|all| {
                all.iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(" ")
            })
        };
        assert_eq!(
            read("afterok:1.head:2,afterokarray:3[].skep,4").unwrap(),
            "afterok:1 afterok:2 afterok:3 afterany:4"
        );
        assert_eq!(
            parse_dependencies("afterok:7[2].skep:7_2").unwrap(),
            [Dependency {
                condition: Condition::AfterOk,
                job: JobId(7),
                index: Some(2)
            }; 2]
        );
        for text in [
            "singleton",
            "before:1",
            "afterok:",
            "afterok:1?afterok:2",
            "after:1+5",
            "afterok:$JOB",
        ] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
