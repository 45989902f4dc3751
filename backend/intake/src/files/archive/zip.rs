//! Reads the entries of a zip archive.

use std::fs::File;
use std::io::{BufReader, Read};

use skep_model::Timestamp;
use zip::read::ZipFile;
use zip::{ExtraField, ZipArchive};

use super::{ArchiveEntry, Unpacker, from_seconds};
use crate::error::{Result, refuse};

const MAX_LINK_TARGET_BYTES: u64 = 4096;

impl Unpacker<'_> {
    pub(super) fn read_zip(&mut self, file: BufReader<File>) -> Result<()> {
        let mut zip = ZipArchive::new(file).map_err(|error| self.damaged(error))?;

        // The zip's directory says enough to refuse it before any work is done. The entries are
        // then counted afresh as they are read.
        let declared_bytes = (0..zip.len())
            .filter_map(|index| Some(zip.by_index_raw(index).ok()?.size()))
            .fold(0, u64::saturating_add);
        self.count(zip.len(), declared_bytes)?;
        self.entries = 0;
        self.bytes = 0;

        for index in 0..zip.len() {
            if zip.by_index_raw(index).is_ok_and(|entry| entry.encrypted()) {
                return refuse(format!(
                    "The archive \"{}\" has a password. Make it without one.",
                    self.archive
                ));
            }
            let entry = zip.by_index(index).map_err(|error| self.damaged(error))?;
            self.add_zip_entry(entry)?;
        }
        Ok(())
    }

    fn add_zip_entry(&mut self, mut entry: ZipFile<'_, impl Read>) -> Result<()> {
        // Windows tools write backslashes.
        let name = entry
            .name()
            .map_err(|error| self.damaged(error))?
            .replace('\\', "/");
        if str::from_utf8(entry.name_raw()).is_err() {
            self.recoded_names.push(name.clone());
        }

        if entry.is_symlink() {
            let mut target = String::new();
            entry
                .take(MAX_LINK_TARGET_BYTES)
                .read_to_string(&mut target)
                .map_err(|error| self.damaged(error))?;
            self.add(&name, self.symlink_entry(&name, &target)?)
        } else if name.ends_with('/') {
            self.add(&name, ArchiveEntry::Folder)
        } else {
            let file = ArchiveEntry::File {
                size: entry.size(),
                executable: entry.unix_mode().unwrap_or(0) & 0o100 != 0,
                modified_at: modification_time(&entry),
                content: &mut entry,
            };
            self.add(&name, file)
        }
    }
}

/// Most tools add a time in UTC. A zip's own time has no zone, and is taken to be in the server's.
fn modification_time(entry: &ZipFile<'_, impl Read>) -> Option<Timestamp> {
    let utc_seconds = entry.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(times) => times.mod_time(),
        _ => None,
    });
    if let Some(seconds) = utc_seconds {
        return Some(from_seconds(seconds));
    }

    let time = entry.last_modified()?;
    let local = jiff::civil::DateTime::new(
        time.year().cast_signed(),
        time.month().cast_signed(),
        time.day().cast_signed(),
        time.hour().cast_signed(),
        time.minute().cast_signed(),
        time.second().cast_signed(),
        0,
    )
    .ok()?;
    let zoned = local.to_zoned(jiff::tz::TimeZone::system()).ok()?;
    Some(Timestamp::from_millis(zoned.timestamp().as_millisecond()))
}
