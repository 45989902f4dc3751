//! Jobs that wait for others. A job waits only for earlier ones, so there is never a circle.

use std::collections::HashMap;

use skep_model::{Cause, Condition, Dependency, Event, Job, JobId, JobState, Outcome};

use super::Queue;

/// How jobs that are no longer in the queue ended, and whether they had started.
pub(crate) type Fates = HashMap<JobId, (JobState, bool)>;

/// The job that was waited for has ended in `state`.
pub(crate) fn never_met(Dependency { condition, job, .. }: Dependency, state: JobState) -> String {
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
    /// Of a job that is in the queue, or has left it since the last commit.
    pub fn fate(&self, id: JobId) -> Option<(JobState, bool)> {
        let changed = &self.effects.batch.jobs;
        match self
            .jobs
            .get(&id)
            .map(|active| &active.job)
            .or(changed.get(&id))
        {
            Some(job) => Some((job.state, job.started_at.is_some())),
            None => changed
                .values()
                .find_map(|array| array.unmade_member(id))
                .map(|member| (member.state, false)),
        }
    }

    pub(super) fn list_as_dependent(&mut self, job: &Job) {
        for dependency in &job.scheduling.awaiting {
            self.dependents
                .entry(dependency.job)
                .or_default()
                .insert(job.id);
        }
    }

    /// Looks at each dependency that `fates` has the job of. True if one was met.
    pub(super) fn weigh_dependencies(&mut self, id: JobId, fates: &Fates) -> bool {
        let Some(job) = self
            .jobs
            .get(&id)
            .map(|active| &active.job)
            .filter(|job| job.is_waiting() || job.unmade_waiting() > 0)
        else {
            return false;
        };
        let known: Vec<_> = job
            .scheduling
            .awaiting
            .iter()
            .filter_map(|&dependency| Some((dependency, *fates.get(&dependency.job)?)))
            .collect();
        let is_under_way = !job.is_waiting();
        let mut is_any_met = false;
        for (dependency, (state, has_started)) in known {
            match dependency.condition.is_met(state, has_started) {
                Some(true) => {
                    self.record(id, Event::DependencyMet { dependency });
                    is_any_met = true;
                }
                Some(false) => {
                    let outcome = Outcome::new(Cause::Dependency, never_met(dependency, state));
                    // The members of an array that run already are not stopped.
                    if is_under_way {
                        self.end_unmade_members(id, &outcome);
                    } else {
                        self.stop(id, outcome);
                    }
                    break;
                }
                None => {}
            }
        }
        is_any_met
    }

    /// `job` has started or ended. True if another was waiting for that.
    pub(super) fn tell_dependents(&mut self, job: &Job) -> bool {
        let Some(dependents) = self.dependents.get(&job.id).cloned() else {
            return false;
        };
        let fates = Fates::from([(job.id, (job.state, job.started_at.is_some()))]);
        dependents
            .into_iter()
            .filter(|&id| self.weigh_dependencies(id, &fates))
            .count()
            > 0
    }
}
