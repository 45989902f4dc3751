//! Holds, changes, start times and dependencies.

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, in_seconds, program, seconds_between};

fn kinds(user: &User, id: i64) -> String {
    user.list(&format!("jobs/{id}/events"))
        .iter()
        .map(|event| event["kind"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_held_job_is_built_and_changed_and_runs_once_released() {
    let mut cluster = Cluster::with_workers(2, "");
    let ada = cluster.user("ada");
    let id = ada.submit(json!({"hold": true, "nodes": 1}), &program("ring.c"));
    crate::harness::wait_until("the build", || ada.job(id)["state"] == "held");
    assert_eq!(
        ada.waits(id, "held")["message"],
        "Held by ada until it is released."
    );

    assert_has(
        ada.change(id, json!({"ranks": 999, "name": "x"}))
            .refusal(422, "never_fits"),
        "999 ranks is more than",
    );
    assert_has(
        ada.change(id, json!({"command": "true"}))
            .refusal(422, "invalid"),
        "can be changed",
    );
    assert_has(
        ada.change(
            id,
            json!({"depends_on": [{"condition": "after", "job": id}]}),
        )
        .refusal(422, "invalid"),
        "only for earlier jobs",
    );
    assert_eq!(ada.job(id)["name"], "ring.c");
    ada.change(id, json!({"ranks": 3, "time_limit_s": 90, "nodes": 0}))
        .expect(200);
    cluster.admin.act(id, "hold").expect(200);
    ada.act(id, "hold").expect(200);

    cluster.restart_server();
    assert_has(
        ada.act(id, "release").refusal(403, "forbidden"),
        "An admin has held",
    );
    cluster.admin.act(id, "release").expect(200);
    let job = ada.ends(id, "completed");
    assert_eq!(
        [&job["ranks"], &job["time_limit_s"], &job["spec"]["ranks"]],
        [3, 90, 3]
    );
    assert_eq!(ada.log(id).matches("sum 3").count(), 3);
    assert_eq!(
        kinds(&ada, id),
        "submitted held layout_chosen build_started built changed layout_chosen held released started finished"
    );
    assert_eq!(
        ada.list(&format!("jobs/{id}/events"))
            .iter()
            .filter(|event| event["message"]
                == "Changed by ada: ranks 3; nodes none; time limit 1 min 30 s.")
            .count(),
        1
    );
    ada.act(id, "hold").refusal(409, "wrong_state");
    ada.ends(ada.rerun(id, json!({})).id(), "completed");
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

    let never =
        ada.submit_spec(json!({"command": "true", "earliest_start": "9999-12-31T23:59:59-01:00"}));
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
    let waited = ada
        .list("usage?by=job")
        .into_iter()
        .find(|row| row["job"] == second)
        .unwrap()["max_wait_s"]
        .as_f64()
        .unwrap();
    assert!(
        waited < seconds_between(&soon, &ada.job(second)["started_at"]) + 0.001,
        "the time before it was put first is no wait"
    );
    ada.clear_queue();
}

#[test]
fn each_dependency_is_met_or_ends_its_job_with_the_cause() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let after = |condition: &str, job: i64| json!({"command": "true", "depends_on": [{"condition": condition, "job": job}]});
    let conditions = ["after", "afterok", "afternotok", "afterany"];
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
        before
            .into_iter()
            .chain(afterwards)
            .zip(causes.iter().cycle())
            .for_each(|(id, cause)| drop(ada.ends(id, cause)));
    }

    let running = ada.occupy(json!({"time_limit_s": 600}));
    ada.ends(ada.submit_spec(after("after", running)), "completed");
    let chain: Vec<i64> = (0..3)
        .scan(running, |last, _| {
            Some(ada.submit_spec(after("afterok", *last))).inspect(|id| *last = *id)
        })
        .collect();
    assert!(
        seconds_between(
            &ada.job(running)["started_at"],
            &ada.waits(chain[1], "dependency")["estimated_start"]
        ) >= 4200.0
    );
    assert_has(
        cluster
            .user("bob")
            .post("/api/v1/jobs", after("afterok", running))
            .refusal(422, "invalid"),
        "You have no job",
    );
    ada.cancel(running);
    let last: Value = ada.ends(chain[2], "dependency");
    assert_eq!(
        last["outcome"]["message"],
        format!(
            "It was waiting for job {} to succeed, and that job was cancelled.",
            chain[1]
        )
    );
    assert_eq!(last["state"], "cancelled");
}
