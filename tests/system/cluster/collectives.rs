//! Real MPI traffic, within a node and between nodes.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, Lan, assert_has, marker, program, require_root};

/// Submits the ring in C and in Fortran at once, with two ranks on each node, and checks what each
/// rank prints.
fn check_rings(cluster: &Cluster, nodes: usize) {
    let user = &cluster.admin;
    let ranks = nodes * 2;
    let spec = json!({"ranks": ranks, "nodes": nodes});
    let jobs = ["ring.c", "ring.f90"].map(|name| user.submit(spec.clone(), &program(name)));

    for id in jobs {
        let job = user.ends(id, "completed");
        assert_eq!(job["notes"], json!([]));
        assert_eq!(user.log(id).lines().count(), ranks, "{}", user.log(id));
        for rank in 0..ranks {
            let node = job["nodes"][rank / 2].as_str().unwrap();
            let sum = ranks * (ranks - 1) / 2;
            let printed = user
                .get(&format!("/api/v1/jobs/{id}/log?rank={rank}"))
                .text();
            assert_eq!(
                printed,
                format!("rank {rank} on {node}: sum {sum}, wrong 0\n")
            );
        }
    }
}

#[test]
fn allreduce_and_a_ring_cross_three_workers_on_loopback() {
    check_rings(&Cluster::with_workers(3, ""), 3);
}

#[test]
#[ignore = "it takes root"]
fn allreduce_and_a_ring_cross_three_network_namespaces() {
    require_root();
    let lan = Lan::new("three", 3);
    lan.at_hub(|| {
        let mut cluster = Cluster::builder()
            .listen("10.77.0.1:8080")
            .args(&["--no-worker"])
            .start();
        for host in 1..=3 {
            cluster.add_worker(&format!("bee{host}"), lan.skep_on(host), &[]);
        }
        assert_eq!(cluster.wait_for_node("bee2", "up")["address"], "10.77.0.12");
        check_rings(&cluster, 3);
    });
}

#[test]
#[ignore = "it takes root"]
fn the_servers_own_worker_shares_a_job_with_another_machine() {
    require_root();
    let lan = Lan::new("own", 1);
    lan.at_hub(|| {
        let mut cluster = Cluster::builder()
            .listen("0.0.0.0:8080")
            .args(&["--cores", "2"])
            .start();
        cluster.add_worker("bee1", lan.skep_on(1), &["--server", "10.77.0.1:8080"]);
        check_rings(&cluster, 2);
    });
}

#[test]
#[ignore = "it takes root"]
fn a_worker_without_privileges_runs_jobs_and_shows_what_it_cannot_enforce() {
    require_root();
    let mut cluster = Cluster::with_workers(1, "");
    cluster.add_unprivileged_worker("plain", 0o666, &[]);

    check_rings(&cluster, 2);
    let node = cluster.wait_for_node("plain", "up");
    assert_has(&node["unenforced"], "Memory is only watched");
}

#[test]
fn two_jobs_run_at_once_on_the_same_nodes_and_a_third_waits_for_cores() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let submit = || {
        user.submit(
            json!({"ranks": 2, "nodes": 2, "args": [marker("two")]}),
            &program("linger.c"),
        )
    };
    let first = submit();
    let second = submit();
    user.wait_for_output(first, "is ready", 2);
    user.wait_for_output(second, "is ready", 2);
    assert!(cluster.nodes().iter().all(|node| node["cores_in_use"] == 2));

    let third = user.submit_spec(json!({"ranks": 2, "command": "true"}));
    let waiting = &user.job(third)["waiting"];
    assert_eq!(waiting["reason"], "cores");
    assert_has(
        &waiting["message"],
        "Waiting for 2 cores; none is free. Expected to start when job",
    );
    assert!(waiting["estimated_start"].is_string());

    user.cancel(first);
    user.ends(third, "completed");
    assert_eq!(user.job(second)["state"], "running");
    user.cancel(second);
    user.ends(second, "cancelled");
}

#[test]
fn more_ranks_than_cores_run_oversubscribed_up_to_eight_a_core() {
    let cluster = Cluster::builder().args(&["--cores", "1"]).start();
    let user = &cluster.admin;
    let id = user.submit(json!({"ranks": 8}), &program("ring.c"));
    let job = user.ends(id, "completed");
    assert_has(
        &job["notes"],
        "oversubscribed, with 8 ranks on 1 core, so its timings mean little",
    );
    let reply = user.post("/api/v1/jobs", json!({"ranks": 9, "command": "true"}));
    assert_has(reply.refusal(422, "never_fits"), "9 ranks is more than");
}

#[test]
fn a_shell_lines_own_mpirun_reaches_every_node_and_its_output_can_be_piped() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let line = "mpirun ./ring | grep -c 'wrong 0' && mpirun -n 3 hostname | sort";
    let id = user.submit(json!({"ranks": 4, "command": line}), &program("ring.c"));
    user.ends(id, "completed");
    assert_eq!(user.log(id), "4\nbee1\nbee1\nbee2\n");
}

#[test]
fn an_uploaded_binary_runs_without_a_build() {
    let cluster = Cluster::start();
    let binary = cluster.path("ring");
    let compiler = if Path::new("/usr/bin/mpicc.openmpi").exists() {
        "mpicc.openmpi"
    } else {
        "mpicc"
    };
    let status = Command::new(compiler)
        .arg(program("ring.c"))
        .arg("-o")
        .arg(&binary)
        .status();
    assert!(status.unwrap().success());

    let id = cluster.admin.submit(json!({"ranks": 3}), &binary);
    assert!(cluster.admin.ends(id, "completed")["build_command"].is_null());
    assert_eq!(cluster.admin.log(id).matches("sum 3, wrong 0").count(), 3);
}
