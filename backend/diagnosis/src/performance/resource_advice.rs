//! Remarks on a job that has much more than it uses, or barely enough.

use std::time::Duration;

use skep_model::words::{count, mebibytes};
use skep_model::{Job, NodeAssignment};

/// A shorter job gets no advice, since it spends most of its time on starting.
const MIN_ELAPSED: Duration = Duration::from_secs(10);

/// `busy_cores` is the mean number of busy cores so far. `peak_mb` gives the most memory that the
/// job has been seen to hold on one node.
pub fn resource_advice(
    job: &Job,
    elapsed: Duration,
    busy_cores: f64,
    peak_mb: impl Fn(&NodeAssignment) -> u64,
) -> Vec<String> {
    if elapsed < MIN_ELAPSED {
        return Vec::new();
    }
    let remarks = [core_advice(job, busy_cores), memory_advice(job, peak_mb)];
    remarks.into_iter().flatten().collect()
}

fn core_advice(job: &Job, busy_cores: f64) -> Option<String> {
    let cores = job.cores();
    let used_fraction = busy_cores / f64::from(cores);
    let is_wasteful = cores > 1 && used_fraction < 0.5;
    if !is_wasteful {
        return None;
    }

    let advice = if (0.8..1.2).contains(&busy_cores) {
        "Only one seems to have had work."
    } else {
        "With fewer it might start sooner, and run as fast."
    };
    Some(format!(
        "It used {:.0}% of its {}. {advice}",
        used_fraction * 100.0,
        count(cores, "core")
    ))
}

fn memory_advice(job: &Job, peak_mb: impl Fn(&NodeAssignment) -> u64) -> Option<String> {
    let asked_mb = job.plan.memory_mb?;
    let used_mb: u64 = job.placement.iter().map(&peak_mb).sum();
    if asked_mb >= 1024 && (1..asked_mb / 4).contains(&used_mb) {
        return Some(format!(
            "It used at most {} of the {} of memory that it asked for.",
            mebibytes(used_mb),
            mebibytes(asked_mb)
        ));
    }

    let nearly_full = job
        .placement
        .iter()
        .find(|part| peak_mb(part) > part.resources.memory_mb / 10 * 9)?;
    Some(format!(
        "It came within a tenth of its memory limit on {}. Ask for more, to be safe.",
        nearly_full.node
    ))
}
