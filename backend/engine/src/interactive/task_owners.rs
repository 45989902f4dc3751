//! Says for whom a task acts. A node is believed only about tasks that run on it just now.

use std::sync::Arc;

use skep_model::{NodeName, Phase, Role, TaskId, User, UserId, UserName};
use skep_store::Store;
use tokio_util::sync::CancellationToken;

use crate::workers::links::NodeLinks;
use crate::workers::shell_tasks::ShellTasks;
use crate::workers::task_files::is_running_on;
use crate::{Error, Result};

pub struct TaskOwners {
    pub(crate) store: Store,
    pub(crate) links: Arc<NodeLinks>,
    pub(crate) shells: Arc<ShellTasks>,
}

pub(super) struct Owner {
    pub id: UserId,
    pub name: UserName,
    /// The task sees its owner's folders.
    pub works_in_place: bool,
}

impl TaskOwners {
    /// Returns the user as whom the commands in a task act. That is never an admin, since an admin's
    /// job may well run somebody else's code.
    pub async fn actor_of(&self, node: &NodeName, task: TaskId) -> Result<User> {
        const REFUSAL: Error = Error::Unauthenticated(
            "This job or shell has ended, or its owner's account has been disabled.",
        );

        let owner = self.find(node, task).await?.ok_or(REFUSAL)?;
        let user = self.store.user(owner.id).await?.ok_or(REFUSAL)?;
        Ok(User {
            role: Role::User,
            confined_to: (!owner.works_in_place).then_some(task.job),
            ..user
        })
    }

    /// Returns the id of the task's owner, if the task is running on this node.
    pub async fn id_of(&self, node: &NodeName, task: TaskId) -> Result<Option<UserId>> {
        Ok(self.find(node, task).await?.map(|owner| owner.id))
    }

    /// Returns a token that is cancelled when the node's present connection closes.
    pub fn until_node_is_gone(&self, node: &NodeName) -> Result<CancellationToken> {
        self.links.until_closed(node)
    }

    /// Returns `None` unless the task is running on this node.
    pub(super) async fn find(&self, node: &NodeName, task: TaskId) -> Result<Option<Owner>> {
        if task.phase == Phase::Shell {
            let Some(shell) = self.shells.on_node(node, task) else {
                return Ok(None);
            };
            let user = self.store.user(shell.owner).await?;
            return Ok(user.map(|user| Owner {
                id: user.id,
                name: user.name,
                works_in_place: true,
            }));
        }

        let job = self.store.job(task.job).await?;
        // A job that checks a hand-in acts for nobody, or it could pass its hidden inputs on.
        let acts_for_owner =
            |job: &skep_model::Job| is_running_on(job, task, node) && job.plan.grading.is_none();
        let Some(job) = job.filter(acts_for_owner) else {
            return Ok(None);
        };
        let is_build = task.phase == Phase::Build;
        let works_in_place = job
            .plan
            .in_place
            .is_some_and(|in_place| !(is_build && in_place.builds_on_copy));
        Ok(Some(Owner {
            id: job.owner,
            name: job.owner_name,
            works_in_place,
        }))
    }
}
