//! A worker that Slurm has started for one job. It keeps nothing, and its job ends with it.

use std::str::FromStr;
use std::sync::Arc;

use anyhow::Context;
use skep_client::Client;
use skep_model::{Guest, JobId, NodeName, Seat};
use skep_protocol::worker::split_pin;

use crate::node::{Node, claim, remove_tree};
use crate::{Options, host_name, stay_connected, stop_signal};

fn from_slurm<T: FromStr>(name: &str) -> anyhow::Result<T> {
    std::env::var(name)
        .ok()
        .and_then(|text| text.parse().ok())
        .with_context(|| format!("Slurm has not set {name}."))
}

/// Returns when the server has no more use for it, or Slurm stops it.
pub async fn serve_one_job(mut options: Options, job: JobId) -> anyhow::Result<()> {
    let seat = Seat {
        slurm_id: from_slurm("SLURM_JOB_ID")?,
        index: from_slurm("SLURM_NODEID")?,
        nodes: from_slurm("SLURM_JOB_NUM_NODES")?,
    };
    let host: NodeName = from_slurm("SLURMD_NODENAME").unwrap_or_else(|_| host_name());
    let (server, token) = options
        .server
        .clone()
        .zip(options.join.clone())
        .context("It needs a server and a token.")?;
    let (secret, pin) = split_pin(&token)?;
    let client = Client::new(server, pin, Some(&format!("{secret}:{host}")))?;
    let mpis = skep_launch::discover(&options.mpi)?;
    options.cores = Some(from_slurm("SLURM_CPUS_ON_NODE")?);

    let stop = stop_signal()?;
    let scratch = options.data.clone().unwrap_or_else(std::env::temp_dir);
    let data = tempfile::Builder::new()
        .prefix(&format!("skep-{job}-"))
        .tempdir_in(&scratch);
    let data =
        data.with_context(|| format!("Cannot make a folder in {} on {host}", scratch.display()))?;
    let _lock = claim(data.path())?;
    let node =
        Arc::new(Node::open(data.path(), Guest::name(&host, job), &options, mpis)?.seated(seat)?);
    tokio::select! {
        biased;
        () = stop => {}
        _ = stay_connected(&node, &client, None) => {}
    }
    node.discard_all().await;
    node.cgroup.release();
    remove_tree(data.keep()).await;
    Ok(())
}
