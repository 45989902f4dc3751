//! How reservations and maintenance let jobs in and keep them out.

use super::*;

const AWAITS_LAB: &str = "Waiting for the reservation \"lab\" to begin.";

/// Returns one node of 2 cores, which is reserved for these users from second 100 to 200.
fn cluster_with_lab(users: &[&str]) -> ClusterView {
    ClusterView {
        reservations: vec![single_reservation("lab", users, 100..200)],
        ..cluster(&[2])
    }
}

#[test]
fn a_reservation_is_for_its_people_and_maintenance_for_nobody() {
    let mut cluster = cluster_with_lab(&["bob"]);
    let maintenance = single_reservation("upgrade", &[], 200..300);
    cluster.reservations.push(maintenance);
    let jobs = [
        job("ada", 1, 101),
        job("ada", 1, 100),
        job("bob", 1, 200),
        job("bob", 1, 50).reservation("lab"),
    ];
    assert_eq!(start_times(&cluster, &jobs), [300, 0, 0, 100]);

    let schedule = one_pass(&cluster, &jobs);
    let overlaps = "Waiting: its time limit would overlap the maintenance \"upgrade\".";
    assert_waits(&schedule, 1, overlaps, Some(300));
    assert_waits(&schedule, 4, AWAITS_LAB, Some(100));
}

#[test]
fn a_job_is_booked_in_its_reservation_before_that_begins_and_is_told_when_it_is_full() {
    let jobs = [
        job("ada", 2, 50).reservation("lab"),
        job("bob", 1, 500),
        job("ada", 2, 500).reservation("lab"),
    ];
    let schedule = one_pass(&cluster_with_lab(&["ada", "bob"]), &jobs);

    let is_full =
        "Waiting: other jobs may keep the nodes of the reservation \"lab\" until it is over.";
    assert_waits(&schedule, 1, AWAITS_LAB, Some(100));
    assert_waits(
        &schedule,
        2,
        "Waiting behind 1 job of higher priority.",
        Some(150),
    );
    assert_waits(&schedule, 3, is_full, None);
}

#[test]
fn even_without_backfill_a_job_that_is_kept_out_does_not_hold_up_the_reservations_users() {
    let mut cluster = cluster_with_lab(&["ada"]);
    cluster.policy.backfill = false;
    let jobs = [
        job("cy", 1, 60).submitted(100),
        job("ada", 1, 60).submitted(101),
    ];
    assert_eq!(start_times(&cluster, &jobs), [200, 101]);
}

#[test]
fn the_estimate_for_a_deferred_job_allows_for_reservations() {
    let schedule = adjusted_pass(&cluster_with_lab(&["ada"]), &[job("cy", 1, 60)], |jobs| {
        jobs[0].eligible_at = at(90);
    });
    assert_waits(&schedule, 1, "Waiting for its earliest start.", Some(200));
}
