//! Finds the time that went on messages which fewer calls could have carried.

use std::collections::BTreeMap;

use skep_model::{CallSite, SlowCause, words};

use super::calls::CallKind;
use super::ledger::{Account, Entry, Ledger};
use super::loss::{Claim, Loss, Phrase, is_named};

/// A site's messages are many if each rank that uses it does so this often.
const MANY_CALLS: f64 = 1000.0;
/// Up to this size, starting a message costs more than its data.
const MAX_TINY_BYTES: f64 = 1024.0;
/// Memory that is touched for the first time can make a transfer this many times slower.
const SLOW_TRANSFER_FACTOR: f64 = 4.0;

/// What all ranks together did at one site.
#[derive(Default)]
struct SiteTotal {
    ranks: f64,
    calls: f64,
    bytes: f64,
}

pub(super) fn tiny_messages<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let mut tiny: BTreeMap<&CallSite, SiteTotal> = BTreeMap::new();
    for (&site, entry) in ledger.accounts.iter().flat_map(|account| &account.entries) {
        if matches!(
            entry.kind,
            CallKind::Send | CallKind::Receive | CallKind::Exchange | CallKind::Collective
        ) {
            let total = tiny.entry(site).or_default();
            total.ranks += 1.0;
            total.calls += entry.calls;
            total.bytes += entry.bytes;
        }
    }
    tiny.retain(|_, total| {
        total.calls >= MANY_CALLS * total.ranks && total.bytes <= MAX_TINY_BYTES * total.calls
    });
    let sources = tiny
        .iter()
        .filter(|(site, _)| CallKind::of(&site.call) != CallKind::Receive);
    let (&source, total) = sources.max_by(|one, other| one.1.calls.total_cmp(&other.1.calls))?;

    let mut claims = Vec::new();
    for account in &ledger.accounts {
        let own = || {
            account
                .entries
                .iter()
                .filter(|(site, _)| tiny.contains_key(*site))
                .map(|(_, entry)| entry)
        };
        let calls: f64 = own().map(|entry| entry.calls).sum();
        // A wait does not say which messages it is for.
        let has_only_tiny_messages = account
            .total(CallKind::is_point_to_point, |entry| entry.bytes)
            <= MAX_TINY_BYTES * calls
            && own().any(|entry| entry.kind.is_point_to_point());
        claims.extend(
            account.claim(calls * ledger.network.worst_latency_ns, |site, entry| {
                let is_tiny = tiny.contains_key(site)
                    || (entry.kind == CallKind::Wait
                        && has_only_tiny_messages
                        && entry.calls >= 10.0);
                if is_tiny { entry.unclaimed_ns } else { 0.0 }
            }),
        );
    }

    let reason = describe_tiny_calls(source, total, &claims);
    let remedy = "Collect the values in an array, and pass them in one call. Starting a message costs as much as \
                  thousands of its bytes.";
    Some(Loss::new(SlowCause::TinyMessages, claims, reason, remedy))
}

/// Returns words such as `, on 5000 messages of only 8 B each`.
fn describe_tiny_calls<'a>(
    source: &'a CallSite,
    total: &SiteTotal,
    claims: &[Claim],
) -> Phrase<'a> {
    let size = words::bytes((total.bytes / total.calls).round() as u64);
    let phrase = Phrase::new(match CallKind::of(&source.call) {
        CallKind::Collective => format!(
            ", on {:.0} calls with only about {size} each",
            total.calls / total.ranks
        ),
        _ => format!(", on {} messages of only {size} each", total.calls),
    });

    // The time of a nonblocking send shows up in its wait, so the sentence may not have named it yet.
    if is_named(source, claims) {
        phrase
    } else {
        phrase
            .then(Phrase::new(" from "))
            .then(Phrase::of_site(source))
    }
}

/// A site at which one rank sends to each of the others in turn, or receives from each.
struct Fan<'l, 'a> {
    root: &'l Account<'a>,
    site: &'a CallSite,
    entry: &'l Entry,
}

