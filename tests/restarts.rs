//! What survives when the server, a worker or a whole node goes away.

use serde_json::json;

use crate::harness::{Cluster, assert_has, marker, processes_with, program, wait_until};

#[test]
fn a_running_job_outlives_kill_9_of_the_server_and_of_its_workers_with_its_log_whole() {
    let mut cluster = Cluster::with_workers(2, "");
    let user = cluster.admin.clone();
    let id = user.submit(json!({"ranks": 4}), &program("count.c"));
    user.wait_for_output(id, "step 5\n", 4);
    let waiting = user.submit_spec(json!({"command": "echo once"}));
    let goes_on = || {
        let steps = user.log(id).lines().count();
        user.wait_for_output(id, "step", steps + 200);
    };

    cluster.server.kill();
    cluster.server.start_again();
    cluster.wait_until_healthy();
    goes_on();
    cluster.workers.iter_mut().for_each(|worker| worker.kill());
    cluster.wait_for_node("bee1", "unknown");
    cluster.workers.iter_mut().for_each(|worker| worker.start_again());
    goes_on();

    // The job ends while the server is away.
    cluster.server.kill();
    std::fs::write(cluster.path(format!("bee1/work/{id}-run-1/job/enough")), "").unwrap();
    wait_until("the first node to finish", || cluster.supervisors().len() < 2);
    cluster.server.start_again();
    cluster.wait_until_healthy();

    assert_eq!(user.ends(id, "completed")["attempt"], 1);
    let steps = user.log(id).lines().count() / 4;
    let whole: String = (0..steps).map(|step| format!("step {step}\n")).collect();
    for rank in 0..4 {
        assert_eq!(user.get(&format!("/api/v1/jobs/{id}/log?rank={rank}")).text(), whole);
    }
    user.ends(waiting, "completed");
    assert_eq!(user.log(waiting), "once\n");
}

#[test]
fn acknowledged_jobs_survive_kill_9_and_no_id_is_used_twice() {
    let mut cluster = Cluster::with_workers(0, "");
    let user = cluster.admin.clone();
    let ids: Vec<i64> = (0..20).map(|_| user.submit_spec(json!({"command": "true"}))).collect();
    user.cancel(ids[19]);
    user.delete(&format!("/api/v1/jobs/{}", ids[19])).expect(204);
    cluster.server.kill();
    cluster.server.start_again();
    cluster.wait_until_healthy();
    assert!(ids[..19].iter().all(|&id| user.job(id)["state"] == "queued"));
    assert_eq!(user.submit_spec(json!({"command": "true"})), ids[19] + 1);
}

#[test]
fn a_lost_node_fails_its_job_and_stops_its_part_when_it_returns() {
    let mut cluster = Cluster::with_workers(2, "node_grace_s = 1");
    let (user, marker) = (cluster.admin.clone(), marker("lost"));
    let id = user.submit(json!({"nodes": 2, "args": ["stubborn", marker]}), &program("linger.c"));
    user.wait_for_output(id, "is ready", 2);
    cluster.workers[1].kill();
    assert_has(&user.ends(id, "node_lost")["outcome"], "Node bee2 was out of touch for more than 1 s");
    cluster.wait_for_node("bee2", "down");

    let needs_both = user.submit_spec(json!({"nodes": 2, "command": "true"}));
    assert_eq!(user.job(needs_both)["waiting"]["reason"], "nodes");
    assert_eq!(user.shell("hostname"), "bee1\n");
    cluster.workers[1].start_again();
    user.ends(needs_both, "completed");
    wait_until("the lost part to be stopped", || processes_with(&marker).is_empty());
    assert_eq!(user.job(id)["outcome"]["cause"], "node_lost");
}

#[test]
fn the_servers_own_worker_ends_with_it_and_takes_its_job_back() {
    let mut cluster = Cluster::start();
    let user = cluster.admin.clone();
    let id = user
        .submit_spec(json!({"command": "echo begun; until [ -e enough ]; do sleep 0.02; done", "time_limit_s": 120}));
    user.wait_for_output(id, "begun", 1);
    cluster.server.kill();
    wait_until("the worker to exit", || processes_with(&format!("--server\0{}/\0", cluster.url)).is_empty());
    cluster.server.start_again();
    cluster.wait_until_healthy();
    std::fs::write(cluster.path(format!("server/worker/work/{id}-run-1/job/enough")), "").unwrap();
    user.ends(id, "completed");
    assert_eq!((user.log(id).as_str(), cluster.nodes().len()), ("begun\n", 1));
}
