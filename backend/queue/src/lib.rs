//! The state of unfinished jobs and of nodes, as plain functions with no I/O and no clock.
//!
//! Each `on_*` function changes memory and adds to [`Effects`]. The caller must commit the effects'
//! batch before it sends their messages, and must rebuild the queue if the commit fails.
//!
//! A task's reports are kept only in memory until its job's next event. That is safe because a worker
//! repeats them on every connection until it is told to forget the task.

mod arrays;
mod backlog;
mod builds;
mod clock;
mod configure;
mod dependencies;
mod dispatch;
mod draining;
mod guests;
mod handover;
mod letters;
mod losses;
mod membership;
mod outlook;
mod reports;
mod settling;
mod signals;
#[cfg(test)]
mod simulation;
mod tasks;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use jiff::tz::TimeZone;
use skep_model::records::{ChangeSet, Idempotency, ReusableBuild, NodeRecord, UserCharges};
use skep_model::{
    Cause, Event, FileOrigin, Job, JobFile, JobId, JobSpec, JobState, Machine, NodeName, Outcome,
    Phase, Plan, RemoteStart, Setup, TaskId, Timestamp, User, UserId, UserName, Waiting,
};
use skep_protocol::worker::ToWorker;
use skep_scheduler::{Claim, ClusterView, Ledger};

pub(crate) use builds::BuildKey;
pub(crate) use configure::People;
pub use configure::SetupChange;
pub(crate) use dependencies::{Fates, never_met};
pub(crate) use draining::Check;
pub(crate) use handover::News;
pub(crate) use membership::NodeStatus;
pub(crate) use outlook::Outlook;
pub(crate) use reports::{Ended, TaskReport};
pub(crate) use waiting::Steering;

use crate::{Result, Settings};
use backlog::{Backlog, Load};
use dispatch::Passes;
use membership::{Link, Member};

#[derive(Default)]
pub(crate) struct Effects {
    pub batch: ChangeSet,
    pub messages: Vec<(NodeName, ToWorker)>,
    /// One-job nodes whose connections are to be closed after those.
    pub dismissed: Vec<NodeName>,
    /// Slurm has something to be told, or may have something to tell.
    pub wakes_slurm: bool,
    /// How many members of arrays were cancelled without ever having been made.
    pub unmade_cancelled: u32,
}

pub(crate) struct Submission {
    pub owner: User,
    pub spec: JobSpec,
    pub plan: Plan,
    pub inputs: Vec<JobFile>,
    /// Only for a rerun. Other jobs get theirs when they start.
    pub inherited: Vec<JobFile>,
    pub notes: Vec<String>,
    pub earlier_build: Option<EarlierBuild>,
    pub idempotency: Option<Idempotency>,
}

pub(crate) struct EarlierBuild {
    pub job: JobId,
    pub build: ReusableBuild,
    pub files: Vec<JobFile>,
}

struct Active {
    job: Arc<Job>,
    claim: Arc<Claim>,
    /// Why it has no shape.
    unfit: Option<Arc<Waiting>>,
    /// Why it waits in a queue of Slurm's.
    slurm_wait: Option<Arc<Waiting>>,
    /// Set while its owner is over their quota.
    storage_wait: Option<Arc<Waiting>>,
    /// When Slurm was first seen to have started it.
    allocated_at: Option<Timestamp>,
    /// What it counts for in the backlog, without its files.
    load: Load,
    inputs: Arc<[JobFile]>,
    built: Arc<[JobFile]>,
    /// The nodes that have finished their part of the run. `None` for one that was lost.
    ends: BTreeMap<NodeName, Option<Ended>>,
    quiet: BTreeSet<NodeName>,
    /// What `mpirun` has asked other nodes for, until they report its exit.
    remote_starts: Vec<RemoteStart>,
    /// The exits of those, in case the first node was away when they came.
    remote_exits: Vec<skep_model::RemoteExit>,
}

impl Active {
    /// What keeps it from the scheduler.
    fn obstacle(&self) -> Option<Arc<Waiting>> {
        [&self.unfit, &self.storage_wait, &self.slurm_wait]
            .into_iter()
            .flatten()
            .next()
            .cloned()
    }

    /// What its next task starts with. What was built takes the place of inputs of the same name.
    fn files(&self) -> Vec<JobFile> {
        let left_out: BTreeSet<_> = self.job.plan.left_out.iter().collect();
        let inputs = self
            .inputs
            .iter()
            .filter(|file| !left_out.contains(&file.path));
        skep_model::overlay(inputs.cloned(), &self.built)
    }

