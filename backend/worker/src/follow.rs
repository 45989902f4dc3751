//! Sees one task through, for as long as one connection lasts: starts it if need be, passes orders
//! to its supervisor, and relays its spool. It may be dropped at any await.

use std::io::{self, BufRead, BufReader};

use anyhow::Context;
use rustix::net::RecvFlags;
use skep_client::Client;
use skep_launch::{INIT, KEPT, Order, SWEPT, TaskFolder};
use skep_model::{Chunk, Ending, Excess, Exit, Phase, Report, Task, TaskId, TaskResult};
use skep_protocol::transfer::Direction;
use skep_protocol::worker::{Collected, ToServer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use crate::collect::collect;
use crate::images::send_images;
use crate::node::{Node, connect};
use crate::progress::Progress;
use crate::spares::Spares;
use crate::stage::stage;

/// Slurm ends a job by signalling all of its processes, and may come to this worker last. Its own word on why is
/// better than ours, so a failure is held back for this long.
const SLURMS_SIGNAL: std::time::Duration = std::time::Duration::from_secs(1);
/// No more comes back from a task that was stopped for its use of the disk, or it would fill the server's next.
const RUNAWAY_BYTES: u64 = 16 << 20;
const RUNAWAY_FILES: u32 = 100;
const BATCH_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 32 << 10;

pub(crate) async fn follow(
    node: &Node,
    client: &Client,
    spares: &Spares,
    mut task: Task,
    spool_offset: u64,
    orders: mpsc::Receiver<Order>,
    server: mpsc::Sender<ToServer>,
) {
    let folder = node.folder(task.id);
    let mut relay = Relay {
        task: task.id,
        spool_offset,
        server: &server,
        batch: Vec::new(),
        batch_bytes: 0,
        is_sandbox_kept: false,
        kept_by: None,
    };
    let result = run(node, client, spares, &task, orders, &mut relay).await;
    let has_run = folder.assignment().is_ok();
    let result = result.unwrap_or_else(|error| {
        TaskResult::of(Ending::Fault(
            format!("{error:#}").trim_end_matches('.').into(),
        ))
    });
    if node.seat.is_some()
        && !matches!(
            result.ending,
            Ending::Exited(Exit::Code(0)) | Ending::Stopped | Ending::TimeLimit
        )
    {
        tokio::time::sleep(SLURMS_SIGNAL).await;
    }
    node.release_cpus(task.id);
    let mut collected = Collected::default();
    // A build that failed has made nothing that will be used.
    let has_results = task.id.phase == Phase::Run || result.ending == Ending::Exited(Exit::Code(0));
    if has_run && task.is_first() && has_results {
        if result.excess.is_some_and(Excess::is_of_disk) {
            task.limits.result_bytes = task.limits.result_bytes.min(RUNAWAY_BYTES);
            task.limits.result_files = task.limits.result_files.min(RUNAWAY_FILES);
        }
        let progress = Progress::default();
        let collecting = collect(client, &task, &folder, &progress);
        collected = progress
            .report(&task, Direction::Collecting, &server, collecting)
            .await;
    }
    if let Some(supervisor) = relay.kept_by {
        spares.hold(task.id, supervisor);
    }
    let _ = server
        .send(ToServer::Ended {
            task: task.id,
            result,
            collected,
        })
        .await;
}

async fn run(
    node: &Node,
    client: &Client,
    spares: &Spares,
    task: &Task,
    mut orders: mpsc::Receiver<Order>,
    relay: &mut Relay<'_>,
) -> anyhow::Result<TaskResult> {
    let folder = node.folder(task.id);
    let (mut early_orders, mut earlier) = (Vec::new(), None);
    if folder.assignment().is_err() {
        let stopped = async {
            while let Some(order) = orders.recv().await {
                match order {
                    Order::Stop | Order::Kill => break,
                    // Later it would come before the job could catch it.
                    Order::Signal(..) => {}
                    _ => early_orders.extend(order.to_line()),
                }
            }
        };
        let progress = Progress::default();
        let staging = stage(node, client, task, &progress);
        tokio::select! {
            biased;
            () = stopped => return Ok(TaskResult::of(Ending::Stopped)),
            // Starting does not await, so a task that is dropped has either started or left nothing.
            staged = progress.report(task, Direction::Staging, relay.server, staging) => {
                earlier = staged.context("fetching its files")?.start(node, spares)?;
            }
        }
    }
    let Ok(mut supervisor) = connect(&folder) else {
        return relay.spool(&folder, tokio::io::empty()).await;
    };
    drop(earlier);
    let (wake_ups, mut to_supervisor) = supervisor.split();
    let forward = async {
        // A supervisor that has gone needs no orders, and the spool says why it went.
        let _ = to_supervisor.write_all(&early_orders).await;
        while let Some(order) = orders.recv().await {
            let _ = to_supervisor.write_all(&order.to_line()).await;
        }
        std::future::pending().await
    };

    let show_images = async {
        // All of them come back when the job ends, whatever fails here.
        if task.id.phase == Phase::Run && task.is_first() {
            let _ = send_images(client, task, &folder).await;
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = relay.spool(&folder, wake_ups) => result,
        never = show_images => never,
        never = forward => never,
    };
    let mut unread = [0; 512];
    let _ = rustix::net::recv(&supervisor, &mut unread, RecvFlags::DONTWAIT);
    relay.kept_by = (relay.is_sandbox_kept || unread.contains(&KEPT)).then_some(supervisor);
    result
}

struct Relay<'a> {
    task: TaskId,
    /// The server has the output up to here.
    spool_offset: u64,
    server: &'a mpsc::Sender<ToServer>,
    batch: Vec<(u64, Chunk)>,
    batch_bytes: usize,
    is_sandbox_kept: bool,
    /// The connection that keeps the sandbox, once the task has ended.
    kept_by: Option<UnixStream>,
}

impl Relay<'_> {
    /// Reads from the start, since the server may have lost the reports that are not output.
    async fn spool(
        &mut self,
        folder: &TaskFolder,
        mut wake_ups: impl AsyncRead + Unpin,
    ) -> anyhow::Result<TaskResult> {
        // It has just been written, so reading it is quicker than handing that to another thread.
        let mut spool = BufReader::with_capacity(READ_BYTES, std::fs::File::open(folder.spool())?);
        let (mut line, mut offset, mut supervised) = (Vec::new(), 0, true);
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
                        Ending::Fault("its supervisor was killed, or the node restarted".into());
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
