//! Reading a job's log, as it stands or as it grows.

use futures_util::{Stream, StreamExt, stream};
use skep_model::{JobId, LogEntry, User};
use skep_protocol::rest::{self, LiveFrame, Output};
use tokio::sync::watch;

use crate::{Engine, Result};

const READ_BYTES: u64 = 256 << 10;

/// A job's past and then its changes, each once and in order.
pub struct LiveJob {
    engine: Engine,
    actor: User,
    changes: watch::Receiver<u64>,
    /// The count of changes when `job` was read.
    seen: u64,
    job: rest::Job,
    job_is_sent: bool,
    offset: u64,
}

impl Engine {
    async fn output(&self, id: JobId, offset: &mut u64) -> Result<Vec<Output>> {
        let entries = self.store.logs.read(id, *offset, READ_BYTES).await?;
        *offset = entries.last().map_or(*offset, |(end, _)| *end);
        let output = |(
            offset,
            LogEntry {
                phase,
                attempt,
                node,
                chunk,
                ..
            },
        )| Output {
            attempt,
            phase,
            node,
            rank: chunk.rank,
            stream: chunk.stream,
            text: chunk.text,
            offset,
        };
        Ok(entries.into_iter().map(output).collect())
    }

    /// What the job has printed so far, some at a time. For an array, what each member has follows.
    pub async fn log(
        &self,
        actor: &User,
        id: JobId,
    ) -> Result<impl Stream<Item = Result<Vec<Output>>> + use<>> {
        let members = self.visible_job(actor, id).await?.member_ids();
        let engine = self.clone();
        let ids = stream::iter(
            [id].into_iter()
                .chain((members.start.0..members.end.0).map(JobId)),
        );
        Ok(ids.flat_map(move |id| {
            let end = engine.store.logs.length(id);
            stream::try_unfold(
                (engine.clone(), 0),
                move |(engine, mut offset)| async move {
                    let output = if offset < end {
                        engine.output(id, &mut offset).await?
                    } else {
                        Vec::new()
                    };
                    Ok((!output.is_empty()).then_some((output, (engine, offset))))
                },
            )
        }))
    }

    pub async fn live(&self, actor: &User, id: JobId, offset: u64) -> Result<LiveJob> {
        // Watched before it is read, so that no change falls between the two.
        let mut changes = self.feeds.watch(id);
        let seen = *changes.borrow_and_update();
        let job = self.job(actor, id).await?;
        Ok(LiveJob {
            engine: self.clone(),
            actor: actor.clone(),
            changes,
            seen,
            job,
            job_is_sent: false,
            offset,
        })
    }
}

impl LiveJob {
    /// Waits for more frames. Empty once the job has ended and all has been sent.
    pub async fn next(&mut self) -> Result<Vec<LiveFrame>> {
        loop {
            let count = *self.changes.borrow_and_update();
            if std::mem::replace(&mut self.seen, count) != count {
                let job = self.engine.job(&self.actor, self.job.id).await?;
                self.job_is_sent &= job == self.job;
                self.job = job;
            }
            // A job ends only after its last output is in the log, and its end is sent after that.
            let ended = self.job.state.is_final();
            if self.job_is_sent || ended {
                let output = self.engine.output(self.job.id, &mut self.offset).await?;
                if !output.is_empty() {
                    return Ok(output.into_iter().map(LiveFrame::Output).collect());
                }
            }
            if !std::mem::replace(&mut self.job_is_sent, true) {
                return Ok(vec![LiveFrame::Job {
                    job: Box::new(self.job.clone()),
                }]);
            }
            if ended || self.changes.changed().await.is_err() {
                return Ok(Vec::new());
            }
        }
    }
}
