//! Decides which of the data files each check's runs get.
//!
//! A student's program can print any file that a visible check gives it. So where there is doubt, a
//! file goes only to hidden checks. If the solution needs it elsewhere, the push fails and says so.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use skep_model::FilePath;
use skep_model::words::join;

use super::folder::{Files, MAX_TEXT_BYTES, without_folder};
use super::{Check, DATA_FOLDER, SOLUTION_FOLDER, STARTER_FOLDER};
use crate::judging::text_of;

/// A check whose `files` are so far only those of its keys `files` and `input_file`.
pub(super) struct Draft {
    pub check: Check,
    /// The file of the data folder that holds its expected output.
    pub expect_file: Option<FilePath>,
}

/// Completes each check's `files`, and returns the checks with notes for the teacher.
pub(super) fn distribute_data(
    drafts: Vec<Draft>,
    files: &Files,
    task: &str,
) -> (Vec<Check>, Vec<String>) {
    let answers: BTreeSet<FilePath> = drafts
        .iter()
        .filter_map(|draft| draft.expect_file.clone())
        .collect();
    let mut checks: Vec<Check> = drafts.into_iter().map(|draft| draft.check).collect();
    let arguments: Vec<BTreeSet<String>> = checks.iter().map(argument_words).collect();
    let sources = LazyCell::new(|| source_text(files, task));

    let mut unnamed_hidden = Vec::new();
    for file in files
        .beneath(DATA_FOLDER)
        .filter(|file| !answers.contains(file))
    {
        let mut receivers = checks_naming(&file, &checks, &arguments);
        if receivers.is_empty() {
            let is_public =
                checks.iter().all(|check| !check.hidden) || sources.mentions(file.file_name());
            receivers = (0..checks.len())
                .filter(|index| is_public || checks[*index].hidden)
                .collect();
            if !is_public {
                unnamed_hidden.push(file.clone());
            }
        }
        for index in receivers {
            // With a file of that name in place, a program that writes nothing could pass.
            if !is_output_of(&checks[index], &file) {
                checks[index].files.push(file.clone());
            }
        }
    }

    for check in &mut checks {
        check.files.sort();
        check.files.dedup();
    }
    let notes = notes(&checks, &unnamed_hidden);
    (checks, notes)
}

fn is_output_of(check: &Check, file: &FilePath) -> bool {
    let output = check.output_file.as_ref();
    output.is_some_and(|output| without_folder(output.as_str(), DATA_FOLDER) == file.as_str())
}

/// Returns the names that a check's arguments may stand for, as in `data/a.txt` or `--input=a.txt`.
fn argument_words(check: &Check) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for arg in check.runs(0).iter().flat_map(|run| &run.args) {
        let option_value = arg.split_once('=').map(|(_, value)| value);
        for word in option_value.into_iter().chain([arg.as_str()]) {
            words.insert(without_folder(word, DATA_FOLDER).to_owned());
        }
    }
    words
}

/// Returns the indices of the checks that name a file. An argument that is only its stem or its
/// folder may be a coincidence, so that counts only if no check gives the whole name.
fn checks_naming(file: &FilePath, checks: &[Check], arguments: &[BTreeSet<String>]) -> Vec<usize> {
    let by_name: Vec<usize> = (0..checks.len())
        .filter(|&index| {
            checks[index].files.contains(file) || arguments[index].contains(file.as_str())
        })
        .collect();
    if !by_name.is_empty() {
        return by_name;
    }

    let (stem, extension) = file.stem_and_extension();
    let without_extension = file.as_str().strip_suffix(&format!(".{extension}"));
    let short_names: Vec<&str> = file
        .folders()
        .chain(without_extension)
        .chain([stem, file.file_name()])
        .collect();
    (0..checks.len())
        .filter(|&index| {
            short_names
                .iter()
                .any(|name| arguments[index].contains(*name))
        })
        .collect()
}

/// The text of the task, the starter and the solution.
struct SourceText(String);

fn source_text(files: &Files, task: &str) -> SourceText {
    let mut text = task.to_owned();
    for folder in [STARTER_FOLDER, SOLUTION_FOLDER] {
        for file in files.beneath(folder) {
            // A file that is too large to read is no source, and so names nothing.
            let path = files.find(&format!("{folder}/{file}"));
            if let Some(bytes) = path.and_then(|path| files.read(path, MAX_TEXT_BYTES).ok()) {
                text.push('\n');
                text += &text_of(&bytes);
            }
        }
    }
    SourceText(text)
}

impl SourceText {
    /// Whether the name is there as a whole. `a.txt` is not mentioned by `data.txt`.
    fn mentions(&self, name: &str) -> bool {
        let is_in_name = |character: char| character.is_alphanumeric() || "_-".contains(character);
        self.0.match_indices(name).any(|(start, _)| {
            let after = &self.0[start + name.len()..];
            !self.0[..start].ends_with(is_in_name)
                && !after
                    .strip_prefix('.')
                    .unwrap_or(after)
                    .starts_with(is_in_name)
        })
    }
}

fn notes(checks: &[Check], unnamed_hidden: &[FilePath]) -> Vec<String> {
    let visible = checks.iter().filter(|check| !check.hidden);
    let readable: BTreeSet<&FilePath> = visible.flat_map(|check| &check.files).collect();

    let mut notes = Vec::new();
    if !readable.is_empty() {
        notes.push(format!(
            "Visible checks get these data files, so students can read them: {}.",
            list_files(readable.into_iter())
        ));
    }
    if !unnamed_hidden.is_empty() {
        notes.push(format!(
            "No check names these data files, so only hidden checks get them: {}. To give one to a \
             visible check, add it to that check's `files`.",
            list_files(unnamed_hidden.iter())
        ));
    }
    notes
}

pub(super) fn list_files<'a>(files: impl ExactSizeIterator<Item = &'a FilePath>) -> String {
    const MAX_LISTED: usize = 30;
    let unlisted = files.len().saturating_sub(MAX_LISTED);
    let listed = join(files.take(MAX_LISTED));
    match unlisted {
        0 => listed,
        _ => format!("{listed} and {unlisted} more"),
    }
}
