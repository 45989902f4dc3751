//! Copies files out of a folder, for a job or for an upload that need not be sent again.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use skep_homes::{Error as Refusal, Folder, Found, Place, Selection};
use skep_intake::Input;
use skep_model::words::join;
use skep_model::{Digest, FilePath, JobFile, User};
use skep_store::{Blobs, KNOWN_CONTENT_BYTES, Lease, Uploader};

use crate::content::upload::Upload;
use crate::homes::Homes;
use crate::homes::paths::Spot;
use crate::support::blocking;
use crate::{Error, Result};

/// A folder's files as they were at one moment.
#[derive(Default)]
pub(crate) struct FolderCopy {
    /// The paths start from the copied folder. The contents last as long as the upload does.
    pub inputs: Vec<Input>,
    /// This names what could not be copied, if there was any such thing.
    pub note: Option<String>,
}

/// A file on its way from a folder into a job.
struct Copied {
    found: Found,
    content: PathBuf,
    /// The digest of the content, once that is in its place.
    digest: Option<Digest>,
    is_stored: bool,
}

fn path_from(top: &str, path: &FilePath) -> FilePath {
    let rest = path.beneath(top).unwrap_or(path.file_name());
    rest.parse().expect("the end of a path is a path")
}

impl Homes {
    /// Copies a folder's files into an upload's scratch space. One file stands for a folder that
    /// holds only it. `wants` is asked about each file, with its path from the folder and its size.
    pub(crate) async fn copy_folder(
        &self,
        actor: &User,
        typed: &str,
        upload: &mut Upload,
        wants: impl Fn(&FilePath, u64) -> bool + Send + 'static,
    ) -> Result<FolderCopy> {
        let spot = self.find(actor, typed)?;
        let top = spot.text().to_owned();
        let limit = self.settings.input_file_limit() as usize;
        let tree = self
            .work(actor.id, &spot.place, move |folder| {
                let wants = |path: &FilePath, size| wants(&path_from(&top, path), size);
                folder.tree(
                    &top,
                    &Selection {
                        wants: &wants,
                        ..Selection::first(limit)
                    },
                )
            })
            .await?;
        if tree.has_more {
            return Err(Error::TooLarge(format!(
                "A job may start with a copy of at most {limit} files. Name a smaller folder, or \
                 have it work in place."
            )));
        }

        let mut note = None;
        if !tree.passed_over.is_empty() {
            note = Some(format!(
                "Pipes, sockets, and links that do not lead to a file of the same home were not copied: {}.",
                join(&tree.passed_over)
            ));
        }
        let inputs = self
            .copy_files(
                actor,
                &spot,
                tree.files,
                upload.scratch()?,
                upload.lease.clone(),
            )
            .await?;
        Ok(FolderCopy { inputs, note })
    }

    async fn copy_files(
        &self,
        actor: &User,
        spot: &Spot,
        files: Vec<Found>,
        scratch: PathBuf,
        lease: Lease,
    ) -> Result<Vec<Input>> {
        let bytes = files
            .iter()
            .map(|file| file.size)
            .fold(0, u64::saturating_add);
        self.require_room_to_copy(actor, bytes).await?;

        let blobs = self.store.blobs.clone();
        let own_lease = lease.clone();
        let mut copies = blocking(move || find_stored(files, &scratch, &blobs, &own_lease)).await?;
        let unstored = copies.iter().filter(|copy| !copy.is_stored);
        self.quotas
            .require_disk_room(unstored.map(|copy| copy.found.size).sum())?;

        let copies = self
            .work(actor.id, &spot.place, move |folder| {
                for copy in &mut copies {
                    copy.digest = copy_one(folder, copy)?;
                }
                Ok(copies)
            })
            .await?;

        let blobs = self.store.blobs.clone();
        let top = spot.text().to_owned();
        let (inputs, large) = blocking(move || as_inputs(copies, &top, &blobs, &lease)).await?;
        if let Place::Home(user) = spot.place {
            self.store.note_home_contents(user, large).await?;
        }
        Ok(inputs)
    }

    /// A sparse file can be far longer than any disk, so its length is checked before it is read.
    pub(super) async fn require_room_to_copy(&self, actor: &User, bytes: u64) -> Result<()> {
        let quota = self.quotas.of(actor.id).await?;
        if bytes > quota.bytes.max(self.settings.upload_limit()) {
            return Err(Error::TooLarge(format!(
                "A copy of that would take {}, which is more than your quota of {}.",
                ByteSize(bytes),
                ByteSize(quota.bytes)
            )));
        }
        Ok(())
    }

