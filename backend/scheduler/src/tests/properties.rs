//! What must hold for any cluster and any jobs, checked at every pass of a replay.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::simulate::Run;

pub(super) fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        cases,
        failure_persistence: None,
        ..Default::default()
    }
}

/// Most clusters are small. Some have enough nodes for the other search to be used.
fn any_node_cores() -> impl Strategy<Value = Vec<u32>> {
    prop_oneof![
        4 => prop::collection::vec(1..9u32, 1..6),
        1 => prop::collection::vec(1..4u32, 65..70),
    ]
}

prop_compose! {
    fn any_reservation(label: &'static str, users: &'static [&'static str])(
        start in 0..400u32,
        length in 1..200u32,
        has_all_nodes in any::<bool>(),
    ) -> ScheduledReservation {
        let mut reservation = single_reservation(label, users, start..start + length);
        if !has_all_nodes {
            reservation.terms.nodes.push(name("even"));
        }
        reservation
    }
}

prop_compose! {
    /// Every other node has the label `even`, and those nodes make up a second queue.
    pub(super) fn any_cluster()(
        node_cores in any_node_cores(),
        lab in prop::option::of(any_reservation("lab", &["u0"])),
        repair in prop::option::of(any_reservation("repair", &[])),
        depth in 1..4u16,
        user_limit in prop::option::of(4..20u32),
        slack_s in 0..3u32,
    ) -> ClusterView {
        let mut cluster = cluster(&node_cores);
        cluster.slack_s = slack_s;
        cluster.policy.depth = depth.try_into().unwrap();
        cluster.reservations = lab.into_iter().chain(repair).collect();
        for node in cluster.nodes.iter_mut().step_by(2) {
            node.labels.push(name("even"));
        }
        cluster.queues.push(Queue {
            nodes: vec![name("even")],
            priority: 1,
            max_running_cores_per_user: user_limit,
            ..Queue::open(name("other"))
        });
        cluster
    }
}

#[derive(Debug)]
pub(super) struct Submission {
    /// The time since the submission before this one.
    gap_s: u32,
    pub job: TestJob,
    run_s: u32,
}

prop_compose! {
    fn any_submission()(
        gap_s in 0..20u32,
        user in 0..3u8,
        queue in prop_oneof![Just("batch"), Just("other")],
        ranks in prop_oneof![1..6u32, 1..60u32],
        nodes in prop::option::weighted(0.3, 1..5u32),
        threads in 1..3u32,
        memory_mb in prop::option::weighted(0.3, 1..9000u64),
        time_limit_s in 1..150u32,
        exclusive in prop::bool::weighted(0.15),
        run_s in 1..200u32,
    ) -> Submission {
        let mut job = job(&format!("u{user}"), ranks, time_limit_s).queue(queue);
        job.request.nodes = nodes.map(|nodes| nodes.min(ranks));
        job.request.threads = threads;
        job.request.memory_mb = memory_mb;
        job.request.exclusive = exclusive;
        Submission { gap_s, job, run_s }
    }
}

pub(super) fn any_submissions() -> impl Strategy<Value = Vec<Submission>> {
    prop::collection::vec(any_submission(), 1..40)
}

/// Returns the jobs that the cluster accepts.
pub(super) fn accepted<'a>(
    cluster: &ClusterView,
    submissions: &'a [Submission],
) -> Vec<Arrival<'a>> {
    let mut clock_s = 0;
    let mut arrivals = Vec::new();
    for Submission { gap_s, job, run_s } in submissions {
        clock_s += gap_s;
        if job.shape(cluster).is_ok() {
            arrivals.push(Arrival {
                at: at(clock_s),
                run_s: *run_s,
                ..job.arrival(cluster)
            });
        }
    }
    arrivals
}

pub(super) fn run_all(cluster: &ClusterView, jobs: &[Arrival]) -> Vec<Run> {
    let runs = replay(cluster, jobs, |_, _| ());
    runs.into_iter()
        .map(|run| run.expect("no job is left waiting"))
        .collect()
}

fn resources_of(run: &Run) -> Resources {
    run.parts.iter().map(|part| part.resources).sum()
}

