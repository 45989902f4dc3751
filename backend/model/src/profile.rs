//! Where a run's time went. Times are in nanoseconds from each rank's `MPI_Init`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words::{count, nanoseconds, percent};
use crate::{Computing, Frame, NodeName, RankState, StartupTime};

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

    /// Returns the time of all ranks together.
    pub fn rank_time_ns(&self) -> u64 {
        self.ranks.iter().fold(0, |sum, rank| {
            sum.saturating_add(rank.compute_ns)
                .saturating_add(rank.mpi_ns)
        })
    }

    /// Returns a sentence such as `It ran for 2.05 s, and its 4 ranks spent 12% of that in MPI.`
    /// Another follows if the ranks' work was uneven.
    pub fn summary(&self) -> String {
        let mut summary = format!(
            "It ran for {}, and its {} spent {} of that in MPI.",
            nanoseconds(self.elapsed_ns),
            count(self.ranks.len() as u64, "rank"),
            percent(self.mpi_share),
        );
        summary.extend(self.imbalance());
        summary
    }

    /// Returns a sentence on the rank that computed for longest, if the others lost much time to it.
    fn imbalance(&self) -> Option<String> {
        const LEAST_LOSS: f64 = 0.15;
        const LEAST_ELAPSED_NS: u64 = 50_000_000;

        let slowest = self.ranks.iter().max_by_key(|rank| rank.compute_ns)?;
        let total_ns: f64 = self.ranks.iter().map(|rank| rank.compute_ns as f64).sum();
        let mean_ns = total_ns / self.ranks.len() as f64;
        let loss_ns = slowest.compute_ns as f64 - mean_ns;
        if self.elapsed_ns <= LEAST_ELAPSED_NS || loss_ns <= LEAST_LOSS * self.elapsed_ns as f64 {
            return None;
        }
        Some(format!(
            " The work is uneven: rank {} computed for {}, and the average is {}.",
            slowest.rank,
            nanoseconds(slowest.compute_ns),
            nanoseconds(mean_ns as u64),
        ))
    }
}

impl CallCost {
    /// Returns the call's place, such as `ring.c:23`, or as much as is known.
    pub fn place(&self) -> Option<String> {
        let own = self
            .frame
            .as_ref()
            .and_then(|frame| frame.place().or(frame.function.clone()));
        own.or(self.library.clone())
    }
}
