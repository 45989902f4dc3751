//! Sends large files ahead of the request that uses them, and finds the files that need not be
//! sent.

use std::cmp::Reverse;
use std::fs::File;
use std::path::Path;

use anyhow::Context;
use skep_client::{Client, LocalFile, TransferMeter};
use skep_model::Content;
use skep_protocol::transfer::{LARGE_FILE_BYTES, Purpose};

use super::digest_of;
use super::progress::{progress_bar, with_progress, with_retries};
use crate::advice::with_submission_advice;

/// Sending less than this in all is quicker than asking what the server has.
const WORTH_ASKING_BYTES: u64 = 1 << 20;

struct Upload<'a> {
    path: &'a Path,
    content: Content,
}

/// Sends the large files that the server lacks. Each file whose content the server then has gets
/// its digest, which keeps it out of the body of the request.
pub(crate) async fn send_ahead(
    client: &Client,
    files: &mut [LocalFile],
    purpose: Purpose,
) -> anyhow::Result<()> {
    let total_bytes = files.iter().map(|file| file.size).sum();
    if total_bytes < WORTH_ASKING_BYTES {
        return Ok(());
    }
    let contents = hash_all(files, total_bytes).await?;

    // The largest go first, so that a job that is too large is refused by the first question.
    let mut offered = contents.clone();
    offered.sort_by_key(|content| Reverse(content.size));
    let uploads = client.uploads(purpose);
    let lacking = uploads
        .lacking(&offered)
        .await
        .map_err(with_submission_advice)?;

    let mut large_files = Vec::new();
    for (file, content) in files.iter_mut().zip(contents) {
        if !lacking.contains_key(&content.digest) {
            file.facts.digest = Some(content.digest);
        } else if file.size >= LARGE_FILE_BYTES {
            file.facts.digest = Some(content.digest.clone());
            large_files.push(Upload {
                path: &file.path,
                content,
            });
        }
    }

    let large_bytes = large_files.iter().map(|upload| upload.content.size).sum();
    let bar = progress_bar("Uploading", large_bytes);
    let meter = TransferMeter::default();
    let send_all = async {
        for Upload { path, content } in large_files {
            let file_meter = meter.part();
            let send = async || {
                uploads
                    .send(&content, || File::open(path), &file_meter)
                    .await
            };
            with_retries(&bar, &meter, send)
                .await
                .with_context(|| format!("Cannot upload {}", path.display()))?;
        }
        Ok(())
    };
    with_progress(&bar, &meter, send_all).await
}

async fn hash_all(files: &[LocalFile], total_bytes: u64) -> anyhow::Result<Vec<Content>> {
    let meter = TransferMeter::default();
    let hashing = tokio::task::spawn_blocking({
        let meter = meter.clone();
        let files = files.to_vec();
        move || files.iter().map(|file| hash(file, &meter)).collect()
    });
    with_progress(&progress_bar("Reading", total_bytes), &meter, hashing).await?
}

fn hash(file: &LocalFile, meter: &TransferMeter) -> anyhow::Result<Content> {
    let digest = digest_of(&file.path, file.size, meter)
        .with_context(|| format!("Cannot read {}", file.path.display()))?;
    Ok(Content {
        digest,
        size: file.size,
    })
}
