//! Turns the mistakes that each rank has found in its own calls into findings.

use std::collections::BTreeMap;

use skep_model::{CallSite, Finding, FindingKind, RankSnapshot, RankState, Violation};

use super::{Occurrences, add_occurrences};
use crate::findings::{Observation, finding, subject};
use crate::world::{Rank, World};

/// The violations of all ranks make one finding if they have the same key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    kind: FindingKind,
    site: &'a CallSite,
    other_site: Option<&'a CallSite>,
}

/// A mistake, and the ranks that ended inside the call in which they made it.
pub(crate) struct LocalMistake {
    pub finding: Finding,
    pub interrupted_ranks: Vec<u32>,
}

/// Returns the mistakes in the order in which the ranks made them, since a later one often follows
/// from an earlier one.
pub(crate) fn local_mistakes(world: &World) -> Vec<LocalMistake> {
    let is_waiting = |rank: &Rank| rank.snapshot.doing == RankState::Waiting;
    mistakes_among(world, |snapshot| &snapshot.violations, is_waiting)
}

/// Returns the arguments that are mistakes only if a rank has failed because of them. A rank may
/// have done so after the call returned its error, as long as it has made no further call.
pub(crate) fn excused_mistakes(world: &World) -> Vec<LocalMistake> {
    mistakes_among(world, |snapshot| snapshot.excused.as_slice(), |_| true)
}

/// `is_interrupted` says whether a rank's last call may be why it ended.
fn mistakes_among(
    world: &World,
    violations_of: fn(&RankSnapshot) -> &[Violation],
    is_interrupted: fn(&Rank) -> bool,
) -> Vec<LocalMistake> {
    let mut by_key = BTreeMap::new();
    for &rank in world.ranks.values() {
        for (position, violation) in violations_of(rank.snapshot).iter().enumerate() {
            let key = Key {
                kind: violation.kind,
                site: rank.site(violation.site),
                other_site: violation.other_site.map(|site| rank.site(site)),
            };
            // An installed program may keep its handles until it ends, and its user cannot fix that.
            if key.kind == FindingKind::LeakedHandle && key.site.frame.is_none() {
                continue;
            }
            add_occurrences(
                &mut by_key,
                key,
                rank,
                violation.count,
                (position, violation),
            );
        }
    }

    let mut mistakes: Vec<_> = by_key.into_iter().collect();
    mistakes.sort_by_key(|(_, occurrences)| occurrences.example.0);
    mistakes
        .into_iter()
        .map(|(key, occurrences)| local_mistake(&key, occurrences, is_interrupted))
        .collect()
}

fn local_mistake<'a>(
    key: &Key<'a>,
    occurrences: Occurrences<'a, (usize, &Violation)>,
    is_interrupted: fn(&Rank) -> bool,
) -> LocalMistake {
    let (_, violation) = occurrences.example;
    let ranks = occurrences.ranks;

    let predicate = violation
        .message
        .replace("{here}", &key.site.location())
        .replace(
            "{there}",
            &key.other_site.map(CallSite::location).unwrap_or_default(),
        );
    let mut sentences = format!("{} {predicate}", subject(&ranks[..1]));
    if ranks.len() > 1 {
        sentences += &format!(" {} made the same mistake.", subject(&ranks[1..]));
    }
    let advice = (!violation.advice.is_empty()).then(|| violation.advice.clone());
    let message = match &advice {
        Some(advice) => format!("{sentences} {advice}"),
        None => sentences.clone(),
    };

    let is_in_the_call = |rank: &&Rank| is_interrupted(rank) && rank.current_site() == key.site;
    let interrupted_ranks = ranks
        .iter()
        .filter(is_in_the_call)
        .map(|rank| rank.number())
        .collect();

    let sites = [
        Some(key.site),
        key.other_site.filter(|&other| other != key.site),
    ];
    let observations = sites
        .into_iter()
        .flatten()
        .map(|site| Observation {
            ranks: ranks.clone(),
            site,
            message: sentences.clone(),
        })
        .collect();
    LocalMistake {
        finding: finding(key.kind, message, observations, advice),
        interrupted_ranks,
    }
}

impl LocalMistake {
    /// Whether a rank that failed did so in the very call in which it made this mistake.
    pub fn explains(&self, failure: &Finding) -> bool {
        let line = self.finding.lines().next().flatten();
        failure.ranks.iter().any(|failed| {
            let is_at_the_line = line.is_some()
                && self.finding.ranks.iter().any(|place| {
                    (place.rank, &place.file, place.line)
                        == (failed.rank, &failed.file, failed.line)
                });
            is_at_the_line || self.interrupted_ranks.contains(&failed.rank)
        })
    }
}
