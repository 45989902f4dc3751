//! What viewers wait for.

use std::time::{SystemTime, UNIX_EPOCH};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::harness::{Cluster, PASSWORD};
use crate::{command, milliseconds, percentile, printed_by, rate, report, report_memory, scale};

const LINES: usize = 100;

pub fn viewers() {
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: getrlimit(Resource::Nofile).maximum,
            ..getrlimit(Resource::Nofile)
        },
    )
    .unwrap();
    let cluster = Cluster::builder().start();
    let viewers = 500 * scale();
    let user = &cluster.admin;
    let pause_s = 0.1 * scale() as f64;
    let line =
        format!("for _ in $(seq {LINES}); do sleep {pause_s}; date +%s%N; done; sleep {pause_s}");
    let id = user.submit_spec(json!({"command": line, "hold": true}));
    let watch = |_| {
        let socket = user.socket(&format!("/api/v1/jobs/{id}/live")).unwrap();
        let delays = |frame: serde_json::Value| {
            let now = SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap()
                .as_nanos();
            let lines = frame["text"].as_str().unwrap_or_default().lines();
            lines
                .map(|line| (now - line.parse::<u128>().unwrap()) as f64 / 1e6)
                .collect::<Vec<_>>()
        };
        std::thread::spawn(move || socket.flat_map(delays).collect::<Vec<_>>())
    };
    let threads: Vec<_> = (0..viewers).map(watch).collect();
    user.act(id, "release").expect(200);
    let delays: Vec<f64> = threads
        .into_iter()
        .flat_map(|thread| thread.join().unwrap())
        .collect();
    assert_eq!(delays.len(), viewers * LINES);
    report(
        &format!("A printed line to {viewers} viewers, p99"),
        "ms",
        percentile(delays, 99),
        &[],
    );
    report_memory(&cluster);
}

/// The stored jobs are copies of one that has run.
pub fn list() {
    let mut cluster = Cluster::builder().start();
    let stored = 100_000 * scale();
    cluster.admin.shell("true");
    cluster.server.kill();
    let columns = "owner_id, state, spec, standing, shape, build_attempt, attempt, placement, outcome, notes, submitted_at, started_at";
    let copy = format!(
        "INSERT INTO jobs ({columns}, plan, finished_at)
         SELECT {columns}, json_set(plan, '$.name', 'run-' || hex(randomblob(4))), finished_at + abs(random() % 100000)
         FROM jobs, generate_series(2, {stored})"
    );
    printed_by(
        command("sqlite3")
            .arg(cluster.path("server/skep.db"))
            .arg(copy),
    );
    cluster.start_server_again();
    let user = cluster.admin.keeping_connections();
    let node = cluster.nodes()[0]["name"].as_str().unwrap().to_owned();
    user.post(
        &format!("/api/v1/nodes/{node}/drain"),
        json!({"reason": "So that jobs wait"}),
    )
    .expect(200);
    rate(
        stored / 10,
        16,
        || _ = user.submit_spec(json!({"command": "true"})),
        || (),
    );
    user.post(
        "/api/v1/users",
        json!({"name": "ada", "password": PASSWORD, "role": "admin"}),
    )
    .expect(201);
    let browser = cluster.anonymous().log_in("ada").keeping_connections();
    println!("{stored} stored jobs and {} waiting:", stored / 10);
    for path in [
        "/api/v1/jobs",
        "/api/v1/jobs?state=succeeded",
        "/jobs",
        "/jobs?name=run-ab",
        "/jobs?sort=name",
    ] {
        let times = (0..300)
            .map(|_| milliseconds(|| browser.get(path).expect(200)))
            .collect();
        report(
            &format!("    {path}, p99"),
            "ms",
            percentile(times, 99),
            &[],
        );
    }
    report_memory(&cluster);
}
