//! File calls wait while the first node is out of reach, and are made exactly once.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::harness::{Lan, User, marker, processes_with, program, wait_until};

/// Waits until a job that runs `random_files.py` has checked its files three more times.
fn wait_for_progress(user: &User, id: i64) {
    let rounds = user.log(id).matches("agreed").count();
    user.wait_for_output(id, "agreed", rounds + 3);
}

#[test]
#[ignore = "it takes root"]
fn random_file_calls_from_three_nodes_match_a_local_model_through_cuts_and_restarts() {
    Lan::with_cluster("model", 3, "", |lan, cluster| {
        let user = cluster.admin.clone();
        let id = user.submit(json!({"nodes": 3}), &program("random_files.py"));
        wait_for_progress(&user, id);
        cluster.restart_server();
        wait_for_progress(&user, id);
        for worker in 0..2 {
            cluster.workers[worker].kill();
            cluster.workers[worker].start_again();
            wait_for_progress(&user, id);
        }
        lan.cut(1);
        cluster.wait_for_node("bee1", "unknown");
        lan.reconnect(1);
        wait_for_progress(&user, id);
        cluster.tell_job("bee1", id, "enough");
        user.ends(id, "completed");
    });
}

#[test]
#[ignore = "it takes root"]
fn appends_wait_through_a_cut_and_each_is_made_once() {
    Lan::with_cluster("appends", 2, "", |lan, cluster| {
        let user = &cluster.admin;
        let count = "n=0; until [ -e enough ]; do n=$((n + 1)); echo $n >> numbers || exit; [ $n != \
             50 ] || echo begun; done; echo $n > last";
        let id = user.submit_spec(json!({
            "nodes": 2,
            "command": "srun -w bee2 bash -c \"$1\"; seq $(cat last) | cmp - numbers",
            "args": [count],
        }));
        user.wait_for_output(id, "begun", 1);
        lan.cut(2);
        cluster.wait_for_node("bee2", "unknown");
        cluster.tell_job("bee1", id, "enough");
        lan.reconnect(2);
        user.ends(id, "completed");
    });
}

#[test]
#[ignore = "it takes root"]
fn a_job_that_waits_for_its_folder_can_be_cancelled() {
    Lan::with_cluster("waiting", 2, "stop_grace_s = 1", |lan, cluster| {
        let user = &cluster.admin;
        let marker = marker("waiting");
        let command =
            format!("srun -w bee2 bash -c 'echo begun; while echo x >> file; do :; done' {marker}");
        let id = user.submit_spec(json!({"nodes": 2, "command": command}));
        user.wait_for_output(id, "begun", 1);
        lan.cut(1);
        cluster.wait_for_node("bee1", "unknown");
        user.cancel(id);
        let is_on_second_node = |process: &PathBuf| {
            fs::read_to_string(process.join("mounts"))
                .is_ok_and(|mounts| mounts.contains("fuse.skep"))
        };
        wait_until("the waiting rank to be killed", || {
            !processes_with(&marker).iter().any(is_on_second_node)
        });
        lan.reconnect(1);
        user.ends(id, "cancelled");
    });
}
