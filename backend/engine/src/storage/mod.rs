//! Shows users what they store, and frees it when they ask.

pub(crate) mod sweeper;

use std::sync::Arc;

use skep_model::{Action, JobId, Timestamp, User};
use skep_protocol::rest;
use skep_protocol::rest::{FreeStorage, Freed, Storage};
use skep_store::Store;

use crate::access::{Resource, may};
use crate::content::fair_limits::FairLimits;
use crate::content::quota::Quotas;
use crate::jobs::control::JobControl;
use crate::queue::commands::Command;
use crate::support::now;
use crate::{Error, Result};

const MAX_JOBS_LISTED: u32 = 50;

pub struct UserStorage {
    pub(crate) store: Store,
    pub(crate) limits: Arc<FairLimits>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) control: Arc<JobControl>,
}

impl UserStorage {
    /// With no name, this shows the actor's own storage.
    pub async fn get(&self, actor: &User, name: Option<&str>) -> Result<Storage> {
        let owner = match name {
            None => actor.clone(),
            Some(name) => {
                // The answer is the same whether the user is missing or hidden.
                let user = self
                    .store
                    .user_named(name)
                    .await?
                    .filter(|user| may(actor, Action::View, Resource::Storage(user)));
                user.ok_or_else(|| Error::NotFound(format!("user \"{name}\"")))?
            }
        };
        let quota = self.quotas.measured(owner.id).await?;
        let largest = self
            .limits
            .listings
            .run(actor.id, self.store.largest_jobs(owner.id, MAX_JOBS_LISTED))
            .await?;

        let view = |job: skep_store::StoredJob| rest::StoredJob {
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
            environment_bytes: self.store.environment_bytes(owner.id).await?,
            log_bytes: quota.used.record_bytes,
            largest_jobs: largest.into_iter().map(view).collect(),
        })
    }

    /// Deletes the actor's own jobs that ended long enough ago, and the environments without a name
    /// that nothing uses then.
    pub async fn free(&self, actor: &User, request: FreeStorage) -> Result<Freed> {
        let bytes_before = self.quotas.of(actor.id).await?.used.bytes();
        let cutoff = now().plus_millis(-1000 * i64::from(request.older_than_s));
        let mut deleted = 0;
        for job in self.store.jobs_ended_before(actor.id, cutoff).await? {
            match self.control.delete(actor, job).await {
                Ok(()) => deleted += 1,
                // Another job is to start with its files, or it has been deleted meanwhile.
                Err(Error::WrongState(_) | Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.store.stop_keeping_environments(actor.id).await?;
        self.control
            .queue
            .ask(Command::DropUnusedEnvironments)
            .await?;

        let bytes_after = self.quotas.of(actor.id).await?.used.bytes();
        Ok(Freed {
            jobs: deleted,
            bytes: bytes_before.saturating_sub(bytes_after),
        })
    }
}
