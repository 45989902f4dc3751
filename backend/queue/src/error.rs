//! The ways in which the queue refuses a request. The texts are for the person who made it.

use skep_intake::Refusal;
use skep_protocol::rest::Affected;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("There is no {0}.")]
    NotFound(String),
    #[error("{0}")]
    NameTaken(String),
    #[error("{0}")]
    TooLarge(String),
    /// The job or the node is not in a state that allows this.
    #[error("{0}")]
    WrongState(String),
    /// The user, or the cluster, has as many unfinished jobs as it may.
    #[error("{0}")]
    QueueFull(String),
    /// Two reservations would hold the same nodes at the same time.
    #[error("{0}")]
    Overlap(String),
    /// The same request would be carried out if it were forced.
    #[error("{0}")]
    AffectsJobs(String, Box<[Affected]>),
    #[error(transparent)]
    NeverFits(#[from] skep_scheduler::NeverFits),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

pub type Result<T> = std::result::Result<T, Error>;
