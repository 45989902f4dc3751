//! A job and its way from submission to outcome.

pub(crate) mod event;
pub(crate) mod group;
pub(crate) mod indices;
pub(crate) mod scheduling;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    GroupMember, GroupProgress, JobSpec, NodeName, Plan, Resources, SchedulingState, Timestamp,
    UserId, UserName,
};

/// Never reused, even after the job is deleted.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
pub struct JobId(pub i64);

impl std::fmt::Display for JobId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::str::FromStr for JobId {
    type Err = std::num::ParseIntError;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // As qsub prints it.
        text.trim_end_matches(".skep")
            .trim_end_matches("[]")
            .parse()
            .map(Self)
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    Building,
    Queued,
    Held,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl JobState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

/// Why a job ended. Later releases may add causes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Completed,
    BuildFailed,
    ExitCode,
    Signal,
    MpiAbort,
    Deadlock,
    TimeLimit,
    MemoryLimit,
    ProcessLimit,
    OutputLimit,
    FileLimit,
    DiskLimit,
    /// The program succeeded, and some of what it wrote could not be brought back.
    ResultsIncomplete,
    NodeLost,
    /// A node could not start the job, through no fault of the job.
    LaunchFailed,
    Cancelled,
    /// What it waited for can no longer happen.
    Dependency,
    /// Some jobs of the array did not succeed.
    ArrayFailed,
    SlurmRefused,
    /// A cause from a later release than this client's.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    pub cause: Cause,
    /// One sentence on what happened.
    pub message: String,
    /// The code that ended the job; 128 plus the signal's number after a signal.
    pub exit_code: Option<i32>,
    /// Present when the build made several programs, or when another build command may be the right one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choices: Option<Box<Choices>>,
}

/// What Skep could not decide. Submit again with the spec's `field` set to one of `options`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Choices {
    pub field: String,
    pub options: Vec<String>,
}

impl Outcome {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self {
            cause,
            message: message.into(),
            exit_code: None,
            choices: None,
        }
    }

    /// Adds the plan's other builds as choices, if it has any.
    pub fn offering_builds(mut self, plan: &Plan) -> Self {
        if !plan.other_builds.is_empty() {
            self.message +=
                " The project can be built in other ways, and one of those may be the one for MPI.";
            self.choices = Some(Box::new(Choices {
                field: "build".into(),
                options: plan.other_builds.clone(),
            }));
        }
        self
    }

    pub fn with_code(self, code: i32) -> Self {
        Self {
            exit_code: Some(code),
            ..self
        }
    }

    pub fn state(&self) -> JobState {
        match self.cause {
            Cause::Completed => JobState::Succeeded,
            Cause::Cancelled | Cause::Dependency => JobState::Cancelled,
            _ => JobState::Failed,
        }
    }
}

/// Why a job has not started. Later releases may add reasons.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WaitReason {
    /// The nodes that are up could not hold it even if they were idle.
    Nodes,
    Cores,
    Memory,
    /// Jobs of higher priority start first.
    QueueOrder,
    /// Its nodes are set aside for others or for maintenance, or its own reservation has not begun.
    Reservation,
    /// Its owner's running jobs have the most cores that the queue allows.
    UserLimit,
    ArrayLimit,
    Held,
    EarliestStart,
    Dependency,
    /// Its queue or its reservation has been changed, and no longer takes it.
    Stranded,
    /// Its owner stores more than their quota.
    Storage,
    /// Other builds come first.
    Build,
    /// It is to run again, once its lost attempt is known to have stopped.
    LostAttempt,
    /// It is up to Slurm, whose own reason is in the message.
    Slurm,
    /// A reason from a later release than this client's.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    pub reason: WaitReason,
    pub message: String,
    /// Its place in the queue, from 1. Null while it waits to be built, or for Slurm.
    pub position: Option<u32>,
    /// When it starts if every job before it uses its whole time limit. Rough far back in the queue, and
    /// null if it waits for a person or a node.
    pub estimated_start: Option<Timestamp>,
}

/// What one node is to give a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeShare {
    pub ranks: u32,
    /// Fewer than ranks × threads when the job is oversubscribed.
    pub cores: u32,
}

/// How a job may be laid over nodes. It is settled at submission.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// On any nodes, with a core for every thread.
    Packed,
    /// One node for each share. The largest share comes first.
    Shares(Vec<NodeShare>),
}

