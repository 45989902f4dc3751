//! Reads the entries of a tar archive.

use std::io::{self, Read};

use super::sparse::{BLOCK_BYTES, Sparse};
use super::{ArchiveEntry, Unpacker, from_seconds};
use crate::error::{Result, refuse};

/// A tar stream may hold this much for each entry, beyond the entry's content.
const ENTRY_OVERHEAD_BYTES: u64 = 4096;

impl Unpacker<'_> {
    pub(super) fn read_tar(&mut self, stream: impl Read) -> Result<()> {
        let max_bytes =
            self.limits.unpacked_bytes + (self.limits.files as u64 + 16) * ENTRY_OVERHEAD_BYTES;
        let mut archive = tar::Archive::new(stream.take(max_bytes));

        let mut end_of_entries = 0;
        for entry in archive.entries().map_err(|error| self.damaged(error))? {
            let entry = entry.map_err(|error| self.damaged(error))?;
            let stored_bytes = entry.header().entry_size().unwrap_or(0);
            end_of_entries = entry
                .raw_file_position()
                .saturating_add(stored_bytes.next_multiple_of(BLOCK_BYTES));
            self.add_tar_entry(entry)?;
        }

        // A cut between two entries shows only in the missing end, or in gzip's checksum there.
        let mut rest = archive.into_inner();
        io::copy(&mut rest, &mut io::sink()).map_err(|error| self.damaged(error))?;
        let bytes_read = max_bytes - rest.limit();
        if bytes_read <= end_of_entries {
            return Err(self.damaged("its end is missing"));
        }
        Ok(())
    }

    fn add_tar_entry(&mut self, mut entry: tar::Entry<impl Read>) -> Result<()> {
        let sparse = Sparse::of(&mut entry).map_err(|error| self.damaged(error))?;
        let sparse_name = sparse.as_ref().and_then(|sparse| sparse.name.as_deref());
        let name = self.decode_name(sparse_name.unwrap_or(&entry.path_bytes()))?;
        let target = self.decode_name(&entry.link_name_bytes().unwrap_or_default())?;

        let kind = entry.header().entry_type();
        if kind.is_dir() {
            self.add(&name, ArchiveEntry::Folder)
        } else if kind.is_symlink() {
            self.add(&name, self.symlink_entry(&name, &target)?)
        } else if kind.is_hard_link() {
            self.add(
                &name,
                ArchiveEntry::Link(self.checked_path(&name, &target)?),
            )
        } else if kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous() {
            self.add_tar_file(&name, entry, sparse)
        } else {
            self.count(1, entry.size())
        }
    }

    fn add_tar_file(
        &mut self,
        name: &str,
        mut entry: tar::Entry<impl Read>,
        sparse: Option<Sparse>,
    ) -> Result<()> {
        let header = entry.header();
        let executable = header.mode().unwrap_or(0) & 0o100 != 0;
        let modified_at = header
            .mtime()
            .ok()
            .and_then(|seconds| u32::try_from(seconds).ok())
            .map(from_seconds);
        let size = sparse.as_ref().map_or(entry.size(), |sparse| sparse.size);

        let content: &mut dyn Read = match sparse {
            Some(sparse) => &mut sparse
                .expand(&mut entry)
                .map_err(|error| self.damaged(error))?,
            None => &mut entry,
        };
        self.add(
            name,
            ArchiveEntry::File {
                content,
                size,
                executable,
                modified_at,
            },
        )
    }

    /// Reads a name as UTF-8. Different names in another encoding may come out alike, and then one
    /// file would replace the other, so that is refused.
    fn decode_name(&mut self, bytes: &[u8]) -> Result<String> {
        let name = String::from_utf8_lossy(bytes).into_owned();
        if name.as_bytes() == bytes {
            return Ok(name);
        }

        let earlier = self.lossy_names.insert(name.clone(), bytes.to_vec());
        if earlier.is_some_and(|earlier| earlier != bytes) {
            return refuse(format!(
                "Some names in \"{}\" are not UTF-8, and several read as {name:?}. Rename them, \
                 or make a .zip.",
                self.archive
            ));
        }
        self.recoded_names.push(name.clone());
        Ok(name)
    }
}
