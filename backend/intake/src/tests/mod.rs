use std::io::Write;

use skep_model::{Digest, JobFile, JobSpec, Mpi, Plan, Resources};

use super::*;

type Files<'a> = &'a [(&'a str, &'a [u8])];

const MAIN: &[u8] = b"int main(int argc, char **argv) { return 0; }";
const HELPER: &[u8] = b"/* int main(void) { } */ int helper(void) { return 1; }";

fn prepared(spec: &mut JobSpec, files: Files, scratch: &Path) -> Result<Prepared> {
    let input = |(name, bytes): &(&str, &[u8])| {
        let (mut file, content) = new_content(scratch).unwrap();
        file.write_all(bytes).unwrap();
        Input::new(file_name(name).unwrap(), content).unwrap()
    };
    prepare(
        spec,
        files.iter().map(input).collect(),
        scratch,
        Limits {
            unpacked_bytes: 1 << 20,
            files: 20,
        },
    )
}

/// Its nodes are `bee1`, `bee2` and so on, and `bee1` is `fast`. It is a Tuesday, 13:00.
pub(crate) fn cluster(nodes: u32) -> Cluster {
    let mpi = |name: &str, mpi4py| Mpi {
        name: name.into(),
        prefix: None,
        mpi4py,
    };
    let node = |number| skep_scheduler::Node {
        name: format!("bee{number}").parse().unwrap(),
        resources: Resources {
            cores: 4,
            memory_mb: 4000,
        },
        arch: "riscv64".into(),
        mpis: vec![mpi("openmpi/4.1.4", false), mpi("mpich/4.0.2", true)],
        labels: Vec::from_iter((number == 1).then(|| "fast".parse().unwrap())),
        is_up: true,
        is_away: false,
        sharing: skep_model::FolderSharing::MOUNTING,
    };
    let site = ClusterView {
        nodes: (1..=nodes).map(node).collect(),
        queues: skep_model::Setup::default().queues,
        ..ClusterView::default()
    };
    Cluster {
        mounts: Vec::new(),
        site: site.into(),
        user: "ada".parse().unwrap(),
        now: "2027-01-05T13:00+01:00[+01:00]".parse().unwrap(),
    }
}

fn planned(spec: &str, files: Files) -> std::result::Result<(Plan, String), String> {
    let scratch = tempfile::tempdir().unwrap();
    let cluster = cluster(1);
    let mut spec = JobSpec::from_json(spec.as_bytes()).unwrap();
    let planned = prepared(&mut spec, files, scratch.path())
        .and_then(|prepared| plan(&spec, &prepared, &cluster));
    planned
        .map(|planned| (planned.plan, planned.notes.join(" ")))
        .map_err(|refusal| refusal.to_string())
}

/// The root, the build and the run.
fn steps(spec: &str, files: Files) -> String {
    let plan = planned(spec, files).unwrap().0;
    format!(
        "{} | {} | {}",
        plan.root,
        plan.build.clone().unwrap_or_default(),
        run_command(&plan)
    )
}

const FIND: &str = r#"{"main": ""}"#;

#[test]
fn sources_are_compiled_together_with_what_they_need() {
    assert_eq!(
        steps("{}", &[("hello.c", MAIN), ("data.txt", b"")]),
        " | mpicc -O2 -g hello.c -o hello | mpirun -n 1 ./hello"
    );
    assert_eq!(
        steps("{}", &[("heat.c", MAIN), ("heat", b"1 2 3")]),
        " | mpicc -O2 -g heat.c -o a.out | mpirun -n 1 ./a.out"
    );
    assert_eq!(
        steps("{}", &[("util.c", HELPER), ("main.cpp", MAIN)]),
        " | mpicc -O2 -g -c util.c -o /tmp/0.o && mpicxx -O2 -g -c main.cpp -o /tmp/1.o && mpicxx -O2 -g /tmp/0.o /tmp/1.o -o main | mpirun -n 1 ./main"
    );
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
            b"MODULE grid ! sizes\n use, intrinsic :: iso_c_binding; use :: KINDS\ncontains\nmodule procedure x\nend",
        ),
        ("c.f90", b"submodule (grid) detail\nend"),
        ("d.f90", b"! program old\nmodule kinds\nend module kinds"),
    ];
    assert!(steps(FIND, files).contains("mpifort -O2 -g d.f90 b.f90 c.f90 a.f90 -o a"));
    let card = format!("{:72}HEAT0010\n      END\n", "      PROGRAM HEAT");
    assert!(steps("{}", &[("h.f", card.as_bytes())]).contains("-std=legacy h.f"));
    let long = format!(
        "      PROGRAM HEAT\n      X = 1{}\n      END\n",
        " + 1".repeat(20)
    );
    assert!(steps("{}", &[("h.f", long.as_bytes())]).contains("-ffixed-line-length-none h.f"));
}

