//! An array is a job that is built, and then makes a member for each index. The members wait and run as any
//! job does. The array starts with the first of them, and ends with the last.

use std::sync::Arc;

use skep_model::words::count;
use skep_model::{Cause, Event, Job, JobId, JobSpec, JobState, Member, Outcome, Plan};

use super::Queue;

const MAX_ARRAY_BYTES: usize = 32 << 20;
/// An ordinary plan, which any array may have for each member.
const PLAN_BYTES: usize = 1 << 10;
const MAX_ARRAY_DEPENDENCIES: usize = 10_000;

/// Each member has a plan of its own, and an event for each dependency. All other jobs wait while those are written.
pub(super) fn check_weight(job: &Job) -> crate::Result<()> {
    let members = job.count() as usize;
    let most_bytes = PLAN_BYTES.max(MAX_ARRAY_BYTES / members);
    let bytes = || {
        serde_json::to_vec(&Plan {
            array: None,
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

impl Queue {
    /// Those that have not ended. None, for a job that is no array.
    pub(super) fn members_of(&self, id: JobId) -> Vec<JobId> {
        self.jobs
            .range(self.jobs[&id].job.members())
            .map(|(&member, _)| member)
            .collect()
    }

    /// Does nothing unless the job is an array that is ready to run.
    pub(super) fn multiply(&mut self, id: JobId) {
        let active = &self.jobs[&id];
        let (whole, unfit, files) = (
            active.job.clone(),
            active.unfit.clone(),
            [active.inputs.clone(), active.built.clone()],
        );
        let Some(array) = whole
            .plan
            .array
            .as_ref()
            .filter(|_| whole.state != JobState::Building)
        else {
            return;
        };
        self.record(
            id,
            Event::MembersMade {
                first: JobId(self.last_id.0 + 1),
            },
        );
        let (first, last) = (array.indices[0], array.indices[array.indices.len() - 1]);
        let pattern = Job {
            spec: JobSpec::default(),
            plan: whole.plan.of_member(0),
            shape: whole.shape.clone().filter(|_| array.sizes.is_empty()),
            notes: Vec::new(),
            ..(*whole).clone()
        };
        for (at, &index) in array.indices.iter().enumerate() {
            let (member, place) = (
                self.next_id(),
                Member {
                    array: id,
                    index,
                    count: whole.count(),
                    first,
                    last,
                },
            );
            let mut job = Job {
                id: member,
                member: Some(place),
                ..pattern.clone()
            };
            if !array.sizes.is_empty() {
                job.plan = whole.plan.of_member(at);
            }
            self.admit(job.into(), files.clone());
            self.active(member).unfit = unfit.clone();
            self.record(member, Event::Submitted);
        }
        if !array.sizes.is_empty() {
            self.settle_anew(self.members_of(id), false);
        }
    }

    /// `member` has started or ended.
    pub(super) fn tell_array(&mut self, member: &Job) {
        let Some(Member {
            array: id,
            index,
            count: all,
            ..
        }) = member.member
        else {
            return;
        };
        let whole = &mut self.active(id).job;
        let which = match whole.plan.sizes() {
            [] => format!("Index {index}"),
            _ => format!("With {}", count(member.plan.ranks, "rank")),
        };
        let tally = Arc::make_mut(whole)
            .tally
            .as_mut()
            .expect("it has made this member");
        tally.running -= u32::from(member.state.is_final() && member.started_at.is_some());
        *match member.state {
            JobState::Succeeded => &mut tally.succeeded,
            JobState::Failed => &mut tally.failed,
            JobState::Cancelled => &mut tally.cancelled,
            _ => &mut tally.running,
        } += 1;
        if member.state == JobState::Failed && tally.failed == 1 {
            tally.first_failure = None;
        }
        if let Some(outcome) = member
            .outcome
            .as_ref()
            .filter(|outcome| outcome.cause != Cause::Completed)
        {
            tally
                .first_failure
                .get_or_insert_with(|| format!("{which} (job {}): {}", member.id, outcome.message));
        }
        let outcome = (tally.ended() == all).then(|| match &tally.first_failure {
            None if all == 1 => {
                Outcome::new(Cause::Completed, "Its one job succeeded.").with_code(0)
            }
            None => {
                Outcome::new(Cause::Completed, format!("All {all} jobs succeeded.")).with_code(0)
            }
            Some(first) => Outcome::new(
                Cause::ArrayFailed,
                format!(
                    "{} of {} did not succeed. {first}",
                    all - tally.succeeded,
                    count(all, "job")
                ),
            ),
        });
        let whole = whole.clone();
        self.effects.batch.jobs.insert(id, whole.clone());
        if let Some(outcome) = outcome {
            self.record(
                id,
                Event::Finished {
                    outcome: whole.stopping.clone().unwrap_or(outcome),
                },
            );
        } else if whole.started_at.is_none() && member.state == JobState::Running {
            self.record(
                id,
                Event::Started {
                    placement: Vec::new(),
                    in_turn: false,
                },
            );
        }
    }
}
