//! Finds the time that ranks waited for messages, although all have as much work.

use std::collections::{BTreeMap, BTreeSet};

use skep_model::{SlowCause, words};

use super::calls::CallKind;
use super::ledger::{Account, Entry, Ledger};
use super::loss::{Claim, Loss, Phrase, by_rank, by_site, worst_hit};

/// With two ranks, a chain is only a late sender.
const MIN_CHAIN: usize = 3;
/// MPI buffers a smaller message, so its send does not wait for the receiver.
const MIN_UNBUFFERED_BYTES: f64 = 4096.0;

pub(super) fn chain<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    chain_of_work(ledger).or_else(|| chain_of_sends(ledger))
}

/// Each rank receives, works, and only then sends to the next.
fn chain_of_work<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let is_receive = |kind| matches!(kind, CallKind::Receive | CallKind::Wait);
    let wait_ns = |account: &Account| account.total(is_receive, |entry| entry.unclaimed_ns);
    let last = ledger.greatest(wait_ns);
    let path = follow_waits(ledger, last, is_receive, Account::senders);
    let [_, relays @ .., first] = &path[..] else {
        return None;
    };
    if path.len() < MIN_CHAIN {
        return None;
    }

    // The first rank may have done other work just before, which all ranks share.
    let work_ns =
        |account: &&Account| account.total(|kind| kind == CallKind::Send, |entry| entry.before_ns);
    let longest_turn_ns = relays.iter().map(work_ns).fold(0.0, f64::max);
    let turns_ns = relays.iter().map(work_ns).sum::<f64>() + work_ns(first).min(longest_turn_ns);
    let waits_for_all_turns = (0.75 * turns_ns..=2.0 * turns_ns).contains(&wait_ns(last));
    let busiest_relay_ns = relays.iter().map(|relay| relay.busy_ns).fold(0.0, f64::max);
    let is_first_slower = first.busy_ns > busiest_relay_ns + 0.5 * wait_ns(last);
    if !waits_for_all_turns || is_first_slower {
        return None;
    }

    let claims = ledger
        .accounts
        .iter()
        .flat_map(|account| account.claim_from(wait_ns(last), is_receive))
        .collect();
    let reason = ", each waiting for its neighbour's work, so that the ranks run one at a time";
    let remedy = "Do the work that needs no message before you receive, or pass the data on in pieces. MPI_Scan gives \
                  each rank a running total without a chain.";
    Some(with_knock_on(
        ledger,
        Loss::new(SlowCause::Chain, claims, Phrase::new(reason), remedy),
    ))
}

/// Each rank's large send waits for the next rank, which is still in its own send.
fn chain_of_sends<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let is_send = |kind| kind == CallKind::Send;
    let send_ns = |account: &Account| account.total(is_send, |entry| entry.unclaimed_ns);
    let first = ledger.greatest(send_ns);
    let mut path = follow_waits(ledger, first, is_send, |_, entry| {
        let is_large = entry.bytes >= MIN_UNBUFFERED_BYTES * entry.calls;
        if is_large {
            entry.sent.keys().copied().collect()
        } else {
            Vec::new()
        }
    });

    // The sends end one after the other, so each rank spends one transfer less than the one before.
    let step_ns = send_ns(first) / path.len() as f64;
    let steps = path.windows(2).take_while(|pair| {
        send_ns(pair[1]) > 0.3 * step_ns && send_ns(pair[0]) - send_ns(pair[1]) > 0.3 * step_ns
    });
    let length = 1 + steps.count();
    path.truncate(length);
    let last = path.last()?;
    let has_even_work = path
        .iter()
        .all(|account| (account.busy_ns - first.busy_ns).abs() < 0.25 * send_ns(first));
    if length < MIN_CHAIN || send_ns(first) < 2.0 * send_ns(last) || !has_even_work {
        return None;
    }

    let claims = ledger.accounts.iter().flat_map(|account| {
        let spent_ns = account.total(CallKind::is_point_to_point, |entry| entry.unclaimed_ns);
        account.claim_from(spent_ns - send_ns(last), CallKind::is_point_to_point)
    });
    let reason =
        ", each waiting until its neighbour has sent, so that the messages travel one at a time";
    let remedy = "Send and receive at once, with MPI_Sendrecv, or with MPI_Irecv, MPI_Isend and MPI_Waitall.";
    Some(with_knock_on(
        ledger,
        Loss::new(
            SlowCause::Chain,
            claims.collect(),
            Phrase::new(reason),
            remedy,
        ),
    ))
}

