//! Finds the one-sided mistakes that show only when the logs of several calls or ranks are compared.
//!
//! The logs are samples. So a finding rests on rows that are there, and never on one that is
//! missing, unless its table says that it is complete.

mod assertions;
mod bounds;
mod epochs;
mod races;

use std::collections::BTreeSet;
use std::ops::Range;

use skep_model::windows::{OneSided, WindowAccess, WindowLog};
use skep_model::{CallSite, FindingKind, RankState};

use super::{LocalMistake, MAX_FINDINGS_PER_KIND};
use crate::findings::{Observation, finding};
use crate::world::{Rank, World};

/// Each check gives up after this many comparisons. Forged logs could otherwise keep it busy.
const MAX_COMPARISONS: usize = 4_000_000;

/// One call that has a part in a mistake.
#[derive(Clone, Copy)]
struct Party<'a> {
    rank: Rank<'a>,
    site: &'a CallSite,
}

/// One occurrence of a mistake.
struct Breach<'a> {
    kind: FindingKind,
    parties: Vec<Party<'a>>,
    message: String,
    advice: &'static str,
}

/// The first breach at each set of lines.
#[derive(Default)]
struct Breaches<'a> {
    found: Vec<Breach<'a>>,
    sites: BTreeSet<(FindingKind, BTreeSet<&'a CallSite>)>,
}

/// An access, together with the bytes of its target's window that it spans.
struct PlacedAccess<'a> {
    origin: Party<'a>,
    target: Rank<'a>,
    access: &'a WindowAccess,
    /// These are wide enough for any product of forged numbers.
    bytes: Range<i128>,
}

pub(crate) fn window_mistakes(world: &World) -> Vec<LocalMistake> {
    let mut breaches = Breaches::default();
    bounds::check(world, &mut breaches);

    let epochs = epochs::Epochs::of(world);
    assertions::check(world, &epochs, &mut breaches);
    races::check(world, &epochs, &mut breaches);
    breaches
        .found
        .into_iter()
        .map(Breach::into_mistake)
        .collect()
}

/// A rank without records may have been changing its tables while they were read.
fn one_sided(rank: Rank<'_>) -> Option<&OneSided> {
    rank.snapshot.records.as_ref()?;
    rank.snapshot.one_sided.as_ref()
}

fn logs<'a>(world: &World<'a>) -> impl Iterator<Item = (Rank<'a>, &'a WindowLog)> {
    world
        .ranks
        .values()
        .filter_map(|&rank| Some((rank, &one_sided(rank)?.log)))
}

impl<'a> Party<'a> {
    fn at(rank: Rank<'a>, site: u32) -> Self {
        Self {
            rank,
            site: rank.site(site),
        }
    }

    /// Names the call, as in `MPI_Put at halo.c:31`.
    fn call(self) -> String {
        format!("{}{}", self.site.call, self.site.location())
    }
}

impl<'a> PlacedAccess<'a> {
    /// Returns `None` if the target has not published its part of the window, or if MPI may have
    /// refused the access.
    fn new(world: &World<'a>, origin: Rank<'a>, access: &'a WindowAccess) -> Option<Self> {
        if one_sided(origin)?.window(access.window)?.has_failed {
            return None;
        }
        let target = *world.ranks.get(&access.target)?;
        let window = one_sided(target)?.window(access.window)?;
        let base = i128::from(access.displacement) * i128::from(window.unit);
        Some(Self {
            origin: Party::at(origin, access.site),
            target,
            access,
            bytes: base + i128::from(access.first)..base + i128::from(access.end),
        })
    }

    /// Returns the parts that the access is sure to touch. With gaps, those are only its two ends.
    fn touched(&self) -> [Range<i128>; 2] {
        let Range { start, end } = self.bytes;
        if self.access.is_dense {
            [start..end, start..end]
        } else {
            [start..start + 1, end - 1..end]
        }
    }

    fn touches(&self, bytes: &Range<i128>) -> bool {
        self.touched()
            .iter()
            .any(|part| part.start < bytes.end && bytes.start < part.end)
    }

    /// Says what the origin did, as in `wrote to rank 0's window at displacement 2 with MPI_Put at
    /// halo.c:31`.
    fn deed(&self) -> String {
        let verb = if self.access.kind.writes() {
            "wrote to"
        } else {
            "read"
        };
        format!(
            "{verb} rank {}'s window at displacement {} with {}",
            self.target.number(),
            self.access.displacement,
            self.origin.call()
        )
    }
}

impl<'a> Breaches<'a> {
    /// The words are made only for a breach that is kept.
    fn add(
        &mut self,
        kind: FindingKind,
        parties: &[Party<'a>],
        advice: &'static str,
        message: impl FnOnce() -> String,
    ) {
        let of_kind = self
            .found
            .iter()
            .filter(|breach| breach.kind == kind)
            .count();
        let sites = parties.iter().map(|party| party.site).collect();
        if of_kind < MAX_FINDINGS_PER_KIND && self.sites.insert((kind, sites)) {
            self.found.push(Breach {
                kind,
                parties: parties.to_vec(),
                message: message(),
                advice,
            });
        }
    }
}

impl Breach<'_> {
    fn into_mistake(self) -> LocalMistake {
        // MPI may notice an access out of bounds on either side, and as late as the epoch's end.
        let may_have_failed = |party: &&Party| {
            let current = party.rank.current_site();
            self.kind == FindingKind::WindowAccess
                && party.rank.snapshot.doing == RankState::Waiting
                && (current == party.site || current.call.starts_with("MPI_Win_"))
        };
        let interrupted = self.parties.iter().filter(may_have_failed);
        let interrupted_ranks = interrupted.map(|party| party.rank.number()).collect();

        let observations = self.parties.iter().map(|party| Observation {
            ranks: vec![party.rank],
            site: party.site,
            message: self.message.clone(),
        });
        let message = format!("{} {}", self.message, self.advice);
        LocalMistake {
            finding: finding(
                self.kind,
                message,
                observations.collect(),
                Some(self.advice.into()),
            ),
            interrupted_ranks,
        }
    }
}
