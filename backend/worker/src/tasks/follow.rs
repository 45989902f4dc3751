//! Sees one task through, for as long as one connection lasts: starts it if need be, passes orders
//! to its supervisor, and relays its spool. It may be dropped at any await.

use anyhow::Context;
use rustix::net::RecvFlags;
use skep_client::Client;
use skep_launch::{KEPT, Order};
use skep_model::{Exit, Phase, Task, TaskEnd, TaskResult};
use skep_protocol::transfer::Direction;
use skep_protocol::worker::{Collected, ToServer};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use crate::node::{Node, connect_to_supervisor};
use crate::progress::Progress;
use crate::results::collect::collect;
use crate::results::live_images::send_images;
use crate::staging::sandbox_pool::SandboxPool;
use crate::staging::stage;
use crate::tasks::relay::Relay;

/// Slurm ends a job by signalling all of its processes, and may come to this worker last. Its own word on why is
/// better than ours, so a failure is held back for this long.
const SLURMS_SIGNAL: std::time::Duration = std::time::Duration::from_secs(1);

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
    let result = run(node, client, pool, &task, orders, &mut relay).await;
    let has_run = folder.assignment().is_ok();
    let result = result.unwrap_or_else(|error| TaskResult::of(ending_of(&error)));
    if node.slot.is_some()
        && !matches!(
            result.ending,
            TaskEnd::Exited(Exit::Code(0)) | TaskEnd::Stopped | TaskEnd::TimeLimit
        )
    {
        tokio::time::sleep(SLURMS_SIGNAL).await;
    }
    node.release_cpus(task.id);
    let mut collected = Collected::default();
    // A build that failed has made nothing that will be used.
    let has_results =
        task.id.phase == Phase::Run || result.ending == TaskEnd::Exited(Exit::Code(0));
    if has_run && task.is_first() && has_results {
        let progress = Progress::default();
        let collecting = collect(node, client, &task, &result, &progress);
        collected = progress
            .report(&task, Direction::Collecting, &server, collecting)
            .await;
    }
    if let Some(supervisor) = relay.kept_by
        && !collected.is_kept
        && !folder.has_shared_inputs()
    {
        pool.hold(task.id, supervisor);
    }
    let _ = server
        .send(ToServer::Ended {
            task: task.id,
            result,
            collected,
        })
        .await;
}

fn ending_of(error: &anyhow::Error) -> TaskEnd {
    match error.downcast_ref::<skep_client::Error>() {
        Some(refusal) if refusal.is_damaged() => TaskEnd::DamagedFile(refusal.to_string()),
        _ => TaskEnd::Fault(format!("{error:#}").trim_end_matches('.').into()),
    }
}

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
    let mut earlier = None;
    if folder.assignment().is_err() {
        let stopped = async {
            while let Some(order) = orders.recv().await {
                match order {
                    Order::Stop | Order::Kill => break,
                    // Later it would come before the job could catch it.
                    Order::Signal(..) => {}
                    _ => early_orders.extend(order.to_line()),
                }
            }
        };
        let progress = Progress::default();
        let staging = stage(node, client, task, &progress);
        tokio::select! {
            biased;
            () = stopped => return Ok(TaskResult::of(TaskEnd::Stopped)),
            // Starting does not await, so a task that is dropped has either started or left nothing.
            staged = progress.report(task, Direction::Staging, relay.server, staging) => {
                earlier = staged.context("fetching its files")?.start(node, pool)?;
            }
        }
    }
    let Ok(mut supervisor) = connect_to_supervisor(&folder) else {
        return relay.spool(&folder, tokio::io::empty()).await;
    };
    drop(earlier);
    let (wake_ups, mut to_supervisor) = supervisor.split();
    let forward = async {
        // A supervisor that has gone needs no orders, and the spool says why it went.
        let _ = to_supervisor.write_all(&early_orders).await;
        while let Some(order) = orders.recv().await {
            let _ = to_supervisor.write_all(&order.to_line()).await;
        }
        std::future::pending().await
    };

    let show_images = async {
        // All of them come back when the job ends, whatever fails here.
        if task.id.phase == Phase::Run && task.is_first() {
            let _ = send_images(client, task, &folder).await;
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = relay.spool(&folder, wake_ups) => result,
        never = show_images => never,
        never = forward => never,
    };
    let mut unread = [0; 512];
    let _ = rustix::net::recv(&supervisor, &mut unread, RecvFlags::DONTWAIT);
    relay.kept_by = (relay.is_sandbox_kept || unread.contains(&KEPT)).then_some(supervisor);
    result
}
