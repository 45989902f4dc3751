//! Backups, through `skep admin backup` and `skep admin restore`.

use serde_json::json;

use crate::harness::{Cluster, SKEP, User, assert_has, program, shell_in};
use crate::system::support::skep_admin;

/// Runs `skep admin`, and checks that its standard error contains `words`.
#[track_caller]
fn assert_admin_says(cluster: &Cluster, line: &str, words: &str) {
    let (_, _, stderr) = skep_admin(cluster, line);
    assert_has(stderr, words);
}

#[test]
fn a_backup_of_a_running_server_brings_back_users_jobs_logs_and_files() {
    let cluster = Cluster::builder().args(&["--cores", "2"]).start();
    let ada = cluster.user("ada");
    ada.put("/api/v1/home/files/notes/to-do", b"all of it")
        .expect(200);
    let ring = ada.submit(json!({"ranks": 2}), &program("ring.c"));
    let writer = ada.submit_spec(json!({"command": "echo printed; echo written >out"}));
    let held = ada.submit_spec(json!({"command": "echo in its turn", "hold": true}));
    let before = [ring, writer].map(|id| (ada.ends(id, "completed"), ada.log(id)));
    let running = ada.submit_spec(json!({"command": "echo begun; sleep 300"}));
    ada.wait_for_output(running, "begun", 1);

    let backup = "backup --data server saved.tar.gz";
    assert_admin_says(&cluster, backup, "with 4 jobs");
    assert_admin_says(&cluster, backup, "exists already");
    let too_late = ada.submit_spec(json!({"command": "true"}));
    ada.ends(too_late, "completed");
    ada.clear_queue();

    let restored = restore_only_a_whole_backup_into_an_empty_folder(&cluster);
    let ada = User::with_token(&restored.url, &ada.token);
    ada.log_in("ada");
    assert_eq!([ring, writer].map(|id| (ada.job(id), ada.log(id))), before);
    assert_eq!(ada.file(writer, "out").text(), "written\n");
    assert_eq!(
        ada.get("/api/v1/home/files/notes/to-do").text(),
        "all of it"
    );

    // The job that was running is lost, and the one that was held can still run.
    ada.ends(running, "node_lost");
    ada.act(held, "release").expect(200);
    ada.ends(held, "completed");
    assert_eq!(ada.log(running), "begun\n");
    assert_eq!(ada.log(held), "in its turn\n");

    assert_eq!(ada.shell("echo new"), "new\n");
    assert_eq!(restored.nodes().len(), 1);

    let after = ada.submit_spec(json!({"command": "true"}));
    assert!(after > too_late + 1, "ids are given out again");
    ada.ends(after, "completed");
}

/// Returns a new cluster on the restored data.
fn restore_only_a_whole_backup_into_an_empty_folder(cluster: &Cluster) -> Cluster {
    let over_the_original = "restore --data server saved.tar.gz";
    assert_admin_says(cluster, over_the_original, "another server is using it");

    shell_in(
        &cluster.path(""),
        "head -c -4 saved.tar.gz >cut.tar.gz; [ $(stat -c %a saved.tar.gz) = 600 ]",
    );
    for damaged in ["cut.tar.gz", "skep.toml"] {
        let line = format!("restore --data restored {damaged}");
        assert_admin_says(cluster, &line, "not a whole backup");
    }

    shell_in(
        &cluster.path(""),
        &format!("{SKEP} admin restore --data restored - <saved.tar.gz"),
    );
    let again = "restore --data restored saved.tar.gz";
    assert_admin_says(cluster, again, "holds a cluster already");

    Cluster::builder()
        .args(&["--cores", "2"])
        .data(cluster.path("restored"))
        .start()
}
