//! Adds up a task's memory, on a node that has no cgroup to do so.
//!
//! Init's `/proc` shows just the task's processes, and the task can neither stop nor kill init.

use std::time::{Duration, Instant};

use procfs::process::Process;
use skep_sandbox::{RUN_DIR, TEMPORARY_DIR};

/// No task is assumed to fill memory faster than this.
const MAX_BYTES_PER_S: f64 = 4e9;
const MIN_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// The watch pauses this many times as long as a measurement took, so that it slows no job much.
const BACKOFF: u32 = 20;

pub(super) struct MemoryWatch {
    limit_bytes: u64,
    /// The time of the next measurement.
    pub due: Instant,
    was_over: bool,
}

#[derive(Default)]
struct Usage {
    private: u64,
    shared: u64,
}

impl MemoryWatch {
    pub fn new(limit_mb: u64) -> Self {
        Self {
            limit_bytes: limit_mb << 20,
            due: Instant::now() + MIN_PAUSE,
            was_over: false,
        }
    }

    /// Measures the task if that is due, and returns whether it has now been over its limit twice
    /// in a row.
    pub fn is_over_limit(&mut self) -> bool {
        let began = Instant::now();
        if began < self.due {
            return false;
        }

        let mut used = total(resident);
        if used > self.limit_bytes {
            used = total(|process| proportional(process).or_else(|| resident(process)));
        }

        let room_s = self.limit_bytes.saturating_sub(used) as f64 / MAX_BYTES_PER_S;
        let pause = Duration::from_secs_f64(room_s).max(began.elapsed() * BACKOFF);
        self.due = Instant::now() + pause.clamp(MIN_PAUSE, MAX_PAUSE);

        // One measurement is not enough: a child that is about to start a program shows its
        // parent's memory as its own.
        let is_over = used > self.limit_bytes;
        let was_over = self.was_over;
        self.was_over = is_over;
        was_over && is_over
    }
}

fn total(measure: impl Fn(&Process) -> Option<Usage>) -> u64 {
    let mut all = Usage::default();
    let processes = procfs::process::all_processes()
        .into_iter()
        .flatten()
        .flatten();
    for usage in processes.filter_map(|process| measure(&process)) {
        all.private += usage.private;
        all.shared += usage.shared;
    }
    // Shared memory mostly consists of files in memory, so the two are not added.
    all.private + all.shared.max(bytes_in_memory_files())
}

/// Measures a process quickly, counting a page that processes share once for each of them.
fn resident(process: &Process) -> Option<Usage> {
    let status = process.status().ok()?;
    Some(Usage {
        private: (status.rssanon? + status.vmswap.unwrap_or(0)) << 10,
        shared: status.rssshmem? << 10,
    })
}

/// Measures a process slowly, giving it only its part of each page that it shares.
fn proportional(process: &Process) -> Option<Usage> {
    let rollup = process.smaps_rollup().ok()?.memory_map_rollup;
    let bytes = &rollup.0.first()?.extension.map;
    Some(Usage {
        private: bytes.get("Pss_Anon")? + bytes.get("SwapPss")?,
        shared: *bytes.get("Pss_Shmem")?,
    })
}

fn bytes_in_memory_files() -> u64 {
    let file_systems = [TEMPORARY_DIR, RUN_DIR, "/dev"]
        .into_iter()
        .flat_map(rustix::fs::statvfs);
    file_systems
        .map(|usage| (usage.f_blocks - usage.f_bfree) * usage.f_frsize)
        .sum()
}
