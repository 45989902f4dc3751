//! Works out which locks a session holds, from the answers to its calls.

use std::collections::HashMap;

use super::{HandleId, LockKind, LockedRange, NodeId, RangeLock};

#[derive(PartialEq, Eq, Hash)]
struct Owner {
    node: NodeId,
    owner: u64,
}

/// One owner's `fcntl` locks on one file.
struct OwnedRanges {
    /// The locks end with this handle, through which the first of them was taken.
    handle: HandleId,
    ranges: Vec<LockedRange>,
}

#[derive(Default)]
pub(crate) struct HeldLocks {
    owners: HashMap<Owner, OwnedRanges>,
    flocks: HashMap<HandleId, LockKind>,
}

impl HeldLocks {
    pub fn set_range(&mut self, node: NodeId, lock: RangeLock) {
        let key = Owner {
            node,
            owner: lock.owner,
        };
        let earlier = self.owners.remove(&key);
        let handle = earlier.as_ref().map_or(lock.handle, |owned| owned.handle);

        let new = lock.range;
        let mut ranges = Vec::new();
        for old in earlier.into_iter().flat_map(|owned| owned.ranges) {
            if old.first < new.first {
                let last = old.last.min(new.first - 1);
                ranges.push(LockedRange { last, ..old });
            }
            if old.last > new.last {
                let first = old.first.max(new.last + 1);
                ranges.push(LockedRange { first, ..old });
            }
        }
        if new.kind != LockKind::Unlocked {
            ranges.push(new);
        }
        if !ranges.is_empty() {
            self.owners.insert(key, OwnedRanges { handle, ranges });
        }
    }

    /// Linux gives up a handle's earlier `flock` lock even if it refuses the new one.
    pub fn set_flock(&mut self, handle: HandleId, kind: LockKind, is_granted: bool) {
        if is_granted && kind != LockKind::Unlocked {
            self.flocks.insert(handle, kind);
        } else {
            self.flocks.remove(&handle);
        }
    }

    pub fn release_owner(&mut self, node: NodeId, owner: u64) {
        self.owners.remove(&Owner { node, owner });
    }

    pub fn release_handle(&mut self, handle: HandleId) {
        self.flocks.remove(&handle);
        self.owners.retain(|_, owned| owned.handle != handle);
    }

    pub fn is_empty(&self) -> bool {
        self.owners.is_empty() && self.flocks.is_empty()
    }

    pub fn range_count(&self) -> usize {
        self.owners.values().map(|owned| owned.ranges.len()).sum()
    }

    pub fn flock_of(&self, handle: HandleId) -> LockKind {
        self.flocks
            .get(&handle)
            .copied()
            .unwrap_or(LockKind::Unlocked)
    }

    pub fn range_locks(&self) -> Vec<RangeLock> {
        let mut locks = Vec::new();
        for (key, owned) in &self.owners {
            locks.extend(owned.ranges.iter().map(|&range| RangeLock {
                handle: owned.handle,
                owner: key.owner,
                range,
            }));
        }
        locks
    }
}
