//! Results that do not come back in the usual way are still not lost.

use std::fs;

use serde_json::json;

use crate::harness::{Cluster, Lan, assert_has, wait_until};

#[test]
fn results_past_the_limits_stay_on_the_node_until_they_are_collected() {
    let mut cluster = Cluster::with_workers(1, "result_limit_mb = 1");
    let spec = json!({"command": "echo small > kept; head -c 5M /dev/urandom > dump"});
    let id = cluster.admin.submit_spec(spec);
    let job = cluster.admin.ends(id, "results_incomplete");
    assert_has(&job["outcome"]["message"], "stays on bee1 for a day");
    assert!(job["folder_kept_until"].is_string());
    let folder = cluster.path(format!("bee1/work/{id}-run-1"));
    let dump = fs::read(folder.join("job/dump")).unwrap();

    cluster.admin.prints(&format!("collect {id}"));
    wait_until("the node to try again", || {
        cluster.admin.job(id)["notes"]
            .to_string()
            .contains("still incomplete")
    });

    cluster.restart_server_with("result_limit_mb = 10");
    cluster.workers[0].kill();
    cluster.workers[0].start_again();
    cluster.wait_for_node("bee1", "up");
    let user = &cluster.admin;
    wait_until("the request to reach the node", || {
        user.act(id, "collect").status == 200
    });
    wait_until("the folder to be removed", || !folder.exists());

    let job = user.job(id);
    assert_has(&job["notes"], "The rest of its results were collected");
    assert!(job["folder_kept_until"].is_null());
    assert!(user.file(id, "dump").body == dump);
}

#[test]
fn a_kept_folder_goes_when_its_job_has_been_deleted() {
    let mut cluster = Cluster::with_workers(1, "file_limit = 2");
    let id = cluster.admin.submit_spec(json!({"command": "touch a b c"}));
    cluster.admin.ends(id, "results_incomplete");
    cluster
        .admin
        .delete(&format!("/api/v1/jobs/{id}"))
        .expect(204);

    cluster.restart_server();
    wait_until("the folder to be removed", || {
        !cluster.path(format!("bee1/work/{id}-run-1")).exists()
    });
}

#[test]
#[ignore = "it takes root"]
fn a_lost_node_that_returns_adds_its_files_and_output() {
    Lan::with_cluster("return", 1, "node_grace_s = 1", |lan, cluster| {
        let user = &cluster.admin;
        let command =
            "echo ready; until rm go 2>/dev/null; do sleep 0.05; done; echo 42 > result; echo done";
        let [once, again] = [false, true]
            .map(|requeue| user.submit_spec(json!({"command": command, "requeue": requeue})));
        for id in [once, again] {
            user.wait_for_output(id, "ready", 1);
        }

        lan.cut(1);
        user.ends(once, "node_lost");
        for id in [once, again] {
            cluster.tell_job("bee1", id, "go");
            let spool = cluster.path(format!("bee1/work/{id}-run-1/spool"));
            wait_until("the program to end", || {
                fs::read_to_string(&spool).unwrap().contains("ended")
            });
        }
        lan.reconnect(1);

        for id in [once, again] {
            wait_until("the node's report", || {
                user.job(id)["notes"]
                    .to_string()
                    .contains("ended there with exit code 0")
            });
            assert_has(user.log(id), "done\n");
        }
        assert_eq!(user.file(once, "result").text(), "42\n");
        assert_eq!(user.file(again, "_attempt-1/result").text(), "42\n");
        user.clear_queue();
    });
}

#[test]
fn a_job_whose_supervisor_is_killed_keeps_what_it_wrote() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    let id = user.submit_spec(json!({"command": "echo 7 > checkpoint; echo ready; sleep 100"}));
    user.wait_for_output(id, "ready", 1);

    cluster.kill_supervisors_of("bee1");
    user.ends(id, "node_lost");
    assert_eq!(user.file(id, "checkpoint").text(), "7\n");
}

#[test]
fn an_array_says_that_results_stayed_behind_and_collects_them_for_all_members() {
    let mut cluster = Cluster::with_workers(1, "file_limit = 1");
    let spec = json!({"array": "1-2", "command": "touch a$SKEP_ARRAY_INDEX b$SKEP_ARRAY_INDEX"});
    let id = cluster.admin.submit_spec(spec);
    cluster.admin.ends(id, "array_failed");
    let (_, _, stderr) = cluster.admin.run(
        &format!("fetch {id} -o {}", cluster.path("fetched").display()),
        "",
    );
    assert_has(stderr, "only on their nodes");

    cluster.restart_server_with("");
    let user = &cluster.admin;
    wait_until("the request to reach the node", || {
        user.act(id, "collect").status == 200
    });
    wait_until("the folders to be collected", || {
        user.job(id)["folder_kept_until"].is_null()
    });
    assert_eq!(user.paths(id), ["a1", "a2", "b1", "b2"]);
}
