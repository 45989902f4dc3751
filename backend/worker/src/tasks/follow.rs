//! Sees one task through, for as long as one connection lasts: starts it if need be, passes orders
//! to its supervisor, and relays its spool. It may be dropped at any await.

use std::future::pending;
use std::time::Duration;

use anyhow::Context;
use rustix::net::RecvFlags;
use skep_client::Client;
use skep_launch::{KEPT, Order, TaskFolder};
use skep_model::{Exit, Phase, Task, TaskEnd, TaskResult};
use skep_protocol::transfer::Direction;
use skep_protocol::worker::{Collected, ToServer};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::relay::Relay;
use super::services;
use crate::cache::environments::Unusable;
use crate::node::{Node, connect_to_supervisor};
use crate::progress::Progress;
use crate::results::collect::collect;
use crate::results::live_images::send_images;
use crate::staging::sandbox_pool::SandboxPool;
use crate::staging::stage;

/// Slurm ends a job by signalling all of its processes, and may come to this worker last. Slurm's
/// own word on why is better than ours, so a failure is held back for this long.
const SLURM_FAILURE_DELAY: Duration = Duration::from_secs(1);

pub(crate) async fn follow(
    node: &Node,
    client: &Client,
    pool: &SandboxPool,
    task: Task,
    spool_offset: u64,
    orders: mpsc::Receiver<Order>,
    server: mpsc::Sender<ToServer>,
) {
    let folder = node.folder(task.id);
    let mut relay = Relay::new(task.id, spool_offset, &server);
    let result = run(node, client, pool, &task, orders, &mut relay)
        .await
        .unwrap_or_else(|error| TaskResult::of(ending_of(&error)));
    let was_started = folder.assignment().is_ok();

    let has_succeeded = result.ending == TaskEnd::Exited(Exit::Code(0));
    let was_stopped = matches!(result.ending, TaskEnd::Stopped | TaskEnd::TimeLimit);
    if node.slot.is_some() && !has_succeeded && !was_stopped {
        tokio::time::sleep(SLURM_FAILURE_DELAY).await;
    }
    node.reserved_cpus.release(task.id);

    // A build that failed has made nothing that will be used, except an environment's reason.
    let has_results = match task.id.phase {
        Phase::Run => true,
        Phase::Build => has_succeeded || task.recipe.is_some(),
        Phase::Shell => false,
    };
    if services::binds_homes(&task, &folder) {
        // If this is lost, the server's count of the home is out of date only for a while.
        let _ = client.report_home_writes(task.id).await;
    }
    let collected = if was_started && task.is_first() && has_results {
        let progress = Progress::default();
        let collecting = collect(node, client, &task, &result, &progress);
        progress
            .report(&task, Direction::Collecting, &server, collecting)
            .await
    } else {
        Collected::default()
    };

    if let Some(supervisor) = relay.kept_sandbox
        && !collected.is_kept
        && !folder.has_shared_inputs()
    {
        pool.hold(task.id, supervisor);
    }
    let ended = ToServer::Ended {
        task: task.id,
        result,
        collected: Box::new(collected),
    };
    let _ = server.send(ended).await;
}

fn ending_of(error: &anyhow::Error) -> TaskEnd {
    if let Some(unusable) = error.downcast_ref::<Unusable>() {
        return TaskEnd::DamagedFile(unusable.to_string());
    }
    match error.downcast_ref::<skep_client::Error>() {
        Some(refusal) if refusal.is_damaged() => TaskEnd::DamagedFile(refusal.to_string()),
        _ => TaskEnd::Fault(format!("{error:#}").trim_end_matches('.').into()),
    }
}

/// Stages and starts the task unless that has been done, and returns when it has ended.
async fn run(
    node: &Node,
    client: &Client,
    pool: &SandboxPool,
    task: &Task,
    mut orders: mpsc::Receiver<Order>,
    relay: &mut Relay<'_>,
) -> anyhow::Result<TaskResult> {
    let folder = node.folder(task.id);
    let mut early_orders = Vec::new();
    let mut pool_connection = None;
    if folder.assignment().is_err() {
        let progress = Progress::default();
        let staging = stage(node, client, task, &progress);
        let staged = tokio::select! {
            biased;
            () = save_orders_until_stopped(&mut orders, &mut early_orders) => {
                return Ok(TaskResult::of(TaskEnd::Stopped));
            }
            staged = progress.report(task, Direction::Staging, relay.server, staging) => staged,
        };
        // Starting does not await, so a task that is dropped has either started or left nothing.
        pool_connection = staged.context("fetching its files")?.start(node, pool)?;
    }

    let Ok(supervisor) = connect_to_supervisor(&folder) else {
        // The supervisor has gone, so its spool is complete.
        return relay.relay_spool(&folder, tokio::io::empty()).await;
    };
    // The new connection now keeps a reused sandbox alive.
    drop(pool_connection);
    attach(
        client,
        task,
        &folder,
        supervisor,
        &early_orders,
        orders,
        relay,
    )
    .await
}

/// Saves the orders that come while the task is being staged, and returns at one that ends it.
async fn save_orders_until_stopped(orders: &mut mpsc::Receiver<Order>, saved: &mut Vec<u8>) {
    while let Some(order) = orders.recv().await {
        match order {
            Order::Stop | Order::Kill => return,
            // If a signal were saved, it would arrive before the job could catch it.
            Order::Signal(..) => {}
            _ => saved.extend(order.to_line()),
        }
    }
}

/// Passes orders to a live supervisor and relays its reports, until the task ends.
async fn attach(
    client: &Client,
    task: &Task,
    folder: &TaskFolder,
    mut supervisor: UnixStream,
    early_orders: &[u8],
    mut orders: mpsc::Receiver<Order>,
    relay: &mut Relay<'_>,
) -> anyhow::Result<TaskResult> {
    let (wake_ups, mut to_supervisor) = supervisor.split();
    let forward_orders = async {
        // A supervisor that has gone needs no orders, and the spool says why it went.
        let _ = to_supervisor.write_all(early_orders).await;
        while let Some(order) = orders.recv().await {
            let _ = to_supervisor.write_all(&order.to_line()).await;
        }
        pending().await
    };
    let send_live_images = async {
        // All images come back when the job ends, whatever fails here.
        if task.id.phase == Phase::Run && task.is_first() {
            let _ = send_images(client, task, folder).await;
        }
        pending().await
    };
    let result = tokio::select! {
        result = relay.relay_spool(folder, wake_ups) => result,
        never = send_live_images => never,
        never = forward_orders => never,
        never = services::serve(client, task, folder) => match never {},
    };

    // The relay may have found the task's end in the spool before it read the last wake-ups.
    let mut unread = [0; 512];
    let _ = rustix::net::recv(&supervisor, &mut unread, RecvFlags::DONTWAIT);
    if relay.is_sandbox_kept || unread.contains(&KEPT) {
        relay.kept_sandbox = Some(supervisor);
    }
    result
}
