//! The bodies of the routes that list, show and signal jobs.

use serde::{Deserialize, Serialize};
use skep_model::words::{count, join};
use skep_model::{
    Action, Dependency, GroupMember, Interaction, JobId, JobSpec, JobState, Name, NodeName,
    Outcome, Timestamp, UserName, WaitReason, Waiting,
};
use utoipa::{IntoParams, ToSchema};

use super::known_fields;

/// A job, with what it asked for and what has become of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub owner: UserName,
    pub state: JobState,
    /// This is true if the job has been told to stop, and its processes are not gone yet.
    pub stopping: bool,
    /// The progress of the job's files on their way to its node, or back. It is set only while that
    /// is taking a while.
    #[serde(default)]
    pub transfer: Option<crate::transfer::Transfer>,
    pub ranks: u32,
    pub threads: u32,
    /// The nodes on which the job runs or ran, in rank order. The list is empty until the job
    /// starts.
    pub nodes: Vec<NodeName>,
    pub time_limit_s: u32,
    /// The memory that the job asked for, in MiB. If this is null, the job gets memory in
    /// proportion to its cores.
    pub memory_mb: Option<u64>,
    /// The GPUs that the job books on each of its nodes. It is null for a job without any.
    #[serde(default)]
    pub gpus: Option<skep_model::GpuRequest>,
    pub queue: String,
    /// The group that is charged for the job.
    pub group: Option<Name>,
    pub exclusive: bool,
    pub labels: Vec<Name>,
    /// The only nodes that the job may have. If the list is empty, it may have any.
    pub hosts: Vec<NodeName>,
    pub reservation: Option<Name>,
    pub earliest_start: Option<Timestamp>,
    pub depends_on: Vec<Dependency>,
    /// The user who has held the job. A job that is held while it is being built becomes `held`
    /// afterwards.
    pub held_by: Option<UserName>,
    /// The progress of the array. This is set only on the job that stands for an array, and
    /// `?array=ID` lists its members.
    pub array: Option<ArrayProgress>,
    /// The job's place in its array. This is set only on a member of an array.
    pub member: Option<GroupMember>,
    /// The job's MPI, such as `openmpi/4.1.4`. The name is less exact, or empty, while no node has
    /// an MPI for the job.
    pub mpi: String,
    /// The software environment in which the job is built and runs.
    #[serde(default)]
    pub environment: Option<super::JobEnvironment>,
    /// This is true if the job only builds an environment.
    #[serde(default)]
    pub builds_environment: bool,
    /// The folder in which the job builds and runs. The top folder is `.`.
    pub root: String,
    /// The folder in which the job works in place, such as `/home/ada/heat`. It is null for a job
    /// that works on a copy.
    #[serde(default)]
    pub works_in: Option<String>,
    /// How you can talk to the job while it runs.
    #[serde(default)]
    pub interaction: Interaction,
    /// This is true while the job is waiting for you to type its input.
    #[serde(default)]
    pub awaits_input: bool,
    /// The number of times that the job has been started.
    pub attempt: u32,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// The time at which the job's files passed the retention time and were removed. Its log stays.
    pub files_removed_at: Option<Timestamp>,
    /// This is set if some of the job's results are only on its node. Until this time they can be
    /// fetched or collected.
    #[serde(default)]
    pub folder_kept_until: Option<Timestamp>,
    pub waiting: Option<Waiting>,
    pub outcome: Option<Outcome>,
    /// Sentences on what was repaired, guessed or ignored.
    pub notes: Vec<String>,
    pub build_command: Option<String>,
    /// The earlier job with the same sources whose build this job uses.
    pub build_reused_from: Option<JobId>,
    /// Slurm's id for the job, once a queue has handed it over to Slurm.
    pub slurm_job: Option<u64>,
    pub run_command: String,
    /// The spec as it was submitted, with any changes since.
    #[serde(deserialize_with = "known_fields")]
    pub spec: JobSpec,
    /// The actions that the caller may take on the job in its present state.
    #[serde(default)]
    pub actions: Vec<Action>,
}

impl Job {
    /// Returns when the job will be stopped, if it is running towards a time limit of its own.
    pub fn time_limit_at(&self) -> Option<Timestamp> {
        if self.state != JobState::Running || self.stopping || self.array.is_some() {
            return None;
        }
        Some(self.started_at?.plus_seconds(self.time_limit_s))
    }

    /// Returns the state as it is shown to people.
    pub fn state_word(&self) -> String {
        if self.stopping {
            "stopping".to_owned()
        } else {
            self.state.to_string()
        }
    }

    /// Returns whether the job's outcome already says what this finding says.
    pub fn has_ended_with(&self, finding: &skep_model::Finding) -> bool {
        self.outcome
            .as_ref()
            .is_some_and(|outcome| outcome.message.contains(&finding.message))
    }

