//! Reads the queue's state from the database.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use skep_model::{FileOrigin, Job, JobFile, JobId};
use skep_queue::{JobFiles, StoredState};
use skep_store::Store;

use crate::settings::Settings;
use crate::support::now;

/// Usage that is older than this many half-lives counts for less than a thousandth, and is not read.
const HALF_LIVES_KEPT: i64 = 10;

pub(crate) async fn restore_queue(
    store: &Store,
    settings: &Settings,
) -> skep_store::Result<skep_queue::Queue> {
    let kept_ms = HALF_LIVES_KEPT * 1000 * i64::from(settings.scheduler.half_life);
    let stored = StoredState {
        jobs: jobs_with_files(store).await?,
        last_id: store.last_job_id().await?,
        nodes: store.nodes().await?,
        setup: store.setup().await?,
        charges: store.charges(now().plus_millis(-kept_ms)).await?,
    };
    Ok(skep_queue::Queue::restore(
        settings.for_queue(),
        stored,
        now(),
    ))
}

async fn jobs_with_files(store: &Store) -> skep_store::Result<Vec<(Arc<Job>, JobFiles)>> {
    // Thousands of jobs may have the same files, and then share one list.
    let mut lists: HashSet<Arc<[JobFile]>> = HashSet::new();
    let mut share = |list: Vec<JobFile>| {
        let shared = lists.get(&list[..]).cloned().unwrap_or_else(|| list.into());
        lists.insert(shared.clone());
        shared
    };

    let mut files_by_job: HashMap<JobId, JobFiles> = HashMap::new();
    let mut jobs = Vec::new();
    for job in store.unfinished_jobs().await? {
        let holder = job.submitted_id();
        if let Entry::Vacant(entry) = files_by_job.entry(holder) {
            let inputs = share(store.job_files_from(holder, FileOrigin::Input).await?);
            let built = share(store.job_files_from(holder, FileOrigin::Build).await?);
            entry.insert(JobFiles { inputs, built });
        }
        jobs.push((job, files_by_job[&holder].clone()));
    }
    Ok(jobs)
}
