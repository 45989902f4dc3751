//! The assertions of fences, posts and starts must be true, and some must be the same on all ranks.

use std::collections::HashMap;

use skep_model::FindingKind;
use skep_model::windows::{Assertion, Epoch, EpochOpening, WindowChange};

use super::epochs::{Epochs, Pairing};
use super::{Breaches, Party, logs};
use crate::world::{Rank, World};

const MUST_BE_TRUE: &str =
    "MPI relies on an assertion, so it must be true. An assertion of 0 is always right.";

/// One rank's call that opened an epoch.
#[derive(Clone, Copy)]
struct Opener<'a> {
    party: Party<'a>,
    opening: &'a EpochOpening,
}

impl<'a> Opener<'a> {
    fn new(rank: Rank<'a>, opening: &'a EpochOpening) -> Self {
        Self {
            party: Party::at(rank, opening.site),
            opening,
        }
    }

    fn asserts(self, assertion: Assertion) -> bool {
        self.opening.assertions.contains(&assertion)
    }
}

pub(super) fn check<'a>(world: &World<'a>, epochs: &Epochs<'a>, breaches: &mut Breaches<'a>) {
    let mut first_at_fence = HashMap::new();
    for (rank, log) in logs(world) {
        for opening in &log.openings {
            let opener = Opener::new(rank, opening);
            match opening.epoch {
                Epoch::Fence(ordinal) => {
                    let first = *first_at_fence
                        .entry((opening.window, ordinal))
                        .or_insert(opener);
                    for assertion in [Assertion::NoPrecede, Assertion::NoSucceed] {
                        let advice = "If one rank gives this assertion to a fence, all ranks of the window must.";
                        check_alike([first, opener], assertion, advice, breaches);
                    }
                }
                Epoch::Start(_) => {
                    if let Some(post) = matching_post(world, epochs, opener) {
                        let advice = "MPI_Win_start may have this assertion only if each matching \
                                      MPI_Win_post has it, and the other way round.";
                        check_alike([opener, post], Assertion::NoCheck, advice, breaches);
                    }
                }
                Epoch::Post(_) | Epoch::Lock => {}
            }
            check_no_put(opener, epochs, breaches);
        }

        // If other ranks write to the window too, a change need not be the rank's own store.
        if !epochs.may_be_written(rank) {
            for change in log.changes.iter().filter(|change| change.denies_stores) {
                report_store(rank, change, breaches);
            }
        }
    }
}

fn matching_post<'a>(world: &World<'a>, epochs: &Epochs<'a>, start: Opener) -> Option<Opener<'a>> {
    let target = start.opening.peer?;
    let pairing = Pairing {
        window: start.opening.window,
        origin: start.party.rank.number(),
        target,
        ordinal: start.opening.ordinal,
    };
    Some(Opener::new(
        *world.ranks.get(&target)?,
        epochs.posts.get(&pairing)?,
    ))
}

fn check_alike<'a>(
    mut openers: [Opener<'a>; 2],
    assertion: Assertion,
    advice: &'static str,
    breaches: &mut Breaches<'a>,
) {
    if openers[0].asserts(assertion) == openers[1].asserts(assertion) {
        return;
    }
    openers.sort_by_key(|opener| !opener.asserts(assertion));
    let [with, without] = openers.map(|opener| opener.party);
    breaches.add(FindingKind::WindowEpoch, &[with, without], advice, || {
        format!(
            "Rank {} gave {assertion} to {}, but rank {} did not give it to the matching {}.",
            with.rank.number(),
            with.call(),
            without.rank.number(),
            without.call()
        )
    });
}

fn check_no_put<'a>(opener: Opener<'a>, epochs: &Epochs<'a>, breaches: &mut Breaches<'a>) {
    if !opener.asserts(Assertion::NoPut) {
        return;
    }
    let Opener { party, opening } = opener;
    let accesses = epochs.during(party.rank, opening.window, opening.epoch);
    let Some(write) = accesses.iter().find(|placed| placed.access.kind.writes()) else {
        return;
    };
    breaches.add(
        FindingKind::WindowEpoch,
        &[party, write.origin],
        MUST_BE_TRUE,
        || {
            format!(
                "Rank {} gave MPI_MODE_NOPUT to {}, but in that epoch rank {} {}.",
                party.rank.number(),
                party.call(),
                write.origin.rank.number(),
                write.deed()
            )
        },
    );
}

fn report_store<'a>(rank: Rank<'a>, change: &WindowChange, breaches: &mut Breaches<'a>) {
    let party = Party::at(rank, change.site);
    breaches.add(FindingKind::WindowEpoch, &[party], MUST_BE_TRUE, || {
        format!(
            "Rank {} gave MPI_MODE_NOSTORE to {}, but it had changed byte {} of its window since \
             the fence before.",
            rank.number(),
            party.call(),
            change.offset
        )
    });
}
