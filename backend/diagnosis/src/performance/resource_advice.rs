//! Remarks on a job that has much more than it uses, or barely enough.

use std::time::Duration;

use skep_model::words::{count, mebibytes};
use skep_model::{Job, NodeAssignment, Profile, Unjudged};

/// A shorter job gets no advice, since it spends most of its time on starting.
pub(super) const MIN_ELAPSED: Duration = Duration::from_secs(10);

/// What the watch has seen of a job's use of its cores. The default is for a job without MPI.
#[derive(Debug, Clone, Copy, Default)]
pub struct SeenLaunch {
    pub ranks: usize,
    /// The job's profile says why it used its cores badly, or why it could not use them.
    pub is_explained: bool,
}

impl SeenLaunch {
    pub(crate) fn longest_of(profiles: &[Profile]) -> Self {
        let Some(profile) = Profile::longest_of(profiles).map(|index| &profiles[index]) else {
            return Self::default();
        };
        Self {
            ranks: profile.ranks.len(),
            is_explained: !profile.advice.is_empty()
                || matches!(
                    profile.unjudged,
                    Some(Unjudged::Starved | Unjudged::Interactive)
                ),
        }
    }
}

/// `busy_cores` is the mean number of busy cores so far. `peak_mb` gives the most memory that the
/// job has been seen to hold on one node.
pub fn resource_advice(
    job: &Job,
    elapsed: Duration,
    busy_cores: f64,
    launch: SeenLaunch,
    peak_mb: impl Fn(&NodeAssignment) -> u64,
) -> Vec<String> {
    if elapsed < MIN_ELAPSED {
        return Vec::new();
    }
    let remarks = [
        core_advice(job, busy_cores, launch),
        memory_advice(job, peak_mb),
    ];
    remarks.into_iter().flatten().collect()
}

fn core_advice(job: &Job, busy_cores: f64, launch: SeenLaunch) -> Option<String> {
    // A terminal or a notebook is idle by design.
    if launch.is_explained || job.plan.interaction.is_attended() {
        return None;
    }

    // A job that has whole nodes to be undisturbed, as in a scaling study, is not meant to fill them.
    let mut cores = job.cores();
    if job.plan.exclusive {
        cores = cores.min(job.plan.ranks.saturating_mul(job.plan.threads));
    }
    let used_fraction = busy_cores / f64::from(cores);
    let is_wasteful = cores > 1 && used_fraction < 0.5;
    if !is_wasteful {
        return None;
    }

    let advice = if launch.ranks >= cores as usize {
        "Each had a rank, so the ranks slept, or waited for something outside MPI."
    } else if busy_cores < 0.5 {
        "It mostly slept, or waited for something such as a file."
    } else if (0.8..1.2).contains(&busy_cores) {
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
