//! Home folders hold files that stay on the server. Each request reaches only the actor's own.

pub(crate) mod paths;
pub(crate) mod writing;

use std::sync::Arc;

use skep_model::{FilePath, JobFile, User};
use skep_protocol::rest;
use skep_protocol::rest::{HomeFilter, List};
use skep_protocol::transfer::Wanted;
use skep_store::{HomeEntry, Store};

use crate::content::Contents;
use crate::content::archive::Archive;
use crate::content::download::Download;
use crate::content::fair_limits::FairLimits;
use crate::content::pieces::PieceUploads;
use crate::content::quota::Quotas;
use crate::homes::paths::{folder_text, not_at_home, parse_path, parse_place};
use crate::settings::Settings;
use crate::{Error, Result};

pub(crate) const MAX_HOME_FILES: u32 = 100_000;
const PAGE_SIZE: u32 = 1000;

pub struct Homes {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) limits: Arc<FairLimits>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) pieces: Arc<PieceUploads>,
}

fn file_view(stored: skep_store::HomeFile) -> rest::HomeFile {
    rest::HomeFile {
        path: stored.file.path,
        size: stored.file.size,
        executable: stored.file.executable,
        modified_at: stored.modified_at,
        digest: stored.file.digest.to_string(),
    }
}

impl Homes {
    pub async fn summary(&self, actor: &User) -> Result<rest::Home> {
        let quota = self.quotas.of(actor.id).await?;
        Ok(rest::Home {
            used_bytes: quota.used.home_bytes,
            quota_bytes: quota.bytes,
            other_bytes: quota.used.bytes() - quota.used.home_bytes,
            files: quota.used.home_files,
            quota_files: MAX_HOME_FILES.into(),
        })
    }

    /// Returns the file at `path`, or else the first file beneath it. It fails if there is neither, and
    /// returns `None` for the top.
    pub async fn first_file(&self, actor: &User, path: &str) -> Result<Option<JobFile>> {
        match parse_place(path)? {
            Some(path) => Ok(Some(self.first_within(actor, &path).await?)),
            None => Ok(None),
        }
    }

    async fn first_within(&self, actor: &User, path: &FilePath) -> Result<JobFile> {
        let first = self
            .store
            .home_files(actor.id, Some(path), "", 1)
            .await?
            .pop();
        Ok(first.ok_or_else(|| not_at_home(path))?.file)
    }

    async fn file_at(&self, actor: &User, typed: &str) -> Result<JobFile> {
        let path = parse_path(typed)?;
        let file = self.first_within(actor, &path).await?;
        if file.path != path {
            return Err(Error::invalid(format!(
                "\"{path}\" is a folder, and not a file."
            )));
        }
        Ok(file)
    }

    /// Lists what lies directly in a folder, with the folders first.
    pub async fn entries(
        &self,
        actor: &User,
        folder: &str,
        skipped: u32,
        limit: u32,
    ) -> Result<Vec<HomeEntry>> {
        let folder = parse_place(folder)?;
        let _permit = self.limits.listings.acquire(actor.id).await;
        Ok(self
            .store
            .home_entries(actor.id, folder_text(&folder), skipped, limit)
            .await?)
    }

    /// Lists one page of all the files beneath a folder.
    pub async fn files(&self, actor: &User, filter: &HomeFilter) -> Result<List<rest::HomeFile>> {
        let path = parse_place(filter.path.as_deref().unwrap_or_default())?;
        let after = filter.cursor.as_deref().unwrap_or_default();
        let found = self
            .store
            .home_files(actor.id, path.as_ref(), after, PAGE_SIZE)
            .await?;
        if let Some(path) = path
            && found.is_empty()
            && filter.cursor.is_none()
        {
            return Err(not_at_home(&path));
        }

        let next = found
            .get(PAGE_SIZE as usize - 1)
            .map(|last| last.file.path.to_string());
        let shown = found
            .into_iter()
            .filter(|stored| !stored.file.path.is_folder_mark());
        Ok(List {
            items: shown.map(file_view).collect(),
            next,
        })
    }

    /// Returns the file at `path` or all files beneath it, with the marks of empty folders.
    pub async fn tree(&self, actor: &User, path: &str) -> Result<Vec<skep_store::HomeFile>> {
        let path = parse_place(path)?;
        let listing = self
            .store
            .home_files(actor.id, path.as_ref(), "", MAX_HOME_FILES);
        let found = self.limits.listings.run(actor.id, listing).await?;
        match path {
            Some(path) if found.is_empty() => Err(not_at_home(&path)),
            _ => Ok(found),
        }
    }

    /// Returns a folder's files by their paths from that folder. One file stands for a folder that holds only it.
    pub(crate) async fn folder_contents(&self, actor: &User, typed: &str) -> Result<Vec<JobFile>> {
        let folder = parse_place(typed)?;
        let mut files = Vec::new();
        for skep_store::HomeFile { file, .. } in self.tree(actor, typed).await? {
            let path = file
                .path
                .beneath(folder_text(&folder))
                .unwrap_or(file.path.file_name())
                .parse()?;
            files.push(JobFile { path, ..file });
        }
        Ok(files)
    }

    pub async fn open(&self, actor: &User, path: &str, wanted: &Wanted) -> Result<Download> {
        let file = self.file_at(actor, path).await?;
        self.contents.download_for(actor, &file, wanted).await
    }

    pub async fn archive(&self, actor: &User, path: &str) -> Result<Archive> {
        let permit = self.limits.archives.acquire(actor.id).await;
        let top = parse_place(path)?;
        let name = top
            .as_ref()
            .map_or(actor.name.as_str(), FilePath::file_name);
        let files = self
            .tree(actor, path)
            .await?
            .into_iter()
            .map(|stored| stored.file);
        self.contents
            .archive(permit, name, folder_text(&top), files.collect())
            .await
    }
}
