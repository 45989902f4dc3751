//! Turns what a user has into a plan: what to build, what to run, with which MPI and how much.
//!
//! [`prepare`] unpacks and repairs files, and [`plan`] reads them. Whatever can be known to fail is
//! refused here with its cause, and every guess or repair becomes a note.

#[path = "files/archive/mod.rs"]
mod archive;
mod batch;
#[path = "project/binary.rs"]
mod binary;
#[path = "planning/change.rs"]
mod change;
#[path = "builds/compile.rs"]
mod compile;
#[path = "builds/build_files.rs"]
mod makefile;
#[path = "planning/mpi.rs"]
mod mpi;
#[path = "builds/alternatives.rs"]
mod other_builds;
#[path = "planning/planner.rs"]
mod planner;
#[path = "builds/program.rs"]
mod program;
mod project;
#[path = "files/repair.rs"]
mod repair;
#[path = "planning/request.rs"]
mod request;
mod roster;
#[path = "planning/scaling.rs"]
mod scaling;
#[path = "project/source.rs"]
mod source;
#[path = "project/template.rs"]
mod template;
#[path = "planning/placement.rs"]
mod terms;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use skep_model::{Choices, Digest, FilePath, Invalid, JobSpec, Mount, Mpi, UserName};
use skep_scheduler::ClusterView;
use unicode_normalization::UnicodeNormalization;

pub use archive::unpack;
pub use change::{change, read_changes};
pub use mpi::{nearest_mpi, substitute_software};
pub use planner::{Planned, plan};
pub use program::{program_after_build, run_command};
pub use request::MAX_TIME_LIMIT_S;
pub use roster::{MAX_ROSTER_BYTES, Person, Roster, read_roster};
pub use template::prefer_own_program;

/// Messages to workers list every file, and must stay small.
const MAX_NAME_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Ambiguous(String, Choices),
    /// The server's own disk, and not the user's file.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid.0)
    }
}

type Result<T> = std::result::Result<T, Refusal>;

fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Refusal::Invalid(message.into()))
}

/// `several` says what there are several of.
fn ambiguous<T>(several: &str, field: &str, options: Vec<String>) -> Result<T> {
    let message = format!(
        "There are {several}: {}. Choose one as \"{field}\".",
        listed(&options)
    );
    Err(Refusal::Ambiguous(
        message,
        Choices {
            field: field.into(),
            options,
        },
    ))
}

/// The first few, for a sentence.
fn listed(items: &[impl std::fmt::Display]) -> String {
    let first = items
        .iter()
        .take(5)
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    if items.len() > 5 {
        format!("{first} and {} more", items.len() - 5)
    } else {
        first
    }
}

/// A file of the job, and where its content can be read.
#[derive(Debug, Clone)]
pub struct Input {
    pub path: FilePath,
    pub content: PathBuf,
    pub size: u64,
    pub executable: bool,
    pub modified_at: Option<skep_model::Timestamp>,
    /// Known for content that is already stored, and has not been repaired.
    pub digest: Option<Digest>,
}

impl Input {
    /// Not every upload carries a mode, so programs and scripts are recognised by their content too.
    pub fn new(path: FilePath, content: PathBuf) -> std::io::Result<Self> {
        let mut input = Self {
            path,
            size: content.metadata()?.len(),
            content,
            executable: false,
            modified_at: None,
            digest: None,
        };
        input.executable = matches!(
            input.start(4)?[..],
            [0x7f, b'E', b'L', b'F'] | [b'#', b'!', ..]
        ) || input.path.stem_and_extension().1 == "sh";
        Ok(input)
    }

    fn start(&self, bytes: u64) -> std::io::Result<Vec<u8>> {
        let mut start = Vec::new();
        File::open(&self.content)?
            .take(bytes)
            .read_to_end(&mut start)?;
        Ok(start)
    }

