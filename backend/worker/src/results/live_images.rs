//! Sends the server the images that a running job writes, so that its page can show them.

use std::collections::HashMap;
use std::io::{self, Read};

use std::time::{Duration, Instant, SystemTime};

use skep_client::Client;
use skep_launch::TaskFolder;
use skep_model::{FilePath, JobFile, Task};
use skep_protocol::worker::PackKind;

use crate::cache::digest_of;
use crate::results::changes::InitialFiles;
use crate::results::collect::send_pack;
use crate::results::job_folders::JobFolders;

const LOOK_EVERY: Duration = Duration::from_millis(700);
/// Looking may take one part in so many of the time.
const THRIFT: u32 = 200;
const MAX_ENTRIES: usize = 20_000;
const MAX_IMAGE_BYTES: u64 = 8 << 20;
/// Of more new ones, only the newest are sent.
const MAX_AT_ONCE: usize = 12;
/// A job that draws without end must not fill the server's disk.
const BYTES_AT_FIRST: f64 = 32e6;
const BYTES_PER_SECOND: f64 = 250e3;

/// When it was last written, and its size.
type Version = (SystemTime, u64);

fn survey(folders: &JobFolders) -> HashMap<FilePath, Version> {
    let files = folders.list(MAX_ENTRIES).files.into_iter();
    files
        .filter(|(path, found)| {
            path.image_type().is_some() && (1..=MAX_IMAGE_BYTES).contains(&found.size)
        })
        .map(|(path, found)| (path, (found.modified, found.size)))
        .collect()
}

fn read(folders: &JobFolders, path: &FilePath) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    folders
        .open_named(path)?
        .take(MAX_IMAGE_BYTES)
        .read_to_end(&mut content)?;
    Ok(content)
}

/// It goes on until it is dropped, or something fails.
pub(crate) async fn send_images(
    client: &Client,
    task: &Task,
    folder: &TaskFolder,
) -> anyhow::Result<()> {
    tokio::time::sleep(LOOK_EVERY).await;
    let root = std::sync::Arc::new(JobFolders::of_running(folder, task)?);
    let own_folder = folder.clone();
    let first = tokio::task::spawn_blocking(move || InitialFiles::of(&own_folder)).await?;
    let mut before = HashMap::new();
    let mut sent = HashMap::new();
    let began = Instant::now();
    let mut bytes_sent = 0.0;
    loop {
        let looked = Instant::now();
        let own_root = root.clone();
        let now = tokio::task::spawn_blocking(move || survey(&own_root)).await?;
        let pause = LOOK_EVERY.max(looked.elapsed() * THRIFT);
        // One that is the same as at the last look is taken to be whole.
        let is_new = |(path, version): &(&FilePath, &Version)| {
            before.get(*path) == Some(*version)
                && sent.get(*path) != Some(*version)
                && first
                    .files
                    .get(*path)
                    .is_none_or(|first| first.modified_at != Some(version.0.into()))
        };
        let mut new: Vec<_> = now
            .iter()
            .filter(is_new)
            .map(|(path, version)| (*version, path.clone()))
            .collect();
        new.sort();
        sent.retain(|path, _| now.contains_key(path));
        sent.extend(new.iter().map(|(version, path)| (path.clone(), *version)));
        for (_, path) in new.split_off(new.len().saturating_sub(MAX_AT_ONCE)) {
            let own_root = root.clone();
            let own_path = path.clone();
            let Ok(content) =
                tokio::task::spawn_blocking(move || read(&own_root, &own_path)).await?
            else {
                continue;
            };
            // Each costs the server a block of its disk and a sync, however small it is.
            bytes_sent += content.len().max(32 << 10) as f64;
            let image = JobFile {
                path,
                digest: digest_of(content.as_slice())?,
                size: content.len() as u64,
                executable: false,
                modified_at: None,
            };
            send_pack(client, task.id, PackKind::Images, &[(image, content)]).await?;
        }
        before = now;
        let due =
            Duration::from_secs_f64((bytes_sent - BYTES_AT_FIRST).max(0.0) / BYTES_PER_SECOND);
        tokio::time::sleep(pause.max(due.saturating_sub(began.elapsed()))).await;
    }
}
