//! What admins set up: queues, groups and reservations.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words::{count, join, seconds};
use crate::{Invalid, NodeName, Timestamp, UserName, checked_string};

checked_string!(
    /// The name of a queue, a group, a reservation or a label.
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")]
    Name,
    check_name
);

fn check_name(name: &str) -> Result<(), Invalid> {
    let allowed = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    if name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(allowed)
    {
        return Ok(());
    }
    Err(Invalid(format!(
        "\"{name}\" cannot be a name here. Use up to 63 of a-z, A-Z, 0-9 and . _ -, starting with a letter or digit."
    )))
}

/// Reads names with commas, semicolons or blanks between them.
pub fn parse_names<T: std::str::FromStr<Err = Invalid>>(text: &str) -> Result<Vec<T>, Invalid> {
    text.split(|character: char| character.is_whitespace() || ",;".contains(character))
        .filter(|name| !name.is_empty())
        .map(str::parse)
        .collect()
}

/// All that admins have set up. Each list is sorted by name. There is always a queue, and exactly
/// one queue is the default.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setup {
    pub queues: Vec<Queue>,
    pub groups: Vec<Group>,
    pub reservations: Vec<Reservation>,
    pub labels: BTreeMap<NodeName, Vec<Name>>,
    /// The shares of those users who have more than one.
    pub shares: BTreeMap<UserName, u32>,
}

impl Setup {
    /// Returns the names of the groups that this user is in.
    pub fn groups_of(&self, user: &UserName) -> Vec<Name> {
        let groups = self
            .groups
            .iter()
            .filter(|group| group.members.contains(user));
        groups.map(|group| group.name.clone()).collect()
    }
}

impl Default for Setup {
    /// Returns the setup with which every cluster begins.
    fn default() -> Self {
        let batch = Queue {
            default: true,
            ..Queue::open(Name("batch".into()))
        };
        Self {
            queues: vec![batch],
            groups: Vec::new(),
            reservations: Vec::new(),
            labels: BTreeMap::new(),
            shares: BTreeMap::new(),
        }
    }
}

/// A line in which jobs wait, with its own nodes, users and limits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Queue {
    pub name: Name,
    /// Whether a job that names no queue goes here, if this queue takes it. One queue is the
    /// default.
    #[serde(default)]
    pub default: bool,
    /// This is added to the priority of the queue's jobs. One point is worth an hour of waiting.
    #[serde(default)]
    pub priority: i32,
    /// The names and labels of the queue's nodes. An empty list means all nodes.
    #[serde(default)]
    pub nodes: Vec<Name>,
    /// These users and the members of `groups` may use the queue. If both lists are empty,
    /// everybody may.
    #[serde(default)]
    pub users: Vec<UserName>,
    #[serde(default)]
    pub groups: Vec<Name>,
    pub default_time_s: Option<u32>,
    pub max_time_s: Option<u32>,
    pub default_ranks: Option<u32>,
    /// The most cores that one job may have.
    pub max_cores: Option<u32>,
    pub max_running_cores_per_user: Option<u32>,
    pub max_queued_jobs_per_user: Option<u32>,
    /// The most GPUs that one job may have, on all of its nodes together. With 0, the queue takes
    /// no job that asks for any.
    // Older clients refuse fields that they do not know, so an absent limit is not sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_gpus: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_running_gpus_per_user: Option<u32>,
    /// Whether jobs on several nodes use the nodes' own network and InfiniBand devices. They can
    /// then reach whatever the nodes can.
    #[serde(default)]
    pub host_network: bool,
    #[serde(default)]
    pub engine: QueueEngine,
    /// Slurm's partition. This field, `account` and `qos` are only for the engine `slurm`, and
    /// default to Slurm's own.
    pub partition: Option<Name>,
    pub account: Option<Name>,
    pub qos: Option<Name>,
}

