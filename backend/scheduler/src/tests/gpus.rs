//! Cards are booked whole, by number and model, and never twice.

use std::collections::HashSet;

use proptest::prelude::*;
use skep_model::{Gpu, NodeAssignment};

use super::properties::{
    accepted, any_cluster, any_submissions, assert_every_wait_is_explained,
    assert_head_is_not_delayed, assert_nothing_is_infringed, config, is_running_at, run_all,
};
use super::*;
use crate::simulate::Run;

fn cards(models: &[&str]) -> Vec<Gpu> {
    let card = |(index, model): (usize, &&str)| Gpu {
        id: format!("card{index}"),
        model: (*model).into(),
        memory_mb: None,
    };
    models.iter().enumerate().map(card).collect()
}

/// Returns a cluster whose nodes have 4 cores each, and cards of these models.
fn with_cards(nodes: &[&[&str]]) -> ClusterView {
    let mut cluster = cluster(&vec![4; nodes.len()]);
    for (node, models) in cluster.nodes.iter_mut().zip(nodes) {
        node.set_cards(&cards(models));
    }
    cluster
}

/// Writes each started job's nodes and cards, as in `bee0:card0,card1`.
fn places(schedule: &Schedule) -> Vec<String> {
    let part = |part: &NodeAssignment| {
        let ids: Vec<&str> = part.gpus.iter().map(|card| &*card.id).collect();
        format!("{}:{}", part.node, ids.join(","))
    };
    schedule
        .starts
        .iter()
        .map(|start| Vec::from_iter(start.parts.iter().map(part)).join(" "))
        .collect()
}

#[test]
fn a_job_gets_cards_of_its_model_and_waits_while_those_are_taken() {
    let cluster = with_cards(&[&["t4", "a100", "a100"]]);
    let jobs = [
        job("ada", 1, 100).gpus("a100:1"),
        job("ada", 1, 100).gpus("a100:2"),
        job("ada", 1, 900).gpus("1"),
    ];

    let schedule = one_pass(&cluster, &jobs);

    assert_eq!(places(&schedule), ["bee0:card1", "bee0:card0"]);
    assert_waits(
        &schedule,
        2,
        "Waiting for 2 a100 GPUs; 1 is free. Expected to start when job 1 ends.",
        Some(100),
    );
}

#[test]
fn only_a_job_that_ends_in_time_may_use_a_card_that_is_booked_for_later() {
    let cluster = with_cards(&[&["t4", "t4"]]);
    let jobs = [(100, "1"), (100, "2"), (101, "1"), (100, "1")]
        .map(|(time_s, gpus)| job("ada", 1, time_s).gpus(gpus));
    assert_eq!(start_times(&cluster, &jobs), [0, 100, 200, 0]);
}

#[test]
fn a_booking_leaves_the_cards_that_are_free_now_to_other_jobs() {
    let mut cluster = with_cards(&[&["t4", "a100"]]);
    cluster.nodes[0].resources.cores = 5;
    let jobs = [
        job("ada", 2, 100).gpus("a100"),
        job("ada", 4, 100).gpus("1"),
        job("ada", 1, 900).gpus("1"),
    ];
    assert_eq!(start_times(&cluster, &jobs), [0, 100, 0]);
}

#[test]
fn a_job_without_cards_keeps_off_nodes_with_cards_while_it_can() {
    for nodes_with_cards in [1, 70] {
        let mut nodes: Vec<&[&str]> = vec![&["t4"]; nodes_with_cards];
        nodes.push(&[]);

        let schedule = one_pass(&with_cards(&nodes), &[job("ada", 3, 9), job("ada", 3, 9)]);

        let without_cards = format!("bee{nodes_with_cards}:");
        assert_eq!(places(&schedule)[0], without_cards);
        assert_eq!(schedule.starts.len(), 2);
    }
}

#[test]
fn a_job_with_cards_is_not_spread_over_more_nodes_than_it_needs() {
    let cluster = with_cards(&[&["t4"], &["t4"]]);
    let jobs = [job("ada", 4, 100).nodes(2), job("ada", 4, 100).gpus("1")];

    let message = "Waiting for 4 cores beside free GPUs; 4 are free there, on 2 nodes. Expected to start when job 1 ends.";
    assert_waits(&one_pass(&cluster, &jobs), 2, message, Some(100));
    assert_eq!(
        places(&one_pass(&cluster, &[job("ada", 5, 9).gpus("1")])),
        ["bee0:card0 bee1:card0"]
    );
}

#[test]
fn a_users_limit_on_cards_holds_back_only_their_jobs_with_cards() {
    let mut cluster = with_cards(&[&["t4", "t4"]]);
    cluster.queues[0].max_running_gpus_per_user = Some(1);
    let jobs = [
        job("ada", 1, 60).gpus("1"),
        job("ada", 1, 60).gpus("1"),
        job("ada", 1, 60),
    ];

    let schedule = one_pass(&cluster, &jobs);

    assert_eq!(started_ids(&schedule), [1, 3]);
    let message =
        "Waiting for its owner's other jobs to end: the queue gives each user 1 GPU at a time.";
    assert_waits(&schedule, 2, message, Some(60));
}

#[test]
fn fair_share_charges_for_cards() {
    let cluster = with_cards(&[&["t4"]]);
    let jobs = [
        job("ada", 1, HOUR).gpus("1"),
        job("bob", 3, HOUR),
        job("ada", 4, HOUR).submitted(1),
        job("bob", 4, HOUR).submitted(2),
    ];
    assert_eq!(start_times(&cluster, &jobs), [0, 0, 2 * HOUR, HOUR]);
}

