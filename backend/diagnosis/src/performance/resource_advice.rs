//! Remarks on a job that has much more than it uses, or barely enough.

use std::time::Duration;

use skep_model::words::{count, mebibytes};
use skep_model::{Job, NodeAssignment};

/// A shorter job is mostly its own start.
const LEAST_TIME: Duration = Duration::from_secs(10);

/// `busy_cores` is the mean so far. `peak_mb` gives the most that a part has been seen to hold.
pub fn resource_advice(
    job: &Job,
    elapsed: Duration,
    busy_cores: f64,
    peak_mb: impl Fn(&NodeAssignment) -> u64,
) -> Vec<String> {
    let mut remarks = Vec::new();
    if elapsed < LEAST_TIME {
        return remarks;
    }
    let cores = job.cores();
    let part = busy_cores / f64::from(job.cores());
    if cores > 1 && part < 0.5 {
        let advice = if (0.8..1.2).contains(&busy_cores) {
            "Only one seems to have had work."
        } else {
            "With fewer it might start sooner, and run as fast."
        };
        remarks.push(format!(
            "It used {:.0}% of its {}. {advice}",
            part * 100.0,
            count(cores, "core")
        ));
    }
    let (Some(asked), peak) = (
        job.plan.memory_mb,
        job.placement.iter().map(&peak_mb).sum::<u64>(),
    ) else {
        return remarks;
    };
    if asked >= 1024 && (1..asked / 4).contains(&peak) {
        remarks.push(format!(
            "It used at most {} of the {} of memory that it asked for.",
            mebibytes(peak),
            mebibytes(asked)
        ));
    } else if let Some(full) = job
        .placement
        .iter()
        .find(|part| peak_mb(part) > part.resources.memory_mb / 10 * 9)
    {
        remarks.push(format!(
            "It came within a tenth of its memory limit on {}. Ask for more, to be safe.",
            full.node
        ));
    }
    remarks
}