/// The scheduler that decides when and where a queue's jobs run.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive, parse_err_ty = Invalid, parse_err_fn = no_such_engine)]
pub enum QueueEngine {
    #[default]
    Skep,
    Slurm,
}

fn no_such_engine(text: &str) -> Invalid {
    Invalid(format!(
        "There is no engine \"{text}\", only skep and slurm."
    ))
}

impl Queue {
    /// Returns a queue that is open to everybody, has every node, and has no limits.
    pub fn open(name: Name) -> Self {
        Self {
            name,
            default: false,
            priority: 0,
            nodes: Vec::new(),
            users: Vec::new(),
            groups: Vec::new(),
            default_time_s: None,
            max_time_s: None,
            default_ranks: None,
            max_cores: None,
            max_running_cores_per_user: None,
            max_queued_jobs_per_user: None,
            max_gpus: None,
            max_running_gpus_per_user: None,
            host_network: false,
            engine: QueueEngine::Skep,
            partition: None,
            account: None,
            qos: None,
        }
    }

    pub fn is_slurms(&self) -> bool {
        self.engine == QueueEngine::Slurm
    }

    /// Says in words where the queue's jobs run.
    pub fn location(&self) -> String {
        match &self.partition {
            Some(partition) => format!("Slurm's partition {partition}"),
            None if self.is_slurms() => "Slurm's".into(),
            None if self.nodes.is_empty() => "all".into(),
            None => join(&self.nodes),
        }
    }

    pub fn admits(&self, user: &UserName, groups: &[Group]) -> bool {
        (self.users.is_empty() && self.groups.is_empty())
            || is_among(user, &self.users, &self.groups, groups)
    }

    /// Says in words who may use the queue.
    pub fn audience(&self) -> String {
        audience(&self.users, &self.groups).unwrap_or("everybody".into())
    }

    /// Says in words what the queue's defaults and limits are.
    pub fn limits(&self) -> String {
        let terms = [
            self.max_time_s
                .map(|time| format!("up to {}", seconds(time))),
            self.max_cores
                .map(|cores| format!("{} a job", count(cores, "core"))),
            self.max_running_cores_per_user
                .map(|cores| format!("{} a user", count(cores, "running core"))),
            self.max_gpus
                .map(|gpus| format!("{} a job", count(gpus, "GPU"))),
            self.max_running_gpus_per_user
                .map(|gpus| format!("{} a user", count(gpus, "running GPU"))),
            self.max_queued_jobs_per_user
                .map(|jobs| format!("{} a user", count(jobs, "waiting job"))),
            self.default_time_s
                .map(|time| format!("{} by default", seconds(time))),
            self.default_ranks
                .map(|ranks| format!("{} by default", count(ranks, "rank"))),
            self.host_network.then(|| "the nodes' own network".into()),
        ];
        join(terms.into_iter().flatten())
    }

    /// Returns the most cards that one job can ever have in this queue.
    pub fn max_job_gpus(&self) -> Option<u32> {
        self.max_gpus
            .into_iter()
            .chain(self.max_running_gpus_per_user)
            .min()
    }

    /// Returns the most cores that one job can ever have in this queue.
    pub fn max_job_cores(&self) -> Option<u32> {
        self.max_cores
            .into_iter()
            .chain(self.max_running_cores_per_user)
            .min()
    }
}

fn audience(users: &[UserName], groups: &[Name]) -> Option<String> {
    let all = groups
        .iter()
        .map(|group| format!("group {group}"))
        .chain(users.iter().map(ToString::to_string));
    Some(join(all)).filter(|text| !text.is_empty())
}

fn is_among(user: &UserName, users: &[UserName], names: &[Name], groups: &[Group]) -> bool {
    users.contains(user)
        || groups
            .iter()
            .any(|group| names.contains(&group.name) && group.members.contains(user))
}

