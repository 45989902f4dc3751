//! One worker's connection. Output and health go straight to the log and the monitor. Only what can change
//! a job goes to the queue.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use skep_model::{Chunk, NodeName, Phase, Resources, TaskId, TaskResult};
use skep_protocol::worker::{Collected, HEARTBEAT_S, SILENCE_S, Sample, ToServer, ToWorker};
use skep_queue::{CheckResult, ENVIRONMENT_BUILD_TIME_S, TaskOutcome, TaskReport};
use skep_store::{LogWriter, Store};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{interval, timeout};

use crate::cluster::monitor::Monitor;
use crate::content::quota::Quotas;
use crate::queue::commands::{
    Command, Connection, NodeCommand, QueueHandle, SessionEvent, SessionId,
};
use crate::running::RunningJobs;
use crate::running::build_warnings::build_warnings;
use crate::settings::{LOG_SLACK_BYTES, Settings};
use crate::support::now;
use crate::workers::admission::NodeLogin;
use crate::workers::environment_results::judge_environment;
use crate::workers::health_alerts::HealthAlerts;
use crate::workers::links::NodeLinks;
use crate::workers::shell_tasks::ShellTasks;
use crate::{Error, Result};

/// A worker tries its sandbox before it says hello, which can take a while.
const HELLO_TIMEOUT: Duration = Duration::from_secs(90);
const OUTBOX_SIZE: usize = 8192;
const MAX_NODE_CORES: u32 = 1 << 16;
const MAX_NODE_MEMORY_MB: u64 = 1 << 32;

pub struct WorkerSessions {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) queue: QueueHandle,
    pub(crate) running: Arc<RunningJobs>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) links: Arc<NodeLinks>,
    pub(crate) shells: Arc<ShellTasks>,
    pub(crate) next_id: AtomicU64,
}

struct Session<'a> {
    server: &'a WorkerSessions,
    node: NodeName,
    id: SessionId,
    outbox: mpsc::WeakSender<ToWorker>,
    /// The tasks that this connection has been given. It may write the logs of no others.
    logs: Mutex<HashMap<TaskId, LogWriter>>,
    /// The tasks whose output could not be stored for lack of room. A task that has ended has its
    /// outcome here. Their nodes still have the output, and send it again on the next connection.
    unstored: Mutex<HashMap<TaskId, Option<TaskOutcome>>>,
}

impl WorkerSessions {
    /// Returns when the connection is to be closed.
    pub async fn serve(
        &self,
        login: NodeLogin,
        incoming: impl Stream<Item = ToServer>,
        outgoing: impl Sink<ToWorker>,
    ) {
        let node = login.name;
        let mut incoming = pin!(incoming);
        let Ok(Some(ToServer::Hello {
            machine,
            tasks,
            sample,
        })) = timeout(HELLO_TIMEOUT, incoming.next()).await
        else {
            return;
        };
        let Resources {
            cores, memory_mb, ..
        } = machine.resources;
        if !(1..=MAX_NODE_CORES).contains(&cores) || memory_mb > MAX_NODE_MEMORY_MB {
            return tracing::warn!("Node {node} reports an impossible size.");
        }

        let (outbox, orders) = mpsc::channel(OUTBOX_SIZE);
        let session = Session {
            server: self,
            node: node.clone(),
            id: self.next_id.fetch_add(1, Ordering::Relaxed),
            outbox: outbox.downgrade(),
            logs: Mutex::default(),
            unstored: Mutex::default(),
        };
        let _link = self.links.add(node.clone(), outbox.downgrade());
        let (kept_shells, tasks): (Vec<_>, Vec<_>) =
            tasks.into_iter().partition(|task| task.shell().is_some());
        self.monitor.record(&node, &sample, []);
        let mut alerts = HealthAlerts::default();
        alerts.update(&sample, &self.settings.health, now());

        let connection = Connection {
            session: session.id,
            outbox,
            allocation: login.allocation,
            machine: *machine,
            kept_tasks: tasks,
            health_alert: alerts.message(),
        };
        let connected = self.queue.ask(Command::Node(
            node.clone(),
            NodeCommand::Connected(connection.into()),
        ));
        if connected.await.is_ok() && self.shells.on_connected(&node, &kept_shells).await.is_ok() {
            tracing::info!("Node {node} has connected.");
            // An error was logged where it arose, and the worker repeats itself when it is back.
            let _ = tokio::select! {
                result = session.receive(incoming, alerts) => result,
                result = session.send(orders, outgoing) => result,
            };
            tracing::info!("Node {node} has disconnected.");
        }
        let _ = session.tell_queue(SessionEvent::Disconnected).await;
    }
}

