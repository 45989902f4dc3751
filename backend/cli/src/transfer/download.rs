//! Saves downloads. It overwrites nothing unasked, and a file has its name only once it is whole.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, bail};
use futures_util::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use skep_client::{Meter, Partial};
use skep_model::{Digest, FilePath, Timestamp};
use skep_protocol::transfer::LARGE_FILE_BYTES;

use crate::progress::{bar, persevere, show};
use crate::send_ahead::digest_of;

const TRANSFERS: usize = 4;

pub(crate) struct Download {
    pub path: FilePath,
    pub target: PathBuf,
    pub size: u64,
    pub executable: bool,
    pub modified_at: Option<Timestamp>,
    /// `None` for a file that may still change.
    pub digest: Option<Digest>,
}

impl Download {
    fn is_done(&self) -> bool {
        let has_size = self
            .target
            .metadata()
            .is_ok_and(|found| found.is_file() && found.len() == self.size);
        has_size
            && self.digest.is_some()
            && digest_of(&self.target, self.size, &Meter::default()).ok() == self.digest
    }

    /// The name is the same in the next run of the command, for as long as the content is.
    fn partial_path(&self) -> PathBuf {
        let version = blake3::hash(format!("{} {:?}", self.path, self.digest).as_bytes());
        self.target
            .with_file_name(format!(".skep-{:.16}.part", version.to_hex().as_str()))
    }
}

type Fetched = Result<(), skep_client::Error>;

/// Files that are there already, with the same content, are skipped.
pub(crate) async fn save(
    mut files: Vec<Download>,
    force: bool,
    get: impl AsyncFn(&FilePath, &mut Partial, &Meter) -> Fetched,
) -> anyhow::Result<()> {
    for done in files.extract_if(.., |file| file.is_done()) {
        writeln!(std::io::stdout(), "{}", done.target.display())?;
    }
    if let Some(existing) = files
        .iter()
        .find(|file| !force && file.target.symlink_metadata().is_ok())
    {
        bail!(
            "{} exists, so nothing was fetched. Use --output for another folder, or --force.",
            existing.target.display()
        );
    }

    let bar = bar("Downloading", files.iter().map(|file| file.size).sum());
    let meter = Meter::default();
    let save = async |file: &Download| {
        let saved = save_one(file, &get, &bar, meter.part()).await;
        if saved.is_err() && (file.size < LARGE_FILE_BYTES || file.digest.is_none()) {
            let _ = fs::remove_file(file.partial_path());
        }
        saved.with_context(|| format!("Cannot fetch {}", file.target.display()))?;
        anyhow::Ok(file.target.clone())
    };
    let print = async |target: PathBuf| {
        let mut stdout = std::io::stdout();
        // Suspending a bar draws it, which a quick download is to be spared.
        if bar.position() == 0 {
            return Ok(writeln!(stdout, "{}", target.display())?);
        }
        Ok(bar.suspend(|| writeln!(stdout, "{}", target.display()))?)
    };
    let all = futures_util::stream::iter(&files)
        .map(save)
        .buffered(TRANSFERS);
    show(&bar, &meter, all.try_for_each(print)).await
}

async fn save_one(
    download: &Download,
    get: &impl AsyncFn(&FilePath, &mut Partial, &Meter) -> Fetched,
    bar: &ProgressBar,
    meter: Meter,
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
    let mut partial = Partial {
        file,
        tag: download.digest.as_ref().map(Digest::to_string),
    };
    persevere(bar, &meter, async || {
        get(&download.path, &mut partial, &meter).await
    })
    .await?;

    // What an earlier run left may have been damaged since.
    if is_resumed
        && let Some(expected) = partial.tag.and_then(|tag| tag.parse::<Digest>().ok())
        && digest_of(&path, u64::MAX, &Meter::default())? != expected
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
