//! One cgroup across every controller that this machine lets us use.
//!
//! Groups are made only beneath our own. A controller that cannot be used is left out, and is not
//! fatal.

mod hierarchy;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use hierarchy::Controller;
use hierarchy::{GroupDir, undelegate};

pub struct Limits<'a> {
    /// Swap and files in memory count towards this limit.
    pub memory_mb: u64,
    pub processes: u32,
    pub cpus: Option<&'a [u32]>,
    /// The group takes only a quarter of the usual share of a busy processor.
    pub low_priority: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cgroup {
    /// The group's folder for each controller. In version 2 they are all the same folder. Saved
    /// assignments have this field under the name `places`.
    #[serde(rename = "places")]
    dirs: Vec<GroupDir>,
}

impl Cgroup {
    /// Makes the group that holds all of one worker's sandboxes, or takes it over after a restart.
    /// Also returns why each controller that it lacks cannot be used.
    pub fn parent(name: &str, memory_mb: u64) -> (Self, Vec<(Controller, io::Error)>) {
        let mut dirs = Vec::new();
        let mut unusable = Vec::new();
        for controller in Controller::ALL {
            match make_parent(controller, name, memory_mb) {
                Ok(group) => dirs.push(group),
                Err(error) => unusable.push((controller, error)),
            }
        }
        (Self { dirs }, unusable)
    }

    /// Removes a [`Self::parent`], and leaves the group above as it was found if nothing else needs
    /// it.
    pub fn release(&self) {
        self.remove();
        if let Some(above) = self.unified_group_above() {
            let _ = undelegate(above);
        }
    }

    /// Returns whether systemd takes the group above for its own, and so ends the worker when a job
    /// runs out of memory.
    pub fn is_in_undelegated_unit(&self) -> bool {
        let Some(above) = self.unified_group_above() else {
            return false;
        };

        let is_unit = above
            .extension()
            .is_some_and(|kind| kind == "service" || kind == "scope");
        let is_login = above
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"session-"));
        let is_delegated =
            || rustix::fs::getxattr(above, "trusted.delegate", &mut [0u8; 1][..]).is_ok();
        is_unit && !is_login && rustix::process::geteuid().is_root() && !is_delegated()
    }

    fn unified_group_above(&self) -> Option<&Path> {
        self.dirs.iter().find(|group| group.unified)?.dir.parent()
    }

    pub fn limits_memory(&self) -> bool {
        self.dir_of(Controller::Memory).is_some()
    }

    pub fn is_version_2(&self) -> bool {
        self.dirs.iter().any(|group| group.unified)
    }

    fn dir_of(&self, controller: Controller) -> Option<&GroupDir> {
        self.dirs
            .iter()
            .find(|group| group.controller == controller)
    }

    /// Names a child group, without making it.
    pub fn child(&self, name: &str) -> Self {
        Self {
            dirs: self.dirs.iter().map(|group| group.child(name)).collect(),
        }
    }

    /// Makes the group and sets its limits. It gives up the controllers that those do not need.
    pub fn make(&mut self, limits: &Limits) -> io::Result<()> {
        self.dirs.retain(|group| match group.controller {
            Controller::Cpuset => limits.cpus.is_some(),
            Controller::Cpu => limits.low_priority,
            Controller::Memory | Controller::Pids => true,
        });

        for group in &self.dirs {
            group.make()?;
            set_limits(group, limits)?;
        }
        Ok(())
    }

    /// Opens the files through which a process with one thread joins this group, by writing `0`.
    pub(crate) fn open_join_files(&self) -> io::Result<Vec<File>> {
        // Moving a thread, unlike a process, takes no machine-wide lock.
        let mut paths: Vec<PathBuf> = self
            .dirs
            .iter()
            .map(|group| group.file_by_version("tasks", "cgroup.procs"))
            .collect();
        paths.dedup();
        paths
            .iter()
            .map(|path| File::options().write(true).open(path))
            .collect()
    }

    /// Returns whether the kernel has killed a process here for lack of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        let Some(group) = self.dir_of(Controller::Memory) else {
            return false;
        };
        let events = group.file_by_version("memory.oom_control", "memory.events");
        read_counter(&events, "oom_kill ").is_some_and(|kills| kills > 0)
    }

    /// Returns how often the group's limit has kept a process or a thread from starting.
    pub fn refused_forks(&self) -> u64 {
        self.dir_of(Controller::Pids)
            .and_then(|group| read_counter(&group.dir.join("pids.events"), "max "))
            .unwrap_or(0)
    }

    /// Returns the number of processes and threads in the group.
    pub fn processes(&self) -> Option<u64> {
        let group = self.dir_of(Controller::Pids)?;
        read_counter(&group.dir.join("pids.current"), "")
    }

    /// Returns what the group's processes hold, with its files in memory. Cached files do not
    /// count, since they give way.
    pub fn memory_used_mb(&self) -> Option<u64> {
        let group = self.dir_of(Controller::Memory)?;
        let counters = fs::read_to_string(group.dir.join("memory.stat")).ok()?;
        let anonymous = if group.unified { "anon" } else { "rss" };

        let bytes: u64 = counters
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(name, _)| [anonymous, "shmem"].contains(name))
            .filter_map(|(_, bytes)| bytes.parse::<u64>().ok())
            .sum();
        Some(bytes.div_ceil(1 << 20))
    }

    /// Removes the group, unless it still has processes or children.
    pub fn remove(&self) {
        for group in &self.dirs {
            let _ = fs::remove_dir(&group.dir);
        }
    }
}

