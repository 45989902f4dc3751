//! Downloads a job's files. It overwrites nothing unasked, and leaves no half-written file.

use std::io::Write;
use std::path::Path;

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
    let is_within =
        |file: &FilePath, path: &FilePath| file == path || file.folders().any(|folder| folder == path.as_str());
    let mut files = client.files(job).await?.items;
    if let Some(missing) = wanted.iter().find(|path| !files.iter().any(|file| is_within(&file.path, path))) {
        bail!("Job {job} has no file \"{missing}\".");
    }
    files.retain(|file| match wanted {
        [] => file.origin == FileOrigin::Output,
        paths => paths.iter().any(|path| is_within(&file.path, path)),
    });
    if files.is_empty() {
        ensure!(
            client.job(job, 0).await?.state.is_final(),
            "Job {job} has not ended. Its files can be fetched when it has."
        );
        eprintln!("Job {job} wrote no files. For what it printed: skep logs {job}");
    }
    let targets: Vec<_> = files.iter().map(|file| folder.join(file.path.as_str())).collect();
    if let Some(existing) = targets.iter().find(|target| !force && target.symlink_metadata().is_ok()) {
        bail!("{} exists, so nothing was fetched. Use --output for another folder, or --force.", existing.display());
    }
    for (file, target) in files.iter().zip(&targets) {
        let save = async {
            let parent = target.parent().expect("it is beneath the folder");
            std::fs::create_dir_all(parent)?;
            let mode = std::os::unix::fs::PermissionsExt::from_mode(if file.executable { 0o777 } else { 0o666 });
            let partial = tempfile::Builder::new().permissions(mode).tempfile_in(parent)?;
            client.file(job, &file.path, &mut tokio::fs::File::from(partial.as_file().try_clone()?)).await?;
            anyhow::Ok(partial.persist(target)?)
        };
        save.await.with_context(|| format!("Cannot fetch {}", target.display()))?;
        writeln!(std::io::stdout(), "{}", target.display())?;
    }
    Ok(())
}
