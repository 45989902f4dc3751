//! Nodes going out of service and coming back, by an admin's hand or by a check.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, SKEP, SimulatedNode, assert_has, wait_for, wait_until};

#[test]
fn an_admin_drains_resumes_and_removes_a_node() {
    let mut cluster = Cluster::with_workers(1, "");
    let admin = cluster.admin.clone();
    let running = admin.occupy(json!({}));
    assert_has(
        admin.run("nodes drain bee1 bee9 --reason fan", "").2,
        "There is no node \"bee9\"",
    );
    assert_eq!(cluster.nodes()[0]["state"], "up");
    admin.prints("nodes drain bee1 --reason fan");
    let waiting = admin.submit_spec(json!({"command": "true"}));
    admin.waits(waiting, "nodes");
    cluster.restart_server();
    assert_eq!(
        cluster.wait_for_node("bee1", "draining")["reason"],
        "Drained by admin: fan."
    );
    assert_has(admin.run("nodes remove bee1", "").2, "still has job 1");
    admin.cancel(running);
    cluster.wait_for_node("bee1", "drained");
    admin.prints("pbsnodes -c bee1");
    admin.ends(waiting, "completed");
    assert_has(admin.prints("nodes show bee1"), "Resumed by admin.");

    admin.prints("label bee1 old");
    admin.prints("nodes remove bee1");
    assert_eq!(cluster.workers[0].wait().code(), Some(77));
    cluster.restart_server();
    assert!(cluster.nodes().is_empty());
    cluster.add_worker("bee1", Command::new(SKEP), &[]);
    assert_eq!(
        json!([
            cluster.nodes()[0]["labels"],
            admin.list("nodes/bee1/events").len()
        ]),
        json!([[], 2])
    );
}

#[test]
fn one_token_enrols_clones_of_a_machine_that_had_joined() {
    let mut cluster = Cluster::with_workers(0, "");
    let admin = cluster.admin.clone();
    let token = cluster
        .admin
        .prints("join-tokens add --uses 5 --expires 1h");
    for (count, label) in (1..).zip(["first", "second", "third"]) {
        fs::create_dir(cluster.path(label)).unwrap();
        let _ = (count > 1).then(|| {
            fs::write(
                cluster.path(label).join("credential.json"),
                fs::read(cluster.path("image")).unwrap(),
            )
        });
        cluster.workers.push(cluster.spawn_worker(
            label,
            Command::new(SKEP),
            &["--join", token.trim()],
        ));
        wait_until("one more node", || {
            cluster
                .nodes()
                .iter()
                .filter(|node| node["state"] == "up")
                .count()
                == count
        });
        let _ = (count == 1)
            .then(|| fs::copy(cluster.path("first/credential.json"), cluster.path("image")));
    }
    assert_eq!(admin.list("join-tokens")[0]["uses_left"], 2);
    admin.prints("join-tokens revoke 1");
    cluster
        .anonymous()
        .post(
            "/worker/v2/join",
            json!({"token": token.trim(), "name": "x", "may_rename": true}),
        )
        .refusal(401, "unauthenticated");
}

