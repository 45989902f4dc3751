//! `skep worker --service`: joins, and leaves the work to the package's systemd service.

use std::process::Command;

use anyhow::{Context, ensure};
use skep_worker::Options;

const UNIT: &str = "skep-worker.service";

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

/// The service reads only the file, so `flags` may say no more than how to join.
pub async fn join_as_service(flags: Options, file: Options) -> anyhow::Result<()> {
    let joining = Options {
        server: flags.server.clone(),
        join: flags.join.clone(),
        name: flags.name.clone(),
        ..Options::default()
    };
    ensure!(
        flags == joining,
        "With --service, give only --server, --join and --name. The rest goes under [worker] in the configuration file."
    );
    let options = flags.or(file);
    // That leaves its jobs running.
    systemctl("stop")?;
    let joined = skep_worker::join(
        &options,
        &crate::data_folder(options.data.clone(), "worker")?,
    )
    .await;
    let started = systemctl("start");
    let name = joined?;
    started.and(systemctl("enable"))?;
    eprintln!("This machine is now the node {name}. For its log: journalctl -t skep-worker");
    Ok(())
}
