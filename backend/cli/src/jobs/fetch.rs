//! `skep fetch`: downloads a job's files.

use std::path::Path;

use anyhow::{bail, ensure};
use skep_client::Client;
use skep_model::{FileOrigin, FilePath, JobId};

use crate::download::{Download, save};

pub(crate) async fn fetch(
    client: &Client,
    job: JobId,
    wanted: &[FilePath],
    folder: &Path,
    force: bool,
) -> anyhow::Result<()> {
    let mut files = client.files(job).await?.items;
    let about = client.job(job, 0).await?;
    if about.array.is_some() && about.folder_kept_until.is_some() {
        eprintln!(
            "skep: Some members have results that are only on their nodes. Fetch those by their own ids: skep jobs --array {job}"
        );
    }
    ensure!(
        !files.is_empty() || about.files_removed_at.is_none(),
        "The files of job {job} have passed the retention time, and are gone."
    );
    if let Some(missing) = wanted
        .iter()
        .find(|path| !files.iter().any(|file| file.path.is_within(path)))
    {
        bail!("Job {job} has no file \"{missing}\".");
    }
    files.retain(|file| match wanted {
        [] => file.origin == FileOrigin::Output,
        paths => paths.iter().any(|path| file.path.is_within(path)),
    });
    if files.is_empty() {
        ensure!(
            about.state.is_final(),
            "Job {job} has written no files yet."
        );
        eprintln!("Job {job} wrote no files. For what it printed: skep logs {job}");
    }
    let files = files.into_iter().map(|file| Download {
        target: folder.join(file.path.as_str()),
        executable: file.executable,
        size: file.size,
        modified_at: file.modified_at,
        digest: file.digest,
        path: file.path,
    });
    save(files.collect(), force, async |path, partial, meter| {
        client.file(job, path, partial, meter).await
    })
    .await
}
