//! Keeps what workers last reported, and every two seconds adds it to nodes' histories and jobs' traces.
//!
//! A sample only replaces a value in memory and wakes nobody, so that a thousand nodes cost little.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use skep_model::{Health, JobId, NodeName, NodeState, TaskUse, Timestamp};
use skep_protocol::rest::HistoryPoint;
use skep_protocol::worker::HEARTBEAT_S;
use skep_store::{Readings, SERIES, Store, Tier, Trace, TracePoint};
use tokio::time::MissedTickBehavior;

use crate::feeds::Feeds;
use crate::now;
use crate::queue::{NodeStatus, Outlook};

/// The name of the history of all nodes together, which no node can have.
pub(crate) const CLUSTER: &str = "_cluster";
const ROUNDS_BETWEEN_SAVES: u32 = 15;

#[derive(Default)]
pub(crate) struct Monitor(Mutex<State>);

#[derive(Default)]
struct State {
    health: HashMap<NodeName, Health>,
    jobs: HashMap<JobId, Tracked>,
}

#[derive(Default)]
struct Tracked {
    /// Each node's latest, and the most memory that it has reported.
    parts: HashMap<NodeName, (TaskUse, u64)>,
    /// `None` until what an earlier server stored has been looked for.
    trace: Option<Trace>,
    is_unsaved: bool,
}

/// A node, or several together.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub health: Health,
    pub cores: u32,
    pub cores_in_use: u32,
}

impl Load {
    pub fn plus(self, other: Self) -> Self {
        let a = self.health;
        let b = other.health;
        let cores = self.cores.saturating_add(other.cores);
        let sum = |field: fn(&Health) -> u64| field(&a).saturating_add(field(&b));
        let health = Health {
            cpu: (a.cpu * f64::from(self.cores) + b.cpu * f64::from(other.cores))
                / f64::from(cores.max(1)),
            load: a.load + b.load,
            memory_used_mb: sum(|health| health.memory_used_mb),
            memory_total_mb: sum(|health| health.memory_total_mb),
            swap_used_mb: sum(|health| health.swap_used_mb),
            swap_total_mb: sum(|health| health.swap_total_mb),
            disk_used_mb: sum(|health| health.disk_used_mb),
            disk_total_mb: sum(|health| health.disk_total_mb),
            disk_read_bytes_per_s: sum(|health| health.disk_read_bytes_per_s),
            disk_write_bytes_per_s: sum(|health| health.disk_write_bytes_per_s),
            network_in_bytes_per_s: sum(|health| health.network_in_bytes_per_s),
            network_out_bytes_per_s: sum(|health| health.network_out_bytes_per_s),
            temperature_c: a
                .temperature_c
                .into_iter()
                .chain(b.temperature_c)
                .reduce(f64::max),
        };
        Self {
            health,
            cores,
            cores_in_use: self.cores_in_use.saturating_add(other.cores_in_use),
        }
    }

    /// The order is a stored format, and that of [`point`].
    fn readings(self) -> Readings {
        let Self {
            health: h,
            cores,
            cores_in_use,
        } = self;
        let sizes = [
            h.memory_used_mb,
            h.swap_used_mb,
            h.disk_used_mb,
            h.disk_read_bytes_per_s,
            h.disk_write_bytes_per_s,
            h.network_in_bytes_per_s,
            h.network_out_bytes_per_s,
        ];
        let mut all = [
            h.cpu,
            h.load,
            h.temperature_c.unwrap_or(f64::NAN),
            cores.into(),
            cores_in_use.into(),
        ]
        .into_iter()
        .chain(sizes.map(|size| size as f64));
        std::array::from_fn(|_| all.next().unwrap_or_default() as f32)
    }
}

/// What is not kept over time comes from `present`.
pub(crate) fn point(at: Timestamp, readings: Readings, present: Health) -> HistoryPoint {
    let [cpu, load, temperature, cores, cores_in_use, sizes @ ..] = readings;
    let [
        memory_used_mb,
        swap_used_mb,
        disk_used_mb,
        disk_read_bytes_per_s,
        disk_write_bytes_per_s,
        network_in_bytes_per_s,
        network_out_bytes_per_s,
    ] = sizes.map(|size| size.round() as u64);
    let [cpu, load, temperature] =
        [cpu, load, temperature].map(|value| (f64::from(value) * 1000.0).round() / 1000.0);
    let temperature_c = Some(temperature).filter(|value| !value.is_nan());
    let health = Health {
        cpu,
        load,
        temperature_c,
        memory_used_mb,
        swap_used_mb,
        disk_used_mb,
        disk_read_bytes_per_s,
        disk_write_bytes_per_s,
        network_in_bytes_per_s,
        network_out_bytes_per_s,
        ..present
    };
    HistoryPoint {
        at,
        health,
        cores,
        cores_in_use,
    }
}

/// The sums of the readings that fall in one of the finest slots, and how many there are.
type Sums = HashMap<String, (Readings, f32)>;

fn means(sums: &Sums) -> Vec<(String, Readings)> {
    sums.iter()
        .map(|(name, (sums, count))| (name.clone(), sums.map(|sum| sum / count)))
        .collect()
}

