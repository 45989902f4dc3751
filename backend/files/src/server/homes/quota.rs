//! Counts what a change adds to a folder or takes from it.
//!
//! Each name counts as one file. A regular file counts with its apparent size, once however many
//! names it has.

use rustix::fs::FileType;
use rustix::io::{Errno, Result};

use super::Home;
use super::open_files::{LockedFile, SharedFile};
use crate::protocol::{DiskSpace, Reply};
use crate::{Amount, lock};

const ONE_FILE: Amount = Amount { bytes: 0, files: 1 };
const BLOCK_BYTES: u64 = 1024;

fn bytes(bytes: u64) -> Amount {
    Amount { bytes, files: 0 }
}

impl Home {
    /// Makes a change that adds one name.
    pub(super) fn adding_name(&self, change: impl FnOnce() -> Result<Reply>) -> Result<Reply> {
        if !self.quota.try_grow(ONE_FILE) {
            return Err(Errno::DQUOT);
        }
        change().inspect_err(|_| self.quota.shrink(ONE_FILE))
    }

    /// Makes a change that takes one name from `file`.
    pub(super) fn removing_name(
        &self,
        file: &SharedFile,
        change: impl FnOnce() -> Result<Reply>,
    ) -> Result<Reply> {
        let mut file = file.lock();
        let stat = file.stat()?;
        let is_regular = FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile;
        if !is_regular || stat.st_nlink != 1 {
            return change().inspect(|_| self.quota.shrink(ONE_FILE));
        }

        file.keep_in_journals();
        let reply = change().inspect_err(|_| file.discard_from_journals())?;
        let size = stat.st_size as u64;
        file.count_as_deleted(size);
        self.quota.shrink(Amount {
            bytes: size,
            files: 1,
        });
        Ok(reply)
    }

    /// Makes a change after which `file` has grown to at most `end`. Both closures are given the
    /// file's present size.
    pub(super) fn resizing(
        &self,
        file: &SharedFile,
        end: impl FnOnce(u64) -> u64,
        change: impl FnOnce(u64) -> Result<Reply>,
    ) -> Result<Reply> {
        let mut file = file.lock();
        let size = file.stat()?.st_size as u64;
        let counted = end(size).max(size);
        if counted > size {
            self.count_growth(&mut file, counted - size)?;
        }
        let was_deleted = file.is_deleted();
        let answer = change(size);

        // The change may have failed, written less, or made the file shorter.
        let unused = counted.saturating_sub(file.stat()?.st_size as u64);
        if unused > 0 && !was_deleted {
            self.quota.shrink(bytes(unused));
        }
        answer
    }

    fn count_growth(&self, file: &mut LockedFile, growth: u64) -> Result<()> {
        let mut deleted_bytes = lock(&self.folder.deleted_bytes);
        let involves_deleted_files = *deleted_bytes > 0 || file.is_deleted();
        if growth > i64::MAX as u64 {
            return Err(Errno::FBIG);
        }
        if involves_deleted_files && growth > self.free_bytes(*deleted_bytes) {
            return Err(Errno::DQUOT);
        }

        if file.is_deleted() {
            *deleted_bytes += growth;
            file.add_deleted_bytes(growth);
        } else if !self.quota.try_grow(bytes(growth)) {
            return Err(Errno::DQUOT);
        }
        Ok(())
    }

    fn free_bytes(&self, deleted_bytes: u64) -> u64 {
        let used = self.quota.used().bytes.saturating_add(deleted_bytes);
        self.quota.limit().bytes.saturating_sub(used)
    }

    /// Describes the quota as a disk, which has no more free space than the real `disk`.
    pub(super) fn disk_space(&self, disk: DiskSpace) -> DiskSpace {
        let deleted_bytes = *lock(&self.folder.deleted_bytes);
        let used = self.quota.used();
        let free_on_disk = disk.free_blocks.saturating_mul(disk.block_bytes.into());
        let free_bytes = self.free_bytes(deleted_bytes).min(free_on_disk);
        let total_bytes = used
            .bytes
            .saturating_add(deleted_bytes)
            .saturating_add(free_bytes);

        let limit = self.quota.limit();
        DiskSpace {
            block_bytes: BLOCK_BYTES as u32,
            blocks: total_bytes.min(limit.bytes) / BLOCK_BYTES,
            free_blocks: free_bytes / BLOCK_BYTES,
            files: limit.files,
            free_files: limit.files.saturating_sub(used.files),
        }
    }
}
