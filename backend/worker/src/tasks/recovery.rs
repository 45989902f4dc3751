//! Sends the server what is left of a task whose end was not reported in the usual way.
//!
//! This goes by plain requests, so that it outlasts the loss of the worker's connection.

use std::sync::Arc;

use skep_client::Client;
use skep_model::{Task, TaskEnd, TaskId, TaskResult};
use skep_protocol::worker::{Collected, Recovered, ToServer};
use tokio::sync::mpsc;

use super::relay::Relay;
use crate::node::Node;
use crate::progress::Progress;
use crate::results::collect::collect;
use crate::retry::retry;

/// What to do with a folder whose results were already collected once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfKept {
    Leave,
    CollectAgain,
}

/// What becomes of a task's folder once the server has all that it wants of it.
enum FolderAction {
    Keep,
    Discard,
}

/// Sends what the server still wants of a task that has no processes left, and then deletes its
/// folder unless that is to be kept.
pub(crate) async fn recover_task(node: &Node, client: &Client, task: TaskId, if_kept: IfKept) {
    let locks = || {
        node.recovery_locks
            .lock()
            .expect("no holder of this lock panics")
    };
    let lock = locks().entry(task).or_default().clone();
    let _guard = lock.lock().await;

    match send_remains(node, client, task, if_kept).await {
        Ok(FolderAction::Keep) => {}
        Ok(FolderAction::Discard) => {
            node.discard(task).await;
            locks().remove(&task);
        }
        // The folder stays, and the next connection tries again.
        Err(error) => tracing::warn!("Cannot send what is left of task {task}: {error:#}"),
    }
}

/// Deletes those kept folders that have expired, or whose jobs have been deleted.
pub(crate) async fn review_kept_folders(node: Arc<Node>, client: Client) {
    for task in node.task_ids() {
        // A folder is marked before its end is reported, and only then does the server know it as
        // kept. So a folder goes only if the server has no terms for it at all.
        if node.folder(task).is_kept() && matches!(client.claim(task).await, Ok(None)) {
            node.discard(task).await;
        }
    }
}

async fn send_remains(
    node: &Node,
    client: &Client,
    id: TaskId,
    if_kept: IfKept,
) -> anyhow::Result<FolderAction> {
    let Ok(assignment) = node.folder(id).assignment() else {
        return Ok(FolderAction::Discard);
    };
    let Some(terms) = retry(|| client.claim(id)).await? else {
        return Ok(FolderAction::Discard);
    };
    if terms.is_kept && if_kept == IfKept::Leave {
        return Ok(FolderAction::Keep);
    }

    let mut task = assignment.task;
    task.limits.result_bytes = terms.result_bytes;
    task.limits.result_files = terms.result_files;
    let result = send_output(node, client, &task, terms.spool_offset).await?;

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

    if recovered.collected.is_kept {
        Ok(FolderAction::Keep)
    } else {
        Ok(FolderAction::Discard)
    }
}

/// Sends the task's output from `spool_offset` on, and returns the result that ends its spool.
async fn send_output(
    node: &Node,
    client: &Client,
    task: &Task,
    spool_offset: u64,
) -> anyhow::Result<TaskResult> {
    let (sender, mut reports) = mpsc::channel(1);
    let read = async move {
        let mut relay = Relay::new(task.id, spool_offset, &sender);
        let result = relay
            .relay_spool(&node.folder(task.id), tokio::io::empty())
            .await;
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

    let (result, ()) = tokio::try_join!(read, send)?;
    Ok(result)
}
