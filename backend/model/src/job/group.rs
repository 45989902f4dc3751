//! Job groups: one build, and a list of variants that each run as a job of their own.
//!
//! An array, a scaling study and an assignment's checks are three ways to make the variants. The
//! *group's job* is the one that was submitted. It is built, and its *members* run.
//!
//! A group reserves an id for each member, and makes a member only when that could soon start. Until
//! then the member is derived from the group's job, so a long array that waits costs little.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Event, FilePath, Indices, Invalid, Job, JobFile, JobId, JobSpec, Outcome, Timestamp};

/// The runs that share one build.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobGroup {
    #[serde(flatten)]
    pub variants: Variants,
    /// The most members that may run at once.
    pub limit: Option<u32>,
}

/// The rule that gives each member of a group its [`Variant`].
///
/// The stored form has no tag, so a kind must come before those whose fields it also has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Variants {
    /// Each member is described by itself.
    Listed {
        indices: Indices,
        runs: Vec<ListedRun>,
    },
    /// The members take these numbers of ranks in turn, so that a drift in the cluster's speed
    /// affects all sizes alike. The sizes are in rising order.
    Scaling {
        indices: Indices,
        sizes: Vec<u32>,
        /// The problem grows with the ranks, and the arguments may hold formulas for its size.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_weak: bool,
    },
    /// The members differ only in their index.
    Array { indices: Indices },
}

/// One member of a group whose members are listed. Its fields replace those of the group's plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedRun {
    pub ranks: u32,
    pub nodes: Option<u32>,
    pub threads: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<crate::GpuRequest>,
    pub time_limit_s: u32,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub stdin: Option<FilePath>,
    /// Neither the build nor another member gets these files.
    pub files: Vec<JobFile>,
}

/// What sets one member of a group apart from the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Variant<'a> {
    pub index: u32,
    /// The member runs with this many ranks, instead of the group's own number.
    pub ranks: Option<u32>,
    pub listed: Option<&'a ListedRun>,
}

impl JobGroup {
    /// A study runs each size `repeats` times, and one run at a time.
    pub fn scaling_study(sizes: Vec<u32>, repeats: u32, is_weak: bool) -> Self {
        let indices: Vec<u32> = (1..=sizes.len() as u32 * repeats).collect();
        Self {
            variants: Variants::Scaling {
                indices: Indices::from_sorted(&indices),
                sizes,
                is_weak,
            },
            limit: Some(1),
        }
    }

    pub fn listed(runs: Vec<ListedRun>) -> Self {
        let indices: Vec<u32> = (1..=runs.len() as u32).collect();
        Self {
            variants: Variants::Listed {
                indices: Indices::from_sorted(&indices),
                runs,
            },
            limit: None,
        }
    }

    pub fn indices(&self) -> &Indices {
        match &self.variants {
            Variants::Listed { indices, .. }
            | Variants::Scaling { indices, .. }
            | Variants::Array { indices } => indices,
        }
    }

    pub fn member_count(&self) -> u32 {
        self.indices().count()
    }

    /// Returns the variant of the member at this place, where places count from 0.
    pub fn variant(&self, place: u32) -> Option<Variant<'_>> {
        let mut listed = None;
        let ranks = match &self.variants {
            Variants::Listed { runs, .. } => {
                listed = runs.get(place as usize);
                listed.map(|run| run.ranks)
            }
            Variants::Scaling { sizes, .. } => {
                let turn = (place as usize).checked_rem(sizes.len());
                turn.map(|turn| sizes[turn])
            }
            Variants::Array { .. } => None,
        };
        Some(Variant {
            index: self.indices().at(place)?,
            ranks,
            listed,
        })
    }

    /// Whether all members ask the same of the scheduler. One that waits can then stand for those
    /// behind it, which need not be made yet.
    pub fn are_members_alike(&self) -> bool {
        matches!(self.variants, Variants::Array { .. })
    }
}

