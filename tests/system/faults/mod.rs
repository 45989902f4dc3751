//! Processes are killed, links cut and disks filled. `make test-faults` runs just these.

mod clients;
mod clocks;
mod disks;
mod lost_nodes;
mod restarts;

use crate::harness::User;

/// For a job that runs count.c.
fn goes_on(user: &User, id: i64) {
    user.wait_for_output(id, "step", user.log(id).lines().count() + 200);
}

#[track_caller]
fn assert_counted_once(user: &User, id: i64, ranks: usize) {
    assert_eq!(user.ends(id, "completed")["attempt"], 1);
    let whole: String = (0..user.log(id).lines().count() / ranks)
        .map(|step| format!("step {step}\n"))
        .collect();
    for rank in 0..ranks {
        assert_eq!(
            user.get(&format!("/api/v1/jobs/{id}/log?rank={rank}"))
                .text(),
            whole
        );
    }
}
