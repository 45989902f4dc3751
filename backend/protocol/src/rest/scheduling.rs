//! The bodies of the routes about the queue and its setup.

use serde::{Deserialize, Serialize};
use skep_model::{JobId, JobState, Name, NodeName, Timestamp, UserName, Waiting};
use utoipa::{IntoParams, ToSchema};

use super::ArrayProgress;

/// The facts that everybody may know of a job that has not ended. A whole array has one summary.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobSummary {
    pub id: JobId,
    /// The job's name. It is null for somebody else's job.
    pub name: Option<String>,
    pub owner: UserName,
    pub queue: Name,
    pub state: JobState,
    /// The number of cores that the job has, or would have. For an array, it is the number for each
    /// member.
    pub cores: u32,
    /// The number of GPUs, counted in the same way.
    #[serde(default)]
    pub gpus: u32,
    pub time_limit_s: u32,
    pub array: Option<ArrayProgress>,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub waiting: Option<Waiting>,
}

/// The choice of the jobs in a list of the queue.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ScheduleFilter {
    pub queue: Option<String>,
    pub owner: Option<String>,
    /// The most jobs in one page. The default and the maximum are both 1000.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next` of the previous page. Jobs may move between pages meanwhile.
    pub cursor: Option<String>,
}

/// The places and times of running jobs, planned jobs and reservations.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Timeline {
    pub now: Timestamp,
    /// The jobs that run, followed by those at the head of the queue.
    pub jobs: Vec<Booking>,
    pub reservations: Vec<ReservedTimes>,
}

/// The nodes and the time that a job has, or is planned to have.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Booking {
    pub id: JobId,
    /// The job's name. It is null for somebody else's job.
    pub name: Option<String>,
    pub owner: UserName,
    /// This is true if the job has not started, and so its place and time may change.
    pub planned: bool,
    /// For a planned member of an array, this is the number of members that wait behind it. Those
    /// have no bookings yet.
    #[serde(default)]
    pub followers: u32,
    pub start: Timestamp,
    /// The time at which the job's time limit is up.
    pub end: Timestamp,
    pub nodes: Vec<BookedNode>,
}

impl Booking {
    /// Returns the words that follow the job's id, such as ` and 99 more`. Most bookings have none.
    pub fn followers_in_words(&self) -> String {
        match self.followers {
            0 => String::new(),
            more => format!(" and {more} more"),
        }
    }
}

/// The cores that a booking has on one node.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BookedNode {
    pub name: NodeName,
    pub cores: u32,
}

/// The nodes of a reservation, and the times at which it holds them.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReservedTimes {
    pub name: Name,
    pub maintenance: bool,
    pub nodes: Vec<NodeName>,
    /// The next ten periods at most. The list is empty when the reservation is over.
    pub windows: Vec<Window>,
}

/// One period in which a reservation holds its nodes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Window {
    pub start: Timestamp,
    pub end: Timestamp,
}

/// The choice of whether to make a change that affects jobs.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Force {
    /// If this is true, the change is made even though it affects jobs.
    #[serde(default)]
    pub force: bool,
}

/// A job that a change to the cluster's setup affects, with a sentence on how.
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

/// The result of a change to the cluster's setup.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Changed {
    /// The jobs that the change has affected. The list is empty unless the change was forced.
    pub affected: Vec<Affected>,
}

/// The labels that a node is to have.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Labels {
    pub labels: Vec<Name>,
}
