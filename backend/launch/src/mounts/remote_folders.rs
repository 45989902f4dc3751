//! Mounts folders that are on other machines: the job's own from its first node, and home folders
//! from the server.
//!
//! The supervisor makes the mounts, where only it and the sandbox see them. A helper process, the
//! file client, answers them with the job's own user id. It runs outside the sandbox, so that the
//! supervisor can always end it, which frees every process that is waiting for a file.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitCode};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use skep_files::{ClientOptions, FuseMount, Remote};
use skep_model::Endpoint;

use crate::TaskFolder;
use crate::helpers::{self, FILE_CLIENT, MOUNT_TRIAL};
use crate::ipc::MessageSocket;
use crate::task_sockets::HOMES;

/// The messages from the supervisor to the file client, which come in this order.
#[derive(Serialize, Deserialize)]
enum ToClient {
    /// This comes with the open `/dev/fuse`, and a local directory for temporary files.
    Mount {
        export: String,
        source: Source,
        device_number: u64,
    },
    /// All mounts have been sent. A supervisor that is root gives the id to run as.
    Start {
        host_uid: Option<u32>,
        /// The processors that the task is pinned to, if it is.
        cpus: Option<Vec<u32>>,
    },
    /// The first node's file server listens here.
    Connect(Endpoint),
}

/// The machine that serves a folder.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Source {
    FirstNode,
    /// The worker carries the calls to the server.
    Server,
}

pub(crate) struct RemoteMount {
    /// The mount point, which does not exist yet.
    pub path: PathBuf,
    pub export: String,
    pub source: Source,
}

/// The supervisor's handle on its file client. The client ends when this is dropped.
pub(crate) struct RemoteFolders {
    client: Child,
    socket: MessageSocket,
}

impl RemoteFolders {
    /// Returns where the first node's folder of this name is mounted.
    pub fn path(folder: &TaskFolder, export: &str) -> PathBuf {
        folder.0.join(format!("remote-{export}"))
    }

    /// Starts the file client and makes the mounts, if there are any. The caller must have only one
    /// thread, and the task's folder as its working directory.
    pub fn mount<'a>(
        folder: &TaskFolder,
        mounts: impl Iterator<Item = &'a RemoteMount>,
        host_uid: Option<u32>,
        cpus: Option<Vec<u32>>,
    ) -> io::Result<Option<Self>> {
        let mut mounts = mounts.peekable();
        if mounts.peek().is_none() {
            return Ok(None);
        }

        let (socket, theirs) = MessageSocket::pair()?;
        let mut command = helpers::command(FILE_CLIENT);
        let client = command.stdin(theirs).spawn()?;
        let folders = Self { client, socket };

        skep_sandbox::enter_private_mounts()?;
        let spill = File::open(folder.work())?;
        for remote in mounts {
            fs::create_dir(&remote.path)?;
            let mount = mount_fuse(&remote.path, host_uid)?;
            let message = ToClient::Mount {
                export: remote.export.clone(),
                source: remote.source,
                device_number: mount.device_number,
            };
            folders
                .socket
                .send(&message, &[mount.device.as_fd(), spill.as_fd()])?;
        }

        folders
            .socket
            .send(&ToClient::Start { host_uid, cpus }, &[])?;
        Ok(Some(folders))
    }

    /// Tells the client where the file server is. File calls wait until then.
    pub fn connect(&self, server: &Endpoint) -> io::Result<()> {
        self.socket.send(&ToClient::Connect(server.clone()), &[])
    }
}

impl Drop for RemoteFolders {
    fn drop(&mut self) {
        let _ = self.client.kill();
        let _ = self.client.wait();
    }
}

fn mount_fuse(path: &Path, host_uid: Option<u32>) -> io::Result<FuseMount> {
    let uid = host_uid.unwrap_or(rustix::process::geteuid().as_raw());
    let gid = host_uid.unwrap_or(rustix::process::getegid().as_raw());
    FuseMount::new(path, uid, gid)
}

/// A mount that the file client will serve once it has given up its privileges.
struct PendingMount {
    mount: FuseMount,
    source: Source,
    remote: Arc<Remote>,
    options: ClientOptions,
}

impl PendingMount {
    fn serve(self, cpus: Option<Vec<u32>>) {
        // Most calls on a home folder are answered from the cache while their caller waits. Waking
        // another processor for that takes several times as long as the answer.
        if let Source::Server = self.source
            && let Some(cpus) = cpus
        {
            let _ = skep_sandbox::pin_to(&cpus);
        }
        if let Err(error) = skep_files::run_client(self.mount, self.remote, self.options) {
            eprintln!("mounting its folder: {error}");
        }
    }
}

/// Runs the file client. It ends when the supervisor does.
pub(crate) fn main() -> anyhow::Result<ExitCode> {
    rustix::thread::set_name(c"skep-mount")?;
    let supervisor = MessageSocket::from_stdin()?;
    // A task without files has no such folder, and its server never names a copy.
    let copies =
        File::open(TaskFolder(".".into()).copies()).or_else(|_| File::open("/dev/null"))?;

    let mut pending = Vec::new();
    let mut remotes = Vec::new();
    while let Ok((message, fds)) = supervisor.receive() {
        match message {
            ToClient::Mount {
                export,
                source,
                device_number,
            } => {
                let [device, spill] = <[OwnedFd; 2]>::try_from(fds)
                    .map_err(|_| anyhow!("a descriptor is missing"))?;
                let options = ClientOptions {
                    copies: copies.try_clone()?.into(),
                    spill,
                    force_page_cache: false,
                };
                let remote = match source {
                    Source::Server => Arc::new(Remote::over_socket(&export, HOMES.into())?),
                    Source::FirstNode => remotes.push_mut(Arc::new(Remote::new(&export)?)).clone(),
                };
                pending.push(PendingMount {
                    mount: FuseMount {
                        device,
                        device_number,
                    },
                    source,
                    remote,
                    options,
                });
            }
            ToClient::Start { host_uid, cpus } => {
                if let Some(uid) = host_uid {
                    skep_sandbox::become_user(uid)?;
                }
                skep_sandbox::filter_system_calls()?;
                for mount in pending.drain(..) {
                    let cpus = cpus.clone();
                    std::thread::spawn(move || mount.serve(cpus));
                }
            }
            ToClient::Connect(Endpoint { address, secret }) => {
                for remote in &remotes {
                    let secret = secret.clone();
                    remote.set_endpoint(skep_files::Endpoint { address, secret });
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Finds out whether this machine lets the caller mount FUSE. The mount covers `folder`, but only
/// for a process that ends at once.
pub fn try_mounting(folder: &Path) -> Result<(), String> {
    helpers::run_trial(MOUNT_TRIAL, &[folder])
}

/// Runs the helper that [`try_mounting`] starts.
pub(crate) fn trial() -> anyhow::Result<ExitCode> {
    let folder = std::env::args_os().nth(1).context("no folder was given")?;
    skep_sandbox::enter_private_mounts().context("making a mount namespace")?;
    mount_fuse(folder.as_ref(), None)?;
    Ok(ExitCode::SUCCESS)
}
