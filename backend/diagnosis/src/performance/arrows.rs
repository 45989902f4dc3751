//! Pairs the ranks' first sends with their receives, and puts them on one clock and in one order.

use std::collections::{BTreeMap, HashMap};

use skep_model::{CommunicatorId, Message, MessageEnd, MessageEvent, NodeName};

use crate::world::{Rank, World};

const MAX_MESSAGES: usize = 2000;
/// The probes log no more than this. The limit bounds the work that a forged record can cause.
const MAX_EVENTS_PER_RANK: usize = 512;
const MAX_RANKS: u32 = 512;
/// Each round passes a correction of the clocks on by at least one node.
const MAX_CLOCK_ROUNDS: usize = 64;

/// The messages of a launch, with the start of each rank on the clock that they share.
pub(super) struct Arrows {
    pub rank_starts_ns: Vec<u64>,
    pub messages: Vec<Message>,
}

/// The messages with the same envelope are matched in the order in which they were posted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Envelope {
    from: u32,
    to: u32,
    communicator: CommunicatorId,
    tag: u32,
}

/// One event, by its rank and its position in that rank's log.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct EventId {
    rank: usize,
    index: usize,
}

struct Pair {
    send: EventId,
    receive: Option<EventId>,
}

/// The ranks of a launch, each at the index of its number.
struct Logs<'a> {
    ranks: Vec<Rank<'a>>,
}

/// The world must have all of its ranks. `call_of` gives the index of a rank's site in the profile.
pub(super) fn arrows(world: &World, call_of: impl Fn(Rank, u32) -> Option<u32>) -> Arrows {
    let logs = Logs {
        ranks: world.ranks.values().copied().collect(),
    };
    let pairs = if world.size <= MAX_RANKS {
        logs.pairs()
    } else {
        Vec::new()
    };
    let rank_starts_ns = logs.starts(&pairs);
    let steps = logs.steps(&pairs);

    let end = |id: EventId| MessageEnd {
        at_ns: rank_starts_ns[id.rank].saturating_add(logs.event(id).at_ns),
        step: steps[&id],
        call: call_of(logs.ranks[id.rank], logs.event(id).site),
    };
    let mut messages = Vec::new();
    for pair in &pairs {
        let event = logs.event(pair.send);
        let sent = end(pair.send);
        // The ranks' clocks may drift apart by a few microseconds.
        let received = pair.receive.map(end).map(|end| MessageEnd {
            at_ns: end.at_ns.max(sent.at_ns),
            ..end
        });
        messages.push(Message {
            from: pair.send.rank as u32,
            to: event.peer,
            tag: event.tag,
            bytes: event.bytes,
            sent,
            received,
        });
    }
    messages.sort_by_key(|message| (message.sent.step, message.from));
    messages.truncate(MAX_MESSAGES);
    Arrows {
        rank_starts_ns,
        messages,
    }
}

