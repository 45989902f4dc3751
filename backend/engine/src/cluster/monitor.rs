//! Keeps what workers last reported. Every two seconds, it adds that to nodes' histories and jobs' traces.
//!
//! A sample only replaces a value in memory and wakes nobody, so that a thousand nodes cost little.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use skep_diagnosis::GpuLoad;
use skep_model::{
    CardSet, Gpu, GpuReading, Health, JobId, NodeName, NodeState, TaskUse, Timestamp,
};
use skep_protocol::worker::{HEARTBEAT_S, Sample};
use skep_queue::{NodeStatus, QueueSnapshot};
use skep_store::{Readings, Store, Tier, Trace, TracePoint};
use tokio::time::MissedTickBehavior;

use crate::cluster::gpus;
use crate::cluster::load::NodeLoad;
use crate::queue::feed::QueueFeed;
use crate::support::{lock, now};

/// The history of all nodes together has this name, which no node can have.
pub(crate) const CLUSTER_HISTORY: &str = "_cluster";
const ROUNDS_BETWEEN_SAVES: u32 = 15;
/// A worker that reports more busy cores than this is faulty.
const MAX_CORES: f32 = 1e6;

#[derive(Default)]
pub(crate) struct Monitor {
    nodes: Mutex<HashMap<NodeName, NodeSample>>,
    jobs: Mutex<HashMap<JobId, TrackedJob>>,
}

struct NodeSample {
    health: Health,
    gpus: Vec<GpuReading>,
}

#[derive(Default)]
struct TrackedJob {
    by_node: HashMap<NodeName, TrackedTask>,
    /// This is `None` until what an earlier server stored has been looked for.
    trace: Option<Trace>,
    is_unsaved: bool,
}

struct TrackedTask {
    latest: TaskUse,
    peak_memory_mb: u64,
}

impl TrackedJob {
    fn present_point(&self, started_at: Timestamp) -> TracePoint {
        let tasks = || self.by_node.values().map(|task| &task.latest);
        TracePoint {
            at_s: now().since(started_at).as_secs() as u32,
            cores: tasks().map(|task| task.cores).sum(),
            memory_mb: tasks()
                .map(|task| task.memory_mb)
                .fold(0, u64::saturating_add),
            readings: 1,
        }
    }

    /// Adds the latest readings to the trace.
    fn extend_trace(&mut self, started_at: Timestamp) {
        let point = self.present_point(started_at);
        let Some(trace) = &mut self.trace else { return };
        self.is_unsaved |= trace.add(point);
        for (node, task) in &self.by_node {
            for reading in &task.latest.gpus {
                trace.add_gpu(point.at_s, node, reading);
            }
        }
    }
}

impl Monitor {
    pub fn record(
        &self,
        node: &NodeName,
        sample: &Sample,
        tasks: impl IntoIterator<Item = TaskUse>,
    ) {
        let gpus = sample
            .gpus
            .iter()
            .filter(|reading| gpus::is_believable(reading))
            .cloned()
            .collect();
        lock(&self.nodes).insert(
            node.clone(),
            NodeSample {
                health: sample.health,
                gpus,
            },
        );

        let mut jobs = lock(&self.jobs);
        for mut latest in tasks
            .into_iter()
            .filter(|task| (0.0..=MAX_CORES).contains(&task.cores))
        {
            latest.gpus.retain(gpus::is_believable);
            let by_node = &mut jobs.entry(latest.task.job).or_default().by_node;
            let is_new_task = by_node
                .values()
                .next()
                .is_some_and(|earlier| earlier.latest.task < latest.task);
            if is_new_task {
                by_node.clear();
            }
            let earlier_peak_mb = by_node.get(node).map_or(0, |task| task.peak_memory_mb);
            by_node.insert(
                node.clone(),
                TrackedTask {
                    peak_memory_mb: earlier_peak_mb.max(latest.memory_mb),
                    latest,
                },
            );
        }
    }

