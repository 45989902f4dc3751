//! Works out what a run's last records add to its outcome.

use std::collections::BTreeSet;
use std::time::Duration;

use skep_model::words::count;
use skep_model::{
    Cause, ChangedResult, Finding, FindingKind, Frame, LaunchRecords, NodeName, OperationKind,
    Outcome, Profile, RankState,
};

use crate::build_checks::BuildWarning;
use crate::messages::MessageIndex;
use crate::mistakes::{
    LocalMistake, MAX_FINDINGS_PER_KIND, build_mistake, excused_mistakes, find_mistakes,
    first_disagreement, local_mistakes, truncation, window_mistakes,
};
use crate::performance::advice::RunConditions;
use crate::performance::profile::profile;
use crate::performance::resource_advice::SeenLaunch;
use crate::races::{Trial, Trials};
use crate::stall::{LONG_STALL, stall_duration, stall_finding};
use crate::variables::LaunchVariables;
use crate::world::{World, worlds};

/// A stall of at least this length is reported when a job runs out of time.
const SHORT_STALL: Duration = Duration::from_secs(3);
const MAX_BUILD_WARNINGS: usize = 100;
const MAX_MISTAKES: usize = 12;
/// At most this many waiting ranks are examined for a truncated message.
const MAX_EXAMINED_RANKS: usize = 256;
/// The values of `MPI_ERR_TRUNCATE` and `MPI_ERR_IN_STATUS`, in MPICH and then in Open MPI.
const TRUNCATION_CODES: [i32; 4] = [14, 17, 15, 18];
/// These words begin the count of mistakes, in the outcome of a job that succeeded all the same.
const MISTAKES_OPENING: &str = "Skep found";

/// What a run's last records show. Which of it applies depends on the run's outcome.
#[derive(Default)]
pub struct Explanation {
    /// The mistakes that show in one rank's own calls. One of them may be why a rank failed.
    local_mistakes: Vec<LocalMistake>,
    /// These become findings only as a part of the failure that they have caused.
    excused_mistakes: Vec<LocalMistake>,
    /// The mistakes that show when the records of several ranks are compared.
    mistakes: Vec<Finding>,
    /// These are kept for ranks that ended inside a receive or a collective, in case that is why
    /// they ended.
    truncations: Vec<Truncation>,
    stall: Option<Stall>,
    pub longest_launch: SeenLaunch,
    /// The variables of each launch in which a rank has failed.
    variables: Vec<LaunchVariables>,
    trials: Trials,
}

struct Truncation {
    receivers: Vec<u32>,
    finding: Finding,
}

struct Stall {
    duration: Duration,
    finding: Finding,
}

/// Examines the records of all of a run's nodes. A launch gets a profile only if all of its nodes
/// have reported it.
pub fn explain<'a>(
    nodes: impl IntoIterator<Item = (&'a NodeName, &'a [LaunchRecords])>,
    conditions: &RunConditions,
) -> (Explanation, Vec<Profile>) {
    let mut explanation = Explanation::default();
    let mut profiles = Vec::new();
    for world in worlds(nodes) {
        let messages = MessageIndex::of(&world);
        for mistake in local_mistakes(&world) {
            if mistake.finding.kind == FindingKind::MessageRace {
                explanation.trials.choice.get_or_insert(mistake.finding);
            } else {
                explanation.local_mistakes.push(mistake);
            }
        }
        explanation.local_mistakes.extend(window_mistakes(&world));
        explanation
            .excused_mistakes
            .extend(excused_mistakes(&world));
        explanation
            .mistakes
            .extend(find_mistakes(&world, &messages));

        let variables = LaunchVariables::of(&world);
        if variables.has_failure() {
            explanation.variables.push(variables);
        }

        // Only the last launch can explain how the run ended.
        explanation.truncations = find_truncations(&world, &messages);
        explanation.stall = find_stall(&world);

        explanation.trials.last = Trial::of_launch(world.launch);

        if world.has_all_ranks() && explanation.trials.last.is_none() {
            profiles.push(profile(&world, conditions));
        }
    }

    explanation.longest_launch = SeenLaunch::longest_of(&profiles);
    (explanation, profiles)
}