impl FromStr for JobGroup {
    type Err = Invalid;

    /// Reads an array, such as `1-100`, `0,6,16-32`, `0-15:4` or `1-100%5`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || {
            Invalid(format!(
                "\"{text}\" is not an array. Write it like 1-100, 0,5,10-20:2 or, for 5 at a time, 1-100%5."
            ))
        };
        let (indices, limit) = match text.split_once('%') {
            None => (text, None),
            Some((indices, limit)) => match limit.trim().parse::<u32>() {
                Ok(limit @ 1..) => (indices, Some(limit)),
                _ => return Err(malformed()),
            },
        };
        let indices = Indices::parse(indices).ok_or_else(malformed)?;
        Ok(Self {
            variants: Variants::Array { indices },
            limit,
        })
    }
}

/// One job's place in an array or a scaling study.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Member)]
pub struct GroupMember {
    /// The job that stands for the whole array.
    pub array: JobId,
    pub index: u32,
    /// The array has this many members.
    pub count: u32,
    /// The array's lowest index.
    pub first: u32,
    /// The array's highest index.
    pub last: u32,
}

/// How a group's members have fared. Those that are not counted here are waiting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupProgress {
    /// The members' ids begin here, and have no gaps.
    pub first: JobId,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    /// A sentence on the first member that failed, or else on the first that was cancelled.
    pub first_failure: Option<String>,
    /// The places of the members that have not been made, in rising order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmade: Vec<Range<u32>>,
    /// This is set once the unmade members have been cancelled. They are then never made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmade_end: Option<UnmadeEnd>,
}

/// How and when the members ended that were never made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnmadeEnd {
    pub outcome: Outcome,
    pub at: Timestamp,
}

impl GroupProgress {
    pub fn new(first: JobId, member_count: u32) -> Self {
        let all_places = 0..member_count;
        Self {
            first,
            running: 0,
            succeeded: 0,
            failed: 0,
            cancelled: 0,
            first_failure: None,
            unmade: vec![all_places],
            unmade_end: None,
        }
    }

    pub fn ended(&self) -> u32 {
        self.succeeded + self.failed + self.cancelled
    }

    /// Returns the id of the member at this place.
    pub fn id_at(&self, place: u32) -> JobId {
        JobId(self.first.0 + i64::from(place))
    }

    pub fn unmade_ids(&self) -> impl Iterator<Item = JobId> {
        self.unmade
            .iter()
            .cloned()
            .flatten()
            .map(|place| self.id_at(place))
    }

    /// Returns the place of this member, unless it has been made.
    fn unmade_place(&self, id: JobId) -> Option<u32> {
        let place = u32::try_from(id.0.checked_sub(self.first.0)?).ok()?;
        let is_unmade = self.unmade.iter().any(|places| places.contains(&place));
        is_unmade.then_some(place)
    }

    pub fn mark_made(&mut self, id: JobId) {
        let place = (id.0 - self.first.0) as u32;
        let Some(at) = self
            .unmade
            .iter()
            .position(|places| places.contains(&place))
        else {
            return;
        };
        let Range { start, end } = self.unmade[at];
        let remaining = [start..place, place + 1..end]
            .into_iter()
            .filter(|places| !places.is_empty());
        self.unmade.splice(at..=at, remaining);
    }
}

impl Job {
    /// Whether this job stands for a whole group. Such a job is built, and never runs itself.
    pub fn is_group(&self) -> bool {
        self.plan.job_group.is_some()
    }

    /// Returns the id of the job that the user submitted. For a member, that is its group's job.
    pub fn submitted_id(&self) -> JobId {
        self.member.map_or(self.id, |member| member.array)
    }

    /// Returns how many runs this job stands for. It is 1 unless the job is a group.
    pub fn run_count(&self) -> u32 {
        self.plan
            .job_group
            .as_ref()
            .map_or(1, JobGroup::member_count)
    }

