//! Reads a task's spool, and passes its reports on to the server.
//!
//! The spool has one report on each line. After adding to it, the supervisor writes a byte to its
//! connection to wake the worker.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};

use anyhow::Context;
use skep_launch::{INIT, KEPT, SWEPT, TaskFolder};
use skep_model::{Chunk, Report, TaskEnd, TaskId, TaskResult};
use skep_protocol::worker::ToServer;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

const BATCH_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 32 << 10;

pub(super) struct Relay<'a> {
    task: TaskId,
    /// The server has the output up to here.
    spool_offset: u64,
    pub server: &'a mpsc::Sender<ToServer>,
    /// The output that is still to be sent, each chunk with the spool offset at which it ends.
    batch: Vec<(u64, Chunk)>,
    batch_bytes: usize,
    /// Whether the supervisor has said that it keeps its sandbox for another task.
    pub is_sandbox_kept: bool,
    /// The connection that keeps the sandbox alive, once the task has ended.
    pub kept_sandbox: Option<UnixStream>,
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
            kept_sandbox: None,
        }
    }

    /// Relays reports until the task ends. It reads from the start, since the server may have lost
    /// the reports that are not output.
    pub async fn relay_spool(
        &mut self,
        folder: &TaskFolder,
        mut wake_ups: impl AsyncRead + Unpin,
    ) -> anyhow::Result<TaskResult> {
        // The spool has just been written, so reading it is quicker than handing that to another
        // thread.
        let mut spool = BufReader::with_capacity(READ_BYTES, File::open(folder.spool())?);
        let mut line = Vec::new();
        let mut offset = 0;
        let mut has_supervisor = true;

        loop {
            offset += spool.read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") {
                self.flush().await?;
                if !has_supervisor {
                    return explain_missing_end(folder);
                }
                has_supervisor = self.wait_for_wake_up(folder, &mut wake_ups).await?;
                continue;
            }

            let task = self.task;
            match serde_json::from_slice(&line).context("reading its spool")? {
                Report::Output(chunk) => self.add_output(offset, chunk, line.len()).await?,
                Report::RemoteStart(start) => {
                    self.send(ToServer::RemoteStart { task, start }).await?;
                }
                Report::RemoteExit(exit) => self.send(ToServer::RemoteExit { task, exit }).await?,
                Report::AwaitsInput(is_waiting) => {
                    // The prompt must arrive first.
                    self.flush().await?;
                    self.send(ToServer::AwaitsInput { task, is_waiting })
                        .await?;
                }
                Report::Quiet => self.send(ToServer::Quiet { task }).await?,
                Report::Ended(result) => {
                    self.flush().await?;
                    return Ok(result);
                }
            }
            line.clear();
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Acts on the supervisor's next wake-ups. Returns false if the supervisor has gone.
    async fn wait_for_wake_up(
        &mut self,
        folder: &TaskFolder,
        wake_ups: &mut (impl AsyncRead + Unpin),
    ) -> anyhow::Result<bool> {
        let mut reasons = [0; 512];
        let is_connected = wake_ups
            .read(&mut reasons)
            .await
            .is_ok_and(|bytes| bytes > 0);

        self.is_sandbox_kept |= reasons.contains(&KEPT);
        if reasons.contains(&SWEPT) {
            let task = self.task;
            let folder = folder.clone();
            for sweep in spawn_blocking(move || folder.take_sweeps()).await? {
                self.send(ToServer::Swept { task, sweep }).await?;
            }
        }
        Ok(is_connected)
    }

    async fn add_output(&mut self, end_offset: u64, chunk: Chunk, bytes: usize) -> io::Result<()> {
        if end_offset <= self.spool_offset {
            return Ok(());
        }
        self.batch.push((end_offset, chunk));
        self.batch_bytes += bytes;
        if self.batch_bytes >= BATCH_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.batch_bytes = 0;
        let output = ToServer::Output {
            task: self.task,
            chunks: std::mem::take(&mut self.batch),
        };
        self.send(output).await
    }

    async fn send(&self, message: ToServer) -> io::Result<()> {
        self.server
            .send(message)
            .await
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// Says what has become of a supervisor that has gone without reporting the task's end.
fn explain_missing_end(folder: &TaskFolder) -> anyhow::Result<TaskResult> {
    let errors = fs::read_to_string(folder.errors()).unwrap_or_default();
    // A sandbox that outlives its supervisor for a moment complains of that in the same file.
    if let Some(fault) = errors.lines().rfind(|line| !line.starts_with(INIT)) {
        anyhow::bail!("{fault}");
    }

    let ending = TaskEnd::Fault("its supervisor was killed, or the node restarted".into());
    Ok(TaskResult {
        was_lost: true,
        ..TaskResult::of(ending)
    })
}
