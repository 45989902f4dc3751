//! Decides whether a job could ever run on the registered nodes, up or not, and in what shape.

mod cards;
mod layout;
mod rules;

use std::collections::BTreeMap;

use skep_model::words::{OVERSUBSCRIBED, count};
use skep_model::{NodeRequirements, Plan, Shape, Timestamp};

use crate::placement::{Vacancy, allocated_cores, place, place_within};
use crate::{Claim, ClusterView, Request};

/// Why a job can never run on this cluster.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NeverFits {
    /// No node at all has an MPI for the job, which is how every cluster begins.
    #[error("No node with {0} has joined the cluster yet.")]
    NoNodes(String),
    /// The job's queue or its reservation does not take it.
    #[error("{0}")]
    Rule(String),
    /// The job is too large for the nodes that it may use.
    #[error("{0}")]
    Size(String),
}

/// `known` is the shape that the job already has, which it keeps if the nodes can still hold it.
pub fn choose_shape(
    cluster: &ClusterView,
    claim: &Claim,
    request: &Request,
    known: Option<&Shape>,
    now: Timestamp,
) -> Result<Shape, NeverFits> {
    let needs = &claim.needs;
    let queue = &needs.queue;
    rules::check_queue(cluster, claim, request).map_err(NeverFits::Rule)?;
    rules::check_own_reservation(cluster, claim, now).map_err(NeverFits::Rule)?;
    if cluster.is_slurms(queue) {
        rules::check_slurm_needs(needs).map_err(NeverFits::Rule)?;
        // Slurm may be asked for more cards than a request can count.
        let per_node = needs.gpus.as_ref().map_or(0, |gpus| gpus.count);
        cards::check_queue_limit(
            cluster,
            needs,
            per_node.saturating_mul(request.nodes.unwrap_or(1)),
        )?;
        return Ok(Shape::Packed);
    }

    let idle_nodes = idle_vacancies(cluster, needs);
    if idle_nodes.is_empty() {
        return Err(rules::why_no_node(cluster, needs));
    }

    let mut shape = match known {
        Some(known) if place(request, known, idle_nodes.clone()).is_some() => known.clone(),
        _ => layout::best_shape(cluster, needs, request, &idle_nodes)?,
    };
    // The shape suits the nodes' cores, so only memory that the job names can stand in the way.
    let Some(allocations) = place(request, &shape, idle_nodes.clone()) else {
        return Err(too_much_memory(request, &shape, &idle_nodes));
    };

    if request.gpus > 0 && shape == Shape::Packed {
        shape = cards::on_fewest_nodes(request, &idle_nodes).expect("it was just placed");
    }
    cards::check_queue_limit(cluster, needs, request.total_gpus(&shape))?;

    let max_cores = cluster.max_job_cores(queue);
    if request.exclusive && place_within(request, &shape, idle_nodes, max_cores).is_none() {
        let cores = allocated_cores(&allocations);
        return Err(NeverFits::Rule(format!(
            "Whole nodes for this job have {cores} cores, \
             which is more than queue \"{queue}\" gives a job ({max_cores})."
        )));
    }

    rules::check_calendar(cluster, claim, request, &shape, now).map_err(NeverFits::Rule)?;
    Ok(shape)
}

/// Returns the nodes that could ever take the job, as if nothing ran on them.
fn idle_vacancies(cluster: &ClusterView, needs: &NodeRequirements) -> Vec<Vacancy> {
    let vacancy = |index: usize| {
        let node = &cluster.nodes[index];
        Vacancy {
            node: index,
            free: node.resources,
            total: node.resources,
            sharing: node.sharing_for(needs.homes),
        }
    };
    cluster.nodes_for(needs).map(vacancy).collect()
}

fn too_much_memory(request: &Request, shape: &Shape, idle_nodes: &[Vacancy]) -> NeverFits {
    if let Some(node_mb) = request.node_memory_mb {
        return NeverFits::Size(format!(
            "{node_mb} MiB of memory on each node is more than the nodes for this job can ever \
             give. Ask for less."
        ));
    }

    // A bisection finds the most memory that would fit.
    let asked_mb = request.memory_mb.unwrap_or(0);
    let mut fitting_mb: u64 = 0;
    let mut too_much_mb = asked_mb;
    while too_much_mb - fitting_mb > 1 {
        let middle_mb = fitting_mb.midpoint(too_much_mb);
        let smaller = Request {
            memory_mb: Some(middle_mb),
            ..*request
        };
        if place(&smaller, shape, idle_nodes.to_vec()).is_some() {
            fitting_mb = middle_mb;
        } else {
            too_much_mb = middle_mb;
        }
    }
    NeverFits::Size(format!(
        "{asked_mb} MiB of memory is more than the nodes for this job can ever give \
         ({fitting_mb} MiB). Ask for less."
    ))
}

/// A job runs on one kind of processor. This returns the kind that has the most cores for it.
pub fn choose_arch(cluster: &ClusterView, needs: &NodeRequirements) -> Option<String> {
    let mut cores_by_arch: BTreeMap<&String, u64> = BTreeMap::new();
    for index in cluster.nodes_for(needs) {
        let node = &cluster.nodes[index];
        *cores_by_arch.entry(&node.arch).or_default() += u64::from(node.resources.cores);
    }
    let (arch, _) = cores_by_arch.into_iter().max_by_key(|(_, cores)| *cores)?;
    Some(arch.clone())
}

/// Returns the warning for a job whose threads outnumber its cores.
pub fn oversubscription_note(plan: &Plan, shape: &Shape) -> Option<String> {
    let Shape::Shares(shares) = shape else {
        return None;
    };
    let cores: u64 = shares.iter().map(|share| u64::from(share.cores)).sum();
    let threads = u64::from(plan.ranks) * u64::from(plan.threads);
    if threads <= cores {
        return None;
    }

    let ranks = describe_ranks(&Request::from(plan));
    let cores = count(cores, "core");
    Some(if plan.sizes().is_empty() {
        format!("{OVERSUBSCRIBED}, with {ranks} on {cores}, so its timings mean little.")
    } else {
        format!(
            "{OVERSUBSCRIBED} at its largest size, with {ranks} on {cores}. The results mark the \
             sizes that are, and leave them out of the serial fraction."
        )
    })
}

/// Returns words such as `4 ranks`, or `4 ranks of 2 threads`.
fn describe_ranks(request: &Request) -> String {
    let ranks = count(request.ranks, "rank");
    match request.threads {
        1 => ranks,
        threads => format!("{ranks} of {threads} threads"),
    }
}