pub(super) fn is_running_at(run: &Run, time: Timestamp) -> bool {
    (run.start..run.end).contains(&time)
}

fn assert_request_is_met(request: &Request, run: &Run) {
    let ranks: u32 = run.parts.iter().map(|part| part.ranks).sum();
    assert_eq!(ranks, request.ranks);
    if let Some(nodes) = request.nodes {
        assert_eq!(run.parts.len(), nodes as usize);
    }
    if let Some(memory_mb) = request.memory_mb {
        assert!(resources_of(run).memory_mb >= memory_mb);
    }
}

fn assert_nodes_are_not_overbooked(cluster: &ClusterView, runs: &[Run], time: Timestamp) {
    for node in &cluster.nodes {
        let booked: Resources = runs
            .iter()
            .filter(|run| is_running_at(run, time))
            .flat_map(|run| &run.parts)
            .filter(|part| part.node == node.name)
            .map(|part| part.resources)
            .sum();
        assert!(booked.fits_in(node.resources), "{booked:?} on {node:?}");
    }
}

fn assert_nodes_are_allowed(cluster: &ClusterView, job: &Arrival, run: &Run) {
    let queue = cluster.queue(&job.claim.needs.queue).unwrap();
    let latest_end = run
        .start
        .plus_seconds(job.request.time_limit_s + cluster.slack_s);

    for part in &run.parts {
        let node = cluster
            .nodes
            .iter()
            .find(|node| node.name == part.node)
            .unwrap();
        assert!(node.is_among(&queue.nodes));
        if job.request.exclusive {
            assert_eq!(
                part.resources,
                Resources::new(node.resources.cores, node.resources.memory_mb)
            );
        }
        for ScheduledReservation { terms, windows } in &cluster.reservations {
            if node.is_among(&terms.nodes) && !terms.admits(&job.claim.user, &[]) {
                assert!(latest_end <= windows[0].start || run.start >= windows[0].end);
            }
        }
    }
}

pub(super) fn assert_nothing_is_infringed(cluster: &ClusterView, jobs: &[Arrival]) {
    let runs = run_all(cluster, jobs);
    for (job, run) in jobs.iter().zip(&runs) {
        assert_request_is_met(&job.request, run);
        assert_nodes_are_not_overbooked(cluster, &runs, run.start);
        assert_nodes_are_allowed(cluster, job, run);

        let owners_cores: u32 = jobs
            .iter()
            .zip(&runs)
            .filter(|(other, other_run)| {
                other.claim == job.claim && is_running_at(other_run, run.start)
            })
            .map(|(_, other_run)| resources_of(other_run).cores)
            .sum();
        let queue = cluster.queue(&job.claim.needs.queue).unwrap();
        assert!(owners_cores <= queue.max_running_cores_per_user.unwrap_or(u32::MAX));
    }
}

pub(super) fn assert_head_is_not_delayed(snapshot: &Snapshot, schedule: &Schedule) {
    let Some(head) = schedule.bookings.first() else {
        return;
    };
    let pending_job = |id| *snapshot.pending.iter().find(|job| job.id == id).unwrap();

    // The head gets the same start if it waits alone, once all of this pass's jobs have started.
    let mut running = snapshot.running.to_vec();
    for start in &schedule.starts {
        let job = pending_job(start.job);
        running.push(Running {
            id: job.id,
            claim: job.claim,
            parts: &start.parts,
            started_at: snapshot.now,
            time_limit_s: job.request.time_limit_s,
            array: None,
        });
    }
    let alone = plan(&Snapshot {
        running: &running,
        pending: &[pending_job(head.job)],
        ..*snapshot
    });
    assert_eq!(alone.bookings[0].start, head.start);

    // And that start is no later than if nothing had been allowed past it.
    let mut strict_cluster = snapshot.cluster.clone();
    strict_cluster.policy.backfill = false;
    let strict = plan(&Snapshot {
        cluster: &strict_cluster,
        ..*snapshot
    });
    assert_eq!(strict.bookings.first(), Some(head));
}

