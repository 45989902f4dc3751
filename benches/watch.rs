//! Measures what the watch costs a job, and how soon it ends a deadlock. It needs two idle cores.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;
mod support;

use harness::{Cluster, MPIS, User, program, seconds_between};
use serde_json::{Value, json};
use support::{median, sorted};

const LATENCY_RUNS: usize = 5;
const DEADLOCK_RUNS: usize = 11;
/// It takes many pairs, since two runs of hpcc differ by more than the watch adds.
const HPCC_PAIRS: usize = 41;
/// Leave out this many ratios at each end, and the true median lies among the rest 19 times in 20.
const OUTSIDE_INTERVAL: usize = 13;

/// One measurement without the watch, and one with it.
struct Pair {
    bare: f64,
    watched: f64,
}

fn run_time(job: &Value) -> f64 {
    seconds_between(&job["started_at"], &job["finished_at"])
}

fn run_ping_pong(user: &User, mpi: &str) -> Pair {
    let files = [("ping_pong.c", include_str!("ping_pong.c"))];
    let id = user.submit_texts(json!({"ranks": 2, "mpi": mpi}), &files);
    user.ends(id, "completed");

    let log = user.log(id);
    let mut latencies = log.lines().filter_map(|line| line.parse().ok());
    Pair {
        bare: latencies.next().unwrap(),
        watched: latencies.next().unwrap(),
    }
}

fn measure_latency(user: &User, mpi: &str) {
    let runs: Vec<Pair> = (0..LATENCY_RUNS)
        .map(|_| run_ping_pong(user, mpi))
        .collect();
    let bare = median(runs.iter().map(|run| run.bare));
    let added = median(runs.iter().map(|run| run.watched - run.bare));
    println!("8-byte latency under {mpi}: {bare:.0} ns, and the watch adds {added:.0} ns");
}

fn measure_deadlock(user: &User, mpi: &str) {
    let mut times = Vec::new();
    for _ in 0..DEADLOCK_RUNS {
        let spec = json!({"ranks": 2, "mpi": mpi, "args": ["receive"]});
        let id = user.submit(spec, &program("stuck.c"));
        times.push(run_time(&user.ends(id, "deadlock")));
    }
    let seconds = median(times);
    println!("A deadlocked job under {mpi} runs for {seconds:.2} s");
}

fn measure_hpcc(user: &User) {
    let binary = std::fs::read("/usr/bin/hpcc").unwrap();
    let input = harness::hpcc_input(3000, (1, 2));
    let files = [("hpcc", &binary[..]), ("hpccinf.txt", input.as_bytes())];
    let run = |watch: bool| {
        let spec = json!({"ranks": 2, "watch": watch});
        let id = user.upload(spec, &files).id();
        run_time(&user.ends(id, "completed"))
    };

    // The two take turns at going first.
    let mut pairs = Vec::new();
    for round in 0..HPCC_PAIRS {
        if round.is_multiple_of(2) {
            let watched = run(true);
            let bare = run(false);
            pairs.push(Pair { bare, watched });
        } else {
            let bare = run(false);
            let watched = run(true);
            pairs.push(Pair { bare, watched });
        }
    }

    let percent_added = |pair: &Pair| (pair.watched / pair.bare - 1.0) * 100.0;
    let added = sorted(pairs.iter().map(percent_added));
    let low = added[OUTSIDE_INTERVAL];
    let middle = added[HPCC_PAIRS / 2];
    let high = added[HPCC_PAIRS - 1 - OUTSIDE_INTERVAL];
    let bare = median(pairs.iter().map(|pair| pair.bare));
    println!("hpcc: {bare:.2} s, and the watch adds {middle:.1}% ({low:.1}% to {high:.1}%)");
}

fn main() {
    let cluster = Cluster::builder().start();
    let user = &cluster.admin;
    for mpi in MPIS {
        measure_latency(user, mpi);
        measure_deadlock(user, mpi);
    }
    measure_hpcc(user);
}
