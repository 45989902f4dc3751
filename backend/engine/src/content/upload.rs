//! Receives files, streaming them to disk within a limit, and stores them once they are wanted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::pin::pin;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use skep_intake::Input;
use skep_model::{Digest, FilePath, JobFile, User, UserId};
use skep_protocol::transfer::{FileFacts, ListedFile};
use skep_store::{Lease, Uploader};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::download::verify;
use crate::quota::{Arrival, Quota};
use crate::settings::bytes;
use crate::{Engine, Error, Result, Turn, now};

/// The files of one submission, in the order in which they came. They go with it, unless they are kept.
pub struct Upload {
    engine: Engine,
    owner: UserId,
    /// Contents that were named and not sent with it.
    pub(crate) named: Vec<Digest>,
    bytes_left: u64,
    arrival: Arrival,
    /// It is looked up when the first file comes.
    quota: Option<Quota>,
    /// These last as long as the upload does, even if whoever sent it has hung up.
    turns: Vec<Turn>,
    scratch: Option<TempDir>,
    pub(crate) inputs: Vec<Input>,
    /// Holds the stored contents that the job is to have.
    pub(crate) lease: Lease,
}

impl Engine {
    /// The limits on what comes out of this user's archives, for which there must be room while it is looked at.
    pub(crate) async fn unpacking_limits(&self, user: UserId) -> Result<skep_intake::Limits> {
        let limits = self.settings.intake_limits();
        let room = self.quota(user).await?.room() + self.upload_limit();
        self.require_disk_room(0)?;
        let unpacked_bytes = limits.unpacked_bytes.min(room).min(self.disk_space()?.room);
        Ok(skep_intake::Limits {
            unpacked_bytes,
            ..limits
        })
    }

    pub fn upload(&self, actor: &User) -> Upload {
        Upload {
            engine: self.clone(),
            owner: actor.id,
            named: Vec::new(),
            bytes_left: self.upload_limit(),
            arrival: self.arrival(actor.id),
            quota: None,
            turns: Vec::new(),
            scratch: None,
            inputs: Vec::new(),
            lease: self.store.blobs.lease(),
        }
    }

    pub fn upload_limit(&self) -> u64 {
        bytes(self.settings.upload_limit_mb)
    }

    pub fn upload_too_large(&self) -> Error {
        Error::TooLarge(format!(
            "The upload is larger than the limit of {} MiB. Send less, or put large files in your home folder.",
            self.settings.upload_limit_mb
        ))
    }

    /// Makes sure that the files' contents exist, and will for as long as `lease` does.
    pub(crate) async fn lease_contents(
        &self,
        lease: &Lease,
        files: Vec<JobFile>,
    ) -> Result<Vec<JobFile>> {
        if files.is_empty() {
            return Ok(files);
        }
        let lease = lease.clone();
        let blobs = self.store.blobs.clone();
        blocking(move || {
            for file in &files {
                lease.hold(&file.digest);
                if !blobs.looks_intact(&file.digest, file.size)? {
                    return Err(Error::damaged(file));
                }
            }
            Ok(files)
        })
        .await
    }

    /// As [`Self::lease_contents`], and it also reads them to see that they are intact. A very large one is
    /// left to the node that fetches it, since the server makes nothing from those.
    pub(crate) async fn verified_contents(
        &self,
        lease: &Lease,
        files: Vec<JobFile>,
    ) -> Result<Vec<JobFile>> {
        let files = self.lease_contents(lease, files).await?;
        if files.is_empty() {
            return Ok(files);
        }
        let blobs = self.store.blobs.clone();
        let largest = bytes(self.settings.unpacked_limit_mb);
        blocking(move || {
            for file in files.iter().filter(|file| file.size <= largest) {
                verify(&blobs, file)?;
            }
            Ok(files)
        })
        .await
    }

    pub(crate) async fn stored_inputs(
        &self,
        lease: &Lease,
        files: Vec<JobFile>,
    ) -> Result<Vec<Input>> {
        let input = |file: JobFile| Input {
            path: file.path,
            content: self.store.blobs.path(&file.digest),
            size: file.size,
            executable: file.executable,
            modified_at: file.modified_at,
            digest: Some(file.digest),
        };
        Ok(self
            .verified_contents(lease, files)
            .await?
            .into_iter()
            .map(input)
            .collect())
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::internal)?
}

/// Writes `content` to a new file. `admit` is asked before each chunk, with its length.
pub(crate) async fn receive(
    file: &Path,
    content: impl Stream<Item = Result<Bytes>>,
    mut admit: impl FnMut(u64) -> Result<()>,
) -> Result<()> {
    let mut file = tokio::fs::File::from_std(std::fs::File::create_new(file)?);
    let mut content = pin!(content);
    while let Some(bytes) = content.next().await.transpose()? {
        admit(bytes.len() as u64)?;
        file.write_all(&bytes).await?;
    }
    Ok(file.flush().await?)
}

pub(crate) fn with_facts(input: Input, facts: FileFacts) -> Input {
    Input {
        executable: input.executable || facts.executable,
        // The sender's clock may be ahead.
        modified_at: facts.modified_at.map(|time| time.min(now())),
        digest: facts.digest,
        ..input
    }
}

