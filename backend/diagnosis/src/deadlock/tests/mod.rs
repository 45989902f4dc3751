//! Checks the rule against a small simulated MPI, at every step of random programs under random
//! timing.

mod machine;

use std::collections::BTreeSet;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_model::WaitMode;

use machine::{Call, MOVES, Machine, Move, Program, RANKS};

fn any_call(has_wildcards: bool) -> impl Strategy<Value = Call> {
    let value_or_wildcard = move |values: Range<u32>| {
        (values, 0..4).prop_map(move |(value, die)| (die > 0 || !has_wildcards).then_some(value))
    };
    let send = (0..RANKS as u32, 0..2u32, any::<bool>()).prop_map(|(to, tag, is_synchronous)| {
        Call::Isend {
            to,
            tag,
            is_synchronous,
        }
    });
    let receive = (value_or_wildcard(0..RANKS as u32), value_or_wildcard(0..2))
        .prop_map(|(from, tag)| Call::Irecv { from, tag });
    let wait = prop_oneof![Just(WaitMode::All), Just(WaitMode::One)].prop_map(Call::Wait);
    let meeting = (0..RANKS as u32).prop_map(|partner| Call::Meet { partner });
    prop_oneof![8 => send, 6 => receive, 2 => Just(Call::Ibarrier), 1 => meeting, 4 => wait]
}

fn any_programs(has_wildcards: bool) -> impl Strategy<Value = [Program; RANKS]> {
    let calls = |most: usize| prop::collection::vec(any_call(has_wildcards), 0..most);
    std::array::from_fn(|_| {
        let second_thread = prop_oneof![2 => Just(Vec::new()), 1 => calls(5)];
        (calls(9), second_thread).prop_map(|(first, second)| [first, second])
    })
}

fn any_timing() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0..MOVES, 1..40)
}

/// Runs the programs until nothing can move, and asserts that no rank moves after it was accused.
fn run_and_check_accusations(programs: [Program; RANKS], timing: Vec<usize>) -> Machine {
    let mut machine = Machine::running(programs);
    let mut accused = BTreeSet::new();
    for choice in timing.into_iter().cycle() {
        match machine.advance(choice) {
            None => break,
            Some(Move::MessageArrived) => {}
            Some(Move::RankStepped(rank)) => {
                assert!(
                    !accused.contains(&rank),
                    "rank {rank} was accused, and moved"
                );
            }
        }
        accused.extend(machine.accused());
    }
    machine
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        cases: 3000,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_rank_that_can_go_on_is_accused(programs in any_programs(true), timing in any_timing()) {
        run_and_check_accusations(programs, timing);
    }

    #[test]
    fn without_wildcards_every_deadlock_is_found(
        programs in any_programs(false),
        timing in any_timing(),
    ) {
        let machine = run_and_check_accusations(programs, timing);
        prop_assert_eq!(machine.accused(), machine.waiting_ranks());
    }
}
