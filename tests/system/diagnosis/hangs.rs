//! Hangs beyond messages and collectives, the rules for threads, and how MPI is begun and ended.

use serde_json::json;

use super::verdicts::check_twins;
use crate::harness::{Cluster, MPIS, assert_has};

#[test]
fn hangs_in_files_groups_and_buffers_are_stopped_and_explained() {
    check_twins("hangs.c", 12);
}

#[test]
fn threads_are_held_to_their_level_and_their_hangs_are_stopped() {
    check_twins("threads.c", 7);
}

const BEGINNINGS: &str = r#"#include <mpi.h>
#include <string.h>
int main(int argc, char **argv) {
#if MPI_VERSION >= 4
    if (!strcmp(argv[1], "session")) {
        MPI_Session session;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
        return MPI_Session_finalize(&session);
    }
#endif
    MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "init"))
        MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "tag")) {
        MPI_Send(&argc, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
        MPI_Recv(&argc, 1, MPI_INT, 0, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    MPI_Finalize();
}
"#;

#[test]
fn a_second_beginning_or_end_is_named_and_a_session_is_no_serial_copy() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let run = |mpi: &str, ranks: u32, how: &str| {
        user.submit_texts(
            json!({"mpi": mpi, "ranks": ranks, "args": [how]}),
            &[("begin.c", BEGINNINGS)],
        )
    };

    for mpi in MPIS {
        let job = user.ends(run(mpi, 1, "init"), "mpi_abort");
        assert_has(
            &job["outcome"],
            "called MPI_Init a second time at begin.c:13.",
        );
        let job = user.ends(run(mpi, 1, "finalize"), "mpi_abort");
        assert_has(
            &job["outcome"],
            "called MPI_Finalize a second time at begin.c:19.",
        );
    }

    let job = user.ends(run("mpich", 2, "session"), "completed");
    assert_has(&job["notes"], "uses MPI sessions");
    assert!(!job["notes"].to_string().contains("serial"), "{job}");

    // The line that a deadlock's advice names is one of its parts, which the editor marks.
    let id = run("openmpi", 1, "tag");
    user.ends(id, "deadlock");
    let parts = user.findings(id)[0]["parts"].take();
    assert_eq!(
        json!([parts[0]["frame"]["line"], parts[1]["frame"]["line"]]),
        json!([16, 15])
    );
}
