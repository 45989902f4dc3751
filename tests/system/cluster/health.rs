//! What nodes and jobs report, and how it is kept.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Cluster, SERVERS, User, assert_has, outcome, wait_for, wait_until};
use crate::system::support::column;

fn job_metrics(user: &User, id: i64) -> Value {
    let reply = user.get(&format!("/api/v1/jobs/{id}/metrics"));
    reply.expect(200).json()
}

/// Returns the history of the cluster's one node.
fn node_history(user: &User, span: &str) -> Value {
    let nodes = user.list("nodes");
    let node = nodes[0]["name"].as_str().unwrap();
    let reply = user.get(&format!("/api/v1/nodes/{node}/history?span={span}"));
    reply.expect(200).json()
}

#[test]
fn a_jobs_use_is_measured_kept_across_a_restart_and_remarked_on() {
    let mut cluster = Cluster::start();
    let ada = cluster.user("ada");
    // It holds 100 MiB, computes for two seconds on one core, and then idles.
    let work = "python3 -c 'import time\n\
         held = b\"x\" * (100 << 20)\n\
         while time.process_time() < 2: pass\n\
         time.sleep(200)'";
    let spec = json!({"name": "secret", "command": work, "ranks": 4, "memory_mb": 1500});
    let id = ada.submit_spec(spec);

    the_running_job_is_measured(&ada, id);
    ada.cancel(id);
    its_notes_say_how_little_it_used(&ada, id);
    the_nodes_history_shows_it_without_its_name(&cluster, &ada, id);
    the_measurements_survive_a_restart(&mut cluster, &ada, id);
}

fn the_running_job_is_measured(ada: &User, id: i64) {
    wait_until("a remark", || {
        job_metrics(ada, id)["remarks"].as_array().unwrap().len() == 2
    });

    let metrics = job_metrics(ada, id);
    let peak = |field: &str| {
        let points = metrics["points"].as_array().unwrap();
        let values = points.iter().map(|point| point[field].as_f64().unwrap());
        values.fold(0.0, f64::max)
    };
    assert!((0.05..1.3).contains(&peak("cores")), "{metrics}");
    assert!((100.0..300.0).contains(&peak("memory_mb")), "{metrics}");
}

fn its_notes_say_how_little_it_used(ada: &User, id: i64) {
    let notes = ada.ends(id, "cancelled")["notes"].to_string();
    let (_, rest) = notes.split_once("It used ").unwrap();
    let percent: u32 = rest.split('%').next().unwrap().parse().unwrap();
    assert!(
        (1..8).contains(&percent),
        "two seconds of at least forty: {notes}"
    );
    assert_has(notes, "of the 1.5 GiB of memory that it asked for");
}

fn the_nodes_history_shows_it_without_its_name(cluster: &Cluster, ada: &User, id: i64) {
    let first = &node_history(ada, "hour")["points"][0];
    for field in ["memory_used_mb", "disk_used_mb"] {
        assert!(first["health"][field].as_u64().unwrap() > 0, "{first}");
    }

    let seen_by_bob = &node_history(&cluster.user("bob"), "hour")["jobs"][0];
    assert_eq!(seen_by_bob["id"], id);
    assert_eq!(seen_by_bob["owner"], "ada");
    assert_eq!(seen_by_bob["cores"], 4);
    assert_eq!(seen_by_bob["name"], Value::Null);
}

fn the_measurements_survive_a_restart(cluster: &mut Cluster, ada: &User, id: i64) {
    let first_time = node_history(ada, "hour")["points"][0]["at"].clone();
    wait_until("the trace to be saved", || {
        let query = "SELECT json_array_length(trace, '$.points') FROM job_traces";
        let database = cluster.path("server/skep.db");
        let (_, saved_points, _) = outcome(Command::new("sqlite3").arg(database).arg(query));
        let points = job_metrics(ada, id)["points"].as_array().unwrap().len();
        saved_points.trim() == points.to_string()
    });
    let before = job_metrics(ada, id);

    cluster.restart_server();

    assert_eq!(job_metrics(ada, id), before);
    assert_eq!(node_history(ada, "hour")["points"][0]["at"], first_time);
    for span in ["day", "week", "month", "year"] {
        assert_eq!(node_history(ada, span)["points"][0]["cores"], 4.0);
    }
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

    assert_eq!(silent["name"], "bee2");
    assert_eq!(silent["health"], Value::Null);
    assert_eq!(overview["nodes"], 2);
    assert_eq!(overview["nodes_up"], 1);
    assert_eq!(overview["cores"], 2);

    for line in [
        "skep_node_state{node=\"bee2\",state=\"unknown\"} 1",
        "skep_jobs_ended_total{state=\"succeeded\"} 1",
        "skep_jobs{queue=\"batch\",state=\"waiting\"} 0",
        "skep_node_memory_used_bytes{node=\"bee1\"}",
    ] {
        assert_has(&text, line);
    }
    assert_promtool_accepts(&text, &cluster.path("metrics"));

    cluster.wait_for_node("bee2", "up");
    let events = column(&cluster.admin.list("nodes/bee2/events"), "message");
    assert_eq!(
        events,
        ["Connected.", "Lost touch.", "Connected.", "Joined."]
    );
}

/// Saves the metrics in `file`, and checks that Prometheus's own linter has nothing to say of them.
fn assert_promtool_accepts(metrics: &str, file: &Path) {
    fs::write(file, metrics).unwrap();
    let mut promtool = Command::new(format!("{SERVERS}/usr/bin/promtool"));
    promtool.args(["check", "metrics"]);
    promtool.stdin(fs::File::open(file).unwrap());
    assert_eq!(outcome(&mut promtool), (0, String::new(), String::new()));
}
