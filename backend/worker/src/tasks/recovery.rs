//! Sends the server what is left of a task whose end was not reported in the usual way.
//!
//! This goes by plain requests and not over the worker's connection, so that it outlasts the loss of that.

use std::sync::Arc;

use skep_client::Client;
use skep_model::{Task, TaskEnd, TaskId, TaskResult};
use skep_protocol::worker::{Collected, Recovered, RecoveryTerms, ToServer};
use tokio::sync::mpsc;

use crate::node::Node;
use crate::progress::Progress;
use crate::results::collect::collect;
use crate::retry;
use crate::tasks::relay::Relay;

/// What to do with a folder whose results were already collected once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfKept {
    Leave,
    CollectAgain,
}

/// Deletes the folder of a task that has no processes left, once the server has all that it wants of it.
pub(crate) async fn recover_task(node: &Node, client: &Client, task: TaskId, if_kept: IfKept) {
    let lock = node
        .recovery_locks
        .lock()
        .expect("no holder of this lock panics")
        .entry(task)
        .or_default()
        .clone();
    let _turn = lock.lock().await;
    match recover(node, client, task, if_kept).await {
        Ok(true) => return,
        Ok(false) => node.discard(task).await,
        // The folder stays, and the next connection tries again.
        Err(error) => return tracing::warn!("Cannot send what is left of task {task}: {error:#}"),
    }
    node.recovery_locks
        .lock()
        .expect("no holder of this lock panics")
        .remove(&task);
}

/// Deletes those kept folders that have expired, or whose jobs have been deleted.
pub(crate) async fn review_kept_folders(node: Arc<Node>, client: Client) {
    let tasks: Vec<TaskId> = node.assignments().map(|it| it.task.id).collect();
    for task in tasks {
        // A folder is marked before its end is reported, and only then does the server know it as kept.
        if node.folder(task).is_kept()
            && client.claim(task).await.is_ok_and(|claim| claim.is_none())
        {
            node.discard(task).await;
        }
    }
}

/// Returns whether the folder is to stay.
async fn recover(
    node: &Node,
    client: &Client,
    id: TaskId,
    if_kept: IfKept,
) -> anyhow::Result<bool> {
    let Ok(assignment) = node.folder(id).assignment() else {
        return Ok(false);
    };
    let Some(claim) = retry(|| client.claim(id)).await? else {
        return Ok(false);
    };
    if claim.is_kept && if_kept == IfKept::Leave {
        return Ok(true);
    }
    let mut task = assignment.task;
    task.limits.result_bytes = claim.result_bytes;
    task.limits.result_files = claim.result_files;

    let result = send_output(node, client, &task, &claim).await?;
    let mut recovered = Recovered {
        exit: None,
        collected: Collected::default(),
    };
    if task.is_first() {
        recovered.collected = collect(node, client, &task, &result, &Progress::default()).await;
        if let TaskEnd::Exited(exit) = result.ending {
            recovered.exit = Some(exit);
        }
    }
    retry(|| client.finish_recovery(id, &recovered)).await?;
    Ok(recovered.collected.is_kept)
}

async fn send_output(
    node: &Node,
    client: &Client,
    task: &Task,
    claim: &RecoveryTerms,
) -> anyhow::Result<TaskResult> {
    let (sender, mut reports) = mpsc::channel(1);
    let read = async move {
        let mut relay = Relay::new(task.id, claim.spool_offset, &sender);
        let result = relay.spool(&node.folder(task.id), tokio::io::empty()).await;
        // A spool that breaks off is no reason to give up the files.
        anyhow::Ok(result.unwrap_or(TaskResult::of(TaskEnd::Stopped)))
    };
    let send = async {
        while let Some(report) = reports.recv().await {
            if let ToServer::Output { chunks, .. } = report {
                retry(|| client.send_output(task.id, &chunks)).await?;
            }
        }
        anyhow::Ok(())
    };
    Ok(tokio::try_join!(read, send)?.0)
}
