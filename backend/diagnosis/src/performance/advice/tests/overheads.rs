//! The time that goes on calls, barriers, files and idle threads, and not on uneven work.

use super::*;

#[test]
fn many_tiny_messages_are_counted() {
    let program = |count: usize| {
        move |rank| {
            let transfer = if rank == 0 {
                Send {
                    to: 1,
                    bytes: 800_000 / count as u64,
                }
            } else {
                Receive { from: 0 }
            };
            [vec![Work(300 * MS)], vec![transfer; count]].concat()
        }
    };
    assert_eq!(
        assert_causes(
            &advice(2, program(100_000)),
            &[(SlowCause::TinyMessages, 25)]
        ),
        "Ranks 0, 1 spent 25% of the run in MPI_Recv at solve.c:60 and MPI_Send at solve.c:50, on \
         100000 messages of only 8 B each."
    );
    assert_causes(&advice(2, program(1)), &[]);
}

#[test]
fn a_loop_of_sends_should_be_a_collective() {
    let found = advice(5, |rank| {
        let transfers = match rank {
            0 => (1..5).map(|to| Send { to, bytes: LARGE }).collect(),
            _ => vec![Receive { from: 0 }],
        };
        [transfers, vec![Work(300 * MS)]].concat()
    });
    // The ranks are done with the loop after 4, 1, 2, 3 and 4 transfers of 50 ms.
    assert!(
        assert_causes(&found, &[(SlowCause::LoopOfSends, 28)])
            .contains("rank 0 sends to the others one by one")
    );
    assert!(found[0].remedy.contains("MPI_Bcast"));

    let broadcast = Meet {
        call: "MPI_Bcast",
        bytes: LARGE,
        ns: 150 * MS,
    };
    assert_causes(&advice(5, |_| vec![broadcast, Work(300 * MS)]), &[]);
}

#[test]
fn a_manager_of_busy_workers_gets_no_advice() {
    let found = advice(4, |rank| match rank {
        0 => [
            [1, 2, 3].map(|to| Send { to, bytes: 8 }),
            [1, 2, 3].map(|from| Receive { from }),
        ]
        .concat()
        .repeat(50),
        _ => [Receive { from: 0 }, Work(10 * MS), Send { to: 0, bytes: 8 }].repeat(50),
    });
    assert_causes(&found, &[]);
}

#[test]
fn a_barrier_is_blamed_only_for_what_would_even_out_without_it() {
    let program = |meeting: Step| {
        move |rank| {
            (0..100)
                .flat_map(|step| {
                    [
                        Work(if step % 4 == rank { 30 * MS } else { 10 * MS }),
                        meeting,
                    ]
                })
                .collect()
        }
    };
    assert_causes(
        &advice(4, program(BARRIER)),
        &[(SlowCause::NeedlessBarriers, 50)],
    );
    assert_causes(&advice(4, program(Work(0))), &[]);

    let always_the_same = advice(4, |rank| [uneven(rank)[0], BARRIER].repeat(100));
    assert_causes(&always_the_same, &[(SlowCause::Imbalance, 51)]);
}

#[test]
fn file_io_includes_the_waits_for_it_but_not_those_inside_it() {
    let on_one_rank = advice(4, |rank| {
        vec![
            Work(400 * MS),
            Write(if rank == 0 { 600 * MS } else { 0 }),
            BARRIER,
        ]
    });
    assert_eq!(
        assert_causes(&on_one_rank, &[(SlowCause::FileIo, 60)]),
        "Rank 0 spent 60% of the run reading or writing files, mostly at solve.c:35, while ranks 1-3 waited."
    );

    let write = |ns| Meet {
        call: "MPI_File_write_at_all",
        bytes: 0,
        ns,
    };
    assert_causes(
        &advice(4, |_| vec![Work(600 * MS), write(400 * MS)]),
        &[(SlowCause::FileIo, 40)],
    );
    assert_causes(&advice(4, |_| vec![Work(600 * MS), write(10 * MS)]), &[]);
    assert_causes(
        &advice(4, |rank| [uneven(rank)[0], write(0)].repeat(100)),
        &[(SlowCause::Imbalance, 51)],
    );
}

#[test]
fn threads_that_the_job_has_booked_should_compute() {
    let with_threads = |booked: u32, busy_ms: &[u64]| {
        let mut launch = simulate(2, |_| vec![Work(1000 * MS), ALLREDUCE]);
        for rank in &mut launch.ranks {
            rank.samples.threads = busy_ms
                .iter()
                .map(|ms| ThreadTime {
                    busy_ns: ms * MS,
                    spinning_ns: (1000 - ms) * MS,
                })
                .collect();
        }
        judge(launch, &conditions(booked, 8)).unwrap()
    };
    assert!(
        assert_causes(&with_threads(4, &[1000]), &[(SlowCause::IdleThreads, 75)])
            .contains("only 1 of the 4")
    );
    assert_causes(
        &with_threads(4, &[1000, 200, 200, 200]),
        &[(SlowCause::IdleThreads, 60)],
    );
    assert_causes(&with_threads(4, &[1000, 950, 950, 950]), &[]);
    assert_causes(&with_threads(1, &[1000]), &[]);
}