fn find_truncations<'a>(world: &World<'a>, messages: &MessageIndex<'a>) -> Vec<Truncation> {
    let waiting = world
        .ranks
        .values()
        .filter(|rank| rank.snapshot.doing == RankState::Waiting);

    let mut truncations = Vec::new();
    let mut in_collectives = Vec::new();
    for &rank in waiting.take(MAX_EXAMINED_RANKS) {
        let mut awaited = rank.awaited_operations();
        if let Some(finding) = truncation(world, messages, rank) {
            truncations.push(Truncation {
                receivers: vec![rank.number()],
                finding,
            });
        } else if awaited.any(|operation| operation.kind == OperationKind::Collective) {
            in_collectives.push(rank.number());
        }
    }

    // These ranks share one finding, since it has a place for every member of the communicator.
    if !in_collectives.is_empty()
        && let Some(disagreement) = first_disagreement(world)
    {
        truncations.push(Truncation {
            receivers: in_collectives,
            finding: disagreement.into_finding(),
        });
    }
    truncations
}

fn find_stall(world: &World) -> Option<Stall> {
    let duration = stall_duration(world)?;
    (duration >= SHORT_STALL).then(|| Stall {
        duration,
        finding: stall_finding(world, duration),
    })
}

/// Whether the job succeeded although it made mistakes. A stored job keeps that fact only in the
/// words that [`Explanation::findings`] adds to its outcome.
pub(crate) fn mentions_mistakes(outcome: &Outcome) -> bool {
    outcome.message.contains(MISTAKES_OPENING)
}

/// Keeps a few mistakes of each kind. A script may run the same program many times, and two checks
/// may find the same mistake, so a mistake is kept once for its lines.
fn distinct(mistakes: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut kept: Vec<Finding> = Vec::new();
    for mistake in mistakes {
        let of_kind = || kept.iter().filter(|known| known.kind == mistake.kind);
        let is_known = of_kind().any(|known| known.lines().eq(mistake.lines()));
        if !is_known && of_kind().count() < MAX_FINDINGS_PER_KIND && kept.len() < MAX_MISTAKES {
            kept.push(mistake);
        }
    }
    kept
}

/// A call with an invalid argument also fails to match the calls of other ranks, which is no news.
fn drop_consequences(mistakes: &mut Vec<Finding>, cause: &Finding) {
    if cause.kind == FindingKind::InvalidArgument
        && let Some(line @ Some(_)) = cause.lines().next()
    {
        mistakes.retain(|mistake| mistake.lines().all(|other| other != line));
    }
}

