//! Which jobs may start out of turn.

use super::*;

/// The second job is the head of the queue from second 1, and the first leaves a gap until 100.
fn jobs_around_a_gap() -> [TestJob; 4] {
    [
        job("ada", 3, 100),
        job("ada", 4, 50).submitted(1),
        job("ada", 1, 99).submitted(2),
        job("ada", 1, 97).submitted(3),
    ]
}

#[test]
fn a_short_job_fills_the_gap_before_the_head_and_a_long_one_does_not() {
    assert_eq!(
        start_times(&cluster(&[4]), &jobs_around_a_gap()),
        [0, 100, 150, 3]
    );
}

#[test]
fn without_backfill_no_job_overtakes_the_head() {
    let mut cluster = cluster(&[4]);
    cluster.policy.first_come_first_served = true;
    cluster.policy.backfill = false;
    assert_eq!(
        start_times(&cluster, &jobs_around_a_gap()),
        [0, 100, 150, 150]
    );
}

#[test]
fn a_user_at_the_queues_limit_waits_in_order_and_others_go_past() {
    let mut cluster = cluster(&[8]);
    cluster.queues[0].max_running_cores_per_user = Some(3);
    let jobs = [
        job("ada", 2, 10),
        job("ada", 2, 10),
        job("ada", 1, 10),
        job("bob", 3, 10),
    ];
    assert_eq!(start_times(&cluster, &jobs), [0, 10, 10, 0]);
}

#[test]
fn the_head_keeps_its_booking_while_one_of_its_nodes_is_out_of_touch() {
    let mut cluster = cluster(&[2, 2]);
    cluster.nodes[1].is_up = false;
    cluster.nodes[1].is_away = true;

    let schedule = one_pass(&cluster, &[job("ada", 4, 60), job("ada", 1, 6000)]);
    assert_eq!(schedule.starts, []);
    assert_waits(
        &schedule,
        1,
        "Waiting for bee1, which is out of touch.",
        Some(1),
    );
}

#[test]
fn each_queues_head_is_booked_however_many_wait_in_another() {
    let mut cluster = cluster(&[1, 2]);
    cluster.queues[0].nodes = vec![name("bee1")];
    cluster.queues.push(Queue {
        priority: 99,
        nodes: vec![name("bee0")],
        ..Queue::open(name("other"))
    });
    let mut jobs = vec![job("ada", 1, 60), job("ada", 2, 60), job("ada", 1, 6000)];
    jobs.extend(vec![job("bob", 1, 60).queue("other"); 30]);
    assert_eq!(started_ids(&one_pass(&cluster, &jobs)), [4, 1]);

    // Nor does a booking hold up the jobs for other nodes.
    cluster.policy.backfill = false;
    assert_eq!(started_ids(&one_pass(&cluster, &jobs)), [4, 1]);
}
