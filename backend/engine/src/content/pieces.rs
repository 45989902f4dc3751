//! Receives large contents in pieces, so that a transfer that breaks can go on from where it was.
//!
//! A sender may skip only what the same owner already has. Otherwise a digest would be a way to find out
//! what others store, or to read it.

use std::io;
use std::io::Write;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use skep_model::{Digest, UserId};
use skep_protocol::transfer::{ContentOffer, MAX_CONTENTS, MissingContent, Piece};
use skep_store::{Lease, Store, Uploader};

use crate::support::blocking;
use crate::{Error, Result};

/// A sender that is silent for this long is taken to have been cut off, so that it can resume.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);
/// This much is gathered for each write, since a write takes a trip to another thread.
const WRITE_BYTES: u64 = 1 << 20;

/// Passes a body on, and ends it with an error when the sender falls silent.
pub(crate) fn until_silent(
    body: impl Stream<Item = Result<Bytes>> + Unpin,
) -> impl Stream<Item = Result<Bytes>> {
    futures_util::stream::unfold(body, async |mut body| {
        let next = match tokio::time::timeout(SILENCE_TIMEOUT, body.next()).await {
            Ok(next) => next?,
            Err(_) => Err(Error::invalid("The upload has stalled.")),
        };
        Some((next, body))
    })
}

pub(crate) fn check_content_count(count: usize) -> Result<()> {
    if count > MAX_CONTENTS {
        return Err(Error::TooLarge(format!(
            "One request may name at most {MAX_CONTENTS} contents."
        )));
    }
    Ok(())
}

/// The contents that users and nodes are sending in pieces.
pub(crate) struct PieceUploads {
    pub store: Store,
}

impl PieceUploads {
    /// Returns those of the offered contents that must be sent, each with how much of it has arrived.
    pub async fn missing(
        &self,
        owner: UserId,
        uploader: Uploader,
        offer: ContentOffer,
    ) -> Result<Vec<MissingContent>> {
        check_content_count(offer.contents.len())?;
        let mut digests: Vec<Digest> = offer
            .contents
            .into_iter()
            .map(|content| content.digest)
            .collect();
        digests.sort();
        digests.dedup();

        let new = self.store.contents_new_to(owner, &digests).await?;
        let uploads = self.store.uploads(uploader);
        let blobs = self.store.blobs.clone();
        blocking(move || {
            let mut missing = Vec::new();
            for digest in digests {
                // A damaged content is asked for again, which repairs it.
                let is_needed = new.contains(&digest) || !blobs.is_intact(&digest)?;
                if is_needed && let Some(received) = uploads.received(&digest) {
                    missing.push(MissingContent { received, digest });
                }
            }
            Ok(missing)
        })
        .await
    }

    /// Adds a piece to a content. What arrives before a break is kept.
    pub async fn append(
        &self,
        uploader: Uploader,
        digest: Digest,
        piece: Piece,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let uploads = self.store.uploads(uploader);
        let Some(mut file) = uploads.resume(&digest, piece.offset)? else {
            let message = "This upload is not at that offset, or another request is still adding to it. Ask \
                           again what the server lacks.";
            return Err(Error::Changed(message.into()));
        };

        let body = pin!(body);
        let mut body = pin!(until_silent(body));
        let mut received = piece.offset;
        loop {
            let mut chunks = Vec::new();
            let has_more = gather_chunks(&mut body, &mut chunks, &mut received, piece.size).await;
            file = blocking(move || {
                for chunk in &chunks {
                    file.write_all(chunk)?;
                }
                Ok(file)
            })
            .await?;
            if !has_more? {
                break;
            }
        }

        if received >= piece.size && !blocking(move || Ok(uploads.finish(&digest, file)?)).await? {
            return Err(Error::invalid(
                "What arrived does not match its digest, and was deleted. The file may have changed while it \
                 was being sent.",
            ));
        }
        Ok(())
    }

    /// Puts contents under `lease` that the owner has already, or that `uploader` has sent in pieces.
    pub async fn claim(
        &self,
        owner: UserId,
        uploader: Uploader,
        digests: Vec<Digest>,
        lease: &Lease,
    ) -> Result<()> {
        if digests.is_empty() {
            return Ok(());
        }
        let new = self.store.contents_new_to(owner, &digests).await?;
        let uploads = self.store.uploads(uploader);
        let lease = lease.clone();
        let blobs = self.store.blobs.clone();
        blocking(move || {
            for digest in digests {
                lease.hold(&digest);
                let is_new = new.contains(&digest);
                // The content was read when the sender asked what the server lacks.
                if !is_new && blobs.was_intact_lately(&digest)? {
                    continue;
                }
                let is_stored = match uploads.adopt(&digest, &lease) {
                    // An upload that was adopted before is the very file that is damaged.
                    Ok(()) => is_new || blobs.is_intact(&digest)?,
                    Err(error) if error.kind() == io::ErrorKind::NotFound => false,
                    Err(error) => return Err(error.into()),
                };
                if !is_stored {
                    uploads.forget(&digest);
                    return Err(Error::Changed(format!(
                        "The server does not have the content {digest}. Upload it first."
                    )));
                }
            }
            Ok(())
        })
        .await
    }
}

/// Moves enough of `body` into `chunks` for one write, and counts it in `received`. Returns whether the
/// body goes on. The chunks that came before an error are good.
async fn gather_chunks(
    body: &mut (impl Stream<Item = Result<Bytes>> + Unpin),
    chunks: &mut Vec<Bytes>,
    received: &mut u64,
    size: u64,
) -> Result<bool> {
    let enough = *received + WRITE_BYTES;
    while *received < enough {
        let Some(chunk) = body.next().await.transpose()? else {
            return Ok(false);
        };
        if *received + chunk.len() as u64 > size {
            return Err(Error::invalid("The upload is longer than its size says."));
        }
        *received += chunk.len() as u64;
        chunks.push(chunk);
    }
    Ok(true)
}
