//! Makes the view of a job that the API and the pages show.

use skep_model::{
    Action, Job, JobSpec, JobState, Plan, User, WaitReason, Waiting, WantedEnvironment,
};
use skep_protocol::rest;
use skep_protocol::transfer::Transfer;
use skep_queue::QueueSnapshot;

use crate::access::{Resource, allowed, may, needs_share};
use crate::cluster::schedule::group_progress;
use crate::support::now;
use crate::support::text::shown_folder;

/// Returns the actions that make sense for a job in its present state, whoever takes them.
fn possible_actions(actor: &User, job: &Job) -> Vec<Action> {
    let has_ended = job.state.is_final();
    let has_waiting_runs = match &job.progress {
        Some(_) => {
            !has_ended
                && job.stopping.is_none()
                && group_progress(job).is_some_and(|counts| counts.waiting > 0)
        }
        None => job.is_waiting(),
    };
    let may_overrule = may(actor, Action::Overrule, job.into());
    let is_releasable = match &job.scheduling.held_by {
        Some(holder) => *holder == actor.name || may_overrule,
        // The members of a group may have been held one by one.
        None => job.progress.is_some() || (may_overrule && !job.scheduling.lost_on.is_empty()),
    };

    let is_under_way = job.state == JobState::Running && job.stopping.is_none();
    let has_running_runs = job
        .progress
        .as_ref()
        .is_none_or(|progress| progress.running > 0);

    let conditions = [
        (Action::Cancel, !has_ended),
        (Action::Signal, job.state == JobState::Running),
        (
            Action::Enter,
            job.state == JobState::Running && job.progress.is_none() && job.stopping.is_none(),
        ),
        (
            Action::Extend,
            is_under_way && !job.is_group() && job.allocation().is_none(),
        ),
        (
            Action::Requeue,
            is_under_way && has_running_runs && job.plan.interaction.is_none(),
        ),
        (
            Action::Hold,
            has_waiting_runs && job.scheduling.held_by.is_none(),
        ),
        (Action::Release, has_waiting_runs && is_releasable),
        (Action::Change, has_waiting_runs),
        (Action::Expedite, has_waiting_runs),
        (
            Action::Rerun,
            job.files_removed_at.is_none() && job.plan.builds_environment.is_none(),
        ),
        (Action::Collect, job.folder_kept_until.is_some()),
        (Action::Delete, has_ended && job.member.is_none()),
        (Action::Share, job.member.is_none()),
    ];
    conditions
        .into_iter()
        .filter(|(_, is_possible)| *is_possible)
        .map(|(action, _)| action)
        .collect()
}

/// Leaves out what a share does not show. `sbatch` and `qsub -V` export all of their caller's
/// variables, with any tokens and passwords among them.
fn hide_private_fields(spec: &mut JobSpec) {
    spec.env = None;
    spec.qsub = None;
    spec.sbatch = None;
    spec.mail_to = None;
}

/// The packages are not in the plan, so the caller adds them where they are wanted.
fn environment_view(plan: &Plan) -> Option<rest::JobEnvironment> {
    let given = plan.given_environment.as_ref()?;
    let file = match &plan.environment {
        Some(WantedEnvironment::Described { file, .. }) => Some(file.to_string()),
        Some(WantedEnvironment::Named(_)) | None => None,
    };
    Some(rest::JobEnvironment {
        id: given.id,
        name: given.name.clone(),
        file,
        is_built: given.built.is_some(),
        build_job: given.build_job,
        packages: Vec::new(),
    })
}

/// `snapshot` may be a moment older or newer than `job`.
pub(crate) fn job_view(
    actor: &User,
    mut job: Job,
    snapshot: &QueueSnapshot,
    transfer: Option<Transfer>,
) -> rest::Job {
    job.folder_kept_until.take_if(|until| *until <= now());
    if needs_share(actor, &job) {
        hide_private_fields(&mut job.spec);
    }
    let may_wait = job.is_waiting() || (job.progress.is_some() && !job.state.is_final());

    let mut waiting = None;
    if may_wait && job.builder.is_none() {
        waiting = snapshot.explain_wait(&job, actor.id);
    }
    if waiting.is_none() && matches!(job.state, JobState::Queued | JobState::Held) {
        waiting = Some(Waiting::new(
            WaitReason::QueueOrder,
            "Waiting for its turn in the queue.",
        ));
    }

    let own_mpi = job
        .plan
        .task_environment()
        .and_then(|environment| environment.mpi.clone());
    rest::Job {
        environment: environment_view(&job.plan),
        builds_environment: job.plan.builds_environment.is_some(),
        actions: allowed(actor, possible_actions(actor, &job), Resource::from(&job)),
        slurm_job: job
            .scheduling
            .allocation
            .as_ref()
            .and_then(|allocation| allocation.slurm_id),
        transfer: if job.state.is_final() { None } else { transfer },
        run_command: skep_intake::run_command(&job.plan),
        array: group_progress(&job),
        held_by: if may_wait {
            job.scheduling.held_by
        } else {
            None
        },
        id: job.id,
        name: job.plan.name,
        owner: job.owner_name,
        state: job.state,
        stopping: job.stopping.is_some(),
        ranks: job.plan.ranks,
        threads: job.plan.threads,
        nodes: job
            .placement
            .into_iter()
            .map(|assignment| assignment.node)
            .collect(),
        time_limit_s: job.plan.time_limit_s,
        memory_mb: job.plan.memory_mb,
        gpus: job.plan.needs.gpus,
        queue: job.plan.needs.queue.to_string(),
        group: job.plan.group,
        exclusive: job.plan.exclusive,
        labels: job.plan.needs.labels,
        hosts: job.plan.needs.hosts,
        reservation: job.plan.needs.reservation,
        earliest_start: job.plan.earliest_start,
        depends_on: job.plan.depends_on,
        member: job.member,
        mpi: own_mpi.unwrap_or(job.plan.needs.mpi),
        root: shown_folder(&job.plan.root),
        works_in: job.plan.in_place.map(|in_place| in_place.folder),
        interaction: job.plan.interaction,
        awaits_input: false,
        attempt: job.attempt,
        submitted_at: job.submitted_at,
        started_at: job.started_at,
        finished_at: job.finished_at,
        files_removed_at: job.files_removed_at,
        folder_kept_until: job.folder_kept_until,
        waiting,
        outcome: job.outcome,
        notes: job.notes,
        build_command: job.plan.build.filter(|line| !line.is_empty()),
        build_reused_from: job.build_reused_from,
        spec: job.spec,
    }
}
