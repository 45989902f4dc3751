//! What a node's watcher has read in its ranks' records. The job can forge all of it.
//!
//! Ranks are those of `MPI_COMM_WORLD`. A `site` is an index into [`LaunchRecords::sites`].

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Frame;

/// The launches that are running on one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchReport {
    /// The request that this answers. Only an answer has the ranks' books.
    pub round: Option<u64>,
    pub launches: Vec<LaunchRecords>,
}

/// One node's part of one `mpirun`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecords {
    pub launch: u64,
    pub program: String,
    /// On all nodes together.
    pub size: u32,
    pub sites: Vec<CallSite>,
    /// The members of each communicator, as runs from a first rank to a last.
    pub members: Vec<(CommunicatorId, Vec<(u32, u32)>)>,
    pub ranks: Vec<RankSnapshot>,
}

pub type CommunicatorId = u64;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallSite {
    pub call: String,
    /// In the user's own code.
    pub frame: Option<Frame>,
    /// The installed library that made the call, if there is no frame.
    pub library: Option<String>,
}

/// Later releases may add to these.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[schema(as = Doing)]
pub enum RankState {
    /// Inside an MPI call.
    Waiting,
    /// Calling `MPI_Test` or the like, again and again.
    Polling,
    /// In `MPI_Finalize`.
    Finalizing,
    /// Past `MPI_Finalize`.
    Finished,
    /// Anything outside MPI.
    #[default]
    #[serde(other)]
    Computing,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankSnapshot {
    pub rank: u32,
    pub doing: RankState,
    /// Its process has ended. The rest is how it was then.
    pub is_gone: bool,
    /// Of the call that it is in, or else of its last.
    pub site: Option<u32>,
    /// Changes with everything that it does in MPI but a poll that finds nothing.
    pub progress: u64,
    /// For how long that has been the same, and how much of a processor it has had meanwhile.
    pub still_ms: u64,
    pub still_cpu_ms: u64,
    /// From `MPI_Init` to `MPI_Finalize`.
    pub elapsed_ns: u64,
    pub mpi_ns: u64,
    /// `None` unless it is in a call that the awaited operations account for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<WaitMode>,
    /// In the order posted. Without `books`, only the first few that it awaits.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<Operation>,
    /// Several threads may have called MPI, and so its calls have no one order.
    pub may_have_threads: bool,
    /// Another thread that may call MPI exists now.
    pub has_threads: bool,
    /// The call since which the watch has not followed it. It has no books then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub books: Option<RankRecords>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<PeerTotals>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub costs: Vec<SiteCost>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spans: Vec<SiteSpan>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitMode {
    All,
    One,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    /// It completes whatever other ranks do.
    Local,
    Send,
    Receive,
    Probe,
    Collective,
    /// A request that the watch does not follow.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    pub kind: OperationKind,
    pub is_awaited: bool,
    /// It cannot complete before its peers take part, whatever MPI buffers.
    pub is_synchronous: bool,
    pub is_cancelled: bool,
    pub site: u32,
    pub communicator: CommunicatorId,
    /// `None` for any, as with `tag`.
    pub peer: Option<u32>,
    pub tag: Option<u32>,
    /// From 1: which message with this envelope it is, or which collective of its communicator.
    pub ordinal: u64,
    /// Of a receive, its room.
    pub bytes: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RankRecords {
    /// `None` if they were too many. The rank's links still hold.
    pub tallies: Option<Vec<MessageCount>>,
    pub collectives: Vec<CollectiveLog>,
}

/// The messages of one site with the same envelope and type. A send counts when it begins, a receive when it ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageCount {
    pub is_sent: bool,
    pub communicator: CommunicatorId,
    pub peer: u32,
    pub tag: u32,
    /// `None` for one that may match any.
    pub datatype: Option<String>,
    pub site: u32,
    pub count: u64,
    /// The ordinals of the first and of the last.
    pub first: u64,
    pub last: u64,
    pub last_bytes: u64,
    /// Those ordinals may be wrong.
    pub is_disordered: bool,
}

/// The collectives that a rank has begun on one communicator.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CollectiveLog {
    pub communicator: CommunicatorId,
    pub count: u64,
    /// Of the names, roots and operations of them all.
    pub digest: u64,
    /// Some of them, in order.
    pub steps: Vec<CollectiveStep>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CollectiveStep {
    pub ordinal: u64,
    pub site: u32,
    /// A rank of the communicator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reduction: Option<String>,
    /// Of what it sends and what it receives, where those must be the same on every rank.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub datatypes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<u64>,
}

/// A rank's totals with one peer. A print is the wrapping sum of a hash of each message's envelope.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "PeerTotalsRow", into = "PeerTotalsRow")]
pub struct PeerTotals {
    pub peer: u32,
    pub sent: u64,
    pub sent_bytes: u64,
    pub sent_print: u32,
    pub received: u64,
    pub received_print: u32,
    pub collective_bytes: u64,
}

/// There may be one for each pair of ranks, so it travels without names.
type PeerTotalsRow = (u32, u64, u64, u32, u64, u32, u64);

impl From<PeerTotalsRow> for PeerTotals {
    fn from(
        (peer, sent, sent_bytes, sent_print, received, received_print, collective_bytes): PeerTotalsRow,
    ) -> Self {
        Self {
            peer,
            sent,
            sent_bytes,
            sent_print,
            received,
            received_print,
            collective_bytes,
        }
    }
}

impl From<PeerTotals> for PeerTotalsRow {
    fn from(link: PeerTotals) -> Self {
        let PeerTotals {
            peer,
            sent,
            sent_bytes,
            sent_print,
            received,
            received_print,
            collective_bytes,
        } = link;
        (
            peer,
            sent,
            sent_bytes,
            sent_print,
            received,
            received_print,
            collective_bytes,
        )
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteCost {
    pub site: u32,
    pub calls: u64,
    pub bytes: u64,
    pub ns: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteSpan {
    pub site: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    pub mpi_ns: u64,
    pub calls: u64,
}

impl RankSnapshot {
    /// Without all that refers to a site or takes room.
    pub fn outline(&self) -> Self {
        let Self {
            rank,
            doing,
            is_gone,
            progress,
            still_ms,
            elapsed_ns,
            mpi_ns,
            ..
        } = *self;
        Self {
            rank,
            doing,
            is_gone,
            progress,
            still_ms,
            elapsed_ns,
            mpi_ns,
            ..Self::default()
        }
    }
}

impl CallSite {
    /// ` at ring.c:23`, or as much as is known.
    pub fn location(&self) -> String {
        let in_library = || Some(format!(" inside {}", self.library.as_ref()?));
        self.frame
            .as_ref()
            .and_then(Frame::location)
            .or_else(in_library)
            .unwrap_or_default()
    }
}
