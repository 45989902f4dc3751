//! The ways in which a request can fail.

use skep_protocol::rest::Problem;
use url::Url;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server understood, and said no.
    #[error("{}", .0.detail)]
    Refused(Box<Problem>),
    #[error("Cannot reach {server}: {cause}.")]
    Unreachable { server: Url, cause: String },
    #[error("The certificate of {server} is not trusted: {cause}.")]
    Untrusted { server: Url, cause: String },
    #[error("The server's answer is not Skep's ({0}). Check the URL.")]
    NotSkep(String),
    #[error("Cannot read or write on this machine")]
    Local(#[from] std::io::Error),
}

impl Error {
    /// Returns whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(problem) => problem.status >= 500 && !self.is_damaged(),
            Self::Unreachable { .. } => true,
            Self::Untrusted { .. } | Self::NotSkep(_) | Self::Local(_) => false,
        }
    }

    /// Returns whether the request was built on something that has changed on the server since.
    pub fn is_outdated(&self) -> bool {
        matches!(self, Self::Refused(problem) if problem.code == "changed")
    }

    /// Returns whether the server's copy of a file is damaged.
    pub fn is_damaged(&self) -> bool {
        matches!(self, Self::Refused(problem) if problem.code == "damaged")
    }

    /// Returns the HTTP status of a refusal.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused(problem) => Some(problem.status),
            _ => None,
        }
    }

    pub fn is_unauthenticated(&self) -> bool {
        matches!(self, Self::Refused(problem) if problem.status == 401)
    }
}
