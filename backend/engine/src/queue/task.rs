//! The one task that owns the queue.
//!
//! It takes all the commands that are waiting, applies them, schedules, and commits once. Only then
//! does it answer, message workers and wake viewers. If the commit fails it rebuilds the queue from
//! the database and drops every worker, which then repeats its reports.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use skep_model::{
    Dependency, FileOrigin, Job, JobFile, JobId, JobState, Machine, NodeName, TaskId, Timestamp,
    User, UserId, UserName,
};
use skep_protocol::rest::{Affected, SendSignal};
use skep_protocol::worker::ToWorker;
use skep_store::{Lease, Store};
use tokio::sync::{mpsc, oneshot};

use crate::clock_watch::ClockWatch;
use crate::feeds::Feeds;
use crate::queue::{
    Check, Fates, Files, News, People, Queue, SetupChange, Steering, Stored, Submission, TaskReport,
};
use crate::slurm::Ticket;
use crate::{Error, Result, Settings, now};

const BATCH: usize = 256;
/// Sleeping goes by a clock that nobody sets, so this bounds how late a jump of the other is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// Usage that is older counts for less than a thousandth.
const HALF_LIVES_KEPT: i64 = 10;

/// Tells one connection of a node from its others.
pub(crate) type SessionId = u64;

pub(crate) enum Command {
    /// The lease holds the contents of its files.
    Submit(Box<Submission>, Lease),
    Cancel {
        job: JobId,
        by: UserName,
    },
    Signal {
        job: JobId,
        by: UserName,
        request: SendSignal,
    },
    Note {
        job: JobId,
        note: String,
    },
    Steer {
        job: JobId,
        actor: User,
        steering: Steering,
    },
    Configure {
        change: Box<SetupChange>,
        force: bool,
    },
    /// Who is over their quota has changed.
    QuotasChanged,
    Enrolled(NodeName),
    OtherProtocol {
        node: NodeName,
        explanation: String,
    },
    Revoked(NodeName),
    Remove {
        node: NodeName,
        force: bool,
    },
    /// With no reason, resume.
    Drain {
        node: NodeName,
        by: UserName,
        reason: Option<String>,
    },
    Checked {
        node: NodeName,
        session: SessionId,
        check: Check,
    },
    People(People),
    /// Here, so that it cannot come between a job's submission and its commit.
    DeleteUser(User),
    Slurm(Vec<(Ticket, News)>),
    Connected {
        node: NodeName,
        /// Only for a one-job node.
        ticket: Option<Ticket>,
        session: SessionId,
        outbox: mpsc::Sender<ToWorker>,
        machine: Box<Machine>,
        kept: Vec<TaskId>,
        ailment: Option<String>,
    },
    Disconnected {
        node: NodeName,
        session: SessionId,
    },
    Report {
        node: NodeName,
        session: SessionId,
        task: TaskId,
        report: TaskReport,
    },
}

#[derive(Default)]
pub(crate) struct Done {
    /// The job that a submission made or found.
    pub job: Option<JobId>,
    /// That job, if this commit has changed it.
    pub committed: Option<Arc<Job>>,
    /// By a change to the setup.
    pub affected: Vec<Affected>,
}

type Answer = Result<Done>;
type Request = (Command, Option<oneshot::Sender<Answer>>);

#[derive(Clone)]
pub(crate) struct Handle(mpsc::Sender<Request>);

impl Handle {
    /// Returns once the command's effects are committed.
    pub async fn ask(&self, command: Command) -> Answer {
        let (reply, answer) = oneshot::channel();
        self.0
            .send((command, Some(reply)))
            .await
            .map_err(Error::internal)?;
        answer.await.map_err(Error::internal)?
    }

    pub async fn tell(&self, command: Command) -> Result<()> {
        self.0.send((command, None)).await.map_err(Error::internal)
    }

    pub async fn stopped(&self) {
        self.0.closed().await;
    }
}

