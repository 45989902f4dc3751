//! Takes in what nodes report about their tasks.

use skep_diagnosis::{DeadlockedLaunch, Explanation};
use skep_model::records::{PackedEnvironment, PackedProfiles};
use skep_model::{
    Cause, Event, Interaction, JobFile, JobId, NodeName, Outcome, Phase, TaskId, TaskResult,
};
use skep_protocol::worker::{Collected, ToWorker};

use crate::Queue;
use crate::jobs::losses::node_lost;

/// A notebook's page keeps the findings on this many deadlocks. Later ones show only in their cells.
const MAX_NOTEBOOK_DEADLOCKS: usize = 20;

pub enum TaskReport {
    RemoteStart(skep_model::RemoteStart),
    RemoteExit(skep_model::RemoteExit),
    /// The task is stopping, and the user's processes on this node have gone.
    Quiet,
    /// A task that was given up for lost has stopped.
    Gone,
    Deadlocked(DeadlockedLaunch),
    Ended(Box<TaskOutcome>),
}

/// The end of a task on one node, with what the engine has worked out about it.
pub struct TaskOutcome {
    pub result: TaskResult,
    /// The files that a build made. The results of a run are stored without passing through the queue.
    pub built: Vec<JobFile>,
    /// What the build of an environment made.
    pub environment: Option<PackedEnvironment>,
    pub collected: Collected,
    /// The engine decides whether a build failed, since that takes the log.
    pub build_failure: Option<Outcome>,
    /// The most memory that the node's samples showed for the task.
    pub peak_memory_mb: u64,
    /// What those samples showed of the task's cards.
    pub gpu_loads: Vec<skep_diagnosis::GpuLoad>,
    pub explained: Option<Explained>,
}

/// What the ranks' records say about a run. It comes with the end of the run's last task.
pub struct Explained {
    pub explanation: Explanation,
    pub profiles: Option<PackedProfiles>,
}

impl From<TaskResult> for TaskOutcome {
    fn from(result: TaskResult) -> Self {
        Self {
            result,
            built: Vec::new(),
            environment: None,
            collected: Collected::default(),
            build_failure: None,
            peak_memory_mb: 0,
            gpu_loads: Vec::new(),
            explained: None,
        }
    }
}

impl Queue {
    /// Drops a report on an earlier attempt, a repeated end, and a report from a node that has no part
    /// in the job.
    pub fn on_report(&mut self, node: &NodeName, task: TaskId, report: TaskReport) {
        let id = task.job;
        let is_current = self
            .jobs
            .get(id)
            .is_some_and(|active| active.job().task_id() == task && active.is_busy_on(node));
        match report {
            TaskReport::Gone => self.on_attempt_gone(node, task),
            _ if !is_current => {}
            TaskReport::Ended(ended) => self.on_task_ended(node, task, *ended),
            TaskReport::RemoteStart(start) => self.on_remote_start(node, task, start),
            TaskReport::RemoteExit(exit) => self.on_remote_exit(task, exit),
            TaskReport::Deadlocked(deadlock) => self.on_deadlock(task, deadlock),
            TaskReport::Quiet => self.on_quiet(node, task),
        }
    }

    fn first_node(&self, id: JobId) -> NodeName {
        self.jobs[id]
            .nodes()
            .next()
            .expect("a node has reported on this job")
            .clone()
    }

    fn on_task_ended(&mut self, node: &NodeName, task: TaskId, ended: TaskOutcome) {
        let id = task.job;
        if ended.result.was_lost {
            let outcome = node_lost(
                node,
                "was restarted, or the job's supervisor there was killed",
            );
            return self.lose_node_of(id, node, outcome);
        }

        self.count_failed_start(node, self.jobs[id].job().owner, &ended.result);
        match task.phase {
            Phase::Build => self.end_build(id, node, ended),
            Phase::Run | Phase::Shell => self.end_run_on(id, node, Some(ended)),
        }
    }

    fn on_remote_start(&mut self, from: &NodeName, task: TaskId, start: skep_model::RemoteStart) {
        let is_from_first_node = *from == self.first_node(task.job);
        let active = &mut self.jobs[task.job];
        let is_repeat = active.task.remote_starts.contains(&start)
            || active
                .task
                .remote_exits
                .iter()
                .any(|exit| exit.id == start.id);
        if is_from_first_node && !is_repeat && active.is_busy_on(&start.node) {
            active.task.remote_starts.push(start.clone());
            self.effects
                .send(&start.node.clone(), ToWorker::RemoteStart { task, start });
        }
    }

    fn on_remote_exit(&mut self, task: TaskId, exit: skep_model::RemoteExit) {
        let first_node = self.first_node(task.job);
        let progress = &mut self.jobs[task.job].task;
        if !progress.remote_exits.contains(&exit) {
            progress.remote_starts.retain(|start| start.id != exit.id);
            progress.remote_exits.push(exit);
            self.effects
                .send(&first_node, ToWorker::RemoteExit { task, exit });
        }
    }

    fn on_deadlock(&mut self, task: TaskId, deadlock: DeadlockedLaunch) {
        let id = task.job;
        // Ranks that are left waiting while a job ends for another reason are no deadlock.
        if self.jobs[id].is_ending() {
            return;
        }
        if self.jobs[id].job().plan.interaction == Interaction::Notebook {
            return self.end_launch(task, deadlock);
        }

        let finding = deadlock.finding;
        let outcome = Outcome::new(Cause::Deadlock, finding.message.clone());
        self.record(id, Event::Found { finding });
        self.stop(id, outcome);
    }

    /// Ends only the deadlocked launch. It is reported again for as long as it lasts, so an order
    /// that is lost is repeated.
    fn end_launch(&mut self, task: TaskId, deadlock: DeadlockedLaunch) {
        let DeadlockedLaunch { launch, finding } = deadlock;
        let order = ToWorker::EndLaunch {
            task,
            launch,
            reason: finding.message.clone(),
        };
        self.effects.send(&self.first_node(task.job), order);

        let recorded = &mut self.jobs[task.job].task.deadlocked_launches;
        if recorded.len() < MAX_NOTEBOOK_DEADLOCKS && recorded.insert(launch) {
            self.record(task.job, Event::Found { finding });
        }
    }

    fn on_quiet(&mut self, node: &NodeName, task: TaskId) {
        let id = task.job;
        let active = &mut self.jobs[id];
        let is_first_to_be_quiet = active.task.quiet.is_empty();
        active.task.quiet.insert(node.clone());

        if !active.task.ends.is_empty() {
            self.tell_busy_nodes(id, |task| ToWorker::Kill { task });
        } else if active.is_ready_to_kill() {
            // The other nodes are killed once the first has ended, or its mpirun would complain of losing them.
            self.effects
                .send(&self.first_node(id), ToWorker::Kill { task });
        } else if is_first_to_be_quiet {
            // Each node times the job by itself, and this node's limit came first.
            self.tell_busy_nodes(id, |task| ToWorker::Stop { task });
        }
    }
}
