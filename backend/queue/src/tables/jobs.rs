//! The unfinished jobs, with the indexes that spare the queue from looking at them all.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use skep_model::{
    Event, Job, JobFile, JobId, JobState, NodeName, RemoteExit, RemoteStart, Timestamp, Waiting,
    overlay,
};
use skep_scheduler::Claim;

use crate::jobs::reports::TaskOutcome;
use crate::tables::backlog::{Backlog, Load};

/// The files that a job has before it runs. Jobs with the same files share these lists.
#[derive(Clone, Default)]
pub struct JobFiles {
    pub inputs: Arc<[JobFile]>,
    pub built: Arc<[JobFile]>,
}

/// The reasons for which a job is kept from the scheduler.
#[derive(Default)]
pub(crate) struct Obstacles {
    /// The registered nodes, or the rules, leave the job no shape.
    pub unfit: Option<Arc<Waiting>>,
    /// The job's owner is over their quota.
    pub storage: Option<Arc<Waiting>>,
    /// The job is in one of Slurm's queues.
    pub slurm: Option<Arc<Waiting>>,
}

impl Obstacles {
    /// Returns the reason that is shown to the user.
    pub fn first(&self) -> Option<Arc<Waiting>> {
        self.unfit
            .as_ref()
            .or(self.storage.as_ref())
            .or(self.slurm.as_ref())
            .cloned()
    }
}

/// What a job's nodes have reported about its present task.
#[derive(Default)]
pub(crate) struct TaskProgress {
    /// The nodes that have finished their part. A node that was lost has no outcome.
    pub ends: BTreeMap<NodeName, Option<TaskOutcome>>,
    /// The nodes on which the user's processes have gone, while the task is stopping.
    pub quiet: BTreeSet<NodeName>,
    /// The commands that `mpirun` has asked other nodes to run, until those report their exits.
    pub remote_starts: Vec<RemoteStart>,
    /// Those exits are kept in case the first node was away when they came.
    pub remote_exits: Vec<RemoteExit>,
    /// The launches of a notebook whose deadlocks have been recorded.
    pub deadlocked_launches: BTreeSet<u64>,
}

/// An unfinished job, with what the queue keeps about it only in memory.
pub(crate) struct ActiveJob {
    job: Arc<Job>,
    claim: Arc<Claim>,
    /// What the job counts for in the backlog, without its files.
    load: Load,
    files: JobFiles,
    pub obstacles: Obstacles,
    pub task: TaskProgress,
}

impl ActiveJob {
    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    pub fn claim(&self) -> &Arc<Claim> {
        &self.claim
    }

    pub fn files(&self) -> &JobFiles {
        &self.files
    }

    /// Returns the files that the job's next task starts with. Built files replace inputs of the same name.
    pub fn starting_files(&self) -> Vec<JobFile> {
        let left_out: BTreeSet<_> = self.job.plan.left_out.iter().collect();
        let inputs = self
            .files
            .inputs
            .iter()
            .filter(|file| !left_out.contains(&file.path));
        overlay(inputs.cloned(), &self.files.built)
    }

    /// Returns the nodes of the job's present task.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        let running_on = self.job.placement.iter().map(|assignment| &assignment.node);
        self.job.builder.iter().chain(running_on)
    }

    /// Returns those of [`Self::nodes`] that may still have processes of the job.
    pub fn busy_nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.nodes()
            .filter(|node| !self.task.ends.contains_key(node))
    }

    pub fn is_busy_on(&self, node: &NodeName) -> bool {
        self.busy_nodes().any(|busy| busy == node)
    }

    /// Whether the task has begun to end, for any reason.
    pub fn is_ending(&self) -> bool {
        self.job.stopping.is_some() || !self.task.quiet.is_empty() || !self.task.ends.is_empty()
    }

    /// Whether nothing is left that a kill could cut short.
    pub fn is_ready_to_kill(&self) -> bool {
        !self.task.ends.is_empty() || self.nodes().all(|node| self.task.quiet.contains(node))
    }
}

