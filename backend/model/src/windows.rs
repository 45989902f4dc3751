//! What a rank's record says about one-sided communication. The job can forge all of it.
//!
//! An *origin* is a rank that makes a call such as `MPI_Put`, and its *target* is the rank whose
//! window that call reaches. A window has the same id on all of its ranks.

use serde::{Deserialize, Serialize};

use crate::CommunicatorId;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OneSided {
    pub windows: Vec<Window>,
    /// This is `None` if there were too many of them.
    pub peers: Option<Vec<WindowPeer>>,
    /// The call that the rank is in may wait for this.
    pub wait: Option<WindowWait>,
    pub log: WindowLog,
}

/// One rank's part of a window.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub id: CommunicatorId,
    pub site: u32,
    pub is_dynamic: bool,
    pub bytes: i64,
    /// The number of bytes that one step of a displacement stands for.
    pub unit: i64,
    /// The site of the `MPI_Win_lock_all` whose epoch is open.
    pub lock_all_site: Option<u32>,
    /// MPI has returned an error for a call on the window, so the log may have calls that it
    /// refused.
    pub has_failed: bool,
    pub fences: u64,
    /// This has a bit for each of the first 64 fences that had `MPI_MODE_NOPRECEDE`.
    pub no_precede_bits: u64,
}

/// How far a rank has come with one other rank of a window.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WindowPeer {
    pub window: CommunicatorId,
    pub peer: u32,
    /// The number of calls of `MPI_Win_post` that have named the peer. The next two count alike.
    pub posts: u64,
    pub starts: u64,
    pub completes: u64,
    /// The last of those posts was made with `MPI_MODE_NOCHECK`, so it did not tell the peer.
    pub is_post_unchecked: bool,
    /// The lock on the peer that the rank holds, or has asked for.
    pub lock: Option<WindowLock>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WindowLock {
    pub is_exclusive: bool,
    pub site: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WindowWait {
    pub window: CommunicatorId,
    pub event: WindowEvent,
    /// This is `None` for all the ranks of the epoch.
    pub peer: Option<u32>,
    /// MPI may have to move this much before the call can return.
    pub bytes: u64,
}

/// What a one-sided call may need of another rank.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WindowEvent {
    Post,
    Complete,
    Unlock,
    /// The rank asks for a lock that it holds already.
    OwnUnlock,
}

/// A sample of what the rank has done with its windows. It is read only when the rank ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WindowLog {
    /// The first accesses of each site, in the order in which the rank made them.
    pub accesses: Vec<WindowAccess>,
    /// The access that reaches farthest, for each site, window and target.
    pub farthest: Vec<WindowAccess>,
    /// No site, window or target is missing from `farthest`.
    pub has_all_targets: bool,
    pub openings: Vec<EpochOpening>,
    pub changes: Vec<WindowChange>,
    /// All the memory that the rank has attached to dynamic windows, unless there was too much.
    pub regions: Option<Vec<AttachedRegion>>,
    /// The rank has used exclusive locks, shared memory or threads. Any of those can put accesses
    /// in an order that the log does not show.
    pub may_order_unseen: bool,
}

/// An epoch, as the rank that reports it has counted. Fences are counted for each window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Epoch {
    /// The time after this many fences.
    Fence(u64),
    /// The epoch of an origin's `MPI_Win_start`, counted among those that name one target.
    Start(u64),
    /// The epoch of a target's `MPI_Win_post`, counted among all of its posts.
    Post(u64),
    Lock,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessKind {
    Put,
    Get,
    /// The call updates each element atomically, as `MPI_Accumulate` does.
    AtomicUpdate,
    /// The call is of that family, but has `MPI_NO_OP`.
    AtomicRead,
}

/// One call such as `MPI_Put`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WindowAccess {
    pub window: CommunicatorId,
    pub site: u32,
    pub kind: AccessKind,
    pub target: u32,
    pub epoch: Epoch,
    pub displacement: i64,
    /// The first byte that the call touches, counted from its displacement.
    pub first: i64,
    /// The byte after the last one that it touches, counted alike.
    pub end: i64,
    /// It touches all the bytes between those.
    pub is_dense: bool,
    /// The count at the target. `datatype` is what one element holds.
    pub count: u64,
    pub datatype: Option<String>,
    pub is_predefined: bool,
    pub reduction: Option<String>,
    /// The address of the origin's buffer.
    pub buffer: u64,
    /// The first few bytes that an `MPI_Put` writes.
    pub data: Vec<u8>,
    /// The access is still under way during the origin's later ones that have the same `batch`.
    pub batch: u64,
    /// A call that fetches data is over once that has arrived. Such a call is under way only
    /// during the later ones that have the same `local_batch` too. It is `None` for one that may
    /// be over at any time, because it has a request.
    pub local_batch: Option<u64>,
    pub fetches: bool,
    /// The origin has heard from no other rank since the fence.
    pub is_isolated: bool,
    /// Under a shared lock, the ids of collectives after which the access was under way before the
    /// origin could hear from another rank.
    pub phases: Vec<u64>,
}

/// One call of `MPI_Win_fence`, or one rank in the group of `MPI_Win_post` or `MPI_Win_start`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EpochOpening {
    pub window: CommunicatorId,
    pub site: u32,
    pub epoch: Epoch,
    pub peer: Option<u32>,
    /// This says which of the posts or starts that name the peer it is.
    pub ordinal: u64,
    pub assertions: Vec<Assertion>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE", prefix = "MPI_MODE_")]
pub enum Assertion {
    NoCheck,
    NoStore,
    NoPut,
    NoPrecede,
    NoSucceed,
}

/// Adjacent bytes of a rank's own window that have all changed during an epoch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WindowChange {
    pub window: CommunicatorId,
    /// The call that ended the epoch.
    pub site: u32,
    pub epoch: Epoch,
    pub offset: i64,
    pub length: i64,
    /// The first few of the new bytes.
    pub data: Vec<u8>,
    /// The rank has made no call during the epoch that could tell another rank anything.
    pub is_isolated: bool,
    /// The call that ended the epoch had `MPI_MODE_NOSTORE`.
    pub denies_stores: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttachedRegion {
    pub window: CommunicatorId,
    pub address: i64,
    pub bytes: i64,
    /// The number of fences before the memory was detached, if it was.
    pub detached_after: Option<u64>,
}

impl AccessKind {
    pub fn writes(self) -> bool {
        matches!(self, Self::Put | Self::AtomicUpdate)
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicUpdate | Self::AtomicRead)
    }
}

impl WindowAccess {
    /// Whether this access may have fetched its data before its origin made the `later` one.
    pub fn has_arrived_before(&self, later: &Self) -> bool {
        self.fetches && (self.local_batch.is_none() || self.local_batch != later.local_batch)
    }
}

impl OneSided {
    pub fn window(&self, id: CommunicatorId) -> Option<&Window> {
        self.windows.iter().find(|window| window.id == id)
    }

    /// Returns a copy that has only what a deadlock's proof needs.
    pub fn without_log(&self) -> Self {
        Self {
            windows: self.windows.clone(),
            peers: self.peers.clone(),
            wait: self.wait,
            log: WindowLog::default(),
        }
    }
}
