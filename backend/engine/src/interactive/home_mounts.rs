//! Serves a user's folders to their tasks that work in place, for as long as those run.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use skep_files::{HomeExport, HomeServer, RelaySocket};
use skep_model::home::{FolderQuota, stored_group, stored_home};
use skep_model::{Name, NodeName, TaskId};
use skep_protocol::worker::HomesLocation;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::homes::Homes;
use crate::homes::in_place::KeptFolder;
use crate::interactive::stream::NodeStream;
use crate::interactive::task_owners::{Owner, TaskOwners};
use crate::queue::feed::QueueFeed;
use crate::running::RunningJobs;
use crate::support::{blocking, lock, to_the_end};
use crate::{Error, Result};

/// This file lies among the journals, and is touched while any task has its folders bound. Such a
/// task waits for no lease, and may have outlived the last server.
const BOUND_MARK: &str = "bound";
const BOUND_MARK_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct MountKey {
    task: TaskId,
    node: NodeName,
}

/// The file server of one task on one node.
pub(crate) struct Mount {
    server: HomeServer,
    ended: CancellationToken,
}

pub struct HomeMounts {
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) running: Arc<RunningJobs>,
    pub(crate) homes: Arc<Homes>,
    pub(crate) owners: Arc<TaskOwners>,
    /// Each mount has a folder here, for what its file server must know after a restart.
    pub(crate) journals: PathBuf,
    pub(crate) mounts: Mutex<HashMap<MountKey, Arc<OnceCell<Arc<Mount>>>>>,
}

impl MountKey {
    fn journal_name(&self) -> String {
        format!("{}@{}", self.task, self.node)
    }

    fn from_journal_name(name: &str) -> Option<Self> {
        let (task, node) = name.split_once('@')?;
        Some(Self {
            task: task.parse().ok()?,
            node: node.parse().ok()?,
        })
    }
}

impl HomeMounts {
    pub fn location(&self) -> HomesLocation {
        self.homes.location()
    }

    /// Makes the folders that a node is about to bind, and returns the quotas that it must keep to.
    pub async fn prepare_for_binding(
        &self,
        node: &NodeName,
        task: TaskId,
    ) -> Result<Vec<FolderQuota>> {
        let owner = self.owner_in_place(node, task).await?;
        let folders = self.folders(&owner, &self.groups_of(&owner)).await?;
        if self.location().is_site_storage {
            return Ok(Vec::new());
        }
        self.mark_as_bound().await?;
        for (_, folder) in &folders {
            let leases = folder.leases.clone();
            blocking(move || {
                leases.stop();
                Ok(())
            })
            .await?;
        }

        let quota_of = |(stored, folder): (PathBuf, KeptFolder)| {
            let used = folder.quota.used();
            let limit = folder.quota.limit();
            FolderQuota {
                stored,
                used_bytes: used.bytes,
                used_files: used.files,
                limit_bytes: limit.bytes,
                limit_files: limit.files,
            }
        };
        Ok(folders.into_iter().map(quota_of).collect())
    }

    /// A task that has its folders bound has written to them, and the server has not seen what.
    pub async fn note_writes(&self, node: &NodeName, task: TaskId) -> Result<()> {
        let owner = self.owner_in_place(node, task).await?;
        self.homes
            .note_outside_writes(owner.id, &self.groups_of(&owner));
        self.mark_as_bound().await
    }

    async fn mark_as_bound(&self) -> Result<()> {
        tokio::fs::create_dir_all(&self.journals).await?;
        tokio::fs::File::create(self.journals.join(BOUND_MARK)).await?;
        Ok(())
    }

    /// Returns whether the server sees every change to the homes, so that nodes may cache them.
    async fn sees_all_changes(&self) -> bool {
        let mark = tokio::fs::metadata(self.journals.join(BOUND_MARK)).await;
        let is_marked = mark
            .and_then(|mark| mark.modified())
            .is_ok_and(|time| time.elapsed().unwrap_or_default() < BOUND_MARK_LIFETIME);
        !is_marked && !self.location().is_site_storage
    }

    /// Returns a connection to the file server of this task, which it starts if need be.
    pub async fn connect(
        self: &Arc<Self>,
        node: NodeName,
        task: TaskId,
    ) -> Result<NodeStream<RelaySocket>> {
        let owner = self.owner_in_place(&node, task).await?;
        let closed = self.owners.until_node_is_gone(&node)?;
        let mount = to_the_end(self.clone().find_or_start(MountKey { task, node }, owner)).await?;

        let (ours, theirs) = UnixStream::pair()?;
        let ended = mount.ended.clone();
        let thread_done = closed.clone().drop_guard();
        std::thread::Builder::new()
            .name("skep-homes".into())
            .spawn(move || {
                let _done = thread_done;
                mount.server.serve(theirs);
            })?;

        // The connection closes with the task or with the node's own connection, whichever is first.
        let either = closed.clone();
        tokio::spawn(async move {
            either.run_until_cancelled(ended.cancelled()).await;
            either.cancel();
        });
        Ok(NodeStream {
            stream: RelaySocket::new(ours)?,
            closed,
        })
    }

