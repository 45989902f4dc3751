//! Makes uploaded files ready for planning: unpacks them, checks their names and repairs their
//! text.

pub(crate) mod archive;
mod headers;
pub(crate) mod in_place;
pub(crate) mod input;
mod repair;

use std::collections::BTreeSet;
use std::path::Path;

use skep_model::{FilePath, JobSpec};

use crate::environment::{Format, is_own_file};
use crate::error::{Result, listed, refuse};
use crate::project::Kind;
use crate::{Input, Refusal, file_name};

/// Messages to workers list every file, and must stay small.
const MAX_NAME_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub unpacked_bytes: u64,
    pub files: usize,
}

/// Files that are ready to be planned and stored.
pub struct Prepared {
    /// The files, sorted by path.
    pub inputs: Vec<Input>,
    /// The first file that was uploaded, unless archives were unpacked.
    pub first: Option<FilePath>,
    pub notes: Vec<String>,
    /// This is set if the job works in place.
    pub place: Option<in_place::Place>,
}

/// Unpacks, checks and repairs `inputs`. New contents are written to `scratch`.
pub fn prepare(
    spec: &mut JobSpec,
    mut inputs: Vec<Input>,
    scratch: &Path,
    limits: Limits,
) -> Result<Prepared> {
    let mut notes = Vec::new();
    // What describes the environment is never the main file, and a packed one stays packed.
    let environment_files: Vec<Input> = inputs
        .extract_if(.., |input| describes_environment(spec, &input.path))
        .collect();
    let mut first = inputs.first().map(|input| input.path.clone());

    if should_unpack(spec, &inputs)? {
        first = None;
        spec.main
            .take_if(|main| file_name(main).is_ok_and(|main| archive::has_archive_name(&main)));
        inputs = unpack_all(inputs, scratch, limits, &mut notes)?;
    }
    inputs.extend(environment_files);

    let junk: Vec<FilePath> = inputs
        .extract_if(.., |input| archive::is_junk(input.path.as_str()))
        .map(|input| input.path)
        .collect();
    if !junk.is_empty() {
        notes.push(format!(
            "What a file manager, an editor or version control had added was left out: {}.",
            listed(junk)
        ));
    }

    inputs.sort_by(|left, right| left.path.cmp(&right.path));
    check_names(&inputs, limits)?;
    repair::repair_all(&mut inputs, spec.stdin.as_deref(), scratch, &mut notes)?;

    // The copies of headers count towards the limits too.
    headers::copy_to_included_names(&mut inputs, &mut notes)?;
    check_names(&inputs, limits)?;

    Ok(Prepared {
        inputs,
        first,
        notes,
        place: None,
    })
}

fn describes_environment(spec: &JobSpec, path: &FilePath) -> bool {
    let named = spec
        .environment
        .as_deref()
        .and_then(|text| file_name(text.trim()).ok());
    let is_named = Format::of(path).is_some()
        && named.is_some_and(|named| named.file_name() == path.file_name());
    is_named || is_own_file(path) || Format::of(path) == Some(Format::Wheel)
}

/// Returns the files of a folder that is kept as it is, such as an assignment's. It may come as one
/// archive, or inside one more folder, which is dropped unless `marker` is at the top.
pub fn unwrap_folder(
    mut inputs: Vec<Input>,
    marker: Option<&str>,
    scratch: &Path,
    limits: Limits,
) -> Result<Vec<Input>> {
    let mut notes = Vec::new();
    inputs.retain(|input| !archive::is_junk(input.path.as_str()));
    let is_wrapped =
        marker.is_some_and(|marker| inputs.iter().all(|input| input.path.as_str() != marker));
    match &inputs[..] {
        [only] if is_wrapped && archive::has_archive_name(&only.path) => {
            inputs = unpack_all(inputs, scratch, limits, &mut notes)?;
        }
        _ if is_wrapped => archive::drop_top_folder(&mut inputs, &mut notes)?,
        _ => {}
    }
    inputs.sort_by(|left, right| left.path.cmp(&right.path));
    check_names(&inputs, limits)?;
    Ok(inputs)
}

/// Archives are unpacked when the project is in them. Beside a source or a script they are data,
/// and so is one that the user's own command deals with.
fn should_unpack(spec: &JobSpec, inputs: &[Input]) -> Result<bool> {
    let (archives, loose): (Vec<_>, Vec<_>) = inputs
        .iter()
        .partition(|input| archive::has_archive_name(&input.path));
    let Some(archive) = archives.first() else {
        return Ok(false);
    };
    let mut own_commands = spec.command.iter().chain(&spec.build);
    if own_commands.any(|line| line.contains(archive.path.as_str())) {
        return Ok(false);
    }

    match spec.main.as_deref() {
        None => Ok(archive.path == inputs[0].path),
        // An empty `main` asks Skep to look for the file to start from.
        Some("") => {
            for input in loose {
                if Kind::of(input)?.is_some() {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        Some(main) => {
            let ending = format!("/{}", file_name(main)?);
            let main_is_loose = loose
                .iter()
                .any(|input| format!("/{}", input.path).ends_with(&ending));
            Ok(!main_is_loose)
        }
    }
}

/// Replaces each archive among `inputs` with its files. The archives share one set of `limits`.
fn unpack_all(
    inputs: Vec<Input>,
    scratch: &Path,
    limits: Limits,
    notes: &mut Vec<String>,
) -> Result<Vec<Input>> {
    let (archives, loose): (Vec<_>, Vec<_>) = inputs
        .into_iter()
        .partition(|input| archive::has_archive_name(&input.path));

    let mut remaining = limits;
    let mut files = Vec::new();
    for packed in &archives {
        let unpacked = archive::unpack(packed, scratch, remaining, notes)?;
        let bytes = unpacked.iter().map(|input| input.size).sum();
        remaining.files = remaining.files.saturating_sub(unpacked.len());
        remaining.unpacked_bytes = remaining.unpacked_bytes.saturating_sub(bytes);
        files.extend(unpacked);
    }

    archive::drop_top_folder(&mut files, notes)?;
    files.extend(loose);
    Ok(files)
}

fn check_names(inputs: &[Input], limits: Limits) -> Result<()> {
    let name_bytes: usize = inputs.iter().map(|input| input.path.encoded_len()).sum();
    if inputs.len() > limits.files || name_bytes > MAX_NAME_BYTES {
        return Err(Refusal::TooLarge(format!(
            "A job may have at most {} files, and 4 MiB of their names.",
            limits.files
        )));
    }

    let mut paths = BTreeSet::new();
    for input in inputs {
        if !paths.insert(input.path.as_str()) {
            return refuse(format!(
                "Two of the files are named \"{}\". Rename one.",
                input.path
            ));
        }
    }

    let mut folders = inputs.iter().flat_map(|input| input.path.folders());
    match folders.find(|folder| paths.contains(folder)) {
        Some(both) => refuse(format!(
            "\"{both}\" is both a file and a folder. Rename one."
        )),
        None => Ok(()),
    }
}
