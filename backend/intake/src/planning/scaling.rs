//! Lays out a scaling study.

use skep_model::{Invalid, JobGroup, JobSpec, Plan, ScalingSpec, Timestamp};
use skep_scheduler::{Claim, NeverFits, choose_shape};

use crate::Cluster;

const DEFAULT_REPEATS: u32 = 3;
const MAX_REPEATS: u32 = 20;
const MAX_SIZES: usize = 32;

/// 1, 2, 4 and so on, and `most` itself.
fn doublings(most: u32) -> Vec<u32> {
    (0..u32::BITS)
        .map(|power| 1 << power)
        .take_while(|&size| size < most)
        .chain([most])
        .collect()
}

/// Makes `plan` that of the study's largest run, with an array of all its runs.
pub(crate) fn lay_out(
    plan: &mut Plan,
    spec: &JobSpec,
    study: &ScalingSpec,
    cluster: &Cluster,
) -> Result<(), Invalid> {
    let site = &cluster.site;
    let largest_node = || {
        let cores = site
            .nodes
            .iter()
            .filter(|node| site.allowed_for(&plan.needs)(node))
            .map(|node| node.resources.cores)
            .max()
            .unwrap_or(0);
        let cores = cores
            .saturating_mul(plan.nodes.unwrap_or(1))
            .min(site.most_cores(&plan.needs.queue));
        (cores / plan.threads.max(1)).max(2)
    };
    let mut sizes = study
        .sizes
        .clone()
        .unwrap_or_else(|| doublings(spec.ranks.unwrap_or_else(largest_node)));
    sizes.sort_unstable();
    sizes.dedup();
    let repeats = study.repeats.unwrap_or(DEFAULT_REPEATS);
    let fault = match sizes[..] {
        _ if plan.job_group.is_some() => {
            Some("A job cannot be both an array and a scaling study.".into())
        }
        [0, ..] => Some("Each size of a scaling study must be at least 1 rank.".into()),
        [] | [_] => {
            Some("A scaling study needs two sizes or more. Ask for at least 2 ranks.".into())
        }
        _ if sizes.len() > MAX_SIZES => Some(format!(
            "A scaling study may have at most {MAX_SIZES} sizes."
        )),
        _ if !(1..=MAX_REPEATS).contains(&repeats) => {
            Some(format!("A scaling study has 1 to {MAX_REPEATS} repeats."))
        }
        _ => None,
    };
    fault.map_or(Ok(()), |fault| Err(Invalid(fault)))?;
    plan.ranks = sizes[sizes.len() - 1];
    plan.job_group = Some(JobGroup::scaling_study(sizes, repeats));
    Ok(())
}

/// Neighbours on a node share its caches and its memory's bandwidth, so a study has whole nodes if it may.
pub(crate) fn claim_whole_nodes(plan: &mut Plan, cluster: &Cluster) -> Option<String> {
    plan.exclusive = true;
    let settled = choose_shape(
        &cluster.site,
        &Claim::new(&cluster.user, plan),
        &(&*plan).into(),
        None,
        Timestamp::from(&cluster.now),
    );
    plan.exclusive = matches!(settled, Ok(_) | Err(NeverFits::NoNodes(_)));
    (!plan.exclusive).then(|| {
        "Its queue does not give it whole nodes. Each run has cores of its own, and other jobs may run beside it."
            .into()
    })
}
