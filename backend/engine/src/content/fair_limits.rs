//! Shares out among users the kinds of work that are too heavy to do all at once.
//!
//! Each kind has a limit for one user and a limit for all. A user's requests first wait for one
//! another, and only then join the common line. So however many one user sends, only a few are
//! ahead of anybody else's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use skep_model::UserId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::support::lock;

pub(crate) struct FairLimit {
    for_each_user: usize,
    users: Mutex<HashMap<UserId, Arc<Semaphore>>>,
    common: Arc<Semaphore>,
}

/// The right to do one piece of heavy work. It lasts until this is dropped.
pub struct Permit {
    _permits: [OwnedSemaphorePermit; 2],
}

impl FairLimit {
    fn new(for_each_user: usize, for_all: usize) -> Self {
        Self {
            for_each_user,
            users: Mutex::default(),
            common: Arc::new(Semaphore::new(for_all)),
        }
    }

    fn semaphore_of(&self, user: UserId) -> Arc<Semaphore> {
        let mut users = lock(&self.users);
        users
            .entry(user)
            .or_insert_with(|| Arc::new(Semaphore::new(self.for_each_user)))
            .clone()
    }

    /// Nobody may wait for a permit while they hold one of the same kind.
    pub async fn acquire(&self, user: UserId) -> Permit {
        let own = self.semaphore_of(user).acquire_owned().await;
        let common = self.common.clone().acquire_owned().await;
        Permit {
            _permits: [own, common].map(|permit| permit.expect("no semaphore is closed")),
        }
    }

    pub async fn run<T>(&self, user: UserId, work: impl Future<Output = T>) -> T {
        let _permit = self.acquire(user).await;
        work.await
    }
}

pub(crate) struct FairLimits {
    /// Unpacking and reading a submission's files takes a thread, memory and room on the disk.
    pub drafts: FairLimit,
    /// A long list of a submission's files is in memory while the rest arrives.
    pub manifests: FairLimit,
    /// A query over many rows keeps one of the database's readers, of which every request needs one.
    pub listings: FairLimit,
    /// Work in a home folder has a thread or two, for as long as the disk takes.
    pub home_work: FairLimit,
    /// A zip has a thread for as long as it is being downloaded.
    pub archives: FairLimit,
    /// A large download has buffers of a few MiB.
    pub downloads: FairLimit,
    /// An image is converted in memory.
    pub conversions: FairLimit,
    /// A request for more time takes a pass of the scheduler, during which the queue does nothing else.
    pub extensions: FairLimit,
    /// A run's output and the expected one are compared in memory.
    pub comparisons: FairLimit,
}

impl Default for FairLimits {
    fn default() -> Self {
        Self {
            drafts: FairLimit::new(2, 8),
            manifests: FairLimit::new(2, 16),
            listings: FairLimit::new(1, 4),
            home_work: FairLimit::new(8, 128),
            archives: FairLimit::new(4, 128),
            downloads: FairLimit::new(8, 256),
            conversions: FairLimit::new(1, 2),
            extensions: FairLimit::new(1, 1),
            comparisons: FairLimit::new(1, 4),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_users_waiting_requests_are_not_ahead_of_anothers() {
        let limit = FairLimit::new(1, 2);
        let [ada, bob, eve] = [1, 2, 3].map(UserId);
        let first = limit.acquire(ada).now_or_never().unwrap();
        let mut second = Box::pin(limit.acquire(ada));
        assert!((&mut second).now_or_never().is_none());

        let _bobs = limit.acquire(bob).now_or_never().unwrap();
        let mut eves = Box::pin(limit.acquire(eve));
        assert!((&mut eves).now_or_never().is_none());

        drop(first);
        assert!((&mut second).now_or_never().is_none());
        assert!(eves.now_or_never().is_some());
    }
}
