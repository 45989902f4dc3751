//! Commands that are run on the machine itself, and need no login.

pub mod simulate;
mod swf;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use skep_worker::doctor::{Verdict, examine_machine};

/// The data folder of `role`, which is `server` or `worker`, unless one is `given`.
pub fn data_folder(given: Option<PathBuf>, role: &str) -> anyhow::Result<PathBuf> {
    let shared = std::env::var_os("XDG_DATA_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let default = || Some(shared.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("skep").join(role));
    given.or_else(default).context("There is no home folder. Say where to keep data with --data.")
}

#[derive(clap::Subcommand)]
pub enum Admin {
    /// Print a new API token for an admin, making the first admin if there is none
    Token {
        /// The server's data folder [default: ~/.local/share/skep/server]
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
    },
    /// Make a user an enabled, local admin with a new password, which is asked for or read from standard input
    Recover {
        /// The user, who is made if need be
        name: skep_model::UserName,
        /// The server's data folder [default: ~/.local/share/skep/server]
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
    },
}

pub async fn admin(command: Admin) -> anyhow::Result<()> {
    let (Admin::Token { data } | Admin::Recover { data, .. }) = &command;
    let data = data_folder(data.clone(), "server")?;
    let is_new = !data.join("skep.db").exists();
    if let Admin::Recover { name, .. } = command {
        ensure!(!is_new, "{} holds no cluster. Say where it is with --data.", data.display());
        let is_new_user = skep_engine::recover_admin(&data, name.clone(), skep_cli::new_password()?)
            .await
            .map_err(anyhow::Error::from_boxed)?;
        let news = if is_new_user {
            "There was no such user, so one was made."
        } else {
            "Their logins and tokens have ended."
        };
        eprintln!("{name} is an admin, and can log in with that password. {news}");
        return Ok(());
    }
    let token = skep_engine::admin_token(&data)
        .await
        .map_err(anyhow::Error::from_boxed)
        .with_context(|| format!("Cannot use {}", data.display()))?;
    if is_new {
        eprintln!("skep: {} held no cluster, so a new one was made there.", data.display());
    }
    println!("{token}");
    Ok(())
}

pub async fn doctor(mpis: &[PathBuf]) -> anyhow::Result<()> {
    // /tmp is often mounted so that no program in it can run.
    let scratch =
        tempfile::Builder::new().prefix("skep-doctor-").tempdir_in("/var/tmp").or_else(|_| tempfile::tempdir())?;
    let checks = examine_machine(scratch.path(), mpis).await?;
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
