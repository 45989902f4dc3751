//! What a node's watcher has read in its ranks' records. The job can forge all of it.
//!
//! Ranks are those of `MPI_COMM_WORLD`. A `site` is an index into [`LaunchRecords::sites`].

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::signatures::{Balances, Datatype, DatatypeRow, OwnReduction, PairBlock};
use crate::windows::OneSided;
use crate::{FindingKind, Frame, RankSamples, StartupTime};

/// A report on the launches that are running on one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchReport {
    /// The server's request that this report answers. Only an answer has the ranks' full records.
    pub round: Option<u64>,
    pub launches: Vec<LaunchRecords>,
}

/// One node's part of one `mpirun`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecords {
    pub launch: u64,
    pub program: String,
    /// The number of ranks on all nodes together.
    pub size: u32,
    pub sites: Vec<CallSite>,
    /// The members of each communicator, as runs from a first rank to a last.
    pub members: Vec<(CommunicatorId, Vec<(u32, u32)>)>,
    pub ranks: Vec<RankSnapshot>,
}

pub type CommunicatorId = u64;

/// An MPI function, and the place from which it was called.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallSite {
    pub call: String,
    /// The place in the user's own code.
    pub frame: Option<Frame>,
    /// The installed library that made the call, if there is no frame.
    pub library: Option<String>,
}

/// What a rank is doing. Later releases may add states.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[schema(as = Doing)]
pub enum RankState {
    /// The rank is inside an MPI call.
    Waiting,
    /// The rank calls `MPI_Test` or the like, again and again.
    Polling,
    /// The rank is in `MPI_Finalize`.
    Finalizing,
    /// The rank is past `MPI_Finalize`.
    Finished,
    /// The rank waits for its owner to type. A rank's own record never shows this.
    Reading,
    /// The rank is doing something outside MPI.
    #[default]
    #[serde(other)]
    Computing,
}

/// What one rank's record showed at one moment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankSnapshot {
    pub rank: u32,
    pub doing: RankState,
    /// The rank's process has ended. The other fields show how it was then.
    pub is_gone: bool,
    /// The site of the call that the rank is in, or else of its last call.
    pub site: Option<u32>,
    /// This changes with everything that the rank does in MPI, except a poll that finds nothing.
    pub progress: u64,
    /// The time for which `progress` has stayed the same. `still_cpu_ms` is the processor time that
    /// the rank has used meanwhile.
    pub still_ms: u64,
    pub still_cpu_ms: u64,
    /// The time from `MPI_Init` to `MPI_Finalize`.
    pub elapsed_ns: u64,
    pub mpi_ns: u64,
    /// This is `None` unless the rank is in a call that its awaited operations account for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<WaitMode>,
    /// The rank's operations, in the order in which it posted them. Without `records`, only the
    /// first few that it awaits are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<Operation>,
    /// The call of each thread that is inside MPI. This is empty if `site` and `needs` say it all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub thread_calls: Vec<ThreadCall>,
    /// Several threads may have called MPI, so the rank's calls have no single order.
    pub may_have_threads: bool,
    /// A thread that is outside MPI now may yet call it, without help from those that are inside.
    pub has_threads: bool,
    /// The call since which the probe has not been able to follow the rank. It then has no
    /// `records`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "books")]
    pub records: Option<RankRecords>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<PeerTotals>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub costs: Vec<SiteCost>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spans: Vec<SiteSpan>,
    /// The rank's first sends and receives, in the order in which they happened.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<MessageEvent>,
    /// The end of `MPI_Init`, by the node's monotonic clock.
    pub origin_ns: u64,
    /// The part of the run for which one of the rank's threads was ready to run, but had no
    /// processor.
    pub starved_share: f32,
    #[serde(skip_serializing_if = "RankSamples::is_empty")]
    pub samples: RankSamples,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup: Option<StartupTime>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub violations: Vec<Violation>,
    /// The rank's variables, if they were read while it waited or when a rank failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<crate::FrameVariables>,
    /// Those variables were read at the rank's own failure.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
    /// An argument that is a mistake only if the rank has failed because of it. MPI has returned its
    /// error to the program, or the probe is not sure of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excused: Option<Violation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one_sided: Option<OneSided>,
}

/// The breaches of one of MPI's rules at one site, which could be seen from this rank alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub kind: FindingKind,
    pub site: u32,
    /// A second call that has a part in the mistake.
    pub other_site: Option<u32>,
    pub count: u64,
    /// A sentence on the first breach, without its subject. `{here}` and `{there}` stand for the
    /// places of the two sites.
    pub message: String,
    pub advice: String,
}

/// The call that one of a rank's threads is in. The fields mean the same as those of the rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadCall {
    pub site: u32,
    pub needs: Option<WaitMode>,
}

