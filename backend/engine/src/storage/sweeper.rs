//! The task that clears away what nothing needs any more, and that holds back users who store too much.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use skep_model::UserId;
use skep_store::Store;

use crate::content::quota::Quotas;
use crate::queue::commands::{Command, QueueHandle};
use crate::running::RunningJobs;
use crate::settings::Settings;
use crate::support::now;

/// Deleted contents leave the disk, and quotas are looked at, this often.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(300);

pub(crate) struct Sweeper {
    pub store: Store,
    pub settings: Arc<Settings>,
    pub running: Arc<RunningJobs>,
    pub queue: QueueHandle,
    pub quotas: Arc<Quotas>,
    /// The queue was last told that these users are over their quota.
    pub users_over_quota: HashSet<UserId>,
}

impl Sweeper {
    pub async fn run(mut self) {
        if let Err(error) = self.store.measure_old_logs().await {
            tracing::warn!("Cannot count the logs of earlier jobs: {error}");
        }
        // As with the other limits, 0 means that there is none.
        let retention_s = self
            .settings
            .job_file_retention
            .filter(|&retention_s| retention_s > 0);
        let retention = retention_s.map(|retention_s| Duration::from_secs(retention_s.into()));
        let expiry_interval = EXPIRY_INTERVAL.min(retention.unwrap_or(EXPIRY_INTERVAL));

        let mut next_expiry = Instant::now();
        loop {
            if next_expiry <= Instant::now() {
                next_expiry = Instant::now() + expiry_interval;
                if let Err(error) = self.remove_expired(retention).await {
                    tracing::warn!("Cannot clear away expired data: {error}");
                }
            }
            if let Ok(true) = self.store.has_unused_environments(now()).await {
                // An error has been logged, and the next round tries again.
                let _ = self.queue.ask(Command::DropUnusedEnvironments).await;
            }
            if let Err(error) = self.store.sweep_contents().await {
                tracing::warn!("Cannot clear away unused files: {error}");
            }
            // Errors are logged where they arise, and the next round tries again.
            tokio::spawn(self.quotas.homes.clone().clear_away_deleted());
            let _ = self.quotas.measure_suspects().await;
            self.review_quotas().await;
            tokio::time::sleep(SWEEP_INTERVAL.min(expiry_interval)).await;
        }
    }

    /// An error has been logged where it arose, and the next round tries again.
    pub async fn review_quotas(&mut self) {
        if let Ok(users) = self.quotas.review().await
            && users != self.users_over_quota
        {
            self.users_over_quota.clone_from(&users);
            // If the queue has stopped, the server is about to exit.
            let _ = self.queue.tell(Command::UsersOverQuota(users)).await;
        }
    }

    async fn remove_expired(&self, retention: Option<Duration>) -> skep_store::Result<()> {
        if let Some(cutoff) =
            retention.and_then(|retention| SystemTime::now().checked_sub(retention))
        {
            while let Some(job) = self.store.remove_old_files(cutoff.into(), now()).await? {
                self.running.watchers.jobs_changed([job]);
            }
        }
        self.store.sweep_expired(now()).await
    }
}
