//! Makes the parts for shells, terminals and the services that tasks reach.

use std::path::Path;
use std::sync::Arc;

use super::{AccountParts, Core, JobParts, WorkerParts};
use crate::homes::Homes;
use crate::interactive::gateway::NotebookGateway;
use crate::interactive::gateway::ports::NotebookPorts;
use crate::interactive::home_mounts::HomeMounts;
use crate::interactive::shells::Shells;
use crate::interactive::task_owners::TaskOwners;
use crate::interactive::terminals::Terminals;

/// What a running task asks of the server, through its worker.
pub struct TaskServiceParts {
    pub owners: Arc<TaskOwners>,
    pub mounts: Arc<HomeMounts>,
}

impl Core {
    pub(super) fn shells(
        &self,
        accounts: &AccountParts,
        workers: &WorkerParts,
        jobs: &JobParts,
        homes: &Arc<Homes>,
    ) -> Arc<Shells> {
        let shells = Arc::new(Shells {
            store: self.store.clone(),
            settings: self.settings.clone(),
            feed: self.feed.clone(),
            homes: homes.clone(),
            environments: jobs.submission.environments.clone(),
            tasks: workers.sessions.shells.clone(),
            control: jobs.control.clone(),
            tied_jobs: Default::default(),
            opening: Default::default(),
        });
        tokio::spawn(
            shells
                .clone()
                .keep_reviewing(accounts.logins.watch_access()),
        );
        shells
    }

    pub(super) fn terminals(
        &self,
        workers: &WorkerParts,
        jobs: &JobParts,
        shells: &Arc<Shells>,
    ) -> Terminals {
        Terminals {
            feed: self.feed.clone(),
            links: workers.links.clone(),
            jobs: jobs.lookup.clone(),
            shells: shells.clone(),
        }
    }

    pub(super) async fn notebook_gateway(
        &self,
        accounts: &AccountParts,
        workers: &WorkerParts,
        jobs: &JobParts,
        shells: &Arc<Shells>,
    ) -> skep_store::Result<Arc<NotebookGateway>> {
        let ports = NotebookPorts::load(
            self.store.clone(),
            self.settings.clone(),
            jobs.lookup.clone(),
        )
        .await?;
        Ok(Arc::new(NotebookGateway {
            store: self.store.clone(),
            settings: self.settings.clone(),
            jobs: jobs.lookup.clone(),
            terminals: self.terminals(workers, jobs, shells),
            access_changes: accounts.logins.watch_access(),
            tickets: Default::default(),
            ports,
        }))
    }

    pub(super) fn task_services(
        &self,
        data: &Path,
        workers: &WorkerParts,
        homes: &Arc<Homes>,
    ) -> TaskServiceParts {
        let owners = Arc::new(TaskOwners {
            store: self.store.clone(),
            links: workers.links.clone(),
            shells: workers.sessions.shells.clone(),
        });
        let mounts = Arc::new(HomeMounts {
            feed: self.feed.clone(),
            running: self.running.clone(),
            homes: homes.clone(),
            owners: owners.clone(),
            journals: data.join("mounts"),
            mounts: Default::default(),
        });
        tokio::spawn(mounts.clone().remove_old_journals());
        TaskServiceParts { owners, mounts }
    }
}
