//! Tests of jobs that cannot run.

use super::*;

#[test]
fn files_that_cannot_run_are_refused_with_the_cause() {
    let this_program = std::fs::read("/bin/true").unwrap();
    assert_refusals(&[
        ("{}", &[], "nothing to run"),
        ("{}", &[("a.exe", b"MZ\x90\0")], "Windows program"),
        ("{}", &[("a.out", &this_program)], "the nodes have riscv64"),
        ("{}", &[("a.out", &this_program[..200])], "damaged"),
        (
            "{}",
            &[("a.c", b"{\\rtf1")],
            "not source code in plain text",
        ),
        (
            "{}",
            &[("a.c.txt", MAIN)],
            "\"a.c.txt\" is not a source file",
        ),
        ("{}", &[("a.c", b""), ("a.c", b"")], "Two of the files"),
        (
            "{}",
            &[("a.c", b""), ("a.c/b", b"")],
            "both a file and a folder",
        ),
        (
            FIND_MAIN,
            &[("a.c", MAIN), ("b.c", MAIN)],
            "several programs: a.c, b.c",
        ),
        (
            FIND_MAIN,
            &[
                ("1/Makefile", b""),
                ("1/a.c", MAIN),
                ("2/Makefile", b""),
                ("2/a.c", MAIN),
            ],
            "several projects: 1/Makefile, 2/Makefile",
        ),
    ]);
}

#[test]
fn a_spec_that_cannot_be_met_is_refused_with_the_cause() {
    let source: Files = &[("a.c", MAIN)];
    assert_refusals(&[
        (r#"{"main": "b.c"}"#, source, "main is \"b.c\""),
        (r#"{"root": "src"}"#, source, "no such folder"),
        (r#"{"ranks": 0}"#, source, "ranks must be at least 1"),
        (
            r#"{"ranks": 2, "nodes": 3}"#,
            source,
            "2 ranks cannot be spread over 3 nodes",
        ),
        (r#"{"time_limit_s": 604801}"#, source, "7 days"),
        (
            r#"{"mpi": "openmpi/5"}"#,
            source,
            "They have openmpi/4.1.4, mpich/4.0.2",
        ),
        (r#"{"mpi": "intel"}"#, source, "no MPI \"intel\""),
        (
            r#"{"mpi": "openmpi"}"#,
            &[("a.py", b"import mpi4py")],
            "mpi4py for openmpi",
        ),
        (r#"{"args": ["\u0000"]}"#, source, "NUL"),
    ]);
}

/// Checks that each spec, with its files, is refused in words that include the given cause.
fn assert_refusals(cases: &[(&str, Files, &str)]) {
    for &(spec, files, cause) in cases {
        let refusal = planned(spec, files).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
