//! An array is a job that is built, and then reserves an id for each index. It makes its members a few at
//! a time, and they wait and run as any job does. The array starts with the first of them, and ends with
//! the last.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_model::words::count;
use skep_model::{
    Cause, Event, GroupMember, GroupProgress, Job, JobId, JobState, Outcome, Plan, UnmadeEnd,
};
use skep_scheduler::Schedule;

use super::Queue;
use super::backlog::Load;

const MAX_ARRAY_BYTES: usize = 32 << 20;
/// An ordinary plan, which any array may have for each member.
const PLAN_BYTES: usize = 1 << 10;
const MAX_ARRAY_DEPENDENCIES: usize = 10_000;

/// Each member has a plan of its own, and an event for each dependency. All other jobs wait while those are written.
pub(super) fn check_weight(job: &Job) -> crate::Result<()> {
    let members = job.run_count() as usize;
    let most_bytes = PLAN_BYTES.max(MAX_ARRAY_BYTES / members);
    let bytes = || {
        serde_json::to_vec(&Plan {
            job_group: None,
            ..job.plan.clone()
        })
        .map_or(0, |json| json.len())
    };
    Err(crate::Error::TooLarge(
        if members * job.plan.depends_on.len() > MAX_ARRAY_DEPENDENCIES {
            format!(
                "An array of {members} may wait for at most {}. Put one job between them.",
                count((MAX_ARRAY_DEPENDENCIES / members) as u64, "job")
            )
        } else if members > 1 && bytes() > most_bytes {
            format!(
                "The spec of an array of {members} may have about {} KiB. Put long text in a file.",
                most_bytes >> 10
            )
        } else {
            return Ok(());
        },
    ))
}

/// A sentence on a member that did not succeed.
fn failure_of(whole: &Job, member: &Job, outcome: &Outcome) -> String {
    let which = match (whole.plan.sizes(), member.member) {
        ([], Some(GroupMember { index, .. })) => format!("Index {index}"),
        _ => format!("With {}", count(member.plan.ranks, "rank")),
    };
    format!("{which} (job {}): {}", member.id, outcome.message)
}

impl Queue {
    /// Those that have been made and have not ended. None, for a job that is no array.
    pub(super) fn members_of(&self, id: JobId) -> Vec<JobId> {
        self.jobs
            .range(self.jobs[&id].job.member_ids())
            .map(|(&member, _)| member)
            .collect()
    }

    /// Reserves its members' ids. Does nothing unless the job is an array that is ready to run.
    pub(super) fn multiply(&mut self, id: JobId) {
        let whole = self.jobs[&id].job.clone();
        if whole.plan.job_group.is_none() || whole.state == JobState::Building {
            return;
        }
        let first = self.take_ids(whole.run_count());
        self.record(id, Event::MembersMade { first });

        // The runs of a scaling study are few, and no run can stand for another.
        let at_once = if whole.plan.sizes().is_empty() {
            1
        } else {
            whole.run_count()
        };
        self.make_next_members(id, at_once);
    }

    fn change_tally(&mut self, array: JobId, change: impl FnOnce(&mut GroupProgress)) {
        let whole = &mut self.active(array).job;
        change(
            Arc::make_mut(whole)
                .progress
                .as_mut()
                .expect("it has reserved its members"),
        );
        let whole = whole.clone();
        self.index(&whole);
        self.effects.batch.jobs.insert(array, whole);
    }

    fn make_members(&mut self, array: JobId, ids: &[JobId]) {
        let active = &self.jobs[&array];
        let whole = active.job.clone();
        let files = [active.inputs.clone(), active.built.clone()];
        for &id in ids {
            let member = Arc::new(
                whole
                    .unmade_member(id)
                    .expect("the caller has found it unmade"),
            );
            self.effects.batch.jobs.insert(id, member.clone());
            self.effects
                .batch
                .events
                .push((id, member.submitted_at, Event::Submitted));
            self.admit(member, files.clone());
        }
        self.change_tally(array, |progress| {
            ids.iter().for_each(|&id| progress.mark_made(id))
        });
        self.settle_anew(ids.iter().copied(), true);
    }

    fn make_next_members(&mut self, array: JobId, count: u32) -> Vec<JobId> {
        let unmade = self.jobs[&array]
            .job
            .progress
            .iter()
            .flat_map(GroupProgress::unmade_ids);
        let ids: Vec<JobId> = unmade.take(count as usize).collect();
        self.make_members(array, &ids);
        ids
    }

    /// Makes this job if it is a waiting member of an array, so that it can be treated by itself.
    pub fn make_if_unmade(&mut self, id: JobId) -> crate::Result<()> {
        if let Some(whole) = self.array_yet_to_make(id) {
            self.backlog
                .check_room(&self.settings, whole.owner, Load::of(whole))?;
            self.make_member(id);
        }
        Ok(())
    }

    /// As [`Self::make_if_unmade`], whatever its owner's backlog.
    pub(super) fn make_member(&mut self, id: JobId) {
        if let Some(whole) = self.array_yet_to_make(id) {
            self.make_members(whole.id, &[id]);
        }
    }

