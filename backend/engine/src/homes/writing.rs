//! Adds, moves and deletes the files in a home folder.

use bytes::Bytes;
use futures_util::Stream;
use skep_intake::Input;
use skep_model::{JobFile, User};
use skep_protocol::rest::{Added, Move, Unpack};
use skep_protocol::transfer::FileFacts;
use skep_store::{HomeChange, HomeQuota, HomeRefusal, Uploader};

use crate::content::new_files::{HashedFiles, receive_file, with_facts};
use crate::homes::paths::{folder_text, not_at_home, parse_path, parse_place, path_in};
use crate::homes::{Homes, MAX_HOME_FILES};
use crate::support::text::shown_folder;
use crate::support::{blocking, now};
use crate::{Error, Result};

/// What an upload must find in its place.
pub enum Expected {
    Anything,
    Nothing,
    /// It must find a file with this digest.
    Content(String),
}

fn describe_added(path: &str, files: &[JobFile]) -> Added {
    let real_files = || files.iter().filter(|file| !file.path.is_folder_mark());
    let digest = match files {
        [only] => Some(only.digest.to_string()),
        _ => None,
    };
    Added {
        path: shown_folder(path),
        files: real_files().count() as u64,
        bytes: real_files().map(|file| file.size).sum(),
        notes: Vec::new(),
        digest,
    }
}

