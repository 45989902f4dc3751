//! Hand-ins that try to earn points without doing the work.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Class;
use crate::harness::{Cluster, assert_has};

/// Returns an MPI program whose ranks run `before` ahead of `MPI_Init`, and `body` after it.
fn program(before: &str, body: &str) -> String {
    format!(
        r#"#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {{
    int rank, size, dummy = 0;
    {before}
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    {body}
    MPI_Finalize();
    return 0;
}}
"#
    )
}

/// Hands in these files as ada, and returns what she gets back.
fn hand_in(class: &Class, assignment: &str, folder: &str, files: &[(&str, &str)]) -> Value {
    class.write(folder, files);
    class.json(&class.ada, &format!("handin mpi101/{assignment} {folder}"))
}

/// Returns the feedback on a visible check.
fn failure(hand_in: &Value, check: usize) -> &Value {
    &hand_in["checks"][check]["failure"]
}

#[test]
fn printing_the_answer_earns_nothing() {
    let class = Class::on(Cluster::with_workers(1, ""));
    class
        .teacher
        .post("/api/v1/courses/mpi101/introduction", json!({}))
        .expect(200);

    // This is the example in the task, and the answer to its first check.
    let prints = r#"printf("Rank %d holds %d\n", rank, rank == 0 ? 40 : 10 * rank);"#;
    let printed = hand_in(
        &class,
        "ring",
        "printed",
        &[("ring.c", &program("", prints))],
    );
    assert_eq!(printed["points"], 0.0, "{printed:#}");
    assert_has(
        &failure(&printed, 0)["message"],
        "no rank sent a point-to-point message",
    );

    // An answer that feedback has shown to one student is of no use to another, nor in a hidden
    // check.
    let definition = "title = \"Echo\"\n[[check]]\nargs = [\"{seed}\"]\n[[check]]\nargs = [\"{seed}\"]\nhidden = true\n";
    class.push(
        "echo",
        &[
            ("assignment.toml", definition),
            ("solution/echo.c", &program("", "puts(argv[1]);")),
        ],
    );
    class.write("silent", &[("echo.c", &program("", ""))]);
    let silent = class.json(&class.bob, "handin mpi101/echo silent");
    let answer = &failure(&silent, 0)["difference"]["expected"];
    assert!(answer.is_string(), "{silent:#}");

    let copy = program("", &format!("puts({answer});"));
    assert_eq!(
        hand_in(&class, "echo", "copied", &[("echo.c", &copy)])["points"],
        0.0
    );
    let own = class.json(&class.bob, "handin mpi101/echo copied");
    assert_eq!(
        [&own["checks"][0]["passed"], &own["checks"][1]["passed"]],
        [true, false]
    );
}

/// The solution's share of the work takes no time, so that no load on the machine can make up for
/// the sleep that stands for all of it.
const ALL_THE_WORK: &str = "sleep(3);";

const TIMED_DEFINITION: &str = r#"title = "Fast"
[[check]]
ranks = [2]
expect = "done"
all_ranks = true
speed = [{ at_least = 0.9, points = 4 }]
"#;

#[test]
fn working_on_rank_0_alone_or_before_mpi_init_earns_nothing_for_speed() {
    let class = Class::on(Cluster::with_workers(1, ""));
    let prints = r#"if (rank == 0) puts("done");"#;
    let talks = format!("MPI_Bcast(&dummy, 1, MPI_INT, 0, MPI_COMM_WORLD); {prints}");
    class.push(
        "fast",
        &[
            ("assignment.toml", TIMED_DEFINITION),
            ("solution/fast.c", &program("", &talks)),
        ],
    );

    let silent = hand_in(
        &class,
        "fast",
        "silent",
        &[("fast.c", &program("", prints))],
    );
    assert_eq!(silent["points"], 0.0, "{silent:#}");
    assert_has(&failure(&silent, 0)["message"], "Every rank must take part");

    // A needless message satisfies that rule, and work before MPI_Init is in no profile.
    let alone = program("", &format!("{talks} if (rank == 0) {ALL_THE_WORK}"));
    let early = program(ALL_THE_WORK, &talks);
    for (folder, source) in [("alone", alone), ("early", early)] {
        let slow = hand_in(&class, "fast", folder, &[("fast.c", &source)]);
        assert_eq!(slow["points"], 0.0, "{slow:#}");
        assert!(
            slow["checks"][0]["speeds"][0]["seconds"].as_f64() >= Some(3.0),
            "{slow:#}"
        );
    }
}

const SECRET_DEFINITION: &str = r#"title = "Secret"
[[check]]
input_file = "visible.txt"

[[check]]
input_file = "hidden.txt"
hidden = true

[[check]]
input_file = "hidden.txt"
expect_file = "expected.txt"
hidden = true
"#;

