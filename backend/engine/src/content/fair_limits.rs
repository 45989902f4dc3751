//! Shares out among users the kinds of work that are too heavy to do all at once.
//!
//! Each kind has a limit for one user and a limit for all. A user's requests first wait for one another, and
//! only then join the common line. So however many one user sends, only a few are ahead of anybody else's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use skep_model::UserId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Turns {
    for_each_user: usize,
    users: Mutex<HashMap<UserId, Arc<Semaphore>>>,
    common: Arc<Semaphore>,
}

/// The turn lasts until this is dropped.
pub struct Turn {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Turns {
    fn new(for_each_user: usize, for_all: usize) -> Self {
        Self {
            for_each_user,
            users: Mutex::default(),
            common: Arc::new(Semaphore::new(for_all)),
        }
    }

    fn line_of(&self, user: UserId) -> Arc<Semaphore> {
        let mut users = self.users.lock().expect("no holder of this lock panics");
        users
            .entry(user)
            .or_insert_with(|| Arc::new(Semaphore::new(self.for_each_user)))
            .clone()
    }

    /// Nobody may wait for a turn while they have one of the same kind.
    pub async fn take(&self, user: UserId) -> Turn {
        let own = self.line_of(user).acquire_owned().await;
        let common = self.common.clone().acquire_owned().await;
        Turn {
            _permits: [own, common].map(|permit| permit.expect("no semaphore is closed")),
        }
    }

    pub async fn run<T>(&self, user: UserId, work: impl Future<Output = T>) -> T {
        let _turn = self.take(user).await;
        work.await
    }
}

pub(crate) struct SharedWork {
    /// Unpacking and reading a submission's files takes a thread, memory and room on the disk.
    pub drafts: Turns,
    /// A long list of a submission's files is in memory while the rest arrives.
    pub manifests: Turns,
    /// A query over many rows keeps one of the database's readers, of which every request needs one.
    pub listings: Turns,
    /// The database has one writer, for which the queue waits too.
    pub changes: Turns,
    /// A zip has a thread for as long as it is being downloaded.
    pub archives: Turns,
    /// A large download has buffers of a few MiB.
    pub downloads: Turns,
    /// An image is converted in memory.
    pub conversions: Turns,
}

impl Default for SharedWork {
    fn default() -> Self {
        Self {
            drafts: Turns::new(2, 8),
            manifests: Turns::new(2, 16),
            listings: Turns::new(1, 4),
            changes: Turns::new(1, 4),
            archives: Turns::new(4, 128),
            downloads: Turns::new(8, 256),
            conversions: Turns::new(1, 2),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_users_waiting_requests_are_not_ahead_of_anothers() {
        let turns = Turns::new(1, 2);
        let [ada, bob, eve] = [1, 2, 3].map(UserId);
        let first = turns.take(ada).now_or_never().unwrap();
        let mut second = Box::pin(turns.take(ada));
        assert!((&mut second).now_or_never().is_none());

        let _bobs = turns.take(bob).now_or_never().unwrap();
        let mut eves = Box::pin(turns.take(eve));
        assert!((&mut eves).now_or_never().is_none());

        drop(first);
        assert!((&mut second).now_or_never().is_none());
        assert!(eves.now_or_never().is_some());
    }
}
