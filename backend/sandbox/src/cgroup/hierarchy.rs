//! Finds this process's own cgroups, of either version, and makes room beneath them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use procfs::ProcessCGroup;
use procfs::process::{MountInfo, Process};
use serde::{Deserialize, Serialize};

/// Version 2 gives controllers only to a group with no processes of its own, so they move here.
const LEAF: &str = "skep-main";
const MAX_RETRIES: u32 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Controller {
    Memory,
    Pids,
    Cpuset,
    Cpu,
}

impl Controller {
    pub const ALL: [Self; 4] = [Self::Memory, Self::Pids, Self::Cpuset, Self::Cpu];

    fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Pids => "pids",
            Self::Cpuset => "cpuset",
            Self::Cpu => "cpu",
        }
    }
}

/// A group's folder in the hierarchy that holds one controller.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct GroupDir {
    pub controller: Controller,
    /// The hierarchy is that of version 2, which has all controllers in one.
    pub unified: bool,
    pub dir: PathBuf,
}

/// Moves all processes of one group to another. A process may exit meanwhile. If one stays behind,
/// whatever needed it gone reports that.
fn move_processes(from: &Path, to: &Path) -> io::Result<()> {
    for pid in fs::read_to_string(from.join("cgroup.procs"))?.lines() {
        fs::create_dir_all(to)?;
        let _ = fs::write(to.join("cgroup.procs"), pid);
    }
    Ok(())
}

/// Undoes [`GroupDir::delegate`] if the leaf is the group's only child. While a group gives
/// controllers to its children no process can join it, not even a restarted service.
pub(super) fn undelegate(dir: &Path) -> io::Result<()> {
    let children: Vec<PathBuf> = fs::read_dir(dir)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect();
    let leaf = dir.join(LEAF);
    if children != [leaf.as_path()] {
        return Ok(());
    }

    let control = dir.join("cgroup.subtree_control");
    for controller in fs::read_to_string(&control)?.split_whitespace() {
        fs::write(&control, format!("-{controller}"))?;
    }
    move_processes(&leaf, dir)?;
    fs::remove_dir(&leaf)
}

fn locate(
    controller: Controller,
    mounts: &[MountInfo],
    groups: &[ProcessCGroup],
) -> Option<GroupDir> {
    let version_1_group = groups.iter().find(|group| {
        group
            .controllers
            .iter()
            .any(|name| name == controller.name())
    });
    let group = version_1_group.or_else(|| groups.iter().find(|group| group.hierarchy == 0))?;

    let has_controller = |mount: &&MountInfo| match version_1_group {
        Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller.name()),
        None => mount.fs_type == "cgroup2",
    };
    let mut dir = mounts.iter().filter(has_controller).find_map(|mount| {
        let relative = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
        Some(mount.mount_point.join(relative))
    })?;
    if dir.ends_with(LEAF) {
        dir.pop();
    }
    Some(GroupDir {
        controller,
        unified: version_1_group.is_none(),
        dir,
    })
}

impl GroupDir {
    pub fn of_this_process(controller: Controller) -> io::Result<Self> {
        let process = Process::myself().map_err(io::Error::other)?;
        let mounts = process.mountinfo().map_err(io::Error::other)?.0;
        let groups = process.cgroups().map_err(io::Error::other)?.0;
        locate(controller, &mounts, &groups).ok_or_else(|| io::Error::other("it is not mounted"))
    }

    /// Returns the path of a file whose name depends on the version.
    pub fn file_by_version(&self, version_1: &str, version_2: &str) -> PathBuf {
        let name = if self.unified { version_2 } else { version_1 };
        self.dir.join(name)
    }

    pub fn child(&self, name: &str) -> Self {
        Self {
            dir: self.dir.join(name),
            ..self.clone()
        }
    }

    /// Makes this group if it is missing, ready to take processes.
    pub fn make(&self) -> io::Result<()> {
        match fs::create_dir(&self.dir) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }

        // In version 1, a new cpuset takes no process until it has been given processors and
        // memory.
        if self.controller == Controller::Cpuset && !self.unified {
            for file in ["cpuset.mems", "cpuset.cpus"] {
                let parents_value = fs::read(self.dir.with_file_name(file))?;
                fs::write(self.dir.join(file), parents_value)?;
            }
        }
        Ok(())
    }

    /// Lets this group's children use the controller.
    pub fn delegate(&self) -> io::Result<()> {
        if !self.unified {
            return Ok(());
        }
        let offered = fs::read_to_string(self.dir.join("cgroup.controllers"))?;
        if !offered
            .split_whitespace()
            .any(|name| name == self.controller.name())
        {
            return Err(io::Error::other(
                "it is not delegated to the worker's group",
            ));
        }

        // A process that forks while it is moved leaves its child behind, so that the group is
        // still busy.
        for _ in 0..MAX_RETRIES {
            match self.enable_for_children() {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
                result => return result,
            }
        }
        self.enable_for_children()
    }

    fn enable_for_children(&self) -> io::Result<()> {
        // Only the machine's root group lacks a type, and it may keep its processes.
        if self.dir.join("cgroup.type").exists() {
            move_processes(&self.dir, &self.dir.join(LEAF))?;
        }
        let control = self.dir.join("cgroup.subtree_control");
        fs::write(control, format!("+{}", self.controller.name()))
    }
}

#[cfg(test)]
mod tests {
    use procfs::{FromBufRead, ProcessCGroups};

    use super::*;

    fn memory_dir(mounts: &[&str], groups: &str) -> Option<(bool, PathBuf)> {
        let mounts: Vec<_> = mounts
            .iter()
            .map(|line| MountInfo::from_line(line).unwrap())
            .collect();
        let groups = ProcessCGroups::from_buf_read(groups.as_bytes()).unwrap().0;
        locate(Controller::Memory, &mounts, &groups).map(|group| (group.unified, group.dir))
    }

    const V2: &str = "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate";

    #[test]
    fn version_2_is_found_from_the_leaf_too() {
        for groups in [
            "0::/system.slice/skep.service\n",
            "0::/system.slice/skep.service/skep-main\n",
        ] {
            assert_eq!(
                memory_dir(&[V2], groups),
                Some((true, "/sys/fs/cgroup/system.slice/skep.service".into()))
            );
        }
    }

    #[test]
    fn version_1_wins_on_a_hybrid_host_and_may_be_mounted_from_a_subtree() {
        let v1 = "35 24 0:31 /docker/ab /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory";
        let found = memory_dir(&[V2, v1], "4:memory:/docker/ab/inner\n0::/\n");
        assert_eq!(found, Some((false, "/sys/fs/cgroup/memory/inner".into())));
    }

    #[test]
    fn a_host_without_cgroups_has_no_group() {
        assert_eq!(memory_dir(&[], "0::/\n"), None);
    }
}
