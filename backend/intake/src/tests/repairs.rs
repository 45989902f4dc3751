//! Tests of repairing text.

use super::*;

#[test]
fn pasted_code_foreign_paths_and_marked_data_are_repaired() {
    let scratch = tempfile::tempdir().unwrap();
    let files: Files = &[
        (
            "a.c",
            "#include \"Util.H\"\n#include \"inc\\u.h\"\n\u{a0}puts(\"\u{a0}\");\n\x1a".as_bytes(),
        ),
        ("in.txt", "\u{feff}1\r\n".as_bytes()),
        ("inc/u.h", b""),
        (
            "job.sh",
            b"M=$MPI/bin/mpirun\n/opt/x/bin/mpiexec -n 2 a; mpiexec.hydra ./bin/mpirun\n",
        ),
        ("raw.bin", "\u{feff}1\r\n".as_bytes()),
        ("util.h", b""),
    ];
    let prepared = prepared(&mut JobSpec::default(), files, scratch.path()).unwrap();
    let text = |name: &str| {
        prepared
            .inputs
            .iter()
            .find(|input| input.path.as_str() == name)
            .unwrap()
            .text()
            .unwrap()
    };
    assert!(text("a.c").ends_with("\n puts(\"\u{a0}\");\n"));
    assert_eq!(
        ["Util.H", "inc\\u.h", "in.txt", "raw.bin"].map(text),
        ["", "", "1\r\n", "\u{feff}1\r\n"]
    );
    assert_eq!(
        text("job.sh"),
        "M=mpirun\nmpiexec -n 2 a; mpiexec ./bin/mpirun\n"
    );
    assert_eq!(prepared.notes.len(), 6, "{:?}", prepared.notes);
}

#[test]
fn code_is_repaired_and_data_keeps_its_line_ends() {
    let scratch = tempfile::tempdir().unwrap();
    let utf16: Vec<u8> = "\u{feff}#PBS -N é\r\n"
        .encode_utf16()
        .flat_map(u16::to_be_bytes)
        .collect();
    let files: Files = &[
        ("a.sh", b"\xef\xbb\xbf#!/bin/sh\r\necho \xe4\r\n"),
        ("data.csv", b"\xef\xbb\xbf1\r\n"),
        ("job", &utf16),
        ("Makefile", b"a:\r\tb\r"),
    ];
    let prepared = prepared(&mut JobSpec::default(), files, scratch.path()).unwrap();
    let contents: Vec<Vec<u8>> = prepared
        .inputs
        .iter()
        .map(|input| std::fs::read(&input.content).unwrap())
        .collect();
    assert_eq!(
        contents,
        [
            &b"a:\n\tb\n"[..],
            b"#!/bin/sh\necho \xe4\n",
            b"1\r\n",
            "#PBS -N é\n".as_bytes()
        ]
    );
    assert!(prepared.inputs[1].executable);
    assert_eq!(prepared.notes.len(), 5);
}
