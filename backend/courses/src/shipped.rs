//! The course that comes with Skep, which is embedded from this crate's `introduction` folder.
//!
//! Each folder of `introduction/assignments` is an ordinary assignment. Its name starts with a
//! number, which gives the teaching order and is no part of the assignment's name.

use include_dir::{Dir, include_dir};
use skep_model::FilePath;

use crate::Slug;

pub const TITLE: &str = "Introduction to MPI";

static INTRODUCTION: Dir = include_dir!("$CARGO_MANIFEST_DIR/introduction");

/// The files of an assignment, with their paths from the top of its folder.
pub type AssignmentFiles = Vec<(FilePath, Vec<u8>)>;

/// Returns each assignment's name and files, in teaching order.
pub fn assignments() -> Vec<(Slug, AssignmentFiles)> {
    let parent = INTRODUCTION
        .get_dir("assignments")
        .expect("the shipped course has assignments");
    let mut folders: Vec<&Dir> = parent.dirs().collect();
    folders.sort_by_key(|folder| folder.path());

    folders
        .into_iter()
        .map(|folder| (name_of(folder), files_beneath(folder, folder)))
        .collect()
}

/// Returns each quiz's name, its title and its questions in GIFT.
pub fn quizzes() -> Vec<(Slug, &'static str, &'static str)> {
    let name = "basics".parse().expect("this is a valid name");
    let gift = INTRODUCTION
        .get_file("quizzes/basics.gift")
        .and_then(|file| file.contents_utf8());
    gift.map(|gift| (name, "The basics of MPI", gift))
        .into_iter()
        .collect()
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
