//! Gathers one recipe from files that may include each other.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Read};

use encoding_rs::UTF_8;
use skep_model::{FilePath, Recipe};

use super::pip::Role;
use super::{Format, Reading};
use crate::error::{Result, listed, refuse};
use crate::{Input, Refusal};

/// A file with a hash for every wheel of a few hundred packages is well below this size.
pub(super) const MAX_FILE_BYTES: u64 = 1 << 20;
/// A recipe is stored with every job that uses it.
const MAX_LINES: usize = 2000;
const MAX_FILES: usize = 50;
const MAX_QUOTED_CHARS: usize = 100;

/// One entry of a file, or one package that was typed.
pub(super) struct Line<'a> {
    pub text: &'a str,
    pub file: Option<&'a FilePath>,
    pub number: usize,
}

impl<'a> Line<'a> {
    pub fn typed(text: &'a str) -> Self {
        Self {
            text,
            file: None,
            number: 0,
        }
    }

    /// Returns a refusal that quotes the line. `fault` is the rest of that sentence.
    pub fn refusal(&self, fault: impl Display) -> Refusal {
        let mut quoted: String = self.text.chars().take(MAX_QUOTED_CHARS).collect();
        if quoted.len() < self.text.len() {
            quoted.push('…');
        }
        let quoted = quoted.replace(char::is_control, " ");
        Refusal::Invalid(match self.file {
            Some(file) => format!("{file}, line {}: \"{quoted}\" {fault}", self.number),
            None => format!("\"{quoted}\" {fault}"),
        })
    }
}

pub(super) struct Reader<'a> {
    inputs: &'a [Input],
    pub recipe: Recipe,
    pub notes: Vec<String>,
    /// These packages were asked for, but make no sense on this cluster.
    pub left_out: Vec<String>,
    /// Each file is read once in each role, so files may include each other.
    files_read: BTreeSet<(FilePath, Role)>,
    lines_read: usize,
}

impl<'a> Reader<'a> {
    pub fn new(inputs: &'a [Input]) -> Self {
        Self {
            inputs,
            recipe: Recipe::default(),
            notes: Vec::new(),
            left_out: Vec::new(),
            files_read: BTreeSet::new(),
            lines_read: 0,
        }
    }

    pub fn read_file(&mut self, file: &Input) -> Result<()> {
        match Format::of(&file.path) {
            Some(Format::Requirements) => self.read_requirements(file, Role::Requirement),
            Some(Format::Conda) => self.read_conda_file(file),
            Some(Format::Wheel) => self.add_wheel(file),
            Some(Format::Packed) => {
                check_packed(file)?;
                self.recipe.packed = Some(file.path.clone());
                Ok(())
            }
            None => refuse(format!(
                "\"{}\" cannot describe an environment. Give a requirements file (.txt), an environment \
                 file (.yml), a wheel (.whl) or an archive from conda-pack (.tar.gz).",
                file.path
            )),
        }
    }

    /// Returns false if the file has been read in this role already.
    pub fn begin_file(&mut self, file: &Input, role: Role) -> Result<bool> {
        if self.files_read.len() >= MAX_FILES {
            return refuse(format!(
                "An environment may be described by at most {MAX_FILES} files."
            ));
        }
        Ok(self.files_read.insert((file.path.clone(), role)))
    }

    pub fn count_line(&mut self, line: &Line) -> Result<()> {
        self.lines_read += 1;
        if self.lines_read > MAX_LINES {
            return Err(line.refusal(format!(
                "is one too many. An environment may name {MAX_LINES} packages."
            )));
        }
        Ok(())
    }

    /// Finds the file that a line names, from the folder of the line's own file.
    pub fn find(&self, line: &Line, name: &str) -> Option<&'a Input> {
        let path = resolve(line.file.map_or("", FilePath::parent), name)?;
        self.inputs.iter().find(|input| input.path == path)
    }

    /// Returns whether a wheel of this package is among the job's files.
    pub fn has_wheel_of(&self, package: &str) -> bool {
        self.inputs.iter().any(|input| {
            is_usable_wheel(&input.path)
                && input.path.file_name().split('-').next() == Some(package)
        })
    }

    pub fn finish(mut self) -> Reading {
        if !self.recipe.pip.is_empty() {
            let wheels = self
                .inputs
                .iter()
                .filter(|input| is_usable_wheel(&input.path));
            self.recipe
                .wheels
                .extend(wheels.map(|input| input.path.clone()));
        }
        self.recipe.wheels.sort();
        self.recipe.wheels.dedup();

        for list in [
            &mut self.recipe.conda,
            &mut self.recipe.pip,
            &mut self.recipe.constraints,
        ] {
            let mut seen = BTreeSet::new();
            list.retain(|entry| seen.insert(entry.clone()));
        }
        if !self.left_out.is_empty() {
            self.notes.push(format!("These packages belong to the system on which the list was made, and were left out: {}.", listed(&self.left_out)));
        }
        Reading {
            recipe: self.recipe,
            notes: self.notes,
        }
    }
}

/// A virtual environment that was uploaded by accident has wheels of its own.
fn is_usable_wheel(path: &FilePath) -> bool {
    let is_foreign = |name: &str| name.starts_with('.') || name == "site-packages";
    Format::of(path) == Some(Format::Wheel) && !path.as_str().split('/').any(is_foreign)
}

/// Returns where `name` leads from `folder`, unless that is outside the job's files.
pub(super) fn resolve(folder: &str, name: &str) -> Option<FilePath> {
    let name = name.trim_matches(['"', '\'']);
    if name.starts_with('/') {
        return None;
    }
    let mut parts: Vec<&str> = folder.split_terminator('/').collect();
    for part in name.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            _ => parts.push(part),
        }
    }
    crate::file_name(&parts.join("/")).ok()
}

/// Returns a file's text with plain line ends and spaces, whatever its editor made of them.
pub(super) fn read_text(file: &Input) -> Result<String> {
    if file.size > MAX_FILE_BYTES {
        return refuse(format!(
            "\"{}\" is larger than 1 MiB, which is too much for a list of packages.",
            file.path
        ));
    }
    let bytes = file.first_bytes(MAX_FILE_BYTES)?;
    let text = UTF_8.decode(&bytes).0;
    if text.contains('\0') {
        return refuse(format!(
            "\"{}\" is not plain text. Save it as UTF-8.",
            file.path
        ));
    }
    // Files that were joined have a byte-order mark at each seam.
    Ok(text
        .replace("\r\r\n", "\n")
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace(['\u{feff}', '\u{1a}'], "")
        .replace('\u{a0}', " "))
}

/// Refuses an archive whose first entry shows that it is no tar. The node checks the rest.
fn check_packed(file: &Input) -> Result<()> {
    let mut start = file.first_bytes(512)?;
    if start.starts_with(&[0x1f, 0x8b]) {
        let stream = io::BufReader::new(std::fs::File::open(&file.content)?);
        start.clear();
        if flate2::bufread::MultiGzDecoder::new(stream)
            .take(512)
            .read_to_end(&mut start)
            .is_err()
        {
            start.clear();
        }
    }
    if start.get(257..262) != Some(b"ustar") {
        return refuse(format!(
            "\"{}\" is not a .tar.gz or a .tar. Pack the environment with: conda pack -o environment.tar.gz",
            file.path
        ));
    }
    Ok(())
}
