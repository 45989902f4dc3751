//! What the nodes' watchers say of running jobs. It is kept in memory only: nodes say it all again within a second.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use skep_model::records::{PackedProfiles};
use skep_diagnosis::{DeadlockMonitor, Explanation, Step};
use skep_model::{Finding, JobId, LaunchRecords, NodeName, Task, TaskId, WatchReport, Work};
use skep_protocol::worker::ToWorker;
use tokio::sync::mpsc::WeakSender;

#[derive(Default)]
pub(crate) struct Watch {
    runs: Mutex<HashMap<JobId, (TaskId, SharedRun)>>,
}

type SharedRun = Arc<Mutex<Run>>;

struct Run {
    task: TaskId,
    nodes: usize,
    outboxes: BTreeMap<NodeName, WeakSender<ToWorker>>,
    vigil: DeadlockMonitor,
    last_records: BTreeMap<NodeName, Vec<LaunchRecords>>,
}

/// It comes with the end of a run's last part.
pub(crate) struct Explained {
    pub explanation: Explanation,
    pub profiles: Option<PackedProfiles>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // What a job has forged is to harm no other, even if it should make us panic.
    mutex
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}

impl Watch {
    /// `node` is being told to start its part, or told so again.
    pub fn expect(&self, task: &Task, node: &NodeName, outbox: WeakSender<ToWorker>) {
        let (Work::Run { hosts, .. }, true) = (&task.work, task.is_watched) else {
            return;
        };
        let new = || {
            let (outboxes, vigil, last_records) = Default::default();
            Arc::new(Mutex::new(Run {
                task: task.id,
                nodes: hosts.len(),
                outboxes,
                vigil,
                last_records,
            }))
        };
        let mut runs = lock(&self.runs);
        let (newest, run) = runs.entry(task.id.job).or_insert_with(|| (task.id, new()));
        if *newest < task.id {
            *newest = task.id;
            *run = new();
        }
        let run = run.clone();
        drop(runs);
        lock(&run).outboxes.insert(node.clone(), outbox);
    }

    pub fn forget(&self, job: JobId, attempt: u32) {
        let mut runs = lock(&self.runs);
        if runs
            .get(&job)
            .is_some_and(|(task, _)| task.attempt <= attempt)
        {
            runs.remove(&job);
        }
    }

    fn with<T>(&self, job: JobId, look: impl FnOnce(&mut Run) -> Option<T>) -> Option<T> {
        let run = lock(&self.runs).get(&job)?.1.clone();
        look(&mut lock(&run))
    }

    pub fn vigil<T>(&self, job: JobId, look: impl FnOnce(&DeadlockMonitor) -> T) -> Option<T> {
        self.with(job, |run| Some(look(&run.vigil)))
    }

    /// Returns the deadlock that this sweep proves, if any.
    pub async fn on_sweep(
        &self,
        task: TaskId,
        node: &NodeName,
        sweep: WatchReport,
    ) -> Option<Finding> {
        let inquiry = self.with(task.job, |run| {
            let new_round = || {
                SystemTime::now()
                    .duration_since(UNIX_EPOCH)
                    .unwrap_or_default()
                    .as_nanos() as u64
            };
            let is_current = run.task == task;
            match is_current
                .then(|| run.vigil.on_sweep(node, sweep, Instant::now(), new_round))??
            {
                Step::Judge(inquiry) => Some(inquiry),
                Step::Ask(round, nodes) => {
                    let outboxes = nodes
                        .iter()
                        .filter_map(|node| run.outboxes.get(node)?.upgrade());
                    // If one is lost, the vigil asks again.
                    outboxes
                        .for_each(|outbox| drop(outbox.try_send(ToWorker::Sweep { task, round })));
                    None
                }
            }
        })?;
        tokio::task::spawn_blocking(move || inquiry.deadlock())
            .await
            .ok()?
    }

    /// `None` until every node's part has ended.
    pub async fn on_end(
        &self,
        task: TaskId,
        node: &NodeName,
        records: Vec<LaunchRecords>,
    ) -> Option<Explained> {
        let records = self.with(task.job, |run| {
            (run.task == task).then(|| run.last_records.insert(node.clone(), records))?;
            // They are kept, since this end may be lost with its connection, and come again.
            let is_ready = run.last_records.len() == run.nodes
                && run.last_records.values().any(|records| !records.is_empty());
            is_ready.then(|| run.last_records.clone())
        })?;
        let explain = move || {
            let (explanation, profiles) =
                skep_diagnosis::explain(records.iter().map(|(node, records)| (node, &records[..])));
            Explained {
                explanation,
                profiles: (!profiles.is_empty()).then(|| PackedProfiles::of(&profiles)),
            }
        };
        tokio::task::spawn_blocking(explain).await.ok()
    }
}
