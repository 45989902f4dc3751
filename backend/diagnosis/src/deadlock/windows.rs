//! Works out whom a one-sided call waits for: a target that has not posted, an origin that has not
//! completed, or the holder of a lock.
//!
//! MPI may put off taking a lock, or waiting for a post, until the epoch ends. So a rank that is in
//! such a call may only be slow, and it counts as stuck only after it has had time for its data.

use skep_model::windows::{OneSided, Window, WindowEvent, WindowLock, WindowPeer, WindowWait};
use skep_model::{CommunicatorId, OperationKind};

use super::rule::StuckRanks;
use crate::world::{Rank, World};

/// What keeps one rank's call from returning.
pub(super) struct Obstacle {
    /// These ranks are not live, and the call needs something of each.
    pub peers: Vec<u32>,
    /// MPI may still be moving this much for the call, or for those that are ahead of it.
    pub bytes: u64,
}

/// Returns `None` if the call may return. `still` finds a rank that is not live by its number.
pub(super) fn obstacle<'a>(
    world: &World<'a>,
    rank: Rank<'a>,
    still: impl Fn(u32) -> Option<Rank<'a>>,
) -> Option<Obstacle> {
    let wait = wait_of(rank)?;
    let still_members =
        || -> Option<Vec<Rank>> { world.members(wait.window)?.map(&still).collect() };
    let obstacle = match wait.event {
        WindowEvent::Post | WindowEvent::Complete => missing_partners(rank, wait, &still)?,
        // A live rank may be the one that really has the lock.
        WindowEvent::Unlock => lock_holders(rank, wait, &still_members()?)?,
        WindowEvent::OwnUnlock => Obstacle {
            peers: vec![rank.number()],
            ..lock_holders(rank, wait, &still_members()?)?
        },
    };
    (!obstacle.peers.is_empty()).then_some(obstacle)
}

/// Returns what keeps a rank in a fence for good, if the ranks have ever differed on whether a fence
/// needs to wait at all. MPI then pairs each rank's fences with the wrong ones of the others.
pub(super) fn fence_obstacle<'a>(
    world: &World<'a>,
    rank: Rank<'a>,
    window: CommunicatorId,
    still: impl Fn(u32) -> Option<Rank<'a>>,
) -> Option<Obstacle> {
    let own = tables(rank)?.window(window)?;
    let mut peers = Vec::new();
    for number in world.members(window)? {
        if do_fences_differ(own, tables(still(number)?)?.window(window)?) {
            peers.push(number);
        }
    }
    (!peers.is_empty()).then_some(Obstacle { peers, bytes: 0 })
}

fn do_fences_differ(one: &Window, other: &Window) -> bool {
    let first_difference = (one.no_precede_bits ^ other.no_precede_bits).trailing_zeros();
    u64::from(first_difference) < one.fences.min(other.fences).min(u64::BITS.into())
}

fn tables(rank: Rank<'_>) -> Option<&OneSided> {
    rank.snapshot.one_sided.as_ref()
}

/// Returns the wait of the call that the rank is in. The record has room for only one thread's.
fn wait_of(rank: Rank) -> Option<WindowWait> {
    let is_in_call = rank
        .awaited_operations()
        .any(|operation| operation.kind == OperationKind::Window);
    if is_in_call && !rank.snapshot.has_threads {
        tables(rank)?.wait
    } else {
        None
    }
}

/// Returns `None` if the rank's rows are not all known.
fn peers_of(rank: Rank<'_>, window: CommunicatorId) -> Option<impl Iterator<Item = &WindowPeer>> {
    let peers = tables(rank)?.peers.as_ref()?;
    Some(peers.iter().filter(move |row| row.window == window))
}

fn missing_partners<'a>(
    rank: Rank<'a>,
    wait: WindowWait,
    still: impl Fn(u32) -> Option<Rank<'a>>,
) -> Option<Obstacle> {
    let mut peers = Vec::new();
    for own in peers_of(rank, wait.window)? {
        let Some(mut rows) = still(own.peer).and_then(|peer| peers_of(peer, wait.window)) else {
            continue;
        };
        let theirs = rows
            .find(|row| row.peer == rank.number())
            .cloned()
            .unwrap_or_default();
        let is_missing = if wait.event == WindowEvent::Complete {
            theirs.completes < own.posts
        } else {
            theirs.posts
                < own.starts + u64::from(theirs.is_post_unchecked && own.starts > own.completes)
        };
        if is_missing {
            peers.push(own.peer);
        }
    }
    Some(Obstacle {
        peers,
        bytes: wait.bytes,
    })
}

