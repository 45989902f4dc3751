//! Disks that something else has filled.

use std::process::Command;

use serde_json::json;

use super::{assert_counted_once, wait_for_progress};
use crate::harness::{Cluster, SKEP, User, assert_has, program, wait_until, with_own_mounts};

/// Starts a cluster with one worker, whose server has a disk that the test can fill.
fn with_a_small_server_disk() -> Cluster {
    let mut cluster = Cluster::builder()
        .args(&["--no-worker"])
        .small_disk("server")
        .start();
    cluster.add_worker("bee1", Command::new(SKEP), &[]);
    cluster
}

#[test]
#[ignore = "it takes root"]
fn with_its_disk_full_the_server_says_so_damages_nothing_and_recovers_by_itself() {
    with_own_mounts(|| {
        let cluster = with_a_small_server_disk();
        let user = &cluster.admin;
        let disk = cluster.disk.as_ref().unwrap();
        user.put("/api/v1/home/files/notes", b"kept").expect(200);
        let id = user.submit(json!({}), &program("count.c"));
        user.wait_for_output(id, "step 5\n", 1);

        disk.fill_but_for(0);
        let reply = user.put("/api/v1/home/files/notes", &[1; 100_000]);
        assert_has(reply.refusal(507, "disk_full"), "disk is full");
        user.upload(json!({"command": "true"}), &[("data", &[1; 100_000])])
            .refusal(507, "disk_full");
        user.post("/api/v1/jobs", json!({"command": "true"}))
            .refusal(507, "disk_full");
        assert_eq!(user.get("/api/v1/home/files/notes").text(), "kept");

        cluster.tell_job("bee1", id, "enough");
        wait_until("the job's end", || cluster.supervisors().is_empty());
        assert_eq!(user.job(id)["state"], "running");

        disk.make_room();
        assert_counted_once(user, id, 1);
        assert_eq!(user.shell("echo once"), "once\n");
    });
}

#[test]
#[ignore = "it takes root"]
fn with_its_disk_full_a_node_takes_no_jobs_and_loses_nothing_of_those_that_it_has() {
    with_own_mounts(|| {
        let config = "[health]\nmin_free_disk_mb = 20";
        let mut cluster = Cluster::builder()
            .args(&["--no-worker"])
            .config(config)
            .small_disk("bee1")
            .start();
        cluster.add_worker("bee1", Command::new(SKEP), &[]);
        let user = &cluster.admin;
        let disk = cluster.disk.as_ref().unwrap();
        let counting = user.submit(json!({}), &program("count.c"));
        let spec =
            json!({"command": "echo begun; until [ -e go ]; do sleep 0.02; done; seq 50000"});
        let ending = user.submit_spec(spec);
        user.wait_for_output(counting, "step 5\n", 1);
        user.wait_for_output(ending, "begun", 1);

        disk.fill_but_for(0);
        let node = cluster.wait_for_node("bee1", "draining");
        assert_has(&node["reason"], "Its disk is nearly full");
        cluster.tell_job("bee1", ending, "go");
        user.ends(ending, "completed");
        assert_eq!(user.log(ending).lines().count(), 50_001);
        let waiting = user.submit_spec(json!({"command": "true"}));
        user.waits(waiting, "nodes");

        disk.make_room();
        user.ends(waiting, "completed");
        wait_for_progress(user, counting);
        cluster.tell_job("bee1", counting, "enough");
        assert_counted_once(user, counting, 1);
    });
}

#[test]
#[ignore = "it takes root"]
fn on_a_full_disk_people_log_in_cancel_and_delete_and_no_job_keeps_its_cores() {
    with_own_mounts(|| {
        let cluster = with_a_small_server_disk();
        let ada = cluster.user("ada");
        ada.put("/api/v1/home/files/old", &[1; 100_000]).expect(200);
        let old = ada.submit_spec(json!({"command": "echo old"}));
        ada.ends(old, "completed");
        let command = "echo begun; until [ -e go ]; do sleep 0.02; done; echo last | tee result";
        let [cancelled, kept] = [(); 2].map(|()| ada.submit_spec(json!({"command": command})));
        for id in [cancelled, kept] {
            ada.wait_for_output(id, "begun", 1);
        }

        let disk = cluster.disk.as_ref().unwrap();
        disk.fill_but_for(0);
        the_server_says_so_and_lets_people_log_in(&cluster, &ada);

        // Both programs end, but their last output and their results cannot be stored.
        for id in [cancelled, kept] {
            cluster.tell_job("bee1", id, "go");
        }
        wait_until("the programs to end", || cluster.supervisors().is_empty());
        ada.cancel(cancelled);
        ada.ends(cancelled, "cancelled");
        assert_eq!(ada.job(kept)["state"], "running");

        ada.delete(&format!("/api/v1/jobs/{old}")).expect(204);
        ada.delete("/api/v1/home/files/old").expect(204);
        ada.ends(kept, "results_incomplete");

        disk.make_room();
        ada.get("/healthz").expect(200);
        the_rest_can_be_collected(&ada, kept);
    });
}

fn the_server_says_so_and_lets_people_log_in(cluster: &Cluster, ada: &User) {
    assert_eq!(ada.get("/healthz").expect(503).text(), "disk full\n");
    assert_has(ada.get("/metrics").text(), "skep_server_disk_full 1");
    for _ in 0..20 {
        let browser = cluster.anonymous().log_in("ada");
        assert_has(browser.get("/").text(), "disk is full");
    }
}

fn the_rest_can_be_collected(ada: &User, kept: i64) {
    wait_until("the request to reach the node", || {
        ada.act(kept, "collect").status == 200
    });
    wait_until("the rest to be collected", || {
        ada.job(kept)["folder_kept_until"].is_null()
    });
    assert_eq!(ada.log(kept), "begun\nlast\n");
    assert_eq!(ada.file(kept, "result").text(), "last\n");
}

#[test]
#[ignore = "it takes root"]
fn by_default_one_user_cannot_fill_the_servers_disk() {
    with_own_mounts(|| {
        let cluster = Cluster::builder()
            .args(&["--no-worker"])
            .small_disk("server")
            .start();
        let disk = cluster.disk.as_ref().unwrap();
        let at_first = disk.free_bytes();
        let ada = cluster.user("ada");

        let upload = |byte: u8| {
            ada.upload(
                json!({"command": "true"}),
                &[("input", &vec![byte; 16 << 20])],
            )
        };
        let refused = (0..=u8::MAX)
            .map(upload)
            .find(|reply| reply.status != 201)
            .unwrap();
        refused.refusal(413, "over_quota");
        assert!(disk.free_bytes() > at_first / 2);
    });
}
