//! `skep home`: the files that a user keeps on the server.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use bytesize::ByteSize;
use futures_util::{StreamExt, TryStreamExt};
use skep_client::{Client, LocalFile, Meter};
use skep_model::words::count;
use skep_model::{FilePath, JobId};
use skep_protocol::rest::{Added, HomeFile, List, Move, SaveResults, Unpack};
use skep_protocol::transfer::{LARGE_FILE_BYTES, Purpose};

use crate::download::{Download, save};
use crate::listing::{print_json, print_table};
use crate::progress::{bar, persevere, show};
use crate::send_ahead::send_ahead;
use crate::{local, remote_path};

const TRANSFERS: usize = 4;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List files, and say how full the home folder is
    #[command(visible_alias = "ls")]
    List {
        /// Only this file or folder
        path: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Send files and folders, in place of any of the same names
    #[command(visible_alias = "put")]
    Upload {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The folder to put them in
        #[arg(long, value_name = "FOLDER", default_value = ".")]
        to: String,
    },
    /// Fetch files and folders
    #[command(visible_alias = "get")]
    Download {
        #[arg(required = true)]
        paths: Vec<String>,
        /// The folder to put them in
        #[arg(short, long, value_name = "DIR", default_value = ".")]
        output: PathBuf,
        /// Replace files that exist
        #[arg(short, long)]
        force: bool,
    },
    /// Rename a file or a folder; with a slash after TO, move it into that folder
    #[command(visible_alias = "mv")]
    Move {
        from: String,
        to: String,
        /// Replace files that exist
        #[arg(short, long)]
        force: bool,
    },
    /// Delete files, and folders with all that is in them
    #[command(visible_alias = "rm")]
    Delete {
        #[arg(required = true, value_parser = remote_path)]
        paths: Vec<FilePath>,
    },
    /// Unpack a .zip, .tar or .tar.gz that is in the home folder
    Unpack {
        archive: String,
        /// The folder to unpack into [default: the archive's]
        #[arg(long, value_name = "FOLDER")]
        to: Option<String>,
        /// Replace files that exist
        #[arg(short, long)]
        force: bool,
    },
    /// Copy a job's results to the home folder
    Save {
        job: JobId,
        /// Files or folders of the job [default: all that its run wrote]
        paths: Vec<String>,
        /// The folder to put them in [default: job-JOB]
        #[arg(long, value_name = "FOLDER")]
        to: Option<String>,
        /// Replace files that exist
        #[arg(short, long)]
        force: bool,
    },
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::List { path, json: true } => {
            print_json(&List::from(client.home_files(path).await?))?
        }
        Command::List { path, json: false } => list(client, client.home_files(path).await?).await?,
        Command::Upload { files, to } => report(upload(client, &files, to).await?),
        Command::Download {
            paths,
            output,
            force,
        } => {
            let mut downloads = Vec::new();
            for top in paths {
                let above = remote_path(&top).map_or(0, |top| top.folders().count());
                downloads.extend(client.home_files(Some(top)).await?.into_iter().map(|file| {
                    Download {
                        target: output.join(
                            file.path
                                .as_str()
                                .split('/')
                                .skip(above)
                                .collect::<PathBuf>(),
                        ),
                        executable: file.executable,
                        size: file.size,
                        modified_at: Some(file.modified_at),
                        digest: file.digest.parse().ok(),
                        path: file.path,
                    }
                }));
            }
            save(downloads, force, async |path, partial, meter| {
                client.home_file(path, partial, meter).await
            })
            .await?;
        }
        Command::Move { from, to, force } => report(
            client
                .move_in_home(&Move {
                    from,
                    to,
                    replace: force,
                })
                .await?,
        ),
        Command::Delete { paths } => {
            for path in paths {
                client.delete_from_home(&path).await?;
            }
        }
        Command::Unpack { archive, to, force } => report(
            client
                .unpack_in_home(&Unpack {
                    path: archive,
                    to,
                    replace: force,
                })
                .await?,
        ),
        Command::Save {
            job,
            paths,
            to,
            force,
        } => report(
            client
                .save_results(
                    job,
                    &SaveResults {
                        to,
                        paths,
                        replace: force,
                    },
                )
                .await?,
        ),
    }
    Ok(())
}

