//! Accounting.

use serde_json::json;

use crate::harness::{Cluster, assert_has, outcome, seconds_between};

#[test]
fn usage_adds_up_by_every_key_and_outlives_the_jobs() {
    let cluster = Cluster::with_workers(1, "");
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    admin
        .set("groups/physics", json!({"members": ["ada"]}))
        .expect(200);
    let first = ada.occupy(json!({"name": "=1+1;@x, \"é\"", "exclusive": true}));
    let second = bob.submit_spec(json!({"command": "true"}));
    assert_eq!(ada.list("usage")[0]["jobs"], 1, "a running job counts");
    ada.cancel(first);
    let [first, second] = [ada.wait(first), bob.ends(second, "completed")];
    ada.delete("/api/v1/jobs/1").expect(204);

    let [adas, bobs] = [(&first, 2.0), (&second, 1.0)]
        .map(|(job, cores)| cores * seconds_between(&job["started_at"], &job["finished_at"]));
    let core_s = |query: &str, field: &str, value: &str| -> f64 {
        let rows = admin
            .list(&format!("usage?{query}"))
            .into_iter()
            .filter(|row| row[field].as_str().unwrap_or_default() == value);
        rows.map(|row| row["core_hours"].as_f64().unwrap() * 3600.0)
            .sum()
    };
    let sums = [
        (core_s("by=user", "user", "ada"), adas),
        (core_s("by=group&period=week", "group", "physics"), adas),
        (core_s("by=group", "group", ""), bobs),
        (
            core_s(
                "by=queue&period=hour&time_zone=Asia/Kolkata",
                "queue",
                "batch",
            ),
            adas + bobs,
        ),
        (core_s("user=BOB&period=month", "user", ""), bobs),
        (core_s("to=2020-01-31", "user", ""), 0.0),
    ];
    assert!(
        sums.iter()
            .all(|(reported, real)| (reported - real).abs() < 1e-6),
        "{sums:?}"
    );
    let own = bob.list("usage?by=user");
    assert_eq!(
        (own.len(), own[0]["max_wait_s"].as_f64()),
        (
            1,
            Some(seconds_between(
                &second["submitted_at"],
                &second["started_at"]
            ))
        )
    );
    let during = format!(
        "usage?from={}&to={}",
        first["started_at"].as_str().unwrap(),
        first["finished_at"].as_str().unwrap()
    );
    assert_eq!(admin.list(&during)[0]["utilisation"], 1.0);
    assert_eq!(
        admin
            .list("usage?period=day&from=2020-02-01&to=2020-02-29")
            .len(),
        29
    );

    let csv = outcome(&mut admin.skep(&["usage", "--by", "job", "--user", "ada", "--csv"])).1;
    assert_has(
        csv,
        "utilisation\n,1,\"'=1+1;'@x, \"\"é\"\"\",ada,physics,batch,1,",
    );
    bob.get("/api/v1/usage?user=ada").refusal(403, "forbidden");
    assert_has(
        admin
            .get("/api/v1/usage?period=hour&from=2020-01-01")
            .refusal(422, "invalid"),
        "more than 1000 periods",
    );
}
