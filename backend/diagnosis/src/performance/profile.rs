//! Sums up where a launch's time went.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skep_model::{CallCost, CallSite, Profile, RankTime, Span, Traffic};

use super::advice::{RunConditions, advise, efficiency, starved_share};
use super::arrows::arrows;
use super::hot_spots;
use crate::world::World;

/// The traffic matrix has at most this many rows and columns. Beyond that, ranks share a cell.
const MAX_MATRIX_SIZE: u32 = 128;
/// The probes keep fewer spans than this, unless the ranks are very many.
const MAX_SPANS: usize = 20_000;

pub(crate) fn profile(world: &World, conditions: &RunConditions) -> Profile {
    let ranks: Vec<RankTime> = world
        .ranks
        .values()
        .map(|rank| RankTime {
            rank: rank.number(),
            node: rank.node.clone(),
            compute_ns: rank
                .snapshot
                .elapsed_ns
                .saturating_sub(rank.snapshot.mpi_ns),
            mpi_ns: rank.snapshot.mpi_ns,
        })
        .collect();
    let mpi_ns: f64 = ranks.iter().map(|rank| rank.mpi_ns as f64).sum();
    let compute_ns: f64 = ranks.iter().map(|rank| rank.compute_ns as f64).sum();
    let elapsed_ns = world.elapsed_ns();

    let calls = costliest_calls(world);
    let call_indices: BTreeMap<&CallSite, u32> =
        calls.iter().map(|(site, _)| *site).zip(0..).collect();
    let arrows = arrows(world, |rank, site| {
        call_indices.get(rank.site(site)).copied()
    });
    let skew_ns = arrows.rank_starts_ns.iter().copied().max().unwrap_or(0);
    let advice = advise(world, conditions, skew_ns);
    let ranks_per_cell = world.size.div_ceil(MAX_MATRIX_SIZE);
    Profile {
        program: world.program.to_owned(),
        elapsed_ns,
        mpi_share: mpi_ns / (mpi_ns + compute_ns).max(1.0),
        timeline: timeline(world, &call_indices),
        traffic: traffic(world, ranks_per_cell),
        computing: hot_spots::computing(world.ranks.values().copied()),
        startup: world
            .ranks
            .values()
            .filter_map(|rank| rank.snapshot.startup)
            .max_by_key(|startup| startup.before_init_ns),
        calls: calls.into_iter().map(|(_, cost)| cost).collect(),
        efficiency: efficiency(&ranks, elapsed_ns),
        ranks,
        ranks_per_cell,
        rank_starts_ns: arrows.rank_starts_ns,
        messages: arrows.messages,
        unjudged: advice.as_ref().err().copied(),
        advice: advice.unwrap_or_default(),
        starved_share: starved_share(world),
        lost_at: world
            .ranks
            .values()
            .find_map(|rank| rank.snapshot.lost_at.clone()),
    }
}

/// The compiler may have made several calls of one line, so the costs are added up by line.
fn costliest_calls<'a>(world: &World<'a>) -> Vec<(&'a CallSite, CallCost)> {
    let mut totals: BTreeMap<&CallSite, CallCost> = BTreeMap::new();
    for rank in world.ranks.values() {
        let mut rank_ns_by_site: BTreeMap<&CallSite, u64> = BTreeMap::new();
        for cost in &rank.snapshot.costs {
            let site = rank.site(cost.site);
            let total = totals.entry(site).or_insert_with(|| CallCost {
                call: site.call.clone(),
                frame: site.frame.clone(),
                library: site.library.clone(),
                ..Default::default()
            });
            total.count = total.count.saturating_add(cost.calls);
            total.bytes = total.bytes.saturating_add(cost.bytes);
            total.total_ns = total.total_ns.saturating_add(cost.ns);

            if !rank_ns_by_site.contains_key(site) {
                total.ranks += 1;
            }
            let rank_ns = rank_ns_by_site.entry(site).or_default();
            *rank_ns = rank_ns.saturating_add(cost.ns);
            total.most_ns = total.most_ns.max(*rank_ns);
        }
    }

    let mut calls: Vec<_> = totals.into_iter().collect();
    calls.sort_by_key(|(_, cost)| Reverse(cost.total_ns));
    calls.truncate(Profile::MAX_CALLS);
    calls
}

/// A span refers to its call by the index in the profile's `calls`.
fn timeline(world: &World, indices: &BTreeMap<&CallSite, u32>) -> Vec<Span> {
    let spans = world.ranks.values().flat_map(|rank| {
        rank.snapshot.spans.iter().map(|span| Span {
            rank: rank.number(),
            start_ns: span.start_ns,
            end_ns: span.end_ns.max(span.start_ns),
            mpi_ns: span.mpi_ns,
            count: span.calls,
            call: indices.get(rank.site(span.site)).copied(),
        })
    });
    spans.take(MAX_SPANS).collect()
}

fn traffic(world: &World, ranks_per_cell: u32) -> Vec<Traffic> {
    let first_rank_of_cell = |rank: u32| rank / ranks_per_cell * ranks_per_cell;

    let mut cells = BTreeMap::new();
    for rank in world.ranks.values() {
        for totals in &rank.snapshot.links {
            let has_sent = totals.sent > 0 || totals.collective_bytes > 0;
            if !has_sent || totals.peer >= world.size {
                continue;
            }

            let from = first_rank_of_cell(rank.number());
            let to = first_rank_of_cell(totals.peer);
            let cell = cells.entry((from, to)).or_insert(Traffic {
                from,
                to,
                ..Traffic::default()
            });
            cell.messages = cell.messages.saturating_add(totals.sent);
            cell.bytes = cell.bytes.saturating_add(totals.sent_bytes);
            cell.collective_bytes = cell
                .collective_bytes
                .saturating_add(totals.collective_bytes);
        }
    }
    cells.into_values().collect()
}
