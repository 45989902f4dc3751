//! The one task that owns the queue.
//!
//! It takes all the commands that are waiting, applies them, schedules, and commits once. Only then does
//! it answer, send messages to workers and wake viewers. If the commit fails, it restores the queue from
//! the database and drops every worker, which then repeats its reports.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use skep_model::records::Idempotency;
use skep_model::{Dependency, Job, JobId, JobState, NodeName, User, UserId};
use skep_protocol::worker::ToWorker;
use skep_queue::{
    AwaitedState, AwaitedStates, ControlRequest, Effects, Queue, QueueSnapshot, Submission,
};
use skep_store::{AccountRefusal, Lease, Store};
use tokio::sync::mpsc;

use crate::mail::Outbox;
use crate::queue::clock_watch::ClockWatch;
use crate::queue::commands::{
    Command, Connection, Envelope, NodeCommand, QueueHandle, Reply, SessionEvent, SessionId,
};
use crate::queue::environments::missed_environment_end;
use crate::queue::feed::QueueFeed;
use crate::queue::restore::restore_queue;
use crate::running::RunningJobs;
use crate::settings::Settings;
use crate::support::now;
use crate::{Error, Result};

const MAX_COMMANDS_PER_COMMIT: usize = 256;
/// Sleeping goes by a clock that nobody sets, so this bounds how late a jump of the wall clock is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// This pause keeps a lasting fault of the database from becoming a busy loop.
const PAUSE_BEFORE_RESTORING: Duration = Duration::from_millis(500);

struct WorkerSession {
    id: SessionId,
    outbox: mpsc::Sender<ToWorker>,
}

pub(crate) struct QueueTask {
    store: Store,
    settings: Arc<Settings>,
    feed: Arc<QueueFeed>,
    running: Arc<RunningJobs>,
    outbox: Arc<Outbox>,
    queue: Queue,
    sessions: HashMap<NodeName, WorkerSession>,
    /// These users were found to exist since the last commit.
    known_users: Vec<UserId>,
    /// A restored queue is told of these again.
    users_over_quota: HashSet<UserId>,
    /// The task that talks to Slurm reads the snapshot, so it is woken only once there is a new one.
    has_news_for_slurm: bool,
    /// Unused environments are to be deleted after the next commit.
    drops_environments: bool,
    /// These last until the next commit, even if whoever submitted has hung up.
    leases: Vec<Lease>,
}

impl QueueTask {
    pub async fn spawn(
        store: Store,
        settings: Arc<Settings>,
        feed: Arc<QueueFeed>,
        running: Arc<RunningJobs>,
        outbox: Arc<Outbox>,
    ) -> skep_store::Result<QueueHandle> {
        let queue = restore_queue(&store, &settings).await?;
        let mut task = Self {
            store,
            settings,
            feed,
            running,
            outbox,
            queue,
            sessions: HashMap::new(),
            known_users: Vec::new(),
            users_over_quota: HashSet::new(),
            has_news_for_slurm: false,
            drops_environments: false,
            leases: Vec::new(),
        };
        task.commit().await?;

        let (handle, inbox) = mpsc::channel(MAX_COMMANDS_PER_COMMIT);
        tokio::spawn(task.run(inbox));
        Ok(QueueHandle(handle))
    }

    async fn run(mut self, mut inbox: mpsc::Receiver<Envelope>) {
        let mut clock = ClockWatch::new();
        loop {
            let mut envelopes = Vec::new();
            let sleep = self.queue.next_deadline().since(now()).min(LONGEST_SLEEP);
            let received = tokio::time::timeout(
                sleep,
                inbox.recv_many(&mut envelopes, MAX_COMMANDS_PER_COMMIT),
            );
            let is_closed = received.await == Ok(0);
            if is_closed {
                return;
            }

            self.queue.set_time(now());
            if let Some(jump_ms) = clock.jump_ms() {
                tracing::warn!("The clock has jumped by {} s.", jump_ms / 1000);
                self.queue.on_clock_jump(jump_ms);
            }
            self.handle(envelopes).await;
        }
    }

    async fn handle(&mut self, envelopes: Vec<Envelope>) {
        let mut answers = Vec::new();
        for Envelope { command, reply_to } in envelopes {
            let answer = self.apply(command).await;
            answers.extend(reply_to.map(|reply_to| (reply_to, answer)));
        }
        self.known_users.clear();
        let committed = self.commit().await.map_err(Error::from);
        self.leases.clear();
        if std::mem::take(&mut self.drops_environments)
            && let Err(error) = self.store.drop_unused_environments(now()).await
        {
            tracing::warn!("Cannot clear away unused environments: {error}");
        }

        for (reply_to, answer) in answers {
            let answer = match &committed {
                Ok(jobs) => answer.map(|reply| Reply {
                    job: reply.job_id.and_then(|id| jobs.get(&id).cloned()),
                    ..reply
                }),
                Err(Error::DiskFull) => Err(Error::DiskFull),
                Err(_) => Err(Error::Internal),
            };
            // Whoever asked may have hung up.
            let _ = reply_to.send(answer);
        }
        if committed.is_err() {
            self.restore().await;
        }
    }

