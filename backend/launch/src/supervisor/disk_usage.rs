//! Measures how much of the disk is free, and how much each task uses.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{AtFlags, CWD, StatxFlags};
use skep_sandbox::WORK_DIR;

use crate::TaskFolder;

/// The unit of the block count in a file's metadata.
pub(super) const BLOCK_BYTES: u64 = 512;

#[derive(Clone, Copy)]
pub(super) struct DiskAmount {
    pub bytes: u64,
    pub files: u64,
}

pub(super) fn free_space(path: &Path) -> Option<DiskAmount> {
    let disk = rustix::fs::statvfs(path).ok()?;
    // Some file systems have no fixed number of files.
    let files = if disk.f_files == 0 {
        u64::MAX
    } else {
        disk.f_favail
    };
    Some(DiskAmount {
        bytes: disk.f_bavail * disk.f_frsize,
        files,
    })
}

/// Returns what each task's job folders take, including the deleted files that its job keeps open.
pub(super) fn measure(tasks: &[TaskFolder]) -> Vec<DiskAmount> {
    let mut used: Vec<DiskAmount> = tasks
        .iter()
        .map(|task| DiskAmount {
            bytes: du(task, "--block-size=1").unwrap_or(0),
            files: du(task, "--inodes").unwrap_or(0),
        })
        .collect();
    add_deleted_files(tasks, &mut used);
    used
}

/// Runs `du`, which follows no link within the folders, and copes with any depth and with a tree
/// that changes beneath it.
fn du(task: &TaskFolder, unit_option: &str) -> Option<u64> {
    let output = Command::new("du")
        .args(["--summarize", "--total", "--one-file-system"])
        .args(["--dereference-args", unit_option])
        .args(task.job_folders())
        .stderr(Stdio::null())
        .output()
        .ok()?;

    let stdout = String::from_utf8_lossy(&output.stdout);
    let (total, _) = stdout.lines().last()?.split_once('\t')?;
    total.parse().ok()
}

/// Finds each task's processes by the folder that they see as the job's, and counts the deleted
/// files that they have open or mapped.
fn add_deleted_files(tasks: &[TaskFolder], used: &mut [DiskAmount]) {
    let work_folders: Vec<WorkFolder> = tasks.iter().map(WorkFolder::of).collect();
    let mut counted_inodes = HashSet::new();

    for process in paths_in(Path::new("/proc")) {
        let Some(seen) = FileId::of(&process.join(format!("root{WORK_DIR}"))) else {
            continue;
        };
        let Some(task) = work_folders
            .iter()
            .position(|folder| folder.is_seen_as(seen))
        else {
            continue;
        };

        let open_files = ["fd", "map_files"]
            .into_iter()
            .flat_map(|list| paths_in(&process.join(list)))
            .filter_map(|path| fs::metadata(path).ok());
        for file in open_files {
            let is_deleted = file.dev() == seen.device && file.nlink() == 0;
            if is_deleted && counted_inodes.insert(file.ino()) {
                used[task].bytes += file.blocks() * BLOCK_BYTES;
                used[task].files += 1;
            }
        }
    }
}

/// Lists as much of a folder as can be read.
pub(super) fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

#[derive(Clone, Copy)]
struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    fn of(path: &Path) -> Option<Self> {
        // Another job's folder may be a mount that is waiting for its first node, so only the
        // kernel's cache is asked.
        let status =
            rustix::fs::statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::INO).ok()?;
        Some(Self {
            device: rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor),
            inode: status.stx_ino,
        })
    }
}

/// A job's folder, as it is outside the sandbox.
struct WorkFolder {
    id: Option<FileId>,
    is_overlaid: bool,
}

impl WorkFolder {
    fn of(task: &TaskFolder) -> Self {
        Self {
            id: FileId::of(&task.work()),
            is_overlaid: task.has_shared_inputs(),
        }
    }

    fn is_seen_as(&self, seen: FileId) -> bool {
        // An overlay keeps the inode numbers of its upper layer, on a device of its own.
        self.id.is_some_and(|id| {
            id.inode == seen.inode && (id.device == seen.device || self.is_overlaid)
        })
    }
}
