//! One client's mount of a home. It sends each call to the part that deals with its kind.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, Weak};

use rustix::io::{Errno, Result};

use super::Home;
use super::changes::Change;
use super::journal::CallId;
use super::limits::DescriptorCount;
use super::open_files::{Opening, SharedFile};
use super::restore::Restoration;
use crate::protocol::{
    Buffer, Call, HandleId, HeldLocks, LeaseId, LockKind, RangeLock, Reply, Request,
    SMALL_FILE_BYTES,
};
use crate::server::channel::{Channel, Response};
use crate::server::nodes::Retention;
use crate::server::session::Session;
use crate::{CONNECTIONS_PER_MOUNT, lock};

/// Each locked range takes memory of the kernel's.
const MAX_LOCKED_RANGES: usize = 8192;

pub(super) struct Mount {
    /// The number that the client has chosen for its session.
    pub id: u64,
    pub home: Arc<Home>,
    pub session: Session,
    pub channels: [Channel; CONNECTIONS_PER_MOUNT],
    pub restoration: Mutex<Restoration>,
    pub openings: Mutex<HashMap<HandleId, Opening>>,
    /// This is held while a lock is taken, so that the journal is never wrong about there being
    /// any.
    locks: Mutex<HeldLocks>,
    descriptors: DescriptorCount,
}

impl Mount {
    pub fn new(id: u64, home: Arc<Home>) -> Result<Self> {
        Ok(Self {
            id,
            session: Session::new(&home.export, Retention::HOME)?,
            home,
            channels: Default::default(),
            restoration: Mutex::default(),
            openings: Mutex::default(),
            locks: Mutex::default(),
            descriptors: DescriptorCount::new(),
        })
    }

    pub fn disconnect(&self) {
        for channel in &self.channels {
            channel.replace_connection(Weak::new());
        }
    }

    pub fn tidy(&self) {
        self.session.close_idle_descriptors();
        self.home.folder.grace.drop_expired();
        let files: Vec<Arc<SharedFile>> = lock(&self.openings)
            .values()
            .map(|opening| opening.file.clone())
            .collect();
        for file in files {
            file.notice_deletion();
        }

        let is_restored = self
            .restoration
            .try_lock()
            .is_ok_and(|restoration| restoration.is_finished);
        if is_restored
            && let Ok(locks) = self.locks.try_lock()
            && locks.is_empty()
        {
            self.home.journal.set_holds_locks(false);
        }
    }

    pub fn respond(
        &self,
        channel: usize,
        call: Call,
        data: &[u8],
        output: &mut Buffer,
    ) -> io::Result<Response> {
        if let Request::Restore(step) = call.request {
            return Ok(Response::Answer(Ok(self.restore(step))));
        }
        if !lock(&self.restoration).is_finished {
            return Ok(Response::Answer(Ok(Reply::SessionUnknown)));
        }

        let id = CallId {
            session: self.id,
            channel,
            sequence: call.sequence,
        };
        let is_change = call.request.is_change();
        if is_change {
            self.wait_for_other_readers();
        }
        let lease = self.grant_lease(&call.request);
        let response = self.channels[channel].apply_once(&self.session, call, |request| {
            let repeated = self.answer_repeat(id, &request, data);
            repeated.unwrap_or_else(|| self.apply(id, request, data, output))
        })?;
        // Others may have got leases while the change was being made.
        if is_change {
            self.wait_for_other_readers();
        }

        let Some(lease) = lease else {
            return Ok(response);
        };
        let Response::Answer(answer) = response else {
            return Ok(response);
        };
        if let Ok(Reply::Opened { handle, .. }) = answer {
            self.read_if_small(handle, output);
        }
        Ok(Response::Leased(answer, lease))
    }

    /// Saves the client the call with which it would read a small file that it has just opened.
    fn read_if_small(&self, handle: HandleId, output: &mut Buffer) {
        let Ok(open) = self.session.handle(handle) else {
            return;
        };
        let size = rustix::fs::fstat(&open.file).map_or(0, |stat| stat.st_size);
        if !(1..=SMALL_FILE_BYTES.into()).contains(&size) {
            return;
        }
        // The handle may not be for reading, and the file may have grown meanwhile.
        let outcome = open.read(0, size as u32 + 1, output);
        if outcome.is_err() || output.data().len() != size as usize {
            output.resize(0);
        }
    }

    fn grant_lease(&self, request: &Request) -> Option<LeaseId> {
        let leases = self.home.leases.as_ref()?;
        match request {
            Request::Lookup(_)
            | Request::GetAttributes(_)
            | Request::Open { .. }
            | Request::Create { .. }
            | Request::Read { offset: 0, .. } => leases.grant(self.id),
            // These bring nothing to cache, so they are no reason to start holding others up.
            Request::Write { .. } | Request::Close(_) => leases.renew(self.id),
            _ => None,
        }
    }

    fn wait_for_other_readers(&self) {
        if let Some(leases) = &self.home.leases {
            leases.wait_for_all_but(Some(self.id));
        }
    }

