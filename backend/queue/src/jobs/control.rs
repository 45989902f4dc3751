//! What people can do to a job that has not started. What is done to a group is done to its waiting members.

use skep_intake::Cluster;
use skep_model::{Event, Job, JobId, JobSpec, Plan, UserName};

use crate::jobs::dependencies::AwaitedStates;
use crate::jobs::submission::check_queue_limit;
use crate::scheduling::feasibility::{ShapeChoice, check_feasible};
use crate::tables::backlog::Load;
use crate::tables::jobs::ActiveJob;
use crate::{Error, Queue, Result};

/// A smaller change is made even for a user whose backlog is full.
const SMALL_CHANGE_BYTES: u64 = 1 << 10;

pub enum ControlRequest {
    Hold,
    Release,
    Expedite,
    Change(Box<JobSpec>),
}

/// Somebody who is allowed to control the job.
pub struct Controller {
    pub name: UserName,
    /// They may take over or end anybody's hold, and may confirm that a lost attempt has stopped.
    pub may_overrule: bool,
}

impl Queue {
    /// `awaited` has the states of the jobs that a change makes this one depend on.
    pub fn on_control(
        &mut self,
        id: JobId,
        by: &Controller,
        request: ControlRequest,
        awaited: &AwaitedStates,
    ) -> Result<()> {
        let too_late = || Error::WrongState(format!("Job {id} is no longer waiting."));
        self.make_if_unmade(id)?;
        let job = self.jobs.get(id).ok_or_else(too_late)?.job().clone();

        let mut ids = vec![id];
        ids.extend(
            self.jobs
                .members(id)
                .filter(|member| member.is_waiting())
                .map(|member| member.id),
        );
        if ids.len() == 1 && job.waiting_count() == 0 {
            return Err(too_late());
        }

        match request {
            ControlRequest::Hold => self.hold(&ids, by),
            ControlRequest::Release => self.release(&ids, by)?,
            ControlRequest::Expedite => {
                for id in ids {
                    self.record(
                        id,
                        Event::Expedited {
                            by: by.name.clone(),
                        },
                    );
                }
            }
            ControlRequest::Change(changes) => {
                self.change(&job, &ids, &by.name, &changes, awaited)?;
            }
        }

        if job.member.is_some() && self.jobs.contains(id) {
            self.edit_job(id, |member| member.scheduling.was_changed_alone = true);
        }
        Ok(())
    }

    fn hold(&mut self, ids: &[JobId], by: &Controller) {
        for &id in ids {
            let holder = self.jobs[id].job().scheduling.held_by.as_ref();
            if holder.is_none_or(|holder| *holder != by.name && by.may_overrule) {
                self.record(
                    id,
                    Event::Held {
                        by: by.name.clone(),
                    },
                );
            }
        }
    }

    /// Ends holds. For a job that is not held, a release confirms that its lost attempt has stopped.
    fn release(&mut self, ids: &[JobId], by: &Controller) -> Result<()> {
        let mut releasable = Vec::new();
        let mut with_lost_attempt = Vec::new();
        let mut is_any_held_by_another = false;
        for &id in ids {
            let scheduling = &self.jobs[id].job().scheduling;
            match &scheduling.held_by {
                Some(holder) if by.may_overrule || *holder == by.name => releasable.push(id),
                Some(_) => is_any_held_by_another = true,
                None if !scheduling.lost_on.is_empty() => with_lost_attempt.push(id),
                None => {}
            }
        }

        if releasable.is_empty() && is_any_held_by_another {
            return Err(Error::Forbidden(
                "An admin has held this job, so only an admin may release it.",
            ));
        }
        if by.may_overrule {
            for id in with_lost_attempt {
                self.record(id, Event::AttemptGone { node: None });
            }
        } else if releasable.is_empty() && !with_lost_attempt.is_empty() {
            return Err(Error::Forbidden(
                "Only an admin may confirm that a lost attempt has stopped.",
            ));
        }
        for id in releasable {
            self.record(
                id,
                Event::Released {
                    by: by.name.clone(),
                },
            );
        }
        Ok(())
    }

