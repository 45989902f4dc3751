//! Sends the server the images that a running job writes, so that its page can show them.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use skep_client::Client;
use skep_launch::TaskFolder;
use skep_model::{FilePath, JobFile, Task};
use skep_protocol::worker::PackKind;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::changes::InitialFiles;
use super::job_folders::JobFolders;
use super::upload::{SmallFile, send_pack};
use crate::cache::digest_of;

const MIN_SCAN_INTERVAL: Duration = Duration::from_millis(700);
/// The pause after a scan is at least this many times as long as the scan, so that scanning takes
/// little from the job.
const PAUSE_PER_SCAN_TIME: u32 = 200;
const MAX_ENTRIES: usize = 20_000;
const MAX_IMAGE_BYTES: u64 = 8 << 20;
/// If a scan finds more new images than this, only the newest are sent.
const MAX_IMAGES_PER_SCAN: usize = 12;

/// A job that draws without end must not fill the server's disk. So after this many bytes, images
/// are sent at a limited rate.
const BURST_BYTES: f64 = 32e6;
const MAX_BYTES_PER_SECOND: f64 = 250e3;
/// An image counts as at least this large, since each costs the server a block of its disk and a
/// sync.
const MIN_CHARGED_BYTES: usize = 32 << 10;

/// One state of an image file. Versions sort by age.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    modified: SystemTime,
    size: u64,
}

type Versions = HashMap<FilePath, Version>;

/// Remembers what has been seen and sent, to tell which images are new.
struct ImageTracker {
    initial: InitialFiles,
    last_scan: Versions,
    sent: Versions,
}

impl ImageTracker {
    fn is_new(&self, path: &FilePath, version: &Version) -> bool {
        // An image that is the same as at the last scan is taken to be whole.
        let is_whole = self.last_scan.get(path) == Some(version);
        let is_input = self
            .initial
            .files
            .get(path)
            .is_some_and(|initial| initial.modified_at == Some(version.modified.into()));
        is_whole && !is_input && self.sent.get(path) != Some(version)
    }

    /// Records a scan, and returns the images to send, the newest last.
    fn take_new(&mut self, scan: Versions) -> Vec<FilePath> {
        let mut new: Vec<(Version, FilePath)> = scan
            .iter()
            .filter(|(path, version)| self.is_new(path, version))
            .map(|(path, version)| (*version, path.clone()))
            .collect();
        new.sort();

        self.sent.retain(|path, _| scan.contains_key(path));
        for (version, path) in &new {
            self.sent.insert(path.clone(), *version);
        }
        self.last_scan = scan;

        let skipped = new.len().saturating_sub(MAX_IMAGES_PER_SCAN);
        new.into_iter()
            .skip(skipped)
            .map(|(_, path)| path)
            .collect()
    }
}

/// Sends images until the future is dropped, or something fails.
pub(crate) async fn send_images(
    client: &Client,
    task: &Task,
    folder: &TaskFolder,
) -> anyhow::Result<()> {
    sleep(MIN_SCAN_INTERVAL).await;
    let folders = Arc::new(JobFolders::of_running(folder, task)?);
    let folder = folder.clone();
    let mut tracker = ImageTracker {
        initial: spawn_blocking(move || InitialFiles::of(&folder)).await?,
        last_scan: Versions::new(),
        sent: Versions::new(),
    };
    let started = Instant::now();
    let mut charged_bytes = 0.0;

    loop {
        let scan_started = Instant::now();
        let scanned_folders = folders.clone();
        let scan = spawn_blocking(move || scan_images(&scanned_folders)).await?;
        let scan_pause = MIN_SCAN_INTERVAL.max(scan_started.elapsed() * PAUSE_PER_SCAN_TIME);

        for path in tracker.take_new(scan) {
            let folders = folders.clone();
            let Ok(image) = spawn_blocking(move || read_image(&folders, path)).await? else {
                continue;
            };
            charged_bytes += image.bytes.len().max(MIN_CHARGED_BYTES) as f64;
            send_pack(client, task.id, PackKind::Images, &[image]).await?;
        }

        let excess_bytes = (charged_bytes - BURST_BYTES).max(0.0);
        let time_at_max_rate = Duration::from_secs_f64(excess_bytes / MAX_BYTES_PER_SECOND);
        let rate_pause = time_at_max_rate.saturating_sub(started.elapsed());
        sleep(scan_pause.max(rate_pause)).await;
    }
}

fn scan_images(folders: &JobFolders) -> Versions {
    let mut images = Versions::new();
    for (path, found) in folders.list(MAX_ENTRIES).files {
        if path.image_type().is_some() && (1..=MAX_IMAGE_BYTES).contains(&found.size) {
            let version = Version {
                modified: found.modified,
                size: found.size,
            };
            images.insert(path, version);
        }
    }
    images
}

fn read_image(folders: &JobFolders, path: FilePath) -> io::Result<SmallFile> {
    let mut bytes = Vec::new();
    folders
        .open_named(&path)?
        .take(MAX_IMAGE_BYTES)
        .read_to_end(&mut bytes)?;
    let file = JobFile {
        path,
        digest: digest_of(bytes.as_slice())?,
        size: bytes.len() as u64,
        executable: false,
        modified_at: None,
    };
    Ok(SmallFile { file, bytes })
}
