//! Serves home folders and groups' folders from inside a process that has other work to do.

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{Gid, Uid};
use rustix::thread::UnshareFlags;

use super::channel::{Response, answer_calls};
use super::session::Session;
use super::{ClientMount, Export, receive_hello};
use crate::protocol::Socket;
use crate::{Quota, lock};

/// A home folder or a group's folder that one task may mount.
pub struct HomeExport {
    pub folder: PathBuf,
    pub quota: Arc<dyn Quota>,
    /// Whether several users share the folder, through the group of the host's that owns it.
    pub is_group: bool,
}

struct Served {
    export: Export,
    group: Option<Gid>,
    mount: Arc<ClientMount>,
}

/// Serves the mounts of one task on one node. Dropping it closes their files and ends their locks.
pub struct HomeServer {
    exports: Mutex<HashMap<String, Served>>,
    host_uid: Option<u32>,
}

impl HomeServer {
    /// A server that is root gives the `host_uid` as which the files are used. `journal` is a
    /// folder for what must outlive this process, which the caller deletes when the task ends.
    pub fn new(
        exports: HashMap<String, HomeExport>,
        host_uid: Option<u32>,
        journal: PathBuf,
    ) -> io::Result<Self> {
        std::fs::create_dir_all(journal)?;
        let mut served = HashMap::new();
        for (name, home) in exports {
            let export = Export::new(&home.folder, &[])?;
            let gid = Gid::from_raw(rustix::fs::fstat(&export.root)?.st_gid);
            let mount = Arc::new(ClientMount {
                session: Session::new(&export)?,
                channels: Default::default(),
            });
            served.insert(
                name,
                Served {
                    export,
                    group: home.is_group.then_some(gid),
                    mount,
                },
            );
        }
        Ok(Self {
            exports: served.into(),
            host_uid,
        })
    }

    /// Answers one connection until it ends. The calling thread takes on the user's ids for good,
    /// so it must be a new one that does nothing else afterwards.
    pub fn serve(&self, stream: UnixStream) {
        // The client makes another connection, so no error is reported.
        let _ = self.try_serve(&Arc::new(OwnedFd::from(stream).into()));
    }

    fn try_serve(&self, socket: &Arc<Socket>) -> io::Result<()> {
        let mut reader = BufReader::new(&**socket);
        let hello = receive_hello(&mut reader)?;
        let found = lock(&self.exports).get(&hello.export).map(|served| {
            (
                served.mount.clone(),
                served.group,
                served.export.root.clone(),
            )
        });
        let Some((mount, group, _)) = found else {
            return answer_calls(reader, |_, _, _| {
                Ok(Response::Answer(Err(Errno::ACCESS.raw_os_error())))
            });
        };
        act_as(self.host_uid, group)?;
        let channel = &mount.channels[hello.channel];
        channel.replace_connection(Arc::downgrade(socket));
        let session = &mount.session;
        answer_calls(reader, |call, data, output| {
            channel.apply_once(session, call, |request| {
                session.apply(request, data, output)
            })
        })
    }

    /// Call this every second.
    pub fn close_idle_descriptors(&self) {
        for served in lock(&self.exports).values() {
            served.mount.session.close_idle_descriptors();
        }
    }

    /// Closes the export's files, and makes all further calls on it fail with `EACCES`.
    pub fn revoke(&self, export: &str) {
        if let Some(served) = lock(&self.exports).remove(export) {
            for channel in &served.mount.channels {
                channel.replace_connection(Weak::new());
            }
        }
    }
}

/// Gives the calling thread a umask of 0, since clients have applied their own, and the user's ids.
fn act_as(host_uid: Option<u32>, group: Option<Gid>) -> io::Result<()> {
    #[allow(unsafe_code)]
    // SAFETY: only unsharing the descriptor table is unsound, and this leaves it alone.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) }?;
    rustix::process::umask(Mode::empty());

    if let Some(id) = host_uid {
        rustix::thread::set_thread_groups(group.as_slice())?;
        rustix::thread::set_thread_gid(Gid::from_raw(id))?;
        rustix::thread::set_thread_uid(Uid::from_raw(id))?;
    }
    Ok(())
}