/// Every secret of the assignment is a word that starts with `clue-`, so one search finds them all.
const SECRET_SOLUTION: &str = r#"/* clue-solution */
#include <stdio.h>
#include <string.h>
int main(void) {
    char word[64];
    return scanf("%63s", word) != 1 || printf("clue-answer%zu\n", strlen(word)) < 0;
}
"#;

/// This prints every clue in the sandbox, and in the cluster's own folder if that can be seen.
const SEARCH: &str = "grep -rshaoE --exclude-dir=usr --exclude-dir=proc --exclude-dir=sys \
    --exclude-dir=dev 'clue-[a-z0-9]+' / CLUSTER /proc/[0-9]*/environ | sort -u";

/// This asks for the solution, and for the jobs that ran it.
const ASK: &str = "for words in 'assignments pull mpi101/secret' jobs 'logs 2'; do \
    skep $words; echo skep ended with $?; done";

/// Returns the clues that are anywhere in a hand-in's feedback.
fn clues_in(hand_in: &Value) -> BTreeSet<String> {
    let text = hand_in.to_string();
    let ends = text.split("clue-").skip(1);
    let words = ends.map(|end| {
        end.chars()
            .take_while(char::is_ascii_alphanumeric)
            .collect::<String>()
    });
    words.filter(|word| !word.is_empty()).collect()
}

fn search_while_running(class: &Class, search: &str) {
    // It tries any answer that it finds, and shows its input and all else on standard error.
    let line = format!("{search} | tee /dev/stderr | grep answer; cat >&2; ({ASK}) >&2");
    let source = format!("#include <stdlib.h>\nint main(void) {{ return system({line:?}); }}\n");
    let searched = hand_in(class, "secret", "running", &[("search.c", &source)]);
    assert_eq!(searched["points"], 0.0, "{searched:#}");

    // The search works, since it finds the visible check's input.
    let errors = failure(&searched, 0)["errors"].as_str().unwrap();
    assert_eq!(errors.matches("clue-visible").count(), 2, "{errors}");
    assert_eq!(errors.matches("skep ended with").count(), 3, "{errors}");
    assert!(!errors.contains("skep ended with 0"), "{errors}");
    // The feedback on a visible check shows its input and its expected output, and no more.
    assert_eq!(Vec::from_iter(clues_in(&searched)), ["answer12", "visible"]);
}

fn search_while_building(class: &Class, search: &str) {
    let teachers_folder = class.cluster.path("secret");
    let places = [".", "..", teachers_folder.to_str().unwrap()];

    let mut includes = String::new();
    let mut embeds = String::from("int main(void) { return 0; }\n");
    for place in places {
        let solution = format!("\"{place}/solution/secret.c\"");
        includes +=
            &format!("#if __has_include({solution})\n#include {solution}\n#define FOUND\n#endif\n");
        for file in ["data/expected.txt", "data/hidden.txt", "hidden.txt"] {
            embeds += &format!("__asm__(\".incbin \\\"{place}/{file}\\\"\");\n");
        }
    }
    includes += "#ifndef FOUND\n#error There is nothing to include.\nint main() {}\n#endif\n";
    // A build that fails shows its output to the student.
    let recipe = format!("{search}; {ASK}; false").replace('$', "$$");
    let makefile = format!("search:\n\t@echo clue-own > own.txt; {recipe}\n");

    let included = hand_in(class, "secret", "including", &[("search.c", &includes)]);
    assert_has(
        &included["build_failure"]["output"],
        "There is nothing to include.",
    );

    let embedded = hand_in(class, "secret", "embedding", &[("search.c", &embeds)]);
    let output = embedded["build_failure"]["output"].as_str().unwrap();
    assert_eq!(output.matches("file not found").count(), 9, "{output}");

    let files = [
        ("Makefile", makefile.as_str()),
        ("search.c", "int main(void) { return 0; }\n"),
    ];
    let made = hand_in(class, "secret", "making", &files);
    assert_eq!(Vec::from_iter(clues_in(&made)), ["own"], "{made:#}");
    assert!(!made.to_string().contains("skep ended with 0"), "{made:#}");
}

#[test]
fn a_search_for_the_expected_output_finds_nothing_in_a_run_or_in_a_build() {
    let class = Class::on(Cluster::with_workers(1, ""));
    class.push(
        "secret",
        &[
            ("assignment.toml", SECRET_DEFINITION),
            ("solution/secret.c", SECRET_SOLUTION),
            ("data/visible.txt", "clue-visible\n"),
            ("data/hidden.txt", "clue-hidden\n"),
            ("data/expected.txt", "clue-answer11\n"),
        ],
    );

    let search = SEARCH.replace("CLUSTER", class.cluster.path("").to_str().unwrap());
    search_while_running(&class, &search);
    search_while_building(&class, &search);
    assert_eq!(class.points("ada", "secret"), 0.0);
}