/// Returns the least of the memory limits on this process's group and those above it, as a
/// container has.
pub fn own_memory_limit_mb() -> Option<u64> {
    let own = GroupDir::of_this_process(Controller::Memory).ok()?;
    let read_limit = |dir: &Path| {
        let text = fs::read_to_string(dir.join(memory_limit_file(&own))).ok()?;
        text.trim().parse::<u64>().ok()
    };
    let bytes = own.dir.ancestors().filter_map(read_limit).min()?;
    Some(bytes >> 20)
}

fn make_parent(controller: Controller, name: &str, memory_mb: u64) -> io::Result<GroupDir> {
    let own = GroupDir::of_this_process(controller)?;
    own.delegate()?;

    let group = own.child(name);
    group.make()?;
    group.delegate()?;
    if controller == Controller::Memory {
        let bytes = (memory_mb << 20).to_string();
        fs::write(group.dir.join(memory_limit_file(&group)), bytes)?;
    }
    Ok(group)
}

/// Reads the number that follows `prefix` on a line of the file.
fn read_counter(file: &Path, prefix: &str) -> Option<u64> {
    let counters = fs::read_to_string(file).ok()?;
    counters
        .lines()
        .find_map(|line| line.strip_prefix(prefix)?.trim_start().parse().ok())
}

fn memory_limit_file(group: &GroupDir) -> &'static str {
    if group.unified {
        "memory.max"
    } else {
        "memory.limit_in_bytes"
    }
}

fn set_limits(group: &GroupDir, limits: &Limits) -> io::Result<()> {
    let set = |file: &str, value: &str| fs::write(group.dir.join(file), value);
    match group.controller {
        Controller::Memory => set_memory_limit(group, limits.memory_mb),
        Controller::Pids => set("pids.max", &limits.processes.to_string()),
        Controller::Cpuset => {
            let cpus = limits.cpus.unwrap_or_default();
            let numbers: Vec<String> = cpus.iter().map(u32::to_string).collect();
            set("cpuset.cpus", &numbers.join(","))
        }
        Controller::Cpu if group.unified => set("cpu.weight", "25"),
        Controller::Cpu => set("cpu.shares", "256"),
    }
}

fn set_memory_limit(group: &GroupDir, memory_mb: u64) -> io::Result<()> {
    let bytes = (memory_mb << 20).to_string();
    fs::write(group.dir.join(memory_limit_file(group)), &bytes)?;

    // Version 1 limits memory and swap together, and version 2 limits swap alone.
    let swap_file = group.file_by_version("memory.memsw.limit_in_bytes", "memory.swap.max");
    let swap_limit = if group.unified { "0" } else { &bytes };
    // The file exists only where the kernel accounts for swap.
    if swap_file.exists() {
        fs::write(swap_file, swap_limit)?;
    }
    Ok(())
}
