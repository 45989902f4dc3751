//! Reads a job's log, as it stands or as it grows.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use skep_model::{Action, JobId, User};
use skep_protocol::rest;
use skep_protocol::rest::{LiveFrame, Output};
use skep_store::Logs;
use tokio::sync::watch;

use crate::Result;
use crate::jobs::lookup::Jobs;

const READ_BYTES: u64 = 256 << 10;

pub struct JobLogs {
    pub(crate) logs: Logs,
    pub(crate) jobs: Arc<Jobs>,
}

/// Reads some output from `offset` on, and moves the offset past it.
async fn read_output(logs: &Logs, id: JobId, offset: &mut u64) -> Result<Vec<Output>> {
    let mut outputs = Vec::new();
    for (end, entry) in logs.read(id, *offset, READ_BYTES).await? {
        *offset = end;
        outputs.push(Output {
            attempt: entry.attempt,
            phase: entry.phase,
            node: entry.node,
            rank: entry.chunk.rank,
            stream: entry.chunk.stream,
            is_boilerplate: entry.chunk.rank.is_none()
                && skep_diagnosis::is_boilerplate(&entry.chunk.text),
            text: entry.chunk.text,
            offset: end,
        });
    }
    Ok(outputs)
}

/// Reads one log as far as it goes now.
fn output_so_far(logs: Logs, id: JobId) -> impl Stream<Item = Result<Vec<Output>>> {
    let end = logs.length(id);
    stream::try_unfold((logs, 0), move |(logs, mut offset)| async move {
        if offset >= end {
            return Ok(None);
        }
        let outputs = read_output(&logs, id, &mut offset).await?;
        Ok((!outputs.is_empty()).then_some((outputs, (logs, offset))))
    })
}

impl JobLogs {
    /// Returns what the job has printed so far, a part at a time. For a group, each member's output follows.
    pub async fn read(
        &self,
        actor: &User,
        id: JobId,
    ) -> Result<impl Stream<Item = Result<Vec<Output>>> + use<>> {
        let members = self.jobs.find(actor, Action::View, id).await?.member_ids();
        let ids = std::iter::once(id).chain((members.start.0..members.end.0).map(JobId));
        let logs = self.logs.clone();
        Ok(stream::iter(ids).flat_map(move |id| output_so_far(logs.clone(), id)))
    }

    pub async fn follow(&self, actor: &User, id: JobId, offset: u64) -> Result<LiveJob> {
        // The job is watched before it is read, so that no change falls between the two.
        let mut changes = self.jobs.watch(id);
        let changes_seen = *changes.borrow_and_update();
        let job = self.jobs.get(actor, id).await?;
        Ok(LiveJob {
            logs: self.logs.clone(),
            jobs: self.jobs.clone(),
            actor: actor.clone(),
            changes,
            changes_seen,
            job,
            is_job_sent: false,
            offset,
        })
    }
}

/// Gives a job's past and then its changes, each once and in order.
pub struct LiveJob {
    logs: Logs,
    jobs: Arc<Jobs>,
    actor: User,
    changes: watch::Receiver<u64>,
    /// The count of changes at the time when `job` was read.
    changes_seen: u64,
    job: rest::Job,
    is_job_sent: bool,
    offset: u64,
}

impl LiveJob {
    /// Waits for more frames. It returns none once the job has ended and all has been sent.
    pub async fn next(&mut self) -> Result<Vec<LiveFrame>> {
        loop {
            self.reread_job_if_changed().await?;

            // A job ends only after its last output is in the log, and its end is sent after that output.
            let has_ended = self.job.state.is_final();
            if self.is_job_sent || has_ended {
                let outputs = read_output(&self.logs, self.job.id, &mut self.offset).await?;
                if !outputs.is_empty() {
                    return Ok(outputs.into_iter().map(LiveFrame::Output).collect());
                }
            }
            if !self.is_job_sent {
                self.is_job_sent = true;
                return Ok(vec![LiveFrame::Job {
                    job: self.job.clone().into(),
                }]);
            }
            if has_ended || self.changes.changed().await.is_err() {
                return Ok(Vec::new());
            }
        }
    }

    async fn reread_job_if_changed(&mut self) -> Result<()> {
        let count = *self.changes.borrow_and_update();
        if count != self.changes_seen {
            self.changes_seen = count;
            let job = self.jobs.get(&self.actor, self.job.id).await?;
            self.is_job_sent &= job == self.job;
            self.job = job;
        }
        Ok(())
    }
}
