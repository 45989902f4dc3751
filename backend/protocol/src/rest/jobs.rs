//! The bodies of the routes that list, show and signal jobs.

use serde::{Deserialize, Serialize};
use skep_model::words::{count, join};
use skep_model::{
    Action, Dependency, GroupMember, JobId, JobSpec, JobState, Name, NodeName, Outcome, Timestamp,
    UserName, Waiting,
};
use utoipa::{IntoParams, ToSchema};

use super::known_fields;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub owner: UserName,
    pub state: JobState,
    /// It has been told to stop, and its processes are not gone yet.
    pub stopping: bool,
    /// Set while its files are on their way to its node, or back, and that is taking a while.
    #[serde(default)]
    pub transfer: Option<crate::transfer::Transfer>,
    pub ranks: u32,
    pub threads: u32,
    /// Where it runs or ran, in rank order. Empty until it starts.
    pub nodes: Vec<NodeName>,
    pub time_limit_s: u32,
    /// Null if it has its cores' share.
    pub memory_mb: Option<u64>,
    pub queue: String,
    /// The group that is charged for it.
    pub group: Option<Name>,
    pub exclusive: bool,
    pub labels: Vec<Name>,
    /// The only nodes that it may have. Empty for any.
    pub hosts: Vec<NodeName>,
    pub reservation: Option<Name>,
    pub earliest_start: Option<Timestamp>,
    pub depends_on: Vec<Dependency>,
    /// A job that is held while it is built becomes `held` afterwards.
    pub held_by: Option<UserName>,
    /// Only on the job that stands for an array. `?array=ID` lists its members.
    pub array: Option<ArrayProgress>,
    /// Only on a member of an array.
    pub member: Option<GroupMember>,
    /// Such as `openmpi/4.1.4`. Less exact, or empty, while no node has one for it.
    pub mpi: String,
    /// The folder in which it builds and runs; `.` for the top.
    pub root: String,
    /// How many times it has been started.
    pub attempt: u32,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// When its files passed the retention time. Its log stays.
    pub files_removed_at: Option<Timestamp>,
    /// Set if some of its results are only on its node. Until then they can be fetched or collected.
    #[serde(default)]
    pub folder_kept_until: Option<Timestamp>,
    pub waiting: Option<Waiting>,
    pub outcome: Option<Outcome>,
    /// Sentences on what was repaired, guessed or ignored.
    pub notes: Vec<String>,
    pub build_command: Option<String>,
    /// The earlier job with the same sources whose build it uses.
    pub build_reused_from: Option<JobId>,
    /// Slurm's id for it, once a queue has handed it over.
    pub slurm_job: Option<u64>,
    pub run_command: String,
    /// The spec as it was submitted, with any changes since.
    #[serde(deserialize_with = "known_fields")]
    pub spec: JobSpec,
    /// What the caller may do to the job in its present state.
    #[serde(default)]
    pub actions: Vec<Action>,
}

impl Job {
    /// The state, for people.
    pub fn state_word(&self) -> String {
        if self.stopping {
            "stopping".to_owned()
        } else {
            self.state.to_string()
        }
    }

    /// Its outcome says the same.
    pub fn has_ended_with(&self, finding: &skep_model::Finding) -> bool {
        self.outcome
            .as_ref()
            .is_some_and(|outcome| outcome.message.contains(&finding.message))
    }

    pub fn why_no_profile(&self) -> &'static str {
        match self {
            _ if self.array.is_some() => "Each of its jobs has its own.",
            _ if self.spec.watch == Some(false) => "It ran without the watch.",
            _ if !self.state.is_final() => "It has not ended yet.",
            _ if self.files_removed_at.is_some() => {
                "That went with its files, after the retention time."
            }
            _ => "No program in it got past MPI_Init on every rank while Skep followed it.",
        }
    }

    /// It, or some of its array, has not started and may still be changed.
    pub fn awaits_lost_attempt(&self) -> bool {
        self.waiting
            .as_ref()
            .is_some_and(|waiting| waiting.reason == skep_model::WaitReason::LostAttempt)
    }

    pub fn is_waiting(&self) -> bool {
        let waits = self
            .array
            .as_ref()
            .map_or(self.started_at.is_none(), |array| array.waiting > 0);
        waits && !self.stopping && !self.state.is_final()
    }

    /// Whether it, or for an array its next member, waits to be released.
    pub fn is_held(&self) -> bool {
        self.held_by.is_some()
            || self
                .waiting
                .as_ref()
                .is_some_and(|waiting| waiting.reason == skep_model::WaitReason::Held)
    }

    /// What it asks of its nodes, for people.
    pub fn node_terms(&self) -> String {
        let terms = [
            (!self.hosts.is_empty()).then(|| format!("only {}", join(&self.hosts))),
            (!self.labels.is_empty()).then(|| format!("labelled {}", join(&self.labels))),
            self.reservation
                .as_ref()
                .map(|name| format!("in the reservation {name}")),
            self.exclusive
                .then(|| "shared with no other job".to_owned()),
        ];
        terms.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    pub fn run_time(&self, now: Timestamp) -> Option<std::time::Duration> {
        Some(self.finished_at.unwrap_or(now).since(self.started_at?))
    }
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

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    #[param(inline)]
    pub state: Option<JobState>,
    /// Only this user's jobs. An admin sees everybody's without it; others only ever see their own.
    pub owner: Option<String>,
    /// The members of this array, by index. Without it an array is one item.
    #[param(value_type = Option<i64>)]
    pub array: Option<JobId>,
    /// Only jobs whose name holds this text, in any letter case, and the job that has this number.
    pub name: Option<String>,
    pub queue: Option<String>,
    /// Default: `newest`. An array's members are always by index.
    #[param(inline)]
    pub sort: Option<skep_model::JobOrder>,
    /// Default 50, at most 1000.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// How many jobs to leave out at the start. It is another way than `cursor` to get a later page.
    pub skip: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobEvent {
    pub at: Timestamp,
    /// Such as `submitted`, `held`, `changed`, `started` or `finished`. Later releases may add kinds.
    pub kind: String,
    pub message: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendSignal {
    pub signal: skep_model::Signal,
    #[serde(default)]
    pub to: skep_model::SignalTarget,
}
