//! Completes the plan of a job that works in place.

use std::collections::{BTreeMap, BTreeSet};

use skep_model::{FilePath, InPlace, JobSpec, Launch, Plan};

use crate::builds::build_files::is_build_file;
use crate::error::{Result, refuse};
use crate::files::in_place::Place;
use crate::project::source::{Source, is_source_or_header};
use crate::project::{Kind, Project};
use crate::{Input, Prepared, batch};

/// Returns the main script, if it runs from a copy in the job's own folder.
pub(super) fn own_script<'a>(
    prepared: &Prepared,
    main: Option<&'a Input>,
    kind: Option<Kind>,
) -> Result<Option<&'a FilePath>> {
    let (Some(place), Some(main)) = (&prepared.place, main) else {
        return Ok(None);
    };
    if kind == Some(Kind::Script) {
        // As with sbatch, a batch script runs as it was when it was submitted.
        let is_batch_script = batch::dialect(&main.text()?).is_some();
        return Ok((is_batch_script || place.own_files.contains(&main.path)).then_some(&main.path));
    }
    if prepared.first.is_some() {
        return refuse(format!(
            "A job that works in place takes its files from {}, and only a script can be sent with \
             it. Put \"{}\" in that folder, and name it as the main file.",
            place.folder, main.path
        ));
    }
    Ok(None)
}

pub(super) fn complete(plan: &mut Plan, place: &Place) {
    // A command looks for what the build has made in its working folder, so that is where it is built.
    let builds_on_copy = plan.build.is_some() && !matches!(plan.launch, Launch::Shell(_));
    let folder = format!("{}/{}", place.folder, plan.root);
    plan.in_place = Some(InPlace {
        folder: folder.trim_end_matches('/').to_owned(),
        builds_on_copy,
    });
    // The job sees what earlier jobs wrote without inheriting it.
    plan.starts_fresh = true;
}

/// Returns the files that the job is given, or `None` if it gets all that it was planned from.
pub(super) fn kept_files(
    spec: &JobSpec,
    plan: &Plan,
    project: &Project,
    inputs: &[Input],
    kind: Option<Kind>,
    own_script: Option<&FilePath>,
) -> Result<Option<BTreeSet<FilePath>>> {
    let Some(in_place) = &plan.in_place else {
        return Ok(None);
    };
    if !in_place.builds_on_copy {
        return Ok(Some(own_script.into_iter().cloned().collect()));
    }

    // A makefile or a user's own command may read any file, but the compiler alone reads only code.
    // The folder's data and earlier results would fill the quota with each run.
    let paths = inputs.iter().map(|input| &input.path);
    if kind != Some(Kind::Source) || spec.build.is_some() || paths.clone().any(is_build_file) {
        return Ok(None);
    }
    let included = included_names(project, inputs)?;
    let is_code = |path: &&FilePath| {
        is_source_or_header(path) || is_compiled_code(path) || included.contains(path.file_name())
    };
    Ok(Some(paths.filter(is_code).cloned().collect()))
}

/// Returns the names of the files that the code includes, directly or through a file of any kind.
fn included_names(project: &Project, inputs: &[Input]) -> Result<BTreeSet<String>> {
    let mut unread: BTreeMap<&str, Vec<&Input>> = BTreeMap::new();
    for input in inputs
        .iter()
        .filter(|input| !is_source_or_header(&input.path))
    {
        unread
            .entry(input.path.file_name())
            .or_default()
            .push(input);
    }

    let mut pending: Vec<String> = project
        .sources()?
        .iter()
        .flat_map(|source| source.includes.clone())
        .collect();
    let mut names = BTreeSet::new();
    while let Some(path) = pending.pop() {
        let name = path.rsplit('/').next().unwrap_or_default();
        for input in unread.remove(name).unwrap_or_default() {
            pending.extend(Source::read(input)?.includes);
        }
        names.insert(name.to_owned());
    }
    Ok(names)
}

fn is_compiled_code(path: &FilePath) -> bool {
    matches!(path.stem_and_extension().1, "a" | "mod" | "o" | "so")
        || path.file_name().contains(".so.")
}
