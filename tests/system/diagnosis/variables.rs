//! The variables of the ranks at a crash or a deadlock, and buffers that do not fit their variables.

use serde_json::{Value, json};

use super::verdicts::check_twins;
use crate::harness::{Cluster, assert_has, program};

/// Returns the values in one row of a function's table.
fn row<'a>(finding: &'a Value, function: &str, name: &str) -> &'a Value {
    let find = |list: &'a Value, key: &str, wanted: &str| {
        let mut items = list.as_array().into_iter().flatten();
        items
            .find(|item| item[key] == wanted)
            .unwrap_or_else(|| panic!("no {wanted} in {finding}"))
    };
    let table = find(&finding["variables"], "function", function);
    &find(&table["rows"], "name", name)["values"]
}

#[test]
fn buffers_are_checked_against_their_variables() {
    check_twins("variables.c", 6);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_crash_and_a_deadlock_show_the_variables_of_each_rank() {
    let cluster = Cluster::with_workers_of(2, 4, "");
    let user = cluster.user("ada");
    let crashing = user.submit(
        json!({"mpi": "openmpi", "ranks": 3, "nodes": 1}),
        &program("variables/crash.cpp"),
    );
    let hanging = user.submit(
        json!({"mpi": "mpich", "ranks": 2, "nodes": 2}),
        &program("variables/deadlock.f90"),
    );

    user.wait(crashing);
    let crash = &user.findings(crashing)[0];
    assert_eq!(row(crash, "work", "rank"), &json!(["1", "0", "2"]));
    assert_eq!(row(crash, "work", "target")[0], "null");
    assert_eq!(row(crash, "main", "cell")[2], "{id = 2, heat = 1.5}");
    assert_eq!(
        row(crash, "work", "field")[0],
        "7 items [0.5, 0.5, 0.5, 0.5, 0.5, 0.5, …]"
    );

    let browser = cluster.anonymous().log_in("ada");
    let page = browser.get(&format!("/jobs/{crashing}")).text();
    assert_has(&page, "Rank 1 (failed)");
    assert_has(&page, "&#60;b&#62;heat");
    assert_has(
        user.prints(&format!("show {crashing}")),
        "Variables in work:",
    );

    user.wait(hanging);
    let findings = user.findings(hanging);
    assert_eq!(
        row(&findings[0], "ring", "sizes"),
        &json!(["[0, 5, 6]", "[1, 5, 6]"])
    );
    assert_eq!(row(&findings[0], "ring", "label")[0], "\"ring\"");
    assert_has(
        &findings[1]["message"],
        "`field`, an array of real(kind=8), to MPI_Bcast as MPI_REAL",
    );
}
