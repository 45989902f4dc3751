//! Keeps the record of what each build has read, and tells the server whether that has changed
//! since.
//!
//! Records are in the cache, and the server knows them only by their digests. If the cache has
//! dropped one, the job is built again.

use skep_launch::{BuildRecord, TaskFolder};
use skep_model::Digest;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::cache::Cache;

/// Checks are limited, since one that looks at a mount whose server is away holds a thread for as
/// long as that lasts.
static CHECK_PERMITS: Semaphore = Semaphore::const_new(64);

/// Stores the record of the build in this folder, if it has one.
pub(crate) async fn keep(cache: Cache, folder: TaskFolder) -> Option<Digest> {
    let store = move || {
        let record = folder.build_record()?;
        let json = serde_json::to_vec(&record).ok()?;
        cache.put(&json).ok()
    };
    spawn_blocking(store).await.ok()?
}

/// Returns false if a file in the record has changed, or that cannot be found out.
pub(crate) async fn is_current(cache: Cache, digest: Digest) -> bool {
    let Ok(_permit) = CHECK_PERMITS.try_acquire() else {
        return false;
    };
    let check = move || load(&cache, &digest).is_some_and(|record| record.is_current());
    spawn_blocking(check).await.unwrap_or(false)
}

fn load(cache: &Cache, digest: &Digest) -> Option<BuildRecord> {
    let json = cache.read(digest).ok()?;
    serde_json::from_slice(&json).ok()
}
