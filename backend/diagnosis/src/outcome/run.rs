//! The verdict on a run. The ranks give it, since `mpirun`'s exit code is wrong too often.
//!
//! One failure brings down the other ranks, and some of those fail in ways of their own. So causes
//! are tried from the most telling to the least, and the earliest of a kind is taken.

use std::time::Duration;

use skep_model::words::{count, duration, seconds};
use skep_model::{
    Cause, Exit, Finding, Launch, LaunchEnd, NodeName, Outcome, Plan, RankEnd, RankFailure,
    TaskEnd, TaskResult,
};

use crate::outcome::limits::passed;
use crate::outcome::rank_failure::{exited, rank_failure};
use crate::outcome::signal::fate;

/// `results` has one entry for each node, with the node that ran the command first.
pub fn run_outcome(
    plan: &Plan,
    results: &[(&NodeName, &TaskResult)],
) -> (Outcome, Option<Finding>) {
    let head = results[0].1;
    let in_shell = matches!(plan.launch, Launch::Shell(_));
    let shell = if plan.batch.is_some() {
        "The script"
    } else {
        "The command"
    };
    let completed = || {
        let elapsed = duration(Duration::from_millis(head.elapsed_ms));
        let what = match results.len() {
            _ if in_shell => shell.to_owned(),
            1 => count(plan.ranks, "rank"),
            nodes => format!("{} on {nodes} nodes", count(plan.ranks, "rank")),
        };
        Outcome::new(Cause::Completed, format!("{what} finished in {elapsed}.")).with_code(0)
    };
    // A script often ends in a line that cannot fail, so its last launch counts as much as its exit.
    let failed_launch = head.last_launch.filter(|launch| launch.code != 0);
    let exited_cleanly = head.ending == TaskEnd::Exited(Exit::Code(0)) && failed_launch.is_none();
    if in_shell && exited_cleanly {
        // A script may well exit a program with a code, and go on. It does not mean one to crash.
        let earlier = rank_failure(results, |end| {
            !matches!(end.failure, RankFailure::Exit(Exit::Code(_))) || end.check.is_some()
        });
        return (completed(), earlier.and_then(|(_, finding)| finding));
    }
    let counts = |end: &RankEnd| {
        !in_shell || failed_launch.is_some_and(|failed| failed.launch == end.launch)
    };
    if let Some(outcome) = limit_reached(plan, results, exited_cleanly) {
        return (outcome, None);
    } else if let Some(verdict) = rank_failure(results, counts) {
        return verdict;
    }
    let what = if in_shell { shell } else { "mpirun" };
    let outcome = match head.ending {
        TaskEnd::Exited(Exit::Code(0)) => match failed_launch {
            Some(LaunchEnd { code, .. }) => {
                Outcome::new(Cause::ExitCode, exited("The last mpirun", code)).with_code(code)
            }
            None => completed(),
        },
        TaskEnd::Exited(Exit::Code(code)) => {
            Outcome::new(Cause::ExitCode, exited(what, code)).with_code(code)
        }
        TaskEnd::Exited(exit @ Exit::Signal(signal)) => {
            Outcome::new(Cause::Signal, format!("{what} {}.", fate(signal))).with_code(exit.code())
        }
        _ => Outcome::new(
            Cause::LaunchFailed,
            "The job was stopped before its program ended.",
        ),
    };
    (outcome, None)
}

fn limit_reached(
    plan: &Plan,
    results: &[(&NodeName, &TaskResult)],
    exited_cleanly: bool,
) -> Option<Outcome> {
    if let Some((node, result)) = results
        .iter()
        .find(|(_, result)| result.out_of_memory && !exited_cleanly)
    {
        let limit = result.memory_limit_mb;
        return Some(Outcome::new(
            Cause::MemoryLimit,
            format!(
                "The job needed more than its {limit} MiB of memory on {node} and was stopped."
            ),
        ));
    }
    if let Some((cause, passed)) = results
        .iter()
        .find_map(|(node, result)| Some(passed(result.excess?, node)))
    {
        return Some(Outcome::new(cause, format!("The job {passed}.")));
    }
    results
        .iter()
        .find_map(|(node, result)| match &result.ending {
            TaskEnd::Fault(fault) => Some(Outcome::new(
                Cause::LaunchFailed,
                format!("Node {node} could not run the job: {fault}."),
            )),
            TaskEnd::DamagedFile(message) => Some(Outcome::new(Cause::LaunchFailed, message)),
            TaskEnd::TimeLimit if !exited_cleanly => Some(Outcome::new(
                Cause::TimeLimit,
                format!(
                    "The job reached its time limit of {} and was stopped.",
                    seconds(plan.time_limit_s)
                ),
            )),
            _ => None,
        })
}

/// A script goes on after its build has failed, and then fails for lack of its program or runs an old one.
/// In the first case the build's error is put into `outcome`, and otherwise it is returned as a note.
pub fn blame_scripts_build(
    outcome: &mut Outcome,
    results: &[(&NodeName, &TaskResult)],
) -> Option<String> {
    let error = results
        .iter()
        .find_map(|(_, result)| result.build_error.as_ref())?;
    let sentence = format!("A build in the script failed{error}");
    if outcome.cause != Cause::ExitCode {
        return Some(sentence);
    }
    outcome.message = format!("{sentence} {}", outcome.message);
    None
}

/// The warning for a program that ran as several copies of itself, and not as one MPI program.
pub fn serial_note(plan: &Plan, results: &[(&NodeName, &TaskResult)]) -> Option<String> {
    let serial: u64 = results
        .iter()
        .map(|(_, result)| u64::from(result.serial_ranks))
        .sum();
    (serial > 1).then(|| match plan.launch {
        Launch::Python(_) => format!("The script never imported mpi4py.MPI, so its {serial} ranks were separate serial copies."),
        Launch::Program(_) | Launch::Built => format!(
            "The program never called MPI_Init, so its {serial} ranks were separate serial copies. Was it built without MPI?"
        ),
        Launch::Shell(_) => format!("{serial} of the processes that mpirun started never called MPI_Init, so they were separate serial copies."),
    })
}
