//! Finds the time that ranks waited for others that have more work over the whole run.

use std::collections::BTreeMap;

use skep_model::{CallSite, Frame, SlowCause, words};

use super::calls::CallKind;
use super::ledger::{Account, Entry, Ledger};
use super::loss::{Claim, Loss, Phrase, by_rank, main_site, total_ns, worst_hit};

/// A rank's work at one place is its own if no other rank does this part as much there.
const MAX_SHARED_PART: f64 = 0.1;
/// A few samples at a line may be chance, so they must stand for this part of the run.
const MIN_SAMPLED_PART: f64 = 0.03;

pub(super) const SERIAL_REMEDY: &str = "Share that part among the ranks, or make it shorter. More ranks cannot speed up what one does alone.";
pub(super) const IMBALANCE_REMEDY: &str = "Share the work more evenly. If its cost varies, deal it out in small pieces, in turn or on demand.";
const LATE_SENDER_REMEDY: &str = "Move work from the senders to the receivers. Or receive with MPI_Irecv, and do other work until the data is needed.";

pub(super) fn serial_part<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let busiest = ledger.greatest(|account| account.busy_ns);
    let others: Vec<&Account> = ledger.others(busiest).collect();
    let next_busiest_ns = others
        .iter()
        .map(|account| account.busy_ns)
        .reduce(f64::max)?;
    let serial_ns = if next_busiest_ns < 0.05 * busiest.busy_ns {
        busiest.busy_ns - next_busiest_ns
    } else {
        let by_calls = own_work_between_calls(busiest, &others);
        by_calls
            .max(own_work_in_samples(busiest, &others, ledger.elapsed_ns))
            .min(busiest.busy_ns)
    };

    // If the others have as much work of their own, the ranks only take turns.
    let lead_ns = busiest.busy_ns - mean_busy_ns(&others);
    if serial_ns <= 0.0 || lead_ns < 0.5 * serial_ns || serial_ns < 0.3 * lead_ns {
        return None;
    }

    let claims: Vec<Claim> = others
        .iter()
        .flat_map(|account| wait_for_serial_part(account, busiest, serial_ns))
        .collect();
    let place = hot_place(busiest, &others, serial_ns);
    let loss = if others.len() == 1 && is_one_way(&claims, &[busiest]) {
        let text = format!(
            ", waiting for rank {}, which computes before it sends",
            busiest.number()
        );
        Loss::new(
            SlowCause::LateSender,
            claims,
            Phrase::new(text).then(place),
            LATE_SENDER_REMEDY,
        )
    } else {
        let text = format!(
            ", waiting for rank {}, which works alone for {}",
            busiest.number(),
            words::nanoseconds(serial_ns as u64)
        );
        Loss::new(
            SlowCause::SerialPart,
            claims,
            Phrase::new(text).then(place),
            SERIAL_REMEDY,
        )
    };
    Some(Loss {
        waits_for: vec![busiest.number()],
        explained_computing: BTreeMap::from([(busiest.number(), serial_ns)]),
        ..loss
    })
}

/// A rank waits for a serial part where it has had no work of its own, if there is such a call. Its
/// other waits are then left for other causes.
fn wait_for_serial_part<'a>(
    account: &Account<'a>,
    busiest: &Account,
    serial_ns: f64,
) -> Vec<Claim<'a>> {
    let without_work = account.claim(serial_ns, |_, entry| {
        let has_worked = entry.before_ns > MAX_SHARED_PART * entry.spent_ns;
        if has_worked { 0.0 } else { entry.unclaimed_ns }
    });
    if total_ns(&without_work) >= 0.9 * serial_ns {
        without_work
    } else {
        account.claim_wait_for(busiest, serial_ns)
    }
}

/// Returns the work that a rank does between calls between which no other rank works.
fn own_work_between_calls(busiest: &Account, others: &[&Account]) -> f64 {
    let is_own = |site: &CallSite, entry: &Entry| {
        let mut entries = others.iter().filter_map(|other| other.entries.get(site));
        entries.all(|other| other.before_ns < MAX_SHARED_PART * entry.before_ns)
    };
    let own: Vec<(&&CallSite, &Entry)> = busiest
        .entries
        .iter()
        .filter(|(site, entry)| is_own(site, entry))
        .collect();
    let own_ns: f64 = own.iter().map(|(_, entry)| entry.before_ns).sum();

    // The others may do the same work before other calls, as when they send and this rank receives.
    let shares_other_work = busiest.busy_ns - own_ns >= 0.5 * mean_busy_ns(others);
    if shares_other_work {
        return own_ns;
    }
    let hands_out = own.iter().filter(|(site, entry)| {
        entry.kind == CallKind::Send
            || site.call == "MPI_Bcast"
            || site.call.starts_with("MPI_Scatter")
    });
    let preparing_ns: f64 = hands_out.map(|(_, entry)| entry.before_ns).sum();
    let have_no_work_meanwhile = others.iter().all(|other| {
        let wait = other.longest_wait(|kind| kind != CallKind::Wait);
        wait.is_some_and(|wait| {
            wait.before_ns < MAX_SHARED_PART * preparing_ns
                && wait.unclaimed_ns > 0.5 * preparing_ns
        })
    });
    if have_no_work_meanwhile {
        preparing_ns
    } else {
        0.0
    }
}

