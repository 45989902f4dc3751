//! Lays out a scaling study.

use skep_model::{Invalid, JobGroup, JobSpec, Plan, ScalingSpec, argument_at_size};
use skep_scheduler::NeverFits;

use crate::Cluster;

const DEFAULT_REPEATS: u32 = 3;
const MAX_REPEATS: u32 = 20;
const MAX_SIZES: usize = 32;

/// Makes `plan` that of the study's largest run, with a job group of all its runs.
pub(super) fn lay_out(
    plan: &mut Plan,
    spec: &JobSpec,
    study: &ScalingSpec,
    cluster: &Cluster,
) -> Result<(), Invalid> {
    if plan.job_group.is_some() {
        return Err(Invalid(
            "A job cannot be both an array and a scaling study.".into(),
        ));
    }

    let mut sizes = match &study.sizes {
        Some(sizes) => sizes.clone(),
        None => doublings(
            spec.ranks
                .unwrap_or_else(|| default_max_ranks(plan, cluster)),
        ),
    };
    sizes.sort_unstable();
    sizes.dedup();
    let repeats = study.repeats.unwrap_or(DEFAULT_REPEATS);
    check(&sizes, repeats)?;

    plan.ranks = sizes[sizes.len() - 1];
    let is_weak = study.weak == Some(true);
    if is_weak {
        for argument in &plan.args {
            argument_at_size(argument, plan.ranks)?;
        }
    }
    plan.job_group = Some(JobGroup::scaling_study(sizes, repeats, is_weak));
    Ok(())
}

/// Returns 1, 2, 4 and so on, and `max` itself.
fn doublings(max: u32) -> Vec<u32> {
    (0..u32::BITS)
        .map(|power| 1 << power)
        .take_while(|&size| size < max)
        .chain([max])
        .collect()
}

/// By default the largest run fills the largest node, or as many such nodes as the job asks for.
fn default_max_ranks(plan: &Plan, cluster: &Cluster) -> u32 {
    let view = &cluster.view;
    let is_allowed = view.allowed_for(&plan.needs);
    let node_cores = view
        .nodes
        .iter()
        .filter(|node| is_allowed(node))
        .map(|node| node.resources.cores)
        .max()
        .unwrap_or(0);
    let cores = node_cores
        .saturating_mul(plan.nodes.unwrap_or(1))
        .min(view.max_job_cores(&plan.needs.queue));
    (cores / plan.threads.max(1)).max(2)
}

fn check(sorted_sizes: &[u32], repeats: u32) -> Result<(), Invalid> {
    let problem = if sorted_sizes.first() == Some(&0) {
        "Each size of a scaling study must be at least 1 rank.".into()
    } else if sorted_sizes.len() < 2 {
        "A scaling study needs two sizes or more. Ask for at least 2 ranks.".into()
    } else if sorted_sizes.len() > MAX_SIZES {
        format!("A scaling study may have at most {MAX_SIZES} sizes.")
    } else if !(1..=MAX_REPEATS).contains(&repeats) {
        format!("A scaling study has 1 to {MAX_REPEATS} repeats.")
    } else {
        return Ok(());
    };
    Err(Invalid(problem))
}

/// Neighbours on a node share its caches and its memory's bandwidth, so a study has whole nodes if
/// it may.
pub(super) fn claim_whole_nodes(plan: &mut Plan, cluster: &Cluster, notes: &mut Vec<String>) {
    plan.exclusive = true;
    let is_allowed = matches!(cluster.shape_of(plan), Ok(_) | Err(NeverFits::NoNodes(_)));
    if !is_allowed {
        plan.exclusive = false;
        notes.push(
            "Its queue does not give it whole nodes. Each run has cores of its own, and other \
             jobs may run beside it."
                .into(),
        );
    }
}
