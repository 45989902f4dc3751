//! Pushing an assignment, and handing in to it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Class, program_that_prints};
use crate::harness::{Cluster, assert_has, outcome};

const RING_DEFINITION: &str = r#"title = "Shift round a ring"
due = 2099-02-01T23:59:00+01:00     # optional; without `opens`, it is open once pushed

[[check]]
name = "four ranks"
ranks = [2, 4]                      # it must pass at each size to earn its points
args = ["3"]
points = 4
order = "any"                       # of lines; the default is "exact"
tolerance = 1e-9                    # for numbers
hidden = true                       # students see its name and whether it passed, and nothing else
strict = true                       # run in strict mode
require = ["MPI_Sendrecv|MPI_Isend"]  # each entry must be called; | separates alternatives
forbid = ["MPI_Bcast"]

[[check]]
name = "one step"
ranks = [2]
args = ["1"]
points = 1
"#;

const RING: &str = r#"#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size, received;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int value = rank, next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int step = 0; step < atoi(argv[1]); step++) {
        MPI_Sendrecv(&value, 1, MPI_INT, next, 0, &received, 1, MPI_INT, previous, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        value = received;
    }
    printf("rank %d has %d\n", rank, value);
    MPI_Finalize();
    return 0;
}
"#;

#[test]
fn a_student_goes_from_the_starter_through_failed_checks_to_full_marks() {
    let class = Class::on(Cluster::start());
    let starter = RING.replace("value = received;", "");
    let folder = class.write(
        "ring",
        &[
            ("assignment.toml", RING_DEFINITION),
            ("README.md", "Shift a value round the ring.\n"),
            ("starter/ring.c", &starter),
            ("solution/ring.c", RING),
        ],
    );
    let mut push = class.teacher.skep(&["assignments", "push", "mpi101", "."]);
    let (code, _, stderr) = outcome(push.current_dir(folder));
    assert_eq!(code, 0, "{stderr}");

    let shown = class.prints(&class.ada, "assignments show mpi101/ring");
    assert_has(&shown, "Shift a value round the ring.");
    assert!(!shown.contains("MPI_Bcast"), "{shown}");
    assert_has(class.prints(&class.ada, "assignments"), "mpi101/ring");

    a_check_shows_the_first_differing_line(&class);
    a_hand_in_shows_the_students_own_line_and_nothing_hidden(&class);

    class.write("work", &[("ring.c", RING)]);
    class.prints(&class.ada, "assignments start mpi101/ring -o work");
    let hand_in = class.json(&class.ada, "handin mpi101/ring work/ring.c");
    assert_eq!(hand_in["points"], 5.0, "{hand_in}");
    assert_eq!(hand_in["files"], json!(["ring.c"]));

    let grades = class.json(&class.teacher, "grades mpi101");
    let summary = |row: &Value| {
        json!([
            row["user"],
            row["assignment"],
            row["points"],
            row["max_points"],
            row["attempts"]
        ])
    };
    let rows: Vec<Value> = grades["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(summary)
        .collect();
    assert_eq!(
        rows,
        [
            json!(["ada", "ring", 5.0, 5.0, 2]),
            json!(["bob", "ring", 0.0, 5.0, 0])
        ]
    );
    assert_eq!(
        class.json(&class.bob, "grades mpi101")["items"],
        json!([grades["items"][1]])
    );
}

fn a_check_shows_the_first_differing_line(class: &Class) {
    class.prints(&class.ada, "assignments start mpi101/ring -o work");
    let (code, feedback, stderr) = class.skep(&class.ada, "check mpi101/ring work");

    assert_eq!(code, 1, "{feedback}{stderr}");
    assert_has(&feedback, "With 2 ranks");
    assert_has(&feedback, "expected: rank 0 has 1");
    assert_has(&feedback, "printed:  rank 0 has 0");
}

fn a_hand_in_shows_the_students_own_line_and_nothing_hidden(class: &Class) {
    let past_the_last_rank = RING.replace("(rank + 1) % size", "rank + 1");
    class.write("work", &[("ring.c", &past_the_last_rank)]);
    let (code, feedback, stderr) = class.skep(&class.ada, "handin mpi101/ring work/");

    assert_eq!(code, 0, "{stderr}");
    assert_has(stderr, "is recorded as attempt 1");
    assert_has(
        &feedback,
        "FAILED      four ranks (0 of 4, hidden)\nFAILED      one step",
    );
    assert_has(&feedback, "ring.c:12");
    assert_has(&feedback, "MPI_Sendrecv(&value, 1, MPI_INT, next");
}

#[test]
fn a_refused_push_names_its_cause_and_changes_nothing() {
    let class = Class::on(Cluster::start());
    let teacher = &class.teacher;
    let definition = "title = \"Greet\"\n[[check]]\nname = \"greets\"\nranks = [1]\npoints = 1\nexpect = \"hello\"\n";
    let solution = program_that_prints("hello");
    class.write(
        "greet",
        &[
            ("assignment.toml", definition),
            ("README.md", "Greet."),
            ("solution/greet.c", &solution),
            ("solution/.env", "a credential"),
            ("data/.env", "an input"),
        ],
    );
    class.prints(teacher, "assignments push mpi101 greet/");
    let pushed = class.json(teacher, "assignments show mpi101/greet");
    assert_has(&pushed["files"], "data/.env");
    assert!(!pushed["files"].to_string().contains("solution/.env"));

    class.write(
        "greet",
        &[("solution/greet.c", &program_that_prints("goodbye"))],
    );
    assert_has(
        class.refuses(teacher, "assignments push mpi101 greet"),
        "greets",
    );
    class.refuses(teacher, "assignments push mpi101 greet --name other");

    let misspelt = definition.replace("points", "pionts");
    class.write("greet", &[("assignment.toml", &misspelt)]);
    let refusal = class.refuses(teacher, "assignments push mpi101 greet");
    assert_has(&refusal, "line 5");
    assert_has(&refusal, "pionts");

    assert_eq!(
        class.json(teacher, "assignments list mpi101")["items"],
        json!([pushed])
    );
    class.prints(teacher, "assignments pull mpi101/greet -o pulled");
    let pulled = fs::read_to_string(class.cluster.path("pulled/solution/greet.c"));
    assert_eq!(pulled.unwrap(), solution);
}

#[test]
fn handin_waits_through_a_restart_of_the_server() {
    let mut class = Class::on(Cluster::with_workers(1, ""));
    let definition = "title = \"Greet\"\n[[check]]\nname = \"greets\"\nranks = [1]\npoints = 1\n";
    let program = program_that_prints("hello");
    class.push(
        "greet",
        &[
            ("assignment.toml", definition),
            ("README.md", "Greet."),
            ("solution/greet.c", &program),
        ],
    );

    // With its only node drained, the cluster cannot grade before the restart.
    class
        .cluster
        .admin
        .post("/api/v1/nodes/bee1/drain", json!({"reason": "test"}))
        .expect(200);
    let mut handin = class
        .ada
        .skep(&["handin", "mpi101/greet", "--json"])
        .arg(class.cluster.path("greet/solution/greet.c"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut remarks = BufReader::new(handin.stderr.take().unwrap()).lines();
    assert_has(remarks.next().unwrap().unwrap(), "is recorded");

    class.cluster.restart_server();
    class
        .cluster
        .admin
        .post("/api/v1/nodes/bee1/resume", json!({}))
        .expect(200);
    let output = handin.wait_with_output().unwrap();
    assert!(output.status.success(), "{:?}", remarks.collect::<Vec<_>>());
    let hand_in: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(hand_in["points"], 1.0, "{hand_in}");
    assert_eq!(hand_in["attempt"], 1);
}
