//! The server's own worker: an ordinary one, run as a child process and restarted if it dies.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use skep_engine::Engine;
use skep_model::NodeName;
use tokio::process::{Child, ChildStdin, Command};
use url::Url;

pub struct OwnWorker {
    pub node: NodeName,
    command: Command,
    /// The worker exits when its input closes, so it ends with the server however that ends.
    running: Option<(Child, Option<ChildStdin>)>,
}

impl OwnWorker {
    pub async fn enrol(
        engine: &Engine,
        data: PathBuf,
        server: Url,
        cores: Option<u32>,
        tunnel_port: Option<u16>,
        mpis: &[PathBuf],
        checks: &skep_worker::Checks,
    ) -> anyhow::Result<Self> {
        // Checked here, since the worker would only be started again and again.
        skep_launch::check_prefixes(mpis)?;
        checks.verify()?;
        let identity =
            match skep_worker::load_identity(&data).context("Cannot read the credential of this machine's worker")? {
                Some(saved) => saved,
                None => {
                    let new = engine.join_own_worker(skep_worker::host_name()).await?;
                    skep_worker::save_identity(&data, &new)?;
                    new
                }
            };
        let mut command = std::process::Command::new("/proc/self/exe");
        command.arg0("skep").args(["worker", "--embedded", "--server", server.as_str(), "--data"]).arg(data);
        command.args(cores.map(|cores| format!("--cores={cores}"))).env_remove("SKEP_JOIN").stdin(Stdio::piped());
        command.args(tunnel_port.map(|port| format!("--tunnel-port={port}")));
        command.args(mpis.iter().flat_map(|prefix| ["--mpi".as_ref(), prefix.as_os_str()]));
        command.args(checks.scripts.iter().flat_map(|script| ["--check".as_ref(), script.as_os_str()]));
        command.arg(format!("--check-every={}s", checks.every_s));
        // Its own group, so that Ctrl+C reaches the server alone, which then stops it in order.
        command.process_group(0);
        Ok(Self { node: identity.name, command: command.into(), running: None })
    }

    /// Returns only if the node has been revoked.
    pub async fn keep_running(&mut self) {
        loop {
            let run = async {
                let mut child = self.command.spawn()?;
                let input = child.stdin.take();
                self.running.insert((child, input)).0.wait().await
            };
            match run.await {
                Ok(status) if status.code() == Some(crate::REVOKED.into()) => {
                    return tracing::warn!(
                        "This machine runs no jobs. To undo that, delete worker/credential.json in the data folder."
                    );
                }
                Ok(status) => tracing::warn!("This machine's worker has ended ({status}). Starting it again."),
                Err(error) => tracing::error!("Cannot start this machine's worker: {error}"),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn stop(self) {
        if let Some((mut child, input)) = self.running {
            drop(input);
            let _ = child.wait().await;
        }
    }
}
