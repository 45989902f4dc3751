//! Shows a task that works in place its owner's home folder, and the folders of the owner's groups.
//!
//! A node that has those folders itself binds them. Any other node mounts them from the server.

use std::fs;
use std::path::{Path, PathBuf};

use skep_model::UserId;
use skep_sandbox::MappedFolder;

use super::remote_folders::{RemoteMount, Source};
use crate::{Assignment, TaskFolder};

#[derive(Default)]
pub(crate) struct HomeMounts {
    /// These must be mounted before the sandbox starts.
    pub remote: Vec<RemoteMount>,
    pub mapped: Vec<MappedFolder>,
}

pub(crate) fn prepare(folder: &TaskFolder, assignment: &Assignment) -> anyhow::Result<HomeMounts> {
    let mut mounts = HomeMounts::default();
    let Some(home) = &assignment.task.home else {
        return Ok(mounts);
    };

    let owner = UserId(assignment.task.owner.id.into());
    for (number, shown) in home.shown_folders(owner).into_iter().enumerate() {
        let mount_point = folder.0.join(format!("home-{number}"));
        let mut source = mount_point.strip_prefix(&assignment.base)?.to_owned();
        match &assignment.local_homes {
            Some(homes) if assignment.host_uid().is_none() => {
                source = homes.root.join(shown.stored);
            }
            Some(homes) => bind(&homes.root.join(shown.stored), &mount_point)?,
            None => mounts.remote.push(RemoteMount {
                path: mount_point,
                export: shown.stored.to_string_lossy().into_owned(),
                source: Source::Server,
            }),
        }
        mounts.mapped.push(MappedFolder {
            source,
            target: PathBuf::from(shown.in_sandbox),
            is_writable: true,
        });
    }
    Ok(mounts)
}

/// Brings a folder within reach of the task's id, which may not enter the folders above it. Only
/// the supervisor and its sandbox see the mount, so deleting the task's folder cannot reach a home.
fn bind(folder: &Path, mount_point: &Path) -> std::io::Result<()> {
    skep_sandbox::enter_private_mounts()?;
    fs::create_dir(mount_point)?;
    Ok(rustix::mount::mount_bind(folder, mount_point)?)
}
