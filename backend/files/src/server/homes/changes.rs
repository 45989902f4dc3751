//! The calls that change a home. Each is counted in the quota and noted in the journal.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::{FileType, RenameFlags};
use rustix::io::{Errno, Result};

use super::journal::{CallId, FileId, Progress};
use super::mount::Mount;
use super::open_files::SharedFile;
use crate::lock;
use crate::protocol::{
    AttributeChanges, Buffer, EntryName, HandleId, NewEntry, NodeId, Reply, Request,
};
use crate::server::nodes::{attributes, open_entry};

/// One call that changes something.
pub(super) struct Change<'a> {
    pub mount: &'a Mount,
    pub id: CallId,
    /// The data that came with the call.
    pub data: &'a [u8],
}

impl Mount {
    /// Returns an `O_PATH` descriptor of what has this name, if anything has.
    pub fn find_entry(&self, entry: &EntryName) -> Result<Option<OwnedFd>> {
        match open_entry(self.session.parent_of(entry)?, &entry.name) {
            Err(Errno::NOENT) => Ok(None),
            opened => opened.map(Some),
        }
    }
}

impl Change<'_> {
    pub fn apply(&self, mut request: Request) -> Result<Reply> {
        self.restrict_mode(&mut request)?;
        let length = self.data.len() as u64;
        match &request {
            &Request::Write { handle, offset } => {
                self.write(handle, offset.saturating_add(length), request)
            }
            &Request::Patch {
                handle,
                offset,
                ref runs,
            } => {
                let last = runs.iter().map(|run| run.end).max();
                let end = last.map_or(0, |last| offset.saturating_add(last.into()));
                self.write(handle, end, request)
            }
            &Request::Append(handle) => self.append(handle),
            Request::SetAttributes(node, changes) => self.set_attributes(*node, changes),
            &Request::Open { node, flags } => self.open(node, flags),
            Request::Create { entry, flags, .. } => self.create(entry, *flags, request.clone()),
            Request::Make(entry, new) => self.make(entry, new),
            Request::RemoveFile(entry) | Request::RemoveDirectory(entry) => {
                self.remove(entry, request.clone())
            }
            Request::Rename { from, to, flags } => self.rename(from, to, *flags),
            _ => Err(Errno::INVAL),
        }
    }

    /// Keeps files from becoming set-uid or set-gid, and keeps a group's files open to the group.
    fn restrict_mode(&self, request: &mut Request) -> Result<()> {
        let is_group = self.mount.home.group.is_some();
        let restrict = |mode: u32| {
            let for_group = if is_group {
                (mode & libc::S_IRWXU) >> 3
            } else {
                0
            };
            mode & !(libc::S_ISUID | libc::S_ISGID) | for_group
        };
        match request {
            Request::Create { mode, .. }
            | Request::Make(_, NewEntry::Directory { mode } | NewEntry::Special { mode }) => {
                *mode = restrict(*mode);
            }
            Request::SetAttributes(
                node,
                AttributeChanges {
                    mode: Some(mode), ..
                },
            ) => {
                // On a folder, the set-gid bit only passes its group on to new files.
                let old = rustix::fs::fstat(self.mount.session.node(*node)?)?.st_mode;
                let is_directory = FileType::from_raw_mode(old) == FileType::Directory;
                let inherited = if is_directory { old & libc::S_ISGID } else { 0 };
                *mode = restrict(*mode) | inherited;
            }
            _ => {}
        }
        Ok(())
    }

    fn note(&self, progress: Progress) {
        self.mount.home.journal.note(self.id, progress);
    }

    fn carry_out(&self, request: Request) -> Result<Reply> {
        let answer = self
            .mount
            .session
            .apply(request, self.data, &mut Buffer::default());
        self.note(Progress::Finished(
            answer.clone().map_err(Errno::raw_os_error),
        ));
        answer
    }

    fn share(&self, descriptor: impl Into<Arc<OwnedFd>>) -> Result<Arc<SharedFile>> {
        SharedFile::of(&self.mount.home.folder, descriptor.into())
    }

    /// Carries out a request after which the file has grown to at most `end`.
    fn resize(&self, file: &SharedFile, end: u64, request: Request) -> Result<Reply> {
        self.mount
            .home
            .resizing(file, |_| end, |_| self.carry_out(request))
    }

    fn write(&self, handle: HandleId, end: u64, request: Request) -> Result<Reply> {
        self.resize(&*self.mount.file_of(handle)?, end, request)
    }

    fn append(&self, handle: HandleId) -> Result<Reply> {
        let file = self.mount.file_of(handle)?;
        let inode = file.inode;
        self.mount.home.resizing(
            &file,
            |size| size + self.data.len() as u64,
            |size| {
                self.note(Progress::Appending {
                    inode,
                    size,
                    size_at_restart: None,
                });
                self.carry_out(Request::Append(handle))
            },
        )
    }

    fn set_attributes(&self, node: NodeId, changes: &AttributeChanges) -> Result<Reply> {
        let request = Request::SetAttributes(node, changes.clone());
        let Some(size) = changes.size else {
            return self.carry_out(request);
        };
        // The size is set through the handle, which need not be one of this node.
        let file = match changes.handle {
            Some(handle) => self.mount.file_of(handle)?,
            None => self.share(self.mount.session.node(node)?)?,
        };
        self.resize(&file, size, request)
    }

    fn open(&self, node: NodeId, flags: i32) -> Result<Reply> {
        self.mount.check_room_to_open()?;
        let request = Request::Open { node, flags };
        let reply = if flags & libc::O_TRUNC == 0 {
            self.mount
                .session
                .apply(request, &[], &mut Buffer::default())?
        } else {
            self.resize(&*self.share(self.mount.session.node(node)?)?, 0, request)?
        };
        self.add_opening(reply)
    }

    fn add_opening(&self, reply: Reply) -> Result<Reply> {
        if let Reply::Opened { handle, .. } | Reply::Created { handle, .. } = reply {
            self.mount.add_opening(handle)?;
        }
        Ok(reply)
    }

    fn create(&self, entry: &EntryName, flags: i32, request: Request) -> Result<Reply> {
        self.mount.check_room_to_open()?;
        let _names = lock(&self.mount.home.folder.names);
        let reply = match self.mount.find_entry(entry)? {
            Some(_) if flags & libc::O_EXCL != 0 => return Err(Errno::EXIST),
            Some(existing) => self.resize(&*self.share(existing)?, 0, request)?,
            None => self.add_name(request)?,
        };
        self.add_opening(reply)
    }

    fn make(&self, entry: &EntryName, new: &NewEntry) -> Result<Reply> {
        let folder = &self.mount.home.folder;
        let _names = lock(&folder.names);
        if self.mount.find_entry(entry)?.is_some() {
            return Err(Errno::EXIST);
        }
        // The kernel would allow this for a file that a journal still has a name for.
        if let &NewEntry::HardLink { node } = new
            && self
                .share(self.mount.session.node(node)?)?
                .lock()
                .is_deleted()
        {
            return Err(Errno::NOENT);
        }
        self.add_name(Request::Make(entry.clone(), new.clone()))
    }

    fn add_name(&self, request: Request) -> Result<Reply> {
        self.mount.home.folder.interruptions.before_making();
        self.mount.home.adding_name(|| {
            self.note(Progress::Making { restarted_at: None });
            self.carry_out(request)
        })
    }

    fn remove(&self, entry: &EntryName, request: Request) -> Result<Reply> {
        let _names = lock(&self.mount.home.folder.names);
        let removed = self.mount.find_entry(entry)?.ok_or(Errno::NOENT)?;
        self.note(Progress::Removing(attributes(&removed)?.into()));
        self.mount
            .home
            .removing_name(&*self.share(removed)?, || self.carry_out(request))
    }

    fn rename(&self, from: &EntryName, to: &EntryName, flags: u32) -> Result<Reply> {
        let _names = lock(&self.mount.home.folder.names);
        let moved = self.mount.find_entry(from)?.ok_or(Errno::NOENT)?;
        let moved = FileId::from(attributes(moved)?);
        let target = self
            .mount
            .find_entry(to)?
            .map(|target| self.share(target))
            .transpose()?;
        let is_exchange = RenameFlags::from_bits_retain(flags).contains(RenameFlags::EXCHANGE);

        self.note(Progress::Removing(moved));
        let request = Request::Rename {
            from: from.clone(),
            to: to.clone(),
            flags,
        };
        match target {
            // Renaming a file onto another of its own names does nothing.
            Some(target) if !is_exchange && target.inode != moved.inode => self
                .mount
                .home
                .removing_name(&target, || self.carry_out(request)),
            _ => self.carry_out(request),
        }
    }
}
