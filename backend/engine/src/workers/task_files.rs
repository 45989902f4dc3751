//! What a node may fetch and send for one of its tasks.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use skep_model::records::LeftoverFolder;
use skep_model::{Content, Digest, Job, JobFile, JobState, NodeName, Phase, TaskId};
use skep_protocol::transfer::{ContentOffer, LARGE_FILE_BYTES, MissingContent, Piece, Wanted};
use skep_protocol::worker::{Inheritance, MAX_MESSAGE_BYTES, Pack, PackKind};
use skep_store::{Lease, Store, Uploader};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::content::download::Download;
use crate::content::pieces::{PieceUploads, check_content_count, until_silent};
use crate::content::quota::Quotas;
use crate::content::{Contents, verify_content};
use crate::inheritance::InheritedFiles;
use crate::running::RunningJobs;
use crate::settings::{Settings, bytes};
use crate::support::{blocking, now};
use crate::workers::shell_tasks::ShellTasks;
use crate::{Error, Result};

pub struct TaskFiles {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) running: Arc<RunningJobs>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) pieces: Arc<PieceUploads>,
    pub(crate) inherited: Arc<InheritedFiles>,
    pub(crate) shells: Arc<ShellTasks>,
}

fn no_such_task(task: TaskId) -> Error {
    Error::NotFound(format!("task {task} on this node"))
}

fn no_such_content(job: &Job) -> Error {
    Error::NotFound(format!("such content in job {}", job.id))
}

pub(crate) fn is_running_on(job: &Job, task: TaskId, node: &NodeName) -> bool {
    match task.phase {
        // The number of a shell is not that of any job.
        Phase::Shell => false,
        Phase::Build => job.build_attempt == task.attempt && job.builder.as_ref() == Some(node),
        Phase::Run => {
            job.state == JobState::Running
                && job.attempt == task.attempt
                && job
                    .placement
                    .iter()
                    .any(|assignment| assignment.node == *node)
        }
    }
}

pub(crate) async fn find_leftover(
    store: &Store,
    node: &NodeName,
    task: TaskId,
) -> Result<Option<LeftoverFolder>> {
    let folders = store.leftovers(task.job, now()).await?;
    Ok(folders
        .into_iter()
        .find(|folder| folder.task == task && folder.node == *node))
}

/// This fails unless the node has the task now, or has a folder left over from it.
pub(crate) async fn job_of_task(store: &Store, node: &NodeName, task: TaskId) -> Result<Job> {
    let job = store
        .job(task.job)
        .await?
        .ok_or_else(|| no_such_task(task))?;
    if !is_running_on(&job, task, node) && find_leftover(store, node, task).await?.is_none() {
        return Err(no_such_task(task));
    }
    Ok(job)
}

impl TaskFiles {
    /// A node may read only what belongs to the owner of a job that it has.
    async fn owners_file(&self, job: &Job, digest: &Digest) -> Result<JobFile> {
        self.store
            .file_with_content(job, digest)
            .await?
            .ok_or_else(|| no_such_content(job))
    }

    /// Returns the archive of the task's environment, if that has this content. It may be another
    /// user's, and a shell has no other file.
    async fn environment_archive(
        &self,
        node: &NodeName,
        task: TaskId,
        digest: &Digest,
    ) -> Result<Option<JobFile>> {
        let given = match self.shells.on_node(node, task) {
            Some(shell) => shell.environment,
            None => job_of_task(&self.store, node, task)
                .await?
                .plan
                .given_environment
                .map(|given| *given),
        };
        let archive = given
            .and_then(|given| given.built)
            .map(|built| built.for_task.archive);
        let Some(Content { digest, size }) = archive.filter(|archive| archive.digest == *digest)
        else {
            return Ok(None);
        };
        Ok(Some(JobFile {
            path: skep_model::ENVIRONMENT_ARCHIVE_FILE.parse()?,
            digest,
            size,
            executable: false,
            modified_at: None,
        }))
    }

    pub async fn inheritance(&self, node: &NodeName, task: TaskId) -> Result<Inheritance> {
        let job = job_of_task(&self.store, node, task).await?;
        self.inherited.for_starting(&job).await
    }

    pub async fn content(
        &self,
        node: &NodeName,
        task: TaskId,
        digest: Digest,
        wanted: &Wanted,
    ) -> Result<Download> {
        if let Some(archive) = self.environment_archive(node, task, &digest).await? {
            return self.contents.download(&archive, wanted).await;
        }
        let job = job_of_task(&self.store, node, task).await?;
        let file = self.owners_file(&job, &digest).await?;
        self.contents.download(&file, wanted).await
    }

