//! Remembers the answers that came with a lease, for as long as that lasts.
//!
//! The kernel could cache names and attributes itself. But it starts counting only when the caller
//! next gets a processor, so it might keep them past the lease.

use std::collections::HashMap;
use std::time::Instant;

use fuser::Errno;

use crate::leases::{LEASE_TIME, MAX_ANSWER_AGE};
use crate::protocol::{Attributes, EntryName, LeaseId, NodeId, Reply, Request, SMALL_FILE_BYTES};

const MAX_ENTRIES: usize = 4096;
const MAX_FILES: usize = 32;

/// A value that is good only for a time.
struct Leased<T> {
    value: T,
    until: Instant,
}

impl<T> Leased<T> {
    fn get(&self) -> Option<&T> {
        (Instant::now() < self.until).then_some(&self.value)
    }
}

#[derive(Default)]
pub(super) struct Cache {
    /// Everything below came with this lease, and is of use only while that lasts.
    lease: Option<Leased<LeaseId>>,
    /// A name that is known to be free has no node.
    names: HashMap<EntryName, Leased<Option<NodeId>>>,
    attributes: HashMap<NodeId, Leased<Attributes>>,
    contents: HashMap<NodeId, Leased<Vec<u8>>>,
    /// The lookups that were answered from here, of which the server knows nothing.
    own_lookups: HashMap<NodeId, u64>,
    /// This goes up when a change of this client's begins, and when it ends.
    version: u64,
    changes_under_way: u32,
}

/// A call that is on its way to the server.
pub(super) struct PendingCall<'a> {
    request: Request,
    data: &'a [u8],
    /// The file of the request's handle.
    file: Option<NodeId>,
    sent_at: Instant,
    version: u64,
    /// The lease that the cache had when this call began.
    lease: Option<LeaseId>,
    /// What the file held before this call wrote to it.
    contents: Option<Leased<Vec<u8>>>,
}

impl Cache {
    /// Returns the answer and its data, if they are known. `file` is the node of the request's
    /// handle.
    pub fn answer(
        &mut self,
        request: &Request,
        file: Option<NodeId>,
    ) -> Option<(Result<Reply, Errno>, Vec<u8>)> {
        self.lease.as_ref()?.get()?;
        let answer = match *request {
            Request::Lookup(ref entry) => match *self.names.get(entry)?.get()? {
                Some(node) => {
                    let attributes = self.attributes_of(node)?;
                    *self.own_lookups.entry(node).or_default() += 1;
                    Ok(Reply::Attributes(attributes))
                }
                None => Err(Errno::ENOENT),
            },
            Request::GetAttributes(node) => Ok(Reply::Attributes(self.attributes_of(node)?)),
            Request::Read { offset, length, .. } => {
                let contents = self.contents.get(&file?)?.get()?;
                let rest = contents.get(offset as usize..).unwrap_or_default();
                let part = &rest[..rest.len().min(length as usize)];
                return Some((Ok(Reply::Data), part.to_vec()));
            }
            _ => return None,
        };
        Some((answer, Vec::new()))
    }

    fn attributes_of(&self, node: NodeId) -> Option<Attributes> {
        self.attributes.get(&node)?.get().copied()
    }

    /// Returns whether reading the file whole is likely to save further calls. Contents whose lease
    /// is over count as a sign of that once.
    pub fn should_read_whole(&mut self, node: NodeId) -> bool {
        let is_small = |file: Attributes| file.size <= SMALL_FILE_BYTES.into();
        let has_lease = self.lease.as_ref().and_then(Leased::get).is_some();
        self.contents.remove(&node).is_some()
            || (has_lease && self.attributes_of(node).is_some_and(is_small))
    }

    /// Returns how many of the lookups that the kernel has forgotten the server must be told of.
    pub fn forget(&mut self, node: NodeId, lookups: u64) -> u64 {
        // The server may now drop the node, so its next lookup must go there.
        self.attributes.remove(&node);
        let own = self.own_lookups.remove(&node).unwrap_or(0);
        if own > lookups {
            self.own_lookups.insert(node, own - lookups);
        }
        lookups.saturating_sub(own)
    }

    fn clear(&mut self) {
        self.names.clear();
        self.attributes.clear();
        self.contents.clear();
    }

    fn drop_node(&mut self, node: NodeId) {
        self.attributes.remove(&node);
        self.contents.remove(&node);
    }

    /// Drops what a change without a handle may affect. That is everything, except for the changes
    /// that a build makes all the time.
    fn drop_affected(&mut self, change: &Request) {
        let entry = match change {
            &Request::Open { node, .. } => return self.drop_node(node),
            Request::Create { entry, .. } | Request::RemoveFile(entry) => entry,
            _ => return self.clear(),
        };
        let Some(named) = self
            .names
            .remove(entry)
            .and_then(|named| named.get().copied())
        else {
            return self.clear();
        };
        self.drop_node(entry.parent);
        if let Some(node) = named {
            self.drop_node(node);
        }
    }