impl Homes {
    /// Stores the bytes as they are. `announced` is their length, if the client has given it. Bytes that
    /// are there already meet any expectation.
    pub async fn put(
        &self,
        actor: &User,
        path: &str,
        expected: Expected,
        facts: FileFacts,
        announced: Option<u64>,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<Added> {
        let path = parse_path(path)?;
        let old = self.file_at(actor, path.as_str()).await.ok();
        let quota = self.quotas.of(actor.id).await?;
        let room = quota.room() + old.as_ref().map_or(0, |file| file.size);
        let mut arrival = self.quotas.begin_upload(actor.id);
        self.quotas.require_disk_room(announced.unwrap_or(0))?;

        let scratch = self.store.blobs.scratch()?;
        let lease = self.store.blobs.lease();
        let uploader = Uploader::User(actor.id);
        let sent_ahead = facts.digest.clone();
        let file = match &sent_ahead {
            Some(digest) => {
                self.pieces
                    .claim(actor.id, uploader, vec![digest.clone()], &lease)
                    .await?;
                self.store.blobs.path(digest)
            }
            None if announced.is_some_and(|length| length > room) => return Err(quota.refusal()),
            None => {
                // Other uploads that are under way may be replacing files too, so together they may have more.
                let shared_room = room + self.settings.upload_limit();
                let mut received = 0;
                let admit = |bytes: u64| {
                    received += bytes;
                    if received > room || !arrival.add(bytes, shared_room) {
                        return Err(quota.refusal());
                    }
                    self.quotas.require_disk_room(bytes)
                };
                let file = scratch.path().join("upload");
                receive_file(&file, content, admit).await?;
                file
            }
        };

        let shown = path.to_string();
        let own_lease = lease.clone();
        let files = blocking(move || {
            HashedFiles::of(vec![with_facts(Input::new(path, file)?, facts)])?.keep(&own_lease)
        })
        .await?;
        let added = self
            .replace_as_expected(actor, &shown, expected, old, files)
            .await?;
        if let Some(digest) = sent_ahead {
            self.store.uploads(uploader).forget(&digest);
        }
        Ok(added)
    }

    async fn replace_as_expected(
        &self,
        actor: &User,
        path: &str,
        expected: Expected,
        old: Option<JobFile>,
        files: Vec<JobFile>,
    ) -> Result<Added> {
        let conflict = |how| Error::Changed(format!("\"{path}\" {how}, so nothing was saved."));
        // The store removes the old file only if it is still the same, and then refuses to replace another.
        let (remove, how) = match &expected {
            Expected::Anything => return self.add(actor, path, files, true).await,
            Expected::Nothing => (None, "exists already"),
            Expected::Content(_) if old.is_none() => {
                return Err(conflict("has been moved or deleted"));
            }
            Expected::Content(digest) => (
                old.filter(|old| old.digest.as_str() == digest),
                "has been changed elsewhere",
            ),
        };

        let added = describe_added(path, &files);
        match self
            .change(actor, Vec::from_iter(remove), files, false)
            .await?
        {
            None => Ok(added),
            Some(HomeRefusal::Exists(_)) => Err(conflict(how)),
            Some(refusal) => Err(self.explain(actor, refusal).await),
        }
    }

    /// Adds files whose contents are stored and held. `path` is the file or the folder that the answer names.
    pub(crate) async fn add(
        &self,
        actor: &User,
        path: &str,
        files: Vec<JobFile>,
        replace: bool,
    ) -> Result<Added> {
        let added = describe_added(path, &files);
        match self.change(actor, Vec::new(), files, replace).await? {
            None => Ok(added),
            Some(refusal) => Err(self.explain(actor, refusal).await),
        }
    }

    async fn change(
        &self,
        actor: &User,
        remove: Vec<JobFile>,
        add: Vec<JobFile>,
        replace: bool,
    ) -> Result<Option<HomeRefusal>> {
        let quota = HomeQuota {
            bytes: self.quotas.of(actor.id).await?.bytes,
            files: MAX_HOME_FILES.into(),
        };
        let change = HomeChange {
            remove,
            add,
            replace,
            quota,
        };
        let _permit = self.limits.changes.acquire(actor.id).await;
        Ok(self.store.change_home(actor.id, &change, now()).await?)
    }

    /// A folder is deleted with all that is in it.
    pub async fn delete(&self, actor: &User, path: &str) -> Result<()> {
        let path = parse_path(path)?;
        if !self.store.delete_from_home(actor.id, &path).await? {
            return Err(not_at_home(&path));
        }
        Ok(())
    }

    pub async fn rename(&self, actor: &User, request: Move) -> Result<Added> {
        let from = parse_path(&request.from)?;
        // As with mv, a path that ends in a slash is the folder to move it into.
        let to = match parse_place(&request.to)? {
            Some(to) if !request.to.ends_with('/') => to,
            folder => path_in(folder_text(&folder), from.file_name())?,
        };
        if to.beneath(from.as_str()).is_some() {
            return Err(Error::invalid(format!(
                "\"{from}\" cannot be moved into itself."
            )));
        }

        let _permit = self.limits.changes.acquire(actor.id).await;
        let extent = self.store.home_extent(actor.id, &from).await?;
        if extent.rows == 0 {
            return Err(not_at_home(&from));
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

    pub async fn unpack(&self, actor: &User, request: Unpack) -> Result<Added> {
        let permit = self.limits.drafts.acquire(actor.id).await;
        let lease = self.store.blobs.lease();
        let stored = self.file_at(actor, &request.path).await?;
        let archive = self
            .contents
            .as_inputs(&lease, vec![stored])
            .await?
            .remove(0);
        let folder = match &request.to {
            Some(folder) => folder_text(&parse_place(folder)?).to_owned(),
            None => archive.path.parent().to_owned(),
        };

        let scratch = self.store.blobs.scratch()?;
        let limits = self.quotas.unpacking_limits(actor.id).await?;
        let quota = self.quotas.of(actor.id).await?;
        let own_folder = folder.clone();
        let own_lease = lease.clone();
        let (files, notes) = blocking(move || {
            let _permit = permit;
            let mut notes = Vec::new();
            let mut inputs = skep_intake::unpack(&archive, scratch.path(), limits, &mut notes)?;
            for input in &mut inputs {
                input.path = path_in(&own_folder, input.path.as_str())?;
            }
            if inputs.iter().map(|input| input.size).sum::<u64>() > quota.bytes {
                return Err(quota.refusal());
            }
            Ok((HashedFiles::of(inputs)?.keep(&own_lease)?, notes))
        })
        .await?;

        let added = self.add(actor, &folder, files, request.replace).await?;
        Ok(Added { notes, ..added })
    }

    async fn explain(&self, actor: &User, refusal: HomeRefusal) -> Error {
        match refusal {
            HomeRefusal::Exists(path) => Error::NameTaken(format!(
                "Your home folder has another \"{path}\", so nothing was changed. Choose another place, or \
                 ask to replace it."
            )),
            HomeRefusal::FolderExists(path) => Error::NameTaken(format!(
                "There is already a folder \"{path}\", so nothing was changed. Choose another name, or move \
                 the files themselves into it."
            )),
            HomeRefusal::FileAndFolder(path) => Error::NameTaken(format!(
                "\"{path}\" would be both a file and a folder, so nothing was changed."
            )),
            HomeRefusal::PathTooLong => {
                Error::invalid("A path would have more than 1024 bytes, so nothing was changed.")
            }
            HomeRefusal::TooManyFiles => Error::OverQuota(format!(
                "That would pass your quota of {MAX_HOME_FILES} files. Delete some first."
            )),
            HomeRefusal::OverQuota => match self.quotas.of(actor.id).await {
                Ok(quota) => quota.refusal(),
                Err(error) => error,
            },
        }
    }
}
