//! Receives the files that a user sends for a job or for their home folder, within their limits.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::Stream;
use skep_intake::Input;
use skep_model::{Digest, FilePath, User, UserId};
use skep_protocol::transfer::{ContentOffer, ListedFile, MissingContent, Piece, Purpose};
use skep_store::{Blobs, Lease, Store, Uploader};
use tempfile::TempDir;

use crate::content::fair_limits::{FairLimits, Permit};
use crate::content::new_files::{receive_file, with_facts};
use crate::content::pieces::PieceUploads;
use crate::content::quota::{Arrival, Quotas, UserQuota};
use crate::settings::Settings;
use crate::support::blocking;
use crate::{Error, Result};

pub struct UserUploads {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) pieces: Arc<PieceUploads>,
    pub(crate) limits: Arc<FairLimits>,
}

impl UserUploads {
    /// Begins the upload of one submission.
    pub fn begin(self: &Arc<Self>, actor: &User) -> Upload {
        Upload {
            uploads: self.clone(),
            owner: actor.id,
            named: Vec::new(),
            bytes_left: self.settings.upload_limit(),
            arrival: self.quotas.begin_upload(actor.id),
            quota: None,
            permits: Vec::new(),
            scratch: None,
            inputs: Vec::new(),
            lease: self.store.blobs.lease(),
        }
    }

    /// Deletes the copies of contents that were sent ahead, now that a job refers to them.
    pub(crate) fn forget(&self, actor: &User, digests: Vec<Digest>) {
        if digests.is_empty() {
            return;
        }
        let uploads = self.store.uploads(Uploader::User(actor.id));
        tokio::task::spawn_blocking(move || {
            for digest in &digests {
                uploads.forget(digest);
            }
        });
    }

    pub fn too_large(&self) -> Error {
        Error::TooLarge(format!(
            "The upload is larger than the limit of {} MiB. Send less, or put large files in your home folder.",
            self.settings.upload_limit_mb
        ))
    }

    /// Returns those of the offered contents that the user must send.
    pub async fn missing(
        &self,
        actor: &User,
        offer: ContentOffer,
        purpose: Purpose,
    ) -> Result<Vec<MissingContent>> {
        let total = offer
            .contents
            .iter()
            .map(|content| content.size)
            .fold(0, u64::saturating_add);
        if purpose.for_job && total > self.settings.upload_limit() {
            return Err(self.too_large());
        }
        self.pieces
            .missing(actor.id, Uploader::User(actor.id), offer)
            .await
    }

    /// Adds a piece to a large content. What a user has sent and not yet used may fill a home folder and a
    /// job. Beyond that, the oldest of it is deleted.
    pub async fn append(
        &self,
        actor: &User,
        digest: Digest,
        piece: Piece,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let quota = self.quotas.of(actor.id).await?;
        let upload_limit = self.settings.upload_limit();
        if piece.size > quota.bytes.max(upload_limit) {
            return Err(Error::TooLarge(format!(
                "A file of {} fits neither in a job, which may have {}, nor in your quota of {}.",
                ByteSize(piece.size),
                ByteSize(upload_limit),
                ByteSize(quota.bytes)
            )));
        }

        // The content may be meant to replace a file of the home folder.
        let room = (quota.room() + quota.used.home_bytes).min(quota.bytes) + upload_limit;
        let still_to_come = piece.size.saturating_sub(piece.offset);
        let mut arrival = self.quotas.begin_upload(actor.id);
        if piece.size > room || !arrival.add(still_to_come, room) {
            return Err(quota.refusal());
        }
        self.quotas.require_disk_room(still_to_come)?;

        let uploader = Uploader::User(actor.id);
        let unused = self.store.uploads(uploader);
        let spared = digest.clone();
        blocking(move || Ok(unused.trim(room - piece.size, &spared)?)).await?;
        self.pieces.append(uploader, digest, piece, body).await
    }
}

/// The files of one submission, in the order in which they came. They are deleted with it, unless a job
/// has kept them.
pub struct Upload {
    uploads: Arc<UserUploads>,
    owner: UserId,
    /// The contents that the submission named, and did not send.
    pub(crate) named: Vec<Digest>,
    bytes_left: u64,
    arrival: Arrival,
    /// The quota is looked up when the first file comes.
    quota: Option<UserQuota>,
    /// These last as long as the upload does, even if whoever sent it has hung up.
    permits: Vec<Permit>,
    scratch: Option<TempDir>,
    pub(crate) inputs: Vec<Input>,
    /// This holds the stored contents that the job is to have.
    pub(crate) lease: Lease,
}

