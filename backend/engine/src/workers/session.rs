//! One worker's connection. Output and health go straight to the log and the monitor; only what can
//! change a job goes to the queue's owner.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use skep_model::{LOG_GROWTH, NodeName, Phase, TaskId, TaskResult};
use skep_protocol::worker::{Collected, HEARTBEAT_S, SILENCE_S, ToServer, ToWorker};
use skep_store::LogWriter;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{interval, timeout};

use crate::ailments::Ailments;
use crate::owner::{Command, SessionId};
use crate::queue::{Check, Ended, TaskReport};
use crate::settings::bytes;
use crate::{Engine, Error, NodeLogin, Parts, Result, now};

/// A worker tries its sandbox before it says hello.
const HELLO_PATIENCE: Duration = Duration::from_secs(90);
const OUTBOX: usize = 8192;
/// Room in a log, beyond the output limit, for builds and remarks. Supervisors keep to the limit,
/// so only a faulty node ever reaches this.
const LOG_SLACK_BYTES: u64 = 16 << 20;
const MAX_NODE_CORES: u32 = 1 << 16;
const MAX_NODE_MEMORY_MB: u64 = 1 << 32;

static NEXT_SESSION: AtomicU64 = AtomicU64::new(0);

pub(crate) fn max_log_bytes(settings: &crate::Settings) -> u64 {
    LOG_GROWTH * bytes(settings.output_limit_mb) + LOG_SLACK_BYTES
}

struct Session<'a> {
    engine: &'a Engine,
    node: NodeName,
    id: SessionId,
    outbox: mpsc::WeakSender<ToWorker>,
    /// The tasks that this connection has been given, which are all that it may write logs for.
    logs: Mutex<HashMap<TaskId, LogWriter>>,
    /// The tasks whose output could not be stored for lack of room, each with its end if that has come.
    /// Their nodes still have the output, and send it again on the next connection.
    unstored: Mutex<HashMap<TaskId, Option<Ended>>>,
}

impl Engine {
    /// Returns when the connection is to be closed.
    pub async fn serve_worker(
        &self,
        NodeLogin { name: node, ticket }: NodeLogin,
        incoming: impl Stream<Item = ToServer>,
        outgoing: impl Sink<ToWorker>,
    ) {
        let mut incoming = pin!(incoming);
        let Ok(Some(ToServer::Hello {
            machine,
            tasks: kept,
            sample,
        })) = timeout(HELLO_PATIENCE, incoming.next()).await
        else {
            return;
        };
        if !(1..=MAX_NODE_CORES).contains(&machine.resources.cores)
            || machine.resources.memory_mb > MAX_NODE_MEMORY_MB
        {
            return tracing::warn!("Node {node} reports an impossible size.");
        }
        let id = NEXT_SESSION.fetch_add(1, Ordering::Relaxed);
        let (outbox, orders) = mpsc::channel(OUTBOX);
        let session = Session {
            engine: self,
            node: node.clone(),
            id,
            outbox: outbox.downgrade(),
            logs: Mutex::default(),
            unstored: Mutex::default(),
        };
        self.feeds.link(node.clone(), outbox.downgrade());
        let mut ailments = Ailments::default();
        ailments.update(&sample, &self.settings.health, now());
        self.monitor.record(&node, sample.health, []);
        let ailment = ailments.sentence();
        if self
            .owner
            .ask(Command::Connected {
                node: node.clone(),
                ticket,
                session: id,
                outbox,
                machine,
                kept,
                ailment,
            })
            .await
            .is_ok()
        {
            tracing::info!("Node {node} has connected.");
            // An error was logged where it arose, and the worker repeats itself when it is back.
            let _ = tokio::select! {
                result = session.listen(incoming, ailments) => result,
                result = session.speak(orders, outgoing) => result,
            };
            tracing::info!("Node {node} has disconnected.");
        }
        let _ = self
            .owner
            .tell(Command::Disconnected { node, session: id })
            .await;
    }
}

