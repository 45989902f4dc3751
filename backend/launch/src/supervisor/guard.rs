//! Watches a running task for what no quota holds: its use of the disk, and forks without end.
//!
//! The disk's free space costs nothing to read, so folders are measured only when that has fallen far enough to matter.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, CWD, StatxFlags};
use skep_model::{ExceededLimit, TaskLimits};
use skep_sandbox::{Cgroup, WORK_DIR};

use crate::TaskFolder;
use crate::ipc::messages::{Channel, wait_readable};

/// A program that copes with a refusal does not try this often.
const MAX_REFUSED_FORKS: u64 = 1000;
const MIN_FREE_FILES: u64 = 10_000;
/// No task is taken to use bytes and files faster, in a second.
const FASTEST: [f64; 2] = [4e9, 2e5];
const PAUSES_S: (f64, f64) = (0.01, 0.5);
/// What others delete can hide a task's growth, so it is measured this often in any case.
const MEASURE_ANYWAY: Duration = Duration::from_secs(60);

/// Bytes and files.
type Amount = [u64; 2];

pub(crate) struct Guard {
    pub folder: TaskFolder,
    pub limits: TaskLimits,
    pub cgroup: Cgroup,
}

impl Guard {
    /// An [`ExceededLimit`] comes on the channel. The watch ends when that is dropped.
    pub fn start(self) -> io::Result<Channel> {
        let (ours, theirs) = UnixStream::pair()?;
        std::thread::Builder::new().spawn(move || {
            let mut supervisor = Channel::new(theirs);
            if let Some(excess) = self.watch(&supervisor) {
                let _ = supervisor.send(&excess);
            }
        })?;
        Ok(Channel::new(ours))
    }

    fn watch(&self, supervisor: &Channel) -> Option<ExceededLimit> {
        let TaskLimits {
            disk_mb,
            disk_files,
            min_free_disk_mb,
            processes,
            ..
        } = self.limits;
        let most =
            [disk_mb << 20, disk_files].map(|limit| if limit == 0 { u64::MAX } else { limit });
        let reserve = [
            min_free_disk_mb << 20,
            MIN_FREE_FILES.min(min_free_disk_mb * 100),
        ];
        let mut used = [0; 2];
        let mut free_then = self.free()?;
        let mut due = Instant::now() + MEASURE_ANYWAY;
        let mut free = free_then;
        let mut rest = Duration::ZERO;
        loop {
            // What can be taken from the disk before this task's use can matter, for either reason.
            let room = [0, 1].map(|at| {
                let to_reserve = free_then[at]
                    .saturating_sub(reserve[at])
                    .max((reserve[at] / 2).saturating_sub(used[at]));
                let to_reserve = if reserve[at] == 0 {
                    u64::MAX
                } else {
                    to_reserve.max(reserve[at] / 50)
                };
                most[at].saturating_sub(used[at]).min(to_reserve)
            });
            let left = |free: Amount| {
                [0, 1].map(|at| room[at].checked_sub(free_then[at].saturating_sub(free[at])))
            };
            let soonest_s = left(free)
                .into_iter()
                .zip(FASTEST)
                .map(|(left, rate)| left.unwrap_or(0) as f64 / rate);
            let pause =
                Duration::from_secs_f64(soonest_s.fold(PAUSES_S.1, f64::min).max(PAUSES_S.0));
            let until = Instant::now() + pause.max(std::mem::take(&mut rest));
            if wait_readable([supervisor.stream.as_fd()], Some(until)).ok()?[0] {
                return None;
            } else if self.cgroup.refused_forks() >= MAX_REFUSED_FORKS {
                return Some(ExceededLimit::Processes { limit: processes });
            }
            free = self.free()?;
            if !left(free).contains(&None) && Instant::now() < due {
                continue;
            }

            let began = Instant::now();
            used = measure(std::slice::from_ref(&self.folder))[0];
            free_then = free;
            // Stopping it must cure the lack, or it is not this task's doing.
            let is_short = |at: usize| {
                free[at] < reserve[at]
                    && used[at] >= (reserve[at] - free[at]).max(reserve[at] / 2)
                    && self.is_on_own_disk()
                    && self.is_largest(at)
            };
            match () {
                () if used[0] > most[0] => return Some(ExceededLimit::Disk { limit_mb: disk_mb }),
                () if used[1] > most[1] => return Some(ExceededLimit::Files { limit: disk_files }),
                () if is_short(0) => {
                    return Some(ExceededLimit::NodeDisk {
                        used_mb: used[0] >> 20,
                    });
                }
                () if is_short(1) => return Some(ExceededLimit::NodeFiles { files: used[1] }),
                () => rest = began.elapsed(),
            }
            due = Instant::now() + MEASURE_ANYWAY.max(rest * 200);
        }
    }