/// A group of users, such as a class or a research group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: Name,
    /// The group's part of the cluster when others want it too. A user without a group counts as a
    /// group, with their own shares.
    #[serde(default = "one")]
    #[schema(minimum = 1)]
    pub shares: u32,
    #[serde(default)]
    pub members: Vec<UserName>,
}

fn one() -> u32 {
    1
}

/// Whole nodes that are set aside for some people. If it names nobody, it is for maintenance.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reservation {
    pub name: Name,
    /// The names and labels of the reserved nodes. An empty list means all nodes.
    #[serde(default)]
    pub nodes: Vec<Name>,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Whether it comes again every week, at the same time by the clock of `time_zone`.
    #[serde(default)]
    pub weekly: bool,
    /// A weekly reservation does not begin again after this time.
    pub until: Option<Timestamp>,
    /// A time zone such as `Europe/Berlin`. The default is the server's.
    pub time_zone: Option<String>,
    #[serde(default)]
    pub users: Vec<UserName>,
    #[serde(default)]
    pub groups: Vec<Name>,
}

impl Reservation {
    /// Returns a reservation of every node for maintenance, which does not repeat.
    pub fn maintenance(name: Name, Range { start, end }: Range<Timestamp>) -> Self {
        Self {
            name,
            nodes: Vec::new(),
            start,
            end,
            weekly: false,
            until: None,
            time_zone: None,
            users: Vec::new(),
            groups: Vec::new(),
        }
    }

    /// Says in words whom the reservation is for.
    pub fn audience(&self) -> String {
        audience(&self.users, &self.groups).unwrap_or("maintenance".into())
    }

    /// Returns the times at which the reservation holds, from the first that has not ended by
    /// `from`.
    pub fn windows(
        &self,
        from: Timestamp,
        server_zone: &TimeZone,
    ) -> impl Iterator<Item = Range<Timestamp>> {
        const WEEK_MS: i64 = 7 * 24 * 3_600_000;
        let zone = self
            .time_zone
            .as_deref()
            .and_then(|name| TimeZone::get(name).ok())
            .unwrap_or(server_zone.clone());
        let first_start = self.start.in_zone(&zone);
        let first_end = self.end.in_zone(&zone);
        let weeks = if self.weekly {
            ((from.millis() - self.end.millis()) / WEEK_MS - 1).max(0)..i64::MAX
        } else {
            0..1
        };
        let window = move |week: i64| {
            let later = |time: &jiff::Zoned| {
                Some(Timestamp::from(
                    &time
                        .checked_add(jiff::Span::new().try_weeks(week).ok()?)
                        .ok()?,
                ))
            };
            Some(later(&first_start)?..later(&first_end)?)
        };
        let all = weeks
            .map_while(window)
            .take_while(|window| self.until.is_none_or(|until| window.start <= until));
        // An hour that the clocks skip may leave nothing of a window.
        all.filter(move |window| window.end > from && !window.is_empty())
    }

    pub fn is_maintenance(&self) -> bool {
        self.users.is_empty() && self.groups.is_empty()
    }

    pub fn admits(&self, user: &UserName, groups: &[Group]) -> bool {
        is_among(user, &self.users, &self.groups, groups)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weekly_reservation_keeps_its_time_by_the_clock() {
        let json = r#"{"name": "lab", "start": "2026-01-06T14:00:00+01:00", "end": "2026-01-06T16:00:00+01:00",
            "weekly": true, "until": "2027-03-31T00:00:00Z", "time_zone": "Europe/Berlin"}"#;
        let lab: Reservation = serde_json::from_str(json).unwrap();
        let during = serde_json::from_str(r#""2027-03-23T14:59:00Z""#).unwrap();
        let starts: Vec<String> = lab
            .windows(during, &TimeZone::UTC)
            .map(|window| window.start.to_string())
            .collect();
        assert_eq!(
            starts,
            ["2027-03-23T13:00:00.000Z", "2027-03-30T12:00:00.000Z"]
        );
    }
}
