//! Turns the files that are named in a shell, or in a job that works in place, into a spec that
//! works in place too.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use skep_client::LocalFile;
use skep_model::JobSpec;

use crate::sandbox;
use crate::transfer::local_files::{self, base_name};

const TAKE_A_COPY: &str = "To run on a copy instead, add --in-place=false.";

/// Returns whether the job is to work in a folder that this command sees. A template's files can
/// only be added to a copy.
pub(super) fn is_meant(spec: &JobSpec) -> bool {
    sandbox::home().is_some()
        && spec.in_place != Some(false)
        && spec.folder.is_none()
        && spec.template.is_none()
}

/// Fills in the spec's folder and main file. Returns what must be sent all the same, which is at
/// most a script from elsewhere.
pub(super) fn name_files(paths: &[PathBuf], spec: &mut JobSpec) -> anyhow::Result<Vec<LocalFile>> {
    let project = match paths {
        [only] if only.is_dir() => only.as_path(),
        _ => Path::new("."),
    };
    let folder = sandbox::in_place_folder(project)?;

    let mut uploads = Vec::new();
    for (position, path) in paths.iter().enumerate() {
        let is_main = position == 0 && spec.main.is_none() && !path.is_dir();
        match name_within(&folder, path)? {
            Some(name) if is_main => spec.main = Some(name),
            Some(_) => {}
            None if is_main && is_script(path) => {
                let name = base_name(path)?;
                uploads = local_files::list(path, name.as_str())?;
                spec.main = Some(name.to_string());
            }
            None => bail!(
                "{} is not in {folder}, where the job would work. {TAKE_A_COPY}",
                path.display()
            ),
        }
    }

    match spec.stdin.take() {
        Some(stdin) if stdin == "-" => spec.interactive = Some(true),
        // A job that this one waits for may yet write the file.
        Some(stdin) if !Path::new(&stdin).exists() => spec.stdin = Some(stdin),
        Some(stdin) => {
            spec.stdin = name_within(&folder, Path::new(&stdin))?;
            ensure!(
                spec.stdin.is_some(),
                "{stdin} is not in {folder}, where the job would work. {TAKE_A_COPY}"
            );
        }
        None => {}
    }
    spec.in_place = Some(true);
    spec.folder = Some(folder);
    Ok(uploads)
}

/// Returns the path of an existing file as seen from `folder`, or `None` if it is not beneath that.
fn name_within(folder: &str, path: &Path) -> anyhow::Result<Option<String>> {
    let real = path
        .canonicalize()
        .with_context(|| format!("Cannot read {}", path.display()))?;
    Ok(real
        .strip_prefix(folder)
        .ok()
        .map(|name| name.to_string_lossy().into()))
}

fn is_script(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(8).read_to_end(&mut start));
    read.is_ok()
        && ["#!", "#SBATCH", "#PBS"]
            .iter()
            .any(|mark| start.starts_with(mark.as_bytes()))
}
