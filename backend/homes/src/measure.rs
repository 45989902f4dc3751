//! Finds out what a folder really holds.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::Path;

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::time::{ClockId, clock_gettime};
use skep_files::Amount;

use crate::account::plus;
use crate::folder::adding::remove_abandoned_staging;
use crate::walk::{TO_READ, Walk};
use crate::{Account, Place, Root};

/// The unit of the block count in a file's metadata.
const BLOCK_BYTES: u64 = 512;

/// What a folder holds.
#[derive(Clone, Copy)]
pub struct Usage {
    pub amount: Amount,
    /// The part of the amount's bytes that takes room on the disk, which the holes in files do not.
    pub stored_bytes: u64,
}

#[derive(Default)]
pub(crate) struct Measurement {
    pub amount: Amount,
    pub stored_bytes: u64,
    /// Names came or went during the walk, so it may have missed something.
    pub was_disturbed: bool,
}

/// Returns what a file, a folder or a link counts for. A sparse file counts with its whole length,
/// because that is what a download or a copy of it takes.
pub(crate) fn amount_of(found: &Metadata) -> Amount {
    Amount {
        bytes: if found.is_file() { found.len() } else { 0 },
        files: 1,
    }
}

/// Returns what deleting this name gives back. A file's bytes go only with its last name.
pub(crate) fn freed_by_deleting(found: &Metadata) -> Amount {
    if found.nlink() > 1 {
        Amount { bytes: 0, files: 1 }
    } else {
        amount_of(found)
    }
}

fn measure(parent: &Dir, name: &OsStr) -> io::Result<Measurement> {
    // Files get their times from this clock.
    let start = clock_gettime(ClockId::RealtimeCoarse);
    let has_changed = |walk: &Walk| walk.folder_changed_at() >= (start.tv_sec, start.tv_nsec);

    let mut walk = Walk::new(parent, name, TO_READ)?;
    let mut total = Measurement::default();
    let mut linked_files = HashSet::new();
    total.was_disturbed = has_changed(&walk);

    while let Some(child) = walk.next_child() {
        let Ok(found) = walk.metadata(&child) else {
            total.was_disturbed = true;
            continue;
        };
        let mut amount = amount_of(&found);
        if found.is_file() && found.nlink() > 1 && !linked_files.insert(found.ino()) {
            amount.bytes = 0;
        }
        total.amount = plus(total.amount, amount);
        total.stored_bytes += amount.bytes.min(found.blocks() * BLOCK_BYTES);

        if found.is_dir() {
            total.was_disturbed |= match walk.enter(&child) {
                Ok(()) => has_changed(&walk),
                // Without root, another member's private folder is closed to the walk.
                Err(error) => error.kind() != io::ErrorKind::PermissionDenied,
            };
        }
    }
    total.was_disturbed |= walk.is_incomplete;
    Ok(total)
}

/// Measures a folder by the server's rules, for a node that has the folder itself.
pub fn usage_of(folder: &Path) -> io::Result<Usage> {
    let (Some(parent), Some(name)) = (folder.parent(), folder.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let found = measure(
        &Dir::open_ambient_dir(parent, cap_std::ambient_authority())?,
        name,
    )?;
    Ok(Usage {
        amount: found.amount,
        stored_bytes: found.stored_bytes,
    })
}

impl Root {
    /// Brings an account up to date. Returns false if the folder was too busy to be sure, so that
    /// it should be measured again. Only one thread may measure a folder at a time.
    pub fn measure(&self, place: &Place, account: &Account) -> io::Result<bool> {
        account.begin_measuring();
        let found = self.survey(place, |parent| {
            remove_abandoned_staging(parent, &place.name());
            measure(parent, &place.name())
        })?;
        Ok(account.finish_measuring(found.unwrap_or_default()))
    }
}