    /// Returns `None` while the node is out of touch.
    pub fn load(&self, status: &NodeStatus) -> Option<NodeLoad> {
        if matches!(status.state, NodeState::Unknown | NodeState::Down) {
            return None;
        }
        Some(NodeLoad {
            health: lock(&self.nodes).get(&status.name)?.health,
            cores: status.machine.as_ref()?.resources.cores,
            cores_in_use: status.in_use.cores,
        })
    }

    /// Returns the latest readings of the node's cards. It has none while it is out of touch.
    pub fn gpu_readings(&self, status: &NodeStatus) -> Vec<GpuReading> {
        let cards = status
            .machine
            .as_ref()
            .map_or(&[][..], |machine| &machine.cards);
        if cards.is_empty() || self.load(status).is_none() {
            return Vec::new();
        }
        let nodes = lock(&self.nodes);
        let readings = nodes
            .get(&status.name)
            .map_or(&[][..], |sample| &sample.gpus);
        let reading_of = |card: &Gpu| {
            readings
                .iter()
                .find(|reading| reading.id == card.id)
                .cloned()
        };
        cards
            .iter()
            .take(CardSet::CAPACITY)
            .filter_map(reading_of)
            .collect()
    }

    pub fn gpu_loads(&self, job: JobId, node: &NodeName) -> Vec<GpuLoad> {
        let jobs = lock(&self.jobs);
        let trace = jobs.get(&job).and_then(|tracked| tracked.trace.as_ref());
        trace
            .map(|trace| gpus::loads_on(node, trace))
            .unwrap_or_default()
    }

    pub fn peak_memory_mb(&self, job: JobId, node: &NodeName) -> u64 {
        let jobs = lock(&self.jobs);
        let task = jobs.get(&job).and_then(|tracked| tracked.by_node.get(node));
        task.map_or(0, |task| task.peak_memory_mb)
    }

    /// Returns a running job's trace, which may be newer than the stored one.
    pub fn trace(&self, job: JobId) -> Option<Trace> {
        lock(&self.jobs).get(&job)?.trace.clone()
    }
}

/// The readings that fall in one of the history's finest slots.
struct SlotReadings {
    began_at: Timestamp,
    /// This maps each history to the sums of its readings and the number of those readings.
    sums: HashMap<String, (Readings, f32)>,
    /// The histories that had readings in the slot before.
    earlier_names: HashSet<String>,
}

fn slot_number(time: Timestamp) -> i64 {
    time.millis() / 1000 / i64::from(Tier(0).step_s())
}

/// The task that writes the monitor's readings to the store.
pub(crate) struct HistoryWriter {
    monitor: Arc<Monitor>,
    store: Store,
    feed: Arc<QueueFeed>,
    server_started_at: Timestamp,
    slot: SlotReadings,
}

impl HistoryWriter {
    pub fn new(monitor: Arc<Monitor>, store: Store, feed: Arc<QueueFeed>) -> Self {
        let slot = SlotReadings {
            began_at: now(),
            sums: HashMap::new(),
            earlier_names: HashSet::new(),
        };
        Self {
            monitor,
            store,
            feed,
            server_started_at: now(),
            slot,
        }
    }

    pub async fn run(mut self) {
        let mut ticks = tokio::time::interval(Duration::from_secs(HEARTBEAT_S));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut failure = None;
        for round in (0..ROUNDS_BETWEEN_SAVES).cycle() {
            ticks.tick().await;
            let is_time_to_save = round == 0;
            let time = now();
            let nodes = self.feed.nodes();

            let closed = self.close_slot_if_over(time, &nodes).await;
            let added = self.add_readings(time, &nodes).await;
            let traced = self.trace_jobs(is_time_to_save).await;
            failure = closed.and(added).and(traced).err().or(failure);
            // A fault that lasts would otherwise fill the log.
            if is_time_to_save && let Some(error) = failure.take() {
                tracing::warn!("Cannot keep the history of health: {error}");
            }
            self.feed.node_changes.send_replace(());
        }
    }