pub(crate) struct JobTable {
    last_id: JobId,
    jobs: BTreeMap<JobId, ActiveJob>,
    /// The jobs that have cores.
    placed: BTreeSet<JobId>,
    /// The jobs that are being built, or wait to be.
    building: BTreeSet<JobId>,
    /// The groups that still have members to make.
    incomplete_groups: BTreeSet<JobId>,
    /// This maps each job to the jobs that may be waiting for it.
    dependents: BTreeMap<JobId, BTreeSet<JobId>>,
    /// Jobs with equal claims share one, which makes the scheduler's passes quicker.
    claims: HashSet<Arc<Claim>>,
    backlog: Backlog,
}

/// Indexing is for a job that the caller has found in the table.
impl std::ops::Index<JobId> for JobTable {
    type Output = ActiveJob;

    fn index(&self, id: JobId) -> &ActiveJob {
        &self.jobs[&id]
    }
}

impl std::ops::IndexMut<JobId> for JobTable {
    fn index_mut(&mut self, id: JobId) -> &mut ActiveJob {
        self.jobs
            .get_mut(&id)
            .expect("the caller has found this job")
    }
}

impl JobTable {
    pub fn new(last_id: JobId) -> Self {
        Self {
            last_id,
            jobs: BTreeMap::new(),
            placed: BTreeSet::new(),
            building: BTreeSet::new(),
            incomplete_groups: BTreeSet::new(),
            dependents: BTreeMap::new(),
            claims: HashSet::new(),
            backlog: Backlog::default(),
        }
    }

    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    pub fn contains(&self, id: JobId) -> bool {
        self.jobs.contains_key(&id)
    }

    pub fn get(&self, id: JobId) -> Option<&ActiveJob> {
        self.jobs.get(&id)
    }

    /// Returns all jobs, sorted by id.
    pub fn iter(&self) -> impl Iterator<Item = &ActiveJob> {
        self.jobs.values()
    }

    pub fn ids(&self) -> Vec<JobId> {
        self.jobs.keys().copied().collect()
    }

    /// Returns the members of a group that have been made and have not ended. Other jobs have none.
    pub fn members(&self, id: JobId) -> impl Iterator<Item = &Arc<Job>> {
        self.jobs
            .range(self[id].job.member_ids())
            .map(|(_, member)| &member.job)
    }

    pub fn member_ids(&self, id: JobId) -> Vec<JobId> {
        self.members(id).map(|member| member.id).collect()
    }

    pub fn placed(&self) -> &BTreeSet<JobId> {
        &self.placed
    }

    pub fn building(&self) -> &BTreeSet<JobId> {
        &self.building
    }

    pub fn incomplete_groups(&self) -> &BTreeSet<JobId> {
        &self.incomplete_groups
    }

    pub fn busy_on(&self, node: &NodeName) -> Vec<JobId> {
        let with_tasks = self.building.iter().chain(&self.placed).copied();
        with_tasks.filter(|&id| self[id].is_busy_on(node)).collect()
    }

    pub fn dependents_of(&self, id: JobId) -> Vec<JobId> {
        self.dependents
            .get(&id)
            .into_iter()
            .flatten()
            .copied()
            .collect()
    }

    pub fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    pub fn last_id(&self) -> JobId {
        self.last_id
    }

    /// Gives out `count` new ids, and returns the first.
    pub fn reserve_ids(&mut self, count: u32) -> JobId {
        let first = JobId(self.last_id.0 + 1);
        self.last_id.0 += i64::from(count);
        first
    }

