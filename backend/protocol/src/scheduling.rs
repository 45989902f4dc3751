//! The bodies of the routes about the queue, its setup and its use.

use serde::{Deserialize, Deserializer, Serialize};
use skep_model::words::{count, join};
use skep_model::{JobId, JobState, Name, NodeName, Timestamp, UserName, Waiting};
use utoipa::{IntoParams, ToSchema};

/// Reads a type that refuses unknown fields from a later release's answer, which may have some.
#[derive(Deserialize)]
pub struct Known<T> {
    #[serde(flatten)]
    pub fields: T,
}

pub(crate) fn known_fields<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    value: D,
) -> Result<T, D::Error> {
    Ok(Known::deserialize(value)?.fields)
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ArrayProgress {
    pub jobs: u32,
    /// How many may run at once.
    pub limit: Option<u32>,
    pub waiting: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
}

impl std::fmt::Display for ArrayProgress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let states = [
            (self.succeeded, "succeeded"),
            (self.failed, "failed"),
            (self.cancelled, "cancelled"),
            (self.running, "running"),
            (self.waiting, "waiting"),
        ];
        let some = states
            .iter()
            .filter(|(jobs, _)| *jobs > 0)
            .map(|(jobs, state)| format!("{jobs} {state}"));
        write!(f, "{}: {}", count(self.jobs, "job"), join(some))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobEvent {
    pub at: Timestamp,
    /// Such as `submitted`, `held`, `changed`, `started` or `finished`. Later releases may add kinds.
    pub kind: String,
    pub message: String,
}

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

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum UsageKey {
    User,
    Group,
    Queue,
    Job,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Period {
    Hour,
    Day,
    /// From Monday.
    Week,
    Month,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageFilter {
    /// A row for each of these. Default: one for all.
    #[param(inline)]
    pub by: Option<UsageKey>,
    /// And for each of these. At most 1000.
    #[param(inline)]
    pub period: Option<Period>,
    /// A date or a time. Default: 30 days with the last.
    pub from: Option<String>,
    /// A date, which is included, or a time. Default: now.
    pub to: Option<String>,
    /// Of dates and periods, such as `Europe/Berlin`. Default: the server's.
    pub time_zone: Option<String>,
    /// Only this user's jobs. An admin sees everybody's without it; others only ever see their own.
    pub user: Option<String>,
    pub group: Option<String>,
    pub queue: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub from: Timestamp,
    pub to: Timestamp,
    /// By period, and within one the largest first.
    pub items: Vec<UsageRow>,
}

/// What the row is not for is null.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    /// Its first day, as in `2027-01-05`; or for an hour `2027-01-05 14:00`.
    pub period: Option<String>,
    pub job: Option<JobId>,
    pub name: Option<String>,
    pub user: Option<String>,
    pub group: Option<String>,
    pub queue: Option<String>,
    /// Those that started in the period, whose waits these are.
    pub jobs: u32,
    /// Booked, whether used or not. Running jobs count up to now.
    pub core_hours: f64,
    /// From when nothing of a job's own kept it from starting.
    pub mean_wait_s: f64,
    pub max_wait_s: f64,
    /// Its part of the core-hours that the registered nodes had, from 0 to 1.
    pub utilisation: f64,
}

impl UsageRow {
    /// What the row is for, for people.
    pub fn subject(&self) -> String {
        let job = self
            .job
            .map(|id| format!("{id} {}", self.name.as_deref().unwrap_or_default()));
        job.or(self.user.clone())
            .or(self.group.clone())
            .or(self.queue.clone())
            .unwrap_or_default()
    }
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