#[test]
fn what_no_node_or_queue_could_give_is_refused() {
    let mut cluster = with_cards(&[&["t4", "a100"], &["t4", "t4"], &[]]);
    cluster.queues[0].max_gpus = Some(1);
    for (job, cause) in [
        (
            job("ada", 1, 1).gpus("3"),
            "has 3 GPUs. The most that one node has of each model is a100:1, t4:2.",
        ),
        (job("ada", 1, 1).gpus("h100"), "has 1 h100 GPU."),
        (
            job("ada", 1, 1).gpus("1").host("bee2"),
            "in queue \"batch\" has GPUs.",
        ),
        (
            job("ada", 3, 1).gpus("1").nodes(3),
            "3 nodes with 1 GPU each is more than queue \"batch\" has that suit this job (2)",
        ),
        (
            job("ada", 5, 1).gpus("1"),
            "2 GPUs in all is more than queue \"batch\" gives a job (1)",
        ),
    ] {
        let refusal = job.shape(&cluster).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_running_job_keeps_its_card_when_the_nodes_list_changes_and_yields_it_to_a_booking() {
    let mut cluster = with_cards(&[&["t4", "t4"]]);
    let holder = job("ada", 1, 100).gpus("1");
    let parts = one_pass(&cluster, std::slice::from_ref(&holder))
        .starts
        .remove(0)
        .parts;
    let reversed = Vec::from_iter(cards(&["t4", "t4"]).into_iter().rev());
    cluster.nodes[0].set_cards(&reversed);

    let running = [Running {
        id: JobId(1),
        claim: &holder.claim,
        parts: &parts,
        started_at: at(0),
        time_limit_s: 100,
        array: None,
    }];
    let shape = holder.shape(&cluster).unwrap();
    let pending = [2, 3].map(|id| Pending {
        id: JobId(id),
        claim: &holder.claim,
        request: Request {
            time_limit_s: 900,
            ..holder.request
        },
        shape: &shape,
        gate: Gate::Open,
        eligible_at: at(0),
        array: None,
        followers: 0,
    });
    let snapshot = Snapshot {
        cluster: &cluster,
        ledger: &Ledger::default(),
        running: &running,
        pending: &pending,
        now: at(0),
    };

    assert_eq!(places(&plan(&snapshot)), ["bee0:card1"]);
    let limit = extension_limit(&snapshot, &running[0]).unwrap();
    assert_eq!(
        (limit.extra_s, limit.obstacle),
        (0, Obstacle::Booking(JobId(3)))
    );
}

fn assert_cards_are_booked_once(cluster: &ClusterView, jobs: &[Arrival], runs: &[Run]) {
    for (job, run) in jobs.iter().zip(runs) {
        let wanted = job.claim.needs.gpus.as_ref();
        for part in &run.parts {
            let node = cluster
                .nodes
                .iter()
                .find(|node| node.name == part.node)
                .unwrap();
            assert_eq!(part.gpus.len(), usize::from(job.request.gpus));
            assert!(
                part.gpus
                    .iter()
                    .all(|card| node.cards.contains(card) && wanted.unwrap().accepts(card))
            );
        }

        let mut booked = HashSet::new();
        let mut owners_cards = 0;
        for (other, other_run) in jobs
            .iter()
            .zip(runs)
            .filter(|(_, other)| is_running_at(other, run.start))
        {
            let is_same_line = other.claim.user == job.claim.user
                && other.claim.needs.queue == job.claim.needs.queue;
            for part in &other_run.parts {
                for card in &part.gpus {
                    assert!(
                        booked.insert((&part.node, &card.id)),
                        "{card:?} is booked twice"
                    );
                    owners_cards += u32::from(is_same_line);
                }
            }
        }
        let queue = cluster.queue(&job.claim.needs.queue).unwrap();
        assert!(owners_cards <= queue.max_running_gpus_per_user.unwrap_or(u32::MAX));
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn no_card_is_booked_twice(
        mut cluster in any_cluster(),
        mut submissions in any_submissions(),
        models in prop::collection::vec(
            prop::collection::vec(prop::sample::select(&["t4", "a100"][..]), 0..5),
            1..5,
        ),
        requests in prop::collection::vec(
            prop::option::weighted(0.7, prop::sample::select(&["1", "2", "3", "t4", "a100:2"][..])),
            40,
        ),
        user_limit in prop::option::of(1..6u32),
    ) {
        for (node, models) in cluster.nodes.iter_mut().zip(models.iter().cycle()) {
            node.set_cards(&cards(models));
        }
        cluster.queues[1].max_running_gpus_per_user = user_limit;
        for (submission, request) in submissions.iter_mut().zip(requests) {
            if let Some(text) = request {
                submission.job = submission.job.clone().gpus(text);
            }
        }
        let jobs = accepted(&cluster, &submissions);

        assert_cards_are_booked_once(&cluster, &jobs, &run_all(&cluster, &jobs));
        assert_nothing_is_infringed(&cluster, &jobs);
        replay(&cluster, &jobs, |snapshot, schedule| {
            assert_every_wait_is_explained(snapshot, schedule);
            assert_head_is_not_delayed(snapshot, schedule);
        });
    }
}
