//! Random histories of a queue, its database and its workers, with every fault that they are meant to outlive.
//!
//! The queue is the real one. A connection loses what is on its way when it breaks, holds messages back for any
//! time, and repeats some; the server is killed before and after commits; workers are killed and nodes lose power.

mod history;
mod worker;

use history::History;

const HISTORIES: u64 = 3000;
const STEPS: usize = 150;

#[test]
fn no_history_of_faults_loses_a_job_or_runs_one_twice() {
    let seeds = match std::env::var("SKEP_SEED") {
        Ok(seed) => seed.parse().map(|seed| seed..seed + 1).unwrap(),
        Err(_) => 0..HISTORIES,
    };
    let mut seen = std::collections::BTreeMap::<String, u64>::new();
    let count = seeds.end - seeds.start;
    let threads = std::thread::available_parallelism().unwrap().get();
    let live = |seed| {
        let mut history = History::new(seed);
        (0..STEPS).for_each(|_| history.step());
        history.heal_and_finish()
    };
    std::thread::scope(|scope| {
        let share = |first| {
            let seeds = seeds.clone().skip(first).step_by(threads);
            scope.spawn(move || seeds.flat_map(live).collect::<Vec<_>>())
        };
        for thread in (0..threads).map(share).collect::<Vec<_>>() {
            thread
                .join()
                .unwrap()
                .into_iter()
                .for_each(|kind| *seen.entry(kind).or_default() += 1);
        }
    });
    println!("{seen:#?}");
    // Histories in which these are rare would prove nothing.
    for kind in [
        "Completed",
        "Cancelled",
        "NodeLost",
        "ArrayFailed",
        "requeued",
        "requeue_requested",
        "extended",
        "attempt_gone",
        "build_abandoned",
        "environment_built",
        "BuildFailed",
    ] {
        assert!(
            seen.get(kind).copied().unwrap_or(0) >= count / 50,
            "{kind} is rare: {seen:?}"
        );
    }
}
