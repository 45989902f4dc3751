//! The bodies of the routes about what a user stores on the server.

use serde::{Deserialize, Serialize};
use skep_model::{JobId, Timestamp, UserName};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Storage {
    pub user: UserName,
    /// The sum of the three parts below.
    pub used_bytes: u64,
    pub quota_bytes: u64,
    pub home_bytes: u64,
    /// The files of jobs and templates. Each content counts once, and not at all if the home folder has it too.
    pub job_file_bytes: u64,
    /// The logs and the records of jobs.
    pub log_bytes: u64,
    /// The largest first, and at most 50.
    pub largest_jobs: Vec<StoredJob>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StoredJob {
    pub id: JobId,
    pub name: String,
    /// Null if it has not ended.
    pub finished_at: Option<Timestamp>,
    /// Its files and its log. Deleting it does not free what other jobs or the home folder have too.
    pub bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FreeStorage {
    /// Jobs that ended at least this many seconds ago are deleted.
    pub older_than_s: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Freed {
    /// How many were deleted. One whose files another job is to start with stays.
    pub jobs: u32,
    pub bytes: u64,
}

impl std::fmt::Display for Freed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use skep_model::words::{bytes, count};
        write!(
            f,
            "Deleted {}, which freed {}.",
            count(self.jobs, "job"),
            bytes(self.bytes)
        )
    }
}