    /// Changes all of `ids`, which are `job` and its waiting members, or else none of them.
    fn change(
        &mut self,
        job: &Job,
        ids: &[JobId],
        by: &UserName,
        changes: &JobSpec,
        awaited: &AwaitedStates,
    ) -> Result<()> {
        self.check_change(job, ids.len(), changes)?;
        self.refresh_view();
        let plans = self.changed_plans(job, ids, changes)?;

        for (&id, plan) in ids.iter().zip(plans) {
            let loses_place = self.jobs[id].job().would_lose_its_place(&plan);
            self.record(
                id,
                Event::Changed {
                    by: by.clone(),
                    changes: changes.clone().into(),
                    plan: Some(plan.into()),
                    loses_place,
                },
            );
        }
        self.choose_shapes(ids.iter().copied(), ShapeChoice::Anew);
        for &id in ids {
            self.check_dependencies(id, awaited);
        }
        Ok(())
    }

    fn check_change(&self, job: &Job, job_count: usize, changes: &JobSpec) -> Result<()> {
        let submitted = job.submitted_id();
        if let Some(later) = changes
            .depends_on
            .iter()
            .flatten()
            .find(|dependency| dependency.job >= submitted)
        {
            return Err(Error::Invalid(format!(
                "Job {submitted} can wait only for earlier jobs, and {} is not one.",
                later.job
            )));
        }

        let resizes = changes
            .ranks
            .or(changes.nodes)
            .or(changes.threads)
            .is_some()
            || changes.hosts.is_some();
        if resizes && !self.jobs[submitted].job().plan.sizes().is_empty() {
            return Err(Error::Invalid(
                "A scaling study keeps its sizes and its nodes. Cancel it, and start another."
                    .into(),
            ));
        }

        let change_bytes = serde_json::to_vec(changes).map_or(0, |json| json.len()) as u64;
        if change_bytes > SMALL_CHANGE_BYTES {
            // The text goes into each job's spec and plan, and the backlog counts both twice.
            let growth = Load {
                jobs: 0,
                bytes: 4 * change_bytes * job_count as u64,
            };
            self.jobs
                .backlog()
                .check_room(self.settings.backlog, job.owner, growth)?;
        }
        Ok(())
    }

    /// Returns the new plan of each of `ids`, if all of them could run and their new queue has room.
    fn changed_plans(&self, job: &Job, ids: &[JobId], changes: &JobSpec) -> Result<Vec<Plan>> {
        let view = &self.cluster.view;
        let cluster = self.cluster_for(&job.owner_name);
        let mut plans: Vec<Plan> = Vec::new();
        let mut previous: Option<&Job> = None;
        let mut changing_queue = 0;

        for &id in ids {
            let old = self.jobs[id].job();
            // Members are nearly always alike, so the previous one's answer usually serves.
            let plan = match previous.zip(plans.last()) {
                Some((previous, plan)) if previous.plan == old.plan => plan.clone(),
                _ => {
                    let plan = skep_intake::change(&old.plan, changes, &cluster)?;
                    let changed = Job {
                        plan,
                        ..Job::clone(old)
                    };
                    check_feasible(view, &changed, self.now)?;
                    changed.plan
                }
            };
            if plan.needs.queue != old.plan.needs.queue {
                changing_queue += old.waiting_count();
            }
            plans.push(plan);
            previous = Some(old);
        }

        if changing_queue > 0 {
            let moved = Job {
                plan: plans[0].clone(),
                ..job.clone()
            };
            check_queue_limit(
                view,
                self.jobs.iter().map(ActiveJob::job),
                &moved,
                changing_queue,
            )?;
        }
        Ok(plans)
    }

    /// Returns what planning a job of this user's needs to know about the cluster.
    pub(crate) fn cluster_for(&self, user: &UserName) -> Cluster {
        Cluster {
            mounts: self.settings.mounts.clone(),
            view: self.cluster.view.clone(),
            user: user.clone(),
            now: self.now.in_zone(&self.settings.time_zone),
        }
    }
}
