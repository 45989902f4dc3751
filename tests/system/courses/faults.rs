//! What happens to a hand-in when the cluster fails, and what its author sees of its jobs meanwhile.

use serde_json::{Value, json};

use super::{Class, program_that_prints};
use crate::harness::{Cluster, User, wait_for, wait_until};

const DEFINITION: &str = "title = \"Wait\"\nattempts = 1\n[[check]]\nname = \"secret\"\nranks = [1]\npoints = 3\nhidden = true\ninput_file = \"secret.txt\"\n";
const SECRET: &str = "the hidden input\n";

/// This program gives the right answer once the test lets it.
const WAITING_PROGRAM: &str = r#"#include <stdio.h>
#include <unistd.h>
int main(void) {
    fputs("waiting\n", stderr);
    while (access("go", F_OK) != 0) usleep(20000);
    puts("done");
    return 0;
}
"#;

/// Waits until a run with a higher id than `after` has begun to wait, and returns its job.
fn waiting_run(admin: &User, after: i64) -> Value {
    wait_for("the hand-in to run", || {
        let group = admin
            .list("jobs?state=running")
            .into_iter()
            .find(|job| job["id"].as_i64() > Some(after))?;
        let member = admin.list(&format!("jobs?array={}", group["id"])).pop()?;
        let log = admin.get(&format!("/api/v1/jobs/{}/log", member["id"]));
        log.text().contains("waiting").then_some(member)
    })
}

fn assert_hidden_from(student: &User, run: &Value) {
    for id in [&run["id"], &run["member"]["array"]] {
        for part in [
            "",
            "/log",
            "/files",
            "/files/secret.txt",
            "/diagnosis",
            "/profile",
        ] {
            student.get(&format!("/api/v1/jobs/{id}{part}")).expect(404);
        }
        let id = id.as_i64().unwrap();
        student.rerun(id, json!({})).expect(404);
        student.act(id, "cancel").expect(404);
        student
            .post("/api/v1/templates", json!({"name": "leak", "job": id}))
            .expect(404);
        let heir = json!({"command": "true", "depends_on": [{"condition": "afterany", "job": id}]});
        student.post("/api/v1/jobs", heir).expect(422);
    }
    assert_eq!(student.list("jobs"), [] as [Value; 0]);
    assert_eq!(student.prints("sacct --noheader"), "");

    // Asking whether the server has a content must not confirm a guess.
    let guess =
        json!({"digest": blake3::hash(SECRET.as_bytes()).to_string(), "size": SECRET.len()});
    let missing = student.post("/api/v1/uploads", json!({"contents": [guess]}));
    assert_eq!(
        missing.expect(200).json()["items"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_hand_in_outlives_a_lost_node_and_a_killed_server_and_its_jobs_stay_hidden() {
    let mut class = Class::on(Cluster::with_workers(1, ""));
    let solution = program_that_prints("done");
    class.push(
        "wait",
        &[
            ("assignment.toml", DEFINITION),
            ("solution/wait.c", &solution),
            ("data/secret.txt", SECRET),
        ],
    );
    let admin = class.cluster.admin.clone();
    wait_until("the solution's jobs to be deleted", || {
        admin.list("jobs").is_empty()
    });

    class.write("work", &[("wait.c", WAITING_PROGRAM)]);
    let hand_in = class.json(&class.ada, "handin mpi101/wait work/wait.c --no-wait");
    let first = waiting_run(&admin, 0);
    assert_hidden_from(&class.ada, &first);

    class.cluster.kill_supervisors_of("bee1");
    let second = waiting_run(&admin, first["id"].as_i64().unwrap());
    class.cluster.restart_server();
    let third = waiting_run(&admin, second["id"].as_i64().unwrap());
    class
        .cluster
        .tell_job("bee1", third["id"].as_i64().unwrap(), "go");

    let graded = class
        .ada
        .get(&format!("/api/v1/hand-ins/{}?wait=90", hand_in["id"]))
        .expect(200)
        .json();
    assert_eq!(
        (&graded["attempt"], &graded["points"]),
        (&json!(1), &json!(3.0)),
        "{graded:#}"
    );
    wait_until("its jobs to be deleted", || admin.list("jobs").is_empty());
    assert_eq!(class.points("ada", "wait"), 3.0);
}
