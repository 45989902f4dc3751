//! Where and in what order jobs run, and what everybody is told about it.

use serde_json::{Value, json};

use crate::harness::{Cluster, User, assert_has, seconds_between};

#[test]
fn jobs_get_the_nodes_that_they_ask_for() {
    let cluster = Cluster::with_workers(3, "");
    let admin = &cluster.admin;
    let ada = cluster.user("ada");
    admin
        .set("nodes/bee3/labels", json!({"labels": ["fast"]}))
        .expect(200);
    let nodes = |spec| ada.job(ada.occupy(spec))["nodes"].clone();
    assert_eq!(nodes(json!({"labels": ["fast"]})), json!(["bee3"]));
    assert_eq!(
        nodes(json!({})),
        json!(["bee3"]),
        "it fills the node that is in use"
    );
    assert_eq!(
        nodes(json!({"hosts": ["bee2"], "exclusive": true})),
        json!(["bee2"])
    );
    let shut_out = ada.occupy(json!({"hosts": ["bee2"]}));
    assert_has(&ada.waits(shut_out, "cores")["message"], "none is free");

    let memory = cluster.nodes()[0]["memory_mb"].as_u64().unwrap();
    assert_eq!(
        nodes(json!({"memory_mb": memory, "time_limit_s": 60})),
        json!(["bee1"])
    );
    admin.act(shut_out, "cancel").expect(200);
    ada.waits(ada.occupy(json!({"memory_mb": 100})), "memory");

    requests_that_no_node_meets_are_refused(&ada);
    admin.clear_queue();
}

fn requests_that_no_node_meets_are_refused(user: &User) {
    let refusal = |mut spec: Value, code| {
        spec["command"] = "true".into();
        user.post("/api/v1/jobs", spec).refusal(422, code)
    };

    assert_has(
        refusal(json!({"labels": ["slow"]}), "invalid"),
        "No node has the label \"slow\", only fast.",
    );
    assert_has(
        refusal(json!({"hosts": ["bee9"]}), "invalid"),
        "There is no node \"bee9\"",
    );
    assert_has(
        refusal(json!({"queue": "gpu"}), "invalid"),
        "There is no queue \"gpu\", only batch.",
    );
    assert_has(
        refusal(json!({"labels": ["fast"], "nodes": 2}), "never_fits"),
        "that suit this job (1)",
    );
}

