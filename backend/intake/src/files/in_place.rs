//! The files of a job that works in place.
//!
//! Such a job uses its folder as that is when it runs. Copies of some of the files are still needed
//! here, to plan the job, and to build its program if Skep does that.

use std::collections::BTreeMap;
use std::path::Path;

use skep_model::{FilePath, JobSpec};

use super::{Limits, Prepared, archive, check_names, headers, repair};
use crate::builds::build_files::is_build_file;
use crate::error::{Result, listed, refuse};
use crate::project::source::is_source_or_header;
use crate::{Input, file_name};

/// A larger file is taken for data, which no build needs.
const MAX_COPIED_BYTES: u64 = 16 << 20;

/// The folder in which a job is to work in place.
#[derive(Debug, Clone)]
pub struct Place {
    /// The folder as the job sees it, such as `/home/ada/heat`.
    pub folder: String,
    /// The files that the folder does not have in this form, since they were uploaded or repaired.
    pub(crate) own_files: Vec<FilePath>,
    /// Copies of the folder's files that may describe the job's environment, sorted by path.
    pub(crate) environment_files: Vec<Input>,
}

/// Returns whether planning this job takes any of its folder's files.
pub fn plans_from_folder(spec: &JobSpec) -> bool {
    let has_command = spec
        .command
        .as_ref()
        .is_some_and(|line| !line.trim().is_empty())
        || spec.is_attended();
    !has_command || named_main(spec).is_some()
}

/// Returns whether planning this job takes a copy of this file of its folder.
pub fn is_needed_for_planning(spec: &JobSpec, path: &FilePath, size: u64) -> bool {
    let Some(main) = named_main(spec) else {
        return may_be_needed(path, size);
    };
    if path.file_name() == main.file_name() {
        return true;
    }
    if is_source_or_header(&main) || is_build_file(&main) {
        return may_be_needed(path, size);
    }
    // A Python program may import mpi4py through one of its own modules.
    main.stem_and_extension().1 == "py"
        && path.stem_and_extension().1 == "py"
        && may_be_needed(path, size)
}

fn named_main(spec: &JobSpec) -> Option<FilePath> {
    file_name(spec.main.as_deref()?).ok()
}

/// Hidden folders hold caches and environments, which may well have more files than a job may.
fn may_be_needed(path: &FilePath, size: u64) -> bool {
    let is_foreign = |name: &str| name.starts_with('.') || name == "site-packages";
    size <= MAX_COPIED_BYTES
        && !path.parent().split('/').any(is_foreign)
        && !archive::is_junk(path.as_str())
}

/// Does for a job that works in `folder` what [`super::prepare`] does for one that works on a copy.
/// The job has either an `uploaded` script, or `copies` of the folder's files.
pub fn prepare_in_place(
    folder: String,
    uploaded: Vec<Input>,
    copies: Vec<Input>,
    mut environment_files: Vec<Input>,
    scratch: &Path,
    limits: Limits,
) -> Result<Prepared> {
    if uploaded.len() > 1 {
        return refuse(format!(
            "A job that works in place takes its files from {folder}, and only a script can be sent \
             with it. Put these in that folder first: {}.",
            listed(uploaded.iter().map(|input| &input.path))
        ));
    }

    let first = uploaded.first().map(|script| script.path.clone());
    let mut inputs = if uploaded.is_empty() {
        copies
    } else {
        uploaded
    };
    inputs.sort_by(|left, right| left.path.cmp(&right.path));
    check_names(&inputs, limits)?;

    let originals: BTreeMap<_, _> = inputs
        .iter()
        .map(|input| (input.path.clone(), input.content.clone()))
        .collect();
    let mut notes = Vec::new();
    repair::repair_all(&mut inputs, None, scratch, &mut notes)?;
    headers::copy_to_included_names(&mut inputs, &mut notes)?;

    let is_own =
        |input: &&Input| first.is_some() || originals.get(&input.path) != Some(&input.content);
    let own_files = inputs
        .iter()
        .filter(is_own)
        .map(|input| input.path.clone())
        .collect();
    environment_files.sort_by(|left, right| left.path.cmp(&right.path));
    Ok(Prepared {
        inputs,
        first,
        notes,
        place: Some(Place {
            folder,
            own_files,
            environment_files,
        }),
    })
}
