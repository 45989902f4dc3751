//! The commands that are run on the machine itself, and need no login.

mod admin;
mod doctor;
mod service;
pub mod simulate;
mod single_sign_on;
pub mod tls;

use std::path::PathBuf;

use anyhow::Context;

pub use admin::{Admin, admin};
pub use doctor::doctor;
pub use service::join_as_service;

/// Returns the folder that is `given`, or else the default data folder of `role`, which is `server`
/// or `worker`.
pub fn data_folder(given: Option<PathBuf>, role: &str) -> anyhow::Result<PathBuf> {
    if let Some(folder) = given {
        return Ok(folder);
    }
    let data_home = match std::env::var_os("XDG_DATA_HOME") {
        Some(folder) if !folder.is_empty() => PathBuf::from(folder),
        _ => std::env::home_dir()
            .context("There is no home folder. Say where to keep data with --data.")?
            .join(".local/share"),
    };
    Ok(data_home.join("skep").join(role))
}
