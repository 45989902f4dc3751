//! A worker that Slurm has started for one job. It keeps nothing, and its job ends with it.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use skep_client::Client;
use skep_launch::Order;
use skep_model::{AllocatedNode, AllocationSlot, JobId, NodeName, Phase};
use skep_protocol::worker::split_pin;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::connection::stay_connected;
use crate::node::{Node, connect_to_supervisor, lock_data_folder, remove_tree, wait_until_closed};
use crate::tasks::recovery::{IfKept, recover_task};
use crate::{Options, host_name, stop_signal};

/// Slurm kills a job 30 s after it has told it to stop, unless its `KillWait` says otherwise.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(28);
/// Slurm has signalled the job's processes too, and they get this long to save their work.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// Returns when the server has no more use for this worker, or Slurm stops it.
pub async fn serve_one_job(mut options: Options, job: JobId) -> anyhow::Result<()> {
    let slot = AllocationSlot {
        slurm_id: slurm_variable("SLURM_JOB_ID")?,
        index: slurm_variable("SLURM_NODEID")?,
        nodes: slurm_variable("SLURM_JOB_NUM_NODES")?,
    };
    let host: NodeName = slurm_variable("SLURMD_NODENAME").unwrap_or_else(|_| host_name());
    let client = make_client(&options, &host)?;
    let mpis = skep_launch::discover(&options.mpi)?;
    options.cores = Some(slurm_variable("SLURM_CPUS_ON_NODE")?);
    let stop = stop_signal()?;

    let data = make_data_folder(&options, job, &host)?;
    let _lock = lock_data_folder(data.path())?;
    let name = AllocatedNode::name(&host, job);
    let node = Arc::new(Node::open(data.path(), name, &options, mpis)?.in_allocation(slot)?);

    tokio::select! {
        biased;
        () = stop => {
            let _ = timeout(SHUTDOWN_TIMEOUT, stop_runs_and_send_results(&node, &client)).await;
        }
        _ = stay_connected(&node, &client, None) => {}
    }

    node.discard_all().await;
    node.cgroup.release();
    remove_tree(data.keep()).await;
    Ok(())
}

fn slurm_variable<T: FromStr>(name: &str) -> anyhow::Result<T> {
    std::env::var(name)
        .ok()
        .and_then(|text| text.parse().ok())
        .with_context(|| format!("Slurm has not set {name}."))
}

/// The allocation's workers share one token, so each adds its host's name to it.
fn make_client(options: &Options, host: &NodeName) -> anyhow::Result<Client> {
    let (Some(server), Some(token)) = (&options.server, &options.join) else {
        bail!("It needs a server and a token.");
    };
    let (secret, pin) = split_pin(token)?;
    let credential = format!("{secret}:{host}");
    Ok(Client::new(server.clone(), pin, Some(&credential))?)
}

fn make_data_folder(options: &Options, job: JobId, host: &NodeName) -> anyhow::Result<TempDir> {
    let parent = options.data.clone().unwrap_or_else(std::env::temp_dir);
    tempfile::Builder::new()
        .prefix(&format!("skep-{job}-"))
        .tempdir_in(&parent)
        .with_context(|| format!("Cannot make a folder in {} on {host}", parent.display()))
}

async fn stop_runs_and_send_results(node: &Node, client: &Client) {
    for task in node.task_ids() {
        if task.phase != Phase::Run {
            continue;
        }
        if let Ok(mut supervisor) = connect_to_supervisor(&node.folder(task)) {
            let _ = supervisor.write_all(&Order::Stop.to_line()).await;
            let _ = timeout(STOP_GRACE, wait_until_closed(&mut supervisor)).await;
        }
        node.kill(task).await;
        recover_task(node, client, task, IfKept::Leave).await;
    }
}
