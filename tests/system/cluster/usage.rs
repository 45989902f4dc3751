//! Accounting of the cores that jobs have used.

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, seconds_between};

#[test]
fn usage_adds_up_by_every_key_and_outlives_the_jobs() {
    let cluster = Cluster::with_workers(1, "");
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    admin
        .set("groups/physics", json!({"members": ["ada"]}))
        .expect(200);

    // Ada's job has both cores, so Bob's waits for it. Her job's name would be a formula in a
    // spreadsheet.
    let adas_id = ada.occupy(json!({"name": "=1+1;@x, \"é\"", "exclusive": true}));
    let bobs_id = bob.submit_spec(json!({"command": "true"}));
    assert_eq!(ada.list("usage")[0]["jobs"], 1, "a running job counts");

    ada.cancel(adas_id);
    let adas_job = ada.wait(adas_id);
    let bobs_job = bob.ends(bobs_id, "completed");
    ada.delete("/api/v1/jobs/1").expect(204);

    every_grouping_has_the_real_totals(admin, &adas_job, &bobs_job);
    a_user_sees_only_their_own_usage(&bob, &bobs_job);
    a_report_covers_the_time_that_is_asked_for(admin, &adas_job);

    let csv = admin.prints("usage --by job --user ada --csv");
    assert_has(
        csv,
        "utilisation,gpu_hours\n,1,\"'=1+1;'@x, \"\"é\"\"\",ada,physics,batch,1,",
    );
}

fn run_time_s(job: &Value) -> f64 {
    seconds_between(&job["started_at"], &job["finished_at"])
}

fn every_grouping_has_the_real_totals(admin: &User, adas_job: &Value, bobs_job: &Value) {
    let adas = 2.0 * run_time_s(adas_job);
    let bobs = run_time_s(bobs_job);
    let in_kolkata = "by=queue&period=hour&time_zone=Asia/Kolkata";

    for (query, field, value, expected_core_s) in [
        ("by=user", "user", "ada", adas),
        ("by=group&period=week", "group", "physics", adas),
        ("by=group", "group", "", bobs),
        (in_kolkata, "queue", "batch", adas + bobs),
        ("user=BOB&period=month", "user", "", bobs),
        ("to=2020-01-31", "user", "", 0.0),
    ] {
        let mut core_s = 0.0;
        for row in admin.list(&format!("usage?{query}")) {
            if row[field].as_str().unwrap_or_default() == value {
                core_s += row["core_hours"].as_f64().unwrap() * 3600.0;
            }
        }
        assert!(
            (core_s - expected_core_s).abs() < 1e-6,
            "{query}: {core_s} is not {expected_core_s}"
        );
    }
}

fn a_user_sees_only_their_own_usage(bob: &User, job: &Value) {
    let rows = bob.list("usage?by=user");
    let wait_s = seconds_between(&job["submitted_at"], &job["started_at"]);
    assert_eq!(rows.len(), 1);
    assert_eq!(rows[0]["max_wait_s"].as_f64(), Some(wait_s));

    bob.get("/api/v1/usage?user=ada").refusal(403, "forbidden");
}

fn a_report_covers_the_time_that_is_asked_for(admin: &User, exclusive_job: &Value) {
    let from = exclusive_job["started_at"].as_str().unwrap();
    let to = exclusive_job["finished_at"].as_str().unwrap();
    let during_job = admin.list(&format!("usage?from={from}&to={to}"));
    assert_eq!(during_job[0]["utilisation"], 1.0);

    let february = admin.list("usage?period=day&from=2020-02-01&to=2020-02-29");
    assert_eq!(february.len(), 29);

    let too_many = admin.get("/api/v1/usage?period=hour&from=2020-01-01");
    assert_has(too_many.refusal(422, "invalid"), "more than 1000 periods");
}
