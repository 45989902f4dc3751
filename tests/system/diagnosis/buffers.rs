//! The checks of buffers against their types and their allocations, in the build and in the run.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::verdicts::check_twins;
use crate::harness::{Cluster, MPIS, User, assert_has, line_of, source};

const SUM: &str = "build_checks/sum.c";

fn marked_lines(user: &User, id: i64) -> Vec<(String, u64)> {
    let place = |mark: &Value| {
        (
            mark["file"].as_str().unwrap().to_owned(),
            mark["line"].as_u64().unwrap(),
        )
    };
    user.list(&format!("jobs/{id}/marks"))
        .iter()
        .map(place)
        .collect()
}

#[track_caller]
fn assert_has_the_mistake_that_was_made(user: &User, id: i64) {
    user.ends(id, "completed");
    let findings = user.findings(id);
    assert_eq!(findings.len(), 1, "{findings:?}\n{}", user.log(id));
    assert_eq!(findings[0]["kind"], "buffer_type");
    let words = format!(
        "At sum.c:{}, MPI_Allreduce is given MPI_FLOAT for \"part\", which holds double.",
        line_of(SUM, "made")
    );
    assert_has(findings[0]["message"].as_str().unwrap(), &words);
}

#[test]
fn a_buffer_must_fit_its_allocation() {
    check_twins("allocations.c", 9);
}

#[test]
fn the_build_warns_of_just_the_wrong_calls_in_each_language() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let sources = ["wrong.c", "right.c", "both.cpp", "both.f90"]
        .map(|name| (name, source(&format!("build_checks/{name}"))));
    let files = sources
        .each_ref()
        .map(|(name, text)| (*name, text.as_str()));

    let mut expected = BTreeSet::new();
    for (name, text) in files {
        let marked = (1..)
            .zip(text.lines())
            .filter(|(_, line)| line.contains(" warned"));
        expected.extend(marked.map(|(number, _)| (name.to_owned(), number)));
    }

    for mpi in MPIS {
        let build = "mpicc -c wrong.c right.c && mpicxx -c both.cpp && mpifort -c both.f90";
        let id = user.submit_texts(
            json!({"mpi": mpi, "build": build, "command": "true"}),
            &files,
        );
        user.ends(id, "completed");
        let marked = BTreeSet::from_iter(marked_lines(user, id));
        assert_eq!(marked, expected, "{}", user.log(id));
    }
}

#[test]
fn a_warning_is_a_finding_of_each_job_that_makes_the_call() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let sum = source(SUM);
    let makefile = "sum: sum.c\n\tmpicc -std=c89 -pedantic -Wno-long-long -Wall -Werror -MMD sum.c -o sum\n\
                    \t! grep mpi.h sum.d | grep /tmp/\n";
    let files = [("sum.c", sum.as_str()), ("Makefile", makefile)];

    let built = user.submit_texts(json!({"ranks": 2}), &files);
    assert_has_the_mistake_that_was_made(user, built);
    let lines = ["made", "unreached"].map(|mark| ("sum.c".to_owned(), line_of(SUM, mark) as u64));
    assert_eq!(marked_lines(user, built), lines);

    let reused = user.rerun(built, json!({})).id();
    assert_has_the_mistake_that_was_made(user, reused);
    assert_eq!(user.wait(reused)["build_reused_from"], built);

    let array = user.submit_texts(json!({"array": "1-1"}), &files[..1]);
    user.wait(array);
    assert_has_the_mistake_that_was_made(user, array + 1);

    let command = "mpicc sum.c -o sum 2>/dev/null && mpirun ./sum";
    let script = user.submit_texts(json!({"command": command, "build": ""}), &files[..1]);
    assert_has_the_mistake_that_was_made(user, script);
}
