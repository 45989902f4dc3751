//! Queues, groups and reservations.

use serde_json::json;

use crate::harness::{Cluster, assert_has, in_seconds, outcome, seconds_between};

#[test]
fn a_queue_has_its_nodes_its_users_its_defaults_and_its_limits() {
    let cluster = Cluster::with_workers(2, "");
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    admin
        .set("groups/class", json!({"members": ["ADA"]}))
        .expect(200);
    admin
        .set(
            "queues/batch",
            json!({"default": true, "nodes": ["bee1"], "max_time_s": 600}),
        )
        .expect(200);
    let terms = json!({"nodes": ["bee2"], "groups": ["class"], "default_time_s": 1200, "max_running_cores_per_user": 1, "max_queued_jobs_per_user": 2});
    admin.set("queues/lab", terms).expect(200);

    let plain = bob.job(bob.occupy(json!({})));
    assert_eq!(
        json!([
            plain["queue"],
            plain["nodes"],
            plain["time_limit_s"],
            plain["group"]
        ]),
        json!(["batch", ["bee1"], 600, null])
    );
    let routed = ada.job(ada.occupy(json!({"time_limit_s": 601})));
    assert_eq!(
        json!([routed["queue"], routed["nodes"], routed["group"]]),
        json!(["lab", ["bee2"], "class"])
    );
    assert_has(&routed["notes"], "The default queue does not suit this job");
    let limited = ada.occupy(json!({"queue": "lab"}));
    ada.waits(limited, "user_limit");
    assert_eq!(ada.job(limited)["time_limit_s"], 1200);

    let in_lab = |more: &str, value| json!({"command": "true", "queue": "lab", more: value});
    assert_has(
        ada.post("/api/v1/jobs", in_lab("array", json!("1-2")))
            .refusal(409, "queue_full"),
        "takes 2 waiting jobs from each user, and this would make 3",
    );
    assert_has(
        ada.post("/api/v1/jobs", in_lab("ranks", json!(2)))
            .refusal(422, "never_fits"),
        "more than queue \"lab\" gives a job (1 core)",
    );
    assert_has(
        bob.post("/api/v1/jobs", in_lab("ranks", json!(1)))
            .refusal(422, "never_fits"),
        "not open to bob",
    );
    assert_has(
        bob.post(
            "/api/v1/jobs",
            json!({"command": "true", "time_limit_s": 601}),
        )
        .refusal(422, "never_fits"),
        "\"batch\" allows (10 min)",
    );
    assert_eq!(
        ada.change(limited, json!({"queue": "batch", "time_limit_s": 60}))
            .expect(200)
            .json()["nodes"],
        json!(["bee1"])
    );
    assert_eq!([ada.list("groups").len(), bob.list("groups").len()], [1, 0]);
    admin.clear_queue();
}

#[test]
fn a_change_that_would_strand_jobs_names_them_and_a_bad_one_changes_nothing() {
    let mut cluster = Cluster::with_workers(1, "");
    let admin = cluster.admin.clone();
    let ada = cluster.user("ada");
    let skep = |line: &str| outcome(&mut admin.skep(&line.split(' ').collect::<Vec<_>>()));
    for line in [
        "label bee1 big,old",
        "groups set class --members ada --shares 3",
        "queues set long --nodes big --groups class --priority -2",
    ] {
        assert_eq!(skep(line), (0, String::new(), String::new()), "{line}");
    }
    let id = ada.submit_spec(json!({"command": "true", "queue": "long", "hold": true}));
    let before = admin.list("queues");
    for (line, cause) in [
        (
            "queues set long --max-time 10m",
            "Job 1 of ada: A time limit of 1 h is more than queue \"long\" allows (10 min).",
        ),
        ("queues delete long", "Job 1 of ada: There is no queue"),
        (
            "label bee1 old",
            "Job 1 of ada: Queue \"long\" has no nodes.",
        ),
        ("groups set class --members=", "not open to ada"),
        ("groups delete class", "The queue \"long\" is for the group"),
        ("queues delete batch", "must be the default"),
        (
            "queues set long --nodes bgi",
            "\"bgi\" is neither a node nor a label",
        ),
        (
            "queues set long --users nobody",
            "There is no user \"nobody\"",
        ),
        (
            "queues set long --default-time 2h --max-time 1h",
            "more than the greatest",
        ),
    ] {
        let (code, _, said) = skep(line);
        assert_eq!(code, 1, "{line}");
        assert_has(said, cause);
    }
    assert_has(
        admin
            .set("queues/long", json!({"max_time": 1}))
            .refusal(422, "invalid"),
        "unknown field `max_time`",
    );
    assert_eq!(
        admin.delete("/api/v1/queues/long").expect(409).json()["affected"][0]["job"],
        id
    );
    assert_eq!(admin.list("queues"), before);

    assert_has(
        skep("queues set long --max-time 10m --force").2,
        "Job 1 of ada",
    );
    ada.act(id, "release").expect(200);
    cluster.restart_server();
    assert_has(&ada.waits(id, "stranded")["message"], "allows (10 min)");
    assert_has(
        skep("queues").1,
        "-2        big    group class  up to 10 min",
    );
    assert_eq!(skep("queues set long --max-time none").0, 0);
    ada.ends(id, "completed");
}

