//! Signals reach the script or the ranks as they do on Slurm.

use serde_json::json;

use crate::harness::{Cluster, MPIS, assert_has};

/// A program whose ranks each say that they are ready, wait for SIGUSR1, and end in an orderly way.
const SAVER: &str = r#"#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static volatile sig_atomic_t warned;
static void warn(int signal) { warned = signal; }
int main(int argc, char **argv) {
    signal(SIGUSR1, warn);
    MPI_Init(&argc, &argv);
    puts("ready");
    fflush(stdout);
    while (!warned)
        usleep(10000);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("saved");
    return MPI_Finalize();
}"#;

#[test]
fn skep_signal_reaches_every_rank_on_every_node() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    for mpi in MPIS {
        let id = user.submit_texts(json!({"nodes": 2, "mpi": mpi}), &[("saver.c", SAVER)]);
        user.wait_for_output(id, "ready", 2);
        user.prints(&format!("signal {id} usr1"));
        user.ends(id, "completed");
        assert_eq!(user.log(id).matches("saved").count(), 2);
        assert_has(
            user.prints(&format!("history {id}")),
            "Sent SIGUSR1 by admin.",
        );
    }
}

#[test]
fn a_directive_without_b_warns_the_ranks_and_spares_the_script() {
    let cluster = Cluster::with_workers(2, "");
    let user = &cluster.admin;
    let script =
        "#!/bin/bash\n#SBATCH -N 2 --time=1:00 --signal=USR1@52\nsrun ./saver\necho unharmed\n";
    let spec = json!({"build": "mpicc saver.c -o saver"});
    let id = user.submit_texts(spec, &[("job.sh", script), ("saver.c", SAVER)]);
    user.ends(id, "completed");
    assert_eq!(user.log(id), "ready\nready\nsaved\nsaved\nunharmed\n");
}

#[test]
fn a_directive_that_reaches_no_rank_says_how_to_reach_the_script() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let script = "#!/bin/bash\n#SBATCH --signal=USR1@1\nsleep 100\n";
    let id = user.submit_texts(json!({"time_limit_s": 3}), &[("job.sh", script)]);
    let job = user.ends(id, "time_limit");
    assert_has(&job["notes"], "--signal=B:SIGUSR1");
}

#[test]
fn the_script_is_signalled_alone_or_with_its_children() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let command = "trap 'echo script' USR1; (trap 'echo child; exit' USR1; echo ready; sleep 100 \
         & wait) & until wait; do :; done";
    let id = user.submit_spec(json!({"command": command}));
    user.wait_for_output(id, "ready", 1);

    user.prints(&format!("signal {id} USR1"));
    user.wait_for_output(id, "script", 1);
    user.prints(&format!("signal {id} USR1 --batch"));
    assert_eq!(
        user.wait_for_output(id, "script", 2),
        "ready\nscript\nscript\n"
    );

    user.prints(&format!("signal {id} USR1 --full"));
    user.ends(id, "completed");
    assert_has(user.log(id), "child");
}

#[test]
fn a_job_that_is_not_running_refuses_a_signal() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let id = user.submit_spec(json!({"command": "true", "hold": true}));
    let refusal = user.post(
        &format!("/api/v1/jobs/{id}/signal"),
        json!({"signal": "TERM"}),
    );
    assert_has(refusal.expect(409).text(), "is not running");
}
