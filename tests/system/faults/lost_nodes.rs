//! Links that are cut, and nodes that die.

use std::fs;

use serde_json::{Value, json};

use super::{assert_counted_once, wait_for_progress};
use crate::harness::{
    Cluster, Lan, User, assert_has, marker, mount_config, processes_with, program, wait_for,
    wait_until,
};

#[test]
#[ignore = "it takes root"]
fn a_link_that_is_cut_for_less_than_the_grace_period_changes_nothing() {
    Lan::with_cluster("blip", 2, "", |lan, cluster| {
        let user = &cluster.admin;
        let id = user.submit(json!({"ranks": 4}), &program("count.c"));
        user.wait_for_output(id, "step 5\n", 4);
        lan.cut(2);
        cluster.wait_for_node("bee2", "unknown");
        lan.reconnect(2);
        cluster.wait_for_node("bee2", "up");
        wait_for_progress(user, id);
        cluster.tell_job("bee1", id, "enough");
        assert_counted_once(user, id, 4);
    });
}

#[test]
#[ignore = "it takes root"]
fn past_the_grace_period_a_job_fails_or_runs_again_and_the_node_stops_its_part_on_its_return() {
    let config = "node_grace_s = 1\nstop_grace_s = 1";
    Lan::with_cluster("cut", 3, config, |lan, cluster| {
        let user = &cluster.admin;
        let marker = marker("cut");
        let rank = format!(
            "touch on-$(hostname); echo ready; [ $(hostname) != bee2 ] || exec -a {marker} \
             sleep 100"
        );
        let [again, once] = [true, false].map(|requeue| {
            user.submit_spec(json!({
                "nodes": 2,
                "requeue": requeue,
                "command": "mpirun bash -c \"$1\"",
                "args": [rank],
            }))
        });
        for id in [again, once] {
            user.wait_for_output(id, "ready", 2);
            assert_eq!(user.job(id)["nodes"], json!(["bee1", "bee2"]));
        }

        lan.cut(2);
        let ended = user.ends(once, "node_lost");
        assert_has(
            &ended["outcome"],
            "Node bee2 was out of touch for more than 1 s",
        );

        the_second_attempt_runs_elsewhere(user, again);
        // The node that is cut off still runs its part of each job.
        assert_eq!(processes_with(&format!("{marker}\0")).len(), 2);

        lan.reconnect(2);
        wait_until("the lost parts to be stopped", || {
            processes_with(&marker).is_empty()
        });
        let files = [
            "_attempt-1/on-bee1",
            "_attempt-1/on-bee2",
            "on-bee1",
            "on-bee3",
        ];
        assert_eq!(user.paths(again), files);
        assert_eq!(user.job(once)["outcome"]["cause"], "node_lost");
        cluster.wait_for_node("bee2", "up");
    });
}

fn the_second_attempt_runs_elsewhere(user: &User, again: i64) {
    let job = user.ends(again, "completed");
    assert_eq!(job["attempt"], 2);
    assert_eq!(job["nodes"], json!(["bee1", "bee3"]));
    assert_has(
        &job["notes"],
        "Attempt 1 does not count. Node bee2 was out of touch",
    );

    let second = user
        .get(&format!("/api/v1/jobs/{again}/log?attempt=2"))
        .text();
    assert_eq!(
        second,
        "Attempt 2 begins, from the job's inputs.\nready\nready\n"
    );
    assert_eq!(user.log(again), format!("ready\nready\n{second}"));
}