    /// Returns the job that builds this job's environment, while this job waits for that.
    pub fn awaited_environment(&self) -> Option<JobId> {
        let environment = self.environment.as_ref()?;
        if environment.is_built || self.state.is_final() {
            None
        } else {
            environment.build_job
        }
    }

    /// Returns a sentence on why the job has no profile.
    pub fn why_no_profile(&self) -> &'static str {
        if self.array.is_some() {
            "Each of its jobs has its own."
        } else if self.spec.watch == Some(false) {
            "It ran without the watch."
        } else if !self.state.is_final() {
            "It has not ended yet."
        } else if self.files_removed_at.is_some() {
            "That went with its files, after the retention time."
        } else {
            "No program in it got past MPI_Init on every rank while Skep followed it."
        }
    }

    /// Returns whether the job waits because of an earlier attempt that was lost.
    pub fn awaits_lost_attempt(&self) -> bool {
        self.waits_for(WaitReason::LostAttempt)
    }

    fn waits_for(&self, reason: WaitReason) -> bool {
        self.waiting
            .as_ref()
            .is_some_and(|waiting| waiting.reason == reason)
    }

    /// Returns whether the job, or some of its array, has not started and may still be changed.
    pub fn is_waiting(&self) -> bool {
        let has_unstarted_run = match &self.array {
            Some(array) => array.waiting > 0,
            None => self.started_at.is_none(),
        };
        has_unstarted_run && !self.stopping && !self.state.is_final()
    }

    /// Returns whether the job, or for an array its next member, waits to be released.
    pub fn is_held(&self) -> bool {
        self.held_by.is_some() || self.waits_for(WaitReason::Held)
    }

    /// Describes what the job asks of its nodes.
    pub fn node_terms(&self) -> String {
        let mut terms = Vec::new();
        if let Some(gpus) = &self.gpus {
            terms.push(format!("with {} each", gpus.describe()));
        }
        if !self.hosts.is_empty() {
            terms.push(format!("only {}", join(&self.hosts)));
        }
        if !self.labels.is_empty() {
            terms.push(format!("labelled {}", join(&self.labels)));
        }
        if let Some(name) = &self.reservation {
            terms.push(format!("in the reservation {name}"));
        }
        if self.exclusive {
            terms.push("shared with no other job".to_owned());
        }
        terms.join("; ")
    }

    pub fn run_time(&self, now: Timestamp) -> Option<std::time::Duration> {
        Some(self.finished_at.unwrap_or(now).since(self.started_at?))
    }
}

/// The number of an array's jobs, in all and in each state.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ArrayProgress {
    pub jobs: u32,
    /// The most jobs of the array that may run at once.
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
        let counts = states
            .iter()
            .filter(|(jobs, _)| *jobs > 0)
            .map(|(jobs, state)| format!("{jobs} {state}"));
        write!(f, "{}: {}", count(self.jobs, "job"), join(counts))
    }
}

/// The choice and the order of the jobs in a list.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    #[param(inline)]
    pub state: Option<JobState>,
    /// Lists only this user's jobs. Without it, an admin sees everybody's jobs. Other users see
    /// their own.
    pub owner: Option<String>,
    /// If this is true, the list has only those jobs of other users that are shared with you.
    pub shared: Option<bool>,
    /// Lists the members of this array, by index. Without it, an array is one item.
    #[param(value_type = Option<i64>)]
    pub array: Option<JobId>,
    /// Lists only the jobs whose names hold this text, in any letter case, and the job that has
    /// this number.
    pub name: Option<String>,
    pub queue: Option<String>,
    /// If this is true, the list has only notebooks.
    pub notebook: Option<bool>,
    /// The order of the list. The default is `newest`. An array's members are always listed by
    /// index.
    #[param(inline)]
    pub sort: Option<skep_model::JobOrder>,
    /// The most jobs in one page. The default is 50, and the maximum is 1000.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
    /// The number of jobs to leave out at the start. Like `cursor`, this is a way to get a later
    /// page.
    pub skip: Option<u32>,
}

/// One event in a job's history.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobEvent {
    pub at: Timestamp,
    /// The kind of event, such as `submitted`, `held`, `changed`, `started` or `finished`. Later
    /// releases may add kinds.
    pub kind: String,
    pub message: String,
}

/// A request to send a signal to a running job.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendSignal {
    pub signal: skep_model::Signal,
    #[serde(default)]
    pub to: skep_model::SignalTarget,
}

/// A request to give a running job more time.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Extension {
    /// The number of seconds to add to the job's time limit.
    #[schema(minimum = 1)]
    pub seconds: u32,
}