    async fn apply(&mut self, command: Command) -> Result<Reply> {
        let mut reply = Reply::default();
        match command {
            Command::Submit(submission, lease) => {
                self.leases.push(lease);
                reply.job_id = Some(self.submit(*submission).await?);
            }
            Command::Cancel { job, by } => self.queue.on_cancel(job, &by),
            Command::Signal { job, by, request } => self.queue.on_signal(job, &by, request)?,
            Command::Extend { job, by, extra_s } => self.queue.on_extend(job, &by, extra_s)?,
            Command::Requeue { job, by } => self.queue.on_requeue(job, &by)?,
            Command::Note { job, note } => self.queue.on_note(job, note),
            Command::Control { job, by, request } => {
                let dependencies = match &request {
                    ControlRequest::Change(changes) => {
                        changes.depends_on.as_deref().unwrap_or_default()
                    }
                    _ => &[],
                };
                let awaited = self.awaited_states(dependencies).await?;
                self.queue.on_control(job, &by, request, &awaited)?;
            }
            Command::Configure { change, force } => {
                reply.affected = self.queue.on_configure(*change, force)?;
            }
            Command::ChangeUsers(changes) => self.queue.on_users_changed(changes),
            Command::DeleteUser(user) => self.delete_user(user).await?,
            Command::DropUnusedEnvironments => self.drops_environments = true,
            Command::UsersOverQuota(users) => {
                self.users_over_quota.clone_from(&users);
                self.queue.on_users_over_quota(users);
            }
            Command::Slurm(statuses) => {
                for (allocation, status) in statuses {
                    self.queue.on_slurm_status(allocation, status);
                }
            }
            Command::Node(node, command) => self.apply_to_node(node, command)?,
        }
        Ok(reply)
    }

    fn apply_to_node(&mut self, node: NodeName, command: NodeCommand) -> Result<()> {
        match command {
            NodeCommand::Joined => self.queue.on_joined(node),
            NodeCommand::Revoked => {
                self.sessions.remove(&node);
                self.queue.on_revoked(&node);
            }
            NodeCommand::Remove { force } => {
                self.queue.on_remove(&node, force)?;
                self.sessions.remove(&node);
            }
            NodeCommand::Drain { by, reason } => self.queue.on_drain(&node, &by, reason),
            NodeCommand::OtherProtocol { explanation } => {
                self.queue.on_other_protocol(&node, explanation);
            }
            NodeCommand::Connected(connection) => self.connect(node, *connection),
            NodeCommand::FromSession(session, event) => {
                let is_current = self
                    .sessions
                    .get(&node)
                    .is_some_and(|current| current.id == session);
                match event {
                    _ if !is_current => {}
                    SessionEvent::Report(task, report) => self.queue.on_report(&node, task, report),
                    SessionEvent::Checked(result) => self.queue.on_checked(&node, result),
                    SessionEvent::Disconnected => self.disconnect(&node),
                }
            }
        }
        Ok(())
    }

    /// A worker that is not wanted loses its outbox, which closes its connection.
    fn connect(&mut self, node: NodeName, connection: Connection) {
        let Connection {
            session,
            outbox,
            allocation,
            machine,
            kept_tasks,
            health_alert,
        } = connection;
        let is_wanted = match allocation {
            Some(allocation) => {
                self.queue
                    .on_slurm_worker_connected(&node, allocation, machine, &kept_tasks)
            }
            None => self
                .queue
                .on_connected(&node, machine, health_alert, &kept_tasks),
        };
        if is_wanted
            && let Some(earlier) = self.sessions.insert(
                node,
                WorkerSession {
                    id: session,
                    outbox,
                },
            )
        {
            let _ = earlier.outbox.try_send(ToWorker::Replaced);
        }
    }

    fn disconnect(&mut self, node: &NodeName) {
        self.sessions.remove(node);
        self.queue.on_disconnected(node);
    }

    async fn delete_user(&mut self, user: User) -> Result<()> {
        let refusal = if self.queue.has_uncommitted_job(user.id) {
            Some(AccountRefusal::HasJobs)
        } else {
            self.store.delete_account(user.id).await?
        };
        if let Some(refusal) = refusal {
            return Err(Error::account_refused(refusal, &user.name));
        }
        self.known_users.clear();
        self.queue.on_user_deleted(user.name);
        Ok(())
    }

