//! What must hold for any cluster and any jobs, checked at every pass of a replay.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_model::{NodeAssignment, Waiting};

use super::*;
use crate::simulate::{Run, replay};

fn any_site() -> impl Strategy<Value = ClusterView> {
    let cores = prop_oneof![4 => prop::collection::vec(1..9u32, 1..6), 1 => prop::collection::vec(1..4u32, 65..70)];
    let window = prop::option::of((0..400u32, 1..200u32, any::<bool>()));
    (
        cores,
        [window.clone(), window],
        1..4u16,
        prop::option::of(4..20u32),
        0..3u32,
    )
        .prop_map(|(cores, windows, depth, limit, slack_s)| {
            let mut site = ClusterView {
                slack_s,
                ..site(&cores)
            };
            site.nodes
                .iter_mut()
                .step_by(2)
                .for_each(|node| node.labels.push(name("even")));
            site.policy.depth = depth.try_into().unwrap();
            site.queues.push(Queue {
                nodes: vec![name("even")],
                priority: 1,
                max_running_cores_per_user: limit,
                ..Queue::open(name("other"))
            });
            for ((start, length, everywhere), (label, users)) in windows
                .into_iter()
                .flatten()
                .zip([("lab", &["u0"][..]), ("repair", &[])])
            {
                site.reservations.push(reserved(
                    label,
                    if everywhere { &[] } else { &["even"] },
                    users,
                    &[(start, start + length)],
                ));
            }
            site
        })
}

type Wish = (u32, u8, bool, Request, u32);

fn any_jobs() -> impl Strategy<Value = Vec<Wish>> {
    let fields = (
        prop_oneof![1..6u32, 1..60u32],
        prop::option::weighted(0.3, 1..5u32),
        1..3u32,
        prop::option::weighted(0.3, 1..9000u64),
        1..150u32,
        prop::bool::weighted(0.15),
    );
    let request = fields.prop_map(
        |(ranks, nodes, threads, memory_mb, time_limit_s, exclusive)| Request {
            node_memory_mb: None,
            ranks,
            nodes: nodes.map(|nodes| nodes.min(ranks)),
            threads,
            memory_mb,
            time_limit_s,
            exclusive,
        },
    );
    prop::collection::vec((0..20u32, 0..3u8, any::<bool>(), request, 1..200u32), 1..40)
}

fn arrivals(site: &ClusterView, wishes: Vec<Wish>) -> Vec<Arrival<'static>> {
    let mut clock = 0;
    let arrival = |(gap, user, in_other, request, run_s): Wish| {
        clock += gap;
        let claim = claim_with(
            &format!("u{user}"),
            None,
            NodeRequirements {
                queue: name(if in_other { "other" } else { "batch" }),
                ..needs()
            },
        );
        Some(Arrival {
            at: at(clock),
            claim,
            request,
            shape: shape_of(site, claim, request).ok()?,
            run_s,
        })
    };
    wishes.into_iter().filter_map(arrival).collect()
}

