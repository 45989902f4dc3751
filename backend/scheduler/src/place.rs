//! Lays one job over what the nodes have free.

use std::cmp::Reverse;

use skep_model::{Part, Shape, Share};

use crate::{Node, Request};

/// What one node has left.
#[derive(Clone)]
pub(crate) struct Free<'a> {
    pub node: &'a Node,
    pub cores: u32,
    pub memory_mb: u64,
}

pub(crate) fn idle(nodes: &[Node]) -> Vec<Free<'_>> {
    nodes.iter().map(|node| Free { node, cores: node.cores, memory_mb: node.memory_mb }).collect()
}

pub(crate) fn book(free: &mut [Free], parts: &[Part]) {
    for part in parts {
        if let Some(left) = free.iter_mut().find(|left| left.node.name == part.node) {
            // A worker may come back smaller than what its running jobs booked.
            left.cores = left.cores.saturating_sub(part.cores);
            left.memory_mb = left.memory_mb.saturating_sub(part.memory_mb);
        }
    }
}

pub(crate) fn place(request: &Request, shape: &Shape, free: &[Free]) -> Option<Vec<Part>> {
    let suitable = free.iter().filter(|left| left.cores > 0 && left.node.suits(request)).collect();
    match shape {
        Shape::Packed => pack(request, suitable),
        Shape::Shares(shares) => spread(request, shares, suitable),
    }
}

/// The part that `left` could give, if it has room.
fn offer(request: &Request, share: Share, left: &Free) -> Option<Part> {
    let memory_mb = match request.memory_mb {
        Some(total) => total.saturating_mul(share.ranks.into()).div_ceil(request.ranks.into()),
        None => left.node.memory_mb * u64::from(share.cores) / u64::from(left.node.cores.max(1)),
    };
    (share.cores <= left.cores && memory_mb <= left.memory_mb).then(|| Part {
        node: left.node.name.clone(),
        ranks: share.ranks,
        cores: share.cores,
        memory_mb,
    })
}

/// Takes the node that `share` fits most tightly, which keeps larger gaps for larger jobs.
fn take_tightest(request: &Request, share: Share, unused: &mut Vec<&Free>) -> Option<Part> {
    let offers = unused.iter().enumerate().filter_map(|(at, left)| Some((at, offer(request, share, left)?)));
    let (at, part) = offers.min_by_key(|&(at, _)| unused[at].cores)?;
    unused.remove(at);
    Some(part)
}

fn spread(request: &Request, shares: &[Share], mut unused: Vec<&Free>) -> Option<Vec<Part>> {
    shares.iter().map(|&share| take_tightest(request, share, &mut unused)).collect()
}

/// Fills the roomiest nodes first, so that the job spans as few as it can.
fn pack(request: &Request, mut unused: Vec<&Free>) -> Option<Vec<Part>> {
    let share = |ranks: u32| Share { ranks, cores: ranks.saturating_mul(request.threads) };
    let largest_offer =
        |left: &Free| (1..=left.cores / request.threads).rev().find_map(|ranks| offer(request, share(ranks), left));
    unused.retain(|left| left.cores >= request.threads);
    let mut parts = Vec::new();
    let mut ranks_left = request.ranks;
    loop {
        if let Some(last) = take_tightest(request, share(ranks_left), &mut unused) {
            parts.push(last);
            return Some(parts);
        }
        let offers = unused.iter().enumerate().filter_map(|(at, left)| Some((at, largest_offer(left)?)));
        let (at, part) = offers.min_by_key(|(_, part)| Reverse(part.ranks))?;
        unused.remove(at);
        ranks_left -= part.ranks;
        parts.push(part);
    }
}
