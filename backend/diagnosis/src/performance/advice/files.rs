//! Finds the time that went on files, through MPI or not.

use std::collections::BTreeMap;

use skep_model::{CallSite, SlowCause, words};

use super::calls::CallKind;
use super::ledger::{Account, Ledger};
use super::loss::{Claim, Loss, Phrase, by_rank, by_site, total_ns, worst_hit};

/// A library function that works on files has one of these in its name.
const FILE_FUNCTIONS: [&str; 9] = [
    "read", "write", "sync", "flush", "open", "close", "printf", "scanf", "fput",
];

pub(super) fn file_io<'a>(ledger: &Ledger<'a>) -> Option<Loss<'a>> {
    let claims = time_in_mpi_files(ledger);
    let plain: BTreeMap<u32, f64> = ledger
        .accounts
        .iter()
        .map(|account| (account.number(), plain_ns(account)))
        .collect();
    let is_mostly_plain = plain.values().sum::<f64>() > total_ns(&claims);
    if claims.is_empty() && !is_mostly_plain {
        return None;
    }

    let slowest = ledger.greatest(own_file_ns);
    let knock_on = waits_for_files_of(slowest, ledger);
    let mut reason = if is_mostly_plain {
        Phrase::new(" reading or writing files").then(hottest_file_call(slowest))
    } else {
        Phrase::new(", working on files")
    };
    let is_awaited = total_ns(&knock_on) > 0.5 * own_file_ns(slowest)
        && total_ns(&knock_on) > 0.25 * (total_ns(&claims) + plain.values().sum::<f64>());
    let mut waits_for = Vec::new();
    let remedy = if is_awaited {
        reason.text += &format!(
            ", while {} waited",
            words::ranks(worst_hit(&by_rank(&knock_on)))
        );
        waits_for.push(slowest.number());
        "Read and write less often, in large binary blocks. With MPI-IO, such as MPI_File_write_at_all, each rank can \
         handle its own part."
    } else {
        "Read and write less often, and in large binary blocks. With MPI-IO, prefer collective calls such as \
         MPI_File_write_at_all."
    };

    Some(Loss {
        knock_on,
        lost_computing: plain.clone(),
        explained_computing: plain,
        waits_for,
        ..Loss::new(SlowCause::FileIo, claims, reason, remedy)
    })
}

/// The threads' time on files may add up to more than the rank's.
fn plain_ns(account: &Account) -> f64 {
    (account.rank.snapshot.samples.file_io_ns as f64).min(account.busy_ns)
}

fn independent_ns(account: &Account) -> f64 {
    account.total(
        |kind| kind == CallKind::IndependentFile,
        |entry| entry.spent_ns,
    )
}

/// Returns the time that a rank spent on files without the other ranks.
fn own_file_ns(account: &Account) -> f64 {
    plain_ns(account) + independent_ns(account)
}

/// In a collective call, all but the last rank to come also wait for that one. So only the time of
/// the quickest rank is sure to be the file's.
fn time_in_mpi_files<'a>(ledger: &Ledger<'a>) -> Vec<Claim<'a>> {
    let mut least_ns: BTreeMap<&CallSite, f64> = BTreeMap::new();
    for (&site, entry) in ledger.accounts.iter().flat_map(|account| &account.entries) {
        if entry.kind == CallKind::CollectiveFile {
            let least = least_ns.entry(site).or_insert(entry.spent_ns);
            *least = least.min(entry.spent_ns);
        }
    }
    let claims = ledger.accounts.iter().flat_map(|account| {
        account.claim(f64::INFINITY, |site, entry| match entry.kind {
            CallKind::IndependentFile => entry.spent_ns,
            _ => least_ns.get(site).copied().unwrap_or(0.0),
        })
    });
    claims.collect()
}

/// Returns the time for which the other ranks waited while the slowest one worked on files.
fn waits_for_files_of<'a>(slowest: &Account, ledger: &Ledger<'a>) -> Vec<Claim<'a>> {
    let occupied_ns = |account: &Account| account.busy_ns + independent_ns(account);
    let mut waits = Vec::new();
    for account in ledger.others(slowest) {
        let lead_ns = occupied_ns(slowest) - occupied_ns(account);
        waits.extend(account.claim_wait_for(
            slowest,
            lead_ns.min(own_file_ns(slowest) - own_file_ns(account)),
        ));
    }
    waits
}

/// Returns words such as `, mostly at save.c:30`, if the samples show such a line.
fn hottest_file_call<'a>(account: &Account<'a>) -> Phrase<'a> {
    let samples = account.rank.snapshot.samples.sites.iter();
    let in_file_calls = samples
        .map(|sample| (account.rank.site(sample.site), sample.ns as f64))
        .filter(|(site, _)| FILE_FUNCTIONS.iter().any(|name| site.call.contains(name)));
    let sites = by_site(in_file_calls);
    if let Some(frame) = sites.first().and_then(|(site, _)| site.frame.as_ref())
        && let Some(place) = frame.place()
    {
        return Phrase {
            text: format!(", mostly at {place}"),
            lines: vec![frame],
        };
    }
    Phrase::default()
}