pub(crate) struct Owner {
    store: Store,
    settings: Arc<Settings>,
    feeds: Arc<Feeds>,
    queue: Queue,
    sessions: HashMap<NodeName, (SessionId, mpsc::Sender<ToWorker>)>,
    /// Those who were found to exist since the last commit.
    known_users: Vec<UserId>,
    owes_slurm_a_call: bool,
    /// These last until the next commit, even if whoever asked has hung up.
    leases: Vec<Lease>,
}

/// Returns the copy of `list` that is in `lists`. Thousands of jobs may have the same files.
fn share(lists: &mut HashSet<Arc<[JobFile]>>, list: Vec<JobFile>) -> Arc<[JobFile]> {
    let shared = lists.get(&list[..]).cloned().unwrap_or_else(|| list.into());
    lists.insert(shared.clone());
    shared
}

async fn load(store: &Store, settings: &Arc<Settings>) -> skep_store::Result<Queue> {
    let mut jobs = Vec::new();
    let mut files_of = HashMap::<_, Files>::new();
    let mut lists = HashSet::new();
    for job in store.unfinished_jobs().await? {
        let whole = job.member.map_or(job.id, |member| member.array);
        if let Entry::Vacant(entry) = files_of.entry(whole) {
            let inputs = store.job_files_from(whole, FileOrigin::Input).await?;
            let built = store.job_files_from(whole, FileOrigin::Build).await?;
            entry.insert([inputs, built].map(|list| share(&mut lists, list)));
        }
        jobs.push((job, files_of[&whole].clone()));
    }
    let since = Timestamp::from_millis(
        now().millis() - HALF_LIVES_KEPT * 1000 * i64::from(settings.scheduler.half_life),
    );
    let stored = Stored {
        last_id: store.last_job_id().await?,
        jobs,
        nodes: store.nodes().await?,
        setup: store.setup().await?,
        charges: store.charges(since).await?,
    };
    Ok(Queue::restore(
        settings.clone(),
        stored,
        jiff::tz::TimeZone::system(),
        now(),
    ))
}

impl Owner {
    pub async fn spawn(
        store: Store,
        settings: Arc<Settings>,
        feeds: Arc<Feeds>,
    ) -> skep_store::Result<Handle> {
        let queue = load(&store, &settings).await?;
        let mut owner = Self {
            store,
            settings,
            feeds,
            queue,
            sessions: HashMap::new(),
            known_users: Vec::new(),
            owes_slurm_a_call: false,
            leases: Vec::new(),
        };
        owner.conclude().await?;
        let (handle, inbox) = mpsc::channel(BATCH);
        tokio::spawn(owner.run(inbox));
        Ok(Handle(handle))
    }

    async fn run(mut self, mut inbox: mpsc::Receiver<Request>) {
        let mut requests = Vec::new();
        let mut clock = ClockWatch::new();
        loop {
            let patience = self.queue.next_deadline().since(now()).min(LONGEST_SLEEP);
            if tokio::time::timeout(patience, inbox.recv_many(&mut requests, BATCH)).await == Ok(0)
            {
                return;
            }
            self.queue.set_time(now());
            if let Some(jump_ms) = clock.jump_ms() {
                tracing::warn!("The clock has jumped by {} s.", jump_ms / 1000);
                self.queue.on_clock_jump(jump_ms);
            }
            let mut answers = Vec::new();
            for (command, reply) in requests.drain(..) {
                answers.push((reply, self.apply(command).await));
            }
            self.known_users.clear();
            let committed = self.conclude().await.map_err(Error::from);
            self.leases.clear();
            for (reply, answer) in answers {
                let answer = match &committed {
                    Ok(jobs) => answer.map(|done| Done {
                        committed: done.job.and_then(|id| jobs.get(&id).cloned()),
                        ..done
                    }),
                    Err(Error::DiskFull) => Err(Error::DiskFull),
                    Err(_) => Err(Error::Internal),
                };
                // Whoever asked may have hung up.
                let _ = reply.map(|reply| reply.send(answer));
            }
            if committed.is_err() {
                self.recover().await;
            }
        }
    }

