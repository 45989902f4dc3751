//! `skep fetch`, which downloads a job's files.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use skep_client::Client;
use skep_model::{FileOrigin, FilePath, JobId};

use crate::transfer::download::{Download, save_all};
use crate::transfer::parse_remote_path;

#[derive(clap::Args)]
pub struct Options {
    job: JobId,
    /// Files or folders of the job [default: all that its run wrote].
    #[arg(value_parser = parse_remote_path)]
    paths: Vec<FilePath>,
    /// The folder to put them in.
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// Replace files that exist.
    #[arg(short, long)]
    force: bool,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let id = options.job;
    let mut files = client.files(id).await?.items;
    let job = client.job(id, 0).await?;
    if job.array.is_some() && job.folder_kept_until.is_some() {
        eprintln!(
            "skep: Some members have results that are only on their nodes. \
             Fetch those by their own ids: skep jobs --array {id}"
        );
    }
    if files.is_empty() && job.files_removed_at.is_some() {
        bail!("The files of job {id} have passed the retention time, and are gone.");
    }

    for path in &options.paths {
        let exists = files.iter().any(|file| file.path.is_within(path));
        ensure!(exists, "Job {id} has no file \"{path}\".");
    }
    if options.paths.is_empty() {
        files.retain(|file| file.origin == FileOrigin::Output);
    } else {
        files.retain(|file| options.paths.iter().any(|path| file.path.is_within(path)));
    }
    if files.is_empty() {
        ensure!(job.state.is_final(), "Job {id} has written no files yet.");
        eprintln!("Job {id} wrote no files. For what it printed: skep logs {id}");
    }

    let downloads = files.into_iter().map(|file| Download {
        target: options.output.join(file.path.as_str()),
        executable: file.executable,
        size: file.size,
        modified_at: file.modified_at,
        digest: file.digest,
        path: file.path,
    });
    save_all(
        downloads.collect(),
        options.force,
        async |path, partial, meter| client.file(id, path, partial, meter).await,
    )
    .await
}
