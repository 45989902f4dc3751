//! Hands out builds and runs, and writes the tasks that tell nodes of them.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use skep_model::{
    Ending, Event, Host, Job, JobId, JobState, Machine, Mount, NodeName, Task, TaskId, TaskLimits, TaskResult, UserId,
    WaitReason, Waiting, Work,
};
use skep_protocol::worker::ToWorker;
use skep_scheduler::{Queued, Running, plan, settle};

use super::membership::{Link, Member};
use super::{Active, Ended, Queue, TaskReport};
use crate::settings::bytes;

/// Builds book no cores, so only this keeps a class's first minute from swamping a node.
const MAX_BUILDS_PER_NODE: u32 = 4;
const BUILD_OUTPUT_BYTES: u64 = 1 << 20;
const BASE_PROCESSES: u32 = 256;
const PROCESSES_PER_THREAD: u32 = 8;
const LEAST_MEMORY_PER_RANK_MB: u64 = 512;

impl Queue {
    /// Starts what can start, and says why jobs near the head of the queue wait.
    pub fn dispatch(&mut self) -> HashMap<JobId, Waiting> {
        let mut waits = HashMap::new();
        self.dispatch_builds(&mut waits);

        let jobs = || self.jobs.values().map(|active| &active.job);
        let running = jobs().filter_map(|job| {
            Some(Running {
                job: job.id,
                deadline: job.started_at?.plus_seconds(job.plan.time_limit_s),
                parts: job.placement.clone(),
            })
        });
        let queued = || jobs().filter(|job| job.state == JobState::Queued);
        let shaped = queued()
            .filter_map(|job| Some(Queued { job: job.id, request: (&job.plan).into(), shape: job.shape.as_ref()? }));
        let schedule = plan(&self.nodes_where(Member::takes_work), running.collect(), shaped, self.now);
        waits.extend(schedule.waits);
        for job in queued().filter(|job| job.shape.is_none()) {
            if let Err(cause) = settle(&(&job.plan).into(), &self.registered()) {
                waits.insert(job.id, for_nodes(format!("Waiting for nodes to join. {cause}")));
            }
        }
        for (id, placement) in schedule.starts {
            self.record(id, Event::Started { placement });
            self.start_everywhere(id);
        }
        waits
    }

    /// Users take turns, so that one's hundred builds do not hold up another's first.
    fn dispatch_builds(&mut self, waits: &mut HashMap<JobId, Waiting>) {
        let building = || self.jobs.values().map(|active| &active.job).filter(|job| job.state == JobState::Building);
        if building().all(|job| job.builder.is_some()) {
            return;
        }
        let nodes = self.nodes_where(Member::takes_work);
        let mut builds: Vec<u32> = nodes
            .iter()
            .map(|node| building().filter(|job| job.builder.as_ref() == Some(&node.name)).count() as u32)
            .collect();
        let (started, mut unassigned): (Vec<_>, Vec<_>) = building().partition(|job| job.builder.is_some());
        let mut turns: HashMap<UserId, u32> = HashMap::new();
        let mut turn = |job: &&Job| *turns.entry(job.owner).and_modify(|turn| *turn += 1).or_default();
        started.iter().for_each(|job| _ = turn(job));
        unassigned.sort_by_cached_key(turn);

        let mut starts = Vec::new();
        for job in unassigned {
            let suitable = || (0..nodes.len()).filter(|&at| nodes[at].suits(&(&job.plan).into()));
            if let Some(at) = suitable()
                .filter(|&at| builds[at] < nodes[at].cores.min(MAX_BUILDS_PER_NODE))
                .min_by_key(|&at| builds[at])
            {
                builds[at] += 1;
                starts.push((job.id, nodes[at].name.clone()));
            } else if suitable().next().is_none() {
                let which = if nodes.is_empty() { "none" } else { "none with its MPI" };
                waits.insert(job.id, for_nodes(format!("Waiting for a node to build on: {which} is up.")));
            }
        }
        for (id, node) in starts {
            self.record(id, Event::BuildStarted { node });
            self.start_everywhere(id);
        }
    }

    fn start_everywhere(&mut self, id: JobId) {
        let active = &self.jobs[&id];
        let starts: Vec<_> = active.nodes().map(|node| (node.clone(), self.start_message(active, node))).collect();
        self.effects.messages.extend(starts);
    }