    async fn apply(&mut self, command: Command) -> Answer {
        match command {
            Command::Submit(submission, lease) => {
                self.leases.push(lease);
                return Ok(Done {
                    job: Some(self.submit(*submission).await?),
                    ..Done::default()
                });
            }
            Command::Configure { change, force } => {
                return Ok(Done {
                    affected: self.queue.on_configure(*change, force)?,
                    ..Done::default()
                });
            }
            Command::Steer {
                job,
                actor,
                steering,
            } => {
                let dependencies = if let Steering::Change(changes) = &steering {
                    changes.depends_on.as_deref()
                } else {
                    None
                };
                let fates = self.fates(dependencies.unwrap_or_default()).await?;
                self.queue.on_steer(job, &actor, steering, &fates)?;
            }
            Command::Signal { job, by, request } => self.queue.on_signal(job, &by, request)?,
            Command::Note { job, note } => self.queue.on_note(job, note),
            Command::Cancel { job, by } => self.queue.on_cancel(job, &by),
            Command::OtherProtocol { node, explanation } => {
                self.queue.on_other_protocol(&node, explanation)
            }
            Command::QuotasChanged => self
                .queue
                .on_over_quota(self.feeds.over_quota.borrow().clone()),
            Command::Enrolled(node) => self.queue.on_enrolled(node),
            Command::Revoked(node) => {
                self.sessions.remove(&node);
                self.queue.on_revoked(&node);
            }
            Command::Slurm(all) => all
                .into_iter()
                .for_each(|(ticket, news)| self.queue.on_news(ticket, news)),
            Command::Connected {
                node,
                ticket,
                session,
                outbox,
                machine,
                kept,
                ailment,
            } => {
                let is_wanted = match ticket {
                    Some(ticket) => self
                        .queue
                        .on_guest_connected(&node, ticket, *machine, &kept),
                    None => self.queue.on_connected(&node, *machine, ailment, &kept),
                };
                if is_wanted
                    && let Some((_, earlier)) = self.sessions.insert(node, (session, outbox))
                {
                    let _ = earlier.try_send(ToWorker::Replaced);
                }
            }
            Command::Disconnected { node, session } if self.is_current(&node, session) => {
                self.disconnect(&node)
            }
            Command::Report {
                node,
                session,
                task,
                report,
            } if self.is_current(&node, session) => {
                self.queue.on_report(&node, task, report);
            }
            Command::Checked {
                node,
                session,
                check,
            } if self.is_current(&node, session) => self.queue.on_checked(&node, check),
            Command::Drain { node, by, reason } => self.queue.on_drain(&node, &by, reason),
            Command::Remove { node, force } => {
                self.queue.on_remove(&node, force)?;
                self.sessions.remove(&node);
            }
            Command::People(people) => self.queue.on_people(people),
            Command::DeleteUser(user) => self.delete_user(user).await?,
            Command::Checked { .. } | Command::Disconnected { .. } | Command::Report { .. } => {}
        }
        Ok(Done::default())
    }

    async fn delete_user(&mut self, User { id, name, .. }: User) -> Result<()> {
        let refusal = match self.queue.has_uncommitted_job(id) {
            true => Some(skep_store::AccountRefusal::HasJobs),
            false => self.store.delete_account(id).await?,
        };
        crate::users::refused(refusal, &name)?;
        self.known_users.clear();
        self.feeds.access.send_replace(());
        let leaves = self
            .queue
            .group_names()
            .map(|group| (name.clone(), group.clone()))
            .collect();
        self.queue.on_people(People {
            leaves,
            shares: vec![(name, 1)],
            ..People::default()
        });
        Ok(())
    }

    async fn submit(&mut self, submission: Submission) -> Result<JobId> {
        if !self.known_users.contains(&submission.owner.id) {
            let gone = Error::Unauthenticated("The account was disabled or deleted meanwhile.");
            self.known_users
                .push(self.store.user(submission.owner.id).await?.ok_or(gone)?.id);
        }
        if let Some(idempotency) = &submission.idempotency {
            let owner = submission.owner.id;
            let key = &idempotency.key;
            let stored = self.store.job_with_idempotency_key(owner, key).await?;
            if let Some((job, request_hash)) =
                stored.or_else(|| self.queue.uncommitted_key(owner, key))
            {
                return if request_hash == idempotency.request_hash {
                    Ok(job)
                } else {
                    Err(Error::KeyReused)
                };
            }
        }
        let fates = self.fates(&submission.plan.depends_on).await?;
        self.queue.on_submit(submission, &fates)
    }

