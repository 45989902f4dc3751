//! The folder in which trials work. It is inside the job's folder, which all nodes share, and init
//! removes it before the job's results are collected.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use skep_diagnosis::{ProbeMarks, Source, Trial, TrialOutput};
use skep_sandbox::WORK_DIR;
use walkdir::{DirEntry, WalkDir};

use super::Obstacle;

const FOLDER_NAME: &str = ".skep-trials";
/// The ranks of the first run make these two files, to tell the first node what they did.
const USED_WILDCARDS: &str = "used-wildcards";
const WROTE_BY_ABSOLUTE_PATH: &str = "wrote-by-absolute-path";

const MAX_FILES: usize = 2000;
const MAX_INPUT_BYTES: u64 = 64 << 20;
/// A longer output is not compared.
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const MAX_OUTPUTS: usize = 200;

fn root() -> PathBuf {
    Path::new(WORK_DIR).join(FOLDER_NAME)
}

fn copy_of_job(trial: Trial) -> PathBuf {
    root().join(format!("job-{}", trial.launch()))
}

/// This folder has a file for each rank's `stream`, which is named after the rank.
fn streams(trial: Trial, stream: &str) -> PathBuf {
    root().join(format!("{stream}-{}", trial.launch()))
}

/// Tells the first node what a rank of the first run has done. If that fails there are no trials.
pub(in crate::inside) fn leave_requests(marks: &ProbeMarks) {
    let facts = [
        (marks.has_written_by_absolute_path(), WROTE_BY_ABSOLUTE_PATH),
        (marks.has_used_wildcards(), USED_WILDCARDS),
    ];
    for (is_true, name) in facts {
        if is_true && fs::create_dir_all(root()).is_ok() {
            let _ = File::create(root().join(name));
        }
    }
}

pub(super) fn are_trials_wanted() -> bool {
    root().join(USED_WILDCARDS).exists()
}

pub(super) fn has_absolute_writes() -> bool {
    root().join(WROTE_BY_ABSOLUTE_PATH).exists()
}

pub(super) fn enter(trial: Trial) -> anyhow::Result<()> {
    let folder = std::env::current_dir()?;
    Ok(std::env::set_current_dir(
        copy_of_job(trial).join(folder.strip_prefix(WORK_DIR)?),
    )?)
}

/// Sends a rank's output to files, so that the job's log has only the first run's.
pub(in crate::inside) fn divert_output(
    command: &mut Command,
    trial: Trial,
    rank: u32,
) -> io::Result<()> {
    let create = |stream| File::create(streams(trial, stream).join(rank.to_string()));
    command
        .stdout(create("stdout")?)
        .stderr(create("stderr")?)
        .env("PWD", std::env::current_dir()?);
    Ok(())
}

/// Passes on the standard error of a rank that has failed in a trial, since it may say why.
pub(in crate::inside) fn show_errors(trial: Trial, rank: u32) {
    if let Ok(errors) = File::open(streams(trial, "stderr").join(rank.to_string())) {
        let _ = io::copy(&mut errors.take(MAX_OUTPUT_BYTES), &mut io::stderr());
    }
}

pub(in crate::inside) fn remove() {
    // Most jobs never have the folder.
    let _ = fs::remove_dir_all(root());
}

/// What the job's folder held before the first run, by path within it.
pub(super) struct Inputs(BTreeMap<PathBuf, Input>);

enum Input {
    Folder,
    Link(PathBuf),
    File { modified: SystemTime },
}

/// Returns what is beneath a folder, with each entry's path from there.
fn entries(folder: &Path) -> impl Iterator<Item = (PathBuf, DirEntry)> {
    let all = WalkDir::new(folder).min_depth(1).into_iter().flatten();
    all.filter_map(move |entry| Some((entry.path().strip_prefix(folder).ok()?.to_owned(), entry)))
}

impl Inputs {
    pub fn list() -> Result<Self, Obstacle> {
        let mut inputs = BTreeMap::new();
        let mut bytes = 0;
        for (path, entry) in entries(Path::new(WORK_DIR)) {
            let metadata = entry.metadata().map_err(io::Error::from)?;
            let input = if metadata.is_dir() {
                Input::Folder
            } else if metadata.is_symlink() {
                Input::Link(fs::read_link(entry.path())?)
            } else {
                bytes += metadata.len();
                Input::File {
                    modified: metadata.modified()?,
                }
            };
            inputs.insert(path, input);
            if bytes > MAX_INPUT_BYTES || inputs.len() > MAX_FILES {
                return Err(Obstacle::LargeInputs);
            }
        }
        Ok(Self(inputs))
    }

    pub fn copy_for(&self, trial: Trial) -> Result<(), Obstacle> {
        for folder in [
            copy_of_job(trial),
            streams(trial, "stdout"),
            streams(trial, "stderr"),
        ] {
            fs::create_dir(folder)?;
        }
        for (path, input) in &self.0 {
            let original = Path::new(WORK_DIR).join(path);
            let copy = copy_of_job(trial).join(path);
            match input {
                Input::Folder => fs::create_dir(copy)?,
                Input::Link(target) => std::os::unix::fs::symlink(target, copy)?,
                Input::File { modified } => {
                    let modified_now =
                        fs::metadata(&original).and_then(|metadata| metadata.modified());
                    if modified_now.ok() != Some(*modified) {
                        return Err(Obstacle::ChangedInput);
                    }
                    fs::copy(original, copy)?;
                }
            }
        }
        Ok(())
    }

    /// Returns what the trial's ranks printed, and the text files that they made. It deletes those
    /// files, which may be large. The inputs stay, since the watcher may still need the program.
    pub fn output_of(&self, trial: Trial) -> TrialOutput {
        let stdout = streams(trial, "stdout");
        let copy = copy_of_job(trial);
        let printed = entries(&stdout)
            .filter_map(|(name, entry)| Some((Source::Rank(name.to_str()?.parse().ok()?), entry)));
        let made = entries(&copy)
            .filter(|(path, _)| !self.0.contains_key(path))
            .map(|(path, entry)| (Source::File(path.display().to_string()), entry));

        let mut output = TrialOutput::new();
        for (source, entry) in printed.chain(made).take(MAX_FILES) {
            let is_small_file = entry
                .metadata()
                .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_OUTPUT_BYTES);
            let has_room = output.len() < MAX_OUTPUTS || source == Source::Rank(0);
            if is_small_file
                && has_room
                && let Ok(text) = fs::read_to_string(entry.path())
                && !text.contains('\0')
            {
                output.insert(source, text);
            }
        }
        for (path, entry) in entries(&copy) {
            if !self.0.contains_key(&path) {
                let _ = fs::remove_file(entry.path());
            }
        }
        output
    }
}