    /// Takes those of the offered contents that the actor has at home as if they had been uploaded.
    pub async fn supply(&self, actor: &User, mut offered: HashSet<&Digest>) -> Result<()> {
        let Ok(spot) = self.find(actor, "") else {
            return Ok(());
        };

        let uploads = self.store.uploads(Uploader::User(actor.id));

        for JobFile {
            path, digest, size, ..
        } in self.store.home_contents(actor.id).await?
        {
            if !offered.remove(&digest) || uploads.received(&digest) != Some(0) {
                continue;
            }
            let room = self.quotas.of(actor.id).await?.bytes + self.settings.upload_limit();
            let own_uploads = uploads.clone();
            let own_digest = digest.clone();
            let is_stored = blocking(move || {
                own_uploads.trim(room.saturating_sub(size), &own_digest)?;
                Ok(own_uploads.take_stored(&own_digest)?)
            });
            if is_stored.await? || self.quotas.require_disk_room(size).is_err() {
                continue;
            }

            let Some(mut part) = uploads.resume(&digest, 0)? else {
                continue;
            };
            let copied = self.try_work(actor.id, &spot.place, move |folder| {
                let mut open = folder.open(&path)?;
                open.size = open.size.min(size);
                folder.copy(&open, &mut part)?;
                Ok(part)
            });
            // If the file has changed or gone, the client is simply asked for the content.
            if let Ok(part) = copied.await? {
                let uploads = uploads.clone();
                blocking(move || Ok(uploads.finish(&digest, part)?)).await?;
            }
        }
        Ok(())
    }
}

/// Gives each file a place in the scratch folder, unless it is large and an earlier job has it.
fn find_stored(
    files: Vec<Found>,
    scratch: &Path,
    blobs: &Blobs,
    lease: &Lease,
) -> Result<Vec<Copied>> {
    let folder = tempfile::TempDir::new_in(scratch)?.keep();
    let mut copies = Vec::new();
    for (index, found) in files.into_iter().enumerate() {
        let mut copy = Copied {
            content: folder.join(index.to_string()),
            digest: None,
            is_stored: false,
            found,
        };
        if copy.found.size >= KNOWN_CONTENT_BYTES
            && let Some(digest) = &copy.found.digest
        {
            lease.hold(digest);
            if blobs.was_intact_lately(digest)? {
                copy.digest = Some(digest.clone());
                copy.is_stored = true;
            }
        }
        copies.push(copy);
    }
    Ok(copies)
}

/// Returns `None` for a file that has gone since it was listed.
fn copy_one(folder: &Folder, copy: &Copied) -> skep_homes::Result<Option<Digest>> {
    if copy.found.path.is_folder_mark() {
        folder.create_servers_file(&copy.content)?;
        return Ok(Some(Digest::from(*blake3::hash(b"").as_bytes())));
    }
    // Even a content that is stored already is given only to somebody who may open its file.
    let open = match folder.open_found(&copy.found) {
        Err(Refusal::Missing(_)) => return Ok(None),
        open => open?,
    };
    if copy.is_stored {
        return Ok(copy.digest.clone());
    }
    let mut file = folder.create_servers_file(&copy.content)?;
    folder.copy(&open, &mut file).map(Some)
}

/// Stores the large files, which saves hashing them again, and also returns them by their paths at
/// home.
fn as_inputs(
    copies: Vec<Copied>,
    top: &str,
    blobs: &Blobs,
    lease: &Lease,
) -> Result<(Vec<Input>, Vec<JobFile>)> {
    let mut inputs = Vec::new();
    let mut large = Vec::new();
    for Copied {
        found,
        mut content,
        digest,
        is_stored,
    } in copies
    {
        let Some(digest) = digest else {
            continue;
        };
        let is_large = found.size >= KNOWN_CONTENT_BYTES;
        if is_large {
            if !is_stored {
                lease.keep([(&digest, content.as_path())])?;
            }
            content = blobs.path(&digest);
        }

        let mut input = Input::new(path_from(top, &found.path), content)?;
        input.executable |= found.executable;
        input.modified_at = Some(found.modified_at);
        if is_large {
            input.digest = Some(digest.clone());
            large.push(JobFile {
                path: found.path,
                digest,
                size: input.size,
                executable: input.executable,
                modified_at: input.modified_at,
            });
        }
        inputs.push(input);
    }
    Ok((inputs, large))
}