    fn task_id(&self) -> TaskId {
        let Job {
            id: job,
            state,
            build_attempt,
            attempt,
            ..
        } = *self.job;
        match state {
            JobState::Building => TaskId {
                job,
                phase: Phase::Build,
                attempt: build_attempt,
            },
            _ => TaskId {
                job,
                phase: Phase::Run,
                attempt,
            },
        }
    }

    /// The nodes of its present task.
    fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.job
            .builder
            .iter()
            .chain(self.job.placement.iter().map(|part| &part.node))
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
    guests: BTreeMap<NodeName, guests::Visit>,
    setup: Arc<Setup>,
    /// The server's.
    zone: TimeZone,
    /// What [`Self::refresh`] last made of `members` and `setup`.
    site: Arc<ClusterView>,
    site_expires: Timestamp,
    /// Something has changed that may decide whether a waiting job can ever run.
    is_unsettled: bool,
    ledger: Arc<Ledger>,
    claims: HashSet<Arc<Claim>>,
    /// Who may be waiting for each job.
    dependents: BTreeMap<JobId, BTreeSet<JobId>>,
    /// Jobs as they were on starting or ending, until their arrays and dependents have been told.
    moved: VecDeque<Arc<Job>>,
    /// Those of `jobs` that have cores, and those that are to be built.
    placed: BTreeSet<JobId>,
    building: BTreeSet<JobId>,
    /// The arrays that still have members to make.
    unmade_arrays: BTreeSet<JobId>,
    over_quota: HashSet<UserId>,
    backlog: Backlog,
    passes: Passes,
    now: Timestamp,
    effects: Effects,
}

/// A job's inputs, and what was built.
pub(crate) type Files = [Arc<[JobFile]>; 2];

/// What the database has.
pub(crate) struct Stored {
    pub last_id: JobId,
    pub jobs: Vec<(Arc<Job>, Files)>,
    pub nodes: Vec<NodeRecord>,
    pub setup: Setup,
    pub charges: Vec<UserCharges>,
}

impl Queue {
    /// Every node starts as unknown, with a fresh grace period.
    pub fn restore(
        settings: Arc<Settings>,
        stored: Stored,
        zone: TimeZone,
        now: Timestamp,
    ) -> Self {
        let member = |node: NodeRecord| {
            let link = if node.revoked {
                Link::Revoked
            } else {
                Link::Unknown { since: now }
            };
            (
                node.name,
                Member {
                    machine: node.machine.map(Arc::<Machine>::new),
                    drain_reason: node.drain_reason,
                    ..Member::new(link)
                },
            )
        };
        let mut ledger = Ledger::default();
        for UserCharges {
            user,
            group,
            queue,
            last_turn,
            ended,
        } in &stored.charges
        {
            ledger.note_turn(user, queue, *last_turn);
            ended.iter().for_each(|&(core_s, at)| {
                ledger.charge(user, group.as_ref(), core_s, at, &settings.scheduler)
            });
        }
        let mut queue = Self {
            settings,
            last_id: stored.last_id,
            jobs: BTreeMap::new(),
            members: stored.nodes.into_iter().map(member).collect(),
            guests: BTreeMap::new(),
            setup: stored.setup.into(),
            zone,
            site: Arc::default(),
            site_expires: now,
            is_unsettled: true,
            ledger: ledger.into(),
            claims: HashSet::new(),
            dependents: BTreeMap::new(),
            moved: VecDeque::new(),
            placed: BTreeSet::new(),
            building: BTreeSet::new(),
            passes: Passes::default(),
            unmade_arrays: BTreeSet::new(),
            over_quota: HashSet::new(),
            backlog: Backlog::default(),
            now,
            effects: Effects::default(),
        };
        stored
            .jobs
            .into_iter()
            .for_each(|(job, files)| queue.admit(job, files));
        queue.bring_times_out_of_the_future();
        // The server may have stopped between a revocation and its effect on jobs.
        let revoked: Vec<_> = queue
            .members
            .iter()
            .filter(|(_, member)| member.link == Link::Revoked)
            .map(|(name, _)| name.clone())
            .collect();
        revoked.iter().for_each(|node| queue.give_up_revoked(node));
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
        let found = batch
            .idempotency
            .iter()
            .find(|(job, used)| used.key == key && batch.jobs[job].owner == owner);
        found.map(|(job, used)| (*job, used.request_hash.clone()))
    }

    pub fn has_uncommitted_job(&self, owner: UserId) -> bool {
        self.effects
            .batch
            .jobs
            .values()
            .any(|job| job.owner == owner)
    }

