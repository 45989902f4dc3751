//! Reads the files that are only on a node: those of a running job, and those in a folder that was kept.
//!
//! The server cannot dial a node. So it asks over the node's connection. The node answers with a request
//! of its own, whose body is passed on to the user as it arrives.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use skep_model::{Job, JobState, NodeName, TaskId};
use skep_protocol::rest;
use skep_protocol::transfer::Served;
use skep_protocol::worker::{FileRequest, ToWorker};
use skep_store::Store;
use tokio::sync::mpsc;

use crate::content::download::Download;
use crate::support::now;
use crate::workers::links::NodeLinks;
use crate::{Error, Result};

/// Listing a million files takes a node a while.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LISTING_BYTES: u64 = 256 << 20;

pub struct NodeFiles {
    pub(crate) store: Store,
    pub(crate) links: Arc<NodeLinks>,
}

impl NodeFiles {
    /// Finds the node that has the job's folder, and the task to which that belongs.
    async fn find_folder(&self, job: &Job) -> Result<Option<(NodeName, TaskId)>> {
        let first_node = job.placement.first().map(|assignment| &assignment.node);
        if job.state == JobState::Running
            && let Some(node) = first_node
        {
            return Ok(Some((node.clone(), job.task_id())));
        }
        if job.folder_kept_until.is_none() {
            return Ok(None);
        }

        let mut kept = self.store.leftovers(job.id, now()).await?;
        kept.retain(|folder| folder.task.job == job.id && folder.kept_until.is_some());
        // The first node is preferred, because the job's other nodes keep only output.
        let folder = kept
            .into_iter()
            .min_by_key(|folder| Some(&folder.node) != first_node);
        Ok(folder.map(|folder| (folder.node, folder.task)))
    }

    /// Returns `None` if no node has a folder of the job, or if that has no such file.
    pub(crate) async fn fetch(&self, job: &Job, what: FileRequest) -> Result<Option<Download>> {
        let Some((node, task)) = self.find_folder(job).await? else {
            return Ok(None);
        };
        let message = |request| ToWorker::Show {
            request,
            task,
            what,
        };
        self.links
            .ask(&node, &self.links.file_requests, ANSWER_TIMEOUT, message)
            .await
    }

    /// Lists what the job has written in its folder on a node, if it has one there.
    pub(crate) async fn list(&self, job: &Job, max_entries: usize) -> Result<Vec<rest::File>> {
        let Some(listing) = self.fetch(job, FileRequest::Files { max_entries }).await? else {
            return Ok(Vec::new());
        };
        serde_json::from_slice(&listing.read(MAX_LISTING_BYTES).await?).map_err(Error::internal)
    }

    /// Takes a node's answer. It returns when the body has been passed on, or when whoever asked for it has
    /// hung up.
    pub async fn take_answer(
        &self,
        node: NodeName,
        request: u64,
        served: Option<Served>,
        body: impl Stream<Item = Result<Bytes>>,
    ) {
        let (sender, mut chunks) = mpsc::channel(4);
        let passed_on = futures_util::stream::poll_fn(move |context| chunks.poll_recv(context));
        let download = served.map(|served| Download {
            served,
            body: passed_on.boxed(),
        });
        if !self.links.file_requests.answer(node, request, download) {
            return;
        }

        let mut body = pin!(body);
        while let Some(chunk) = body.next().await {
            let is_broken = chunk.is_err();
            if sender.send(chunk.map_err(io::Error::other)).await.is_err() || is_broken {
                break;
            }
        }
    }
}
