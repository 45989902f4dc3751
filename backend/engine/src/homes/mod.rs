//! Home folders: files that stay on the server. Each user has only their own, admins too.

use bytes::Bytes;

use futures_util::Stream;
use skep_intake::{Input, file_name};
use skep_model::{FileOrigin, FilePath, JobFile, JobId, User};
use skep_protocol::rest::{self, Added, HomeFilter, List, Move, SaveResults, Unpack};
use skep_protocol::transfer::{FileFacts, Wanted};
use skep_store::{HomeChange, HomeRefusal, Uploader, Usage};

use crate::jobs::shown_folder;
use crate::upload::{Digested, blocking, receive, with_facts};
use crate::{Download, Engine, Error, Result, now};

const QUOTA_FILES: u32 = 100_000;
const PAGE: u32 = 1000;
const TAKEN: &str = "Your home folder has another";

/// What an upload must find in its place.
pub enum Expected {
    Anything,
    Nothing,
    /// A file with this digest.
    Content(String),
}

/// Reads a path as people type it. `None` is the top.
pub(crate) fn place(typed: &str) -> Result<Option<FilePath>> {
    let path = typed
        .strip_prefix("~/")
        .unwrap_or(typed)
        .trim_end_matches('/');
    Ok((!matches!(path, "" | "." | "~"))
        .then(|| file_name(path))
        .transpose()?)
}

fn below_the_top(typed: &str) -> Result<FilePath> {
    place(typed)?
        .ok_or_else(|| Error::invalid("Name a file or a folder, and not the whole home folder."))
}

fn text(place: Option<&FilePath>) -> &str {
    place.map_or("", FilePath::as_str)
}

fn inside(folder: &str, rest: &str) -> Result<FilePath> {
    Ok(format!("{folder}/{rest}").trim_matches('/').parse()?)
}

impl Engine {
    pub async fn home(&self, actor: &User) -> Result<rest::Home> {
        let quota = self.quota(actor.id).await?;
        Ok(rest::Home {
            used_bytes: quota.used.home_bytes,
            quota_bytes: quota.bytes,
            other_bytes: quota.used.bytes() - quota.used.home_bytes,
            files: quota.used.home_files,
            quota_files: QUOTA_FILES.into(),
        })
    }

    /// The file at `path`, or else the first beneath it. It fails if there is neither.
    pub async fn first_in_home(&self, actor: &User, path: &str) -> Result<Option<JobFile>> {
        let Some(path) = place(path)? else {
            return Ok(None);
        };
        let first = self
            .store
            .home_files(actor.id, Some(&path), "", 1)
            .await?
            .pop();
        Ok(Some(first.ok_or_else(|| absent(&path))?.file))
    }

    /// What lies directly in a folder, folders first.
    pub async fn home_entries(
        &self,
        actor: &User,
        folder: &str,
        skipped: u32,
        limit: u32,
    ) -> Result<Vec<skep_store::HomeEntry>> {
        let _turn = self.shared.listings.take(actor.id).await;
        Ok(self
            .store
            .home_entries(actor.id, text(place(folder)?.as_ref()), skipped, limit)
            .await?)
    }

    pub async fn home_files(
        &self,
        actor: &User,
        filter: &HomeFilter,
    ) -> Result<List<rest::HomeFile>> {
        let path = place(filter.path.as_deref().unwrap_or_default())?;
        let found = self
            .store
            .home_files(
                actor.id,
                path.as_ref(),
                filter.cursor.as_deref().unwrap_or_default(),
                PAGE,
            )
            .await?;
        if let Some(path) = path.filter(|_| found.is_empty() && filter.cursor.is_none()) {
            return Err(absent(&path));
        }
        let next = found
            .get(PAGE as usize - 1)
            .map(|last| last.file.path.to_string());
        let shown = found
            .into_iter()
            .filter(|found| !found.file.path.is_folder_mark());
        let view = |skep_store::HomeFile {
                        file:
                            JobFile {
                                path,
                                size,
                                executable,
                                digest,
                                ..
                            },
                        modified_at,
                    }| {
            rest::HomeFile {
                path,
                size,
                executable,
                modified_at,
                digest: digest.to_string(),
            }
        };
        Ok(List {
            items: shown.map(view).collect(),
            next,
        })
    }

