//! Strict mode's trial runs, in which wildcard receives take their messages in other orders.

use serde_json::json;

use super::verdicts::check_twins;
use crate::harness::{Cluster, assert_has};

/// In the first run, rank 2 sends only after rank 0's first receive, so that run is always lucky. The
/// argument says what goes wrong if rank 2's message is taken first.
const LUCKY: &str = r#"#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int argc, char **argv) {
    int rank, got;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int is_first_run = !getenv("SKEP_SENDER_ORDER");
    if (rank == 2 && is_first_run) MPI_Barrier(MPI_COMM_WORLD);
    if (rank > 0) MPI_Isend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    if (rank == 0) MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank < 2 || !is_first_run) MPI_Barrier(MPI_COMM_WORLD);
    if (rank > 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 0) {
        FILE *file = fopen(strcmp(argv[1], "absolute") ? "runs.txt" : "/job/runs.txt", "a");
        fprintf(file, "first %d\n", got);
        fclose(file);
        puts("one run");
        assert(got == 1 || strcmp(argv[1], "assertion"));
        MPI_Recv(&got, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
}
"#;

#[test]
fn a_result_that_follows_the_order_of_messages_is_found() {
    check_twins("races.c", 4);
}

#[test]
fn a_failure_in_another_order_is_found_and_leaves_the_first_runs_results() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    for (how, cause) in [
        ("deadlock", "deadlock"),
        ("assertion", "signal"),
        ("absolute", "completed"),
    ] {
        let spec = json!({"ranks": 3, "strict": true, "args": [how]});
        let id = user.submit_texts(spec, &[("lucky.c", LUCKY)]);
        let job = user.ends(id, cause);

        let findings = user.findings(id);
        let race = findings
            .iter()
            .find(|found| found["kind"] == "message_race");
        match race {
            Some(race) => assert_has(&race["message"], "took the highest sender first"),
            None => assert_has(&job["notes"], "by its absolute path"),
        }
        assert_eq!(user.log(id).matches("one run").count(), 1);
        assert_eq!(user.file(id, "runs.txt").text(), "first 1\n");
        assert!(!user.paths(id).concat().contains("skep-trials"));
    }

    // The signal comes after 5 seconds, and would end a trial's ranks.
    let spec = json!({"ranks": 3, "strict": true, "args": ["deadlock"], "time_limit_s": 60, "signal": "URG@55"});
    let job = user.ends(user.submit_texts(spec, &[("lucky.c", LUCKY)]), "completed");
    assert_has(&job["notes"], "too little of the job's time limit");
}

/// If the first receive takes rank 2's message, the second is left with none that has its tag. The
/// barrier keeps that from happening in the first run.
const OPEN_RECEIVES: &str = r#"#include <mpi.h>
#include <stdlib.h>
int main(void) {
    int rank, got[2], is_first_run = !getenv("SKEP_SENDER_ORDER");
    MPI_Request requests[2];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 2 && is_first_run) MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Irecv(got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests);
        MPI_Irecv(got + 1, 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, requests + 1);
    } else {
        MPI_Send(&rank, 1, MPI_INT, 0, rank, MPI_COMM_WORLD);
    }
    if (rank < 2 && is_first_run) MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Finalize();
}
"#;

#[test]
fn a_deadlock_of_open_receives_in_another_order_is_proven() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let id = user.submit_texts(
        json!({"ranks": 3, "strict": true}),
        &[("open.c", OPEN_RECEIVES)],
    );
    assert_has(
        &user.ends(id, "deadlock")["outcome"]["message"],
        "Rank 0 waits in MPI_Waitall for any rank (tag 2)",
    );
}
