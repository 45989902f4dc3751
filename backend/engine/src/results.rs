//! A job's files, and the images that it writes while it runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard};

use skep_model::{FileOrigin, FilePath, JobFile, JobId, User};
use skep_protocol::rest;

use skep_protocol::transfer::Wanted;
use skep_store::Lease;

use crate::{Download, Engine, Error, Result};

/// Of a running job, the newest are kept.
const MAX_IMAGES: usize = 100;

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

/// So that `frame-2.png` comes before `frame-10.png`.
fn in_counting_order(path: &FilePath) -> (usize, FilePath) {
    (path.as_str().len(), path.clone())
}

impl Engine {
    /// The latest version of each file, by path.
    pub(crate) async fn latest_files(
        &self,
        job: JobId,
    ) -> Result<impl Iterator<Item = (FileOrigin, JobFile)>> {
        let all = self.store.job_files(job).await?.into_iter();
        Ok(all
            .map(|(origin, file)| (file.path.clone(), (origin, file)))
            .collect::<BTreeMap<_, _>>()
            .into_values())
    }

    pub async fn files(&self, actor: &User, id: JobId) -> Result<Vec<rest::File>> {
        self.visible_job(actor, id).await?;
        let files = self
            .latest_files(id)
            .await?
            .filter(|(_, file)| !file.path.is_folder_mark());
        let view = |(origin, file): (FileOrigin, JobFile)| rest::File {
            path: file.path,
            size: file.size,
            executable: file.executable,
            origin,
            modified_at: file.modified_at,
            digest: Some(file.digest),
        };
        Ok(files.map(view).collect())
    }

    pub async fn open_file(
        &self,
        actor: &User,
        id: JobId,
        path: &str,
        wanted: &Wanted,
    ) -> Result<Download> {
        self.visible_job(actor, id).await?;
        let digest = self
            .store
            .job_file(id, path)
            .await?
            .ok_or_else(|| absent(path, id))?;
        self.download(&digest, wanted).await
    }

    /// Those that its run has written so far. The newest is last, as far as that is known.
    pub async fn images(&self, actor: &User, id: JobId) -> Result<Vec<rest::Image>> {
        // Looked at first, since they are forgotten when it ends.
        let mut images = self.feeds.drawings.of(id);
        if self.visible_job(actor, id).await?.state.is_final() {
            let written = self
                .latest_files(id)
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
            Some(image) => self.download(&image.digest, &whole).await,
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
        let top = folder.map(crate::homes::place).transpose()?;
        let is_wanted = |(origin, file): &(FileOrigin, JobFile)| match &top {
            None => *origin == FileOrigin::Output,
            Some(top) => top.as_ref().is_none_or(|top| file.path.is_within(top)),
        };
        let files: Vec<_> = self
            .latest_files(id)
            .await?
            .filter(is_wanted)
            .map(|(_, file)| file)
            .collect();
        match top.flatten() {
            Some(top) if files.is_empty() => Err(absent(top.as_str(), id)),
            Some(top) => self.archive(top.file_name(), top.as_str(), files).await,
            None => self.archive(&format!("job-{id}"), "", files).await,
        }
    }
}

fn absent(path: &str, id: JobId) -> Error {
    Error::NotFound(format!("file \"{path}\" in job {id}"))
}
