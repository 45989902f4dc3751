//! A server whose clock was wrong for a while.

use serde_json::json;

use crate::harness::{Cluster, shell_in};

const DAY_MS: i64 = 24 * 3600 * 1000;

/// Restarts the server with its jobs' times as a clock that was off by this much would have left
/// them.
fn restart_with_times_off_by(cluster: &mut Cluster, offset_ms: i64) {
    cluster.server.kill();
    let update = format!(
        "UPDATE jobs SET submitted_at = submitted_at + {offset_ms}, started_at = \
         started_at + {offset_ms}"
    );
    shell_in(
        &cluster.path("server"),
        &format!("sqlite3 skep.db '{update}'"),
    );
    cluster.start_server_again();
}

#[test]
fn a_job_that_was_submitted_while_the_clock_was_ahead_starts() {
    let mut cluster = Cluster::start();
    let spec = json!({"command": "true", "hold": true});
    let id = cluster.admin.submit_spec(spec);
    restart_with_times_off_by(&mut cluster, DAY_MS);

    cluster.admin.act(id, "release").expect(200);
    cluster.admin.ends(id, "completed");
}

#[test]
fn a_job_is_charged_for_the_time_that_it_ran_whatever_the_clock_did() {
    let mut cluster = Cluster::with_workers(1, "");
    let spec = json!({"command": "echo begun; until [ -e go ]; do sleep 0.02; done"});
    let id = cluster.admin.submit_spec(spec);
    cluster.admin.wait_for_output(id, "begun", 1);
    restart_with_times_off_by(&mut cluster, -DAY_MS);

    cluster.tell_job("bee1", id, "go");
    cluster.admin.ends(id, "completed");
    let under_an_hour = "SELECT count(*) FROM usage WHERE finished_at - started_at < 3600000";
    shell_in(
        &cluster.path("server"),
        &format!("[ $(sqlite3 skep.db '{under_an_hour}') = 1 ]"),
    );
}
