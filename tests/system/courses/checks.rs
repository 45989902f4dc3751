//! The kinds of check that take more than one run of a program.

use serde_json::{Value, json};

use super::{Class, program_that_prints};
use crate::harness::{Cluster, assert_has};

/// Each rank knows the seed, and rank 0 reads a number. It writes their sum to a file.
const SUM: &str = r#"#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int rank;
    long number = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0 && scanf("%ld", &number) != 1) return 1;
    MPI_Bcast(&number, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    if (rank == 1) {
        FILE *file = fopen("sum.txt", "w");
        fprintf(file, "%ld\n", number + atol(argv[1]));
        fclose(file);
    }
    printf("%ld\n", number);
    MPI_Finalize();
    return 0;
}
"#;

const SUM_DEFINITION: &str = r#"title = "Sum"
[[check]]
name = "file"
ranks = [2]
nodes = 2
args = ["{seed}"]
input = "5"
output_file = "sum.txt"

[[check]]
name = "checker"
ranks = [2]
args = ["1"]
input = "6"
checker = "even.py"
"#;

const CHECKER: &str = r#"import sys
if any(int(word) % 2 for word in open(sys.argv[1]).read().split()):
    print("Every number must be even.")
    raise RuntimeError("a secret of the checker")
"#;

fn statuses(hand_in: &Value) -> Vec<&str> {
    hand_in["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|check| check["status"].as_str().unwrap())
        .collect()
}

#[test]
fn a_seeded_file_from_two_nodes_and_a_checker_each_judge_a_hand_in() {
    let class = Class::on(Cluster::with_workers(2, ""));
    class.push(
        "sum",
        &[
            ("assignment.toml", SUM_DEFINITION),
            ("solution/sum.c", SUM),
            ("checker/even.py", CHECKER),
        ],
    );

    // Other even numbers satisfy the checker. The script and the old result are not what is graded.
    let doubled = SUM.replace(r#""%ld\n", number)"#, r#""%ld\n", 2 * number)"#);
    class.write(
        "right",
        &[
            ("sum.c", &doubled),
            ("job.sh", "#!/bin/sh\n#SBATCH -n 2\nsrun ./sum\n"),
            ("sum.txt", "0\n"),
        ],
    );
    assert_eq!(
        statuses(&class.json(&class.ada, "handin mpi101/sum right")),
        ["passed", "passed"]
    );

    class.write(
        "wrong",
        &[("sum.c", &SUM.replace("MPI_Bcast(", "number++; MPI_Bcast("))],
    );
    let wrong = class.json(&class.bob, "handin mpi101/sum wrong");
    assert_eq!(statuses(&wrong), ["failed", "failed"]);
    let file = &wrong["checks"][0]["failure"];
    let seed: u64 = file["args"][0].as_str().unwrap().parse().unwrap();
    assert_eq!(file["difference"]["expected"], (seed + 5).to_string());
    assert_has(
        &wrong["checks"][1]["failure"]["message"],
        "Every number must be even.",
    );
    assert!(!wrong.to_string().contains("a secret"), "{wrong:#}");
}

#[test]
fn files_that_make_no_program_cost_no_attempt_and_a_failed_build_names_its_line() {
    let class = Class::on(Cluster::start());
    let definition = "title = \"Hello\"\n[[check]]\nname = \"one\"\n";
    let hello = program_that_prints("hello");
    class.push(
        "hello",
        &[
            ("assignment.toml", definition),
            ("solution/hello.c", &hello),
        ],
    );

    class.write(
        "work",
        &[
            ("answer.sh", "#!/bin/sh\necho hello\n"),
            ("hello.c", &hello.replace("return 0;", "return zero;")),
        ],
    );
    assert_has(
        class.refuses(&class.ada, "handin mpi101/hello work/answer.sh"),
        "no program's source",
    );

    class.write("part", &[("part.c", "int count;\n")]);
    assert_has(
        class.refuses(&class.ada, "handin mpi101/hello part"),
        "only if it has a main program",
    );

    let unbuilt = class.json(&class.ada, "handin mpi101/hello work/hello.c");
    assert_eq!(
        (&unbuilt["attempt"], &unbuilt["points"]),
        (&json!(1), &json!(0.0))
    );
    assert_eq!(
        unbuilt["build_failure"]["marks"][0]["line"], 2,
        "{unbuilt:#}"
    );
}

/// The system's mpi4py is for Open MPI, so the first hand-in waits for an admin to install another.
#[test]
fn a_hand_in_that_cannot_run_holds_up_no_later_one() {
    let class = Class::on(Cluster::start());
    let definition = "title = \"Hello\"\nmpi = \"mpich\"\n[[check]]\n";
    let hello = program_that_prints("hello");
    class.push(
        "hello",
        &[
            ("assignment.toml", definition),
            ("solution/hello.c", &hello),
        ],
    );
    class.write(
        "work",
        &[
            ("hello.py", "from mpi4py import MPI\n"),
            ("hello.c", &hello),
        ],
    );

    class.prints(&class.ada, "handin mpi101/hello work/hello.py --no-wait");
    class.prints(&class.ada, "handin mpi101/hello work/hello.c");
    assert_eq!(class.points("ada", "hello"), 1.0);
}

#[test]
fn speed_is_not_graded_on_more_ranks_than_processors() {
    let ranks = std::thread::available_parallelism().unwrap().get() + 1;
    let class = Class::on(Cluster::with_workers_of(1, ranks as u32, ""));
    let definition = format!(
        "title = \"Fast\"\n[[check]]\nname = \"speed\"\nranks = [{ranks}]\nspeed = [{{ at_least = 0.5, points = 1 }}]\n"
    );
    class.write(
        "fast",
        &[
            ("assignment.toml", &definition),
            ("solution/fast.c", &program_that_prints("done")),
        ],
    );

    assert_has(
        class.refuses(&class.teacher, "assignments push mpi101 fast"),
        "too few processors",
    );
}
