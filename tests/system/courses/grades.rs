//! Deadlines, regrades, adjustments and exports.

use std::fs;

use serde_json::json;

use super::{Class, program_that_prints};
use crate::harness::{Cluster, assert_has, in_seconds};
use crate::system::support::column;

/// Pushes the assignment `greet`, whose 10 points go to a program that prints `greeting`.
fn push_greet(class: &Class, greeting: &str) {
    let definition = "title = \"Greet\"\n[[check]]\nname = \"greets\"\nranks = [1]\npoints = 10\n";
    class.push(
        "greet",
        &[
            ("assignment.toml", definition),
            ("README.md", "Greet."),
            ("solution/greet.c", &program_that_prints(greeting)),
        ],
    );
}

/// Returns a class with that assignment, and with the programs `hello.c` and `hi.c`.
fn class_with_greet() -> Class {
    let class = Class::on(Cluster::start());
    push_greet(&class, "hello");
    class.write(
        "",
        &[
            ("hello.c", &program_that_prints("hello")),
            ("hi.c", &program_that_prints("hi")),
        ],
    );
    class
}

#[test]
fn attempts_and_deadlines_hold_until_the_teacher_extends_them() {
    let class = class_with_greet();
    let Class {
        teacher, ada, bob, ..
    } = &class;
    class.prints(teacher, "assignments set mpi101/greet --attempts 1");

    assert_has(
        class.prints(ada, "handin mpi101/greet hi.c"),
        "Points: 0 of 10",
    );
    assert_has(class.refuses(ada, "handin mpi101/greet hello.c"), "attempt");
    class.prints(
        teacher,
        "assignments extend mpi101/greet ada --extra-attempts 1",
    );
    assert_has(
        class.prints(ada, "handin mpi101/greet hello.c"),
        "Points: 10 of 10",
    );

    // Two days of lateness have begun.
    let due = in_seconds(-36 * 3600);
    class.prints(
        teacher,
        &format!("assignments set mpi101/greet --due {due}"),
    );
    class.refuses(bob, "handin mpi101/greet hello.c");
    class.prints(teacher, "assignments set mpi101/greet --late-penalty 10%");
    assert_has(
        class.prints(bob, "handin mpi101/greet hello.c"),
        "Points: 8 of 10, after losing 2",
    );

    class.prints(teacher, "assignments extend mpi101/greet bob --due +1d");
    let history = class.json(teacher, "grades mpi101 --history --user bob");
    let mut changes = history["items"].as_array().unwrap().clone();
    changes.sort_by_key(|change| change["before"].is_number());
    assert_eq!(column(&changes, "after"), [8.0, 10.0]);
    assert_eq!(column(&changes, "by"), [json!(null), json!("grace")]);
}

#[test]
fn a_regrade_shows_its_changes_before_it_makes_them() {
    let class = class_with_greet();
    let Class {
        teacher, ada, bob, ..
    } = &class;
    class.prints(ada, "handin mpi101/greet hello.c");
    class.prints(bob, "handin mpi101/greet hi.c");
    let points = || ["ada", "bob"].map(|student| class.points(student, "greet"));

    push_greet(&class, "hi");
    let changes = "USER  BEFORE  AFTER\nada   10      0\nbob   0       10\n";
    assert_eq!(
        class.prints(teacher, "assignments regrade mpi101/greet"),
        changes
    );
    assert_eq!(points(), [10.0, 0.0]);

    assert_eq!(
        class.prints(teacher, "assignments regrade mpi101/greet --apply"),
        changes
    );
    assert_eq!(points(), [0.0, 10.0]);
}

#[test]
fn an_assistant_grades_and_exports_but_changes_nothing_of_the_course() {
    let class = class_with_greet();
    let Class { teacher, ada, .. } = &class;
    let assistant = &class.cluster.user("alan");
    class.prints(teacher, "courses set mpi101 --assistants alan");
    let id = &class.json(ada, "handin mpi101/greet hello.c")["id"];

    class.prints(assistant, &format!("handins fetch {id} -o read"));
    let fetched = fs::read_to_string(class.cluster.path("read/hello.c"));
    assert_eq!(fetched.unwrap(), program_that_prints("hello"));
    class.prints(assistant, &format!("handins comment {id} hello.c:2 Terse."));
    assert_has(
        class.prints(ada, &format!("handins show {id}")),
        "by alan on hello.c:2\n    Terse.",
    );
    class.prints(
        assistant,
        "assignments adjust mpi101/greet ada -0.5 --reason Style.",
    );
    assert_has(
        class.prints(assistant, "assignments progress mpi101/greet"),
        "ada   9.5 of 10",
    );

    for line in [
        "assignments push mpi101 greet",
        "assignments delete mpi101/greet",
        "courses set mpi101 --teachers alan",
        "courses delete mpi101",
    ] {
        class.refuses(assistant, line);
    }
    assert_has(class.refuses(teacher, "courses delete mpi101"), "1 grade");

    let export = |flag: &str| class.prints(assistant, &format!("grades mpi101 {flag}"));
    assert_has(export("--csv"), "9.5");
    assert_has(
        export("--canvas"),
        "Student,ID,SIS User ID,SIS Login ID,Section,Greet",
    );
    assert_has(export("--moodle"), "ada,9.5");
    class.refuses(ada, "grades mpi101 --csv");

    class.prints(assistant, "assignments download mpi101/greet");
    let zip = fs::read(class.cluster.path("mpi101-greet.zip")).unwrap();
    assert_has(String::from_utf8_lossy(&zip), "hello.c");
}
