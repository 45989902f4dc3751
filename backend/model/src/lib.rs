//! The types that every other crate shares. Nothing here does I/O or reads a clock.
//!
//! Most of these types are stored or sent as JSON, so their field names are a released format:
//! add fields with defaults, and never rename or remove one.

mod action;
mod advice;
mod card_set;
mod cluster_commands;
mod collectives;
mod comparison;
mod compilers;
mod environment;

mod file;
mod finding;
mod gpu;
mod gpu_request;
pub mod home;
mod host_list;
mod job;
mod left_out;
mod listing;
mod mail;
mod memory;
mod mpi;
mod node;

mod output;
mod plan;
mod profile;
pub mod records;
mod resources;
mod samples;
mod scaling;
mod setup;
mod signal;
pub mod signatures;
mod sized_argument;
mod slurm;
pub mod slurm_syntax;
pub mod spec;
pub mod stream;
mod task;
mod task_report;
pub mod terminal;
mod time;
mod user;
mod variables;
mod watch;
pub mod windows;
pub mod words;

pub use action::Action;
pub use advice::{Advice, Efficiency, SlowCause, Unjudged};
pub use card_set::CardSet;
pub use cluster_commands::{CLUSTER_COMMANDS, SLURM_COMMANDS, TORQUE_COMMANDS};
pub use collectives::{ROUTED_COLLECTIVES, UNROUTED_COLLECTIVES};
pub use comparison::{ComparedCost, ComparedJob, ComparedRow, Comparison};
pub use compilers::{CompiledLanguage, HDF5_WRAPPERS};
pub use environment::{
    Audience, ENVIRONMENT_ARCHIVE_FILE, ENVIRONMENT_ERROR_FILE, ENVIRONMENT_FOLDER,
    ENVIRONMENT_MANIFEST_FILE, EnvironmentManifest, EnvironmentTools, Installer, Package, Recipe,
    TaskEnvironment, WantedEnvironment, is_installed_path, normalised_package_name,
};
pub use file::{
    Content, Digest, FOLDER_MARK, FileOrigin, FilePath, JobFile, LOST_ATTEMPT_PREFIX,
    SCRATCH_FOLDER, lost_attempt_folder, overlay,
};
pub use finding::{
    Finding, FindingKind, FindingPart, Frame, RankPlace, Severity, SourceMark, Stack,
};
pub use gpu::{Gpu, GpuReading};
pub use gpu_request::GpuRequest;
pub use host_list::{parse_host_list, write_host_list};
pub use job::dependency::{Condition, Dependency, parse_dependencies};
pub use job::environment::{
    BuiltEnvironment, ENVIRONMENT_ID_PREFIX, ENVIRONMENT_VARIABLE, EnvironmentNeeds,
    EnvironmentOrder, GivenEnvironment, version_numbers,
};
pub use job::event::Event;
pub use job::group::{
    GroupMember, GroupProgress, JobGroup, ListedRun, UnmadeEnd, Variant, Variants,
};
pub use job::indices::Indices;
pub use job::outcome::{Cause, Choices, Outcome};
pub use job::placement::{NodeAssignment, NodeShare, Shape};
pub use job::scheduling::{NodeRequirements, SchedulingState};
pub use job::share::{Share, ShareKind};
pub use job::waiting::{WaitReason, Waiting};
pub use job::{Job, JobId, JobState};
pub use left_out::{LEFT_OUT_NAMES, is_left_out};
pub use listing::JobOrder;
pub use mail::{Email, MailEvent};
pub use memory::{BufferUse, DatatypeBlock, MemoryCopy, Registers};
pub use mpi::{Mpi, MpiRequest, linked_family};
pub use node::{FolderSharing, Health, Machine, NodeName, NodeState, TaskUse, Toolchain, Tunnel};
pub use output::{Chunk, LOG_GROWTH, LogEntry, Stream};
pub use plan::{
    BatchScript, Dialect, Grading, InPlace, Interaction, Launch, Plan, THREADS_VARIABLE,
};
pub use profile::{CallCost, Message, MessageEnd, Profile, RankActivity, RankTime, Span, Traffic};
pub use resources::Resources;
pub use samples::{Computing, HotSpot, RankSamples, SiteSamples, StartupTime, ThreadTime};
pub use scaling::{ProfileTotals, Scaling, ScalingPoint, ScalingRun, ScalingSpec, Spread};
pub use setup::{Group, Name, Queue, QueueEngine, Reservation, Setup, parse_names};
pub use signal::{EarlySignal, Signal, SignalTarget};
pub use sized_argument::argument_at_size;
pub use slurm::{AllocatedNode, Allocation, AllocationId, AllocationRequest, AllocationSlot};
pub use spec::{JobSpec, parse_memory_mb};
pub use task::{
    HomeAccess, Host, Mount, OWN_VARIABLES_FILE, Phase, Task, TaskId, TaskLimits, TaskOwner, Work,
};
pub use task_report::{
    ChangedResult, Endpoint, ExceededLimit, Exit, LaunchEnd, RankEnd, RankFailure, RemoteExit,
    RemoteStart, Report, TaskEnd, TaskResult,
};
pub use time::{Timestamp, parse_duration, parse_last_day, parse_time};
pub use user::{Account, AccountSource, OidcIdentity, Role, User, UserId, UserName};
pub use variables::{FrameVariables, VariableColumn, VariableRow, VariableTable, VariableValue};
pub use watch::{
    CallSite, CollectiveLog, CollectiveStep, CommunicatorId, LaunchRecords, MessageCount,
    MessageEvent, Operation, OperationKind, PeerTotals, RankRecords, RankSnapshot, RankState,
    SiteCost, SiteSpan, SpecialPeer, ThreadCall, Violation, WaitMode, WatchReport,
};

/// Input that breaks a rule. The text is a sentence for the person who gave it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Declares a string type whose values have all passed `$check`, even those that come from JSON.
macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $check:path) => {
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(try_from = "String")]
        $(#[$doc])*
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = $crate::Invalid;
            fn try_from(text: String) -> Result<Self, Self::Error> {
                $check(&text).map(|()| Self(text))
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Invalid;
            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.to_owned().try_into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }
    };
}
pub(crate) use checked_string;
