//! Processes are killed, links cut and disks filled. `make test-faults` runs just these.

mod clients;
mod clocks;
mod disks;
mod lost_nodes;
mod restarts;

use crate::harness::User;

/// Waits until a job that runs `count.c` has printed 200 more lines.
fn wait_for_progress(user: &User, id: i64) {
    let lines_so_far = user.log(id).lines().count();
    user.wait_for_output(id, "step", lines_so_far + 200);
}

/// Checks that a job that runs `count.c` completes at its first attempt, and that each rank's log
/// has every step once.
#[track_caller]
fn assert_counted_once(user: &User, id: i64, ranks: usize) {
    assert_eq!(user.ends(id, "completed")["attempt"], 1);

    let steps = user.log(id).lines().count() / ranks;
    let expected: String = (0..steps).map(|step| format!("step {step}\n")).collect();
    for rank in 0..ranks {
        let log = user.get(&format!("/api/v1/jobs/{id}/log?rank={rank}"));
        assert_eq!(log.text(), expected);
    }
}
