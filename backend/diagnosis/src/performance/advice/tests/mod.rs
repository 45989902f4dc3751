//! Judges simulated programs that each have one cause of a known size, and their tuned twins.

mod overheads;

use skep_model::{Advice, LaunchRecords, NodeName, RankState, SlowCause, ThreadTime, Unjudged};

use super::RunConditions;
use crate::performance::profile::profile;
use crate::performance::simulation::Step::{Meet, OtherWork, Receive, Send, Work, Write};
use crate::performance::simulation::{ALLREDUCE, BARRIER, BCAST, MS, Step, simulate};
use crate::world::worlds;

const LARGE: u64 = 100_000_000;

fn node() -> NodeName {
    "bee".parse().unwrap()
}

fn conditions(threads: u32, cores: u32) -> RunConditions {
    RunConditions {
        threads,
        cores_by_node: [(node(), cores)].into(),
        ..RunConditions::default()
    }
}

fn judge(launch: LaunchRecords, conditions: &RunConditions) -> Result<Vec<Advice>, Unjudged> {
    super::advise(&worlds([(&node(), &[launch][..])])[0], conditions, 0)
}

fn advice(size: u32, program: impl Fn(u32) -> Vec<Step>) -> Vec<Advice> {
    judge(simulate(size, program), &conditions(1, size)).unwrap()
}

/// Asserts the causes and what each costs, in percent, and returns the first sentence.
#[track_caller]
fn assert_causes(advice: &[Advice], expected: &[(SlowCause, u32)]) -> String {
    let found: Vec<_> = advice
        .iter()
        .map(|item| (item.cause, (item.share * 100.0).round() as u32))
        .collect();
    assert_eq!(found, expected, "{advice:#?}");
    advice
        .first()
        .map(|item| item.message.clone())
        .unwrap_or_default()
}

fn uneven(rank: u32) -> Vec<Step> {
    [Work(if rank == 0 { 31 * MS } else { 10 * MS }), ALLREDUCE].repeat(100)
}

/// Returns the steps with which a rank swaps a value with both of its neighbours in a ring.
fn halo(rank: u32, size: u32) -> Vec<Step> {
    let peers = [(rank + 1) % size, (rank + size - 1) % size];
    let sends = peers.map(|to| Send { to, bytes: 8 });
    [sends, peers.map(|from| Receive { from })].concat()
}

#[test]
fn imbalance_is_named_with_its_rank_and_both_lines() {
    let found = advice(8, uneven);
    assert_eq!(
        assert_causes(&found, &[(SlowCause::Imbalance, 59)]),
        "Ranks 1-7 spent 68% of the run in MPI_Allreduce at solve.c:88, waiting for rank 0, which \
         computes 3.1 times as long, mostly at solve.c:41."
    );
    assert_eq!(found[0].waits_for, [0]);
    assert_eq!(
        found[0]
            .lines
            .iter()
            .map(|frame| frame.line.unwrap())
            .collect::<Vec<_>>(),
        [88, 41]
    );
    assert_causes(&advice(8, |_| uneven(1)), &[]);
}

#[test]
fn efficiency_is_load_balance_times_communication() {
    let transfer = Meet {
        call: "MPI_Alltoall",
        bytes: LARGE,
        ns: 100 * MS,
    };
    let launch = simulate(2, |rank| {
        vec![Work(u64::from(1 + 3 * rank) * 100 * MS), transfer]
    });
    let efficiency = profile(&worlds([(&node(), &[launch][..])])[0], &conditions(1, 2))
        .efficiency
        .unwrap();
    assert_eq!(
        [
            efficiency.load_balance,
            efficiency.communication,
            efficiency.parallel
        ],
        [0.625, 0.8, 0.5]
    );
}

#[test]
fn imbalance_is_found_behind_messages_and_at_the_end_and_when_it_moves() {
    let work = |is_slow: bool| Work(if is_slow { 30 * MS } else { 10 * MS });
    let behind_messages = advice(4, |rank| {
        [vec![work(rank == 2)], halo(rank, 4)].concat().repeat(100)
    });
    assert_causes(&behind_messages, &[(SlowCause::Imbalance, 50)]);

    let at_the_end = advice(5, |rank| vec![Work(u64::from(rank + 1) * 100 * MS)]);
    assert!(
        assert_causes(&at_the_end, &[(SlowCause::Imbalance, 40)])
            .contains("in MPI_Finalize at solve.c:99")
    );

    let moving = advice(4, |rank| {
        (0..100)
            .flat_map(|step| [work(step % 4 == rank), ALLREDUCE])
            .collect()
    });
    assert!(assert_causes(&moving, &[(SlowCause::Imbalance, 50)]).contains("from step to step"));
}

#[test]
fn a_serial_part_is_told_from_imbalance_by_its_calls_or_by_its_lines() {
    let on_first = |rank: u32, step: Step| if rank == 0 { step } else { Work(0) };
    let by_calls = advice(4, |rank| {
        vec![
            on_first(rank, Work(600 * MS)),
            BCAST,
            Work(400 * MS),
            ALLREDUCE,
        ]
    });
    assert_eq!(
        assert_causes(&by_calls, &[(SlowCause::SerialPart, 45)]),
        "Ranks 1-3 spent 60% of the run in MPI_Bcast at solve.c:88, waiting for rank 0, which works \
         alone for 600 ms, mostly at solve.c:41."
    );

    let by_lines = advice(4, |rank| {
        vec![
            on_first(rank, OtherWork(600 * MS)),
            Work(400 * MS),
            ALLREDUCE,
        ]
    });
    assert!(assert_causes(&by_lines, &[(SlowCause::SerialPart, 45)]).ends_with("at solve.c:30."));
    assert_causes(
        &advice(4, |_| {
            vec![OtherWork(150 * MS), BCAST, Work(400 * MS), ALLREDUCE]
        }),
        &[],
    );
}

