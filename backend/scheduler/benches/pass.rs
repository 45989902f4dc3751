//! Times one scheduling pass over a large cluster, and over one of ten times the size.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use skep_model::{
    Group, JobId, Mpi, Name, NodeRequirements, NodeShare, Queue, Reservation, Resources, Shape,
    Timestamp,
};
use skep_scheduler::{
    Claim, ClusterView, Gate, Ledger, Node, Pending, Policy, Request, Running,
    ScheduledReservation, Snapshot, Start, plan,
};

const ROUNDS: usize = 31;
const HOUR: u32 = 3600;
const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Three queues, a label, a weekly class on a tenth of the nodes, and maintenance on all in two days.
fn site(nodes: usize) -> ClusterView {
    let node = |at: usize| Node {
        name: format!("bee{at}").parse().unwrap(),
        resources: Resources {
            cores: if at.is_multiple_of(10) { 64 } else { 32 },
            memory_mb: if at.is_multiple_of(10) {
                512_000
            } else {
                128_000
            },
        },
        arch: "x86_64".into(),
        mpis: ["openmpi/4.1.4", "mpich/4.0.2"]
            .map(|name| Mpi {
                name: name.into(),
                prefix: None,
                mpi4py: false,
            })
            .into(),
        labels: [(0, "big"), (1, "lab")]
            .into_iter()
            .filter(|(rest, _)| at % 10 == *rest)
            .map(|(_, label)| name(label))
            .collect(),
        is_up: at % 100 != 99,
        is_away: false,
        sharing: skep_model::FolderSharing::MOUNTING,
    };
    let reserved =
        |label: &str, nodes: Vec<Name>, groups: Vec<Name>, hours: Vec<u32>| ScheduledReservation {
            windows: hours
                .iter()
                .map(|hour| NOW.plus_seconds(hour * HOUR)..NOW.plus_seconds((hour + 2) * HOUR))
                .collect(),
            terms: Reservation {
                name: name(label),
                nodes,
                start: NOW,
                end: NOW,
                weekly: false,
                until: None,
                time_zone: None,
                users: Vec::new(),
                groups,
            },
        };
    ClusterView {
        nodes: (0..nodes).map(node).collect(),
        queues: vec![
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
        ],
        groups: (0..20)
            .map(|at| Group {
                name: name(&format!("g{at}")),
                shares: 1 + at % 3,
                members: vec![format!("u{at}").parse().unwrap()],
            })
            .collect(),
        reservations: vec![
            reserved(
                "class",
                vec![name("lab")],
                vec![name("g0")],
                (0..10).map(|week| 5 + 168 * week).collect(),
            ),
            reserved("repair", Vec::new(), Vec::new(), vec![48]),
        ],
        shares: Default::default(),
        policy: Policy::default(),
        slack_s: 10,
    }
}

/// Jobs with equal claims share one, as the server's do.
struct Job {
    claim: Rc<Claim>,
    request: Request,
    shape: Shape,
}

/// Users submit in bursts. Half of the jobs take part of a node, and a few take up to 64 nodes.
fn jobs(count: usize, users: usize, random: &mut fastrand::Rng) -> Vec<Job> {
    let mut user = 0;
    let mut queue = "";
    let mut mpi = "";
    let mut claims: HashMap<Claim, Rc<Claim>> = HashMap::new();
    let job = |at: usize| {
        if at == 0 || random.usize(..10) == 0 {
            user = random.usize(..users);
            queue = ["batch", "batch", "batch", "short", "big"][random.usize(..5)];
            mpi = ["openmpi/4.1.4", "openmpi/4.1.4", "mpich/4.0.2"][random.usize(..3)];
        }
        let ranks: u32 = 1
            << random
                .u32(..if queue == "batch" { 12 } else { 8 })
                .min(random.u32(..14));
        let nodes = (random.usize(..5) == 0).then(|| ranks.div_ceil(16));
        let request = Request {
            node_memory_mb: None,
            ranks,
            nodes,
            threads: 1,
            memory_mb: (random.usize(..3) == 0).then(|| u64::from(ranks) * random.u64(500..6000)),
            time_limit_s: random.u32(1..=96) * HOUR / 4,
            exclusive: random.usize(..20) == 0,
        };
        let shape = nodes.map_or(Shape::Packed, |nodes| {
            Shape::Shares(vec![
                NodeShare {
                    ranks: ranks / nodes,
                    cores: ranks / nodes
                };
                nodes as usize
            ])
        });
        let needs = NodeRequirements {
            mpi: mpi.into(),
            arch: Some("x86_64".into()),
            ..NodeRequirements::of(name(queue))
        };
        let claim = Claim {
            user: format!("u{user}").parse().unwrap(),
            group: Some(name(&format!("g{}", user % 20))),
            needs,
        };
        Job {
            claim: claims
                .entry(claim.clone())
                .or_insert_with(|| claim.into())
                .clone(),
            request,
            shape,
        }
    };
    (0..count).map(job).collect()
}

