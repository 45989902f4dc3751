//! Finds the bytes that a program has changed through a shared mapping.
//!
//! The kernel writes a changed page back whole. If ranks on two machines fill neighbouring parts
//! of one mapped file, each would undo the other's part of the page that they share. So the pages
//! that the kernel has read are also kept here, and only what differs from those is sent.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{Mode, OFlags};

/// One file's pages as the kernel last had them from the server, or gave them to it.
///
/// They are in a sparse temporary file, which is made only once a page is not all zeros.
#[derive(Default)]
pub(super) struct CleanPages(Option<File>);

impl CleanPages {
    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        if let Some(file) = &self.0 {
            // What lies past the end has never been written, and so is zeros.
            file.read_at(&mut bytes, offset)?;
        }
        Ok(bytes)
    }

    /// Records the bytes at `offset` as clean. `spill` is the directory for the temporary file.
    pub fn remember(&mut self, offset: u64, data: &[u8], spill: &OwnedFd) -> io::Result<()> {
        if self.read(offset, data.len())? == data {
            return Ok(());
        }
        let file = match &self.0 {
            Some(file) => file,
            None => self.0.insert(create_nameless_file(spill)?),
        };
        file.write_all_at(data, offset)
    }

    /// Returns the runs of `data` that differ from what was remembered at `offset`.
    pub fn changed_runs(&self, offset: u64, data: &[u8]) -> io::Result<Vec<Range<u32>>> {
        let clean = self.read(offset, data.len())?;
        let mut runs: Vec<Range<u32>> = Vec::new();
        for (position, (old, new)) in (0..).zip(clean.iter().zip(data)) {
            if old == new {
                continue;
            }
            match runs.last_mut() {
                Some(run) if run.end == position => run.end += 1,
                _ => runs.push(position..position + 1),
            }
        }
        Ok(runs)
    }
}

fn create_nameless_file(directory: &OwnedFd) -> io::Result<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = rustix::fs::openat(directory, ".", flags, Mode::RUSR | Mode::WUSR)?;
    Ok(file.into())
}
