//! What a job asks of the scheduler beyond its size: where, when, and after what.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, JobId, JobState, Name, NodeName, Timestamp, UserName};

/// Which nodes will do.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeRequirements {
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

impl NodeRequirements {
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
        write!(f, "{}:{}", self.condition, self.job)?;
        self.index.map_or(Ok(()), |index| write!(f, "_{index}"))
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

/// What decides a waiting job's turn, and changes while it waits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulingState {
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
    /// It is a member of an array, and has been held or changed by itself. So it does not stand for those
    /// members that have yet to be made.
    #[serde(
        default,
        rename = "is_steered_alone",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub was_changed_alone: bool,
    /// It was accepted before users had a quota on all that they store, and is not held to that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub predates_quota: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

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