impl Monitor {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of this lock panics")
    }

    pub fn record(
        &self,
        node: &NodeName,
        health: Health,
        tasks: impl IntoIterator<Item = TaskUse>,
    ) {
        let mut state = self.state();
        state.health.insert(node.clone(), health);
        for used in tasks
            .into_iter()
            .filter(|used| (0.0..=1e6).contains(&used.cores))
        {
            let parts = &mut state.jobs.entry(used.task.job).or_default().parts;
            if parts
                .values()
                .next()
                .is_some_and(|(earlier, _)| earlier.task < used.task)
            {
                parts.clear();
            }
            let part = parts.entry(node.clone()).or_insert((used, 0));
            *part = (used, part.1.max(used.memory_mb));
        }
    }

    /// `None` while the node is out of touch.
    pub fn load(&self, status: &NodeStatus) -> Option<Load> {
        let health = *self
            .state()
            .health
            .get(&status.name)
            .filter(|_| !matches!(status.state, NodeState::Unknown | NodeState::Down))?;
        Some(Load {
            health,
            cores: status.machine.as_ref()?.resources.cores,
            cores_in_use: status.cores_in_use,
        })
    }

    pub fn peak_memory_mb(&self, job: JobId, node: &NodeName) -> u64 {
        self.state()
            .jobs
            .get(&job)
            .and_then(|tracked| tracked.parts.get(node))
            .map_or(0, |(_, peak)| *peak)
    }

    /// While the store's may be behind.
    pub fn trace(&self, job: JobId) -> Option<Trace> {
        self.state().jobs.get(&job)?.trace.clone()
    }

    pub async fn run(self: Arc<Self>, store: Store, feeds: Arc<Feeds>) {
        let began = now();
        let mut sums = Sums::new();
        let mut earlier = (now(), Sums::new());
        let slot = |time: Timestamp| time.millis() / 1000 / i64::from(Tier(0).step_s());
        let mut failure = None;
        let mut rounds = tokio::time::interval(Duration::from_secs(HEARTBEAT_S));
        rounds.set_missed_tick_behavior(MissedTickBehavior::Skip);
        for round in (0..ROUNDS_BETWEEN_SAVES).cycle() {
            rounds.tick().await;
            let time = now();
            let statuses = feeds.nodes();
            let mut result = Ok(());
            if slot(time) != slot(earlier.0) {
                // Or a node that has just been removed would get its file back.
                let names: HashSet<&str> =
                    statuses.iter().map(|status| status.name.as_str()).collect();
                sums.retain(|name, _| name == CLUSTER || names.contains(&**name));
                self.state()
                    .health
                    .retain(|name, _| names.contains(name.as_str()));
                result = store.history.add(earlier.0, means(&sums)).await;
                earlier = (time, std::mem::take(&mut sums));
            }
            let mut loads: Vec<_> = statuses
                .iter()
                .filter_map(|status| Some((status.name.as_str(), self.load(status)?)))
                .collect();
            loads.extend(
                loads
                    .iter()
                    .map(|(_, load)| *load)
                    .reduce(Load::plus)
                    .map(|all| (CLUSTER, all)),
            );
            let mut newcomers = Vec::new();
            for (name, readings) in loads
                .into_iter()
                .map(|(name, load)| (name, load.readings()))
            {
                let (totals, count) = sums.entry(name.to_owned()).or_insert(([0.0; SERIES], 0.0));
                // So that its graphs are not empty when somebody first looks.
                newcomers.extend(
                    (*count == 0.0 && !earlier.1.contains_key(name))
                        .then(|| (name.to_owned(), readings)),
                );
                *totals = std::array::from_fn(|at| totals[at] + readings[at]);
                *count += 1.0;
            }
            let traced = self.trace_jobs(&store, &feeds, began, round == 0).await;
            failure = result
                .and(store.history.add(time, newcomers).await)
                .and(traced)
                .err()
                .or(failure);
            if let Some(error) = failure.take_if(|_| round == 0) {
                tracing::warn!("Cannot keep the history of health: {error}");
            }
            feeds.any_node.send_replace(());
        }
    }

    async fn trace_jobs(
        &self,
        store: &Store,
        feeds: &Feeds,
        began: Timestamp,
        is_time_to_save: bool,
    ) -> skep_store::Result<()> {
        let outlook = feeds.outlook();
        let start_of = |outlook: &Outlook, id| outlook.job(id).and_then(|job| job.started_at);
        let unloaded: Vec<JobId> = self
            .state()
            .jobs
            .iter()
            .filter(|(_, tracked)| tracked.trace.is_none())
            .map(|(&id, _)| id)
            .collect();
        for id in unloaded {
            let stored = if start_of(&outlook, id).is_none_or(|start| start < began) {
                store.trace(id).await?
            } else {
                None
            };
            self.state().jobs.entry(id).or_default().trace = Some(stored.unwrap_or_default());
        }
        let mut unsaved = Vec::new();
        let mut ended = Vec::new();
        for (
            &id,
            Tracked {
                parts,
                trace,
                is_unsaved,
            },
        ) in &mut self.state().jobs
        {
            let (Some(trace), start) = (trace, start_of(&outlook, id)) else {
                continue;
            };
            if let Some(start) = start {
                let (cores, memory_mb) =
                    parts.values().fold((0.0, 0), |(cores, memory), (used, _)| {
                        (cores + used.cores, used.memory_mb.saturating_add(memory))
                    });
                *is_unsaved |= trace.add(TracePoint {
                    at_s: now().since(start).as_secs() as u32,
                    cores,
                    memory_mb,
                    readings: 1,
                });
            }
            ended.extend(start.is_none().then_some(id));
            if start.is_none() || (is_time_to_save && std::mem::take(is_unsaved)) {
                unsaved.push((id, trace.clone()));
            }
        }
        let saved = store.save_traces(&unsaved).await;
        ended
            .iter()
            .for_each(|id| drop(self.state().jobs.remove(id)));
        saved
    }
}
