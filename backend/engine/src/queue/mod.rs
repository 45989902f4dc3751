//! The state of unfinished jobs and of nodes, as plain functions with no I/O and no clock.
//!
//! Each `on_*` function changes memory and adds to [`Effects`]. The caller must commit the effects'
//! batch before it sends their messages, and must rebuild the queue if the commit fails.
//!
//! A task's reports are kept only in memory until its job's next event. That is safe because a worker
//! repeats them on every connection until it is told to forget the task.

mod dispatch;
mod membership;
mod reports;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skep_model::{
    Cause, Event, FileOrigin, Job, JobFile, JobId, JobSpec, JobState, Machine, NodeName, Outcome, Phase, Plan,
    RemoteStart, TaskId, Timestamp, Toolchain, User, UserId, UserName,
};
use skep_protocol::worker::ToWorker;
use skep_scheduler::NeverFits;
use skep_store::{Batch, Idempotency, NodeRecord};

pub(crate) use membership::{NodeStatus, scheduler_node};
pub(crate) use reports::{Ended, TaskReport};

use crate::Settings;
use membership::{Link, Member};

#[derive(Default)]
pub(crate) struct Effects {
    pub batch: Batch,
    pub messages: Vec<(NodeName, ToWorker)>,
}

pub(crate) struct Submission {
    pub owner: User,
    pub spec: JobSpec,
    pub plan: Plan,
    pub inputs: Vec<JobFile>,
    pub notes: Vec<String>,
    pub earlier_build: Option<EarlierBuild>,
    pub idempotency: Option<Idempotency>,
}

pub(crate) struct EarlierBuild {
    pub job: JobId,
    pub key: String,
    pub files: Vec<JobFile>,
}

struct Active {
    job: Job,
    inputs: Vec<JobFile>,
    built: Vec<JobFile>,
    /// The nodes that have finished their part of the run. `None` for one that was lost.
    ends: BTreeMap<NodeName, Option<Ended>>,
    quiet: BTreeSet<NodeName>,
    /// What `mpirun` has asked other nodes for, until they report its exit.
    remote_starts: Vec<RemoteStart>,
    /// The exits of those, in case the first node was away when they came.
    remote_exits: Vec<skep_model::RemoteExit>,
}

impl Active {
    fn new(job: Job, inputs: Vec<JobFile>, built: Vec<JobFile>) -> Self {
        Self {
            job,
            inputs,
            built,
            ends: BTreeMap::new(),
            quiet: BTreeSet::new(),
            remote_starts: Vec::new(),
            remote_exits: Vec::new(),
        }
    }

    /// What its next task starts with. What was built takes the place of inputs of the same name.
    fn files(&self) -> Vec<JobFile> {
        let left_out: BTreeSet<_> = self.job.plan.left_out.iter().collect();
        let files = self.inputs.iter().filter(|file| !left_out.contains(&file.path)).chain(&self.built);
        files.map(|file| (&file.path, file)).collect::<BTreeMap<_, _>>().into_values().cloned().collect()
    }

    fn task_id(&self) -> TaskId {
        let Job { id: job, state, build_attempt, attempt, .. } = self.job;
        match state {
            JobState::Building => TaskId { job, phase: Phase::Build, attempt: build_attempt },
            _ => TaskId { job, phase: Phase::Run, attempt },
        }
    }

    /// The nodes of its present task.
    fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.job.builder.iter().chain(self.job.placement.iter().map(|part| &part.node))
    }

    /// Those of [`Self::nodes`] that may still have its processes.
    fn busy_nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.nodes().filter(|node| !self.ends.contains_key(node))
    }
}

pub(crate) struct Queue {
    settings: Arc<Settings>,
    last_id: JobId,
    jobs: BTreeMap<JobId, Active>,
    members: BTreeMap<NodeName, Member>,
    now: Timestamp,
    effects: Effects,
}

/// Names what a build depends on. The owner is part of it, so that how fast a job starts tells nobody
/// what others have compiled.
pub(crate) fn build_key(owner: UserId, inputs: &[JobFile], plan: &Plan, toolchain: &Toolchain) -> String {
    let inputs: BTreeMap<_, _> = inputs.iter().map(|file| (&file.path, &file.digest)).collect();
    let parts = serde_json::to_vec(&(owner, inputs, &plan.left_out, &plan.root, &plan.build, &plan.mpi, toolchain))
        .expect("paths are strings");
    blake3::hash(&parts).to_string()
}

