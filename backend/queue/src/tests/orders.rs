//! Tests of orders of events that real processes reach only by chance.

use skep_model::records::NodeRecord;
use skep_model::{
    Exit, JobId, JobSpec, JobState, NodeName, RemoteExit, RemoteStart, Setup, TaskEnd, TaskId,
    TaskResult, Timestamp,
};
use skep_protocol::worker::ToWorker;

use super::{machine, settings, submit_spec};
use crate::effects::Effects;
use crate::jobs::reports::{TaskOutcome, TaskReport};
use crate::{Queue, StoredState};

pub(super) fn node(name: &str) -> NodeName {
    name.parse().unwrap()
}

pub(super) fn connect(queue: &mut Queue, name: &str, kept: &[TaskId]) {
    assert!(queue.on_connected(&node(name), machine(1), None, kept));
}

pub(super) fn submit(queue: &mut Queue, owner: i64, build: Option<&str>) -> JobId {
    let spec = JobSpec {
        ranks: Some(2),
        command: Some("true".into()),
        build: build.map(String::from),
        ..JobSpec::default()
    };
    submit_spec(queue, owner, spec)
}

/// Returns a queue with the nodes a and b, and the task of a job that builds on a, or else runs on
/// both.
pub(super) fn queue_with_job(build: Option<&str>) -> (Queue, TaskId) {
    let nodes = ["a", "b"].map(|name| NodeRecord {
        name: node(name),
        revoked: false,
        machine: None,
        drain_reason: None,
    });
    let stored = StoredState {
        last_id: JobId(0),
        jobs: Vec::new(),
        nodes: nodes.into(),
        setup: Setup::default(),
        charges: Vec::new(),
    };
    let mut queue = Queue::restore(settings(Vec::new()), stored, Timestamp::from_millis(0));
    connect(&mut queue, "a", &[]);
    connect(&mut queue, "b", &[]);
    let id = submit(&mut queue, 1, build);
    queue.dispatch();
    queue.take_effects();
    let task = queue.jobs[id].job().task_id();
    (queue, task)
}

pub(super) fn end(queue: &mut Queue, name: &str, task: TaskId) {
    let result = TaskResult::of(TaskEnd::Exited(Exit::Code(0)));
    queue.on_report(
        &node(name),
        task,
        TaskReport::Ended(TaskOutcome::from(result).into()),
    );
}

/// Takes the effects, and lists each message's node and kind, and then the cause of each job that
/// has ended.
pub(super) fn effects(queue: &mut Queue) -> Vec<String> {
    let Effects {
        changes, messages, ..
    } = queue.take_effects();
    let kind = |message: &ToWorker| format!("{message:?}").split(' ').next().unwrap().to_owned();
    let outcomes = changes
        .jobs
        .into_values()
        .filter_map(|job| Some(format!("{:?}", job.outcome.as_ref()?.cause)));
    messages
        .iter()
        .map(|(node, message)| format!("{node} {}", kind(message)))
        .chain(outcomes)
        .collect()
}

pub(super) fn lose(queue: &mut Queue, name: &str) {
    queue.on_disconnected(&node(name));
    queue.set_time(queue.now.plus_seconds(queue.settings.node_grace_s));
    queue.expire_nodes();
}

#[test]
fn cores_are_free_only_when_every_node_has_confirmed() {
    let (mut queue, task) = queue_with_job(None);
    end(&mut queue, "a", task);
    end(&mut queue, "a", task);
    assert_eq!(effects(&mut queue), ["b Kill"]);
    assert!(
        queue
            .node_statuses()
            .iter()
            .all(|node| node.in_use.cores == 1)
    );
    end(&mut queue, "b", task);
    assert_eq!(effects(&mut queue), ["a Forget", "b Forget", "Completed"]);
    assert!(
        queue
            .node_statuses()
            .iter()
            .all(|node| node.in_use.cores == 0)
    );
}

#[test]
fn a_build_moves_on_from_a_lost_node_whose_late_report_is_dropped() {
    let (mut queue, first) = queue_with_job(Some("make"));
    lose(&mut queue, "a");
    queue.dispatch();
    assert_eq!(effects(&mut queue), ["a Forget", "b Start"]);
    connect(&mut queue, "a", &[first]);
    end(&mut queue, "a", first);
    end(&mut queue, "b", first);
    assert_eq!(effects(&mut queue), ["a Forget"]);
    assert_eq!(queue.jobs[first.job].job().state, JobState::Building);
}

#[test]
fn remote_starts_and_exits_are_repeated_to_a_node_that_was_away() {
    let (mut queue, task) = queue_with_job(None);
    let start = || {
        TaskReport::RemoteStart(RemoteStart {
            file_server: None,
            relay: None,
            elapsed_ms: 0,
            id: 1,
            node: node("b"),
            mpi: String::new(),
            line: "orted".into(),
        })
    };
    queue.on_report(&node("a"), task, start());
    queue.on_report(&node("a"), task, start());
    assert_eq!(effects(&mut queue), ["b RemoteStart"]);
    connect(&mut queue, "b", &[]);
    assert_eq!(effects(&mut queue), ["b Start", "b RemoteStart"]);
    queue.on_report(
        &node("b"),
        task,
        TaskReport::RemoteExit(RemoteExit { id: 1, code: 0 }),
    );
    connect(&mut queue, "a", &[task]);
    queue.on_report(&node("a"), task, start());
    assert_eq!(
        effects(&mut queue),
        ["a RemoteExit", "a Start", "a RemoteExit"]
    );
}

#[test]
fn a_cancelled_job_is_not_started_on_a_node_that_never_heard_of_it() {
    let (mut queue, task) = queue_with_job(None);
    queue.on_cancel(task.job, &"ada".parse().unwrap());
    queue.take_effects();
    connect(&mut queue, "b", &[]);
    end(&mut queue, "a", task);
    assert_eq!(
        effects(&mut queue),
        ["a Kill", "a Forget", "b Forget", "Cancelled"]
    );
}

#[test]
fn a_node_that_is_lost_after_the_program_ended_does_not_fail_the_job() {
    let (mut queue, task) = queue_with_job(None);
    end(&mut queue, "a", task);
    lose(&mut queue, "b");
    assert_eq!(effects(&mut queue).last().unwrap(), "Completed");
}

#[test]
fn users_take_turns_at_building() {
    let (mut queue, _) = queue_with_job(Some("make"));
    let jobs = [1, 1, 2].map(|owner| submit(&mut queue, owner, Some("make")));
    queue.dispatch();
    assert_eq!(
        jobs.map(|id| queue.jobs[id].job().builder.is_some()),
        [false, false, true]
    );
}

#[test]
fn a_jump_of_the_clock_is_neither_usage_nor_a_nodes_silence() {
    const DAY_S: u32 = 24 * 3600;
    let (mut queue, task) = queue_with_job(None);
    queue.on_disconnected(&node("b"));

    queue.set_time(queue.now.plus_seconds(DAY_S + 5));
    queue.on_clock_jump(i64::from(DAY_S) * 1000);
    queue.expire_nodes();

    let job = &queue.jobs[task.job].job();
    assert_eq!(queue.now.since(job.started_at.unwrap()).as_secs(), 5);
    assert_eq!(job.stopping, None);
}
