//! Divides a job's ranks into shares, by the cores of the nodes that it may use.

use std::cmp::Reverse;

use skep_model::words::count;
use skep_model::{FolderSharing, NodeRequirements, NodeShare, Shape};

use super::{NeverFits, describe_ranks};
use crate::placement::{Vacancy, ways_of_sharing};
use crate::{ClusterView, MAX_OVERSUBSCRIPTION, Request};

/// Why some nodes cannot hold a job's ranks.
enum TooLarge {
    Nodes { asked: u32 },
    Ranks { max: u64 },
}

/// Returns the best shape on nodes that can share the job's folder, or on a single node.
pub(super) fn best_shape(
    cluster: &ClusterView,
    needs: &NodeRequirements,
    request: &Request,
    nodes: &[Vacancy],
) -> Result<Shape, NeverFits> {
    let on_all_nodes = shape_on(request, nodes)
        .map_err(|excess| refusal(excess, cluster, needs, request, nodes.len()))?;
    let sharings = || nodes.iter().map(|node| node.sharing);
    if FolderSharing::common(sharings()).is_possible() {
        return Ok(on_all_nodes);
    }

    let largest_node = nodes.iter().copied().max_by_key(|node| node.total.cores);
    let mut pools = vec![Vec::from_iter(largest_node)];
    for way in ways_of_sharing(sharings()) {
        let sharing = nodes.iter().copied().filter(|node| node.sharing.has(way));
        pools.push(sharing.collect());
    }

    let shapes = pools.iter().filter_map(|pool| shape_on(request, pool).ok());
    shapes
        .max_by_key(|shape| request.cores(shape))
        .ok_or_else(|| {
            NeverFits::Size(
            "This job needs several nodes, and too few of the cluster's can share a job's folder. \
             Ask for one node, or tell the admin: the Nodes page says what to change."
                .into(),
        )
        })
}

fn refusal(
    excess: TooLarge,
    cluster: &ClusterView,
    needs: &NodeRequirements,
    request: &Request,
    suitable_nodes: usize,
) -> NeverFits {
    let queue_nodes = cluster.queue(&needs.queue).map_or(0, |queue| {
        cluster
            .nodes
            .iter()
            .filter(|node| node.is_among(&queue.nodes))
            .count()
    });
    let if_some_are_unsuitable = |words| {
        if suitable_nodes < queue_nodes {
            words
        } else {
            ""
        }
    };
    let queue = format!("queue \"{}\"", needs.queue);

    NeverFits::Size(match excess {
        TooLarge::Nodes { asked } => {
            let suitable = if_some_are_unsuitable(" that suit this job");
            let cards = needs
                .gpus
                .as_ref()
                .map(|gpus| format!(" with {} each", gpus.describe()))
                .unwrap_or_default();
            format!(
                "{asked} nodes{cards} is more than {queue} has{suitable} ({suitable_nodes}). Ask for fewer."
            )
        }
        TooLarge::Ranks { max } => {
            let ranks = describe_ranks(request);
            let scope = request.nodes.map_or(queue, |nodes| count(nodes, "node"));
            let suitable = if_some_are_unsuitable(" on the nodes that suit this job");
            format!(
                "{ranks} is more than {scope} can ever give{suitable} \
                 ({max}, at {MAX_OVERSUBSCRIPTION} to a core). Ask for fewer."
            )
        }
    })
}

fn shape_on(request: &Request, nodes: &[Vacancy]) -> Result<Shape, TooLarge> {
    let mut node_cores: Vec<u32> = nodes.iter().map(|node| node.total.cores).collect();
    node_cores.sort_unstable_by_key(|&cores| Reverse(cores));

    if let Some(asked) = request.nodes {
        let largest_nodes = node_cores
            .get(..asked as usize)
            .ok_or(TooLarge::Nodes { asked })?;
        return spread_evenly(request, largest_nodes);
    }

    let max_packed_ranks = sum(node_cores.iter().map(|cores| cores / request.threads));
    if u64::from(request.ranks) <= max_packed_ranks {
        Ok(Shape::Packed)
    } else {
        oversubscribe(request, &node_cores)
    }
}

/// Deals the ranks out to the nodes in turn. `node_cores` must be in falling order.
fn spread_evenly(request: &Request, node_cores: &[u32]) -> Result<Shape, TooLarge> {
    let node_count = node_cores.len() as u32;

    // The node at `index` gets a rank at the totals index + 1, index + 1 + node_count, and so on.
    let limits = (0..).zip(node_cores).map(|(index, &cores)| {
        u64::from(max_ranks_on(request, cores)) * u64::from(node_count) + index
    });
    let max = limits.min().unwrap_or(0);
    if u64::from(request.ranks) > max {
        return Err(TooLarge::Ranks { max });
    }

    let shares = (0..).zip(node_cores).map(|(index, &cores)| {
        let gets_extra_rank = index < request.ranks % node_count;
        let ranks = request.ranks / node_count + u32::from(gets_extra_rank);
        share(request, ranks, cores)
    });
    Ok(Shape::Shares(shares.collect()))
}

/// Spreads the ranks over all nodes in proportion to their cores. Each rank that is then left over
/// goes to the node that it leaves least crowded.
fn oversubscribe(request: &Request, node_cores: &[u32]) -> Result<Shape, TooLarge> {
    let max = sum(node_cores.iter().map(|&cores| max_ranks_on(request, cores)));
    if u64::from(request.ranks) > max {
        return Err(TooLarge::Ranks { max });
    }

    let total_cores = sum(node_cores.iter().copied());
    let mut node_ranks: Vec<u32> = node_cores
        .iter()
        .map(|&cores| {
            let proportional = u64::from(request.ranks) * u64::from(cores) / total_cores;
            (proportional as u32).min(max_ranks_on(request, cores))
        })
        .collect();

    for _ in sum(node_ranks.iter().copied())..request.ranks.into() {
        let crowding = |node: usize| f64::from(node_ranks[node] + 1) / f64::from(node_cores[node]);
        let least_crowded = (0..node_cores.len())
            .min_by(|&one, &other| crowding(one).total_cmp(&crowding(other)))
            .expect("a job with no nodes was refused above");
        node_ranks[least_crowded] += 1;
    }

    let shares = node_ranks
        .into_iter()
        .zip(node_cores)
        .filter(|(ranks, _)| *ranks > 0)
        .map(|(ranks, &cores)| share(request, ranks, cores));
    Ok(Shape::Shares(shares.collect()))
}

fn max_ranks_on(request: &Request, node_cores: u32) -> u32 {
    node_cores * MAX_OVERSUBSCRIPTION / request.threads
}

fn share(request: &Request, ranks: u32, node_cores: u32) -> NodeShare {
    NodeShare {
        ranks,
        cores: node_cores.min(ranks.saturating_mul(request.threads)),
    }
}

fn sum(numbers: impl Iterator<Item = u32>) -> u64 {
    numbers.map(u64::from).sum()
}