    /// Hold this while the whole file is in memory. Only one large file is at a time, in all threads.
    fn turn_to_load(&self) -> Option<MutexGuard<'static, ()>> {
        const LARGE_BYTES: u64 = 1 << 20;
        static LOADED: Mutex<()> = Mutex::new(());
        (self.size > LARGE_BYTES).then(|| LOADED.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// As much as is worth looking through.
    fn text(&self) -> std::io::Result<String> {
        Ok(String::from_utf8_lossy(&self.start(4 << 20)?).into_owned())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub unpacked_bytes: u64,
    pub files: usize,
}

/// The cluster as one user finds it.
pub struct Cluster {
    pub site: Arc<ClusterView>,
    pub user: UserName,
    /// In the server's zone, which is that of the times in a script.
    pub now: jiff::Zoned,
    /// The folders that every job sees at the same path.
    pub mounts: Vec<Mount>,
}

impl Cluster {
    /// Whether `path` is an absolute one within a shared mount.
    fn is_mounted(&self, path: &str) -> bool {
        let path = std::path::Path::new(path);
        let leads_up = path
            .components()
            .any(|part| part == std::path::Component::ParentDir);
        !leads_up
            && self
                .mounts
                .iter()
                .any(|mount| path.starts_with(&mount.path))
    }

    /// The default first. Empty while no node is registered.
    fn mpis(&self) -> Vec<Mpi> {
        Mpi::among(self.site.nodes.iter().map(|node| &node.mpis[..]))
    }
}

/// Reads a name as clients send it. macOS spells `é` as two characters, and source code as one.
pub fn file_name(given: &str) -> std::result::Result<FilePath, Invalid> {
    given
        .trim_start_matches("./")
        .nfc()
        .collect::<String>()
        .parse()
}

/// Files that are ready to be planned and stored.
pub struct Prepared {
    /// By path.
    pub inputs: Vec<Input>,
    /// The first file, unless that was an archive.
    pub first: Option<FilePath>,
    pub notes: Vec<String>,
}

/// Archives are unpacked when the project is in them. Beside a source or a script they are data, and
/// so is one that the user's own command deals with.
fn is_packed(spec: &JobSpec, inputs: &[Input]) -> Result<bool> {
    let (archives, loose): (Vec<_>, Vec<_>) = inputs
        .iter()
        .partition(|input| archive::is_named_like_one(&input.path));
    let Some(archive) = archives.first() else {
        return Ok(false);
    };
    Ok(match spec.main.as_deref() {
        _ if spec
            .command
            .iter()
            .chain(&spec.build)
            .any(|line| line.contains(archive.path.as_str())) =>
        {
            false
        }
        Some("") => loose.into_iter().try_fold(true, |none, input| {
            Result::Ok(none && project::Project::kind(input)?.is_none())
        })?,
        Some(main) => {
            let ending = format!("/{}", file_name(main)?);
            !loose
                .iter()
                .any(|input| format!("/{}", input.path).ends_with(&ending))
        }
        None => archive.path == inputs[0].path,
    })
}

/// New contents are written to `scratch`.
pub fn prepare(
    spec: &mut JobSpec,
    mut inputs: Vec<Input>,
    scratch: &Path,
    limits: Limits,
) -> Result<Prepared> {
    let mut notes = Vec::new();
    let mut first = inputs.first().map(|input| input.path.clone());
    if is_packed(spec, &inputs)? {
        first = None;
        spec.main
            .take_if(|main| file_name(main).is_ok_and(|main| archive::is_named_like_one(&main)));
        let (archives, loose): (Vec<_>, Vec<_>) = inputs
            .into_iter()
            .partition(|input| archive::is_named_like_one(&input.path));
        let mut room = limits;
        inputs = Vec::new();
        for packed in &archives {
            let unpacked = unpack(packed, scratch, room, &mut notes)?;
            room.files -= unpacked.len().min(room.files);
            room.unpacked_bytes = room
                .unpacked_bytes
                .saturating_sub(unpacked.iter().map(|input| input.size).sum());
            inputs.extend(unpacked);
        }
        archive::drop_top_folder(&mut inputs, &mut notes)?;
        inputs.extend(loose);
    }
    let litter = inputs.extract_if(.., |input| archive::is_litter(input.path.as_str()));
    let litter: Vec<FilePath> = litter.map(|input| input.path).collect();
    if !litter.is_empty() {
        notes.push(format!(
            "What a file manager, an editor or version control had added was left out: {}.",
            listed(&litter)
        ));
    }
    inputs.sort_by(|a, b| a.path.cmp(&b.path));
    check_names(&inputs, limits)?;
    repair::repair_all(&mut inputs, spec.stdin.as_deref(), scratch, &mut notes)?;
    repair::name_headers_as_included(&mut inputs, &mut notes)?;
    check_names(&inputs, limits)?;
    Ok(Prepared {
        inputs,
        first,
        notes,
    })
}

fn check_names(inputs: &[Input], limits: Limits) -> Result<()> {
    let name_bytes: usize = inputs.iter().map(|input| input.path.encoded_len()).sum();
    if inputs.len() > limits.files || name_bytes > MAX_NAME_BYTES {
        return Err(Refusal::TooLarge(format!(
            "A job may have at most {} files, and 4 MiB of their names.",
            limits.files
        )));
    }
    let mut seen = BTreeSet::new();
    if let Some(twice) = inputs
        .iter()
        .find(|input| !seen.insert(input.path.as_str()))
    {
        return refuse(format!(
            "Two of the files are named \"{}\". Rename one.",
            twice.path
        ));
    }
    match inputs
        .iter()
        .flat_map(|input| input.path.folders())
        .find(|folder| seen.contains(folder))
    {
        Some(both) => refuse(format!(
            "\"{both}\" is both a file and a folder. Rename one."
        )),
        None => Ok(()),
    }
}

fn new_content(scratch: &Path) -> std::io::Result<(File, PathBuf)> {
    Ok(tempfile::NamedTempFile::new_in(scratch)?.keep()?)
}

/// One word of a shell line.
fn quote(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', ""))
        .expect("only NUL cannot be quoted")
        .into_owned()
}

/// A word that a command takes for a file, whatever the name starts with.
fn operand(path: &str) -> String {
    if path.starts_with(['-', '@', '+']) {
        quote(&format!("./{path}"))
    } else {
        quote(path)
    }
}

#[cfg(test)]
mod tests;