impl Session<'_> {
    async fn tell_queue(&self, event: SessionEvent) -> Result<()> {
        let command = NodeCommand::FromSession(self.id, event);
        self.server
            .queue
            .tell(Command::Node(self.node.clone(), command))
            .await
    }

    async fn report(&self, task: TaskId, report: TaskReport) -> Result<()> {
        self.tell_queue(SessionEvent::Report(task, report)).await
    }

    async fn log_of(&self, task: TaskId) -> Option<LogWriter> {
        self.logs.lock().await.get(&task).cloned()
    }

    async fn send(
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
            self.before_sending(&mut order).await?;
            if outgoing.send(order).await.is_err() {
                return Ok(());
            }
        }
    }

    async fn before_sending(&self, order: &mut ToWorker) -> Result<()> {
        match order {
            // A shell has no log, and its number is not that of a job.
            ToWorker::Start { task, .. } if task.id.shell().is_some() => {}
            ToWorker::Start { task, spool_offset } => {
                let log = self.server.store.logs.writer(task.id.job);
                *spool_offset = log.spool_offset(task.id, self.node.clone()).await?;
                self.logs.lock().await.insert(task.id, log);
                self.server
                    .running
                    .ranks
                    .expect(task, &self.node, self.outbox.clone());
            }
            ToWorker::Forget { task } | ToWorker::Abandon { task } => {
                self.logs.lock().await.remove(task);
                self.unstored.lock().await.remove(task);
                // The queue's task may have forgotten the run before this session had handled its start.
                if task.phase == Phase::Run {
                    self.server.running.forget_run(task.job, task.attempt);
                }
            }
            _ => {}
        }
        Ok(())
    }

    async fn receive(
        &self,
        mut incoming: impl Stream<Item = ToServer> + Unpin,
        mut alerts: HealthAlerts,
    ) -> Result<()> {
        while let Ok(Some(message)) = timeout(Duration::from_secs(SILENCE_S), incoming.next()).await
        {
            self.on_message(message, &mut alerts).await?;
        }
        Ok(())
    }

    async fn on_message(&self, message: ToServer, alerts: &mut HealthAlerts) -> Result<()> {
        let WorkerSessions { running, links, .. } = self.server;
        match message {
            ToServer::Hello { .. } => {}
            ToServer::Checked { fault } => {
                self.tell_queue(SessionEvent::Checked(CheckResult::FromWorker(fault)))
                    .await?;
            }
            ToServer::Sample(sample) => self.on_sample(&sample, alerts).await?,
            ToServer::Output { task, chunks } => {
                alerts.last_output_at = Some(now());
                self.on_output(task, chunks).await?;
            }
            ToServer::Swept { task, sweep } => {
                if self.log_of(task).await.is_some()
                    && let Some(deadlock) = running.ranks.on_report(task, &self.node, sweep).await
                {
                    self.report(task, TaskReport::Deadlocked(deadlock)).await?;
                }
            }
            ToServer::Transferring { task, transfer } => {
                if self.log_of(task).await.is_some() {
                    running.set_transfer(task.job, transfer);
                }
            }
            ToServer::AwaitsInput { task, is_waiting } => {
                if self.log_of(task).await.is_some() {
                    running.input_waits.record(task.job, is_waiting);
                    if is_waiting {
                        running.ranks.note_wait_for_input(task.job);
                    }
                    running.watchers.jobs_changed([task.job]);
                }
            }
            ToServer::StreamRefused { request } => {
                links.streams.answer(self.node.clone(), request, None);
            }
            ToServer::BuildChecked {
                request,
                is_current,
            } => {
                links
                    .build_checks
                    .answer(self.node.clone(), request, is_current);
            }
            ToServer::RemoteStart { task, start } => {
                self.report(task, TaskReport::RemoteStart(start)).await?;
            }
            ToServer::RemoteExit { task, exit } => {
                self.report(task, TaskReport::RemoteExit(exit)).await?;
            }
            ToServer::Quiet { task } => self.report(task, TaskReport::Quiet).await?,
            ToServer::Gone { task } => self.report(task, TaskReport::Gone).await?,
            ToServer::Ended { task, result, .. } if task.shell().is_some() => {
                self.server
                    .shells
                    .on_ended(&self.node, task, result)
                    .await?;
            }
            ToServer::Ended {
                task,
                result,
                collected,
            } => self.on_ended(task, result, *collected).await?,
        }
        Ok(())
    }

    async fn on_sample(&self, sample: &Sample, alerts: &mut HealthAlerts) -> Result<()> {
        self.review_unstored().await?;

        let logs = self.logs.lock().await;
        let own_tasks = sample
            .tasks
            .iter()
            .filter(|used| logs.contains_key(&used.task))
            .cloned();
        self.server.monitor.record(&self.node, sample, own_tasks);
        drop(logs);

        if alerts.update(sample, &self.server.settings.health, now()) {
            self.tell_queue(SessionEvent::Checked(CheckResult::FromSamples(
                alerts.message(),
            )))
            .await?;
        }
        Ok(())
    }

    async fn on_output(&self, task: TaskId, chunks: Vec<(u64, Chunk)>) -> Result<()> {
        let Some(log) = self.log_of(task).await else {
            return Ok(());
        };
        // Once some output is missing, later output must not be stored either, or the log would have a gap.
        let mut unstored = self.unstored.lock().await;
        if unstored.contains_key(&task) || self.server.quotas.is_disk_full() {
            unstored.entry(task).or_default();
            return Ok(());
        }
        drop(unstored);

        log.append(
            task,
            self.node.clone(),
            chunks,
            self.server.settings.max_log_bytes(),
        )
        .await?;
        self.server.running.watchers.output_grew(task.job);
        Ok(())
    }

    async fn on_ended(&self, task: TaskId, result: TaskResult, collected: Collected) -> Result<()> {
        let Some(log) = self.log_of(task).await else {
            return Ok(());
        };
        log.sync().await?;

        let mut ended = TaskOutcome {
            collected,
            ..result.into()
        };
        if task.phase == Phase::Build {
            self.judge_build(task, &mut ended).await?;
        }
        let records = std::mem::take(&mut ended.result.watched);
        // A log that cannot be read costs only those findings.
        let stored_warnings = async {
            build_warnings(&self.server.store, task.job)
                .await
                .unwrap_or_default()
        };
        ended.explained = self
            .server
            .running
            .ranks
            .on_end(
                task,
                &self.node,
                records,
                &ended.result.build_warnings,
                stored_warnings,
            )
            .await;
        ended.peak_memory_mb = self.server.monitor.peak_memory_mb(task.job, &self.node);
        ended.gpu_loads = self.server.monitor.gpu_loads(task.job, &self.node);

        if let Some(held_back) = self.unstored.lock().await.get_mut(&task) {
            *held_back = Some(ended);
            return Ok(());
        }
        self.report(task, TaskReport::Ended(ended.into())).await
    }

    /// Adds the files that a build made, and what its log says about it.
    async fn judge_build(&self, task: TaskId, ended: &mut TaskOutcome) -> Result<()> {
        let WorkerSessions {
            store, settings, ..
        } = self.server;
        ended.built = store.files_being_built(task.job).await?;

        if store.environment_built_by(task.job).await?.is_some() {
            let time_limit_s = settings
                .build_time_limit_s
                .get()
                .max(ENVIRONMENT_BUILD_TIME_S);
            ended.build_failure =
                skep_diagnosis::build_failure(&self.node, &ended.result, time_limit_s, "");
            return judge_environment(&store.blobs, ended).await;
        }

        let entries = store.logs.read(task.job, 0, LOG_SLACK_BYTES).await?;
        let of_this_attempt = entries
            .into_iter()
            .filter(|(_, entry)| entry.attempt == task.attempt);
        let output: String = of_this_attempt.map(|(_, entry)| entry.chunk.text).collect();
        ended
            .collected
            .notes
            .extend(skep_diagnosis::build_note(&output));
        ended.build_failure = skep_diagnosis::build_failure(
            &self.node,
            &ended.result,
            settings.build_time_limit_s.get(),
            &output,
        );
        Ok(())
    }

    /// Looks again at the tasks whose output could not be stored.
    ///
    /// If there is room now, this returns an error on purpose. That closes the connection, and the worker
    /// repeats its output on the next one.
    /// Otherwise it lets those tasks end that should wait no longer, and has their node keep their folders.
    async fn review_unstored(&self) -> Result<()> {
        let WorkerSessions {
            store,
            quotas,
            links,
            ..
        } = self.server;
        let mut unstored = self.unstored.lock().await;
        if unstored.is_empty() {
            return Ok(());
        }
        if !quotas.is_disk_full() {
            return Err(Error::DiskFull);
        }

        for (&task, held_back) in unstored.iter_mut() {
            if held_back.is_some()
                && let Some(job) = store.job(task.job).await?
                && !quotas.may_wait_for_room(&job)
                && let Some(mut ended) = held_back.take()
            {
                ended.collected.left_behind =
                    Some("The server's disk had no room for all of its output and files.".into());
                // One of Slurm's nodes ends with its job, and so can keep nothing.
                if task.phase == Phase::Run && job.allocation().is_none() {
                    ended.collected.is_kept =
                        links.tell(&self.node, ToWorker::Keep { task }).is_ok();
                }
                self.report(task, TaskReport::Ended(ended.into())).await?;
            }
        }
        Ok(())
    }
}
