//! Carries a task's connections to the server's services: home folders, and the API.
//!
//! The task holds no credential. The server learns whose a connection is from the node's credential
//! and the task's id, which the task cannot choose.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use rustix::net::{RecvFlags, recv};
use skep_client::Client;
use skep_files::RelaySocket;
use skep_launch::TaskFolder;
use skep_model::{Phase, Task, TaskId};
use skep_protocol::worker::TaskService;
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

/// A task's further connections wait until one of these has closed.
const MAX_CONNECTIONS: usize = 128;
/// An idle connection to the file service costs the server a thread, and the client makes another
/// when it needs one.
const IDLE_FILES_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The server is reminded this often that it does not see what a directly bound task writes.
const WRITE_REPORT_INTERVAL: Duration = Duration::from_secs(30);

/// Serves the task until this future is dropped, which closes all of its connections.
pub(super) async fn serve(client: &Client, task: &Task, folder: &TaskFolder) -> Infallible {
    let commands = async {
        if task.id.phase != Phase::Build {
            forward(
                client,
                task.id,
                TaskService::Commands,
                folder.listen_for_commands(),
            )
            .await;
        }
    };
    let homes = async {
        if binds_homes(task, folder) {
            keep_reporting_writes(client, task.id).await;
        } else if task.home.is_some() {
            forward(
                client,
                task.id,
                TaskService::Homes,
                folder.listen_for_homes(),
            )
            .await;
        }
    };
    tokio::join!(commands, homes);
    std::future::pending().await
}

/// Returns whether the task works in place without going through the server.
pub(super) fn binds_homes(task: &Task, folder: &TaskFolder) -> bool {
    task.home.is_some()
        && folder
            .assignment()
            .is_ok_and(|assignment| assignment.local_homes.is_some())
}

async fn keep_reporting_writes(client: &Client, task: TaskId) {
    loop {
        tokio::time::sleep(WRITE_REPORT_INTERVAL).await;
        // The next report makes up for one that is lost.
        let _ = client.report_home_writes(task).await;
    }
}

async fn forward(
    client: &Client,
    task: TaskId,
    service: TaskService,
    listener: io::Result<std::os::unix::net::UnixListener>,
) {
    let listener = listener.and_then(|listener| {
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener)
    });
    let listener = match listener {
        Ok(listener) => listener,
        Err(error) => {
            return tracing::warn!("Task {task} cannot reach the server's {service}: {error}");
        }
    };

    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((local, _)) => drop(connections.spawn(carry(client.clone(), task, service, local))),
                // This happens when descriptors run out, which passes.
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
}

/// If the server cannot be reached, the connection closes and whoever made it tries again.
async fn carry(client: Client, task: TaskId, service: TaskService, local: UnixStream) {
    let idle_timeout = match service {
        TaskService::Homes => IDLE_FILES_TIMEOUT,
        TaskService::Commands => Duration::MAX,
    };
    // A command that only looks whether the socket answers costs the server nothing.
    if has_request(&local).await
        && let Ok(local) = local.into_std().and_then(RelaySocket::new)
        && let Ok(stream) = client.open_service(task, service).await
    {
        stream.carry(local, idle_timeout).await;
    }
}

/// Waits for the first byte, and leaves it unread. Returns false if the connection closes first.
async fn has_request(local: &UnixStream) -> bool {
    let peek = || Ok(recv(local, &mut [0], RecvFlags::PEEK)?.0);
    matches!(local.async_io(Interest::READABLE, peek).await, Ok(1..))
}
