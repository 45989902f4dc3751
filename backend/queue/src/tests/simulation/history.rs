//! One random history, and what must hold throughout it.

mod cards;
mod environments;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use skep_model::records::{NodeChange, NodeRecord};
use skep_model::{
    Cause, EnvironmentTools, Event, InPlace, Job, JobId, JobSpec, JobState, Machine, Mount,
    NodeName, Phase, Setup, TaskId, Timestamp,
};
use skep_protocol::worker::ToServer;

use super::worker::{Connection, RESULT, Worker, result_of};
use crate::jobs::reports::{TaskOutcome, TaskReport};
use crate::settings::QueueSettings;
use crate::tables::jobs::ActiveJob;
use crate::tests::{machine, settings, submit_adjusted};
use crate::{Queue, StoredState};

const CORES: u32 = 2;
/// This node cannot run jobs that work in place.
const WITHOUT_HOMES: &str = "c";

/// What has been committed.
#[derive(Default)]
struct Database {
    last_id: i64,
    jobs: BTreeMap<JobId, Arc<Job>>,

    machines: BTreeMap<NodeName, Machine>,
    kinds_of_event: BTreeSet<&'static str>,
}

pub(super) struct History {
    seed: u64,
    random: Rng,
    now: Timestamp,
    settings: QueueSettings,
    queue: Queue,
    database: Database,
    workers: Vec<Worker>,
    /// The submissions whose answers wait for the next commit.
    unanswered_submissions: Vec<JobId>,
    unanswered_cancellations: Vec<JobId>,
    acknowledged: BTreeSet<JobId>,
    cancelled: BTreeSet<JobId>,
    started: BTreeSet<(TaskId, NodeName)>,
    /// No node has been given up, or has lost power.
    is_harmless: bool,
}

fn restore(
    settings: &QueueSettings,
    database: &Database,
    workers: &[Worker],
    now: Timestamp,
) -> Queue {
    let node = |Worker { name, .. }: &Worker| {
        let machine = database.machines.get(name).cloned();
        NodeRecord {
            name: name.clone(),
            revoked: false,
            machine,
            drain_reason: None,
        }
    };
    let unfinished = database.jobs.values().filter(|job| !job.state.is_final());
    let stored = StoredState {
        last_id: JobId(database.last_id),
        jobs: unfinished
            .map(|job| (job.clone(), Default::default()))
            .collect(),
        nodes: workers.iter().map(node).collect(),
        setup: Setup::default(),
        charges: Vec::new(),
    };
    Queue::restore(settings.clone(), stored, now)
}

