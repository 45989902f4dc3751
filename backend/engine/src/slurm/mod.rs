//! Makes Slurm's jobs match the allocations that the queue wants, and tells the queue how they fare.
//!
//! An allocation is committed before it is submitted, under a name that follows from it. Each round first lists
//! Slurm's jobs and then submits only what is not there, so a restart and a lost answer submit nothing twice.

mod commands;
mod key;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use skep_model::{Allocation, Cause, Outcome};
use skep_protocol::worker::with_pin;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

pub(crate) use key::{Key, Ticket};

use crate::Settings;
use crate::feeds::Feeds;
use crate::owner::{Command, Handle};
use crate::queue::News;
use commands::{Desk, Row};

/// However much happens here, Slurm is asked no more often than this.
const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// Workers whose job is over end by themselves, which looks better in Slurm's accounts than a cancellation.
const TIME_TO_LEAVE: Duration = Duration::from_secs(15);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SlurmSettings {
    pub skep: Option<PathBuf>,
    #[serde(deserialize_with = "crate::settings::site")]
    pub server_url: Option<Url>,
    pub scratch: Option<PathBuf>,
    pub shared_storage: Option<PathBuf>,
    pub mpi: Vec<PathBuf>,
    pub options: Vec<String>,
    pub poll_s: NonZeroU32,
    pub jobs_per_user: NonZeroU32,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        let [poll_s, jobs_per_user] =
            [10, 100].map(|value| NonZeroU32::new(value).expect("no default is zero"));
        Self {
            skep: None,
            server_url: None,
            scratch: None,
            shared_storage: None,
            mpi: Vec::new(),
            options: Vec::new(),
            poll_s,
            jobs_per_user,
        }
    }
}

pub(crate) struct Liaison {
    settings: Arc<Settings>,
    key: Key,
    desk: Desk,
    skep: PathBuf,
    /// Slurm's jobs that are no longer wanted, and since when.
    strays: HashMap<u64, Instant>,
    last_fault: String,
}

impl Liaison {
    pub fn new(data: &Path, key: Key, settings: Arc<Settings>) -> Self {
        let skep = settings
            .slurm
            .skep
            .clone()
            .or(std::env::current_exe().ok())
            .unwrap_or("skep".into());
        Self {
            settings,
            key,
            desk: Desk(data.join("slurm.sh")),
            skep,
            strays: HashMap::new(),
            last_fault: String::new(),
        }
    }

    pub async fn run(mut self, owner: Handle, feeds: Arc<Feeds>) {
        // An earlier server may have left jobs there.
        let mut is_busy = self.desk.0.exists() && self.desk.wait_until_free().await.is_ok();
        loop {
            if !is_busy {
                feeds.slurm.notified().await;
            }
            let outlook = feeds.outlook();
            let jobs = outlook.entries.iter().map(|entry| &entry.job);
            let wanted: Vec<_> = jobs
                .filter_map(|job| Some((Ticket::of(job)?, job.allocation()?.clone())))
                .collect();
            let has_queue = outlook.site.queues.iter().any(|queue| queue.is_slurms());
            drop(outlook);
            let is_done = self.round(&wanted, &owner).await;
            is_busy = !wanted.is_empty() || (has_queue && !is_done);
            sleep(LEAST_PAUSE).await;
            if is_busy {
                let poll = Duration::from_secs(self.settings.slurm.poll_s.get().into());
                let _ = timeout(poll.saturating_sub(LEAST_PAUSE), feeds.slurm.notified()).await;
            }
        }
    }

    /// True if Slurm has nothing left that is not wanted.
    async fn round(&mut self, wanted: &[(Ticket, Allocation)], owner: &Handle) -> bool {
        // If this fails, the next round has the same to tell.
        let tell = async |news: Vec<_>| drop(owner.ask(Command::Slurm(news)).await);
        let mut rows = match commands::list(&self.key.prefix()).await {
            Ok(rows) => rows,
            Err(fault) => {
                tell(
                    wanted
                        .iter()
                        .map(|(ticket, _)| (*ticket, News::Delayed(fault.clone())))
                        .collect(),
                )
                .await;
                self.complain(fault);
                return false;
            }
        };
        let mut all = Vec::new();
        let mut unsent = Vec::new();
        for (ticket, allocation) in wanted {
            let name = self.key.job_name(*ticket);
            let is_its =
                |row: &Row| row.name == name && allocation.slurm_id.is_none_or(|id| id == row.id);
            match (
                rows.iter().position(is_its).map(|at| rows.swap_remove(at)),
                allocation.slurm_id,
            ) {
                (Some(row), _) => {
                    all.extend([(*ticket, News::Accepted(row.id)), (*ticket, row.news)])
                }
                (None, Some(id)) => {
                    let message =
                        format!("Slurm no longer knows its job {id}, which must have ended.");
                    all.push((*ticket, News::Ended(Outcome::new(Cause::NodeLost, message))));
                }
                (None, None) => unsent.push((*ticket, name, &allocation.ask)),
            }
        }
        tell(all).await;
        self.cancel(rows).await;
        // One partition, account or QOS may be full while others are not.
        let mut delays = HashMap::new();
        for (ticket, name, ask) in unsent {
            let token = with_pin(&self.key.secret(ticket), self.settings.serving.pin.as_ref());
            let script = commands::script(&self.skep, ticket.job, &token, &self.settings);
            let terms = (&ask.partition, &ask.account, &ask.qos);
            let news = match delays.remove(&terms) {
                Some(same) => same,
                None => {
                    self.desk
                        .submit(commands::options(&name, ask, &self.settings), &script)
                        .await
                }
            };
            delays.extend(matches!(news, News::Delayed(_)).then(|| (terms, news.clone())));
            let pending = News::Pending {
                reason: "None".into(),
                start: None,
            };
            let next = matches!(news, News::Accepted(_)).then_some((ticket, pending));
            tell([(ticket, news)].into_iter().chain(next).collect()).await;
        }
        self.strays.is_empty()
    }

    async fn cancel(&mut self, unwanted: Vec<Row>) {
        let live: Vec<Row> = unwanted
            .into_iter()
            .filter(|row| !matches!(row.news, News::Ended(_)))
            .collect();
        let since = |row: &Row| {
            (
                row.id,
                self.strays
                    .get(&row.id)
                    .copied()
                    .unwrap_or_else(Instant::now),
            )
        };
        self.strays = live.iter().map(since).collect();
        let is_due = |row: &&Row| {
            row.news != News::Running || self.strays[&row.id].elapsed() > TIME_TO_LEAVE
        };
        let due: Vec<u64> = live.iter().filter(is_due).map(|row| row.id).collect();
        if !due.is_empty()
            && let Err(fault) = commands::cancel(&due).await
        {
            self.complain(fault);
        }
    }

    fn complain(&mut self, fault: String) {
        if fault != self.last_fault {
            tracing::warn!("Cannot talk to Slurm: {fault}.");
            self.last_fault = fault;
        }
    }
}
