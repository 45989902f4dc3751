//! One job at a time, on an idle cluster.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;

use crate::harness::Slurm;
use crate::harness::{Cluster, wait_for};
use crate::{BUBBLEWRAP, command, medians, milliseconds, percentile, printed_by, report};

const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe -n 2";
const CLOCK: &str = "date +%s%N";

/// From now until the time that `run` returns, as [`CLOCK`] prints it.
fn until_printed(run: impl FnOnce() -> String) -> f64 {
    // The kernel takes the last sandbox down in the background.
    std::thread::sleep(Duration::from_millis(50));
    let start = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_nanos();
    (run().trim().parse::<u128>().unwrap() - start) as f64 / 1e6
}

pub fn first_instruction() {
    let cluster = Cluster::builder().start();
    let user = cluster.admin.keeping_connections();
    let [skep, floor] = medians(
        101,
        [&mut || until_printed(|| user.shell(CLOCK)), &mut || {
            until_printed(|| printed_by(&mut command(&format!("{BUBBLEWRAP} {CLOCK}"))))
        }],
    );
    let by_command = || {
        let id = printed_by(&mut user.skep(&["submit", "--command", CLOCK]))
            .trim()
            .parse()
            .unwrap();
        user.ends(id, "completed");
        user.log(id)
    };
    let slurm = Slurm::start(2);
    let by_sbatch = || {
        let output = slurm
            .folder
            .path()
            .join(format!("slurm-{}.out", slurm.submit("", CLOCK)));
        let printed = wait_for("its output", || {
            std::fs::read_to_string(&output)
                .ok()
                .filter(|text| text.ends_with('\n'))
        });
        slurm.wait_until_idle();
        // Slurm's scheduler ticks once a second, and a submission may come at any time between two ticks.
        std::thread::sleep(Duration::from_micros(
            printed.trim().parse::<u64>().unwrap() % 1_000_000,
        ));
        printed
    };
    let [by_command, sbatch] = medians(
        21,
        [&mut || until_printed(by_command), &mut || {
            until_printed(by_sbatch)
        }],
    );
    report(
        "Submission to first instruction",
        "ms",
        skep,
        &[("bubblewrap", floor), ("sbatch", sbatch)],
    );
    report(
        "    with \"skep submit\"",
        "ms",
        by_command,
        &[("sbatch", sbatch)],
    );
}

pub fn hello() {
    let cluster = Cluster::builder().start();
    let user = cluster.admin.keeping_connections();
    let source = include_str!("../../examples/hello.c");
    let job = |source: &str| {
        milliseconds(|| {
            user.ends(
                user.submit_texts(json!({"ranks": 2}), &[("hello.c", source)]),
                "completed",
            )
        })
    };
    let by_hand =
        |line: &str| milliseconds(|| printed_by(command(line).current_dir(cluster.path(""))));
    let run = || by_hand(&format!("{MPIRUN} ./hello"));
    std::fs::write(cluster.path("hello.c"), source).unwrap();
    let mut edits = 0..;
    let [new, floor] = medians(
        21,
        [
            &mut || job(&format!("{source}/* {} */", edits.next().unwrap())),
            &mut || by_hand("mpicc -O2 -g hello.c -o hello") + run(),
        ],
    );
    report(
        "New 2-rank hello.c, to its end",
        "ms",
        new,
        &[("mpicc and mpirun", floor)],
    );
    job(source);
    let [built, floor] = medians(21, [&mut || job(source), &mut || run()]);
    report(
        "Built 2-rank hello, to its end",
        "ms",
        built,
        &[("mpirun", floor)],
    );
}

pub fn hello_on_two_nodes() {
    let cluster = Cluster::with_workers(2, "");
    let user = cluster.admin.keeping_connections();
    let files = [("hello.c", include_str!("../../examples/hello.c"))];
    let job = |spec: serde_json::Value| {
        milliseconds(|| user.ends(user.submit_texts(spec, &files), "completed"))
    };
    job(json!({}));
    let [two, one] = medians(
        41,
        [&mut || job(json!({"nodes": 2})), &mut || {
            job(json!({"nodes": 1, "ranks": 2}))
        }],
    );
    report(
        "Built hello on 2 nodes, to its end",
        "ms",
        two,
        &[("on one node", one)],
    );
}

pub fn ping_pong() {
    let cluster = Cluster::builder().start();
    let user = &cluster.admin;
    let source = include_str!("../ping_pong.c");
    std::fs::write(cluster.path("ping_pong.c"), source).unwrap();
    let by_hand = |line: &str| printed_by(command(line).current_dir(cluster.path("")));
    by_hand("mpicc -O2 -g ping_pong.c -o ping_pong");
    let latency = |printed: String| {
        printed
            .lines()
            .find_map(|line| line.parse::<f64>().ok())
            .unwrap()
    };
    let inside = || {
        let id = user.submit_texts(
            json!({"ranks": 2, "watch": false, "args": ["bare"]}),
            &[("ping_pong.c", source)],
        );
        user.ends(id, "completed");
        latency(user.log(id))
    };
    let pairs: Vec<_> = (0..41)
        .map(|_| {
            (
                inside(),
                latency(by_hand(&format!(
                    "{MPIRUN} --bind-to hwthread ./ping_pong bare"
                ))),
            )
        })
        .collect();
    let median = |of: fn(&(f64, f64)) -> f64| percentile(pairs.iter().map(of).collect(), 50);
    report(
        "Ping-pong of 8 bytes",
        "ns",
        median(|pair| pair.0),
        &[("outside", median(|pair| pair.1))],
    );
    println!(
        "    the median of the pairs' ratios: {:.3}",
        median(|pair| pair.0 / pair.1)
    );
}
