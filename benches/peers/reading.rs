//! Measures how long viewers wait for live output and for lists of jobs.

use serde_json::{Value, json};

use crate::harness::{Cluster, PASSWORD};
use crate::support::{
    PRINT_TIME, in_parallel, milliseconds, now_ns, percentile, raise_open_file_limit,
};
use crate::{command, output_of, report, report_memory, scale};

const LINES: usize = 100;
const REQUESTS_PER_PATH: usize = 300;

/// Each line of the frame is the time at which it was printed. Returns their ages in milliseconds.
fn delays_in(frame: Value) -> Vec<f64> {
    let now = now_ns();
    let lines = frame["text"].as_str().unwrap_or_default().lines();
    lines
        .map(|line| (now - line.parse::<u128>().unwrap()) as f64 / 1e6)
        .collect()
}

pub fn viewers() {
    raise_open_file_limit();
    let cluster = Cluster::builder().start();
    let user = &cluster.admin;
    let viewers = 500 * scale();
    let pause = format!("sleep {}", 0.1 * scale() as f64);
    let script = format!("for _ in $(seq {LINES}); do {pause}; {PRINT_TIME}; done; {pause}");
    let id = user.submit_spec(json!({"command": script, "hold": true}));

    let mut threads = Vec::new();
    for _ in 0..viewers {
        let socket = user.socket(&format!("/api/v1/jobs/{id}/live")).unwrap();
        let read_delays = move || socket.flat_map(delays_in).collect::<Vec<f64>>();
        threads.push(std::thread::spawn(read_delays));
    }
    user.act(id, "release").expect(200);

    let mut delays = Vec::new();
    for thread in threads {
        delays.extend(thread.join().unwrap());
    }
    assert_eq!(delays.len(), viewers * LINES);
    let title = format!("A printed line to {viewers} viewers, p99");
    report(&title, "ms", percentile(delays, 99), &[]);
    report_memory(&cluster);
}

/// Runs one job, and copies its row until the database has `count` jobs.
fn store_ended_jobs(cluster: &mut Cluster, count: usize) {
    cluster.admin.shell("true");
    cluster.server.kill();

    let columns = "owner_id, state, spec, standing, shape, build_attempt, attempt, placement, \
        outcome, notes, submitted_at, started_at";
    let copy = format!(
        "INSERT INTO jobs ({columns}, plan, finished_at)
         SELECT {columns},
             json_set(plan, '$.name', 'run-' || hex(randomblob(4))),
             finished_at + abs(random() % 100000)
         FROM jobs, generate_series(2, {count})"
    );
    let database = cluster.path("server/skep.db");
    output_of(command("sqlite3").arg(database).arg(copy));
    cluster.start_server_again();
}

/// Drains the cluster's only node, and submits `count` jobs.
fn submit_waiting_jobs(cluster: &Cluster, count: usize) {
    let user = cluster.admin.keeping_connections();
    let node = cluster.nodes()[0]["name"].as_str().unwrap().to_owned();
    let reason = json!({"reason": "So that jobs wait"});
    user.post(&format!("/api/v1/nodes/{node}/drain"), reason)
        .expect(200);
    in_parallel(count, 16, || user.submit_spec(json!({"command": "true"})));
}

pub fn list() {
    let mut cluster = Cluster::builder().start();
    let stored = 100_000 * scale();
    let waiting = stored / 10;
    store_ended_jobs(&mut cluster, stored);
    submit_waiting_jobs(&cluster, waiting);

    let ada = json!({"name": "ada", "password": PASSWORD, "role": "admin"});
    cluster.admin.post("/api/v1/users", ada).expect(201);
    let browser = cluster.anonymous().log_in("ada").keeping_connections();

    println!("{stored} stored jobs and {waiting} waiting:");
    for path in [
        "/api/v1/jobs",
        "/api/v1/jobs?state=succeeded",
        "/jobs",
        "/jobs?name=run-ab",
        "/jobs?sort=name",
    ] {
        let request = || browser.get(path).expect(200);
        let times = (0..REQUESTS_PER_PATH).map(|_| milliseconds(request));
        let p99 = percentile(times, 99);
        report(&format!("    {path}, p99"), "ms", p99, &[]);
    }
    report_memory(&cluster);
}