    /// Returns several small contents, one after another.
    pub async fn small_contents(
        &self,
        node: &NodeName,
        task: TaskId,
        contents: Vec<Content>,
    ) -> Result<Vec<u8>> {
        check_content_count(contents.len())?;
        let digests: Vec<Digest> = contents.into_iter().map(|content| content.digest).collect();
        if let [digest] = &digests[..]
            && let Some(archive) = self.environment_archive(node, task, digest).await?
            && archive.size <= MAX_MESSAGE_BYTES as u64
        {
            let blobs = self.store.blobs.clone();
            return blocking(move || {
                verify_content(&blobs, &archive)?;
                Ok(std::fs::read(blobs.path(&archive.digest))?)
            })
            .await;
        }
        let job = job_of_task(&self.store, node, task).await?;
        // A small environment comes together with the job's own files, and may be another user's.
        let archive = job
            .plan
            .task_environment()
            .map(|environment| &environment.archive.digest);
        let own: Vec<Digest> = digests
            .iter()
            .filter(|digest| Some(*digest) != archive)
            .cloned()
            .collect();
        if !self
            .store
            .contents_new_to(job.storage_owner(), &own)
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
            Err(damaged) => Err(Error::damaged(&self.owners_file(&job, &damaged).await?)),
        }
    }

    /// Returns those of the offered contents that the node must send.
    pub async fn missing(
        &self,
        node: &NodeName,
        task: TaskId,
        offer: ContentOffer,
    ) -> Result<Vec<MissingContent>> {
        let job = job_of_task(&self.store, node, task).await?;
        self.pieces
            .missing(job.storage_owner(), Uploader::Job(job.id), offer)
            .await
    }

    /// Adds a piece to a large result.
    pub async fn append(
        &self,
        node: &NodeName,
        task: TaskId,
        digest: Digest,
        piece: Piece,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let job = job_of_task(&self.store, node, task).await?;
        if piece.size > bytes(self.settings.result_limit_mb) {
            return Err(Error::TooLarge(format!(
                "A result may have at most {} MiB.",
                self.settings.result_limit_mb
            )));
        }
        self.quotas
            .require_disk_room_for_results(&job, piece.size.saturating_sub(piece.offset))?;
        let content = Content {
            digest: digest.clone(),
            size: piece.size,
        };
        let _reserved = self.quotas.reserve_for_results(&job, &[content]).await?;
        self.pieces
            .append(Uploader::Job(task.job), digest, piece, body)
            .await
    }

    /// Takes a list of files, with the contents of the small ones. It returns once they are safe on disk.
    pub async fn receive_pack(
        self: &Arc<Self>,
        node: &NodeName,
        task: TaskId,
        body: impl Stream<Item = Result<Bytes>> + Send + Unpin + 'static,
    ) -> Result<()> {
        let job = job_of_task(&self.store, node, task).await?;
        let lease = self.store.blobs.lease();
        let body = Box::pin(until_silent(body).map_err(io::Error::other));
        let reader = SyncIoBridge::new(StreamReader::new(body));
        let pack = blocking({
            let files = self.clone();
            let job = job.clone();
            let lease = lease.clone();
            move || files.store_attached(&job, reader, &lease)
        })
        .await?;

        let mut contents: Vec<Content> = pack.files.iter().map(JobFile::content).collect();
        let mut _reserved = None;
        if pack.kind == PackKind::Results {
            _reserved = Some(self.quotas.reserve_for_results(&job, &contents).await?);
        }

        // The other contents were sent ahead in pieces, or the job's owner has them already.
        let attached: HashSet<&Content> = pack.attached.iter().collect();
        contents.retain(|content| !attached.contains(content));
        let uploader = Uploader::Job(job.id);
        let digests = contents
            .iter()
            .map(|content| content.digest.clone())
            .collect();
        self.pieces
            .claim(job.storage_owner(), uploader, digests, &lease)
            .await?;

        self.add_files(node, task, pack, &lease).await?;
        let uploads = self.store.uploads(uploader);
        for content in contents
            .iter()
            .filter(|content| content.size >= LARGE_FILE_BYTES)
        {
            uploads.forget(&content.digest);
        }
        Ok(())
    }

    async fn add_files(
        &self,
        node: &NodeName,
        task: TaskId,
        pack: Pack,
        lease: &Lease,
    ) -> Result<()> {
        let is_wanted = match pack.kind {
            PackKind::Results => self.store.add_results(task, &pack.files).await?,
            PackKind::Removed => self.store.add_removals(task, &pack.files).await?,
            PackKind::Images => {
                // No row will refer to these, so after a restart nothing else would show that they can go.
                let digests: Vec<Digest> =
                    pack.files.iter().map(|file| file.digest.clone()).collect();
                self.store.release_contents(&digests).await?;
                self.running.images.add(task.job, pack.files, lease);
                // The job may have ended, and its images been forgotten, while these arrived.
                if job_of_task(&self.store, node, task).await.is_err() {
                    self.running.images.forget(task.job);
                }
                true
            }
        };
        if is_wanted {
            Ok(())
        } else {
            Err(no_such_task(task))
        }
    }

    /// Reads a pack, and stores its attached contents under `lease`. This blocks.
    fn store_attached(&self, job: &Job, mut reader: impl Read, lease: &Lease) -> Result<Pack> {
        let pack = read_pack_header(&mut reader)?;
        let total = pack
            .attached
            .iter()
            .map(|content| content.size)
            .fold(0, u64::saturating_add);
        if total > MAX_MESSAGE_BYTES as u64 {
            return Err(Error::TooLarge(
                "Large files must be sent one by one.".into(),
            ));
        }
        self.quotas.require_disk_room_for_results(job, total)?;

        let scratch = self.store.blobs.scratch()?;
        let mut buffer = Vec::new();
        let mut written = Vec::new();
        for content in &pack.attached {
            buffer.resize(content.size as usize, 0);
            reader.read_exact(&mut buffer)?;
            if Digest::from(*blake3::hash(&buffer).as_bytes()) != content.digest {
                return Err(Error::Changed("A file arrived damaged.".into()));
            }
            let path = scratch.path().join(written.len().to_string());
            std::fs::write(&path, &buffer)?;
            written.push((&content.digest, path));
        }
        lease.keep(
            written
                .iter()
                .map(|(digest, path)| (*digest, path.as_path())),
        )?;
        Ok(pack)
    }
}

/// The header is JSON, after four bytes that give its length.
fn read_pack_header(reader: &mut impl Read) -> Result<Pack> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length).min(MAX_MESSAGE_BYTES as u32);
    let mut json = Vec::new();
    reader.take(length.into()).read_to_end(&mut json)?;

    let pack: Pack = serde_json::from_slice(&json)
        .map_err(|error| Error::invalid(format!("The list of files is malformed: {error}.")))?;
    check_content_count(pack.files.len().max(pack.attached.len()))?;
    Ok(pack)
}
