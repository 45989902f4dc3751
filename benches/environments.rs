//! Measures what an environment that a node has already adds to a job's start.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;
mod support;

use std::time::Duration;

use harness::{Cluster, User};
use serde_json::json;
use support::{PRINT_TIME, alternating_medians, milliseconds, now_ns};

const ROUNDS: usize = 41;
const FILES: [(&str, &str); 1] = [("requirements.txt", "numpy\nmatplotlib\nmpi4py\n")];

/// Returns the milliseconds from a job's submission to its first command. Every job sends the same
/// file, so that only the environment differs.
fn time_to_start(user: &User, environment: &str) -> f64 {
    // The kernel takes the last sandbox down in the background.
    std::thread::sleep(Duration::from_millis(50));
    let submitted_ns = now_ns();
    let id = user.submit_texts(
        json!({"command": PRINT_TIME, "environment": environment}),
        &FILES,
    );
    user.ends(id, "completed");
    let log = user.log(id);
    let started_ns: u128 = log.lines().last().unwrap().parse().unwrap();
    (started_ns - submitted_ns) as f64 / 1e6
}

fn main() {
    let cluster = Cluster::builder().env(harness::pip_settings()).start();
    let user = &cluster.admin;

    let first_ms = milliseconds(|| time_to_start(user, "requirements.txt"));
    println!(
        "The first job with NumPy, Matplotlib and mpi4py takes {:.1} s, with their build.",
        first_ms / 1000.0
    );

    let (without_ms, with_ms) = alternating_medians(
        ROUNDS,
        || time_to_start(user, "none"),
        || time_to_start(user, "requirements.txt"),
    );
    println!(
        "A job starts after {without_ms:.1} ms, and after {with_ms:.1} ms in that environment, which adds {:.1} ms.",
        with_ms - without_ms
    );
}
