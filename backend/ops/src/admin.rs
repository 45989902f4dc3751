//! `skep admin`. Its commands need no more authority than access to the server's data folder.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use skep_engine::Settings;
use skep_model::words::count;
use skep_model::{UserName, parse_duration};
use skep_protocol::worker::with_pin;
use skep_store::Backup;

#[derive(clap::Args)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
    /// The server's data folder [default: ~/.local/share/skep/server].
    #[arg(long, value_name = "DIR", global = true)]
    pub data: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a new API token for an admin, making the first admin if there is none.
    Token,
    /// Print a new join token.
    JoinToken {
        /// How many machines may join with it.
        #[arg(long, value_name = "N", default_value_t = 1)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        uses: u32,
        /// How long it works.
        #[arg(long, value_name = "TIME", default_value = "1d", value_parser = parse_duration)]
        expires: u32,
    },
    /// Make a user an enabled, local admin with a new password, which is asked for or read from
    /// standard input.
    Recover {
        /// The user, who is made if need be.
        name: UserName,
    },
    /// Save users, jobs, logs and files in one file, also while the server runs.
    Backup {
        /// A new file, such as skep.tar.gz, or - for standard output.
        file: PathBuf,
    },
    /// Verify the database, every stored file and every log, also while the server runs.
    Check,
    /// Try the settings of single sign-on against the provider.
    CheckSso {
        /// The server's file of settings.
        #[arg(long, value_name = "FILE", default_value = "/etc/skep/skep.toml")]
        config: PathBuf,
    },
    /// Unpack a backup into a data folder that holds no cluster.
    Restore {
        /// The backup, or - for standard input.
        file: PathBuf,
    },
}

impl Admin {
    pub fn config_file(&self) -> Option<&Path> {
        match &self.command {
            Command::CheckSso { config } => Some(config),
            _ => None,
        }
    }
}

pub async fn admin(Admin { command, data }: Admin, settings: &Settings) -> anyhow::Result<()> {
    let data = &crate::data_folder(data, "server")?;
    let database = data.join(skep_store::DATABASE);
    let has_cluster = database.try_exists().with_context(|| cannot_use(data))?;
    let needs_no_cluster = matches!(
        command,
        Command::Token | Command::Restore { .. } | Command::CheckSso { .. }
    );
    ensure!(
        has_cluster || needs_no_cluster,
        "{} holds no cluster. Say where it is with --data.",
        data.display()
    );

    match command {
        Command::Token => print_admin_token(data, has_cluster).await,
        Command::JoinToken { uses, expires } => print_join_token(data, uses, expires).await,
        Command::Recover { name } => recover(data, name).await,
        Command::Backup { file } => back_up(data, &file).await,
        Command::Check => check(data).await,
        Command::CheckSso { .. } => crate::single_sign_on::check(settings).await,
        Command::Restore { file } => restore(data, &file).await,
    }
}

fn cannot_use(data: &Path) -> String {
    format!("Cannot use {}", data.display())
}

async fn print_admin_token(data: &Path, had_cluster: bool) -> anyhow::Result<()> {
    let token = skep_engine::admin_token(data)
        .await
        .map_err(anyhow::Error::from_boxed)
        .with_context(|| cannot_use(data))?;
    if !had_cluster {
        eprintln!(
            "skep: {} held no cluster, so a new one was made there.",
            data.display()
        );
    }
    println!("{token}");
    Ok(())
}

async fn print_join_token(data: &Path, uses: u32, expires_in_s: u32) -> anyhow::Result<()> {
    let secret = skep_engine::join_token(data, uses, expires_in_s)
        .await
        .map_err(anyhow::Error::from_boxed)
        .with_context(|| cannot_use(data))?;
    let pin = crate::tls::pin_in_use(data)?;
    println!("{}", with_pin(&secret, pin.as_ref()));
    Ok(())
}