    pub fn insert(&mut self, job: Arc<Job>, mut files: JobFiles, obstacles: Obstacles) {
        let load = Load::of(&job);
        self.backlog.add(job.owner, load);
        // A member has its group's lists, which have been counted.
        if job.member.is_none() {
            files.inputs = self.backlog.add_files(job.owner, files.inputs);
            files.built = self.backlog.add_files(job.owner, files.built);
        }
        self.list_as_dependent(&job);
        self.update_indexes(&job);

        let claim = self.shared_claim(&job);
        self.jobs.insert(
            job.id,
            ActiveJob {
                job,
                claim,
                load,
                files,
                obstacles,
                task: TaskProgress::default(),
            },
        );
    }

    /// Applies an event, and returns the job as it then is. A job that has ended leaves the table.
    pub fn apply(&mut self, id: JobId, event: &Event, now: Timestamp) -> Arc<Job> {
        let job = self.edit(id, |job| job.apply(event, now));
        if matches!(
            event,
            Event::Changed { .. } | Event::SoftwareChosen { .. } | Event::EnvironmentBuilt { .. }
        ) {
            self.follow_new_plan(&job);
        }
        if job.state.is_final() {
            self.remove(id);
        }
        job
    }

    /// Changes a job without an event, and returns it as it then is. The change must not touch its plan.
    pub fn edit(&mut self, id: JobId, change: impl FnOnce(&mut Job)) -> Arc<Job> {
        let job = &mut self[id].job;
        change(Arc::make_mut(job));
        let job = job.clone();
        self.update_indexes(&job);
        job
    }

    pub fn set_built_files(&mut self, id: JobId, built: Vec<JobFile>) {
        let owner = self[id].job.owner;
        let built = self.backlog.add_files(owner, built.into());
        let earlier = std::mem::replace(&mut self[id].files.built, built);
        self.backlog.remove_files(owner, &earlier);
    }

    /// Drops the claims and the lists of dependents that no job needs. The dependents of a job that has
    /// ended are kept while `is_unannounced` says that they have yet to be told.
    pub fn drop_unused(&mut self, is_unannounced: impl Fn(JobId) -> bool) {
        self.claims.retain(|claim| Arc::strong_count(claim) > 1);
        self.dependents
            .retain(|id, _| self.jobs.contains_key(id) || is_unannounced(*id));
    }

    fn remove(&mut self, id: JobId) {
        let ActiveJob {
            job, load, files, ..
        } = self
            .jobs
            .remove(&id)
            .expect("the caller has found this job");
        self.backlog.remove(job.owner, load);
        if job.member.is_none() {
            self.backlog.remove_files(job.owner, &files.inputs);
            self.backlog.remove_files(job.owner, &files.built);
        }
    }

    fn follow_new_plan(&mut self, job: &Job) {
        self[job.id].claim = self.shared_claim(job);
        self.list_as_dependent(job);

        let load = Load::of(job);
        let earlier = std::mem::replace(&mut self[job.id].load, load);
        self.backlog.remove(job.owner, earlier);
        self.backlog.add(job.owner, load);
    }

    fn shared_claim(&mut self, job: &Job) -> Arc<Claim> {
        let claim = Claim::new(&job.owner_name, &job.plan);
        if let Some(shared) = self.claims.get(&claim) {
            return shared.clone();
        }
        let claim = Arc::new(claim);
        self.claims.insert(claim.clone());
        claim
    }

    fn list_as_dependent(&mut self, job: &Job) {
        for dependency in &job.scheduling.awaiting {
            self.dependents
                .entry(dependency.job)
                .or_default()
                .insert(job.id);
        }
    }

    fn update_indexes(&mut self, job: &Job) {
        let is_placed = job.state == JobState::Running && !job.placement.is_empty();
        for (index, belongs) in [
            (&mut self.placed, is_placed),
            (&mut self.building, job.state == JobState::Building),
            (&mut self.incomplete_groups, job.unmade_waiting() > 0),
        ] {
            if belongs {
                index.insert(job.id);
            } else {
                index.remove(&job.id);
            }
        }
    }
}