/// Returns the time that a rank spends at lines that no other rank runs.
fn own_work_in_samples(busiest: &Account, others: &[&Account], elapsed_ns: f64) -> f64 {
    let mut own = samples_by_line(busiest);
    own.retain(|_, ns| *ns >= MIN_SAMPLED_PART * elapsed_ns);
    for other in others {
        for line in samples_by_line(other).keys() {
            own.remove(line);
        }
    }
    own.values().sum()
}

pub(super) fn imbalance<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let busiest = ledger.greatest(|account| account.busy_ns);
    let claims: Vec<Claim> = ledger
        .others(busiest)
        .flat_map(|account| account.claim_wait_for(busiest, busiest.busy_ns - account.busy_ns))
        .collect();
    if claims.is_empty() {
        return None;
    }

    let waiters: Vec<&Account> = worst_hit(&by_rank(&claims))
        .into_iter()
        .filter_map(|rank| ledger.account(rank))
        .collect();
    let lead_ns = busiest.busy_ns - mean_busy_ns(&waiters);
    let late: Vec<&Account> = ledger
        .accounts
        .iter()
        .filter(|account| account.busy_ns >= busiest.busy_ns - 0.1 * lead_ns)
        .collect();
    let waits_for: Vec<u32> = late.iter().map(|account| account.number()).collect();

    let mut reason = Phrase::new(waiting_for_longer_work(
        &waits_for,
        mean_busy_ns(&late) / mean_busy_ns(&waiters),
    ));
    let is_late_sender = is_one_way(&claims, &late);
    if is_late_sender {
        reason.text += " before sending";
    }
    let reason = reason.then(hot_place(busiest, &waiters, lead_ns));
    let loss = if is_late_sender {
        Loss::new(SlowCause::LateSender, claims, reason, LATE_SENDER_REMEDY)
    } else {
        Loss::new(SlowCause::Imbalance, claims, reason, IMBALANCE_REMEDY)
    };
    Some(Loss { waits_for, ..loss })
}

/// Returns words such as `, waiting for rank 0, which computes 3.1 times as long`.
pub(super) fn waiting_for_longer_work(late: &[u32], ratio: f64) -> String {
    const MAX_RATIO: f64 = 20.0;
    let verb = if late.len() == 1 {
        "computes"
    } else {
        "compute"
    };
    let how_long = if ratio < MAX_RATIO {
        format!("{ratio:.1} times as long")
    } else {
        "far longer".into()
    };
    format!(
        ", waiting for {}, which {verb} {how_long}",
        words::ranks(late.iter().copied())
    )
}

/// Whether the time went on waiting for messages from the late ranks, which never get any back.
fn is_one_way(claims: &[Claim], late: &[&Account]) -> bool {
    let awaits_message =
        main_site(claims).is_some_and(|site| CallKind::of(&site.call).awaits_message());
    let is_only_sender = |account: &&Account| {
        let links = &account.rank.snapshot.links;
        links.iter().any(|link| link.sent > 0) && links.iter().all(|link| link.received == 0)
    };
    awaits_message && late.iter().all(is_only_sender)
}

fn mean_busy_ns(accounts: &[&Account]) -> f64 {
    accounts.iter().map(|account| account.busy_ns).sum::<f64>() / accounts.len() as f64
}

fn samples_by_line<'a>(account: &Account<'a>) -> BTreeMap<&'a Frame, f64> {
    let mut lines = BTreeMap::new();
    for sample in &account.rank.snapshot.samples.sites {
        if let Some(frame) = &account.rank.site(sample.site).frame {
            *lines.entry(frame).or_default() += sample.ns as f64;
        }
    }
    lines
}

/// Says where a rank computes for `extra_ns` longer than `others` do, as in `, mostly at solve.c:41`.
/// The phrase is empty if the samples do not show that.
pub(super) fn hot_place<'a>(
    account: &Account<'a>,
    others: &[&Account<'a>],
    extra_ns: f64,
) -> Phrase<'a> {
    let mut lines = samples_by_line(account);
    for other in others {
        for (line, ns) in samples_by_line(other) {
            if let Some(own_ns) = lines.get_mut(line) {
                *own_ns -= ns / others.len() as f64;
            }
        }
    }
    let Some((&frame, &line_ns)) = lines.iter().max_by(|one, other| one.1.total_cmp(other.1))
    else {
        return Phrase::default();
    };

    let in_function = lines
        .iter()
        .filter(|(line, _)| line.function == frame.function);
    let function_ns: f64 = in_function.map(|(_, ns)| ns).sum();
    let text = match (frame.place(), &frame.function) {
        (Some(place), _) if line_ns >= 0.5 * extra_ns => format!(", mostly at {place}"),
        (Some(place), Some(function)) if function_ns >= 0.5 * extra_ns => {
            format!(", mostly in {function} around {place}")
        }
        (None, Some(function)) if function_ns >= 0.5 * extra_ns => {
            format!(", mostly in {function}")
        }
        _ => return Phrase::default(),
    };
    Phrase {
        text,
        lines: vec![frame],
    }
}
