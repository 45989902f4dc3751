//! Nodes going out of service and coming back, by an admin's hand or by a check.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, SKEP, SimulatedNode, assert_has, wait_for, wait_until};

#[test]
fn an_admin_drains_resumes_and_removes_a_node() {
    let mut cluster = Cluster::with_workers(1, "");
    a_drained_node_finishes_its_job_and_starts_none_until_it_is_resumed(&mut cluster);
    a_removed_node_is_forgotten_and_its_name_can_be_used_again(&mut cluster);
}

fn a_drained_node_finishes_its_job_and_starts_none_until_it_is_resumed(cluster: &mut Cluster) {
    let admin = cluster.admin.clone();
    let running = admin.occupy(json!({}));

    // One wrong name spoils the whole command.
    let (_, _, stderr) = admin.run("nodes drain bee1 bee9 --reason fan", "");
    assert_has(stderr, "There is no node \"bee9\"");
    assert_eq!(cluster.nodes()[0]["state"], "up");

    admin.prints("nodes drain bee1 --reason fan");
    let waiting = admin.submit_spec(json!({"command": "true"}));
    admin.waits(waiting, "nodes");
    cluster.restart_server();
    assert_eq!(
        cluster.wait_for_node("bee1", "draining")["reason"],
        "Drained by admin: fan."
    );
    let (_, _, stderr) = admin.run("nodes remove bee1", "");
    assert_has(stderr, "still has job 1");

    admin.cancel(running);
    cluster.wait_for_node("bee1", "drained");
    admin.prints("pbsnodes -c bee1");
    admin.ends(waiting, "completed");
    assert_has(admin.prints("nodes show bee1"), "Resumed by admin.");
}

fn a_removed_node_is_forgotten_and_its_name_can_be_used_again(cluster: &mut Cluster) {
    let admin = cluster.admin.clone();
    admin.prints("label bee1 old");

    admin.prints("nodes remove bee1");
    assert_eq!(cluster.workers[0].wait().code(), Some(77));
    cluster.restart_server();
    assert!(cluster.nodes().is_empty());

    cluster.add_worker("bee1", Command::new(SKEP), &[]);
    assert_eq!(cluster.nodes()[0]["labels"], json!([]));
    assert_eq!(admin.list("nodes/bee1/events").len(), 2);
}

#[test]
fn one_token_enrols_clones_of_a_machine_that_had_joined() {
    let mut cluster = Cluster::with_workers(0, "");
    let admin = cluster.admin.clone();
    let token = cluster
        .admin
        .prints("join-tokens add --uses 5 --expires 1h");
    let image = cluster.path("image");

    for (index, label) in ["first", "second", "third"].into_iter().enumerate() {
        fs::create_dir(cluster.path(label)).unwrap();
        let credential = cluster.path(label).join("credential.json");
        if index > 0 {
            fs::copy(&image, &credential).unwrap();
        }

        let worker = cluster.spawn_worker(label, Command::new(SKEP), &["--join", token.trim()]);
        cluster.workers.push(worker);
        wait_until("one more node", || {
            let nodes = cluster.nodes();
            nodes.iter().filter(|node| node["state"] == "up").count() == index + 1
        });

        if index == 0 {
            fs::copy(&credential, &image).unwrap();
        }
    }
    assert_eq!(admin.list("join-tokens")[0]["uses_left"], 2);

    admin.prints("join-tokens revoke 1");
    let join = json!({"token": token.trim(), "name": "x", "may_rename": true});
    let reply = cluster.anonymous().post("/worker/v2/join", join);
    reply.refusal(401, "unauthenticated");
}

