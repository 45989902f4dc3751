//! Where a run's time went. Times are in nanoseconds from each rank's `MPI_Init`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words::{count, nanoseconds, percent};
use crate::{Frame, NodeName, RankState};

/// Of one `mpirun`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Profile {
    pub program: String,
    /// Until the last rank reached `MPI_Finalize`, or ended.
    pub elapsed_ns: u64,
    /// The part of all ranks' time that was inside MPI calls, from 0 to 1.
    pub mpi_share: f64,
    pub ranks: Vec<RankTime>,
    /// The costliest first.
    pub calls: Vec<CallCost>,
    /// How many ranks each `from` and `to` of `traffic` stands for. It is 1 up to 128 ranks.
    pub ranks_per_cell: u32,
    pub traffic: Vec<Traffic>,
    /// By rank, and then by time.
    pub timeline: Vec<Span>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RankTime {
    pub rank: u32,
    pub node: NodeName,
    pub compute_ns: u64,
    pub mpi_ns: u64,
}

/// One function at one line, over all ranks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CallCost {
    pub call: String,
    pub frame: Option<Frame>,
    /// The installed library that made the call, if there is no frame.
    pub library: Option<String>,
    pub ranks: u32,
    pub count: u64,
    /// What it sent or, for a receive, received.
    pub bytes: u64,
    pub total_ns: u64,
    /// Of the rank that spent the most there.
    pub most_ns: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Traffic {
    pub from: u32,
    pub to: u32,
    /// Point to point, as `bytes` is.
    pub messages: u64,
    pub bytes: u64,
    /// What broadcasts, gathers, scatters, all-to-alls and `MPI_Reduce` carried from the one to the other.
    pub collective_bytes: u64,
}

/// One call, or several that came close together.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Span {
    pub rank: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    pub mpi_ns: u64,
    pub count: u64,
    /// The longest of them, as an index into `calls`.
    pub call: Option<u32>,
}

/// What a rank of a running job is doing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RankActivity {
    pub rank: u32,
    pub node: NodeName,
    pub doing: RankState,
    /// The call that it is in, or else its last.
    pub call: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Since it last began or ended a call.
    pub unchanged_ms: u64,
    /// So far, from 0 to 1.
    pub mpi_share: f64,
    /// `waits in MPI_Recv for rank 1 (tag 8) at ring.c:23`.
    pub message: String,
}

impl Profile {
    /// Of all ranks together.
    pub fn rank_time_ns(&self) -> u64 {
        self.ranks.iter().fold(0, |sum, rank| {
            sum.saturating_add(rank.compute_ns)
                .saturating_add(rank.mpi_ns)
        })
    }

    /// `It ran for 2.05 s, and its 4 ranks spent 12% of that in MPI.`, and whether their work was uneven.
    pub fn summary(&self) -> String {
        const LEAST_LOSS: f64 = 0.15;
        const LEAST_NS: u64 = 50_000_000;
        let ranks = count(self.ranks.len() as u64, "rank");
        let elapsed = nanoseconds(self.elapsed_ns);
        let mean = self
            .ranks
            .iter()
            .map(|rank| rank.compute_ns as f64)
            .sum::<f64>()
            / self.ranks.len() as f64;
        let is_uneven = |most: &&RankTime| {
            self.elapsed_ns > LEAST_NS
                && most.compute_ns as f64 - mean > LEAST_LOSS * self.elapsed_ns as f64
        };
        let uneven = self
            .ranks
            .iter()
            .max_by_key(|rank| rank.compute_ns)
            .filter(is_uneven)
            .map(|most| {
                let own = nanoseconds(most.compute_ns);
                let mean = nanoseconds(mean as u64);
                format!(
                    " The work is uneven: rank {} computed for {own}, and the average is {mean}.",
                    most.rank
                )
            });
        format!(
            "It ran for {elapsed}, and its {ranks} spent {} of that in MPI.{}",
            percent(self.mpi_share),
            uneven.unwrap_or_default()
        )
    }
}

impl CallCost {
    /// `ring.c:23`, or as much as is known.
    pub fn place(&self) -> Option<String> {
        let own = self
            .frame
            .as_ref()
            .and_then(|frame| frame.place().or(frame.function.clone()));
        own.or(self.library.clone())
    }
}