fn first_booking(snapshot: &Snapshot) -> Option<Booking> {
    plan(snapshot).bookings.into_iter().next()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 250, failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_job_runs_and_no_core_byte_limit_or_reservation_is_infringed(site in any_site(), wishes in any_jobs()) {
        let jobs = arrivals(&site, wishes);
        let runs: Vec<Run> = replay(&site, &jobs, |_, _| ()).into_iter().map(|run| run.expect("no job is left waiting")).collect();
        for (job, run) in jobs.iter().zip(&runs) {
            prop_assert_eq!(run.parts.iter().map(|part| part.ranks).sum::<u32>(), job.request.ranks);
            prop_assert!(job.request.nodes.is_none_or(|nodes| nodes as usize == run.parts.len()));
            prop_assert!(job.request.memory_mb.is_none_or(|memory| memory <= run.parts.iter().map(|part| part.resources.memory_mb).sum()));
            let beside = || jobs.iter().zip(&runs).filter(|(_, other)| (other.start..other.end).contains(&run.start));
            for part in &run.parts {
                let node = site.nodes.iter().find(|node| node.name == part.node).unwrap();
                let here: Vec<&NodeAssignment> = beside().flat_map(|(_, other)| &other.parts).filter(|other| other.node == node.name).collect();
                prop_assert!(here.iter().map(|part| part.resources.cores).sum::<u32>() <= node.resources.cores);
                prop_assert!(here.iter().map(|part| part.resources.memory_mb).sum::<u64>() <= node.resources.memory_mb);
                prop_assert!(!job.request.exclusive || part.resources.cores == node.resources.cores);
                prop_assert!(node.is_among(&site.queue(&job.claim.needs.queue).unwrap().nodes));
                let limit = run.start.plus_seconds(job.request.time_limit_s + site.slack_s);
                for ScheduledReservation { terms, windows } in site.reservations.iter().filter(|reserved| node.is_among(&reserved.terms.nodes)) {
                    prop_assert!(terms.admits(&job.claim.user, &[]) || limit <= windows[0].start || run.start >= windows[0].end);
                }
            }
            let own: Vec<_> = beside().filter(|(other, _)| other.claim == job.claim).map(|(_, run)| run.parts.iter().map(|part| part.resources.cores).sum::<u32>()).collect();
            let limit = site.queue(&job.claim.needs.queue).unwrap().max_running_cores_per_user;
            prop_assert!(limit.is_none_or(|limit| own.iter().sum::<u32>() <= limit));
        }
    }

    #[test]
    fn backfill_never_delays_the_head(site in any_site(), wishes in any_jobs()) {
        replay(&site, &arrivals(&site, wishes), |snapshot, schedule| {
            let Some(head) = schedule.bookings.first() else { return };
            // The head alone, on the cluster as it is once all of this pass's jobs have started.
            let job = |id| *snapshot.pending.iter().find(|job| job.id == id).unwrap();
            let started = schedule.starts.iter().map(|start| {
                let Pending { id, claim, request, .. } = job(start.job);
                Running { id, claim, parts: &start.parts, started_at: snapshot.now, time_limit_s: request.time_limit_s, array: None }
            });
            let running: Vec<Running> = snapshot.running.iter().copied().chain(started).collect();
            let pending = [job(head.job)];
            assert_eq!(first_booking(&Snapshot { running: &running, pending: &pending, ..*snapshot }).unwrap().start, head.start);

            // And it is no later than if nothing had been allowed past it.
            let strict = ClusterView { policy: Policy { backfill: false, ..site.policy.clone() }, ..site.clone() };
            assert_eq!(first_booking(&Snapshot { site: &strict, ..*snapshot }).as_ref(), Some(head));
        });
    }

    #[test]
    fn every_waiting_job_has_a_reason_a_place_and_a_start_and_a_plan_is_repeatable(site in any_site(), wishes in any_jobs()) {
        replay(&site, &arrivals(&site, wishes), |snapshot, schedule| {
            assert_eq!(&plan(snapshot), schedule);
            assert_eq!(schedule.starts.len() + schedule.waits.len(), snapshot.pending.len());
            let mut places: Vec<u32> = schedule.waits.iter().map(|wait| wait.position).collect();
            places.sort_unstable();
            assert!(places.into_iter().eq(1..=schedule.waits.len() as u32));
            for waiting in schedule.waits.iter().map(Waiting::from) {
                assert!(waiting.estimated_start.is_some_and(|start| start >= snapshot.now), "{waiting:?}");
                assert!(waiting.message.starts_with("Waiting") && !waiting.message.contains("behind 0"), "{waiting:?}");
            }
        });
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 20, failure_persistence: None, ..Default::default() })]

    /// Its owner has used the most, its queue has the lowest priority, and small jobs never stop coming.
    #[test]
    fn no_job_starves(cores in prop::collection::vec(1..5u32, 1..4), lengths in prop::collection::vec(1..4u32, 150), priority in 0..10i32) {
        const HOUR: u32 = 3600;
        let mut site = site(&cores);
        site.queues.push(Queue { priority, ..Queue::open(name("other")) });
        let all = cores.iter().sum();
        let mut jobs = vec![arrival(&site, 0, claim("big"), ranks(all, 20 * HOUR)), arrival(&site, 1, claim("big"), ranks(all, HOUR))];
        for (hour, length) in (0..).zip(lengths) {
            // Half of them are by somebody new, and some are the large job's owner's own.
            let user = [format!("new{hour}"), "big".into(), format!("new{hour}"), "small".into()][hour as usize % 4].clone();
            let small = arrival(&site, 2 + hour * HOUR / 2, claim_with(&user, None, NodeRequirements { queue: name("other"), ..needs() }), ranks(all.div_ceil(2), length * HOUR));
            jobs.push(small);
        }
        // It can be passed only by jobs that came before its age made up for share and queue.
        let caught_up = at((site.policy.fair_share_weight + priority as u32 + 1) * HOUR);
        let runs = replay(&site, &jobs, |_, _| ());
        let start = runs[1].as_ref().unwrap().start;
        for (job, run) in jobs.iter().zip(&runs).filter(|(job, _)| job.at > caught_up) {
            let Run { start: other, end, .. } = run.as_ref().unwrap();
            let ran_beside_an_earlier = || jobs.iter().zip(&runs).any(|(earlier, run)| earlier.at <= caught_up && run.as_ref().is_some_and(|run| run.end > *other && run.end <= start));
            prop_assert!(*other >= start || (*end <= start && ran_beside_an_earlier()), "{job:?} ran at {other}, before {start}");
        }
    }
}