#[test]
fn a_short_job_fills_a_gap_and_a_long_one_waits_behind_the_head() {
    let mut cluster = Cluster::with_workers(2, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let first = ada.occupy(json!({"name": "confidential", "ranks": 2, "time_limit_s": 600}));
    let head = ada.occupy(json!({"name": "confidential", "ranks": 4, "time_limit_s": 600}));

    let waiting = ada.waits(head, "cores");
    assert_eq!(
        waiting["message"],
        "Waiting for 4 cores; 2 are free. Expected to start when job 1 ends. Your own \
         job 1 holds 2 cores."
    );
    let wait_s = seconds_between(&ada.job(first)["started_at"], &waiting["estimated_start"]);
    assert!((600.0..620.0).contains(&wait_s));

    let long = only_a_job_that_ends_in_time_is_backfilled(&ada);
    assert_eq!(ada.waits(head, "cores"), waiting);

    others_see_the_schedule(&bob, &waiting["estimated_start"]);
    others_do_not_see_job_names(&cluster, &bob);
    let own_view = ada.list("schedule?limit=1&cursor=1");
    assert_eq!(own_view[0]["name"], "confidential");

    // The head keeps its place while a node is out of touch.
    cluster.workers[0].kill();
    cluster.wait_for_node("bee1", "unknown");
    ada.waits(long, "queue_order");
    cluster.workers[0].start_again();
    ada.cancel(first);
    ada.starts(head);
    cluster.admin.clear_queue();
}

/// Returns the long job, which is left waiting.
fn only_a_job_that_ends_in_time_is_backfilled(ada: &User) -> i64 {
    let predict_wait = |time_limit_s| {
        let spec = json!({"command": "true", "time_limit_s": time_limit_s});
        let plan = ada.post("/api/v1/plans", spec).expect(200).json();
        plan["waiting"].clone()
    };
    assert_eq!(predict_wait(60), Value::Null);

    let predicted = predict_wait(7200);
    let long = ada.occupy(json!({"time_limit_s": 7200}));
    assert_eq!(ada.waits(long, "queue_order"), predicted);
    assert_eq!(predicted["position"], 2);

    let short = ada.submit_spec(json!({"command": "true", "time_limit_s": 60}));
    ada.ends(short, "completed");
    long
}

fn others_see_the_schedule(bob: &User, start_of_head: &Value) {
    let summary = |job: &Value| json!([job["id"], job["owner"], job["cores"], job["state"]]);
    let schedule: Vec<Value> = bob.list("schedule").iter().map(summary).collect();
    let expected = [
        json!([1, "ada", 2, "running"]),
        json!([2, "ada", 4, "queued"]),
        json!([3, "ada", 1, "queued"]),
    ];
    assert_eq!(schedule, expected);

    let timeline = bob.get("/api/v1/timeline").json();
    assert_eq!(timeline["jobs"][1]["start"], *start_of_head);
    assert_eq!(timeline["jobs"][1]["planned"], true);
}

fn others_do_not_see_job_names(cluster: &Cluster, bob: &User) {
    let browser = cluster.anonymous().log_in("bob");
    let mut views = vec![
        json!(bob.list("schedule")).to_string(),
        bob.get("/api/v1/timeline").text(),
        browser.get("/queue").text(),
        browser.get("/timeline").text(),
    ];
    for command in ["schedule", "timeline", "showq", "showres"] {
        let (_, stdout, _) = bob.run(command, "");
        views.push(stdout);
    }

    for view in views {
        assert!(!view.contains("confidential"), "{view}");
        assert!(view.contains("ada") || view.contains("Job"), "{view}");
    }
}

#[test]
fn one_users_thousand_jobs_do_not_keep_anothers_first_waiting() {
    let cluster = Cluster::with_workers(1, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let array = ada.occupy(json!({"array": "1-1000"}));
    let bobs = bob.submit_spec(json!({"command": "true"}));
    assert_eq!(bob.waits(bobs, "cores")["position"], 1);

    let last = ada.waits(array + 1000, "queue_order");
    assert_eq!(last["position"], 999);
    assert!(
        seconds_between(&ada.job(array)["started_at"], &last["estimated_start"]) > 490.0 * 3600.0
    );

    ada.cancel(array + 1);
    bob.ends(bobs, "completed");
    cluster.admin.clear_queue();
}

#[test]
fn past_usage_counts_against_a_user_also_after_a_restart() {
    let mut cluster = Cluster::with_workers(1, "[scheduler]\nfair_share_weight = 1000000");
    let [ada, bob, cy] = ["ada", "bob", "cy"].map(|name| cluster.user(name));
    let id = ada.submit_spec(json!({"command": "true", "ranks": 2}));
    ada.ends(id, "completed");
    cy.occupy(json!({"ranks": 2}));
    let [adas, bobs] = [&ada, &bob].map(|user| user.occupy(json!({"ranks": 2})));
    let places = || [ada.job(adas), bob.job(bobs)].map(|job| job["waiting"]["position"].clone());
    assert_eq!(places(), [2, 1]);

    cluster.restart_server();
    cluster.wait_for_node("bee1", "up");
    assert_eq!(places(), [2, 1]);
    cluster.admin.clear_queue();
}

#[test]
fn a_waiting_job_names_its_owners_jobs_that_are_in_the_way() {
    let cluster = Cluster::with_workers_of(1, 2, "");
    let ada = cluster.user("ada");
    let bob = cluster.user("bob");
    let running = ada.occupy(json!({"ranks": 2}));
    ada.starts(running);
    let adas = ada.occupy(json!({}));
    let bobs = bob.occupy(json!({}));

    assert_has(
        &ada.job(adas)["waiting"]["message"],
        &format!("Your own job {running} holds 2 cores."),
    );
    assert!(!bob.job(bobs)["waiting"].to_string().contains("own job"));
    cluster.admin.clear_queue();
}
