//! What a run's last records add to its outcome.

use std::time::Duration;

use skep_model::words::count;
use skep_model::{
    Cause, Finding, FindingKind, LaunchRecords, NodeName, Outcome, Profile, RankState,
};

use crate::activity::{STALL, no_progress, stalled_for};
use crate::messages::Mail;
use crate::mistakes::{mistakes, truncation};
use crate::performance::profile::profile;
use crate::world::worlds;

/// A job that ran out of time is worth telling of after less.
const SHORT_STALL: Duration = Duration::from_secs(3);
/// In the outcome of a job that succeeded all the same.
pub(crate) const FOUND: &str = "Skep found";
const MAX_FINDINGS: usize = 12;
/// `MPI_ERR_TRUNCATE` and `MPI_ERR_IN_STATUS`, in MPICH and in Open MPI.
const TRUNCATED: [i32; 4] = [14, 17, 15, 18];

#[derive(Default)]
pub struct Explanation {
    mistakes: Vec<Finding>,
    /// For ranks that ended inside a receive, in case that is why.
    truncations: Vec<(u32, Finding)>,
    stall: Option<(Duration, Finding)>,
}

/// A launch that some node has not told of gets no profile.
pub fn explain<'a>(
    nodes: impl IntoIterator<Item = (&'a NodeName, &'a [LaunchRecords])>,
) -> (Explanation, Vec<Profile>) {
    let mut explanation = Explanation::default();
    let mut profiles = Vec::new();
    for world in worlds(nodes) {
        let mail = Mail::of(&world);
        for finding in mistakes(&world, &mail) {
            // A script may run the same program many times.
            if !explanation
                .mistakes
                .iter()
                .any(|known| known.kind == finding.kind && known.lines().eq(finding.lines()))
            {
                explanation.mistakes.push(finding);
            }
        }
        let receiving = world
            .ranks
            .values()
            .filter(|rank| rank.view.doing == RankState::Waiting)
            .take(256);
        explanation.truncations = receiving
            .filter_map(|&rank| Some((rank.number(), truncation(&world, &mail, rank)?)))
            .collect();
        let stalled = stalled_for(&world).filter(|&stalled| stalled >= SHORT_STALL);
        explanation.stall = stalled.map(|stalled| (stalled, no_progress(&world, stalled)));
        profiles.extend(world.is_whole().then(|| profile(&world)));
    }
    explanation.mistakes.truncate(MAX_FINDINGS);
    (explanation, profiles)
}

impl Explanation {
    /// All of the run's findings but a deadlock, which was recorded when it was found.
    pub fn findings(mut self, outcome: &mut Outcome, mut failure: Option<Finding>) -> Vec<Finding> {
        let is_truncated = outcome
            .exit_code
            .is_some_and(|code| TRUNCATED.contains(&(code & 0x7f)));
        if let Some(error) = failure
            .as_mut()
            .filter(|found| found.kind == FindingKind::MpiError && is_truncated)
        {
            let has_failed = |rank: u32| error.ranks.iter().any(|place| place.rank == rank);
            if let Some((_, truncation)) = self
                .truncations
                .into_iter()
                .find(|(rank, _)| has_failed(*rank))
            {
                outcome.message.clone_from(&truncation.message);
                *error = truncation;
            }
        }
        let stall = self.stall.filter(|(stalled, _)| match outcome.cause {
            Cause::TimeLimit => true,
            Cause::Cancelled => *stalled >= STALL,
            _ => false,
        });
        if outcome.cause == Cause::Deadlock {
            // It was given as the likely cause.
            self.mistakes
                .retain(|found| !outcome.message.contains(&found.message));
        }
        let found = self.mistakes.len() + usize::from(failure.is_some());
        if outcome.cause == Cause::Completed && found > 0 {
            outcome.message += &format!(" {FOUND} {}.", count(found as u64, "mistake"));
        }
        failure
            .into_iter()
            .chain(stall.map(|(_, finding)| finding))
            .chain(self.mistakes)
            .collect()
    }
}
