//! Where a run's time went. Times are in nanoseconds from each rank's `MPI_Init`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words::{count, nanoseconds, percent};
use crate::{Advice, Computing, Efficiency, Frame, NodeName, RankState, StartupTime, Unjudged};

/// Where the time of one `mpirun` went. Times are in nanoseconds from each rank's `MPI_Init`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Profile {
    pub program: String,
    /// The time until the last rank reached `MPI_Finalize`, or ended.
    pub elapsed_ns: u64,
    /// The part of all ranks' time that was inside MPI calls, from 0 to 1.
    pub mpi_share: f64,
    pub ranks: Vec<RankTime>,
    /// The MPI calls, with the costliest first.
    pub calls: Vec<CallCost>,
    /// Each `from` and `to` of `traffic` stands for this many ranks. It is 1 for up to 128 ranks.
    pub ranks_per_cell: u32,
    pub traffic: Vec<Traffic>,
    /// The spans are sorted by rank, and then by time.
    pub timeline: Vec<Span>,
    /// Each entry belongs to one of `ranks`. It says how much later than the first rank that rank
    /// left `MPI_Init`. Add it to the rank's own times to compare them with those of other ranks.
    #[serde(default)]
    pub rank_starts_ns: Vec<u64>,
    /// The run's first point-to-point messages, in the order of the steps at which they were sent.
    #[serde(default)]
    pub messages: Vec<Message>,
    /// This is null for a single rank, and in the profiles of earlier releases.
    #[serde(default)]
    pub efficiency: Option<Efficiency>,
    /// Up to three reasons why the run was slow, with the costliest first.
    #[serde(default)]
    pub advice: Vec<Advice>,
    /// This says why there can be no `advice`, if the run's times would mislead.
    #[serde(default)]
    pub unjudged: Option<Unjudged>,
    /// The longest that any rank waited for a processor, as a part of the run from 0 to 1.
    #[serde(default)]
    pub starved_share: f64,
    #[serde(default)]
    pub computing: Computing,
    /// The start of the rank that took the longest to call `MPI_Init`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub startup: Option<StartupTime>,
    /// Skep could not follow some rank's messages from this call on, so `traffic` may lack some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_at: Option<String>,
}

/// How one rank divided its time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RankTime {
    pub rank: u32,
    pub node: NodeName,
    pub compute_ns: u64,
    pub mpi_ns: u64,
}

/// The cost of one MPI function at one line, summed over all ranks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CallCost {
    pub call: String,
    pub frame: Option<Frame>,
    /// The installed library that made the call, if there is no frame.
    pub library: Option<String>,
    pub ranks: u32,
    pub count: u64,
    /// The bytes that the call sent or, for a receive, received.
    pub bytes: u64,
    pub total_ns: u64,
    /// The time of the rank that spent the most in this call.
    pub most_ns: u64,
}

/// What one rank sent to another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Traffic {
    pub from: u32,
    pub to: u32,
    /// This field and `bytes` count only point-to-point messages.
    pub messages: u64,
    pub bytes: u64,
    /// The bytes that broadcasts, gathers, scatters, all-to-alls and `MPI_Reduce` carried.
    pub collective_bytes: u64,
}

/// A stretch of a rank's timeline with one call, or with several that came close together.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Span {
    pub rank: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    pub mpi_ns: u64,
    pub count: u64,
    /// The longest of those calls, as an index into the profile's `calls`.
    pub call: Option<u32>,
}

/// One point-to-point message. Its times count from when the first rank left `MPI_Init`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ProfileMessage)]
pub struct Message {
    pub from: u32,
    pub to: u32,
    pub tag: u32,
    pub bytes: u64,
    /// The start of the send.
    pub sent: MessageEnd,
    /// The completion of the receive. It is null if the message was never received.
    pub received: Option<MessageEnd>,
}

/// When and where a message was sent or received.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MessageEnd {
    pub at_ns: u64,
    /// The place in the order of events, from 0. An event has a later step than the one before it
    /// on its rank, and a receive has a later step than its send.
    pub step: u32,
    /// The call, as an index into the profile's `calls`.
    pub call: Option<u32>,
}

/// What a rank of a running job is doing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RankActivity {
    pub rank: u32,
    pub node: NodeName,
    pub doing: RankState,
    /// The call that the rank is in, or else its last call.
    pub call: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The time since the rank last began or ended a call.
    pub unchanged_ms: u64,
    /// The part of the rank's time so far that was inside MPI calls, from 0 to 1.
    pub mpi_share: f64,
    /// A phrase such as `waits in MPI_Recv for rank 1 (tag 8) at ring.c:23`.
    pub message: String,
}

impl Profile {
    /// A profile lists at most this many of the costliest calls.
    pub const MAX_CALLS: usize = 500;

    /// Returns the index of the launch that took longest.
    pub fn longest_of(launches: &[Self]) -> Option<usize> {
        (0..launches.len()).max_by_key(|&index| launches[index].elapsed_ns)
    }

    /// Returns the time of all ranks together.
    pub fn rank_time_ns(&self) -> u64 {
        self.ranks.iter().fold(0, |sum, rank| {
            sum.saturating_add(rank.compute_ns)
                .saturating_add(rank.mpi_ns)
        })
    }

    /// Returns a sentence such as `It ran for 2.05 s, and its 4 ranks spent 12% of that in MPI.`
    /// Another follows on its efficiency, if that means anything.
    pub fn summary(&self) -> String {
        let mut summary = format!(
            "It ran for {}, and its {} spent {} of that in MPI.",
            nanoseconds(self.elapsed_ns),
            count(self.ranks.len() as u64, "rank"),
            percent(self.mpi_share),
        );
        if self.unjudged.is_none()
            && let Some(efficiency) = &self.efficiency
        {
            summary += &format!(" {}", efficiency.sentence());
        }
        summary
    }

    /// Returns the call that a span or a message refers to.
    pub fn call(&self, index: Option<u32>) -> Option<&CallCost> {
        self.calls.get(index? as usize)
    }

    /// Returns how long after the first rank this one left `MPI_Init`.
    pub fn start_of(&self, rank: u32) -> u64 {
        self.rank_starts_ns.get(rank as usize).copied().unwrap_or(0)
    }

    /// Returns the number of point-to-point messages in the whole run.
    pub fn message_count(&self) -> u64 {
        let counts = self.traffic.iter().map(|traffic| traffic.messages);
        counts.fold(0, u64::saturating_add)
    }
}

impl CallCost {
    /// Returns words such as `MPI_Send at ring.c:23`, or as much as is known.
    pub fn label(&self) -> String {
        match self.place() {
            Some(place) => format!("{} at {place}", self.call),
            None => self.call.clone(),
        }
    }

    /// Returns the call's place, such as `ring.c:23`, or as much as is known.
    pub fn place(&self) -> Option<String> {
        let own = self
            .frame
            .as_ref()
            .and_then(|frame| frame.place().or(frame.function.clone()));
        own.or(self.library.clone())
    }
}
