//! Why jobs wait: holds, changes, start times and dependencies.

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, in_seconds, program, seconds_between, wait_until};
use crate::system::support::{column, job_ids};

#[test]
fn a_held_job_is_built_and_changed_and_runs_once_released() {
    let mut cluster = Cluster::with_workers(2, "");
    let ada = cluster.user("ada");
    let id = ada.submit(json!({"hold": true, "nodes": 1}), &program("ring.c"));
    wait_until("the build", || ada.job(id)["state"] == "held");
    assert_eq!(
        ada.waits(id, "held")["message"],
        "Held by ada until it is released."
    );

    bad_changes_are_refused_whole(&ada, id);
    ada.change(id, json!({"ranks": 3, "time_limit_s": 90, "nodes": 0}))
        .expect(200);

    // Her own hold does not replace an admin's, which outlasts a restart.
    cluster.admin.act(id, "hold").expect(200);
    ada.act(id, "hold").expect(200);

    cluster.restart_server();
    let reply = ada.act(id, "release");
    assert_has(reply.refusal(403, "forbidden"), "An admin has held");
    cluster.admin.act(id, "release").expect(200);

    let job = ada.ends(id, "completed");
    assert_eq!(job["ranks"], 3);
    assert_eq!(job["time_limit_s"], 90);
    assert_eq!(job["spec"]["ranks"], 3);
    assert_eq!(ada.log(id).matches("sum 3").count(), 3);
    the_history_has_each_step_once(&ada, id);

    // An ended job cannot be held, and running it again does not repeat its hold.
    ada.act(id, "hold").refusal(409, "wrong_state");
    ada.ends(ada.rerun(id, json!({})).id(), "completed");
}

fn bad_changes_are_refused_whole(ada: &User, id: i64) {
    let too_wide = ada.change(id, json!({"ranks": 999, "name": "x"}));
    assert_has(
        too_wide.refusal(422, "never_fits"),
        "999 ranks is more than",
    );

    let other_command = ada.change(id, json!({"command": "true"}));
    assert_has(other_command.refusal(422, "invalid"), "can be changed");
    let on_itself = json!({"depends_on": [{"condition": "after", "job": id}]});
    let detail = ada.change(id, on_itself).refusal(422, "invalid");
    assert_has(detail, "only for earlier jobs");

    assert_eq!(ada.job(id)["name"], "ring.c");
}

fn the_history_has_each_step_once(ada: &User, id: i64) {
    let events = ada.list(&format!("jobs/{id}/events"));
    let expected = "submitted held layout_chosen build_started built changed layout_chosen held \
         released started finished";
    let expected: Vec<&str> = expected.split(' ').collect();
    assert_eq!(column(&events, "kind"), expected);

    let message = "Changed by ada: ranks 3; nodes none; time limit 1 min 30 s.";
    let changes = events.iter().filter(|event| event["message"] == message);
    assert_eq!(changes.count(), 1);
}

#[test]
fn a_job_starts_by_itself_at_its_earliest_start_or_when_an_admin_puts_it_first() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let [soon, late] = [2, 86_400].map(|seconds| json!(in_seconds(seconds)));
    let [first, second] = [&soon, &late]
        .map(|time| ada.submit_spec(json!({"command": "true", "earliest_start": time})));
    assert_eq!(ada.waits(second, "earliest_start")["estimated_start"], late);
    assert!(seconds_between(&soon, &ada.ends(first, "completed")["started_at"]) >= 0.0);

    let spec = json!({"command": "true", "earliest_start": "9999-12-31T23:59:59-01:00"});
    let never = ada.submit_spec(spec);
    assert_eq!(
        ada.waits(never, "earliest_start")["estimated_start"],
        "9999-12-31T23:59:59.999Z"
    );

    let running = ada.occupy(json!({"ranks": 2}));
    let other = ada.occupy(json!({"ranks": 2}));
    assert_eq!(
        cluster.admin.act(second, "expedite").expect(200).json()["waiting"]["position"],
        1
    );

    ada.cancel(running);
    let end = ada.ends(second, "completed")["finished_at"].clone();
    assert!(seconds_between(&end, &ada.starts(other)["started_at"]) >= 0.0);

    let usage = ada.list("usage?by=job");
    let row = usage.iter().find(|row| row["job"] == second).unwrap();
    let since_soon = seconds_between(&soon, &ada.job(second)["started_at"]);
    assert!(
        row["max_wait_s"].as_f64().unwrap() < since_soon + 0.001,
        "the time before it was put first is no wait"
    );
    ada.clear_queue();
}