    fn array_yet_to_make(&self, id: JobId) -> Option<&Job> {
        if self.jobs.contains_key(&id) {
            return None;
        }
        let mut arrays = self
            .unmade_arrays
            .range(..id)
            .map(|array| &*self.jobs[array].job);
        arrays.find(|whole| whole.unmade_member(id).is_some())
    }

    /// Sees to it that each array has a waiting member for each that runs or is with Slurm, and one more.
    /// Returns whether it made any.
    pub(super) fn keep_members_ready(&mut self) -> bool {
        let mut has_made = false;
        for array in Vec::from_iter(self.unmade_arrays.iter().copied()) {
            let whole = &self.jobs[&array].job;
            let members = || {
                self.jobs
                    .range(whole.member_ids())
                    .map(|(_, active)| &active.job)
            };
            let under_way = members()
                .filter(|job| job.started_at.is_some() || job.allocation().is_some())
                .count();
            let ready = members().filter(|job| whole.is_led_by(job)).count();
            if ready <= under_way {
                self.make_next_members(array, (under_way + 1 - ready) as u32);
                has_made = true;
            }
        }
        has_made
    }

    /// If a schedule starts all of an array's ready members, it may have given cores to later jobs that
    /// unmade members should have had. This doubles the ready members of each such array, and returns
    /// the new ones. The schedule is good only if there are none.
    pub(super) fn make_members_for(&mut self, schedule: &Schedule) -> Vec<JobId> {
        let mut starting: BTreeMap<JobId, u32> = BTreeMap::new();
        for job in schedule
            .starts
            .iter()
            .map(|start| &self.jobs[&start.job].job)
        {
            if let Some(GroupMember { array, .. }) = job.member
                && self.unmade_arrays.contains(&array)
                && self.jobs[&array].job.is_led_by(job)
            {
                *starting.entry(array).or_default() += 1;
            }
        }

        let mut made = Vec::new();
        for (array, starts) in starting {
            let whole = &self.jobs[&array].job;
            let ready = self
                .jobs
                .range(whole.member_ids())
                .filter(|(_, active)| whole.is_led_by(&active.job));
            if ready.count() <= starts as usize {
                made.extend(self.make_next_members(array, starts));
            }
        }
        made
    }

    /// Cancels those members of an array that have not been made.
    pub(super) fn end_unmade_members(&mut self, array: JobId, outcome: &Outcome) {
        let whole = &self.jobs[&array].job;
        let count = whole.unmade_waiting();
        let first = whole
            .progress
            .as_ref()
            .and_then(|progress| whole.unmade_member(progress.unmade_ids().next()?));
        let Some(first) = first.filter(|member| member.is_waiting()) else {
            return;
        };

        let end = UnmadeEnd {
            outcome: outcome.clone(),
            at: self.now,
        };
        let failure = failure_of(whole, &first, outcome);
        self.change_tally(array, |progress| {
            progress.cancelled += count;
            progress.unmade_end = Some(end);
            progress.first_failure.get_or_insert(failure);
        });
        self.effects.unmade_cancelled += count;
        self.finish_array_if_done(array);
    }

    /// `member` has started or ended.
    pub(super) fn tell_array(&mut self, member: &Job) {
        let Some(GroupMember { array: id, .. }) = member.member else {
            return;
        };
        let failure = member
            .outcome
            .as_ref()
            .filter(|outcome| outcome.cause != Cause::Completed)
            .map(|outcome| failure_of(&self.jobs[&id].job, member, outcome));
        self.change_tally(id, |progress| {
            progress.running -= u32::from(member.state.is_final() && member.started_at.is_some());
            match member.state {
                JobState::Succeeded => progress.succeeded += 1,
                JobState::Failed => progress.failed += 1,
                JobState::Cancelled => progress.cancelled += 1,
                _ => progress.running += 1,
            }
            let is_first_to_fail = member.state == JobState::Failed && progress.failed == 1;
            if is_first_to_fail || progress.first_failure.is_none() {
                progress.first_failure = failure;
            }
        });

        if self.jobs[&id].job.started_at.is_none() && member.state == JobState::Running {
            self.record(
                id,
                Event::Started {
                    placement: Vec::new(),
                    in_turn: false,
                },
            );
        }
        self.finish_array_if_done(id);
    }

    fn finish_array_if_done(&mut self, id: JobId) {
        let whole = &self.jobs[&id].job;
        let all = whole.run_count();
        let Some(progress) = whole
            .progress
            .as_ref()
            .filter(|progress| progress.ended() == all)
        else {
            return;
        };
        let outcome = match (&whole.stopping, &progress.first_failure) {
            (Some(outcome), _) => outcome.clone(),
            (None, None) if all == 1 => {
                Outcome::new(Cause::Completed, "Its one job succeeded.").with_code(0)
            }
            (None, None) => {
                Outcome::new(Cause::Completed, format!("All {all} jobs succeeded.")).with_code(0)
            }
            (None, Some(first)) => Outcome::new(
                Cause::ArrayFailed,
                format!(
                    "{} of {} did not succeed. {first}",
                    all - progress.succeeded,
                    count(all, "job")
                ),
            ),
        };
        self.record(id, Event::Finished { outcome });
    }
}