impl Explanation {
    /// Adds the mistakes that the build has warned of, unless the run has shown them itself.
    pub fn add_build_warnings<'a>(
        &mut self,
        nodes: impl IntoIterator<Item = (&'a NodeName, &'a [LaunchRecords])>,
        warnings: &BTreeSet<BuildWarning>,
    ) {
        if warnings.is_empty() {
            return;
        }
        let worlds = worlds(nodes);
        for warning in warnings.iter().take(MAX_BUILD_WARNINGS) {
            let Some(mistake) = worlds
                .iter()
                .find_map(|world| build_mistake(world, warning))
            else {
                continue;
            };
            let local = self.local_mistakes.iter().map(|local| &local.finding);
            if !local
                .chain(&self.mistakes)
                .any(|found| mistake.is_repeated_by(found))
            {
                self.local_mistakes
                    .retain(|local| !mistake.causes(&local.finding));
                self.mistakes.push(mistake.finding);
            }
        }
    }

    /// Returns all of the run's findings, and adds to `outcome` what they explain. A deadlock is not
    /// among them, since it was recorded when it was found.
    pub fn findings(
        mut self,
        outcome: &mut Outcome,
        mut failure: Option<Finding>,
        changed_result: Option<&ChangedResult>,
    ) -> Vec<Finding> {
        let variables = failure.as_ref().and_then(|failure| {
            self.variables
                .iter()
                .rev()
                .find_map(|launch| launch.at_failure(failure))
        });
        if let Some(error) = &failure
            && let Some(truncation) = self.truncation_behind(error, outcome)
        {
            outcome.message.clone_from(&truncation.message);
            failure = Some(truncation.clone());
            self.mistakes
                .retain(|mistake| Some(mistake) != failure.as_ref());
        } else if let Some(failure) = &mut failure {
            self.explain_failure(failure, outcome);
        }

        if let Some(failure) = &mut failure {
            failure.variables = variables.unwrap_or_default();
        }

        for mistake in &self.local_mistakes {
            drop_consequences(&mut self.mistakes, &mistake.finding);
        }
        let local_mistakes = self
            .local_mistakes
            .into_iter()
            .map(|mistake| mistake.finding);
        let mut mistakes = distinct(local_mistakes.chain(self.mistakes));

        if outcome.cause == Cause::Deadlock {
            // A mistake that was given as the deadlock's likely cause is not repeated.
            mistakes.retain(|mistake| !outcome.message.contains(&mistake.message));
        }

        let has_failed = failure.is_some() || outcome.cause == Cause::Deadlock;
        mistakes.extend(self.trials.finding(has_failed, changed_result));

        let mistake_count = mistakes.len() + usize::from(failure.is_some());
        if outcome.cause == Cause::Completed && mistake_count > 0 {
            let mistakes = count(mistake_count as u64, "mistake");
            outcome.message += &format!(" {MISTAKES_OPENING} {mistakes}.");
        }

        let mut findings = Vec::from_iter(failure);
        if let Some(stall) = self.stall
            && stall.explains(outcome.cause)
        {
            findings.push(stall.finding);
        }
        findings.extend(mistakes);
        findings
    }

    /// Puts the mistake that made a rank fail, if one did, into the words of its failure.
    fn explain_failure(&mut self, failure: &mut Finding, outcome: &mut Outcome) {
        let Some(mistake) = self.take_mistake_behind(failure) else {
            return;
        };
        drop_consequences(&mut self.mistakes, &mistake);
        let message = match failure.kind {
            // The mistake says all that MPI's error does, and more.
            FindingKind::MpiError => mistake.message,
            _ => format!("{} {}", failure.message, mistake.message),
        };

        if outcome.message == failure.message {
            outcome.message.clone_from(&message);
        }
        failure.message = message;
        failure.advice = mistake.advice;

        // The mistake may name a second line, which the failure's own stack does not have.
        let failed_at = failure
            .stack()
            .and_then(|stack| stack.frames.first())
            .and_then(Frame::place);
        failure.parts = mistake.parts;
        failure
            .parts
            .retain(|part| part.frame.as_ref().and_then(Frame::place) != failed_at);
    }

    fn take_mistake_behind(&mut self, failure: &Finding) -> Option<Finding> {
        let take_from = |mistakes: &mut Vec<LocalMistake>| {
            let index = mistakes
                .iter()
                .rposition(|mistake| mistake.explains(failure))?;
            Some(mistakes.remove(index).finding)
        };
        match failure.kind {
            FindingKind::MpiError | FindingKind::Crash | FindingKind::FailedCheck => {
                take_from(&mut self.local_mistakes)
                    .or_else(|| take_from(&mut self.excused_mistakes))
            }
            // The program has given up after MPI returned an error, or Python has raised it.
            FindingKind::Exit | FindingKind::MpiAbort => take_from(&mut self.excused_mistakes),
            _ => None,
        }
    }

    /// Returns the truncated message or block that made MPI end the run with `error`, if one did.
    fn truncation_behind(&self, error: &Finding, outcome: &Outcome) -> Option<&Finding> {
        let error_class = outcome.exit_code? & 0x7f;
        if error.kind != FindingKind::MpiError || !TRUNCATION_CODES.contains(&error_class) {
            return None;
        }

        let has_failed = |rank: u32| error.ranks.iter().any(|place| place.rank == rank);
        let truncation = self
            .truncations
            .iter()
            .find(|truncation| truncation.receivers.iter().copied().any(has_failed))?;
        Some(&truncation.finding)
    }
}

impl Stall {
    fn explains(&self, cause: Cause) -> bool {
        match cause {
            Cause::TimeLimit => true,
            Cause::Cancelled => self.duration >= LONG_STALL,
            _ => false,
        }
    }
}
