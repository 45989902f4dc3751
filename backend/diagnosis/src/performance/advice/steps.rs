//! Finds the time that ranks waited for each other where they meet, although all have as much work
//! over the whole run.

use std::collections::BTreeMap;

use skep_model::{CallSite, SlowCause, words};

use super::calls::CallKind;
use super::ledger::{Account, Ledger};
use super::loss::{Claim, Loss, Phrase, by_rank, main_site, worst_hit};
use super::uneven::{IMBALANCE_REMEDY, SERIAL_REMEDY, waiting_for_longer_work};

/// A barrier that is called less often most likely only frames a measurement.
const MIN_BARRIER_CALLS: f64 = 3.0;

pub(super) fn needless_barriers<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    // Ranks that share a window or a file do need barriers.
    let mut entries = ledger
        .accounts
        .iter()
        .flat_map(|account| account.entries.values());
    if entries.any(|entry| entry.kind == CallKind::Window || entry.kind.is_file()) {
        return None;
    }

    let claims: Vec<Claim> = ledger
        .accounts
        .iter()
        .flat_map(|account| {
            account.claim(f64::INFINITY, |_, entry| {
                let is_in_loop =
                    entry.kind == CallKind::Barrier && entry.calls >= MIN_BARRIER_CALLS;
                if is_in_loop { entry.unclaimed_ns } else { 0.0 }
            })
        })
        .collect();
    let site = main_site(&claims)?;
    let calls = ledger
        .accounts
        .iter()
        .find_map(|account| account.entries.get(site))?
        .calls;

    let reason = format!(
        ", which holds all of them up {calls} times, although they have about as much work"
    );
    let remedy = "Remove the barrier, unless it guards a file or a measurement. Messages and collectives already wait \
                  for the data that they need.";
    Some(Loss::new(
        SlowCause::NeedlessBarriers,
        claims,
        Phrase::new(reason),
        remedy,
    ))
}

/// The work is uneven between two meetings, and other steps make up for that.
pub(super) fn uneven_steps<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let mut bytes_by_site: BTreeMap<&CallSite, f64> = BTreeMap::new();
    for (&site, entry) in ledger.accounts.iter().flat_map(|account| &account.entries) {
        *bytes_by_site.entry(site).or_default() += entry.bytes;
    }
    // A collective passes its data on in about this many rounds.
    let rounds = (ledger.accounts.len() as f64).log2() + 1.0;
    let all_busy_ns: f64 = ledger.accounts.iter().map(|account| account.busy_ns).sum();
    let claims: Vec<Claim> = ledger
        .accounts
        .iter()
        .flat_map(|account| {
            account.claim(all_busy_ns - account.busy_ns, |site, entry| {
                let transfer_ns =
                    rounds * ledger.network.transfer_ns(entry.calls, bytes_by_site[site]);
                if entry.kind.is_meeting() {
                    entry.unclaimed_ns - transfer_ns
                } else {
                    0.0
                }
            })
        })
        .collect();

    let site = main_site(&claims)?;
    let (at_site, elsewhere): (Vec<Claim>, Vec<Claim>) =
        claims.into_iter().partition(|claim| claim.site == site);
    let before_ns = |account: &Account| {
        account
            .entries
            .get(site)
            .map_or(0.0, |entry| entry.before_ns)
    };
    let latest = ledger.greatest(before_ns);
    let waits = by_rank(&at_site);
    let waiters = worst_hit(&waits);
    let mean = |total_ns: f64| total_ns / waiters.len() as f64;
    let waited_ns = mean(waiters.iter().map(|rank| waits[rank]).sum());
    let worked_ns = mean(
        waiters
            .iter()
            .filter_map(|&rank| ledger.account(rank))
            .map(before_ns)
            .sum(),
    );

    if before_ns(latest) - worked_ns >= 0.7 * waited_ns {
        let loss = wait_for_one(latest.number(), before_ns(latest), worked_ns, at_site);
        return Some(Loss {
            knock_on: elsewhere,
            ..loss
        });
    }
    if latest.entries.get(site)?.calls < MIN_BARRIER_CALLS {
        return None;
    }
    let reason = Phrase::new(
        ", waiting for each other, since a different rank is the slowest from step to step",
    );
    let remedy = "Share the work of each step evenly, or meet less often. A nonblocking collective, such as \
                  MPI_Iallreduce, lets the early ranks go on.";
    let claims = at_site.into_iter().chain(elsewhere).collect();
    Some(Loss::new(SlowCause::Imbalance, claims, reason, remedy))
}

/// One rank computes for `late_ns` before a meeting, and the others only for `others_ns`.
fn wait_for_one(late: u32, late_ns: f64, others_ns: f64, claims: Vec<Claim<'_>>) -> Loss<'_> {
    let loss = if others_ns < 0.05 * late_ns {
        let text = format!(
            ", waiting for rank {late}, which works alone for {}",
            words::nanoseconds(late_ns as u64)
        );
        Loss::new(
            SlowCause::SerialPart,
            claims,
            Phrase::new(text),
            SERIAL_REMEDY,
        )
    } else {
        let text = waiting_for_longer_work(&[late], late_ns / others_ns) + " just before";
        Loss::new(
            SlowCause::Imbalance,
            claims,
            Phrase::new(text),
            IMBALANCE_REMEDY,
        )
    };
    Loss {
        waits_for: vec![late],
        ..loss
    }
}
