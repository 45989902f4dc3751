//! Timers and statistics that the benchmarks share.

#![allow(dead_code, reason = "no one benchmark uses all of these")]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use procfs::process::Process;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::harness::Cluster;

/// A command that prints the time as [`now_ns`] returns it.
pub const PRINT_TIME: &str = "date +%s%N";

/// Returns the nanoseconds since 1970.
pub fn now_ns() -> u128 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_nanos()
}

/// Returns how many milliseconds `work` takes.
pub fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

/// Returns the rate at which `count` things were done in `elapsed_ms`.
pub fn per_second(count: usize, elapsed_ms: f64) -> f64 {
    count as f64 * 1000.0 / elapsed_ms
}

/// Does `work` so many times in all, on so many threads.
pub fn in_parallel<T>(times: usize, threads: usize, work: impl Fn() -> T + Sync) {
    let started = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while started.fetch_add(1, Ordering::Relaxed) < times {
                    work();
                }
            });
        }
    });
}

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let values = sorted(values);
    values[values.len() * percent / 100]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

/// Returns the median of each of two measurements. They take turns, so that both see the same
/// state of the machine.
pub fn alternating_medians(
    rounds: usize,
    mut first: impl FnMut() -> f64,
    mut second: impl FnMut() -> f64,
) -> (f64, f64) {
    let mut firsts = Vec::new();
    let mut seconds = Vec::new();
    for _ in 0..rounds {
        firsts.push(first());
        seconds.push(second());
    }
    (median(firsts), median(seconds))
}

/// Lets this process, and the server that it starts, have as many sockets as the system allows.
pub fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
}

pub fn server_process(cluster: &Cluster) -> Process {
    Process::new(cluster.server.id() as i32).unwrap()
}

pub fn server_peak_memory_kib(cluster: &Cluster) -> u64 {
    server_process(cluster).status().unwrap().vmhwm.unwrap()
}
