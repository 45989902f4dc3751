//! Finds out whether a rank's threads outside MPI are all *parked*.
//!
//! A parked thread sleeps until another thread of its process wakes it, and no timeout ends that.
//! The kernel shows this alike for an OpenMP barrier, an idle pool, a join, a lock and a condition.

use std::time::{Duration, Instant};

use procfs::process::Process;

/// A thread that waits for a busy lock sleeps too, but it is woken again and again.
const MIN_SLEEP: Duration = Duration::from_millis(200);
const MAX_THREADS: usize = 1024;

/// One look at a process whose threads outside MPI were all parked.
pub(super) struct ParkedThreads {
    /// The id of each thread, and how often it had gone to sleep.
    sleeps: Vec<(i32, u64)>,
    seen_at: Instant,
}

impl ParkedThreads {
    /// Returns `None` unless every thread that is not one of `threads_in_mpi` is parked.
    pub fn of(pid: i32, threads_in_mpi: &[i32]) -> Option<Self> {
        let process = Process::new(pid).ok()?;
        let tasks = process.tasks().ok()?.take(MAX_THREADS + 1);
        let ids: Vec<i32> = tasks
            .map(|task| Some(task.ok()?.tid))
            .collect::<Option<_>>()?;
        if ids.len() > MAX_THREADS {
            return None;
        }

        let mut sleeps = Vec::new();
        for &id in ids.iter().filter(|id| !threads_in_mpi.contains(id)) {
            let call = std::fs::read_to_string(format!("/proc/{pid}/task/{id}/syscall")).ok()?;
            if !is_parked(&call, &ids) {
                return None;
            }
            let task = process.task_from_tid(id).ok()?;
            sleeps.push((id, task.status().ok()?.voluntary_ctxt_switches?));
        }
        Some(Self {
            sleeps,
            seen_at: Instant::now(),
        })
    }

    /// Whether no thread has woken since the earlier look.
    pub fn is_same_as(&self, earlier: &Self) -> bool {
        self.sleeps == earlier.sleeps
    }

    pub fn has_lasted_since(&self, earlier: &Self) -> bool {
        self.is_same_as(earlier) && self.seen_at - earlier.seen_at >= MIN_SLEEP
    }
}

/// `call` is the kernel's line for a thread: the number of its system call, and then the arguments.
fn is_parked(call: &str, thread_ids: &[i32]) -> bool {
    let mut fields = call.split(' ');
    if fields.next().and_then(|number| number.parse().ok()) != Some(libc::SYS_futex) {
        return false;
    }
    let arguments: Vec<u64> = fields
        .map_while(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok())
        .collect();
    let [_address, operation, expected, timeout, ..] = arguments[..] else {
        return false;
    };

    let operation = operation as i32;
    let command = operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let waits_for_ever =
        matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) && timeout == 0;
    // Another process could end a wait that is not private. A join is such a wait too, but it
    // expects the id of the thread that it joins.
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
    waits_for_ever && (is_private || thread_ids.contains(&(expected as i32)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wait_that_nothing_but_another_thread_can_end_is_parked() {
        let is_parked_in = |arguments| {
            is_parked(
                &format!("{} 0x7f00 {arguments} 0x0", libc::SYS_futex),
                &[0x64],
            )
        };
        assert!(is_parked_in("0x80 0x8 0x0"), "an OpenMP barrier");
        assert!(is_parked_in("0x109 0x64 0x0"), "a join");
        assert!(
            !is_parked_in("0x189 0x0 0x7ffc"),
            "a condition with a timeout"
        );
        assert!(
            !is_parked_in("0x109 0x0 0x0"),
            "a semaphore that processes share"
        );
        assert!(!is_parked("running\n", &[]));
    }
}