    /// The file at `path`, or all beneath it.
    async fn all_at(&self, actor: &User, path: Option<&FilePath>) -> Result<Vec<JobFile>> {
        let found = self
            .shared
            .listings
            .run(
                actor.id,
                self.store.home_files(actor.id, path, "", QUOTA_FILES),
            )
            .await?;
        match path {
            Some(path) if found.is_empty() => Err(absent(path)),
            _ => Ok(found.into_iter().map(|found| found.file).collect()),
        }
    }

    async fn file_at(&self, actor: &User, typed: &str) -> Result<JobFile> {
        let path = below_the_top(typed)?;
        match self
            .store
            .home_files(actor.id, Some(&path), "", 1)
            .await?
            .pop()
        {
            Some(found) if found.file.path == path => Ok(found.file),
            Some(_) => Err(Error::invalid(format!(
                "\"{path}\" is a folder, and not a file."
            ))),
            None => Err(absent(&path)),
        }
    }

    /// By their paths from that folder. One file may stand for a folder that holds only it.
    pub(crate) async fn folder_contents(&self, actor: &User, typed: &str) -> Result<Vec<JobFile>> {
        let folder = place(typed)?;
        let relative = |file: JobFile| {
            Ok(JobFile {
                path: file
                    .path
                    .beneath(text(folder.as_ref()))
                    .unwrap_or(file.path.file_name())
                    .parse()?,
                ..file
            })
        };
        self.all_at(actor, folder.as_ref())
            .await?
            .into_iter()
            .map(relative)
            .collect()
    }

    pub async fn open_home_file(
        &self,
        actor: &User,
        path: &str,
        wanted: &Wanted,
    ) -> Result<Download> {
        let file = self.file_at(actor, path).await?;
        self.download_for(actor, &file, wanted).await
    }

    /// The file at `path`, or all beneath it, with the marks of empty folders.
    pub async fn home_tree(&self, actor: &User, path: &str) -> Result<Vec<skep_store::HomeFile>> {
        let path = place(path)?;
        let found = self
            .shared
            .listings
            .run(
                actor.id,
                self.store
                    .home_files(actor.id, path.as_ref(), "", QUOTA_FILES),
            )
            .await?;
        path.filter(|_| found.is_empty())
            .map_or(Ok(found), |path| Err(absent(&path)))
    }

    pub async fn home_archive(&self, actor: &User, path: &str) -> Result<crate::Archive> {
        let turn = self.shared.archives.take(actor.id).await;
        let top = place(path)?;
        let name = top
            .as_ref()
            .map_or(actor.name.as_str(), FilePath::file_name);
        self.archive(
            turn,
            name,
            text(top.as_ref()),
            self.all_at(actor, top.as_ref()).await?,
        )
        .await
    }