#[test]
fn a_node_that_restarts_within_the_grace_period_has_lost_its_jobs() {
    let mut cluster = Cluster::with_workers(1, "");
    let user = cluster.admin.clone();
    let script = |directive| format!("#!/bin/bash\n{directive}\necho begun\nsleep 100\n");
    let [again, once] = ["#SBATCH --requeue", "#PBS -r n"]
        .map(|line| user.submit_texts(json!({}), &[("job.sh", &script(line))]));
    for id in [again, once] {
        user.wait_for_output(id, "begun", 1);
    }
    cluster.workers[0].kill();
    cluster.kill_supervisors_of("bee1");
    cluster.workers[0].start_again();
    let job = user.ends(once, "node_lost");
    assert_has(&job["outcome"], "Node bee1 was restarted");

    for attempt in 2..=4 {
        user.wait_for_output(again, "begun", attempt);
        cluster.kill_supervisors_of("bee1");
    }
    assert_eq!(user.ends(again, "node_lost")["attempt"], 4);
    assert!(user.list("jobs?state=running").is_empty());
    assert_eq!(cluster.nodes()[0]["cores_in_use"], 0);
}

#[test]
fn with_a_writable_mount_a_job_runs_again_only_when_its_node_or_an_admin_says_that_it_is_gone() {
    let shared = tempfile::tempdir().unwrap();
    let mut cluster = Cluster::with_workers(
        2,
        &format!("node_grace_s = 1\n{}", mount_config(shared.path())),
    );
    let admin = cluster.admin.clone();
    let ada = cluster.user("ada");
    let hold_lock =
        "flock -n $1 sh -c 'echo locked; [ -e $0.again ] || { touch $0.again; sleep 100; }' $1";
    let spec =
        |name| json!({"requeue": true, "command": hold_lock, "args": [shared.path().join(name)]});
    let [unreleased, released] = ["a", "b"].map(|name| ada.submit_spec(spec(name)));
    wait_until("both to have their locks", || {
        ["a.again", "b.again"]
            .iter()
            .all(|name| shared.path().join(name).exists())
    });
    assert_eq!(
        [unreleased, released].map(|id| ada.job(id)["nodes"][0].clone()),
        ["bee1", "bee1"]
    );

    cluster.workers[0].kill();
    let waiting = wait_for("the requeue", || {
        Some(ada.job(released)["waiting"].clone())
            .filter(|waiting| waiting["reason"] == "lost_attempt")
    });
    assert_has(
        waiting,
        "It runs again when bee1 is back, or an admin releases it.",
    );

    ada.act(released, "release").refusal(403, "forbidden");
    admin.act(released, "release").expect(200);
    // The admin was wrong, and the lock shows it.
    assert_eq!(ada.ends(released, "exit_code")["attempt"], 2);

    cluster.restart_server();
    ada.waits(unreleased, "lost_attempt");
    cluster.workers[0].start_again();
    assert_eq!(ada.ends(unreleased, "completed")["attempt"], 2);
}

#[test]
fn a_worker_of_another_protocol_version_keeps_its_jobs_past_the_grace_period() {
    let mut cluster = Cluster::with_workers(2, "node_grace_s = 3");
    let user = cluster.admin.clone();
    let spec =
        json!({"hosts": ["bee1"], "command": "echo begun; until [ -e go ]; do sleep 0.02; done"});
    let id = user.submit_spec(spec);
    user.wait_for_output(id, "begun", 1);
    let saved = fs::read(cluster.path("bee1/credential.json")).unwrap();
    let saved: Value = serde_json::from_slice(&saved).unwrap();
    let old_worker = User::with_token(&cluster.url, saved["credential"].as_str().unwrap());

    // The second node falls silent later, so once it is down the first one's grace period is over
    // too.
    for worker in &mut cluster.workers {
        worker.kill();
    }
    let call_as_old_worker = || {
        old_worker
            .get("/worker/v1/connect")
            .refusal(400, "protocol_version");
    };
    wait_until("the silent node to be down", || {
        call_as_old_worker();
        cluster.nodes()[1]["state"] == "down"
    });
    let node = cluster.wait_for_node("bee1", "unknown");
    assert_has(&node["reason"], "speaks protocol v1");

    // On a busy machine the new worker may take longer to start than the grace period lasts.
    cluster.workers[0].start_again();
    wait_until("the new worker to connect", || {
        call_as_old_worker();
        cluster.nodes()[0]["state"] == "up"
    });
    cluster.tell_job("bee1", id, "go");
    user.ends(id, "completed");
}
