//! Opens connections to the web application in a job, and cuts them when their pass ends.
//!
//! What comes from the sandbox is the job's to forge, and that includes the application's token.

use std::sync::Arc;
use std::time::Duration;

use skep_model::stream::{Frame, StreamReply, StreamRequest};
use skep_model::{JobId, JobState};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;

use super::NotebookGateway;
use super::tickets::Admitted;
use crate::interactive::stream::{TerminalReader, TerminalWriter};
use crate::{Error, Result};

const BUFFER_BYTES: usize = 64 << 10;
const REPLY_TIMEOUT: Duration = Duration::from_secs(15);
/// A login that expires sends no signal, so passes are also checked this often.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

/// What has come of a try to connect to a notebook. The texts are for its owner.
pub enum Reached {
    Application {
        /// One connection to the application.
        stream: DuplexStream,
        /// The application wants this with every request.
        token: String,
    },
    /// The notebook may answer later.
    NotYet(String),
    Ended(String),
}

impl NotebookGateway {
    pub async fn connect(self: &Arc<Self>, admitted: &Admitted) -> Result<Reached> {
        let job = &admitted.job;
        if job.state.is_final() {
            let cause = job.outcome.as_ref().map(|outcome| outcome.message.clone());
            return Ok(Reached::Ended(cause.unwrap_or_default()));
        }
        if job.state != JobState::Running || job.placement.is_empty() {
            let waiting = self.jobs.view(&admitted.owner, job.clone()).waiting;
            let reason = waiting.map_or("The job is being prepared.".into(), |waiting| {
                waiting.message
            });
            return Ok(Reached::NotYet(reason));
        }

        let node = &job.placement[0].node;
        let no_answer = || Reached::NotYet(format!("Waiting for an answer from {node}."));
        let (mut reader, writer) = match self
            .terminals
            .open(node, job.task_id(), &StreamRequest::Application)
            .await
        {
            Err(Error::NodeAway(_)) => return Ok(no_answer()),
            opened => opened?,
        };
        let Ok(Ok(reply)) = timeout(REPLY_TIMEOUT, reader.receive()).await else {
            return Ok(no_answer());
        };
        let Some(StreamReply::Connected { token }) = reply.message() else {
            return Ok(Reached::NotYet(format!(
                "JupyterLab is starting on {node}."
            )));
        };

        let (stream, our_end) = tokio::io::duplex(BUFFER_BYTES);
        let lost = self.clone().wait_until_lost(job.id, admitted.pass.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = carry(our_end, reader, writer) => {}
                () = lost => {}
            }
        });
        Ok(Reached::Application { stream, token })
    }

    /// Returns when the pass has stopped working, or the job has stopped running.
    async fn wait_until_lost(self: Arc<Self>, job: JobId, pass: String) {
        let passes = [pass];
        let mut access_changes = self.access_changes.clone();
        let mut job_changes = self.jobs.watch(job);
        loop {
            access_changes.mark_unchanged();
            let seen = *job_changes.borrow_and_update();
            let admitted = self.admit(job, &passes).await;
            if !admitted.is_ok_and(|admitted| admitted.job.state == JobState::Running) {
                return;
            }

            let job_changed = async { job_changes.wait_for(|&count| count != seen).await.is_ok() };
            tokio::select! {
                Ok(()) = access_changes.changed() => {}
                true = job_changed => {}
                () = tokio::time::sleep(RECHECK_INTERVAL) => {}
            }
        }
    }
}

/// Puts the connection's bytes into frames and takes them out again, until either side closes.
async fn carry(connection: DuplexStream, mut from_job: TerminalReader, mut to_job: TerminalWriter) {
    let (mut requests, mut responses) = tokio::io::split(connection);
    let pass_on_requests = async {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let Ok(length @ 1..) = requests.read(&mut buffer).await {
            // An application that has stopped reading may still have an answer on its way.
            let _ = to_job.send(&Frame::Bytes(buffer[..length].to_vec())).await;
        }
    };
    let pass_on_responses = async {
        while let Ok(Frame::Bytes(bytes)) = from_job.receive().await {
            if responses.write_all(&bytes).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        () = pass_on_requests => {}
        () = pass_on_responses => {}
    }
}
