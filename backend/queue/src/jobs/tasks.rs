//! Writes the tasks that tell nodes what to build and run.

use std::collections::BTreeMap;

use skep_model::{
    GivenEnvironment, HomeAccess, Host, Interaction, Job, JobId, Mount, NodeAssignment, NodeName,
    Phase, Setup, Task, TaskEnd, TaskId, TaskLimits, TaskOwner, TaskResult, UserId, UserName, Work,
    overlay,
};
use skep_protocol::worker::ToWorker;

use crate::Queue;
use crate::jobs::reports::{TaskOutcome, TaskReport};
use crate::tables::jobs::ActiveJob;

/// A task that prints this many times what its log keeps is taken to be in a loop.
const RUNAWAY_OUTPUT_FACTOR: u64 = 64;
/// A run may have this many processes for each of its threads, beyond those that a build may have.
const PROCESSES_PER_THREAD: u32 = 8;
/// A job that asks for no memory gets at least this much for each rank.
const LEAST_MEMORY_PER_RANK_MB: u64 = 512;
/// A notebook that asks for no memory gets at least this much more, for JupyterLab and its kernels.
const LEAST_MEMORY_FOR_NOTEBOOK_MB: u64 = 1024;

pub fn task_owner(id: UserId, name: &UserName, setup: &Setup) -> TaskOwner {
    let groups = setup.groups_of(name);
    TaskOwner {
        id: id.0 as u32,
        folder: format!("users/{name}").into(),
        group_folders: groups
            .iter()
            .map(|group| format!("groups/{group}").into())
            .collect(),
    }
}

impl Queue {
    /// Tells each of the job's nodes to start its present task.
    pub(crate) fn start_task(&mut self, id: JobId) {
        let active = &self.jobs[id];
        for node in active.nodes() {
            let message = self.start_message(active, node);
            self.effects.send(node, message);
        }
    }

    /// Repeats to a node that has just connected all that it has been told about one job. `kept` are the
    /// tasks that the node has.
    pub(crate) fn repeat_orders(&mut self, id: JobId, node: &NodeName, kept: &[TaskId]) {
        let active = &self.jobs[id];
        let task = active.job().task_id();
        if active.is_ending() && !kept.contains(&task) {
            let never_started = TaskOutcome::from(TaskResult::of(TaskEnd::Stopped));
            return self.on_report(node, task, TaskReport::Ended(never_started.into()));
        }

        let start = self.start_message(active, node);
        self.effects.send(node, start);
        for start in active
            .task
            .remote_starts
            .iter()
            .filter(|start| start.node == *node)
        {
            self.effects.send(
                node,
                ToWorker::RemoteStart {
                    task,
                    start: start.clone(),
                },
            );
        }
        if active.nodes().next() == Some(node) {
            for &exit in &active.task.remote_exits {
                self.effects.send(node, ToWorker::RemoteExit { task, exit });
            }
        }

        if active.is_ready_to_kill() {
            self.effects.send(node, ToWorker::Kill { task });
        } else if active.is_ending() {
            self.effects.send(node, ToWorker::Stop { task });
        } else {
            self.repeat_extension(id, node);
        }
    }

    /// The session that sends the message fills in the spool offset.
    fn start_message(&self, active: &ActiveJob, node: &NodeName) -> ToWorker {
        let build = self.build_task(active);
        let job = active.job();
        let mut task = match job
            .placement
            .iter()
            .position(|assignment| assignment.node == *node)
        {
            Some(index) => self.run_task(job, index, build),
            None => build,
        };
        self.add_recipe(job, &mut task);
        task.limits.printed_bytes = RUNAWAY_OUTPUT_FACTOR
            * match task.id.phase {
                Phase::Build => self.settings.build_limits.output_bytes,
                Phase::Run | Phase::Shell => self.settings.output_limit_bytes,
            };
        ToWorker::Start {
            task: task.into(),
            spool_offset: 0,
        }
    }

    fn build_task(&self, active: &ActiveJob) -> Task {
        let job = active.job();
        // A build may not write to shared mounts, because one that is reused would not write there again.
        let mounts = self.mounts_for(job).map(|mount| Mount {
            writable: false,
            ..mount
        });
        Task {
            id: job.task_id(),
            files: active.starting_files(),
            built: active
                .files()
                .built
                .iter()
                .map(|file| file.path.clone())
                .collect(),
            submitted_at: job.submitted_at,
            root: job.plan.root.clone(),
            mpi: job.plan.needs.mpi.clone(),
            mounts: mounts.collect(),
            env: BTreeMap::new(),
            limits: self.settings.build_limits,
            work: Work::Build {
                line: job.plan.build.clone().unwrap_or_default(),
            },
            is_watched: false,
            is_strict: job.plan.is_strict,
            early_signal: None,
            inherits: false,
            home: self.home_access(job).filter(|home| !home.builds_on_copy),
            interaction: Interaction::None,
            terminal_idle_s: self.settings.terminal_idle_s,
            notebook_idle_s: self.settings.notebook_idle_s,
            environment: job.plan.task_environment().cloned(),
            recipe: None,
            gpus: Vec::new(),
            owner: task_owner(job.owner, &job.owner_name, &self.cluster.setup),
        }
    }

