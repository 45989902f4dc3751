//! What a node may fetch and send for one of its tasks.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use skep_model::{Content, Digest, Job, JobFile, JobState, NodeName, Phase, TaskId};
use skep_protocol::transfer::{ContentOffer, LARGE_FILE_BYTES, MissingContent, Piece, Wanted};
use skep_protocol::worker::{MAX_MESSAGE_BYTES, Pack, PackKind};
use skep_store::{Lease, Uploader};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::pieces::{check_count, until_silent};
use crate::settings::bytes;
use crate::upload::blocking;
use crate::{Download, Engine, Error, Result};

fn no_such_task(task: TaskId) -> Error {
    Error::NotFound(format!("task {task} on this node"))
}

fn no_such_content(job: &Job) -> Error {
    Error::NotFound(format!("such content in job {}", job.id))
}

fn is_running_on(job: &Job, task: TaskId, node: &NodeName) -> bool {
    match task.phase {
        Phase::Build => job.build_attempt == task.attempt && job.builder.as_ref() == Some(node),
        Phase::Run => {
            job.state == JobState::Running
                && job.attempt == task.attempt
                && job.placement.iter().any(|part| part.node == *node)
        }
    }
}

impl Engine {
    /// Fails unless the node has this task now, or has a folder left over from it.
    pub(crate) async fn job_of_task(&self, node: &NodeName, task: TaskId) -> Result<Job> {
        match self.store.job(task.job).await? {
            Some(job)
                if is_running_on(&job, task, node)
                    || self.leftover(node, task).await?.is_some() =>
            {
                Ok(job)
            }
            _ => Err(no_such_task(task)),
        }
    }

    /// A node reads only what belongs to the owner of a job that it has.
    async fn file_for(&self, job: &Job, digest: &Digest) -> Result<JobFile> {
        let file = self.store.file_with_content(job, digest).await?;
        file.ok_or_else(|| no_such_content(job))
    }

    pub async fn task_content(
        &self,
        node: &NodeName,
        task: TaskId,
        digest: Digest,
        wanted: &Wanted,
    ) -> Result<Download> {
        let job = self.job_of_task(node, task).await?;
        self.download(&self.file_for(&job, &digest).await?, wanted)
            .await
    }

    /// Small contents, one after another.
    pub async fn task_contents(
        &self,
        node: &NodeName,
        task: TaskId,
        contents: Vec<Content>,
    ) -> Result<Vec<u8>> {
        check_count(contents.len())?;
        let digests: Vec<Digest> = contents.into_iter().map(|content| content.digest).collect();
        let job = self.job_of_task(node, task).await?;
        if !self
            .store
            .contents_new_to(job.owner, &digests)
            .await?
            .is_empty()
        {
            return Err(no_such_content(&job));
        }

        let blobs = self.store.blobs.clone();
        let read = blocking(move || {
            let mut all = Vec::new();
            for digest in digests {
                if !blobs.is_intact(&digest)? {
                    return Ok(Err(digest));
                }
                let room = MAX_MESSAGE_BYTES - all.len();
                File::open(blobs.path(&digest))?
                    .take(room as u64)
                    .read_to_end(&mut all)?;
            }
            Ok(Ok(all))
        });
        match read.await? {
            Ok(all) => Ok(all),
            Err(damaged) => Err(Error::damaged(&self.file_for(&job, &damaged).await?)),
        }
    }

    pub async fn lacking_of_task(
        &self,
        node: &NodeName,
        task: TaskId,
        offer: ContentOffer,
    ) -> Result<Vec<MissingContent>> {
        let job = self.job_of_task(node, task).await?;
        self.lacking(job.owner, Uploader::Job(job.id), offer).await
    }

    pub async fn append_for_task(
        &self,
        node: &NodeName,
        task: TaskId,
        digest: Digest,
        piece: Piece,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let job = self.job_of_task(node, task).await?;
        if piece.size > bytes(self.settings.result_limit_mb) {
            return Err(Error::TooLarge(format!(
                "A result may have at most {} MiB.",
                self.settings.result_limit_mb
            )));
        }
        self.require_disk_room_for_results(&job, piece.size.saturating_sub(piece.offset))?;
        let _arrival = self
            .room_for_results(
                &job,
                &[Content {
                    digest: digest.clone(),
                    size: piece.size,
                }],
            )
            .await?;
        self.append(Uploader::Job(task.job), digest, piece, body)
            .await
    }

