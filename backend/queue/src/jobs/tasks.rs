//! Writes the tasks that tell nodes of runs and builds.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use skep_model::{
    FolderSharing, Host, Job, JobId, Machine, Mount, NodeName, Setup, Task, TaskEnd, TaskId,
    TaskLimits, TaskOwner, TaskResult, UserId, UserName, Work,
};
use skep_protocol::worker::ToWorker;

use super::membership::Link;
use super::{Active, Ended, Queue, TaskReport};
use crate::settings::bytes;

const BUILD_OUTPUT_BYTES: u64 = 1 << 20;
/// A task that prints this many times what a log keeps is taken to be in a loop.
const RUNAWAY_OUTPUT: u64 = 64;
const BASE_PROCESSES: u32 = 256;
const PROCESSES_PER_THREAD: u32 = 8;
const LEAST_MEMORY_PER_RANK_MB: u64 = 512;

pub(super) fn task_owner(id: UserId, name: &UserName, setup: &Setup) -> TaskOwner {
    let groups = setup
        .groups
        .iter()
        .filter(|group| group.members.contains(name));
    TaskOwner {
        id: id.0 as u32,
        folder: format!("users/{name}").into(),
        group_folders: groups
            .map(|group| format!("groups/{}", group.name).into())
            .collect(),
    }
}

impl Queue {
    pub(super) fn start_everywhere(&mut self, id: JobId) {
        let active = &self.jobs[&id];
        let starts: Vec<_> = active
            .nodes()
            .map(|node| (node.clone(), self.start_message(active, node)))
            .collect();
        self.effects.messages.extend(starts);
    }

    /// Repeats to a node that has just connected all that it has been told about one job.
    pub(super) fn resume(&mut self, id: JobId, node: &NodeName, kept: &[TaskId]) {
        let active = &self.jobs[&id];
        let task = active.task_id();
        let ending =
            active.job.stopping.is_some() || !active.quiet.is_empty() || !active.ends.is_empty();
        if ending && !kept.contains(&task) {
            let never_started = Ended::of(TaskResult::of(TaskEnd::Stopped));
            return self.on_report(node, task, TaskReport::Ended(Box::new(never_started)));
        }
        let mut messages = vec![self.start_message(active, node)];
        let starts = active
            .remote_starts
            .iter()
            .filter(|start| start.node == *node);
        messages.extend(starts.map(|start| ToWorker::RemoteStart {
            task,
            start: start.clone(),
        }));
        if active.nodes().next() == Some(node) {
            messages.extend(
                active
                    .remote_exits
                    .iter()
                    .map(|&exit| ToWorker::RemoteExit { task, exit }),
            );
        }
        if ending {
            messages.push(if active.is_over() {
                ToWorker::Kill { task }
            } else {
                ToWorker::Stop { task }
            });
        }
        self.effects
            .messages
            .extend(messages.into_iter().map(|message| (node.clone(), message)));
    }

    pub(super) fn machine(&self, node: &NodeName) -> Option<&Machine> {
        match self.members.get(node) {
            Some(member) => member.machine.as_deref(),
            None => Some(&self.guests.get(node)?.machine),
        }
    }