impl History {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mounts = random
            .bool()
            .then(|| Mount {
                private: false,
                path: "/scratch".into(),
                writable: true,
            })
            .into_iter()
            .collect();
        let settings = settings(mounts);
        let database = Database::default();
        let worker = |name: &str| Worker {
            name: name.parse().unwrap(),
            boots: 0,
            tasks: BTreeMap::new(),
            connection: None,
        };
        let workers = Vec::from(["a", "b", "c"].map(worker));
        let now = Timestamp::from_millis(0);
        let mut history = Self {
            queue: restore(&settings, &database, &workers, now),
            seed,
            random,
            now,
            settings,
            database,
            workers,
            unanswered_submissions: Vec::new(),
            unanswered_cancellations: Vec::new(),
            acknowledged: BTreeSet::new(),
            cancelled: BTreeSet::new(),
            started: BTreeSet::new(),
            is_harmless: true,
        };
        (0..3).for_each(|at| history.connect(at));
        history.commit();
        history
    }

    pub fn step(&mut self) {
        let at = self.random.usize(..self.workers.len());
        match self.random.u32(..100) {
            0 => self.submit_environment(),
            1..6 => self.submit(),
            6 => self.cancel(),
            7..10 => self.disconnect(at),
            10..20 => self.connect(at),
            20 => {
                self.disconnect(at);
                self.is_harmless = false;
                self.workers[at].lose_power(|| self.random.bool());
            }
            21..23 => self.kill_server(),
            23..26 => {
                let seconds = self.random.u32(1..250);
                self.pass_time(seconds);
            }
            26..40 => self.advance(at),
            40..68 => self.deliver_down(at),
            68..70 => self.extend(),
            70..72 => self.requeue(),
            _ => self.deliver_up(at),
        }
        // Several commands may share a commit, and the server may die before it.
        if self.random.u32(..4) > 0 {
            self.commit();
        }
    }

    fn submit(&mut self) {
        let builder = if self.random.bool() {
            self.latest_builder()
        } else {
            None
        };
        // The node with the cards may be the one that takes no environments.
        let gpus = if builder.is_none() {
            self.any_gpu_request()
        } else {
            None
        };
        let spec = JobSpec {
            ranks: Some(self.random.u32(1..=5)),
            command: Some("true".into()),
            build: (self.random.u32(..3) == 0).then(|| "make".into()),
            array: (self.random.u32(..6) == 0).then(|| "1-5".into()),
            requeue: Some(self.random.bool()),
            gpus,
            ..JobSpec::default()
        };
        let in_place = (self.random.u32(..4) == 0).then(|| InPlace {
            folder: "/home/ada".into(),
            builds_on_copy: false,
        });

        let id = submit_adjusted(&mut self.queue, 1, spec, |plan| {
            if let Some(builder) = builder {
                environments::wait_for(plan, builder);
            }
            plan.needs.homes = in_place.is_some();
            plan.in_place = in_place;
        });
        assert!(
            !self.database.jobs.contains_key(&id),
            "seed {}: id {id} is used twice",
            self.seed
        );
        if let Some(builder) = builder {
            self.catch_up_with(builder);
        }
        self.unanswered_submissions.push(id);
    }

    fn cancel(&mut self) {
        let Some(id) = self.random.choice(self.queue.jobs.ids()) else {
            return;
        };
        // Some cancellations are for an array's last member, which may not have been made.
        let members = self.queue.jobs[id].job().member_ids();
        let id = if !members.is_empty() && self.random.bool() {
            JobId(members.end.0 - 1)
        } else {
            id
        };
        self.queue.on_cancel(id, &"ada".parse().unwrap());
        self.unanswered_cancellations.push(id);
    }

    fn pass_time(&mut self, seconds: u32) {
        self.now = self.now.plus_seconds(seconds);
        self.queue.set_time(self.now);
        self.is_harmless &= self
            .workers
            .iter()
            .all(|worker| worker.connection.is_some());
    }

    fn connect(&mut self, at: usize) {
        let cards = self.any_cards();
        let worker = &mut self.workers[at];
        if worker.connection.is_some() {
            return;
        }
        let machine = Machine {
            boot_id: format!("{}{}", worker.name, worker.boots),
            reaches_homes: worker.name.as_str() != WITHOUT_HOMES,
            environments: (worker.name.as_str() != environments::WITHOUT_ENVIRONMENTS).then(|| {
                EnvironmentTools {
                    builds_with_pip: true,
                    ..EnvironmentTools::default()
                }
            }),
            cards,
            ..machine(CORES)
        };
        // A session's orders begin with the commit of its hello.
        worker.connection = Some(Connection::default());
        let kept: Vec<_> = worker.tasks.keys().copied().collect();
        assert!(self.queue.on_connected(&worker.name, machine, None, &kept));
    }

    fn disconnect(&mut self, at: usize) {
        if self.workers[at].connection.take().is_some() {
            self.queue.on_disconnected(&self.workers[at].name);
        }
    }

    fn kill_server(&mut self) {
        self.workers
            .iter_mut()
            .for_each(|worker| worker.connection = None);
        self.unanswered_submissions.clear();
        self.unanswered_cancellations.clear();
        self.now = self.now.plus_seconds(self.random.u32(..1000));
        self.queue = restore(&self.settings, &self.database, &self.workers, self.now);
    }

    fn advance(&mut self, at: usize) {
        self.workers[at]
            .tasks
            .values_mut()
            .for_each(|kept| kept.advance());
        self.workers[at].relay();
    }

    fn deliver_down(&mut self, at: usize) {
        let worker = &mut self.workers[at];
        let Some(order) = worker
            .connection
            .as_mut()
            .and_then(|connection| connection.down.pop_front())
        else {
            return;
        };
        let repeat = (self.random.u32(..8) == 0).then(|| order.clone());
        let started: Vec<_> = repeat
            .into_iter()
            .chain([order])
            .filter_map(|order| worker.obey(order))
            .collect();
        worker.relay();
        for task in started {
            self.check_start(task, at);
        }
    }

    fn deliver_up(&mut self, at: usize) {
        let worker = &mut self.workers[at];
        let Some(up) = worker
            .connection
            .as_mut()
            .map(|connection| &mut connection.up)
        else {
            return;
        };
        let Some(message) = up.pop_front() else {
            return;
        };
        up.extend((self.random.u32(..8) == 0).then(|| message.clone()));
        let (task, report) = match message {
            ToServer::RemoteStart { task, start } => (task, TaskReport::RemoteStart(start)),
            ToServer::RemoteExit { task, exit } => (task, TaskReport::RemoteExit(exit)),
            ToServer::Quiet { task } => (task, TaskReport::Quiet),
            ToServer::Gone { task } => (task, TaskReport::Gone),
            ToServer::Ended {
                task,
                result,
                collected,
            } => {
                let build_failure = skep_diagnosis::build_failure(&worker.name, &result, 1, "");
                let builds_environment = self.database.jobs[&task.job]
                    .plan
                    .builds_environment
                    .is_some();
                let environment = builds_environment.then(|| environments::packed_by(task.job));
                (
                    task,
                    TaskReport::Ended(
                        TaskOutcome {
                            collected: *collected,
                            build_failure,
                            environment,
                            ..result.into()
                        }
                        .into(),
                    ),
                )
            }
            other => unreachable!("{other:?}"),
        };
        self.queue.on_report(&worker.name, task, report);
    }

    /// Ends a round of commands as the engine does, and checks what is committed.
    fn commit(&mut self) {
        self.queue.expire_nodes();
        self.queue.dispatch();
        let effects = self.queue.take_effects();
        let seed = self.seed;
        for skep_model::records::JobEvent { job: id, event, .. } in &effects.changes.events {
            let has_ended = self
                .database
                .jobs
                .get(id)
                .is_some_and(|job| job.state.is_final());
            assert!(
                !has_ended,
                "seed {seed}: job {id} has ended, and then: {event:?}"
            );
            let is_start = matches!(event, Event::Started { .. } | Event::BuildStarted { .. });
            assert!(
                !(is_start && self.cancelled.contains(id)),
                "seed {seed}: job {id} starts after its cancellation"
            );
            self.database.kinds_of_event.insert(event.into());
        }
        self.database.jobs.extend(effects.changes.jobs);
        if let Some(last) = effects.changes.last_id {
            self.database.last_id = last.0;
        }

        for (node, change) in effects.changes.nodes {
            if let NodeChange::Machine(machine) = change {
                self.database.machines.insert(node, *machine);
            }
        }
        for started in &effects.changes.events {
            self.check_started_cards(started.job, &started.event);
        }
        self.check_committed_cards();
        self.acknowledged
            .extend(self.unanswered_submissions.drain(..));
        self.cancelled
            .extend(self.unanswered_cancellations.drain(..));
        for (node, order) in effects.messages {
            let worker = self
                .workers
                .iter_mut()
                .find(|worker| worker.name == node)
                .unwrap();
            worker
                .connection
                .iter_mut()
                .for_each(|connection| connection.down.push_back(order.clone()));
        }
        self.check_time_limits();
        for Worker { name, .. } in &self.workers {
            let running = self
                .database
                .jobs
                .values()
                .filter(|job| job.state == JobState::Running);
            let parts = running
                .flat_map(|job| &job.placement)
                .filter(|part| part.node == *name);
            assert!(
                parts.map(|part| part.resources.cores).sum::<u32>() <= CORES,
                "seed {seed}: {name} is booked twice"
            );
        }
    }

    fn check_start(&mut self, task: TaskId, at: usize) {
        let seed = self.seed;
        let node = &self.workers[at].name;
        assert!(
            self.database.jobs.contains_key(&task.job),
            "seed {seed}: {task} runs and was never committed"
        );
        assert!(
            self.started.insert((task, node.clone())),
            "seed {seed}: {task} runs twice on {node}"
        );
        let others = self
            .workers
            .iter()
            .flat_map(|worker| worker.tasks.values())
            .filter(|kept| kept.is_running);
        let mut rivals = others
            .map(|kept| kept.task.id)
            .filter(|other| (other.job, other.phase) == (task.job, Phase::Run));
        self.check_cards_of_task(&self.workers[at].tasks[&task].task, at);
        self.check_environment(&self.workers[at].tasks[&task].task, node.as_str());
        let works_in_place = self.database.jobs[&task.job].plan.in_place.is_some();
        assert!(
            !works_in_place || node.as_str() != WITHOUT_HOMES,
            "seed {seed}: {task} has no home folder"
        );
        let shares_files =
            (works_in_place || !self.settings.mounts.is_empty()) && task.phase == Phase::Run;
        assert!(
            !shares_files || rivals.all(|other| other == task),
            "seed {seed}: {task} runs beside another attempt"
        );
    }

    /// Lets everything come back and run out. Returns the causes and the kinds of event that the history had.
    pub fn heal_and_finish(mut self) -> BTreeSet<String> {
        let seed = self.seed;
        (0..self.workers.len()).for_each(|at| self.connect(at));
        for round in 0.. {
            // A job that was requeued may have to pause.
            self.pass_time(1);
            self.commit();
            let is_idle = |worker: &Worker| {
                worker.tasks.is_empty() && worker.connection.as_ref().unwrap().down.is_empty()
            };
            if self.queue.jobs.count() == 0 && self.workers.iter().all(is_idle) {
                break;
            }
            let left = || {
                self.queue
                    .jobs
                    .iter()
                    .map(ActiveJob::job)
                    .collect::<Vec<_>>()
            };
            assert!(round < 2000, "seed {seed}: these never end: {:#?}", left());
            for at in (0..self.workers.len()).cycle().take(9) {
                self.deliver_down(at);
                self.advance(at);
                self.deliver_up(at);
            }
        }
        assert!(
            self.acknowledged
                .iter()
                .all(|id| self.database.jobs.contains_key(id)),
            "seed {seed}: a job is lost"
        );
        let mut kinds: BTreeSet<String> = self
            .database
            .kinds_of_event
            .iter()
            .map(|kind| kind.to_string())
            .collect();
        for job in self.database.jobs.values() {
            kinds.insert(format!("{:?}", self.check_end(job)));
        }
        kinds
    }

    /// Checks the results and the cause of a job that has ended, and returns that cause.
    fn check_end(&self, job: &Job) -> Cause {
        let seed = self.seed;
        let id = job.id;
        let cause = job.outcome.as_ref().unwrap().cause;
        let last = TaskId {
            job: id,
            phase: Phase::Run,
            attempt: job.attempt,
        };
        let results: Vec<_> = job
            .notes
            .iter()
            .filter(|note| note.starts_with(RESULT) && note.contains("run"))
            .collect();
        assert!(
            results.iter().all(|note| **note == result_of(last)),
            "seed {seed}: job {id} has stale results"
        );
        assert!(
            cause != Cause::Completed
                || job.progress.is_some()
                || job.plan.builds_environment.is_some()
                || !results.is_empty(),
            "seed {seed}: job {id} has none"
        );
        assert!(
            job.progress
                .as_ref()
                .is_none_or(|progress| (progress.running, progress.ended()) == (0, 5)),
            "seed {seed}: {job:?}"
        );
        let attempts = job.attempt - job.scheduling.requested_requeues;
        let is_expected = match cause {
            Cause::NodeLost => {
                !self.is_harmless && (!job.plan.may_requeue || attempts.max(job.build_attempt) == 4)
            }
            Cause::Cancelled => {
                self.cancelled.contains(&id) || self.cancelled.contains(&job.submitted_id())
            }
            Cause::BuildFailed => self.has_lost_environment(job),
            Cause::Completed | Cause::ArrayFailed => true,
            _ => false,
        };
        assert!(
            is_expected && (attempts <= 1 || !self.is_harmless),
            "seed {seed}: {job:#?}"
        );
        cause
    }
}