/// Returns the lock on a target that a rank holds or has asked for.
fn lock_on(rank: Rank, window: CommunicatorId, target: u32) -> Option<WindowLock> {
    match tables(rank)?.window(window)?.lock_all_site {
        Some(site) => Some(WindowLock {
            is_exclusive: false,
            site,
        }),
        None => peers_of(rank, window)?.find(|row| row.peer == target)?.lock,
    }
}

fn awaits_lock(wait: WindowWait, window: CommunicatorId, target: u32) -> bool {
    wait.event == WindowEvent::Unlock
        && wait.window == window
        && wait.peer.is_none_or(|peer| peer == target)
}

/// Returns a lock of `holder`'s that keeps `rank` out, together with its target.
fn lock_in_the_way(rank: Rank, wait: WindowWait, holder: Rank) -> Option<(u32, WindowLock)> {
    let holders_wait = wait_of(holder);
    // Two locks conflict only if one is exclusive, and that one has a row of its own.
    let rows = peers_of(rank, wait.window)?.chain(peers_of(holder, wait.window)?);
    rows.filter(|row| {
        row.lock.is_some_and(|lock| lock.is_exclusive) && awaits_lock(wait, wait.window, row.peer)
    })
    .find_map(|row| {
        // Of two ranks that wait for the same lock, either may be the one that has it.
        if holders_wait.is_some_and(|theirs| awaits_lock(theirs, wait.window, row.peer)) {
            return None;
        }
        lock_on(rank, wait.window, row.peer)?;
        Some((row.peer, lock_on(holder, wait.window, row.peer)?))
    })
}

fn lock_holders(rank: Rank, wait: WindowWait, members: &[Rank]) -> Option<Obstacle> {
    let mut obstacle = Obstacle {
        peers: Vec::new(),
        bytes: 0,
    };
    for &member in members {
        // A member whose tables are missing may have any amount of data under way.
        tables(member)?;
        if let Some(theirs) = wait_of(member) {
            obstacle.bytes = obstacle.bytes.saturating_add(theirs.bytes);
        }
        if member.number() != rank.number() && lock_in_the_way(rank, wait, member).is_some() {
            obstacle.peers.push(member.number());
        }
    }
    Some(obstacle)
}

/// Says what the first rank that is stuck in a one-sided call lacks.
pub(super) fn cause(world: &World, stuck: &StuckRanks) -> Option<String> {
    stuck.iter().find_map(|(number, blockers)| {
        let rank = world.ranks[number];
        let blocker = blockers.first()?;
        let Some(wait) = wait_of(rank) else {
            return disputed_fence(world, rank, blocker.operation.communicator);
        };
        let peer = world.ranks[blocker.peers.first()?];
        let name = peer.number();
        Some(match wait.event {
            WindowEvent::Post if peers_of(peer, wait.window)?.any(|row| row.peer == *number && row.is_post_unchecked) => format!(
 "Rank {name} gave MPI_MODE_NOCHECK to MPI_Win_post, so rank {number} never hears \
                 of that post."),
 WindowEvent::Post => format!(
                "Rank {name} has not called MPI_Win_post to let rank {number} in. A rank that is \
                 both origin and target must post before it starts."
            ),
            WindowEvent::Complete => format!(
                "Rank {number} named rank {name} in MPI_Win_post, but rank {name} has not ended a \
                 matching epoch with MPI_Win_complete."
            ),
            WindowEvent::OwnUnlock => {
                format!("Rank {number} waits for a lock that it holds itself.")
            }
            WindowEvent::Unlock => {
                let (target, lock) = lock_in_the_way(rank, wait, peer)?;
                format!(
                    "Rank {name} locked rank {target}'s window{} and has not unlocked it. Unlock a \
                     window before you wait for a rank that needs it.",
                    peer.site(lock.site).location()
                )
            }
        })
    })
}

