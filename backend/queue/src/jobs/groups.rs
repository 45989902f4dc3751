//! A group's job is built, and then reserves an id for each variant. It makes its members a few at a
//! time, and they wait and run as any job does. The group starts with its first member, and ends with
//! its last.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_model::words::count;
use skep_model::{
    Cause, Event, GroupMember, GroupProgress, Job, JobId, JobState, Outcome, UnmadeEnd,
};
use skep_scheduler::Schedule;

use crate::scheduling::feasibility::ShapeChoice;
use crate::tables::backlog::Load;
use crate::{Error, Queue, Result};

/// The plans of all of a group's members may have this much together.
const MAX_GROUP_BYTES: usize = 32 << 20;
/// Any group may have a plan of this ordinary size for each member.
const ORDINARY_PLAN_BYTES: usize = 1 << 10;
const MAX_GROUP_DEPENDENCIES: usize = 10_000;

/// Refuses a group that would be slow to store. Each member has a plan of its own and an event for each
/// dependency, and all other jobs wait while those are written.
pub(crate) fn check_group_size(job: &Job) -> Result<()> {
    let members = job.run_count() as usize;
    if members * job.plan.depends_on.len() > MAX_GROUP_DEPENDENCIES {
        return Err(Error::TooLarge(format!(
            "An array of {members} may wait for at most {}. Put one job between them.",
            count((MAX_GROUP_DEPENDENCIES / members) as u64, "job")
        )));
    }
    if members == 1 {
        return Ok(());
    }

    let member_plan = job.plan.for_any_member();
    let plan_bytes = serde_json::to_vec(&member_plan).map_or(0, |json| json.len());
    let max_bytes = ORDINARY_PLAN_BYTES.max(MAX_GROUP_BYTES / members);
    if plan_bytes > max_bytes {
        return Err(Error::TooLarge(format!(
            "The spec of an array of {members} may have about {} KiB. Put long text in a file.",
            max_bytes >> 10
        )));
    }
    Ok(())
}

/// A group whose members differ makes them all at once, since none of them can stand for another.
pub(crate) fn members_made_at_once(job: &Job) -> u32 {
    match &job.plan.job_group {
        Some(group) if !group.are_members_alike() => group.member_count(),
        _ => 1,
    }
}

/// Returns a sentence on a member that did not succeed.
fn describe_failure(group: &Job, member: &Job, outcome: &Outcome) -> String {
    let which = match member.member {
        Some(place) if group.plan.sizes().is_empty() => format!("Index {}", place.index),
        _ => format!("With {}", count(member.plan.ranks, "rank")),
    };
    format!("{which} (job {}): {}", member.id, outcome.message)
}

/// Returns the outcome of a group whose members have all ended.
fn group_outcome(group: &Job, progress: &GroupProgress) -> Outcome {
    if let Some(outcome) = &group.stopping {
        return outcome.clone();
    }
    let members = group.run_count();
    match &progress.first_failure {
        Some(first) => {
            let failures = members - progress.succeeded;
            Outcome::new(
                Cause::ArrayFailed,
                format!(
                    "{failures} of {} did not succeed. {first}",
                    count(members, "job")
                ),
            )
        }
        None if members == 1 => {
            Outcome::new(Cause::Completed, "Its one job succeeded.").with_code(0)
        }
        None => {
            Outcome::new(Cause::Completed, format!("All {members} jobs succeeded.")).with_code(0)
        }
    }
}

impl Queue {
    /// Reserves the ids of a group's members, and makes the first. It does nothing unless the job is a
    /// group that is built.
    pub(crate) fn expand_group(&mut self, id: JobId) {
        let group = self.jobs[id].job().clone();
        if !group.is_group() || group.state == JobState::Building {
            return;
        }
        let first = self.reserve_ids(group.run_count());
        self.record(id, Event::MembersMade { first });
        self.make_next_members(id, members_made_at_once(&group));
    }

    pub(crate) fn edit_progress(&mut self, group: JobId, change: impl FnOnce(&mut GroupProgress)) {
        self.edit_job(group, |job| {
            change(
                job.progress
                    .as_mut()
                    .expect("the group has reserved its members"),
            );
        });
    }

    fn make_members(&mut self, group_id: JobId, ids: &[JobId]) {
        let group = self.jobs[group_id].job().clone();
        let files = self.jobs[group_id].files().clone();
        for &id in ids {
            let member = Arc::new(
                group
                    .unmade_member(id)
                    .expect("the caller has found it unmade"),
            );
            self.effects.save_job(member.clone());
            self.effects
                .save_event(id, member.submitted_at, Event::Submitted);
            self.admit(member, files.clone());
        }

        self.edit_progress(group_id, |progress| {
            for &id in ids {
                progress.mark_made(id);
            }
        });
        self.choose_shapes(ids.iter().copied(), ShapeChoice::KeepIfPossible);
    }

    fn make_next_members(&mut self, group: JobId, count: u32) -> Vec<JobId> {
        let unmade = self.jobs[group]
            .job()
            .progress
            .iter()
            .flat_map(GroupProgress::unmade_ids);
        let ids: Vec<JobId> = unmade.take(count as usize).collect();
        self.make_members(group, &ids);
        ids
    }

    /// Makes this job if it is an unmade member of a group, so that it can be treated by itself.
    pub fn make_if_unmade(&mut self, id: JobId) -> Result<()> {
        if let Some(group) = self.group_yet_to_make(id) {
            self.jobs
                .backlog()
                .check_room(self.settings.backlog, group.owner, Load::of(group))?;
            self.make_members(group.id, &[id]);
        }
        Ok(())
    }

