//! Disks that something else has filled.

use std::process::Command;

use serde_json::json;

use super::{assert_counted_once, goes_on};
use crate::harness::{Cluster, SKEP, assert_has, program, wait_for, wait_until, with_own_mounts};

#[test]
#[ignore = "it takes root"]
fn with_its_disk_full_the_server_says_so_damages_nothing_and_recovers_by_itself() {
    with_own_mounts(|| {
        let mut cluster = Cluster::builder()
            .args(&["--no-worker"])
            .small_disk("server")
            .start();
        cluster.add_worker("bee1", Command::new(SKEP), &[]);
        let (user, disk) = (&cluster.admin, cluster.disk.as_ref().unwrap());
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
        // The database may have room left in its own files.
        let mut acknowledged = Vec::new();
        let submit = || {
            user.post(
                "/api/v1/jobs",
                json!({"command": "echo once", "args": ["x".repeat(90_000)]}),
            )
        };
        wait_for("a refusal", || match submit() {
            reply if reply.status == 201 => {
                acknowledged.push(reply.id());
                None
            }
            reply => Some(reply),
        })
        .refusal(507, "disk_full");
        assert_eq!(user.get("/api/v1/home/files/notes").text(), "kept");
        cluster.tell_job("bee1", id, "enough");
        wait_until("the job's end", || cluster.supervisors().is_empty());
        assert_eq!(user.job(id)["state"], "running");

        disk.make_room();
        assert_counted_once(user, id, 1);
        acknowledged.push(submit().id());
        for &id in &acknowledged {
            user.ends(id, "completed");
            assert_eq!(user.log(id), "once\n");
        }
        assert_eq!(user.list("jobs?limit=1000").len(), acknowledged.len() + 1);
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
        let (user, disk) = (&cluster.admin, cluster.disk.as_ref().unwrap());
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
