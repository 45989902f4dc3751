//! Tests of Python programs.

use super::*;

#[test]
fn several_python_programs_are_a_choice_for_the_user() {
    let files: Files = &[
        ("halo.py", b"from mpi4py import MPI"),
        ("plot.py", b""),
        ("run.py", b"import halo, mpi4py"),
    ];
    let refusal = planned(FIND_MAIN, files).unwrap_err();
    assert!(refusal.contains("plot.py, run.py"), "{refusal}");
}

#[test]
fn python_gets_the_mpi_that_has_mpi4py() {
    let files: Files = &[
        ("halo.py", b"from mpi4py import MPI"),
        ("make_input.c", MAIN),
        ("run.py", b"import halo"),
        ("test_halo.py", b"import mpi4py"),
    ];
    assert_eq!(
        steps(FIND_MAIN, files),
        " |  | mpirun -n 1 python3 ./run.py"
    );
    assert_eq!(
        planned(FIND_MAIN, files).unwrap().0.needs.mpi,
        "mpich/4.0.2"
    );
}