impl Logs<'_> {
    fn events(&self, rank: usize) -> &[MessageEvent] {
        let events = &self.ranks[rank].snapshot.events;
        &events[..events.len().min(MAX_EVENTS_PER_RANK)]
    }

    fn event(&self, id: EventId) -> &MessageEvent {
        &self.events(id.rank)[id.index]
    }

    /// Returns the sends or the receives of each envelope, in the order in which MPI matched them.
    fn by_envelope(&self, is_sent: bool) -> BTreeMap<Envelope, Vec<EventId>> {
        let mut envelopes: BTreeMap<Envelope, Vec<EventId>> = BTreeMap::new();
        for rank in 0..self.ranks.len() {
            for (index, event) in self.events(rank).iter().enumerate() {
                if event.is_sent != is_sent || event.peer as usize >= self.ranks.len() {
                    continue;
                }
                let envelope = Envelope {
                    from: if is_sent { rank as u32 } else { event.peer },
                    to: if is_sent { event.peer } else { rank as u32 },
                    communicator: event.communicator,
                    tag: event.tag,
                };
                envelopes
                    .entry(envelope)
                    .or_default()
                    .push(EventId { rank, index });
            }
        }
        for events in envelopes.values_mut() {
            events.sort_by_key(|&id| self.event(id).sequence);
        }
        envelopes
    }

    /// Leaves out a message whose receive may have come after the receiver's log was full.
    fn pairs(&self) -> Vec<Pair> {
        let receives = self.by_envelope(false);
        let mut pairs = Vec::new();
        for (envelope, sends) in self.by_envelope(true) {
            let logged = receives.get(&envelope).map_or(&[][..], Vec::as_slice);
            let received = if sends.len() > logged.len() {
                self.received_count(envelope, logged.len())
            } else {
                None
            };
            for (ordinal, send) in sends.into_iter().enumerate() {
                let receive = logged.get(ordinal).copied();
                if receive.is_some() || received.is_some_and(|count| ordinal as u64 >= count) {
                    pairs.push(Pair { send, receive });
                }
            }
        }
        pairs
    }

    /// Returns how many messages with this envelope were received in the whole run, if that is known.
    fn received_count(&self, envelope: Envelope, logged: usize) -> Option<u64> {
        let receiver = self.ranks[envelope.to as usize];
        let tallies = receiver.snapshot.records.as_ref()?.tallies.as_ref()?;
        let matching = tallies.iter().filter(|tally| {
            !tally.is_sent
                && tally.peer == envelope.from
                && tally.tag == envelope.tag
                && tally.communicator == envelope.communicator
        });
        let count = matching
            .map(|tally| tally.count)
            .fold(0, u64::saturating_add);
        Some(count.max(logged as u64))
    }

    /// Returns when each rank left `MPI_Init`. The ranks of a node share a clock. The nodes are first
    /// taken to have begun together, and then moved so that no message arrives before it was sent.
    fn starts(&self, pairs: &[Pair]) -> Vec<u64> {
        let mut offsets: BTreeMap<&NodeName, i128> = BTreeMap::new();
        for rank in &self.ranks {
            let offset = offsets.entry(rank.node).or_insert(i128::MIN);
            *offset = (*offset).max(-i128::from(rank.snapshot.origin_ns));
        }

        let own_time = |id: EventId| {
            i128::from(self.ranks[id.rank].snapshot.origin_ns) + i128::from(self.event(id).at_ns)
        };
        for _ in 0..MAX_CLOCK_ROUNDS {
            let mut has_moved = false;
            for pair in pairs {
                let Some(receive) = pair.receive else {
                    continue;
                };
                let from = self.ranks[pair.send.rank].node;
                let to = self.ranks[receive.rank].node;
                let least_offset = offsets[from] + own_time(pair.send) - own_time(receive);
                if from != to && offsets[to] < least_offset {
                    offsets.insert(to, least_offset);
                    has_moved = true;
                }
            }
            if !has_moved {
                break;
            }
        }

        let starts = self
            .ranks
            .iter()
            .map(|rank| i128::from(rank.snapshot.origin_ns) + offsets[rank.node]);
        let earliest = starts.clone().min().unwrap_or(0);
        starts
            .map(|start| u64::try_from(start - earliest).unwrap_or(0))
            .collect()
    }

    /// Gives each end of a pair the least step that follows all that led to it, as Lamport's clock does.
    fn steps(&self, pairs: &[Pair]) -> HashMap<EventId, u32> {
        // Each rank's ends in order, and for a receive its send.
        let mut ends: Vec<BTreeMap<usize, Option<EventId>>> =
            vec![BTreeMap::new(); self.ranks.len()];
        for pair in pairs {
            ends[pair.send.rank].insert(pair.send.index, None);
            if let Some(receive) = pair.receive {
                ends[receive.rank].insert(receive.index, Some(pair.send));
            }
        }

        let mut steps: HashMap<EventId, u32> = HashMap::new();
        let mut next_steps = vec![0; self.ranks.len()];
        // Only a forged log, or that of threads, can have a cycle. One receive then goes without its send.
        let mut is_stuck = false;
        while ends.iter().any(|own| !own.is_empty()) {
            let done_before = steps.len();
            for (rank, own) in ends.iter_mut().enumerate() {
                while let Some((&index, &send)) = own.first_key_value() {
                    let earliest = match send.map(|send| steps.get(&send)) {
                        Some(Some(sent)) => sent + 1,
                        Some(None) if !is_stuck => break,
                        _ => 0,
                    };
                    is_stuck = false;
                    let step = earliest.max(next_steps[rank]);
                    steps.insert(EventId { rank, index }, step);
                    next_steps[rank] = step + 1;
                    own.pop_first();
                }
            }
            is_stuck = steps.len() == done_before;
        }
        steps
    }
}