#[test]
fn a_reservation_keeps_its_nodes_for_its_people_and_maintenance_for_nobody() {
    let cluster = Cluster::with_workers(1, "");
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let lab = json!({"start": in_seconds(1800), "end": in_seconds(9000), "weekly": true, "users": ["ada"], "time_zone": "UTC"});
    admin.set("reservations/lab", lab.clone()).expect(200);
    bob.ends(
        bob.submit_spec(json!({"command": "true", "time_limit_s": 600})),
        "completed",
    );
    let kept_out = bob.submit_spec(json!({"command": "true"}));
    assert_eq!(
        bob.waits(kept_out, "reservation")["estimated_start"],
        lab["end"]
    );
    let bound = ada.submit_spec(json!({"command": "true", "reservation": "lab"}));
    assert_eq!(
        ada.waits(bound, "reservation")["estimated_start"],
        lab["start"]
    );
    assert_has(
        bob.post(
            "/api/v1/jobs",
            json!({"command": "true", "time_limit_s": 604_800}),
        )
        .refusal(422, "never_fits"),
        "never leave its nodes free",
    );
    let windows = bob.get("/api/v1/timeline").json()["reservations"][0]["windows"].clone();
    assert_eq!(
        seconds_between(&windows[0]["start"], &windows[1]["start"]),
        604_800.0
    );

    let in_20_weeks = |users| json!({"start": in_seconds(20 * 604_800), "end": in_seconds(20 * 604_800 + 3600), "users": users});
    assert_has(
        admin
            .set("reservations/other", in_20_weeks(json!(["bob"])))
            .refusal(409, "overlap"),
        "\"lab\" and \"other\" would overlap",
    );
    assert_has(
        admin
            .set("reservations/other", in_20_weeks(json!([])))
            .refusal(409, "affects_jobs"),
        "The maintenance would win",
    );
    assert_has(
        admin
            .set(
                "reservations/other",
                json!({"start": in_seconds(-9), "end": in_seconds(-1)}),
            )
            .refusal(422, "invalid"),
        "over already",
    );

    // Nothing but the clock starts these two.
    let lab = json!({"start": in_seconds(2), "end": in_seconds(6), "users": ["ada"]});
    admin
        .set("reservations/lab?force=true", lab.clone())
        .expect(200);
    assert!(seconds_between(&lab["start"], &ada.starts(bound)["started_at"]) >= 0.0);
    assert!(seconds_between(&lab["end"], &bob.ends(kept_out, "completed")["started_at"]) >= 0.0);

    ada.occupy(json!({}));
    let repair = [
        "reservations",
        "set",
        "repair",
        "--start",
        "now",
        "--end",
        "+2h",
    ];
    assert_has(
        outcome(&mut admin.skep(&repair)).2,
        "It is running, and its time limit reaches into",
    );
    assert_eq!(outcome(admin.skep(&repair).arg("--force")).0, 0);
    assert_has(
        &admin.waits(admin.occupy(json!({})), "reservation")["message"],
        "overlap the maintenance",
    );
    admin.waits(admin.occupy(json!({"build": "true"})), "reservation");
    admin.clear_queue();
}
