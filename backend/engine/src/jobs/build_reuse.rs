//! Finds an earlier build that a new job can use in place of its own.
//!
//! The build must have had the same files and command. The node that made it must also confirm that nothing
//! else that it read has changed. In any doubt, the job is built again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use skep_model::records::ReusableBuild;
use skep_model::{FileOrigin, JobFile, Plan, Toolchain, User};
use skep_protocol::worker::ToWorker;
use skep_queue::{BuildKey, EarlierBuild};
use skep_store::{Lease, Store};

use crate::content::Contents;
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::workers::links::NodeLinks;
use crate::{Error, Result};

/// A submission waits no longer than this for the node's answer.
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct BuildReuse {
    pub store: Store,
    pub settings: Arc<Settings>,
    pub feed: Arc<QueueFeed>,
    pub contents: Arc<Contents>,
    pub links: Arc<NodeLinks>,
}

impl BuildReuse {
    /// The files of the build that is found are held by `lease`.
    pub async fn find(
        &self,
        actor: &User,
        plan: &Plan,
        inputs: &[JobFile],
        lease: &Lease,
    ) -> Result<Option<EarlierBuild>> {
        let snapshot = self.feed.snapshot();
        // What Slurm's nodes have is not known until it starts the job.
        let builds_in_place = plan
            .in_place
            .as_ref()
            .is_some_and(|in_place| !in_place.builds_on_copy);
        let is_too_early = plan.awaited_environment().is_some();
        if plan.build.is_none()
            || builds_in_place
            || is_too_early
            || snapshot.view.is_slurms(&plan.needs.queue)
        {
            return Ok(None);
        }
        let nodes = self.feed.nodes();
        let machines = nodes
            .iter()
            .filter(|node| !node.revoked)
            .filter_map(|node| node.machine.as_deref());
        let mut toolchains: BTreeSet<&Toolchain> =
            machines.map(|machine| &machine.toolchain).collect();
        toolchains.retain(|toolchain| {
            plan.needs
                .arch
                .as_ref()
                .is_none_or(|arch| *arch == toolchain.arch)
        });

        for toolchain in toolchains {
            let key = BuildKey {
                owner: actor.id,
                owner_name: &actor.name,
                inputs,
                plan,
                toolchain,
                mounts: &self.settings.mounts,
                setup: &snapshot.setup,
            };
            let Some((job, build)) = self.store.job_with_build(&key.hash()).await? else {
                continue;
            };
            if !self.is_current(&build).await {
                continue;
            }
            let built = self.store.job_files_from(job, FileOrigin::Build).await?;
            match self.contents.hold_verified(lease, built).await {
                Ok(files) if !files.is_empty() => {
                    return Ok(Some(EarlierBuild { job, build, files }));
                }
                // That job has been deleted just now, or a new build will repair its files.
                Ok(_) | Err(Error::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    async fn is_current(&self, build: &ReusableBuild) -> bool {
        let message = |request| ToWorker::CheckBuild {
            request,
            record: build.record.clone(),
        };
        let answer = self.links.ask(
            &build.node,
            &self.links.build_checks,
            CHECK_TIMEOUT,
            message,
        );
        answer.await.unwrap_or(false)
    }
}
