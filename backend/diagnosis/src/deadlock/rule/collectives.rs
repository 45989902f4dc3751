//! Works out which members a collective still waits for.

use super::{CollectiveId, Rule, Status};
use crate::mistakes::blocking_disagreement_at;
use crate::record::MAX_COMMUNICATORS;
use crate::world::Rank;

impl Rule<'_, '_> {
    pub(super) fn cached_collective_status(&mut self, id: CollectiveId) -> Status {
        if let Some(status) = self.collectives.get(&id) {
            return status.clone();
        }
        let status = self.collective_status(id);
        self.collectives.insert(id, status.clone());
        status
    }

    fn collective_status(&mut self, id: CollectiveId) -> Status {
        let Some(members) = self.world.members(id.communicator) else {
            return Status::Open;
        };

        let mut absent = Vec::new();
        let mut present = Vec::new();
        let mut is_any_live = false;
        for member in members {
            self.steps += 1;
            let Some(&rank) = self.still.get(&member) else {
                is_any_live = true;
                continue;
            };
            match rank.collective_log(id.communicator) {
                Some(log) if log.count >= id.ordinal => present.push(rank),
                Some(_) => absent.push(member),
                None if id.ordinal == 0 && has_all_logs(rank) => absent.push(member),
                None => is_any_live = true,
            }
        }

        // Members that are in it with other arguments, or in another collective, will not do their
        // part either.
        if absent.is_empty() && !is_any_live {
            self.steps += present.iter().map(|&rank| pair_count(rank)).sum::<u64>();
            if let Some(disagreement) =
                blocking_disagreement_at(&present, id.communicator, id.ordinal)
            {
                absent.extend(disagreement.ranks());
                absent.sort_unstable();
                self.disputed_bytes.insert(id, disagreement.max_bytes);
            }
        }

        match (absent.is_empty(), is_any_live) {
            (true, true) => Status::Open,
            (true, false) => Status::Matched,
            (false, true) => Status::PartlyStuck(absent),
            (false, false) => Status::Stuck(absent),
        }
    }
}

fn pair_count(rank: Rank) -> u64 {
    let records = rank.snapshot.records.as_ref();
    records.map_or(0, |records| records.pairs.len() as u64)
}

/// Whether the rank still has the log of every communicator that it has begun to make.
fn has_all_logs(rank: Rank) -> bool {
    let records = rank.snapshot.records.as_ref();
    records.is_some_and(|records| records.collectives.len() < MAX_COMMUNICATORS)
}
