//! Opens, lists and closes users' shells.

use std::sync::Arc;
use std::time::Duration;

use skep_intake::environment::NO_ENVIRONMENT;
use skep_model::words::count;
use skep_model::{
    Action, EnvironmentNeeds, GivenEnvironment, Interaction, JobId, NodeName, NodeState, User,
};
use skep_protocol::rest::{self, List, NewShell};
use skep_queue::NodeStatus;
use skep_store::{ShellRecord, Store};
use tokio::sync::{Mutex, watch};

use crate::access::{Resource, authorize};
use crate::environments::Environments;
use crate::homes::Homes;
use crate::jobs::control::JobControl;
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::support::text::non_blank;
use crate::support::{lock, to_the_end};
use crate::workers::shell_tasks::ShellTasks;
use crate::{Error, Result};

/// If any node has this label, shells open only on those that have it.
const LOGIN_LABEL: &str = "login";
const REVIEW_INTERVAL: Duration = Duration::from_secs(10);

pub struct Shells {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) homes: Arc<Homes>,
    pub(crate) environments: Arc<Environments>,
    pub(crate) tasks: Arc<ShellTasks>,
    pub(crate) control: Arc<JobControl>,
    pub(crate) tied_jobs: std::sync::Mutex<Vec<TiedJob>>,
    /// This is held from counting the shells until the new one is among them.
    pub(crate) opening: Mutex<()>,
}

/// A job that takes its input from a command in a shell. It is cancelled when that shell ends, as on
/// Slurm, since it would otherwise keep its cores for nobody.
pub(crate) struct TiedJob {
    shell: i64,
    owner: User,
    job: JobId,
}

fn view(shell: ShellRecord) -> rest::Shell {
    rest::Shell {
        id: shell.id,
        node: shell.node,
        folder: shell.folder,
        environment: shell
            .environment
            .and_then(|given| given.name)
            .map(|name| name.to_string()),
        opened_at: shell.opened_at,
    }
}

impl Shells {
    pub async fn open(self: &Arc<Self>, actor: &User, request: NewShell) -> Result<rest::Shell> {
        let typed = request.folder.as_deref().unwrap_or_default();
        let folder = self.homes.resolve_folder(actor, typed).await?;

        let environment = match non_blank(&request.environment) {
            Some(name) if !name.eq_ignore_ascii_case(NO_ENVIRONMENT) => {
                Some(self.ready_environment(actor, name).await?)
            }
            _ => None,
        };

        let shells = self.clone();
        let owner = actor.clone();
        to_the_end(async move {
            let _opening = shells.opening.lock().await;
            let open = shells.tasks.all();
            shells.check_limit(open.iter().filter(|shell| shell.owner == owner.id).count())?;
            let built = environment.as_ref().and_then(|given| given.built.as_ref());
            let node = shells.choose_node(&open, built.map(|built| &built.needs))?;
            shells
                .tasks
                .start(&owner, node, folder, environment)
                .await
                .map(view)
        })
        .await
    }

    /// A shell waits for nothing, so its environment must be built already.
    async fn ready_environment(&self, actor: &User, name: &str) -> Result<GivenEnvironment> {
        let record = self.environments.find_usable(actor, name).await?;
        match record.build_job {
            Some(job) if record.is_building() => Err(Error::WrongState(format!(
                "Job {job} is still building \"{name}\". Open the shell once that job has ended."
            ))),
            _ => Ok(record.given()),
        }
    }

    /// Lists the actor's own shells, the oldest first.
    pub async fn list(&self, actor: &User) -> Result<List<rest::Shell>> {
        let own = self
            .tasks
            .all()
            .into_iter()
            .filter(|shell| shell.owner == actor.id);
        Ok(own.map(view).collect::<Vec<_>>().into())
    }

    /// Ends a shell, with all that runs in it.
    pub async fn close(&self, actor: &User, id: i64) -> Result<()> {
        self.tasks.end(&self.find(actor, id)?).await?;
        self.cancel_abandoned_jobs().await;
        Ok(())
    }

    /// Takes note of a job that was submitted in a shell.
    pub fn on_submitted(&self, actor: &User, shell: i64, job: &rest::Job) {
        if matches!(
            job.interaction,
            Interaction::TypedInput | Interaction::Terminal
        ) {
            lock(&self.tied_jobs).push(TiedJob {
                shell,
                owner: actor.clone(),
                job: job.id,
            });
        }
    }

