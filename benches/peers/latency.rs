//! Measures one job at a time, on an idle cluster.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Cluster, Slurm, User, wait_for};
use crate::support::{PRINT_TIME, alternating_medians, median, milliseconds, now_ns};
use crate::{BUBBLEWRAP, command, output_of, report};

const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe -n 2";
const HELLO: &str = include_str!("../../examples/hello.c");
const PING_PONG: &str = include_str!("../ping_pong.c");

/// Returns the milliseconds from now until the time that `run` returns, as [`PRINT_TIME`] prints
/// it.
fn time_to_start(run: impl FnOnce() -> String) -> f64 {
    // The kernel takes the last sandbox down in the background.
    std::thread::sleep(Duration::from_millis(50));
    let submitted_ns = now_ns();
    let started_ns: u128 = run().trim().parse().unwrap();
    (started_ns - submitted_ns) as f64 / 1e6
}

fn print_time_by_command(user: &User) -> String {
    let printed_id = output_of(&mut user.skep(&["submit", "--command", PRINT_TIME]));
    let id = printed_id.trim().parse().unwrap();
    user.ends(id, "completed");
    user.log(id)
}

fn print_time_by_sbatch(slurm: &Slurm) -> String {
    let id = slurm.submit("", PRINT_TIME);
    let output = slurm.folder.path().join(format!("slurm-{id}.out"));
    let printed = wait_for("its output", || {
        std::fs::read_to_string(&output)
            .ok()
            .filter(|text| text.ends_with('\n'))
    });
    slurm.wait_until_idle();

    // Slurm's scheduler ticks once a second, and a submission may come at any time between two
    // ticks. The clock's last digits serve as a random pause.
    let pause_us = printed.trim().parse::<u64>().unwrap() % 1_000_000;
    std::thread::sleep(Duration::from_micros(pause_us));
    printed
}

pub fn first_instruction() {
    let cluster = Cluster::builder().start();
    let user = cluster.admin.keeping_connections();
    let in_bubblewrap = || output_of(&mut command(&format!("{BUBBLEWRAP} {PRINT_TIME}")));
    let (by_api, bubblewrap) = alternating_medians(
        101,
        || time_to_start(|| user.shell(PRINT_TIME)),
        || time_to_start(in_bubblewrap),
    );

    let slurm = Slurm::start(2);
    let (by_command, sbatch) = alternating_medians(
        21,
        || time_to_start(|| print_time_by_command(&user)),
        || time_to_start(|| print_time_by_sbatch(&slurm)),
    );

    let peers = [("bubblewrap", bubblewrap), ("sbatch", sbatch)];
    report("Submission to first instruction", "ms", by_api, &peers);
    let peers = [("sbatch", sbatch)];
    report("    with \"skep submit\"", "ms", by_command, &peers);
}

/// Returns the milliseconds from a job's submission to its end.
fn time_hello(user: &User, spec: Value, source: &str) -> f64 {
    milliseconds(|| {
        let id = user.submit_texts(spec, &[("hello.c", source)]);
        user.ends(id, "completed")
    })
}

/// Runs `line` outside Skep, and returns what it printed.
fn run_by_hand(cluster: &Cluster, line: &str) -> String {
    output_of(command(line).current_dir(cluster.path("")))
}

pub fn hello() {
    let cluster = Cluster::builder().start();
    let user = cluster.admin.keeping_connections();
    std::fs::write(cluster.path("hello.c"), HELLO).unwrap();
    let job = |source: &str| time_hello(&user, json!({"ranks": 2}), source);
    let mpicc = || milliseconds(|| run_by_hand(&cluster, "mpicc -O2 -g hello.c -o hello"));
    let mpirun = || milliseconds(|| run_by_hand(&cluster, &format!("{MPIRUN} ./hello")));

    // Each job has a different comment, so that none reuses a build.
    let mut edits = 0..;
    let edited_job = || job(&format!("{HELLO}/* {} */", edits.next().unwrap()));
    let (skep, by_hand) = alternating_medians(21, edited_job, || mpicc() + mpirun());
    let peers = [("mpicc and mpirun", by_hand)];
    report("New 2-rank hello.c, to its end", "ms", skep, &peers);

    // This job makes the build that the others reuse.
    job(HELLO);
    let (skep, by_hand) = alternating_medians(21, || job(HELLO), mpirun);
    let peers = [("mpirun", by_hand)];
    report("Built 2-rank hello, to its end", "ms", skep, &peers);
}

pub fn hello_on_two_nodes() {
    let cluster = Cluster::with_workers(2, "");
    let user = cluster.admin.keeping_connections();
    // This job makes the build that the others reuse.
    time_hello(&user, json!({}), HELLO);

    let (two_nodes, one_node) = alternating_medians(
        41,
        || time_hello(&user, json!({"nodes": 2}), HELLO),
        || time_hello(&user, json!({"nodes": 1, "ranks": 2}), HELLO),
    );
    let title = "Built hello on 2 nodes, to its end";
    report(title, "ms", two_nodes, &[("on one node", one_node)]);
}

fn parse_latency(printed: &str) -> f64 {
    printed.lines().find_map(|line| line.parse().ok()).unwrap()
}

pub fn ping_pong() {
    let cluster = Cluster::builder().start();
    let user = &cluster.admin;
    std::fs::write(cluster.path("ping_pong.c"), PING_PONG).unwrap();
    run_by_hand(&cluster, "mpicc -O2 -g ping_pong.c -o ping_pong");
    let mpirun = format!("{MPIRUN} --bind-to hwthread ./ping_pong bare");

    let mut inside = Vec::new();
    let mut outside = Vec::new();
    for _ in 0..41 {
        let spec = json!({"ranks": 2, "watch": false, "args": ["bare"]});
        let id = user.submit_texts(spec, &[("ping_pong.c", PING_PONG)]);
        user.ends(id, "completed");
        inside.push(parse_latency(&user.log(id)));
        outside.push(parse_latency(&run_by_hand(&cluster, &mpirun)));
    }

    let pairs = inside.iter().zip(&outside);
    let ratio = median(pairs.map(|(inside, outside)| inside / outside));
    let peers = [("outside", median(outside))];
    report("Ping-pong of 8 bytes", "ns", median(inside), &peers);
    println!("    the median of the pairs' ratios: {ratio:.3}");
}
