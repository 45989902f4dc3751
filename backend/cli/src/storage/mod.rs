//! `skep storage`, which shows what a user stores on the server, and `skep home`.

pub(crate) mod home;
mod upload;

use std::io;

use skep_client::Client;
use skep_model::words::bytes;
use skep_model::{UserName, parse_duration};
use skep_protocol::rest::{FreeStorage, Storage, StoredJob};

use crate::output::{Clock, Facts, Table, print, print_json};

const MAX_JOBS_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// Another user's (for admins).
    #[arg(long, value_name = "USER")]
    user: Option<UserName>,
    /// Print JSON, as the API gives it.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Delete your old jobs, with their logs and files.
    Free {
        /// How long ago they must have ended, such as 30d.
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        older_than: u32,
    },
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    match options.command {
        None => {
            let storage = client.storage(options.user.as_ref()).await?;
            if options.json {
                print_json(&storage)?;
            } else {
                print_storage(&storage)?;
            }
        }
        Some(Command::Free { older_than }) => {
            let request = FreeStorage {
                older_than_s: older_than,
            };
            let freed = client.free_storage(&request).await?;
            if options.json {
                print_json(&freed)?;
            } else {
                eprintln!("{freed}");
            }
        }
    }
    Ok(())
}

fn print_storage(storage: &Storage) -> io::Result<()> {
    print(storage_facts(storage))?;
    if storage.largest_jobs.is_empty() {
        return Ok(());
    }

    print("")?;
    print(largest_jobs_table(&storage.largest_jobs, &Clock::system()))?;
    eprintln!(
        "To free space, use \"skep delete JOB\", \"skep storage free --older-than 30d\" \
         or \"skep home delete\"."
    );
    Ok(())
}

fn storage_facts(storage: &Storage) -> Facts {
    let used = bytes(storage.used_bytes);
    let quota = bytes(storage.quota_bytes);
    let mut facts = Facts::new();
    facts.add("Used", format!("{used} of {quota}"));
    facts.add("Home folder", bytes(storage.home_bytes));
    facts.add(
        "Jobs' files",
        bytes(
            storage
                .job_file_bytes
                .saturating_sub(storage.environment_bytes),
        ),
    );
    if storage.environment_bytes > 0 {
        facts.add("Environments", bytes(storage.environment_bytes));
    }
    facts.add("Logs and records", bytes(storage.log_bytes));
    facts
}

fn largest_jobs_table(jobs: &[StoredJob], clock: &Clock) -> Table<4> {
    let mut table = Table::titled(["JOB", "SIZE", "ENDED", "NAME"]);
    for job in jobs.iter().take(MAX_JOBS_SHOWN) {
        table.add([
            job.id.to_string(),
            bytes(job.bytes),
            clock.format_or(job.finished_at, "not yet"),
            job.name.clone(),
        ]);
    }
    table
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{clock, parse};

    #[test]
    fn what_a_user_stores() {
        let storage: Storage = parse(json!({
            "user": "ada", "used_bytes": 3_500_000, "quota_bytes": 1_073_741_824,
            "home_bytes": 1_000_000, "job_file_bytes": 2_000_000, "log_bytes": 500_000,
            "largest_jobs": [{"id": 8, "name": "heat flow", "bytes": 2_000_000}],
        }));
        let jobs = largest_jobs_table(&storage.largest_jobs, &clock());
        insta::assert_snapshot!(format!("{}\n\n{jobs}", storage_facts(&storage)));
    }
}
