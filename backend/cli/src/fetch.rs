//! Downloads files. It overwrites nothing unasked, and leaves no half-written file.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use skep_client::Client;
use skep_model::{FileOrigin, FilePath, JobId};

pub(crate) async fn fetch(
    client: &Client,
    job: JobId,
    wanted: &[FilePath],
    folder: &Path,
    force: bool,
) -> anyhow::Result<()> {
    let mut files = client.files(job).await?.items;
    ensure!(
        !files.is_empty() || client.job(job, 0).await?.files_removed_at.is_none(),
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
            client.job(job, 0).await?.state.is_final(),
            "Job {job} has written no files yet."
        );
        eprintln!("Job {job} wrote no files. For what it printed: skep logs {job}");
    }
    let files = files.into_iter().map(|file| Download {
        target: folder.join(file.path.as_str()),
        executable: file.executable,
        path: file.path,
    });
    save(files.collect(), force, async |path, to| {
        client.file(job, path, to).await
    })
    .await
}

pub(crate) struct Download {
    pub path: FilePath,
    pub target: PathBuf,
    pub executable: bool,
}

pub(crate) async fn save(
    files: Vec<Download>,
    force: bool,
    get: impl AsyncFn(&FilePath, &mut tokio::fs::File) -> Result<(), skep_client::Error>,
) -> anyhow::Result<()> {
    if let Some(existing) = files
        .iter()
        .find(|file| !force && file.target.symlink_metadata().is_ok())
    {
        bail!(
            "{} exists, so nothing was fetched. Use --output for another folder, or --force.",
            existing.target.display()
        );
    }
    for Download {
        path,
        target,
        executable,
    } in &files
    {
        let save = async {
            let parent = target.parent().expect("it is beneath a folder");
            std::fs::create_dir_all(parent)?;
            let mode = std::os::unix::fs::PermissionsExt::from_mode(if *executable {
                0o777
            } else {
                0o666
            });
            let partial = tempfile::Builder::new()
                .permissions(mode)
                .tempfile_in(parent)?;
            get(path, &mut partial.as_file().try_clone()?.into()).await?;
            anyhow::Ok(partial.persist(target)?)
        };
        save.await
            .with_context(|| format!("Cannot fetch {}", target.display()))?;
        writeln!(std::io::stdout(), "{}", target.display())?;
    }
    Ok(())
}