    /// The session that sends it fills in the spool offset.
    fn start_message(&self, active: &Active, node: &NodeName) -> ToWorker {
        let settings = &self.settings;
        let job = &active.job;
        let build_limits = TaskLimits {
            time_s: settings.build_time_limit_s.get(),
            stop_grace_s: settings.stop_grace_s,
            memory_mb: settings.build_memory_mb.get().into(),
            processes: BASE_PROCESSES,
            output_bytes: BUILD_OUTPUT_BYTES,
            result_bytes: bytes(settings.result_limit_mb),
            result_files: settings.input_file_limit(),
            printed_bytes: RUNAWAY_OUTPUT * BUILD_OUTPUT_BYTES,
            disk_mb: settings.disk_limit_mb.into(),
            disk_files: settings.disk_file_limit.into(),
            min_free_disk_mb: settings.health.min_free_disk_mb,
        };
        let mut task = Task {
            id: active.task_id(),
            files: active.files(),
            built: active.built.iter().map(|file| file.path.clone()).collect(),
            submitted_at: job.submitted_at,
            root: job.plan.root.clone(),
            mpi: job.plan.needs.mpi.clone(),
            // A build that is reused would not write there again.
            mounts: settings
                .mounts
                .iter()
                .map(|mount| Mount {
                    writable: false,
                    ..mount.clone()
                })
                .collect(),
            env: Default::default(),
            limits: build_limits,
            is_watched: false,
            early_signal: None,
            inherits: false,
            owner: task_owner(job.owner, &job.owner_name, &self.setup),
            is_strict: job.plan.is_strict,
            work: Work::Build {
                line: job.plan.build.clone().unwrap_or_default(),
            },
        };
        if let Some(index) = job.placement.iter().position(|part| part.node == *node) {
            let plan = &job.plan;
            let part = &job.placement[index];
            let least_memory_mb = if plan.memory_mb.is_some() {
                0
            } else {
                LEAST_MEMORY_PER_RANK_MB * u64::from(part.ranks)
            };
            let node_memory_mb = self
                .machine(node)
                .map_or(u64::MAX, |machine| machine.resources.memory_mb);
            let host = |part: &skep_model::NodeAssignment| Host {
                node: part.node.clone(),
                address: self
                    .machine(&part.node)
                    .and_then(|machine| machine.address)
                    .unwrap_or(Ipv4Addr::LOCALHOST.into()),
                ranks: part.ranks,
                cores: part.resources.cores,
            };
            task.is_watched = !plan.is_unwatched;
            task.early_signal = plan.early_signal;
            let takes_turns = job
                .member
                .is_some_and(|member| self.jobs[&member.array].job.plan.takes_turns());
            task.inherits = takes_turns
                || plan.has_inherited_files
                || (!plan.starts_fresh && !plan.depends_on.is_empty());
            task.env = plan.env.clone();
            task.mounts = settings.mounts.clone();
            task.limits = TaskLimits {
                time_s: plan.time_limit_s,
                result_files: settings.file_limit.get(),
                memory_mb: part
                    .resources
                    .memory_mb
                    .max(least_memory_mb)
                    .min(node_memory_mb),
                processes: BASE_PROCESSES + PROCESSES_PER_THREAD * part.ranks * plan.threads,
                output_bytes: bytes(settings.output_limit_mb) / job.placement.len() as u64,
                printed_bytes: RUNAWAY_OUTPUT * bytes(settings.output_limit_mb),
                ..build_limits
            };
            let tunnels = self.tunnels(job);
            task.work = Work::Run {
                launch: plan.launch.clone(),
                args: plan.args.clone(),
                stdin: plan.stdin.clone(),
                threads: plan.threads,
                batch: plan.batch.clone(),
                member: job.member,
                queue: plan.needs.queue.to_string(),
                job_name: plan.name.clone(),
                owner: job.owner_name.to_string(),
                hosts: job.placement.iter().map(host).collect(),
                index,
                cores: part.resources.cores,
                cores_are_own: self.has_its_processors_to_itself(node),
                is_relayed: self.has_private_network(job) && tunnels.is_none(),
                tunnels: tunnels.unwrap_or_default(),
                is_on_shared_storage: self.is_on_shared_storage(job),
            };
        }
        ToWorker::Start {
            task: Box::new(task),
            spool_offset: 0,
        }
    }

    /// Storage that the admin has provided is preferred to serving the folder from the first node.
    fn is_on_shared_storage(&self, job: &Job) -> bool {
        let sharing = |part: &skep_model::NodeAssignment| {
            self.machine(&part.node)
                .map(|machine| machine.sharing)
                .unwrap_or_default()
        };
        job.placement.len() > 1
            && FolderSharing::common(job.placement.iter().map(sharing))
                .storage
                .is_some()
    }

    fn has_private_network(&self, job: &Job) -> bool {
        let queue = self
            .setup
            .queues
            .iter()
            .find(|queue| queue.name == job.plan.needs.queue);
        job.placement.len() > 1 && !queue.is_some_and(|queue| queue.host_network)
    }

    /// Where each of the job's nodes takes in its private network, if all of their kernels can carry it.
    fn tunnels(&self, job: &Job) -> Option<Vec<SocketAddrV4>> {
        if !self.has_private_network(job) {
            return None;
        }
        let end = |part: &skep_model::NodeAssignment| {
            let machine = self.machine(&part.node)?;
            let IpAddr::V4(address) = machine.address.unwrap_or(Ipv4Addr::LOCALHOST.into()) else {
                return None;
            };
            Some((address, machine.tunnel.as_ref()?))
        };
        let ends: Vec<_> = job.placement.iter().map(end).collect::<Option<_>>()?;
        let elsewhere = ends
            .iter()
            .map(|(address, _)| *address)
            .find(|address| !address.is_loopback());
        let reachable = |(address, tunnel): (Ipv4Addr, &skep_model::Tunnel)| {
            let nearest = |peer: Ipv4Addr| {
                tunnel
                    .addresses
                    .iter()
                    .min_by_key(|own| own.to_bits() ^ peer.to_bits())
            };
            SocketAddrV4::new(
                *elsewhere.and_then(nearest).unwrap_or(&address),
                tunnel.port,
            )
        };
        Some(ends.into_iter().map(reachable).collect())
    }

    fn has_its_processors_to_itself(&self, node: &NodeName) -> bool {
        let Some(own) = self
            .machine(node)
            .filter(|own| own.resources.cores as usize <= own.cpus.len())
        else {
            return false;
        };
        let others = self.members.iter().filter(|(name, member)| {
            *name != node && !matches!(member.link, Link::Down | Link::Revoked)
        });
        !others
            .filter_map(|(_, member)| member.machine.as_deref())
            .any(|other| {
                other.boot_id == own.boot_id && other.cpus.iter().any(|cpu| own.cpus.contains(cpu))
            })
    }
}
