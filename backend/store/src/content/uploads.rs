//! Large contents that arrive in pieces. Each uploader has a folder, so that nobody learns what others
//! have sent.
//!
//! ```text
//! incoming/UPLOADER/DIGEST.part   what has arrived so far
//! incoming/UPLOADER/DIGEST        the whole content, checked against its digest
//! ```

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;

use skep_model::{Digest, JobId, UserId};

use crate::{Blobs, Lease, Result, Store, digest_of, parse, to_json};

#[derive(Debug, Clone, Copy)]
pub enum Uploader {
    User(UserId),
    /// A node that is sending this job's results.
    Job(JobId),
}

#[derive(Clone)]
pub struct Uploads {
    blobs: Blobs,
    folder: PathBuf,
}

impl Store {
    pub fn uploads(&self, uploader: Uploader) -> Uploads {
        let name = match uploader {
            Uploader::User(user) => format!("user-{}", user.0),
            Uploader::Job(job) => format!("job-{job}"),
        };
        Uploads {
            blobs: self.blobs.clone(),
            folder: self.blobs.incoming.join(name),
        }
    }

    /// Returns those of the contents that are not yet in any of the owner's jobs, templates or home
    /// files.
    pub async fn contents_new_to(
        &self,
        owner: UserId,
        digests: &[Digest],
    ) -> Result<std::collections::HashSet<Digest>> {
        if digests.is_empty() {
            return Ok(Default::default());
        }

        let new = sqlx::query_scalar!(
            r#"SELECT CAST(value AS TEXT) AS "digest!: String" FROM json_each(?)
               WHERE NOT EXISTS (SELECT 1 FROM user_contents WHERE content = value AND user_id = ?)"#,
            to_json(&digests),
            owner.0
        );
        new.fetch_all(&self.readers)
            .await?
            .iter()
            .map(|digest| parse(digest))
            .collect()
    }
}

impl Uploads {
    fn whole(&self, digest: &Digest) -> PathBuf {
        self.folder.join(digest.as_str())
    }

    fn part(&self, digest: &Digest) -> PathBuf {
        self.whole(digest).with_extension("part")
    }

    /// Returns how many bytes of this content have arrived, or `None` if it is whole.
    pub fn received(&self, digest: &Digest) -> Option<u64> {
        let arrived = || self.part(digest).metadata().map_or(0, |part| part.len());
        (!self.whole(digest).exists()).then(arrived)
    }

    /// Opens a content for more of it. Returns `None` if it does not end at `offset`, or if another
    /// request is still adding to it.
    pub fn resume(&self, digest: &Digest, offset: u64) -> io::Result<Option<File>> {
        fs::create_dir_all(&self.folder)?;
        let part = File::options()
            .create(true)
            .append(true)
            .open(self.part(digest))?;
        match part.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // The request that had the lock may have finished it just now.
        let is_open = self.received(digest) == Some(offset) && part.metadata()?.len() == offset;
        Ok(is_open.then_some(part))
    }

    /// Takes the file that [`Self::resume`] returned. If its content is not the one that `digest`
    /// names, it is deleted and this returns false.
    pub fn finish(&self, digest: &Digest, _locked: File) -> io::Result<bool> {
        let part = self.part(digest);
        if digest_of(&part)? != *digest {
            fs::remove_file(part)?;
            return Ok(false);
        }
        File::open(&part)?.sync_all()?;
        fs::rename(part, self.whole(digest))?;
        Ok(true)
    }

    /// Stores a whole upload under a lease. The upload itself stays until [`Self::forget`], so that a
    /// request that is refused for another reason does not cost its sender the transfer.
    pub fn adopt(&self, digest: &Digest, lease: &Lease) -> io::Result<()> {
        let scratch = self.blobs.scratch()?;
        let link = scratch.path().join("content");
        fs::hard_link(self.whole(digest), &link)?;
        lease.keep([(digest, link.as_path())])
    }

    /// Takes a stored content for a whole upload, which keeps it even if nothing else refers to it.
    /// Returns false if there is no intact one. This blocks.
    pub fn take_stored(&self, digest: &Digest) -> io::Result<bool> {
        fs::create_dir_all(&self.folder)?;
        Ok(self.blobs.was_intact_lately(digest)?
            && fs::hard_link(self.blobs.path(digest), self.whole(digest)).is_ok())
    }

    /// Call this once a row refers to the content.
    pub fn forget(&self, digest: &Digest) {
        // What cannot be removed now goes with the sweep.
        let _ = fs::remove_file(self.whole(digest));
    }

    /// Deletes the oldest uploads other than `spared`, until they take no more than `bytes`.
    pub fn trim(&self, bytes: u64, spared: &Digest) -> io::Result<()> {
        let mut uploads = Vec::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if let Ok(found) = entry.metadata()
                && entry.path() != self.part(spared)
            {
                // Each upload counts as large, which keeps their number within bounds too.
                uploads.push((found.modified()?, found.len().max(1 << 20), entry.path()));
            }
        }
        uploads.sort();
        let mut total: u64 = uploads.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in uploads {
            if total > bytes {
                let _ = fs::remove_file(path);
                total -= size;
            }
        }
        Ok(())
    }
}
