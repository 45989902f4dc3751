//! Works out whether a one-sided call can return, and counts the steps that that takes.

use skep_model::Operation;

use super::{Rule, Status};
use crate::deadlock::windows::{fence_obstacle, obstacle};
use crate::world::{Rank, World};

/// This many comparisons of rows take about as long as one of the rule's other steps.
const COMPARISONS_PER_STEP: u64 = 16;

/// Returns the most steps that one call can take to judge. That searches the operations of every
/// member, and compares each of its rows with all of the caller's.
pub(super) fn steps_per_call(world: &World) -> u64 {
    let mut operations = 0;
    let mut most_rows = 0;
    for Rank { snapshot, .. } in world.ranks.values() {
        operations += snapshot.operations.len() as u64;
        if let Some(one_sided) = &snapshot.one_sided {
            let peers = one_sided.peers.as_ref().map_or(0, Vec::len);
            most_rows = most_rows.max(peers.max(one_sided.windows.len()) as u64);
        }
    }
    let members = u64::from(world.size);
    members + (operations + members * most_rows * most_rows) / COMPARISONS_PER_STEP
}

impl<'a> Rule<'_, 'a> {
    /// Looks at a collective that all members have reached, in case it is a fence.
    pub(super) fn fence_status(&mut self, rank: Rank<'a>, operation: &Operation) -> Status {
        if rank.snapshot.one_sided.is_some() {
            self.steps += u64::from(self.world.size);
        }
        let still = |number| self.still.get(&number).copied();
        fence_obstacle(self.world, rank, operation.communicator, still)
            .map_or(Status::Matched, |obstacle| Status::Stuck(obstacle.peers))
    }

    pub(super) fn window_status(&mut self, rank: Rank<'a>) -> Status {
        self.steps += self.steps_per_window_call;
        let still = |number| self.still.get(&number).copied();
        let Some(obstacle) = obstacle(self.world, rank, still) else {
            return Status::Open;
        };
        if self.has_spun_enough(rank, &[], obstacle.bytes) {
            Status::Stuck(obstacle.peers)
        } else {
            Status::Open
        }
    }
}
