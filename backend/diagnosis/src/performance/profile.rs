//! Sums up where a launch's time went.

use std::collections::{BTreeMap, BTreeSet};

use skep_model::{CallCost, CallSite, Profile, RankTime, Span, Traffic};

use crate::world::World;

const MAX_CALLS: usize = 500;
const MAX_CELLS_A_SIDE: u32 = 128;
/// The probes keep to less, unless ranks are very many.
const MAX_SPANS: usize = 20_000;

pub(crate) fn profile(world: &World) -> Profile {
    let rank_time = |rank: &crate::world::Rank| RankTime {
        rank: rank.number(),
        node: rank.node.clone(),
        compute_ns: rank.view.elapsed_ns.saturating_sub(rank.view.mpi_ns),
        mpi_ns: rank.view.mpi_ns,
    };
    let ranks: Vec<RankTime> = world.ranks.values().map(rank_time).collect();
    let sum = |of: fn(&RankTime) -> u64| ranks.iter().map(|rank| of(rank) as f64).sum::<f64>();
    let mpi = sum(|rank| rank.mpi_ns);
    let compute = sum(|rank| rank.compute_ns);
    let calls = calls(world);
    let numbers: BTreeMap<&CallSite, u32> = calls.iter().map(|(site, _)| *site).zip(0..).collect();
    let spans = world.ranks.values().flat_map(|rank| {
        rank.view.spans.iter().map(|span| Span {
            rank: rank.number(),
            start_ns: span.start_ns,
            end_ns: span.end_ns.max(span.start_ns),
            mpi_ns: span.mpi_ns,
            count: span.calls,
            call: numbers.get(rank.site(span.site)).copied(),
        })
    });
    let ranks_per_cell = world.size.div_ceil(MAX_CELLS_A_SIDE);
    Profile {
        program: world.program.to_owned(),
        elapsed_ns: world
            .ranks
            .values()
            .map(|rank| rank.view.elapsed_ns)
            .max()
            .unwrap_or(0),
        mpi_share: mpi / (mpi + compute).max(1.0),
        timeline: spans.take(MAX_SPANS).collect(),
        traffic: traffic(world, ranks_per_cell),
        calls: calls.into_iter().map(|(_, cost)| cost).collect(),
        ranks,
        ranks_per_cell,
    }
}

/// The compiler may have made several calls of one line, so they are added up by line.
fn calls<'a>(world: &World<'a>) -> Vec<(&'a CallSite, CallCost)> {
    let mut calls: BTreeMap<&CallSite, CallCost> = BTreeMap::new();
    for rank in world.ranks.values() {
        let mut own_ns: BTreeMap<&CallSite, u64> = BTreeMap::new();
        for cost in &rank.view.costs {
            let site @ CallSite {
                call,
                frame,
                library,
            } = rank.site(cost.site);
            let blank = || CallCost {
                call: call.clone(),
                frame: frame.clone(),
                library: library.clone(),
                ..Default::default()
            };
            let sum = calls.entry(site).or_insert_with(blank);
            sum.ranks += u32::from(!own_ns.contains_key(site));
            let own = own_ns.entry(site).or_default();
            for (total, more) in [
                (&mut sum.count, cost.calls),
                (&mut sum.bytes, cost.bytes),
                (&mut sum.total_ns, cost.ns),
                (own, cost.ns),
            ] {
                *total = total.saturating_add(more);
            }
            sum.most_ns = sum.most_ns.max(own_ns[site]);
        }
    }
    let mut calls: Vec<_> = calls.into_iter().collect();
    calls.sort_by_key(|(_, cost)| std::cmp::Reverse(cost.total_ns));
    calls.truncate(MAX_CALLS);
    calls
}

fn traffic(world: &World, ranks_per_cell: u32) -> Vec<Traffic> {
    let mut cells = BTreeMap::new();
    let cell_of = |rank: u32| rank / ranks_per_cell * ranks_per_cell;
    for rank in world.ranks.values() {
        for link in
            rank.view.links.iter().filter(|link| {
                link.peer < world.size && (link.sent > 0 || link.collective_bytes > 0)
            })
        {
            let from = cell_of(rank.number());
            let to = cell_of(link.peer);
            let cell = cells.entry((from, to)).or_insert(Traffic {
                from,
                to,
                ..Traffic::default()
            });
            cell.messages = cell.messages.saturating_add(link.sent);
            cell.bytes = cell.bytes.saturating_add(link.sent_bytes);
            cell.collective_bytes = cell.collective_bytes.saturating_add(link.collective_bytes);
        }
    }
    cells.into_values().collect()
}

/// In the Trace Event Format, which Perfetto and Chrome open. A launch is a process there, and a rank a thread.
pub fn trace(profiles: &[Profile]) -> serde_json::Value {
    use serde_json::json;
    let microseconds = |ns: u64| ns as f64 / 1000.0;
    let mut events = Vec::new();
    for (pid, profile) in (1..).zip(profiles) {
        events.push(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": profile.program}}));
        // Perfetto takes thread 0 for the kernel's, and wants no id twice.
        let tid = |rank: u32| pid * 100_000 + rank;
        let drawn: BTreeSet<u32> = profile.timeline.iter().map(|span| span.rank).collect();
        for RankTime { rank, node, .. } in profile
            .ranks
            .iter()
            .filter(|rank| drawn.contains(&rank.rank))
        {
            let name = format!("Rank {rank} on {node}");
            events
                .push(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid(*rank), "args": {"name": name}}));
        }
        for span in &profile.timeline {
            let cost = span.call.and_then(|call| profile.calls.get(call as usize));
            let call = cost.map_or("MPI", |cost| &cost.call);
            events.push(json!({
                "ph": "X",
                "cat": "mpi",
                "name": if span.count == 1 { call.to_owned() } else { format!("{call} and others") },
                "pid": pid,
                "tid": tid(span.rank),
                "ts": microseconds(span.start_ns),
                "dur": microseconds(span.end_ns - span.start_ns),
                "args": {"rank": span.rank, "line": cost.and_then(CallCost::place), "calls": span.count, "us_in_mpi": microseconds(span.mpi_ns)},
            }));
        }
    }
    json!({"traceEvents": events, "displayTimeUnit": "ns"})
}
