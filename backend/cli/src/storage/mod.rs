//! `skep storage`: what a user stores on the server.

use std::io::{self, Write};

use skep_client::Client;
use skep_model::words::bytes;
use skep_model::{UserName, parse_duration};
use skep_protocol::rest::{FreeStorage, Storage};

use crate::listing::{local, print_facts, print_json, print_titled};

const JOBS_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    /// Another user's (for admins)
    #[arg(long, value_name = "USER")]
    user: Option<UserName>,
    /// Print JSON, as the API gives it
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Delete your old jobs, with their logs and files
    Free {
        /// How long ago they must have ended, such as 30d
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        older_than: u32,
    },
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    match options.action {
        None => {
            let storage = client.storage(options.user.as_ref()).await?;
            if options.json {
                print_json(&storage)?
            } else {
                print(&storage)?
            }
        }
        Some(Action::Free { older_than }) => {
            let freed = client
                .free_storage(&FreeStorage {
                    older_than_s: older_than,
                })
                .await?;
            if options.json {
                print_json(&freed)?
            } else {
                eprintln!("{freed}")
            }
        }
    }
    Ok(())
}

fn print(storage: &Storage) -> io::Result<()> {
    print_facts([
        (
            "Used",
            format!(
                "{} of {}",
                bytes(storage.used_bytes),
                bytes(storage.quota_bytes)
            ),
        ),
        ("Home folder", bytes(storage.home_bytes)),
        ("Jobs' files", bytes(storage.job_file_bytes)),
        ("Logs and records", bytes(storage.log_bytes)),
    ])?;
    if storage.largest_jobs.is_empty() {
        return Ok(());
    }

    writeln!(io::stdout())?;
    let rows = storage.largest_jobs.iter().take(JOBS_SHOWN).map(|job| {
        let ended = job.finished_at.map_or("not yet".into(), local);
        [
            job.id.to_string(),
            bytes(job.bytes),
            ended,
            job.name.clone(),
        ]
    });
    print_titled(["JOB", "SIZE", "ENDED", "NAME"], rows)?;
    eprintln!(
        "To free space, use \"skep delete JOB\", \"skep storage free --older-than 30d\" or \"skep home delete\"."
    );
    Ok(())
}