    /// Returns once the files are safe on disk.
    pub async fn receive_pack(
        &self,
        node: &NodeName,
        task: TaskId,
        body: impl Stream<Item = Result<Bytes>> + Send + Unpin + 'static,
    ) -> Result<()> {
        let job = self.job_of_task(node, task).await?;
        let lease = self.store.blobs.lease();
        let body = Box::pin(until_silent(body).map_err(io::Error::other));
        let reader = SyncIoBridge::new(StreamReader::new(body));
        let engine = self.clone();
        let keeper = lease.clone();
        let sender = job.clone();
        let pack = blocking(move || engine.unpack(&sender, reader, &keeper)).await?;
        let mut _arrival = None;
        if pack.kind == PackKind::Results {
            let contents: Vec<Content> = pack.files.iter().map(JobFile::content).collect();
            _arrival = Some(self.room_for_results(&job, &contents).await?);
        }

        let attached: HashSet<Content> = pack.attached.into_iter().collect();
        let mut others: Vec<Content> = pack.files.iter().map(|file| file.content()).collect();
        others.retain(|content| !attached.contains(content));
        let uploader = Uploader::Job(job.id);
        let digests = others
            .iter()
            .map(|content| content.digest.clone())
            .collect();
        self.claim(job.owner, uploader, digests, &lease).await?;

        match pack.kind {
            PackKind::Results => {
                if !self.store.add_results(task, &pack.files).await? {
                    return Err(no_such_task(task));
                }
            }
            PackKind::Removed => {
                if !self.store.add_removals(task, &pack.files).await? {
                    return Err(no_such_task(task));
                }
            }
            PackKind::Images => {
                // No row will refer to them, so after a restart nothing else would show that they can go.
                let digests: Vec<Digest> =
                    pack.files.iter().map(|file| file.digest.clone()).collect();
                self.store.release_contents(&digests).await?;
                self.feeds.drawings.add(job.id, pack.files, &lease);
                if self.job_of_task(node, task).await.is_err() {
                    self.feeds.drawings.forget(job.id);
                }
            }
        }
        let uploads = self.store.uploads(uploader);
        for content in others
            .iter()
            .filter(|content| content.size >= LARGE_FILE_BYTES)
        {
            uploads.forget(&content.digest);
        }
        Ok(())
    }

    /// Stores the attached contents under `lease`. It blocks.
    fn unpack(&self, job: &Job, mut reader: impl Read, lease: &Lease) -> Result<Pack> {
        let mut length = [0; 4];
        reader.read_exact(&mut length)?;
        let mut buffer = Vec::new();
        let head_bytes = u32::from_be_bytes(length).min(MAX_MESSAGE_BYTES as u32);
        reader
            .by_ref()
            .take(head_bytes.into())
            .read_to_end(&mut buffer)?;
        let pack: Pack = serde_json::from_slice(&buffer)
            .map_err(|error| Error::invalid(format!("The list of files is malformed: {error}.")))?;
        check_count(pack.files.len().max(pack.attached.len()))?;

        let sizes = pack.attached.iter().map(|content| content.size);
        let total = sizes.fold(0, u64::saturating_add);
        if total > MAX_MESSAGE_BYTES as u64 {
            return Err(Error::TooLarge(
                "Large files must be sent one by one.".into(),
            ));
        }
        self.require_disk_room_for_results(job, total)?;

        let scratch = self.store.blobs.scratch()?;
        let mut paths = Vec::new();
        for content in &pack.attached {
            buffer.resize(content.size as usize, 0);
            reader.read_exact(&mut buffer)?;
            if Digest::from(*blake3::hash(&buffer).as_bytes()) != content.digest {
                return Err(Error::Changed("A file arrived damaged.".into()));
            }
            let path = scratch.path().join(paths.len().to_string());
            std::fs::write(&path, &buffer)?;
            paths.push(path);
        }
        let digests = pack.attached.iter().map(|content| &content.digest);
        lease.keep(digests.zip(paths.iter().map(|path| path.as_path())))?;
        Ok(pack)
    }
}