    async fn submit(&mut self, submission: Submission) -> Result<JobId> {
        let owner = submission.owner.id;
        if submission.plan.grading.is_some() {
            // A hand-in is graded even if its author has been disabled since.
            let account = self.store.account(submission.owner.name.as_str()).await?;
            if account.is_none_or(|account| account.user.id != owner) {
                return Err(Error::Unauthenticated("The account was deleted meanwhile."));
            }
        } else if !self.known_users.contains(&owner) {
            if self.store.user(owner).await?.is_none() {
                return Err(Error::Unauthenticated(
                    "The account was disabled or deleted meanwhile.",
                ));
            }
            self.known_users.push(owner);
        }

        if let Some(Idempotency { key, request_hash }) = &submission.idempotency {
            let stored = self.store.job_with_idempotency_key(owner, key).await?;
            match stored.or_else(|| self.queue.uncommitted_job_with_key(owner, key)) {
                Some((job, earlier_hash)) if earlier_hash == *request_hash => return Ok(job),
                Some(_) => return Err(Error::KeyReused),
                None => {}
            }
        }

        let awaited = self.awaited_states(&submission.plan.depends_on).await?;
        let missed_end = missed_environment_end(&self.store, &self.queue, &submission.plan).await?;
        let id = self.queue.on_submit(submission, &awaited)?;
        if let Some((builder, end)) = missed_end {
            self.queue.on_environment_end(builder, &end);
        }
        Ok(id)
    }

    async fn awaited_states(&mut self, dependencies: &[Dependency]) -> Result<AwaitedStates> {
        let mut states = AwaitedStates::new();
        for &Dependency { job: id, .. } in dependencies {
            // Only a member that has been made can tell its dependents of its end.
            self.queue.make_if_unmade(id)?;
            let state = match self.queue.awaited_state(id) {
                Some(state) => state,
                None => {
                    let job = self.store.job(id).await?;
                    AwaitedState::from(&job.ok_or_else(|| {
                        Error::invalid(format!("Job {id} has just been deleted."))
                    })?)
                }
            };
            states.insert(id, state);
        }
        Ok(states)
    }

    /// Schedules, commits, and then carries out the other effects. Returns the jobs that have changed.
    async fn commit(&mut self) -> skep_store::Result<BTreeMap<JobId, Arc<Job>>> {
        self.queue.expire_nodes();
        let snapshot = self.queue.dispatch();
        let mut effects = self.queue.take_effects();
        self.store.commit(&effects.changes).await?;

        for (node, message) in effects.messages.drain(..) {
            // A node that is away, or too far behind, is told everything when it connects again.
            if self
                .sessions
                .get(&node)
                .is_some_and(|session| session.outbox.try_send(message).is_err())
            {
                self.disconnect(&node);
            }
        }
        for node in &effects.dismissed_nodes {
            self.sessions.remove(node);
        }
        if !effects.changes.mail.is_empty() {
            self.outbox.has_new_mail.notify_one();
        }
        self.publish(&effects, snapshot);
        Ok(effects.changes.jobs)
    }

    fn publish(&mut self, effects: &Effects, snapshot: Option<QueueSnapshot>) {
        let jobs = &effects.changes.jobs;
        for job in jobs.values().filter(|job| job.state != JobState::Running) {
            self.running.forget_run(job.id, job.attempt);
            self.running.set_transfer(job.id, None);
        }
        self.feed.count_ended(effects);
        self.feed.publish_nodes(self.queue.node_statuses());
        self.has_news_for_slurm |= effects.wakes_slurm;

        let earlier = snapshot.map(|snapshot| self.feed.publish_snapshot(snapshot.into()));
        let watchers = &self.running.watchers;
        let watched = watchers.watched_jobs();
        let mut changed: Vec<JobId> = jobs.keys().copied().collect();
        // A member that has not been made changes with its group.
        for group in jobs.values().filter(|job| {
            job.progress
                .as_ref()
                .is_some_and(|progress| !progress.unmade.is_empty())
        }) {
            let members = group.member_ids();
            changed.extend(watched.iter().filter(|id| members.contains(id)));
        }

        // Somebody may have left a group, and with it lost their right to watch a shared job.
        if effects.changes.setup.is_some() {
            changed.extend(&watched);
            watchers.lists_changed();
        }
        if let Some(earlier) = earlier {
            let present = self.feed.snapshot();
            changed.extend(
                watched
                    .iter()
                    .filter(|&&id| earlier.waiting(id) != present.waiting(id)),
            );
            if !present.has_same_waits_as(&earlier) {
                watchers.lists_changed();
            }
            if std::mem::take(&mut self.has_news_for_slurm) {
                self.feed.slurm_changes.notify_one();
            }
        }
        watchers.jobs_changed(changed);
    }

    async fn restore(&mut self) {
        self.sessions.clear();
        self.queue = loop {
            tokio::time::sleep(PAUSE_BEFORE_RESTORING).await;
            if let Ok(queue) = restore_queue(&self.store, &self.settings).await {
                break queue;
            }
        };
        self.queue
            .on_users_over_quota(self.users_over_quota.clone());
    }
}
