//! Reads the files that are only on a node: those of a running job, and those in a folder that was kept.
//!
//! The server cannot dial a node. So it asks over the node's connection, and the node answers with a request
//! of its own, whose body is passed on to the user as it arrives.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use skep_model::{Job, JobState, NodeName, Phase, TaskId};
use skep_protocol::rest;
use skep_protocol::transfer::Served;
use skep_protocol::worker::{FileRequest, ToWorker};
use tokio::sync::{mpsc, oneshot};

use crate::{Download, Engine, Error, Result};

/// Listing a million files takes a node a while.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_LISTING_BYTES: u64 = 256 << 20;

type Waiting = HashMap<(NodeName, u64), oneshot::Sender<Option<Download>>>;

/// The requests that nodes have yet to answer.
#[derive(Default)]
pub(crate) struct Questions(Mutex<Waiting>);

impl Questions {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().expect("no holder of this lock panics")
    }
}

impl Engine {
    async fn folder_on_node(&self, job: &Job) -> Result<Option<(NodeName, TaskId)>> {
        if job.state == JobState::Running
            && let Some(first) = job.placement.first()
        {
            let task = TaskId {
                job: job.id,
                phase: Phase::Run,
                attempt: job.attempt,
            };
            return Ok(Some((first.node.clone(), task)));
        }
        Ok(self
            .kept_folder(job)
            .await?
            .map(|kept| (kept.node, kept.task)))
    }

    /// Returns `None` if no node has a folder of the job, or that has no such file.
    pub(crate) async fn ask_node(&self, job: &Job, what: FileRequest) -> Result<Option<Download>> {
        let Some((node, task)) = self.folder_on_node(job).await? else {
            return Ok(None);
        };
        // A node's late answer to an earlier server must not be taken for this one.
        let request = getrandom::u64().map_err(Error::internal)?;
        let (reply, answer) = oneshot::channel();
        {
            let mut waiting = self.feeds.questions.waiting();
            waiting.retain(|_, asker| !asker.is_closed());
            waiting.insert((node.clone(), request), reply);
        }
        self.feeds.tell_node(
            &node,
            ToWorker::Show {
                request,
                task,
                what,
            },
        )?;
        let answer = tokio::time::timeout(PATIENCE, answer).await;
        answer
            .ok()
            .and_then(|answer| answer.ok())
            .ok_or(Error::NodeAway(node))
    }

    /// What the job has written in its folder on its node, if it has one.
    pub(crate) async fn files_on_node(
        &self,
        job: &Job,
        max_entries: usize,
    ) -> Result<Vec<rest::File>> {
        let Some(listing) = self
            .ask_node(job, FileRequest::Files { max_entries })
            .await?
        else {
            return Ok(Vec::new());
        };
        serde_json::from_slice(&listing.read(MAX_LISTING_BYTES).await?).map_err(Error::internal)
    }

    /// Returns when the body has been passed on, or whoever asked for it has hung up.
    pub async fn take_answer(
        &self,
        node: NodeName,
        request: u64,
        served: Option<Served>,
        body: impl Stream<Item = Result<Bytes>>,
    ) {
        let Some(asker) = self.feeds.questions.waiting().remove(&(node, request)) else {
            return;
        };
        let (inlet, mut chunks) = mpsc::channel(4);
        let outlet = futures_util::stream::poll_fn(move |context| chunks.poll_recv(context));
        let _ = asker.send(served.map(|served| Download {
            served,
            body: outlet.boxed(),
        }));

        let mut body = pin!(body);
        while let Some(chunk) = body.next().await {
            let is_broken = chunk.is_err();
            if inlet.send(chunk.map_err(io::Error::other)).await.is_err() || is_broken {
                break;
            }
        }
    }
}
