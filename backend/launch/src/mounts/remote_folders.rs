//! Mounts the job's folders from its first node, on each of the others.
//!
//! The supervisor makes the mounts, where only it and the sandbox see them. A helper process, the
//! file client, answers them with the job's own user id. It runs outside the sandbox, so that the
//! supervisor can always end it, which frees every process that is waiting for a file.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use skep_files::{ClientOptions, FuseMount, Remote};
use skep_model::Endpoint;

use crate::ipc::socket::MessageSocket;
use crate::{FILE_CLIENT, MOUNT_TRIAL, TaskFolder};

/// From the supervisor to the file client, in this order.
#[derive(Serialize, Deserialize)]
enum ToClient {
    /// Comes with the open `/dev/fuse`, and a local directory for temporary files.
    Mount {
        export: String,
        device_number: u64,
    },
    /// All mounts have been sent. Root gives the id to run as.
    Start {
        host_uid: Option<u32>,
    },
    Connect(Endpoint),
}

pub(crate) struct RemoteFolders {
    client: Child,
    line: MessageSocket,
}

impl RemoteFolders {
    /// Where the first node's folder of this name is mounted.
    pub fn path(folder: &TaskFolder, export: &str) -> PathBuf {
        folder.0.join(format!("remote-{export}"))
    }

    /// The caller must have only one thread, and the task's folder as its working directory.
    pub fn mount(folder: &TaskFolder, exports: &[&str], host_uid: Option<u32>) -> io::Result<Self> {
        let (line, theirs) = MessageSocket::pair()?;
        let mut command = Command::new("/proc/self/exe");
        let client = command.arg0(FILE_CLIENT).stdin(theirs.0).spawn()?;
        let mounted = Self { client, line };

        skep_sandbox::enter_private_mounts()?;
        let spill = File::open(folder.work())?;
        for export in exports {
            let path = Self::path(folder, export);
            fs::create_dir(&path)?;
            let FuseMount {
                device,
                device_number,
            } = mount_for(&path, host_uid)?;
            let message = ToClient::Mount {
                export: export.to_string(),
                device_number,
            };
            mounted
                .line
                .send(&message, &[device.as_fd(), spill.as_fd()])?;
        }
        mounted.line.send(&ToClient::Start { host_uid }, &[])?;
        Ok(mounted)
    }

    /// File calls wait until this has been called.
    pub fn connect(&self, server: &Endpoint) -> io::Result<()> {
        self.line.send(&ToClient::Connect(server.clone()), &[])
    }
}

impl Drop for RemoteFolders {
    fn drop(&mut self) {
        let _ = self.client.kill();
        let _ = self.client.wait();
    }
}

fn mount_for(path: &Path, host_uid: Option<u32>) -> io::Result<FuseMount> {
    let uid = host_uid.unwrap_or(rustix::process::geteuid().as_raw());
    let gid = host_uid.unwrap_or(rustix::process::getegid().as_raw());
    FuseMount::new(path, uid, gid)
}

/// The file client. It ends when the supervisor does.
pub(crate) fn main() -> anyhow::Result<ExitCode> {
    rustix::thread::set_name(c"skep-mount")?;
    let supervisor = MessageSocket(io::stdin().as_fd().try_clone_to_owned()?);
    let copies = File::open(TaskFolder(".".into()).copies())?;
    let mut waiting = Vec::new();
    let mut remotes = Vec::new();

    while let Ok((message, descriptors)) = supervisor.receive() {
        match message {
            ToClient::Mount {
                export,
                device_number,
            } => {
                let descriptors = <[OwnedFd; 2]>::try_from(descriptors);
                let [device, spill] =
                    descriptors.map_err(|_| anyhow!("a descriptor is missing"))?;
                let options = ClientOptions {
                    copies: copies.try_clone()?.into(),
                    spill,
                    force_page_cache: false,
                };
                let remote = Arc::new(Remote::new(&export)?);
                remotes.push(remote.clone());
                waiting.push((
                    FuseMount {
                        device,
                        device_number,
                    },
                    remote,
                    options,
                ));
            }
            ToClient::Start { host_uid } => {
                host_uid.map(skep_sandbox::become_user).transpose()?;
                skep_sandbox::filter_system_calls()?;
                for (mount, remote, options) in waiting.drain(..) {
                    std::thread::spawn(move || {
                        if let Err(error) = skep_files::run_client(mount, remote, options) {
                            eprintln!("mounting its folder: {error}");
                        }
                    });
                }
            }
            ToClient::Connect(Endpoint { address, secret }) => {
                for remote in &remotes {
                    remote.set_endpoint(skep_files::Endpoint {
                        address,
                        secret: secret.clone(),
                    });
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Finds out whether this machine lets the caller mount FUSE. The mount covers `folder`, but only
/// for a process that ends at once.
pub fn try_mounting(folder: &Path) -> Result<(), String> {
    crate::run_trial(MOUNT_TRIAL, &[folder])
}

pub(crate) fn trial() -> anyhow::Result<ExitCode> {
    let folder = std::env::args_os().nth(1).context("no folder was given")?;
    skep_sandbox::enter_private_mounts().context("making a mount namespace")?;
    mount_for(folder.as_ref(), None)?;
    Ok(ExitCode::SUCCESS)
}
