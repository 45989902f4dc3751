//! Arrays: the same job many times, each with an index of its own.
//!
//! An array reserves an id for each of its members, and makes a member only when that could soon start.
//! Until then the member is like the array itself, so a long array that waits costs little.

use std::num::NonZeroU32;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Event, Invalid, Job, JobId, JobSpec, JobState, Outcome, Timestamp};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobGroup {
    pub indices: Indices,
    /// How many may run at once.
    pub limit: Option<u32>,
    /// Only for a scaling study: its numbers of ranks, in rising order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<u32>,
}

/// An array's indices in rising order. There is at least one. They are kept as runs with a constant step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Indices(Vec<Run>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
enum Run {
    One(u32),
    Many {
        first: u32,
        last: u32,
        step: NonZeroU32,
    },
}

impl Run {
    fn indices(self) -> std::iter::StepBy<Range<u64>> {
        let (first, last, step) = match self {
            Self::One(index) => (index, index, 1),
            Self::Many { first, last, step } => (first, last, step.get()),
        };
        (u64::from(first)..u64::from(last) + 1).step_by(step as usize)
    }

    fn count(self) -> u32 {
        self.indices().size_hint().0 as u32
    }
}

impl Indices {
    pub fn from_sorted(mut indices: &[u32]) -> Self {
        const SHORTEST_RUN: usize = 9;
        let mut runs = Vec::new();
        while let Some(&first) = indices.first() {
            let step = indices.get(1).map_or(0, |next| next.saturating_sub(first));
            let steps = indices
                .windows(2)
                .take_while(|pair| pair[0].checked_add(step) == Some(pair[1]));
            let length = steps.count() + 1;
            let run = match NonZeroU32::new(step) {
                Some(step) if length >= SHORTEST_RUN => Run::Many {
                    first,
                    last: indices[length - 1],
                    step,
                },
                _ => Run::One(first),
            };
            indices = &indices[run.count() as usize..];
            runs.push(run);
        }
        Self(runs)
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|run| run.count()).sum()
    }

    /// The index of the member at this place, counted from 0.
    pub fn at(&self, mut place: u32) -> Option<u32> {
        for run in &self.0 {
            match place.checked_sub(run.count()) {
                Some(rest) => place = rest,
                None => return run.indices().nth(place as usize).map(|index| index as u32),
            }
        }
        None
    }

    pub fn place_of(&self, index: u32) -> Option<u32> {
        let mut all = self.0.iter().flat_map(|run| run.indices());
        all.position(|other| other == u64::from(index))
            .map(|place| place as u32)
    }
}

impl FromStr for JobGroup {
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
                indices: Indices::from_sorted(&indices),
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
#[schema(as = Member)]
pub struct GroupMember {
    /// The job that stands for the whole array.
    pub array: JobId,
    pub index: u32,
    pub count: u32,
    pub first: u32,
    pub last: u32,
}

/// How an array's jobs have fared. The rest of them wait.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupProgress {
    /// Their ids begin here, and have no gaps.
    pub first: JobId,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    /// A sentence on the first that failed, or else the first that was cancelled.
    pub first_failure: Option<String>,
    /// The places of the members that have not been made, in rising order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmade: Vec<Range<u32>>,
    /// Set once those members have been cancelled. They are then never made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmade_end: Option<UnmadeEnd>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnmadeEnd {
    pub outcome: Outcome,
    pub at: Timestamp,
}

impl GroupProgress {
    pub fn new(first: JobId, members: u32) -> Self {
        let unmade = Vec::from_iter(std::iter::once(0..members));
        Self {
            first,
            running: 0,
            succeeded: 0,
            failed: 0,
            cancelled: 0,
            first_failure: None,
            unmade,
            unmade_end: None,
        }
    }

    pub fn ended(&self) -> u32 {
        self.succeeded + self.failed + self.cancelled
    }

    pub fn unmade_ids(&self) -> impl Iterator<Item = JobId> {
        let places = self.unmade.iter().cloned().flatten();
        places.map(|place| JobId(self.first.0 + i64::from(place)))
    }

    /// The place of this member, if it has not been made.
    fn unmade_place(&self, id: JobId) -> Option<u32> {
        let place = u32::try_from(id.0.checked_sub(self.first.0)?).ok()?;
        self.unmade
            .iter()
            .any(|places| places.contains(&place))
            .then_some(place)
    }

