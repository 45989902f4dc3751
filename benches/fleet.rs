//! Measures what a thousand nodes cost the server. Each is simulated, speaks the real protocol, and
//! reports a running job every two seconds, while somebody watches the overview.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;
mod support;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use harness::{Cluster, PASSWORD, SimulatedNode, User, wait_until};
use serde_json::json;
use support::{
    milliseconds, raise_open_file_limit, server_peak_memory_kib, server_process, sorted,
};

const NODES: usize = 1000;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const MEASURED_TIME: Duration = Duration::from_secs(60);
const REQUESTS_PER_PATH: usize = 101;

/// Spreads the nodes' reports evenly over each interval.
fn keep_reporting(nodes: &Mutex<Vec<SimulatedNode>>, is_done: &AtomicBool) {
    let mut due = Instant::now();
    for index in (0..NODES).cycle() {
        if is_done.load(Ordering::Relaxed) {
            return;
        }
        due += REPORT_INTERVAL / NODES as u32;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));

        if let Some(node) = nodes.lock().unwrap().get_mut(index) {
            node.health.cpu = (node.health.cpu + index as f64 * 0.037) % 1.0;
            node.report();
        }
    }
}

/// Joins all the nodes, and gives each of them a job.
fn fill_cluster(cluster: &Cluster, nodes: &Mutex<Vec<SimulatedNode>>) {
    let token = cluster.join_token(NODES as u32);
    let anonymous = cluster.anonymous();
    for _ in 0..NODES {
        let node = SimulatedNode::join(&anonymous, &token);
        nodes.lock().unwrap().push(node);
    }

    let admin = &cluster.admin;
    admin.submit_spec(json!({"command": "true", "ranks": 32, "array": format!("1-{NODES}")}));
    wait_until("every node to have a job", || {
        admin.get("/api/v1/overview").json()["jobs_running"] == NODES
    });
}

fn measure_processor_use(cluster: &Cluster) {
    let server = server_process(cluster);
    let cpu_seconds = || {
        let stat = server.stat().unwrap();
        (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64
    };

    let before = cpu_seconds();
    std::thread::sleep(MEASURED_TIME);
    let cores = (cpu_seconds() - before) / MEASURED_TIME.as_secs_f64();
    println!("{NODES} nodes take {cores:.3} of a core.");
}

fn measure_response_time(browser: &User, path: &str) {
    let request = || browser.get(path).expect(200);
    let times = sorted((0..REQUESTS_PER_PATH).map(|_| milliseconds(request)));
    let median = times[REQUESTS_PER_PATH / 2];
    let slowest = times[REQUESTS_PER_PATH - 1];
    println!(
        "{path:<18} answers in {median:>5.1} ms; the slowest of {REQUESTS_PER_PATH} in \
         {slowest:>5.1} ms."
    );
}

fn measure(cluster: &Cluster, nodes: &Mutex<Vec<SimulatedNode>>) {
    fill_cluster(cluster, nodes);
    let admin = &cluster.admin;
    let ada = json!({"name": "ada", "password": PASSWORD});
    admin.post("/api/v1/users", ada).expect(201);
    let browser = cluster.anonymous().log_in("ada").keeping_connections();
    let viewer = browser.socket("/live/nodes").unwrap();
    let viewing = std::thread::spawn(move || viewer.close_code());

    measure_processor_use(cluster);
    for path in [
        "/nodes",
        "/api/v1/overview",
        "/api/v1/nodes",
        "/nodes/sim-500",
        "/metrics",
    ] {
        measure_response_time(&browser, path);
    }
    let peak_mib = server_peak_memory_kib(cluster) >> 10;
    println!("The server's memory has been at most {peak_mib} MiB.");

    assert_eq!(admin.get("/api/v1/overview").json()["nodes_up"], NODES);
    browser.form("/logout", &[]);
    viewing.join().unwrap();
}

fn main() {
    raise_open_file_limit();
    let cluster = Cluster::with_workers(0, "node_grace_s = 1");
    let nodes = Mutex::default();
    let is_done = AtomicBool::new(false);

    std::thread::scope(|scope| {
        scope.spawn(|| keep_reporting(&nodes, &is_done));
        // The measurement has a thread of its own, so that the reports end even if it panics.
        let measured = scope.spawn(|| measure(&cluster, &nodes)).join();
        is_done.store(true, Ordering::Relaxed);
        measured.unwrap();
    });

    drop(nodes);
    cluster.admin.ends(1, "array_failed");
}
