//! Acts on the server's messages. Nothing here waits, so a slow task holds up no other.

use std::collections::HashMap;
use std::sync::Arc;

use skep_client::Client;
use skep_launch::Order;
use skep_model::{Digest, Phase, Task, TaskId};
use skep_protocol::worker::{ToServer, ToWorker};
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::task::{AbortHandle, JoinSet};

use crate::cache::build_records;
use crate::node::Node;
use crate::results::browse::answer_file_request;
use crate::staging::sandbox_pool::SandboxPool;
use crate::tasks::follow::follow;
use crate::tasks::recovery::{IfKept, recover_task};
use crate::tasks::streams;

const MAX_WAITING_ORDERS: usize = 4096;

/// The handles of the future that follows one task.
struct Follower {
    orders: mpsc::Sender<Order>,
    handle: AbortHandle,
}

impl Follower {
    /// Returns once the future has been dropped, and so can start nothing more.
    async fn abort(self) {
        self.handle.abort();
        self.orders.closed().await;
    }
}

/// The tasks that are being followed on one connection.
pub(super) struct Dispatcher<'a> {
    node: &'a Arc<Node>,
    client: &'a Client,
    outbox: mpsc::Sender<ToServer>,
    futures: JoinSet<()>,
    followers: HashMap<TaskId, Follower>,
    pool: SandboxPool,
}

impl<'a> Dispatcher<'a> {
    pub fn new(node: &'a Arc<Node>, client: &'a Client, outbox: mpsc::Sender<ToServer>) -> Self {
        Self {
            node,
            client,
            outbox,
            futures: JoinSet::new(),
            followers: HashMap::new(),
            pool: SandboxPool::default(),
        }
    }

    /// Stops following all tasks. Their supervisors carry on.
    pub async fn shut_down(&mut self) {
        self.futures.shutdown().await;
    }

    pub fn handle(&mut self, message: ToWorker) -> anyhow::Result<()> {
        match message {
            // These two are about the connection, and not about a task.
            ToWorker::Heartbeat | ToWorker::Replaced => {}
            ToWorker::Start { task, spool_offset } => self.start(*task, spool_offset),
            ToWorker::Forget { task } => self.forget(task),
            ToWorker::Abandon { task } => self.abandon(task),
            ToWorker::Show {
                request,
                task,
                what,
            } => {
                let folder = self.node.folder(task);
                let client = self.client.clone();
                tokio::spawn(answer_file_request(client, folder, request, what));
            }
            ToWorker::OpenStream { request, task } => self.open_stream(request, task),
            ToWorker::CheckBuild { request, record } => self.check_build(request, record),
            ToWorker::Keep { task } => self.keep_folder(task),
            ToWorker::Collect { task } => self.collect_again(task),
            ToWorker::Sweep { task, round } => self.send_order(task, Order::Sweep(round))?,
            ToWorker::EndLaunch {
                task,
                launch,
                reason,
            } => {
                self.send_order(task, Order::EndLaunch { launch, reason })?;
            }
            ToWorker::Stop { task } => self.send_order(task, Order::Stop)?,
            ToWorker::Signal {
                task,
                signal,
                target,
            } => self.send_order(task, Order::Signal(signal, target))?,
            ToWorker::Extend { task, time_limit_s } => {
                self.send_order(task, Order::Extend(time_limit_s))?;
            }
            ToWorker::Kill { task } => self.send_order(task, Order::Kill)?,
            ToWorker::RemoteStart { task, start } => {
                self.send_order(task, Order::RemoteStart(start))?;
            }
            ToWorker::RemoteExit { task, exit } => {
                self.send_order(task, Order::RemoteExit(exit))?;
            }
        }

        // The set keeps each finished future until it is joined.
        while self.futures.try_join_next().is_some() {}
        Ok(())
    }

    fn start(&mut self, task: Task, spool_offset: u64) {
        let id = task.id;
        if self.followers.contains_key(&id) {
            return;
        }

        let (orders, received) = mpsc::channel(MAX_WAITING_ORDERS);
        let node = self.node.clone();
        let client = self.client.clone();
        let outbox = self.outbox.clone();
        let pool = self.pool.clone();
        let handle = self.futures.spawn(async move {
            follow(&node, &client, &pool, task, spool_offset, received, outbox).await;
        });
        self.followers.insert(id, Follower { orders, handle });
    }

    /// A failure ends the connection, and the server repeats its orders on the next one.
    fn send_order(&self, task: TaskId, order: Order) -> anyhow::Result<()> {
        if let Some(follower) = self.followers.get(&task)
            && let Err(TrySendError::Full(_)) = follower.orders.try_send(order)
        {
            anyhow::bail!("A task is not taking its orders.");
        }
        Ok(())
    }

    fn open_stream(&mut self, request: u64, task: TaskId) {
        let follower = self
            .followers
            .get(&task)
            .map(|follower| follower.handle.clone());
        self.futures.spawn(streams::answer(
            self.client.clone(),
            request,
            self.node.folder(task),
            follower,
            self.outbox.clone(),
        ));
    }

    fn check_build(&self, request: u64, record: Digest) {
        let cache = self.node.cache.clone();
        let outbox = self.outbox.clone();
        tokio::spawn(async move {
            let is_current = build_records::is_current(cache, record).await;
            let answer = ToServer::BuildChecked {
                request,
                is_current,
            };
            let _ = outbox.send(answer).await;
        });
    }

    fn keep_folder(&self, task: TaskId) {
        if let Err(error) = self.node.folder(task).keep() {
            tracing::warn!("Cannot keep the folder of task {task}: {error}");
        }
    }

    fn collect_again(&self, task: TaskId) {
        let node = self.node.clone();
        let client = self.client.clone();
        tokio::spawn(async move { recover_task(&node, &client, task, IfKept::CollectAgain).await });
    }

    fn forget(&mut self, task: TaskId) {
        let follower = self.followers.remove(&task);
        // If the task's sandbox goes to the pool, nothing of the task is left to remove.
        if !self.node.folder(task).is_kept() && self.pool.release(self.node, task) {
            return;
        }
        self.remove_in_background(task, follower, None);
    }

    fn abandon(&mut self, task: TaskId) {
        let follower = self.followers.remove(&task);
        self.remove_in_background(task, follower, Some(self.outbox.clone()));
    }

    /// Kills the task, says so through `confirm_to`, and deletes whatever the server does not want.
    fn remove_in_background(
        &self,
        task: TaskId,
        follower: Option<Follower>,
        confirm_to: Option<mpsc::Sender<ToServer>>,
    ) {
        let has_reported_end = follower
            .as_ref()
            .is_some_and(|follower| follower.handle.is_finished());
        let client = self.client.clone();
        let node = self.node.clone();

        tokio::spawn(async move {
            if let Some(follower) = follower {
                follower.abort().await;
            }
            node.kill(task).await;
            if let Some(server) = confirm_to {
                let _ = server.send(ToServer::Gone { task }).await;
            }

            if task.phase == Phase::Run && (!has_reported_end || node.folder(task).is_kept()) {
                recover_task(&node, &client, task, IfKept::Leave).await;
            } else {
                node.discard(task).await;
            }
        });
    }
}
