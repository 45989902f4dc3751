use skep_model::{Condition, Dependency, Group, JobId, WaitReason, Waiting};

use super::*;
use crate::simulate::replay;

const HOUR: u32 = 3600;

/// When each job starts, in seconds.
fn starts(site: &ClusterView, jobs: &[(u32, &'static Claim, Request)]) -> Vec<u64> {
    let arrivals: Vec<_> = jobs
        .iter()
        .map(|&(second, claim, request)| arrival(site, second, claim, request))
        .collect();
    replay(site, &arrivals, |_, _| ())
        .into_iter()
        .map(|run| run.unwrap().start.since(at(0)).as_secs())
        .collect()
}

/// One pass over an idle cluster. Ids count from 1.
fn pass(
    site: &ClusterView,
    jobs: &[(&'static Claim, Request)],
    adjust: impl Fn(&mut [Pending]),
) -> Schedule {
    let shapes: Vec<Shape> = jobs
        .iter()
        .map(|&(claim, request)| shape_of(site, claim, request).unwrap())
        .collect();
    let pending = |((&(claim, request), shape), id)| Pending {
        followers: 0,
        id: JobId(id),
        claim,
        request,
        shape,
        gate: Gate::Open,
        eligible_at: at(0),
        array: None,
    };
    let mut pending: Vec<Pending> = jobs.iter().zip(&shapes).zip(1..).map(pending).collect();
    adjust(&mut pending);
    plan(&Snapshot {
        site,
        ledger: &Ledger::default(),
        running: &[],
        pending: &pending,
        now: at(0),
    })
}

fn layout(site: &ClusterView, claim: &'static Claim, request: Request) -> String {
    let parts = pass(site, &[(claim, request)], |_| ())
        .starts
        .remove(0)
        .parts;
    parts
        .iter()
        .map(|part| format!("{}:{}/{}", part.node, part.ranks, part.resources.cores))
        .collect::<Vec<_>>()
        .join(" ")
}

fn said(schedule: &Schedule) -> Vec<(String, Option<u64>)> {
    (1..20)
        .filter_map(|id| schedule.wait_of(JobId(id)))
        .map(Waiting::from)
        .map(|wait| {
            (
                wait.message,
                wait.estimated_start
                    .map(|start| start.since(at(0)).as_secs()),
            )
        })
        .collect()
}

#[test]
fn a_job_takes_the_tightest_node_and_as_few_as_it_can_unless_it_asks_otherwise() {
    let small = site(&[8, 2, 4]);
    // With many nodes, another search is used.
    for site in [&small, &site(&[[8, 2, 4].as_slice(), &[1; 100]].concat())] {
        let on = |request| layout(site, claim("ada"), request);
        assert_eq!(on(ranks(3, 1)), "bee2:3/3");
        assert_eq!(on(ranks(10, 1)), "bee0:8/8 bee1:2/2");
        assert_eq!(
            on(Request {
                nodes: Some(3),
                ..ranks(7, 1)
            }),
            "bee2:3/3 bee1:2/2 bee0:2/2"
        );
        assert_eq!(
            on(Request {
                exclusive: true,
                ..ranks(3, 1)
            }),
            "bee2:3/4"
        );
        assert_eq!(
            on(Request {
                memory_mb: Some(5000),
                ..ranks(1, 1)
            }),
            "bee0:1/1"
        );
    }
    assert_eq!(
        layout(&site(&[2, 4]), claim("ada"), ranks(48, 1)),
        "bee1:32/4 bee0:16/2"
    );
}

#[test]
fn a_job_goes_only_to_nodes_with_its_software_labels_and_names() {
    let mut site = site(&[8, 2, 4, 3]);
    site.nodes[1].mpis[0].name = "mpich/4".into();
    site.nodes[2].labels.push(name("fast"));
    site.nodes[3].arch = "aarch64".into();
    let on = |needs| layout(&site, claim_with("ada", None, needs), ranks(1, 1));
    assert_eq!(
        on(NodeRequirements {
            mpi: "mpich/4".into(),
            ..needs()
        }),
        "bee1:1/1"
    );
    assert_eq!(
        on(NodeRequirements {
            labels: vec![name("fast")],
            ..needs()
        }),
        "bee2:1/1"
    );
    assert_eq!(
        on(NodeRequirements {
            hosts: vec!["bee0".parse().unwrap()],
            ..needs()
        }),
        "bee0:1/1"
    );
    assert_eq!(
        on(NodeRequirements {
            arch: choose_arch(&site, &needs()),
            ..needs()
        }),
        "bee2:1/1"
    );
}

#[test]
fn what_can_never_run_is_refused_with_the_cause() {
    let mut site = site(&[2, 4]);
    site.queues.push(Queue {
        max_time_s: Some(60),
        max_cores: Some(3),
        users: vec!["ada".parse().unwrap()],
        nodes: vec![name("bee1")],
        ..Queue::open(name("short"))
    });
    let weeks: Vec<_> = (0..8)
        .map(|week| (week * 168 * HOUR + HOUR, week * 168 * HOUR + 3 * HOUR))
        .collect();
    site.reservations
        .push(reserved("lab", &[], &["bob"], &weeks));
    let short = || NodeRequirements {
        queue: name("short"),
        ..needs()
    };
    let refusals = [
        (
            "ada",
            needs(),
            ranks(49, 1),
            "49 ranks is more than queue \"batch\" can ever give (48, at 8 to a core). Ask for fewer.",
        ),
        (
            "ada",
            needs(),
            Request {
                nodes: Some(3),
                ..ranks(3, 1)
            },
            "3 nodes is more than queue \"batch\" has (2)",
        ),
        (
            "ada",
            needs(),
            Request {
                memory_mb: Some(9000),
                ..ranks(1, 1)
            },
            "can ever give (4000 MiB)",
        ),
        (
            "ada",
            NodeRequirements {
                labels: vec![name("gpu")],
                ..needs()
            },
            ranks(1, 1),
            "has the labels gpu",
        ),
        (
            "ada",
            NodeRequirements {
                hosts: vec!["bee0".parse().unwrap()],
                ..short()
            },
            ranks(1, 1),
            "does not have bee0",
        ),
        ("bob", short(), ranks(1, 1), "not open to bob"),
        ("ada", short(), ranks(1, 61), "allows (1 min)"),
        ("ada", short(), ranks(4, 1), "gives a job (3 cores)"),
        (
            "ada",
            short(),
            Request {
                exclusive: true,
                ..ranks(1, 1)
            },
            "Whole nodes for this job have 4 cores",
        ),
        (
            "ada",
            needs(),
            ranks(1, 167 * HOUR),
            "never leave its nodes free for 6 d 23 h",
        ),
        (
            "ada",
            NodeRequirements {
                reservation: Some(name("lab")),
                ..needs()
            },
            ranks(1, 1),
            "not for ada",
        ),
    ];
    for (user, needs, request, cause) in refusals {
        let refusal = shape_of(&site, claim_with(user, None, needs), request)
            .unwrap_err()
            .to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(
        shape_of(&site, claim("ada"), ranks(1, 166 * HOUR)).is_ok()
            && shape_of(&site, claim("bob"), ranks(1, 168 * HOUR)).is_ok()
    );
}

#[test]
fn a_short_job_fills_the_gap_before_the_head_and_a_long_one_does_not() {
    let site = site(&[4]);
    let ada = claim("ada");
    let jobs = [
        (0, ada, ranks(3, 100)),
        (1, ada, ranks(4, 50)),
        (2, ada, ranks(1, 99)),
        (3, ada, ranks(1, 97)),
    ];
    assert_eq!(starts(&site, &jobs), [0, 100, 150, 3]);
    let policy = Policy {
        first_come_first_served: true,
        backfill: false,
        ..Policy::default()
    };
    assert_eq!(
        starts(&ClusterView { policy, ..site }, &jobs),
        [0, 100, 150, 150]
    );
}

#[test]
fn one_users_thousand_jobs_do_not_keep_anothers_first_waiting() {
    let site = site(&[2]);
    let mut jobs = vec![(0, claim("ada"), ranks(1, HOUR)); 1000];
    jobs.push((100 * HOUR + 1, claim("bob"), ranks(2, HOUR)));
    assert_eq!(starts(&site, &jobs)[1000], u64::from(101 * HOUR));
}

#[test]
fn the_cluster_is_shared_among_groups_by_their_shares_and_then_among_their_users() {
    let mut site = site(&[8]);
    site.groups = [("physics", 3), ("class", 1)]
        .map(|(group, shares)| Group {
            name: name(group),
            shares,
            members: Vec::new(),
        })
        .into();
    let users = [
        ("ada", "physics"),
        ("bob", "class"),
        ("cy", "class"),
        ("di", "class"),
    ]
    .map(|(user, group)| claim_with(user, Some(group), needs()));
    let jobs: Vec<_> = users
        .iter()
        .flat_map(|&user| [(0, user, ranks(1, 600)); 400])
        .collect();
    let starts = starts(&site, &jobs);
    // By then 480 have started, of which 360 are ada's due, and 40 each of the others'.
    let done: Vec<usize> = starts
        .chunks(400)
        .map(|own| {
            own.iter()
                .filter(|&&start| start < u64::from(10 * HOUR))
                .count()
        })
        .collect();
    assert!(
        done[0].abs_diff(360) < 20 && done[1..].iter().all(|done| done.abs_diff(40) < 8),
        "{done:?}"
    );
}

#[test]
fn usage_fades_with_its_half_life_and_a_queues_priority_counts() {
    let mut site = site(&[1]);
    let [ada, bob] = ["ada", "bob"].map(claim);
    site.policy.half_life = HOUR;
    // Ada has used four times as much as Bob, but three half-lives and more before him.
    let jobs = [
        (0, ada, ranks(1, 4 * HOUR)),
        (7 * HOUR, bob, ranks(1, HOUR)),
        (8 * HOUR, bob, ranks(1, 1)),
        (8 * HOUR, ada, ranks(1, 1)),
    ];
    assert!(starts(&site, &jobs)[3] < starts(&site, &jobs)[2]);
    site.policy.half_life = 100 * HOUR;
    assert!(starts(&site, &jobs)[3] > starts(&site, &jobs)[2]);
    site.queues.push(Queue {
        priority: 24,
        ..Queue::open(name("urgent"))
    });
    let hurried = [
        &jobs[..3],
        &[(
            8 * HOUR,
            claim_with(
                "ada",
                None,
                NodeRequirements {
                    queue: name("urgent"),
                    ..needs()
                },
            ),
            ranks(1, 1),
        )],
    ]
    .concat();
    assert_eq!(starts(&site, &hurried)[3], u64::from(8 * HOUR));
}

#[test]
fn a_reservation_is_for_its_people_and_maintenance_for_nobody() {
    let mut site = site(&[2]);
    site.reservations = vec![
        reserved("lab", &[], &["bob"], &[(100, 200)]),
        reserved("upgrade", &[], &[], &[(200, 300)]),
    ];
    let bound = claim_with(
        "bob",
        None,
        NodeRequirements {
            reservation: Some(name("lab")),
            ..needs()
        },
    );
    let jobs = [
        (0, claim("ada"), ranks(1, 101)),
        (0, claim("ada"), ranks(1, 100)),
        (0, claim("bob"), ranks(1, 200)),
        (0, bound, ranks(1, 50)),
    ];
    assert_eq!(starts(&site, &jobs), [300, 0, 0, 100]);
    let schedule = pass(
        &site,
        &jobs.map(|(_, claim, request)| (claim, request)),
        |_| (),
    );
    assert_eq!(
        said(&schedule),
        [
            (
                "Waiting: its time limit would overlap the maintenance \"upgrade\".".into(),
                Some(300)
            ),
            (
                "Waiting for the reservation \"lab\" to begin.".into(),
                Some(100)
            )
        ]
    );
}

#[test]
fn a_user_at_the_queues_limit_waits_in_order_and_others_go_past() {
    let mut site = site(&[8]);
    site.queues[0].max_running_cores_per_user = Some(3);
    let jobs = [
        (claim("ada"), 2),
        (claim("ada"), 2),
        (claim("ada"), 1),
        (claim("bob"), 3),
    ];
    assert_eq!(
        starts(
            &site,
            &jobs.map(|(claim, count)| (0, claim, ranks(count, 10)))
        ),
        [0, 10, 10, 0]
    );
}

#[test]
fn each_kind_of_wait_has_its_sentence_and_its_estimate() {
    let mut site = site(&[4, 2]);
    let ada = claim("ada");
    site.nodes[1].is_up = false;
    let mut jobs = vec![
        (ada, ranks(3, 600)),
        (ada, ranks(4, 60)),
        (ada, ranks(2, 6000)),
        (ada, ranks(5, 60)),
    ];
    jobs.extend([(ada, ranks(1, 60)); 5]);
    let schedule = pass(&site, &jobs, |jobs| {
        jobs[4].gate = Gate::Held;
        jobs[5].eligible_at = at(5000);
        jobs[6].gate = Gate::After(&[Dependency {
            condition: Condition::AfterOk,
            job: JobId(2),
            index: None,
        }]);
        jobs[7..]
            .iter_mut()
            .for_each(|job| job.array = Some((JobId(0), Some(1))));
    });
    let expected = [
        (
            "Waiting for 4 cores; 1 is free. Expected to start when job 1 ends.",
            Some(600),
        ),
        ("Waiting behind 1 job of higher priority.", Some(660)),
        (
            "Waiting for a node to come back: the one that is up cannot hold this job.",
            None,
        ),
        ("Held until it is released.", None),
        ("Waiting for its earliest start.", Some(5000)),
        ("Waiting for job 2 to succeed.", Some(660)),
        (
            "Waiting its turn: the array runs 1 job at a time.",
            Some(60),
        ),
    ];
    assert_eq!(
        said(&schedule),
        expected.map(|(message, start)| (message.to_owned(), start))
    );
    assert_eq!(
        (schedule.starts.len(), schedule.next_change),
        (2, Some(at(600)))
    );

    let hungry = Request {
        memory_mb: Some(3000),
        ..ranks(1, 60)
    };
    assert_eq!(
        Waiting::from(&pass(&site, &[(ada, hungry); 2], |_| ()).waits[0]).reason,
        WaitReason::Memory
    );
}

fn started(schedule: &Schedule) -> Vec<i64> {
    schedule.starts.iter().map(|start| start.job.0).collect()
}

#[test]
fn the_head_keeps_its_booking_while_one_of_its_nodes_is_out_of_touch() {
    let mut site = site(&[2, 2]);
    let ada = claim("ada");
    site.nodes[1].is_up = false;
    site.nodes[1].is_away = true;
    let schedule = pass(&site, &[(ada, ranks(4, 60)), (ada, ranks(1, 6000))], |_| ());
    assert_eq!(
        (started(&schedule), &*said(&schedule)[0].0),
        (vec![], "Waiting for bee1, which is out of touch.")
    );
}

#[test]
fn each_queues_head_is_booked_however_many_wait_in_another() {
    let mut site = site(&[1, 2]);
    site.queues[0].nodes = vec![name("bee1")];
    site.queues.push(Queue {
        priority: 99,
        nodes: vec![name("bee0")],
        ..Queue::open(name("other"))
    });
    let mut jobs = vec![
        (claim("ada"), ranks(1, 60)),
        (claim("ada"), ranks(2, 60)),
        (claim("ada"), ranks(1, 6000)),
    ];
    jobs.extend(
        [(
            claim_with(
                "bob",
                None,
                NodeRequirements {
                    queue: name("other"),
                    ..needs()
                },
            ),
            ranks(1, 60),
        ); 30],
    );
    assert_eq!(started(&pass(&site, &jobs, |_| ())), [4, 1]);
    site.policy.backfill = false;
    assert_eq!(
        started(&pass(&site, &jobs, |_| ())),
        [4, 1],
        "nor does a booking hold up jobs for other nodes"
    );
}

#[test]
fn a_job_is_booked_in_its_reservation_before_that_begins_and_is_told_when_it_is_full() {
    let mut site = site(&[2]);
    site.reservations = vec![reserved("lab", &[], &["ada", "bob"], &[(100, 200)])];
    let bound = claim_with(
        "ada",
        None,
        NodeRequirements {
            reservation: Some(name("lab")),
            ..needs()
        },
    );
    let jobs = [
        (bound, ranks(2, 50)),
        (claim("bob"), ranks(1, 500)),
        (bound, ranks(2, 500)),
    ];
    let expected = [
        ("Waiting for the reservation \"lab\" to begin.", Some(100)),
        ("Waiting behind 1 job of higher priority.", Some(150)),
        (
            "Waiting: other jobs may keep the nodes of the reservation \"lab\" until it is over.",
            None,
        ),
    ];
    assert_eq!(
        said(&pass(&site, &jobs, |_| ())),
        expected.map(|(message, start)| (message.to_owned(), start))
    );

    site.policy.backfill = false;
    assert_eq!(
        starts(
            &site,
            &[
                (100, claim("cy"), ranks(1, 60)),
                (101, claim("ada"), ranks(1, 60))
            ]
        ),
        [200, 101]
    );
    assert_eq!(
        said(&pass(&site, &[(claim("cy"), ranks(1, 60))], |jobs| jobs
            [0]
        .eligible_at =
            at(90)))[0]
            .1,
        Some(200)
    );
}

#[test]
fn a_users_own_shares_count_within_a_group_and_without_one() {
    let mut site = site(&[1]);
    site.shares.insert("bob".parse().unwrap(), 3);
    for group in [None, Some("class")] {
        let users = ["ada", "bob"].map(|user| claim_with(user, group, needs()));
        site.policy.fair_share_weight = 1000;
        let starts = starts(
            &site,
            &users
                .repeat(100)
                .into_iter()
                .map(|claim| (0, claim, ranks(1, HOUR)))
                .collect::<Vec<_>>(),
        );
        let adas = starts
            .iter()
            .step_by(2)
            .filter(|&&start| start < u64::from(100 * HOUR))
            .count();
        assert!(
            (22..=32).contains(&adas),
            "{adas} of the first 100 in {group:?}"
        );
    }
}

#[test]
fn a_job_spans_only_nodes_that_can_share_its_folder() {
    let mut site = site(&[4, 2, 2, 3, 3]);
    let on_storage = skep_model::FolderSharing {
        can_mount: false,
        storage: Some(7),
    };
    site.nodes[0].sharing = Default::default();
    site.nodes[3].sharing = on_storage;
    site.nodes[4].sharing = on_storage;
    let nodes_of = |request: Request| {
        let shape = shape_of(&site, claim("ada"), request)?;
        let class = timeline::Class::new(&site, &needs(), Vec::new(), true);
        let demand = timeline::Demand {
            request: &request,
            shape: &shape,
            class: &class,
        };
        let slots = timeline::Timeline::new(&site, &[], at(0))
            .fit_now(&demand)
            .unwrap();
        Ok::<_, NeverFits>(slots.iter().map(|slot| slot.node).collect::<Vec<_>>())
    };
    let on_nodes = |nodes| Request {
        nodes: Some(nodes),
        ..ranks(4, 60)
    };

    assert_eq!(nodes_of(ranks(4, 60)).unwrap(), [0]);
    assert_eq!(nodes_of(on_nodes(2)).unwrap(), [1, 2]);
    assert_eq!(nodes_of(ranks(6, 60)).unwrap(), [3, 4]);
    assert!(
        nodes_of(on_nodes(3))
            .unwrap_err()
            .to_string()
            .contains("share a job's folder")
    );
}
