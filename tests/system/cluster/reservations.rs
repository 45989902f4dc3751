//! Reservations and maintenance windows.

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, in_seconds, seconds_between};

const WEEK_S: i64 = 604_800;

/// Reserves the cluster for ada each week, from half an hour from now, and returns the reservation.
fn reserve_weekly_lab(admin: &User) -> Value {
    let lab = json!({
        "start": in_seconds(1800),
        "end": in_seconds(9000),
        "weekly": true,
        "users": ["ada"],
        "time_zone": "UTC",
    });
    admin.set("reservations/lab", lab.clone()).expect(200);
    lab
}

#[test]
fn a_reservation_keeps_its_nodes_for_its_people() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let lab = reserve_weekly_lab(&cluster.admin);

    let short = bob.submit_spec(json!({"command": "true", "time_limit_s": 600}));
    bob.ends(short, "completed");
    let kept_out = bob.submit_spec(json!({"command": "true"}));
    let waiting = bob.waits(kept_out, "reservation");
    assert_eq!(waiting["estimated_start"], lab["end"]);

    let bound = ada.submit_spec(json!({"command": "true", "reservation": "lab"}));
    let waiting = ada.waits(bound, "reservation");
    assert_eq!(waiting["estimated_start"], lab["start"]);

    // Once the reservation is moved, nothing but the clock starts these two jobs.
    let lab = json!({"start": in_seconds(2), "end": in_seconds(6), "users": ["ada"]});
    cluster
        .admin
        .set("reservations/lab?force=true", lab.clone())
        .expect(200);
    let job = ada.starts(bound);
    assert!(seconds_between(&lab["start"], &job["started_at"]) >= 0.0);
    let job = bob.ends(kept_out, "completed");
    assert!(seconds_between(&lab["end"], &job["started_at"]) >= 0.0);
}

#[test]
fn a_weekly_reservation_repeats_and_refuses_what_conflicts_with_a_repeat() {
    let cluster = Cluster::with_workers(1, "");
    let admin = &cluster.admin;
    cluster.user("ada");
    let bob = cluster.user("bob");
    reserve_weekly_lab(admin);

    let timeline = bob.get("/api/v1/timeline").json();
    let windows = &timeline["reservations"][0]["windows"];
    let period = seconds_between(&windows[0]["start"], &windows[1]["start"]);
    assert_eq!(period, WEEK_S as f64);

    let week_long = json!({"command": "true", "time_limit_s": WEEK_S});
    let reply = bob.post("/api/v1/jobs", week_long);
    assert_has(
        reply.refusal(422, "never_fits"),
        "never leave its nodes free",
    );

    let reserve_in_20_weeks = |users: &[&str]| {
        let start = in_seconds(20 * WEEK_S);
        let end = in_seconds(20 * WEEK_S + 3600);
        let reservation = json!({"start": start, "end": end, "users": users});
        admin.set("reservations/other", reservation)
    };
    let detail = reserve_in_20_weeks(&["bob"]).refusal(409, "overlap");
    assert_has(detail, "\"lab\" and \"other\" would overlap");
    let detail = reserve_in_20_weeks(&[]).refusal(409, "affects_jobs");
    assert_has(detail, "The maintenance would win");

    let past = json!({"start": in_seconds(-9), "end": in_seconds(-1)});
    let reply = admin.set("reservations/other", past);
    assert_has(reply.refusal(422, "invalid"), "over already");
}

#[test]
fn maintenance_keeps_its_nodes_from_everybodys_runs_and_builds() {
    let cluster = Cluster::with_workers(1, "");
    let admin = &cluster.admin;
    cluster.user("ada").occupy(json!({}));

    let repair = "reservations set repair --start now --end +2h";
    let (_, _, stderr) = admin.run(repair, "");
    assert_has(stderr, "It is running, and its time limit reaches into");
    admin.prints(&format!("{repair} --force"));

    let run = admin.occupy(json!({}));
    let waiting = admin.waits(run, "reservation");
    assert_has(&waiting["message"], "overlap the maintenance");
    let build = admin.occupy(json!({"build": "true"}));
    admin.waits(build, "reservation");
    admin.clear_queue();
}
