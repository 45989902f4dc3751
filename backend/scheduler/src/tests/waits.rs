//! Each kind of wait has its sentence and its estimate.

use skep_model::{Condition, Dependency, WaitReason};

use super::*;

/// Returns a node of 4 cores that is up, and one of 2 that is down.
fn cluster_with_one_node_down() -> ClusterView {
    let mut cluster = cluster(&[4, 2]);
    cluster.nodes[1].is_up = false;
    cluster
}

/// Plans nine jobs, of which only the first and the eighth can start.
fn crowded_schedule() -> Schedule {
    let mut jobs = vec![
        job("ada", 3, 600),
        job("ada", 4, 60),
        job("ada", 2, 6000),
        job("ada", 5, 60),
    ];
    jobs.extend(vec![job("ada", 1, 60); 5]);

    adjusted_pass(&cluster_with_one_node_down(), &jobs, |jobs| {
        jobs[4].gate = Gate::Held;
        jobs[5].eligible_at = at(5000);
        jobs[6].gate = Gate::After(&[Dependency {
            condition: Condition::AfterOk,
            job: JobId(2),
            index: None,
        }]);
        for member in &mut jobs[7..] {
            member.array = Some((JobId(0), Some(1)));
        }
    })
}

#[test]
fn the_next_pass_is_due_at_the_first_booking() {
    let schedule = crowded_schedule();
    assert_eq!(started_ids(&schedule), [1, 8]);
    assert_eq!(schedule.next_change, Some(at(600)));
}

#[test]
fn the_head_is_told_what_it_lacks_and_the_next_job_that_it_is_behind() {
    let schedule = crowded_schedule();
    let lacks_cores = "Waiting for 4 cores; 1 is free. Expected to start when job 1 ends.";
    assert_waits(&schedule, 2, lacks_cores, Some(600));
    assert_waits(
        &schedule,
        3,
        "Waiting behind 1 job of higher priority.",
        Some(660),
    );
}

#[test]
fn a_job_that_is_held_or_needs_a_missing_node_has_no_estimate() {
    let schedule = crowded_schedule();
    let lacks_node = "Waiting for a node to come back: the one that is up cannot hold this job.";
    assert_waits(&schedule, 4, lacks_node, None);
    assert_waits(&schedule, 5, "Held until it is released.", None);
}

#[test]
fn a_job_that_waits_for_a_time_or_for_other_jobs_has_an_estimate() {
    let schedule = crowded_schedule();
    let array_limit = "Waiting its turn: the array runs 1 job at a time.";
    assert_waits(&schedule, 6, "Waiting for its earliest start.", Some(5000));
    assert_waits(&schedule, 7, "Waiting for job 2 to succeed.", Some(660));
    assert_waits(&schedule, 9, array_limit, Some(60));
}

#[test]
fn a_job_that_lacks_only_memory_is_told_so() {
    let jobs = vec![job("ada", 1, 60).memory_mb(3000); 2];
    let schedule = one_pass(&cluster_with_one_node_down(), &jobs);
    assert_eq!(Waiting::from(&schedule.waits[0]).reason, WaitReason::Memory);
}