fn disputed_fence<'a>(world: &World<'a>, rank: Rank<'a>, window: CommunicatorId) -> Option<String> {
    let obstacle = fence_obstacle(world, rank, window, |number| {
        world.ranks.get(&number).copied()
    })?;
    Some(format!(
        "Ranks {} and {} did not give MPI_MODE_NOPRECEDE to the same calls of MPI_Win_fence.",
        rank.number(),
        obstacle.peers.first()?
    ))
}

#[cfg(test)]
mod tests {
    use skep_model::windows::{OneSided, Window, WindowEvent, WindowLock, WindowPeer, WindowWait};
    use skep_model::{
        LaunchRecords, Operation, OperationKind, RankRecords, RankSnapshot, RankState, WaitMode,
    };

    use crate::deadlock::find_deadlock;
    use crate::world::worlds;

    const WINDOW: u64 = 7;

    /// Returns a rank that has locked these targets, and has been in the unlock of the last one for
    /// a second.
    fn unlocking(rank: u32, targets: &[u32], bytes: u64) -> RankSnapshot {
        let locked = |&peer: &u32| WindowPeer {
            window: WINDOW,
            peer,
            lock: Some(WindowLock {
                is_exclusive: true,
                site: 0,
            }),
            ..WindowPeer::default()
        };
        let peer = targets.last().copied();
        RankSnapshot {
            rank,
            doing: RankState::Waiting,
            still_cpu_ms: 1000,
            needs: Some(WaitMode::All),
            operations: vec![Operation {
                kind: OperationKind::Window,
                is_awaited: true,
                communicator: WINDOW,
                peer,
                ..Operation::default()
            }],
            records: Some(RankRecords::default()),
            one_sided: Some(OneSided {
                windows: vec![Window {
                    id: WINDOW,
                    ..Window::default()
                }],
                peers: Some(targets.iter().map(locked).collect()),
                wait: Some(WindowWait {
                    window: WINDOW,
                    event: WindowEvent::Unlock,
                    peer,
                    bytes,
                }),
                ..OneSided::default()
            }),
            ..RankSnapshot::default()
        }
    }

    fn is_deadlocked(ranks: Vec<RankSnapshot>) -> bool {
        let size = ranks.len() as u32;
        let launches = [LaunchRecords {
            size,
            members: vec![(WINDOW, vec![(0, size - 1)])],
            ranks,
            ..LaunchRecords::default()
        }];
        let node = "n1".parse().unwrap();
        find_deadlock(&worlds([(&node, &launches[..])])[0], |_| true).is_some()
    }

    #[test]
    fn ranks_that_each_hold_the_lock_that_the_other_needs_are_deadlocked() {
        assert!(is_deadlocked(vec![
            unlocking(0, &[0, 1], 4),
            unlocking(1, &[1, 0], 4)
        ]));
    }

    #[test]
    fn the_rule_gives_up_on_tables_that_would_take_too_long_to_compare() {
        let mut forged = unlocking(0, &Vec::from_iter((2..2048).chain([0, 1])), 4);
        forged.operations = forged.operations.repeat(100);
        assert!(!is_deadlocked(vec![forged, unlocking(1, &[1, 0], 4)]));
    }

    #[test]
    fn ranks_that_queue_for_one_lock_are_not_deadlocked() {
        assert!(!is_deadlocked(vec![
            unlocking(0, &[0], 4),
            unlocking(1, &[0], 4)
        ]));
    }

    #[test]
    fn a_rank_that_may_still_be_moving_its_data_is_not_deadlocked() {
        assert!(!is_deadlocked(vec![
            unlocking(0, &[0, 1], 1 << 30),
            unlocking(1, &[1, 0], 4)
        ]));
    }

    #[test]
    fn a_lock_may_really_be_held_by_a_rank_that_still_runs() {
        let running = RankSnapshot {
            rank: 2,
            ..RankSnapshot::default()
        };
        assert!(!is_deadlocked(vec![
            unlocking(0, &[0, 1], 4),
            unlocking(1, &[1, 0], 4),
            running
        ]));
    }
}
