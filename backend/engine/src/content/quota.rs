//! Holds each user to one quota on all that they store, and everybody to the room on the server's disk.
//!
//! Files that a user sends are refused past the quota. Jobs get some slack, so that a user who is just at
//! the quota can still run one, and so that one that has run does not lose its results for a few bytes.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use skep_model::{Content, Digest, Job, UserId};
use skep_protocol::transfer::LARGE_FILE_BYTES;
use skep_store::{DiskSpace, FILE_ROW_BYTES, LEAST_CONTENT_BYTES, StorageUse};

use crate::{Engine, Error, Result};

/// Unless the admin says otherwise, a user may have one part in so many of the disk, up to a limit.
const DISK_SHARE: u64 = 4;
const MOST_DEFAULT_BYTES: u64 = 100 << 30;

/// How far past the quota jobs are still accepted and started, and how far their results are still kept.
const STARTING_SLACK_PERCENT: u64 = 5;
const RESULT_SLACK_PERCENT: u64 = 10;

/// An ended job waits this long for room on a full disk, and keeps its cores meanwhile.
const FULL_DISK_PATIENCE: Duration = Duration::from_secs(30);

/// An upload may be larger than the free room, since it may replace a file. So uploads are counted apart
/// from results, or one would leave no room for the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Upload,
    Results,
}

#[derive(Default)]
pub(crate) struct Quotas {
    /// It only rises while the server runs, so that nobody is shut out because something else fills the disk.
    default_bytes: AtomicU64,
    /// The bytes that are on their way in for each user, and are not yet counted as stored.
    arriving: Mutex<HashMap<(UserId, Source), u64>>,
    disk_full_since: Mutex<Option<Instant>>,
    pub users_over_quota: AtomicU64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of this lock panics")
}

/// What a user stores, and may store.
#[derive(Clone, Copy)]
pub(crate) struct Quota {
    pub used: StorageUse,
    pub bytes: u64,
}

fn with_slack(bytes: u64, percent: u64) -> u64 {
    bytes + bytes * percent / 100
}

impl Quota {
    pub fn room(&self) -> u64 {
        self.bytes.saturating_sub(self.used.bytes())
    }

    fn room_with_slack(&self, percent: u64) -> u64 {
        with_slack(self.bytes, percent).saturating_sub(self.used.bytes())
    }

    pub fn refusal(&self) -> Error {
        Error::OverQuota(format!(
            "That does not fit. Your storage holds {} of its quota of {}. Delete some jobs or files first: \
             the Storage page and \"skep storage\" show the largest.",
            ByteSize(self.used.bytes()),
            ByteSize(self.bytes)
        ))
    }
}

/// Counts bytes against a user while they arrive, so that requests cannot all take the same room.
pub(crate) struct Arrival {
    engine: Engine,
    account: (UserId, Source),
    bytes: u64,
}

impl Arrival {
    /// Returns false if all that is arriving for the user would then be more than `room`.
    pub fn add(&mut self, bytes: u64, room: u64) -> bool {
        let mut all = lock(&self.engine.quotas.arriving);
        let arriving = all.entry(self.account).or_default();
        let fits = bytes == 0 || arriving.saturating_add(bytes) <= room;
        if fits {
            *arriving += bytes;
            self.bytes += bytes;
        }
        fits
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        *lock(&self.engine.quotas.arriving)
            .entry(self.account)
            .or_default() -= self.bytes;
    }
}

impl Engine {
    /// The quota of those who have none of their own.
    pub fn default_quota_bytes(&self) -> u64 {
        match self.settings.home_quota_mb {
            Some(quota_mb) => u64::from(quota_mb) << 20,
            None => self.quotas.default_bytes.load(Ordering::Relaxed),
        }
    }

    fn quota_bytes(&self, own_mb: Option<u32>) -> u64 {
        own_mb.map_or(self.default_quota_bytes(), |quota_mb| {
            u64::from(quota_mb) << 20
        })
    }

    pub(crate) async fn quota(&self, user: UserId) -> Result<Quota> {
        let used = self.store.storage_use(user).await?;
        Ok(Quota {
            used,
            bytes: self.quota_bytes(used.quota_mb),
        })
    }

    pub(crate) fn arrival(&self, user: UserId) -> Arrival {
        self.arrival_from(user, Source::Upload)
    }

    fn arrival_from(&self, user: UserId, source: Source) -> Arrival {
        Arrival {
            engine: self.clone(),
            account: (user, source),
            bytes: 0,
        }
    }

