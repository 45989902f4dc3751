//! The readings of a node or of several together, and the form in which their history stores them.

use skep_model::{Health, Timestamp};
use skep_protocol::rest::HistoryPoint;
use skep_store::Readings;

#[derive(Clone, Copy, Default)]
pub(crate) struct NodeLoad {
    pub health: Health,
    pub cores: u32,
    pub cores_in_use: u32,
}

impl NodeLoad {
    /// Adds up two loads. The processors' use is weighted by cores, and the temperature is the higher one.
    pub fn plus(self, other: Self) -> Self {
        let cores = self.cores.saturating_add(other.cores);
        let busy_cores =
            self.health.cpu * f64::from(self.cores) + other.health.cpu * f64::from(other.cores);
        let sum =
            |field: fn(&Health) -> u64| field(&self.health).saturating_add(field(&other.health));
        let temperatures = self
            .health
            .temperature_c
            .into_iter()
            .chain(other.health.temperature_c);
        let health = Health {
            cpu: busy_cores / f64::from(cores.max(1)),
            load: self.health.load + other.health.load,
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

            temperature_c: temperatures.reduce(f64::max),
        };
        Self {
            health,
            cores,
            cores_in_use: self.cores_in_use.saturating_add(other.cores_in_use),
        }
    }

    /// The order of these values is a stored format, which [`history_point`] reads.
    pub fn readings(self) -> Readings {
        let health = self.health;
        [
            health.cpu as f32,
            health.load as f32,
            health.temperature_c.unwrap_or(f64::NAN) as f32,
            self.cores as f32,
            self.cores_in_use as f32,
            health.memory_used_mb as f32,
            health.swap_used_mb as f32,
            health.disk_used_mb as f32,
            health.disk_read_bytes_per_s as f32,
            health.disk_write_bytes_per_s as f32,
            health.network_in_bytes_per_s as f32,
            health.network_out_bytes_per_s as f32,
        ]
    }
}

/// The totals are not kept over time, so they come from `present`.
pub(crate) fn history_point(at: Timestamp, readings: Readings, present: Health) -> HistoryPoint {
    let [
        cpu,
        load,
        temperature,
        cores,
        cores_in_use,
        memory,
        swap,
        disk,
        disk_read,
        disk_write,
        network_in,
        network_out,
    ] = readings;
    let three_places = |value: f32| (f64::from(value) * 1000.0).round() / 1000.0;
    let whole = |value: f32| value.round() as u64;
    let health = Health {
        cpu: three_places(cpu),
        load: three_places(load),
        temperature_c: (!temperature.is_nan()).then(|| three_places(temperature)),
        memory_used_mb: whole(memory),
        swap_used_mb: whole(swap),
        disk_used_mb: whole(disk),
        disk_read_bytes_per_s: whole(disk_read),
        disk_write_bytes_per_s: whole(disk_write),
        network_in_bytes_per_s: whole(network_in),
        network_out_bytes_per_s: whole(network_out),
        ..present
    };
    HistoryPoint {
        at,
        health,
        cores,
        cores_in_use,
    }
}
