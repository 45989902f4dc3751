//! Finds the time for which threads that the job has booked had nothing to do.

use std::collections::BTreeMap;

use skep_model::SlowCause;

use super::ledger::{Account, Ledger};
use super::loss::{Loss, Phrase};
use super::uneven::hot_place;

/// Nearly every threaded program has short stretches that one thread runs alone.
const MIN_IDLE_PART: f64 = 0.25;
/// A thread counts as used if it computed for this part of the time of the busiest.
const MIN_USED_PART: f64 = 0.05;

/// How one rank used its threads.
struct ThreadUse {
    /// The computing of the busiest thread. The others could have computed for as long.
    busiest_ns: f64,
    /// The computing of all threads together.
    total_ns: f64,
    used_threads: usize,
}

impl ThreadUse {
    fn of(account: &Account) -> Self {
        let samples = &account.rank.snapshot.samples;
        let times = || samples.threads.iter().map(|thread| thread.busy_ns as f64);
        let busiest_ns = times().fold(0.0, f64::max);
        Self {
            busiest_ns,
            total_ns: times().sum(),
            used_threads: times()
                .filter(|&ns| ns > MIN_USED_PART * busiest_ns)
                .count(),
        }
    }
}

/// A rank that uses one of its four threads loses three quarters of its computing time.
pub(super) fn idle_threads<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let threads = f64::from(ledger.threads);
    let mut lost_computing = BTreeMap::new();
    let mut used_threads = 0;
    for account in &ledger.accounts {
        let usage = ThreadUse::of(account);
        let idle_part = 1.0 - usage.total_ns / (threads * usage.busiest_ns).max(1.0);
        if usage.busiest_ns > 0.0 && idle_part >= MIN_IDLE_PART {
            lost_computing.insert(
                account.number(),
                idle_part * usage.busiest_ns.min(account.busy_ns),
            );
            used_threads = used_threads.max(usage.used_threads);
        }
    }
    let (&first, _) = lost_computing.first_key_value()?;

    let account = ledger.account(first)?;
    let usage = ThreadUse::of(account);
    let booked = ledger.threads;
    let (reason, remedy) = if used_threads == 1 {
        let text = format!(" with threads idle, since only 1 of the {booked} in a rank computes");
        (
            Phrase::new(text).then(hot_place(account, &[], usage.total_ns)),
            "Give the hot loops to the threads, as with OpenMP and -fopenmp. Or run with more ranks of one thread each.",
        )
    } else {
        let mean_busy = usage.total_ns / usage.busiest_ns;
        (
            Phrase::new(format!(
                " with threads idle, since only {mean_busy:.1} of the {booked} in a rank compute on average"
            )),
            "Move more of the work into parallel regions, and share it evenly, as with schedule(dynamic). Or run with \
             more ranks and fewer threads.",
        )
    };
    Some(Loss {
        lost_computing,
        ..Loss::new(SlowCause::IdleThreads, Vec::new(), reason, remedy)
    })
}
