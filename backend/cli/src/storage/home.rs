//! `skep home`, which manages the files that a user keeps on the server.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use bytesize::ByteSize;
use jiff::tz::TimeZone;
use skep_client::Client;
use skep_model::home::{split_group, split_home};
use skep_model::words::count;
use skep_model::{FilePath, Invalid, JobId};
use skep_protocol::rest::{Added, HomeFile, List, Move, SaveResults, Unpack};

use super::upload::upload;
use crate::output::{Table, print, print_json};
use crate::transfer::download::{Download, save_all};
use crate::transfer::parse_remote_path;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List files, and say how full the home folder is.
    #[command(visible_alias = "ls")]
    List {
        /// Only this file or folder. Here and in the other commands, /groups/NAME is a group's
        /// folder.
        path: Option<String>,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Send files and folders, in place of any of the same names.
    #[command(visible_alias = "put")]
    Upload {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The folder to put them in.
        #[arg(long, value_name = "FOLDER", default_value = ".")]
        to: String,
    },
    /// Fetch files and folders.
    #[command(visible_alias = "get")]
    Download {
        #[arg(required = true)]
        paths: Vec<String>,
        /// The folder to put them in.
        #[arg(short, long, value_name = "DIR", default_value = ".")]
        output: PathBuf,
        /// Replace files that exist.
        #[arg(short, long)]
        force: bool,
    },
    /// Rename a file or a folder; with a slash after TO, move it into that folder.
    #[command(visible_alias = "mv")]
    Move {
        from: String,
        to: String,
        /// Replace files that exist.
        #[arg(short, long)]
        force: bool,
    },
    /// Delete files, and folders with all that is in them.
    #[command(visible_alias = "rm")]
    Delete {
        #[arg(required = true, value_parser = parse_kept_path)]
        paths: Vec<KeptPath>,
    },
    /// Unpack a .zip, .tar or .tar.gz that is in the home folder.
    Unpack {
        archive: String,
        /// The folder to unpack into [default: the archive's].
        #[arg(long, value_name = "FOLDER")]
        to: Option<String>,
        /// Replace files that exist.
        #[arg(short, long)]
        force: bool,
    },
    /// Copy a job's results to the home folder.
    Save {
        job: JobId,
        /// Files or folders of the job [default: all that its run wrote].
        paths: Vec<String>,
        /// The folder to put them in [default: job-JOB].
        #[arg(long, value_name = "FOLDER")]
        to: Option<String>,
        /// Replace files that exist.
        #[arg(short, long)]
        force: bool,
    },
}

/// A file or a folder, in the home folder or in a group's.
#[derive(Clone)]
pub struct KeptPath {
    group: Option<String>,
    path: FilePath,
}

fn parse_kept_path(typed: &str) -> Result<KeptPath, Invalid> {
    let (group, path) = split_group(typed);
    Ok(KeptPath {
        group: group.map(Into::into),
        path: parse_remote_path(path)?,
    })
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::List { path, json } => list(client, path, json).await?,
        Command::Upload { files, to } => report(upload(client, &files, to).await?),
        Command::Download {
            paths,
            output,
            force,
        } => download(client, paths, &output, force).await?,
        Command::Move { from, to, force } => {
            let request = Move {
                from,
                to,
                replace: force,
            };
            report(client.move_in_home(&request).await?);
        }
        Command::Delete { paths } => {
            for KeptPath { group, path } in paths {
                client.delete_from_home(group.as_deref(), &path).await?;
            }
        }
        Command::Unpack { archive, to, force } => {
            let request = Unpack {
                path: archive,
                to,
                replace: force,
            };
            report(client.unpack_in_home(&request).await?);
        }
        Command::Save {
            job,
            paths,
            to,
            force,
        } => {
            let request = SaveResults {
                to,
                paths,
                replace: force,
            };
            report(client.save_results(job, &request).await?);
        }
    }
    Ok(())
}

async fn list(client: &Client, path: Option<String>, as_json: bool) -> anyhow::Result<()> {
    let files = client.home_files(path.clone()).await?;
    if as_json {
        return Ok(print_json(&List::from(files))?);
    }
    if !files.is_empty() {
        print(file_table(&files))?;
    }

    let (group, _) = split_group(path.as_deref().unwrap_or_default());
    let home = client.home(group).await?;
    if let Some(group) = group {
        eprintln!(
            "The folder of the group {group} holds {}, of a quota of {}.",
            ByteSize(home.used_bytes),
            ByteSize(home.quota_bytes)
        );
        return Ok(());
    }

    eprintln!(
        "Your home folder holds {} and your jobs {}, of a quota of {}.",
        ByteSize(home.used_bytes),
        ByteSize(home.other_bytes),
        ByteSize(home.quota_bytes)
    );
    for group in home.groups {
        eprintln!("You share /groups/{group} with your group.");
    }
    Ok(())
}

fn file_table(files: &[HomeFile]) -> Table<3> {
    let mut table = Table::titled(["SIZE", "CHANGED (UTC)", "PATH"]);
    for file in files {
        let changed = file.modified_at.in_zone(&TimeZone::UTC);
        table.add([
            ByteSize(file.size).to_string(),
            changed.strftime("%Y-%m-%d %H:%M").to_string(),
            file.path.to_string(),
        ]);
    }
    table
}

async fn download(
    client: &Client,
    paths: Vec<String>,
    output: &Path,
    may_overwrite: bool,
) -> anyhow::Result<()> {
    let (group, _) = split_group(&paths[0]);
    ensure!(
        paths.iter().all(|path| split_group(path).0 == group),
        "Download from your home folder and from each group's folder with a command of its own."
    );

    let mut downloads = Vec::new();
    for path in &paths {
        let (_, within) = split_home(split_group(path).1);
        // As with cp, the folders above the named file or folder are not made here.
        let folders_above = parse_remote_path(within).map_or(0, |path| path.folders().count());
        for file in client.home_files(Some(path.clone())).await? {
            let relative: PathBuf = file.path.as_str().split('/').skip(folders_above).collect();
            downloads.push(Download {
                target: output.join(relative),
                executable: file.executable,
                size: file.size,
                modified_at: Some(file.modified_at),
                digest: file.digest.parse().ok(),
                path: file.path,
            });
        }
    }
    save_all(downloads, may_overwrite, async |path, partial, meter| {
        client.home_file(group, path, partial, meter).await
    })
    .await
}

fn report(added: Added) {
    for note in &added.notes {
        eprintln!("skep: {note}");
    }
    let files = count(added.files, "file");
    eprintln!("{files} ({}) at {}", ByteSize(added.bytes), added.path);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::parse;

    #[test]
    fn the_list_of_files() {
        let file = parse(json!({
            "path": "data/grid.bin", "size": 2048, "executable": false,
            "modified_at": "2027-01-05T11:52:30.000Z",
        }));
        insta::assert_snapshot!(file_table(&[file]));
    }
}
