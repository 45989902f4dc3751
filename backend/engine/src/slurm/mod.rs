//! Makes Slurm's jobs match the allocations that the queue wants, and tells the queue how they fare.
//!
//! An allocation is committed before it is submitted, under a name that follows from it. Each round first
//! lists Slurm's jobs, and then submits only what is not there. So neither a restart nor a lost answer
//! submits anything twice.

pub(crate) mod commands;
pub(crate) mod key;
pub(crate) mod script;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use skep_model::{Allocation, AllocationId, AllocationRequest, Cause, Outcome};
use skep_protocol::worker::with_pin;
use skep_queue::SlurmStatus;
use tokio::time::{Instant, sleep, timeout};

use crate::queue::commands::{Command, QueueHandle};
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::slurm::commands::{ScriptFile, SlurmJob, cancel_slurm_jobs, list_slurm_jobs};
use crate::slurm::key::SlurmKey;
use crate::slurm::script::{sbatch_options, worker_script};

/// However much happens in the queue, Slurm is asked no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Workers whose job is over get this long to end by themselves. That looks better in Slurm's accounts than
/// a cancellation does.
const TIME_TO_LEAVE: Duration = Duration::from_secs(15);

type Wanted = [(AllocationId, Allocation)];

pub(crate) struct SlurmSync {
    settings: Arc<Settings>,
    queue: QueueHandle,
    feed: Arc<QueueFeed>,
    key: SlurmKey,
    script_file: ScriptFile,
    /// The path at which Slurm's nodes have the `skep` binary.
    binary: PathBuf,
    /// Slurm's jobs that are no longer wanted, each with the time at which that was first seen.
    unwanted: HashMap<u64, Instant>,
    last_logged_fault: String,
}

impl SlurmSync {
    pub fn new(
        data: &Path,
        key: SlurmKey,
        settings: Arc<Settings>,
        queue: QueueHandle,
        feed: Arc<QueueFeed>,
    ) -> Self {
        let binary = settings.slurm.skep.clone().or(std::env::current_exe().ok());
        Self {
            settings,
            queue,
            feed,
            key,
            script_file: ScriptFile(data.join("slurm.sh")),
            binary: binary.unwrap_or("skep".into()),
            unwanted: HashMap::new(),
            last_logged_fault: String::new(),
        }
    }

    pub async fn run(mut self) {
        // An earlier server that has submitted anything may have left jobs in Slurm.
        let mut is_busy =
            self.script_file.0.exists() && self.script_file.wait_until_free().await.is_ok();
        loop {
            if !is_busy {
                self.feed.slurm_changes.notified().await;
            }
            let snapshot = self.feed.snapshot();
            let wanted: Vec<_> = snapshot
                .jobs()
                .filter_map(|job| Some((AllocationId::of(job)?, job.allocation()?.clone())))
                .collect();
            let has_slurm_queue = snapshot.view.queues.iter().any(|queue| queue.is_slurms());
            drop(snapshot);

            let is_tidy = self.round(&wanted).await;
            is_busy = !wanted.is_empty() || (has_slurm_queue && !is_tidy);
            sleep(SHORTEST_PAUSE).await;
            if is_busy {
                let poll = Duration::from_secs(self.settings.slurm.poll_s.get().into());
                let _ = timeout(
                    poll.saturating_sub(SHORTEST_PAUSE),
                    self.feed.slurm_changes.notified(),
                )
                .await;
            }
        }
    }

    /// Returns whether Slurm is known to have nothing left that is not wanted.
    async fn round(&mut self, wanted: &Wanted) -> bool {
        let mut listed = match list_slurm_jobs(&self.key.prefix()).await {
            Ok(listed) => listed,
            Err(fault) => {
                let delays = wanted
                    .iter()
                    .map(|(id, _)| (*id, SlurmStatus::Delayed(fault.clone())));
                self.tell_queue(delays.collect()).await;
                self.log_fault(fault);
                return false;
            }
        };

        let mut statuses = Vec::new();
        let mut unsubmitted = Vec::new();
        for (id, allocation) in wanted {
            let name = self.key.job_name(*id);
            let is_this = |job: &SlurmJob| {
                job.name == name
                    && allocation
                        .slurm_id
                        .is_none_or(|slurm_id| slurm_id == job.id)
            };
            if let Some(place) = listed.iter().position(is_this) {
                let job = listed.swap_remove(place);
                statuses.push((*id, SlurmStatus::Accepted(job.id)));
                statuses.push((*id, job.status));
            } else if let Some(slurm_id) = allocation.slurm_id {
                let message =
                    format!("Slurm no longer knows its job {slurm_id}, which must have ended.");
                statuses.push((
                    *id,
                    SlurmStatus::Ended(Outcome::new(Cause::NodeLost, message)),
                ));
            } else {
                unsubmitted.push((*id, &allocation.ask));
            }
        }

        self.tell_queue(statuses).await;
        self.cancel_unwanted(listed).await;
        self.submit_all(unsubmitted).await;
        self.unwanted.is_empty()
    }

    async fn tell_queue(&self, statuses: Vec<(AllocationId, SlurmStatus)>) {
        // If this fails, the next round has the same to tell.
        let _ = self.queue.ask(Command::Slurm(statuses)).await;
    }

    async fn submit_all(&self, requests: Vec<(AllocationId, &AllocationRequest)>) {
        // One partition, account or QOS may take no more jobs while others still do.
        let mut delays: HashMap<_, SlurmStatus> = HashMap::new();
        for (id, request) in requests {
            let destination = (&request.partition, &request.account, &request.qos);
            let status = match delays.get(&destination) {
                Some(delay) => delay.clone(),
                None => self.submit(id, request).await,
            };

            let mut statuses = vec![(id, status.clone())];
            match status {
                SlurmStatus::Accepted(_) => statuses.push((
                    id,
                    SlurmStatus::Pending {
                        reason: "None".into(),
                        start: None,
                    },
                )),
                SlurmStatus::Delayed(_) => {
                    delays.insert(destination, status);
                }
                _ => {}
            }
            self.tell_queue(statuses).await;
        }
    }

    async fn submit(&self, id: AllocationId, request: &AllocationRequest) -> SlurmStatus {
        let token = with_pin(&self.key.secret(id), self.settings.serving.pin.as_ref());
        let script = worker_script(&self.binary, id.job, &token, &self.settings);
        let options = sbatch_options(&self.key.job_name(id), request, &self.settings);
        self.script_file.submit(options, &script).await
    }

    async fn cancel_unwanted(&mut self, jobs: Vec<SlurmJob>) {
        let earlier = std::mem::take(&mut self.unwanted);
        let mut due = Vec::new();
        for job in jobs
            .iter()
            .filter(|job| !matches!(job.status, SlurmStatus::Ended(_)))
        {
            let since = earlier.get(&job.id).copied().unwrap_or_else(Instant::now);
            self.unwanted.insert(job.id, since);
            if job.status != SlurmStatus::Running || since.elapsed() > TIME_TO_LEAVE {
                due.push(job.id);
            }
        }
        if !due.is_empty()
            && let Err(fault) = cancel_slurm_jobs(&due).await
        {
            self.log_fault(fault);
        }
    }

    /// A fault that lasts is logged only once.
    fn log_fault(&mut self, fault: String) {
        if fault != self.last_logged_fault {
            tracing::warn!("Cannot talk to Slurm: {fault}.");
            self.last_logged_fault = fault;
        }
    }
}
