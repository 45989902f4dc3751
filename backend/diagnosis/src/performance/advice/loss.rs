//! The time that one cause explains, and the sentence on it.

use std::collections::BTreeMap;

use skep_model::words::{self, percent};
use skep_model::{Advice, CallSite, Frame, SlowCause};

use super::ledger::Ledger;
use crate::findings::capitalized;

/// A rank is named if it lost at least this part of what the worst hit rank lost.
const MIN_NAMED_PART: f64 = 0.2;
/// Sites that have this part of a loss are named as if they had all of it.
const NEARLY_ALL: f64 = 0.85;

/// Some of one rank's time at one site.
pub(super) struct Claim<'a> {
    pub rank: u32,
    pub site: &'a CallSite,
    pub ns: f64,
}

pub(super) struct Loss<'a> {
    pub cause: SlowCause,
    /// The time in MPI that the sentence is about.
    pub claims: Vec<Claim<'a>>,
    /// The waits elsewhere that follow from the same cause.
    pub knock_on: Vec<Claim<'a>>,
    /// The time outside MPI that each rank lost.
    pub lost_computing: BTreeMap<u32, f64>,
    /// The computing of each rank that no later cause may take for uneven work.
    pub explained_computing: BTreeMap<u32, f64>,
    pub waits_for: Vec<u32>,
    /// The words that follow `Rank 1 spent 40% of the run`, and the calls if there are claims.
    pub reason: Phrase<'a>,
    pub remedy: String,
}

/// Some words, with the source lines that they name.
#[derive(Default)]
pub(super) struct Phrase<'a> {
    pub text: String,
    pub lines: Vec<&'a Frame>,
}

impl<'a> Phrase<'a> {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            lines: Vec::new(),
        }
    }

    /// Names a call, as in `MPI_Send at ring.c:23`.
    pub fn of_site(site: &'a CallSite) -> Self {
        Self {
            text: format!("{}{}", site.call, site.location()),
            lines: site.frame.iter().collect(),
        }
    }

    pub fn then(mut self, next: Self) -> Self {
        self.text += &next.text;
        self.lines.extend(next.lines);
        self
    }
}

impl<'a> Loss<'a> {
    pub fn new(cause: SlowCause, claims: Vec<Claim<'a>>, reason: Phrase<'a>, remedy: &str) -> Self {
        Self {
            cause,
            claims,
            knock_on: Vec::new(),
            lost_computing: BTreeMap::new(),
            explained_computing: BTreeMap::new(),
            waits_for: Vec::new(),
            reason,
            remedy: remedy.into(),
        }
    }

    /// Returns the part of all ranks' time that was lost.
    pub fn share(&self, ledger: &Ledger) -> f64 {
        let in_mpi_ns: f64 = self
            .claims
            .iter()
            .chain(&self.knock_on)
            .map(|claim| claim.ns)
            .sum();
        let outside_ns: f64 = self.lost_computing.values().sum();
        let all_ns = ledger.elapsed_ns * ledger.accounts.len() as f64;
        ((in_mpi_ns + outside_ns) / all_ns).min(1.0)
    }

    pub fn to_advice(&self, ledger: &Ledger) -> Advice {
        let mut by_rank = by_rank(&self.claims);
        for (&rank, ns) in &self.lost_computing {
            *by_rank.entry(rank).or_default() += ns;
        }
        let ranks = worst_hit(&by_rank);
        let mean_ns = ranks.iter().map(|rank| by_rank[rank]).sum::<f64>() / ranks.len() as f64;

        let is_outside_mpi = self.lost_computing.values().sum::<f64>() > total_ns(&self.claims);
        let place = if is_outside_mpi {
            Phrase::default()
        } else {
            place_of(&self.claims)
        };
        let message = format!(
            "{} spent {} of the run{}{}.",
            capitalized(words::ranks(ranks.iter().copied())),
            percent((mean_ns / ledger.elapsed_ns).min(1.0)),
            place.text,
            self.reason.text,
        );

        let mut lines: Vec<Frame> = Vec::new();
        for &frame in place.lines.iter().chain(&self.reason.lines) {
            if frame.line.is_some() && !lines.iter().any(|known| known.place() == frame.place()) {
                lines.push(frame.clone());
            }
        }
        Advice {
            cause: self.cause,
            share: self.share(ledger),
            message,
            remedy: self.remedy.clone(),
            ranks,
            waits_for: self.waits_for.clone(),
            lines,
        }
    }
}

pub(super) fn total_ns(claims: &[Claim]) -> f64 {
    claims.iter().map(|claim| claim.ns).sum()
}

pub(super) fn by_rank(claims: &[Claim]) -> BTreeMap<u32, f64> {
    let mut totals = BTreeMap::new();
    for claim in claims {
        *totals.entry(claim.rank).or_default() += claim.ns;
    }
    totals
}

/// Returns the ranks that lost enough to be named, in order.
pub(super) fn worst_hit(by_rank: &BTreeMap<u32, f64>) -> Vec<u32> {
    let most_ns = by_rank.values().copied().fold(0.0, f64::max);
    let named = by_rank
        .iter()
        .filter(|(_, ns)| **ns >= MIN_NAMED_PART * most_ns);
    named.map(|(&rank, _)| rank).collect()
}

/// Sums times by site, and returns the costliest site first.
pub(super) fn by_site<'a>(
    times: impl IntoIterator<Item = (&'a CallSite, f64)>,
) -> Vec<(&'a CallSite, f64)> {
    let mut totals: BTreeMap<&CallSite, f64> = BTreeMap::new();
    for (site, ns) in times {
        *totals.entry(site).or_default() += ns;
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by(|one, other| other.1.total_cmp(&one.1));
    totals
}

/// Returns the site at which most of the time is claimed.
pub(super) fn main_site<'a>(claims: &[Claim<'a>]) -> Option<&'a CallSite> {
    let sites = by_site(claims.iter().map(|claim| (claim.site, claim.ns)));
    Some(sites.first()?.0)
}

/// Whether the sentence on these claims names the site by itself.
pub(super) fn is_named(site: &CallSite, claims: &[Claim]) -> bool {
    named_sites(claims).0.contains(&site)
}

/// Returns words such as ` in MPI_Recv at ring.c:23`.
fn place_of<'a>(claims: &[Claim<'a>]) -> Phrase<'a> {
    let (sites, are_nearly_all) = named_sites(claims);
    let opening = if are_nearly_all {
        " in "
    } else {
        " in calls such as "
    };
    let mut place = Phrase::default();
    for (site, joint) in sites.into_iter().zip([opening, " and "]) {
        place = place.then(Phrase::new(joint)).then(Phrase::of_site(site));
    }
    place
}

/// Returns the one or two sites that a sentence names, and whether they have nearly all of the time.
fn named_sites<'a>(claims: &[Claim<'a>]) -> (Vec<&'a CallSite>, bool) {
    let nearly_all_ns = NEARLY_ALL * total_ns(claims);
    match by_site(claims.iter().map(|claim| (claim.site, claim.ns)))[..] {
        [] => (Vec::new(), true),
        [(first, first_ns), ..] if first_ns >= nearly_all_ns => (vec![first], true),
        [(first, first_ns), (second, second_ns), ..] if first_ns + second_ns >= nearly_all_ns => {
            (vec![first, second], true)
        }
        [(first, _), ..] => (vec![first], false),
    }
}
