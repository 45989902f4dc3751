//! A scaling study is a job group whose members run one program at several sizes, one after
//! another.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words::percent;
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
    /// Whether the problem grows with the ranks, so that ideally the time stays the same. In `args`,
    /// `{1000*ranks}`, `{500*sqrt(ranks)}` and `{64*cbrt(ranks)}` are then worked out for each size.
    /// The default is false.
    pub weak: Option<bool>,
}

/// What a study has measured so far.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Scaling {
    pub job: JobId,
    pub name: String,
    pub state: JobState,
    /// Whether the problem grows with the ranks.
    #[serde(default)]
    pub weak: bool,
    /// The study has one point for each size, in rising order.
    pub points: Vec<ScalingPoint>,
    /// The serial part of the work, from 0 to 1. It comes from fitting Amdahl's law, or Gustafson's
    /// for a weak study, to the points that are not oversubscribed. It is null with fewer than two.
    pub serial_fraction: Option<f64>,
    /// The least and the greatest serial part that the runs of any one of those points suggest.
    #[serde(default)]
    pub serial_fraction_range: Option<Vec<f64>>,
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
    /// speed-up as it has ranks. In a weak study it is the scaled speed-up, which counts the larger
    /// problem.
    pub speedup: Option<Spread>,
    /// The speed-up divided by the ranks. The ideal is 1.
    pub efficiency: Option<Spread>,
    /// The serial part that the law would need to explain this point alone. For Amdahl's law, this
    /// is the Karp-Flatt metric.
    pub serial_fraction: Option<f64>,
    /// The part of the ranks' time that was inside MPI calls, from 0 to 1.
    pub mpi_share: Option<f64>,
    /// The time from the program's start until it called `MPI_Init`, which `time_s` leaves out. It
    /// is that of the slowest rank in the first run that succeeded.
    #[serde(default)]
    pub before_init_s: Option<f64>,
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
    /// Returns the study's conclusion, such as `It scales as if about 12% of the work were serial…`.
    pub fn verdict(&self) -> Option<String> {
        let part = self.serial_fraction?;
        let (least, most) = match self.serial_fraction_range.as_deref() {
            Some(&[least, most]) => (least, most),
            _ => (part, part),
        };
        if most < 0.001 {
            return Some("Next to none of the work is serial at these sizes.".into());
        }
        if least >= 0.9 {
            return Some(
                "More ranks get no more done. It may be too short a run, or mostly serial.".into(),
            );
        }

        let range = format!("{} to {}", percent(least), percent(most));
        let is_unsure = most > 3.0 * least;
        if is_unsure && most < 0.05 {
            return Some(format!(
                "At these sizes, no more than about {} of the work seems serial.",
                percent(most)
            ));
        }
        if is_unsure {
            return Some(format!(
                "The runs disagree on how much of the work is serial: they suggest {range}."
            ));
        }
        let mut verdict = format!(
            "It scales as if about {} of the work were serial",
            percent(part)
        );
        if percent(least) != percent(most) {
            verdict += &format!(" ({range})");
        }
        verdict += ", counting communication. If that holds for more ranks, ";
        if self.weak {
            verdict += &format!("each adds {} of a rank's work.", percent(1.0 - part));
        } else {
            let decimals = usize::from(part > 0.1);
            verdict += &format!(
                "it will never be more than about {:.decimals$} times as fast.",
                1.0 / part
            );
        }
        Some(verdict)
    }

    /// Returns the name of the figure `speedup`.
    pub fn speedup_name(&self) -> &'static str {
        if self.weak {
            "Scaled speed-up"
        } else {
            "Speed-up"
        }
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