impl Upload {
    pub fn file_count(&self) -> usize {
        self.inputs.len()
    }

    /// Returns a folder that is deleted with the upload.
    pub(crate) fn scratch(&mut self) -> Result<PathBuf> {
        let scratch = match self.scratch.take() {
            Some(scratch) => scratch,
            None => self.uploads.store.blobs.scratch()?,
        };
        Ok(self.scratch.insert(scratch).path().to_owned())
    }

    pub(crate) async fn acquire_permit_to_plan(&mut self) {
        self.permits
            .push(self.uploads.limits.drafts.acquire(self.owner).await);
    }

    /// Call this once, before reading a long list of files.
    pub async fn acquire_permit_for_long_list(&mut self) {
        self.permits
            .push(self.uploads.limits.manifests.acquire(self.owner).await);
    }

    async fn quota(&mut self) -> Result<UserQuota> {
        match self.quota {
            Some(quota) => Ok(quota),
            None => Ok(*self.quota.insert(self.uploads.quotas.of(self.owner).await?)),
        }
    }

    fn check_file_count(&self, count: usize) -> Result<()> {
        let limit = self.uploads.settings.input_file_limit();
        if count > limit as usize {
            return Err(Error::TooLarge(format!(
                "A job may have at most {limit} files."
            )));
        }
        Ok(())
    }

    pub async fn add(
        &mut self,
        name: &str,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let path = skep_intake::file_name(name)?;
        self.check_file_count(self.inputs.len() + 1)?;
        let quota = self.quota().await?;
        let file = self.scratch()?.join(self.inputs.len().to_string());

        // What the user has already will not count, so one upload is let in whatever they store.
        let room = quota.room() + self.uploads.settings.upload_limit();
        let admit = |bytes: u64| {
            self.bytes_left = self
                .bytes_left
                .checked_sub(bytes)
                .ok_or_else(|| self.uploads.too_large())?;
            if !self.arrival.add(bytes, room) {
                return Err(quota.refusal());
            }
            self.uploads.quotas.require_disk_room(bytes)
        };
        receive_file(&file, content, admit).await?;
        self.inputs.push(Input::new(path, file)?);
        Ok(())
    }

    /// Applies the submission's list of files, which gives their order and their facts, and may name
    /// contents that were sent ahead. Call this after the last [`Self::add`].
    pub async fn apply_list(&mut self, list: Vec<ListedFile>) -> Result<()> {
        self.named = list
            .iter()
            .filter_map(|file| file.facts.digest.clone())
            .collect();
        self.check_file_count(self.inputs.len() + self.named.len())?;
        let uploader = Uploader::User(self.owner);
        self.uploads
            .pieces
            .claim(self.owner, uploader, self.named.clone(), &self.lease)
            .await?;

        let sent = std::mem::take(&mut self.inputs);
        let blobs = self.uploads.store.blobs.clone();
        self.inputs = blocking(move || in_listed_order(list, sent, &blobs)).await?;
        if self.inputs.iter().map(|input| input.size).sum::<u64>()
            > self.uploads.settings.upload_limit()
        {
            return Err(self.uploads.too_large());
        }
        Ok(())
    }
}

/// Returns the listed files, and after them those that were sent without being listed. This blocks.
fn in_listed_order(list: Vec<ListedFile>, sent: Vec<Input>, blobs: &Blobs) -> Result<Vec<Input>> {
    let places: HashMap<FilePath, usize> = sent
        .iter()
        .enumerate()
        .map(|(place, input)| (input.path.clone(), place))
        .collect();
    let mut unlisted: Vec<Option<Input>> = sent.into_iter().map(Some).collect();

    let mut inputs = Vec::new();
    for ListedFile { path, facts } in list {
        let path = skep_intake::file_name(&path)?;
        let input = match &facts.digest {
            Some(digest) => Input::new(path, blobs.path(digest))?,
            None => {
                // A browser writes a quote in a part's name as %22.
                let as_sent = path.as_str().replace('"', "%22").parse()?;
                let place = places.get(&path).or_else(|| places.get(&as_sent));
                let Some(input) = place.and_then(|&place| unlisted[place].take()) else {
                    return Err(Error::invalid(format!(
                        "\"{path}\" is listed twice, or has neither a digest nor a file part."
                    )));
                };
                Input { path, ..input }
            }
        };
        inputs.push(with_facts(input, facts));
    }
    inputs.extend(unlisted.into_iter().flatten());
    Ok(inputs)
}
