//! Tests of projects that have a build of their own.

use super::*;

#[test]
fn a_project_is_built_by_its_own_means() {
    let build = |files: Files| {
        steps(FIND_MAIN, &[files, &[("src/app/main.c", MAIN)]].concat())
            .replace(" | mpirun -n 1 ./PROGRAM", "")
    };
    let mpi: &[u8] = b"CC = mpicc\napp:";
    let intel: &[u8] = b"CC = icc # or mpicc\napp:";
    let plain: &[u8] = b"app: main.o";
    assert_eq!(
        build(&[
            ("src/makefile", mpi),
            ("src/app/Makefile", mpi),
            ("doc/Makefile", b"")
        ]),
        "src | make"
    );
    assert_eq!(
        build(&[("Makefile", plain)]),
        " | make CC=mpicc CXX=mpicxx FC=mpifort"
    );
    assert_eq!(
        build(&[("Makefile.mpi", mpi), ("Makefile.serial", plain)]),
        " | make -f Makefile.mpi"
    );
    assert!(build(&[("Makefile", intel)]).starts_with(" | make CC=mpicc"));
    assert!(build(&[("Makefile", intel), ("CMakeLists.txt", b"")]).contains("cmake -B build"));
    assert_eq!(
        steps("{}", &[("other.c", MAIN), ("Makefile", mpi)]),
        " | mpicc -O2 -g other.c -o other | mpirun -n 1 ./other"
    );
}

#[test]
fn what_an_earlier_build_made_is_left_out() {
    let stale: Files = &[
        ("main.c", MAIN),
        ("Makefile", b"app: main.c"),
        ("app", b"\xcf\xfa\xed\xfe"),
        ("main.o", b""),
        ("vendor.o", b"\x7fELF"),
    ];
    assert_eq!(
        listed(&planned("{}", stale).unwrap().0.left_out),
        "app, main.o"
    );
}

#[test]
fn a_makefile_keeps_its_flags_and_builds_the_source_that_was_named() {
    let build = |makefile: &str| {
        planned("{}", &[("b.c", MAIN), ("Makefile", makefile.as_bytes())])
            .unwrap()
            .0
            .build
            .unwrap()
    };
    for (makefile, line) in [
        ("CC=mpicc\na: a.c\nb: b.c", "make b"),
        (
            "CC = gcc -fopenmp $(X) # old\nCXX=$(CC)\nFC=$(F)\nLIBS=-lmpi\napp: b.o",
            "make CC='mpicc -fopenmp $(X)'",
        ),
        ("CC=$(MPI_HOME)/bin/mpicc\napp: b.o", "make CC=mpicc"),
        (
            "CC=cc\nCXX=$(CC)\nFC=ftn\nLD=ftn\napp: b.o",
            "make CC=mpicc FC=mpifort LD=mpifort",
        ),
        (
            "app: b.o\n-include $(OBJS:.o=.d)",
            "make CC=mpicc CXX=mpicxx FC=mpifort",
        ),
        (
            "report.pdf: report.tex *.bib\n\tpdflatex report; bibtex",
            "mpicc -O2 -g b.c -o b",
        ),
    ] {
        assert_eq!(build(makefile), line);
    }
}

#[test]
fn the_program_is_found_among_what_the_build_made() {
    let spec = JobSpec {
        main: Some("ex2.c".into()),
        ..JobSpec::default()
    };
    let plan = planned(r#"{"build": "make"}"#, &[("ex2.c", MAIN)])
        .unwrap()
        .0;
    let after = |spec: &JobSpec, names: &[&str]| {
        let file = |(name, index): (&&str, u8)| JobFile {
            modified_at: None,
            path: name.parse().unwrap(),
            digest: Digest::from([index; 32]),
            size: 0,
            executable: true,
        };
        let found = program_after_build(
            spec,
            &plan,
            &[],
            &names.iter().zip(0..).map(file).collect::<Vec<_>>(),
        );
        found.map_or_else(|outcome| outcome.message, |path| path.unwrap().to_string())
    };
    assert_eq!(
        after(
            &spec,
            &["build/CMakeFiles/3/a.out", "build/libk.so.1", "build/app"]
        ),
        "build/app"
    );
    assert_eq!(after(&spec, &["ex1", "ex2"]), "ex2");
    assert!(after(&spec, &[]).contains("without making a program"));
    assert!(after(&spec, &["a", "b"]).contains("several programs: a, b"));
    assert_eq!(
        after(
            &JobSpec {
                program: Some("b".into()),
                ..spec
            },
            &["a", "bin/b"]
        ),
        "bin/b"
    );
}
