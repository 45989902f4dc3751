//! A worker that Slurm has started for one job. It keeps nothing, and its job ends with it.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use skep_client::Client;
use skep_launch::Order;
use skep_model::{AllocatedNode, AllocationSlot, JobId, NodeName, Phase};
use skep_protocol::worker::split_pin;
use tokio::io::AsyncWriteExt;

use crate::node::{Node, connect_to_supervisor, lock_data_folder, remove_tree};
use crate::tasks::recovery::{IfKept, recover_task};
use crate::{Options, host_name, stay_connected, stop_signal};

/// Slurm kills a job 30 s after it has told it to stop, unless its `KillWait` says otherwise.
const LAST_WORDS: Duration = Duration::from_secs(28);
/// Slurm has signalled the job's processes too, and they get this long to save their work.
const TIME_TO_SAVE: Duration = Duration::from_secs(5);

async fn save_what_is_left(node: &Node, client: &Client) {
    let tasks: Vec<_> = node.assignments().map(|it| it.task.id).collect();
    for task in tasks.into_iter().filter(|task| task.phase == Phase::Run) {
        if let Ok(mut supervisor) = connect_to_supervisor(&node.folder(task)) {
            let _ = supervisor.write_all(&Order::Stop.to_line()).await;
            let mut nowhere = tokio::io::sink();
            let _ =
                tokio::time::timeout(TIME_TO_SAVE, tokio::io::copy(&mut supervisor, &mut nowhere))
                    .await;
        }
        node.kill(task).await;
        recover_task(node, client, task, IfKept::Leave).await;
    }
}

fn from_slurm<T: FromStr>(name: &str) -> anyhow::Result<T> {
    std::env::var(name)
        .ok()
        .and_then(|text| text.parse().ok())
        .with_context(|| format!("Slurm has not set {name}."))
}

/// Returns when the server has no more use for it, or Slurm stops it.
pub async fn serve_one_job(mut options: Options, job: JobId) -> anyhow::Result<()> {
    let slot = AllocationSlot {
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
    let _lock = lock_data_folder(data.path())?;
    let node = Arc::new(
        Node::open(data.path(), AllocatedNode::name(&host, job), &options, mpis)?
            .in_allocation(slot)?,
    );
    tokio::select! {
        biased;
        () = stop => {
            let _ = tokio::time::timeout(LAST_WORDS, save_what_is_left(&node, &client)).await;
        }
        _ = stay_connected(&node, &client, None) => {}
    }
    node.discard_all().await;
    node.cgroup.release();
    remove_tree(data.keep()).await;
    Ok(())
}
