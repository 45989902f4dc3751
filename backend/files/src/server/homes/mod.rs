//! Serves home folders and groups' folders from inside a process that has other work to do.
//!
//! A [`mount::Mount`] wraps the same session that serves a job's folder, and adds what a home
//! needs:
//!
//! - `changes` and `quota` count every growth, and `limits` bounds what a client can keep open.
//! - `restore` rebuilds a session after a restart, from what its client says.
//! - `journal` notes each change, so that `repeats` applies none twice across a restart.
//! - `folder` has what all mounts of one folder share: `open_files`, `interruptions` and `grace`.

mod changes;
mod folder;
mod grace;
mod interruptions;
mod journal;
mod limits;
mod mount;
mod open_files;
mod quota;
mod repeats;
mod restore;

use std::collections::HashMap;
use std::fs::DirBuilder;
use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};
use rustix::process::{Gid, Uid};
use rustix::thread::UnshareFlags;

use self::folder::Folder;
use self::journal::Journal;
use self::mount::Mount;
use super::channel::{Response, answer_calls};
use super::{Export, receive_hello};
use crate::protocol::{Hello, Socket};
use crate::{CONNECTIONS_PER_MOUNT, Leases, Quota, lock};

/// A connection that is silent for this long is closed, so that an idle mount takes no thread.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// A home folder or a group's folder that one task may mount.
pub struct HomeExport {
    pub folder: PathBuf,
    pub quota: Arc<dyn Quota>,
    /// Whether several users share the folder, through the group of the host's that owns it.
    pub is_group: bool,
    /// Give this only if all who change the folder wait for its leases. Without it, clients cache
    /// nothing.
    pub leases: Option<Arc<Leases>>,
}

/// An export, as one task has it.
struct Home {
    export: Export,
    quota: Arc<dyn Quota>,
    /// The host's group that owns the folder, if it is a group's.
    group: Option<Gid>,
    leases: Option<Arc<Leases>>,
    folder: Arc<Folder>,
    journal: Arc<Journal>,
}

impl Home {
    fn open(home: HomeExport, journal_folder: &Path) -> io::Result<Self> {
        let export = Export::new(&home.folder, &[])?;
        let top = rustix::fs::fstat(&export.root)?;
        Ok(Self {
            folder: Folder::open(&top, journal_folder),
            journal: Journal::open(journal_folder, top.st_ino)?.into(),
            group: home.is_group.then(|| Gid::from_raw(top.st_gid)),
            quota: home.quota,
            leases: home.leases,
            export,
        })
    }
}

/// A task mounts each export once, so a new session takes the place of an earlier one.
struct Served {
    home: Arc<Home>,
    mount: Option<Arc<Mount>>,
}

/// Serves the mounts of one task on one node. Dropping it closes their files and ends their locks.
pub struct HomeServer {
    exports: Mutex<HashMap<String, Served>>,
    host_uid: Option<u32>,
    connections: AtomicUsize,
    max_connections: usize,
}

