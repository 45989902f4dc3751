//! What a command finds out about the shell or the job in which it runs, if it runs in one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use skep_model::home::GROUPS_IN_SANDBOX;
use skep_model::{JobId, OWN_VARIABLES_FILE};

/// Returns the home folder, within a shell or a job that works in place.
pub(crate) fn home() -> Option<PathBuf> {
    let home = std::env::var_os("SKEP_HOME")?;
    (!home.is_empty()).then(|| home.into())
}

/// Returns the job in which this command runs.
pub(crate) fn job_id() -> Option<JobId> {
    std::env::var("SKEP_JOB_ID").ok()?.parse().ok()
}

/// Returns the variables that Skep has given this sandbox, or `None` outside of one.
pub(crate) fn own_variables() -> Option<BTreeMap<String, String>> {
    serde_json::from_slice(&std::fs::read(OWN_VARIABLES_FILE).ok()?).ok()
}

/// Returns whether a job can work in place in this folder, whose path must be free of links.
pub(crate) fn is_shared_with_jobs(folder: &Path) -> bool {
    let is_in_group = folder
        .parent()
        .is_some_and(|parent| parent.starts_with(GROUPS_IN_SANDBOX));
    is_in_group || home().is_some_and(|home| folder.starts_with(home))
}

/// Returns the `folder` of a spec that is to work in place in this local folder.
pub(crate) fn in_place_folder(folder: &Path) -> anyhow::Result<String> {
    let real = folder.canonicalize().with_context(|| {
        format!(
            "The folder {} cannot be found, and may have been deleted",
            folder.display()
        )
    })?;
    ensure!(
        is_shared_with_jobs(&real),
        "No other job can see {}. Submit from your home folder or a group's folder, or send a \
         copy with \"skep submit --in-place=false\".",
        real.display()
    );

    let text = real
        .to_str()
        .with_context(|| format!("The name {} is not UTF-8. Rename it.", real.display()))?;
    Ok(text.to_owned())
}
