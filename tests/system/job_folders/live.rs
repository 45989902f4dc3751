//! The files of a job that is still running.

use std::fs;

use serde_json::json;

use crate::harness::{Cluster, User, assert_has};
use crate::system::support::column;

#[test]
fn a_running_jobs_files_can_be_listed_previewed_and_fetched() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.user("ada");
    let command = "mpirun bash -c 'echo energy $(hostname) > $(hostname).log'; echo more >> \
         changed; mkfifo pipe; ln -s /etc/passwd link; echo ready; sleep 100";
    let spec = json!({"nodes": 2, "command": command});
    let id = user.submit_texts(spec, &[("changed", "some\n"), ("same", "same\n")]);
    user.wait_for_output(id, "ready", 1);

    only_regular_files_are_listed_and_served(user, id);

    // Its owner can ask for the end of a file, and nobody else for any of it.
    let route = format!("/api/v1/jobs/{id}/files/bee2.log");
    let tail = user.with_header("range", "bytes=-5").get(&route);
    assert_eq!(tail.expect(206).text(), "bee2\n");
    cluster.user("bob").get(&route).refusal(404, "not_found");

    let browser = cluster.anonymous().log_in("ada");
    assert_has(browser.get(&format!("/jobs/{id}")).text(), "bee2.log");
    assert_has(
        browser
            .get(&format!("/jobs/{id}/files?path=bee2.log"))
            .text(),
        "energy bee2",
    );

    let folder = cluster.path("fetched");
    user.prints(&format!("fetch {id} --output {}", folder.display()));
    assert_eq!(
        fs::read_to_string(folder.join("bee2.log")).unwrap(),
        "energy bee2\n"
    );
    user.clear_queue();
}

fn only_regular_files_are_listed_and_served(user: &User, id: i64) {
    let files = user.list(&format!("jobs/{id}/files"));
    assert_eq!(
        column(&files, "path"),
        ["bee1.log", "bee2.log", "changed", "same"]
    );
    assert_eq!(
        column(&files, "origin"),
        ["output", "output", "output", "input"]
    );

    assert_eq!(user.file(id, "changed").text(), "some\nmore\n");
    for path in ["pipe", "link", "missing"] {
        user.file(id, path).refusal(404, "not_found");
    }
}

#[test]
fn a_result_that_was_left_behind_can_be_fetched_from_its_node() {
    let cluster = Cluster::with_workers(1, "result_limit_mb = 1");
    let user = &cluster.admin;
    let id = user.submit_spec(json!({"command": "head -c 5M /dev/zero > dump; touch small"}));
    user.ends(id, "results_incomplete");

    assert_eq!(user.paths(id), ["dump", "small"]);
    assert_eq!(user.file(id, "dump").body.len(), 5 << 20);
}

#[test]
fn a_node_that_is_away_is_named_and_no_older_version_is_served() {
    let mut cluster = Cluster::with_workers(1, "");
    let spec = json!({"command": "echo new > data; echo ready; sleep 100"});
    let id = cluster.admin.submit_texts(spec, &[("data", "old\n")]);
    cluster.admin.wait_for_output(id, "ready", 1);

    cluster.workers[0].kill();
    cluster.wait_for_node("bee1", "unknown");
    let reply = cluster.admin.file(id, "data");
    assert_has(reply.refusal(503, "node_away"), "bee1");
    cluster.workers[0].start_again();
    cluster.admin.clear_queue();
}
