//! Decides which jobs Slurm is to have, and acts on what Slurm says of them. [`crate::slurm`] talks to it.
//!
//! Holds, dependencies, earliest starts and limits stay ours: a job is handed over only when none keeps it
//! back, and is taken back if one does again or if it is changed.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::words::{count, seconds};
use skep_model::{
    AllocationRequest, Cause, Event, Job, JobId, JobState, Name, Outcome, Timestamp, UserId,
    WaitReason, Waiting,
};

use super::Queue;
use crate::slurm::Ticket;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum News {
    Accepted(u64),
    Refused(String),
    /// Slurm cannot be asked or takes no more jobs for now, in its own words.
    Delayed(String),
    Pending {
        reason: String,
        start: Option<Timestamp>,
    },
    Running,
    Ended(Outcome),
}

pub(super) fn up_to_slurm(
    message: impl Into<String>,
    estimated_start: Option<Timestamp>,
) -> Arc<Waiting> {
    Waiting {
        reason: WaitReason::Slurm,
        message: message.into(),
        position: None,
        estimated_start,
    }
    .into()
}

/// What is with Slurm already.
#[derive(Default)]
struct Tabs {
    waiting_jobs: HashMap<UserId, u32>,
    cores: HashMap<(UserId, Name), u32>,
    members: HashMap<JobId, u32>,
    /// Thousands of jobs may wait for the same reason.
    sentences: HashMap<String, Arc<Waiting>>,
}

impl Tabs {
    fn add(&mut self, job: &Job) {
        let Some(allocation) = job.allocation() else {
            return;
        };
        *self.waiting_jobs.entry(job.owner).or_default() += u32::from(allocation.nodes.is_empty());
        *self
            .cores
            .entry((job.owner, job.plan.needs.queue.clone()))
            .or_default() += allocation.ask.cores();
        job.member
            .iter()
            .for_each(|member| *self.members.entry(member.array).or_default() += 1);
    }
}

impl Queue {
    /// Returns why the arrays wait that have yet to be built.
    pub(super) fn hand_over(&mut self) -> HashMap<JobId, Waiting> {
        let is_concerned = |job: &Job| {
            job.scheduling.is_build_put_off
                || job.allocation().is_some()
                || self.site.is_slurms(&job.plan.needs.queue)
        };
        let concerned = self
            .jobs
            .values()
            .filter(|active| active.slurm_wait.is_some() || is_concerned(&active.job));
        let ids: Vec<JobId> = concerned.map(|active| active.job.id).collect();
        let mut tabs = Tabs::default();
        let mut unbuilt = HashMap::new();
        let taken_back: Vec<_> = ids.iter().filter_map(|&id| self.carry_on(id)).collect();
        ids.iter().for_each(|id| tabs.add(&self.jobs[id].job));
        // Another in the same millisecond would pass for the same allocation.
        let asked_at = taken_back
            .iter()
            .map(|at| Timestamp::from_millis(at.millis() + 1))
            .fold(self.now, Ord::max);
        for id in ids {
            if self.jobs[&id].job.allocation().is_none() {
                self.active(id).slurm_wait = self.offer(id, asked_at, &mut tabs);
            }
            let active = &self.jobs[&id];
            if active.job.plan.job_group.is_some() && active.job.scheduling.is_build_put_off {
                unbuilt.extend(active.obstacle().map(|wait| (id, Waiting::clone(&wait))));
            }
        }
        unbuilt
    }

    /// What the job should be asking of Slurm now.
    fn ask_of(&self, id: JobId) -> Option<AllocationRequest> {
        let active = &self.jobs[&id];
        let job = &active.job;
        let scheduling = &active.job.scheduling;
        let queue = self
            .site
            .queue(&job.plan.needs.queue)
            .filter(|queue| queue.is_slurms())?;
        let is_free = scheduling.held_by.is_none()
            && scheduling.awaiting.is_empty()
            && scheduling.lost_on.is_empty()
            && job
                .plan
                .earliest_start
                .is_none_or(|start| start <= self.now);
        let is_due = if job.plan.job_group.is_some() {
            job.progress.is_none()
        } else {
            is_free
        };
        (is_due
            && job.is_waiting()
            && job.builder.is_none()
            && active.unfit.is_none()
            && active.storage_wait.is_none())
        .then(|| AllocationRequest::new(job, queue))
    }

