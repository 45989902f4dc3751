//! Decides which local files go with a job, and what they are called there.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use skep_client::LocalFile;
use skep_model::JobSpec;

use crate::transfer::local_files::{self, base_name, name_in_job};

const MAX_NAME_CHARS: usize = 100;

/// Lists the files that the paths and `--stdin` name, and fills in what they imply for the spec.
pub(crate) fn gather_files(
    paths: &[PathBuf],
    spec: &mut JobSpec,
) -> anyhow::Result<Vec<LocalFile>> {
    let mut files = Vec::new();
    for (position, path) in paths.iter().enumerate() {
        if position == 0 && is_project(path, &paths[1..]) {
            files = local_files::list(path, "")?;
            if spec.name.is_none() {
                spec.name = project_name(path);
            }
        } else if path.is_dir() && path.canonicalize()? == std::env::current_dir()? {
            files.extend(local_files::list(path, "")?);
        } else {
            files.extend(local_files::list(path, name_in_job(path)?.as_str())?);
        }
    }

    // An empty `main` makes the server look for the main file, instead of taking the first.
    if paths.first().is_some_and(|first| first.is_dir()) {
        spec.main.get_or_insert_default();
    }
    match spec.stdin.take() {
        Some(stdin) if stdin == "-" => spec.interactive = Some(true),
        Some(stdin) => spec.stdin = Some(add_stdin(Path::new(&stdin), spec, &mut files)?),
        None => {}
    }

    remove_repeats(&mut files);
    Ok(files)
}

/// Whether the first path is a project, whose contents become the top of the job. A folder that is
/// named together with its siblings is only one part of a project.
fn is_project(first: &Path, others: &[PathBuf]) -> bool {
    let is_sibling = |other: &PathBuf| other.is_dir() && other.parent() == first.parent();
    first.is_dir() && !others.iter().any(is_sibling)
}

fn project_name(folder: &Path) -> Option<String> {
    let name = base_name(folder).ok()?;
    Some(name.as_str().chars().take(MAX_NAME_CHARS).collect())
}

/// Adds the file for standard input, and returns its name within the job. If this machine has no
/// such file, it may be one that the job gets in another way.
fn add_stdin(stdin: &Path, spec: &JobSpec, files: &mut Vec<LocalFile>) -> anyhow::Result<String> {
    let real_path = stdin.canonicalize().ok();
    let already_listed = files.iter().find(|file| {
        file.path.file_name() == stdin.file_name() && file.path.canonicalize().ok() == real_path
    });
    let name = match already_listed {
        Some(file) => file.name.clone(),
        None => name_in_job(stdin)?,
    };

    let has_other_files = spec.folder.is_some()
        || spec.template.is_some()
        || spec.depends_on.is_some()
        || !files.is_empty();
    if stdin.exists() || !has_other_files {
        files.extend(local_files::list(stdin, name.as_str())?);
    }
    Ok(name.to_string())
}

/// Keeps one copy of a file that was named twice, as by `main.c *.c`.
fn remove_repeats(files: &mut Vec<LocalFile>) {
    let mut paths_by_name = HashMap::new();
    files.retain(|file| {
        let earlier = paths_by_name.insert(file.name.clone(), file.path.clone());
        earlier.is_none_or(|earlier| earlier.canonicalize().ok() != file.path.canonicalize().ok())
    });
}
