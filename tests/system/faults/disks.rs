//! Disks that something else has filled.

use std::process::Command;

use serde_json::json;

use super::{assert_counted_once, goes_on};
use crate::harness::{Cluster, SKEP, assert_has, program, wait_until, with_own_mounts};

#[test]
#[ignore = "it takes root"]
fn with_its_disk_full_the_server_says_so_damages_nothing_and_recovers_by_itself() {
    with_own_mounts(|| {
        let mut cluster = Cluster::builder()
            .args(&["--no-worker"])
            .small_disk("server")
            .start();
        cluster.add_worker("bee1", Command::new(SKEP), &[]);
        let user = &cluster.admin;
        let disk = cluster.disk.as_ref().unwrap();
        user.put("/api/v1/home/files/notes", b"kept").expect(200);
        let id = user.submit(json!({}), &program("count.c"));
        user.wait_for_output(id, "step 5\n", 1);

        disk.fill_but_for(0);
        assert_has(
            user.put("/api/v1/home/files/notes", &[1; 100_000])
                .refusal(507, "disk_full"),
            "disk is full",
        );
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
        let ending = user.submit_spec(
            json!({"command": "echo begun; until [ -e go ]; do sleep 0.02; done; seq 50000"}),
        );
        user.wait_for_output(counting, "step 5\n", 1);
        user.wait_for_output(ending, "begun", 1);

        disk.fill_but_for(0);
        assert_has(
            &cluster.wait_for_node("bee1", "draining")["reason"],
            "Its disk is nearly full",
        );
        cluster.tell_job("bee1", ending, "go");
        user.ends(ending, "completed");
        assert_eq!(user.log(ending).lines().count(), 50_001);
        let waiting = user.submit_spec(json!({"command": "true"}));
        user.waits(waiting, "nodes");

        disk.make_room();
        user.ends(waiting, "completed");
        goes_on(user, counting);
        cluster.tell_job("bee1", counting, "enough");
        assert_counted_once(user, counting, 1);
    });
}

#[test]
#[ignore = "it takes root"]
fn on_a_full_disk_people_log_in_cancel_and_delete_and_no_job_keeps_its_cores() {
    with_own_mounts(|| {
        let mut cluster = Cluster::builder()
            .args(&["--no-worker"])
            .small_disk("server")
            .start();
        cluster.add_worker("bee1", Command::new(SKEP), &[]);
        let ada = cluster.user("ada");
        ada.put("/api/v1/home/files/old", &[1; 100_000]).expect(200);
        let old = ada.submit_spec(json!({"command": "echo old"}));
        ada.ends(old, "completed");
        let command = "echo begun; until [ -e go ]; do sleep 0.02; done; echo last | tee result";
        let [cancelled, patient] = [(); 2].map(|()| ada.submit_spec(json!({"command": command})));
        for id in [cancelled, patient] {
            ada.wait_for_output(id, "begun", 1);
        }

        let disk = cluster.disk.as_ref().unwrap();
        disk.fill_but_for(0);
        assert_eq!(ada.get("/healthz").expect(503).text(), "disk full\n");
        assert_has(ada.get("/metrics").text(), "skep_server_disk_full 1");
        for _ in 0..20 {
            assert_has(
                cluster.anonymous().log_in("ada").get("/").text(),
                "disk is full",
            );
        }

        for id in [cancelled, patient] {
            cluster.tell_job("bee1", id, "go");
        }
        wait_until("the programs to end", || cluster.supervisors().is_empty());
        ada.cancel(cancelled);
        ada.ends(cancelled, "cancelled");
        assert_eq!(ada.job(patient)["state"], "running");
        ada.delete(&format!("/api/v1/jobs/{old}")).expect(204);
        ada.delete("/api/v1/home/files/old").expect(204);
        ada.ends(patient, "results_incomplete");

        disk.make_room();
        ada.get("/healthz").expect(200);
        wait_until("the request to reach the node", || {
            ada.act(patient, "collect").status == 200
        });
        wait_until("the rest to be collected", || {
            ada.job(patient)["folder_kept_until"].is_null()
        });
        assert_eq!(ada.log(patient), "begun\nlast\n");
        assert_eq!(ada.file(patient, "result").text(), "last\n");
    });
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