    /// Does as [`Self::make_if_unmade`] does, however full the owner's backlog is.
    pub(crate) fn make_member(&mut self, id: JobId) {
        if let Some(group) = self.group_yet_to_make(id) {
            self.make_members(group.id, &[id]);
        }
    }

    fn group_yet_to_make(&self, id: JobId) -> Option<&Job> {
        if self.jobs.contains(id) {
            return None;
        }
        let earlier = self.jobs.incomplete_groups().range(..id);
        earlier
            .map(|&group| &**self.jobs[group].job())
            .find(|group| group.unmade_member(id).is_some())
    }

    /// Counts the group's waiting members that stand for its unmade ones.
    fn count_leading_members(&self, id: JobId) -> usize {
        let group = self.jobs[id].job();
        self.jobs
            .members(id)
            .filter(|member| group.is_led_by(member))
            .count()
    }

    /// Gives each group a waiting member for each one that runs or is with Slurm, and one more. Returns
    /// whether it made any.
    pub(crate) fn keep_members_ready(&mut self) -> bool {
        let mut has_made_any = false;
        for group in self.jobs.incomplete_groups().clone() {
            let members = self.jobs.members(group);
            let under_way = members
                .filter(|job| job.started_at.is_some() || job.allocation().is_some())
                .count();
            let ready = self.count_leading_members(group);
            if ready <= under_way {
                self.make_next_members(group, (under_way + 1 - ready) as u32);
                has_made_any = true;
            }
        }
        has_made_any
    }

    /// If a schedule starts all of a group's ready members, it may have given cores to later jobs that
    /// unmade members should have had. This doubles the ready members of each such group, and returns
    /// the new ones. The schedule is good only if there are none.
    pub(crate) fn make_members_for(&mut self, schedule: &Schedule) -> Vec<JobId> {
        let mut starts_by_group: BTreeMap<JobId, u32> = BTreeMap::new();
        for start in &schedule.starts {
            let job = self.jobs[start.job].job();
            if let Some(member) = job.member
                && self.jobs.incomplete_groups().contains(&member.array)
                && self.jobs[member.array].job().is_led_by(job)
            {
                *starts_by_group.entry(member.array).or_default() += 1;
            }
        }

        let mut made = Vec::new();
        for (group, starts) in starts_by_group {
            if self.count_leading_members(group) <= starts as usize {
                made.extend(self.make_next_members(group, starts));
            }
        }
        made
    }

    pub(crate) fn stop_group(&mut self, id: JobId, outcome: &Outcome) {
        self.record(
            id,
            Event::StopRequested {
                outcome: outcome.clone(),
            },
        );
        for member in self.jobs.member_ids(id) {
            self.stop(member, outcome.clone());
        }
        self.cancel_unmade_members(id, outcome);
    }

    pub(crate) fn cancel_unmade_members(&mut self, id: JobId, outcome: &Outcome) {
        let group = self.jobs[id].job();
        let first_id = group
            .progress
            .as_ref()
            .and_then(|progress| progress.unmade_ids().next());
        let Some(first) = first_id
            .and_then(|member| group.unmade_member(member))
            .filter(Job::is_waiting)
        else {
            return;
        };

        let cancelled = group.unmade_waiting();
        let failure = describe_failure(group, &first, outcome);
        let end = UnmadeEnd {
            outcome: outcome.clone(),
            at: self.now,
        };
        self.edit_progress(id, |progress| {
            progress.cancelled += cancelled;
            progress.unmade_end = Some(end);
            progress.first_failure.get_or_insert(failure);
        });
        self.effects.unmade_cancelled += cancelled;
        self.finish_group_if_done(id);
    }

    /// Counts a job that has just started or ended in its group, if it has one.
    pub(crate) fn tell_group(&mut self, member: &Job) {
        let Some(GroupMember { array: group, .. }) = member.member else {
            return;
        };
        let bad_outcome = member
            .outcome
            .as_ref()
            .filter(|outcome| outcome.cause != Cause::Completed);
        let failure =
            bad_outcome.map(|outcome| describe_failure(self.jobs[group].job(), member, outcome));

        self.edit_progress(group, |progress| {
            if member.state.is_final() && member.started_at.is_some() {
                progress.running -= 1;
            }
            match member.state {
                JobState::Succeeded => progress.succeeded += 1,
                JobState::Failed => progress.failed += 1,
                JobState::Cancelled => progress.cancelled += 1,
                _ => progress.running += 1,
            }
            // A failure says more than an earlier cancellation does.
            let is_first_to_fail = member.state == JobState::Failed && progress.failed == 1;
            if is_first_to_fail || progress.first_failure.is_none() {
                progress.first_failure = failure;
            }
        });

        if member.state == JobState::Running && self.jobs[group].job().started_at.is_none() {
            self.record(
                group,
                Event::Started {
                    placement: Vec::new(),
                    in_turn: false,
                },
            );
        }
        self.finish_group_if_done(group);
    }

    fn finish_group_if_done(&mut self, id: JobId) {
        let group = self.jobs[id].job();
        if let Some(progress) = &group.progress
            && progress.ended() == group.run_count()
        {
            let outcome = group_outcome(group, progress);
            self.record(id, Event::Finished { outcome });
        }
    }
}
