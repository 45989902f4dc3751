//! `skep admin backup` and `restore`.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

fn admin(cluster: &Cluster, line: &str) -> (i32, String, String) {
    outcome(
        Command::new(SKEP)
            .arg("admin")
            .args(line.split(' '))
            .current_dir(cluster.path("")),
    )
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

    assert_has(
        admin(&cluster, "backup --data server saved.tar.gz").2,
        "with 4 jobs",
    );
    assert_has(
        admin(&cluster, "backup --data server saved.tar.gz").2,
        "exists already",
    );
    let too_late = ada.submit_spec(json!({"command": "true"}));
    ada.ends(too_late, "completed");
    ada.clear_queue();
    assert_has(
        admin(&cluster, "restore --data server saved.tar.gz").2,
        "another server is using it",
    );
    shell_in(
        &cluster.path(""),
        "head -c -4 saved.tar.gz >cut.tar.gz; [ $(stat -c %a saved.tar.gz) = 600 ]",
    );
    for damaged in ["cut.tar.gz", "skep.toml"] {
        assert_has(
            admin(&cluster, &format!("restore --data restored {damaged}")).2,
            "not a whole backup",
        );
    }
    shell_in(
        &cluster.path(""),
        &format!("{SKEP} admin restore --data restored - <saved.tar.gz"),
    );
    assert_has(
        admin(&cluster, "restore --data restored saved.tar.gz").2,
        "holds a cluster already",
    );

    let restored = Cluster::builder()
        .args(&["--cores", "2"])
        .data(cluster.path("restored"))
        .start();
    let ada = User::with_token(&restored.url, &ada.token);
    ada.log_in("ada");
    assert_eq!([ring, writer].map(|id| (ada.job(id), ada.log(id))), before);
    assert_eq!(
        [
            ada.file(writer, "out").text(),
            ada.get("/api/v1/home/files/notes/to-do").text()
        ],
        ["written\n", "all of it"]
    );
    ada.ends(running, "node_lost");
    ada.act(held, "release").expect(200);
    ada.ends(held, "completed");
    assert_eq!(
        [ada.log(running), ada.log(held), ada.shell("echo new")],
        ["begun\n", "in its turn\n", "new\n"]
    );
    assert_eq!(restored.nodes().len(), 1);

    let after = ada.submit_spec(json!({"command": "true"}));
    assert!(after > too_late + 1, "ids are given out again");
    ada.ends(after, "completed");
}