/// Replaces a shell script in one step, since the worker may run it at any moment.
fn install_script(path: &Path, text: &str) {
    let new = path.with_extension("new");
    fs::write(&new, format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(&new, fs::Permissions::from_mode(0o755)).unwrap();
    fs::rename(new, path).unwrap();
}

#[test]
fn a_failing_script_drains_a_node_and_a_failing_mpi_is_withdrawn_until_it_passes() {
    let mut cluster = Cluster::with_workers(0, "");
    // The check fails for as long as this file exists.
    let trouble = cluster.path("trouble");
    let check = cluster.path("gpfs");
    fs::write(&trouble, "/scratch is not mounted\n").unwrap();
    install_script(&check, &format!("! cat {} 2>/dev/null", trouble.display()));

    let mpi = cluster.path("mpi");
    let mpirun = mpi.join("bin/mpirun");
    let working_launcher = "exec /usr/bin/mpiexec.hydra \"$@\"";
    fs::create_dir_all(mpi.join("bin")).unwrap();
    symlink("/usr/bin/mpicc.mpich", mpi.join("bin/mpicc")).unwrap();
    install_script(&mpirun, working_launcher);

    let token = cluster.join_token(1);
    let args = [
        ["--name", "bee1"],
        ["--join", &token],
        ["--check", check.to_str().unwrap()],
        ["--check-every", "1s"],
        ["--mpi", mpi.to_str().unwrap()],
    ];
    let worker = cluster.spawn_worker("bee1", Command::new(SKEP), args.as_flattened());
    cluster.workers.push(worker);

    let node = cluster.wait_for_node("bee1", "drained");
    assert_eq!(
        node["reason"],
        "The check gpfs failed: /scratch is not mounted."
    );
    fs::remove_file(&trouble).unwrap();
    cluster.admin.shell("true");

    let has_mpich = || {
        let node = cluster.wait_for_node("bee1", "up");
        node["toolchain"].to_string().contains("mpich")
    };
    install_script(&mpirun, "echo no fabric; exit 1");
    wait_until("MPICH to be withdrawn", || !has_mpich());
    cluster.admin.shell("mpirun true");

    install_script(&mpirun, working_launcher);
    wait_until("MPICH to be offered again", has_mpich);
}

#[test]
fn a_full_disk_or_a_wrong_clock_drains_a_node_until_it_is_well_clear() {
    let cluster = Cluster::with_workers(0, "");
    let mut node = SimulatedNode::join(&cluster.anonymous(), &cluster.join_token(1));
    // Reports this free space and clock error until the node has `state`, and returns the reason.
    let mut reason_with = |free_mb: u64, clock_ahead_s, state: &str| {
        node.health.disk_used_mb = 100_000 - free_mb;
        node.clock_ahead_s = clock_ahead_s;
        wait_for("the sample", || {
            let seen = cluster.nodes().remove(0);
            node.report();
            let has_arrived = seen["health"]["disk_used_mb"] == 100_000 - free_mb;
            (has_arrived && seen["state"] == state).then(|| seen["reason"].clone())
        })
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
    let fail_three_times = |node: &str, line: &str, cause| {
        for _ in 0..3 {
            let id = admin.submit_spec(json!({"command": line, "hosts": [node]}));
            admin.ends(id, cause);
        }
    };

    fail_three_times("bee1", "false", "exit_code");
    fail_three_times(
        "bee1",
        "prlimit --pid 1 --nofile=1:1; echo a; sleep 9",
        "launch_failed",
    );

    // Without the mounted folder, no sandbox starts.
    drop(folder);
    fail_three_times("bee1", "true", "launch_failed");
    assert_eq!(
        cluster.wait_for_node("bee1", "drained")["reason"],
        "It failed to start 3 jobs in a row."
    );

    // One user's failures drain only one node. The second takes another user's failure too.
    fail_three_times("bee2", "true", "launch_failed");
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
    let spec = json!({
        "root": ".",
        "build": "rm -r sub f; echo a > sub; mkdir f; echo b > f/g",
        "command": "cat sub f/g",
    });
    let id = cluster
        .admin
        .submit_texts(spec, &[("sub/f", "x"), ("f", "y")]);
    cluster.admin.ends(id, "completed");
    assert_has(cluster.admin.log(id), "a\nb\n");
}
