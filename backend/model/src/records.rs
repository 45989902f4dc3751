//! The records that pass between the queue and the store.
//!
//! The queue fills a [`ChangeSet`], and the store commits it. They are declared here, so that the queue
//! does not depend on the database.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{
    AccountSource, Digest, Email, Event, FileOrigin, Job, JobFile, JobId, Machine, Name, NodeName,
    ProfileTotals, Role, Setup, TaskId, Timestamp, UserId, UserName,
};

/// All that one transaction of the queue writes.
#[derive(Debug, Default)]
pub struct ChangeSet {
    /// The highest job id that has been given out, if that has risen.
    pub last_id: Option<JobId>,
    /// The new and changed jobs, as they are after `events`.
    pub jobs: BTreeMap<JobId, Arc<Job>>,
    /// Requeued jobs, as they were when the attempt ended that does not count.
    pub lost_attempts: Vec<Job>,
    pub events: Vec<JobEvent>,
    pub files: Vec<(JobId, FileOrigin, Vec<JobFile>)>,
    pub leftovers: Vec<LeftoverFolder>,
    /// Notes for jobs that have left the queue.
    pub late_notes: Vec<(JobId, Timestamp, String)>,
    pub idempotency: Vec<(JobId, Idempotency)>,
    pub builds: Vec<(JobId, ReusableBuild)>,
    /// The environments that these jobs have built.
    pub environments: Vec<(JobId, PackedEnvironment)>,
    pub profiles: Vec<(JobId, PackedProfiles)>,
    pub nodes: Vec<(NodeName, NodeChange)>,
    /// New accounts come with a change to `setup`, which has their groups.
    pub accounts: Vec<NewAccount>,
    pub mail: Vec<OutgoingMail>,
    pub setup: Option<Arc<Setup>>,
    /// These groups were deleted, even if `setup` has new ones of the same names.
    pub deleted_groups: Vec<String>,
    /// The cores of all registered nodes from this time on, if their number has changed.
    pub capacity: Option<(Timestamp, u32)>,
}

impl ChangeSet {
    pub fn is_empty(&self) -> bool {
        // Every field is named, so that a new one cannot be overlooked.
        let Self {
            last_id,
            jobs,
            lost_attempts,
            events,
            files,
            leftovers,
            late_notes,
            idempotency,
            builds,
            environments,
            profiles,
            nodes,
            accounts,
            mail,
            setup,
            deleted_groups,
            capacity,
        } = self;
        last_id.is_none()
            && jobs.is_empty()
            && lost_attempts.is_empty()
            && events.is_empty()
            && files.is_empty()
            && leftovers.is_empty()
            && late_notes.is_empty()
            && idempotency.is_empty()
            && builds.is_empty()
            && environments.is_empty()
            && profiles.is_empty()
            && nodes.is_empty()
            && accounts.is_empty()
            && mail.is_empty()
            && setup.is_none()
            && deleted_groups.is_empty()
            && capacity.is_none()
    }
}

/// One entry of a job's history.
#[derive(Debug)]
pub struct JobEvent {
    pub job: JobId,
    pub at: Timestamp,
    pub event: Event,
}

/// The key with which a client can repeat a submission without making a second job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Idempotency {
    pub key: String,
    /// This shows whether a repeat of the key is the same request.
    pub request_hash: String,
}

/// What it takes to tell whether a job's build can stand in for another.
#[derive(Debug, Clone)]
pub struct ReusableBuild {
    /// A hash of all that Skep gave the build.
    pub key: String,
    /// This node made the build, and keeps the record of what else the build read.
    pub node: NodeName,
    pub record: Digest,
}

/// What the build of an environment has made.
#[derive(Debug, Clone)]
pub struct PackedEnvironment {
    pub archive: crate::Content,
    pub manifest: crate::EnvironmentManifest,
}

/// A job's profiles in their stored form. They are compressed before the commit, which all other jobs
/// wait for.
#[derive(Debug)]
pub struct PackedProfiles {
    pub totals: ProfileTotals,
    pub gzipped_json: Vec<u8>,
}

/// A folder that a node may still have of an attempt that is over.
#[derive(Debug, Clone)]
pub struct LeftoverFolder {
    pub task: TaskId,
    pub node: NodeName,
    /// This is `None` if the node was lost, and has yet to send what it has.
    pub kept_until: Option<Timestamp>,
}

/// What is stored about a node that has joined.
pub struct NodeRecord {
    pub name: NodeName,
    pub revoked: bool,
    pub machine: Option<Machine>,
    pub drain_reason: Option<String>,
}

#[derive(Debug)]
pub enum NodeChange {
    Machine(Box<Machine>),
    DrainReason(Option<String>),
    Event(Timestamp, String),
    Removed,
}

#[derive(Debug)]
pub struct NewAccount {
    pub name: UserName,
    pub role: Role,
    pub source: AccountSource,
    pub email: Option<Email>,
    pub password_hash: Option<String>,
    pub link: Option<LinkSecret>,
    pub home_quota_mb: Option<u32>,
    pub shares: u32,
    pub created_at: Timestamp,
}

impl NewAccount {
    /// Returns a local account that has no way in yet.
    pub fn local(name: UserName, role: Role, created_at: Timestamp) -> Self {
        Self {
            name,
            role,
            source: AccountSource::Local,
            email: None,
            password_hash: None,
            link: None,
            home_quota_mb: None,
            shares: 1,
            created_at,
        }
    }
}

/// The secret in a link with which a user chooses a password.
#[derive(Debug, Clone)]
pub struct LinkSecret {
    pub secret: String,
    pub expires_at: Timestamp,
}

#[derive(Debug)]
pub struct OutgoingMail {
    pub to: Recipient,
    pub at: Timestamp,
    pub subject: String,
    pub body: String,
}

#[derive(Debug)]
pub enum Recipient {
    /// The mail counts against this user's limit. It goes to their account's address, unless another is given.
    Owner(UserId, Option<Email>),
    Address(Email),
    Admins,
}

/// One user's attempts in one queue that ended within the same hour, or that have not ended.
pub struct UserCharges {
    pub user: UserName,
    pub group: Option<Name>,
    pub queue: Name,
    /// The last start of an attempt that was the first in its owner's line.
    pub last_turn: Timestamp,
    pub core_seconds: f64,
    pub gpu_seconds: f64,
    /// This is `None` for attempts that have not ended, which are not charged yet.
    pub last_end: Option<Timestamp>,
}
