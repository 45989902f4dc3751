//! Measures the machine. What cannot be read is left at zero, since a sample is also the heartbeat.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use procfs::{Current, CurrentSI, KernelStats, LoadAverage, Meminfo};
use skep_model::Health;
use skep_protocol::worker::Sample;

use crate::health::task_usage::Meter;
use crate::node::Node;

/// Totals since the machine started.
#[derive(Clone, Copy)]
struct Counters {
    at: Instant,
    /// Busy, and all.
    ticks: [u64; 2],
    /// Disk read and written, and network in and out.
    bytes: [u64; 4],
}

fn counters() -> Counters {
    let ticks = KernelStats::current().map_or([0; 2], |KernelStats { total: cpu, .. }| {
        let busy =
            cpu.user + cpu.nice + cpu.system + cpu.irq.unwrap_or(0) + cpu.softirq.unwrap_or(0);
        [
            busy,
            busy + cpu.idle + cpu.iowait.unwrap_or(0) + cpu.steal.unwrap_or(0),
        ]
    });
    // Partitions, RAID sets, bridges and bonds would count the same bytes again.
    let is_hardware = |class: &str, name: &str| {
        Path::new("/sys")
            .join(class)
            .join(name)
            .join("device")
            .exists()
    };
    let mut bytes = [0; 4];
    for disk in procfs::diskstats()
        .into_iter()
        .flatten()
        .filter(|disk| is_hardware("block", &disk.name))
    {
        bytes[0] += disk.sectors_read * 512;
        bytes[1] += disk.sectors_written * 512;
    }
    let links: Vec<_> = procfs::net::dev_status()
        .into_iter()
        .flatten()
        .map(|(_, link)| link)
        .filter(|link| link.name != "lo")
        .collect();
    // A container has no hardware.
    let has_hardware = links
        .iter()
        .any(|link| is_hardware("class/net", &link.name));
    for link in links
        .iter()
        .filter(|link| !has_hardware || is_hardware("class/net", &link.name))
    {
        bytes[2] += link.recv_bytes;
        bytes[3] += link.sent_bytes;
    }
    Counters {
        at: Instant::now(),
        ticks,
        bytes,
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// Each device's first sensor, which for a processor is the whole package's. Asking a disk would wake it.
fn sensors(classes: &Path) -> Vec<PathBuf> {
    let is_disk = |device: &PathBuf| {
        fs::read_to_string(device.join("name"))
            .is_ok_and(|name| matches!(name.trim(), "drivetemp" | "nvme"))
    };
    let monitors = entries(&classes.join("hwmon"))
        .filter(|device| !is_disk(device))
        .map(|device| device.join("temp1_input"));
    monitors
        .chain(entries(&classes.join("thermal")).map(|zone| zone.join("temp")))
        .filter(|file| file.exists())
        .collect()
}

fn hottest(sensors: &[PathBuf]) -> Option<f64> {
    let readings = sensors
        .iter()
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<i32>().ok());
    // A sensor that is not wired up gives one of its extremes.
    readings
        .filter(|millidegrees| (1..127_000).contains(millidegrees))
        .max()
        .map(|millidegrees| f64::from(millidegrees / 100) / 10.0)
}

pub(crate) struct Sampler {
    node: Arc<Node>,
    earlier: Counters,
    sensors: Vec<PathBuf>,
    meter: Meter,
}

impl Sampler {
    pub fn new(node: Arc<Node>) -> Self {
        Self {
            node,
            earlier: counters(),
            sensors: sensors("/sys/class".as_ref()),
            meter: Meter::default(),
        }
    }

    /// It blocks.
    pub fn sample(&mut self) -> Sample {
        let earlier = self.earlier;
        let now = counters();
        self.earlier = now;
        let seconds = (now.at - earlier.at).as_secs_f64().max(0.001);
        let [read, written, received, sent] = [0, 1, 2, 3]
            .map(|at| (now.bytes[at].saturating_sub(earlier.bytes[at]) as f64 / seconds) as u64);
        let [busy, all] = [0, 1].map(|at| now.ticks[at].saturating_sub(earlier.ticks[at]));
        let mut health = Health {
            cpu: (busy * 1000 / all.max(busy).max(1)) as f64 / 1000.0,
            load: LoadAverage::current()
                .map_or(0.0, |load| (f64::from(load.one) * 100.0).round() / 100.0),
            disk_read_bytes_per_s: read,
            disk_write_bytes_per_s: written,
            network_in_bytes_per_s: received,
            network_out_bytes_per_s: sent,
            temperature_c: hottest(&self.sensors),
            ..Health::default()
        };
        if let Ok(memory) = Meminfo::current() {
            let used = memory
                .mem_total
                .saturating_sub(memory.mem_available.unwrap_or(memory.mem_free));
            health.memory_used_mb = used >> 20;
            health.memory_total_mb = memory.mem_total >> 20;
            health.swap_used_mb = memory.swap_total.saturating_sub(memory.swap_free) >> 20;
            health.swap_total_mb = memory.swap_total >> 20;
        }
        if let Ok(disk) = rustix::fs::statvfs(&self.node.work) {
            // What is kept for root is of no use to a job.
            let [used, free] = [disk.f_blocks.saturating_sub(disk.f_bfree), disk.f_bavail]
                .map(|blocks| blocks.saturating_mul(disk.f_frsize) >> 20);
            health.disk_used_mb = used;
            health.disk_total_mb = used + free;
        }
        Sample {
            tasks: self.meter.measure(&self.node),
            health,
            at: SystemTime::now().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_temperature_is_that_of_the_hottest_believable_sensor() {
        let classes = tempfile::tempdir().unwrap();
        assert_eq!(hottest(&sensors(classes.path())), None);
        for (file, text) in [
            ("hwmon/0/temp1_input", "61250\n"),
            ("hwmon/1/temp1_input", "127000\n"),
            ("hwmon/2/temp1_input", "70000\n"),
            ("hwmon/2/name", "nvme\n"),
            ("thermal/0/temp", "40000\n"),
        ] {
            fs::create_dir_all(classes.path().join(file).parent().unwrap()).unwrap();
            fs::write(classes.path().join(file), text).unwrap();
        }
        assert_eq!(hottest(&sensors(classes.path())), Some(61.2));
    }
}
