//! Queues and groups.

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has};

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
    let terms = json!({
        "nodes": ["bee2"],
        "groups": ["class"],
        "default_time_s": 1200,
        "max_running_cores_per_user": 1,
        "max_queued_jobs_per_user": 2,
    });
    admin.set("queues/lab", terms).expect(200);

    jobs_go_to_the_first_queue_that_suits_them(&ada, &bob);

    // Ada already uses the one core that the queue gives her.
    let limited = ada.occupy(json!({"queue": "lab"}));
    ada.waits(limited, "user_limit");
    assert_eq!(ada.job(limited)["time_limit_s"], 1200);
    jobs_past_a_queues_limits_are_refused(&ada, &bob);

    let moved = ada.change(limited, json!({"queue": "batch", "time_limit_s": 60}));
    assert_eq!(moved.expect(200).json()["nodes"], json!(["bee1"]));

    assert_eq!(ada.list("groups").len(), 1);
    assert_eq!(bob.list("groups").len(), 0);
    admin.clear_queue();
}

fn jobs_go_to_the_first_queue_that_suits_them(ada: &User, bob: &User) {
    let plain = bob.job(bob.occupy(json!({})));
    assert_eq!(plain["queue"], "batch");
    assert_eq!(plain["nodes"], json!(["bee1"]));
    assert_eq!(plain["time_limit_s"], 600);
    assert_eq!(plain["group"], Value::Null);

    let routed = ada.job(ada.occupy(json!({"time_limit_s": 601})));
    assert_eq!(routed["queue"], "lab");
    assert_eq!(routed["nodes"], json!(["bee2"]));
    assert_eq!(routed["group"], "class");
    assert_has(&routed["notes"], "The default queue does not suit this job");
}

fn jobs_past_a_queues_limits_are_refused(ada: &User, bob: &User) {
    let array = json!({"command": "true", "queue": "lab", "array": "1-2"});
    let detail = ada.post("/api/v1/jobs", array).refusal(409, "queue_full");
    assert_has(
        detail,
        "takes 2 waiting jobs from each user, and this would make 3",
    );

    let wide = json!({"command": "true", "queue": "lab", "ranks": 2});
    let detail = ada.post("/api/v1/jobs", wide).refusal(422, "never_fits");
    assert_has(detail, "more than queue \"lab\" gives a job (1 core)");

    let narrow = json!({"command": "true", "queue": "lab", "ranks": 1});
    let detail = bob.post("/api/v1/jobs", narrow).refusal(422, "never_fits");
    assert_has(detail, "not open to bob");

    let long = json!({"command": "true", "time_limit_s": 601});
    let detail = bob.post("/api/v1/jobs", long).refusal(422, "never_fits");
    assert_has(detail, "\"batch\" allows (10 min)");
}

#[test]
fn a_change_that_would_strand_jobs_names_them_and_a_bad_one_changes_nothing() {
    let mut cluster = Cluster::with_workers(1, "");
    let admin = cluster.admin.clone();
    let ada = cluster.user("ada");
    for line in [
        "label bee1 big,old",
        "groups set class --members ada --shares 3",
        "queues set long --nodes big --groups class --priority -2",
    ] {
        let silent_success = (0, String::new(), String::new());
        assert_eq!(admin.run(line, ""), silent_success, "{line}");
    }
    let id = ada.submit_spec(json!({"command": "true", "queue": "long", "hold": true}));

    bad_changes_are_refused_and_change_nothing(&admin, id);

    // A forced change strands the job, until another change makes it fit again.
    let (_, _, stderr) = admin.run("queues set long --max-time 10m --force", "");
    assert_has(stderr, "Job 1 of ada");
    ada.act(id, "release").expect(200);
    cluster.restart_server();
    assert_has(&ada.waits(id, "stranded")["message"], "allows (10 min)");
    assert_has(
        admin.prints("queues"),
        "-2        big    group class  up to 10 min",
    );

    admin.prints("queues set long --max-time none");
    ada.ends(id, "completed");
}

fn bad_changes_are_refused_and_change_nothing(admin: &User, held_job: i64) {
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
        let (code, _, stderr) = admin.run(line, "");
        assert_eq!(code, 1, "{line}");
        assert_has(stderr, cause);
    }

    let misspelt = admin.set("queues/long", json!({"max_time": 1}));
    assert_has(misspelt.refusal(422, "invalid"), "unknown field `max_time`");
    let problem = admin.delete("/api/v1/queues/long").expect(409).json();
    assert_eq!(problem["affected"][0]["job"], held_job);

    assert_eq!(admin.list("queues"), before);
}
