use skep_model::Digest;

use super::*;

fn job_file(name: &str, executable: bool) -> JobFile {
    JobFile { path: name.parse().unwrap(), digest: Digest::from([0; 32]), size: 0, executable }
}

fn planned(spec: &str, files: &[(&str, &[u8])]) -> Result<Plan, String> {
    let folder = tempfile::tempdir().unwrap();
    let input = |(at, (name, bytes)): (usize, &(&str, &[u8]))| {
        let content = folder.path().join(at.to_string());
        std::fs::write(&content, bytes).unwrap();
        Input { file: job_file(name, is_executable(&content)), content }
    };
    let inputs: Vec<Input> = files.iter().enumerate().map(input).collect();
    plan(&JobSpec::from_json(spec.as_bytes()).unwrap(), &inputs, &["riscv64"]).map_err(|invalid| invalid.0)
}

#[test]
fn one_source_gets_a_plain_command_and_the_defaults() {
    let plan = planned("{}", &[("hello.c", b"int main;"), ("data.txt", b"")]).unwrap();
    assert_eq!(plan.build.as_deref(), Some("mpicc -O2 -g hello.c -o hello -lm"));
    assert_eq!((run_command(&plan).as_str(), plan.time_limit_s), ("mpirun -n 1 ./hello", 3600));
}

#[test]
fn names_stay_names_in_the_command() {
    let plan = planned("{}", &[("-o $(x); y.c", b"#  pragma  omp parallel")]).unwrap();
    let words = shlex::split(&plan.build.unwrap()).unwrap();
    assert_eq!(words[3..], ["-fopenmp", "./-o $(x); y.c", "-o", "./-o $(x); y", "-lm"]);
}

#[test]
fn each_language_gets_its_own_compiler() {
    let build = planned("{}", &[("main.cpp", b""), ("util.c", b"")]).unwrap().build.unwrap();
    assert_eq!(build, "mpicc -O2 -g -c util.c -o /tmp/0.o && mpicxx -O2 -g /tmp/0.o main.cpp -o main -lm");
}

#[test]
fn the_program_does_not_overwrite_an_input() {
    let plan = planned("{}", &[("heat.c", b""), ("heat", b"1 2 3")]).unwrap();
    assert_eq!(run_command(&plan), "mpirun -n 1 ./a.out");
}

#[test]
fn what_cannot_run_is_refused_with_the_cause() {
    let this_program = std::fs::read("/bin/true").unwrap();
    let source: &[(&str, &[u8])] = &[("a.c", b"")];
    let refusals = [
        ("{}", &[][..], "nothing to run"),
        ("{}", &[("a.exe", &b"MZ.."[..])], "Windows program"),
        ("{}", &[("a.out", &this_program)], "the nodes have riscv64"),
        ("{}", &[("a.out", &this_program[..200])], "damaged"),
        ("{}", &[("a.c", b"{\\rtf1")], "not plain text"),
        ("{}", &[("a.c.txt", b"int main;")], "neither a Linux program nor a source"),
        ("{}", &[("a.c", b""), ("a.c", b"")], "Two uploaded files"),
        ("{}", &[("a.c", b""), ("a.c/b", b"")], "both a file and a folder"),
        (r#"{"main": "b.c"}"#, source, "main is \"b.c\""),
        (r#"{"ranks": 0}"#, source, "ranks must be at least 1"),
        (r#"{"ranks": 2, "nodes": 3}"#, source, "2 ranks cannot be spread over 3 nodes"),
        (r#"{"time_limit_s": 604801}"#, source, "7 days"),
        (r#"{"queue": "gpu"}"#, source, "no queue \"gpu\""),
        (r#"{"args": ["\u0000"]}"#, source, "NUL"),
    ];
    for (spec, files, cause) in refusals {
        let refusal = planned(spec, files).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_users_own_build_may_name_the_program_as_it_likes() {
    let plan = planned(r#"{"build": "make"}"#, &[("main.c", b"")]).unwrap();
    let after =
        |built: &[JobFile]| program_after_build(&plan, &[], built).map(|path| path.map(|path| path.to_string()));
    assert_eq!(after(&[job_file("main", true), job_file("other", true)]), Ok(None));
    assert_eq!(after(&[job_file("main.o", false), job_file("bin/app", true)]), Ok(Some("bin/app".into())));
    assert!(after(&[]).unwrap_err().0.contains("without making a program"));
    assert!(after(&[job_file("a", true), job_file("b", true)]).unwrap_err().0.contains("a and b"));
}
