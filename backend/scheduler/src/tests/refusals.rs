//! A job that can never run is refused, with the cause.

use super::*;

/// Returns a cluster with a restricted queue `short`, and a weekly two-hour reservation for Bob.
fn restricted_cluster() -> ClusterView {
    let mut cluster = cluster(&[2, 4]);
    cluster.queues.push(Queue {
        max_time_s: Some(60),
        max_cores: Some(3),
        users: vec!["ada".parse().unwrap()],
        nodes: vec![name("bee1")],
        ..Queue::open(name("short"))
    });

    let windows = (0..8).map(|week| {
        let start = (week * 168 + 1) * HOUR;
        start..start + 2 * HOUR
    });
    cluster.reservations = vec![reservation("lab", &["bob"], windows)];
    cluster
}

#[track_caller]
fn assert_refused(job: TestJob, cause: &str) {
    let refusal = job.shape(&restricted_cluster()).unwrap_err().to_string();
    assert!(refusal.contains(cause), "{refusal}");
}

#[test]
fn a_job_may_not_be_larger_than_the_cluster() {
    assert_refused(
        job("ada", 49, 1),
        "49 ranks is more than queue \"batch\" can ever give (48, at 8 to a core). Ask for fewer.",
    );
    assert_refused(
        job("ada", 3, 1).nodes(3),
        "3 nodes is more than queue \"batch\" has (2)",
    );
    assert_refused(job("ada", 1, 1).memory_mb(9000), "can ever give (4000 MiB)");
}

#[test]
fn a_jobs_labels_and_hosts_must_be_in_its_queue() {
    assert_refused(job("ada", 1, 1).label("gpu"), "has the labels gpu");
    assert_refused(
        job("ada", 1, 1).queue("short").host("bee0"),
        "does not have bee0",
    );
}

#[test]
fn a_queue_or_a_reservation_takes_only_its_own_users() {
    assert_refused(job("bob", 1, 1).queue("short"), "not open to bob");
    assert_refused(job("ada", 1, 1).reservation("lab"), "not for ada");
}

#[test]
fn a_job_must_keep_within_its_queues_limits() {
    assert_refused(job("ada", 1, 61).queue("short"), "allows (1 min)");
    assert_refused(job("ada", 4, 1).queue("short"), "gives a job (3 cores)");
    assert_refused(
        job("ada", 1, 1).queue("short").exclusive(),
        "Whole nodes for this job have 4 cores",
    );
}

#[test]
fn a_job_must_fit_between_other_peoples_weekly_reservations() {
    assert_refused(
        job("ada", 1, 167 * HOUR),
        "never leave its nodes free for 6 d 23 h",
    );

    let cluster = restricted_cluster();
    assert!(job("ada", 1, 166 * HOUR).shape(&cluster).is_ok());
    assert!(job("bob", 1, 168 * HOUR).shape(&cluster).is_ok());
}
