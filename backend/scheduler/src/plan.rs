//! One pass over the queue, in order.
//!
//! A job that must wait holds back every later one, unless it waits for nodes that are not up:
//! one dead machine must not stop the cluster.

use skep_model::words::count;
use skep_model::{JobId, Part, Shape, Timestamp, WaitReason, Waiting};

use crate::place::{Free, book, idle, place};
use crate::{Node, Request};

/// How many blocked jobs get an estimate. It keeps a pass cheap however long the queue is.
const HORIZON: usize = 32;

pub struct Running {
    pub job: JobId,
    pub parts: Vec<Part>,
    /// When its time limit ends.
    pub deadline: Timestamp,
}

pub struct Queued<'a> {
    pub job: JobId,
    pub request: Request<'a>,
    pub shape: &'a Shape,
}

#[derive(Debug, Default)]
pub struct Schedule {
    pub starts: Vec<(JobId, Vec<Part>)>,
    /// Jobs far back in the queue are in neither list.
    pub waits: Vec<(JobId, Waiting)>,
}

/// `nodes` are those that are up, and `queue` is in order of submission.
pub fn plan<'a>(
    nodes: &[Node],
    mut running: Vec<Running>,
    queue: impl IntoIterator<Item = Queued<'a>>,
    now: Timestamp,
) -> Schedule {
    let mut schedule = Schedule::default();
    let all_idle = idle(nodes);
    let mut free = left_by(nodes, &running);
    let mut start = now;
    let mut blocked = 0;
    for Queued { job, request, shape } in queue {
        if blocked == HORIZON {
            break;
        }
        if place(&request, shape, &all_idle).is_none() {
            schedule.waits.push((job, for_nodes(nodes.len())));
            continue;
        }
        let shortage = (blocked == 0).then(|| shortage(&request, shape, &free));
        // Let jobs end, in the order of their deadlines, until this one fits.
        let mut awaited = None;
        let parts = loop {
            if let Some(parts) = place(&request, shape, &free) {
                break parts;
            }
            let first = (0..running.len()).min_by_key(|&at| running[at].deadline);
            let ended = running.swap_remove(first.expect("the job fits on idle nodes"));
            start = start.max(ended.deadline);
            awaited = Some(ended.job);
            free = left_by(nodes, &running);
        };
        book(&mut free, &parts);
        running.push(Running { job, parts: parts.clone(), deadline: start.plus_seconds(request.time_limit_s) });
        let (reason, message) = match (shortage, awaited) {
            (Some(_), None) => {
                schedule.starts.push((job, parts));
                continue;
            }
            (Some((reason, lack)), Some(other)) => (reason, format!("{lack} Expected to start when job {other} ends.")),
            (None, _) => (WaitReason::QueueOrder, format!("Waiting behind {}.", count(blocked as u64, "earlier job"))),
        };
        blocked += 1;
        schedule.waits.push((job, Waiting { reason, message, estimated_start: Some(start) }));
    }
    schedule
}

fn left_by<'a>(nodes: &'a [Node], running: &[Running]) -> Vec<Free<'a>> {
    let mut free = idle(nodes);
    running.iter().for_each(|job| book(&mut free, &job.parts));
    free
}

fn for_nodes(up: usize) -> Waiting {
    let message = match up {
        0 => "Waiting for a node: none is up.".to_owned(),
        1 => "Waiting for a node to come back: the one that is up cannot hold this job.".to_owned(),
        _ => format!("Waiting for a node to come back: the {up} that are up cannot hold this job."),
    };
    Waiting { reason: WaitReason::Nodes, message, estimated_start: None }
}

/// What the job would lack, if it does not fit in `free`.
fn shortage(request: &Request, shape: &Shape, free: &[Free]) -> (WaitReason, String) {
    let suitable = || free.iter().filter(|left| left.node.suits(request));
    if place(&Request { memory_mb: Some(0), ..*request }, shape, free).is_some() {
        let free_mb: u64 = suitable().map(|left| left.memory_mb).sum();
        return (WaitReason::Memory, format!("Waiting for memory; other jobs have booked all but {free_mb} MiB."));
    }
    let wanted = match shape {
        Shape::Packed => count(request.ranks * request.threads, "core"),
        Shape::Shares(shares) => format!(
            "{} on {}",
            count(shares.iter().map(|share| share.cores).sum::<u32>(), "core"),
            count(shares.len() as u64, "node")
        ),
    };
    let available = match suitable().map(|left| left.cores).sum::<u32>() {
        0 => "none is free".to_owned(),
        1 => "1 is free".to_owned(),
        cores if *shape == Shape::Packed => format!("{cores} are free"),
        cores => {
            format!("{cores} are free, on {}", count(suitable().filter(|left| left.cores > 0).count() as u64, "node"))
        }
    };
    (WaitReason::Cores, format!("Waiting for {wanted}; {available}."))
}
