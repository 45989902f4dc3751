//! Reads an assignment's folder: its definition, its task, and which files it has.

use jiff::tz::TimeZone;
use skep_model::{FilePath, Invalid, words};

use super::checks::{CHECK_KEYS, read_checks};
use super::data::distribute_data;
use super::document::{self, Table, Value, suggestion};
use super::schedule::read_schedule;
use super::{Assignment, DEFINITION_FILE, JobSetup, SOLUTION_FOLDER, STARTER_FOLDER, TASK_FILE};
use crate::judging::text_of;

/// The definition and the task may each be this large.
pub(super) const MAX_TEXT_BYTES: u64 = 1 << 20;

pub(super) const TOP_KEYS: [&str; 14] = [
    "title",
    "opens",
    "due",
    "closes",
    "late_penalty",
    "attempts",
    "counts",
    "leaderboard",
    "main",
    "build",
    "mpi",
    "queue",
    "environment",
    "check",
];

/// The files of an assignment, wherever they are kept.
pub trait Folder {
    fn paths(&self) -> Vec<FilePath>;

    /// Returns a file's content. Of a file with more than `max_bytes`, it returns the start or an
    /// error.
    fn read(&self, path: &FilePath, max_bytes: u64) -> std::io::Result<Vec<u8>>;
}

impl Folder for Vec<(FilePath, Vec<u8>)> {
    fn paths(&self) -> Vec<FilePath> {
        self.iter().map(|(path, _)| path.clone()).collect()
    }

    fn read(&self, path: &FilePath, max_bytes: u64) -> std::io::Result<Vec<u8>> {
        let found = self.iter().find(|(known, _)| known == path);
        let (_, bytes) = found.ok_or(std::io::ErrorKind::NotFound)?;
        Ok(bytes[..bytes.len().min(max_bytes as usize)].to_vec())
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ReadAssignment {
    pub assignment: Assignment,
    /// Sentences for the teacher, on things that are valid and may not be meant.
    pub notes: Vec<String>,
}

/// Reads and checks an assignment. A time without an offset is in `zone`.
pub fn read_folder(folder: &dyn Folder, zone: &TimeZone) -> Result<ReadAssignment, Invalid> {
    let files = Files::new(folder);
    let Some(definition) = files.find(DEFINITION_FILE) else {
        return Err(files.missing_definition());
    };
    let text = document::decode(&files.read(definition, MAX_TEXT_BYTES)?)?;
    let entries = document::parse(&text)?;
    let top = Table::top(&text, &entries);
    top.refuse_unknown_keys(
        &TOP_KEYS,
        &CHECK_KEYS,
        "belongs to a check. Put it below a [[check]] line.",
    )?;

    let task = match files.find_ignoring_case(TASK_FILE) {
        Some(path) => text_of(&files.read(path, MAX_TEXT_BYTES)?),
        None => String::new(),
    };
    let mut assignment = Assignment {
        title: read_title(top, &task)?,
        task,
        schedule: read_schedule(top, zone)?,
        leaderboard: top.switch("leaderboard")?,
        setup: read_setup(top, &files)?,
        checks: Vec::new(),
    };
    let drafts = read_checks(top, &files)?;
    if files.beneath(SOLUTION_FOLDER).next().is_none() {
        return Err(Invalid(format!(
            "The assignment has no solution. Put your own program in {SOLUTION_FOLDER}/, so that \
             Skep can try the checks."
        )));
    }

    let (checks, data_notes) = distribute_data(drafts, &files, &assignment.task);
    assignment.checks = checks;
    let mut notes = notes(&assignment, &files);
    notes.extend(data_notes);
    Ok(ReadAssignment { assignment, notes })
}

/// Without a `title`, the heading with which the task begins serves as one.
fn read_title(top: Table, task: &str) -> Result<String, Invalid> {
    if let Some(title) = top.read("title", Value::label)? {
        return Ok(title);
    }
    let first_line = task.trim_start().lines().next();
    let heading = first_line
        .and_then(|line| line.strip_prefix("# "))
        .map(str::trim);
    let usable =
        heading.filter(|text| (1..=200).contains(&text.len()) && !text.contains(char::is_control));
    usable.map(str::to_owned).ok_or_else(|| {
        top.refuse("The assignment has no title. Begin with a line such as title = \"Ring\".")
    })
}

fn read_setup(top: Table, files: &Files) -> Result<JobSetup, Invalid> {
    Ok(JobSetup {
        main: top.read("main", |value| {
            Ok(files.named_by(value, SOLUTION_FOLDER)?.to_string())
        })?,
        build: top.read("build", Value::text)?,
        mpi: top.read("mpi", Value::label)?,
        queue: top.read("queue", Value::label)?,
        environment: top.read("environment", Value::label)?,
        environment_id: None,
    })
}

fn notes(assignment: &Assignment, files: &Files) -> Vec<String> {
    let mut notes = Vec::new();
    if assignment.task.trim().is_empty() {
        notes.push(format!(
            "There is no task in {TASK_FILE}, so students see only the title and the checks."
        ));
    }
    if assignment.task.contains(char::REPLACEMENT_CHARACTER) {
        notes.push(format!(
            "Students cannot read some letters of {TASK_FILE}. Save it as UTF-8."
        ));
    }
    if files.beneath(STARTER_FOLDER).next().is_none() {
        notes.push(format!(
            "There is nothing in {STARTER_FOLDER}/, so students begin with an empty folder."
        ));
    }
    notes.extend(assignment.schedule.note().map(String::from));
    if assignment.leaderboard && !assignment.checks.iter().any(|check| check.is_timed()) {
        notes.push("The leaderboard will stay empty, since no check has `speed`.".into());
    }
    notes
}

/// Finds and reads the files of a folder.
pub(super) struct Files<'a> {
    folder: &'a dyn Folder,
    /// The paths are sorted.
    paths: Vec<FilePath>,
}

impl<'a> Files<'a> {
    fn new(folder: &'a dyn Folder) -> Self {
        let mut paths = folder.paths();
        paths.retain(|path| !path.is_folder_mark());
        paths.sort();
        Self { folder, paths }
    }