/// Files whose contents are not all stored yet.
pub(crate) struct Digested {
    pub files: Vec<JobFile>,
    new: Vec<(Digest, PathBuf)>,
}

impl Digested {
    /// It blocks.
    pub fn of(inputs: Vec<Input>) -> Result<Self> {
        let mut files = Vec::new();
        let mut new = Vec::new();
        for input in inputs {
            let digest = match input.digest {
                Some(digest) => digest,
                None => {
                    let digest = skep_store::digest_of(&input.content)?;
                    new.push((digest.clone(), input.content));
                    digest
                }
            };
            files.push(JobFile {
                path: input.path,
                digest,
                size: input.size,
                executable: input.executable,
                modified_at: input.modified_at,
            });
        }
        Ok(Self { files, new })
    }

    /// Stores the contents that are not stored yet. It blocks.
    pub fn keep(self, lease: &Lease) -> Result<Vec<JobFile>> {
        lease.keep(
            self.new
                .iter()
                .map(|(digest, content)| (digest, content.as_path())),
        )?;
        Ok(self.files)
    }
}

impl Upload {
    pub fn files(&self) -> usize {
        self.inputs.len()
    }

    pub(crate) fn scratch(&mut self) -> Result<PathBuf> {
        let scratch = self
            .scratch
            .take()
            .map_or_else(|| self.engine.store.blobs.scratch(), Ok)?;
        Ok(self.scratch.insert(scratch).path().to_owned())
    }

    pub(crate) async fn take_turn_to_draft(&mut self) {
        self.turns
            .push(self.engine.shared.drafts.take(self.owner).await);
    }

    /// Call this once, before reading a long list of files.
    pub async fn take_turn_for_long_list(&mut self) {
        self.turns
            .push(self.engine.shared.manifests.take(self.owner).await);
    }

    async fn quota(&mut self) -> Result<Quota> {
        match self.quota {
            Some(quota) => Ok(quota),
            None => Ok(*self.quota.insert(self.engine.quota(self.owner).await?)),
        }
    }

    fn check_count(&self, files: usize) -> Result<()> {
        let most = self.engine.settings.input_file_limit();
        if files > most as usize {
            return Err(Error::TooLarge(format!(
                "A job may have at most {most} files."
            )));
        }
        Ok(())
    }

    /// Call this after the last [`Self::add`]. The listed files come first, in the list's order.
    pub async fn apply_list(&mut self, list: Vec<ListedFile>) -> Result<()> {
        self.named = list
            .iter()
            .filter_map(|file| file.facts.digest.clone())
            .collect();
        self.check_count(self.inputs.len() + self.named.len())?;
        self.engine
            .claim(
                self.owner,
                Uploader::User(self.owner),
                self.named.clone(),
                &self.lease,
            )
            .await?;

        let sent = std::mem::take(&mut self.inputs);
        let blobs = self.engine.store.blobs.clone();
        self.inputs = blocking(move || {
            let places: HashMap<FilePath, usize> = sent
                .iter()
                .enumerate()
                .map(|(at, input)| (input.path.clone(), at))
                .collect();
            let mut sent: Vec<Option<Input>> = sent.into_iter().map(Some).collect();
            let mut inputs = Vec::new();
            for ListedFile { path, facts } in list {
                let path = skep_intake::file_name(&path)?;
                let input = match &facts.digest {
                    Some(digest) => Input::new(path, blobs.path(digest))?,
                    None => {
                        // A browser writes a quote in a part's name as %22.
                        let as_sent = path.as_str().replace('"', "%22").parse()?;
                        let at = places.get(&path).or_else(|| places.get(&as_sent));
                        let input = at.and_then(|&at| sent[at].take()).ok_or_else(|| {
Error::invalid(format!("\"{path}\" is listed twice, or has neither a digest nor a file part."))
})?;
                        Input { path, ..input }
                    }
                };
                inputs.push(with_facts(input, facts));
            }
            inputs.extend(sent.into_iter().flatten());
            Ok(inputs)
        })
        .await?;

        if self.inputs.iter().map(|input| input.size).sum::<u64>() > self.engine.upload_limit() {
            return Err(self.engine.upload_too_large());
        }
        Ok(())
    }

    pub async fn add(
        &mut self,
        name: &str,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let path = skep_intake::file_name(name)?;
        self.check_count(self.inputs.len() + 1)?;
        let quota = self.quota().await?;
        let file = self.scratch()?.join(self.inputs.len().to_string());
        // What the user has already will not count, so one upload is let in whatever they store.
        let room = quota.room() + self.engine.upload_limit();
        let admit = |bytes: u64| {
            self.bytes_left = self
                .bytes_left
                .checked_sub(bytes)
                .ok_or_else(|| self.engine.upload_too_large())?;
            if !self.arrival.add(bytes, room) {
                return Err(quota.refusal());
            }
            self.engine.require_disk_room(bytes)
        };
        receive(&file, content, admit).await?;
        self.inputs.push(Input::new(path, file)?);
        Ok(())
    }
}
