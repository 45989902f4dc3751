//! The server's own worker: an ordinary one, run as a child process and restarted if it dies.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use skep_engine::Engine;
use skep_model::NodeName;
use skep_worker::{Membership, Options};
use tokio::process::{Child, ChildStdin, Command};
use url::Url;

pub struct OwnWorker {
    pub node: NodeName,
    command: Command,
    /// The worker exits when its input closes, so it ends with the server however that ends.
    running: Option<(Child, Option<ChildStdin>)>,
}

impl OwnWorker {
    /// Of `options`, it takes those that describe the machine.
    pub async fn enrol(
        engine: &Engine,
        data: PathBuf,
        server: Url,
        options: &Options,
        config: Option<&Path>,
    ) -> anyhow::Result<Self> {
        // Checked here, since the worker would only be started again and again.
        skep_launch::check_prefixes(&options.mpi)?;
        options.checks().verify()?;
        let saved = Membership::load(&data)
            .context("Cannot read the credential of this machine's worker")?;
        let membership = match saved {
            Some(saved) => saved,
            None => {
                let name = options.name.clone().unwrap_or_else(skep_worker::host_name);
                let new = Membership::from(engine.workers.admission.join_own_worker(name).await?);
                new.save(&data)?;
                new
            }
        };
        let mut command = std::process::Command::new("/proc/self/exe");
        command
            .arg0("skep")
            .args([
                "worker",
                "--embedded",
                "--server",
                server.as_str(),
                "--data",
            ])
            .arg(data);
        command.args(options.cores.map(|cores| format!("--cores={cores}")));
        command.args(
            options
                .address
                .map(|address| format!("--address={address}")),
        );
        command.args(
            options
                .tunnel_port
                .map(|port| format!("--tunnel-port={port}")),
        );
        command.args(
            options
                .check_every
                .map(|seconds| format!("--check-every={seconds}s")),
        );
        let paths = options.mpi.iter().map(|prefix| ("--mpi", &**prefix));
        let paths = paths.chain(options.check.iter().map(|script| ("--check", &**script)));
        let paths = paths.chain(
            options
                .shared_storage
                .as_deref()
                .map(|folder| ("--shared-storage", folder)),
        );
        for (flag, path) in paths.chain(config.map(|file| ("--config", file))) {
            command.arg(flag).arg(path);
        }
        command.env_remove("SKEP_JOIN").stdin(Stdio::piped());
        // Its own group, so that Ctrl+C reaches the server alone, which then stops it in order.
        command.process_group(0);
        Ok(Self {
            node: membership.name,
            command: command.into(),
            running: None,
        })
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
                Ok(status) => {
                    tracing::warn!("This machine's worker has ended ({status}). Starting it again.")
                }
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
