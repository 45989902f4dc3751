//! Limits the memory that unfinished jobs take, for each user and for the cluster.
//!
//! A group counts as the jobs that it has made so far. A user's jobs with the same files share one
//! list of them, which counts once.

use std::collections::HashMap;
use std::sync::Arc;

use skep_model::{Job, JobFile, UserId};

use crate::settings::BacklogLimits;
use crate::{Error, Result};

/// A job takes about this much beyond its spec and its plan.
const JOB_BYTES: u64 = 3 << 10;
/// A file's entry takes about this much beyond its path.
const FILE_BYTES: u64 = 200;

/// A user who has less than this may submit even when the cluster's limit is reached. So a few users
/// cannot shut out all others.
const ALWAYS_ALLOWED: Load = Load {
    jobs: 100,
    bytes: 1 << 20,
};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    pub jobs: u64,
    pub bytes: u64,
}

impl Load {
    /// Returns the load of one job, without its files.
    pub fn of(job: &Job) -> Self {
        let text = serde_json::to_vec(&(&job.spec, &job.plan)).map_or(0, |json| json.len());
        Self {
            jobs: 1,
            bytes: JOB_BYTES + 2 * text as u64,
        }
    }

    fn of_files(files: &[JobFile]) -> Self {
        let bytes = files
            .iter()
            .map(|file| FILE_BYTES + file.path.as_str().len() as u64);
        Self {
            jobs: 0,
            bytes: bytes.sum(),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            jobs: self.jobs + other.jobs,
            bytes: self.bytes + other.bytes,
        }
    }

    pub fn times(self, factor: u64) -> Self {
        Self {
            jobs: self.jobs * factor,
            bytes: self.bytes * factor,
        }
    }

    fn minus(self, other: Self) -> Self {
        Self {
            jobs: self.jobs - other.jobs,
            bytes: self.bytes - other.bytes,
        }
    }
}

#[derive(Default)]
struct UserBacklog {
    load: Load,
    /// Each list of files, with the number of jobs that have it.
    file_lists: HashMap<Arc<[JobFile]>, u32>,
}

#[derive(Default)]
pub(crate) struct Backlog {
    total: Load,
    users: HashMap<UserId, UserBacklog>,
}

impl Backlog {
    pub fn add(&mut self, user: UserId, load: Load) {
        let own = &mut self.users.entry(user).or_default().load;
        *own = own.plus(load);
        self.total = self.total.plus(load);
    }

    pub fn remove(&mut self, user: UserId, load: Load) {
        let own = &mut self.users.entry(user).or_default().load;
        *own = own.minus(load);
        self.total = self.total.minus(load);
    }

    /// Returns what this list would add to the user's load.
    pub fn load_of_files(&self, user: UserId, files: &[JobFile]) -> Load {
        let is_shared = self
            .users
            .get(&user)
            .is_some_and(|own| own.file_lists.contains_key(files));
        if is_shared {
            Load::default()
        } else {
            Load::of_files(files)
        }
    }

    /// Returns the one copy of this list that the user's jobs share.
    pub fn add_files(&mut self, user: UserId, files: Arc<[JobFile]>) -> Arc<[JobFile]> {
        self.add(user, self.load_of_files(user, &files));
        let entry = self.users.entry(user).or_default().file_lists.entry(files);
        let shared = entry.key().clone();
        *entry.or_default() += 1;
        shared
    }

    pub fn remove_files(&mut self, user: UserId, files: &[JobFile]) {
        let lists = &mut self.users.entry(user).or_default().file_lists;
        let holders = lists.get_mut(files).expect("the list was added");
        *holders -= 1;
        if *holders == 0 {
            lists.remove(files);
            self.remove(user, Load::of_files(files));
        }
    }

    /// Refuses `more` if it would take the user or the cluster past a limit.
    pub fn check_room(&self, limits: BacklogLimits, user: UserId, more: Load) -> Result<()> {
        let own = self.load_of(user).plus(more);
        if own.jobs > limits.user_jobs.into() {
            return Err(Error::QueueFull(format!(
                "A user may have {} unfinished jobs. Wait for some to end, or submit many as one array.",
                limits.user_jobs
            )));
        }
        if own.bytes > u64::from(limits.user_mb) << 20 {
            return Err(Error::QueueFull(format!(
                "A user's unfinished jobs may have {} MiB of specs and file names. Wait for some to end, \
                 or submit many as one array.",
                limits.user_mb
            )));
        }

        let total = self.total.plus(more);
        let is_cluster_full = total.jobs > limits.cluster_jobs.into()
            || total.bytes > u64::from(limits.cluster_mb) << 20;
        let is_always_allowed =
            own.jobs <= ALWAYS_ALLOWED.jobs && own.bytes <= ALWAYS_ALLOWED.bytes;
        if is_cluster_full && !is_always_allowed {
            return Err(Error::QueueFull("The cluster has as many unfinished jobs as it can hold. Wait for some of yours to end.".into()));
        }
        Ok(())
    }

    fn load_of(&self, user: UserId) -> Load {
        self.users
            .get(&user)
            .map(|own| own.load)
            .unwrap_or_default()
    }

    /// A job that was accepted may take its owner past the limit with what it builds, but not without bound.
    pub fn has_room_for_build(
        &self,
        limits: BacklogLimits,
        user: UserId,
        built: &[JobFile],
    ) -> bool {
        let own = self.load_of(user).bytes;
        let more = self.load_of_files(user, built).bytes;
        more <= ALWAYS_ALLOWED.bytes / ALWAYS_ALLOWED.jobs
            || own + more <= 2 * (u64::from(limits.user_mb) << 20)
    }
}
