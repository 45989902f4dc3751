//! Keeps the record of what each build has read, and tells the server whether that has changed since.
//!
//! Records are in the cache, and the server knows them only by their digests. One that the cache has
//! dropped costs a build.

use skep_launch::{BuildRecord, TaskFolder};
use skep_model::Digest;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::cache::Cache;

/// A mount whose server is away holds a thread for as long as it is away.
static CHECKERS: Semaphore = Semaphore::const_new(64);

pub(crate) async fn keep(cache: Cache, folder: TaskFolder) -> Option<Digest> {
    let keep = move || {
        cache
            .put(&serde_json::to_vec(&folder.build_record()?).ok()?)
            .ok()
    };
    spawn_blocking(keep).await.ok()?
}

pub(crate) async fn is_current(cache: Cache, record: Digest) -> bool {
    let Ok(_turn) = CHECKERS.try_acquire() else {
        return false;
    };
    let check = move || {
        let record: BuildRecord = serde_json::from_slice(&cache.read(&record).ok()?).ok()?;
        Some(record.is_current())
    };
    matches!(spawn_blocking(check).await, Ok(Some(true)))
}
