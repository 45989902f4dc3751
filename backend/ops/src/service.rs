//! `skep worker --service`, which joins a cluster and leaves the work to the package's systemd
//! service.

use std::process::Command;

use anyhow::{Context, ensure};
use skep_worker::Options;

const UNIT: &str = "skep-worker.service";

/// Joins, and then starts the service. The service reads only the configuration file, so `flags`
/// may say no more than how to join.
pub async fn join_as_service(flags: Options, from_file: Options) -> anyhow::Result<()> {
    let joining_flags = Options {
        server: flags.server.clone(),
        join: flags.join.clone(),
        name: flags.name.clone(),
        ..Options::default()
    };
    ensure!(
        flags == joining_flags,
        "With --service, give only --server, --join and --name. \
         The rest goes under [worker] in the configuration file."
    );
    let options = flags.or(from_file);

    // Stopping the worker leaves its jobs running. It is started again even if joining fails.
    systemctl("stop")?;
    let data = crate::data_folder(options.data.clone(), "worker")?;
    let joined = skep_worker::join(&options, &data).await;
    let started = systemctl("start");

    let name = joined?;
    let enabled = systemctl("enable");
    started.and(enabled)?;
    eprintln!("This machine is now the node {name}. For its log: journalctl -t skep-worker");
    Ok(())
}

fn systemctl(action: &str) -> anyhow::Result<()> {
    let status = Command::new("systemctl")
        .args([action, UNIT])
        .status()
        .context("Cannot run systemctl")?;
    ensure!(
        status.success(),
        "\"systemctl {action} {UNIT}\" has failed."
    );
    Ok(())
}
