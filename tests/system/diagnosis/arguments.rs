//! Invalid arguments are named, and leaked handles are placed.

use serde_json::json;

use super::verdicts::check_twins;
use crate::harness::{Cluster, assert_has};

#[test]
fn invalid_arguments_and_leaked_handles_are_found() {
    check_twins("arguments.c", 17);
}

#[test]
fn only_the_error_that_ends_a_python_program_is_explained() {
    let source = "from mpi4py import MPI
try:
    MPI.COMM_WORLD.send(1, dest=0, tag=-7)
except MPI.Exception:
    pass
MPI.COMM_WORLD.send(1, dest=1)
";
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let id = user.submit_texts(json!({"ranks": 1}), &[("a.py", source)]);
    assert_has(
        &user.ends(id, "exit_code")["outcome"]["message"],
        "Rank 0 sent to rank 1 at a.py:6, but the only rank is 0.",
    );
    assert_eq!(user.findings(id).len(), 1);
}
