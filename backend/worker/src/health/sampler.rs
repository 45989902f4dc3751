//! Measures the machine. What cannot be read is left at zero, since a sample is also the heartbeat.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use procfs::{Current, LoadAverage, Meminfo};
use skep_model::Health;
use skep_protocol::worker::Sample;

use super::counters::{Counters, CpuTicks};
use super::task_usage::TaskMeter;
use super::temperature::{find_sensors, hottest};
use crate::node::Node;

pub(crate) struct Sampler {
    node: Arc<Node>,
    last_counters: Counters,
    sensors: Vec<PathBuf>,
    task_meter: TaskMeter,
}

impl Sampler {
    pub fn new(node: Arc<Node>) -> Self {
        Self {
            node,
            last_counters: Counters::read(),
            sensors: find_sensors(Path::new("/sys/class")),
            task_meter: TaskMeter::default(),
        }
    }

    /// Measures the time since the last sample. This blocks.
    pub fn sample(&mut self) -> Sample {
        let before = self.last_counters;
        let now = Counters::read();
        self.last_counters = now;

        let seconds = (now.at - before.at).as_secs_f64().max(0.001);
        let rate = |before: u64, now: u64| (now.saturating_sub(before) as f64 / seconds) as u64;
        let mut health = Health {
            cpu: busy_share(before.cpu, now.cpu),
            load: load_average(),
            disk_read_bytes_per_s: rate(before.disk.bytes_read, now.disk.bytes_read),
            disk_write_bytes_per_s: rate(before.disk.bytes_written, now.disk.bytes_written),
            network_in_bytes_per_s: rate(before.network.bytes_read, now.network.bytes_read),
            network_out_bytes_per_s: rate(before.network.bytes_written, now.network.bytes_written),
            temperature_c: hottest(&self.sensors),
            ..Health::default()
        };
        add_memory_use(&mut health);
        add_disk_use(&mut health, &self.node.work);

        let gpus = self.node.gpus.readings();
        Sample {
            tasks: self.task_meter.measure(&self.node, &gpus),
            gpus,
            health,
            at: SystemTime::now().into(),
        }
    }
}

/// Returns a number from 0 to 1, to three decimal places.
fn busy_share(before: CpuTicks, now: CpuTicks) -> f64 {
    let busy = now.busy.saturating_sub(before.busy);
    let total = now.total.saturating_sub(before.total).max(busy).max(1);
    (busy * 1000 / total) as f64 / 1000.0
}

/// Returns the load over the last minute, to two decimal places.
fn load_average() -> f64 {
    LoadAverage::current().map_or(0.0, |load| (f64::from(load.one) * 100.0).round() / 100.0)
}

fn add_memory_use(health: &mut Health) {
    let Ok(memory) = Meminfo::current() else {
        return;
    };
    let available = memory.mem_available.unwrap_or(memory.mem_free);
    health.memory_used_mb = memory.mem_total.saturating_sub(available) >> 20;
    health.memory_total_mb = memory.mem_total >> 20;
    health.swap_used_mb = memory.swap_total.saturating_sub(memory.swap_free) >> 20;
    health.swap_total_mb = memory.swap_total >> 20;
}

fn add_disk_use(health: &mut Health, folder: &Path) {
    let Ok(disk) = rustix::fs::statvfs(folder) else {
        return;
    };
    let to_mb = |blocks: u64| blocks.saturating_mul(disk.f_frsize) >> 20;
    health.disk_used_mb = to_mb(disk.f_blocks.saturating_sub(disk.f_bfree));
    // What is kept for root is of no use to a job, so the total leaves it out.
    health.disk_total_mb = health.disk_used_mb + to_mb(disk.f_bavail);
}
