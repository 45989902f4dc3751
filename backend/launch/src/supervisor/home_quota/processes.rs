//! Looks at a sandbox's processes from outside it.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::path::Path;

use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::{Io, Stat};

use crate::supervisor::disk_usage::paths_in;

/// The processes of one sandbox.
#[derive(Clone, Copy)]
pub(super) struct Processes {
    bubblewrap: Pid,
}

fn pid_of(path: &Path) -> Option<Pid> {
    Some(Pid::from_raw(path.file_name()?.to_str()?.parse().ok()?))
}

/// Describes the file that a link such as `/proc/1/fd/3` leads to, if the process sees it in
/// `folder`. No other file is asked about, since it may be on a mount that keeps its callers
/// waiting.
pub(super) fn file_in(folder: &Path, link: &Path) -> Option<Metadata> {
    if !fs::read_link(link).ok()?.starts_with(folder) {
        return None;
    }
    fs::metadata(link).ok()
}

impl Processes {
    pub fn beneath(bubblewrap: Pid) -> Self {
        Self { bubblewrap }
    }

    /// The first is the sandbox's init, which adopts every process whose parent ends.
    fn list(self) -> Vec<Pid> {
        let mut children: HashMap<i32, Vec<Pid>> = HashMap::new();
        for path in paths_in(Path::new("/proc")) {
            if let Some(pid) = pid_of(&path)
                && let Ok(stat) = Stat::from_file(path.join("stat"))
            {
                children.entry(stat.ppid).or_default().push(pid);
            }
        }

        let mut found = Vec::new();
        let mut parents = vec![self.bubblewrap];
        while let Some(parent) = parents.pop() {
            let family = children.remove(&parent.as_raw()).unwrap_or_default();
            found.extend(&family);
            parents.extend(family);
        }
        found
    }

    pub fn threads(self) -> Vec<Pid> {
        let threads = self
            .list()
            .into_iter()
            .flat_map(|pid| paths_in(format!("/proc/{pid}/task").as_ref()));
        threads.filter_map(|path| pid_of(&path)).collect()
    }

    pub fn open_files_in(self, folder: &Path) -> Vec<Metadata> {
        let links = self
            .list()
            .into_iter()
            .flat_map(|pid| paths_in(format!("/proc/{pid}/fd").as_ref()));
        links.filter_map(|link| file_in(folder, &link)).collect()
    }

    /// Returns how much the processes have written to disks, with those that they have waited for.
    /// Returns nothing if a running process hides that. Init always does, except from root.
    pub fn written_bytes(self) -> Option<u64> {
        let mut total = 0;
        for (index, pid) in self.list().into_iter().enumerate() {
            let is_running =
                || Stat::from_file(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.vsize > 0);
            match Io::from_file(format!("/proc/{pid}/io")) {
                Ok(io) => total += io.write_bytes,
                Err(_) if index > 0 && is_running() => return None,
                Err(_) => {}
            }
        }
        Some(total)
    }
}
