//! How the commands reach the server from inside a job or a shell, where they need no login.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use skep_client::Client;
use skep_model::home::SERVER_SOCKET;

/// A script's next `sbatch` should not be lost to a restart of the server, so it waits this long.
const SERVER_TIMEOUT: Duration = Duration::from_secs(600);
const QUIET_WAIT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

pub(super) fn is_inside() -> bool {
    Path::new(SERVER_SOCKET).parent().is_some_and(Path::is_dir)
}

/// The node's worker listens on the socket only while it is in touch with the server.
pub(super) fn client() -> anyhow::Result<Client> {
    let began = Instant::now();
    let mut has_told_user = false;
    while UnixStream::connect(SERVER_SOCKET).is_err() {
        ensure!(
            began.elapsed() < SERVER_TIMEOUT,
            "This node is out of touch with the server."
        );
        if !has_told_user && began.elapsed() > QUIET_WAIT {
            eprintln!("skep: This node is out of touch with the server. Waiting for it.");
            has_told_user = true;
        }
        std::thread::sleep(RETRY_PAUSE);
    }
    Ok(Client::over_socket(SERVER_SOCKET.as_ref())?)
}