    fn apply(
        &self,
        id: CallId,
        request: Request,
        data: &[u8],
        output: &mut Buffer,
    ) -> Result<Reply> {
        // A handle is unknown only if it was lost in a restart.
        if let Some(handle) = request.handle()
            && self.session.handle(handle).is_err()
        {
            return Err(Errno::STALE);
        }
        let done = |()| Reply::Done;
        let answer = match request {
            Request::SetAttributes(..)
            | Request::Make(..)
            | Request::RemoveFile(_)
            | Request::RemoveDirectory(_)
            | Request::Rename { .. }
            | Request::Open { .. }
            | Request::Create { .. }
            | Request::Write { .. }
            | Request::Append(_)
            | Request::Patch { .. } => Change {
                mount: self,
                id,
                data,
            }
            .apply(request),
            Request::Close(handle) => self.close(handle).map(done),
            Request::DiskSpace => Ok(Reply::DiskSpace(
                self.home.disk_space(self.session.disk_space()?),
            )),
            Request::SetLock(wanted) => {
                self.wait_for_earlier_locks(wanted.range.kind);
                self.lock_range(wanted).map(done)
            }
            Request::LockFile { handle, kind } => {
                self.wait_for_earlier_locks(kind);
                self.lock_file(handle, kind).map(done)
            }
            Request::TestLock(wanted) => {
                self.wait_for_earlier_locks(wanted.range.kind);
                self.session.apply(request, data, output)
            }
            Request::ReleaseLocks { node, owner } => {
                lock(&self.locks).release_owner(node, owner);
                self.session
                    .apply(request, data, output)
                    .inspect(|_| self.count_descriptors())
            }
            Request::Lookup(_)
            | Request::GetAttributes(_)
            | Request::CheckAccess { .. }
            | Request::ReadLink(_)
            | Request::Read { .. }
            | Request::Sync(_)
            | Request::List { .. }
            | Request::Ping
            | Request::Restore(_) => self.session.apply(request, data, output),
        };
        answer.map(|reply| self.hide_links_in_journals(reply))
    }

    fn hide_links_in_journals(&self, mut reply: Reply) -> Reply {
        if let Reply::Attributes(attributes) = &mut reply
            && SharedFile::is_deleted(&self.home.folder, attributes.node)
        {
            attributes.links = 0;
        }
        reply
    }

    /// Fails if the client may open no more files.
    pub fn check_room_to_open(&self) -> Result<()> {
        if self.descriptors.has_room() {
            Ok(())
        } else {
            Err(Errno::NFILE)
        }
    }

    fn count_descriptors(&self) {
        self.descriptors.set(self.session.descriptor_count());
    }

    /// Starts to follow the file of a handle that the session has just opened, or closes the
    /// handle.
    pub fn add_opening(&self, handle: HandleId) -> Result<()> {
        let descriptor = self.session.handle(handle)?.node_descriptor.clone();
        let opening = SharedFile::of(&self.home.folder, descriptor)
            .and_then(|file| Opening::new(file, self.home.journal.clone()))
            .inspect_err(|_| {
                let _ = self.session.close(handle);
            })?;
        lock(&self.openings).insert(handle, opening);
        self.count_descriptors();

        // A client may have guessed the handle and closed it meanwhile.
        if self.session.handle(handle).is_err() {
            return self.close(handle);
        }
        Ok(())
    }

    pub fn file_of(&self, handle: HandleId) -> Result<Arc<SharedFile>> {
        let openings = lock(&self.openings);
        Ok(openings.get(&handle).ok_or(Errno::STALE)?.file.clone())
    }

    pub fn close(&self, handle: HandleId) -> Result<()> {
        lock(&self.locks).release_handle(handle);
        let closed = self.session.close(handle);
        // Dropping an opening waits for its file, so the table is unlocked first.
        let opening = lock(&self.openings).remove(&handle);
        drop(opening);
        self.count_descriptors();
        closed
    }

    fn wait_for_earlier_locks(&self, wanted: LockKind) {
        if wanted != LockKind::Unlocked {
            self.home.folder.grace.wait_until_over();
        }
    }

    pub fn lock_range(&self, wanted: RangeLock) -> Result<()> {
        let node = self.session.handle(wanted.handle)?.node;
        let mut locks = lock(&self.locks);
        // Unlocking the middle of a range splits it, so it has a limit too.
        let is_full = match wanted.range.kind {
            LockKind::Unlocked => locks.range_count() >= 2 * MAX_LOCKED_RANGES,
            _ => locks.range_count() >= MAX_LOCKED_RANGES || !self.descriptors.has_room(),
        };
        if is_full {
            return Err(Errno::NOLCK);
        }

        self.home.journal.set_holds_locks(true);
        let outcome = self.session.set_lock(wanted);
        self.count_descriptors();
        outcome.inspect(|()| locks.set_range(node, wanted))
    }

    pub fn lock_file(&self, handle: HandleId, kind: LockKind) -> Result<()> {
        let mut locks = lock(&self.locks);
        self.home.journal.set_holds_locks(true);
        let outcome = self.session.lock_file(handle, kind);
        locks.set_flock(handle, kind, outcome.is_ok());
        outcome
    }
}
