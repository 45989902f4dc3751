//! Remembers files' digests, so that a listing need not read every file again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use cap_std::fs::{Metadata, MetadataExt};
use skep_model::Digest;

use crate::{OpenFile, lock};

const GENERATION_SIZE: usize = 50_000;
/// File systems keep times in steps of up to a second. A file that has changed this lately could
/// change again and keep its stamp.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// What changes whenever a file's content does. No job can set the time of the last status change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        Self {
            device: found.dev(),
            inode: found.ino(),
            size: found.len(),
            modified: (found.mtime(), found.mtime_nsec()),
            changed: (found.ctime(), found.ctime_nsec()),
        }
    }

    /// Returns text that stands in for the digest of a file that is too large to read just now.
    pub fn tag(&self) -> String {
        let (seconds, nanoseconds) = self.changed;
        format!(
            "{:x}-{:x}-{seconds:x}-{nanoseconds:x}",
            self.inode, self.size
        )
    }

    fn has_settled(&self) -> bool {
        let changed = SystemTime::UNIX_EPOCH
            + Duration::new(self.changed.0.max(0) as u64, self.changed.1 as u32);
        changed.elapsed().is_ok_and(|age| age >= SETTLING_TIME)
    }
}

/// A cache that forgets what has not been asked for during a whole generation.
#[derive(Default)]
pub(crate) struct Digests(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: HashMap<Stamp, Digest>,
    old: HashMap<Stamp, Digest>,
}

impl Generations {
    fn insert(&mut self, stamp: Stamp, digest: Digest) {
        if self.young.len() >= GENERATION_SIZE {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(stamp, digest);
    }
}

impl Digests {
    pub fn known(&self, found: &Metadata) -> Option<Digest> {
        let stamp = Stamp::of(found);
        let mut generations = lock(&self.0);
        if let Some(digest) = generations.old.remove(&stamp) {
            generations.insert(stamp, digest);
        }
        generations.young.get(&stamp).cloned()
    }

    pub fn remember(&self, found: &Metadata, digest: Digest) {
        lock(&self.0).insert(Stamp::of(found), digest);
    }

    /// Reads the file, and writes its content to `copy`. Returns the digest of what was read.
    /// The file's position stays as it is.
    pub fn read(&self, open: &OpenFile, copy: &mut dyn io::Write) -> io::Result<Digest> {
        let OpenFile {
            file,
            size,
            metadata: found,
        } = open;
        let stamp = Stamp::of(found);
        let had_settled = stamp.has_settled();
        let mut content = FromStart { file, offset: 0 }.take(*size);
        let mut hasher = blake3::Hasher::new();
        let mut buffer = vec![0; found.len().clamp(1, 256 << 10) as usize];
        loop {
            let length = content.read(&mut buffer)?;
            if length == 0 {
                break;
            }
            hasher.update(&buffer[..length]);
            copy.write_all(&buffer[..length])?;
        }

        let digest = Digest::from(*hasher.finalize().as_bytes());
        if had_settled && *size == found.len() && Stamp::of(&Metadata::from_file(file)?) == stamp {
            self.remember(found, digest.clone());
        }
        Ok(digest)
    }
}

struct FromStart<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for FromStart<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}
