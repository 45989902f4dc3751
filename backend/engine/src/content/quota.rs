//! Holds each user to one quota on all that they store, and everybody to the room on the server's disk.
//!
//! Files that a user sends are refused past the quota. Jobs get some slack. So a user who is just at the
//! quota can still run one, and one that has run does not lose its results for a few bytes.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use skep_files::Quota;
use skep_homes::{Account, Amount, Place, Root};
use skep_model::{Content, Digest, Job, JobFile, UserId};
use skep_protocol::transfer::LARGE_FILE_BYTES;
use skep_store::{DiskSpace, FILE_ROW_BYTES, LEAST_CONTENT_BYTES, StorageUse, Store};

use crate::content::home_accounts::HomeAccounts;
use crate::settings::Settings;
use crate::support::lock;
use crate::{Error, Result};

/// Unless the admin says otherwise, a user may have one part in this many of the disk, up to a limit.
const DISK_SHARE: u64 = 4;
const MAX_DEFAULT_BYTES: u64 = 100 << 30;
/// Jobs are still accepted and started this far past the quota.
const STARTING_SLACK_PERCENT: u64 = 5;
/// Their results are still kept this far past it.
const RESULT_SLACK_PERCENT: u64 = 10;
/// A job that has ended waits this long for room on a full disk, and keeps its cores meanwhile.
const FULL_DISK_TIMEOUT: Duration = Duration::from_secs(30);

/// An upload may be larger than the free room, since it may replace a file. So uploads are counted apart
/// from results, or one would leave no room for the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Inflow {
    Upload,
    Results,
}

type ArrivingBytes = Arc<Mutex<HashMap<(UserId, Inflow), u64>>>;

pub struct Quotas {
    store: Store,
    settings: Arc<Settings>,
    pub(crate) homes: Arc<HomeAccounts>,
    /// This only rises while the server runs, so that nobody is shut out because something else fills the disk.
    default_bytes: AtomicU64,
    /// The bytes that are on their way in for each user, and are not yet counted as stored.
    arriving: ArrivingBytes,
    disk_full_since: Mutex<Option<Instant>>,
    users_over_quota: AtomicU64,
}

/// What a user stores, and may store.
#[derive(Clone, Copy)]
pub(crate) struct UserQuota {
    pub used: StorageUse,
    pub bytes: u64,
}

fn with_slack(bytes: u64, percent: u64) -> u64 {
    bytes + bytes * percent / 100
}

fn home_count(used: &StorageUse) -> Amount {
    Amount {
        bytes: used.home_bytes,
        files: used.home_files,
    }
}

impl UserQuota {
    /// Returns what jobs and templates leave of the quota.
    fn home_limit(&self) -> u64 {
        self.bytes
            .saturating_sub(self.used.job_file_bytes + self.used.record_bytes)
    }

