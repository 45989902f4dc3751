//! Strict mode, which makes a program fail where it would only work by luck.

use serde_json::json;

use super::watch::two_ranks;
use crate::harness::{Cluster, MPIS, User, assert_has, line_of, program};

#[test]
fn strict_mode_exposes_what_works_only_by_luck() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    for mpi in MPIS {
        lucky_programs_fail_only_in_strict_mode(user, mpi);

        let spec = json!({"mpi": mpi, "ranks": 3, "args": ["5"], "strict": true});
        let correct = user.submit(spec, &program("traffic.c"));
        assert_eq!(user.ends(correct, "completed")["notes"], json!([]));
    }
}

fn lucky_programs_fail_only_in_strict_mode(user: &User, mpi: &str) {
    for (file, how, kind, words) in [
        ("stuck.c", "buffered", "deadlock", "waits in MPI_Send"),
        (
            "stuck.c",
            "unsynchronised",
            "deadlock",
            "waits in MPI_Bcast",
        ),
        ("stuck.c", "exchanged", "deadlock", "waits in MPI_Sendrecv"),
        ("stuck.c", "overrun", "failed_check", "heap buffer overflow"),
        (
            "stuck.c",
            "overflow",
            "failed_check",
            "signed integer overflow",
        ),
        ("stuck.F90", "bounds", "failed_check", "out of bounds"),
    ] {
        let build = file
            .ends_with("F90")
            .then_some("mpifort -DBINDING=3 stuck.F90");
        let spec = two_ranks(&json!({"mpi": mpi, "build": build}), how);
        let usual = user.submit(spec, &program(file));
        user.ends(usual, "completed");

        let strict = user.rerun(usual, json!({"strict": true})).id();
        let message = user.wait(strict)["outcome"]["message"].to_string();
        assert_has(&message, &format!("{file}:{}", line_of(file, how)));
        assert_has(&message, words);
        assert_eq!(user.findings(strict)[0]["kind"], kind);
    }
}

#[test]
fn a_build_that_bypasses_the_mpi_wrappers_is_told_that_its_memory_is_not_checked() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let build = "gcc stuck.c $(mpicc --showme:compile) $(mpicc --showme:link)";
    let spec = json!({"args": ["fine"], "strict": true, "build": build});

    let id = user.submit(spec, &program("stuck.c"));
    assert_has(&user.ends(id, "completed")["notes"], "and not its memory");
}

#[test]
fn cpp_is_built_with_sanitizers() {
    let source = "int main() { int *cells = new int[2]; delete[] cells; return cells[0]; }";
    let cluster = Cluster::start();
    let user = &cluster.admin;
    for spec in [
        json!({"strict": true}),
        json!({"build": "mpicxx -fsanitize=address a.cpp"}),
    ] {
        let id = user.submit_texts(spec, &[("a.cpp", source)]);
        user.wait(id);
        assert_has(user.log(id), "heap-use-after-free");
    }
}
