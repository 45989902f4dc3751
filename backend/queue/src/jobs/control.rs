//! What people can do to a job that has not started. What is done to an array is done to its waiting members.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use skep_intake::Cluster;
use skep_model::words::count;
use skep_model::{Event, Job, JobId, JobSpec, Plan, User, UserId, WaitReason, Waiting};
use skep_scheduler::ClusterView;

use super::backlog::Load;
use super::{Fates, Queue, settling};
use crate::{Error, Result};

/// A smaller change is made even for a user whose backlog is full.
const SMALL_CHANGE_BYTES: u64 = 1 << 10;

pub(crate) enum Steering {
    Hold,
    Release,
    Expedite,
    Change(Box<JobSpec>),
}

/// Refuses `more` jobs like `job` if its owner would have too many waiting in its queue.
pub(super) fn check_room<'a>(
    site: &ClusterView,
    others: impl Iterator<Item = &'a Job>,
    job: &Job,
    more: u32,
) -> Result<()> {
    let queue = &job.plan.needs.queue;
    let Some(most) = site
        .queue(queue)
        .and_then(|queue| queue.max_queued_jobs_per_user)
    else {
        return Ok(());
    };
    let own = others.filter(|other| other.owner == job.owner && other.plan.needs.queue == *queue);
    let waiting: u32 = own.map(Job::waiting_count).sum();
    if waiting + more <= most {
        return Ok(());
    }
    Err(Error::QueueFull(format!(
        "Queue \"{queue}\" takes {} from each user, and this would make {} for {}.",
        count(most, "waiting job"),
        waiting + more,
        job.owner_name
    )))
}

impl Queue {
    pub(super) fn storage_wait(&self, job: &Job) -> Option<Arc<Waiting>> {
        static WAIT: LazyLock<Arc<Waiting>> = LazyLock::new(|| {
            Arc::new(Waiting { reason: WaitReason::Storage,
message: "Waiting for room: its owner stores more than their quota. Delete some jobs or files.".into(), position: None, estimated_start: None })
        });
        (self.over_quota.contains(&job.owner) && !job.scheduling.predates_quota)
            .then(|| WAIT.clone())
    }

    /// These users' jobs wait, since their results would have nowhere to go.
    pub fn on_over_quota(&mut self, users: HashSet<UserId>) {
        self.over_quota = users;
        for id in Vec::from_iter(self.jobs.keys().copied()) {
            self.active(id).storage_wait = self.storage_wait(&self.jobs[&id].job);
        }
    }

    /// `actor` may see the job. `fates` are of the jobs that a change makes it depend on.
    pub fn on_steer(
        &mut self,
        id: JobId,
        actor: &User,
        steering: Steering,
        fates: &Fates,
    ) -> Result<()> {
        let too_late = || Error::WrongState(format!("Job {id} is no longer waiting."));
        self.make_if_unmade(id)?;
        let job = self.jobs.get(&id).ok_or_else(too_late)?.job.clone();
        let mut ids = self.members_of(id);
        ids.retain(|member| self.jobs[member].job.is_waiting());
        if ids.is_empty() && job.waiting_count() == 0 {
            return Err(too_late());
        }
        ids.insert(0, id);
        let by = actor.name.clone();
        let may_release = |holder| actor.is_admin() || holder == &by;
        match steering {
            Steering::Release => {
                let holder = |id: &JobId| self.jobs[id].job.scheduling.held_by.as_ref();
                let lost = ids
                    .iter()
                    .copied()
                    .filter(|id| !self.jobs[id].job.scheduling.lost_on.is_empty());
                // Releasing a held job says nothing of its lost attempt.
                let lost: Vec<_> = lost.filter(|id| holder(id).is_none()).collect();
                let (own, admins): (Vec<_>, Vec<_>) = ids
                    .into_iter()
                    .filter(|id| holder(id).is_some())
                    .partition(|id| holder(id).is_some_and(may_release));
                if own.is_empty() && !admins.is_empty() {
                    return Err(Error::Forbidden(
                        "An admin has held this job, so only an admin may release it.",
                    ));
                } else if own.is_empty() && !lost.is_empty() && !actor.is_admin() {
                    return Err(Error::Forbidden(
                        "Only an admin may confirm that a lost attempt has stopped.",
                    ));
                }
                let confirmed = lost.into_iter().filter(|_| actor.is_admin());
                confirmed.for_each(|id| self.record(id, Event::AttemptGone { node: None }));
                own.into_iter()
                    .for_each(|id| self.record(id, Event::Released { by: by.clone() }));
            }
            Steering::Hold => {
                ids.retain(|id| {
                    self.jobs[id]
                        .job
                        .scheduling
                        .held_by
                        .as_ref()
                        .is_none_or(|holder| *holder != by && actor.is_admin())
                });
                ids.into_iter()
                    .for_each(|id| self.record(id, Event::Held { by: by.clone() }));
            }
            Steering::Expedite => ids
                .into_iter()
                .for_each(|id| self.record(id, Event::Expedited { by: by.clone() })),
            Steering::Change(changes) => self.change(&job, &ids, actor, &changes, fates)?,
        }

        if job.member.is_some()
            && let Some(active) = self.jobs.get_mut(&id)
        {
            Arc::make_mut(&mut active.job).scheduling.was_changed_alone = true;
            self.effects.batch.jobs.insert(id, active.job.clone());
        }
        Ok(())
    }

