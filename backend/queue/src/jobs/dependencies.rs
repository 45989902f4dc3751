//! Jobs that wait for others. A job waits only for earlier ones, so there is never a cycle.

use std::collections::HashMap;

use skep_model::{Cause, Condition, Dependency, Event, Job, JobId, JobState, Outcome};

use crate::Queue;
use crate::tables::jobs::ActiveJob;

/// How far a job has come that another one depends on.
#[derive(Debug, Clone, Copy)]
pub struct AwaitedState {
    pub state: JobState,
    pub has_started: bool,
}

impl From<&Job> for AwaitedState {
    fn from(job: &Job) -> Self {
        Self {
            state: job.state,
            has_started: job.started_at.is_some(),
        }
    }
}

/// The caller looks these up, because a job that has ended is only in the database.
pub type AwaitedStates = HashMap<JobId, AwaitedState>;

/// Says why a dependency can no longer be met, now that the awaited job has ended in `state`.
pub fn never_met(dependency: Dependency, state: JobState) -> String {
    let Dependency { condition, job, .. } = dependency;
    let how = match (condition, state) {
        (Condition::After, _) => "ended without starting".into(),
        (_, JobState::Cancelled) => "was cancelled".into(),
        _ => state.to_string(),
    };
    format!(
        "It was waiting for job {job} to {}, and that job {how}.",
        condition.verb()
    )
}

impl Queue {
    /// Returns the state of a job that is in the queue, or that has left it since the last commit.
    pub fn awaited_state(&self, id: JobId) -> Option<AwaitedState> {
        let uncommitted = &self.effects.changes.jobs;
        if let Some(job) = self
            .jobs
            .get(id)
            .map(ActiveJob::job)
            .or(uncommitted.get(&id))
        {
            return Some(AwaitedState::from(&**job));
        }
        let member = uncommitted
            .values()
            .find_map(|group| group.unmade_member(id))?;
        Some(AwaitedState::from(&member))
    }

    /// Looks at each of the job's open dependencies that `awaited` has the state of. Returns whether one
    /// was met.
    pub(crate) fn check_dependencies(&mut self, id: JobId, awaited: &AwaitedStates) -> bool {
        let Some(job) = self.jobs.get(id).map(ActiveJob::job) else {
            return false;
        };
        let is_waiting = job.is_waiting();
        if !is_waiting && job.unmade_waiting() == 0 {
            return false;
        }

        let mut is_any_met = false;
        for dependency in job.scheduling.awaiting.clone() {
            let Some(&AwaitedState { state, has_started }) = awaited.get(&dependency.job) else {
                continue;
            };
            match dependency.condition.is_met(state, has_started) {
                None => {}
                Some(true) => {
                    self.record(id, Event::DependencyMet { dependency });
                    is_any_met = true;
                }
                Some(false) => {
                    let outcome = Outcome::new(Cause::Dependency, never_met(dependency, state));
                    if is_waiting {
                        self.stop(id, outcome);
                    } else {
                        // This is a group, whose members that run already are not stopped.
                        self.cancel_unmade_members(id, &outcome);
                    }
                    break;
                }
            }
        }
        is_any_met
    }

    /// Tells the jobs that wait for a job that it has started or ended. Returns whether that met a dependency.
    pub(crate) fn tell_dependents(&mut self, job: &Job) -> bool {
        let awaited = AwaitedStates::from([(job.id, job.into())]);
        let mut is_any_met = false;
        for dependent in self.jobs.dependents_of(job.id) {
            is_any_met |= self.check_dependencies(dependent, &awaited);
        }
        is_any_met
    }
}
