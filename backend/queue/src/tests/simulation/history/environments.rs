//! The jobs of a history that build environments, and those that wait for them.

use skep_model::records::PackedEnvironment;
use skep_model::{
    BuiltEnvironment, Cause, Content, Digest, EnvironmentManifest, EnvironmentNeeds,
    EnvironmentOrder, GivenEnvironment, Job, JobId, JobSpec, Plan, Recipe, Task,
};

use super::History;
use crate::jobs::environments::EnvironmentEnd;
use crate::tests::submit_adjusted;

/// This node's worker is too old for environments.
pub(super) const WITHOUT_ENVIRONMENTS: &str = "b";

/// Returns what a job builds. The size tells one job's archive from another's.
pub(super) fn packed_by(builder: JobId) -> PackedEnvironment {
    PackedEnvironment {
        archive: Content {
            digest: Digest::from([0; 32]),
            size: builder.0 as u64,
        },
        manifest: EnvironmentManifest::default(),
    }
}

/// Has the plan wait for an environment, as if the engine had found that unbuilt a moment ago.
pub(super) fn wait_for(plan: &mut Plan, builder: JobId) {
    plan.give_environment(GivenEnvironment {
        id: builder.0,
        name: None,
        build_job: Some(builder),
        built: None,
    });
}

impl History {
    pub(super) fn submit_environment(&mut self) {
        let spec = JobSpec {
            command: Some("true".into()),
            build: Some("true".into()),
            ranks: Some(1),
            ..JobSpec::default()
        };
        let id = submit_adjusted(&mut self.queue, 1, spec, |plan| {
            let order = EnvironmentOrder {
                name: None,
                recipe: Recipe::default(),
                key: String::new(),
            };
            plan.needs.environment = Some(EnvironmentNeeds::to_build(&order.recipe).into());
            plan.builds_environment = Some(order.into());
        });
        self.unanswered_submissions.push(id);
    }

    /// Returns the latest job that was committed to build an environment. It may have ended.
    pub(super) fn latest_builder(&self) -> Option<JobId> {
        let mut jobs = self.database.jobs.values();
        jobs.rfind(|job| job.plan.builds_environment.is_some())
            .map(|job| job.id)
    }

    /// Does what the engine does after submitting a job that waits for `builder`.
    pub(super) fn catch_up_with(&mut self, builder: JobId) {
        let stored =
            self.database.jobs[&builder]
                .outcome
                .as_ref()
                .map(|outcome| -> EnvironmentEnd {
                    let packed = packed_by(builder);
                    match outcome.cause {
                        Cause::Completed => {
                            Ok(BuiltEnvironment::new(packed.archive, &packed.manifest))
                        }
                        _ => Err(outcome.message.clone()),
                    }
                });
        if let Some(end) = stored.or_else(|| self.queue.uncommitted_environment(builder)) {
            self.queue.on_environment_end(builder, &end);
        }
    }

    /// A task has the archive that its job was promised, and a node that knows what to do with that.
    pub(super) fn check_environment(&self, task: &Task, node: &str) {
        let seed = self.seed;
        let plan = &self.database.jobs[&task.id.job].plan;
        let builder = plan
            .given_environment
            .as_ref()
            .and_then(|given| given.build_job);
        let archive = task
            .environment
            .as_ref()
            .map(|environment| environment.archive.clone());

        assert_eq!(
            archive,
            builder.map(|builder| packed_by(builder).archive),
            "seed {seed}: {}",
            task.id
        );
        assert!(
            !self.has_lost_environment(&self.database.jobs[&task.id.job]),
            "seed {seed}: {} has no environment",
            task.id
        );
        assert!(
            plan.needs.environment.is_none() || node != WITHOUT_ENVIRONMENTS,
            "seed {seed}: {} is on an old worker",
            task.id
        );
    }

    /// Whether the job was given an environment that has not been built.
    pub(super) fn has_lost_environment(&self, job: &Job) -> bool {
        let builder = job
            .plan
            .given_environment
            .as_ref()
            .and_then(|given| given.build_job);
        builder.is_some_and(|builder| {
            self.database.jobs[&builder]
                .outcome
                .as_ref()
                .is_none_or(|outcome| outcome.cause != Cause::Completed)
        })
    }
}
