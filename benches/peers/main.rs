//! Measures Skep beside a tuned Slurm, HyperQueue and the bare tools that it is built on, in a
//! network namespace of their own. Skep's sandbox, cgroups and synced commits are all on. It takes
//! root.
//!
//! Arguments choose parts by name. `SKEP_BENCH_SCALE=10` makes Skep's sizes ten times as large, and
//! leaves out the peers.

mod files;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/harness/mod.rs"]
mod harness;
mod latency;
mod reading;
#[path = "../support/mod.rs"]
mod support;
mod throughput;

use std::process::{Command, Stdio};

use harness::{Cluster, Lan};

const PARTS: [(&str, fn()); 11] = [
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

const BUBBLEWRAP: &str = "bwrap --unshare-all --ro-bind /usr /usr --symlink usr/lib /lib \
    --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp";

fn scale() -> usize {
    std::env::var("SKEP_BENCH_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

/// Makes a command of the words of `line`, without a shell.
fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// Runs a command that must succeed, and returns what it printed.
fn output_of(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// Prints Skep's figure, and each peer's name and figure with the ratio of the two.
fn report(what: &str, unit: &str, skep: f64, peers: &[(&str, f64)]) {
    print!("{what}, {unit}: Skep {skep:.1}");
    for (name, value) in peers {
        print!("; {name} {value:.1}, ratio {:.3}", skep / value);
    }
    println!();
}

fn report_memory(cluster: &Cluster) {
    let peak_mib = support::server_peak_memory_kib(cluster) as f64 / 1024.0;
    report("    the server's greatest memory", "MiB", peak_mib, &[]);
}

fn main() {
    harness::require_root();
    let chosen: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();

    Lan::new("bench", 0).at_hub(|| {
        for (name, run) in PARTS {
            if chosen.is_empty() || chosen.iter().any(|word| word == name) {
                run();
            }
        }
    });
}