    /// Takes the job's next step within its allocation. If that is to give it up, returns when it was asked for.
    fn carry_on(&mut self, id: JobId) -> Option<Timestamp> {
        let job = self.jobs[&id].job.clone();
        let allocation = job
            .allocation()
            .filter(|_| job.is_waiting() && job.builder.is_none())?;
        if self.ask_of(id).as_ref() != Some(&allocation.ask) {
            self.record(id, Event::TakenBack);
            return Some(allocation.asked_at);
        }
        let placement: Vec<_> = allocation
            .nodes
            .iter()
            .map(|guest| guest.assignment.clone())
            .collect();
        let node = placement.first()?.node.clone();
        let is_built = job.state != JobState::Building;
        self.record(
            id,
            if is_built {
                Event::Started {
                    placement,
                    in_turn: false,
                }
            } else {
                Event::BuildStarted { node }
            },
        );
        self.start_everywhere(id);
        None
    }

    /// Hands over a job that has no allocation, if it is due. Returns why it waits, unless the scheduler knows.
    fn offer(&mut self, id: JobId, asked_at: Timestamp, tabs: &mut Tabs) -> Option<Arc<Waiting>> {
        let job = self.jobs[&id].job.clone();
        let is_slurms = self.site.is_slurms(&job.plan.needs.queue);
        if is_slurms && job.state == JobState::Building && job.builder.is_none() {
            self.record(id, Event::BuildPutOff);
        } else if !is_slurms && job.scheduling.is_build_put_off {
            self.record(id, Event::BuildDue);
        }
        let ask = self.ask_of(id)?;
        if let Some((reason, message)) = self
            .limit_on(&job, &ask, tabs)
            .filter(|_| !job.scheduling.urgent)
        {
            let waiting = |message: &String| Waiting {
                reason,
                message: message.clone(),
                position: None,
                estimated_start: None,
            };
            return Some(
                tabs.sentences
                    .entry(message)
                    .or_insert_with_key(|message| waiting(message).into())
                    .clone(),
            );
        }
        self.record(
            id,
            Event::HandedOver {
                ask: ask.into(),
                asked_at,
            },
        );
        tabs.add(&self.jobs[&id].job);
        Some(up_to_slurm("It is being handed to Slurm.", None))
    }

    fn limit_on(
        &self,
        job: &Job,
        ask: &AllocationRequest,
        tabs: &Tabs,
    ) -> Option<(WaitReason, String)> {
        let array = job.member.and_then(|member| {
            Some((
                member.array,
                self.jobs[&member.array]
                    .job
                    .plan
                    .job_group
                    .as_ref()?
                    .limit?,
            ))
        });
        if let Some((_, limit)) =
            array.filter(|(array, limit)| tabs.members.get(array) >= Some(limit))
        {
            let message = format!(
                "Waiting its turn: the array runs {} at a time.",
                count(limit, "job")
            );
            return Some((WaitReason::ArrayLimit, message));
        }
        let queue = &job.plan.needs.queue;
        let cores = tabs
            .cores
            .get(&(job.owner, queue.clone()))
            .unwrap_or(&0)
            .saturating_add(ask.cores());
        let most_cores = self.site.queue(queue)?.max_running_cores_per_user;
        let most_jobs = self.settings.slurm.jobs_per_user.get();
        let limit = match most_cores.filter(|&most| cores > most) {
            Some(most) => format!(
                "the queue gives each user {} at a time",
                count(most, "core")
            ),
            None if tabs.waiting_jobs.get(&job.owner) >= Some(&most_jobs) => {
                format!(
                    "each user may have {} waiting in Slurm",
                    count(most_jobs, "job")
                )
            }
            None => return None,
        };
        Some((
            WaitReason::UserLimit,
            format!("Waiting for its owner's other jobs: {limit}."),
        ))
    }

