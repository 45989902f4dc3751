//! One connection to the server, from the hello to its loss.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use skep_client::{Client, Receiver, Sender};
use skep_launch::Order;
use skep_model::{Machine, Phase, Resources, TaskId, Tunnel};
use skep_protocol::worker::{HEARTBEAT_S, SILENCE_S, ToServer, ToWorker};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{interval, timeout};

use crate::cache::build_records;
use crate::health::sampler::Sampler;
use crate::node::Node;
use crate::node::machine;
use crate::results::browse::show;
use crate::staging::sandbox_pool::SandboxPool;
use crate::tasks::follow::follow;
use crate::tasks::recovery::{IfKept, recover_task, review_kept_folders};
use crate::{Backoff, doctor};

const SILENCE: Duration = Duration::from_secs(SILENCE_S);
const RETEST: Duration = Duration::from_secs(30);
const TIDY_EVERY: Duration = Duration::from_secs(3600);

pub(crate) enum Disconnect {
    Revoked,
    Replaced,
    Lost(anyhow::Error),
}

pub(crate) async fn serve(
    node: &Arc<Node>,
    client: &Client,
    address: Option<IpAddr>,
    pause: &mut Backoff,
) -> Disconnect {
    let (sender, receiver) = match timeout(SILENCE, client.connect_worker()).await {
        Ok(Ok(halves)) => halves,
        Ok(Err(error)) if error.is_unauthenticated() => return Disconnect::Revoked,
        Ok(Err(error)) => return Disconnect::Lost(error.into()),
        Err(_) => return Disconnect::Lost(anyhow!("The server does not answer.")),
    };
    let (outbox, outgoing) = mpsc::channel(32);
    let mut tasks = Tasks {
        node,
        client,
        outbox,
        followers: JoinSet::new(),
        followed: HashMap::new(),
        pool: SandboxPool::default(),
    };
    let conversation = async {
        let mut sampler = Sampler::new(node.clone());
        let mut faults = node.fault.subscribe();
        let mut broken_mpis = node.broken_mpis.subscribe();
        let mut machine = Box::new(describe(node, client, address).await?);
        let is_faulty = machine.fault.is_some();
        machine.fault = machine.fault.or(faults.borrow_and_update().clone());
        let kept = node
            .assignments()
            .map(|assignment| assignment.task.id)
            .collect();
        tasks
            .outbox
            .send(ToServer::Hello {
                machine,
                tasks: kept,
                sample: sampler.sample().into(),
            })
            .await?;
        let outbox = tasks.outbox.clone();
        tokio::select! {
            result = speak(sender, outgoing) => result,
            never = keep_tidying(node, client) => match never {},
            result = tasks.listen(receiver, pause) => result,
            result = keep_sampling(sampler, &outbox) => result,
            result = report_checks(faults, &outbox), if !is_faulty => result,
            _ = broken_mpis.changed() => Err(anyhow!("The MPIs that work on this node have changed.")),
            () = recovery(node), if is_faulty => Err(anyhow!("This node can run jobs now.")),
        }
    };
    let disconnect = conversation.await.unwrap_or_else(Disconnect::Lost);
    tasks.followers.shutdown().await;
    disconnect
}

/// A new connection is how the server learns of it.
async fn recovery(node: &Node) {
    tokio::time::sleep(RETEST).await;
    while doctor::examine(node).await.fault().is_some() {
        tokio::time::sleep(RETEST).await;
    }
}

async fn describe(
    node: &Node,
    client: &Client,
    address: Option<IpAddr>,
) -> anyhow::Result<Machine> {
    let examination = doctor::examine(node).await;
    let fault = examination.fault();
    if let Some(fault) = &fault {
        tracing::error!("This node cannot run jobs. {fault}");
    }
    let address = match address {
        None => machine::address_towards(client.server()).await,
        given => given,
    };
    let addresses = if address.is_none_or(|address| address.is_loopback()) {
        machine::addresses()
    } else {
        Vec::new()
    };
    Ok(Machine {
        resources: Resources {
            cores: node.cores,
            memory_mb: node.memory_mb,
        },
        boot_id: procfs::sys::kernel::random::boot_id()?.trim().to_owned(),
        cpus: node.cpus.clone(),
        address,
        tunnel: node.tunnel_port.map(|port| Tunnel { port, addresses }),
        lacks_private_network: node.relaying.is_err(),
        sharing: node.sharing(),
        slot: node.slot,
        processor: machine::processor(),
        system: machine::system(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        fault,
        unenforced: doctor::unenforced(node),
        toolchain: examination.toolchain,
    })
}

async fn keep_sampling(
    mut sampler: Sampler,
    outbox: &mpsc::Sender<ToServer>,
) -> anyhow::Result<Disconnect> {
    loop {
        tokio::time::sleep(Duration::from_secs(HEARTBEAT_S)).await;
        let sample;
        (sample, sampler) =
            tokio::task::spawn_blocking(move || (sampler.sample(), sampler)).await?;
        outbox.send(ToServer::Sample(sample)).await?;
    }
}

async fn report_checks(
    mut faults: watch::Receiver<Option<String>>,
    outbox: &mpsc::Sender<ToServer>,
) -> anyhow::Result<Disconnect> {
    loop {
        faults.changed().await?;
        let fault = faults.borrow_and_update().clone();
        tracing::warn!(
            "{}",
            fault.as_deref().unwrap_or("This node's checks pass again.")
        );
        outbox.send(ToServer::Checked { fault }).await?;
    }
}

async fn speak(
    mut sender: Sender,
    mut outgoing: mpsc::Receiver<ToServer>,
) -> anyhow::Result<Disconnect> {
    loop {
        let message = outgoing
            .recv()
            .await
            .context("The connection has closed.")?;
        sender.send(&message).await?;
    }
}

async fn keep_tidying(node: &Arc<Node>, client: &Client) -> std::convert::Infallible {
    let mut rounds = interval(TIDY_EVERY);
    loop {
        rounds.tick().await;
        node.cache.sweep();
        tokio::spawn(review_kept_folders(node.clone(), client.clone()));
    }
}

struct Tasks<'a> {
    node: &'a Arc<Node>,
    client: &'a Client,
    outbox: mpsc::Sender<ToServer>,
    followers: JoinSet<()>,
    followed: HashMap<TaskId, (mpsc::Sender<Order>, AbortHandle)>,
    pool: SandboxPool,
}

