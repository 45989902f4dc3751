//! Times one scheduling pass over a large cluster, and over one of ten times the size.

use std::collections::HashMap;
use std::hint::black_box;
use std::rc::Rc;
use std::time::Instant;

use fastrand::Rng;
use skep_model::{
    FolderSharing, Group, JobId, Mpi, Name, NodeRequirements, NodeShare, Queue, Reservation,
    Resources, Shape, Timestamp,
};
use skep_scheduler::{
    Claim, ClusterView, Gate, Ledger, Node, Pending, Policy, Request, Running,
    ScheduledReservation, Snapshot, Start, plan,
};

const ROUNDS: usize = 31;
const HOUR: u32 = 3600;
const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
/// The jobs that find the cluster full have ids from here on.
const FIRST_LATER_ID: i64 = 1_000_000;

fn main() {
    let small = Scenario::new(1);
    let large = Scenario::new(10);

    let small_pending = pending(&small.first_jobs, 0);
    let large_pending = pending(&large.first_jobs, 0);
    let small_idle = small.snapshot(&[], &small_pending);
    let large_idle = large.snapshot(&[], &large_pending);
    compare("idle", &small_idle, &large_idle);

    let small_starts = plan(&small_idle).starts;
    let large_starts = plan(&large_idle).starts;
    compare(
        "full",
        &small.snapshot(
            &running(&small_starts, &small_pending),
            &pending(&small.later_jobs, FIRST_LATER_ID),
        ),
        &large.snapshot(
            &running(&large_starts, &large_pending),
            &pending(&large.later_jobs, FIRST_LATER_ID),
        ),
    );
}

/// The two sizes take turns, so both see the same machine and neither finds its data in the caches.
fn compare(state: &str, small: &Snapshot, large: &Snapshot) {
    let mut small_times = Vec::new();
    let mut large_times = Vec::new();
    for _ in 0..ROUNDS {
        small_times.push(time_pass_ms(small));
        large_times.push(time_pass_ms(large));
    }

    let small_ms = median(small_times);
    let large_ms = median(large_times);
    report(state, small, small_ms);
    report(state, large, large_ms);
    println!(
        "Ten times the size takes {:.1} times as long.",
        large_ms / small_ms
    );
}

fn time_pass_ms(snapshot: &Snapshot) -> f64 {
    let start = Instant::now();
    drop(black_box(plan(snapshot)));
    // The allocator tidies what was freed at the next large request. Without this one, that would be
    // charged to the other size.
    drop(black_box(Vec::<u8>::with_capacity(1 << 16)));
    start.elapsed().as_secs_f64() * 1000.0
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn report(state: &str, snapshot: &Snapshot, time_ms: f64) {
    let waiting = snapshot.pending.len();
    let nodes = snapshot.cluster.nodes.len();
    let running = snapshot.running.len();
    let started = plan(snapshot).starts.len();
    println!(
        "{waiting:>7} waiting, {nodes:>6} {state} nodes, {running:>5} running, \
         {started:>5} start: {time_ms:>6.1} ms"
    );
}

struct Scenario {
    cluster: ClusterView,
    ledger: Ledger,
    /// These jobs fill the idle cluster.
    first_jobs: Vec<Job>,
    /// These jobs then find it full.
    later_jobs: Vec<Job>,
}

impl Scenario {
    fn new(scale: usize) -> Self {
        let cluster = cluster(1000 * scale);
        let mut random = Rng::with_seed(7);
        let first_jobs = random_jobs(10_000 * scale, 200 * scale, &mut random);
        let later_jobs = random_jobs(10_000 * scale, 200 * scale, &mut random);

        let mut ledger = Ledger::default();
        for job in &first_jobs {
            let Claim { user, group, .. } = &*job.claim;
            let core_s = random.f64() * 1e5;
            ledger.charge(user, group.as_ref(), core_s, NOW, &cluster.policy);
        }
        Self {
            cluster,
            ledger,
            first_jobs,
            later_jobs,
        }
    }

    fn snapshot<'a>(&'a self, running: &'a [Running], pending: &'a [Pending]) -> Snapshot<'a> {
        Snapshot {
            cluster: &self.cluster,
            ledger: &self.ledger,
            running,
            pending,
            now: NOW,
        }
    }
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Returns a cluster with three queues, a weekly class on a tenth of the nodes, and maintenance on
/// all of them in two days.
fn cluster(node_count: usize) -> ClusterView {
    let queues = vec![
        Queue::open(name("batch")),
        Queue {
            priority: 2,
            max_running_cores_per_user: Some(256),
            ..Queue::open(name("short"))
        },
        Queue {
            nodes: vec![name("big")],
            ..Queue::open(name("big"))
        },
    ];
    let groups = (0..20).map(|index| Group {
        name: name(&format!("g{index}")),
        shares: 1 + index % 3,
        members: vec![format!("u{index}").parse().unwrap()],
    });

    let mut class = reservation("class", (0..10).map(|week| 5 + 168 * week));
    class.terms.nodes.push(name("lab"));
    class.terms.groups.push(name("g0"));

    ClusterView {
        nodes: (0..node_count).map(node).collect(),
        queues,
        groups: groups.collect(),
        reservations: vec![class, reservation("repair", [48])],
        shares: Default::default(),
        policy: Policy::default(),
        slack_s: 10,
    }
}

