//! Decides whose the files are, and does work under a user's ids.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use cap_std::fs::Dir;
use rustix::fs::{AtFlags, Gid, Uid};
use skep_model::UserId;
use skep_sandbox::{SHARED_GID, become_job_user, host_uid_of, open_to_group};

use crate::walk::{Walk, handle_of, path_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// The server is not root, so everything is its own.
    Server,
    /// Files belong to the ids that their users' jobs run under.
    Users,
    /// As with `Users`, but the file system gives root no rights, as NFS does by default.
    UsersWithoutRoot,
}

pub(crate) fn uid_of(user: UserId) -> u32 {
    host_uid_of(user.0 as u32)
}

pub(crate) fn is_job_uid(uid: u32) -> bool {
    uid >= host_uid_of(0)
}

/// Root in a container may have too few ids to take one of a job's.
pub(crate) fn can_take_users_ids() -> bool {
    rustix::process::geteuid().is_root() && run_as(Some(host_uid_of(0)), |_| ()).is_ok()
}

struct OpenRequest {
    path: PathBuf,
    options: OpenOptions,
    answer: mpsc::SyncSender<io::Result<File>>,
}

/// Opens the server's own files for a thread that has given up the right to.
pub(crate) struct ServerFiles(Option<mpsc::Sender<OpenRequest>>);

impl ServerFiles {
    pub fn open(&self, path: &Path, options: &OpenOptions) -> io::Result<File> {
        let Some(requests) = &self.0 else {
            return options.open(path);
        };
        let (answer, answered) = mpsc::sync_channel(1);
        let request = OpenRequest {
            path: path.into(),
            options: options.clone(),
            answer,
        };
        requests
            .send(request)
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        answered.recv().map_err(io::Error::other)?
    }
}

/// Does the work under a job's ids, if any are given. That takes a new thread, which can never get
/// root back.
pub(crate) fn run_as<T: Send>(
    uid: Option<u32>,
    work: impl FnOnce(&ServerFiles) -> T + Send,
) -> io::Result<T> {
    let Some(uid) = uid else {
        return Ok(work(&ServerFiles(None)));
    };

    let (requests, requested) = mpsc::channel();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, move || {
            become_job_user(uid)?;
            Ok(work(&ServerFiles(Some(requests))))
        })?;
        for OpenRequest {
            path,
            options,
            answer,
        } in requested
        {
            // The thread that asked is waiting for this.
            let _ = answer.send(options.open(path));
        }
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The one to whom root gives a folder.
#[derive(Clone, Copy)]
pub(crate) enum Recipient {
    User(u32),
    Group,
}

/// Gives a folder and all that is in it away, unless that has been done. So a new folder gets its
/// owner, and so does one that was copied, restored, or kept by a server that was not root.
pub(crate) fn hand_over(parent: &Dir, name: &OsStr, recipient: Recipient) -> io::Result<()> {
    let top = handle_of(parent, name)?;
    let found = top.metadata()?;
    let is_done = match recipient {
        Recipient::User(uid) => found.uid() == uid,
        Recipient::Group => found.gid() == SHARED_GID,
    };
    if is_done {
        return Ok(());
    }

    let mut walk = Walk::new(parent, name, 0)?;
    while let Some(child) = walk.next_child() {
        let handle = match handle_of(walk.dir(), &child.name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            handle => handle?,
        };
        give(&handle, recipient)?;
        if child.is_folder {
            walk.enter(&child)?;
        }
    }
    // The top comes last, so that a crash leaves the work to be done again.
    give(&top, recipient)
}

fn give(handle: &File, recipient: Recipient) -> io::Result<()> {
    let chown = |uid: Option<u32>, gid| {
        rustix::fs::chownat(
            handle,
            "",
            uid.map(Uid::from_raw),
            Some(Gid::from_raw(gid)),
            AtFlags::EMPTY_PATH,
        )
    };
    if let Recipient::User(uid) = recipient {
        return Ok(chown(Some(uid), uid)?);
    }

    let found = handle.metadata()?;
    let path = path_of(handle);
    if found.is_dir() {
        open_to_group(path.as_ref())?;
    } else {
        chown(None, SHARED_GID)?;
    }
    if found.is_symlink() {
        return Ok(());
    }

    let mut mode = found.mode() & 0o777;
    if !is_job_uid(found.uid()) {
        // No member owns this, so all of them get the owner's rights.
        mode |= (mode & 0o700) >> 3;
    }
    if found.is_dir() {
        mode |= 0o2000;
    }
    std::fs::set_permissions(path, Permissions::from_mode(mode))
}