    /// Drops news of an allocation that the job no longer has.
    pub fn on_news(&mut self, ticket: Ticket, news: News) {
        let id = ticket.job;
        let now = self.now;
        let grace_s = self.settings.node_grace_s.get();
        let Some(allocation) = self.allocation(ticket) else {
            return;
        };
        let slurm_id = allocation.slurm_id;
        let is_granted = !allocation.nodes.is_empty();
        let wait = match news {
            News::Accepted(slurm_id) => return self.note_slurm_id(id, slurm_id),
            News::Ended(outcome) => {
                self.lose_allocation(id, outcome);
                // Slurm has seen to it that nothing of the attempt is left.
                let lost_on = self
                    .jobs
                    .get(&id)
                    .map(|active| active.job.scheduling.lost_on.clone())
                    .unwrap_or_default();
                return lost_on
                    .into_iter()
                    .for_each(|node| self.record(id, Event::AttemptGone { node: Some(node) }));
            }
            _ if is_granted => return,
            News::Refused(cause) => {
                return self.lose_allocation(
                    id,
                    Outcome::new(Cause::SlurmRefused, format!("Slurm refused it: {cause}.")),
                );
            }
            News::Delayed(cause) => up_to_slurm(
                format!("Waiting for Slurm to answer or to take it: {cause}."),
                None,
            ),
            News::Pending { reason, start } => {
                let why = if reason == "None" {
                    String::new()
                } else {
                    format!(", for the reason {reason}")
                };
                up_to_slurm(
                    format!(
                        "Waiting in Slurm as job {}{why}.",
                        slurm_id.unwrap_or_default()
                    ),
                    start,
                )
            }
            News::Running
                if self
                    .active(id)
                    .allocated_at
                    .get_or_insert(now)
                    .plus_seconds(grace_s)
                    <= now =>
            {
                let message = format!(
                    "Slurm started it, but its workers did not all reach the server within {}. They were told to use {}.",
                    seconds(grace_s),
                    self.settings.url_for_slurm()
                );
                return self.lose_allocation(id, Outcome::new(Cause::LaunchFailed, message));
            }
            News::Running => up_to_slurm(
                "Slurm has started it. Waiting for its workers to connect.",
                None,
            ),
        };
        self.active(id).slurm_wait = Some(wait);
    }

    pub(super) fn allocation(&self, ticket: Ticket) -> Option<&skep_model::Allocation> {
        self.jobs
            .get(&ticket.job)?
            .job
            .allocation()
            .filter(|allocation| allocation.asked_at == ticket.asked_at)
    }

    pub(super) fn note_slurm_id(&mut self, id: JobId, slurm_id: u64) {
        if self.jobs[&id]
            .job
            .allocation()
            .is_some_and(|allocation| allocation.slurm_id.is_none())
        {
            self.record(id, Event::SlurmAccepted { slurm_id });
        }
    }

    pub(super) fn lose_allocation(&mut self, id: JobId, outcome: Outcome) {
        let active = &self.jobs[&id];
        if let Some(builder) = active
            .job
            .builder
            .clone()
            .filter(|_| outcome.cause == Cause::NodeLost)
        {
            self.lose_part_with(id, &builder, outcome);
            if self.jobs.contains_key(&id) {
                self.record(id, Event::TakenBack);
            }
            return;
        } else if active.job.started_at.is_none() {
            let outcome = active.job.stopping.clone().unwrap_or(outcome);
            return self.record(id, Event::Finished { outcome });
        }
        for node in active.busy_nodes().cloned().collect::<Vec<_>>() {
            self.lose_part_with(id, &node, outcome.clone());
        }
    }
}