    /// Repeats to a node that has just connected all that it has been told about one job.
    pub(super) fn resume(&mut self, id: JobId, node: &NodeName, kept: &[TaskId]) {
        let active = &self.jobs[&id];
        let task = active.task_id();
        let ending = active.job.stopping.is_some() || !active.quiet.is_empty() || !active.ends.is_empty();
        if ending && !kept.contains(&task) {
            let never_started = Ended {
                result: TaskResult::of(Ending::Stopped),
                files: Vec::new(),
                notes: Vec::new(),
                build_failure: None,
            };
            return self.on_report(node, task, TaskReport::Ended(Box::new(never_started)));
        }
        let mut messages = vec![self.start_message(active, node)];
        let starts = active.remote_starts.iter().filter(|start| start.node == *node);
        messages.extend(starts.map(|start| ToWorker::RemoteStart { task, start: start.clone() }));
        if active.nodes().next() == Some(node) {
            messages.extend(active.remote_exits.iter().map(|&exit| ToWorker::RemoteExit { task, exit }));
        }
        if ending {
            messages.push(if active.is_over() { ToWorker::Kill { task } } else { ToWorker::Stop { task } });
        }
        self.effects.messages.extend(messages.into_iter().map(|message| (node.clone(), message)));
    }

    pub(super) fn machine(&self, node: &NodeName) -> Option<&Machine> {
        self.members.get(node)?.machine.as_deref()
    }

    /// The session that sends it fills in the spool offset.
    fn start_message(&self, active: &Active, node: &NodeName) -> ToWorker {
        let (settings, job) = (&self.settings, &active.job);
        let build_limits = TaskLimits {
            time_s: settings.build_time_limit_s.get(),
            stop_grace_s: settings.stop_grace_s,
            memory_mb: settings.build_memory_mb.get().into(),
            processes: BASE_PROCESSES,
            output_bytes: BUILD_OUTPUT_BYTES,
            result_bytes: bytes(settings.result_limit_mb),
            result_files: settings.file_limit.get(),
        };
        let mut task = Task {
            id: active.task_id(),
            files: active.files(),
            built: active.built.iter().map(|file| file.path.clone()).collect(),
            submitted_at: job.submitted_at,
            root: job.plan.root.clone(),
            mpi: job.plan.mpi.clone(),
            // A build that is reused would not write there again.
            mounts: settings.mounts.iter().map(|mount| Mount { writable: false, ..mount.clone() }).collect(),
            env: Default::default(),
            limits: build_limits,
            work: Work::Build { line: job.plan.build.clone().unwrap_or_default() },
        };
        if let Some(index) = job.placement.iter().position(|part| part.node == *node) {
            let (plan, part) = (&job.plan, &job.placement[index]);
            let least_memory_mb =
                if plan.memory_mb.is_some() { 0 } else { LEAST_MEMORY_PER_RANK_MB * u64::from(part.ranks) };
            let node_memory_mb = self.machine(node).map_or(u64::MAX, |machine| machine.memory_mb);
            let host = |part: &skep_model::Part| Host {
                node: part.node.clone(),
                address: self
                    .machine(&part.node)
                    .and_then(|machine| machine.address)
                    .unwrap_or(Ipv4Addr::LOCALHOST.into()),
                ranks: part.ranks,
            };
            task.env = plan.env.clone();
            task.mounts = settings.mounts.clone();
            task.limits = TaskLimits {
                time_s: plan.time_limit_s,
                memory_mb: part.memory_mb.max(least_memory_mb).min(node_memory_mb),
                processes: BASE_PROCESSES + PROCESSES_PER_THREAD * part.ranks * plan.threads,
                output_bytes: bytes(settings.output_limit_mb) / job.placement.len() as u64,
                ..build_limits
            };
            task.work = Work::Run {
                launch: plan.launch.clone(),
                args: plan.args.clone(),
                stdin: plan.stdin.clone(),
                threads: plan.threads,
                batch: plan.batch.clone(),
                job_name: plan.name.clone(),
                owner: job.owner_name.to_string(),
                hosts: job.placement.iter().map(host).collect(),
                index,
                cores: part.cores,
                cores_are_own: self.has_its_processors_to_itself(node),
            };
        }
        ToWorker::Start { task: Box::new(task), spool_offset: 0 }
    }

    fn has_its_processors_to_itself(&self, node: &NodeName) -> bool {
        let Some(own) = self.machine(node).filter(|own| own.cores as usize <= own.cpus.len()) else { return false };
        let others = self
            .members
            .iter()
            .filter(|(name, member)| *name != node && !matches!(member.link, Link::Down | Link::Revoked));
        !others
            .filter_map(|(_, member)| member.machine.as_deref())
            .any(|other| other.boot_id == own.boot_id && other.cpus.iter().any(|cpu| own.cpus.contains(cpu)))
    }
}

fn for_nodes(message: String) -> Waiting {
    Waiting { reason: WaitReason::Nodes, message, estimated_start: None }
}