#[test]
fn a_project_is_built_by_its_own_means() {
    let build = |files: Files| {
        steps(FIND, &[files, &[("src/app/main.c", MAIN)]].concat())
            .replace(" | mpirun -n 1 ./PROGRAM", "")
    };
    let (mpi, intel, plain): (&[u8], &[u8], &[u8]) = (
        b"CC = mpicc\napp:",
        b"CC = icc # or mpicc\napp:",
        b"app: main.o",
    );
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
fn sources_get_the_flags_and_the_folder_that_they_count_on() {
    assert!(
        steps("{}", &[("a.f90", b"program a\n#ifdef X\n#endif\nend")]).contains("mpifort -cpp")
    );
    assert!(steps("{}", &[("a.f", b"program a\nend")]).contains("-ffree-form"));
    let reader: &[u8] = b"int main() { fopen(\"in.dat\", \"r\"); }";
    assert!(
        steps("{}", &[("lab/a.c", reader), ("lab/in.dat", b"")])
            .starts_with("lab | mpicc -O2 -g a.c")
    );
    assert!(steps("{}", &[("lab/a.c", reader), ("in.dat", b"")]).starts_with(" | "));
    assert!(
        planned("{}", &[("a.c", b"void main() {}")])
            .unwrap()
            .1
            .contains("left to chance")
    );
}

#[test]
fn a_script_that_compiles_does_not_get_the_old_program() {
    let native: &[u8] = b"\x7fELF";
    let files: Files = &[
        (
            "job.sh",
            b"mpicc a.c -o bin/solver\nmpirun bin/solver; ./tool",
        ),
        ("a.c", MAIN),
        ("bin/solver", native),
        ("tool", native),
    ];
    assert_eq!(
        listed(&planned("{}", files).unwrap().0.left_out),
        "bin/solver"
    );
}

#[test]
fn pasted_code_foreign_paths_and_marked_data_are_mended() {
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
fn a_script_gets_what_it_launches_built_unless_it_builds_for_itself() {
    let with = |script: &str| {
        steps(
            "{}",
            &[
                ("job.pbs", script.as_bytes()),
                ("solve.c", MAIN),
                ("check.c", MAIN),
            ],
        )
    };
    assert_eq!(
        with("#PBS -N x\nmodule load gcc\nmpirun ./solve.x > out"),
        " | mpicc -O2 -g solve.c -o solve.x | bash job.pbs"
    );
    assert_eq!(
        with("#!/bin/bash -e\nmpicc solve.c\nmpirun ./a.out"),
        " |  | ./job.pbs"
    );
    let plan = planned(
        r#"{"ranks": 1}"#,
        &[("j", b"#SBATCH -N 2 -t 5 -p gpu\nmodule load mpich/3.2\n")],
    )
    .unwrap();
    assert_eq!(
        (plan.0.nodes, plan.0.time_limit_s, &*plan.0.needs.mpi),
        (Some(1), 300, "mpich/4.0.2")
    );
    let with_options = planned(
        r#"{"qsub": ["-N", "x", "-v", "A='1,2',B=3"]}"#,
        &[("j", b"#SBATCH -n 4\n")],
    )
    .unwrap()
    .0;
    assert_eq!(
        (
            with_options.ranks,
            &*with_options.name,
            &*with_options.env["A"]
        ),
        (4, "x", "1,2")
    );
    assert!(plan.1.contains("no queue \"gpu\""));
}

#[test]
fn python_gets_the_mpi_that_has_mpi4py() {
    let files: Files = &[
        ("halo.py", b"from mpi4py import MPI"),
        ("plot.py", b""),
        ("run.py", b"import halo, mpi4py"),
    ];
    let refusal = planned(FIND, files).unwrap_err();
    assert!(refusal.contains("plot.py, run.py"), "{refusal}");
    let files: Files = &[
        files[0],
        ("make_input.c", MAIN),
        ("run.py", b"import halo"),
        ("test_halo.py", b"import mpi4py"),
    ];
    assert_eq!(steps(FIND, files), " |  | mpirun -n 1 python3 ./run.py");
    assert_eq!(planned(FIND, files).unwrap().0.needs.mpi, "mpich/4.0.2");
}

#[test]
fn what_cannot_run_is_refused_with_the_cause() {
    let this_program = std::fs::read("/bin/true").unwrap();
    let source: Files = &[("a.c", MAIN)];
    let refusals: [(&str, Files, &str); 19] = [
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
            FIND,
            &[("a.c", MAIN), ("b.c", MAIN)],
            "several programs: a.c, b.c",
        ),
        (
            FIND,
            &[
                ("1/Makefile", b""),
                ("1/a.c", MAIN),
                ("2/Makefile", b""),
                ("2/a.c", MAIN),
            ],
            "several projects: 1/Makefile, 2/Makefile",
        ),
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
    ];
    for (spec, files, cause) in refusals {
        let refusal = planned(spec, files).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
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
        let file = |(name, at): (&&str, u8)| JobFile {
            modified_at: None,
            path: name.parse().unwrap(),
            digest: Digest::from([at; 32]),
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

/// Entries are written as they are given, which the `tar` crate's own calls would refuse.
fn tar(entries: &[(&str, tar::EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, kind, text) in entries {
        let mut header = tar::Header::new_gnu();
        let content = if kind.is_file() { text } else { "" };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header
            .set_link_name_literal(if kind.is_file() { "" } else { text })
            .unwrap();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in entries {
        archive
            .start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn unpacked(name: &str, archive: &[u8]) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let names = |prepared: Prepared| {
        prepared
            .inputs
            .iter()
            .map(|input| input.path.to_string())
            .collect::<Vec<_>>()
            .join(" ")
    };
    prepared(&mut JobSpec::default(), &[(name, archive)], scratch.path())
        .map_or_else(|refusal| refusal.to_string(), names)
}

#[test]
fn archives_are_unpacked_as_each_systems_tools_make_them() {
    use tar::EntryType::{Directory, Link, Regular, Symlink};
    let unix = tar(&[
        ("./", Directory, ""),
        ("./p/._a.c", Regular, "x"),
        ("./p/a.c", Regular, "x"),
        ("./p/out/", Directory, ""),
        ("./p/inc/k.h", Regular, "x"),
        ("./p/same.c", Link, "./p/a.c"),
        ("./p/sub/inc", Symlink, "../inc"),
        ("./p/loop", Symlink, "."),
    ]);
    for (name, bytes) in [
        ("p.tar", &unix),
        ("p.tar.gz", &gzip(&unix)),
        ("P.TAR (1).gz", &unix),
    ] {
        assert_eq!(
            unpacked(name, bytes),
            "a.c inc/k.h out/.skep-folder same.c sub/inc/k.h"
        );
    }
    assert_eq!(
        unpacked(
            "w.zip",
            &zip(&[
                ("Lab\\src\\a.c", b""),
                ("Lab\\Thumbs.db", b""),
                ("Lab\\e\u{301}.txt", b"")
            ])
        ),
        "src/a.c é.txt"
    );
    // Without the flag that says UTF-8: as macOS writes a name, and as Windows does.
    for raw in ["é".as_bytes(), b"\x82x"] {
        let mut archive = zip(&[("NN.txt", b"")]);
        for at in memchr::memmem::find_iter(&archive.clone(), b"NN.txt") {
            archive[at..at + 2].copy_from_slice(raw);
        }
        assert_eq!(unpacked("n.zip", &archive).replace("éx", "é"), "é.txt");
    }
}

#[test]
fn a_bad_archive_is_refused_by_name() {
    use tar::EntryType::{Link, Regular, Symlink};
    let whole = tar(&[("a.c", Regular, "x"), ("b.c", Regular, "x")]);
    let names: Vec<String> = (0..21).map(|number| number.to_string()).collect();
    let large = "0".repeat(2 << 20);
    let archives = [
        (whole[..1024].to_vec(), "cut short"),
        (whole[..1200].to_vec(), "cut short"),
        (
            gzip(&whole).split_last_chunk::<4>().unwrap().0.to_vec(),
            "cut short",
        ),
        (zip(&[("a.c", MAIN)])[..60].to_vec(), "cut short"),
        (Vec::new(), "cut short"),
        (tar(&[("a/../../x", Regular, "")]), "leads outside"),
        (tar(&[("/etc/x", Regular, "")]), "leads outside"),
        (tar(&[("l", Symlink, "/etc")]), "leads outside"),
        (tar(&[("a/l", Symlink, "../../x")]), "leads outside"),
        (tar(&[("l", Link, "../x")]), "leads outside"),
        (zip(&[("..\\x", b"")]), "leads outside"),
        (zip(&[("C:\\x", b"")]), "leads outside"),
        (
            zip(&[("big", large.as_bytes())]),
            "more than the 1 MiB allowed",
        ),
        (
            gzip(&tar(&[("big", Regular, &large)])),
            "more than the 1 MiB allowed",
        ),
        (
            tar(&[("a", Regular, &large[..600_000]), ("b", Link, "a")]),
            "more than the 1 MiB allowed",
        ),
        (
            zip(&names
                .iter()
                .map(|name| (&**name, &b""[..]))
                .collect::<Vec<_>>()),
            "more than the 20 entries",
        ),
        (b"Rar!\x1a".to_vec(), "does not unpack"),
    ];
    for (archive, cause) in archives {
        let refusal = unpacked("my work.zip", &archive);
        assert!(
            refusal.contains("\"my work.zip\"") && refusal.contains(cause),
            "{cause}: {refusal}"
        );
    }
}
