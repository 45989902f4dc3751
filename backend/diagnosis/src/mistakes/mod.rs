//! Breaches of MPI's rules that a run may survive, found in its ranks' last books.

mod collectives;
mod messages;

use skep_model::Finding;

pub(crate) use collectives::{blocking_disagreement_at, first_disagreement};
pub(crate) use messages::truncation;

use crate::messages::Mail;
use crate::world::World;

/// Of each kind, in one launch.
const MAX_FINDINGS: usize = 3;

pub(crate) fn mistakes<'a>(world: &World<'a>, mail: &Mail<'a>) -> Vec<Finding> {
    let mut found: Vec<_> = first_disagreement(world)
        .map(|sides| sides.finding())
        .into_iter()
        .collect();
    found.extend(messages::type_mismatches(world, mail).take(MAX_FINDINGS));
    // Until then, the rest may just not have happened yet.
    if world.has_finalized() {
        if found.is_empty() {
            found.extend(collectives::unequal_histories(world));
        }
        found.extend(messages::unreceived(world, mail).take(MAX_FINDINGS));
        found.extend(messages::unfinished(world).take(MAX_FINDINGS));
    }
    found
}
