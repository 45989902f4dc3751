//! Turns the times of a timed check into points.

use skep_model::words::{count, short_time};

use crate::assignment::SpeedBand;
use crate::{Check, Failure, Speed};

/// Returns the points of the best band that the program reaches with every number of ranks.
pub fn speed_points(check: &Check, speeds: &[Speed]) -> f64 {
    let reached = check.speed.iter().find(|band| reaches(band, speeds));
    reached.map_or(0.0, |band| band.points)
}

pub(crate) fn reaches_best_band(check: &Check, speeds: &[Speed]) -> bool {
    check
        .speed
        .first()
        .is_some_and(|band| reaches(band, speeds))
}

fn reaches(band: &SpeedBand, speeds: &[Speed]) -> bool {
    !speeds.is_empty() && speeds.iter().all(|speed| speed.share() >= band.at_least)
}

/// Explains why a program with the right output reaches no band.
pub(crate) fn too_slow(check: &Check, speeds: &[Speed]) -> Option<Failure> {
    let lowest = check.speed.last()?;
    let worst = speeds
        .iter()
        .min_by(|one, other| one.share().total_cmp(&other.share()))?;
    let message = format!(
        "With {}, the output is right, but the program took {} and the solution {}. It needs at \
         least {:.0}% of the solution's speed to earn points.",
        count(worst.ranks, "rank"),
        short_time(worst.seconds),
        short_time(worst.solution_seconds),
        lowest.at_least * 100.0,
    );
    Some(Failure {
        ranks: worst.ranks,
        message,
        ..Failure::default()
    })
}