    async fn close_slot_if_over(
        &mut self,
        time: Timestamp,
        nodes: &[NodeStatus],
    ) -> skep_store::Result<()> {
        if slot_number(time) == slot_number(self.slot.began_at) {
            return Ok(());
        }
        // A node that has just been removed must not get its file back.
        let names: HashSet<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
        self.slot.sums.retain(|name, _| {
            name == CLUSTER_HISTORY || names.contains(gpus::node_of_history(name))
        });
        lock(&self.monitor.nodes).retain(|name, _| names.contains(name.as_str()));

        let next = SlotReadings {
            began_at: time,
            sums: HashMap::new(),
            earlier_names: self.slot.sums.keys().cloned().collect(),
        };
        let closed = std::mem::replace(&mut self.slot, next);
        let means = closed
            .sums
            .into_iter()
            .map(|(name, (sums, count))| (name, sums.map(|sum| sum / count)));
        self.store
            .history
            .add(closed.began_at, means.collect())
            .await
    }

    async fn add_readings(
        &mut self,
        time: Timestamp,
        nodes: &[NodeStatus],
    ) -> skep_store::Result<()> {
        let mut loads: Vec<(&str, NodeLoad)> = nodes
            .iter()
            .filter_map(|node| Some((node.name.as_str(), self.monitor.load(node)?)))
            .collect();
        if let Some(total) = loads.iter().map(|(_, load)| *load).reduce(NodeLoad::plus) {
            loads.push((CLUSTER_HISTORY, total));
        }
        let mut histories: Vec<(String, Readings)> = loads
            .into_iter()
            .map(|(name, load)| (name.to_owned(), load.readings()))
            .collect();
        for node in nodes {
            for reading in self.monitor.gpu_readings(node) {
                histories.push((
                    gpus::history_name(&node.name, &reading.id),
                    gpus::stored_readings(&reading),
                ));
            }
        }

        // A node's first readings are written at once, so that its graphs are not empty when somebody looks.
        let mut first_readings = Vec::new();
        for (name, readings) in histories {
            let (sums, count) = self.slot.sums.entry(name.clone()).or_default();
            if *count == 0.0 && !self.slot.earlier_names.contains(&name) {
                first_readings.push((name, readings));
            }
            for (sum, reading) in sums.iter_mut().zip(readings) {
                *sum += reading;
            }
            *count += 1.0;
        }
        self.store.history.add(time, first_readings).await
    }

    /// Adds a point to each running job's trace, and saves the traces of jobs that have ended.
    async fn trace_jobs(&self, is_time_to_save: bool) -> skep_store::Result<()> {
        let snapshot = self.feed.snapshot();
        self.load_traces(&snapshot).await?;

        let mut to_save = Vec::new();
        let mut ended = Vec::new();
        for (&id, tracked) in lock(&self.monitor.jobs).iter_mut() {
            let started_at = snapshot.job(id).and_then(|job| job.started_at);
            if let Some(start) = started_at {
                tracked.extend_trace(start);
            }
            let Some(trace) = &tracked.trace else {
                continue;
            };
            if started_at.is_none() {
                ended.push(id);
            }
            if started_at.is_none() || (is_time_to_save && std::mem::take(&mut tracked.is_unsaved))
            {
                to_save.push((id, trace.clone()));
            }
        }

        let saved = self.store.save_traces(&to_save).await;
        let mut jobs = lock(&self.monitor.jobs);
        for id in ended {
            jobs.remove(&id);
        }
        saved
    }

    /// Gives each newly tracked job its trace. A job that this server has started has no stored one.
    async fn load_traces(&self, snapshot: &QueueSnapshot) -> skep_store::Result<()> {
        let new: Vec<JobId> = lock(&self.monitor.jobs)
            .iter()
            .filter(|(_, tracked)| tracked.trace.is_none())
            .map(|(&id, _)| id)
            .collect();
        for id in new {
            let started_at = snapshot.job(id).and_then(|job| job.started_at);
            let mut trace = Trace::default();
            if started_at.is_none_or(|start| start < self.server_started_at) {
                trace = self.store.trace(id).await?.unwrap_or_default();
            }
            lock(&self.monitor.jobs).entry(id).or_default().trace = Some(trace);
        }
        Ok(())
    }
}
