//! A job's files, whether they are stored or still on its node, and the images that it writes while it runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use skep_model::{Action, FileOrigin, FilePath, Job, JobFile, JobId, User};
use skep_protocol::rest;
use skep_protocol::rest::{Added, SaveResults};
use skep_protocol::transfer::Wanted;
use skep_protocol::worker::FileRequest;
use skep_store::Store;

use crate::content::Contents;
use crate::content::archive::Archive;
use crate::content::download::Download;
use crate::content::fair_limits::FairLimits;
use crate::homes::Homes;
use crate::homes::paths::{parse_path, parse_place};
use crate::jobs::lookup::Jobs;
use crate::running::RunningJobs;
use crate::workers::node_files::NodeFiles;
use crate::{Error, Result};

const MAX_LISTED_ON_NODE: usize = 1_000_000;
/// A job's page looks at no more files than this, and waits no longer than this for the job's node.
const MAX_QUICK_FILES: usize = 2000;
const QUICK_TIMEOUT: Duration = Duration::from_millis(500);

pub struct JobFileAccess {
    pub(crate) store: Store,
    pub(crate) running: Arc<RunningJobs>,
    pub(crate) limits: Arc<FairLimits>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) node_files: Arc<NodeFiles>,
    pub(crate) homes: Arc<Homes>,
    pub(crate) jobs: Arc<Jobs>,
}

