//! Starts what the scheduler says, and writes the tasks that tell nodes of runs and builds.

use std::net::Ipv4Addr;
use std::sync::Arc;

use skep_model::{Ending, Event, Host, JobId, Machine, Mount, NodeName, Task, TaskId, TaskLimits, TaskResult, Work};
use skep_protocol::worker::ToWorker;
use skep_scheduler::Start;

use super::membership::Link;
use super::outlook::{Entry, Outlook, pass};
use super::{Active, Ended, Queue, TaskReport};
use crate::settings::bytes;

/// Priorities change with time alone, so waiting jobs are looked at this often in any case.
const PASS_EVERY_S: u32 = 60;
const BUILD_OUTPUT_BYTES: u64 = 1 << 20;
const BASE_PROCESSES: u32 = 256;
const PROCESSES_PER_THREAD: u32 = 8;
const LEAST_MEMORY_PER_RANK_MB: u64 = 512;

impl Queue {
    fn entries(&self) -> Vec<Entry> {
        let entry = |active: &Active| Entry {
            job: active.job.clone(),
            claim: active.claim.clone(),
            unfit: active.unfit.clone(),
        };
        self.jobs.values().map(entry).collect()
    }

    /// Starts what can start, and says why the rest waits.
    pub fn dispatch(&mut self) -> Outlook {
        self.follow_up();
        self.refresh();
        let builds = self.dispatch_builds();
        let (entries, schedule) = loop {
            let entries = self.entries();
            let mut schedule = pass(&self.site, &self.ledger, entries.iter(), self.now);
            if schedule.starts.is_empty() {
                break (entries, schedule);
            }
            drop(entries);
            for Start { job: id, parts, in_turn } in std::mem::take(&mut schedule.starts) {
                if in_turn {
                    let claim = &self.jobs[&id].claim;
                    Arc::make_mut(&mut self.ledger).note_turn(&claim.user, &claim.needs.queue, self.now);
                }
                self.record(id, Event::Started { placement: parts, in_turn });
                self.start_everywhere(id);
            }
            if !self.follow_up() {
                break (self.entries(), schedule);
            }
        };
        let is_any_waiting = !schedule.waits.is_empty() || !builds.is_empty();
        self.next_pass =
            is_any_waiting.then(|| self.now.plus_seconds(PASS_EVERY_S)).into_iter().chain(schedule.next_change).min();
        Outlook {
            site: self.site.clone(),
            setup: self.setup.clone(),
            ledger: self.ledger.clone(),
            entries,
            schedule,
            builds,
        }
    }

    pub(super) fn start_everywhere(&mut self, id: JobId) {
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
                peak_memory_mb: 0,
                explained: None,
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
            mpi: job.plan.needs.mpi.clone(),
            // A build that is reused would not write there again.
            mounts: settings.mounts.iter().map(|mount| Mount { writable: false, ..mount.clone() }).collect(),
            env: Default::default(),
            limits: build_limits,
            is_watched: false,
            is_strict: job.plan.is_strict,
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
            task.is_watched = !plan.is_unwatched;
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
                member: job.member,
                queue: plan.needs.queue.to_string(),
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
