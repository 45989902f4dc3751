//! The server's own worker. It is an ordinary one, run as a child process and restarted if it dies.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Context;
use skep_engine::Engine;
use skep_model::NodeName;
use skep_worker::{Membership, Options};
use tokio::process::{Child, ChildStdin, Command};
use url::Url;

use crate::REVOKED;

const RESTART_DELAY: Duration = Duration::from_secs(1);

pub struct OwnWorker {
    pub node: NodeName,
    command: Command,
    process: Option<WorkerProcess>,
}

struct WorkerProcess {
    child: Child,
    /// The worker exits when its input closes, so it ends with the server however that ends.
    input: Option<ChildStdin>,
}

impl OwnWorker {
    /// Makes this machine a node if it is not one yet, and prepares to start its worker. Only the
    /// `options` that describe the machine are used.
    pub async fn enrol(
        engine: &Engine,
        data: PathBuf,
        server: Url,
        options: &Options,
        config: Option<&Path>,
    ) -> anyhow::Result<Self> {
        // These are checked here, since the worker would only fail and be started again and again.
        skep_launch::check_prefixes(&options.mpi)?;
        options.checks().verify()?;
        skep_worker::DeclaredGpu::verify(&options.gpu)?;

        let saved = Membership::load(&data)
            .context("Cannot read the credential of this machine's worker")?;
        let membership = match saved {
            Some(membership) => membership,
            None => {
                let name = options.name.clone().unwrap_or_else(skep_worker::host_name);
                let identity = engine.workers.admission.join_own_worker(name).await?;
                let membership = Membership::from(identity);
                membership.save(&data)?;
                membership
            }
        };
        Ok(Self {
            node: membership.name,
            command: worker_command(&data, &server, options, config),
            process: None,
        })
    }

    /// Runs the worker, and starts it again whenever it ends. This returns only if the node has
    /// been revoked.
    pub async fn keep_running(&mut self) {
        loop {
            match self.run_once().await {
                Ok(status) if status.code() == Some(REVOKED.into()) => break,
                Ok(status) => {
                    tracing::warn!(
                        "This machine's worker has ended ({status}). Starting it again."
                    );
                }
                Err(error) => tracing::error!("Cannot start this machine's worker: {error}"),
            }
            tokio::time::sleep(RESTART_DELAY).await;
        }
        tracing::warn!(
            "This machine runs no jobs. \
             To undo that, delete worker/credential.json in the data folder."
        );
    }

    async fn run_once(&mut self) -> io::Result<ExitStatus> {
        let mut child = self.command.spawn()?;
        // Waiting for the child would close an input that it still had.
        let input = child.stdin.take();
        let process = self.process.insert(WorkerProcess { child, input });
        process.child.wait().await
    }

    pub async fn stop(self) {
        if let Some(WorkerProcess { mut child, input }) = self.process {
            drop(input);
            let _ = child.wait().await;
        }
    }
}

fn worker_command(data: &Path, server: &Url, options: &Options, config: Option<&Path>) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("skep").args(["worker", "--embedded"]);
    command.arg("--server").arg(server.as_str());
    command.arg("--data").arg(data);

    if let Some(cores) = options.cores {
        command.arg(format!("--cores={cores}"));
    }
    if let Some(address) = options.address {
        command.arg(format!("--address={address}"));
    }
    if let Some(port) = options.tunnel_port {
        command.arg(format!("--tunnel-port={port}"));
    }
    if let Some(seconds) = options.check_every {
        command.arg(format!("--check-every={seconds}s"));
    }
    if options.quick_start {
        command.arg("--quick-start");
    }
    for prefix in &options.mpi {
        command.arg("--mpi").arg(prefix);
    }
    for card in &options.gpu {
        command.arg(format!("--gpu={card}"));
    }
    for script in &options.check {
        command.arg("--check").arg(script);
    }
    if let Some(folder) = &options.shared_storage {
        command.arg("--shared-storage").arg(folder);
    }
    if let Some(file) = config {
        command.arg("--config").arg(file);
    }

    command.env_remove("SKEP_JOIN").stdin(Stdio::piped());
    // It gets a group of its own, so that Ctrl+C reaches only the server, which then stops it.
    command.process_group(0);
    command
}
