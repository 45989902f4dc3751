//! Decides which jobs Slurm is to have.
//!
//! Holds, dependencies, earliest starts and limits stay with Skep. A job is handed over only when none of
//! them keeps it back. It is taken back if one does again, or if the job is changed.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::words::count;
use skep_model::{
    AllocationId, AllocationRequest, Event, Job, JobId, JobState, Name, Timestamp, UserId,
    WaitReason, Waiting,
};

use crate::Queue;
use crate::slurm::status::wait_for_slurm;
use crate::tables::jobs::ActiveJob;

/// What Slurm has been given already, counted for the limits on users and groups.
#[derive(Default)]
struct HandedOver {
    waiting_jobs: HashMap<UserId, u32>,
    cores: HashMap<(UserId, Name), u32>,
    gpus: HashMap<(UserId, Name), u32>,
    members: HashMap<JobId, u32>,
    /// Thousands of jobs may wait for the same reason, and then share one message.
    waits: HashMap<String, Arc<Waiting>>,
}

impl HandedOver {
    fn add(&mut self, job: &Job) {
        let Some(allocation) = job.allocation() else {
            return;
        };
        if allocation.nodes.is_empty() {
            *self.waiting_jobs.entry(job.owner).or_default() += 1;
        }
        *self
            .cores
            .entry((job.owner, job.plan.needs.queue.clone()))
            .or_default() += allocation.ask.cores();
        if allocation.ask.gpus.is_some() {
            *self
                .gpus
                .entry((job.owner, job.plan.needs.queue.clone()))
                .or_default() += allocation.ask.least_gpus().max(job.gpus());
        }
        if let Some(member) = job.member {
            *self.members.entry(member.array).or_default() += 1;
        }
    }

    fn share(&mut self, waiting: Waiting) -> Arc<Waiting> {
        self.waits
            .entry(waiting.message.clone())
            .or_insert_with(|| waiting.into())
            .clone()
    }
}

impl Queue {
    /// Moves every job in a Slurm queue one step on. Returns the reasons of the groups that have yet to be
    /// built, which the scheduler does not see.
    pub(crate) fn hand_over_to_slurm(&mut self) -> HashMap<JobId, Waiting> {
        let concerned = self
            .jobs
            .iter()
            .filter(|active| self.concerns_slurm(active));
        let ids: Vec<JobId> = concerned.map(|active| active.job().id).collect();

        let mut asked_at = self.now;
        let mut handed_over = HandedOver::default();
        for &id in &ids {
            if let Some(given_up) = self.advance_allocation(id) {
                // A new allocation with the same time would pass for the one that was given up.
                asked_at = asked_at.max(given_up.asked_at.plus_millis(1));
            }
            handed_over.add(self.jobs[id].job());
        }

        let mut unbuilt_groups = HashMap::new();
        for id in ids {
            if self.jobs[id].job().allocation().is_none() {
                self.move_build_if_needed(id);
                self.jobs[id].obstacles.slurm =
                    self.hand_over_if_due(id, asked_at, &mut handed_over);
            }
            let active = &self.jobs[id];
            if active.job().is_group()
                && active.job().scheduling.is_build_put_off
                && let Some(wait) = active.obstacles.first()
            {
                unbuilt_groups.insert(id, Waiting::clone(&wait));
            }
        }
        unbuilt_groups
    }

    /// Whether the job is in a Slurm queue, or has just left one.
    fn concerns_slurm(&self, active: &ActiveJob) -> bool {
        let job = active.job();
        active.obstacles.slurm.is_some()
            || job.scheduling.is_build_put_off
            || job.allocation().is_some()
            || self.cluster.view.is_slurms(&job.plan.needs.queue)
    }

    /// Returns what the job should be asking of Slurm now, if anything.
    fn due_request(&self, id: JobId) -> Option<AllocationRequest> {
        let active = &self.jobs[id];
        let job = active.job();
        let queue = self
            .cluster
            .view
            .queue(&job.plan.needs.queue)
            .filter(|queue| queue.is_slurms())?;

        let scheduling = &job.scheduling;
        let is_due = if job.is_group() {
            // A group needs an allocation only for its build, which nothing holds back.
            job.progress.is_none()
        } else {
            scheduling.held_by.is_none()
                && scheduling.awaiting.is_empty()
                && scheduling.lost_on.is_empty()
                && job
                    .plan
                    .earliest_start
                    .is_none_or(|start| start <= self.now)
        };
        let is_blocked = active.obstacles.unfit.is_some()
            || active.obstacles.storage.is_some()
            || job.plan.awaited_environment().is_some();
        (is_due && !is_blocked && job.is_waiting() && job.builder.is_none())
            .then(|| AllocationRequest::new(job, queue))
    }

