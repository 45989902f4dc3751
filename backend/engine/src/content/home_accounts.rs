//! Keeps an account in memory for each home folder and group's folder that is in use.
//!
//! An account starts from the database's last count. The folder is measured when somebody looks at
//! it, and when a job may have written to it directly. However large a folder is, measuring it
//! takes only a small part of the time, and no request waits long for it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use skep_files::Quota;
use skep_homes::{Account, Amount, DiskRoom, Place, Root};
use skep_model::{JobFile, UserId};
use skep_store::Store;
use tokio::sync::{OwnedMutexGuard, Semaphore};

use crate::support::{blocking, lock};
use crate::{Error, Result};

/// After a measurement, a folder is left alone for this many times as long as that took.
const REST_FACTOR: u32 = 20;
/// A request waits this long for a measurement, and then goes by the count that there is.
const PATIENCE: Duration = Duration::from_millis(150);
const MEASURED_AT_ONCE: usize = 4;

pub(crate) struct HomeAccounts {
    pub root: Arc<Root>,
    pub disk_room: DiskRoom,
    store: Store,
    tracked: Mutex<HashMap<Place, Arc<Tracked>>>,
    /// These folders are to be measured even if nobody looks at them.
    suspects: Mutex<HashSet<Place>>,
    measurers: Semaphore,
    /// This is held while the folders of deleted groups are set aside.
    setting_aside: tokio::sync::Mutex<()>,
    /// This is held while the folders of deleted users are removed.
    removing: tokio::sync::Mutex<()>,
}

struct Tracked {
    account: Arc<Account>,
    measuring: Arc<tokio::sync::Mutex<()>>,
    pace: Mutex<Pace>,
}

#[derive(Clone, Copy)]
struct Pace {
    due_at: Instant,
    last_took: Duration,
}

impl HomeAccounts {
    pub fn new(store: Store, root: Arc<Root>) -> Self {
        Self {
            root,
            store,
            disk_room: DiskRoom::default(),
            tracked: Mutex::default(),
            suspects: Mutex::default(),
            measurers: Semaphore::new(MEASURED_AT_ONCE),
            setting_aside: Default::default(),
            removing: Default::default(),
        }
    }

    fn tracked(&self, place: &Place) -> Option<Arc<Tracked>> {
        lock(&self.tracked).get(place).cloned()
    }

    /// Returns `None` if nobody has used the folder since the server started.
    pub fn in_use(&self, place: &Place) -> Option<Arc<Account>> {
        Some(self.tracked(place)?.account.clone())
    }

    /// Returns the folder's account, which starts from `last_count` if it is new.
    pub fn open(&self, place: &Place, last_count: Amount, limit_bytes: u64) -> Arc<Account> {
        let mut all = lock(&self.tracked);
        let tracked = all.entry(place.clone()).or_insert_with(|| {
            lock(&self.suspects).insert(place.clone());
            Arc::new(Tracked {
                account: Arc::new(Account::new(
                    last_count,
                    limit_bytes,
                    self.disk_room.clone(),
                )),
                measuring: Arc::default(),
                pace: Mutex::new(Pace {
                    due_at: Instant::now(),
                    last_took: Duration::ZERO,
                }),
            })
        });
        tracked.account.clone()
    }

    pub fn set_groups_limit(&self, bytes: u64) {
        for (place, tracked) in &*lock(&self.tracked) {
            if matches!(place, Place::Group(_)) {
                tracked.account.set_limit(bytes);
            }
        }
    }

    /// Has the folder measured soon. A small one is measured as soon as somebody looks at it.
    pub fn suspect(&self, place: &Place) {
        lock(&self.suspects).insert(place.clone());
        if let Some(tracked) = self.tracked(place) {
            let mut pace = lock(&tracked.pace);
            if pace.last_took < PATIENCE {
                pace.due_at = Instant::now();
            }
        }
    }

    pub fn suspects(&self) -> Vec<Place> {
        lock(&self.suspects).iter().cloned().collect()
    }

    /// Measures the folder if that is due, and waits for the result if it comes quickly.
    pub async fn refresh(self: &Arc<Self>, place: &Place) {
        let Some(tracked) = self.tracked(place) else {
            return;
        };
        if lock(&tracked.pace).last_took >= PATIENCE {
            return self.start_measuring(place);
        }
        let measured = async {
            // A measurement that is under way may have begun before the caller's last change.
            let turn = tracked.measuring.clone().lock_owned().await;
            self.spawn_if_due(place, &tracked, turn);
            drop(tracked.measuring.lock().await);
        };
        if tokio::time::timeout(PATIENCE, measured).await.is_err()
            && tracked.measuring.try_lock().is_err()
        {
            lock(&tracked.pace).last_took = PATIENCE;
        }
    }

