//! Decides what a task sees of the admin's shared mounts, and makes its owner's folders there.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use skep_model::Task;
use skep_sandbox::SHARED_GID;

use crate::USER;

const STICKY: u32 = 0o1000;
const WRITABLE_BY_ALL: u32 = 0o002;

#[derive(Default)]
pub(crate) struct SharedMounts {
    /// Each folder is shown at its own path. The flag says whether it may be written to.
    pub folders: Vec<(PathBuf, bool)>,
    /// Each link is made at the first path, and leads to the second.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// The folders of the shared mounts that a task can see.
pub fn visible_folders(task: &Task) -> Vec<(PathBuf, bool)> {
    let mut folders = Vec::new();
    for mount in &task.mounts {
        if mount.private {
            let own = [&task.owner.folder]
                .into_iter()
                .chain(&task.owner.group_folders);
            folders.extend(own.map(|folder| (mount.path.join(folder), mount.writable)));
        } else {
            folders.push((mount.path.clone(), mount.writable));
        }
    }
    folders
}

/// `base` is the worker's folder of tasks, and `host_uid` is the id that a root worker gives the task.
pub(crate) fn prepare(
    task: &Task,
    base: &Path,
    host_uid: Option<u32>,
) -> anyhow::Result<SharedMounts> {
    let mut links = Vec::new();
    for mount in &task.mounts {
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
            make_own_folders(task, path, host_uid)
                .with_context(|| format!("making its owner's folders in {}", path.display()))?;
            // Scripts expect their folder to be named after $USER.
            links.push((path.join(USER), path.join(&task.owner.folder)));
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

/// In a folder that is open to all, anybody could otherwise delete or replace anybody's files.
fn make_sticky(folder: &Path) -> io::Result<()> {
    let mode = folder.metadata()?.mode();
    if mode & WRITABLE_BY_ALL != 0 && mode & STICKY == 0 {
        fs::set_permissions(folder, Permissions::from_mode(mode | STICKY))?;
    }
    Ok(())
}

fn make_own_folders(task: &Task, mount: &Path, host_uid: Option<u32>) -> anyhow::Result<()> {
    let own = mount.join(&task.owner.folder);
    let groups: Vec<PathBuf> = task
        .owner
        .group_folders
        .iter()
        .map(|folder| mount.join(folder))
        .collect();
    for parent in groups
        .iter()
        .chain([&own])
        .filter_map(|folder| folder.parent())
    {
        make_folder(parent, if host_uid.is_some() { 0o1777 } else { 0o700 })?;
    }

    // They are made under the user's own id, because NFS seldom lets root give a folder away.
    let make = || {
        host_uid.map(skep_sandbox::become_job_user).transpose()?;
        make_folder(&own, 0o700)?;
        ensure!(
            own.metadata()?.uid() == rustix::process::geteuid().as_raw(),
            "{} belongs to somebody else",
            own.display()
        );
        for folder in &groups {
            if make_folder(folder, 0o770)? && host_uid.is_some() {
                open_to_group(folder)?;
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| scope.spawn(make).join()).expect("making folders does not panic")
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

/// Lets every job that is shown this folder work in it. Only the jobs of the group's members are.
fn open_to_group(folder: &Path) -> io::Result<()> {
    std::os::unix::fs::chown(folder, None, Some(SHARED_GID))?;
    fs::set_permissions(folder, Permissions::from_mode(0o2770))?;

    // This is "u::rwx,g::rwx,o::-" as the kernel stores it: a version, and then a tag, rights and an unused id for each.
    let mut access_list = 2u32.to_le_bytes().to_vec();
    for (tag, rights) in [(0x01u16, 7u16), (0x04, 7), (0x20, 0)] {
        access_list.extend(
            [
                tag.to_le_bytes(),
                rights.to_le_bytes(),
                [0xff; 2],
                [0xff; 2],
            ]
            .concat(),
        );
    }
    // Where the file system has no access lists, members can read each other's files but not change them.
    let _ = rustix::fs::setxattr(
        folder,
        "system.posix_acl_default",
        &access_list,
        rustix::fs::XattrFlags::empty(),
    );
    Ok(())
}
