//! `skep admin`: what takes no more authority than access to the server's data folder.

use std::fs::File;
use std::io::{BufWriter, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use skep_model::words::count;
use skep_model::{UserName, parse_duration};
use skep_protocol::worker::with_pin;

#[derive(clap::Args)]
pub struct Admin {
    #[command(subcommand)]
    action: Action,
    /// The server's data folder [default: ~/.local/share/skep/server]
    #[arg(long, value_name = "DIR", global = true)]
    pub data: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new API token for an admin, making the first admin if there is none
    Token,
    /// Print a new join token
    JoinToken {
        /// How many machines may join with it
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
        uses: u32,
        /// How long it works
        #[arg(long, value_name = "TIME", default_value = "1d", value_parser = parse_duration)]
        expires: u32,
    },
    /// Make a user an enabled, local admin with a new password, which is asked for or read from standard input
    Recover {
        /// The user, who is made if need be
        name: UserName,
    },
    /// Save users, jobs, logs and files in one file, also while the server runs
    Backup {
        /// A new file, such as skep.tar.gz, or - for standard output
        file: PathBuf,
    },
    /// Verify the database, every stored file and every log, also while the server runs
    Check,
    /// Unpack a backup into a data folder that holds no cluster
    Restore {
        /// The backup, or - for standard input
        file: PathBuf,
    },
}

pub async fn admin(Admin { action, data }: Admin) -> anyhow::Result<()> {
    let data = &crate::data_folder(data, "server")?;
    let is_new = !data
        .join(skep_store::DATABASE)
        .try_exists()
        .with_context(|| unusable(data))?;
    let may_be_new = matches!(action, Action::Token | Action::Restore { .. });
    ensure!(
        !is_new || may_be_new,
        "{} holds no cluster. Say where it is with --data.",
        data.display()
    );
    let checked = |result: Result<String, _>| {
        result
            .map_err(anyhow::Error::from_boxed)
            .with_context(|| unusable(data))
    };
    match action {
        Action::Token => {
            let token = checked(skep_engine::admin_token(data).await)?;
            if is_new {
                eprintln!(
                    "skep: {} held no cluster, so a new one was made there.",
                    data.display()
                );
            }
            println!("{token}");
        }
        Action::JoinToken { uses, expires } => {
            let secret = checked(skep_engine::join_token(data, uses, expires).await)?;
            println!(
                "{}",
                with_pin(&secret, crate::tls::pin_in_use(data)?.as_ref())
            );
        }
        Action::Recover { name } => recover(data, name).await?,
        Action::Backup { file } => back_up(data, &file).await?,
        Action::Check => check(data).await?,
        Action::Restore { file } => restore(data, &file).await?,
    }
    Ok(())
}

fn unusable(data: &Path) -> String {
    format!("Cannot use {}", data.display())
}

async fn recover(data: &Path, name: UserName) -> anyhow::Result<()> {
    let recovered = skep_engine::recover_admin(data, name.clone(), skep_cli::new_password()?).await;
    let news = match recovered.map_err(anyhow::Error::from_boxed)? {
        true => "There was no such user, so one was made.",
        false => "Their logins and tokens have ended.",
    };
    eprintln!("{name} is an admin, and can log in with that password. {news}");
    Ok(())
}

/// Prints each fault, and fails if there is any. `context` says what they were found in.
fn report_faults(faults: &[String], context: &str) -> anyhow::Result<()> {
    for fault in faults {
        eprintln!("{fault}");
    }
    ensure!(
        faults.is_empty(),
        "{context} has {}. A file is repaired when anybody uploads a good copy of it, under any name.",
        count(faults.len() as u64, "fault")
    );
    Ok(())
}

async fn check(data: &Path) -> anyhow::Result<()> {
    let report = skep_store::check(data)
        .await
        .with_context(|| unusable(data))?;
    if report.unused_contents > 0 {
        println!(
            "Nothing refers to {} in blobs/, of {} in all.",
            count(report.unused_contents, "file"),
            bytesize::ByteSize(report.unused_bytes)
        );
    }
    report_faults(&report.faults, &data.display().to_string())?;
    println!(
        "The database, the logs and {} are sound.",
        count(report.contents, "stored file")
    );
    Ok(())
}

async fn back_up(data: &Path, file: &Path) -> anyhow::Result<()> {
    let save = async {
        if file == Path::new("-") {
            ensure!(!std::io::stdout().is_terminal(), "that is a terminal");
            return anyhow::Ok(skep_store::back_up(data, BufWriter::new(std::io::stdout())).await?);
        }
        ensure!(!file.exists(), "that exists already");
        // Only its owner can read it, and it gets its name only once it is whole.
        let folder = std::path::absolute(file)?.with_file_name("");
        let partial = tempfile::NamedTempFile::new_in(folder)?;
        let backup = skep_store::back_up(data, BufWriter::new(partial.as_file())).await?;
        partial.as_file().sync_all()?;
        partial.persist_noclobber(file)?;
        Ok(backup)
    };
    let backup = save
        .await
        .with_context(|| format!("Cannot back up {} to {}", data.display(), file.display()))?;
    eprintln!(
        "Backed up {}, with {}.",
        data.display(),
        count(backup.jobs as u64, "job")
    );
    report_faults(
        &backup.faults,
        "The backup was made, but like the data folder it",
    )
}

async fn restore(data: &Path, file: &Path) -> anyhow::Result<()> {
    let owner = data.metadata().map(|folder| folder.uid()).ok();
    ensure!(
        owner.is_none_or(|owner| owner == rustix::process::geteuid().as_raw()),
        "{} is another user's, who could not read what you restore. Run this as that user, as with sudo -u skep.",
        data.display()
    );
    let restored = match file == Path::new("-") {
        true => skep_store::restore(std::io::stdin(), data).await,
        false => {
            let backup =
                File::open(file).with_context(|| format!("Cannot read {}", file.display()))?;
            skep_store::restore(backup, data).await
        }
    };
    let backup = restored.with_context(|| format!("Cannot restore into {}", data.display()))?;
    eprintln!(
        "Restored {}, with {}. Start the server there.",
        data.display(),
        count(backup.jobs as u64, "job")
    );
    report_faults(&backup.faults, "All else was restored, but the backup")
}