/// One node in ten is big, and one in ten is in the lab. One in a hundred is down.
fn node(index: usize) -> Node {
    let resources = match index % 10 {
        0 => Resources::new(64, 512_000),
        _ => Resources::new(32, 128_000),
    };
    let labels = match index % 10 {
        0 => vec![name("big")],
        1 => vec![name("lab")],
        _ => Vec::new(),
    };
    let mpis = ["openmpi/4.1.4", "mpich/4.0.2"].map(|name| Mpi {
        name: name.into(),
        prefix: None,
        mpi4py: false,
    });

    Node {
        name: format!("bee{index}").parse().unwrap(),
        resources,
        arch: "x86_64".into(),
        mpis: mpis.into(),
        labels,
        is_up: index % 100 != 99,
        is_away: false,
        sharing: FolderSharing::MOUNTING,
        reaches_homes: true,
        cards: Vec::new(),
        environments: None,
        is_isolated: false,
        has_nvcc: false,
    }
}

/// Returns a reservation of all nodes for nobody, with a window of two hours at each start.
fn reservation(label: &str, start_hours: impl IntoIterator<Item = u32>) -> ScheduledReservation {
    let windows = start_hours
        .into_iter()
        .map(|hour| NOW.plus_seconds(hour * HOUR)..NOW.plus_seconds((hour + 2) * HOUR));
    ScheduledReservation {
        windows: windows.collect(),
        terms: Reservation {
            name: name(label),
            nodes: Vec::new(),
            start: NOW,
            end: NOW,
            weekly: false,
            until: None,
            time_zone: None,
            users: Vec::new(),
            groups: Vec::new(),
        },
    }
}

struct Job {
    /// Jobs with equal claims share one, as the server's do.
    claim: Rc<Claim>,
    request: Request,
    shape: Shape,
}

/// Users submit their jobs in bursts of about ten.
fn random_jobs(count: usize, users: usize, random: &mut Rng) -> Vec<Job> {
    let mut shared_claims: HashMap<Claim, Rc<Claim>> = HashMap::new();
    let mut jobs: Vec<Job> = Vec::new();
    for _ in 0..count {
        let claim = match jobs.last() {
            Some(previous) if random.usize(..10) > 0 => previous.claim.clone(),
            _ => {
                let claim = random_claim(users, random);
                let shared = shared_claims.entry(claim.clone());
                shared.or_insert_with(|| claim.into()).clone()
            }
        };
        jobs.push(random_job(claim, random));
    }
    jobs
}

fn random_claim(users: usize, random: &mut Rng) -> Claim {
    let user = random.usize(..users);
    let queue = ["batch", "batch", "batch", "short", "big"][random.usize(..5)];
    let mpi = ["openmpi/4.1.4", "openmpi/4.1.4", "mpich/4.0.2"][random.usize(..3)];
    Claim {
        user: format!("u{user}").parse().unwrap(),
        group: Some(name(&format!("g{}", user % 20))),
        needs: NodeRequirements {
            mpi: mpi.into(),
            arch: Some("x86_64".into()),
            ..NodeRequirements::of(name(queue))
        },
    }
}

/// Half of the jobs take part of a node, and a few take up to 64 nodes.
fn random_job(claim: Rc<Claim>, random: &mut Rng) -> Job {
    let size_classes = if claim.needs.queue.as_str() == "batch" {
        12
    } else {
        8
    };
    let ranks: u32 = 1 << random.u32(..size_classes).min(random.u32(..14));
    let nodes = (random.usize(..5) == 0).then(|| ranks.div_ceil(16));
    let request = Request {
        ranks,
        nodes,
        threads: 1,
        memory_mb: (random.usize(..3) == 0).then(|| u64::from(ranks) * random.u64(500..6000)),
        node_memory_mb: None,
        gpus: 0,
        time_limit_s: random.u32(1..=96) * HOUR / 4,
        exclusive: random.usize(..20) == 0,
    };

    let shape = match nodes {
        None => Shape::Packed,
        Some(nodes) => {
            let share = NodeShare {
                ranks: ranks / nodes,
                cores: ranks / nodes,
            };
            Shape::Shares(vec![share; nodes as usize])
        }
    };
    Job {
        claim,
        request,
        shape,
    }
}

fn pending(jobs: &[Job], first_id: i64) -> Vec<Pending<'_>> {
    let pending = jobs.iter().zip(first_id..).map(|(job, id)| Pending {
        id: JobId(id),
        claim: &job.claim,
        request: job.request,
        shape: &job.shape,
        gate: Gate::Open,
        eligible_at: NOW,
        array: None,
        followers: 0,
    });
    pending.collect()
}

/// Each job is some way through its time, and one in fifty has just ended.
fn running<'a>(starts: &'a [Start], jobs: &[Pending<'a>]) -> Vec<Running<'a>> {
    let mut random = Rng::with_seed(7);
    let mut running = Vec::new();
    for start in starts.iter().filter(|start| start.job.0 % 50 != 0) {
        let job = jobs[start.job.0 as usize];
        let elapsed_s = random.u32(..job.request.time_limit_s);
        running.push(Running {
            id: job.id,
            claim: job.claim,
            parts: &start.parts,
            started_at: Timestamp::from_millis(NOW.millis() - i64::from(elapsed_s) * 1000),
            time_limit_s: job.request.time_limit_s,
            array: None,
        });
    }
    running.sort_by_key(|job| job.id);
    running
}
