//! Measures what the watch costs a job, and how soon it ends a deadlock. It needs two idle cores.
//!
//! The arguments `latency`, `deadlock` and `hpcc` choose parts. `cargo test --bench watch -- hpcc`
//! runs one against the debug build, whose probe is optimised too.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;
mod support;

use harness::{Cluster, MPIS, User, assert_has, program, seconds_between};
use serde_json::{Value, json};
use support::{median, sorted};

const LATENCY_RUNS: usize = 5;
const DEADLOCK_RUNS: usize = 11;
/// There are half as many pairs again for the control.
const HPCC_PAIRS: usize = 20;
/// A larger problem would hide the watch behind more arithmetic, and leave time for fewer pairs.
const HPCC_SIDE: u32 = 2100;
/// This prints the nanoseconds for which the job's watcher has run.
const PRINT_WATCHERS_TIME: &str = "echo watcher $(cat /proc/$(pgrep -x skep-watcher)/schedstat)";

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

/// Runs two copies of hpcc by turns in one job (see turns.c), and returns the seconds of each.
fn run_hpcc_by_turns(user: &User, modes: [&str; 2]) -> [f64; 2] {
    let input = harness::hpcc_input(HPCC_SIDE, (1, 2));
    let files = [
        ("turns.c", include_str!("turns.c")),
        ("hpccinf.txt", &input),
    ];
    let command = format!(" ./turns {} && {PRINT_WATCHERS_TIME}", modes.join(" "));
    let spec = json!({"ranks": 2, "mpi": "openmpi", "build": "gcc -O2 turns.c -o turns", "command": command});
    let id = user.submit_texts(spec, &files);
    user.ends(id, "completed");
    check_hpcc_runs(user, id, modes);

    let log = user.log(id);
    let figures = |name: &str| -> Vec<f64> {
        let line = log
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap();
        line.split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect()
    };
    let mut seconds: [f64; 2] = figures("seconds").try_into().unwrap();
    // The watcher has slowed both copies alike, so all of its time is charged to the watched one.
    if let Some(watched) = modes.iter().position(|&mode| mode == "watched") {
        seconds[watched] += figures("watcher")[0] / 1e9;
    }
    seconds
}

/// Checks that only a watched copy was watched, and that both did the same work. hpcc would cut its
/// random accesses short if it found them slow.
fn check_hpcc_runs(user: &User, id: i64, modes: [&str; 2]) {
    let profile = user.get(&format!("/api/v1/jobs/{id}/profile")).json();
    let watched = modes.iter().filter(|&&mode| mode == "watched").count();
    assert_eq!(profile["launches"].as_array().unwrap().len(), watched);

    let [first, second] = ["first", "second"].map(|folder| {
        let output = user.file(id, &format!("{folder}/hpccoutf.txt")).text();
        assert_has(&output, "Success=1");
        let updates = output.lines().filter(|line| line.contains("_ExeUpdates="));
        updates.map(str::to_owned).collect::<Vec<_>>()
    });
    assert!(!first.is_empty() && first == second, "{first:?} {second:?}");
}

/// Compares a copy in this mode with a bare one. They take turns at going first.
fn run_hpcc_pair(user: &User, mode: &str, round: usize) -> Pair {
    if round.is_multiple_of(2) {
        let [watched, bare] = run_hpcc_by_turns(user, [mode, "bare"]);
        Pair { bare, watched }
    } else {
        let [bare, watched] = run_hpcc_by_turns(user, ["bare", mode]);
        Pair { bare, watched }
    }
}

/// Returns words such as `0.8% (0.3% to 1.2%)`: the Hodges-Lehmann estimate of the added time, with
/// the 95% interval of Wilcoxon's signed-rank test. Neither is moved far by a few disturbed pairs.
fn added_time(pairs: &[Pair]) -> String {
    let ratios: Vec<f64> = pairs
        .iter()
        .map(|pair| (pair.watched / pair.bare).ln())
        .collect();
    let mut means = Vec::new();
    for (index, &ratio) in ratios.iter().enumerate() {
        means.extend(ratios[index..].iter().map(|&other| ratio.midpoint(other)));
    }
    let means = sorted(means);

    let count = pairs.len() as f64;
    let deviation = (count * (count + 1.0) * (2.0 * count + 1.0) / 24.0).sqrt();
    let outside = (means.len() as f64 / 2.0 - 1.96 * deviation - 0.5).max(0.0) as usize;
    let [low, middle, high] = [outside, means.len() / 2, means.len() - 1 - outside]
        .map(|index| means[index].exp_m1() * 100.0);
    format!("{middle:.1}% ({low:.1}% to {high:.1}%)")
}

fn measure_hpcc(user: &User) {
    let mut pairs = Vec::new();
    let mut controls = Vec::new();
    for round in 0..HPCC_PAIRS {
        let pair = run_hpcc_pair(user, "watched", round);
        println!("  bare {:.3} s, watched {:.3} s", pair.bare, pair.watched);
        pairs.push(pair);
        if round.is_multiple_of(2) {
            controls.push(run_hpcc_pair(user, "bare", round / 2));
        }
    }

    let bare = median(pairs.iter().map(|pair| pair.bare));
    println!(
        "hpcc: {bare:.2} s, and the watch adds {}",
        added_time(&pairs)
    );
    println!(
        "As a control, one bare run differs from another by {}",
        added_time(&controls)
    );
}

fn main() {
    let parts: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|named| named == part);

    let cluster = Cluster::builder().start();
    let user = &cluster.admin;
    for mpi in MPIS {
        if is_wanted("latency") {
            measure_latency(user, mpi);
        }
        if is_wanted("deadlock") {
            measure_deadlock(user, mpi);
        }
    }
    if is_wanted("hpcc") {
        measure_hpcc(user);
    }
}