    async fn find_or_start(self: Arc<Self>, key: MountKey, owner: Owner) -> Result<Arc<Mount>> {
        let cell = lock(&self.mounts).entry(key.clone()).or_default().clone();
        let mount = cell
            .get_or_try_init(|| self.start(key.clone(), owner))
            .await?;
        Ok(mount.clone())
    }

    async fn start(self: &Arc<Self>, key: MountKey, owner: Owner) -> Result<Arc<Mount>> {
        let groups = self.groups_of(&owner);
        let may_cache = self.sees_all_changes().await;
        let mut exports = HashMap::new();
        for (stored, folder) in self.folders(&owner, &groups).await? {
            let export = HomeExport {
                folder: folder.path,
                quota: folder.quota,
                is_group: folder.is_group,
                leases: may_cache.then_some(folder.leases),
            };
            exports.insert(stored.to_string_lossy().into_owned(), export);
        }

        let host_uid = self
            .location()
            .uses_users_ids
            .then(|| skep_sandbox::host_uid_of(owner.id.0 as u32));
        let journal = self.journals.join(key.journal_name());
        let server = blocking(move || Ok(HomeServer::new(exports, host_uid, journal)?)).await?;

        let mount = Arc::new(Mount {
            server,
            ended: CancellationToken::new(),
        });
        tokio::spawn(self.clone().attend(key, owner, groups, mount.clone()));
        Ok(mount)
    }

    /// Looks after a mount until its task has ended, and then takes it down.
    async fn attend(
        self: Arc<Self>,
        key: MountKey,
        owner: Owner,
        mut groups: Vec<Name>,
        mount: Arc<Mount>,
    ) {
        while self
            .wait_for_change(&key, &owner, &mut groups, &mount)
            .await
        {}

        lock(&self.mounts).remove(&key);
        mount.ended.cancel();
        let _ = tokio::fs::remove_dir_all(self.journals.join(key.journal_name())).await;
    }

    /// Returns true when the task may have ended, or at once false if it has.
    async fn wait_for_change(
        &self,
        key: &MountKey,
        owner: &Owner,
        groups: &mut Vec<Name>,
        mount: &Mount,
    ) -> bool {
        // A shell's number may be that of some job, whose changes then only cause a needless look.
        let mut changes = self.running.watchers.watch(key.task.job);
        let seen = *changes.borrow_and_update();
        if let Ok(None) = self.owners.find(&key.node, key.task).await {
            return false;
        }

        loop {
            let job_change = changes.wait_for(|&count| count != seen);
            let has_changed = tokio::time::timeout(REVIEW_INTERVAL, job_change)
                .await
                .is_ok();
            let is_closed_shell = key
                .task
                .shell()
                .is_some_and(|id| self.owners.shells.get(id).is_none());
            if has_changed || is_closed_shell {
                return true;
            }

            mount.server.close_idle_descriptors();
            let present = self.groups_of(owner);
            for left in groups.extract_if(.., |group| !present.contains(group)) {
                mount.server.revoke(&stored_group(&left).to_string_lossy());
            }
        }
    }

    /// Deletes the journals of tasks that ended while no server was running.
    pub(crate) async fn remove_old_journals(self: Arc<Self>) {
        let Ok(mut entries) = tokio::fs::read_dir(&self.journals).await else {
            return;
        };
        while let Ok(Some(entry)) = entries.next_entry().await {
            if let Some(key) = entry
                .file_name()
                .to_str()
                .and_then(MountKey::from_journal_name)
                && let Ok(None) = self.owners.find(&key.node, key.task).await
            {
                let _ = tokio::fs::remove_dir_all(entry.path()).await;
            }
        }
    }

    async fn owner_in_place(&self, node: &NodeName, task: TaskId) -> Result<Owner> {
        let owner = self
            .owners
            .find(node, task)
            .await?
            .filter(|owner| owner.works_in_place);
        owner.ok_or_else(|| Error::NotFound(format!("task {task} that works in place on {node}")))
    }

    fn groups_of(&self, owner: &Owner) -> Vec<Name> {
        self.feed.setup().groups_of(&owner.name)
    }

    /// Returns the folders, each with its path within the folder of homes.
    async fn folders(&self, owner: &Owner, groups: &[Name]) -> Result<Vec<(PathBuf, KeptFolder)>> {
        let paths = std::iter::once(stored_home(owner.id)).chain(groups.iter().map(stored_group));
        Ok(paths
            .zip(self.homes.prepare(owner.id, groups).await?)
            .collect())
    }
}
