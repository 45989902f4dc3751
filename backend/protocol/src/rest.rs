//! The bodies of `/api/v1`. Doc comments here are the OpenAPI descriptions.

use serde::{Deserialize, Serialize};
use skep_model::words::{count, join, seconds};
use skep_model::{
    Action, Choices, Dependency, FileOrigin, FilePath, GroupMember, JobId, JobSpec, JobState, Name,
    NodeName, Outcome, Phase, Stream, Timestamp, UserName, Waiting,
};
use utoipa::{IntoParams, ToSchema};

pub use crate::nodes::*;
pub use crate::scheduling::*;
pub use crate::storage::*;
pub use crate::templates::*;
pub use crate::users::*;

/// An error, as RFC 9457 describes.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    /// A stable name for this kind of error.
    pub code: String,
    /// The cause, and what to do about it.
    pub detail: String,
    /// With the code `ambiguous`.
    pub choices: Option<Box<Choices>>,
    /// With the code `affects_jobs`.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub affected: Box<[Affected]>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// Pass this as `cursor` to get the next page. Null on the last.
    pub next: Option<String>,
}

impl<T> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, next: None }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub findings: Vec<skep_model::Finding>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Profiles {
    /// One for each `mpirun`, in order. Of more than 8, the last and the longest of the others.
    pub launches: Vec<skep_model::Profile>,
}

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

/// What a submission would do. A field of the spec replaces each part.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub name: String,
    /// The file that it starts from.
    pub main: Option<FilePath>,
    /// How many files the job gets, once archives are unpacked.
    pub files: u32,
    pub root: String,
    pub build_command: Option<String>,
    /// Null for a script or a command, and when only the build will tell.
    pub program: Option<FilePath>,
    pub run_command: String,
    pub mpi: String,
    pub ranks: u32,
    /// Null for as few as are needed.
    pub nodes: Option<u32>,
    pub threads: u32,
    pub time_limit_s: u32,
    pub memory_mb: Option<u64>,
    pub queue: Name,
    /// How many times it would run: more than once for an array.
    pub jobs: u32,
    /// The numbers of ranks of a scaling study. Empty for any other job.
    #[serde(default)]
    pub sizes: Vec<u32>,
    /// Why it would wait once it is built, and until when. Null if it would start at once.
    pub waiting: Option<Waiting>,
    pub notes: Vec<String>,
}

impl Plan {
    /// What it asks for, for people.
    pub fn size(&self) -> String {
        let threads = (self.threads > 1).then(|| format!(" of {} threads", self.threads));
        let nodes = self
            .nodes
            .map(|nodes| format!(" on {}", count(nodes, "node")));
        let memory = self.memory_mb.map(|memory| format!(" with {memory} MiB"));
        let details: String = [threads, nodes, memory].into_iter().flatten().collect();
        let jobs = if self.jobs > 1 {
            format!("{} jobs of ", self.jobs)
        } else {
            String::new()
        };
        let ranks = if self.sizes.is_empty() {
            count(self.ranks, "rank")
        } else {
            format!("{} ranks", join(&self.sizes))
        };
        format!(
            "{jobs}{ranks}{details}, for up to {}",
            seconds(self.time_limit_s)
        )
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
pub struct File {
    pub path: FilePath,
    pub size: u64,
    pub executable: bool,
    pub origin: FileOrigin,
    /// When it was last written, if that is known.
    #[serde(default)]
    pub modified_at: Option<Timestamp>,
    /// The BLAKE3 hash of its content. Null while the file is only on the job's node.
    #[serde(default)]
    pub digest: Option<skep_model::Digest>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Home {
    /// What the home folder holds.
    pub used_bytes: u64,
    /// The quota on all that you store.
    pub quota_bytes: u64,
    /// What your jobs and templates take of that quota.
    #[serde(default)]
    pub other_bytes: u64,
    pub files: u64,
    pub quota_files: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HomeFile {
    pub path: FilePath,
    pub size: u64,
    pub executable: bool,
    pub modified_at: Timestamp,
    /// Changes with its content. In quotes, it is the file's `ETag`.
    #[serde(default)]
    pub digest: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HomeFilter {
    /// Only this file, or those beneath this folder.
    pub path: Option<String>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    /// A file or a folder.
    pub from: String,
    /// Its new path.
    pub to: String,
    /// Whether files that are in the way may be replaced.
    #[serde(default)]
    pub replace: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpack {
    /// A .zip, .tar or .tar.gz. It stays.
    pub path: String,
    /// The folder to unpack into. Default: the one that it is in.
    pub to: Option<String>,
    #[serde(default)]
    pub replace: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SaveResults {
    /// A folder in your home folder. Default: `job-ID`.
    pub to: Option<String>,
    /// Files or folders of the job. Default: all that its run wrote.
    pub paths: Vec<String>,
    pub replace: bool,
}

/// What was put in a home folder.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Added {
    /// The file, or the folder that has the files; `.` for the top.
    pub path: String,
    pub files: u64,
    pub bytes: u64,
    pub notes: Vec<String>,
    /// Only if it is one file.
    #[serde(default)]
    pub digest: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendSignal {
    pub signal: skep_model::Signal,
    #[serde(default)]
    pub to: skep_model::SignalTarget,
}

/// An image that a job has written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Image {
    pub path: FilePath,
    /// Changes with its content.
    pub digest: String,
}

/// A text frame of a job's WebSocket. Ignore types that you do not know.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum LiveFrame {
    /// Sent whenever the job changes. With a final state it is the last frame.
    Job {
        job: Box<Job>,
    },
    Output(Output),
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Output {
    pub phase: Phase,
    /// Of that phase, from 1.
    #[serde(default)]
    pub attempt: u32,
    pub node: NodeName,
    /// Null for a compiler, a shell or `mpirun` itself.
    pub rank: Option<u32>,
    pub stream: Stream,
    /// Whole lines, unless the program paused within one.
    pub text: String,
    /// Pass this as `offset` to continue after this frame.
    pub offset: u64,
}