pub(super) fn loop_of_sends<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let fans = fans(ledger);
    let is_all_to_all = ledger.accounts.len() >= 4 && fans.len() == ledger.accounts.len();
    if fans.len() != 1 && !is_all_to_all {
        return None;
    }
    let own_fans = fans.values().next()?;
    let main = own_fans
        .iter()
        .max_by(|one, other| one.entry.spent_ns.total_cmp(&other.entry.spent_ns))?;
    let root = main.root.number();

    // Whatever takes longer than this is waiting, which a collective would not cure.
    let network = ledger.network;
    let limit_ns = own_fans
        .iter()
        .map(|fan| {
            fan.entry.calls * network.worst_latency_ns
                + SLOW_TRANSFER_FACTOR * network.transfer_ns(0.0, fan.entry.bytes)
        })
        .sum();
    let claims = ledger.accounts.iter().flat_map(|account| {
        let is_of_fan = |site: &CallSite, entry: &Entry| match fans.get(&account.number()) {
            Some(own) => own.iter().any(|fan| fan.site == site),
            None => own_fans.iter().any(|fan| is_other_end(fan, entry)),
        };
        let is_nonblocking = account
            .entries
            .iter()
            .any(|(site, entry)| site.call.starts_with("MPI_I") && is_of_fan(site, entry));
        account.claim(limit_ns, |site, entry| {
            let counts = is_of_fan(site, entry) || (is_nonblocking && entry.kind == CallKind::Wait);
            if counts { entry.unclaimed_ns } else { 0.0 }
        })
    });

    let claims: Vec<Claim> = claims.collect();

    let who = if is_all_to_all {
        "each rank".into()
    } else {
        format!("rank {root}")
    };
    let verb = if main.entry.kind == CallKind::Receive {
        "receives from"
    } else {
        "sends to"
    };
    let mut reason = Phrase::new(format!(", while {who} {verb} the others one by one"));
    if !is_named(main.site, &claims) {
        reason = reason
            .then(Phrase::new(" with "))
            .then(Phrase::of_site(main.site));
    }

    let remedy = collective_for(own_fans, is_all_to_all);
    Some(Loss::new(SlowCause::LoopOfSends, claims, reason, remedy))
}

/// Says which collective would do the work of one rank's fans.
fn collective_for(fans: &[Fan], is_all_to_all: bool) -> &'static str {
    let receives = fans.iter().any(|fan| fan.entry.kind == CallKind::Receive);
    let sends = fans.iter().any(|fan| fan.entry.kind != CallKind::Receive);
    if is_all_to_all {
        "Replace the loop with MPI_Allgather if all ranks get the same data, or else with MPI_Alltoall."
    } else if sends && receives {
        "Replace the loops with MPI_Bcast or MPI_Scatter, and MPI_Gather or MPI_Reduce. MPI_Allreduce combines values \
         and gives all ranks the result."
    } else if sends {
        "Replace the loop with MPI_Bcast if all ranks get the same data, or else with MPI_Scatter."
    } else {
        "Replace the loop with MPI_Reduce if the values are only combined, or else with MPI_Gather."
    }
}

/// Returns the fans of each rank that has any.
fn fans<'l, 'a>(ledger: &'l Ledger<'a>) -> BTreeMap<u32, Vec<Fan<'l, 'a>>> {
    let size = ledger.accounts.len();
    let mut fans: BTreeMap<u32, Vec<Fan>> = BTreeMap::new();
    for root in &ledger.accounts {
        // Of three ranks, the middle one reaches all others merely by talking to its neighbours.
        if size < 3 || (size == 3 && root.number() != 0) {
            continue;
        }
        for (&site, entry) in &root.entries {
            let peers = if entry.kind == CallKind::Receive {
                &entry.received
            } else {
                &entry.sent
            };
            let counts: Vec<u64> = peers
                .iter()
                .filter(|(peer, _)| **peer != root.number())
                .map(|(_, count)| *count)
                .collect();
            let is_even = counts.iter().all(|count| count.abs_diff(counts[0]) <= 1);
            if counts.len() == size - 1 && is_even && goes_round(root, site) {
                fans.entry(root.number())
                    .or_default()
                    .push(Fan { root, site, entry });
            }
        }
    }
    fans
}

/// Whether a site changes its peer with each call, and does not finish with one peer first.
fn goes_round(account: &Account, site: &CallSite) -> bool {
    let rank = account.rank;
    let is_sent = CallKind::of(&site.call) != CallKind::Receive;
    let events = rank
        .snapshot
        .events
        .iter()
        .filter(|event| event.is_sent == is_sent && rank.site(event.site) == site);
    let peers: Vec<u32> = events.map(|event| event.peer).collect();
    let repeats = peers.windows(2).filter(|pair| pair[0] == pair[1]).count();
    repeats <= peers.len() / 10
}

/// Whether an entry of another rank has the other ends of a fan's messages, and no others.
fn is_other_end(fan: &Fan, entry: &Entry) -> bool {
    let peers = if fan.entry.kind == CallKind::Receive {
        &entry.sent
    } else {
        &entry.received
    };
    peers.keys().eq([&fan.root.number()])
}
