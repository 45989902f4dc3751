//! One job can wait for another to start, succeed, fail or end.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, JobId, JobState};

/// What must become of the job that is waited for.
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
    /// That job has started.
    After,
    /// That job has succeeded.
    AfterOk,
    /// That job has failed or been cancelled.
    AfterNotOk,
    /// That job has ended in any way.
    AfterAny,
}

impl Condition {
    /// Returns whether a job in this state meets the condition, or `None` while that is still open.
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

    /// Returns the verb for a sentence such as "It waits for job 12 to succeed".
    pub fn verb(self) -> &'static str {
        match self {
            Self::After => "start",
            Self::AfterOk => "succeed",
            Self::AfterNotOk => "fail",
            Self::AfterAny => "end",
        }
    }
}

/// An earlier job that a job waits for.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    pub condition: Condition,
    pub job: JobId,
    /// If `job` is an array, this names the one member that is waited for.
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
    let mut dependencies = Vec::new();
    for item in text
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        let (word, ids) = item.split_once(':').unwrap_or(("afterany", item));
        // Torque has separate words for arrays, such as afterokarray.
        let word = word.replace("afterstartarray", "after");
        let condition = word
            .trim_end_matches("array")
            .parse()
            .map_err(|_| unreadable())?;
        for id in ids.split(':') {
            dependencies.push(parse_awaited(condition, id).ok_or_else(unreadable)?);
        }
    }
    Ok(dependencies)
}

/// Reads one id, such as `12`, `12.server`, `12[]`, `12[3]` or `12_3`.
fn parse_awaited(condition: Condition, id: &str) -> Option<Dependency> {
    // Slurm's "?" means that any one dependency is enough, which Skep does not offer.
    if id.contains('?') {
        return None;
    }
    let without_server = id.split(['.', '@']).next()?;
    let number = without_server.trim_end_matches("[]");
    let (job, index) = match number.trim_end_matches(']').split_once(['[', '_']) {
        Some((job, index)) => (job, Some(index.parse().ok()?)),
        None => (number, None),
    };
    Some(Dependency {
        condition,
        job: job.parse().ok()?,
        index,
    })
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
