//! Measures how fast many jobs that do nothing are submitted and run.

use std::sync::Mutex;

use serde_json::json;

use crate::harness::{Cluster, Slurm, User};
use crate::support::{alternating_medians, in_parallel, milliseconds, per_second};
use crate::{BUBBLEWRAP, command, output_of, report, report_memory, scale};

/// Every system is told that the machine has this many cores.
const SLOTS: usize = 16;
const BURST_CLIENTS: usize = 4;
const SUBMITTING_CLIENTS: usize = 16;
/// This is where scripts/install-packages puts the Python that has HyperQueue.
const HYPERQUEUE_PYTHON: &str = "/var/tmp/skep-hyperqueue/bin/python";

fn start_cluster() -> Cluster {
    Cluster::builder()
        .args(&["--cores", &SLOTS.to_string()])
        .config("array_limit = 100000")
        .start()
}

/// Does `work` so many times on so many threads, and returns how often that was in a second.
fn parallel_rate<T>(times: usize, threads: usize, work: impl Fn() -> T + Sync) -> f64 {
    per_second(times, milliseconds(|| in_parallel(times, threads, work)))
}

fn skep_burst_rate(user: &User, jobs: usize) -> f64 {
    let ids = Mutex::new(Vec::new());
    let elapsed_ms = milliseconds(|| {
        in_parallel(jobs, BURST_CLIENTS, || {
            let id = user.submit_spec(json!({"command": "/usr/bin/true"}));
            ids.lock().unwrap().push(id);
        });
        // Only the last jobs are waited for. The lists below show that all the others ended too.
        for &id in ids.lock().unwrap().iter().rev().take(2 * SLOTS) {
            user.ends(id, "completed");
        }
    });

    for state in ["failed", "running", "queued"] {
        assert!(user.list(&format!("jobs?state={state}")).is_empty());
    }
    per_second(jobs, elapsed_ms)
}

fn bubblewrap_burst_rate(jobs: usize) -> f64 {
    parallel_rate(jobs, SLOTS, || {
        let status = command(BUBBLEWRAP).arg("/usr/bin/true").status().unwrap();
        assert!(status.success());
    })
}

fn slurm_burst_rate(jobs: usize) -> f64 {
    let slurm = Slurm::start(SLOTS);
    let elapsed_ms = milliseconds(|| {
        in_parallel(jobs, BURST_CLIENTS, || slurm.submit("-o /dev/null", "true"));
        slurm.wait_until_idle();
    });
    per_second(jobs, elapsed_ms)
}

pub fn burst() {
    let cluster = start_cluster();
    let user = cluster.admin.keeping_connections();
    let jobs = 300 * scale();

    let (skep, bubblewrap) = alternating_medians(
        5,
        || skep_burst_rate(&user, jobs),
        || bubblewrap_burst_rate(jobs),
    );
    let mut peers = vec![("bubblewrap", bubblewrap)];
    if scale() == 1 {
        peers.push(("Slurm", slurm_burst_rate(jobs)));
    }
    report(&format!("{jobs} trivial jobs"), "a second", skep, &peers);
}

fn skep_array_rate(user: &User, tasks: usize) -> f64 {
    let spec = json!({"command": "/usr/bin/true", "array": format!("1-{tasks}")});
    let elapsed_ms = milliseconds(|| {
        let id = user.submit_spec(spec);
        // A large array outlasts one wait.
        while user.wait(id)["outcome"].is_null() {}
        user.ends(id, "completed");
    });
    per_second(tasks, elapsed_ms)
}

fn hyperqueue_rate(tasks: usize) -> f64 {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/benches/peers/hyperqueue_rate.py"
    );
    let args = [script, &tasks.to_string(), &SLOTS.to_string()];
    let printed = output_of(command(HYPERQUEUE_PYTHON).args(args));
    // HyperQueue's server describes itself first.
    printed.lines().last().unwrap().parse().unwrap()
}

pub fn array() {
    let cluster = start_cluster();
    let user = cluster.admin.keeping_connections();
    let tasks = 10_000 * scale();
    let title = format!("An array of {tasks}");

    let skep_rate = || skep_array_rate(&user, tasks);
    if scale() == 1 {
        let (skep, hyperqueue) = alternating_medians(3, skep_rate, || hyperqueue_rate(tasks));
        report(&title, "a second", skep, &[("HyperQueue", hyperqueue)]);
    } else {
        report(&title, "a second", skep_rate(), &[]);
    }
    report_memory(&cluster);
}

/// The jobs are held, so that neither system is also running them.
pub fn submissions() {
    let cluster = start_cluster();
    let user = cluster.admin.keeping_connections();
    let jobs = 3000 * scale();
    let title = format!("{jobs} submissions from {SUBMITTING_CLIENTS} clients");

    let by_api = parallel_rate(jobs, SUBMITTING_CLIENTS, || {
        user.submit_spec(json!({"command": "true", "hold": true}))
    });
    if scale() > 1 {
        report(&title, "a second", by_api, &[]);
        report_memory(&cluster);
        return;
    }

    let by_command = parallel_rate(jobs, SUBMITTING_CLIENTS, || {
        output_of(&mut user.skep(&["submit", "--hold", "--command", "true"]))
    });
    let slurm = Slurm::start(SLOTS);
    let sbatch = parallel_rate(jobs, SUBMITTING_CLIENTS, || slurm.submit("--hold", "true"));

    let peers = [("sbatch", sbatch)];
    report(&title, "a second", by_api, &peers);
    report("    with \"skep submit\"", "a second", by_command, &peers);
}
