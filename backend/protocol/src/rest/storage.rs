//! The bodies of the routes about what a user stores on the server.

use serde::{Deserialize, Serialize};
use skep_model::{JobId, Timestamp, UserName};
use utoipa::ToSchema;

/// The space that a user takes on the server.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Storage {
    pub user: UserName,
    /// The sum of `home_bytes`, `job_file_bytes` and `log_bytes`.
    pub used_bytes: u64,
    pub quota_bytes: u64,
    pub home_bytes: u64,
    /// The size of the files of jobs, templates and environments. Each content counts once, and not
    /// at all if the home folder has it too.
    pub job_file_bytes: u64,
    /// The part of `job_file_bytes` that software environments take.
    #[serde(default)]
    pub environment_bytes: u64,
    /// The size of the logs and the records of jobs.
    pub log_bytes: u64,
    /// At most 50 jobs, the largest first.
    pub largest_jobs: Vec<StoredJob>,
}

/// The space that one job takes on the server.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StoredJob {
    pub id: JobId,
    pub name: String,
    /// The time at which the job ended. It is null if the job has not ended.
    pub finished_at: Option<Timestamp>,
    /// The size of the job's files and its log. Deleting the job does not free what other jobs or
    /// the home folder have too.
    pub bytes: u64,
}

/// A request to delete your old jobs.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FreeStorage {
    /// Jobs that ended at least this many seconds ago are deleted.
    pub older_than_s: u32,
}

/// The result of deleting old jobs.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Freed {
    /// The number of jobs that were deleted. A job stays if another job is to start with its files.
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
