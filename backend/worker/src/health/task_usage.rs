//! Measures running jobs by the processes beneath their supervisors, which needs no cgroup.

use std::collections::HashMap;
use std::path::Path;

use procfs::process::{Process, Stat};
use procfs::{Current, Uptime};
use skep_model::{GpuReading, Phase, TaskId, TaskUse};
use skep_sandbox::Cgroup;

use crate::doctor::TRIAL_JOB;
use crate::node::Node;

/// Processor time is divided by at least this many ticks, since it is counted coarsely.
const MIN_INTERVAL_TICKS: u64 = 10;

/// What was known of a task when it was last measured.
struct Reading {
    cpu_ticks: u64,
    uptime_ticks: u64,
    cgroup: Cgroup,
    /// The ids of the task's cards.
    gpus: Vec<String>,
}

impl Reading {
    /// Returns the reading that the task would have had when its supervisor started.
    fn at_start(node: &Node, task: TaskId, supervisor: &Stat) -> Option<Self> {
        let assignment = node.folder(task).assignment().ok()?;
        Some(Self {
            cpu_ticks: 0,
            uptime_ticks: supervisor.starttime,
            cgroup: assignment.cgroup,
            gpus: assignment.task.gpus,
        })
    }
}

#[derive(Default)]
pub(super) struct TaskMeter {
    readings: HashMap<TaskId, Reading>,
}

impl TaskMeter {
    /// Returns what each running job has used since the last call.
    pub fn measure(&mut self, node: &Node, gpus: &[GpuReading]) -> Vec<TaskUse> {
        let mut last_readings = std::mem::take(&mut self.readings);
        if !has_runs(node) {
            return Vec::new();
        }
        let Ok(uptime) = Uptime::current() else {
            return Vec::new();
        };
        let uptime_ticks = (uptime.uptime * procfs::ticks_per_second() as f64) as u64;

        let mut processes = ProcessTree::read();
        let mut uses = Vec::new();
        for supervisor in processes.take_supervisors() {
            let Some(task) = run_of_supervisor(node, &supervisor) else {
                continue;
            };
            let Some(last) = last_readings
                .remove(&task)
                .or_else(|| Reading::at_start(node, task, &supervisor))
            else {
                continue;
            };

            let usage = processes.take_usage(supervisor);
            let used_ticks = usage.cpu_ticks.saturating_sub(last.cpu_ticks);
            let interval_ticks = uptime_ticks
                .saturating_sub(last.uptime_ticks)
                .max(MIN_INTERVAL_TICKS);
            let resident_mb = (usage.resident_pages * procfs::page_size()) >> 20;
            uses.push(TaskUse {
                task,
                cores: used_ticks as f32 / interval_ticks as f32,
                memory_mb: last.cgroup.memory_used_mb().unwrap_or(resident_mb),
                gpus: gpus
                    .iter()
                    .filter(|reading| last.gpus.contains(&reading.id))
                    .cloned()
                    .collect(),
            });

            // A process that ends during a measurement may be missed, and turns up in its parent's
            // time at the next. So the total must not go down in between.
            let reading = Reading {
                cpu_ticks: usage.cpu_ticks.max(last.cpu_ticks),
                uptime_ticks,
                ..last
            };
            self.readings.insert(task, reading);
        }
        uses
    }
}

fn has_runs(node: &Node) -> bool {
    let mut entries = std::fs::read_dir(&node.work)
        .into_iter()
        .flatten()
        .flatten();
    entries.any(|entry| run_in_folder(node, &entry.path()).is_some())
}

/// A supervisor works in its task's folder.
fn run_of_supervisor(node: &Node, supervisor: &Stat) -> Option<TaskId> {
    let folder = Process::new(supervisor.pid).ok()?.cwd().ok()?;
    run_in_folder(node, &folder)
}

/// Returns the run whose folder this is, unless that is one of the doctor's trials.
fn run_in_folder(node: &Node, folder: &Path) -> Option<TaskId> {
    let name = folder.strip_prefix(&node.work).ok()?.to_str()?;
    let (job, attempt) = name.split_once("-run-")?;
    let task = TaskId {
        job: job.parse().ok()?,
        phase: Phase::Run,
        attempt: attempt.parse().ok()?,
    };
    (task.job != TRIAL_JOB).then_some(task)
}

#[derive(Default)]
struct Usage {
    cpu_ticks: u64,
    resident_pages: u64,
}

/// The machine's processes, by the ids of their parents.
struct ProcessTree(HashMap<i32, Vec<Stat>>);

impl ProcessTree {
    fn read() -> Self {
        let mut children: HashMap<i32, Vec<Stat>> = HashMap::new();
        for process in procfs::process::all_processes()
            .into_iter()
            .flatten()
            .flatten()
        {
            if let Ok(stat) = process.stat() {
                children.entry(stat.ppid).or_default().push(stat);
            }
        }
        Self(children)
    }

    fn take_children(&mut self, parent: i32) -> Vec<Stat> {
        self.0.remove(&parent).unwrap_or_default()
    }

    /// Searches from the top down, so that a job's process that takes a supervisor's name is not
    /// mistaken for one.
    fn take_supervisors(&mut self) -> Vec<Stat> {
        let mut supervisors = Vec::new();
        let mut pending = self.take_children(0);
        while let Some(process) = pending.pop() {
            if process.comm == skep_launch::SUPERVISOR {
                supervisors.push(process);
            } else {
                pending.extend(self.take_children(process.pid));
            }
        }
        supervisors
    }

    /// Adds up what a process and all of its descendants use.
    fn take_usage(&mut self, top: Stat) -> Usage {
        let mut usage = Usage::default();
        let mut pending = vec![top];
        while let Some(process) = pending.pop() {
            let ended_children_ticks = (process.cutime + process.cstime) as u64;
            usage.cpu_ticks += process.utime + process.stime + ended_children_ticks;
            usage.resident_pages += process.rss;
            pending.extend(self.take_children(process.pid));
        }
        usage
    }
}
