//! A worker and its supervisors, as the protocol describes them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use skep_model::{
    Exit, NodeName, RemoteExit, RemoteStart, Task, TaskEnd, TaskId, TaskResult, Work,
};
use skep_protocol::worker::{Collected, ToServer, ToWorker};

/// A task in its folder, which outlives the worker.
pub(super) struct KeptTask {
    pub task: Task,
    spool: Vec<ToServer>,
    pub is_running: bool,
    /// The commands that the first node has asked for, and whether each still runs.
    remote: BTreeMap<u64, bool>,
    /// The first node's command ends only when each of its remote ones has.
    awaited: BTreeSet<u64>,
}

#[derive(Default)]
pub(super) struct Connection {
    pub up: VecDeque<ToServer>,
    pub down: VecDeque<ToWorker>,
    /// How much of each task's spool has been sent.
    followed: BTreeMap<TaskId, usize>,
}

pub(super) struct Worker {
    pub name: NodeName,
    pub boots: u32,
    pub tasks: BTreeMap<TaskId, KeptTask>,
    pub connection: Option<Connection>,
}

pub(super) const RESULT: &str = "The result of";

/// Returns a note that shows which attempt a job's result came from.
pub(super) fn result_of(task: TaskId) -> String {
    format!("{RESULT} {task}.")
}

impl KeptTask {
    fn end(&mut self, result: TaskResult) {
        if std::mem::take(&mut self.is_running) {
            let task = self.task.id;
            self.spool.push(ToServer::Ended {
                task,
                result,
                collected: Box::new(Collected {
                    notes: Vec::from_iter(self.task.is_first().then(|| result_of(task))),
                    ..Collected::default()
                }),
            });
        }
    }

    /// Lets the task's program take one step.
    pub fn advance(&mut self) {
        let task = self.task.id;
        if !self.is_running {
            return;
        }
        if let Some((&id, is_running)) = self.remote.iter_mut().find(|(_, is_running)| **is_running)
        {
            *is_running = false;
            self.spool.push(ToServer::RemoteExit {
                task,
                exit: RemoteExit { id, code: 0 },
            });
        } else if self.task.is_first() && self.awaited.is_empty() {
            self.end(TaskResult::of(TaskEnd::Exited(Exit::Code(0))));
        }
    }
}

impl Worker {
    /// Returns the task whose program this starts, if any.
    pub fn obey(&mut self, order: ToWorker) -> Option<TaskId> {
        let connection = self.connection.as_mut().unwrap();
        match order {
            ToWorker::Start { task, .. } => {
                connection.followed.entry(task.id).or_default();
                if !self.tasks.contains_key(&task.id) {
                    return Some(self.start(*task));
                }
            }
            ToWorker::Forget { task } | ToWorker::Abandon { task } => {
                self.tasks.remove(&task);
                connection.followed.remove(&task);
                connection.up.extend(
                    matches!(order, ToWorker::Abandon { .. }).then_some(ToServer::Gone { task }),
                );
            }
            ToWorker::Kill { task } => self.followed(task)?.end(TaskResult::of(TaskEnd::Stopped)),
            ToWorker::Stop { task } => match self.followed(task)? {
                kept if matches!(&kept.task.work, Work::Run { hosts, .. } if hosts.len() > 1) => {
                    // It waits for the kill.
                    kept.awaited.insert(u64::MAX);
                    kept.spool
                        .extend(kept.is_running.then_some(ToServer::Quiet { task }));
                }
                kept => kept.end(TaskResult::of(TaskEnd::Stopped)),
            },
            ToWorker::RemoteStart { task, start } => {
                _ = self.followed(task)?.remote.entry(start.id).or_insert(true);
            }
            ToWorker::RemoteExit { task, exit } => {
                _ = self.followed(task)?.awaited.remove(&exit.id);
            }
            ToWorker::Extend { task, time_limit_s } => {
                let limits = &mut self.followed(task)?.task.limits;
                limits.time_s = limits.time_s.max(time_limit_s);
            }
            ToWorker::Heartbeat
            | ToWorker::Signal { .. }
            | ToWorker::Show { .. }
            | ToWorker::OpenStream { .. }
            | ToWorker::CheckBuild { .. }
            | ToWorker::Keep { .. }
            | ToWorker::Collect { .. }
            | ToWorker::Sweep { .. }
            | ToWorker::EndLaunch { .. }
            | ToWorker::Replaced => {}
        }
        None
    }

    fn followed(&mut self, task: TaskId) -> Option<&mut KeptTask> {
        if !self.connection.as_ref()?.followed.contains_key(&task) {
            return None;
        }
        self.tasks.get_mut(&task)
    }

    fn start(&mut self, task: Task) -> TaskId {
        let mut spool = Vec::new();
        let mut awaited = BTreeSet::new();
        let id = task.id;
        if let Work::Run {
            hosts, index: 0, ..
        } = &task.work
        {
            for (host, number) in hosts[1..].iter().zip(1..) {
                let start = RemoteStart {
                    id: number,
                    node: host.node.clone(),
                    mpi: String::new(),
                    line: "orted".into(),
                    file_server: None,
                    relay: None,
                    elapsed_ms: 0,
                };
                spool.push(ToServer::RemoteStart { task: id, start });
                awaited.insert(number);
            }
        }
        self.tasks.insert(
            id,
            KeptTask {
                task,
                spool,
                is_running: true,
                remote: BTreeMap::new(),
                awaited,
            },
        );
        id
    }

    /// Sends what is new in the spools.
    pub fn relay(&mut self) {
        let Some(Connection { up, followed, .. }) = &mut self.connection else {
            return;
        };
        for (task, sent) in followed {
            let spool = &self.tasks[task].spool;
            up.extend(
                spool[std::mem::replace(sent, spool.len())..]
                    .iter()
                    .cloned(),
            );
        }
    }

    /// Restarts the node. A task that was not synced may be gone, unless `keeps` says otherwise.
    pub fn lose_power(&mut self, mut keeps: impl FnMut() -> bool) {
        self.boots += 1;
        self.tasks.retain(|_, _| keeps());
        let lost = TaskResult {
            was_lost: true,
            ..TaskResult::of(TaskEnd::Fault(String::new()))
        };
        self.tasks
            .values_mut()
            .for_each(|kept| kept.end(lost.clone()));
    }
}
