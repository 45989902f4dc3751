//! Small helpers that belong to no one feature.

pub(crate) mod paging;
pub(crate) mod secrets;
pub(crate) mod text;

use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

use skep_model::Timestamp;

use crate::{Error, Result};

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Runs work that blocks on a thread where that does no harm.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::internal)?
}

/// Runs work in a task of its own, so that a client who hangs up cannot leave it half done.
pub(crate) async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(Error::internal)?
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of this lock panics")
}