    fn intern_claim(&mut self, job: &Job) -> Arc<Claim> {
        let claim = Arc::new(Claim::new(&job.owner_name, &job.plan));
        self.claims.insert(claim.clone());
        self.claims
            .get(&claim)
            .expect("it was just put there")
            .clone()
    }

    fn admit(&mut self, job: Arc<Job>, mut files: Files) {
        let load = Load::of(&job);
        self.backlog.add(job.owner, load);
        // A member has its array's lists.
        if job.member.is_none() {
            files = files.map(|list| self.backlog.add_files(job.owner, list));
        }
        let [inputs, built] = files;

        self.list_as_dependent(&job);
        self.index(&job);
        self.expect_guests(&job);
        let active = Active {
            claim: self.intern_claim(&job),
            slurm_wait: job
                .allocation()
                .map(|_| handover::up_to_slurm("Waiting for news from Slurm.", None)),
            storage_wait: self.storage_wait(&job),
            allocated_at: None,
            job,
            load,
            unfit: None,
            inputs,
            built,
            ends: BTreeMap::new(),
            quiet: BTreeSet::new(),
            remote_starts: Vec::new(),
            remote_exits: Vec::new(),
        };
        self.jobs.insert(active.job.id, active);
    }

    fn index(&mut self, job: &Job) {
        let is_placed = job.state == JobState::Running && !job.placement.is_empty();
        for (index, belongs) in [
            (&mut self.placed, is_placed),
            (&mut self.building, job.state == JobState::Building),
            (&mut self.unmade_arrays, job.unmade_waiting() > 0),
        ] {
            if belongs {
                index.insert(job.id)
            } else {
                index.remove(&job.id)
            };
        }
    }

    /// Returns the first of `count` new ids.
    fn take_ids(&mut self, count: u32) -> JobId {
        let first = JobId(self.last_id.0 + 1);
        self.last_id.0 += i64::from(count);
        self.effects.batch.last_id = Some(self.last_id);
        first
    }

    fn dismiss(&mut self, id: JobId) {
        let Active {
            job,
            load,
            inputs,
            built,
            ..
        } = self
            .jobs
            .remove(&id)
            .expect("the caller has found this job");
        self.backlog.remove(job.owner, load);
        if job.member.is_none() {
            self.backlog.remove_files(job.owner, &inputs);
            self.backlog.remove_files(job.owner, &built);
        }
    }

    pub fn on_submit(&mut self, submission: Submission, fates: &Fates) -> Result<JobId> {
        let Submission {
            owner,
            spec,
            plan,
            inputs,
            inherited,
            notes,
            earlier_build,
            idempotency,
        } = submission;
        self.refresh();
        let job = Job {
            notes,
            ..Job::new(JobId(0), owner.id, owner.name.clone(), spec, plan, self.now)
        };
        settling::check(&self.site, &job, self.now)?;
        waiting::check_room(
            &self.site,
            self.jobs.values().map(|active| &*active.job),
            &job,
            job.run_count(),
        )?;
        let made_at_once = if job.plan.sizes().is_empty() {
            1
        } else {
            job.run_count()
        };
        let load = Load::of(&job)
            .times(made_at_once.into())
            .plus(self.backlog.load_of_files(job.owner, &inputs));
        self.backlog.check_room(&self.settings, job.owner, load)?;

        let id = self.take_ids(1);
        let starts_held = job.plan.starts_held;
        self.save_files(id, FileOrigin::Input, &inputs);
        self.save_files(id, FileOrigin::Inherited, &inherited);
        self.effects
            .batch
            .idempotency
            .extend(idempotency.map(|idempotency| (id, idempotency)));
        self.admit(Job { id, ..job }.into(), [inputs.into(), Arc::default()]);
        self.record(id, Event::Submitted);
        if starts_held {
            self.record(id, Event::Held { by: owner.name });
        }
        self.settle_anew([id], false);
        self.weigh_dependencies(id, fates);
        match earlier_build {
            _ if !self.jobs.contains_key(&id) => {}
            Some(EarlierBuild { job, build, files }) => {
                self.accept_build(id, Some(build), files, Some(job))
            }
            None => self.multiply(id),
        }
        Ok(id)
    }

    /// Does nothing to a job that has finished or is already stopping.
    pub fn on_cancel(&mut self, id: JobId, by: &UserName) {
        // A member that is made only to be cancelled takes no lasting room.
        self.make_member(id);

        self.stop(
            id,
            Outcome::new(Cause::Cancelled, format!("Cancelled by {by}.")),
        );
    }

