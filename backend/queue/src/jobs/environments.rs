//! A software environment is built by a job of its own, which ends with that build.
//!
//! The jobs that need the environment count as being built meanwhile, so neither the scheduler nor
//! Slurm sees them. They learn of that job's end in the commit that records it.

use skep_model::records::PackedEnvironment;
use skep_model::words::count;
use skep_model::{
    BuiltEnvironment, Cause, Event, Job, JobId, Machine, NodeName, Outcome, Task, TaskLimits,
    WaitReason, Waiting,
};

use crate::Queue;
use crate::scheduling::feasibility::{ShapeChoice, check_feasible};

/// The build of an environment may take this long, unless other builds may take longer.
pub const ENVIRONMENT_BUILD_TIME_S: u32 = 3600;
/// Solving takes this much memory, since it reads the whole of a channel's index.
const ENVIRONMENT_BUILD_MEMORY_MB: u64 = 4096;

/// The environment that a job has built, or the reason why it has not.
pub type EnvironmentEnd = Result<BuiltEnvironment, String>;

pub(crate) fn wait_for_environment(job: &Job) -> Option<Waiting> {
    let builder = job.plan.awaited_environment()?;
    let message = format!(
        "Waiting for its environment, which job {builder} is building. That job's log shows the progress."
    );
    Some(Waiting::new(WaitReason::Environment, message))
}

/// Returns the outcome of a job that one of Slurm's nodes cannot take because of its environment.
pub(crate) fn unsuited_node(job: &Job, node: &NodeName, machine: &Machine) -> Option<Outcome> {
    let needs = job.plan.needs.environment.as_ref()?;
    if needs.are_met_by(&machine.toolchain.arch, machine.environments.as_ref()) {
        return None;
    }
    let advice = match needs.installer {
        Some(_) => "Ask the admin to install it there.",
        None => {
            "Build the environment in this queue: with --rebuild, or by making it again with --queue."
        }
    };
    Some(Outcome::new(
        Cause::LaunchFailed,
        format!("Slurm's node {node} does not have {needs}. {advice}"),
    ))
}

impl Queue {
    /// Makes a job's build task into one that builds its environment, if that is what the job is for.
    pub(crate) fn add_recipe(&self, job: &Job, task: &mut Task) {
        let Some(order) = &job.plan.builds_environment else {
            return;
        };
        task.recipe = Some(order.recipe.clone());
        // Other users may be given what this builds, so it sees nothing that a user can change.
        task.mounts.clear();

        let mut memory_mb = ENVIRONMENT_BUILD_MEMORY_MB;
        if let Some(machine) = job.builder.as_ref().and_then(|node| self.machine(node)) {
            memory_mb = memory_mb.min(machine.resources.memory_mb);
        }
        task.limits = TaskLimits {
            time_s: task.limits.time_s.max(ENVIRONMENT_BUILD_TIME_S),
            memory_mb: task.limits.memory_mb.max(memory_mb),
            ..task.limits
        };
    }

    /// Ends the job that has built this environment on `node`.
    pub(crate) fn accept_environment(
        &mut self,
        id: JobId,
        node: &NodeName,
        mut packed: PackedEnvironment,
    ) {
        // The packages' own code could have written the manifest, so the worker's word counts.
        if let Some(machine) = self.machine(node) {
            packed.manifest.arch.clone_from(&machine.toolchain.arch);
            packed.manifest.glibc = machine
                .environments
                .as_ref()
                .and_then(|tools| tools.glibc.clone());
        }

        let packages = count(packed.manifest.packages.len() as u64, "package");
        let outcome = Outcome::new(
            Cause::Completed,
            format!("The environment is ready, with {packages}."),
        )
        .with_code(0);
        self.effects.changes.environments.push((id, packed));
        self.record(id, Event::Finished { outcome });
    }

    /// Returns what has become of an environment, if its job has ended since the last commit.
    pub fn uncommitted_environment(&self, builder: JobId) -> Option<EnvironmentEnd> {
        let changes = &self.effects.changes;
        let outcome = changes.jobs.get(&builder)?.outcome.as_ref()?;
        Some(
            match changes.environments.iter().find(|(job, _)| *job == builder) {
                Some((_, packed)) => Ok(BuiltEnvironment::new(
                    packed.archive.clone(),
                    &packed.manifest,
                )),
                None => Err(outcome.message.clone()),
            },
        )
    }

    /// Passes on the end of a job, if that job was to build an environment.
    pub(crate) fn tell_environment_users(&mut self, job: &Job) {
        if job.plan.builds_environment.is_some()
            && let Some(end) = self.uncommitted_environment(job.id)
        {
            self.on_environment_end(job.id, &end);
        }
    }

    /// Lets the jobs go on, or fail, that wait for the environment of `builder`. Call it again after
    /// submitting a job that was planned before that end.
    pub fn on_environment_end(&mut self, builder: JobId, end: &EnvironmentEnd) {
        let mut waiting: Vec<JobId> = self.jobs.building().iter().copied().collect();
        waiting.retain(|&id| self.jobs[id].job().plan.awaited_environment() == Some(builder));

        for id in waiting {
            match end {
                Ok(built) => self.pass_on_environment(id, builder, built),
                Err(reason) => {
                    let message =
                        format!("Its environment could not be built, in job {builder}. {reason}");
                    self.stop(id, Outcome::new(Cause::BuildFailed, message));
                }
            }
        }
    }

    /// The job fails if the environment rules out its nodes. It would have been refused for that,
    /// had the environment been there at its submission.
    fn pass_on_environment(&mut self, id: JobId, builder: JobId, built: &BuiltEnvironment) {
        let could_run = self.jobs[id].obstacles.unfit.is_none();
        self.record(
            id,
            Event::EnvironmentBuilt {
                built: built.clone().into(),
            },
        );

        if could_run
            && let Err(cause) = check_feasible(&self.cluster.view, self.jobs[id].job(), self.now)
        {
            let message =
                format!("It cannot run in the environment that job {builder} has built. {cause}");
            return self.stop(id, Outcome::new(Cause::LaunchFailed, message));
        }
        self.choose_shapes([id], ShapeChoice::KeepIfPossible);
        self.expand_group(id);
    }
}
