//! What Skep adds to starting things, beside the floors that it stands on. Sandbox, cgroups and synced
//! commits are all on. Skep and its floor take turns, so that both see the same machine.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use harness::{Cluster, User};
use serde_json::json;

const JOBS: usize = 300;
const BUBBLEWRAP: &str = "bwrap --unshare-all --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
                          --proc /proc --dev /dev --tmpfs /tmp /usr/bin/true";

fn run(line: &str, folder: &Path) {
    let mut words = line.split_whitespace();
    let status = Command::new(words.next().unwrap()).args(words).current_dir(folder).stdout(Stdio::null()).status();
    assert!(status.unwrap().success(), "{line}");
}

fn in_parallel(threads: usize, work: impl Fn() + Sync) {
    let begun = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while begun.fetch_add(1, Ordering::Relaxed) < JOBS {
                    work();
                }
            });
        }
    });
}

/// Prints the median of each side over `rounds`, and their ratio.
fn compare(what: &str, rounds: usize, mut skep: impl FnMut(), mut floor: impl FnMut()) {
    let time = |work: &mut dyn FnMut()| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64() * 1000.0
    };
    let (skep_ms, floor_ms): (Vec<f64>, Vec<f64>) = (0..rounds).map(|_| (time(&mut skep), time(&mut floor))).unzip();
    let [skep_ms, floor_ms] = [skep_ms, floor_ms].map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[rounds / 2]
    });
    println!("{what:<58} {skep_ms:>8.1} {floor_ms:>8.1} {:>6.2}", skep_ms / floor_ms);
}

fn trivial_job(user: &User) -> i64 {
    user.submit_spec(json!({"command": "true"}))
}

fn main() {
    let cluster = Cluster::builder().start();
    let (user, folder) = (&cluster.admin.keeping_connections(), &cluster.path(""));
    let cores = cluster.nodes()[0]["cores"].as_u64().unwrap() as usize;
    let mpirun = "mpirun --allow-run-as-root --oversubscribe -n 2 ./hello";
    let source = include_str!("../examples/hello.c");
    let hello = |source: &str| {
        let id = user.upload(json!({"ranks": 2}), &[("hello.c", source.as_bytes())]).json()["id"].as_i64().unwrap();
        user.ends(id, "completed");
    };
    std::fs::write(folder.join("hello.c"), source).unwrap();
    println!("{:<58} {:>8} {:>8} {:>6}", format!("Medians in ms, on {cores} cores"), "Skep", "floor", "ratio");

    compare(
        "One trivial job, to its end / bubblewrap",
        101,
        || drop(user.ends(trivial_job(user), "completed")),
        || run(BUBBLEWRAP, folder),
    );
    let burst = || {
        in_parallel(4, || {
            trivial_job(user);
        });
        let last = user.get("/api/v1/jobs?limit=1").json()["items"][0]["id"].as_i64().unwrap();
        (last - cores as i64 + 1..=last).for_each(|id| drop(user.ends(id, "completed")));
    };
    compare(&format!("{JOBS} trivial jobs / bubblewrap, one on each core"), 5, burst, || {
        in_parallel(cores, || run(BUBBLEWRAP, folder))
    });
    for state in ["failed", "running", "queued"] {
        assert_eq!(user.get(&format!("/api/v1/jobs?state={state}")).json()["items"], json!([]));
    }

    let mut edits = 0;
    let edited = || {
        edits += 1;
        hello(&format!("{source}/* {edits} */"));
    };
    let by_hand = || ["mpicc -O2 -g hello.c -o hello", mpirun].into_iter().for_each(|line| run(line, folder));
    compare("New 2-rank hello.c, to its end / mpicc and stock mpirun", 21, edited, by_hand);
    hello(source);
    compare("Built 2-rank hello, to its end / stock mpirun", 21, || hello(source), || run(mpirun, folder));
}
