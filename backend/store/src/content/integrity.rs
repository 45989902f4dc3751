//! Finds out whether a stored content is still what its digest says.
//!
//! A content is read again for each verdict. Only whoever needs a small part of a large content may settle
//! for a recent one. Damage is remembered, so that a transfer that broke off can be explained when it is
//! tried again.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use skep_model::Digest;

use crate::{Blobs, digest_of};

const LARGE_BYTES: u64 = 4 << 20;
/// A disk can decay without any change to a file's times, so no verdict stands for long.
const VERDICT_LIFE: Duration = Duration::from_secs(600);

/// These facts change when a file is replaced or written to.
#[derive(PartialEq)]
struct Version {
    inode: u64,
    size: u64,
    modified: Option<SystemTime>,
}

impl From<&Metadata> for Version {
    fn from(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            size: file.len(),
            modified: file.modified().ok(),
        }
    }
}

struct Verdict {
    version: Version,
    is_intact: bool,
    reached_at: Instant,
}

#[derive(Clone, Default)]
pub(crate) struct Verdicts(Arc<Mutex<HashMap<Digest, Verdict>>>);

impl Verdicts {
    fn all(&self) -> MutexGuard<'_, HashMap<Digest, Verdict>> {
        self.0.lock().expect("no holder of this lock panics")
    }

    fn recall(&self, digest: &Digest, file: &Metadata) -> Option<bool> {
        let all = self.all();
        let verdict = all.get(digest)?;
        let stands = verdict.version == file.into() && verdict.reached_at.elapsed() < VERDICT_LIFE;
        stands.then_some(verdict.is_intact)
    }

    fn remember(&self, digest: &Digest, file: &Metadata, is_intact: bool) {
        let mut all = self.all();
        all.retain(|_, verdict| verdict.reached_at.elapsed() < VERDICT_LIFE);
        all.insert(
            digest.clone(),
            Verdict {
                version: file.into(),
                is_intact,
                reached_at: Instant::now(),
            },
        );
    }
}

/// A content that is missing, or that the disk cannot read, is damaged. Other errors say nothing about it.
fn or_damaged(verdict: io::Result<bool>) -> io::Result<bool> {
    let is_damage = |error: &io::Error| {
        error.kind() == io::ErrorKind::NotFound
            || rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::IO)
    };
    match verdict {
        Err(error) if is_damage(&error) => Ok(false),
        other => other,
    }
}

impl Blobs {
    /// Reads the content, unless it is known to be damaged. It blocks.
    pub fn is_intact(&self, digest: &Digest) -> io::Result<bool> {
        let path = self.path(digest);
        or_damaged(path.metadata().and_then(|file| {
            if self.verdicts.recall(digest, &file) == Some(false) {
                return Ok(false);
            }
            let is_intact = or_damaged(digest_of(&path).map(|found| found == *digest))?;
            if !is_intact || file.len() >= LARGE_BYTES {
                self.verdicts.remember(digest, &file, is_intact);
            }
            Ok(is_intact)
        }))
    }

    /// Does as [`Self::is_intact`] does, but a large content is not read if it was found intact in
    /// the last minutes.
    pub fn was_intact_lately(&self, digest: &Digest) -> io::Result<bool> {
        let file = self.path(digest).metadata();
        if file.is_ok_and(|file| self.verdicts.recall(digest, &file) == Some(true)) {
            return Ok(true);
        }
        self.is_intact(digest)
    }

    /// Checks without reading that the content exists, has this size, and is not known to be
    /// damaged.
    pub fn looks_intact(&self, digest: &Digest, size: u64) -> io::Result<bool> {
        let file = self.path(digest).metadata();
        or_damaged(
            file.map(|file| {
                file.len() == size && self.verdicts.recall(digest, &file) != Some(false)
            }),
        )
    }
}
