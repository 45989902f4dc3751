//! Each kind of finding has a page in the manual. Its wrong example gets that finding, and its right
//! one gets none.

use std::fs;
use std::path::Path;

use serde_json::json;
use skep_model::FindingKind;
use strum::IntoEnumIterator;

use crate::harness::Cluster;

struct Example {
    kind: String,
    is_wrong: bool,
    is_strict: bool,
    /// The page says that MPI may end the job for the mistake.
    may_be_fatal: bool,
    code: String,
}

fn examples_of(kind: FindingKind) -> Vec<Example> {
    let Some(page) = kind.manual_page() else {
        return Vec::new();
    };
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("docs/{page}.md"));
    let text = fs::read_to_string(path).unwrap();
    assert!(text.starts_with(&format!("# {}\n", kind.title())), "{page}");

    let blocks: Vec<&str> = text.split("```c\n").skip(1).collect();
    assert_eq!(blocks.len(), 2, "{page}");
    let examples = blocks
        .into_iter()
        .zip([true, false])
        .map(|(block, is_wrong)| Example {
            kind: <&str>::from(kind).into(),
            is_wrong,
            is_strict: text.contains("## Wrong, as strict mode shows"),
            may_be_fatal: text.contains("the kind `mpi_error`"),
            code: block.split("```").next().unwrap().into(),
        });
    // A stall is reported only after half a minute.
    examples
        .filter(|example| !example.is_wrong || kind != FindingKind::NoProgress)
        .collect()
}

/// Returns one program that has all the examples. Its argument is the index of the one to run.
fn program_of(examples: &[&Example]) -> String {
    let mut program = String::new();
    for header in ["mpi", "omp", "stddef", "stdio", "stdlib"] {
        program += &format!("#include <{header}.h>\n");
    }
    program += "int rank, size;\n";

    let mut cases = String::new();
    for (index, Example { code, .. }) in examples.iter().enumerate() {
        let body = if code.contains("MPI_Init") {
            code.clone()
        } else {
            format!(
                "MPI_Init(&argc, &argv);\nMPI_Comm_rank(MPI_COMM_WORLD, &rank);\n\
                MPI_Comm_size(MPI_COMM_WORLD, &size);\n{code}MPI_Finalize();\n"
            )
        };
        program +=
            &format!("__attribute__((noinline)) int example_{index}(int argc, char **argv) {{\n");
        program += &format!("{body}return 0;\n}}\n");
        cases += &format!("case {index}: return example_{index}(argc, argv);\n");
    }
    program
        + &format!("int main(int argc, char **argv) {{\nswitch (atoi(argv[1])) {{\n{cases}}}\n}}\n")
}

#[test]
fn the_manuals_examples_get_the_findings_that_it_says() {
    let cluster = Cluster::with_workers_of(1, 8, "");
    let user = &cluster.admin;
    let all: Vec<Example> = FindingKind::iter().flat_map(examples_of).collect();

    let mut faults = Vec::new();
    // A finding from a build is given for every run of it, so the right examples are built apart.
    for (is_wrong, is_strict) in [(true, false), (true, true), (false, false), (false, true)] {
        let examples: Vec<&Example> = all
            .iter()
            .filter(|example| (example.is_wrong, example.is_strict) == (is_wrong, is_strict))
            .collect();
        let program = program_of(&examples);
        for (index, example) in examples.iter().enumerate() {
            let spec = json!({"ranks": 4, "args": [index.to_string()], "strict": is_strict, "time_limit_s": 100});
            let id = user.submit_texts(spec, &[("example.c", &program)]);
            let outcome = user.wait(id)["outcome"].take();
            let findings = user.findings(id);

            let is_as_told = if is_wrong {
                findings.iter().any(|found| {
                    found["kind"] == example.kind
                        || (example.may_be_fatal && found["kind"] == "mpi_error")
                })
            } else {
                findings.is_empty() && outcome["cause"] == "completed"
            };
            if !is_as_told {
                faults.push(format!(
                    "{}, wrong {is_wrong}: {outcome} {}",
                    example.kind,
                    json!(findings)
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