#[test]
fn a_failing_script_drains_a_node_and_a_failing_mpi_is_withdrawn_until_it_passes() {
    let mut cluster = Cluster::with_workers(0, "");
    let script = cluster.path("gpfs");
    let trouble = cluster.path("trouble");
    let prefix = cluster.path("mpi/bin");
    let install = |file: &std::path::Path, text: &str| {
        fs::write(file.with_extension("new"), format!("#!/bin/sh\n{text}\n")).unwrap();
        fs::set_permissions(
            file.with_extension("new"),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
        fs::rename(file.with_extension("new"), file).unwrap();
    };
    install(&script, &format!("! cat {} 2>/dev/null", trouble.display()));
    fs::write(&trouble, "/scratch is not mounted\n").unwrap();
    fs::create_dir_all(&prefix).unwrap();
    symlink("/usr/bin/mpicc.mpich", prefix.join("mpicc")).unwrap();
    install(&prefix.join("mpirun"), "exec /usr/bin/mpiexec.hydra \"$@\"");
    let join = cluster.join_token(1);
    let mpi = cluster.path("mpi");
    let args = [
        "--name",
        "bee1",
        "--join",
        &join,
        "--check",
        script.to_str().unwrap(),
        "--check-every",
        "1s",
        "--mpi",
        mpi.to_str().unwrap(),
    ];
    cluster
        .workers
        .push(cluster.spawn_worker("bee1", Command::new(SKEP), &args));
    assert_eq!(
        cluster.wait_for_node("bee1", "drained")["reason"],
        "The check gpfs failed: /scratch is not mounted."
    );
    fs::remove_file(&trouble).unwrap();
    cluster.admin.shell("true");

    install(&prefix.join("mpirun"), "echo no fabric; exit 1");
    let has_mpich = || {
        cluster.wait_for_node("bee1", "up")["toolchain"]
            .to_string()
            .contains("mpich")
    };
    crate::harness::wait_until("MPICH to be withdrawn", || !has_mpich());
    cluster.admin.shell("mpirun true");
    install(&prefix.join("mpirun"), "exec /usr/bin/mpiexec.hydra \"$@\"");
    crate::harness::wait_until("MPICH to be offered again", has_mpich);
}

#[test]
fn a_full_disk_or_a_wrong_clock_drains_a_node_until_it_is_well_clear() {
    let cluster = Cluster::with_workers(0, "");
    let mut node = SimulatedNode::join(&cluster.anonymous(), &cluster.join_token(1));
    let mut reason_with = |free_mb: u64, clock_ahead_s, state: &str| {
        node.health.disk_used_mb = 100_000 - free_mb;
        node.clock_ahead_s = clock_ahead_s;
        let has_arrived = |seen: &serde_json::Value| {
            seen["health"]["disk_used_mb"] == 100_000 - free_mb && seen["state"] == state
        };
        wait_for("the sample", || {
            Some(cluster.nodes().remove(0))
                .inspect(|_| node.report())
                .filter(has_arrived)
        })["reason"]
            .clone()
    };
    assert_eq!(
        reason_with(499, 0, "drained"),
        "Its disk is nearly full: 499 MiB is free, and it needs 500 MiB."
    );
    assert_has(reason_with(510, 0, "drained"), "nearly full");
    reason_with(700, 20, "up");
    assert_has(
        reason_with(701, 7201, "drained"),
        "Its clock is 2 h ahead of the server's.",
    );
    reason_with(702, 0, "up");
}

#[test]
fn a_node_that_cannot_start_jobs_is_drained_and_one_whose_jobs_crash_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = Cluster::with_workers(2, &format!("[[mounts]]\npath = {:?}", folder.path()));
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    let fail = |node: &str, line: &str, cause| {
        (0..3).for_each(|_| {
            drop(admin.ends(
                admin.submit_spec(json!({"command": line, "hosts": [node]})),
                cause,
            ))
        })
    };
    fail("bee1", "false", "exit_code");
    fail(
        "bee1",
        "prlimit --pid 1 --nofile=1:1; echo a; sleep 9",
        "launch_failed",
    );
    drop(folder);
    fail("bee1", "true", "launch_failed");
    assert_eq!(
        cluster.wait_for_node("bee1", "drained")["reason"],
        "It failed to start 3 jobs in a row."
    );
    // One user's word is good for only one node.
    fail("bee2", "true", "launch_failed");
    ada.ends(ada.submit_spec(json!({"command": "true"})), "launch_failed");
    cluster.wait_for_node("bee2", "drained");
    assert_eq!(
        admin.post("/api/v1/nodes/bee1/resume", json!({})).json()["state"],
        "up"
    );
}

#[test]
fn a_build_may_swap_files_and_folders_without_harm_to_the_node() {
    let cluster = Cluster::with_workers(1, "");
    let spec = json!({"root": ".", "build": "rm -r sub f; echo a > sub; mkdir f; echo b > f/g", "command": "cat sub f/g"});
    let id = cluster
        .admin
        .submit_texts(spec, &[("sub/f", "x"), ("f", "y")]);
    cluster.admin.ends(id, "completed");
    assert_has(cluster.admin.log(id), "a\nb\n");
}
