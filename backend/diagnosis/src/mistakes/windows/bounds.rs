//! An access must stay within its target's window, whose size and unit only the target knows.

use skep_model::FindingKind;
use skep_model::windows::{AttachedRegion, Epoch, Window, WindowAccess};
use skep_model::words::count;

use super::{Breaches, Party, PlacedAccess, logs, one_sided};
use crate::world::World;

pub(super) fn check<'a>(world: &World<'a>, breaches: &mut Breaches<'a>) {
    for (origin, log) in logs(world) {
        for access in log.accesses.iter().chain(&log.farthest) {
            if let Some(placed) = PlacedAccess::new(world, origin, access) {
                check_access(&placed, breaches);
            }
        }
    }
}

fn check_access<'a>(placed: &PlacedAccess<'a>, breaches: &mut Breaches<'a>) -> Option<()> {
    let target = one_sided(placed.target)?;
    let window = target.window(placed.access.window)?;
    let parties = [placed.origin, Party::at(placed.target, window.site)];

    if window.is_dynamic {
        let state = missing_memory(placed, target.log.regions.as_ref()?)?;
        let advice = "In a dynamic window, a displacement is an address that the target got from \
                      MPI_Get_address. The memory there must be attached while it is accessed.";
        breaches.add(FindingKind::WindowAccess, &parties, advice, || {
            format!(
                "Rank {} {}, but rank {} {state} the window that it made{}.",
                placed.origin.rank.number(),
                placed.deed(),
                placed.target.number(),
                parties[1].site.location()
            )
        });
    } else if placed.bytes.start < 0 || placed.bytes.end > window.bytes.into() {
        let advice = "A window's size is in bytes, and a displacement counts in the target's \
                      displacement unit, from 0.";
        breaches.add(FindingKind::WindowAccess, &parties, advice, || {
            describe_overrun(placed, window, parties[1])
        });
    }
    Some(())
}

/// Says what is wrong with the memory that an access to a dynamic window reaches, if anything is.
fn missing_memory(placed: &PlacedAccess, regions: &[AttachedRegion]) -> Option<&'static str> {
    let was_detached = |region: &AttachedRegion| match (region.detached_after, placed.access.epoch)
    {
        (Some(detached_after), Epoch::Fence(fences)) => detached_after < fences,
        _ => false,
    };

    // An access may span several regions, so only its two ends are looked for.
    [placed.bytes.start, placed.bytes.end - 1]
        .into_iter()
        .find_map(|address| {
            let mut holders = regions
                .iter()
                .filter(|region| {
                    let offset = address - i128::from(region.address);
                    region.window == placed.access.window
                        && (0..region.bytes.into()).contains(&offset)
                })
                .peekable();
            if holders.peek().is_none() {
                Some("has not attached all of that memory to")
            } else {
                holders
                    .all(was_detached)
                    .then_some("had detached that memory from")
            }
        })
}

fn describe_overrun(placed: &PlacedAccess, window: &Window, creation: Party) -> String {
    let reach = if placed.bytes.start < 0 {
        "begins before the start of that window".to_owned()
    } else {
        format!("needs a window of {} bytes", placed.bytes.end)
    };
    format!(
        "Rank {} called {} for {} at displacement {} of rank {}, which {reach}. Rank {} made its \
         window{} with {} and a displacement unit of {}.",
        placed.origin.rank.number(),
        placed.origin.call(),
        amount(placed.access),
        placed.access.displacement,
        placed.target.number(),
        placed.target.number(),
        creation.site.location(),
        count(window.bytes.max(0) as u64, "byte"),
        window.unit,
    )
}

/// Names the target's count and type, as in `4 MPI_INT`.
fn amount(access: &WindowAccess) -> String {
    match &access.datatype {
        Some(datatype) if access.is_predefined => format!("{} {datatype}", access.count),
        _ => count(access.count, "element"),
    }
}
