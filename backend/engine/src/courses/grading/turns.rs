//! Makes those who want the same thing take turns.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::support::lock;

/// One lock for each key. Turns come in the order in which they were asked for.
pub(crate) struct Turns<K>(Mutex<HashMap<K, Weak<AsyncMutex<()>>>>);

impl<K> Default for Turns<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> Turns<K> {
    pub async fn lock(&self, key: K) -> OwnedMutexGuard<()> {
        self.lock_for(key).lock_owned().await
    }

    fn lock_for(&self, key: K) -> Arc<AsyncMutex<()>> {
        let mut locks = lock(&self.0);
        if let Some(shared) = locks.get(&key).and_then(Weak::upgrade) {
            return shared;
        }
        locks.retain(|_, unused| unused.strong_count() > 0);
        let new = Arc::default();
        locks.insert(key, Arc::downgrade(&new));
        new
    }
}
