//! Sends large files ahead of the request that uses them, and finds the files that need not be sent.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use skep_client::{Client, LocalFile, Meter};
use skep_model::{Content, Digest};
use skep_protocol::transfer::{LARGE_FILE_BYTES, Purpose};

use crate::progress::{bar, persevere, show};
use crate::submit::with_advice;

/// Sending less than this in all is quicker than asking what the server has.
const WORTH_ASKING_BYTES: u64 = 1 << 20;

/// The digest of the file's first `size` bytes.
pub(crate) fn digest_of(path: &Path, size: u64, meter: &Meter) -> io::Result<Digest> {
    const STEP_BYTES: u64 = 16 << 20;
    let mut file = File::open(path)?.take(size);
    let mut hasher = blake3::Hasher::new();
    loop {
        let before = hasher.count();
        let read = hasher
            .update_reader(file.by_ref().take(STEP_BYTES))?
            .count()
            - before;
        meter.advance(read);
        if read < STEP_BYTES {
            return Ok((*hasher.finalize().as_bytes()).into());
        }
    }
}

async fn contents_of(files: &[LocalFile], total_bytes: u64) -> anyhow::Result<Vec<Content>> {
    let meter = Meter::default();
    let counter = meter.clone();
    let files = files.to_vec();
    let reading = tokio::task::spawn_blocking(move || {
        let content = |file: &LocalFile| {
            let digest = digest_of(&file.path, file.size, &counter)
                .with_context(|| format!("Cannot read {}", file.path.display()))?;
            Ok(Content {
                digest,
                size: file.size,
            })
        };
        files.iter().map(content).collect()
    });
    show(&bar("Reading", total_bytes), &meter, reading).await?
}

/// Gives a digest to each file whose content the server now has.
pub(crate) async fn send_ahead(
    client: &Client,
    files: &mut [LocalFile],
    purpose: Purpose,
) -> anyhow::Result<()> {
    let total_bytes = files.iter().map(|file| file.size).sum();
    if total_bytes < WORTH_ASKING_BYTES {
        return Ok(());
    }
    let contents = contents_of(files, total_bytes).await?;
    let uploads = client.uploads(purpose);
    // The largest go first, so that a job that is too large is refused by the first question.
    let mut offered = contents.clone();
    offered.sort_by_key(|content| std::cmp::Reverse(content.size));
    let lacking = uploads.lacking(&offered).await.map_err(with_advice)?;

    let mut large = Vec::new();
    for (file, content) in files.iter_mut().zip(contents) {
        let is_lacking = lacking.contains_key(&content.digest);
        if !is_lacking || file.size >= LARGE_FILE_BYTES {
            file.facts.digest = Some(content.digest.clone());
            large.extend(is_lacking.then_some((&file.path, content)));
        }
    }

    let bar = bar(
        "Uploading",
        large.iter().map(|(_, content)| content.size).sum(),
    );
    let meter = Meter::default();
    show(&bar, &meter, async {
        for (path, content) in large {
            let own = meter.part();
            let send = async || uploads.send(&content, || File::open(path), &own).await;
            persevere(&bar, &meter, send)
                .await
                .with_context(|| format!("Cannot upload {}", path.display()))?;
        }
        Ok(())
    })
    .await
}
