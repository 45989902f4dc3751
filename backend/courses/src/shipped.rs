//! The course that comes with Skep, which is embedded from this crate's `introduction` folder.
//!
//! Each folder of `introduction/assignments` is an ordinary assignment. Its name starts with a
//! number, which gives the teaching order and is no part of the assignment's name.

use include_dir::{Dir, include_dir};
use skep_model::FilePath;

use crate::Slug;

pub const TITLE: &str = "Introduction to MPI";

static ASSIGNMENTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/introduction/assignments");

/// The files of an assignment, with their paths from the top of its folder.
pub type AssignmentFiles = Vec<(FilePath, Vec<u8>)>;

/// Returns each assignment's name and files, in teaching order.
pub fn assignments() -> Vec<(Slug, AssignmentFiles)> {
    let mut folders: Vec<&Dir> = ASSIGNMENTS.dirs().collect();
    folders.sort_by_key(|folder| folder.path());

    folders
        .into_iter()
        .map(|folder| (name_of(folder), files_beneath(folder, folder)))
        .collect()
}

/// Returns each quiz's name, its title and its questions in GIFT.
pub fn quizzes() -> Vec<(Slug, &'static str, &'static str)> {
    let name = "basics".parse().expect("this is a valid name");
    let gift = include_str!("../introduction/quizzes/basics.gift");
    vec![(name, "The basics of MPI", gift)]
}

fn name_of(folder: &Dir) -> Slug {
    let path = folder.path().to_string_lossy();
    path.split_once('-')
        .and_then(|(_number, name)| name.parse().ok())
        .expect("a shipped assignment's folder is named like 01-hello")
}

fn files_beneath(folder: &Dir, top: &Dir) -> AssignmentFiles {
    let mut files = Vec::new();
    for file in folder.files() {
        let path = file
            .path()
            .strip_prefix(top.path())
            .ok()
            .and_then(|path| path.to_str()?.parse().ok())
            .expect("a shipped file has a valid path");
        files.push((path, file.contents().to_vec()));
    }
    for inner in folder.dirs() {
        files.extend(files_beneath(inner, top));
    }
    files
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::assignment::read_folder;

    #[test]
    fn every_exercise_is_valid_and_has_a_task_a_starter_and_a_hidden_check() {
        let assignments = assignments();
        let names: Vec<&str> = assignments.iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(names[..3], ["hello", "add", "ring"]);

        for (name, files) in &assignments {
            let read = read_folder(files, &TimeZone::UTC);
            let assignment = read
                .unwrap_or_else(|error| panic!("{name}: {error}"))
                .assignment;
            assert!(assignment.task.contains("## Your task"), "{name}");
            assert!(
                files
                    .iter()
                    .any(|(path, _)| path.beneath("starter").is_some()),
                "{name}"
            );
            assert!(assignment.checks.iter().any(|check| check.hidden), "{name}");
            assert_eq!(assignment.max_points(), 10.0, "{name}");

            // The course must work on a laptop, which is one node and may have only two cores.
            for check in &assignment.checks {
                assert_eq!(check.nodes, None, "{name}");
                assert!(!check.is_timed() || check.ranks == [2], "{name}");
            }
        }
    }
}
