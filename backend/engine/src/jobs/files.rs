//! A job's files, and the images that it writes while it runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard};

use skep_model::{FileOrigin, FilePath, Job, JobFile, JobId, User};
use skep_protocol::rest;

use skep_protocol::transfer::Wanted;
use skep_protocol::worker::FileRequest;
use skep_store::Lease;

use crate::{Download, Engine, Error, Result};

/// Of a running job, the newest are kept.
const MAX_IMAGES: usize = 100;
const MAX_LISTED_ON_NODE: usize = 1_000_000;
/// A job's page looks at no more files than this, and waits no longer for its node.
const MAX_GLANCED_AT: usize = 2000;
const GLANCE: std::time::Duration = std::time::Duration::from_millis(500);

/// They are in memory only. A worker tells of them again when it connects.
#[derive(Default)]
pub(crate) struct Drawings(Mutex<HashMap<JobId, Vec<(JobFile, Lease)>>>);

impl Drawings {
    fn all(&self) -> MutexGuard<'_, HashMap<JobId, Vec<(JobFile, Lease)>>> {
        self.0.lock().expect("no holder of this lock panics")
    }

    pub fn add(&self, job: JobId, new: Vec<JobFile>, lease: &Lease) {
        let mut all = self.all();
        let images = all.entry(job).or_default();
        for image in new
            .into_iter()
            .filter(|image| image.path.image_type().is_some())
            .take(MAX_IMAGES)
        {
            images.retain(|(old, _)| old.path != image.path);
            images.push((image, lease.clone()));
        }
        images.drain(..images.len().saturating_sub(MAX_IMAGES));
    }

    pub fn forget(&self, job: JobId) {
        self.all().remove(&job);
    }

    fn of(&self, job: JobId) -> Vec<JobFile> {
        let all = self.all();
        let images = all.get(&job).into_iter().flatten();
        images.map(|(image, _)| image.clone()).collect()
    }
}

/// Lists the latest version of each file. Of two stored versions of one, the later must come last.
fn combined(
    job: &Job,
    stored: impl Iterator<Item = (FileOrigin, JobFile)>,
    on_node: Vec<rest::File>,
) -> Vec<rest::File> {
    let mut files = BTreeMap::new();
    for (origin, file) in stored {
        let shown = rest::File {
            path: file.path.clone(),
            size: file.size,
            executable: file.executable,
            origin,
            modified_at: file.modified_at,
            digest: Some(file.digest),
        };
        files.insert(file.path, shown);
    }
    for file in on_node {
        let is_collected = job.state.is_final()
            && files
                .get(&file.path)
                .is_some_and(|stored| stored.origin == FileOrigin::Output);
        if !is_collected {
            files.insert(file.path.clone(), file);
        }
    }
    files
        .into_values()
        .filter(|file| !file.path.is_folder_mark())
        .collect()
}

/// So that `frame-2.png` comes before `frame-10.png`.
fn in_counting_order(path: &FilePath) -> (usize, FilePath) {
    (path.as_str().len(), path.clone())
}

impl Engine {
    /// The latest version of each file, by path.
    pub(crate) async fn latest_files(
        &self,
        actor: &User,
        job: JobId,
    ) -> Result<impl Iterator<Item = (FileOrigin, JobFile)>> {
        let all = self
            .shared
            .listings
            .run(actor.id, self.store.job_files(job))
            .await?
            .into_iter();
        Ok(all
            .map(|(origin, file)| (file.path.clone(), (origin, file)))
            .collect::<BTreeMap<_, _>>()
            .into_values())
    }

    /// By path. What a running job has written so far is among them.
    pub async fn files(&self, actor: &User, id: JobId) -> Result<Vec<rest::File>> {
        let job = self.visible_job(actor, id).await?;
        // The node is asked first, since its folder goes once the results are stored.
        let on_node = match self.files_on_node(&job, MAX_LISTED_ON_NODE).await {
            Err(Error::NodeAway(_)) if job.state.is_final() => Vec::new(),
            on_node => on_node?,
        };
        Ok(combined(&job, self.latest_files(actor, id).await?, on_node))
    }

