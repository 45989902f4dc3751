//! No slip with the server's data folder or its settings costs anybody their data.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Cluster, SKEP, assert_has, outcome, shell_in, wait_until};

/// Returns a cluster whose server has stopped cleanly, and a job that has a log and a result.
fn stopped_after_a_job(config: &str) -> (Cluster, i64) {
    let mut cluster = Cluster::builder().config(config).start();
    let spec = json!({"command": "echo precious | tee result"});
    let id = cluster.admin.submit_spec(spec);
    cluster.admin.ends(id, "completed");
    cluster.server.signal(Signal::TERM);
    assert!(cluster.server.wait().success());
    (cluster, id)
}

#[test]
fn a_server_refuses_to_start_without_its_database_and_deletes_nothing() {
    let (mut cluster, id) = stopped_after_a_job("");
    let data = cluster.path("server");
    shell_in(
        &data,
        "mv skep.db ../saved.db; rm -f skep.db-wal skep.db-shm",
    );

    for slip in ["true", "touch skep.db", "sqlite3 skep.db VACUUM"] {
        shell_in(&data, slip);
        for command in [
            &["server", "--listen", "127.0.0.1:0"][..],
            &["admin", "token"],
        ] {
            let (code, _, stderr) =
                outcome(Command::new(SKEP).args(command).arg("--data").arg(&data));
            assert_ne!(code, 0, "{slip}");
            assert_has(stderr, "skep.db is missing or empty");
        }
    }

    // The one file is enough, because a clean stop has emptied the write-ahead log.
    fs::rename(cluster.path("saved.db"), data.join("skep.db")).unwrap();
    cluster.start_server_again();
    assert_eq!(cluster.admin.log(id), "precious\n");
    assert_eq!(cluster.admin.file(id, "result").text(), "precious\n");
}

#[test]
fn a_retention_time_of_zero_keeps_files_for_ever() {
    let (mut cluster, id) = stopped_after_a_job("job_file_retention = \"0d\"");
    let long_ago = "UPDATE jobs SET finished_at = 1; INSERT INTO sessions (hash, data, expires_at) \
         VALUES ('old', '{}', 1)";
    shell_in(
        &cluster.path("server"),
        &format!("sqlite3 skep.db \"{long_ago}\""),
    );

    // Expired sessions are removed after old files are.
    cluster.start_server_again();
    wait_until("the first sweep", || {
        let mut count = Command::new("sqlite3");
        count
            .arg(cluster.path("server/skep.db"))
            .arg("SELECT count(*) FROM sessions WHERE expires_at = 1");
        let (_, expired, _) = outcome(&mut count);
        expired == "0\n"
    });
    assert_eq!(cluster.admin.file(id, "result").text(), "precious\n");
}

#[test]
fn an_older_copy_of_the_database_gives_no_job_id_out_again() {
    let (mut cluster, _) = stopped_after_a_job("");
    shell_in(&cluster.path("server"), "cp skep.db ../older.db");
    cluster.start_server_again();
    let spec = json!({"command": "true", "hold": true});
    let forgotten = cluster.admin.submit_spec(spec);

    cluster.server.kill();
    shell_in(
        &cluster.path("server"),
        "rm -f skep.db-wal skep.db-shm; cp ../older.db skep.db",
    );
    cluster.start_server_again();

    let spec = json!({"command": "true", "hold": true});
    let next = cluster.admin.submit_spec(spec);
    assert_eq!(next, forgotten + 1);
}