    /// Returns the run of the node at `index` of the job's placement. It has the files and the owner of
    /// the job's `build` task.
    fn run_task(&self, job: &Job, index: usize, build: Task) -> Task {
        let plan = &job.plan;
        let takes_turns = job
            .member
            .is_some_and(|member| self.jobs[member.array].job().plan.takes_turns());
        let inherits_from_dependencies = !plan.starts_fresh && !plan.depends_on.is_empty();
        let mut files = build.files;
        if !plan.run_files.is_empty() {
            files = overlay(files, &plan.run_files);
        }

        let mut env = plan.env.clone();
        env.extend(
            plan.given_environment
                .as_deref()
                .map(GivenEnvironment::variable),
        );

        Task {
            files,
            mounts: self.mounts_for(job).collect(),
            env,
            limits: self.run_limits(job, &job.placement[index]),
            work: self.run_work(job, index),
            gpus: job.placement[index]
                .gpus
                .iter()
                .map(|card| card.id.clone())
                .collect(),
            is_watched: !plan.is_unwatched,
            early_signal: plan.early_signal,
            home: self.home_access(job),
            interaction: plan.interaction,
            inherits: takes_turns || inherits_from_dependencies || plan.has_inherited_files,
            ..build
        }
    }

    /// A job that checks a hand-in gets no mount in which users keep files.
    fn mounts_for(&self, job: &Job) -> impl Iterator<Item = Mount> {
        let is_grading = job.plan.grading.is_some();
        let is_allowed = move |mount: &&Mount| !is_grading || !(mount.writable || mount.private);
        self.settings.mounts.iter().filter(is_allowed).cloned()
    }

    fn home_access(&self, job: &Job) -> Option<HomeAccess> {
        let in_place = job.plan.in_place.as_ref()?;
        Some(HomeAccess {
            user: job.owner_name.clone(),
            groups: self.cluster.setup.groups_of(&job.owner_name),
            folder: in_place.folder.clone(),
            builds_on_copy: in_place.builds_on_copy,
        })
    }

    fn run_limits(&self, job: &Job, assignment: &NodeAssignment) -> TaskLimits {
        let mut memory_mb = assignment.resources.memory_mb;
        if job.plan.memory_mb.is_none() {
            let mut least_mb = LEAST_MEMORY_PER_RANK_MB * u64::from(assignment.ranks);
            if job.plan.interaction == Interaction::Notebook
                && assignment.node == job.placement[0].node
            {
                least_mb += LEAST_MEMORY_FOR_NOTEBOOK_MB;
            }
            memory_mb = memory_mb.max(least_mb);
        }
        if let Some(machine) = self.machine(&assignment.node) {
            memory_mb = memory_mb.min(machine.resources.memory_mb);
        }

        let build_limits = self.settings.build_limits;
        TaskLimits {
            time_s: job.plan.time_limit_s,
            memory_mb,
            processes: build_limits.processes
                + PROCESSES_PER_THREAD * assignment.ranks * job.plan.threads,
            output_bytes: self.settings.output_limit_bytes / job.placement.len() as u64,
            result_files: self.settings.result_file_limit,
            ..build_limits
        }
    }

    fn run_work(&self, job: &Job, index: usize) -> Work {
        let plan = &job.plan;
        let own = &job.placement[index];
        let host = |assignment: &NodeAssignment| Host {
            node: assignment.node.clone(),
            address: self.address_of(&assignment.node),
            ranks: assignment.ranks,
            cores: assignment.resources.cores,
            gpus: assignment.gpus.len() as u32,
        };
        let tunnels = self.tunnels(job);
        Work::Run {
            launch: plan.launch.clone(),
            args: plan.args.clone(),
            stdin: plan.stdin.clone(),
            threads: plan.threads,
            batch: plan.batch.clone(),
            // Members may use one sandbox in turn, and a hidden run could leave its input there for
            // a visible one. So a run that checks a hand-in is not told that it is a member.
            member: if plan.grading.is_some() {
                None
            } else {
                job.member
            },
            queue: plan.needs.queue.to_string(),
            job_name: plan.name.clone(),
            owner: job.owner_name.to_string(),
            hosts: job.placement.iter().map(host).collect(),
            index,
            cores: own.resources.cores,
            cores_are_own: self
                .machine(&own.node)
                .is_some_and(|machine| self.nodes.has_own_processors(&own.node, machine)),
            is_relayed: self.has_private_network(job) && tunnels.is_none(),
            tunnels: tunnels.unwrap_or_default(),
            is_on_shared_storage: self.is_on_shared_storage(job),
            has_own_folders: self.has_own_folders(job),
        }
    }
}
