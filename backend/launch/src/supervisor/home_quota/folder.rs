//! Keeps count of one bound folder, from measurements and from the writes that the tracer allows.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use skep_files::Amount;
pub(super) use skep_homes::Usage;
use skep_model::home::FolderQuota;

use super::processes::Processes;
use crate::supervisor::disk_usage::{BLOCK_BYTES, free_space};

/// A count is trusted for this long, since others may change the folder without freeing or taking
/// any of the disk. The first interval is for a count that came from the server.
const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_secs(30);
const INTERVAL_WHEN_FULL: Duration = Duration::from_secs(2);
/// Measuring more files than this would delay the start of a task noticeably.
const MAX_FILES_MEASURED_AT_START: u64 = 10_000;
/// Where measuring is slow, an interval is this many times as long as a measurement took.
const MEASURE_BACKOFF: u32 = 100;
/// A write is refused only on a measurement that is at most this old.
const MAX_AGE_FOR_REFUSAL: Duration = Duration::from_millis(200);

pub(super) struct BoundFolder {
    path: PathBuf,
    pub in_sandbox: PathBuf,
    pub limit: Amount,
    processes: Processes,
    count: Mutex<Count>,
}

struct Count {
    /// What the last measurement found, and what the tracer has allowed since.
    used_bytes: u64,
    /// The disk's free bytes at the guard's last measurement, and the time of that.
    free_on_disk: u64,
    counted_at: Instant,
    /// How long the last measurement took, if there has been one.
    measuring_time: Option<Duration>,
    /// When the tracer or the guard last measured the folder. The tracer's measurements do not put
    /// off the guard's, which alone can stop the task.
    measured_at: Instant,
    /// Whether the tracer has seen all of the task's writes since the last measurement.
    is_complete: bool,
    /// Whether the task has done anything since the last measurement that could have made room.
    may_have_shrunk: bool,
}

impl BoundFolder {
    pub fn new(
        homes: &Path,
        quota: &FolderQuota,
        in_sandbox: PathBuf,
        processes: Processes,
    ) -> Self {
        let path = homes.join(&quota.stored);
        let count = Count {
            used_bytes: quota.used_bytes,
            free_on_disk: free_bytes(&path),
            counted_at: Instant::now(),
            measured_at: Instant::now(),
            measuring_time: None,
            is_complete: false,
            may_have_shrunk: false,
        };
        let limit = Amount {
            bytes: quota.limit_bytes,
            files: quota.limit_files,
        };
        let folder = Self {
            path,
            in_sandbox,
            limit,
            processes,
            count: count.into(),
        };
        // The server's count may lack what another task has only just written.
        if quota.used_files <= MAX_FILES_MEASURED_AT_START {
            folder.measure(&mut folder.count());
        }
        folder
    }

    fn count(&self) -> MutexGuard<'_, Count> {
        self.count.lock().expect("no holder of this lock panics")
    }

    pub fn room(&self) -> u64 {
        self.limit.bytes.saturating_sub(self.count().used_bytes)
    }

    /// Measures the folder if the disk has lost `step` bytes, or if the count is old.
    pub fn measure_if_due(&self, step: u64, is_nearly_full: bool) -> Option<Usage> {
        let mut count = self.count();
        let interval = match count.measuring_time {
            None => FIRST_INTERVAL,
            Some(time) if is_nearly_full => INTERVAL_WHEN_FULL.max(time * MEASURE_BACKOFF),
            Some(time) => INTERVAL.max(time * MEASURE_BACKOFF),
        };
        let age = count.counted_at.elapsed();
        let taken = count.free_on_disk.saturating_sub(free_bytes(&self.path));
        let has_rested = age >= count.measuring_time.unwrap_or_default();
        let is_due = age >= interval || (taken >= step && has_rested);
        if !is_due {
            return None;
        }

        count.free_on_disk = free_bytes(&self.path);
        let usage = self.measure(&mut count);
        count.counted_at = Instant::now();
        usage
    }

    fn measure(&self, count: &mut Count) -> Option<Usage> {
        let began = Instant::now();
        let usage = skep_homes::usage_of(&self.path)
            .ok()
            .map(|usage| self.add_deleted_files(usage));
        if let Some(usage) = usage {
            count.used_bytes = usage.amount.bytes;
        }
        count.measuring_time = Some(began.elapsed());
        count.measured_at = Instant::now();
        count.may_have_shrunk = false;
        usage
    }

    fn add_deleted_files(&self, mut usage: Usage) -> Usage {
        let mut seen = HashSet::new();
        for file in self.processes.open_files_in(&self.in_sandbox) {
            if file.is_file() && file.nlink() == 0 && seen.insert(file.ino()) {
                usage.amount.bytes = usage.amount.bytes.saturating_add(file.len());
                usage.stored_bytes += file.len().min(file.blocks() * BLOCK_BYTES);
            }
        }
        usage
    }

    /// Counts a write that is about to add `bytes`, or returns false if that would pass the quota.
    pub fn try_grow(&self, bytes: u64) -> bool {
        let mut count = self.count();
        let fits = |count: &Count| count.used_bytes.saturating_add(bytes) <= self.limit.bytes;
        let may_be_too_high =
            count.may_have_shrunk || count.measured_at.elapsed() > MAX_AGE_FOR_REFUSAL;
        if !count.is_complete || (!fits(&count) && may_be_too_high) {
            self.measure(&mut count);
            count.is_complete = true;
        }

        let is_allowed = fits(&count);
        if is_allowed {
            count.used_bytes += bytes;
        }
        is_allowed
    }

    pub fn on_tracing_begun(&self) {
        self.count().is_complete = false;
    }

    pub fn on_possible_deletion(&self) {
        self.count().may_have_shrunk = true;
    }
}

fn free_bytes(path: &Path) -> u64 {
    free_space(path).map_or(0, |free| free.bytes)
}
