//! The command that lets other users look at a job.

use std::process::ExitCode;

use skep_client::Client;
use skep_model::{JobId, Name, Share, ShareKind, UserName};

use crate::output::{Table, print, print_json};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("with").multiple(true)))]
pub struct Options {
    job: JobId,
    /// The users who may look at the job.
    #[arg(
        long = "user",
        value_name = "USERS",
        value_delimiter = ',',
        group = "with"
    )]
    users: Vec<UserName>,
    /// The groups whose members may look at the job.
    #[arg(
        long = "group",
        value_name = "GROUPS",
        value_delimiter = ',',
        group = "with"
    )]
    groups: Vec<Name>,
    /// Stop sharing the job with them.
    #[arg(long, requires = "with")]
    remove: bool,
    /// Print JSON, as the API gives it.
    #[arg(long)]
    json: bool,
}

/// Tries every name, even after the server has refused one, and then lists the job's shares.
pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<ExitCode> {
    let job = options.job;
    let users = options.users.iter().map(|name| Share {
        kind: ShareKind::User,
        name: name.to_string(),
    });
    let groups = options.groups.iter().map(|name| Share {
        kind: ShareKind::Group,
        name: name.to_string(),
    });

    let mut code = ExitCode::SUCCESS;
    for share in users.chain(groups) {
        let result = if options.remove {
            client.unshare(job, &share).await
        } else {
            client.share(job, &share).await
        };
        if let Err(error) = result {
            eprintln!("skep: {error}");
            code = ExitCode::FAILURE;
        }
    }
    if code == ExitCode::SUCCESS {
        print_shares(client, job, options.json).await?;
    }
    Ok(code)
}

async fn print_shares(client: &Client, job: JobId, as_json: bool) -> anyhow::Result<()> {
    let shares = client.shares(job).await?;
    if as_json {
        print_json(&shares)?;
    } else if shares.items.is_empty() {
        eprintln!("Job {job} is shared with nobody.");
    } else {
        let mut table = Table::titled(["SHARED WITH", "NAME"]);
        for share in shares.items {
            table.add([share.kind.to_string(), share.name]);
        }
        print(table)?;
    }
    Ok(())
}