    fn free(&self) -> Option<Amount> {
        let disk = rustix::fs::statvfs(&self.folder.0).ok()?;
        // Some file systems have no fixed number of files.
        Some([
            disk.f_bavail * disk.f_frsize,
            if disk.f_files == 0 {
                u64::MAX
            } else {
                disk.f_favail
            },
        ])
    }

    /// False if the job's folders are on shared storage that is not the node's own disk.
    fn is_on_own_disk(&self) -> bool {
        let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
        device(&self.folder.work()) == device(&self.folder.0)
    }

    fn is_largest(&self, at: usize) -> bool {
        let tasks = fs::read_dir(self.folder.0.join(".."))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let is_other = |task: &PathBuf| task.file_name() != self.folder.0.file_name();
        let others = tasks
            .filter(is_other)
            .map(TaskFolder)
            .filter(|task| task.work().exists() && !task.is_kept());
        // Its own comes last, so that it has had the longest to grow.
        let used = measure(&others.chain([self.folder.clone()]).collect::<Vec<_>>());
        used.iter()
            .all(|other| other[at] <= used[used.len() - 1][at])
    }
}

/// `du` follows no link within the folders, and copes with any depth and with a tree that changes beneath it.
fn du(task: &TaskFolder, unit: &str) -> Option<u64> {
    let output = Command::new("du")
        .args([
            "--summarize",
            "--total",
            "--one-file-system",
            "--dereference-args",
            unit,
        ])
        .args(task.job_folders())
        .stderr(std::process::Stdio::null())
        .output()
        .ok()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let (total, _) = printed.lines().last()?.split_once('\t')?;
    total.parse().ok()
}

/// What each of these job folders takes, with the deleted files that its job keeps open.
fn measure(folders: &[TaskFolder]) -> Vec<Amount> {
    let mut used: Vec<Amount> = folders
        .iter()
        .map(|folder| ["--block-size=1", "--inodes"].map(|unit| du(folder, unit).unwrap_or(0)))
        .collect();
    // Another job's folder may be a mount that is waiting for its first node, so it is not asked.
    let identity = |path: &Path| {
        let found = rustix::fs::statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::INO).ok()?;
        Some((
            rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor),
            found.stx_ino,
        ))
    };
    let places: Vec<_> = folders
        .iter()
        .map(|folder| (identity(&folder.work()), folder.has_shared_inputs()))
        .collect();
    // An overlay keeps the inode numbers of its upper layer, on a device of its own.
    let place_of = |(device, inode)| {
        places.iter().position(|&(own, is_overlay)| {
            own.is_some_and(|own| own.1 == inode && (own.0 == device || is_overlay))
        })
    };
    let mut counted = HashSet::new();
    for process in fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
    {
        let Some(((device, _), at)) = identity(&process.join(format!("root{WORK_DIR}")))
            .and_then(|work| Some((work, place_of(work)?)))
        else {
            continue;
        };
        let open = ["fd", "map_files"]
            .into_iter()
            .flat_map(|list| fs::read_dir(process.join(list)))
            .flatten()
            .flatten();
        for file in open.filter_map(|entry| fs::metadata(entry.path()).ok()) {
            if file.dev() == device && file.nlink() == 0 && counted.insert(file.ino()) {
                let [bytes, files]: Amount = used[at];
                used[at] = [bytes + file.blocks() * 512, files + 1];
            }
        }
    }
    used
}