    pub fn mark_made(&mut self, id: JobId) {
        let place = (id.0 - self.first.0) as u32;
        if let Some(at) = self
            .unmade
            .iter()
            .position(|places| places.contains(&place))
        {
            let Range { start, end } = self.unmade[at];
            let rest = [start..place, place + 1..end]
                .into_iter()
                .filter(|places| !places.is_empty());
            self.unmade.splice(at..=at, rest);
        }
    }
}

impl Job {
    /// How many members of this array wait without having been made.
    pub fn unmade_waiting(&self) -> u32 {
        match &self.tally {
            Some(tally) if tally.unmade_end.is_none() => tally
                .unmade
                .iter()
                .map(|places| places.end - places.start)
                .sum(),
            _ => 0,
        }
    }

    /// How many waiting jobs it stands for that are not jobs of their own.
    pub fn waiting_count(&self) -> u32 {
        match self.tally {
            None if self.is_waiting() => self.count(),
            _ => self.unmade_waiting(),
        }
    }

    /// Whether `member` waits for the same things as this array's unmade members, and comes before them.
    pub fn is_led_by(&self, member: &Job) -> bool {
        let next_unmade = self
            .tally
            .as_ref()
            .and_then(|tally| tally.unmade_ids().next());
        member.is_waiting()
            && !member.scheduling.is_steered_alone
            && member.scheduling.lost_on.is_empty()
            && member.allocation().is_none()
            && next_unmade.is_some_and(|next| member.id < next)
    }

    /// A member of this array as it would be if it were made now. `None` if it has been made.
    pub fn unmade_member(&self, id: JobId) -> Option<Job> {
        let tally = self.tally.as_ref()?;
        let array = self.plan.array.as_ref()?;
        let place = tally.unmade_place(id)?;
        let count = array.indices.count();
        let member = GroupMember {
            array: self.id,
            index: array.indices.at(place)?,
            count,
            first: array.indices.at(0)?,
            last: array.indices.at(count - 1)?,
        };

        let mut job = Job {
            member: Some(member),
            state: if self.scheduling.held_by.is_some() {
                JobState::Held
            } else {
                JobState::Queued
            },
            scheduling: self.scheduling.clone(),
            // The runs of a scaling study differ in size.
            shape: if array.sizes.is_empty() {
                self.shape.clone()
            } else {
                None
            },
            build_attempt: self.build_attempt,
            build_reused_from: self.build_reused_from,
            files_removed_at: self.files_removed_at,
            ..Job::new(
                id,
                (self.owner, self.owner_name.clone()),
                JobSpec::default(),
                self.plan.of_member(place as usize),
                self.submitted_at,
            )
        };
        if let Some(UnmadeEnd { outcome, at }) = tally.unmade_end.clone() {
            job.apply(&Event::Finished { outcome }, at);
        }
        Some(job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(indices: &Indices) -> Vec<u32> {
        (0..).map_while(|place| indices.at(place)).collect()
    }

    #[test]
    fn indices_are_stored_in_runs_and_read_back_from_a_plain_list_too() {
        let array: JobGroup = "3,7,10-5000:2,5001-9000,4294967295".parse().unwrap();
        let stored = serde_json::to_string(&array).unwrap();
        assert!(stored.len() < 150, "{stored}");
        assert_eq!(serde_json::from_str::<JobGroup>(&stored).unwrap(), array);
        let plain: JobGroup =
            serde_json::from_str(r#"{"indices": [1, 2, 3], "limit": null}"#).unwrap();
        assert_eq!(listed(&plain.indices), [1, 2, 3]);
    }

    #[test]
    fn places_and_indices_lead_to_each_other() {
        let array: JobGroup = "3,7,10-50:2,4294967280-4294967295".parse().unwrap();
        let expected: Vec<u32> = [3, 7]
            .into_iter()
            .chain((10..=50).step_by(2))
            .chain(4_294_967_280..=u32::MAX)
            .collect();
        assert_eq!(listed(&array.indices), expected);
        for (place, index) in (0..).zip(expected) {
            assert_eq!(array.indices.place_of(index), Some(place));
        }
        assert_eq!(array.indices.place_of(11), None);
    }

    #[test]
    fn arrays_are_read_in_both_systems_forms() {
        let array: JobGroup = "9, 0-6:3,3%2".parse().unwrap();
        assert_eq!(
            (listed(&array.indices), array.limit),
            (vec![0, 3, 6, 9], Some(2))
        );
        assert_eq!(
            "0-4294967295".parse::<JobGroup>().unwrap().indices.count(),
            100_001
        );
        for text in ["", "5-1", "1-", "1-5:0", "1-5%0", "a", "-1"] {
            assert!(text.parse::<JobGroup>().is_err(), "{text}");
        }
    }
}