impl HomeServer {
    /// A server that is root gives the `host_uid` as which the files are used.
    ///
    /// `journal` is a folder for what must outlive this process. It must be the same after a
    /// restart, and the caller deletes it when the task ends. The journals of all tasks must lie
    /// side by side, where a restarted server looks for those that held locks. Deleted files that
    /// are still open survive a restart only if the journal is on their file system.
    pub fn new(
        exports: HashMap<String, HomeExport>,
        host_uid: Option<u32>,
        journal: PathBuf,
    ) -> io::Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&journal)?;
        let mut served = HashMap::new();
        for (name, export) in exports {
            let home = Home::open(export, &journal)?.into();
            served.insert(name, Served { home, mount: None });
        }
        Ok(Self {
            // A connection that has been replaced lasts until its call is done.
            max_connections: 2 * CONNECTIONS_PER_MOUNT * served.len().max(1),
            exports: served.into(),
            host_uid,
            connections: AtomicUsize::new(0),
        })
    }

    /// Answers one connection until it ends or falls idle. The calling thread takes on the user's
    /// ids for good, so it must be a new one that does nothing else afterwards.
    pub fn serve(&self, stream: UnixStream) {
        if self.connections.fetch_add(1, Ordering::Relaxed) < self.max_connections {
            // The client makes another connection, so no error is reported.
            let _ = self.try_serve(stream);
        }
        self.connections.fetch_sub(1, Ordering::Relaxed);
    }

    fn try_serve(&self, stream: UnixStream) -> io::Result<()> {
        stream.set_nonblocking(false)?;
        let socket = Arc::new(Socket::from(OwnedFd::from(stream)));
        let mut reader = BufReader::new(&*socket);
        let hello = receive_hello(&mut reader)?;
        for direction in [Timeout::Recv, Timeout::Send] {
            sockopt::set_socket_timeout(&socket, direction, Some(IDLE_TIMEOUT))?;
        }

        let Some(mount) = self.admit(&hello, &socket)? else {
            let refusal = Errno::ACCESS.raw_os_error();
            return answer_calls(reader, Some(IDLE_TIMEOUT), |_, _, _| {
                Ok(Response::Answer(Err(refusal)))
            });
        };
        act_as(self.host_uid, mount.home.group)?;
        answer_calls(reader, Some(IDLE_TIMEOUT), |call, data, output| {
            mount.respond(hello.channel, call, data, output)
        })
    }

    /// Returns the client's mount, or nothing if the task may not use the export.
    fn admit(&self, hello: &Hello, socket: &Arc<Socket>) -> io::Result<Option<Arc<Mount>>> {
        let mut exports = lock(&self.exports);
        let Some(served) = exports.get_mut(&hello.export) else {
            return Ok(None);
        };
        if let Some(earlier) = served.mount.take_if(|mount| mount.id != hello.session) {
            earlier.disconnect();
        }
        let mount = match &served.mount {
            Some(mount) => mount,
            None => served
                .mount
                .insert(Mount::new(hello.session, served.home.clone())?.into()),
        };
        mount.channels[hello.channel].replace_connection(Arc::downgrade(socket));
        Ok(Some(mount.clone()))
    }

    /// Does the regular upkeep, without waiting for any call. Call it every second.
    pub fn close_idle_descriptors(&self) {
        let mounts: Vec<Arc<Mount>> = lock(&self.exports)
            .values()
            .filter_map(|served| served.mount.clone())
            .collect();
        for mount in mounts {
            mount.tidy();
        }
    }

    /// Closes the export's files, and makes all further calls on it fail with `EACCES`.
    pub fn revoke(&self, export: &str) {
        let Some(served) = lock(&self.exports).remove(export) else {
            return;
        };
        if let Some(mount) = served.mount {
            mount.disconnect();
        }
        let home = served.home;
        home.journal.set_holds_locks(false);
        home.journal.discard_deleted_files(|_| false);
        home.folder.grace.stop_awaiting(home.journal.path());
    }
}

impl Drop for HomeServer {
    /// The process may only be restarting, so the journals stay as they are. No other task gets the
    /// locks until the journal is deleted.
    fn drop(&mut self) {
        for served in lock(&self.exports).values() {
            let Home {
                journal, folder, ..
            } = &*served.home;
            journal.suspend();
            if journal.holds_locks() {
                folder.grace.start_awaiting(journal.path());
            }
        }
    }
}

/// Gives the calling thread a umask of 0, since clients have applied their own, and the user's ids.
fn act_as(host_uid: Option<u32>, group: Option<Gid>) -> io::Result<()> {
    #[allow(unsafe_code)]
    // SAFETY: only unsharing the descriptor table is unsound, and this leaves it alone.
    let unshared = unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) };
    // Docker's default profile forbids that call. The process's own umask then applies as well.
    if unshared.is_ok() {
        rustix::process::umask(Mode::empty());
    }

    if let Some(id) = host_uid {
        rustix::thread::set_thread_groups(group.as_slice())?;
        rustix::thread::set_thread_gid(Gid::from_raw(id))?;
        rustix::thread::set_thread_uid(Uid::from_raw(id))?;
    }
    Ok(())
}