async fn recover(data: &Path, name: UserName) -> anyhow::Result<()> {
    let password = skep_cli::new_password()?;
    let is_new_user = skep_engine::recover_admin(data, name.clone(), password)
        .await
        .map_err(anyhow::Error::from_boxed)?;
    let remark = if is_new_user {
        "There was no such user, so one was made."
    } else {
        "Their logins and tokens have ended."
    };
    eprintln!("{name} is an admin, and can log in with that password. {remark}");
    Ok(())
}

async fn check(data: &Path) -> anyhow::Result<()> {
    let report = skep_store::check(data)
        .await
        .with_context(|| cannot_use(data))?;
    for warning in &report.warnings {
        eprintln!("{warning}");
    }
    if report.unused_contents > 0 {
        println!(
            "Nothing refers to {} in blobs/, of {} in all.",
            count(report.unused_contents, "file"),
            ByteSize(report.unused_bytes)
        );
    }
    report_faults(&report.faults, &data.display().to_string())?;

    let files = count(report.contents, "stored file");
    println!("The database, the logs, the home folders and {files} are sound.");
    Ok(())
}

async fn back_up(data: &Path, file: &Path) -> anyhow::Result<()> {
    let result = if file == Path::new("-") {
        back_up_to_stdout(data).await
    } else {
        back_up_to_file(data, file).await
    };
    let backup = result
        .with_context(|| format!("Cannot back up {} to {}", data.display(), file.display()))?;

    let jobs = count(backup.jobs as u64, "job");
    eprintln!("Backed up {}, with {jobs}.", data.display());
    for warning in &backup.warnings {
        eprintln!("{warning}");
    }
    report_faults(
        &backup.faults,
        "The backup was made, but like the data folder it",
    )
}

async fn back_up_to_stdout(data: &Path) -> anyhow::Result<Backup> {
    ensure!(!io::stdout().is_terminal(), "that is a terminal");
    Ok(skep_store::back_up(data, BufWriter::new(io::stdout())).await?)
}

async fn back_up_to_file(data: &Path, file: &Path) -> anyhow::Result<Backup> {
    ensure!(!file.exists(), "that exists already");

    // Only its owner can read a temporary file, and it gets its name only once it is whole.
    let folder = std::path::absolute(file)?.with_file_name("");
    let partial = tempfile::NamedTempFile::new_in(folder)?;
    let backup = skep_store::back_up(data, BufWriter::new(partial.as_file())).await?;
    partial.as_file().sync_all()?;
    partial.persist_noclobber(file)?;
    Ok(backup)
}

async fn restore(data: &Path, file: &Path) -> anyhow::Result<()> {
    if let Ok(folder) = data.metadata() {
        ensure!(
            folder.uid() == rustix::process::geteuid().as_raw(),
            "{} is another user's, who could not read what you restore. \
             Run this as that user, as with sudo -u skep.",
            data.display()
        );
    }

    let result = if file == Path::new("-") {
        skep_store::restore(io::stdin(), data).await
    } else {
        let archive =
            File::open(file).with_context(|| format!("Cannot read {}", file.display()))?;
        skep_store::restore(archive, data).await
    };
    let backup = result.with_context(|| format!("Cannot restore into {}", data.display()))?;

    let jobs = count(backup.jobs as u64, "job");
    eprintln!(
        "Restored {}, with {jobs}. Start the server there.",
        data.display()
    );
    report_faults(&backup.faults, "All else was restored, but the backup")
}

/// Prints each fault, and fails if there is any. `subject` says what they were found in.
fn report_faults(faults: &[String], subject: &str) -> anyhow::Result<()> {
    for fault in faults {
        eprintln!("{fault}");
    }
    ensure!(
        faults.is_empty(),
        "{subject} has {}. \
         A job's file is repaired when anybody submits a good copy of it, under any name.",
        count(faults.len() as u64, "fault")
    );
    Ok(())
}
