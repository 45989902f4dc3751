//! Cancelling and the time limit.

use serde_json::json;

use crate::harness::{Cluster, assert_has, marker, processes_with, program};

#[test]
fn every_rank_on_every_node_gets_sigterm_and_time_to_save_its_work() {
    let cluster = Cluster::with_workers(2, "stop_grace_s = 600");
    let user = cluster.user("ada");
    for nodes in [1, 2] {
        let spec = json!({"ranks": 2, "nodes": nodes, "args": ["polite"]});
        let id = user.submit(spec, &program("linger.c"));
        user.wait_for_output(id, "is ready", 2);
        user.cancel(id);
        // This also shows that a job that has stopped does not sit out the grace period.
        assert_eq!(
            user.ends(id, "cancelled")["outcome"]["message"],
            "Cancelled by ada."
        );
        assert_eq!(
            user.log(id).matches("has saved its work").count(),
            2,
            "{}",
            user.log(id)
        );
    }
}

#[test]
fn cancel_and_the_time_limit_leave_no_process_of_a_job_that_resists() {
    let cluster = Cluster::with_workers(2, "stop_grace_s = 1");
    let user = &cluster.admin;
    for (cause, time_limit_s) in [("cancelled", 600), ("time_limit", 8)] {
        let marker = marker(cause);
        let spec = json!({"ranks": 4, "time_limit_s": time_limit_s, "args": ["stubborn", marker]});
        let id = user.submit(spec, &program("linger.c"));
        user.wait_for_output(id, "is ready", 4);
        assert_eq!(
            processes_with(&marker).len(),
            8,
            "four ranks, each with a daemon"
        );

        if cause == "cancelled" {
            assert_eq!(user.cancel(id)["stopping"], true);
        }
        user.ends(id, cause);
        assert_eq!(processes_with(&marker).len(), 0);
        assert!(cluster.nodes().iter().all(|node| node["cores_in_use"] == 0));
    }
}

#[test]
fn the_time_limit_sends_sigterm_first_and_what_the_job_then_writes_is_kept() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let id = user.submit_spec(json!({
        "time_limit_s": 2,
        "command": "trap 'echo saved > checkpoint; exit 0' TERM; sleep 60 & wait",
    }));
    assert_has(&user.ends(id, "time_limit")["outcome"], "time limit of 2 s");
    assert_eq!(user.file(id, "checkpoint").text(), "saved\n");
}

#[test]
fn a_job_that_ends_takes_its_daemons_with_it() {
    let cluster = Cluster::start();
    let marker = marker("daemon");
    cluster.admin.shell(&format!(
        "setsid bash -c 'sleep 60; : {marker}' & until [ -e /proc/$! ]; do :; done"
    ));
    assert_eq!(processes_with(&marker).len(), 0);
}

#[test]
fn a_job_can_be_cancelled_while_it_builds_or_waits_but_not_once_it_has_ended() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let hog = user.submit_spec(json!({"ranks": 4, "command": "sleep 60"}));
    let waiting = user.submit_spec(json!({"command": "true"}));
    assert_eq!(user.cancel(waiting)["state"], "cancelled");

    // A build needs no free core.
    let building = user.submit(json!({"build": "echo begun; sleep 60"}), &program("ring.c"));
    user.wait_for_output(building, "begun", 1);
    user.cancel(building);
    assert!(user.ends(building, "cancelled")["started_at"].is_null());

    let reply = user.delete(&format!("/api/v1/jobs/{hog}"));
    assert_has(reply.refusal(409, "wrong_state"), "Cancel it first");
    user.cancel(hog);
    let done = user.submit_spec(json!({"ranks": 4, "command": "true"}));
    user.ends(done, "completed");
    let reply = user.post(&format!("/api/v1/jobs/{done}/cancel"), json!({}));
    assert_has(reply.refusal(409, "wrong_state"), "already succeeded");
}