    fn stop(&mut self, id: JobId, outcome: Outcome) {
        // One that is only stopping in order to run again can still be stopped for good.
        let is_open = |active: &&Active| {
            active.job.stopping.as_ref().is_none_or(|earlier| {
                outcome.cause == Cause::Cancelled && losses::runs_again(&active.job, earlier)
            })
        };
        let Some(active) = self.jobs.get(&id).filter(is_open) else {
            return;
        };
        if active.job.progress.is_some() {
            let members = self.members_of(id);
            self.record(
                id,
                Event::StopRequested {
                    outcome: outcome.clone(),
                },
            );
            for member in members {
                self.stop(member, outcome.clone());
            }
            return self.end_unmade_members(id, &outcome);
        } else if active.nodes().next().is_none() {
            return self.record(id, Event::Finished { outcome });
        }
        self.record(id, Event::StopRequested { outcome });
        self.tell_busy_nodes(id, |task| ToWorker::Stop { task });
    }

    fn tell_busy_nodes(&mut self, id: JobId, message: impl Fn(TaskId) -> ToWorker) {
        let active = &self.jobs[&id];
        self.effects.messages.extend(
            active
                .busy_nodes()
                .map(|node| (node.clone(), message(active.task_id()))),
        );
    }

    fn forget_task(&mut self, id: JobId) {
        let active = &self.jobs[&id];
        self.effects.messages.extend(active.nodes().map(|node| {
            (
                node.clone(),
                ToWorker::Forget {
                    task: active.task_id(),
                },
            )
        }));
    }

    fn active(&mut self, id: JobId) -> &mut Active {
        self.jobs
            .get_mut(&id)
            .expect("the caller has found this job")
    }

    /// The only place where a job changes, but for an array's tally.
    fn record(&mut self, id: JobId, event: Event) {
        let now = self.now;
        let job = &mut self.active(id).job;
        let was_with_slurm = job.allocation().is_some();
        Arc::make_mut(job).apply(&event, now);
        let job = job.clone();
        self.index(&job);
        if was_with_slurm != job.allocation().is_some() {
            self.active(id).allocated_at = None;
            self.effects.wakes_slurm = true;
            self.dismiss_guests(id);
        }
        match event {
            Event::Changed { .. } | Event::SoftwareChosen { .. } => {
                self.active(id).claim = self.intern_claim(&job);
                let load = Load::of(&job);
                let earlier = std::mem::replace(&mut self.active(id).load, load);
                self.backlog.remove(job.owner, earlier);
                self.backlog.add(job.owner, load);
            }
            Event::Started { .. } | Event::Finished { .. } => self.moved.push_back(job.clone()),
            _ => {}
        }
        if job.state.is_final() {
            self.dismiss(id);
        }
        self.effects.batch.jobs.insert(id, job);
        self.effects.batch.events.push((id, now, event));
    }

    /// Carries out what follows from starts and ends, and from what follows from those. True if that let a job go on.
    fn follow_up(&mut self) -> bool {
        let mut has_freed = false;
        while let Some(job) = self.moved.pop_front() {
            self.charge(&job);
            self.mail_owner(&job);
            self.tell_array(&job);
            has_freed |= self.tell_dependents(&job);
        }
        has_freed
    }

    /// For an attempt that has ended.
    fn charge(&mut self, job: &Job) {
        let Some((start, end)) = job.started_at.zip(job.charged_until()) else {
            return;
        };
        let core_s = f64::from(job.cores()) * end.since(start).as_secs_f64();
        let group = job.plan.group.as_ref();
        let policy = &self.settings.scheduler;
        Arc::make_mut(&mut self.ledger).charge(
            &job.owner_name,
            group,
            core_s,
            end.min(self.now),
            policy,
        );
        self.passes.freed_cores += job.cores() as usize;
    }

    /// The job may have ended.
    pub fn on_note(&mut self, id: JobId, note: String) {
        if self.jobs.contains_key(&id) {
            self.note(id, note);
        } else {
            self.effects.batch.late_notes.push((id, self.now, note));
        }
    }

    fn note(&mut self, id: JobId, note: String) {
        if !self.jobs[&id].job.notes.contains(&note) {
            self.record(id, Event::Noted { note });
        }
    }

    fn save_files(&mut self, id: JobId, origin: FileOrigin, files: &[JobFile]) {
        self.effects
            .batch
            .files
            .extend((!files.is_empty()).then(|| (id, origin, files.to_vec())));
    }
}
