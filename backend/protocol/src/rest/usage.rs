//! The bodies of the routes that report on the cluster's use.

use serde::{Deserialize, Serialize};
use skep_model::{JobId, Timestamp};
use utoipa::{IntoParams, ToSchema};

/// The subject by which a usage report is split into rows.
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

/// The length of time by which a usage report is split into rows.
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
    /// A week begins on Monday.
    Week,
    Month,
}

/// The choice of what a usage report covers, and of how it is split into rows.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageFilter {
    /// The report has a row for each of these. By default it has one row for all.
    #[param(inline)]
    pub by: Option<UsageKey>,
    /// The report also has a row for each of these periods. There may be at most 1000 of them.
    #[param(inline)]
    pub period: Option<Period>,
    /// The date or time at which the report begins. By default it covers 30 days, including the
    /// last one.
    pub from: Option<String>,
    /// The date or time at which the report ends. A date is included. The default is now.
    pub to: Option<String>,
    /// The time zone of dates and periods, such as `Europe/Berlin`. The default is the server's
    /// time zone.
    pub time_zone: Option<String>,
    /// Counts only this user's jobs. Without it, an admin sees everybody's jobs. Other users only
    /// ever see their own.
    pub user: Option<String>,
    pub group: Option<String>,
    pub queue: Option<String>,
}

/// A report on how much the cluster was used.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub from: Timestamp,
    pub to: Timestamp,
    /// The rows, in order of their periods. Within one period the largest comes first.
    pub items: Vec<UsageRow>,
}

/// One row of a usage report. The fields by which the report is not split are null.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    /// The period's first day, as in `2027-01-05`. An hour is written as in `2027-01-05 14:00`.
    pub period: Option<String>,
    pub job: Option<JobId>,
    pub name: Option<String>,
    pub user: Option<String>,
    pub group: Option<String>,
    pub queue: Option<String>,
    /// The number of jobs that started in the period. The waits are those of these jobs.
    pub jobs: u32,
    /// The core-hours that jobs had booked, whether they used them or not. Running jobs count up to
    /// now.
    pub core_hours: f64,
    /// The GPU-hours, counted in the same way.
    #[serde(default)]
    pub gpu_hours: f64,
    /// The mean wait in seconds. A wait begins when nothing of a job's own keeps it from starting.
    pub mean_wait_s: f64,
    pub max_wait_s: f64,
    /// The row's share of the core-hours that the registered nodes had, from 0 to 1.
    pub utilisation: f64,
}

impl UsageRow {
    /// Returns the job, user, group or queue that the row is about.
    pub fn subject(&self) -> String {
        if let Some(id) = self.job {
            return format!("{id} {}", self.name.as_deref().unwrap_or_default());
        }
        let name = self
            .user
            .as_ref()
            .or(self.group.as_ref())
            .or(self.queue.as_ref());
        name.cloned().unwrap_or_default()
    }
}