    /// The first few files with results first, and how many there are in all. It is quick enough to ask
    /// every second, and so counts only part of a very large folder on a node.
    pub async fn some_files(
        &self,
        actor: &User,
        id: JobId,
        most: usize,
    ) -> Result<(Vec<rest::File>, usize)> {
        let job = self.visible_job(actor, id).await?;
        let asking = tokio::time::timeout(GLANCE, self.files_on_node(&job, MAX_GLANCED_AT));
        let on_node = asking
            .await
            .ok()
            .and_then(|files| files.ok())
            .unwrap_or_default();
        let (stored, stored_count) = self.store.some_job_files(id, MAX_GLANCED_AT as u32).await?;
        let mut files = combined(&job, stored.into_iter(), on_node);
        let count = files.len().max(stored_count as usize);
        files.sort_by_key(|file| file.origin != FileOrigin::Output);
        files.truncate(most);
        Ok((files, count))
    }

    /// The file as it is now.
    pub async fn open_file(
        &self,
        actor: &User,
        id: JobId,
        path: &str,
        wanted: &Wanted,
    ) -> Result<Download> {
        let job = self.visible_job(actor, id).await?;
        let is_stored = job.state.is_final()
            && (job.folder_kept_until.is_none()
                || matches!(
                    self.store.job_file(id, path).await?,
                    Some((FileOrigin::Output, _))
                ));
        if !is_stored && let Ok(path) = path.parse() {
            let sought = FileRequest::File {
                path,
                wanted: wanted.clone(),
            };
            if let Some(download) = self.ask_node(&job, sought).await? {
                return Ok(download);
            }
        }
        let (_, file) = self
            .store
            .job_file(id, path)
            .await?
            .ok_or_else(|| absent(path, id))?;
        self.download_for(actor, &file, wanted).await
    }

    /// Those that its run has written so far. The newest is last, as far as that is known.
    pub async fn images(&self, actor: &User, id: JobId) -> Result<Vec<rest::Image>> {
        // Looked at first, since they are forgotten when it ends.
        let mut images = self.feeds.drawings.of(id);
        if self.visible_job(actor, id).await?.state.is_final() {
            let written = self
                .latest_files(actor, id)
                .await?
                .filter(|(origin, _)| *origin == FileOrigin::Output);
            images = written
                .map(|(_, file)| file)
                .filter(|file| file.path.image_type().is_some())
                .collect();
            images.sort_by_cached_key(|image| in_counting_order(&image.path));
        }
        Ok(images
            .into_iter()
            .map(|image| rest::Image {
                path: image.path,
                digest: image.digest.to_string(),
            })
            .collect())
    }

    /// As [`Self::open_file`], or else as the running job last wrote it.
    pub async fn open_image(&self, actor: &User, id: JobId, path: &str) -> Result<Download> {
        self.visible_job(actor, id).await?;
        let whole = Wanted::default();
        let mut drawn = self.feeds.drawings.of(id).into_iter();
        match drawn.find(|image| image.path.as_str() == path) {
            Some(image) => self.download_for(actor, &image, &whole).await,
            None => self.open_file(actor, id, path, &whole).await,
        }
    }

    /// What the run wrote; or, if a folder is named, all that the job has there.
    pub async fn job_archive(
        &self,
        actor: &User,
        id: JobId,
        folder: Option<&str>,
    ) -> Result<crate::Archive> {
        self.job_with_files(actor, id).await?;
        let turn = self.shared.archives.take(actor.id).await;
        let top = folder.map(crate::homes::place).transpose()?;
        let is_wanted = |(origin, file): &(FileOrigin, JobFile)| match &top {
            None => *origin == FileOrigin::Output,
            Some(top) => top.as_ref().is_none_or(|top| file.path.is_within(top)),
        };
        let files: Vec<_> = self
            .latest_files(actor, id)
            .await?
            .filter(is_wanted)
            .map(|(_, file)| file)
            .collect();
        match top.flatten() {
            Some(top) if files.is_empty() => Err(absent(top.as_str(), id)),
            Some(top) => {
                self.archive(turn, top.file_name(), top.as_str(), files)
                    .await
            }
            None => self.archive(turn, &format!("job-{id}"), "", files).await,
        }
    }
}

fn absent(path: &str, id: JobId) -> Error {
    Error::NotFound(format!("file \"{path}\" in job {id}"))
}