impl Queue {
    /// Each job comes with its inputs and what was built. Every node starts as unknown, with a fresh
    /// grace period.
    pub fn restore(
        settings: Arc<Settings>,
        last_id: JobId,
        jobs: Vec<(Job, [Vec<JobFile>; 2])>,
        nodes: Vec<NodeRecord>,
        now: Timestamp,
    ) -> Self {
        let member = |node: NodeRecord| {
            let link = if node.revoked { Link::Revoked } else { Link::Unknown { since: now } };
            (node.name, Member { machine: node.machine.map(Arc::<Machine>::new), link })
        };
        let mut queue = Self {
            settings,
            last_id,
            jobs: jobs.into_iter().map(|(job, [inputs, built])| (job.id, Active::new(job, inputs, built))).collect(),
            members: nodes.into_iter().map(member).collect(),
            now,
            effects: Effects::default(),
        };
        // The server may have stopped between a revocation and its effect on jobs.
        let revoked: Vec<_> = queue
            .members
            .iter()
            .filter(|(_, member)| member.link == Link::Revoked)
            .map(|(name, _)| name.clone())
            .collect();
        revoked.iter().for_each(|node| queue.on_revoked(node));
        queue
    }

    /// Sets the time of the events that follow.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    /// The job that took this key since the last commit.
    pub fn uncommitted_key(&self, owner: UserId, key: &str) -> Option<(JobId, String)> {
        let batch = &self.effects.batch;
        let found = batch.idempotency.iter().find(|(job, used)| used.key == key && batch.jobs[job].owner == owner);
        found.map(|(job, used)| (*job, used.request_hash.clone()))
    }

    pub fn on_submit(&mut self, submission: Submission) -> Result<JobId, NeverFits> {
        let Submission { owner, spec, plan, inputs, notes, earlier_build, idempotency } = submission;
        let shape = match skep_scheduler::settle(&(&plan).into(), &self.registered()) {
            Err(NeverFits::NoNodes | NeverFits::Software(_)) => None,
            settled => Some(settled?),
        };
        self.last_id.0 += 1;
        let id = self.last_id;
        let job = Job {
            id,
            owner: owner.id,
            owner_name: owner.name,
            state: if plan.build.is_some() { JobState::Building } else { JobState::Queued },
            spec,
            plan,
            shape: None,
            build_attempt: 0,
            builder: None,
            build_reused_from: None,
            attempt: 0,
            placement: Vec::new(),
            stopping: None,
            outcome: None,
            notes,
            submitted_at: self.now,
            started_at: None,
            finished_at: None,
            files_removed_at: None,
        };
        self.save_files(id, FileOrigin::Input, &inputs);
        self.effects.batch.idempotency.extend(idempotency.map(|idempotency| (id, idempotency)));
        self.jobs.insert(id, Active::new(job, inputs, Vec::new()));
        self.record(id, Event::Submitted);
        match shape {
            Some(_) => self.reshape(id, shape),
            // A node may have joined since it was planned.
            None => self.settle_anew(id, &self.registered()),
        }
        if let Some(EarlierBuild { job, key, files }) = earlier_build {
            self.accept_build(id, key, files, Some(job));
        }
        Ok(id)
    }

    /// Does nothing to a job that has finished or is already stopping.
    pub fn on_cancel(&mut self, id: JobId, by: &UserName) {
        self.stop(id, Outcome::new(Cause::Cancelled, format!("Cancelled by {by}.")));
    }

    fn stop(&mut self, id: JobId, outcome: Outcome) {
        let Some(active) = self.jobs.get(&id).filter(|active| active.job.stopping.is_none()) else { return };
        if active.nodes().next().is_none() {
            return self.record(id, Event::Finished { outcome });
        }
        self.record(id, Event::StopRequested { outcome });
        self.tell_busy_nodes(id, |task| ToWorker::Stop { task });
    }

    fn tell_busy_nodes(&mut self, id: JobId, message: impl Fn(TaskId) -> ToWorker) {
        let active = &self.jobs[&id];
        self.effects.messages.extend(active.busy_nodes().map(|node| (node.clone(), message(active.task_id()))));
    }

    fn forget_task(&mut self, id: JobId) {
        let active = &self.jobs[&id];
        self.effects
            .messages
            .extend(active.nodes().map(|node| (node.clone(), ToWorker::Forget { task: active.task_id() })));
    }

    fn active(&mut self, id: JobId) -> &mut Active {
        self.jobs.get_mut(&id).expect("the caller has found this job")
    }

    /// The only place where a job changes.
    fn record(&mut self, id: JobId, event: Event) {
        let now = self.now;
        let job = &mut self.active(id).job;
        job.apply(&event, now);
        let job = job.clone();
        if job.state.is_final() {
            self.jobs.remove(&id);
        }
        self.effects.batch.jobs.insert(id, job);
        self.effects.batch.events.push((id, now, event));
    }

    fn note(&mut self, id: JobId, note: String) {
        if !self.jobs[&id].job.notes.contains(&note) {
            self.record(id, Event::Noted { note });
        }
    }

    fn save_files(&mut self, id: JobId, origin: FileOrigin, files: &[JobFile]) {
        self.effects.batch.files.extend((!files.is_empty()).then(|| (id, origin, files.to_vec())));
    }
}
