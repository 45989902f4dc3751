//! Tests of compiling loose sources.

use super::*;

#[test]
fn sources_are_compiled_together_with_what_they_need() {
    assert_eq!(
        steps("{}", &[("hello.c", MAIN), ("data.txt", b"")]),
        " | mpicc -O2 -g hello.c -o hello | mpirun -n 1 ./hello"
    );
}

#[test]
fn a_program_does_not_take_the_name_of_a_data_file() {
    assert_eq!(
        steps("{}", &[("heat.c", MAIN), ("heat", b"1 2 3")]),
        " | mpicc -O2 -g heat.c -o a.out | mpirun -n 1 ./a.out"
    );
}

#[test]
fn mixed_languages_are_compiled_apart_and_then_linked() {
    assert_eq!(
        steps("{}", &[("util.c", HELPER), ("main.cpp", MAIN)]),
        " | mpicc -O2 -g -c util.c -o /tmp/0.o && mpicxx -O2 -g -c main.cpp -o /tmp/1.o && \
         mpicxx -O2 -g /tmp/0.o /tmp/1.o -o main | mpirun -n 1 ./main"
    );
}

#[test]
fn a_program_gets_its_helpers_and_headers_but_not_another_programs() {
    let main = b"#include \"k.h\"\n#include \"part.c\"\nint main() {\n#  pragma  omp parallel\n}";
    let files: Files = &[
        ("a/m.c", main),
        ("a/part.c", HELPER),
        ("a/notes.c", b"to do"),
        ("b/m.c", MAIN),
        ("b/u.c", HELPER),
        ("lib/k.h", b""),
        ("lib/k.c", HELPER),
    ];
    assert_eq!(
        steps("{}", files),
        " | mpicc -O2 -g -fopenmp -Ilib lib/k.c a/m.c -o m | mpirun -n 1 ./m"
    );
}

#[test]
fn names_stay_names_in_the_command() {
    let words = shlex::split(
        &planned("{}", &[("-o $(x); y.c", MAIN)])
            .unwrap()
            .0
            .build
            .unwrap(),
    )
    .unwrap();
    assert_eq!(words[3..], ["./-o $(x); y.c", "-o", "./-o $(x); y"]);
}

#[test]
fn fortran_is_compiled_in_the_order_of_its_modules() {
    let files: Files = &[
        ("a.f90", b"USE Grid, only: n\nend"),
        (
            "b.f90",
            b"MODULE grid ! sizes\n use, intrinsic :: iso_c_binding; use :: \
                KINDS\ncontains\nmodule procedure x\nend",
        ),
        ("c.f90", b"submodule (grid) detail\nend"),
        ("d.f90", b"! program old\nmodule kinds\nend module kinds"),
    ];
    assert!(steps(FIND_MAIN, files).contains("mpifort -O2 -g d.f90 b.f90 c.f90 a.f90 -o a"));
}

#[test]
fn fixed_form_tells_card_numbers_from_long_lines() {
    let card = format!("{:72}HEAT0010\n      END\n", "      PROGRAM HEAT");
    assert!(steps("{}", &[("h.f", card.as_bytes())]).contains("-std=legacy h.f"));
    let long = format!(
        "      PROGRAM HEAT\n      X = 1{}\n      END\n",
        " + 1".repeat(20)
    );
    assert!(steps("{}", &[("h.f", long.as_bytes())]).contains("-ffixed-line-length-none h.f"));
}

#[test]
fn fortran_gets_the_flags_that_its_text_needs() {
    assert!(
        steps("{}", &[("a.f90", b"program a\n#ifdef X\n#endif\nend")]).contains("mpifort -cpp")
    );
    assert!(steps("{}", &[("a.f", b"program a\nend")]).contains("-ffree-form"));
}

#[test]
fn a_program_runs_beside_the_files_that_it_opens() {
    let reader: &[u8] = b"int main() { fopen(\"in.dat\", \"r\"); }";
    assert!(
        steps("{}", &[("lab/a.c", reader), ("lab/in.dat", b"")])
            .starts_with("lab | mpicc -O2 -g a.c")
    );
    assert!(steps("{}", &[("lab/a.c", reader), ("in.dat", b"")]).starts_with(" | "));
}

#[test]
fn void_main_gets_a_note() {
    assert!(
        planned("{}", &[("a.c", b"void main() {}")])
            .unwrap()
            .1
            .contains("left to chance")
    );
}
