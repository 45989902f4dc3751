//! Saves downloads. Nothing is overwritten unasked, and a file gets its name only once it is whole.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use futures_util::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use skep_client::{Error, PartialDownload, TransferMeter};
use skep_model::{Digest, FilePath, Timestamp};
use skep_protocol::transfer::LARGE_FILE_BYTES;

use super::progress::{progress_bar, with_progress, with_retries};
use super::{PARALLEL_TRANSFERS, digest_of};
use crate::output::print;

pub(crate) struct Download {
    /// The file's path on the server.
    pub path: FilePath,
    /// The path at which it is saved on this machine.
    pub target: PathBuf,
    pub size: u64,
    pub executable: bool,
    pub modified_at: Option<Timestamp>,
    /// A file that may still change has no digest.
    pub digest: Option<Digest>,
}

impl Download {
    /// Describes a file of which the server has told only the path.
    pub fn of_unknown_size(path: FilePath, target: PathBuf) -> Self {
        Self {
            path,
            target,
            size: 0,
            executable: false,
            modified_at: None,
            digest: None,
        }
    }

    /// Describes such files, which keep their paths beneath `folder`.
    pub fn all_into(folder: &Path, paths: Vec<FilePath>) -> Vec<Self> {
        let download =
            |path: FilePath| Self::of_unknown_size(path.clone(), folder.join(path.as_str()));
        paths.into_iter().map(download).collect()
    }

    fn is_already_saved(&self) -> bool {
        let has_size = self
            .target
            .metadata()
            .is_ok_and(|found| found.is_file() && found.len() == self.size);
        has_size
            && self.digest.is_some()
            && digest_of(&self.target, self.size, &TransferMeter::default()).ok() == self.digest
    }

    /// Whether a part of the file is worth keeping for the next run of the command.
    fn is_resumable(&self) -> bool {
        self.size >= LARGE_FILE_BYTES && self.digest.is_some()
    }

    /// Returns where the file is kept until it is whole. The next run of the command gets the same
    /// path, unless the content has changed.
    fn partial_path(&self) -> PathBuf {
        let version = blake3::hash(format!("{} {:?}", self.path, self.digest).as_bytes());
        self.target
            .with_file_name(format!(".skep-{:.16}.part", version.to_hex().as_str()))
    }
}

/// Fetches the files and prints their paths. A file that is already there with the same content is
/// not fetched again.
pub(crate) async fn save_all(
    mut files: Vec<Download>,
    may_overwrite: bool,
    fetch: impl AsyncFn(&FilePath, &mut PartialDownload, &TransferMeter) -> Result<(), Error>,
) -> anyhow::Result<()> {
    for saved in files.extract_if(.., |file| file.is_already_saved()) {
        print(saved.target.display())?;
    }
    if !may_overwrite
        && let Some(existing) = files
            .iter()
            .find(|file| file.target.symlink_metadata().is_ok())
    {
        bail!(
            "{} exists, so nothing was fetched. Use --output for another folder, or --force.",
            existing.target.display()
        );
    }

    let bar = progress_bar("Downloading", files.iter().map(|file| file.size).sum());
    let meter = TransferMeter::default();
    let save = async |file: &Download| {
        let result = save_one(file, &fetch, &bar, meter.part()).await;
        if result.is_err() && !file.is_resumable() {
            let _ = fs::remove_file(file.partial_path());
        }
        result.with_context(|| format!("Cannot fetch {}", file.target.display()))?;
        anyhow::Ok(file.target.clone())
    };
    let print_path = async |target: PathBuf| {
        // Suspending a bar also draws it, and a quick download should show no bar.
        if bar.position() == 0 {
            print(target.display())?;
        } else {
            bar.suspend(|| print(target.display()))?;
        }
        anyhow::Ok(())
    };

    let saved_paths = futures_util::stream::iter(&files)
        .map(save)
        .buffered(PARALLEL_TRANSFERS);
    with_progress(&bar, &meter, saved_paths.try_for_each(print_path)).await
}

async fn save_one(
    download: &Download,
    fetch: &impl AsyncFn(&FilePath, &mut PartialDownload, &TransferMeter) -> Result<(), Error>,
    bar: &ProgressBar,
    meter: TransferMeter,
) -> anyhow::Result<()> {
    let path = download.partial_path();
    fs::create_dir_all(path.parent().expect("it is beneath a folder"))?;
    let mode = if download.executable { 0o777 } else { 0o666 };
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(mode)
        .open(&path)?;
    let is_resumed = file.metadata()?.len() > 0;

    let mut partial = PartialDownload {
        file,
        tag: download.digest.as_ref().map(Digest::to_string),
    };
    with_retries(bar, &meter, async || {
        fetch(&download.path, &mut partial, &meter).await
    })
    .await?;

    // What an earlier run left may have been damaged since.
    if is_resumed
        && let Some(expected) = partial.tag.and_then(|tag| tag.parse::<Digest>().ok())
        && digest_of(&path, u64::MAX, &TransferMeter::default())? != expected
    {
        fs::remove_file(&path)?;
        bail!("the part that an earlier try had left was damaged. Run the command again");
    }

    if let Some(time) = download.modified_at {
        // Some file systems keep no times.
        let _ = partial.file.set_modified(time.into());
    }
    Ok(fs::rename(path, &download.target)?)
}