#[cfg(test)]
mod tests {
    use skep_model::LaunchRecords;

    use super::*;
    use crate::performance::simulation::Step::{Receive, Send, Work};
    use crate::performance::simulation::{MS, simulate};
    use crate::world::worlds;

    /// Each node gets one of the launch's parts.
    fn arrows_of(parts: &[LaunchRecords]) -> Arrows {
        let nodes: Vec<NodeName> = (0..parts.len())
            .map(|index| format!("bee{index}").parse().unwrap())
            .collect();
        arrows(&worlds(nodes.iter().zip(parts.chunks(1)))[0], |_, site| {
            Some(site)
        })
    }

    /// A token goes once round three ranks, and rank 1 holds it for a millisecond.
    fn ring() -> LaunchRecords {
        simulate(3, |rank| match rank {
            0 => vec![Send { to: 1, bytes: 4 }, Receive { from: 2 }],
            _ => vec![
                Receive { from: rank - 1 },
                Work(u64::from(rank == 1) * MS),
                Send {
                    to: (rank + 1) % 3,
                    bytes: 4,
                },
            ],
        })
    }

    fn steps(arrows: &Arrows) -> Vec<(u32, Option<u32>)> {
        let messages = arrows.messages.iter();
        messages
            .map(|message| (message.sent.step, message.received.map(|end| end.step)))
            .collect()
    }

    #[test]
    fn a_ring_is_a_staircase_and_one_node_has_one_clock() {
        let mut launch = ring();
        for (rank, origin_ns) in launch.ranks.iter_mut().zip([5000, 5300, 5100]) {
            rank.origin_ns = origin_ns;
        }
        let arrows = arrows_of(&[launch]);
        assert_eq!(steps(&arrows), [(0, Some(1)), (2, Some(3)), (4, Some(5))]);
        assert_eq!(arrows.rank_starts_ns, [0, 300, 100]);
    }

    #[test]
    fn a_node_that_began_late_is_moved_until_no_message_arrives_before_it_is_sent() {
        let mut first = ring();
        let mut second = LaunchRecords {
            ranks: first.ranks.split_off(2),
            ..first.clone()
        };
        second.ranks[0].origin_ns = 77 * MS;
        for event in &mut second.ranks[0].events {
            event.at_ns -= MS / 2;
        }
        // The message to the late node is taken to have travelled in no time, instead of 1002 ns.
        assert_eq!(
            arrows_of(&[first, second]).rank_starts_ns,
            [0, 0, MS / 2 - 1002]
        );
    }

    #[test]
    fn receives_match_in_the_order_in_which_they_were_posted() {
        let mut launch = simulate(2, |rank| match rank {
            0 => vec![Send { to: 1, bytes: 4 }; 2],
            _ => vec![Receive { from: 0 }; 2],
        });
        launch.ranks[1].events[0].sequence = 9;
        assert_eq!(steps(&arrows_of(&[launch])), [(0, Some(3)), (1, Some(2))]);
    }

    #[test]
    fn a_receive_beyond_the_log_is_not_taken_for_one_that_never_came() {
        let mut launch = simulate(2, |rank| match rank {
            0 => vec![Send { to: 1, bytes: 4 }; 3],
            _ => vec![Receive { from: 0 }; 2],
        });
        launch.ranks[1].events.truncate(1);
        assert_eq!(steps(&arrows_of(&[launch])), [(0, Some(1)), (1, None)]);
    }

    #[test]
    fn a_forged_cycle_still_gets_an_order() {
        let mut launch = ring();
        launch.ranks[0].events.reverse();
        assert_eq!(arrows_of(&[launch]).messages.len(), 3);
    }
}
