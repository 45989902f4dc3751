//! Shows users what they store, frees it when they ask, and clears away what nothing needs any more.

use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime};

use skep_model::{JobId, Timestamp, User};
use skep_protocol::rest::{FreeStorage, Freed, Storage, StoredJob};

use crate::owner::Command;
use crate::{Engine, Error, Result, now};

const JOBS_LISTED: u32 = 50;
/// Deleted contents leave the disk, and quotas are looked at, this often.
const SWEEP: Duration = Duration::from_secs(5);
const EXPIRY_SWEEP: Duration = Duration::from_secs(300);

impl Engine {
    /// An admin may name another user.
    pub async fn storage(&self, actor: &User, name: Option<&str>) -> Result<Storage> {
        let owner = match name {
            None => actor.clone(),
            Some(name) => {
                let user = self
                    .store
                    .user_named(name)
                    .await?
                    .filter(|user| actor.may_see(user.id));
                user.ok_or_else(|| Error::NotFound(format!("user \"{name}\"")))?
            }
        };
        let quota = self.quota(owner.id).await?;
        let largest = self
            .shared
            .listings
            .run(actor.id, self.store.largest_jobs(owner.id, JOBS_LISTED))
            .await?;
        let view = |job: skep_store::StoredJob| StoredJob {
            id: JobId(job.id),
            name: job.name,
            finished_at: job.finished_at.map(Timestamp::from_millis),
            bytes: job.bytes as u64,
        };
        Ok(Storage {
            user: owner.name,
            used_bytes: quota.used.bytes(),
            quota_bytes: quota.bytes,
            home_bytes: quota.used.home_bytes,
            job_file_bytes: quota.used.job_file_bytes,
            log_bytes: quota.used.record_bytes,
            largest_jobs: largest.into_iter().map(view).collect(),
        })
    }

    /// Deletes the actor's own jobs that ended long enough ago.
    pub async fn free_storage(&self, actor: &User, request: FreeStorage) -> Result<Freed> {
        let before = self.quota(actor.id).await?.used.bytes();
        let cutoff =
            Timestamp::from_millis(now().millis() - i64::from(request.older_than_s) * 1000);
        let mut jobs = 0;
        for job in self.store.jobs_ended_before(actor.id, cutoff).await? {
            match self.delete_job(actor, job).await {
                Ok(()) => jobs += 1,
                // Another job is to start with its files, or it has been deleted meanwhile.
                Err(Error::WrongState(_) | Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let after = self.quota(actor.id).await?.used.bytes();
        Ok(Freed {
            jobs,
            bytes: before.saturating_sub(after),
        })
    }

    pub(crate) async fn keep_sweeping(self) {
        if let Err(error) = self.store.measure_old_logs().await {
            tracing::warn!("Cannot count the logs of earlier jobs: {error}");
        }
        // As with the other limits, 0 means that there is none.
        let retention_s = self
            .settings
            .job_file_retention
            .filter(|&seconds| seconds > 0);
        let retention = retention_s.map(|seconds| Duration::from_secs(seconds.into()));
        let expiry_pause = EXPIRY_SWEEP.min(retention.unwrap_or(EXPIRY_SWEEP));

        let mut next_expiry = Instant::now();
        loop {
            if next_expiry <= Instant::now() {
                next_expiry = Instant::now() + expiry_pause;
                if let Err(error) = self.remove_expired(retention).await {
                    tracing::warn!("Cannot clear away expired data: {error}");
                }
            }
            if let Err(error) = self.store.sweep_contents().await {
                tracing::warn!("Cannot clear away unused files: {error}");
            }
            // An error has been logged where it arose, and the next round tries again.
            if let Ok(users) = self.review_quotas().await {
                self.hold_back(users).await;
            }
            tokio::time::sleep(SWEEP.min(expiry_pause)).await;
        }
    }

    pub(crate) async fn hold_back(&self, users: HashSet<skep_model::UserId>) {
        if self.feeds.over_quota.send_replace(users.clone()) != users {
            // If the queue has stopped, so is the server.
            let _ = self.owner.tell(Command::QuotasChanged).await;
        }
    }

    async fn remove_expired(&self, retention: Option<Duration>) -> skep_store::Result<()> {
        let cutoff = retention.and_then(|retention| SystemTime::now().checked_sub(retention));
        while let Some(cutoff) = cutoff
            && let Some(job) = self.store.remove_old_files(cutoff.into(), now()).await?
        {
            self.feeds.jobs_changed([job]);
        }
        self.store.sweep_expired(now()).await
    }
}