    /// Changes all of `ids`, which are `job` and its waiting members, or none.
    fn change(
        &mut self,
        job: &Job,
        ids: &[JobId],
        actor: &User,
        changes: &JobSpec,
        fates: &Fates,
    ) -> Result<()> {
        let own = job.member.map_or(job.id, |member| member.array);
        if let Some(later) = changes
            .depends_on
            .iter()
            .flatten()
            .find(|dependency| dependency.job >= own)
        {
            return Err(Error::invalid(format!(
                "Job {own} can wait only for earlier jobs, and {} is not one.",
                later.job
            )));
        }
        let resizes = changes
            .ranks
            .or(changes.nodes)
            .or(changes.threads)
            .is_some()
            || changes.hosts.is_some();
        if resizes && !self.jobs[&own].job.plan.sizes().is_empty() {
            return Err(Error::invalid(
                "A scaling study keeps its sizes and its nodes. Cancel it, and start another.",
            ));
        }
        let change_bytes = serde_json::to_vec(changes).map_or(0, |json| json.len()) as u64;
        if change_bytes > SMALL_CHANGE_BYTES {
            let growth = Load {
                jobs: 0,
                bytes: 4 * change_bytes * ids.len() as u64,
            };
            self.backlog.check_room(&self.settings, job.owner, growth)?;
        }

        self.refresh();
        let cluster = Cluster {
            mounts: self.settings.mounts.clone(),
            site: self.site.clone(),
            user: job.owner_name.clone(),
            now: self.now.in_zone(&self.zone),
        };
        let (mut changed, mut moving): (Vec<(&Job, Box<Plan>)>, _) = (Vec::new(), 0);
        for old in ids.iter().map(|id| &*self.jobs[id].job) {
            // Members are nearly always alike.
            let plan = match changed.last().filter(|(other, _)| other.plan == old.plan) {
                Some((_, plan)) => plan.clone(),
                None => {
                    let new = Job {
                        plan: skep_intake::change(&old.plan, changes, &cluster)?,
                        ..old.clone()
                    };
                    settling::check(&self.site, &new, self.now)?;
                    new.plan.into()
                }
            };
            moving += if plan.needs.queue != old.plan.needs.queue {
                old.waiting_count()
            } else {
                0
            };
            changed.push((old, plan));
        }
        if moving > 0 {
            let moved = Job {
                plan: *changed[0].1.clone(),
                ..job.clone()
            };
            check_room(
                &self.site,
                self.jobs.values().map(|active| &*active.job),
                &moved,
                moving,
            )?;
        }
        let event = |(old, plan): (&Job, Box<Plan>)| Event::Changed {
            by: actor.name.clone(),
            changes: changes.clone().into(),
            loses_place: old.would_lose_its_place(&plan),
            plan: Some(plan),
        };
        for (&id, event) in ids
            .iter()
            .zip(changed.into_iter().map(event).collect::<Vec<_>>())
        {
            self.record(id, event);
            self.list_as_dependent(&self.jobs[&id].job.clone());
        }
        self.settle_anew(ids.iter().copied(), false);
        ids.iter()
            .for_each(|&id| _ = self.weigh_dependencies(id, fates));
        Ok(())
    }
}