/// What one node has given a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeAssignment {
    pub node: NodeName,
    pub ranks: u32,
    #[serde(flatten)]
    pub resources: Resources,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    pub id: JobId,
    pub owner: UserId,
    pub owner_name: UserName,
    pub spec: JobSpec,
    pub plan: Plan,
    pub state: JobState,
    pub scheduling: SchedulingState,
    pub member: Option<GroupMember>,
    /// Only on the job that stands for an array, once that is built.
    pub progress: Option<GroupProgress>,
    /// `None` until nodes that could hold it have registered.
    pub shape: Option<Shape>,
    pub build_attempt: u32,
    /// The node that is building it now.
    pub builder: Option<NodeName>,
    /// The earlier job whose build it uses.
    pub build_reused_from: Option<JobId>,
    pub attempt: u32,
    /// The first part's node runs `mpirun`.
    pub placement: Vec<NodeAssignment>,
    /// The outcome that it gets once its nodes confirm that its processes are gone.
    pub stopping: Option<Outcome>,
    pub outcome: Option<Outcome>,
    pub notes: Vec<String>,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// When the retention time took its files.
    pub files_removed_at: Option<Timestamp>,
    /// Some of its results are only on its node, which keeps them until then.
    pub folder_kept_until: Option<Timestamp>,
}

impl Job {
    pub fn new(
        id: JobId,
        owner: UserId,
        owner_name: UserName,
        spec: JobSpec,
        plan: Plan,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            owner,
            owner_name,
            state: if plan.build.is_some() {
                JobState::Building
            } else {
                JobState::Queued
            },
            scheduling: SchedulingState {
                held_by: None,
                urgent: false,
                awaiting: plan.depends_on.clone(),
                ready_at: now,
                was_in_turn: false,
                lost_on: Vec::new(),
                is_build_put_off: false,
                allocation: None,
                measured_ms: None,
                was_changed_alone: false,
                predates_quota: false,
            },
            spec,
            plan,
            member: None,
            progress: None,
            shape: None,
            build_attempt: 0,
            builder: None,
            build_reused_from: None,
            attempt: 0,
            placement: Vec::new(),
            stopping: None,
            outcome: None,
            notes: Vec::new(),
            submitted_at: now,
            started_at: None,
            finished_at: None,
            files_removed_at: None,
            folder_kept_until: None,
        }
    }

    /// It has not started, or is to start again, and may still be held or changed.
    pub fn is_waiting(&self) -> bool {
        self.started_at.is_none() && self.stopping.is_none() && !self.state.is_final()
    }

    /// Returns the state of a job that is built and has not started.
    fn state_while_waiting(&self) -> JobState {
        if self.scheduling.held_by.is_some() {
            JobState::Held
        } else {
            JobState::Queued
        }
    }

    /// The note is about a size and a layout. The queue adds it again if it also holds for the new ones.
    pub(crate) fn forget_oversubscription(&mut self) {
        self.notes
            .retain(|note| !note.starts_with(crate::words::OVERSUBSCRIBED));
    }

    /// A small job must not wait its way to the front, and then grow.
    pub fn would_lose_its_place(&self, new: &Plan) -> bool {
        let size = |plan: &Plan| {
            u128::from(plan.ranks) * u128::from(plan.threads) * u128::from(plan.time_limit_s)
        };
        size(new) > size(&self.plan)
            || new.memory_mb > self.plan.memory_mb
            || new.nodes.unwrap_or(1) > self.plan.nodes.unwrap_or(1)
            || (new.exclusive && !self.plan.exclusive)
            || new.needs.queue != self.plan.needs.queue
    }

    /// Its wait counts from here.
    pub fn eligible_at(&self) -> Timestamp {
        self.scheduling
            .ready_at
            .max(self.plan.earliest_start.unwrap_or(self.submitted_at))
    }

    /// The end of its attempt, as usage counts it.
    pub fn charged_until(&self) -> Option<Timestamp> {
        match self.started_at.zip(self.scheduling.measured_ms) {
            Some((start, measured_ms)) => Some(Timestamp::from_millis(
                start.millis().saturating_add_unsigned(measured_ms),
            )),
            None => self.finished_at,
        }
    }

    /// The allocation that it waits for or has.
    pub fn allocation(&self) -> Option<&crate::Allocation> {
        self.scheduling
            .allocation
            .as_deref()
            .filter(|_| !self.state.is_final())
    }

    pub fn cores(&self) -> u32 {
        self.placement.iter().map(|part| part.resources.cores).sum()
    }
}