    /// Does what [`Self::refresh`] does, without waiting.
    pub fn start_measuring(self: &Arc<Self>, place: &Place) {
        if let Some(tracked) = self.tracked(place)
            && let Ok(turn) = tracked.measuring.clone().try_lock_owned()
        {
            self.spawn_if_due(place, &tracked, turn);
        }
    }

    fn spawn_if_due(
        self: &Arc<Self>,
        place: &Place,
        tracked: &Arc<Tracked>,
        turn: OwnedMutexGuard<()>,
    ) {
        if lock(&tracked.pace).due_at > Instant::now() {
            return;
        }
        let accounts = self.clone();
        let place = place.clone();
        let tracked = tracked.clone();
        tokio::spawn(async move {
            let _permit = accounts.measurers.acquire().await;
            lock(&accounts.suspects).remove(&place);
            let started = Instant::now();
            // An error has been logged, and whoever next looks at the folder has it tried again.
            let outcome = accounts.measure(&place, &tracked.account).await;

            let last_took = started.elapsed();
            *lock(&tracked.pace) = Pace {
                due_at: Instant::now() + last_took * REST_FACTOR,
                last_took,
            };
            if matches!(outcome, Ok(false)) {
                lock(&accounts.suspects).insert(place);
            }
            drop(turn);
        });
    }

    /// Returns false if the folder should be measured again.
    async fn measure(&self, place: &Place, account: &Arc<Account>) -> Result<bool> {
        let root = self.root.clone();
        let own_place = place.clone();
        let own_account = account.clone();
        let is_sure = blocking(move || Ok(root.measure(&own_place, &own_account)?)).await?;

        if let Place::Home(user) = *place {
            self.forget_changed_contents(user, account.clone()).await?;
        }
        Ok(is_sure)
    }

    /// Jobs are charged again for a content that the home folder no longer has.
    async fn forget_changed_contents(&self, user: UserId, account: Arc<Account>) -> Result<()> {
        let mut files = self.store.home_contents(user).await?;
        if files.is_empty() {
            return Ok(());
        }

        let root = self.root.clone();
        let changed: Vec<JobFile> = blocking(move || {
            let outcome = root.work(&Place::Home(user), user, &account, |folder| {
                // Through links, one file could otherwise stand for any number of contents.
                let mut seen = HashSet::new();
                files.retain(|file| {
                    let inode = file
                        .modified_at
                        .and_then(|time| folder.inode_if_unchanged(&file.path, file.size, time));
                    !inode.is_some_and(|inode| seen.insert(inode))
                });
                Ok(files)
            });
            outcome.map_err(Error::internal)
        })
        .await?;

        if !changed.is_empty() {
            self.store.forget_home_contents(user, &changed).await?;
        }
        Ok(())
    }

    /// Writes a home folder's count to the database, if that has another.
    pub async fn save(&self, user: UserId, saved: Amount) -> Result<()> {
        if let Some(account) = self.in_use(&Place::Home(user))
            && account.used() != saved
        {
            self.store.note_home_use(user, account.used()).await?;
        }
        Ok(())
    }

    fn forget(&self, place: &Place) {
        lock(&self.tracked).remove(place);
        lock(&self.suspects).remove(place);
    }

    /// Call this before using a group's folder, which may still be that of an earlier group of the
    /// same name.
    pub async fn set_deleted_groups_aside(self: &Arc<Self>) -> Result<()> {
        if self.store.deleted_group_folders().await?.is_empty() {
            return Ok(());
        }
        let accounts = self.clone();
        crate::support::to_the_end(async move {
            let _exclusive = accounts.setting_aside.lock().await;
            for group in accounts.store.deleted_group_folders().await? {
                let root = accounts.root.clone();
                let name = group.clone();
                if let Some(path) = blocking(move || Ok(root.set_group_aside(&name)?)).await? {
                    tracing::info!(
                        "The folder of the deleted group {group} is now {}.",
                        path.display()
                    );
                }
                accounts.forget(&Place::Group(group.clone()));
                accounts.store.forget_deleted_group_folder(&group).await?;
            }
            Ok(())
        })
        .await
    }

    /// Clears away the folders of deleted users and groups. It does nothing if that is under way.
    pub async fn clear_away_deleted(self: Arc<Self>) -> Result<()> {
        let Ok(_exclusive) = self.removing.try_lock() else {
            return Ok(());
        };
        self.set_deleted_groups_aside().await?;
        for user in self.store.deleted_homes().await? {
            let root = self.root.clone();
            // An error has been logged, and the next sweep tries again.
            if blocking(move || Ok(root.remove_home(user)?)).await.is_ok() {
                self.forget(&Place::Home(user));
                self.store.forget_deleted_home(user).await?;
            }
        }
        Ok(())
    }
}