    pub fn room(&self) -> u64 {
        self.room_with_slack(0)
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

/// Counts bytes against a user while they arrive, so that several requests cannot all take the same room.
pub(crate) struct Arrival {
    arriving: ArrivingBytes,
    account: (UserId, Inflow),
    bytes: u64,
}

impl Arrival {
    /// Returns false if all that is arriving for the user would then be more than `room`.
    pub fn add(&mut self, bytes: u64, room: u64) -> bool {
        let mut all = lock(&self.arriving);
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
        *lock(&self.arriving).entry(self.account).or_default() -= self.bytes;
    }
}

impl Quotas {
    pub(crate) fn new(store: Store, settings: Arc<Settings>, root: Arc<Root>) -> Self {
        Self {
            homes: Arc::new(HomeAccounts::new(store.clone(), root)),
            store,
            settings,
            default_bytes: AtomicU64::default(),
            arriving: Arc::default(),
            disk_full_since: Mutex::default(),
            users_over_quota: AtomicU64::default(),
        }
    }

    /// Returns the quota of the users who have none of their own.
    pub fn default_bytes(&self) -> u64 {
        self.quota_bytes(None)
    }

    pub fn users_over_quota(&self) -> u64 {
        self.users_over_quota.load(Ordering::Relaxed)
    }

    fn quota_bytes(&self, own_mb: Option<u32>) -> u64 {
        match own_mb.or(self.settings.home_quota_mb) {
            Some(quota_mb) => u64::from(quota_mb) << 20,
            None => self.default_bytes.load(Ordering::Relaxed),
        }
    }

    pub(crate) async fn of(&self, user: UserId) -> Result<UserQuota> {
        Ok(self.with_home(user, self.store.storage_use(user).await?))
    }

    /// Puts the home folder's present count in place of the saved one, and brings its limit up to date.
    fn with_home(&self, user: UserId, used: StorageUse) -> UserQuota {
        let mut quota = UserQuota {
            used,
            bytes: self.quota_bytes(used.quota_mb),
        };
        if let Some(account) = self.homes.in_use(&Place::Home(user)) {
            account.set_limit(quota.home_limit());
            let home = account.used();
            quota.used.home_bytes = home.bytes;
            quota.used.home_files = home.files;
        }
        quota
    }

    /// Returns the account of a home folder or a group's folder, with its limit up to date.
    pub(crate) async fn account_of(&self, place: &Place) -> Result<Arc<Account>> {
        match place {
            Place::Home(user) => {
                let quota = self.of(*user).await?;
                Ok(self
                    .homes
                    .open(place, home_count(&quota.used), quota.home_limit()))
            }
            Place::Group(_) => {
                self.homes.set_deleted_groups_aside().await?;
                Ok(self
                    .homes
                    .open(place, Amount::default(), self.default_bytes()))
            }
        }
    }

    /// Does what [`Self::of`] does, after a look at the home folder.
    pub(crate) async fn measured(&self, user: UserId) -> Result<UserQuota> {
        let place = Place::Home(user);
        self.account_of(&place).await?;
        self.homes.refresh(&place).await;
        self.of(user).await
    }

    /// Starts to measure the folders whose counts may have drifted.
    pub(crate) async fn measure_suspects(&self) -> Result<()> {
        for place in self.homes.suspects() {
            self.account_of(&place).await?;
            self.homes.start_measuring(&place);
        }
        Ok(())
    }

    pub(crate) fn begin_upload(&self, user: UserId) -> Arrival {
        self.arrival(user, Inflow::Upload)
    }

    fn arrival(&self, user: UserId, inflow: Inflow) -> Arrival {
        Arrival {
            arriving: self.arriving.clone(),
            account: (user, inflow),
            bytes: 0,
        }
    }

    /// Brings the default quota up to date, and returns the users whose jobs must wait.
    pub(crate) async fn review(&self) -> Result<HashSet<UserId>> {
        let users = self.store.everybodys_storage().await?;
        let disk = self.disk_space()?;
        let stored = users
            .iter()
            .map(|(_, used)| match self.settings.homes_folder {
                Some(_) => used.bytes() - used.home_bytes,
                None => used.bytes(),
            })
            .fold(0, u64::saturating_add);
        let share = disk.free.saturating_add(stored).min(disk.size) / DISK_SHARE;
        // The quota is a round number of GiB, or of MiB on a small disk.
        let unit = if share >= 4 << 30 { 1 << 30 } else { 1 << 20 };
        self.default_bytes.fetch_max(
            (share / unit * unit).min(MAX_DEFAULT_BYTES),
            Ordering::Relaxed,
        );

        self.homes.set_groups_limit(self.default_bytes());
        if self.settings.homes_folder.is_none() {
            self.homes.disk_room.set(disk.room);
        }

        let mut over_quota = HashSet::new();
        for (user, saved) in users {
            // A count that cannot be saved now is saved by a later review.
            let _ = self.homes.save(user, home_count(&saved)).await;
            let quota = self.with_home(user, saved);
            if quota.used.bytes() > with_slack(quota.bytes, STARTING_SLACK_PERCENT) {
                over_quota.insert(user);
            }
        }
        self.users_over_quota
            .store(over_quota.len() as u64, Ordering::Relaxed);
        Ok(over_quota)
    }

    /// Returns what these files would add to what their owner stores.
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

    /// Refuses a job or a template with these files, if its owner or the disk has no room.
    pub(crate) async fn require_room_for_inputs(
        &self,
        owner: UserId,
        files: &[JobFile],
    ) -> Result<()> {
        let contents: Vec<Content> = files.iter().map(JobFile::content).collect();
        self.require_room_for_contents(owner, &contents).await
    }

    pub(crate) async fn require_room_for_contents(
        &self,
        owner: UserId,
        contents: &[Content],
    ) -> Result<()> {
        self.require_disk_room(0)?;
        let quota = self.of(owner).await?;
        if self.charge_for(owner, contents).await? >= quota.room_with_slack(STARTING_SLACK_PERCENT)
        {
            return Err(quota.refusal());
        }
        Ok(())
    }

    /// Returns the limits on what comes out of this user's archives. There must be room for that while it
    /// is looked at.
    pub(crate) async fn unpacking_limits(&self, user: UserId) -> Result<skep_intake::Limits> {
        let mut limits = self.settings.intake_limits();
        let room = self.of(user).await?.room() + self.settings.upload_limit();
        self.require_disk_room(0)?;
        limits.unpacked_bytes = limits.unpacked_bytes.min(room).min(self.disk_space()?.room);
        Ok(limits)
    }

    /// Refuses results for which the job's owner has no room. Keep the answer until they are stored.
    pub(crate) async fn reserve_for_results(
        &self,
        job: &Job,
        contents: &[Content],
    ) -> Result<Arrival> {
        let mut arrival = self.arrival(job.owner, Inflow::Results);
        if !job.is_held_to_quota() {
            return Ok(arrival);
        }
        let charge = self.charge_for(job.owner, contents).await?;
        let quota = self.of(job.owner).await?;
        if !arrival.add(charge, quota.room_with_slack(RESULT_SLACK_PERCENT)) {
            return Err(Error::OverQuota(format!(
                "There is no room for {} more within its owner's quota, of which {} of {} are used. Delete \
                 some jobs or files",
                ByteSize(charge),
                ByteSize(quota.used.bytes()),
                ByteSize(quota.bytes)
            )));
        }
        Ok(arrival)
    }

    pub fn disk_space(&self) -> Result<DiskSpace> {
        let space = self.store.blobs.disk_space()?;
        let mut full_since = lock(&self.disk_full_since);
        if space.room == 0 {
            full_since.get_or_insert_with(Instant::now);
        } else {
            *full_since = None;
        }
        Ok(space)
    }

    pub fn is_disk_full(&self) -> bool {
        self.disk_space().is_ok_and(|space| space.room == 0)
    }

    pub(crate) fn require_disk_room(&self, bytes: u64) -> Result<()> {
        if bytes >= self.disk_space()?.room {
            return Err(Error::DiskFull);
        }
        Ok(())
    }

    /// Whether a job that has ended should keep its cores, in the hope of room on the disk.
    pub(crate) fn may_wait_for_room(&self, job: &Job) -> bool {
        let full_since = *lock(&self.disk_full_since);
        job.stopping.is_none()
            && full_since.is_some_and(|since| since.elapsed() < FULL_DISK_TIMEOUT)
    }

    /// A node tries again after [`Error::DiskFull`]. After any other error it leaves its results where they are.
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
