//! A job, and its way from submission to outcome.

pub(crate) mod dependency;
pub(crate) mod environment;
pub(crate) mod event;
pub(crate) mod group;
pub(crate) mod indices;
pub(crate) mod outcome;
pub(crate) mod placement;
pub(crate) mod scheduling;
pub(crate) mod share;
pub(crate) mod waiting;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Allocation, GroupMember, GroupProgress, JobSpec, NodeAssignment, NodeName, Outcome, Phase,
    Plan, SchedulingState, Shape, TaskId, Timestamp, UserId, UserName,
};

/// A job's number. It is never given out again, even after the job is deleted.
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
        // qsub prints an id as `12.skep`, and an array's as `12[].skep`.
        text.trim_end_matches(".skep")
            .trim_end_matches("[]")
            .parse()
            .map(Self)
    }
}

/// Where a job is on its way. The last three states are final.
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

/// A job as the queue and the store know it. It changes only through [`crate::Event`]s.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    pub id: JobId,
    pub owner: UserId,
    pub owner_name: UserName,
    pub spec: JobSpec,
    pub plan: Plan,
    pub state: JobState,
    pub scheduling: SchedulingState,
    /// This is set if the job is one member of a group.
    pub member: Option<GroupMember>,
    /// This is set only on the job that stands for a group, once that is built.
    pub progress: Option<GroupProgress>,
    /// This is `None` until nodes that could hold the job have registered.
    pub shape: Option<Shape>,
    pub build_attempt: u32,
    /// The node that is building the job now.
    pub builder: Option<NodeName>,
    /// The earlier job whose build this one uses.
    pub build_reused_from: Option<JobId>,
    /// How many times the job has been started. A requeued job has more than one attempt.
    pub attempt: u32,
    /// What each of the job's nodes has given it. The first node runs `mpirun`.
    pub placement: Vec<NodeAssignment>,
    /// The outcome that the job will get, once its nodes confirm that its processes are gone.
    pub stopping: Option<Outcome>,
    pub outcome: Option<Outcome>,
    pub notes: Vec<String>,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// When the job's files were removed for having passed the retention time.
    pub files_removed_at: Option<Timestamp>,
    /// Some of the job's results are only on its node, which keeps them until this time.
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
            state: if plan.build.is_some() || plan.awaited_environment().is_some() {
                JobState::Building
            } else {
                JobState::Queued
            },
            scheduling: SchedulingState::new(plan.depends_on.clone(), now),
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

    /// Whether the job has yet to start, or is to start again. Such a job may be held or changed.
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

    /// Drops the note on oversubscription, which is about the earlier size and layout. The queue
    /// adds it again if it also holds for the new ones.
    pub(crate) fn forget_oversubscription(&mut self) {
        self.notes
            .retain(|note| !note.starts_with(crate::words::OVERSUBSCRIBED));
    }

    /// Whether changing to this plan begins the job's wait anew. A small job must not be able to
    /// wait its way to the front, and then grow.
    pub fn would_lose_its_place(&self, new: &Plan) -> bool {
        let size = |plan: &Plan| {
            u128::from(plan.ranks) * u128::from(plan.threads) * u128::from(plan.time_limit_s)
        };
        size(new) > size(&self.plan)
            || new.memory_mb > self.plan.memory_mb
            || new.gpus_per_node() > self.plan.gpus_per_node()
            || new.nodes.unwrap_or(1) > self.plan.nodes.unwrap_or(1)
            || (new.exclusive && !self.plan.exclusive)
            || new.needs.queue != self.plan.needs.queue
    }

    /// Returns the time from which the job's wait counts towards its priority.
    pub fn eligible_at(&self) -> Timestamp {
        self.scheduling
            .ready_at
            .max(self.plan.earliest_start.unwrap_or(self.submitted_at))
    }

    /// Returns the time until which the job's attempt is charged as usage.
    pub fn charged_until(&self) -> Option<Timestamp> {
        match self.started_at.zip(self.scheduling.measured_ms) {
            Some((start, measured_ms)) => Some(start.plus_millis(measured_ms as i64)),
            None => self.finished_at,
        }
    }

    /// Returns the Slurm allocation that the job waits for or has.
    pub fn allocation(&self) -> Option<&Allocation> {
        if self.state.is_final() {
            return None;
        }
        self.scheduling.allocation.as_deref()
    }

    /// Returns the id of the job's present or latest task, which is a build until the job is built.
    pub fn task_id(&self) -> TaskId {
        match self.state {
            JobState::Building => TaskId {
                job: self.id,
                phase: Phase::Build,
                attempt: self.build_attempt,
            },
            _ => TaskId {
                job: self.id,
                phase: Phase::Run,
                attempt: self.attempt,
            },
        }
    }

    /// Returns the user whose storage holds the job's files. Those of a job that checks a hand-in
    /// are nobody's, or a student could ask whether they have a content that a hidden run wrote.
    pub fn storage_owner(&self) -> UserId {
        const NOBODY: UserId = UserId(0);
        if self.plan.grading.is_some() {
            NOBODY
        } else {
            self.owner
        }
    }

    /// Whether the job waits, or loses results, while its owner is over their quota.
    pub fn is_held_to_quota(&self) -> bool {
        !self.scheduling.predates_quota && self.plan.grading.is_none()
    }

    /// Returns the cores that the job has booked on all of its nodes together.
    pub fn cores(&self) -> u32 {
        self.placement.iter().map(|part| part.resources.cores).sum()
    }

    /// Returns the number of cards that the job has booked on all of its nodes together.
    pub fn gpus(&self) -> u32 {
        self.placement
            .iter()
            .map(|part| part.gpus.len() as u32)
            .sum()
    }
}