pub(super) fn assert_every_wait_is_explained(snapshot: &Snapshot, schedule: &Schedule) {
    let waits = &schedule.waits;
    assert_eq!(schedule.starts.len() + waits.len(), snapshot.pending.len());

    let mut positions: Vec<u32> = waits.iter().map(|wait| wait.position).collect();
    positions.sort_unstable();
    assert!(positions.into_iter().eq(1..=waits.len() as u32));

    for waiting in waits.iter().map(Waiting::from) {
        assert!(waiting.estimated_start >= Some(snapshot.now), "{waiting:?}");
        assert!(waiting.message.starts_with("Waiting"), "{waiting:?}");
        assert!(!waiting.message.contains("behind 0"), "{waiting:?}");
    }
}

/// A job needs the whole cluster. Its owner has used the most, its queue has the lowest priority,
/// and small jobs never stop coming.
fn assert_large_job_does_not_starve(node_cores: &[u32], small_job_hours: &[u32], priority: i32) {
    let mut cluster = cluster(node_cores);
    cluster.queues.push(Queue {
        priority,
        ..Queue::open(name("other"))
    });

    let all_cores = node_cores.iter().sum();
    let mut jobs = vec![
        job("big", all_cores, 20 * HOUR),
        job("big", all_cores, HOUR).submitted(1),
    ];
    for (index, hours) in (0..).zip(small_job_hours) {
        // Half of the small jobs are by somebody new, and some are by the large job's owner.
        let user = match index % 4 {
            1 => "big".to_owned(),
            3 => "small".to_owned(),
            _ => format!("new{index}"),
        };
        let small_job = job(&user, all_cores.div_ceil(2), hours * HOUR);
        jobs.push(small_job.queue("other").submitted(2 + index * HOUR / 2));
    }
    let arrivals: Vec<Arrival> = jobs.iter().map(|job| job.arrival(&cluster)).collect();
    let runs = run_all(&cluster, &arrivals);
    let large_start = runs[1].start;

    // After this time, the large job's age has made up for its fair share and its queue.
    let caught_up = at((cluster.policy.fair_share_weight + priority as u32 + 1) * HOUR);
    let (earlier, later) = runs.split_at(arrivals.partition_point(|job| job.at <= caught_up));

    // A later job may pass it only by filling a gap beside an earlier one.
    for run in later.iter().filter(|run| run.start < large_start) {
        let is_beside_earlier = earlier
            .iter()
            .any(|other| run.start < other.end && other.end <= large_start);
        assert!(
            run.end <= large_start && is_beside_earlier,
            "{run:?} passed a job that started at {large_start}"
        );
    }
}

proptest! {
    #![proptest_config(config(250))]

    #[test]
    fn every_job_runs_and_no_core_byte_limit_or_reservation_is_infringed(
        cluster in any_cluster(),
        submissions in any_submissions(),
    ) {
        assert_nothing_is_infringed(&cluster, &accepted(&cluster, &submissions));
    }

    #[test]
    fn backfill_never_delays_the_head(cluster in any_cluster(), submissions in any_submissions()) {
        replay(&cluster, &accepted(&cluster, &submissions), assert_head_is_not_delayed);
    }

    #[test]
    fn every_waiting_job_has_a_reason_a_position_and_a_start(
        cluster in any_cluster(),
        submissions in any_submissions(),
    ) {
        replay(&cluster, &accepted(&cluster, &submissions), assert_every_wait_is_explained);
    }

    #[test]
    fn a_plan_is_repeatable(cluster in any_cluster(), submissions in any_submissions()) {
        replay(&cluster, &accepted(&cluster, &submissions), |snapshot, schedule| {
            assert_eq!(&plan(snapshot), schedule);
        });
    }
}

proptest! {
    #![proptest_config(config(20))]

    #[test]
    fn no_job_starves(
        node_cores in prop::collection::vec(1..5u32, 1..4),
        small_job_hours in prop::collection::vec(1..4u32, 150),
        priority in 0..10i32,
    ) {
        assert_large_job_does_not_starve(&node_cores, &small_job_hours, priority);
    }
}
