//! Holds a step's cores and cards against the job's other steps, with a locked file for each.

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::Duration;

use skep_model::Host;

use super::layout::Request;

/// Steps lock this file while they choose cores. Its length is the number of steps so far.
const STEPS_FILE: &str = "/run/skep/steps";
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// What a step has on one of the nodes that it could use.
pub(super) struct NodeShare {
    pub tasks: u32,
    /// The positions of the step's cards among the job's.
    pub cards: Vec<u32>,
    /// These are the locks on whatever the step has to itself.
    pub locks: Vec<File>,
}

impl NodeShare {
    /// Returns shares that other steps may use too.
    pub fn without_locks(request: &Request, tasks_per_node: Vec<u32>) -> Vec<Self> {
        let share = |tasks| Self {
            tasks,
            cards: (0..request.cards_for(tasks)).collect(),
            locks: Vec::new(),
        };
        tasks_per_node.into_iter().map(share).collect()
    }
}

/// Numbers the job's steps from 0.
pub(super) fn next_step_number() -> io::Result<u32> {
    let mut steps = lock_steps()?;
    let earlier = steps.read_to_end(&mut Vec::new())?;
    steps.write_all(b".")?;
    Ok(earlier as u32)
}

fn lock_steps() -> io::Result<File> {
    let steps = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(STEPS_FILE)?;
    steps.lock()?;
    Ok(steps)
}

/// Waits until other steps leave enough, and returns a share for each of `hosts`.
pub(super) fn wait_for_room(request: &Request, hosts: &[Host]) -> io::Result<Vec<NodeShare>> {
    loop {
        if let Some(shares) = try_lock(request, hosts)? {
            return Ok(shares);
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

/// Locks all that is free, and then lets go of what the step does not need.
fn try_lock(request: &Request, hosts: &[Host]) -> io::Result<Option<Vec<NodeShare>>> {
    // Steps choose one at a time, or two could each take half of what both need. This lock is
    // released last.
    let _turn = lock_steps()?;

    let mut free = Vec::new();
    let mut room = Vec::new();
    for host in hosts {
        let cores = lock_free("core", host, host.cores)?;
        let cards = lock_free("card", host, host.gpus)?;
        room.push(request.room_in(cores.len() as u32, cards.len() as u32));
        free.push((cores, cards));
    }
    let Some(tasks_per_node) = request.spread(&room) else {
        return Ok(None);
    };

    let mut shares = Vec::new();
    for ((mut cores, mut cards), tasks) in free.into_iter().zip(tasks_per_node) {
        cores.truncate((tasks * request.cpus_per_task) as usize);
        cards.truncate(request.cards_for(tasks) as usize);
        shares.push(NodeShare {
            tasks,
            cards: cards.iter().map(|(position, _)| *position).collect(),
            locks: cores
                .into_iter()
                .chain(cards)
                .map(|(_, lock)| lock)
                .collect(),
        });
    }
    Ok(Some(shares))
}

/// Returns the position and the lock of each of a host's cores or cards that no step has.
fn lock_free(kind: &str, host: &Host, count: u32) -> io::Result<Vec<(u32, File)>> {
    let mut free = Vec::new();
    for position in 0..count {
        let file = File::create(format!("/run/skep/{kind}-{}-{position}", host.node))?;
        if file.try_lock().is_ok() {
            free.push((position, file));
        }
    }
    Ok(free)
}