    /// Starts the job's build or run if its allocation is ready. If the allocation no longer suits the job,
    /// this gives it up and returns it.
    fn advance_allocation(&mut self, id: JobId) -> Option<AllocationId> {
        let job = self.jobs[id].job().clone();
        let allocation = job.allocation()?;
        if !job.is_waiting() || job.builder.is_some() {
            return None;
        }
        if self.due_request(id).as_ref() != Some(&allocation.ask) {
            self.record(id, Event::TakenBack);
            return AllocationId::of(&job);
        }

        let first = allocation.nodes.first()?;
        let event = if job.state == JobState::Building {
            Event::BuildStarted {
                node: first.assignment.node.clone(),
            }
        } else {
            let placement = allocation.nodes.iter().map(|node| node.assignment.clone());
            Event::Started {
                placement: placement.collect(),
                in_turn: false,
            }
        };
        self.record(id, event);
        self.start_task(id);
        None
    }

    /// A job in a Slurm queue is built within its allocation, and any other job on the cluster's own nodes.
    fn move_build_if_needed(&mut self, id: JobId) {
        let job = self.jobs[id].job();
        let is_in_slurm_queue = self.cluster.view.is_slurms(&job.plan.needs.queue);
        let is_ready_to_build = job.builder.is_none() && job.plan.awaited_environment().is_none();
        if is_in_slurm_queue && job.state == JobState::Building && is_ready_to_build {
            self.record(id, Event::BuildPutOff);
        } else if !is_in_slurm_queue && job.scheduling.is_build_put_off {
            self.record(id, Event::BuildDue);
        }
    }

    /// Returns why the job waits, unless that is a reason that the scheduler knows.
    fn hand_over_if_due(
        &mut self,
        id: JobId,
        asked_at: Timestamp,
        handed_over: &mut HandedOver,
    ) -> Option<Arc<Waiting>> {
        let request = self.due_request(id)?;
        let job = self.jobs[id].job();
        if !job.scheduling.urgent
            && let Some(waiting) = self.limit_in_the_way(job, &request, handed_over)
        {
            return Some(handed_over.share(waiting));
        }

        self.record(
            id,
            Event::HandedOver {
                ask: request.into(),
                asked_at,
            },
        );
        handed_over.add(self.jobs[id].job());
        Some(wait_for_slurm("It is being handed to Slurm."))
    }

    fn limit_in_the_way(
        &self,
        job: &Job,
        request: &AllocationRequest,
        handed_over: &HandedOver,
    ) -> Option<Waiting> {
        if let Some(member) = job.member
            && let Some(group) = &self.jobs[member.array].job().plan.job_group
            && let Some(limit) = group.limit
            && handed_over.members.get(&member.array) >= Some(&limit)
        {
            let message = format!(
                "Waiting its turn: the array runs {} at a time.",
                count(limit, "job")
            );
            return Some(Waiting::new(WaitReason::ArrayLimit, message));
        }

        let queue = self.cluster.view.queue(&job.plan.needs.queue)?;
        let line = (job.owner, queue.name.clone());
        let own_cores = handed_over.cores.get(&line).unwrap_or(&0);
        let own_gpus = handed_over.gpus.get(&line).unwrap_or(&0);
        let max_jobs = self.settings.slurm_jobs_per_user;
        let queue_gives =
            |max: u32, noun| format!("the queue gives each user {} at a time", count(max, noun));
        let limit = match (
            queue.max_running_cores_per_user,
            queue.max_running_gpus_per_user,
        ) {
            (Some(max), _) if own_cores.saturating_add(request.cores()) > max => {
                queue_gives(max, "core")
            }
            (_, Some(max))
                if request.gpus.is_some()
                    && own_gpus.saturating_add(request.least_gpus()) > max =>
            {
                queue_gives(max, "GPU")
            }
            _ if handed_over.waiting_jobs.get(&job.owner) >= Some(&max_jobs) => format!(
                "each user may have {} waiting in Slurm",
                count(max_jobs, "job")
            ),
            _ => return None,
        };
        Some(Waiting::new(
            WaitReason::UserLimit,
            format!("Waiting for its owner's other jobs: {limit}."),
        ))
    }
}
