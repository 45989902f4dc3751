//! How much more time a running job can have.

use skep_model::NodeAssignment;

use super::*;

/// Returns the limit of ada's job, which has 1 core of `bee0` until second 100. Another core there
/// is taken until second 500. The waiting jobs' ids count from 3.
fn limit_with(cluster: &ClusterView, waiting: &[TestJob]) -> Option<(u32, Obstacle)> {
    let claim = job("ada", 1, 0).claim;
    let parts = [NodeAssignment {
        node: cluster.nodes[0].name.clone(),
        ranks: 1,
        resources: Resources::new(1, 1000),
        gpus: Vec::new(),
    }];
    let running = [(1, 100), (2, 500)].map(|(id, time_limit_s)| Running {
        id: JobId(id),
        claim: &claim,
        parts: &parts,
        started_at: at(0),
        time_limit_s,
        array: None,
    });
    let pending: Vec<Pending> = waiting
        .iter()
        .zip(3..)
        .map(|(job, id)| Pending {
            id: JobId(id),
            claim: &job.claim,
            request: job.request,
            shape: &Shape::Packed,
            gate: Gate::Open,
            eligible_at: at(0),
            array: None,
            followers: 0,
        })
        .collect();

    let snapshot = Snapshot {
        cluster,
        ledger: &Ledger::default(),
        running: &running,
        pending: &pending,
        now: at(0),
    };
    extension_limit(&snapshot, &running[0]).map(|limit| (limit.extra_s, limit.obstacle))
}

#[test]
fn a_job_may_go_on_until_a_booking_needs_its_cores() {
    let cluster = cluster(&[2]);
    let booking = || Obstacle::Booking(JobId(3));
    assert_eq!(limit_with(&cluster, &[]), None);
    assert_eq!(
        limit_with(&cluster, &[job("bob", 2, 60)]),
        Some((400, booking()))
    );
    assert_eq!(
        limit_with(&cluster, &[job("bob", 1, 60)]),
        Some((0, booking()))
    );
}

#[test]
fn jobs_that_wait_for_other_nodes_are_not_in_the_way() {
    let elsewhere = vec![job("bob", 1, 60).host("bee1"); 30];
    assert_eq!(limit_with(&cluster(&[2, 1]), &elsewhere), None);
}

#[test]
fn a_job_that_is_too_far_back_for_a_booking_is_not_delayed_either() {
    let mut waiting = vec![job("bob", 1, 60).host("bee1"); 30];
    waiting.push(job("bob", 1, 60).host("bee0"));
    assert_eq!(
        limit_with(&cluster(&[2, 1]), &waiting),
        Some((0, Obstacle::Unbooked(JobId(33))))
    );
}

#[test]
fn a_job_must_have_ended_before_a_reservation_that_is_not_for_its_owner() {
    let cluster = ClusterView {
        reservations: vec![
            single_reservation("own", &["ada"], 200..300),
            single_reservation("lab", &["bob"], 700..800),
        ],
        slack_s: 10,
        ..cluster(&[2])
    };
    assert_eq!(
        limit_with(&cluster, &[]),
        Some((590, Obstacle::Reservation(name("lab"))))
    );
}
