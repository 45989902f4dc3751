//! What the watch costs a job, and how soon it ends a deadlock. It needs two idle cores.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;

use harness::{Cluster, MPIS, User, program, seconds_between};
use serde_json::{Value, json};

/// Two runs of hpcc differ by more than the watch adds.
const HPCC_PAIRS: usize = 41;
/// The true median lies, 19 times in 20, between the ratios that are left without this many at each end.
const OUTSIDE_INTERVAL: usize = 13;

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn run_time(job: &Value) -> f64 {
    seconds_between(&job["started_at"], &job["finished_at"])
}

fn latency(user: &User, mpi: &str) {
    let once = |_| {
        let id = user.submit_texts(
            json!({"ranks": 2, "mpi": mpi}),
            &[("ping_pong.c", include_str!("ping_pong.c"))],
        );
        user.ends(id, "completed");
        user.log(id)
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect::<Vec<f64>>()
    };
    let runs: Vec<_> = (0..5).map(once).collect();
    let bare = median(runs.iter().map(|run| run[0]));
    let added = median(runs.iter().map(|run| run[1] - run[0]));
    println!("8-byte latency under {mpi}: {bare:.0} ns, and the watch adds {added:.0} ns");
}

fn hpcc(user: &User) {
    let binary = std::fs::read("/usr/bin/hpcc").unwrap();
    let input = harness::hpcc_input(3000, (1, 2));
    let once = |watch: bool| {
        let files = [("hpcc", &binary[..]), ("hpccinf.txt", input.as_bytes())];
        run_time(
            &user.ends(
                user.upload(json!({"ranks": 2, "watch": watch}), &files)
                    .id(),
                "completed",
            ),
        )
    };
    let pair = |round: usize| {
        let watches_first = round.is_multiple_of(2);
        let first = once(watches_first);
        let second = once(!watches_first);
        if watches_first {
            (second, first)
        } else {
            (first, second)
        }
    };
    let pairs: Vec<(f64, f64)> = (0..HPCC_PAIRS).map(pair).collect();
    let mut added: Vec<f64> = pairs
        .iter()
        .map(|(bare, watched)| (watched / bare - 1.0) * 100.0)
        .collect();
    added.sort_by(f64::total_cmp);
    let [least, middle, most] = [
        OUTSIDE_INTERVAL,
        HPCC_PAIRS / 2,
        HPCC_PAIRS - 1 - OUTSIDE_INTERVAL,
    ]
    .map(|at| added[at]);
    let bare = median(pairs.iter().map(|pair| pair.0));
    println!("hpcc: {bare:.2} s, and the watch adds {middle:.1}% ({least:.1}% to {most:.1}%)");
}

fn main() {
    let cluster = Cluster::builder().start();
    let user = &cluster.admin;
    for mpi in MPIS {
        latency(user, mpi);
        let deadlock = |_| {
            user.ends(
                user.submit(
                    json!({"ranks": 2, "mpi": mpi, "args": ["receive"]}),
                    &program("stuck.c"),
                ),
                "deadlock",
            )
        };
        println!(
            "A deadlocked job under {mpi} runs for {:.2} s",
            median((0..11).map(deadlock).map(|job| run_time(&job)))
        );
    }
    hpcc(user);
}
