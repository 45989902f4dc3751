//! Measures running jobs by the processes beneath their supervisors, which needs no cgroup.

use std::collections::HashMap;
use std::path::Path;

use procfs::Current;
use procfs::process::{Process, Stat};
use skep_model::{JobId, Phase, TaskId, TaskUse};
use skep_sandbox::Cgroup;

use crate::node::Node;

/// Each task's processor time at the last look, the machine's uptime then, in ticks, and its group.
#[derive(Default)]
pub(crate) struct Meter(HashMap<TaskId, (u64, u64, Cgroup)>);

/// The run whose folder this is.
fn run_in(node: &Node, folder: &Path) -> Option<TaskId> {
    let (job, attempt) = folder
        .strip_prefix(&node.work)
        .ok()?
        .to_str()?
        .split_once("-run-")?;
    Some(TaskId {
        job: job.parse().ok().filter(|&job| job != JobId(0))?,
        phase: Phase::Run,
        attempt: attempt.parse().ok()?,
    })
}

impl Meter {
    pub fn measure(&mut self, node: &Node) -> Vec<TaskUse> {
        let mut earlier = std::mem::take(&mut self.0);
        let mut uses = Vec::new();
        let has_runs = std::fs::read_dir(&node.work)
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| run_in(node, &entry.path()).is_some());
        let Some(uptime) = procfs::Uptime::current().ok().filter(|_| has_runs) else {
            return uses;
        };
        let now = (uptime.uptime * procfs::ticks_per_second() as f64) as u64;
        let mut children: HashMap<i32, Vec<Stat>> = HashMap::new();
        for stat in procfs::process::all_processes()
            .into_iter()
            .flatten()
            .filter_map(|process| process.ok()?.stat().ok())
        {
            children.entry(stat.ppid).or_default().push(stat);
        }

        // From the top down, so that a job's process that takes a supervisor's name is not taken for one.
        let mut unseen = children.remove(&0).unwrap_or_default();
        while let Some(top) = unseen.pop() {
            if top.comm != skep_launch::SUPERVISOR {
                unseen.extend(children.remove(&top.pid).unwrap_or_default());
                continue;
            }
            let folder = Process::new(top.pid).and_then(|supervisor| supervisor.cwd());
            let Some(task) = folder.ok().and_then(|folder| run_in(node, &folder)) else {
                continue;
            };
            let first_look = || {
                Some((
                    0,
                    top.starttime,
                    node.folder(task).assignment().ok()?.cgroup,
                ))
            };
            let Some((before, then, cgroup)) = earlier.remove(&task).or_else(first_look) else {
                continue;
            };
            let mut ticks = 0;
            let mut pages = 0;
            let mut family = vec![top];
            while let Some(process) = family.pop() {
                ticks += process.utime + process.stime + (process.cutime + process.cstime) as u64;
                pages += process.rss;
                family.extend(children.remove(&process.pid).unwrap_or_default());
            }
            // A process that ends during the look may be missed, and turns up in its parent's time at the next.
            let memory_mb = cgroup
                .memory_used_mb()
                .unwrap_or((pages * procfs::page_size()) >> 20);
            self.0.insert(task, (ticks.max(before), now, cgroup));
            uses.push(TaskUse {
                task,
                cores: ticks.saturating_sub(before) as f32
                    / now.saturating_sub(then).max(10) as f32,
                memory_mb,
            });
        }
        uses
    }
}
