//! Builders for clusters and jobs, which all the scheduler's tests share.

mod backfill;
mod extension;
mod fair_share;
mod gpus;
mod placement;
mod properties;
mod refusals;
mod reservations;
mod waits;

use std::ops::Range;

use skep_model::{
    FolderSharing, JobId, Mpi, Name, NodeRequirements, Queue, Reservation, Resources, Shape,
    Timestamp, Waiting,
};

use crate::simulate::{Arrival, replay};
use crate::*;

const HOUR: u32 = 3600;

fn at(seconds: u32) -> Timestamp {
    Timestamp::from_millis(0).plus_seconds(seconds)
}

fn seconds_of(time: Timestamp) -> u32 {
    time.since(at(0)).as_secs() as u32
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Returns a cluster with the queue `batch`, and nodes `bee0`, `bee1`… that have 1000 MiB a core.
fn cluster(node_cores: &[u32]) -> ClusterView {
    let node = |(index, &cores): (usize, &u32)| Node {
        name: format!("bee{index}").parse().unwrap(),
        resources: Resources::new(cores, u64::from(cores) * 1000),
        arch: "x86_64".into(),
        mpis: vec![Mpi {
            name: "openmpi/4".into(),
            prefix: None,
            mpi4py: false,
        }],
        labels: Vec::new(),
        is_up: true,
        is_away: false,
        sharing: FolderSharing::MOUNTING,
        reaches_homes: true,
        cards: Vec::new(),
        environments: None,
        is_isolated: false,
        has_nvcc: false,
    };
    ClusterView {
        nodes: node_cores.iter().enumerate().map(node).collect(),
        queues: vec![Queue::open(name("batch"))],
        ..ClusterView::default()
    }
}

/// Returns a reservation of all nodes. It is weekly if it has several windows, and it is maintenance
/// if it has no users.
fn reservation(
    label: &str,
    users: &[&str],
    windows: impl IntoIterator<Item = Range<u32>>,
) -> ScheduledReservation {
    let windows: Vec<_> = windows
        .into_iter()
        .map(|window| at(window.start)..at(window.end))
        .collect();
    let terms = Reservation {
        name: name(label),
        nodes: Vec::new(),
        start: windows[0].start,
        end: windows[0].end,
        weekly: windows.len() > 1,
        until: None,
        time_zone: None,
        users: users.iter().map(|user| user.parse().unwrap()).collect(),
        groups: Vec::new(),
    };
    ScheduledReservation { terms, windows }
}

fn single_reservation(label: &str, users: &[&str], window: Range<u32>) -> ScheduledReservation {
    reservation(label, users, [window])
}

fn needs() -> NodeRequirements {
    NodeRequirements {
        mpi: "openmpi/4".into(),
        ..NodeRequirements::of(name("batch"))
    }
}

/// A job of a test, which uses its whole time limit.
#[derive(Debug, Clone)]
struct TestJob {
    submitted_s: u32,
    claim: Claim,
    request: Request,
}

fn job(user: &str, ranks: u32, time_limit_s: u32) -> TestJob {
    TestJob {
        submitted_s: 0,
        claim: Claim {
            user: user.parse().unwrap(),
            group: None,
            needs: needs(),
        },
        request: Request {
            ranks,
            nodes: None,
            threads: 1,
            memory_mb: None,
            node_memory_mb: None,
            gpus: 0,
            time_limit_s,
            exclusive: false,
        },
    }
}

impl TestJob {
    fn submitted(mut self, seconds: u32) -> Self {
        self.submitted_s = seconds;
        self
    }

    fn group(mut self, group: Option<&str>) -> Self {
        self.claim.group = group.map(name);
        self
    }

    fn queue(mut self, queue: &str) -> Self {
        self.claim.needs.queue = name(queue);
        self
    }

    fn reservation(mut self, reservation: &str) -> Self {
        self.claim.needs.reservation = Some(name(reservation));
        self
    }

    fn label(mut self, label: &str) -> Self {
        self.claim.needs.labels.push(name(label));
        self
    }

    fn host(mut self, host: &str) -> Self {
        self.claim.needs.hosts.push(host.parse().unwrap());
        self
    }

    fn nodes(mut self, nodes: u32) -> Self {
        self.request.nodes = Some(nodes);
        self
    }

    fn memory_mb(mut self, memory_mb: u64) -> Self {
        self.request.memory_mb = Some(memory_mb);
        self
    }

    fn gpus(mut self, text: &str) -> Self {
        let gpus: skep_model::GpuRequest = text.parse().unwrap();
        self.request.gpus = gpus.count as u8;
        self.claim.needs.gpus = Some(gpus);
        self
    }

    fn exclusive(mut self) -> Self {
        self.request.exclusive = true;
        self
    }

    fn shape(&self, cluster: &ClusterView) -> Result<Shape, NeverFits> {
        choose_shape(cluster, &self.claim, &self.request, None, at(0))
    }

    fn arrival(&self, cluster: &ClusterView) -> Arrival<'_> {
        Arrival {
            at: at(self.submitted_s),
            claim: &self.claim,
            request: self.request,
            shape: self.shape(cluster).unwrap(),
            run_s: self.request.time_limit_s,
        }
    }
}

/// Replays the jobs, and returns the second at which each starts.
fn start_times(cluster: &ClusterView, jobs: &[TestJob]) -> Vec<u32> {
    let arrivals: Vec<Arrival> = jobs.iter().map(|job| job.arrival(cluster)).collect();
    let runs = replay(cluster, &arrivals, |_, _| ());
    runs.into_iter()
        .map(|run| seconds_of(run.unwrap().start))
        .collect()
}

/// Makes one pass over an idle cluster. The jobs' ids count from 1.
fn one_pass(cluster: &ClusterView, jobs: &[TestJob]) -> Schedule {
    adjusted_pass(cluster, jobs, |_| ())
}

fn adjusted_pass(
    cluster: &ClusterView,
    jobs: &[TestJob],
    adjust: impl FnOnce(&mut [Pending]),
) -> Schedule {
    let shapes: Vec<Shape> = jobs.iter().map(|job| job.shape(cluster).unwrap()).collect();
    let mut pending = Vec::new();
    for (job, shape) in jobs.iter().zip(&shapes) {
        pending.push(Pending {
            id: JobId(pending.len() as i64 + 1),
            claim: &job.claim,
            request: job.request,
            shape,
            gate: Gate::Open,
            eligible_at: at(0),
            array: None,
            followers: 0,
        });
    }
    adjust(&mut pending);

    plan(&Snapshot {
        cluster,
        ledger: &Ledger::default(),
        running: &[],
        pending: &pending,
        now: at(0),
    })
}

fn started_ids(schedule: &Schedule) -> Vec<i64> {
    schedule.starts.iter().map(|start| start.job.0).collect()
}

/// Asserts what a waiting job is told, and the second at which it is expected to start.
#[track_caller]
fn assert_waits(schedule: &Schedule, id: i64, message: &str, start_s: Option<u32>) {
    let waiting = Waiting::from(schedule.wait_of(JobId(id)).expect("the job waits"));
    assert_eq!(waiting.message, message);
    assert_eq!(waiting.estimated_start.map(seconds_of), start_s);
}
