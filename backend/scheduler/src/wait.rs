//! Why a job waits. A pass gives a reason to every job, so it is put into words only when somebody asks.

use skep_model::words::count;
use skep_model::{Dependency, JobId, Name, NodeName, Timestamp, WaitReason, Waiting};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Why {
    Held,
    EarliestStart,
    /// With how many more it has.
    Dependency(Dependency, u32),
    /// `before` are the array's jobs that run or will before this one.
    ArrayLimit {
        limit: u32,
        before: u32,
    },
    UserLimit {
        cores: u32,
    },
    Unfit(Box<(WaitReason, String)>),
    Nodes {
        up: u32,
    },
    Away(Box<NodeName>),
    OwnReservation(Box<Name>),
    ReservationFull(Box<Name>),
    Reserved {
        name: Box<Name>,
        is_maintenance: bool,
    },
    Short(Box<Shortage>),
    Behind,
}

/// What the first job in a queue lacks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Shortage {
    pub reason: WaitReason,
    pub message: String,
    /// The job whose end lets it start.
    pub awaited: Option<JobId>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wait {
    pub job: JobId,
    pub(crate) why: Why,
    /// From 1.
    pub position: u32,
    pub start: Option<Timestamp>,
}

impl From<&Wait> for Waiting {
    fn from(wait: &Wait) -> Self {
        let (reason, message) = match &wait.why {
            Why::Held => (WaitReason::Held, "Held until it is released.".into()),
            Why::EarliestStart => (
                WaitReason::EarliestStart,
                "Waiting for its earliest start.".into(),
            ),
            Why::Dependency(Dependency { condition, job, .. }, more) => {
                let others = if *more > 0 {
                    format!(", and for {}", count(*more, "other job"))
                } else {
                    String::new()
                };
                (
                    WaitReason::Dependency,
                    format!("Waiting for job {job} to {}{others}.", condition.verb()),
                )
            }
            Why::ArrayLimit { limit, .. } => (
                WaitReason::ArrayLimit,
                format!(
                    "Waiting its turn: the array runs {} at a time.",
                    count(*limit, "job")
                ),
            ),
            Why::UserLimit { cores } => (
                WaitReason::UserLimit,
                format!(
                    "Waiting for its owner's other jobs to end: the queue gives each user {} at a time.",
                    count(*cores, "core")
                ),
            ),
            Why::Unfit(unfit) => (**unfit).clone(),
            Why::Nodes { up: 0 } => (
                WaitReason::Nodes,
                "Waiting for a node: none that suits it is up.".into(),
            ),
            Why::Nodes { up: 1 } => (
                WaitReason::Nodes,
                "Waiting for a node to come back: the one that is up cannot hold this job.".into(),
            ),
            Why::Nodes { up } => (
                WaitReason::Nodes,
                format!(
                    "Waiting for a node to come back: the {up} that are up cannot hold this job."
                ),
            ),
            Why::Away(node) => (
                WaitReason::Nodes,
                format!("Waiting for {node}, which is out of touch."),
            ),
            Why::ReservationFull(name) => (
                WaitReason::Reservation,
                format!(
                    "Waiting: other jobs may keep the nodes of the reservation \"{name}\" until it is over."
                ),
            ),
            Why::OwnReservation(name) => (
                WaitReason::Reservation,
                format!("Waiting for the reservation \"{name}\" to begin."),
            ),
            Why::Reserved {
                name,
                is_maintenance,
            } => {
                let what = if *is_maintenance {
                    "maintenance"
                } else {
                    "reservation"
                };
                (
                    WaitReason::Reservation,
                    format!("Waiting: its time limit would overlap the {what} \"{name}\"."),
                )
            }
            Why::Short(short) => match short.awaited {
                Some(job) => (
                    short.reason,
                    format!("{} Expected to start when job {job} ends.", short.message),
                ),
                None => (short.reason, short.message.clone()),
            },
            Why::Behind => (
                WaitReason::QueueOrder,
                format!(
                    "Waiting behind {} of higher priority.",
                    count(wait.position - 1, "job")
                ),
            ),
        };
        let position = (reason != WaitReason::Slurm).then_some(wait.position);
        Self {
            reason,
            message,
            position,
            estimated_start: wait.start,
        }
    }
}