/// Returns the spec of a job that depends on another.
fn after(condition: &str, job: i64) -> Value {
    json!({"command": "true", "depends_on": [{"condition": condition, "job": job}]})
}

#[test]
fn each_dependency_is_met_or_ends_its_job_with_the_cause() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let conditions = ["after", "afterok", "afternotok", "afterany"];
    // Each case has the first job's command, what is done to that job, and an ending for each
    // condition.
    let cases = [
        (
            "true",
            "release",
            ["completed", "completed", "dependency", "completed"],
        ),
        (
            "false",
            "release",
            ["completed", "dependency", "completed", "completed"],
        ),
        (
            "true",
            "cancel",
            ["dependency", "dependency", "completed", "completed"],
        ),
    ];

    for (command, action, causes) in cases {
        let first = ada.submit_spec(json!({"command": command, "hold": true}));
        let before = conditions.map(|condition| ada.submit_spec(after(condition, first)));
        assert_eq!(
            ada.waits(before[1], "dependency")["message"],
            format!("Waiting for job {first} to succeed.")
        );

        ada.act(first, action).expect(200);
        ada.wait(first);
        let afterwards = conditions.map(|condition| ada.submit_spec(after(condition, first)));

        for dependents in [before, afterwards] {
            for (id, cause) in dependents.into_iter().zip(causes) {
                ada.ends(id, cause);
            }
        }
    }
}

#[test]
fn a_chain_of_dependencies_has_an_estimated_start_and_is_cancelled_with_its_first_job() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let running = ada.occupy(json!({"time_limit_s": 600}));
    ada.ends(ada.submit_spec(after("after", running)), "completed");
    let first = ada.submit_spec(after("afterok", running));
    let second = ada.submit_spec(after("afterok", first));
    let third = ada.submit_spec(after("afterok", second));

    // The two jobs before it may take ten minutes and an hour.
    let waiting = ada.waits(second, "dependency");
    let started_at = &ada.job(running)["started_at"];
    assert!(seconds_between(started_at, &waiting["estimated_start"]) >= 4200.0);

    let reply = cluster
        .user("bob")
        .post("/api/v1/jobs", after("afterok", running));
    assert_has(reply.refusal(422, "invalid"), "You have no job");

    ada.cancel(running);
    let last = ada.ends(third, "dependency");
    let message =
        format!("It was waiting for job {second} to succeed, and that job was cancelled.");
    assert_eq!(last["outcome"]["message"], message);
    assert_eq!(last["state"], "cancelled");
}

#[test]
fn a_changed_job_loses_a_note_that_no_longer_holds() {
    let cluster = Cluster::with_workers_of(1, 2, "");
    let admin = &cluster.admin;
    let job = admin.occupy(json!({"ranks": 4, "hold": true}));
    let is_noted = || {
        admin.job(job)["notes"]
            .to_string()
            .contains("oversubscribed")
    };
    assert!(is_noted());

    admin.change(job, json!({"ranks": 2})).expect(200);
    assert!(!is_noted());
    admin.change(job, json!({"ranks": 3})).expect(200);
    assert!(is_noted());
}

#[test]
fn a_job_that_asks_for_more_memory_or_nodes_goes_to_the_back() {
    let cluster = Cluster::with_workers_of(2, 2, "");
    let admin = &cluster.admin;
    admin.starts(admin.occupy(json!({"ranks": 4})));
    let spec = json!({"ranks": 2, "memory_mb": 100});
    let first = cluster.user("ada").occupy(spec.clone());
    let second = cluster.user("bob").occupy(spec);
    let order = || job_ids(&admin.list("schedule")[1..]);

    admin.change(first, json!({"memory_mb": 200})).expect(200);
    assert_eq!(order(), [second, first]);
    admin.change(second, json!({"nodes": 2})).expect(200);
    assert_eq!(order(), [first, second]);
    admin.clear_queue();
}
