//! In a collective such as `MPI_Gatherv`, each pair of members must agree on a block of its own.

use std::collections::BTreeMap;

use skep_model::CommunicatorId;
use skep_model::signatures::PairBlock;

use super::{Aspect, Disagreement, Side};
use crate::world::Rank;

/// One member's account of a block.
#[derive(Clone, Copy)]
struct Account<'a> {
    rank: Rank<'a>,
    block: &'a PairBlock,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    ordinal: u64,
    sender: u32,
    receiver: u32,
}

/// A block whose sender and receiver differ.
pub(super) struct PairMismatch<'a> {
    sent: Account<'a>,
    received: Account<'a>,
}

/// Returns the blocks of a communicator on which their two ends differ, the earliest first.
pub(super) fn pair_mismatches<'a>(
    members: impl Iterator<Item = Rank<'a>>,
    communicator: CommunicatorId,
) -> Vec<PairMismatch<'a>> {
    let mut sent = BTreeMap::new();
    let mut received = BTreeMap::new();
    for rank in members {
        let blocks = rank
            .snapshot
            .records
            .iter()
            .flat_map(|records| &records.pairs);
        for block in blocks.filter(|block| block.communicator == communicator) {
            let ordinal = block.ordinal;
            let account = Account { rank, block };
            if block.is_sent {
                sent.insert(
                    Route {
                        ordinal,
                        sender: rank.number(),
                        receiver: block.peer,
                    },
                    account,
                );
            } else {
                received.insert(
                    Route {
                        ordinal,
                        sender: block.peer,
                        receiver: rank.number(),
                    },
                    account,
                );
            }
        }
    }

    sent.into_iter()
        .filter_map(|(route, sent)| {
            Some(PairMismatch {
                sent,
                received: *received.get(&route)?,
            })
        })
        .filter(|pair| pair.differs_in_type() || pair.differs_in_size())
        .collect()
}

impl<'a> Account<'a> {
    fn signature(self) -> Option<&'a str> {
        self.rank
            .datatype(self.block.datatype)?
            .signature
            .as_deref()
    }

    fn into_side(self) -> Side<'a> {
        let site = self.rank.site(self.block.site);
        let amount = self.rank.amount(self.block.bytes, self.block.datatype);
        let peer = self.block.peer;
        let call = if self.block.is_sent {
            format!("{} to send {amount} to rank {peer}", site.call)
        } else {
            format!("{} to receive {amount} from rank {peer}", site.call)
        };
        Side {
            ranks: vec![self.rank],
            call,
            site,
        }
    }
}

impl<'a> PairMismatch<'a> {
    pub fn ordinal(&self) -> u64 {
        self.sent.block.ordinal
    }

    pub fn differs_in_size(&self) -> bool {
        self.sent.block.bytes != self.received.block.bytes
    }

    fn differs_in_type(&self) -> bool {
        let signatures = self.sent.signature().zip(self.received.signature());
        signatures.is_some_and(|(sent, received)| sent != received)
    }

    pub fn into_disagreement(self, member_count: usize) -> Disagreement<'a> {
        let aspect = if self.differs_in_type() {
            Aspect::Type
        } else {
            Aspect::PairSize
        };
        let largest_block = self.sent.block.bytes.max(self.received.block.bytes);
        Disagreement {
            sides: vec![self.sent.into_side(), self.received.into_side()],
            aspect,
            max_bytes: largest_block.saturating_mul(member_count as u64),
        }
    }
}