/// Whether a call returns once all of its operations have completed, or once one has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitMode {
    All,
    One,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    /// The operation completes whatever other ranks do.
    Local,
    Send,
    Receive,
    Probe,
    Collective,
    /// A one-sided call, which may wait for what the rank's `one_sided` says.
    Window,
    /// The probe does not follow this kind of request.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    pub kind: OperationKind,
    pub is_awaited: bool,
    /// The index in the rank's `thread_calls` of the call that awaits the operation, or else 0.
    #[serde(default)]
    pub thread: u32,
    /// The operation cannot complete before its peers take part, whatever MPI buffers.
    pub is_synchronous: bool,
    pub is_cancelled: bool,
    pub site: u32,
    pub communicator: CommunicatorId,
    /// This field and `tag` are `None` if any value matches.
    pub peer: Option<u32>,
    pub tag: Option<u32>,
    /// This says which message with this envelope it is, or which collective of its communicator.
    /// It counts from 1. The collective with the ordinal 0 is the call that makes the communicator.
    pub ordinal: u64,
    /// The size of a message. For a receive, it is the size of the buffer.
    pub bytes: Option<u64>,
    #[serde(default)]
    pub datatype: DatatypeRow,
}

/// The full records of a rank, which a verdict needs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RankRecords {
    /// This is `None` if there were too many kinds of message. The rank's `links` still hold.
    pub tallies: Option<Vec<MessageCount>>,
    pub collectives: Vec<CollectiveLog>,
    /// These are from the first calls at each site, and from the last calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pairs: Vec<PairBlock>,
    #[serde(default)]
    pub datatypes: Vec<Datatype>,
    /// The first few persistent requests that are not started now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inactive_requests: Vec<Operation>,
    /// The first few sites that have named something other than a rank as their peer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub special_peers: Vec<(u32, SpecialPeer)>,
}

/// What a call has named in the place of a rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpecialPeer {
    NullDestination,
    NullSource,
    AnySource,
}

/// The messages of one site with the same envelope and type. A send counts when it begins, a receive when it ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageCount {
    pub is_sent: bool,
    pub communicator: CommunicatorId,
    pub peer: u32,
    pub tag: u32,
    /// This is `None` for a type that may match any other.
    pub datatype: Option<String>,
    pub site: u32,
    pub count: u64,
    /// The ordinal of the first of these messages. `last` is that of the last.
    pub first: u64,
    pub last: u64,
    pub last_bytes: u64,
    #[serde(default)]
    pub last_datatype: DatatypeRow,
    /// By the node's monotonic clock, the first of these sends began before this time, or the first
    /// of these receives was posted after it. It is 0 if it is not known.
    #[serde(default)]
    pub first_posted_ns: u64,
    /// Those ordinals may be wrong.
    pub is_disordered: bool,
}

/// The collectives that a rank has begun on one communicator. A window, a file and the request of a
/// persistent collective each count as one too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CollectiveLog {
    pub communicator: CommunicatorId,
    /// The site of the call that made the communicator. A predefined one has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<u32>,
    pub count: u64,
    /// A hash of the names, roots and operations of all these collectives.
    pub digest: u64,
    /// Some of the collectives, in order.
    pub steps: Vec<CollectiveStep>,
    /// Before this ordinal, a collective that is not among the steps is like the last step from its
    /// site. That holds throughout if there is no such ordinal.
    #[serde(default)]
    pub first_lost_change: Option<u64>,
    #[serde(default)]
    pub balances: Balances,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CollectiveStep {
    pub ordinal: u64,
    pub site: u32,
    /// The root, as a rank of the communicator.
    pub root: Option<i64>,
    pub reduction: Option<String>,
    pub own_reduction: Option<OwnReduction>,
    /// Words for any other arguments that all members must share, as in `MPI_IN_PLACE`.
    pub shared_arguments: Option<String>,
    /// The types of what the rank sends and receives, where those must be the same on every rank.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub datatypes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<u64>,
    /// The datatype in which the rank gave each of those sizes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub size_datatypes: Vec<DatatypeRow>,
}

/// A rank's totals with one peer. Each `print` is a fingerprint: the wrapping sum of a hash of each
/// message's envelope.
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

/// There may be totals for each pair of ranks, so they travel without the names of their fields.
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
    /// The time outside MPI between each of these calls and the call before it.
    #[serde(default)]
    pub before_ns: u64,
}

/// A send that has begun, or a receive that has completed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageEvent {
    pub is_sent: bool,
    pub at_ns: u64,
    pub site: u32,
    /// This gives the order in which the rank posted its operations, in which MPI matches them.
    pub sequence: u64,
    pub communicator: CommunicatorId,
    pub peer: u32,
    pub tag: u32,
    pub bytes: u64,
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
    /// Returns a copy without the fields that refer to a site or take much room.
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
    /// Returns words to end a sentence with, such as ` at ring.c:23`, or as much as is known.
    pub fn location(&self) -> String {
        let in_library = || Some(format!(" inside {}", self.library.as_ref()?));
        self.frame
            .as_ref()
            .and_then(Frame::location)
            .or_else(in_library)
            .unwrap_or_default()
    }
}