    /// Stores the bytes as they are. `announced` is their length. Bytes that are there already meet any expectation.
    pub async fn put_home_file(
        &self,
        actor: &User,
        path: &str,
        expected: Expected,
        facts: FileFacts,
        announced: Option<u64>,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<Added> {
        let path = below_the_top(path)?;
        let old = self.file_at(actor, path.as_str()).await.ok();
        let replaced = old.as_ref().map_or(0, |file| file.size);
        let quota = self.quota(actor.id).await?;
        let room = quota.room() + replaced;
        let mut arrival = self.arrival(actor.id);
        self.require_disk_room(announced.unwrap_or(0))?;

        let scratch = self.store.blobs.scratch()?;
        let lease = self.store.blobs.lease();
        let uploader = Uploader::User(actor.id);
        let named = facts.digest.clone();
        let mut file = scratch.path().join("upload");
        if let Some(digest) = &named {
            self.claim(actor.id, uploader, vec![digest.clone()], &lease)
                .await?;
            file = self.store.blobs.path(digest);
        } else if announced.is_some_and(|length| length > room) {
            return Err(quota.refusal());
        } else {
            // Other uploads that are under way may be replacing files too, so together they may have more.
            let shared_room = room + self.upload_limit();
            let mut received = 0;
            let admit = |bytes: u64| {
                received += bytes;
                if received > room || !arrival.add(bytes, shared_room) {
                    return Err(quota.refusal());
                }
                self.require_disk_room(bytes)
            };
            receive(&file, content, admit).await?;
        }
        let shown = path.to_string();
        let keeper = lease.clone();
        let files = blocking(move || {
            Digested::of(vec![with_facts(Input::new(path, file)?, facts)])?.keep(&keeper)
        })
        .await?;
        let added = self
            .replace_as_expected(actor, &shown, expected, old, files)
            .await?;
        if let Some(digest) = named {
            self.store.uploads(uploader).forget(&digest);
        }
        Ok(added)
    }

    async fn replace_as_expected(
        &self,
        actor: &User,
        shown: &str,
        expected: Expected,
        old: Option<JobFile>,
        files: Vec<JobFile>,
    ) -> Result<Added> {
        let changed = |how| Error::Changed(format!("\"{shown}\" {how}, so nothing was saved."));
        // The store removes the old file only if it is still the same, and then refuses to replace another.
        let (remove, how) = match &expected {
            Expected::Anything => {
                return self
                    .change_home(actor, shown, Vec::new(), files, true)
                    .await;
            }
            Expected::Nothing => (None, "exists already"),
            Expected::Content(_) if old.is_none() => {
                return Err(changed("has been moved or deleted"));
            }
            Expected::Content(digest) => (
                old.filter(|old| old.digest.as_str() == digest),
                "has been changed elsewhere",
            ),
        };
        let added = self
            .change_home(actor, shown, Vec::from_iter(remove), files, false)
            .await;
        added.map_err(|error| {
            if matches!(&error, Error::NameTaken(why) if why.starts_with(TAKEN)) {
                changed(how)
            } else {
                error
            }
        })
    }

    /// A folder goes with all that is in it.
    pub async fn delete_from_home(&self, actor: &User, path: &str) -> Result<()> {
        let path = below_the_top(path)?;
        if !self.store.delete_from_home(actor.id, &path).await? {
            return Err(absent(&path));
        }
        Ok(())
    }

    pub async fn move_in_home(&self, actor: &User, request: Move) -> Result<Added> {
        let from = below_the_top(&request.from)?;
        let to = place(&request.to)?;
        // As with mv, a path that ends in a slash is the folder to move it into.
        let to = match to {
            Some(to) if !request.to.ends_with('/') => to,
            folder => inside(text(folder.as_ref()), from.file_name())?,
        };
        if to.beneath(from.as_str()).is_some() {
            return Err(Error::invalid(format!(
                "\"{from}\" cannot be moved into itself."
            )));
        }
        let _turn = self.shared.changes.take(actor.id).await;
        let extent = self.store.home_extent(actor.id, &from).await?;
        if extent.rows == 0 {
            return Err(absent(&from));
        }
        if let Some(refusal) = self
            .store
            .move_in_home(actor.id, &from, &to, &extent, request.replace)
            .await?
        {
            return Err(self.explain(actor, refusal).await);
        }
        let file = self.file_at(actor, to.as_str()).await.ok();
        Ok(Added {
            path: to.to_string(),
            files: extent.files as u64,
            bytes: extent.bytes as u64,
            notes: Vec::new(),
            digest: file.map(|file| file.digest.to_string()),
        })
    }

    pub async fn unpack_in_home(&self, actor: &User, request: Unpack) -> Result<Added> {
        let turn = self.shared.drafts.take(actor.id).await;
        let lease = self.store.blobs.lease();
        let archive = self
            .stored_inputs(&lease, vec![self.file_at(actor, &request.path).await?])
            .await?
            .remove(0);
        let folder = match &request.to {
            Some(folder) => text(place(folder)?.as_ref()).to_owned(),
            None => archive.path.parent().to_owned(),
        };
        let scratch = self.store.blobs.scratch()?;
        let limits = self.unpacking_limits(actor.id).await?;
        let quota = self.quota(actor.id).await?;
        let to = folder.clone();
        let keeper = lease.clone();
        let unpacked = blocking(move || {
            let _turn = turn;
            let mut notes = Vec::new();
            let mut inputs = skep_intake::unpack(&archive, scratch.path(), limits, &mut notes)?;
            for input in &mut inputs {
                input.path = inside(&to, input.path.as_str())?;
            }
            let could_fit = inputs.iter().map(|input| input.size).sum::<u64>() <= quota.bytes;
            could_fit
                .then(|| Ok((Digested::of(inputs)?.keep(&keeper)?, notes)))
                .transpose()
        });
        let Some((files, notes)) = unpacked.await? else {
            return Err(quota.refusal());
        };
        Ok(Added {
            notes,
            ..self
                .change_home(actor, &folder, Vec::new(), files, request.replace)
                .await?
        })
    }

    pub async fn save_results(
        &self,
        actor: &User,
        id: JobId,
        request: SaveResults,
    ) -> Result<Added> {
        let job = self.job_with_files(actor, id).await?;
        if !job.state.is_final() {
            return Err(Error::WrongState(format!(
                "Job {id} has not ended. Its files can be saved when it has."
            )));
        }
        let folder = place(&request.to.unwrap_or_else(|| format!("job-{id}")))?;
        let wanted = request
            .paths
            .iter()
            .map(|path| below_the_top(path))
            .collect::<Result<Vec<_>>>()?;
        let is_wanted = |(origin, file): &(FileOrigin, JobFile)| match &wanted[..] {
            [] => *origin == FileOrigin::Output,
            paths => paths.iter().any(|path| file.path.is_within(path)),
        };
        let mut files: Vec<JobFile> = self
            .latest_files(actor, id)
            .await?
            .filter(is_wanted)
            .map(|(_, file)| file)
            .collect();
        if let Some(missing) = wanted
            .iter()
            .find(|path| !files.iter().any(|file| file.path.is_within(path)))
        {
            return Err(Error::NotFound(format!("file \"{missing}\" in job {id}")));
        }
        for file in &mut files {
            file.path = inside(text(folder.as_ref()), file.path.as_str())?;
        }
        let lease = self.store.blobs.lease();
        let files = self.lease_contents(&lease, files).await?;
        let mut added = self
            .change_home(
                actor,
                text(folder.as_ref()),
                Vec::new(),
                files,
                request.replace,
            )
            .await?;
        if job.folder_kept_until.is_some() {
            added.notes.push(format!(
                "Some results of job {id} are still only on a node, and were not saved."
            ));
        }
        Ok(added)
    }

    /// Returns the folder. If the job's uploaded files have been copied before, that copy stays as it is now.
    pub async fn copy_inputs_home(&self, actor: &User, id: JobId) -> Result<String> {
        let lease = self.store.blobs.lease();
        let mut files = self
            .lease_contents(&lease, self.files_from(id, FileOrigin::Input).await?)
            .await?;
        self.job_with_files(actor, id).await?;
        let folder = format!("job-{id}-source");
        if self.first_in_home(actor, &folder).await.is_err() {
            for file in &mut files {
                file.path = inside(&folder, file.path.as_str())?;
            }
            self.change_home(actor, &folder, Vec::new(), files, false)
                .await?;
        }
        Ok(folder)
    }

    async fn change_home(
        &self,
        actor: &User,
        path: &str,
        remove: Vec<JobFile>,
        add: Vec<JobFile>,
        replace: bool,
    ) -> Result<Added> {
        let real = || add.iter().filter(|file| !file.path.is_folder_mark());
        let added = Added {
            path: shown_folder(path),
            files: real().count() as u64,
            bytes: real().map(|file| file.size).sum(),
            notes: Vec::new(),
            digest: if let [file] = &add[..] {
                Some(file.digest.to_string())
            } else {
                None
            },
        };
        let quota = Usage {
            bytes: self.quota(actor.id).await?.bytes,
            files: QUOTA_FILES.into(),
        };
        let change = HomeChange {
            remove,
            add,
            replace,
            quota,
        };
        let _turn = self.shared.changes.take(actor.id).await;
        match self.store.change_home(actor.id, &change, now()).await? {
            None => Ok(added),
            Some(refusal) => Err(self.explain(actor, refusal).await),
        }
    }

    async fn explain(&self, actor: &User, refusal: HomeRefusal) -> Error {
        match refusal {
            HomeRefusal::Exists(path) => Error::NameTaken(format!(
                "{TAKEN} \"{path}\", so nothing was changed. Choose another place, or ask to replace it."
            )),
            HomeRefusal::FolderExists(path) => Error::NameTaken(format!(
                "There is already a folder \"{path}\", so nothing was changed. Choose another name, or move the files themselves into it."
            )),
            HomeRefusal::FileAndFolder(path) => Error::NameTaken(format!(
                "\"{path}\" would be both a file and a folder, so nothing was changed."
            )),
            HomeRefusal::PathTooLong => {
                Error::invalid("A path would have more than 1024 bytes, so nothing was changed.")
            }
            HomeRefusal::TooManyFiles => Error::OverQuota(format!(
                "That would pass your quota of {QUOTA_FILES} files. Delete some first."
            )),
            HomeRefusal::OverQuota => self
                .quota(actor.id)
                .await
                .map_or_else(|error| error, |quota| quota.refusal()),
        }
    }
}

fn absent(path: &FilePath) -> Error {
    Error::NotFound(format!("\"{path}\" in your home folder"))
}
