//! A scaling study is a job group whose members run one program at several sizes, one after
//! another.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobId, JobState};

/// The runs that a scaling study is to make.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ScalingSpec {
    /// The numbers of ranks. The default is 1, 2, 4 and so on, up to the spec's `ranks` or to the
    /// cores of the largest node.
    pub sizes: Option<Vec<u32>>,
    /// The number of runs at each size. The default is 3.
    pub repeats: Option<u32>,
}

/// What a study has measured so far.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Scaling {
    pub job: JobId,
    pub name: String,
    pub state: JobState,
    /// The study has one point for each size, in rising order.
    pub points: Vec<ScalingPoint>,
    /// The serial part of the work, from 0 to 1. It comes from fitting Amdahl's law to the points
    /// that are not oversubscribed, and is null with fewer than two of those.
    pub serial_fraction: Option<f64>,
    /// These sentences say how to read the figures.
    pub remarks: Vec<String>,
}

/// The runs of one size. The figures are those of the runs that succeeded, and are null if none
/// has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScalingPoint {
    pub ranks: u32,
    pub runs: Vec<ScalingRun>,
    /// Whether some run had more threads than processors.
    pub oversubscribed: bool,
    /// The time from `MPI_Init` to `MPI_Finalize`, unless a remark says otherwise.
    pub time_s: Option<Spread>,
    /// The speed-up over the median of the smallest size. That size is taken to have as much
    /// speed-up as it has ranks.
    pub speedup: Option<Spread>,
    /// The speed-up divided by the ranks. The ideal is 1.
    pub efficiency: Option<Spread>,
    /// The serial part that Amdahl's law would need to explain this point alone. This is the
    /// Karp-Flatt metric.
    pub serial_fraction: Option<f64>,
    /// The part of the ranks' time that was inside MPI calls, from 0 to 1.
    pub mpi_share: Option<f64>,
}

/// One run of a study.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScalingRun {
    pub job: JobId,
    pub state: JobState,
    pub time_s: Option<f64>,
}

/// The median and the range of some measurements.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

/// The totals over all launches in a job's profile.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ProfileTotals {
    /// The most ranks that any launch used.
    pub ranks: u32,
    pub elapsed_ns: u64,
    pub mpi_share: f64,
}

impl Scaling {
    /// Returns the study's conclusion, such as `About 12% of the work is serial, so…`.
    pub fn verdict(&self) -> Option<String> {
        Some(match self.serial_fraction? {
            ..0.001 => "Next to none of the work is serial at these sizes.".into(),
            0.9.. => {
                "More ranks do not make it faster. It may be too short a run, or mostly serial."
                    .into()
            }
            part => format!(
                "About {} of the work is serial, so no number of ranks would make it more than {:.*} times as fast.",
                crate::words::percent(part),
                usize::from(part > 0.1),
                1.0 / part
            ),
        })
    }
}

impl ScalingPoint {
    /// Says how many runs have succeeded, as `3` or `2 of 3`.
    pub fn runs_done(&self) -> String {
        match self.runs.iter().filter(|run| run.time_s.is_some()).count() {
            done if done == self.runs.len() => done.to_string(),
            done => format!("{done} of {}", self.runs.len()),
        }
    }
}