async fn list(client: &Client, files: Vec<HomeFile>) -> anyhow::Result<()> {
    if !files.is_empty() {
        let row = |file: HomeFile| {
            [
                ByteSize(file.size).to_string(),
                format!("{:.16}", file.modified_at.to_string()).replace('T', " "),
                file.path.to_string(),
            ]
        };
        print_table(
            [["SIZE", "CHANGED (UTC)", "PATH"].map(String::from)]
                .into_iter()
                .chain(files.into_iter().map(row)),
        )?;
    }
    let home = client.home().await?;
    eprintln!(
        "Your home folder holds {} and your jobs {}, of a quota of {}.",
        ByteSize(home.used_bytes),
        ByteSize(home.other_bytes),
        ByteSize(home.quota_bytes)
    );
    Ok(())
}

async fn upload(client: &Client, paths: &[PathBuf], to: String) -> anyhow::Result<Added> {
    let mut files = Vec::new();
    for path in paths {
        let name = remote_path(&format!(
            "{}/{}",
            to.trim_end_matches('/'),
            local::last_part(path)?
        ))?;
        files.extend(local::files(path, name.as_str())?);
    }
    let mut sizes: HashMap<&FilePath, u64> = HashMap::new();
    if let Some(twice) = files
        .iter()
        .find(|file| sizes.insert(&file.name, file.size).is_some())
    {
        bail!(
            "Two of the files would be \"{}\". Send them to different folders.",
            twice.name
        );
    }
    // Each file is a request of its own, and half a folder is of no use.
    if files.len() > 1 || files.iter().any(|file| file.size >= LARGE_FILE_BYTES) {
        let home = client.home().await?;
        let there = client.home_files(None).await?;
        let kept: u64 = there
            .iter()
            .filter(|file| !sizes.contains_key(&file.path))
            .map(|file| file.size)
            .sum();
        let after = kept + sizes.values().sum::<u64>();
        ensure!(
            after <= home.quota_bytes.max(home.used_bytes),
            "Your home folder would hold {}, and your quota is {}. Nothing was sent.",
            ByteSize(after),
            ByteSize(home.quota_bytes)
        );
    }
    send_ahead(client, &mut files, Purpose::default()).await?;

    let unsent_bytes = |file: &LocalFile| {
        if file.facts.digest.is_some() {
            0
        } else {
            file.size
        }
    };
    let bar = bar("Uploading", files.iter().map(unsent_bytes).sum());
    let meter = Meter::default();
    let put = async |file: &LocalFile| {
        // A server that has never answered is more likely a wrong address than a break.
        let added = if files.len() == 1 && file.facts.digest.is_none() {
            client.put_home_file(file).await
        } else {
            persevere(&bar, &meter, async || client.put_home_file(file).await).await
        };
        meter.advance(unsent_bytes(file));
        added
    };
    let sent = futures_util::stream::iter(&files)
        .map(put)
        .buffered(TRANSFERS);
    let nothing = Added {
        digest: None,
        path: to,
        files: 0,
        bytes: 0,
        notes: Vec::new(),
    };
    let summing = sent.try_fold(nothing, async |sum, one| {
        Ok(Added {
            files: sum.files + one.files,
            bytes: sum.bytes + one.bytes,
            ..sum
        })
    });
    Ok(show(&bar, &meter, summing).await?)
}

fn report(added: Added) {
    added
        .notes
        .iter()
        .for_each(|note| eprintln!("skep: {note}"));
    eprintln!(
        "{} ({}) at {}",
        count(added.files, "file"),
        ByteSize(added.bytes),
        added.path
    );
}
