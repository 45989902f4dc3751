//! Every way in which a request can be refused. The texts are for the person who made it.

use skep_intake::Refusal;
use skep_model::{Choices, Invalid, UserName};
use skep_protocol::rest::Affected;
use skep_scheduler::NeverFits;
use skep_store::AccountRefusal;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
    /// This is also the answer for something that exists and is somebody else's.
    #[error("There is no {0}.")]
    NotFound(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    Ambiguous(String, Box<Choices>),
    #[error("{0}")]
    OverQuota(String),
    #[error(transparent)]
    NeverFits(#[from] NeverFits),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    NameTaken(String),
    /// The file is not what the request expected.
    #[error("{0}")]
    Changed(String),
    /// The job is not in a state that allows this.
    #[error("{0}")]
    WrongState(String),
    /// The user has as many jobs waiting as the queue allows.
    #[error("{0}")]
    QueueFull(String),
    #[error("{0}")]
    Overlap(String),
    /// The same request with `force` would be carried out.
    #[error("{0}")]
    AffectsJobs(String, Box<[Affected]>),
    #[error("This Idempotency-Key was used for a different request. Use a new key for each job.")]
    KeyReused,
    #[error("Too many failed logins. Try again in {0} seconds.")]
    Throttled(u64),
    #[error(
        "You have {0} connections open, which is the most. Close some pages, or let some transfers end."
    )]
    TooManyConnections(u64),
    #[error(
        "The directory that checks passwords cannot be asked just now. Try again, or tell the cluster's admin."
    )]
    DirectoryDown,
    #[error(
        "Single sign-on does not work just now. Try again, or tell the cluster's admin; the server's log has the cause."
    )]
    ProviderDown,
    #[error("The server's disk is full, so nothing was saved. Tell the cluster's admin.")]
    DiskFull,
    #[error(
        "The server's copy of \"{0}\" is damaged. Upload the file again to repair it, or tell the cluster's admin."
    )]
    Damaged(skep_model::FilePath),
    #[error("Node {0}, which this needs, does not answer just now. Try again.")]
    NodeAway(skep_model::NodeName),
    /// The cause is in the server's log, and not for users.
    #[error("The server could not do this. Try again; its log has the cause.")]
    Internal,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Logs the cause, and returns an error that does not reveal it.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!("{cause}");
        Self::Internal
    }

    pub(crate) fn damaged(file: &skep_model::JobFile) -> Self {
        tracing::error!(
            "The stored content {} is damaged or missing. Run \"skep admin check\".",
            file.digest
        );
        Self::Damaged(file.path.clone())
    }

    pub(crate) fn account_refused(refusal: AccountRefusal, name: &UserName) -> Self {
        Self::WrongState(match refusal {
            AccountRefusal::LastAdmin => format!(
                "{name} is the last admin who can log in here without a directory or single sign-on. Make another first."
            ),
            AccountRefusal::HasCourseWork => {
                format!("{name} has hand-ins or grades in a course. Disable the user instead.")
            }
            AccountRefusal::HasJobs => {
                format!("{name} has had jobs, which the accounts need. Disable the user instead.")
            }
        })
    }

    pub(crate) fn environment_gone() -> Self {
        Self::WrongState("The environment has just been deleted. Try again.".into())
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(Invalid(message.into()))
    }
}

impl From<skep_store::Error> for Error {
    fn from(error: skep_store::Error) -> Self {
        let internal = Self::internal(format_args!("The data folder: {error}"));
        if error.is_disk_full() {
            Self::DiskFull
        } else {
            internal
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(message) => Self::invalid(message),
            Refusal::TooLarge(message) => Self::TooLarge(message),
            Refusal::Ambiguous(message, choices) => Self::Ambiguous(message, choices.into()),
            Refusal::Io(error) => error.into(),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        skep_store::Error::from(error).into()
    }
}

impl From<skep_queue::Error> for Error {
    fn from(error: skep_queue::Error) -> Self {
        use skep_queue::Error as QueueError;
        match error {
            QueueError::Invalid(message) => Self::invalid(message),
            QueueError::Forbidden(message) => Self::Forbidden(message),
            QueueError::NotFound(what) => Self::NotFound(what),
            QueueError::NameTaken(message) => Self::NameTaken(message),
            QueueError::TooLarge(message) => Self::TooLarge(message),
            QueueError::WrongState(message) => Self::WrongState(message),
            QueueError::QueueFull(message) => Self::QueueFull(message),
            QueueError::Overlap(message) => Self::Overlap(message),
            QueueError::AffectsJobs(message, jobs) => Self::AffectsJobs(message, jobs),
            QueueError::NeverFits(cause) => cause.into(),
            QueueError::Refused(refusal) => refusal.into(),
        }
    }
}
