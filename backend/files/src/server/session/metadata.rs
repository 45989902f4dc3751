//! The requests about names, attributes and directories.

use rustix::fs::{self, Access, AtFlags, CWD, FileType, Mode, RenameFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};

use super::Session;
use super::data::reopen;
use crate::lock;
use crate::protocol::{
    AttributeChanges, Attributes, DiskSpace, EntryName, HandleId, ListedEntry, NewEntry, NewTime,
    NodeId, ROOT, Reply,
};
use crate::server::nodes::{attributes, path_of};

fn timespec(time: Option<NewTime>) -> Timespec {
    let special = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
    match time {
        None => special(fs::UTIME_OMIT),
        Some(NewTime::Now) => special(fs::UTIME_NOW),
        Some(NewTime::At(time)) => Timespec {
            tv_sec: time.seconds,
            tv_nsec: time.nanoseconds.into(),
        },
    }
}

impl Session {
    pub(super) fn attributes(&self, node: NodeId) -> Result<Attributes> {
        let found = attributes(self.node(node)?)?;
        Ok(Attributes { node, ..found })
    }

    pub(super) fn change_attributes(&self, node: NodeId, changes: AttributeChanges) -> Result<()> {
        let descriptor = self.node(node)?;
        if let Some(mode) = changes.mode {
            fs::chmod(path_of(&descriptor), Mode::from_bits_truncate(mode))?;
        }
        if let Some(size) = changes.size {
            match changes.handle {
                Some(handle) => fs::ftruncate(&self.handle(handle)?.file, size)?,
                None => fs::ftruncate(reopen(&descriptor, libc::O_WRONLY)?, size)?,
            }
        }
        if changes.accessed.is_some() || changes.modified.is_some() {
            let times = Timestamps {
                last_access: timespec(changes.accessed),
                last_modification: timespec(changes.modified),
            };
            fs::utimensat(CWD, path_of(&descriptor), &times, AtFlags::empty())?;
        }
        Ok(())
    }

    pub(super) fn check_access(&self, node: NodeId, mask: u32) -> Result<()> {
        let access = Access::from_bits(mask).ok_or(Errno::INVAL)?;
        let descriptor = self.node(node)?;
        fs::access(path_of(&descriptor), access)
    }

    pub(super) fn read_link(&self, node: NodeId) -> Result<Vec<u8>> {
        let target = fs::readlinkat(self.node(node)?, "", Vec::new())?;
        Ok(target.into_bytes())
    }

    pub(super) fn make(&self, entry: EntryName, new: NewEntry) -> Result<Reply> {
        let parent = self.parent_of(&entry)?;
        let name = &*entry.name;
        match new {
            NewEntry::Directory { mode } => {
                fs::mkdirat(parent, name, Mode::from_bits_truncate(mode))?;
            }
            NewEntry::SymbolicLink { target } => fs::symlinkat(target, parent, name)?,
            NewEntry::HardLink { node } => {
                // This follows only the link in /proc, and not the node if that is a link itself.
                let existing = self.node(node)?;
                let flags = AtFlags::SYMLINK_FOLLOW;
                fs::linkat(CWD, path_of(&existing), parent, name, flags)?;
            }
            NewEntry::Special { mode } => {
                let kind = FileType::from_raw_mode(mode);
                if !matches!(
                    kind,
                    FileType::RegularFile | FileType::Fifo | FileType::Socket
                ) {
                    return Err(Errno::PERM);
                }
                fs::mknodat(parent, name, kind, Mode::from_bits_truncate(mode), 0)?;
            }
        }
        lock(&self.nodes).look_up(entry)
    }

    pub(super) fn remove(&self, entry: &EntryName, flags: AtFlags) -> Result<()> {
        fs::unlinkat(self.parent_of(entry)?, &*entry.name, flags)
    }

    pub(super) fn rename(&self, from: EntryName, to: EntryName, flags: u32) -> Result<Reply> {
        let flags = RenameFlags::from_bits_retain(flags);
        let allowed = RenameFlags::NOREPLACE | RenameFlags::EXCHANGE;
        if !allowed.contains(flags) {
            return Err(Errno::INVAL);
        }

        let old_parent = self.parent_of(&from)?;
        let new_parent = self.parent_of(&to)?;
        fs::renameat_with(&old_parent, &*from.name, &new_parent, &*to.name, flags)?;

        let mut nodes = lock(&self.nodes);
        let moved = nodes.record_rename(&new_parent, to);
        if flags.contains(RenameFlags::EXCHANGE) {
            nodes.record_rename(&old_parent, from);
        }
        Ok(Reply::Renamed(moved))
    }

    pub(super) fn list(
        &self,
        handle: HandleId,
        position: u64,
        bytes: u32,
    ) -> Result<Vec<ListedEntry>> {
        let mut listing = self.handle(handle)?.list(position, bytes)?;
        let nodes = lock(&self.nodes);
        for entry in &mut listing {
            entry.node = nodes.id_of(entry.node);
        }
        Ok(listing)
    }

    pub fn disk_space(&self) -> Result<DiskSpace> {
        let disk = fs::fstatvfs(self.node(ROOT)?)?;
        Ok(DiskSpace {
            block_bytes: disk.f_frsize as u32,
            blocks: disk.f_blocks,
            free_blocks: disk.f_bavail,
            files: disk.f_files,
            free_files: disk.f_favail,
        })
    }
}