    async fn cancel_abandoned_jobs(&self) {
        let abandoned: Vec<TiedJob> = lock(&self.tied_jobs)
            .extract_if(.., |tied| self.tasks.get(tied.shell).is_none())
            .collect();
        for tied in abandoned {
            // Most of these jobs have ended long ago, and so cannot be cancelled.
            let _ = self.control.cancel(&tied.owner, tied.job).await;
        }
    }

    pub(crate) fn find(&self, actor: &User, id: i64) -> Result<ShellRecord> {
        let shell = self
            .tasks
            .get(id)
            .ok_or_else(|| self.tasks.not_found(actor, id))?;
        authorize(
            actor,
            Action::Enter,
            Resource::Shell {
                id,
                owner: shell.owner,
            },
        )?;
        Ok(shell)
    }

    fn check_limit(&self, open: usize) -> Result<()> {
        match self.settings.shells_per_user {
            0 => Err(Error::Forbidden(
                "This cluster offers no shells. An interactive allocation has a terminal too.",
            )),
            limit if open >= limit as usize => Err(Error::WrongState(format!(
                "You have {} open, which is the most. Close one on the Terminal page, or with \
                 \"skep shells\".",
                count(limit, "shell")
            ))),
            _ => Ok(()),
        }
    }

    /// Returns the suitable node that has the fewest shells.
    fn choose_node(
        &self,
        open: &[ShellRecord],
        needs: Option<&EnvironmentNeeds>,
    ) -> Result<NodeName> {
        let statuses = self.feed.nodes();
        let is_for_logins = |node: &NodeStatus| {
            node.labels
                .iter()
                .any(|label| label.as_str() == LOGIN_LABEL)
        };
        let has_login_nodes = statuses.iter().any(is_for_logins);
        let is_suitable = |node: &&NodeStatus| {
            let is_able = node
                .machine
                .as_ref()
                .is_some_and(|machine| machine.reaches_homes && machine.has_terminals);
            node.state == NodeState::Up && is_able && (is_for_logins(node) || !has_login_nodes)
        };

        let shell_count =
            |node: &&NodeStatus| open.iter().filter(|shell| shell.node == node.name).count();
        let suits_environment = |node: &&NodeStatus| {
            needs
                .zip(node.machine.as_ref())
                .is_none_or(|(needs, machine)| {
                    needs.are_met_by(&machine.toolchain.arch, machine.environments.as_ref())
                })
        };
        let able: Vec<&NodeStatus> = statuses.iter().filter(is_suitable).collect();
        match able
            .iter()
            .copied()
            .filter(suits_environment)
            .min_by_key(shell_count)
        {
            Some(node) => Ok(node.name.clone()),
            None if !able.is_empty() => Err(Error::WrongState(
                "No node that runs shells suits this environment. Make the environment again, \
                 or use it in an interactive allocation."
                    .into(),
            )),
            None if has_login_nodes => Err(Error::WrongState(format!(
                "No node with the label \"{LOGIN_LABEL}\" is up and can reach home folders. Tell the cluster's admin."
            ))),
            None => Err(Error::WrongState(
                "No node that is up can run a shell. It needs FUSE, or the home folders on a file \
                 system of its own. Tell the cluster's admin."
                    .into(),
            )),
        }
    }

    /// Ends the shells of users who may no longer log in or have left a group, and gives up those of
    /// lost nodes.
    pub(crate) async fn keep_reviewing(self: Arc<Self>, mut access_changes: watch::Receiver<()>) {
        loop {
            let _ = tokio::time::timeout(REVIEW_INTERVAL, access_changes.changed()).await;
            for shell in self.tasks.all() {
                // An error has been logged, and the next review tries again.
                if let Ok(false) = self.may_stay(&shell).await {
                    let _ = self.tasks.end(&shell).await;
                }
            }
            self.cancel_abandoned_jobs().await;
        }
    }

    async fn may_stay(&self, shell: &ShellRecord) -> Result<bool> {
        let statuses = self.feed.nodes();
        let has_node = statuses
            .iter()
            .any(|node| node.name == shell.node && node.state != NodeState::Down);
        let Some(owner) = self.store.user(shell.owner).await? else {
            return Ok(false);
        };
        // A group's folder that a node has bound into a shell cannot be taken out of it again.
        let groups = self.feed.setup().groups_of(&owner.name);
        Ok(has_node && shell.groups.iter().all(|group| groups.contains(group)))
    }
}
