//! Tests of the queue, and what they share.

mod environments;
mod grading;
mod orders;
mod running;
mod simulation;

use jiff::tz::TimeZone;
use skep_intake::Prepared;
use skep_model::{
    FolderSharing, JobId, JobSpec, Machine, Mount, Mpi, Plan, Resources, Role, TaskLimits,
    Toolchain, User, UserId,
};
use skep_scheduler::Policy;

use crate::Queue;
use crate::jobs::dependencies::AwaitedStates;
use crate::jobs::submission::Submission;
use crate::settings::{BacklogLimits, QueueSettings};

fn settings(mounts: Vec<Mount>) -> QueueSettings {
    QueueSettings {
        policy: Policy::default(),
        backlog: BacklogLimits {
            user_jobs: 1000,
            user_mb: 100,
            cluster_jobs: 1000,
            cluster_mb: 100,
        },
        mounts,
        time_zone: TimeZone::UTC,
        node_grace_s: 120,
        failures_to_drain: 3,
        build_limits: TaskLimits::default(),
        output_limit_bytes: 1 << 20,
        terminal_idle_s: 0,
        notebook_idle_s: 0,
        result_file_limit: 1000,
        sends_mail: false,
        public_url: None,
        url_for_slurm: String::new(),
        slurm_jobs_per_user: 100,
    }
}

fn machine(cores: u32) -> Machine {
    let mpi = Mpi {
        name: "openmpi/4.1.4".into(),
        prefix: None,
        mpi4py: false,
    };
    Machine {
        resources: Resources::new(cores, 1000),
        sharing: FolderSharing::MOUNTING,
        reaches_homes: true,
        can_extend: true,
        environments: None,
        cards: Vec::new(),
        toolchain: Toolchain {
            mpis: vec![mpi],
            ..Toolchain::default()
        },
        ..Machine::default()
    }
}

fn submit_spec(queue: &mut Queue, owner: i64, spec: JobSpec) -> JobId {
    submit_adjusted(queue, owner, spec, |_| ())
}

fn submit_adjusted(
    queue: &mut Queue,
    owner: i64,
    spec: JobSpec,
    adjust: impl FnOnce(&mut Plan),
) -> JobId {
    let owner = User {
        id: UserId(owner),
        name: "ada".parse().unwrap(),
        role: Role::User,
        generation: 0,
        confined_to: None,
    };
    let no_files = Prepared {
        place: None,
        inputs: Vec::new(),
        first: None,
        notes: Vec::new(),
    };
    queue.refresh_view();
    let mut plan = skep_intake::plan(&spec, &no_files, &queue.cluster_for(&owner.name))
        .unwrap()
        .plan;

    adjust(&mut plan);
    let submission = Submission {
        owner,
        spec,
        plan,
        inputs: Vec::new(),
        inherited: Vec::new(),
        notes: Vec::new(),
        earlier_build: None,
        idempotency: None,
    };
    queue.on_submit(submission, &AwaitedStates::new()).unwrap()
}
