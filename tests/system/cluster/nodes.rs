//! Joining, revoking, and nodes that cannot run jobs.

use std::process::Command;

use serde_json::json;

use crate::harness::{
    Cluster, SKEP, assert_has, marker, outcome, processes_with, program, wait_for, wait_until,
};

#[test]
fn a_job_waits_for_the_first_node_and_the_node_reports_its_health() {
    let mut cluster = Cluster::with_workers(0, "");
    let user = cluster.admin.clone();
    let built = user.submit(json!({"ranks": 3}), &program("ring.c"));
    let plain = user.submit_spec(json!({"command": "true"}));
    for id in [built, plain] {
        assert_has(user.waits(id, "nodes"), "No node with an MPI has joined");
    }

    cluster.add_worker("bee1", Command::new(SKEP), &[]);
    assert_has(&user.ends(built, "completed")["notes"], "oversubscribed");
    user.ends(plain, "completed");

    let health = wait_for("its health", || {
        Some(cluster.nodes()[0]["health"].clone()).filter(|health| health.is_object())
    });
    assert!(health["load"].is_number());
    assert!(health["memory_total_mb"].as_u64() > health["memory_used_mb"].as_u64());
}

#[test]
fn a_join_token_enrols_as_many_nodes_as_it_says_and_a_refusal_does_not_use_it() {
    let cluster = Cluster::with_workers(1, "");
    let token = cluster.join_token(2);
    let join = |label, args: &[&str]| {
        cluster.spawn_worker(
            label,
            Command::new(SKEP),
            &[&["--join", &token], args].concat(),
        )
    };

    let mut namesake = join("namesake", &["--name", "bee1"]);
    assert!(!namesake.wait().success());
    assert_has(namesake.output(), "There is already a node named bee1");
    // Both have this machine's host name.
    let _clones = [join("clone1", &[]), join("clone2", &[])];
    wait_until("both to be up", || {
        let nodes = cluster.nodes();
        nodes.iter().filter(|node| node["state"] == "up").count() == 3
    });
    let mut late = join("late", &[]);
    assert!(!late.wait().success());
    assert_has(late.output(), "wrong, used up or expired");
}

#[test]
fn a_worker_needs_its_token_only_once_and_its_data_folder_to_itself() {
    let mut cluster = Cluster::with_workers(1, "");
    let mut rival = cluster.spawn_worker("bee1", Command::new(SKEP), &[]);
    assert!(!rival.wait().success());
    assert_has(rival.output(), "Another worker is using");

    let mut stranger = cluster.spawn_worker("stranger", Command::new(SKEP), &[]);
    assert!(!stranger.wait().success());
    assert_has(stranger.output(), "Add --join");

    cluster.workers.clear();
    cluster.wait_for_node("bee1", "unknown");
    let _again = cluster.spawn_worker("bee1", Command::new(SKEP), &[]);
    cluster.wait_for_node("bee1", "up");
}

#[test]
fn a_revoked_node_loses_its_jobs_and_stays_out_until_it_joins_again() {
    let mut cluster = Cluster::with_workers(1, "");
    let user = cluster.admin.clone();
    let marker = marker("revoked");
    let id = user.submit_spec(json!({"command": format!("echo begun; sleep 60; : {marker}")}));
    user.wait_for_output(id, "begun", 1);
    assert_eq!(
        user.post("/api/v1/nodes/bee1/revoke", json!({}))
            .expect(200)
            .json()["revoked"],
        true
    );

    user.ends(id, "node_lost");
    assert!(!cluster.workers[0].wait().success());
    assert_has(
        cluster.workers[0].output(),
        "does not accept the credential of node bee1",
    );
    assert_eq!(processes_with(&marker).len(), 0);

    cluster.add_worker("bee1", Command::new(SKEP), &[]);
    assert_eq!(user.shell("hostname"), "bee1\n");
}

#[test]
fn a_worker_whose_sandbox_does_not_start_takes_no_jobs_and_says_how_to_fix_it() {
    let cluster = Cluster::with_workers(0, "");
    // The worker runs in a user namespace that may have no further ones, as on a host that forbids
    // them.
    let mut confined = Command::new("unshare");
    let forbid = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$@\"";
    confined.args(["--user", "--map-root-user", "sh", "-c", forbid, "sh", SKEP]);
    let _worker = cluster.spawn_worker(
        "bee1",
        confined,
        &["--name", "bee1", "--join", &cluster.join_token(1)],
    );
    let reason = cluster.wait_for_node("bee1", "drained")["reason"].clone();
    assert_has(&reason, "The sandbox does not start");
    assert_has(&reason, "sysctl");
    let id = cluster.admin.submit_spec(json!({"command": "true"}));
    assert_eq!(cluster.admin.job(id)["waiting"]["reason"], "nodes");
}

#[test]
fn doctor_checks_the_sandbox_mpi_compilers_and_cgroups() {
    let (code, stdout, _) = outcome(Command::new(SKEP).arg("doctor"));
    assert_eq!(code, 0, "{stdout}");
    for line in [
        "ok       sandbox",
        "ok       MPI test",
        "ok       Fortran compiler",
        "cgroups",
    ] {
        assert_has(&stdout, line);
    }
}
