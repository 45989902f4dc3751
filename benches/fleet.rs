//! What a thousand nodes cost the server. Each is simulated, speaks the real protocol, and reports a running
//! job every two seconds, while somebody watches the overview.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use harness::{Cluster, PASSWORD, SimulatedNode, wait_until};
use procfs::process::Process;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

const NODES: usize = 1000;
const WATCHED: Duration = Duration::from_secs(60);
const LOOKS: usize = 101;

/// Spreads the nodes' reports evenly over each two seconds.
fn keep_reporting(nodes: &Mutex<Vec<SimulatedNode>>, is_done: &AtomicBool) {
    let mut due = Instant::now();
    for at in (0..NODES)
        .cycle()
        .take_while(|_| !is_done.load(Ordering::Relaxed))
    {
        due += Duration::from_secs(2) / NODES as u32;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        if let Some(node) = nodes.lock().unwrap().get_mut(at) {
            node.health.cpu = (node.health.cpu + at as f64 * 0.037) % 1.0;
            node.report();
        }
    }
}

fn measure(cluster: &Cluster, nodes: &Mutex<Vec<SimulatedNode>>) {
    let token = cluster.join_token(NODES as u32);
    let stranger = cluster.anonymous();
    let admin = &cluster.admin;
    for _ in 0..NODES {
        let node = SimulatedNode::join(&stranger, &token);
        nodes.lock().unwrap().push(node);
    }
    admin.submit_spec(json!({"command": "true", "ranks": 32, "array": format!("1-{NODES}")}));
    let overview = || admin.get("/api/v1/overview").json();
    wait_until("every node to have a job", || {
        overview()["jobs_running"] == NODES
    });
    admin
        .post(
            "/api/v1/users",
            json!({"name": "ada", "password": PASSWORD}),
        )
        .expect(201);
    let browser = stranger.log_in("ada").keeping_connections();
    let viewer = browser.socket("/live/nodes").unwrap();
    let viewing = std::thread::spawn(move || viewer.close_code());

    let server = Process::new(cluster.server.id() as i32).unwrap();
    let cpu_s = || {
        server
            .stat()
            .map(|stat| (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64)
            .unwrap()
    };
    let before = cpu_s();
    std::thread::sleep(WATCHED);
    println!(
        "{NODES} nodes take {:.3} of a core.",
        (cpu_s() - before) / WATCHED.as_secs_f64()
    );
    for path in [
        "/nodes",
        "/api/v1/overview",
        "/api/v1/nodes",
        "/nodes/sim-500",
        "/metrics",
    ] {
        let time = |_| {
            let start = Instant::now();
            browser.get(path).expect(200);
            start.elapsed().as_secs_f64() * 1000.0
        };
        let mut times: Vec<f64> = (0..LOOKS).map(time).collect();
        times.sort_by(f64::total_cmp);
        println!(
            "{path:<18} answers in {:>5.1} ms; the slowest of {LOOKS} in {:>5.1} ms.",
            times[LOOKS / 2],
            times[LOOKS - 1]
        );
    }
    println!(
        "The server's memory has been at most {} MiB.",
        server.status().unwrap().vmhwm.unwrap() >> 10
    );
    assert_eq!(overview()["nodes_up"], NODES);
    browser.form("/logout", &[]);
    viewing.join().unwrap();
}

fn main() {
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: getrlimit(Resource::Nofile).maximum,
            ..getrlimit(Resource::Nofile)
        },
    )
    .unwrap();
    let cluster = Cluster::with_workers(0, "node_grace_s = 1");
    let nodes = Mutex::default();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| keep_reporting(&nodes, &is_done));
        let measured = scope.spawn(|| measure(&cluster, &nodes)).join();
        is_done.store(true, Ordering::Relaxed);
        measured.unwrap();
    });
    drop(nodes);
    cluster.admin.ends(1, "array_failed");
}
