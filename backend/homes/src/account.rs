//! Counts what one folder holds, and keeps it to its quota.
//!
//! The file service and the server's own changes report to the account as they happen. Jobs that
//! have the folder itself do not, so the folder is also measured from time to time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use skep_files::{Amount, Leases, Quota};

use crate::measure::Measurement;
use crate::{Error, Result, lock};

/// Folders and links count as files. A Python environment alone can have 100,000.
pub const MAX_FILES: u64 = 1_000_000;

/// Counts stop here, so that sparse files cannot make any sum of them overflow.
const MAX_COUNTED_BYTES: u64 = 1 << 56;

/// The bytes that jobs may still write to the disk, all folders together.
#[derive(Clone)]
pub struct DiskRoom(Arc<AtomicU64>);

impl Default for DiskRoom {
    fn default() -> Self {
        Self(Arc::new(u64::MAX.into()))
    }
}

impl DiskRoom {
    pub fn set(&self, bytes: u64) {
        self.0.store(bytes, Ordering::Relaxed);
    }

    fn take(&self, bytes: u64) -> bool {
        self.0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| {
                room.checked_sub(bytes)
            })
            .is_ok()
    }

    fn give_back(&self, bytes: u64) {
        let _ = self
            .0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| {
                room.checked_add(bytes)
            });
    }
}

pub struct Account {
    state: Mutex<State>,
    disk_room: DiskRoom,
    /// The server holds this from its last look at the folder until it has changed it.
    pub(crate) exclusive: Mutex<()>,
    /// The server's own changes wait for the nodes that have cached a part of the folder.
    pub leases: Arc<Leases>,
}

#[derive(Default)]
struct State {
    used: Amount,
    limit_bytes: u64,
    changes_under_way: u32,
    since_measuring_began: Activity,
}

#[derive(Default)]
struct Activity {
    grown: Amount,
    shrunk: Amount,
    has_server_changed_it: bool,
}

pub(crate) fn plus(one: Amount, other: Amount) -> Amount {
    Amount {
        bytes: one.bytes.saturating_add(other.bytes).min(MAX_COUNTED_BYTES),
        files: one.files.saturating_add(other.files),
    }
}

pub(crate) fn minus(one: Amount, other: Amount) -> Amount {
    Amount {
        bytes: one.bytes.saturating_sub(other.bytes),
        files: one.files.saturating_sub(other.files),
    }
}

impl State {
    /// What takes no more room is allowed even over the quota.
    fn check_room(&self, amount: Amount) -> Result<()> {
        let after = plus(self.used, amount);
        if amount.files > 0 && after.files > MAX_FILES {
            return Err(Error::TooManyFiles);
        }
        if amount.bytes > 0 && after.bytes > self.limit_bytes {
            return Err(Error::OverQuota);
        }
        Ok(())
    }
}

impl Account {
    /// `used` is what the folder held when it was last looked at.
    pub fn new(used: Amount, limit_bytes: u64, disk_room: DiskRoom) -> Self {
        Self {
            state: Mutex::new(State {
                used,
                limit_bytes,
                ..State::default()
            }),
            disk_room,
            exclusive: Mutex::default(),
            leases: Arc::default(),
        }
    }

    pub fn set_limit(&self, bytes: u64) {
        lock(&self.state).limit_bytes = bytes;
    }

    pub(crate) fn begin_change(&self) -> Change<'_> {
        let mut state = lock(&self.state);
        state.changes_under_way += 1;
        state.since_measuring_began.has_server_changed_it = true;
        Change {
            account: self,
            reserved: Amount::default(),
            added: Amount::default(),
            freed: Amount::default(),
        }
    }

    pub(crate) fn begin_measuring(&self) {
        let mut state = lock(&self.state);
        state.since_measuring_began = Activity {
            has_server_changed_it: state.changes_under_way > 0,
            ..Activity::default()
        };
    }

    /// Corrects the count as far as the measurement proves it wrong. Returns false if the folder
    /// was too busy for that to be all the way.
    pub(crate) fn finish_measuring(&self, found: Measurement) -> bool {
        let mut state = lock(&self.state);
        let activity = std::mem::take(&mut state.since_measuring_began);
        if activity.has_server_changed_it {
            return false;
        }

        // The walk may or may not have seen each write that was reported meanwhile.
        let least = minus(found.amount, activity.shrunk);
        let most = plus(found.amount, activity.grown);
        state.used = plus(state.used, minus(least, state.used));
        // A job that keeps moving a folder could hide it from the walk, and so be forgiven for it.
        if !found.was_disturbed {
            state.used = minus(state.used, minus(state.used, most));
        }
        !found.was_disturbed
    }
}

impl Quota for Account {
    fn try_grow(&self, amount: Amount) -> bool {
        let mut state = lock(&self.state);
        if state.check_room(amount).is_err() || !self.disk_room.take(amount.bytes) {
            return false;
        }
        state.used = plus(state.used, amount);
        state.since_measuring_began.grown = plus(state.since_measuring_began.grown, amount);
        true
    }

    fn shrink(&self, amount: Amount) {
        let mut state = lock(&self.state);
        state.used = minus(state.used, amount);
        state.since_measuring_began.shrunk = plus(state.since_measuring_began.shrunk, amount);
        self.disk_room.give_back(amount.bytes);
    }

    fn used(&self) -> Amount {
        lock(&self.state).used
    }

    fn limit(&self) -> Amount {
        Amount {
            bytes: lock(&self.state).limit_bytes,
            files: MAX_FILES,
        }
    }
}

/// A change that the server is making. When it is dropped, what it did is counted in place of what
/// it reserved, also if it failed halfway.
pub(crate) struct Change<'a> {
    account: &'a Account,
    reserved: Amount,
    pub added: Amount,
    pub freed: Amount,
}

impl Change<'_> {
    pub fn reserve(&mut self, amount: Amount) -> Result<()> {
        let mut state = lock(&self.account.state);
        state.check_room(amount)?;
        state.used = plus(state.used, amount);
        self.reserved = plus(self.reserved, amount);
        Ok(())
    }
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.account.state);
        state.used = minus(
            plus(state.used, self.added),
            plus(self.reserved, self.freed),
        );
        state.changes_under_way -= 1;
        drop(state);
        self.account.leases.wait_for_readers();
    }
}
