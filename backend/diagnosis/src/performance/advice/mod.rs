//! Says why a launch was slow.
//!
//! A [`Ledger`] holds the time that each rank spent at each MPI call. The causes are tried in a fixed
//! order, from the most specific to the most general. Each claims the time that it explains, so no
//! time counts twice. Time that none explains, such as that of large transfers, gets no advice.

mod calls;
mod files;
mod ledger;
mod loss;
mod overheads;
mod steps;
#[cfg(test)]
mod tests;
mod threads;
mod uneven;
mod waits;

use std::collections::BTreeMap;
use std::time::Duration;

use skep_model::{Advice, Efficiency, NodeName, RankTime, SlowCause, Task, Unjudged, Work};

use crate::deadlock::monitor::STILL_MS;
use crate::stall::stall_duration;
use crate::world::World;
use ledger::Ledger;
use loss::Loss;

const MAX_ADVICE: usize = 3;
/// A cause is named if it cost at least this part of all ranks' time.
const MIN_SHARE: f64 = 0.1;
/// Ranks leave `MPI_Init` some milliseconds apart, and their first messages open connections.
const MIN_ELAPSED_NS: u64 = 200_000_000;
const MIN_LOSS_NS: f64 = 50e6;
/// A run that never reached `MPI_Finalize` is judged if it got this far, as at its time limit.
const MIN_UNFINISHED_NS: u64 = 10_000_000_000;
/// The ranks of a run that has deadlocked have been still for at least this long.
const MAX_STALL: Duration = Duration::from_millis(STILL_MS);
const MAX_STARVED_SHARE: f64 = 0.2;

/// The causes, in the order in which they may claim time.
const CAUSES: [for<'a> fn(&Ledger<'a>) -> Option<Loss<'a>>; 10] = [
    files::file_io,
    waits::chain,
    uneven::serial_part,
    uneven::imbalance,
    overheads::loop_of_sends,
    waits::late_senders,
    overheads::tiny_messages,
    steps::needless_barriers,
    steps::uneven_steps,
    threads::idle_threads,
];

/// How a job was run, as far as that decides what its times mean.
#[derive(Debug, Clone, Default)]
pub struct RunConditions {
    is_strict: bool,
    /// The job has waited for its owner to type.
    pub has_awaited_input: bool,
    /// The threads that each rank has booked.
    threads: u32,
    cores_by_node: BTreeMap<NodeName, u32>,
    /// The job has booked fewer cores than it has asked for threads.
    is_overbooked: bool,
}

impl RunConditions {
    pub fn of(task: &Task) -> Self {
        let Work::Run { threads, hosts, .. } = &task.work else {
            return Self::default();
        };
        Self {
            is_strict: task.is_strict,
            has_awaited_input: false,
            threads: *threads,
            cores_by_node: hosts
                .iter()
                .map(|host| (host.node.clone(), host.cores))
                .collect(),
            is_overbooked: hosts
                .iter()
                .any(|host| host.ranks.saturating_mul(*threads) > host.cores),
        }
    }

    /// Returns the threads that each rank of the launch had cores for, which is 0 if some ranks had
    /// to share a core. A script may start more ranks than its job has asked for.
    fn threads_in(&self, world: &World) -> u32 {
        let mut ranks_by_node: BTreeMap<&NodeName, u32> = BTreeMap::new();
        for rank in world.ranks.values() {
            *ranks_by_node.entry(rank.node).or_default() += 1;
        }
        let cores_per_rank = ranks_by_node
            .into_iter()
            .filter_map(|(node, ranks)| Some(self.cores_by_node.get(node)? / ranks));
        cores_per_rank.fold(self.threads, u32::min)
    }
}

/// Returns `None` for a single rank, which has no other to be compared with.
pub(super) fn efficiency(ranks: &[RankTime], elapsed_ns: u64) -> Option<Efficiency> {
    let most_ns = ranks.iter().map(|rank| rank.compute_ns).max()? as f64;
    if ranks.len() < 2 || most_ns == 0.0 {
        return None;
    }
    let total_ns: f64 = ranks.iter().map(|rank| rank.compute_ns as f64).sum();
    let load_balance = total_ns / ranks.len() as f64 / most_ns;
    let communication = most_ns / elapsed_ns as f64;
    Some(Efficiency {
        parallel: load_balance * communication,
        load_balance,
        communication,
    })
}

/// Returns the costliest causes, or else the reason why the launch's times would mislead.
/// The last rank left `MPI_Init` `skew_ns` after the first.
pub(super) fn advise(
    world: &World,
    conditions: &RunConditions,
    skew_ns: u64,
) -> Result<Vec<Advice>, Unjudged> {
    if let Some(reason) = reason_not_to_judge(world, conditions) {
        return Err(reason);
    }

    let mut ledger = Ledger::of(world, conditions.threads_in(world));
    // A rank that begins late, or waits for a processor, can make all others wait for as long.
    let chance_share = starved_share(world) + skew_ns as f64 / ledger.elapsed_ns;
    let least_share = (MIN_SHARE + chance_share).max(MIN_LOSS_NS / ledger.elapsed_ns);
    let mut advice = Vec::new();
    for cause in CAUSES {
        let Some(loss) = cause(&ledger) else {
            continue;
        };
        if loss.share(&ledger) >= least_share {
            advice.push(loss.to_advice(&ledger));
        }
        ledger.settle(&loss);
    }

    advice.sort_by(|one, other| other.share.total_cmp(&one.share));
    let mut named: Vec<SlowCause> = Vec::new();
    advice.retain(|item| {
        let is_new = !named.contains(&item.cause);
        named.push(item.cause);
        is_new
    });
    advice.truncate(MAX_ADVICE);
    Ok(advice)
}

fn reason_not_to_judge(world: &World, conditions: &RunConditions) -> Option<Unjudged> {
    let elapsed_ns = world.elapsed_ns();
    let has_hung = || stall_duration(world).is_some_and(|stall| stall >= MAX_STALL);
    if conditions.is_strict {
        Some(Unjudged::Strict)
    } else if conditions.is_overbooked || conditions.threads_in(world) == 0 {
        Some(Unjudged::Oversubscribed)
    } else if !world.has_finalized() && (elapsed_ns < MIN_UNFINISHED_NS || has_hung()) {
        Some(Unjudged::Unfinished)
    } else if elapsed_ns < MIN_ELAPSED_NS {
        Some(Unjudged::TooShort)
    } else if conditions.has_awaited_input {
        Some(Unjudged::Interactive)
    } else if starved_share(world) > MAX_STARVED_SHARE {
        Some(Unjudged::Starved)
    } else {
        None
    }
}

/// Returns the longest that any rank waited for a processor, as a part of the whole run.
pub(super) fn starved_share(world: &World) -> f64 {
    let waits = world
        .ranks
        .values()
        .map(|rank| f64::from(rank.snapshot.starved_share) * rank.snapshot.elapsed_ns as f64);
    waits.fold(0.0, f64::max) / world.elapsed_ns().max(1) as f64
}
