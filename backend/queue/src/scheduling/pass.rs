//! One pass of the scheduler over the queue's jobs.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::{Job, JobId, JobState, Shape, Timestamp, Waiting};
use skep_scheduler::{
    Claim, ClusterView, Gate, Ledger, Pending, Request, Running, Schedule, Snapshot,
};

use crate::jobs::losses::wait_for_lost_attempt;
use crate::tables::jobs::ActiveJob;

/// What a pass needs to know about one job.
#[derive(Clone)]
pub(crate) struct PassEntry {
    pub job: Arc<Job>,
    pub claim: Arc<Claim>,
    /// This keeps the job from starting, whatever the nodes have free.
    pub obstacle: Option<Arc<Waiting>>,
}

impl From<&ActiveJob> for PassEntry {
    fn from(active: &ActiveJob) -> Self {
        Self {
            job: active.job().clone(),
            claim: active.claim().clone(),
            obstacle: active.obstacles.first(),
        }
    }
}

/// The entries must be sorted by id, so that a group comes before its members.
pub(crate) fn run_pass<'a>(
    view: &ClusterView,
    ledger: &Ledger,
    entries: impl Iterator<Item = &'a PassEntry> + Clone,
    now: Timestamp,
) -> Schedule {
    ask_scheduler(view, ledger, entries, now, skep_scheduler::plan)
}

/// Describes the jobs to the scheduler, and puts a question to it.
pub(crate) fn ask_scheduler<'a, T>(
    view: &ClusterView,
    ledger: &Ledger,
    entries: impl Iterator<Item = &'a PassEntry> + Clone,
    now: Timestamp,
    question: impl FnOnce(&Snapshot) -> T,
) -> T {
    let lost_attempts: HashMap<JobId, Waiting> = entries
        .clone()
        .filter_map(|entry| Some((entry.job.id, wait_for_lost_attempt(&entry.job)?)))
        .collect();
    let mut running = Vec::new();
    let mut pending = Vec::new();
    let mut groups: HashMap<JobId, &Job> = HashMap::new();
    // For each group, this has the place in `pending` of the member that its unmade ones follow.
    let mut leaders: HashMap<JobId, usize> = HashMap::new();

    for entry in entries {
        let job = &entry.job;
        let group_id = job.member.map(|member| member.array);
        if job.is_group() {
            groups.insert(job.id, job);
        } else if let Some(started_at) = job.started_at {
            // A job that runs under Slurm takes nothing of the cluster's own nodes.
            if job.allocation().is_none() {
                running.push(Running {
                    id: job.id,
                    claim: &entry.claim,
                    parts: &job.placement,
                    started_at,
                    time_limit_s: job.plan.time_limit_s,
                    array: group_id,
                });
            }
        } else if job.state != JobState::Building {
            let group = group_id.and_then(|id| groups.get(&id));
            if let Some(group) = group
                && group.is_led_by(job)
            {
                leaders.insert(group.id, pending.len());
            }
            let group_limit = group.and_then(|group| group.plan.job_group.as_ref()?.limit);
            // Only an earliest start may keep a job waiting for the clock.
            let latest_eligible_at = job.plan.earliest_start.map_or(now, |start| start.max(now));
            pending.push(Pending {
                id: job.id,
                claim: &entry.claim,
                request: Request::from(&job.plan),
                shape: job.shape.as_ref().unwrap_or(&Shape::Packed),
                gate: gate_of(entry, &lost_attempts),
                eligible_at: job.eligible_at().min(latest_eligible_at),
                array: group_id.map(|id| (id, group_limit)),
                followers: 0,
            });
        }
    }

    for (group, place) in leaders {
        pending[place].followers = groups[&group].unmade_waiting();
    }
    question(&Snapshot {
        cluster: view,
        ledger,
        running: &running,
        pending: &pending,
        now,
    })
}

fn gate_of<'a>(entry: &'a PassEntry, lost_attempts: &'a HashMap<JobId, Waiting>) -> Gate<'a> {
    let scheduling = &entry.job.scheduling;
    if scheduling.held_by.is_some() {
        Gate::Held
    } else if !scheduling.lost_on.is_empty() {
        Gate::Unfit(&lost_attempts[&entry.job.id])
    } else if let Some(obstacle) = &entry.obstacle {
        Gate::Unfit(obstacle)
    } else if !scheduling.awaiting.is_empty() {
        Gate::After(&scheduling.awaiting)
    } else if scheduling.urgent {
        Gate::Urgent
    } else {
        Gate::Open
    }
}
