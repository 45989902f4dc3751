//! Fixes the number of nodes of a job with cards, and says why no node has its cards.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skep_model::words::{count, join};
use skep_model::{GpuRequest, NodeRequirements, NodeShare, Shape};

use super::NeverFits;
use crate::placement::{Allocation, Vacancy, packed_share, place};
use crate::{ClusterView, Node, Request};

/// Turns a packed job into shares for as few nodes as can hold it. A job books its cards on each of
/// its nodes, so it would hold more than it needs if it were spread over whatever cores are free.
pub(super) fn on_fewest_nodes(request: &Request, idle_nodes: &[Vacancy]) -> Option<Shape> {
    let packed = place(request, &Shape::Packed, idle_nodes.to_vec())?;

    let nodes = packed.len() as u32;
    let even_share = |index| {
        packed_share(
            request,
            request.ranks / nodes + u32::from(index < request.ranks % nodes),
        )
    };
    let even = Shape::Shares((0..nodes).map(even_share).collect());
    if place(request, &even, idle_nodes.to_vec()).is_some() {
        return Some(even);
    }

    let share = |allocation: &Allocation| packed_share(request, allocation.ranks);
    let mut shares: Vec<NodeShare> = packed.iter().map(share).collect();
    shares.sort_by_key(|share| Reverse(share.ranks));
    Some(Shape::Shares(shares))
}

pub(super) fn check_queue_limit(
    cluster: &ClusterView,
    needs: &NodeRequirements,
    gpus: u32,
) -> Result<(), NeverFits> {
    let name = &needs.queue;
    match cluster.queue(name).and_then(|queue| queue.max_job_gpus()) {
        Some(0) if gpus > 0 => Err(NeverFits::Rule(format!(
            "Queue \"{name}\" gives jobs no GPUs."
        ))),
        Some(max) if gpus > max => Err(NeverFits::Rule(format!(
            "{} in all is more than queue \"{name}\" gives a job ({max}). Ask for fewer.",
            count(gpus, "GPU")
        ))),
        _ => Ok(()),
    }
}

/// Says what `nodes` have instead of the cards that a job asks for.
pub(super) fn why_no_cards(
    gpus: &GpuRequest,
    needs: &NodeRequirements,
    nodes: &[&Node],
) -> NeverFits {
    let mut most_by_model: BTreeMap<&str, usize> = BTreeMap::new();
    for node in nodes {
        for card in &node.cards {
            let alike = node
                .cards
                .iter()
                .filter(|other| other.model == card.model)
                .count();
            let most = most_by_model.entry(&card.model).or_default();
            *most = alike.max(*most);
        }
    }

    let place = format!("No node for this job in queue \"{}\"", needs.queue);
    if most_by_model.is_empty() {
        return NeverFits::Size(format!("{place} has GPUs."));
    }
    let offers = most_by_model
        .iter()
        .map(|(model, most)| format!("{model}:{most}"));
    NeverFits::Size(format!(
        "{place} has {}. The most that one node has of each model is {}.",
        gpus.describe(),
        join(offers)
    ))
}