    /// Returns the ids of a group's members. The range is empty until the group is built, and for
    /// any other job.
    pub fn member_ids(&self) -> Range<JobId> {
        match &self.progress {
            Some(progress) => progress.first..progress.id_at(self.run_count()),
            None => self.id..self.id,
        }
    }

    /// Returns the id of the member with this index, once the group is built.
    pub fn member_with_index(&self, index: u32) -> Option<JobId> {
        let place = self.plan.job_group.as_ref()?.indices().place_of(index)?;
        Some(self.progress.as_ref()?.id_at(place))
    }

    /// Counts the members of this group that wait without having been made.
    pub fn unmade_waiting(&self) -> u32 {
        match &self.progress {
            Some(progress) if progress.unmade_end.is_none() => progress
                .unmade
                .iter()
                .map(|places| places.end - places.start)
                .sum(),
            _ => 0,
        }
    }

    /// Counts the waiting runs that this job stands for. Members that have been made count themselves.
    pub fn waiting_count(&self) -> u32 {
        if self.progress.is_none() && self.is_waiting() {
            self.run_count()
        } else {
            self.unmade_waiting()
        }
    }

    /// Whether `member` waits for the same things as this group's unmade members, and comes before them.
    pub fn is_led_by(&self, member: &Job) -> bool {
        let next_unmade = self
            .progress
            .as_ref()
            .and_then(|progress| progress.unmade_ids().next());
        member.is_waiting()
            && !member.scheduling.was_changed_alone
            && member.scheduling.lost_on.is_empty()
            && member.allocation().is_none()
            && next_unmade.is_some_and(|next| member.id < next)
    }

    /// Returns a member of this group as it would be if it were made now, or `None` if it has been made.
    pub fn unmade_member(&self, id: JobId) -> Option<Job> {
        let progress = self.progress.as_ref()?;
        let group = self.plan.job_group.as_ref()?;
        let variant = group.variant(progress.unmade_place(id)?)?;
        let count = group.member_count();

        let mut job = Job::new(
            id,
            self.owner,
            self.owner_name.clone(),
            JobSpec::default(),
            self.plan.for_variant(variant),
            self.submitted_at,
        );
        job.member = Some(GroupMember {
            array: self.id,
            index: variant.index,
            count,
            first: group.indices().at(0)?,
            last: group.indices().at(count - 1)?,
        });
        job.scheduling = self.scheduling.clone();
        job.state = job.state_while_waiting();
        job.build_attempt = self.build_attempt;
        job.build_reused_from = self.build_reused_from;
        job.files_removed_at = self.files_removed_at;
        if group.are_members_alike() {
            job.shape = self.shape.clone();
        }

        if let Some(UnmadeEnd { outcome, at }) = progress.unmade_end.clone() {
            job.apply(&Event::Finished { outcome }, at);
        }
        Some(job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(json: &str) -> JobGroup {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn a_stored_array_keeps_its_indices_and_its_limit() {
        let array = stored(r#"{"indices": [1, 2, 3], "limit": 2}"#);
        assert_eq!(array, "1-3%2".parse().unwrap());
    }

    #[test]
    fn a_stored_study_keeps_its_sizes() {
        let study = stored(r#"{"indices": [1, 2, 3, 4], "limit": 1, "sizes": [1, 2]}"#);
        assert_eq!(study, JobGroup::scaling_study(vec![1, 2], 2, false));
        assert_eq!(stored(&serde_json::to_string(&study).unwrap()), study);
    }

    #[test]
    fn a_study_takes_its_sizes_in_turn() {
        let study = JobGroup::scaling_study(vec![1, 4], 2, false);
        let variants = (0..).map_while(|place| study.variant(place));
        let ranks: Vec<u32> = variants.filter_map(|variant| variant.ranks).collect();
        assert_eq!(ranks, [1, 4, 1, 4]);
    }
}