#[test]
fn two_causes_share_the_loss_and_the_costlier_comes_first() {
    let found = advice(4, |rank| {
        let setup = OtherWork(if rank == 0 { 400 * MS } else { 0 });
        let solve = Work(if rank == 0 { 600 * MS } else { 100 * MS });
        vec![setup, BCAST, solve, ALLREDUCE]
    });
    assert_causes(
        &found,
        &[(SlowCause::Imbalance, 37), (SlowCause::SerialPart, 30)],
    );
    assert!(
        found[0]
            .message
            .contains("50% of the run in MPI_Allreduce at solve.c:88, ")
    );
    assert!(
        found[1]
            .message
            .contains("40% of the run in MPI_Bcast at solve.c:88, ")
    );
}

#[test]
fn a_late_sender_costs_its_receiver_and_then_itself() {
    let send = Send { to: 1, bytes: 8 };
    let program = |sender: [Step; 2]| {
        move |rank| match rank {
            0 => [sender[0], sender[1], ALLREDUCE].repeat(10),
            _ => [Receive { from: 0 }, Work(50 * MS), ALLREDUCE].repeat(10),
        }
    };
    assert_eq!(
        assert_causes(
            &advice(2, program([Work(50 * MS), send])),
            &[(SlowCause::LateSender, 50)]
        ),
        "Rank 1 spent 50% of the run in MPI_Recv at solve.c:60, waiting for rank 0, which computes \
         before it sends at solve.c:50."
    );
    assert_causes(&advice(2, program([send, Work(50 * MS)])), &[]);

    // This network is slower than Skep expects, which is not the sender's fault.
    let mut slow_transfer = simulate(2, |rank| {
        vec![
            Work(100 * MS),
            if rank == 0 {
                Send {
                    to: 1,
                    bytes: 4 * LARGE,
                }
            } else {
                Receive { from: 0 }
            },
        ]
    });
    for cost in slow_transfer
        .ranks
        .iter_mut()
        .flat_map(|rank| &mut rank.costs)
    {
        cost.bytes /= 100;
    }
    assert_causes(&judge(slow_transfer, &conditions(1, 2)).unwrap(), &[]);
}

#[test]
fn a_chain_runs_one_rank_at_a_time_unless_it_is_a_full_pipeline() {
    let stage = |rank: u32, ns: u64| {
        let mut steps = Vec::from_iter(rank.checked_sub(1).map(|from| Receive { from }));
        steps.push(Work(ns));
        steps.extend((rank < 3).then_some(Send {
            to: rank + 1,
            bytes: 8,
        }));
        steps
    };
    assert_causes(
        &advice(4, |rank| stage(rank, 100 * MS)),
        &[(SlowCause::Chain, 75)],
    );
    assert_causes(&advice(4, |rank| stage(rank, MS).repeat(400)), &[]);

    let slow_stage = advice(4, |rank| {
        stage(rank, if rank == 1 { 3 * MS } else { MS }).repeat(400)
    });
    assert_causes(&slow_stage, &[(SlowCause::Imbalance, 50)]);

    let ring = advice(4, |rank| {
        let mut lap = [
            Receive {
                from: (rank + 3) % 4,
            },
            Work(10 * MS),
            Send {
                to: (rank + 1) % 4,
                bytes: 8,
            },
        ];
        lap.rotate_left(usize::from(rank == 0));
        lap.repeat(20)
    });
    assert_causes(&ring, &[(SlowCause::Chain, 75)]);
}

#[test]
fn large_sends_that_wait_for_each_other_are_a_chain() {
    let shift = |rank: u32, receives_first: bool| {
        let mut steps = Vec::from_iter((rank < 7).then_some(Send {
            to: rank + 1,
            bytes: LARGE,
        }));
        steps.extend(rank.checked_sub(1).map(|from| Receive { from }));
        if receives_first {
            steps.reverse();
        }
        steps.push(ALLREDUCE);
        steps.repeat(3)
    };
    let found = advice(8, |rank| shift(rank, false));
    assert!(assert_causes(&found, &[(SlowCause::Chain, 86)]).contains("travel one at a time"));
    assert_causes(&advice(8, |rank| shift(rank, rank % 2 == 1)), &[]);
}

#[test]
fn times_that_would_mislead_are_not_judged() {
    let reason = |conditions: RunConditions, change: fn(&mut LaunchRecords)| {
        let mut launch = simulate(4, uneven);
        change(&mut launch);
        judge(launch, &conditions).err()
    };
    let usual = || conditions(1, 4);
    assert_eq!(reason(usual(), |_| ()), None);
    assert_eq!(
        reason(conditions(1, 3), |_| ()),
        Some(Unjudged::Oversubscribed)
    );
    assert_eq!(
        reason(
            RunConditions {
                is_strict: true,
                ..usual()
            },
            |_| ()
        ),
        Some(Unjudged::Strict)
    );
    assert_eq!(
        reason(
            RunConditions {
                has_awaited_input: true,
                ..usual()
            },
            |_| ()
        ),
        Some(Unjudged::Interactive)
    );
    assert_eq!(
        reason(usual(), |launch| launch.ranks[2].starved_share = 0.3),
        Some(Unjudged::Starved)
    );
    assert_eq!(
        reason(usual(), |launch| launch.ranks[2].doing = RankState::Waiting),
        Some(Unjudged::Unfinished)
    );
    assert_eq!(
        reason(usual(), |launch| *launch =
            simulate(4, |rank| uneven(rank)[..4].to_vec())),
        Some(Unjudged::TooShort)
    );
}
