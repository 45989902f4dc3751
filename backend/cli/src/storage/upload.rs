//! Sends local files to the home folder.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::ensure;
use bytesize::ByteSize;
use futures_util::{StreamExt, TryStreamExt};
use skep_client::{Client, LocalFile, TransferMeter};
use skep_model::home::{path_in_group, split_group};
use skep_protocol::rest::Added;
use skep_protocol::transfer::{LARGE_FILE_BYTES, Purpose};

use crate::transfer::progress::{progress_bar, with_progress, with_retries};
use crate::transfer::send_ahead::send_ahead;
use crate::transfer::{PARALLEL_TRANSFERS, local_files, parse_remote_path};

pub(super) async fn upload(
    client: &Client,
    paths: &[PathBuf],
    folder: String,
) -> anyhow::Result<Added> {
    let (group, within) = split_group(&folder);
    let mut files = list_files(paths, if within.is_empty() { "." } else { within })?;
    if files.len() > 1 || files.iter().any(|file| file.size >= LARGE_FILE_BYTES) {
        check_quota(client, group, &files).await?;
    }
    send_ahead(client, &mut files, Purpose::default()).await?;

    let bar = progress_bar("Uploading", files.iter().map(unsent_bytes).sum());
    let meter = TransferMeter::default();
    let put = async |file: &LocalFile| {
        // If the server has never answered, a wrong address is more likely than a broken link.
        let is_first_request = files.len() == 1 && file.facts.digest.is_none();
        let added = if is_first_request {
            client.put_home_file(group, file).await
        } else {
            with_retries(&bar, &meter, async || {
                client.put_home_file(group, file).await
            })
            .await
        };
        meter.advance(unsent_bytes(file));
        added
    };

    let answers = futures_util::stream::iter(&files)
        .map(put)
        .buffered(PARALLEL_TRANSFERS);
    let answers: Vec<Added> = with_progress(&bar, &meter, answers.try_collect()).await?;
    Ok(Added {
        path: folder,
        files: answers.iter().map(|added| added.files).sum(),
        bytes: answers.iter().map(|added| added.bytes).sum(),
        notes: Vec::new(),
        digest: None,
    })
}

fn list_files(paths: &[PathBuf], folder: &str) -> anyhow::Result<Vec<LocalFile>> {
    let folder = folder.trim_end_matches('/');
    let mut files = Vec::new();
    for path in paths {
        let name = parse_remote_path(&format!("{folder}/{}", local_files::base_name(path)?))?;
        files.extend(local_files::list(path, name.as_str())?);
    }

    let mut names = HashSet::new();
    for LocalFile { name, .. } in &files {
        let is_new = names.insert(name);
        ensure!(
            is_new,
            "Two of the files would be \"{name}\". Send them to different folders."
        );
    }
    Ok(files)
}

/// Refuses early what cannot fit. The server checks the quota too, but it gets each file in a
/// request of its own, and half a folder is of no use.
async fn check_quota(
    client: &Client,
    group: Option<&str>,
    files: &[LocalFile],
) -> anyhow::Result<()> {
    let home = client.home(group).await?;
    let new_bytes: u64 = files.iter().map(|file| file.size).sum();
    if home.used_bytes + new_bytes <= home.quota_bytes {
        return Ok(());
    }

    let existing = client.home_files(Some(path_in_group(group, "."))).await?;
    let replaced: HashSet<_> = files.iter().map(|file| &file.name).collect();
    let kept_bytes: u64 = existing
        .iter()
        .filter(|file| !replaced.contains(&file.path))
        .map(|file| file.size)
        .sum();
    let total_bytes = kept_bytes + new_bytes;
    ensure!(
        total_bytes <= home.quota_bytes.max(home.used_bytes),
        "{} would hold {}, and the quota is {}. Nothing was sent.",
        if group.is_some() {
            "The group's folder"
        } else {
            "Your home folder"
        },
        ByteSize(total_bytes),
        ByteSize(home.quota_bytes)
    );
    Ok(())
}

fn unsent_bytes(file: &LocalFile) -> u64 {
    match file.facts.digest {
        Some(_) => 0,
        None => file.size,
    }
}
