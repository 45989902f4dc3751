//! The profiles of two jobs, side by side.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::JobId;
use crate::words::{count, nanoseconds};

/// How the longest launch of one job differs from that of another. The times of lines, functions
/// and calls are summed over all ranks, and the largest change comes first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub before: ComparedJob,
    pub after: ComparedJob,
    /// The run's time, and the parts of the ranks' time.
    pub totals: Vec<ComparedRow>,
    pub lines: Vec<ComparedRow>,
    pub functions: Vec<ComparedRow>,
    pub calls: Vec<ComparedRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ComparedJob {
    pub job: JobId,
    pub name: String,
    pub ranks: u32,
    pub elapsed_ns: u64,
}

/// One thing in both profiles. A side is null if its profile does not list that thing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ComparedRow {
    /// The name of a total, a function or an MPI call. For a line, it is the line's function.
    pub name: String,
    pub before: Option<ComparedCost>,
    pub after: Option<ComparedCost>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ComparedCost {
    /// A place such as `solve.c:41`. It may differ between the two jobs.
    pub place: Option<String>,
    /// The text of that line.
    pub source: Option<String>,
    pub total_ns: u64,
    /// The number of calls, for an MPI call.
    pub count: Option<u64>,
}

impl Comparison {
    /// Returns a sentence on which job was faster, and by how much.
    pub fn summary(&self) -> String {
        /// Two runs of one program often differ by this factor.
        const NOISE: f64 = 1.05;

        let Self { before, after, .. } = self;
        let ratio = before.elapsed_ns.max(1) as f64 / after.elapsed_ns.max(1) as f64;
        let verdict = if ratio > NOISE {
            format!("job {} was {ratio:.2} times as fast", after.job)
        } else if ratio < 1.0 / NOISE {
            format!("job {} took {:.2} times as long", after.job, 1.0 / ratio)
        } else {
            "that is about the same".into()
        };
        let mut summary = format!(
            "Job {} ran for {}, and job {} for {}: {verdict}.",
            after.job,
            nanoseconds(after.elapsed_ns),
            before.job,
            nanoseconds(before.elapsed_ns),
        );
        if before.ranks != after.ranks {
            summary += &format!(
                " It had {} instead of {}.",
                count(after.ranks, "rank"),
                before.ranks
            );
        }
        summary
    }

    /// Returns the tables that have rows, each with its title.
    pub fn tables(&self) -> Vec<(&'static str, &[ComparedRow])> {
        let mut tables = vec![
            ("Totals", &self.totals[..]),
            ("Lines", &self.lines[..]),
            ("Functions", &self.functions[..]),
            ("MPI calls", &self.calls[..]),
        ];
        tables.retain(|(_, rows)| !rows.is_empty());
        tables
    }
}

impl ComparedRow {
    /// Returns by how much the time has grown. A side that is not listed counts as no time.
    pub fn change_ns(&self) -> i128 {
        let time = |side: &Option<ComparedCost>| side.as_ref().map_or(0, |cost| cost.total_ns);
        i128::from(time(&self.after)) - i128::from(time(&self.before))
    }

    /// Returns the change as `+1.20 s` or `-340 ms`.
    pub fn change(&self) -> String {
        let size = nanoseconds(self.change_ns().unsigned_abs() as u64);
        match self.change_ns() {
            ..0 => format!("-{size}"),
            0 => "none".into(),
            1.. => format!("+{size}"),
        }
    }

    /// Returns words such as `solve.c:44, was solve.c:41`.
    pub fn place(&self) -> String {
        let place = |side: &Option<ComparedCost>| side.as_ref()?.place.clone();
        match (place(&self.before), place(&self.after)) {
            (Some(before), Some(after)) if before != after => format!("{after}, was {before}"),
            (Some(before), None) => format!("was {before}"),
            (_, after) => after.unwrap_or_default(),
        }
    }

    pub fn source(&self) -> Option<&str> {
        self.after
            .as_ref()
            .or(self.before.as_ref())?
            .source
            .as_deref()
    }
}

impl std::fmt::Display for ComparedCost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&nanoseconds(self.total_ns))?;
        match self.count {
            Some(calls) => write!(f, " in {}", count(calls, "call")),
            None => Ok(()),
        }
    }
}