fn pending(jobs: &[Job], first_id: i64) -> Vec<Pending<'_>> {
    let waiting = jobs.iter().zip(first_id..).map(|(job, id)| Pending {
        followers: 0,
        id: JobId(id),
        claim: &job.claim,
        request: job.request,
        shape: &job.shape,
        gate: Gate::Open,
        eligible_at: NOW,
        array: None,
    });
    waiting.collect()
}

struct Cluster {
    site: ClusterView,
    ledger: Ledger,
    /// Those that fill the idle cluster, and those that then find it full.
    jobs: [Vec<Job>; 2],
}

fn cluster(scale: usize) -> Cluster {
    let site = site(1000 * scale);
    let mut random = fastrand::Rng::with_seed(7);
    let mut ledger = Ledger::default();
    let jobs = [(); 2].map(|()| jobs(10_000 * scale, 200 * scale, &mut random));
    jobs[0].iter().for_each(|job| {
        ledger.charge(
            &job.claim.user,
            job.claim.group.as_ref(),
            random.f64() * 1e5,
            NOW,
            &site.policy,
        )
    });
    Cluster { site, ledger, jobs }
}

/// Each is some way through its time, and one in fifty has just ended.
fn running<'a>(starts: &'a [Start], jobs: &[Pending<'a>]) -> Vec<Running<'a>> {
    let mut random = fastrand::Rng::with_seed(7);
    let running = starts
        .iter()
        .filter(|start| start.job.0 % 50 != 0)
        .map(|start| {
            let job = jobs[start.job.0 as usize];
            let started_at = Timestamp::from_millis(
                NOW.millis() - i64::from(random.u32(..job.request.time_limit_s)) * 1000,
            );
            Running {
                id: job.id,
                claim: job.claim,
                parts: &start.parts,
                started_at,
                time_limit_s: job.request.time_limit_s,
                array: None,
            }
        });
    let mut running: Vec<Running> = running.collect();
    running.sort_by_key(|job| job.id);
    running
}

/// The two sizes take turns, so both see the same machine and neither finds its data in the caches.
fn compare(state: &str, snapshots: [Snapshot; 2]) {
    let time = |snapshot: Snapshot| {
        let start = Instant::now();
        drop(std::hint::black_box(plan(&snapshot)));
        // The allocator tidies what was freed at the next large request, which would be the other size's.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(1 << 16)));
        start.elapsed().as_secs_f64() * 1000.0
    };
    let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(|_| snapshots.map(time)).collect();
    let [small, large] = [0, 1].map(|size| {
        let snapshot = snapshots[size];
        let mut times = rounds.iter().map(|round| round[size]).collect::<Vec<_>>();
        times.sort_by(f64::total_cmp);
        let waiting = snapshot.pending.len();
        let nodes = snapshot.site.nodes.len();
        let running = snapshot.running.len();
        let started = plan(&snapshot).starts.len();
        println!(
            "{waiting:>7} waiting, {nodes:>6} {state} nodes, {running:>5} running, {started:>5} start: {:>6.1} ms",
            times[ROUNDS / 2]
        );
        times[ROUNDS / 2]
    });
    println!(
        "Ten times the size takes {:.1} times as long.",
        large / small
    );
}

fn main() {
    let clusters = [1, 10].map(cluster);
    let [earlier, later] = [0, 1].map(|which| {
        clusters
            .each_ref()
            .map(|cluster| pending(&cluster.jobs[which], 1_000_000 * which as i64))
    });
    let idle = [0, 1].map(|size| Snapshot {
        site: &clusters[size].site,
        ledger: &clusters[size].ledger,
        running: &[],
        pending: &earlier[size],
        now: NOW,
    });
    compare("idle", idle);
    let starts = idle.map(|snapshot| plan(&snapshot).starts);
    let running = [0, 1].map(|size| running(&starts[size], &earlier[size]));
    compare(
        "full",
        [0, 1].map(|size| Snapshot {
            running: &running[size],
            pending: &later[size],
            ..idle[size]
        }),
    );
}
