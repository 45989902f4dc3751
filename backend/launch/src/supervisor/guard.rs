//! Watches a running task for what no quota limits: its use of the disk, and forks without end.
//!
//! The disk's free space costs nothing to read, so the task's folders are measured only when that
//! has fallen far enough to matter.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use skep_model::{ExceededLimit, TaskLimits};
use skep_sandbox::Cgroup;

use super::disk_usage::{self, DiskAmount};
use super::home_quota::HomeQuota;
use crate::TaskFolder;
use crate::ipc::{Channel, wait_readable};

/// A program that copes with a refused fork does not try this often.
const MAX_REFUSED_FORKS: u64 = 1000;
const MIN_FREE_FILES: u64 = 10_000;

// No task is assumed to fill the disk faster than this.
const MAX_BYTES_PER_S: f64 = 4e9;
const MAX_FILES_PER_S: f64 = 2e5;

const MIN_PAUSE_S: f64 = 0.01;
const MAX_PAUSE_S: f64 = 0.5;
/// What others delete can hide a task's growth, so the task is measured this often in any case.
const MEASURE_INTERVAL: Duration = Duration::from_secs(60);
/// Where measuring is slow, the interval is this many times as long as a measurement took.
const MEASURE_BACKOFF: u32 = 200;

pub(super) struct Guard {
    pub folder: TaskFolder,
    pub limits: TaskLimits,
    pub cgroup: Cgroup,
    /// This is present if the task has home folders that no server sees it write to.
    pub homes: Option<HomeQuota>,
}

impl Guard {
    /// Starts the guard's thread, which sends an [`ExceededLimit`] on the returned channel. The
    /// thread ends when that channel is dropped.
    pub fn start(mut self) -> io::Result<Channel> {
        let (ours, theirs) = UnixStream::pair()?;
        std::thread::Builder::new().spawn(move || {
            let mut supervisor = Channel::new(theirs);
            if let Some(limit) = self.watch(&supervisor) {
                let _ = supervisor.send(&limit);
            }
        })?;
        Ok(Channel::new(ours))
    }

    fn watch(&mut self, supervisor: &Channel) -> Option<ExceededLimit> {
        let free = disk_usage::free_space(&self.folder.0)?;
        let mut bytes = Budget::of_bytes(&self.limits, free.bytes);
        let mut files = Budget::of_files(&self.limits, free.files);
        let mut measurement_due = Instant::now() + MEASURE_INTERVAL;
        let mut measuring_time = Duration::ZERO;

        loop {
            let safe_in_homes = self.homes.as_ref().map_or(u64::MAX, HomeQuota::safe_bytes);
            let safe_s = bytes
                .safe_seconds()
                .min(files.safe_seconds())
                .min(safe_in_homes as f64 / MAX_BYTES_PER_S);
            let pause = Duration::from_secs_f64(safe_s.clamp(MIN_PAUSE_S, MAX_PAUSE_S));
            // After a measurement, the guard pauses for at least as long as that took.
            let until = Instant::now() + pause.max(measuring_time);
            measuring_time = Duration::ZERO;
            let is_dismissed = wait_readable(supervisor, until).ok()?;
            if is_dismissed {
                return None;
            }

            if self.cgroup.refused_forks() >= MAX_REFUSED_FORKS {
                let limit = self.limits.processes;
                return Some(ExceededLimit::Processes { limit });
            }
            if let Some(limit) = self.homes.as_mut().and_then(HomeQuota::check) {
                return Some(limit);
            }

            let free = disk_usage::free_space(&self.folder.0)?;
            bytes.free = free.bytes;
            files.free = free.files;
            let has_room = bytes.room_left().is_some() && files.room_left().is_some();
            if has_room && Instant::now() < measurement_due {
                continue;
            }

            let began = Instant::now();
            let used = disk_usage::measure(std::slice::from_ref(&self.folder))[0];
            bytes.on_measured(used.bytes);
            files.on_measured(used.files);
            if let Some(limit) = self.exceeded_limit(&bytes, &files) {
                return Some(limit);
            }
            measuring_time = began.elapsed();
            measurement_due =
                Instant::now() + MEASURE_INTERVAL.max(measuring_time * MEASURE_BACKOFF);
        }
    }

