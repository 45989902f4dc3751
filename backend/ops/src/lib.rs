//! Commands that are run on the machine itself, and need no login.

mod admin;
mod service;
pub mod simulate;
mod swf;
pub mod tls;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use skep_worker::doctor::{Verdict, examine_machine};

pub use admin::{Admin, admin};
pub use service::join_as_service;

/// The data folder of `role`, which is `server` or `worker`, unless one is `given`.
pub fn data_folder(given: Option<PathBuf>, role: &str) -> anyhow::Result<PathBuf> {
    let shared = std::env::var_os("XDG_DATA_HOME")
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from);
    let default = || {
        Some(
            shared
                .or_else(|| Some(std::env::home_dir()?.join(".local/share")))?
                .join("skep")
                .join(role),
        )
    };
    given
        .or_else(default)
        .context("There is no home folder. Say where to keep data with --data.")
}

pub async fn doctor(options: &skep_worker::Options) -> anyhow::Result<()> {
    // /tmp is often mounted so that no program in it can run.
    let scratch = tempfile::Builder::new()
        .prefix("skep-doctor-")
        .tempdir_in("/var/tmp")
        .or_else(|_| tempfile::tempdir())?;
    let checks = examine_machine(scratch.path(), options).await?;
    for check in &checks {
        let mark = match check.verdict {
            Verdict::Good => "ok",
            Verdict::Lacking => "warning",
            Verdict::Broken => "FAULT",
        };
        println!("{mark:<8} {:<17} {}", check.subject, check.text);
    }
    ensure!(
        checks.iter().all(|check| check.verdict != Verdict::Broken),
        "This machine cannot run jobs until the fault above is mended."
    );
    println!("\nThis machine can run jobs.");
    Ok(())
}