impl Tasks<'_> {
    async fn listen(
        &mut self,
        mut receiver: Receiver,
        pause: &mut Backoff,
    ) -> anyhow::Result<Disconnect> {
        let mut greeted = false;
        loop {
            let message = timeout(SILENCE, receiver.receive())
                .await
                .map_err(|_| anyhow!("The server has gone silent."))??;
            if !std::mem::replace(&mut greeted, true) {
                tracing::info!(
                    "Connected to {} as {}.",
                    self.client.server(),
                    self.node.name
                );
                *pause = Backoff::default();
                self.node.mark_connected(true);
            }
            match message {
                ToWorker::Heartbeat => {}
                ToWorker::Replaced => return Ok(Disconnect::Replaced),
                ToWorker::Start { task, spool_offset } => self.start(*task, spool_offset),
                ToWorker::Forget { task } => self.forget(task, None),
                ToWorker::Abandon { task } => self.forget(task, Some(self.outbox.clone())),
                ToWorker::Show {
                    request,
                    task,
                    what,
                } => {
                    tokio::spawn(show(
                        self.client.clone(),
                        self.node.folder(task),
                        request,
                        what,
                    ));
                }
                ToWorker::CheckBuild { request, record } => {
                    let cache = self.node.cache.clone();
                    let server = self.outbox.clone();
                    tokio::spawn(async move {
                        let is_current = build_records::is_current(cache, record).await;
                        let _ = server
                            .send(ToServer::BuildChecked {
                                request,
                                is_current,
                            })
                            .await;
                    });
                }
                ToWorker::Keep { task } => {
                    if let Err(error) = self.node.folder(task).keep() {
                        tracing::warn!("Cannot keep the folder of task {task}: {error}");
                    }
                }
                ToWorker::Collect { task } => {
                    let node = self.node.clone();
                    let client = self.client.clone();
                    tokio::spawn(async move {
                        recover_task(&node, &client, task, IfKept::CollectAgain).await
                    });
                }
                ToWorker::Sweep { task, round } => self.order(task, Order::Sweep(round))?,
                ToWorker::Stop { task } => self.order(task, Order::Stop)?,
                ToWorker::Signal {
                    task,
                    signal,
                    target,
                } => self.order(task, Order::Signal(signal, target))?,
                ToWorker::Kill { task } => self.order(task, Order::Kill)?,
                ToWorker::RemoteStart { task, start } => {
                    self.order(task, Order::RemoteStart(start))?
                }
                ToWorker::RemoteExit { task, exit } => self.order(task, Order::RemoteExit(exit))?,
            }
            while self.followers.try_join_next().is_some() {}
        }
    }

    fn start(&mut self, task: skep_model::Task, spool_offset: u64) {
        self.followed.entry(task.id).or_insert_with(|| {
            let (orders, received) = mpsc::channel(4096);
            let node = self.node.clone();
            let client = self.client.clone();
            let outbox = self.outbox.clone();
            let pool = self.pool.clone();
            let follower = async move {
                follow(&node, &client, &pool, task, spool_offset, received, outbox).await
            };
            (orders, self.followers.spawn(follower))
        });
    }

    fn order(&self, task: TaskId, order: Order) -> anyhow::Result<()> {
        // The server repeats its orders on the next connection.
        if let Some((orders, _)) = self.followed.get(&task)
            && let Err(mpsc::error::TrySendError::Full(_)) = orders.try_send(order)
        {
            anyhow::bail!("A task is not taking its orders.");
        }
        Ok(())
    }

    fn forget(&mut self, task: TaskId, confirm_to: Option<mpsc::Sender<ToServer>>) {
        let follower = self.followed.remove(&task);
        let has_reported = follower
            .as_ref()
            .is_some_and(|(_, follower)| follower.is_finished());
        let client = self.client.clone();
        let node = self.node.clone();
        if confirm_to.is_none() && !node.folder(task).is_kept() && self.pool.release(&node, task) {
            return;
        }
        tokio::spawn(async move {
            if let Some((orders, follower)) = follower {
                follower.abort();
                // Closed once the follower has been dropped, and so can start nothing more.
                orders.closed().await;
            }
            node.kill(task).await;
            if let Some(server) = confirm_to {
                let _ = server.send(ToServer::Gone { task }).await;
            }
            if task.phase == Phase::Run && (!has_reported || node.folder(task).is_kept()) {
                recover_task(&node, &client, task, IfKept::Leave).await;
            } else {
                node.discard(task).await;
            }
        });
    }
}
