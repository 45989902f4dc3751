//! The exercises of the course that ships with Skep.

use std::fs;
use std::path::{Path, PathBuf};

use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::{Value, json};

use super::Class;
use crate::harness::{Cluster, assert_has, shell_in};

/// The timed checks multiply matrices of this size, which takes seconds in each of many runs.
const TIMED_SIZE: &str = "\"2200\"";

/// Returns the folder of each exercise, in teaching order.
fn exercise_folders() -> Vec<PathBuf> {
    let parent =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("backend/courses/introduction/assignments");
    let mut folders: Vec<PathBuf> = fs::read_dir(parent)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    folders.sort();
    folders
}

fn shrink_timed_check(class: &Class, name: &str, folder: &Path) {
    let definition = fs::read_to_string(folder.join("assignment.toml")).unwrap();
    if !definition.contains("speed = ") {
        return;
    }
    assert_has(&definition, TIMED_SIZE);
    let smaller = Part::text(definition.replace(TIMED_SIZE, "\"50\"")).file_name("assignment.toml");
    let route = format!("/api/v1/courses/mpi101/assignments/{name}?keep_other_files=true");
    class
        .teacher
        .send(Method::PUT, &route, |request| {
            request.multipart(Form::new().part("file", smaller))
        })
        .expect(200);
}

/// Hands in a program, which must compile without a warning, and returns the graded hand-in.
fn hand_in(class: &Class, name: &str, program: &Path) -> Value {
    shell_in(program, "mpicc -Wall -Wextra -Werror -fsyntax-only *.c");
    let graded = class.json(
        &class.ada,
        &format!("handin mpi101/{name} {}", program.display()),
    );
    assert_eq!(graded["build_failure"], Value::Null, "{graded:#}");
    graded
}

#[test]
fn every_shipped_exercise_passes_with_its_solution_and_fails_with_its_starter() {
    // This is a laptop, whose two cores are fewer than most checks' ranks.
    let class = Class::on(Cluster::builder().args(&["--cores", "2"]).start());
    class
        .teacher
        .post("/api/v1/courses/mpi101/introduction", json!({}))
        .expect(200);
    let assignments = class.ada.list("courses/mpi101/assignments");
    let folders = exercise_folders();
    assert_eq!((assignments.len(), folders.len()), (14, 14));

    for (assignment, folder) in assignments.iter().zip(folders) {
        let name = assignment["name"].as_str().unwrap();
        assert!(
            folder.to_str().unwrap().ends_with(name),
            "{name} is out of order"
        );
        shrink_timed_check(&class, name, &folder);

        let solution = hand_in(&class, name, &folder.join("solution"));
        for check in solution["checks"].as_array().unwrap() {
            // A check has times only if every timed run was right. On a busy machine, they are
            // noise.
            let was_timed = check["speeds"] != json!([]);
            assert!(check["passed"] == true || was_timed, "{name}: {check:#}");
        }

        let starter = hand_in(&class, name, &folder.join("starter"));
        for check in starter["checks"].as_array().unwrap() {
            assert!(
                check["status"] == "failed" && check["speeds"] == json!([]),
                "{name}: {check:#}"
            );
        }
        assert_eq!(starter["points"], 0.0, "{name}");
        if name == "deadlock" {
            let message = &starter["checks"][0]["failure"]["message"];
            assert_has(message, "MPI_Recv");
            assert_has(message, "smooth.c:22");
        }
    }
}