    /// A lease with another id means that somebody else has changed the folder.
    fn take_lease(&mut self, id: LeaseId, sent_at: Instant) {
        let until = sent_at + LEASE_TIME;
        match &mut self.lease {
            Some(lease) if lease.value == id => lease.until = lease.until.max(until),
            _ => {
                self.clear();
                self.lease = Some(Leased { value: id, until });
            }
        }
    }

    fn lease_id(&self) -> Option<LeaseId> {
        self.lease.as_ref().map(|lease| lease.value)
    }

    /// Drops what the call is about to change.
    pub fn begin<'a>(
        &mut self,
        request: Request,
        data: &'a [u8],
        file: Option<NodeId>,
    ) -> PendingCall<'a> {
        let mut contents = None;
        if request.is_change() {
            self.version += 1;
            self.changes_under_way += 1;
            match file {
                Some(node) => {
                    self.attributes.remove(&node);
                    contents = self.contents.remove(&node);
                }
                None => self.drop_affected(&request),
            }
        }
        PendingCall {
            request,
            data,
            file,
            sent_at: Instant::now(),
            version: self.version,
            lease: self.lease_id(),
            contents,
        }
    }

    /// Remembers what the answer shows, unless another change of this client's may have overtaken
    /// it.
    pub fn finish(
        &mut self,
        call: PendingCall,
        answer: &Result<Reply, Errno>,
        received: &[u8],
        lease: Option<LeaseId>,
    ) {
        let is_undisturbed = call.version == self.version;
        if call.request.is_change() {
            self.version += 1;
            self.changes_under_way -= 1;
        }
        if let Some(id) = lease {
            self.take_lease(id, call.sent_at);
        }
        // The name may not have been free any more, in which case this has emptied a known file.
        if let Ok(Reply::Created { attributes, .. }) = answer {
            self.drop_node(attributes.node);
        }
        if self.contents.len() > MAX_FILES {
            self.contents.clear();
        }
        // The kernel answers a stale node by looking its path up again, which must then be real.
        let is_full = self.names.len() + self.attributes.len() > MAX_ENTRIES;
        if is_full || matches!(answer, Err(Errno::ESTALE)) {
            self.clear();
        }
        if !is_undisturbed || self.changes_under_way > 0 {
            return;
        }

        if let (&Request::Write { offset, .. }, &Ok(Reply::Written(length))) =
            (&call.request, answer)
        {
            self.apply_write(call, offset, length as usize);
        } else if lease.is_some() {
            self.remember(call, answer, received);
        }
    }

    /// An assembler reads back what it has just written.
    fn apply_write(&mut self, call: PendingCall, offset: u64, length: usize) {
        let end = offset.saturating_add(length as u64);
        if let (Some(node), Some(mut contents)) = (call.file, call.contents)
            && call.lease == self.lease_id()
            && let Some(written) = call.data.get(..length)
            && end <= SMALL_FILE_BYTES.into()
        {
            let bytes = &mut contents.value;
            bytes.resize(bytes.len().max(end as usize), 0);
            bytes[offset as usize..end as usize].copy_from_slice(written);
            self.contents.insert(node, contents);
        }
    }

    fn remember(&mut self, call: PendingCall, answer: &Result<Reply, Errno>, received: &[u8]) {
        let until = call.sent_at + MAX_ANSWER_AGE;
        match (call.request, answer) {
            (Request::Lookup(entry), &Err(Errno::ENOENT)) => {
                self.names.insert(entry, Leased { value: None, until });
            }
            (Request::Lookup(entry), Ok(Reply::Attributes(attributes)))
            | (Request::Create { entry, .. }, Ok(Reply::Created { attributes, .. })) => {
                let value = Some(attributes.node);
                self.names.insert(entry, Leased { value, until });
                self.remember_attributes(*attributes, until);
            }
            (Request::Open { node, .. }, Ok(_)) if !received.is_empty() => {
                let value = received.to_vec();
                self.contents.insert(node, Leased { value, until });
            }
            (Request::GetAttributes(_), Ok(Reply::Attributes(attributes))) => {
                self.remember_attributes(*attributes, until);
            }
            (
                Request::Read {
                    offset: 0, length, ..
                },
                Ok(Reply::Data),
            ) => {
                let is_whole_and_small = received.len() < length.min(SMALL_FILE_BYTES + 1) as usize;
                if is_whole_and_small && let Some(node) = call.file {
                    let value = received.to_vec();
                    self.contents.insert(node, Leased { value, until });
                }
            }
            _ => {}
        }
    }

    fn remember_attributes(&mut self, value: Attributes, until: Instant) {
        self.attributes.insert(value.node, Leased { value, until });
        if value.size == 0 && value.mode & libc::S_IFMT == libc::S_IFREG {
            self.contents.insert(
                value.node,
                Leased {
                    value: Vec::new(),
                    until,
                },
            );
        }
    }
}
