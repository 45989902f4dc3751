//! What Torque's and Slurm's commands have in common when they submit a job.

pub(crate) mod allocation;
pub(crate) mod variables;

use std::io::{self, Write};
use std::path::Path;

use skep_client::LocalFile;
use skep_model::{FilePath, JobSpec};
use skep_protocol::transfer::FileFacts;
use tempfile::NamedTempFile;

use crate::jobs::submit::Submission;
use crate::sandbox;
use crate::transfer::local_files;

/// A batch script as it was when it was read. Later changes to its file do not reach the job.
pub(crate) struct Script {
    name: FilePath,
    pub bytes: Vec<u8>,
    copy: NamedTempFile,
}

impl Script {
    /// Takes the content of the file at `path`.
    pub fn from_file(path: &Path, bytes: Vec<u8>) -> anyhow::Result<Self> {
        let name = match sandbox::home() {
            Some(_) => local_files::base_name(path)?,
            None => local_files::name_in_job(path)?,
        };
        Self::new(name, bytes)
    }

    /// Reads standard input. The script, and by default the job, gets this name.
    pub fn from_stdin(name: &str) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        io::copy(&mut io::stdin(), &mut bytes)?;
        Self::new(name.parse()?, bytes)
    }

    fn new(name: FilePath, bytes: Vec<u8>) -> anyhow::Result<Self> {
        let mut copy = NamedTempFile::new()?;
        copy.write_all(&bytes)?;
        Ok(Self { name, bytes, copy })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes)
            .trim_start_matches('\u{feff}')
            .to_owned()
    }

    fn as_upload(&self) -> LocalFile {
        LocalFile {
            name: self.name.clone(),
            path: self.copy.path().to_owned(),
            size: self.bytes.len() as u64,
            facts: FileFacts {
                executable: true,
                ..FileFacts::default()
            },
        }
    }
}

/// Gives a job the present folder. Where jobs can see that folder, the job works in it, and only
/// the script is sent. Elsewhere it gets a copy, unless it is a terminal, which works at the top of
/// the home folder.
pub(crate) fn with_present_folder(
    mut spec: JobSpec,
    script: Option<&Script>,
) -> anyhow::Result<Submission> {
    let mut files = Vec::from_iter(script.map(Script::as_upload));
    spec.main = script.map(|script| script.name.to_string());
    spec.environment = std::env::var(skep_model::ENVIRONMENT_VARIABLE).ok();

    if sandbox::home().is_some() {
        spec.in_place = Some(true);
        if spec.folder.is_none() {
            spec.folder = Some(sandbox::in_place_folder(Path::new("."))?);
        }
    } else if spec.terminal != Some(true) {
        let mut folder_files = local_files::list(Path::new("."), "")?;
        folder_files.retain(|file| script.is_none_or(|script| file.name != script.name));
        files.extend(folder_files);
    }
    Ok(Submission { spec, files })
}

/// Joins words into a shell line that passes each of them on as it is.
pub(crate) fn shell_line(words: &[String]) -> String {
    // Only a NUL cannot be quoted, and a command line cannot hold one.
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}
