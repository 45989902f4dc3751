//! Receives large contents in pieces, so that a transfer that breaks can go on from where it was.
//!
//! A sender may skip only what the same owner already has. Otherwise a digest would be a way to find out
//! what others store, or to read it.

use std::io::{self, Write};
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::{Stream, StreamExt};
use skep_model::{Digest, User, UserId};
use skep_protocol::transfer::{ContentOffer, MAX_CONTENTS, MissingContent, Piece, Purpose};
use skep_store::{Lease, Uploader};

use crate::upload::blocking;
use crate::{Engine, Error, Result};

/// A sender that is silent for this long is taken to have been cut off, so that it can resume.
const SILENCE: Duration = Duration::from_secs(20);
const WRITE_BYTES: usize = 1 << 20;

/// Ends with an error when the sender falls silent.
pub(crate) fn until_silent(
    body: impl Stream<Item = Result<Bytes>> + Unpin,
) -> impl Stream<Item = Result<Bytes>> {
    futures_util::stream::unfold(body, async |mut body| {
        let silent = || Some(Err(Error::invalid("The upload has stalled.")));
        let next = tokio::time::timeout(SILENCE, body.next())
            .await
            .unwrap_or_else(|_| silent());
        Some((next?, body))
    })
}

pub(crate) fn check_count(contents: usize) -> Result<()> {
    if contents > MAX_CONTENTS {
        return Err(Error::TooLarge(format!(
            "One request may name at most {MAX_CONTENTS} contents."
        )));
    }
    Ok(())
}

impl Engine {
    pub async fn lacking_of_user(
        &self,
        actor: &User,
        offer: ContentOffer,
        purpose: Purpose,
    ) -> Result<Vec<MissingContent>> {
        let sizes = offer.contents.iter().map(|content| content.size);
        if purpose.for_job && sizes.fold(0, u64::saturating_add) > self.upload_limit() {
            return Err(self.upload_too_large());
        }
        self.lacking(actor.id, Uploader::User(actor.id), offer)
            .await
    }

    /// What a user has sent and not yet used may fill a home folder and a job. Beyond that the oldest goes.
    pub async fn append_for_user(
        &self,
        actor: &User,
        digest: Digest,
        piece: Piece,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let quota = self.quota(actor.id).await?;
        if piece.size > quota.bytes.max(self.upload_limit()) {
            return Err(Error::TooLarge(format!(
                "A file of {} fits neither in a job, which may have {}, nor in your quota of {}.",
                ByteSize(piece.size),
                ByteSize(self.upload_limit()),
                ByteSize(quota.bytes)
            )));
        }
        let uploader = Uploader::User(actor.id);
        let uploads = self.store.uploads(uploader);
        // It may be to replace a file of the home folder.
        let most = (quota.room() + quota.used.home_bytes).min(quota.bytes) + self.upload_limit();
        let rest = piece.size.saturating_sub(piece.offset);
        let mut arrival = self.arrival(actor.id);
        if piece.size > most || !arrival.add(rest, most) {
            return Err(quota.refusal());
        }
        self.require_disk_room(rest)?;

        let room = most - piece.size;
        let spared = digest.clone();
        blocking(move || Ok(uploads.trim(room, &spared)?)).await?;
        self.append(uploader, digest, piece, body).await
    }

    pub(crate) async fn lacking(
        &self,
        owner: UserId,
        uploader: Uploader,
        offer: ContentOffer,
    ) -> Result<Vec<MissingContent>> {
        check_count(offer.contents.len())?;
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
            let mut lacking = Vec::new();
            for digest in digests {
                // A damaged content is asked for again, which repairs it.
                let is_needed = new.contains(&digest) || !blobs.is_intact(&digest)?;
                if is_needed && let Some(received) = uploads.received(&digest) {
                    lacking.push(MissingContent { received, digest });
                }
            }
            Ok(lacking)
        })
        .await
    }

    /// What arrives before a break is kept.
    pub(crate) async fn append(
        &self,
        uploader: Uploader,
        digest: Digest,
        piece: Piece,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let uploads = self.store.uploads(uploader);
        let mut part = uploads.resume(&digest, piece.offset)?.ok_or_else(|| {
Error::Changed("This upload is not at that offset, or another request is still adding to it. Ask again what the server lacks.".into())
})?;

        let body = pin!(body);
        let mut body = pin!(until_silent(body));
        let mut received = piece.offset;
        let mut is_over = false;
        while !is_over {
            let mut chunks = Vec::new();
            let mut fault = None;
            let until = received + WRITE_BYTES as u64;
            while received < until && !is_over && fault.is_none() {
                match body.next().await {
                    Some(Ok(chunk)) if received + chunk.len() as u64 > piece.size => {
                        fault = Some(Error::invalid("The upload is longer than its size says."))
                    }
                    Some(Ok(chunk)) => {
                        received += chunk.len() as u64;
                        chunks.push(chunk);
                    }
                    Some(Err(error)) => fault = Some(error),
                    None => is_over = true,
                }
            }
            part = blocking(move || {
                chunks.iter().try_for_each(|chunk| part.write_all(chunk))?;
                fault.map_or(Ok(part), Err)
            })
            .await?;
        }

        if received >= piece.size && !blocking(move || Ok(uploads.finish(&digest, part)?)).await? {
            return Err(Error::invalid(
                "What arrived does not match its digest, and was deleted. The file may have changed while it was being sent.",
            ));
        }
        Ok(())
    }

    /// Puts contents under `lease` that the owner has, or that `uploader` has sent in pieces.
    pub(crate) async fn claim(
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
                // It was read when the sender asked what the server lacks.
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
