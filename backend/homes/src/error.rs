//! The ways in which work in a folder is refused. Paths are as users see them.

use std::io;

use rustix::io::Errno;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no \"{0}\"")]
    Missing(String),
    #[error("\"{0}\" is a folder")]
    IsFolder(String),
    #[error("\"{0}\" is neither a file nor a folder")]
    Special(String),
    /// Its mode forbids it, or a link on the way leads out of the folder or in a circle.
    #[error("\"{0}\" cannot be reached")]
    Unreachable(String),
    #[error("there is another \"{0}\"")]
    Exists(String),
    /// A folder would be merged into this one.
    #[error("there is another folder \"{0}\"")]
    FolderExists(String),
    #[error("\"{0}\" would be both a file and a folder")]
    FileAndFolder(String),
    #[error("\"{0}\" would be moved into itself")]
    IntoItself(String),
    #[error("something keeps adding to \"{0}\"")]
    Busy(String),
    #[error("a path would be too long")]
    PathTooLong,
    #[error("the quota has no room")]
    OverQuota,
    #[error("the folder would have too many files")]
    TooManyFiles,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Returns a function that explains why a call on this path has failed.
    pub(crate) fn at(path: &str) -> impl Fn(io::Error) -> Self {
        move |error| match (error.kind(), Errno::from_io_error(&error)) {
            (io::ErrorKind::NotFound | io::ErrorKind::NotADirectory, _) => {
                Self::Missing(path.into())
            }
            (io::ErrorKind::IsADirectory, _) => Self::IsFolder(path.into()),
            (io::ErrorKind::DirectoryNotEmpty, _) => Self::FolderExists(path.into()),
            (io::ErrorKind::AlreadyExists, _) => Self::Exists(path.into()),
            (io::ErrorKind::PermissionDenied | io::ErrorKind::WouldBlock, _)
            | (_, Some(Errno::LOOP)) => Self::Unreachable(path.into()),
            (_, Some(Errno::NXIO)) => Self::Special(path.into()),
            (_, Some(Errno::NAMETOOLONG)) => Self::PathTooLong,
            _ => Self::Io(error),
        }
    }
}