/// Returns `start`, the one rank that it mostly waits for, the one that that waits for, and so on.
fn follow_waits<'l, 'a>(
    ledger: &'l Ledger<'a>,
    start: &'l Account<'a>,
    is_wanted: impl Fn(CallKind) -> bool,
    peers_at: impl Fn(&Account<'a>, &Entry) -> Vec<u32>,
) -> Vec<&'l Account<'a>> {
    let longest_ns = start.total(&is_wanted, |entry| entry.unclaimed_ns);
    let least_ns = 0.25 * longest_ns / ledger.accounts.len() as f64;
    let mut path = vec![start];
    let mut seen = BTreeSet::from([start.number()]);
    let mut account = start;
    while let Some(wait) = account.longest_wait(&is_wanted)
        && wait.unclaimed_ns > least_ns
        && let [peer] = peers_at(account, wait)[..]
        && let Some(next) = ledger.account(peer)
        && seen.insert(peer)
    {
        path.push(next);
        account = next;
    }
    path
}

pub(super) fn late_senders<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let mut claims = Vec::new();
    let mut senders_by_rank = BTreeMap::new();
    for account in &ledger.accounts {
        let Some(wait) = account.longest_wait(CallKind::awaits_message) else {
            continue;
        };
        let senders = account.senders(wait);
        let sender_accounts = || senders.iter().filter_map(|&rank| ledger.account(rank));

        // While a sender is inside its send, it is the transfer that takes the time.
        let sending_ns = sender_accounts()
            .map(|sender| sender.total(|kind| kind == CallKind::Send, |entry| entry.spent_ns));
        let waited_ns = account.total(CallKind::awaits_message, |entry| entry.unclaimed_ns)
            - sending_ns.fold(transfer_ns(ledger, account), f64::max);
        // A sender cannot be later than it has computed for.
        let senders_busy_ns: f64 = sender_accounts().map(|sender| sender.busy_ns).sum();
        claims.extend(account.claim_from(waited_ns.min(senders_busy_ns), CallKind::awaits_message));
        senders_by_rank.insert(account.number(), senders);
    }
    if claims.is_empty() {
        return None;
    }

    let waiters = worst_hit(&by_rank(&claims));
    let senders: BTreeSet<u32> = waiters
        .iter()
        .flat_map(|rank| &senders_by_rank[rank])
        .copied()
        .collect();
    let wait_for_each_other = waiters.iter().any(|rank| senders.contains(rank));
    let who = match senders.len() {
        _ if wait_for_each_other => "each other, since they compute before they send".into(),
        1 => format!(
            "{}, which computes before it sends",
            words::ranks(senders.iter().copied())
        ),
        _ => format!(
            "{}, which compute before they send",
            words::ranks(senders.iter().copied())
        ),
    };
    let reason = Phrase::new(format!(", waiting for {who}")).then(latest_send(ledger, &senders));
    let remedy = "Send as soon as the data is ready, before other work. Or receive with MPI_Irecv, and do other work \
                  until the data is needed.";

    let mut loss = Loss::new(SlowCause::LateSender, claims, reason, remedy);
    if !wait_for_each_other {
        loss.waits_for = senders.into_iter().collect();
    }
    Some(with_knock_on(ledger, loss))
}

/// Returns the time that a rank's own messages may have taken, if nobody was late.
fn transfer_ns(ledger: &Ledger, account: &Account) -> f64 {
    let links = &account.rank.snapshot.links;
    let messages = links.iter().map(|link| link.received as f64).sum();
    let bytes = account
        .entries
        .values()
        .filter(|entry| !entry.sent.is_empty() || !entry.received.is_empty());
    ledger
        .network
        .transfer_ns(messages, bytes.map(|entry| entry.bytes).sum())
}

/// Names the send before which the senders compute for longest, as in ` at ring.c:23`.
fn latest_send<'a>(ledger: &Ledger<'a>, senders: &BTreeSet<u32>) -> Phrase<'a> {
    let entries = senders
        .iter()
        .filter_map(|&rank| ledger.account(rank))
        .flat_map(|account| &account.entries);
    let sends = entries.filter(|(_, entry)| !entry.sent.is_empty());
    match by_site(sends.map(|(&site, entry)| (site, entry.before_ns))).first() {
        Some((site, _)) => Phrase {
            text: site.location(),
            lines: site.frame.iter().collect(),
        },
        None => Phrase::default(),
    }
}

/// A rank that has waited is late itself, so the others wait for it where they next meet.
fn with_knock_on<'a>(ledger: &Ledger<'a>, loss: Loss<'a>) -> Loss<'a> {
    let waits = by_rank(&loss.claims);
    let longest_ns = waits.values().copied().fold(0.0, f64::max);
    let knock_on: Vec<Claim> = ledger
        .accounts
        .iter()
        .flat_map(|account| {
            let own_ns = waits.get(&account.number()).unwrap_or(&0.0);
            account.claim_from(longest_ns - own_ns, CallKind::is_meeting)
        })
        .collect();
    Loss { knock_on, ..loss }
}
