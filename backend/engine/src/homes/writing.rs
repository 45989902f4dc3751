//! Adds, moves and deletes the files in a folder.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_util::Stream;
use skep_homes::{Error as Refusal, IfPresent, NewFile, Place};
use skep_intake::Input;
use skep_model::{FilePath, JobFile, User};
use skep_protocol::rest::{Added, Move, Unpack};
use skep_protocol::transfer::FileFacts;
use skep_store::Uploader;

use crate::content::new_files::{receive_file, with_facts};
use crate::content::verify_content;
use crate::homes::Homes;
use crate::homes::paths::{Spot, path_in};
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

fn describe_added(path: &str, files: &[NewFile]) -> Added {
    let real_files = || {
        files
            .iter()
            .map(|new| &new.file)
            .filter(|file| !file.path.is_folder_mark())
    };
    let digest = match files {
        [only] => Some(only.file.digest.to_string()),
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

/// Works out the file's digest, unless that is known. This blocks.
fn new_file(input: Input, is_mode_given: bool) -> Result<NewFile> {
    let digest = match input.digest {
        Some(digest) => digest,
        None => skep_store::digest_of(&input.content)?,
    };
    let file = JobFile {
        path: input.path,
        digest,
        size: input.size,
        executable: input.executable,
        modified_at: input.modified_at,
    };
    Ok(NewFile {
        file,
        content: input.content,
        is_mode_given,
    })
}

fn if_present(replace: bool) -> IfPresent {
    if replace {
        IfPresent::Replace
    } else {
        IfPresent::Refuse
    }
}

impl Homes {
    /// Stores the bytes as they are. `announced` is their length, if the client has given it. Bytes
    /// that are there already meet any expectation.
    pub async fn put(
        &self,
        actor: &User,
        path: &str,
        expected: Expected,
        facts: FileFacts,
        announced: Option<u64>,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<Added> {
        let spot = self.find(actor, path)?;
        let path = spot.named()?;
        self.quotas.require_disk_room(announced.unwrap_or(0))?;
        let scratch = self.store.blobs.scratch()?;
        let lease = self.store.blobs.lease();
        let uploader = Uploader::User(actor.id);

        let sent_ahead = facts.digest.clone();
        let file = match &sent_ahead {
            Some(digest) => {
                self.supply(actor, [digest].into()).await?;
                self.pieces
                    .claim(actor.id, uploader, vec![digest.clone()], &lease)
                    .await?;
                self.store.blobs.path(digest)
            }
            None => {
                self.receive(actor, &spot, scratch.path(), announced, content)
                    .await?
            }
        };

        let is_mode_given = facts.executable;
        let blobs = self.store.blobs.clone();
        let new = blocking(move || {
            let is_stored = facts.digest.is_some();
            let new = new_file(with_facts(Input::new(path, file)?, facts), is_mode_given)?;
            // Nothing would notice damage once the content is a plain file.
            if is_stored {
                verify_content(&blobs, &new.file)?;
            }
            Ok(new)
        })
        .await?;
        let added = self
            .replace_as_expected(actor, &spot, expected, new)
            .await?;
        if let Some(digest) = sent_ahead {
            self.store.uploads(uploader).forget(&digest);
        }
        Ok(added)
    }

    /// Writes an upload to a new file in `scratch`, and stops it as soon as it cannot fit.
    async fn receive(
        &self,
        actor: &User,
        spot: &Spot,
        scratch: &Path,
        announced: Option<u64>,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<PathBuf> {
        let usage = self.usage(&spot.place).await?;
        let path = spot.text().to_owned();
        let old = self
            .try_work(actor.id, &spot.place, move |folder| folder.entry(&path))
            .await?;

        let old_bytes = old.ok().and_then(|old| old.size).unwrap_or(0);
        let room = usage
            .quota_bytes
            .saturating_sub(usage.used_bytes + usage.other_bytes)
            .saturating_add(old_bytes.min(usage.used_bytes));

        let refusal = self.over_quota(&spot.place).await?;
        if announced.is_some_and(|length| length > room) {
            return Err(refusal);
        }

        // Other uploads that are under way may be replacing files too, so together they may have
        // more.
        let shared_room = room + self.settings.upload_limit();
        let mut arrival = self.quotas.begin_upload(actor.id);
        let mut received = 0;
        let admit = |bytes: u64| {
            received += bytes;
            if received > room || !arrival.add(bytes, shared_room) {
                return Err(Error::OverQuota(refusal.to_string()));
            }
            self.quotas.require_disk_room(bytes)
        };
        let file = scratch.join("upload");
        receive_file(&file, content, admit).await?;
        Ok(file)
    }

    async fn replace_as_expected(
        &self,
        actor: &User,
        spot: &Spot,
        expected: Expected,
        new: NewFile,
    ) -> Result<Added> {
        let (if_present, how) = match expected {
            Expected::Anything => {
                return self.add(actor, spot, vec![new], IfPresent::Replace).await;
            }
            Expected::Nothing => (IfPresent::Refuse, "exists already"),
            Expected::Content(tag) => (IfPresent::ReplaceTagged(tag), "has been changed elsewhere"),
        };
        let conflict =
            |how| Error::Changed(format!("\"{}\" {how}, so nothing was saved.", spot.text()));
        match self.try_add(actor, spot, vec![new], if_present).await? {
            Ok(added) => Ok(added),
            Err(Refusal::Exists(_)) => Err(conflict(how)),
            Err(Refusal::Missing(_)) => Err(conflict("has been moved or deleted")),
            Err(refusal) => Err(self.explain(&spot.place, refusal).await),
        }
    }

    /// `spot` is the file or the folder that the answer names.
    async fn add(
        &self,
        actor: &User,
        spot: &Spot,
        files: Vec<NewFile>,
        if_present: IfPresent,
    ) -> Result<Added> {
        match self.try_add(actor, spot, files, if_present).await? {
            Ok(added) => Ok(added),
            Err(refusal) => Err(self.explain(&spot.place, refusal).await),
        }
    }

    async fn try_add(
        &self,
        actor: &User,
        spot: &Spot,
        mut files: Vec<NewFile>,
        if_present: IfPresent,
    ) -> Result<skep_homes::Result<Added>> {
        let added = describe_added(spot.text(), &files);
        if self.settings.homes_folder.is_none() {
            self.quotas.require_disk_room(added.bytes)?;
        }
        for new in &mut files {
            new.file.modified_at.get_or_insert_with(now);
        }

        let adding = self.try_work(actor.id, &spot.place, move |folder| {
            folder.add(&files, &if_present).map(|()| files)
        });
        let files = match adding.await? {
            Ok(files) => files,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if let Place::Home(user) = spot.place {
            self.store
                .note_home_contents(user, files.into_iter().map(|new| new.file).collect())
                .await?;
        }
        Ok(Ok(added))
    }

    /// Copies stored files into a folder, which is made if need be.
    pub(crate) async fn add_stored(
        &self,
        actor: &User,
        folder: &str,
        files: Vec<JobFile>,
        replace: bool,
    ) -> Result<Added> {
        let spot = self.find(actor, folder)?;
        self.usage(&spot.place).await?;
        let lease = self.store.blobs.lease();
        let files = self.contents.hold(&lease, files).await?;

        let blobs = self.store.blobs.clone();
        let top = spot.text().to_owned();
        let files = blocking(move || {
            let mut all = Vec::new();
            for mut file in files {
                verify_content(&blobs, &file)?;
                file.path = path_in(&top, file.path.as_str())?;
                all.push(NewFile {
                    content: blobs.path(&file.digest),
                    file,
                    is_mode_given: true,
                });
            }
            Ok(all)
        })
        .await?;
        self.add(actor, &spot, files, if_present(replace)).await
    }

    /// A folder is deleted with all that is in it.
    pub async fn delete(&self, actor: &User, path: &str) -> Result<()> {
        let spot = self.find(actor, path)?;
        let path = spot.named()?;
        let outcome = self
            .work(actor.id, &spot.place, move |folder| folder.delete(&path))
            .await;
        self.quotas.homes.suspect(&spot.place);
        outcome
    }

    pub async fn rename(&self, actor: &User, request: Move) -> Result<Added> {
        let source = self.find(actor, &request.from)?;
        let destination = self.find(actor, &request.to)?;
        if source.place != destination.place {
            return Err(Error::invalid(
                "Files cannot be moved between a home folder and a group's folder here. Use mv \
                 in a terminal.",
            ));
        }
        let from = source.named()?;
        // As with mv, a path that ends in a slash is the folder to move it into.
        let to = match &destination.path {
            Some(to) if !request.to.ends_with('/') => to.clone(),
            _ => path_in(destination.text(), from.file_name())?,
        };

        let known = self.contents_once_moved(&source.place, &from, &to).await?;
        let added = self
            .work(actor.id, &source.place, move |folder| {
                let moved = folder.rename(&from, &to, request.replace)?;
                let digest = folder.open(&to).and_then(|open| folder.tag_of(&open)).ok();
                Ok(Added {
                    path: to.to_string(),
                    files: moved.files,
                    bytes: moved.bytes,
                    notes: Vec::new(),
                    digest,
                })
            })
            .await?;
        self.store.note_home_contents(actor.id, known).await?;
        self.quotas.homes.suspect(&source.place);
        Ok(added)
    }

    /// Returns the known contents at or beneath `from`, with the paths that a move gives them.
    async fn contents_once_moved(
        &self,
        place: &Place,
        from: &FilePath,
        to: &FilePath,
    ) -> Result<Vec<JobFile>> {
        let Place::Home(user) = place else {
            return Ok(Vec::new());
        };
        let mut moved = Vec::new();
        for file in self.store.home_contents(*user).await? {
            if file.path.is_within(from)
                && let Ok(path) = path_in(
                    to.as_str(),
                    file.path.beneath(from.as_str()).unwrap_or_default(),
                )
            {
                moved.push(JobFile { path, ..file });
            }
        }
        Ok(moved)
    }

    pub async fn unpack(&self, actor: &User, request: Unpack) -> Result<Added> {
        let source = self.find(actor, &request.path)?;
        let path = source.named()?;
        let destination = match &request.to {
            Some(folder) => self.find(actor, folder)?,
            None => Spot {
                path: path.parent().parse().ok(),
                ..source.clone()
            },
        };
        let permit = self.limits.drafts.acquire(actor.id).await;

        // The archive is read from a copy, since a job could change it meanwhile.
        let scratch = self.store.blobs.scratch()?;
        let own_path = path.clone();
        let open = self
            .work(actor.id, &source.place, move |folder| {
                folder.open(&own_path)
            })
            .await?;
        self.require_room_to_copy(actor, open.size).await?;
        self.quotas.require_disk_room(open.size)?;

        self.usage(&destination.place).await?;
        let limits = self.quotas.unpacking_limits(actor.id).await?;
        let top = destination.text().to_owned();
        let (files, notes, _scratch) = blocking(move || {
            let _permit = permit;
            let copy = scratch.path().join("archive");
            std::io::copy(
                &mut std::io::Read::take(open.file, open.size),
                &mut std::fs::File::create_new(&copy)?,
            )?;

            let mut notes = Vec::new();
            let mut files = Vec::new();
            for mut input in
                skep_intake::unpack(&Input::new(path, copy)?, scratch.path(), limits, &mut notes)?
            {
                input.path = path_in(&top, input.path.as_str())?;
                files.push(new_file(input, true)?);
            }
            Ok((files, notes, scratch))
        })
        .await?;

        let added = self
            .add(actor, &destination, files, if_present(request.replace))
            .await?;
        Ok(Added { notes, ..added })
    }
}
