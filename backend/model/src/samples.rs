//! What sampling has found out about the ranks' time outside MPI.
//!
//! A sample stands for processor time, so the threads of one rank may add up to more than its run.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Frame;
use crate::words::nanoseconds;

/// The samples of one rank, from `MPI_Init` to `MPI_Finalize`. The job can forge them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankSamples {
    /// The hottest addresses. Several may belong to one line.
    pub sites: Vec<SiteSamples>,
    /// The main thread is the first. MPI's own threads are left out. A thread that starts
    /// after another has ended adds to that one's entry. This is empty if the rank has no samples.
    pub threads: Vec<ThreadTime>,
    /// The time that the rank's threads spent on regular files outside MPI, whether they were
    /// running or blocked.
    pub file_io_ns: u64,
}

/// The processor time that a rank spent at one address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteSamples {
    /// The site's `call` is the library function that was running, or else the library. It is empty
    /// if the user's own code was running.
    pub site: u32,
    pub ns: u64,
}

/// The processor time of one thread outside MPI.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ThreadTime {
    pub busy_ns: u64,
    /// The time for which the thread spun while it waited for other threads, as in a barrier of
    /// OpenMP. A thread that sleeps adds to neither field.
    pub spinning_ns: u64,
}

/// The time that passed before a rank's profile begins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StartupTime {
    /// The time from the program's start until it called `MPI_Init`.
    pub before_init_ns: u64,
    /// The time inside `MPI_Init`, which includes waiting for other ranks to call it.
    pub init_ns: u64,
}

/// Where all ranks together computed. Times are processor time outside MPI, in all threads.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Computing {
    /// The time of which each line and function has a share. It is 0 for a run with no samples.
    pub busy_ns: u64,
    /// The time for which threads spun while they waited for each other.
    pub spinning_ns: u64,
    /// The time spent on regular files, including the time blocked.
    pub file_io_ns: u64,
    /// The user's own lines, with the hottest first.
    pub lines: Vec<HotSpot>,
    /// The functions, with the hottest first. A function's time includes the libraries that it
    /// called, but not the user's other functions.
    pub functions: Vec<HotSpot>,
}

/// The computing at one line or in one function, summed over all ranks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HotSpot {
    /// The place in the user's own code. For a function, it is the function's hottest line.
    pub frame: Option<Frame>,
    /// The library function in which most of the time was spent, if there is one.
    pub call: Option<String>,
    /// The installed library or program that ran, if there is no frame.
    pub library: Option<String>,
    pub ranks: u32,
    pub total_ns: u64,
    /// The time of the rank that spent the most here.
    pub most_ns: u64,
}

impl RankSamples {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the time for which all threads together computed.
    pub fn busy_ns(&self) -> u64 {
        self.threads
            .iter()
            .fold(0, |sum, thread| sum.saturating_add(thread.busy_ns))
    }
}

impl Computing {
    /// Returns a sentence on the time that the lines and functions have shares of.
    pub fn summary(&self) -> String {
        /// A smaller part of the processor time is not worth a mention.
        const LEAST_SHARE: u64 = 100;

        let mut summary = format!(
            "Outside MPI, all threads together used {} of processor time.",
            nanoseconds(self.busy_ns)
        );
        if self.spinning_ns > self.busy_ns / LEAST_SHARE {
            summary += &format!(
                " They spun for another {}, waiting for each other.",
                nanoseconds(self.spinning_ns)
            );
        }
        if self.file_io_ns > self.busy_ns / LEAST_SHARE {
            summary += &format!(
                " Files took {}, including the time blocked.",
                nanoseconds(self.file_io_ns)
            );
        }
        summary
    }

    /// Returns a spot's part of all computing, from 0 to 1.
    pub fn share_of(&self, spot: &HotSpot) -> f64 {
        (spot.total_ns as f64 / self.busy_ns.max(1) as f64).min(1.0)
    }
}

impl StartupTime {
    pub fn sentence(&self) -> String {
        format!(
            "The profile leaves out the {} before MPI_Init, and the {} inside it.",
            nanoseconds(self.before_init_ns),
            nanoseconds(self.init_ns),
        )
    }
}

impl HotSpot {
    /// This stands for the functions of a library that have no public names.
    pub const UNNAMED: &str = "unnamed functions";

    /// Returns a place such as `solve.c:41`, or else the library.
    pub fn place(&self) -> Option<String> {
        self.frame
            .as_ref()
            .and_then(Frame::place)
            .or(self.library.clone())
    }

    /// Returns the name of the user's function, or else of the library's.
    pub fn function(&self) -> Option<&str> {
        match &self.frame {
            Some(frame) => frame.function.as_deref(),
            None => self.call.as_deref(),
        }
    }
}
