//! Skep beside a tuned Slurm, HyperQueue and the floors that it stands on, in a network namespace of their own.
//! Skep's sandbox, cgroups and synced commits are all on. It takes root.
//!
//! Arguments choose parts by name. `SKEP_BENCH_SCALE=10` makes Skep's sizes ten times as large, and leaves out the peers.

mod files;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/harness/mod.rs"]
mod harness;
mod latency;
mod reading;
mod throughput;

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use harness::{Cluster, Lan};

const BUBBLEWRAP: &str = "bwrap --unshare-all --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
                          --proc /proc --dev /dev --tmpfs /tmp";

fn scale() -> usize {
    std::env::var("SKEP_BENCH_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

fn printed_by(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}

/// The sides take turns, so that all see the same machine.
fn medians<const SIDES: usize>(
    rounds: usize,
    mut sides: [&mut dyn FnMut() -> f64; SIDES],
) -> [f64; SIDES] {
    let rounds: Vec<_> = (0..rounds)
        .map(|_| sides.each_mut().map(|side| side()))
        .collect();
    std::array::from_fn(|side| percentile(rounds.iter().map(|round| round[side]).collect(), 50))
}

/// Does `work` so many times, and returns how often in a second.
fn rate(times: usize, threads: usize, work: impl Fn() + Sync, finish: impl FnOnce()) -> f64 {
    let begun = AtomicUsize::new(0);
    let all = || {
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    while begun.fetch_add(1, Ordering::Relaxed) < times {
                        work();
                    }
                });
            }
        });
        finish();
    };
    times as f64 * 1000.0 / milliseconds(all)
}

fn report(what: &str, unit: &str, skep: f64, others: &[(&str, f64)]) {
    let others = others
        .iter()
        .map(|(name, value)| format!("; {name} {value:.1}, ratio {:.3}", skep / value));
    println!(
        "{what}, {unit}: Skep {skep:.1}{}",
        others.collect::<String>()
    );
}

fn report_memory(cluster: &Cluster) {
    let server = procfs::process::Process::new(cluster.server.id() as i32).unwrap();
    report(
        "    the server's greatest memory",
        "MiB",
        server.status().unwrap().vmhwm.unwrap() as f64 / 1024.0,
        &[],
    );
}

fn main() {
    harness::require_root();
    let chosen: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let parts: [(&str, fn()); 11] = [
        ("start", latency::first_instruction),
        ("hello", latency::hello),
        ("two-nodes", latency::hello_on_two_nodes),
        ("results", files::results),
        ("second-node", files::second_node),
        ("ping-pong", latency::ping_pong),
        ("burst", throughput::burst),
        ("array", throughput::array),
        ("submissions", throughput::submissions),
        ("viewers", reading::viewers),
        ("list", reading::list),
    ];
    let parts = parts
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name));
    Lan::new("bench", 0).at_hub(|| parts.for_each(|(_, part)| part()));
}
