//! A file or a directory that a client has open, and the calls that move its data.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::{OFlags, RawDir, SeekFrom};
use rustix::io::{Errno, ReadWriteFlags, Result};

use crate::protocol::{Buffer, ListedEntry, MAX_DATA_BYTES, NodeId};

const MIN_LISTING_BYTES: usize = 1024;
const MAX_LISTING_BYTES: usize = 64 << 10;

pub(super) struct OpenFile {
    pub node: NodeId,
    pub file: OwnedFd,
    /// This keeps the node reachable while it is open, even after it has been deleted.
    pub node_descriptor: Arc<OwnedFd>,
}

/// Returns those of a client's flags for `open` that the server passes on. Appending is left out,
/// since each write says for itself whether it appends.
pub(super) fn open_flags(requested: i32) -> OFlags {
    let allowed = OFlags::RWMODE | OFlags::TRUNC | OFlags::SYNC;
    let passed_on = OFlags::from_bits_truncate(requested as u32) & allowed;
    passed_on | OFlags::CLOEXEC | OFlags::NONBLOCK
}

impl OpenFile {
    /// Reads less than `length` only at the end of the file, as the client's kernel expects.
    pub fn read(&self, offset: u64, length: u32, into: &mut Buffer) -> Result<()> {
        if length as usize > MAX_DATA_BYTES || offset > i64::MAX as u64 {
            return Err(Errno::INVAL);
        }

        let space = into.resize(length as usize);
        let mut filled = 0;
        let mut outcome = Ok(());
        while filled < space.len() {
            match rustix::io::pread(&self.file, &mut space[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(errno) => {
                    outcome = Err(errno);
                    break;
                }
            }
        }
        into.resize(filled);
        outcome
    }

    pub fn write(&self, offset: u64, data: &[u8]) -> Result<usize> {
        rustix::io::pwrite(&self.file, data, offset)
    }

    pub fn append(&self, data: &[u8]) -> Result<usize> {
        rustix::io::pwritev2(&self.file, &[IoSlice::new(data)], 0, ReadWriteFlags::APPEND)
    }

    /// Writes only these runs of `data`, which as a whole belongs at `offset`.
    pub fn patch(&self, offset: u64, data: &[u8], runs: &[Range<u32>]) -> Result<()> {
        for run in runs {
            let bytes = data
                .get(run.start as usize..run.end as usize)
                .ok_or(Errno::INVAL)?;
            let written = self.write(offset.saturating_add(run.start.into()), bytes)?;
            if written < bytes.len() {
                return Err(Errno::NOSPC);
            }
        }
        Ok(())
    }

    /// Reads about `bytes` of entries. Their nodes are plain inode numbers.
    pub fn list(&self, position: u64, bytes: u32) -> Result<Vec<ListedEntry>> {
        rustix::fs::seek(&self.file, SeekFrom::Start(position))?;
        let bytes = (bytes as usize).clamp(MIN_LISTING_BYTES, MAX_LISTING_BYTES);
        let mut space = vec![MaybeUninit::uninit(); bytes];
        let mut directory = RawDir::new(&self.file, &mut space);

        let mut listing = Vec::new();
        while let Some(entry) = directory.next() {
            let entry = entry?;
            listing.push(ListedEntry {
                node: entry.ino(),
                mode: entry.file_type().as_raw_mode(),
                name: entry.file_name().to_bytes().to_vec(),
                next: entry.next_entry_cookie(),
            });
            if directory.is_buffer_empty() {
                break;
            }
        }
        Ok(listing)
    }
}