    pub fn find(&self, name: &str) -> Option<&FilePath> {
        self.paths.iter().find(|path| path.as_str() == name)
    }

    fn find_ignoring_case(&self, name: &str) -> Option<&FilePath> {
        let is_alike = |path: &&FilePath| path.as_str().eq_ignore_ascii_case(name);
        self.find(name).or_else(|| self.paths.iter().find(is_alike))
    }

    /// Returns the files of one folder, relative to it.
    pub fn beneath(&self, folder: &str) -> impl Iterator<Item = FilePath> {
        self.paths
            .iter()
            .filter_map(move |path| path.beneath(folder)?.parse().ok())
    }

    /// Returns the file of `folder` that a value names, relative to that folder. The value may
    /// begin with the folder's name.
    pub fn named_by(&self, value: Value, folder: &str) -> Result<FilePath, Invalid> {
        let text = value.text()?;
        let name = without_folder(&text, folder);
        let present: Vec<FilePath> = self.beneath(folder).collect();
        present
            .iter()
            .find(|path| path.as_str() == name)
            .cloned()
            .ok_or_else(|| {
                let suggestion = suggestion(name, present.iter().map(FilePath::as_str));
                value.refuse(format!("There is no file {folder}/{name}.{suggestion}"))
            })
    }

    pub fn read(&self, path: &FilePath, max_bytes: u64) -> Result<Vec<u8>, Invalid> {
        let read = self.folder.read(path, max_bytes + 1);
        let bytes = read.map_err(|error| Invalid(format!("{path} cannot be read: {error}.")))?;
        if bytes.len() as u64 > max_bytes {
            return Err(Invalid(format!(
                "{path} is larger than {}.",
                words::bytes(max_bytes)
            )));
        }
        Ok(bytes)
    }

    fn missing_definition(&self) -> Invalid {
        let is_alike =
            |path: &&FilePath| path.file_name().to_lowercase().starts_with(DEFINITION_FILE);
        let advice = match self.paths.iter().find(is_alike) {
            Some(path) if path.parent().is_empty() => format!(" Rename {path}."),
            Some(path) => format!(" Did you mean the folder {}?", path.parent()),
            None => String::new(),
        };
        Invalid(format!("The folder has no {DEFINITION_FILE}.{advice}"))
    }
}

/// Turns `./data/a.txt`, `data/a.txt` and `a.txt` alike into `a.txt`.
pub(super) fn without_folder<'a>(name: &'a str, folder: &str) -> &'a str {
    let name = name.trim_start_matches("./").trim_end_matches('/');
    let rest = name
        .strip_prefix(folder)
        .and_then(|rest| rest.strip_prefix('/'));
    rest.unwrap_or(name)
}
