//! Keeps locks from being stolen while their holders come back to a restarted server.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// New locks wait at most this long for the earlier ones to be restored.
const GRACE_PERIOD: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

struct AwaitedMount {
    /// Once this has been deleted, the mount's task has ended.
    journal: File,
    until: Instant,
}

/// The mounts of one folder that have lost their locks, by the paths of their journals.
#[derive(Default)]
pub(super) struct Grace(Mutex<HashMap<PathBuf, AwaitedMount>>);

impl Grace {
    pub fn start_awaiting(&self, path: &Path) {
        if let Ok(journal) = File::open(path) {
            let until = Instant::now() + GRACE_PERIOD;
            lock(&self.0).insert(path.to_owned(), AwaitedMount { journal, until });
        }
    }

    pub fn stop_awaiting(&self, path: &Path) {
        lock(&self.0).remove(path);
    }

    /// Gives up on the mounts that will not come back.
    pub fn drop_expired(&self) {
        lock(&self.0).retain(|_, mount| {
            let task_exists = mount
                .journal
                .metadata()
                .is_ok_and(|journal| journal.nlink() > 0);
            task_exists && Instant::now() < mount.until
        });
    }

    fn is_running(&self) -> bool {
        self.drop_expired();
        !lock(&self.0).is_empty()
    }

    pub fn wait_until_over(&self) {
        while self.is_running() {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
