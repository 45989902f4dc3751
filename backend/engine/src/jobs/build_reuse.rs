//! Finds an earlier build that a new job can use in place of its own.
//!
//! The build must have had the same files and command, and the node that made it must confirm that
//! nothing else that it read has changed. In any doubt the job is built again.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use skep_model::records::{ReusableBuild};
use skep_model::{FileOrigin, JobFile, NodeName, Plan, Toolchain, User};
use skep_protocol::worker::ToWorker;
use skep_store::{Lease};
use tokio::sync::oneshot;

use crate::queue::{BuildKey, EarlierBuild};
use crate::{Engine, Error, Result};

/// A submission waits no longer than this for the node's answer.
const PATIENCE: Duration = Duration::from_secs(3);

type Waiting = HashMap<(NodeName, u64), oneshot::Sender<bool>>;

/// The checks that nodes have yet to answer.
#[derive(Default)]
pub(crate) struct BuildChecks(Mutex<Waiting>);

impl BuildChecks {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().expect("no holder of this lock panics")
    }

    fn expect_answer(&self, node: NodeName, request: u64) -> oneshot::Receiver<bool> {
        let (reply, answer) = oneshot::channel();
        let mut waiting = self.waiting();
        waiting.retain(|_, asker| !asker.is_closed());
        waiting.insert((node, request), reply);
        answer
    }

    pub fn take_answer(&self, node: NodeName, request: u64, is_current: bool) {
        if let Some(asker) = self.waiting().remove(&(node, request)) {
            // The submission may have stopped waiting.
            let _ = asker.send(is_current);
        }
    }
}

impl Engine {
    pub(crate) async fn earlier_build(
        &self,
        actor: &User,
        plan: &Plan,
        inputs: &[JobFile],
        lease: &Lease,
    ) -> Result<Option<EarlierBuild>> {
        let outlook = self.feeds.outlook();
        // What Slurm's nodes have is not known until it starts the job.
        if plan.build.is_none() || outlook.site.is_slurms(&plan.needs.queue) {
            return Ok(None);
        }

        let nodes = self.feeds.nodes();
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
                owner: (actor.id, &actor.name),
                inputs,
                plan,
                toolchain,
                mounts: &self.settings.mounts,
                setup: &outlook.setup,
            };
            let Some((job, build)) = self.store.job_with_build(&key.hash()).await? else {
                continue;
            };
            if !self.is_current(&build).await? {
                continue;
            }

            let built = self.files_from(job, FileOrigin::Build).await?;
            match self.verified_contents(lease, built).await {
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

    async fn is_current(&self, build: &ReusableBuild) -> Result<bool> {
        let request = getrandom::u64().map_err(Error::internal)?;
        let answer = self
            .feeds
            .build_checks
            .expect_answer(build.node.clone(), request);
        let question = ToWorker::CheckBuild {
            request,
            record: build.record.clone(),
        };
        if self.feeds.tell_node(&build.node, question).is_err() {
            return Ok(false);
        }
        Ok(matches!(
            tokio::time::timeout(PATIENCE, answer).await,
            Ok(Ok(true))
        ))
    }
}
