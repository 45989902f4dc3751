//! A backlog of many waiting jobs.

use serde_json::json;

use super::capped_cluster;
use crate::harness::assert_has;

#[test]
fn many_long_arrays_take_little_memory_also_after_a_restart() {
    let mut cluster = capped_cluster(1, "");
    let ada = cluster.user("ada");
    let before_mb = cluster.server.peak_memory_mb();

    let spec = json!({"command": "exec sleep 300", "array": "1-10000"});
    let arrays: Vec<i64> = (0..100).map(|_| ada.submit_spec(spec.clone())).collect();
    assert!(cluster.server.peak_memory_mb() < before_mb + 30);
    assert_eq!(ada.get("/api/v1/overview").json()["jobs_waiting"], 999_998);

    cluster.restart_server();
    assert_eq!(ada.job(arrays[99])["array"]["waiting"], 10_000);
    assert!(cluster.server.peak_memory_mb() < before_mb + 30);
    ada.clear_queue();
}

#[test]
fn a_user_has_a_limit_on_unfinished_jobs_and_on_their_bytes() {
    let cluster = capped_cluster(0, "user_job_limit = 8\nuser_backlog_mb = 1");
    let ada = cluster.user("ada");
    let small = json!({"command": "true"});
    let jobs: Vec<i64> = (0..8).map(|_| ada.submit_spec(small.clone())).collect();
    let reply = ada.post("/api/v1/jobs", small.clone());
    assert_has(reply.refusal(409, "queue_full"), "8 unfinished jobs");
    ada.cancel(jobs[0]);
    ada.submit_spec(small);

    let bob = cluster.user("bob");
    let large = json!({"command": "true", "args": ["x".repeat(90_000)]});
    bob.submit_spec(large.clone());
    bob.submit_spec(large.clone());
    let reply = bob.post("/api/v1/jobs", large);
    assert_has(reply.refusal(409, "queue_full"), "1 MiB of specs");
}

#[test]
fn a_full_cluster_refuses_those_who_have_many_jobs_and_no_others() {
    let cluster = capped_cluster(0, "cluster_job_limit = 110");
    let ada = cluster.user("ada");
    let spec = json!({"command": "true"});
    for _ in 0..110 {
        ada.submit_spec(spec.clone());
    }
    let reply = ada.post("/api/v1/jobs", spec.clone());
    assert_has(reply.refusal(409, "queue_full"), "The cluster has as many");
    cluster.user("bob").submit_spec(spec);
}