    fn exceeded_limit(&self, bytes: &Budget, files: &Budget) -> Option<ExceededLimit> {
        if bytes.used > bytes.limit {
            let limit_mb = self.limits.disk_mb;
            return Some(ExceededLimit::Disk { limit_mb });
        }
        if files.used > files.limit {
            let limit = self.limits.disk_files;
            return Some(ExceededLimit::Files { limit });
        }
        if bytes.explains_shortage() && self.is_largest_on_own_disk(|used| used.bytes) {
            let used_mb = bytes.used >> 20;
            return Some(ExceededLimit::NodeDisk { used_mb });
        }
        if files.explains_shortage() && self.is_largest_on_own_disk(|used| used.files) {
            return Some(ExceededLimit::NodeFiles { files: files.used });
        }
        None
    }

    /// Returns whether no other running task uses more of the node's disk than this one. That is
    /// never so if the job's folders are on shared storage that is not the node's own disk.
    fn is_largest_on_own_disk(&self, size: impl Fn(&DiskAmount) -> u64) -> bool {
        let device = |path: &Path| fs::metadata(path).map(|metadata| metadata.dev()).ok();
        if device(&self.folder.work()) != device(&self.folder.0) {
            return false;
        }

        // This task is measured last, so that it has had the longest to grow.
        let mut tasks = self.other_running_tasks();
        tasks.push(self.folder.clone());
        let used = disk_usage::measure(&tasks);
        let own_size = size(&used[used.len() - 1]);
        used.iter().all(|other| size(other) <= own_size)
    }

    fn other_running_tasks(&self) -> Vec<TaskFolder> {
        disk_usage::paths_in(&self.folder.0.join(".."))
            .filter(|path| path.file_name() != self.folder.0.file_name())
            .map(TaskFolder)
            .filter(|task| task.work().exists() && !task.is_kept())
            .collect()
    }
}

/// What the guard knows of one resource of the disk, which is either its bytes or its files.
struct Budget {
    /// The most that the task may use.
    limit: u64,
    /// The amount that must stay free for the node's sake. Zero stands for no reserve.
    reserve: u64,
    max_per_s: f64,
    /// The task's use at the last measurement.
    used: u64,
    free_at_measurement: u64,
    free: u64,
}

impl Budget {
    fn of_bytes(limits: &TaskLimits, free: u64) -> Self {
        let reserve = limits.min_free_disk_mb << 20;
        Self::new(limits.disk_mb << 20, reserve, MAX_BYTES_PER_S, free)
    }

    fn of_files(limits: &TaskLimits, free: u64) -> Self {
        let reserve = MIN_FREE_FILES.min(limits.min_free_disk_mb * 100);
        Self::new(limits.disk_files, reserve, MAX_FILES_PER_S, free)
    }

    /// A `limit` of zero stands for no limit.
    fn new(limit: u64, reserve: u64, max_per_s: f64, free: u64) -> Self {
        Self {
            limit: if limit == 0 { u64::MAX } else { limit },
            reserve,
            max_per_s,
            used: 0,
            free_at_measurement: free,
            free,
        }
    }

    fn on_measured(&mut self, used: u64) {
        self.used = used;
        self.free_at_measurement = self.free;
    }

    /// Returns how much more can be taken from the disk before this task's use can matter, either
    /// for its limit or for the reserve. `None` means that it may matter already.
    fn room_left(&self) -> Option<u64> {
        let room_to_limit = self.limit.saturating_sub(self.used);
        let room = room_to_limit.min(self.room_to_reserve());
        let taken = self.free_at_measurement.saturating_sub(self.free);
        room.checked_sub(taken)
    }

    /// Returns how much the task must grow after a measurement before it can explain a shortage.
    fn room_to_reserve(&self) -> u64 {
        if self.reserve == 0 {
            return u64::MAX;
        }
        let until_short = self.free_at_measurement.saturating_sub(self.reserve);
        let until_large = (self.reserve / 2).saturating_sub(self.used);
        let min_step = self.reserve / 50;
        until_short.max(until_large).max(min_step)
    }

    /// Returns how long the fastest task would need to use up [`Self::room_left`].
    fn safe_seconds(&self) -> f64 {
        self.room_left().unwrap_or(0) as f64 / self.max_per_s
    }

    /// Returns whether the disk is short and stopping the task would cure that. Otherwise the
    /// shortage is not this task's doing.
    fn explains_shortage(&self) -> bool {
        let shortage = self.reserve.saturating_sub(self.free);
        shortage > 0 && self.used >= shortage.max(self.reserve / 2)
    }
}
