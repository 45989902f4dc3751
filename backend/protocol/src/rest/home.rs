//! The bodies of the routes about a user's home folder.

use serde::{Deserialize, Serialize};
use skep_model::{FilePath, Name, Timestamp};
use utoipa::{IntoParams, ToSchema};

/// The size of your home folder or of a group's folder, and its quota.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Home {
    /// The size of all files in the home folder.
    pub used_bytes: u64,
    /// The quota on all that you store.
    pub quota_bytes: u64,
    /// The part of that quota that your jobs and templates take.
    #[serde(default)]
    pub other_bytes: u64,
    /// The number of files, folders and links.
    pub files: u64,
    pub quota_files: u64,
    /// The groups whose folders you may use.
    #[serde(default)]
    pub groups: Vec<Name>,
}

/// A file in your home folder.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HomeFile {
    pub path: FilePath,
    pub size: u64,
    pub executable: bool,
    pub modified_at: Timestamp,
    /// A value that changes whenever the file's content does. In quotes, it is the file's `ETag`.
    #[serde(default)]
    pub digest: String,
}

/// The choice of the files in a list of your home folder.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HomeFilter {
    /// Lists only this file, or the files beneath this folder.
    pub path: Option<String>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
    /// Lists this group's folder, and not your home folder.
    pub group: Option<String>,
}

/// The choice of the folder that a request's paths start from.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct GroupChoice {
    /// Works in this group's folder, and not in your home folder.
    pub group: Option<String>,
}

/// A request to move or rename something in your home folder.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    /// The path of a file or a folder.
    pub from: String,
    /// The path that it is to have.
    pub to: String,
    /// If this is true, files that are in the way are replaced.
    #[serde(default)]
    pub replace: bool,
}

/// A request to unpack an archive in your home folder.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpack {
    /// The path of a .zip, .tar or .tar.gz file. The archive is not deleted.
    pub path: String,
    /// The folder to unpack into. The default is the folder that holds the archive.
    pub to: Option<String>,
    /// If this is true, files that are in the way are replaced.
    #[serde(default)]
    pub replace: bool,
}

/// A request to copy a job's files to your home folder.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SaveResults {
    /// The folder in your home folder that gets the files. The default is `job-ID`.
    pub to: Option<String>,
    /// The files or folders of the job to copy. The default is all that its run wrote.
    pub paths: Vec<String>,
    /// If this is true, files that are in the way are replaced.
    pub replace: bool,
}

/// A summary of what was put in a home folder.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Added {
    /// The path of the file, or of the folder that has the files. The top folder is `.`.
    pub path: String,
    pub files: u64,
    pub bytes: u64,
    pub notes: Vec<String>,
    /// The digest of the file's content. It is set only if one file was added.
    #[serde(default)]
    pub digest: Option<String>,
}
