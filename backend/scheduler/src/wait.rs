//! Why a job waits. A pass gives a cause to every job, so that is put into words only when somebody
//! asks.

use skep_model::words::count;
use skep_model::{Dependency, JobId, Name, NodeName, Timestamp, WaitReason, Waiting};

/// One job that a pass has left waiting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wait {
    pub job: JobId,
    pub(crate) cause: WaitCause,
    /// The job's position among all waiting jobs, counted from 1.
    pub position: u32,
    /// The job's expected start, if that can be estimated.
    pub start: Option<Timestamp>,
}

/// The rare causes are boxed, since a pass makes one of these for every job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum WaitCause {
    Held,
    EarliestStart,
    Dependencies {
        first: Dependency,
        others: u32,
    },
    ArrayLimit {
        limit: u32,
        /// The number of the array's members that run, or will run before this one.
        members_ahead: u32,
    },
    UserLimit {
        cores: u32,
    },
    UserGpuLimit {
        gpus: u32,
    },
    /// The scheduler's caller gave the reason.
    Unfit(Box<Explanation>),
    TooFewNodes {
        up: u32,
    },
    NodeAway(Box<NodeName>),
    OwnReservationNotBegun(Box<Name>),
    OwnReservationFull(Box<Name>),
    /// The job would overlap a reservation that is not for it.
    Reserved {
        name: Box<Name>,
        is_maintenance: bool,
    },
    /// The job is the first in its queue, and lacks resources.
    Shortage(Box<Shortage>),
    Behind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Explanation {
    pub reason: WaitReason,
    pub message: String,
}

/// What the first job in a queue lacks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Shortage {
    pub explanation: Explanation,
    /// The job whose end lets this one start.
    pub awaited: Option<JobId>,
}

impl From<&Wait> for Waiting {
    fn from(wait: &Wait) -> Self {
        let reason = wait.cause.reason();
        Self {
            reason,
            message: wait.message(),
            position: (reason != WaitReason::Slurm).then_some(wait.position),
            estimated_start: wait.start,
        }
    }
}

impl WaitCause {
    fn reason(&self) -> WaitReason {
        match self {
            Self::Held => WaitReason::Held,
            Self::EarliestStart => WaitReason::EarliestStart,
            Self::Dependencies { .. } => WaitReason::Dependency,
            Self::ArrayLimit { .. } => WaitReason::ArrayLimit,
            Self::UserLimit { .. } | Self::UserGpuLimit { .. } => WaitReason::UserLimit,
            Self::Unfit(explanation) => explanation.reason,
            Self::TooFewNodes { .. } | Self::NodeAway(_) => WaitReason::Nodes,
            Self::OwnReservationNotBegun(_)
            | Self::OwnReservationFull(_)
            | Self::Reserved { .. } => WaitReason::Reservation,
            Self::Shortage(shortage) => shortage.explanation.reason,
            Self::Behind => WaitReason::QueueOrder,
        }
    }
}

fn at_user_limit(limit: u32, noun: &str) -> String {
    format!(
        "Waiting for its owner's other jobs to end: the queue gives each user {} at a time.",
        count(limit, noun)
    )
}

impl Wait {
    fn message(&self) -> String {
        match &self.cause {
            WaitCause::Held => "Held until it is released.".into(),
            WaitCause::EarliestStart => "Waiting for its earliest start.".into(),
            WaitCause::Dependencies { first, others } => {
                let others = match *others {
                    0 => String::new(),
                    others => format!(", and for {}", count(others, "other job")),
                };
                format!(
                    "Waiting for job {} to {}{others}.",
                    first.job,
                    first.condition.verb()
                )
            }
            WaitCause::ArrayLimit { limit, .. } => format!(
                "Waiting its turn: the array runs {} at a time.",
                count(*limit, "job")
            ),
            WaitCause::UserLimit { cores } => at_user_limit(*cores, "core"),
            WaitCause::UserGpuLimit { gpus } => at_user_limit(*gpus, "GPU"),
            WaitCause::Unfit(explanation) => explanation.message.clone(),
            WaitCause::TooFewNodes { up: 0 } => {
                "Waiting for a node: none that suits it is up.".into()
            }
            WaitCause::TooFewNodes { up: 1 } => {
                "Waiting for a node to come back: the one that is up cannot hold this job.".into()
            }
            WaitCause::TooFewNodes { up } => format!(
                "Waiting for a node to come back: the {up} that are up cannot hold this job."
            ),
            WaitCause::NodeAway(node) => format!("Waiting for {node}, which is out of touch."),
            WaitCause::OwnReservationNotBegun(name) => {
                format!("Waiting for the reservation \"{name}\" to begin.")
            }
            WaitCause::OwnReservationFull(name) => format!(
                "Waiting: other jobs may keep the nodes of the reservation \"{name}\" \
                 until it is over."
            ),
            WaitCause::Reserved {
                name,
                is_maintenance,
            } => {
                let kind = if *is_maintenance {
                    "maintenance"
                } else {
                    "reservation"
                };
                format!("Waiting: its time limit would overlap the {kind} \"{name}\".")
            }
            WaitCause::Shortage(shortage) => {
                let message = &shortage.explanation.message;
                match shortage.awaited {
                    Some(job) => format!("{message} Expected to start when job {job} ends."),
                    None => message.clone(),
                }
            }
            WaitCause::Behind => format!(
                "Waiting behind {} of higher priority.",
                count(self.position - 1, "job")
            ),
        }
    }
}
