//! The connection to the server, from the hello to its loss, and the next one after that.

mod dispatch;
mod hello;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use skep_client::{Client, Receiver, Sender};
use skep_protocol::worker::{HEARTBEAT_S, SILENCE_S, ToServer, ToWorker};
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_blocking;
use tokio::time::{interval, sleep, timeout};

use self::dispatch::Dispatcher;
use crate::doctor;
use crate::health::sampler::Sampler;
use crate::node::Node;
use crate::retry::Backoff;
use crate::tasks::recovery::review_kept_folders;

const SILENCE_TIMEOUT: Duration = Duration::from_secs(SILENCE_S);
const RETEST_INTERVAL: Duration = Duration::from_secs(30);
const CLEANUP_INTERVAL: Duration = Duration::from_secs(3600);
const GPU_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const OUTBOX_CAPACITY: usize = 32;

/// The reason why a connection has ended.
pub(crate) enum Disconnect {
    /// The server no longer accepts the node's credential.
    Revoked,
    /// Another worker has connected with the same credential.
    Replaced,
    /// The worker should connect again.
    Lost(anyhow::Error),
}

/// Connects again after each loss. It never returns [`Disconnect::Lost`].
pub(crate) async fn stay_connected(
    node: &Arc<Node>,
    client: &Client,
    address: Option<IpAddr>,
) -> Disconnect {
    let mut backoff = Backoff::default();
    loop {
        let disconnect = connect(node, client, address, &mut backoff).await;
        node.mark_connected(false);
        match disconnect {
            Disconnect::Lost(cause) => backoff.wait_after(&cause).await,
            disconnect => return disconnect,
        }
    }
}

/// Makes one connection, and serves it until it ends.
async fn connect(
    node: &Arc<Node>,
    client: &Client,
    address: Option<IpAddr>,
    backoff: &mut Backoff,
) -> Disconnect {
    let (sender, receiver) = match timeout(SILENCE_TIMEOUT, client.connect_worker()).await {
        Ok(Ok(halves)) => halves,
        Ok(Err(error)) if error.is_unauthenticated() => return Disconnect::Revoked,
        Ok(Err(error)) => return Disconnect::Lost(error.into()),
        Err(_) => return Disconnect::Lost(anyhow!("The server does not answer.")),
    };
    let (outbox, outgoing) = mpsc::channel(OUTBOX_CAPACITY);
    let mut dispatcher = Dispatcher::new(node, client, outbox.clone());

    let conversation = async {
        let mut sampler = Sampler::new(node.clone());
        let mut faults = node.fault.subscribe();
        let mut broken_mpis = node.broken_mpis.subscribe();

        let awaits_gpus = !node.gpus.are_found();
        let mut machine = hello::describe_machine(node, client, address).await?;
        let is_broken = machine.fault.is_some();
        let failed_check = present_fault(node, &mut faults);
        machine.fault = machine.fault.or(failed_check.clone());
        let hello = ToServer::Hello {
            machine: Box::new(machine),
            tasks: node.task_ids(),
            sample: Box::new(sampler.sample()),
        };
        outbox.send(hello).await?;

        // Only a hello describes the machine, so the last three cases end the connection to send one.
        tokio::select! {
            result = send_messages(sender, outgoing) => result,
            never = keep_cleaning_up(node, client) => match never {},
            result = receive_messages(node, client, receiver, &mut dispatcher, backoff) => result,
            result = keep_sampling(sampler, &outbox) => result,
            result = report_checks(node, faults, failed_check, &outbox), if !is_broken => result,
            _ = broken_mpis.changed() => {
                Err(anyhow!("The MPIs that work on this node have changed."))
            }
            () = node.gpus.wait_until_found(), if awaits_gpus => {
                Err(anyhow!("The driver of this node's GPUs has answered."))
            }
            () = wait_until_fixed(node), if is_broken => {
                Err(anyhow!("This node can run jobs now."))
            }
        }
    };

    let disconnect = conversation.await.unwrap_or_else(Disconnect::Lost);
    dispatcher.shut_down().await;
    disconnect
}

async fn send_messages(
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

async fn receive_messages(
    node: &Node,
    client: &Client,
    mut receiver: Receiver,
    dispatcher: &mut Dispatcher<'_>,
    backoff: &mut Backoff,
) -> anyhow::Result<Disconnect> {
    let mut message = next_message(&mut receiver).await?;
    tracing::info!("Connected to {} as {}.", client.server(), node.name);
    *backoff = Backoff::default();
    node.mark_connected(true);

    while !matches!(message, ToWorker::Replaced) {
        dispatcher.handle(message)?;
        message = next_message(&mut receiver).await?;
    }
    Ok(Disconnect::Replaced)
}

async fn next_message(receiver: &mut Receiver) -> anyhow::Result<ToWorker> {
    match timeout(SILENCE_TIMEOUT, receiver.receive()).await {
        Ok(message) => Ok(message?),
        Err(_) => Err(anyhow!("The server has gone silent.")),
    }
}

async fn keep_sampling(
    mut sampler: Sampler,
    outbox: &mpsc::Sender<ToServer>,
) -> anyhow::Result<Disconnect> {
    loop {
        sleep(Duration::from_secs(HEARTBEAT_S)).await;
        // Sampling blocks, so the sampler goes to another thread and comes back.
        let sample;
        (sample, sampler) = spawn_blocking(move || (sampler.sample(), sampler)).await?;
        outbox.send(ToServer::Sample(sample)).await?;
    }
}

/// Returns what the node's checks last found, or else what is wrong with its cards.
fn present_fault(node: &Node, faults: &mut watch::Receiver<Option<String>>) -> Option<String> {
    let failed_check = faults.borrow_and_update().clone();
    failed_check.or_else(|| node.gpus.fault())
}

async fn report_checks(
    node: &Node,
    mut faults: watch::Receiver<Option<String>>,
    mut reported: Option<String>,
    outbox: &mpsc::Sender<ToServer>,
) -> anyhow::Result<Disconnect> {
    loop {
        // A driver that hangs gives no sign, so the cards are looked at from time to time.
        if let Ok(changed) = timeout(GPU_CHECK_INTERVAL, faults.changed()).await {
            changed?;
        }
        let fault = present_fault(node, &mut faults);
        if fault == reported {
            continue;
        }
        reported.clone_from(&fault);
        tracing::warn!(
            "{}",
            fault.as_deref().unwrap_or("This node's checks pass again.")
        );
        outbox.send(ToServer::Checked { fault }).await?;
    }
}

async fn wait_until_fixed(node: &Node) {
    loop {
        sleep(RETEST_INTERVAL).await;
        if doctor::examine(node).await.fault().is_none() {
            return;
        }
    }
}

async fn keep_cleaning_up(node: &Arc<Node>, client: &Client) -> Infallible {
    let mut rounds = interval(CLEANUP_INTERVAL);
    loop {
        rounds.tick().await;
        node.cache.sweep();
        node.environments.evict();
        tokio::spawn(review_kept_folders(node.clone(), client.clone()));
    }
}
