//! Keeps what the nodes' watchers report about the ranks of running jobs, and looks for deadlocks in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Instant, SystemTime};

use skep_diagnosis::build_checks::BuildWarning;
use skep_diagnosis::{DeadlockMonitor, DeadlockedLaunch, RunConditions, Step};
use skep_model::{
    Finding, JobId, LaunchRecords, NodeName, RankActivity, Task, TaskId, WatchReport,
};
use skep_protocol::worker::ToWorker;
use skep_queue::Explained;
use skep_store::pack_profiles;
use tokio::sync::mpsc;

#[derive(Default)]
pub(crate) struct RankMonitors {
    /// The newest attempt of each watched job.
    runs: Mutex<HashMap<JobId, (TaskId, SharedRun)>>,
}

type SharedRun = Arc<Mutex<WatchedRun>>;

struct WatchedRun {
    task: TaskId,
    node_count: usize,
    conditions: RunConditions,
    outboxes: BTreeMap<NodeName, mpsc::WeakSender<ToWorker>>,
    monitor: DeadlockMonitor,
    /// The records with which each node's task ended.
    last_records: BTreeMap<NodeName, Vec<LaunchRecords>>,
    /// The warnings of the builds that a script has made itself.
    build_warnings: BTreeSet<BuildWarning>,
}

/// What one job has forged must harm no other job, even if it should cause a panic here.
fn lock_anyway<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Numbers a round of questions so that no answer to an earlier server can pass for one to this round.
fn new_round() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_nanos() as u64
}

impl RankMonitors {
    /// Call this whenever `node` is told to start a task, even if it has been told before.
    pub fn expect(&self, task: &Task, node: &NodeName, outbox: mpsc::WeakSender<ToWorker>) {
        if !task.is_watched {
            return;
        }
        let new_run = || {
            let run = WatchedRun {
                task: task.id,
                node_count: task.hosts().len(),
                conditions: RunConditions::of(task),
                outboxes: BTreeMap::new(),
                monitor: DeadlockMonitor::default(),
                last_records: BTreeMap::new(),
                build_warnings: BTreeSet::new(),
            };
            (task.id, Arc::new(Mutex::new(run)))
        };

        let mut runs = lock_anyway(&self.runs);
        let newest = runs.entry(task.id.job).or_insert_with(new_run);
        if newest.0 < task.id {
            *newest = new_run();
        }
        let run = newest.1.clone();
        drop(runs);
        lock_anyway(&run).outboxes.insert(node.clone(), outbox);
    }

    pub fn forget(&self, job: JobId, attempt: u32) {
        let mut runs = lock_anyway(&self.runs);
        if runs
            .get(&job)
            .is_some_and(|(task, _)| task.attempt <= attempt)
        {
            runs.remove(&job);
        }
    }

    fn with_run<T>(
        &self,
        job: JobId,
        work: impl FnOnce(&mut WatchedRun) -> Option<T>,
    ) -> Option<T> {
        let run = lock_anyway(&self.runs).get(&job)?.1.clone();
        work(&mut lock_anyway(&run))
    }

    /// The time for which a job's owner thinks must not be taken for a slow part of the program.
    pub fn note_wait_for_input(&self, job: JobId) {
        self.with_run(job, |run| {
            run.conditions.has_awaited_input = true;
            Some(())
        });
    }

    pub fn activities(&self, job: JobId) -> Vec<RankActivity> {
        self.with_run(job, |run| Some(run.monitor.activities()))
            .unwrap_or_default()
    }

    /// Returns a finding if no rank of the job has made progress for a while.
    pub fn stall(&self, job: JobId) -> Option<Finding> {
        self.with_run(job, |run| run.monitor.stall())
    }

    /// Returns the deadlock that this report proves, if it proves one.
    pub async fn on_report(
        &self,
        task: TaskId,
        node: &NodeName,
        report: WatchReport,
    ) -> Option<DeadlockedLaunch> {
        let inquiry = self.with_run(task.job, |run| {
            if run.task != task {
                return None;
            }
            match run
                .monitor
                .on_watch_report(node, report, Instant::now(), new_round)?
            {
                Step::Judge(inquiry) => Some(inquiry),
                Step::Ask(round, nodes) => {
                    for outbox in nodes
                        .iter()
                        .filter_map(|node| run.outboxes.get(node)?.upgrade())
                    {
                        // If the question is lost, the monitor asks again.
                        let _ = outbox.try_send(ToWorker::Sweep { task, round });
                    }
                    None
                }
            }
        })?;
        tokio::task::spawn_blocking(move || inquiry.deadlock())
            .await
            .ok()?
    }

    /// Explains the run once its task has ended on every node, and returns `None` until then.
    ///
    /// `script_warnings` are from builds within this node's task, and `stored_warnings` gives those of
    /// the job's own build.
    pub async fn on_end(
        &self,
        task: TaskId,
        node: &NodeName,
        records: Vec<LaunchRecords>,
        script_warnings: &[String],
        stored_warnings: impl Future<Output = Vec<BuildWarning>>,
    ) -> Option<Explained> {
        let (all_records, conditions, mut warnings) = self.with_run(task.job, |run| {
            if run.task != task {
                return None;
            }
            // The records are kept, since this end may be lost with its connection and come again.
            run.last_records.insert(node.clone(), records);
            run.build_warnings.extend(
                script_warnings
                    .iter()
                    .filter_map(|line| BuildWarning::parse(line)),
            );
            let is_complete = run.last_records.len() == run.node_count;
            let has_any = run.last_records.values().any(|records| !records.is_empty());
            (is_complete && has_any).then(|| {
                (
                    run.last_records.clone(),
                    run.conditions.clone(),
                    run.build_warnings.clone(),
                )
            })
        })?;

        warnings.extend(stored_warnings.await);

        let explain = move || {
            let by_node = all_records
                .iter()
                .map(|(node, records)| (node, &records[..]));
            let (mut explanation, profiles) = skep_diagnosis::explain(by_node.clone(), &conditions);
            explanation.add_build_warnings(by_node, &warnings);
            Explained {
                explanation,
                profiles: (!profiles.is_empty()).then(|| pack_profiles(&profiles)),
            }
        };
        tokio::task::spawn_blocking(explain).await.ok()
    }
}