impl Session<'_> {
    async fn speak(
        &self,
        mut orders: mpsc::Receiver<ToWorker>,
        outgoing: impl Sink<ToWorker>,
    ) -> Result<()> {
        let mut outgoing = pin!(outgoing);
        let mut heartbeat = interval(Duration::from_secs(HEARTBEAT_S));
        loop {
            let order = tokio::select! {
                order = orders.recv() => order,
                _ = heartbeat.tick() => Some(ToWorker::Heartbeat),
            };
            let Some(mut order) = order else {
                return Ok(());
            };
            match &mut order {
                ToWorker::Start { task, spool_offset } => {
                    let log = self.engine.store.logs.writer(task.id.job);
                    *spool_offset = log.spool_offset(task.id, self.node.clone()).await?;
                    self.logs.lock().await.insert(task.id, log);
                    self.engine
                        .feeds
                        .ranks
                        .expect(task, &self.node, self.outbox.clone());
                }
                ToWorker::Forget { task } | ToWorker::Abandon { task } => {
                    self.logs.lock().await.remove(task);
                    self.unstored.lock().await.remove(task);
                    // The owner may have forgotten it before this session had handled its start.
                    if task.phase == Phase::Run {
                        self.engine.feeds.ranks.forget(task.job, task.attempt);
                        self.engine.feeds.drawings.forget(task.job);
                    }
                }
                _ => {}
            }
            if outgoing.send(order).await.is_err() {
                return Ok(());
            }
        }
    }

    async fn listen(
        &self,
        mut incoming: impl Stream<Item = ToServer> + Unpin,
        mut ailments: Ailments,
    ) -> Result<()> {
        while let Ok(Some(message)) = timeout(Duration::from_secs(SILENCE_S), incoming.next()).await
        {
            self.on_message(message, &mut ailments).await?;
        }
        Ok(())
    }

    async fn log_of(&self, task: TaskId) -> Option<LogWriter> {
        self.logs.lock().await.get(&task).cloned()
    }

    async fn on_message(&self, message: ToServer, ailments: &mut Ailments) -> Result<()> {
        let Parts {
            feeds,
            owner,
            settings,
            monitor,
            ..
        } = &*self.engine.0;
        let checked = |check| {
            owner.tell(Command::Checked {
                node: self.node.clone(),
                session: self.id,
                check,
            })
        };
        let (task, report) = match message {
            ToServer::Hello { .. } => return Ok(()),
            ToServer::Checked { fault } => return checked(Check::Own(fault)).await,
            ToServer::Sample(sample) => {
                self.review_unstored().await?;
                let given = self.logs.lock().await;
                monitor.record(
                    &self.node,
                    sample.health,
                    sample
                        .tasks
                        .iter()
                        .copied()
                        .filter(|used| given.contains_key(&used.task)),
                );
                drop(given);
                let has_changed = ailments.update(&sample, &settings.health, now());
                return if has_changed {
                    checked(Check::Sampled(ailments.sentence())).await
                } else {
                    Ok(())
                };
            }
            ToServer::Output { task, chunks } => {
                ailments.last_output = Some(now());
                if let Some(log) = self.log_of(task).await {
                    let mut unstored = self.unstored.lock().await;
                    if unstored.contains_key(&task) || self.engine.is_disk_full() {
                        unstored.entry(task).or_default();
                        return Ok(());
                    }
                    drop(unstored);
                    log.append(task, self.node.clone(), chunks, max_log_bytes(settings))
                        .await?;
                    feeds.output_grew(task.job);
                }
                return Ok(());
            }
            ToServer::RemoteStart { task, start } => (task, TaskReport::RemoteStart(start)),
            ToServer::RemoteExit { task, exit } => (task, TaskReport::RemoteExit(exit)),
            ToServer::Swept { task, sweep } => {
                let Some(_) = self.log_of(task).await else {
                    return Ok(());
                };
                let Some(deadlock) = feeds.ranks.on_sweep(task, &self.node, sweep).await else {
                    return Ok(());
                };
                (task, TaskReport::Deadlocked(deadlock))
            }
            ToServer::Transferring { task, transfer } => {
                if self.logs.lock().await.contains_key(&task) {
                    feeds.set_transfer(task.job, transfer);
                }
                return Ok(());
            }
            ToServer::BuildChecked {
                request,
                is_current,
            } => {
                feeds
                    .build_checks
                    .take_answer(self.node.clone(), request, is_current);
                return Ok(());
            }
            ToServer::Quiet { task } => (task, TaskReport::Quiet),
            ToServer::Gone { task } => (task, TaskReport::Gone),
            ToServer::Ended {
                task,
                result,
                collected,
            } => {
                let Some(log) = self.log_of(task).await else {
                    return Ok(());
                };
                log.sync().await?;
                let ended = self.ended(task, result, collected).await?;
                if let Some(end) = self.unstored.lock().await.get_mut(&task) {
                    *end = Some(ended);
                    return Ok(());
                }
                (task, TaskReport::Ended(Box::new(ended)))
            }
        };
        owner
            .tell(Command::Report {
                node: self.node.clone(),
                session: self.id,
                task,
                report,
            })
            .await
    }

    /// Fails once the disk has room again, so that the worker connects anew and repeats its output. Until
    /// then, it lets those tasks end that should wait no longer, and has their node keep their folders.
    async fn review_unstored(&self) -> Result<()> {
        let mut unstored = self.unstored.lock().await;
        if unstored.is_empty() {
            return Ok(());
        } else if !self.engine.is_disk_full() {
            return Err(Error::DiskFull);
        }

        for (&task, end) in unstored.iter_mut().filter(|(_, end)| end.is_some()) {
            let Some(job) = self.engine.store.job(task.job).await? else {
                continue;
            };
            let Some(mut ended) = end.take_if(|_| !self.engine.may_wait_for_room(&job)) else {
                continue;
            };
            let collected = &mut ended.collected;
            collected.left_behind =
                Some("The server's disk had no room for all of its output and files.".into());
            // One of Slurm's nodes ends with its job.
            if task.phase == Phase::Run && job.allocation().is_none() {
                collected.is_kept = self
                    .engine
                    .feeds
                    .tell_node(&self.node, ToWorker::Keep { task })
                    .is_ok();
            }
            let report = TaskReport::Ended(Box::new(ended));
            self.engine
                .owner
                .tell(Command::Report {
                    node: self.node.clone(),
                    session: self.id,
                    task,
                    report,
                })
                .await?;
        }
        Ok(())
    }

    async fn ended(
        &self,
        task: TaskId,
        mut result: TaskResult,
        mut collected: Collected,
    ) -> Result<Ended> {
        let mut built = Vec::new();
        let mut build_failure = None;
        if task.phase == Phase::Build {
            built = self.engine.store.files_being_built(task.job).await?;
            let entries = self
                .engine
                .store
                .logs
                .read(task.job, 0, LOG_SLACK_BYTES)
                .await?
                .into_iter()
                .map(|(_, entry)| entry);
            let output: String = entries
                .filter(|entry| entry.attempt == task.attempt)
                .map(|entry| entry.chunk.text)
                .collect();
            collected.notes.extend(skep_diagnosis::build_note(&output));
            build_failure = skep_diagnosis::build_failure(
                &self.node,
                &result,
                self.engine.settings.build_time_limit_s.get(),
                &output,
            );
        }
        Ok(Ended {
            explained: self
                .engine
                .feeds
                .ranks
                .on_end(task, &self.node, std::mem::take(&mut result.watched))
                .await,
            result,
            built,
            collected,
            build_failure,
            peak_memory_mb: self.engine.monitor.peak_memory_mb(task.job, &self.node),
        })
    }
}
