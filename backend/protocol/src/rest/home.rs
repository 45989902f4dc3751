//! The bodies of the routes about a user's home folder.

use serde::{Deserialize, Serialize};
use skep_model::{FilePath, Timestamp};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Home {
    /// What the home folder holds.
    pub used_bytes: u64,
    /// The quota on all that you store.
    pub quota_bytes: u64,
    /// What your jobs and templates take of that quota.
    #[serde(default)]
    pub other_bytes: u64,
    pub files: u64,
    pub quota_files: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HomeFile {
    pub path: FilePath,
    pub size: u64,
    pub executable: bool,
    pub modified_at: Timestamp,
    /// Changes with its content. In quotes, it is the file's `ETag`.
    #[serde(default)]
    pub digest: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HomeFilter {
    /// Only this file, or those beneath this folder.
    pub path: Option<String>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    /// A file or a folder.
    pub from: String,
    /// Its new path.
    pub to: String,
    /// Whether files that are in the way may be replaced.
    #[serde(default)]
    pub replace: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpack {
    /// A .zip, .tar or .tar.gz. It stays.
    pub path: String,
    /// The folder to unpack into. Default: the one that it is in.
    pub to: Option<String>,
    #[serde(default)]
    pub replace: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SaveResults {
    /// A folder in your home folder. Default: `job-ID`.
    pub to: Option<String>,
    /// Files or folders of the job. Default: all that its run wrote.
    pub paths: Vec<String>,
    pub replace: bool,
}

/// What was put in a home folder.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Added {
    /// The file, or the folder that has the files; `.` for the top.
    pub path: String,
    pub files: u64,
    pub bytes: u64,
    pub notes: Vec<String>,
    /// Only if it is one file.
    #[serde(default)]
    pub digest: Option<String>,
}
