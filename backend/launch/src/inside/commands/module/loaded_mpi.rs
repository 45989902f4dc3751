//! Finds the MPI that a script has loaded as a module, since its programs need its own launcher.

use std::fs;
use std::path::Path;

use anyhow::Context;

use crate::image::BIN;
use crate::mpi::{Installation, settings};
use crate::setup::runtime::Runtime;

/// Returns the MPI that a module has put on the path, if one has. It is an error if the worker does
/// not know that MPI, because another's launcher would start each rank as a job of its own.
pub(crate) fn loaded_mpi(runtime: &Runtime) -> anyhow::Result<Option<&Installation>> {
    if std::env::var_os("LOADEDMODULES").is_none_or(|modules| modules.is_empty()) {
        return Ok(None);
    }

    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut added_folders = std::env::split_paths(&path)
        .take_while(|folder| folder != Path::new(settings::COMMANDS))
        .filter(|folder| folder != Path::new(BIN));
    let Some(folder) = added_folders.find(|folder| folder.join("mpirun").is_file()) else {
        return Ok(None);
    };

    let launcher = fs::canonicalize(folder.join("mpirun"))?;
    let has_launcher = |mpi: &&Installation| {
        fs::canonicalize(mpi.command("mpirun")).is_ok_and(|own| own == launcher)
    };
    let prefix = folder.parent().unwrap_or(&folder).display();
    let known = runtime.mpis.iter().find(has_launcher).with_context(|| {
        format!(
            "a module has loaded the MPI in {prefix}, which Skep has not been told of. Load another, \
             or ask your admin to start the workers with --mpi {prefix}"
        )
    })?;
    Ok(Some(known))
}
