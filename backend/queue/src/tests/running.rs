//! Tests of extending and requeueing a running job.

use skep_model::{Cause, JobId, JobSpec, JobState, Machine, UserName};

use super::orders::{connect, effects, end, lose, node, queue_with_job, submit};
use super::{machine, submit_spec};
use crate::Queue;

const HOUR_S: u32 = 3600;

fn ada() -> UserName {
    "ada".parse().unwrap()
}

fn refusal_to_extend(queue: &mut Queue, id: JobId, extra_s: u32) -> String {
    queue
        .on_extend(id, &ada(), extra_s)
        .unwrap_err()
        .to_string()
}

/// Requeues the job, and has both of its nodes confirm that it has stopped.
fn requeue(queue: &mut Queue, id: JobId) {
    let task = queue.jobs[id].job().task_id();
    queue.on_requeue(id, &ada()).unwrap();
    end(queue, "a", task);
    end(queue, "b", task);
}

#[test]
fn an_extension_reaches_every_node_and_is_repeated_after_a_reconnection() {
    let (mut queue, task) = queue_with_job(None);
    queue.on_extend(task.job, &ada(), 60).unwrap();
    assert_eq!(effects(&mut queue), ["a Extend", "b Extend"]);

    connect(&mut queue, "b", &[task]);
    assert_eq!(effects(&mut queue), ["b Start", "b Extend"]);
    assert_eq!(queue.jobs[task.job].job().plan.time_limit_s, HOUR_S + 60);
}

#[test]
fn a_refused_extension_says_what_is_in_the_way_and_what_is_possible() {
    let (mut queue, task) = queue_with_job(None);
    assert_eq!(
        refusal_to_extend(&mut queue, task.job, 7 * 24 * HOUR_S),
        "Job 1 cannot have 7 d more: the cluster allows a job 7 d in all. At most 6 d 23 h more is \
         possible now."
    );

    submit(&mut queue, 1, None);
    assert_eq!(
        refusal_to_extend(&mut queue, task.job, 1),
        "Job 1 cannot have 1 s more: that would delay your own job 2. No more time is possible now."
    );
}

#[test]
fn a_job_that_an_old_worker_started_is_not_extended_even_after_an_upgrade() {
    let (mut queue, task) = queue_with_job(None);
    requeue(&mut queue, task.job);
    let old = Machine {
        can_extend: false,
        ..machine(1)
    };
    queue.on_connected(&node("b"), old, None, &[]);
    queue.dispatch();
    assert!(refusal_to_extend(&mut queue, task.job, 1).contains("node b is too old"));

    let second = queue.jobs[task.job].job().task_id();
    connect(&mut queue, "b", &[second]);
    assert!(refusal_to_extend(&mut queue, task.job, 1).contains("was too old"));
}

#[test]
fn a_requeued_job_loses_its_extension_and_can_still_be_cancelled() {
    let (mut queue, task) = queue_with_job(None);
    queue.on_extend(task.job, &ada(), 60).unwrap();
    requeue(&mut queue, task.job);
    queue.dispatch();
    let job = queue.jobs[task.job].job().clone();
    assert_eq!((job.attempt, job.plan.time_limit_s), (2, HOUR_S));

    queue.on_requeue(job.id, &ada()).unwrap();
    queue.on_cancel(job.id, &ada());
    assert!(queue.on_requeue(job.id, &ada()).is_err());
    end(&mut queue, "a", job.task_id());
    end(&mut queue, "b", job.task_id());
    assert_eq!(effects(&mut queue).last().unwrap(), "Cancelled");
}

#[test]
fn a_job_that_requeues_itself_at_once_pauses_for_longer_each_time() {
    let (mut queue, task) = queue_with_job(None);
    let mut pause_after = |run_s| {
        queue.set_time(queue.now.plus_seconds(run_s));
        requeue(&mut queue, task.job);
        let stopped_at = queue.now;
        queue.dispatch();
        while queue.jobs[task.job].job().state != JobState::Running {
            queue.set_time(queue.next_deadline());
            queue.dispatch();
        }
        queue.now.since(stopped_at).as_secs()
    };

    let pauses: Vec<u64> = (0..40).map(|_| pause_after(0)).collect();
    assert_eq!(pauses[..6], [0, 0, 1, 2, 4, 8]);
    assert_eq!(pauses[39], 3600);
    assert_eq!(pause_after(60), 0);
}

#[test]
fn requests_do_not_use_up_the_attempts_for_lost_nodes() {
    let (mut queue, first) = queue_with_job(None);
    end(&mut queue, "a", first);
    end(&mut queue, "b", first);
    let spec = JobSpec {
        ranks: Some(2),
        command: Some("true".into()),
        requeue: Some(true),
        ..JobSpec::default()
    };
    let id = submit_spec(&mut queue, 1, spec);
    for _ in 0..5 {
        queue.dispatch();
        queue.set_time(queue.now.plus_seconds(60));
        requeue(&mut queue, id);
    }

    while queue.jobs.contains(id) {
        connect(&mut queue, "b", &[]);
        queue.dispatch();
        let task = queue.jobs[id].job().task_id();
        lose(&mut queue, "b");
        end(&mut queue, "a", task);
    }
    let job = &queue.effects.changes.jobs[&id];
    assert_eq!(job.attempt, 5 + 4);
    assert_eq!(job.outcome.as_ref().unwrap().cause, Cause::NodeLost);
}
