//! The bodies of the routes that report on the cluster's use.

use serde::{Deserialize, Serialize};
use skep_model::{JobId, Timestamp};
use utoipa::{IntoParams, ToSchema};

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
