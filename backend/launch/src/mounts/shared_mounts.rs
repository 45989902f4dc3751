//! Decides what a task sees of the admin's shared mounts, and makes its owner's folders there.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use skep_model::home::GROUPS_IN_SANDBOX;
use skep_model::{Mount, Task};
use skep_sandbox::{BindMount, Symlink, open_to_group};

use crate::user_name;

const STICKY: u32 = 0o1000;
const WRITABLE_BY_ALL: u32 = 0o002;

/// What the sandbox must be given so that the task sees the shared mounts.
pub(crate) struct SharedMounts {
    pub folders: Vec<BindMount>,
    pub links: Vec<Symlink>,
}

/// A task that works in place has the folders of its owner's groups where a site may have a mount.
fn mounts_of(task: &Task) -> impl Iterator<Item = &Mount> {
    task.mounts
        .iter()
        .filter(|mount| task.home.is_none() || mount.path != Path::new(GROUPS_IN_SANDBOX))
}

/// Returns the folders of the shared mounts that a task can see.
pub(crate) fn visible_folders(task: &Task) -> Vec<BindMount> {
    let mut folders = Vec::new();
    for mount in mounts_of(task) {
        let bind = |path| BindMount {
            path,
            is_writable: mount.writable,
        };
        if mount.private {
            folders.push(bind(mount.path.join(&task.owner.folder)));
            for folder in &task.owner.group_folders {
                folders.push(bind(mount.path.join(folder)));
            }
        } else {
            folders.push(bind(mount.path.clone()));
        }
    }
    folders
}

/// Checks each of the task's mounts, and makes the folders that its owner needs there.
///
/// `base` is the worker's folder of tasks, and `host_uid` is the id that a root worker gives the
/// task.
pub(crate) fn prepare(
    task: &Task,
    base: &Path,
    host_uid: Option<u32>,
) -> anyhow::Result<SharedMounts> {
    let mut links = Vec::new();
    for mount in mounts_of(task) {
        let path = &mount.path;
        ensure!(
            path.is_dir(),
            "it does not have the shared folder {}",
            path.display()
        );
        ensure!(
            !base.starts_with(path.canonicalize()?),
            "the shared folder {} holds its worker's data",
            path.display()
        );

        if mount.private {
            make_private_folders(task, path, host_uid)
                .with_context(|| format!("making its owner's folders in {}", path.display()))?;
            // Scripts expect their folder to be named after $USER.
            links.push(Symlink {
                path: path.join(user_name(task)),
                target: path.join(&task.owner.folder),
            });
        } else if mount.writable && host_uid.is_some() {
            // NFS may not let root do this. The manual then asks the admin to.
            let _ = make_sticky(path);
        }
    }

    Ok(SharedMounts {
        folders: visible_folders(task),
        links,
    })
}

/// Sets the sticky bit of a folder that is open to all. Otherwise anybody could delete or replace
/// anybody's files there.
fn make_sticky(folder: &Path) -> io::Result<()> {
    let mode = folder.metadata()?.mode();
    if mode & WRITABLE_BY_ALL != 0 && mode & STICKY == 0 {
        fs::set_permissions(folder, Permissions::from_mode(mode | STICKY))?;
    }
    Ok(())
}

/// Makes the folders of the task's owner and of the owner's groups in a private mount.
fn make_private_folders(task: &Task, mount: &Path, host_uid: Option<u32>) -> anyhow::Result<()> {
    let user_folder = mount.join(&task.owner.folder);
    let group_folders: Vec<PathBuf> = task
        .owner
        .group_folders
        .iter()
        .map(|folder| mount.join(folder))
        .collect();

    let parent_mode = if host_uid.is_some() { 0o1777 } else { 0o700 };
    for folder in group_folders.iter().chain([&user_folder]) {
        if let Some(parent) = folder.parent() {
            make_folder(parent, parent_mode)?;
        }
    }

    // A thread makes them under the user's own id, because NFS seldom lets root give a folder away.
    let make = || make_as_owner(&user_folder, &group_folders, host_uid);
    std::thread::scope(|scope| scope.spawn(make).join()).expect("making folders does not panic")
}

/// Changes the calling thread's ids for good, and makes the folders.
fn make_as_owner(
    user_folder: &Path,
    group_folders: &[PathBuf],
    host_uid: Option<u32>,
) -> anyhow::Result<()> {
    if let Some(uid) = host_uid {
        skep_sandbox::become_job_user(uid)?;
    }

    make_folder(user_folder, 0o700)?;
    ensure!(
        user_folder.metadata()?.uid() == rustix::process::geteuid().as_raw(),
        "{} belongs to somebody else",
        user_folder.display()
    );

    for folder in group_folders {
        let is_new = make_folder(folder, 0o770)?;
        if is_new && host_uid.is_some() {
            open_to_group(folder)?;
        }
    }
    Ok(())
}

/// Returns whether the folder is new. A link in its place could lead anywhere, and is refused.
fn make_folder(path: &Path, mode: u32) -> anyhow::Result<bool> {
    match DirBuilder::new().mode(mode).create(path) {
        Ok(()) => fs::set_permissions(path, Permissions::from_mode(mode))?,
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            ensure!(
                path.symlink_metadata()?.is_dir(),
                "{} is not a folder",
                path.display()
            );
            return Ok(false);
        }
        Err(error) => return Err(error.into()),
    }
    Ok(true)
}