    /// Brings the default quota up to date, and returns the users whose jobs must wait.
    pub(crate) async fn review_quotas(&self) -> Result<HashSet<UserId>> {
        let users = self.store.everybodys_storage().await?;
        let disk = self.disk_space()?;
        let stored: u64 = users.iter().map(|(_, bytes, _)| bytes).sum();
        let share = (disk.free + stored).min(disk.size) / DISK_SHARE;
        let unit = if share >= 4 << 30 { 1 << 30 } else { 1 << 20 };
        let default_bytes = (share / unit * unit).min(MOST_DEFAULT_BYTES);
        self.quotas
            .default_bytes
            .fetch_max(default_bytes, Ordering::Relaxed);

        let mut over = HashSet::new();
        for (user, bytes, own_mb) in users {
            if bytes > with_slack(self.quota_bytes(own_mb), STARTING_SLACK_PERCENT) {
                over.insert(user);
            }
        }
        self.quotas
            .users_over_quota
            .store(over.len() as u64, Ordering::Relaxed);
        Ok(over)
    }

    /// What these files would add to what their owner stores.
    async fn charge_for(&self, owner: UserId, contents: &[Content]) -> Result<u64> {
        let digests: Vec<Digest> = contents
            .iter()
            .map(|content| content.digest.clone())
            .collect();
        let mut new = self.store.contents_new_to(owner, &digests).await?;
        let mut charge = FILE_ROW_BYTES * contents.len() as u64;
        for content in contents {
            if new.remove(&content.digest) {
                charge += content.size.max(LEAST_CONTENT_BYTES);
            }
        }
        Ok(charge)
    }

    /// Refuses a job or a template with these files if its owner or the disk has no room.
    pub(crate) async fn require_room_for_inputs(
        &self,
        owner: UserId,
        contents: &[Content],
    ) -> Result<()> {
        self.require_disk_room(0)?;
        let quota = self.quota(owner).await?;
        let charge = self.charge_for(owner, contents).await?;
        if charge >= quota.room_with_slack(STARTING_SLACK_PERCENT) {
            return Err(quota.refusal());
        }
        Ok(())
    }

    /// Refuses results for which the job's owner has no room. Keep the answer until they are stored.
    pub(crate) async fn room_for_results(
        &self,
        job: &Job,
        contents: &[Content],
    ) -> Result<Arrival> {
        let mut arrival = self.arrival_from(job.owner, Source::Results);
        if job.scheduling.predates_quota {
            return Ok(arrival);
        }
        let charge = self.charge_for(job.owner, contents).await?;
        let quota = self.quota(job.owner).await?;
        if !arrival.add(charge, quota.room_with_slack(RESULT_SLACK_PERCENT)) {
            return Err(Error::OverQuota(format!(
                "There is no room for {} more within its owner's quota, of which {} of {} are used. Delete some jobs or files",
                ByteSize(charge),
                ByteSize(quota.used.bytes()),
                ByteSize(quota.bytes)
            )));
        }
        Ok(arrival)
    }

    pub fn disk_space(&self) -> Result<DiskSpace> {
        let space = self.store.blobs.disk_space()?;
        let mut full_since = lock(&self.quotas.disk_full_since);
        *full_since = (space.room == 0).then(|| full_since.unwrap_or_else(Instant::now));
        Ok(space)
    }

    pub fn is_disk_full(&self) -> bool {
        self.disk_space().is_ok_and(|space| space.room == 0)
    }

    pub fn users_over_quota(&self) -> u64 {
        self.quotas.users_over_quota.load(Ordering::Relaxed)
    }

    pub(crate) fn require_disk_room(&self, bytes: u64) -> Result<()> {
        if bytes >= self.disk_space()?.room {
            return Err(Error::DiskFull);
        }
        Ok(())
    }

    /// Whether a job that has ended should keep its cores in the hope of room on the disk.
    pub(crate) fn may_wait_for_room(&self, job: &Job) -> bool {
        let full_since = *lock(&self.quotas.disk_full_since);
        job.stopping.is_none()
            && full_since.is_some_and(|since| since.elapsed() < FULL_DISK_PATIENCE)
    }

    /// A node tries again after [`Error::DiskFull`], and leaves its results where they are after any other error.
    pub(crate) fn require_disk_room_for_results(&self, job: &Job, bytes: u64) -> Result<()> {
        match self.require_disk_room(bytes) {
            Err(Error::DiskFull) if bytes >= LARGE_FILE_BYTES || !self.may_wait_for_room(job) => {
                Err(Error::TooLarge(
                    "The server's disk has no room for it. Tell the cluster's admin.".into(),
                ))
            }
            other => other,
        }
    }
}