/// Lists the latest version of each file. Of two stored versions of a file, the later must come last.
fn combined(
    job: &Job,
    stored: impl IntoIterator<Item = (FileOrigin, JobFile)>,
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

fn not_in_job(path: &str, id: JobId) -> Error {
    Error::NotFound(format!("file \"{path}\" in job {id}"))
}

impl JobFileAccess {
    /// Returns `None` if the actor may see the job but not its files, so that its page lists none.
    async fn find_if_browsable(&self, actor: &User, id: JobId) -> Result<Option<Job>> {
        match self.jobs.find(actor, Action::Browse, id).await {
            Err(Error::Forbidden(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Returns the latest stored version of each file, sorted by path.
    async fn latest(&self, actor: &User, id: JobId) -> Result<Vec<(FileOrigin, JobFile)>> {
        let mut latest = BTreeMap::new();
        for (origin, file) in self
            .limits
            .listings
            .run(actor.id, self.store.job_files(id))
            .await?
        {
            latest.insert(file.path.clone(), (origin, file));
        }
        Ok(latest.into_values().collect())
    }

    /// Returns the stored files that are at or beneath these paths. With no paths, it returns what the run wrote.
    async fn select(&self, actor: &User, id: JobId, paths: &[FilePath]) -> Result<Vec<JobFile>> {
        let mut files = self.latest(actor, id).await?;
        files.retain(|(origin, file)| match paths {
            [] => *origin == FileOrigin::Output,
            _ => paths.iter().any(|path| file.path.is_within(path)),
        });
        if let Some(missing) = paths
            .iter()
            .find(|path| !files.iter().any(|(_, file)| file.path.is_within(path)))
        {
            return Err(not_in_job(missing.as_str(), id));
        }
        Ok(files.into_iter().map(|(_, file)| file).collect())
    }

    /// Lists all files by path. What a running job has written so far is among them.
    pub async fn list(&self, actor: &User, id: JobId) -> Result<Vec<rest::File>> {
        let job = self.jobs.find(actor, Action::Browse, id).await?;
        // The node is asked first, since its folder is deleted once the results are stored.
        let on_node = match self.node_files.list(&job, MAX_LISTED_ON_NODE).await {
            Err(Error::NodeAway(_)) if job.state.is_final() => Vec::new(),
            on_node => on_node?,
        };
        Ok(combined(&job, self.latest(actor, id).await?, on_node))
    }

    /// Returns the first few files, with the results first, and how many files there are in all. This is
    /// quick enough to ask every second, and so counts only a part of a very large folder on a node.
    pub async fn first_few(
        &self,
        actor: &User,
        id: JobId,
        limit: usize,
    ) -> Result<(Vec<rest::File>, usize)> {
        let Some(job) = self.find_if_browsable(actor, id).await? else {
            return Ok((Vec::new(), 0));
        };
        let on_node =
            match tokio::time::timeout(QUICK_TIMEOUT, self.node_files.list(&job, MAX_QUICK_FILES))
                .await
            {
                Ok(Ok(files)) => files,
                _ => Vec::new(),
            };
        let (stored, stored_count) = self
            .store
            .some_job_files(id, MAX_QUICK_FILES as u32)
            .await?;

        let mut files = combined(&job, stored, on_node);
        let count = files.len().max(stored_count as usize);
        files.sort_by_key(|file| file.origin != FileOrigin::Output);
        files.truncate(limit);
        Ok((files, count))
    }

    /// Opens the file as it is now, which may be on the job's node.
    pub async fn open(
        &self,
        actor: &User,
        id: JobId,
        path: &str,
        wanted: &Wanted,
    ) -> Result<Download> {
        let job = self.jobs.find(actor, Action::Browse, id).await?;
        if self.may_be_newer_on_node(&job, path).await?
            && let Ok(path) = path.parse()
        {
            let request = FileRequest::File {
                path,
                wanted: wanted.clone(),
            };
            if let Some(download) = self.node_files.fetch(&job, request).await? {
                return Ok(download);
            }
        }
        let (_, file) = self
            .store
            .job_file(id, path)
            .await?
            .ok_or_else(|| not_in_job(path, id))?;
        self.contents.download_for(actor, &file, wanted).await
    }

    async fn may_be_newer_on_node(&self, job: &Job, path: &str) -> Result<bool> {
        if !job.state.is_final() {
            return Ok(true);
        }
        if job.folder_kept_until.is_none() {
            return Ok(false);
        }
        let is_collected = matches!(
            self.store.job_file(job.id, path).await?,
            Some((FileOrigin::Output, _))
        );
        Ok(!is_collected)
    }

    /// Lists the images that the run has written so far. The newest is last, as far as that is known.
    pub async fn images(&self, actor: &User, id: JobId) -> Result<Vec<rest::Image>> {
        // The live images are looked at before the job is, since they are forgotten when it ends.
        let mut images = self.running.images.of(id);
        let Some(job) = self.find_if_browsable(actor, id).await? else {
            return Ok(Vec::new());
        };
        if job.state.is_final() {
            images = self.select(actor, id, &[]).await?;
            images.retain(|file| file.path.image_type().is_some());
            // Shorter paths come first, so that frame-2.png is before frame-10.png.
            images.sort_by_key(|image| image.path.as_str().len());
        }
        let view = |image: JobFile| rest::Image {
            path: image.path,
            digest: image.digest.to_string(),
        };
        Ok(images.into_iter().map(view).collect())
    }

    /// Opens an image as the running job last sent it, or else as [`Self::open`] does.
    pub async fn open_image(&self, actor: &User, id: JobId, path: &str) -> Result<Download> {
        self.jobs.find(actor, Action::Browse, id).await?;
        let whole = Wanted::default();
        match self
            .running
            .images
            .of(id)
            .into_iter()
            .find(|image| image.path.as_str() == path)
        {
            Some(image) => self.contents.download_for(actor, &image, &whole).await,
            None => self.open(actor, id, path, &whole).await,
        }
    }

    /// Zips what the run wrote. If a folder is named, it zips all that the job has there instead.
    pub async fn archive(&self, actor: &User, id: JobId, folder: Option<&str>) -> Result<Archive> {
        self.jobs.find_with_files(actor, Action::Browse, id).await?;
        let permit = self.limits.archives.acquire(actor.id).await;
        let files = match folder.map(parse_place).transpose()? {
            None => self.select(actor, id, &[]).await?,
            Some(None) => self
                .latest(actor, id)
                .await?
                .into_iter()
                .map(|(_, file)| file)
                .collect(),
            Some(Some(top)) => {
                let files = self.select(actor, id, std::slice::from_ref(&top)).await?;
                return self
                    .contents
                    .archive(permit, top.file_name(), top.as_str(), files)
                    .await;
            }
        };
        self.contents
            .archive(permit, &format!("job-{id}"), "", files)
            .await
    }

    /// Copies a job's results, or the files that the request names, into the actor's home folder.
    pub async fn save_results(
        &self,
        actor: &User,
        id: JobId,
        request: SaveResults,
    ) -> Result<Added> {
        let job = self.jobs.find_with_files(actor, Action::Browse, id).await?;
        if !job.state.is_final() {
            return Err(Error::WrongState(format!(
                "Job {id} has not ended. Its files can be saved when it has."
            )));
        }
        let folder = request.to.unwrap_or_else(|| format!("job-{id}"));
        let paths = request
            .paths
            .iter()
            .map(|path| parse_path(path))
            .collect::<Result<Vec<_>>>()?;
        let files = self.select(actor, id, &paths).await?;

        let mut added = self
            .homes
            .add_stored(actor, &folder, files, request.replace)
            .await?;
        if job.folder_kept_until.is_some() {
            added.notes.push(format!(
                "Some results of job {id} are still only on a node, and were not saved."
            ));
        }
        Ok(added)
    }

    /// Copies a job's uploaded files into the actor's home folder, and returns the folder. If they have been
    /// copied before, that copy stays as it is now.
    pub async fn copy_inputs_home(&self, actor: &User, id: JobId) -> Result<String> {
        let files = self.store.job_files_from(id, FileOrigin::Input).await?;
        // The job is looked at second, so that its files cannot have been removed in between.
        self.jobs.find_with_files(actor, Action::Browse, id).await?;
        let folder = format!("job-{id}-source");
        if self.homes.entry(actor, &folder).await.is_err() {
            self.homes.add_stored(actor, &folder, files, false).await?;
        }
        Ok(folder)
    }
}
