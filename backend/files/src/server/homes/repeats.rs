//! Answers a change that was under way when the server stopped, and that the client sends again.
//!
//! If the journal has the answer, it is given again. If the server was killed in the middle of the
//! change, the folder shows whether it was applied.

use std::ops::Range;
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, StatxFlags};
use rustix::io::{Errno, Result};

use super::journal::{CallId, FileId, Progress};
use super::mount::Mount;
use super::restore::reopen_as_before;
use crate::protocol::{
    Attributes, Buffer, EntryName, HandleId, KnownNode, NewEntry, NodeId, Reply, Request, Time,
};
use crate::server::nodes::attributes;

/// On a file system that does not record it, this is 1970.
fn birth_time(file: &OwnedFd) -> Option<Time> {
    let stat = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::BTIME).ok()?;
    Some(Time {
        seconds: stat.stx_btime.tv_sec,
        nanoseconds: stat.stx_btime.tv_nsec,
    })
}

impl Mount {
    /// Returns nothing if the call has yet to be applied.
    pub fn answer_repeat(
        &self,
        id: CallId,
        request: &Request,
        data: &[u8],
    ) -> Option<Result<Reply>> {
        match (self.home.journal.take_earlier(id)?, request) {
            (Progress::Finished(Err(code)), _) => Some(Err(Errno::from_raw_os_error(code))),
            (Progress::Finished(Ok(reply)), _) => Some(self.repeat_reply(request, reply)),
            (
                Progress::Appending {
                    size,
                    size_at_restart,
                    ..
                },
                &Request::Append(handle),
            ) => {
                let written = self.appended_bytes(handle, size..size_at_restart?, data)?;
                Some(Ok(Reply::Written(written)))
            }
            (
                Progress::Making { restarted_at },
                Request::Make(entry, _) | Request::Create { entry, .. },
            ) => {
                let made = self.made_before_restart(entry, request, restarted_at?)?;
                Some(self.repeat_reply(request, Reply::Attributes(made)))
            }
            (
                Progress::Removing(file),
                Request::RemoveFile(entry)
                | Request::RemoveDirectory(entry)
                | Request::Rename { from: entry, .. },
            ) => {
                let found = self.find_entry(entry).ok().flatten();
                let named = found
                    .and_then(|found| attributes(found).ok())
                    .map(FileId::from);
                (named != Some(file)).then_some(Ok(Reply::Done))
            }
            _ => None,
        }
    }

    /// Gives the session the node and the handle that the earlier reply stood for.
    fn repeat_reply(&self, request: &Request, reply: Reply) -> Result<Reply> {
        match (request, &reply) {
            (Request::Make(entry, _), Reply::Attributes(attributes)) => {
                self.count_lookup(entry, attributes)?;
                Ok(reply)
            }
            (
                Request::Create { entry, flags, .. },
                &(Reply::Created { attributes, .. } | Reply::Attributes(attributes)),
            ) => {
                self.count_lookup(entry, &attributes)?;
                let handle = self.open_again(attributes.node, *flags)?;
                Ok(Reply::Created { handle, attributes })
            }
            (&Request::Open { node, flags }, _) => {
                let handle = self.open_again(node, flags)?;
                Ok(Reply::Opened { handle, copy: None })
            }
            _ => Ok(reply),
        }
    }

    fn count_lookup(&self, entry: &EntryName, attributes: &Attributes) -> Result<()> {
        self.session
            .nodes()
            .count_lookups(KnownNode::new(entry.clone(), attributes))
    }

    fn open_again(&self, node: NodeId, flags: i32) -> Result<HandleId> {
        let descriptor = self.session.node(node)?;
        let file = reopen_as_before(&descriptor, flags)?;
        let handle = self.session.add_handle(node, file, descriptor);
        self.add_opening(handle)?;
        Ok(handle)
    }

    /// Returns how much of `data` is in the part by which the file had grown, if any. A killed
    /// process can leave a long write half done, and the program then writes the rest.
    fn appended_bytes(&self, handle: HandleId, grown: Range<u64>, data: &[u8]) -> Option<u32> {
        let growth = grown.end.checked_sub(grown.start)?;
        let expected = &data[..data.len().min(growth as usize)];

        // A program that has the folder itself may have made the file grow instead.
        let node = self.session.handle(handle).ok()?.node;
        let reader = self.open_again(node, libc::O_RDONLY).ok()?;
        let mut found = Buffer::default();
        let outcome = self
            .session
            .handle(reader)
            .and_then(|open| open.read(grown.start, expected.len() as u32, &mut found));
        let _ = self.close(reader);

        let is_applied = outcome.is_ok() && !expected.is_empty() && found.data() == expected;
        is_applied.then_some(expected.len() as u32)
    }

    /// The name was free, and no other client could take it until the restart. So whatever has had
    /// it since before then was made by this request.
    fn made_before_restart(
        &self,
        entry: &EntryName,
        request: &Request,
        restarted_at: Time,
    ) -> Option<Attributes> {
        let found = self.find_entry(entry).ok()??;
        let made = attributes(&found).ok()?;
        let node = self.session.nodes().id_of(made.node);
        let is_ours = match request {
            Request::Make(_, NewEntry::HardLink { node: linked }) => node == *linked,
            _ => birth_time(&found)? < restarted_at,
        };
        is_ours.then_some(Attributes { node, ..made })
    }
}
