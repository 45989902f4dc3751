//! Maps Skep's states of a job to Torque's.

use skep_model::{JobState, WaitReason, Waiting};
use skep_protocol::rest::Job;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TorqueState {
    Queued,
    Held,
    /// The job's earliest start has not come yet.
    Waiting,
    Running,
    Exiting,
    Completed,
}

impl TorqueState {
    pub fn of(job: &Job) -> Self {
        match job.state {
            JobState::Building | JobState::Queued if job.held_by.is_none() => {
                Self::of_wait(job.waiting.as_ref())
            }
            JobState::Building | JobState::Queued | JobState::Held => Self::Held,
            JobState::Running if job.stopping => Self::Exiting,
            JobState::Running => Self::Running,
            JobState::Succeeded | JobState::Failed | JobState::Cancelled => Self::Completed,
        }
    }

    pub fn of_wait(waiting: Option<&Waiting>) -> Self {
        match waiting.map(|waiting| waiting.reason) {
            Some(WaitReason::Held | WaitReason::Dependency) => Self::Held,
            Some(WaitReason::EarliestStart) => Self::Waiting,
            _ => Self::Queued,
        }
    }

    pub fn is_idle(self) -> bool {
        matches!(self, Self::Queued | Self::Held | Self::Waiting)
    }

    pub fn letter(self) -> &'static str {
        match self {
            Self::Queued => "Q",
            Self::Held => "H",
            Self::Waiting => "W",
            Self::Running => "R",
            Self::Exiting => "E",
            Self::Completed => "C",
        }
    }
}
