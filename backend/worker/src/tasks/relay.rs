//! Reads a task's spool, and passes its reports on to the server.

use std::io::{self, BufRead, BufReader};

use anyhow::Context;
use skep_launch::{INIT, KEPT, SWEPT, TaskFolder};
use skep_model::{Chunk, Report, TaskEnd, TaskId, TaskResult};
use skep_protocol::worker::ToServer;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

const BATCH_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 32 << 10;

pub(crate) struct Relay<'a> {
    task: TaskId,
    /// The server has the output up to here.
    spool_offset: u64,
    pub server: &'a mpsc::Sender<ToServer>,
    batch: Vec<(u64, Chunk)>,
    batch_bytes: usize,
    pub is_sandbox_kept: bool,
    /// The connection that keeps the sandbox, once the task has ended.
    pub kept_by: Option<UnixStream>,
}

impl<'a> Relay<'a> {
    pub fn new(task: TaskId, spool_offset: u64, server: &'a mpsc::Sender<ToServer>) -> Self {
        Self {
            task,
            spool_offset,
            server,
            batch: Vec::new(),
            batch_bytes: 0,
            is_sandbox_kept: false,
            kept_by: None,
        }
    }

    /// Reads from the start, since the server may have lost the reports that are not output.
    pub async fn spool(
        &mut self,
        folder: &TaskFolder,
        mut wake_ups: impl AsyncRead + Unpin,
    ) -> anyhow::Result<TaskResult> {
        // It has just been written, so reading it is quicker than handing that to another thread.
        let mut spool = BufReader::with_capacity(READ_BYTES, std::fs::File::open(folder.spool())?);
        let mut line = Vec::new();
        let mut offset = 0;
        let mut supervised = true;
        loop {
            offset += spool.read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") {
                self.flush().await?;
                if !supervised {
                    let said = std::fs::read_to_string(folder.errors()).unwrap_or_default();
                    // A sandbox that outlives its supervisor for a moment complains of that here too.
                    if let Some(fault) = said.lines().rfind(|line| !line.starts_with(INIT)) {
                        anyhow::bail!("{fault}");
                    }
                    let fault =
                        TaskEnd::Fault("its supervisor was killed, or the node restarted".into());
                    return Ok(TaskResult {
                        was_lost: true,
                        ..TaskResult::of(fault)
                    });
                }
                let mut reasons = [0; 512];
                supervised = wake_ups.read(&mut reasons).await.is_ok_and(|read| read > 0);
                self.is_sandbox_kept |= reasons.contains(&KEPT);
                if reasons.contains(&SWEPT) {
                    let folder = folder.clone();
                    for sweep in tokio::task::spawn_blocking(move || folder.take_sweeps()).await? {
                        self.send(ToServer::Swept {
                            task: self.task,
                            sweep,
                        })
                        .await?;
                    }
                }
                continue;
            }
            let task = self.task;
            match serde_json::from_slice(&line).context("reading its spool")? {
                Report::Output(chunk) if offset > self.spool_offset => {
                    self.batch.push((offset, chunk));
                    self.batch_bytes += line.len();
                    if self.batch_bytes >= BATCH_BYTES {
                        self.flush().await?;
                    }
                }
                Report::Output(_) => {}
                Report::RemoteStart(start) => {
                    self.send(ToServer::RemoteStart { task, start }).await?
                }
                Report::RemoteExit(exit) => self.send(ToServer::RemoteExit { task, exit }).await?,
                Report::Quiet => self.send(ToServer::Quiet { task }).await?,
                Report::Ended(result) => return Ok(self.flush().await.map(|()| result)?),
            }
            line.clear();
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn flush(&mut self) -> io::Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.batch_bytes = 0;
        let chunks = std::mem::take(&mut self.batch);
        self.send(ToServer::Output {
            task: self.task,
            chunks,
        })
        .await
    }

    async fn send(&self, message: ToServer) -> io::Result<()> {
        self.server
            .send(message)
            .await
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
