//! Puts the refusals of work in a folder into words for the user.

use bytesize::ByteSize;
use skep_files::Quota;
use skep_homes::{Error as Refusal, MAX_FILES, Place};

use crate::homes::Homes;
use crate::homes::paths::described;
use crate::{Error, Result};

impl Homes {
    pub(super) async fn explain(&self, place: &Place, refusal: Refusal) -> Error {
        let folder = described(place);
        match refusal {
            Refusal::Missing(path) => Error::NotFound(format!("\"{path}\" in {folder}")),
            Refusal::IsFolder(path) => {
                Error::invalid(format!("\"{path}\" is a folder, and not a file."))
            }
            Refusal::Special(path) => {
                Error::invalid(format!("\"{path}\" is a pipe or a socket, and not a file."))
            }
            Refusal::Unreachable(path) => Error::invalid(format!(
                "\"{path}\" cannot be reached. Its permissions forbid it, or a link on the way is \
                 absolute or leads out of {folder}."
            )),
            Refusal::Exists(path) => Error::NameTaken(format!(
                "{}{} has another \"{path}\", so nothing was changed. Choose another place, or ask \
                 to replace it.",
                folder[..1].to_uppercase(),
                &folder[1..]
            )),
            Refusal::FolderExists(path) => Error::NameTaken(format!(
                "There is already a folder \"{path}\", so nothing was changed. Choose another name, \
                 or move the files themselves into it."
            )),
            Refusal::FileAndFolder(path) => Error::NameTaken(format!(
                "\"{path}\" would be both a file and a folder, so nothing was changed."
            )),
            Refusal::IntoItself(path) => {
                Error::invalid(format!("\"{path}\" cannot be moved into itself."))
            }
            Refusal::Busy(path) => Error::WrongState(format!(
                "A job or a shell keeps adding to \"{path}\", so not all of it was deleted."
            )),
            Refusal::PathTooLong => {
                Error::invalid("A path would have more than 1024 bytes, so nothing was changed.")
            }
            Refusal::TooManyFiles => Error::OverQuota(format!(
                "That would pass your quota of {MAX_FILES} files. Delete some first."
            )),
            Refusal::OverQuota => self.over_quota(place).await.unwrap_or_else(|error| error),
            Refusal::Io(error) if error.kind() == std::io::ErrorKind::QuotaExceeded => {
                Error::OverQuota(format!(
                    "That does not fit in the quota that the file system has for {folder}."
                ))
            }
            Refusal::Io(error) => error.into(),
        }
    }

    /// Returns the refusal of something that does not fit.
    pub(super) async fn over_quota(&self, place: &Place) -> Result<Error> {
        if let Place::Home(user) = place {
            return Ok(self.quotas.of(*user).await?.refusal());
        }
        let account = self.quotas.account_of(place).await?;
        Ok(Error::OverQuota(format!(
            "That does not fit: {} holds {} of its quota of {}. Delete some files first.",
            described(place),
            ByteSize(account.used().bytes),
            ByteSize(account.limit().bytes)
        )))
    }
}
