//! The bodies of the routes about the queue and its setup.

use serde::{Deserialize, Serialize};
use skep_model::{JobId, JobState, Name, NodeName, Timestamp, UserName, Waiting};
use utoipa::{IntoParams, ToSchema};

use super::{ArrayProgress, Job};

/// What everybody may know of a job that has not ended. An array is one of these.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobSummary {
    pub id: JobId,
    /// Null for somebody else's job.
    pub name: Option<String>,
    pub owner: UserName,
    pub queue: Name,
    pub state: JobState,
    /// What it has, or would have. For an array, each job's.
    pub cores: u32,
    pub time_limit_s: u32,
    pub array: Option<ArrayProgress>,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub waiting: Option<Waiting>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ScheduleFilter {
    pub queue: Option<String>,
    pub owner: Option<String>,
    /// Default and at most 1000.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next` of the page before. Jobs may move between pages meanwhile.
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Timeline {
    pub now: Timestamp,
    /// Jobs that run, and then those at the head of the queue.
    pub jobs: Vec<Booking>,
    pub reservations: Vec<ReservedTimes>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Booking {
    pub id: JobId,
    /// Null for somebody else's job.
    pub name: Option<String>,
    pub owner: UserName,
    /// It has not started, and its place and time may change.
    pub planned: bool,
    /// For a planned member of an array, how many more members wait behind it. Those have no bookings yet.
    #[serde(default)]
    pub followers: u32,
    pub start: Timestamp,
    /// When its time limit is up.
    pub end: Timestamp,
    pub nodes: Vec<BookedNode>,
}

impl Booking {
    /// Returns the words that follow its id, such as ` and 99 more`. Most bookings have none.
    pub fn followers_in_words(&self) -> String {
        match self.followers {
            0 => String::new(),
            more => format!(" and {more} more"),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BookedNode {
    pub name: NodeName,
    pub cores: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReservedTimes {
    pub name: Name,
    pub maintenance: bool,
    pub nodes: Vec<NodeName>,
    /// The next ten at most. Empty when it is over.
    pub windows: Vec<Window>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Window {
    pub start: Timestamp,
    pub end: Timestamp,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Force {
    /// Make the change even though it affects jobs.
    #[serde(default)]
    pub force: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Affected {
    pub job: JobId,
    pub owner: UserName,
    pub message: String,
}

impl std::fmt::Display for Affected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Job {} of {}: {}", self.job, self.owner, self.message)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Changed {
    /// Empty unless the change was forced.
    pub affected: Vec<Affected>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Labels {
    pub labels: Vec<Name>,
}
