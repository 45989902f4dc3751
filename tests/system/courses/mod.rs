//! Courses, as their teachers and students use them from the command line.

mod cheating;
mod checks;
mod commands;
mod faults;
mod grades;
mod introduction;

use std::path::PathBuf;

use serde_json::Value;

use crate::harness::{Cluster, User, outcome, write_files};

/// A cluster with the course `mpi101`. Grace teaches it, and ada and bob are its students. None of
/// them is an admin.
struct Class {
    cluster: Cluster,
    teacher: User,
    ada: User,
    bob: User,
}

impl Class {
    fn on(cluster: Cluster) -> Self {
        let teacher = cluster.user("grace");
        let ada = cluster.user("ada");
        let bob = cluster.user("bob");
        teacher.prints("courses set mpi101 --students ada,bob");
        Self {
            cluster,
            teacher,
            ada,
            bob,
        }
    }

    /// Writes files beneath a folder of the cluster's own, and returns that folder.
    fn write(&self, folder: &str, files: &[(&str, &str)]) -> PathBuf {
        let folder = self.cluster.path(folder);
        write_files(&folder, files);
        folder
    }

    /// Runs `skep` with the words of `line` in the cluster's folder, and returns its [`outcome`].
    fn skep(&self, user: &User, line: &str) -> (i32, String, String) {
        let args: Vec<&str> = line.split(' ').collect();
        outcome(user.skep(&args).current_dir(self.cluster.path("")))
    }

    /// Does the same, checks that the command succeeds, and returns its standard output.
    #[track_caller]
    fn prints(&self, user: &User, line: &str) -> String {
        let (code, stdout, stderr) = self.skep(user, line);
        assert_eq!(code, 0, "{line}: {stderr}");
        stdout
    }

    /// Checks that the command fails and prints no result, and returns its standard error.
    #[track_caller]
    fn refuses(&self, user: &User, line: &str) -> String {
        let (code, stdout, stderr) = self.skep(user, line);
        assert_eq!((code, stdout.as_str()), (1, ""), "{line}: {stderr}");
        stderr
    }

    /// Runs the command with `--json`, and returns what it prints.
    #[track_caller]
    fn json(&self, user: &User, line: &str) -> Value {
        serde_json::from_str(&self.prints(user, &format!("{line} --json"))).unwrap()
    }

    /// Writes an assignment's folder, and pushes it as the teacher.
    #[track_caller]
    fn push(&self, name: &str, files: &[(&str, &str)]) {
        self.write(name, files);
        self.prints(&self.teacher, &format!("assignments push mpi101 {name}"));
    }

    /// Returns a student's points for an assignment, as the teacher sees them.
    #[track_caller]
    fn points(&self, student: &str, assignment: &str) -> f64 {
        let grades = self.teacher.list("courses/mpi101/grades");
        let is_wanted =
            |grade: &&Value| grade["user"] == student && grade["assignment"] == assignment;
        grades.iter().find(is_wanted).unwrap()["points"]
            .as_f64()
            .unwrap()
    }
}

/// Returns a C program that prints this line. It runs quickly, since it does not start MPI.
pub(super) fn program_that_prints(line: &str) -> String {
    format!("#include <stdio.h>\nint main(void) {{ puts(\"{line}\"); return 0; }}\n")
}