    async fn fates(&mut self, dependencies: &[Dependency]) -> Result<Fates> {
        let mut fates = Fates::new();
        for &Dependency { job: id, .. } in dependencies {
            // Only a member that has been made can tell its dependents of its end.
            self.queue.make_if_unmade(id)?;
            let fate = match self.queue.fate(id) {
                None => self
                    .store
                    .job(id)
                    .await?
                    .map(|job| (job.state, job.started_at.is_some())),
                known => known,
            };
            fates.insert(
                id,
                fate.ok_or_else(|| Error::invalid(format!("Job {id} has just been deleted.")))?,
            );
        }
        Ok(fates)
    }

    fn is_current(&self, node: &NodeName, session: SessionId) -> bool {
        self.sessions
            .get(node)
            .is_some_and(|(current, _)| *current == session)
    }

    fn disconnect(&mut self, node: &NodeName) {
        self.sessions.remove(node);
        self.queue.on_disconnected(node);
    }

    /// Returns the jobs that have changed.
    async fn conclude(&mut self) -> skep_store::Result<BTreeMap<JobId, Arc<Job>>> {
        self.queue.expire_nodes();
        let outlook = self.queue.dispatch();
        let effects = self.queue.take_effects();
        self.store.commit(&effects.batch).await?;
        for (node, message) in effects.messages {
            // A node that is away, or too far behind, is told everything when it connects again.
            if self
                .sessions
                .get(&node)
                .is_some_and(|(_, outbox)| outbox.try_send(message).is_err())
            {
                self.disconnect(&node);
            }
        }
        effects
            .dismissed
            .iter()
            .for_each(|node| drop(self.sessions.remove(node)));
        if !effects.batch.letters.is_empty() {
            self.feeds.mail.notify_one();
        }
        for (state, ended) in [JobState::Succeeded, JobState::Failed, JobState::Cancelled]
            .into_iter()
            .zip(&self.feeds.ended)
        {
            ended.fetch_add(
                effects
                    .batch
                    .jobs
                    .values()
                    .filter(|job| job.state == state && job.progress.is_none())
                    .count() as u64,
                Ordering::Relaxed,
            );
        }
        let [.., cancelled] = &self.feeds.ended;
        cancelled.fetch_add(effects.unmade_cancelled.into(), Ordering::Relaxed);
        let unplaced = effects
            .batch
            .jobs
            .values()
            .filter(|job| job.state != JobState::Running);
        for job in unplaced {
            self.feeds.ranks.forget(job.id, job.attempt);
            self.feeds.drawings.forget(job.id);
            self.feeds.set_transfer(job.id, None);
        }
        // It reads the outlook, so it is woken once there is a new one.
        self.owes_slurm_a_call |= effects.wakes_slurm;
        let wakes_slurm = outlook.is_some() && std::mem::take(&mut self.owes_slurm_a_call);
        // A member that has not been made changes with its array.
        let arrays = effects.batch.jobs.values().filter(|job| {
            job.progress
                .as_ref()
                .is_some_and(|progress| !progress.unmade.is_empty())
        });
        let unmade = self
            .feeds
            .watched_among(arrays.map(|array| array.member_ids()));
        self.feeds.publish(
            effects.batch.jobs.keys().copied().chain(unmade),
            outlook,
            self.queue.node_statuses(),
        );
        if wakes_slurm {
            self.feeds.slurm.notify_one();
        }
        Ok(effects.batch.jobs)
    }

    async fn recover(&mut self) {
        self.sessions.clear();
        self.queue = loop {
            // The pause keeps a lasting fault from becoming a busy loop.
            tokio::time::sleep(Duration::from_millis(500)).await;
            if let Ok(queue) = load(&self.store, &self.settings).await {
                break queue;
            }
        };
        self.queue
            .on_over_quota(self.feeds.over_quota.borrow().clone());
    }
}
