//! A scaling study: an array whose members run one program at several sizes, one after another.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobId, JobState};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ScalingSpec {
    /// The numbers of ranks. Default: 1, 2, 4 and so on up to the spec's `ranks`, or to the cores of the largest node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Vec<u32>>,
    /// Runs at each size. Default: 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<u32>,
}

/// What a study has measured so far.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Scaling {
    pub job: JobId,
    pub name: String,
    pub state: JobState,
    /// By rising size.
    pub points: Vec<ScalingPoint>,
    /// From 0 to 1: Amdahl's law, fitted to the points that are not oversubscribed. Null with fewer than two.
    pub serial_fraction: Option<f64>,
    /// Sentences on how the figures are to be read.
    pub remarks: Vec<String>,
}

/// Its figures are of the runs that succeeded, and null without one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScalingPoint {
    pub ranks: u32,
    pub runs: Vec<ScalingRun>,
    /// Some run had more threads than processors.
    pub oversubscribed: bool,
    /// From `MPI_Init` to `MPI_Finalize`, unless a remark says otherwise.
    pub time_s: Option<Spread>,
    /// Against the median of the smallest size, which is taken to have as much speed-up as ranks.
    pub speedup: Option<Spread>,
    /// Speed-up for each rank. The ideal is 1.
    pub efficiency: Option<Spread>,
    /// What Amdahl's law would need to explain this point alone (the Karp-Flatt metric).
    pub serial_fraction: Option<f64>,
    /// The part of the ranks' time that was inside MPI calls, from 0 to 1.
    pub mpi_share: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScalingRun {
    pub job: JobId,
    pub state: JobState,
    pub time_s: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

/// Of all the launches in a job's profile.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ProfileTotals {
    /// Of the largest.
    pub ranks: u32,
    pub elapsed_ns: u64,
    pub mpi_share: f64,
}

impl Scaling {
    /// `About 12% of the work is serial, so…`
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
    /// `3`, or `2 of 3`.
    pub fn runs_done(&self) -> String {
        match self.runs.iter().filter(|run| run.time_s.is_some()).count() {
            done if done == self.runs.len() => done.to_string(),
            done => format!("{done} of {}", self.runs.len()),
        }
    }
}
