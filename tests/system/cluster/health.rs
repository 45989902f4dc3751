//! What nodes and jobs report, and how it is kept.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Cluster, SERVERS, assert_has, outcome, wait_for, wait_until};

#[test]
fn a_jobs_use_is_measured_kept_across_a_restart_and_remarked_on() {
    let mut cluster = Cluster::start();
    let ada = cluster.user("ada");
    let node = cluster.nodes()[0]["name"].as_str().unwrap().to_owned();
    let work = "python3 -c 'import time\nheld = b\"x\" * (100 << 20)\nwhile time.process_time() < 2: pass\ntime.sleep(200)'";
    let id =
        ada.submit_spec(json!({"name": "secret", "command": work, "ranks": 4, "memory_mb": 1500}));
    let metrics = || {
        ada.get(&format!("/api/v1/jobs/{id}/metrics"))
            .expect(200)
            .json()
    };
    wait_until("a remark", || {
        metrics()["remarks"].as_array().unwrap().len() == 2
    });
    let most = |field: &str| {
        metrics()["points"]
            .as_array()
            .unwrap()
            .iter()
            .map(|point| point[field].as_f64().unwrap())
            .fold(0.0, f64::max)
    };
    assert!(
        (0.05..1.3).contains(&most("cores")) && (100.0..300.0).contains(&most("memory_mb")),
        "{}",
        metrics()
    );
    ada.cancel(id);
    let notes = ada.ends(id, "cancelled")["notes"].to_string();
    let percent: u32 = notes
        .split("It used ")
        .nth(1)
        .unwrap()
        .split('%')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        (1..8).contains(&percent),
        "two seconds of at least forty: {notes}"
    );
    assert_has(notes, "of the 1.5 GiB of memory that it asked for");

    let history = |user: &crate::harness::User, span| {
        user.get(&format!("/api/v1/nodes/{node}/history?span={span}"))
            .expect(200)
            .json()
    };
    let first = history(&ada, "hour")["points"][0].clone();
    assert!(
        ["memory_used_mb", "disk_used_mb"]
            .iter()
            .all(|field| first["health"][field].as_u64().unwrap() > 0),
        "{first}"
    );
    let marked = history(&cluster.user("bob"), "hour")["jobs"][0].clone();
    assert_eq!(
        json!([
            marked["id"],
            marked["owner"],
            marked["cores"],
            marked["name"]
        ]),
        json!([id, "ada", 4, null])
    );
    let database = cluster.path("server/skep.db");
    wait_until("the trace to be saved", || {
        outcome(
            Command::new("sqlite3")
                .arg(&database)
                .arg("SELECT json_array_length(trace, '$.points') FROM job_traces"),
        )
        .1
        .trim()
            == metrics()["points"].as_array().unwrap().len().to_string()
    });
    let before = metrics();
    cluster.restart_server();
    assert_eq!(
        [metrics(), history(&ada, "hour")["points"][0]["at"].clone()],
        [before, first["at"].clone()]
    );
    assert!(
        ["day", "week", "month", "year"]
            .into_iter()
            .all(|span| history(&ada, span)["points"][0]["cores"] == 4.0)
    );
    assert_has(ada.prints(&format!("show {id}")), " of 4 cores, and up to ");
}

#[test]
fn a_node_that_hangs_is_unknown_and_promtool_accepts_the_metrics() {
    let cluster = Cluster::with_workers(2, "");
    cluster.admin.shell("true");
    cluster.workers[1].signal(Signal::STOP);
    let silent: Value = wait_for("bee2 to be unknown", || {
        cluster
            .nodes()
            .into_iter()
            .find(|node| node["state"] == "unknown")
    });
    let text = cluster.admin.get("/metrics").expect(200).text();
    let overview = cluster.admin.get("/api/v1/overview").json();
    cluster.workers[1].signal(Signal::CONT);
    assert_eq!(
        json!([
            silent["name"],
            silent["health"],
            overview["nodes"],
            overview["nodes_up"],
            overview["cores"]
        ]),
        json!(["bee2", null, 2, 1, 2])
    );
    for line in [
        "skep_node_state{node=\"bee2\",state=\"unknown\"} 1",
        "skep_jobs_ended_total{state=\"succeeded\"} 1",
        "skep_jobs{queue=\"batch\",state=\"waiting\"} 0",
        "skep_node_memory_used_bytes{node=\"bee1\"}",
    ] {
        assert_has(&text, line);
    }
    std::fs::write(cluster.path("metrics"), text).unwrap();
    let mut promtool = Command::new(format!("{SERVERS}/usr/bin/promtool"));
    assert_eq!(
        outcome(
            promtool
                .args(["check", "metrics"])
                .stdin(std::fs::File::open(cluster.path("metrics")).unwrap())
        ),
        (0, String::new(), String::new())
    );

    cluster.wait_for_node("bee2", "up");
    let events: Vec<_> = cluster
        .admin
        .list("nodes/bee2/events")
        .iter()
        .map(|event| event["message"].clone())
        .collect();
    assert_eq!(
        events,
        ["Connected.", "Lost touch.", "Connected.", "Joined."]
    );
}
