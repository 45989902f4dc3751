//! The verdict on a run. It comes from the ranks, since `mpirun`'s exit code is wrong too often.
//!
//! One failure brings down the other ranks, and some of those fail in ways of their own. So causes
//! are tried from the most telling to the least, and the earliest of a kind is taken.

use std::time::Duration;

use skep_model::words::{count, duration, seconds};
use skep_model::{
    Cause, Exit, Finding, Interaction, Launch, NodeName, Outcome, Plan, RankEnd, RankFailure,
    TaskEnd, TaskResult, WantedEnvironment,
};

use super::limits::{describe_limit, limit_cause};
use super::rank_failure::{describe_exit, rank_failure};
use super::signal::describe_signal;

/// Returns a run's outcome, and the finding on the rank that failed, if one did. `results` has one
/// entry for each node, and the node that ran the command comes first.
pub fn run_outcome(
    plan: &Plan,
    results: &[(&NodeName, &TaskResult)],
) -> (Outcome, Option<Finding>) {
    let (_, head) = results[0];
    if plan.interaction == Interaction::Notebook {
        return (notebook_outcome(plan, results), None);
    }
    let is_shell = matches!(plan.launch, Launch::Shell(_));
    // A script often ends in a line that cannot fail, so its last launch counts as much as its exit.
    // Somebody at a terminal has seen each launch fail, and has chosen how to exit.
    let is_attended = plan.interaction == Interaction::Terminal;
    let failed_launch = head
        .last_launch
        .filter(|launch| launch.code != 0 && !is_attended);
    let exited_cleanly = head.ending == TaskEnd::Exited(Exit::Code(0)) && failed_launch.is_none();

    if is_shell && exited_cleanly {
        // A script may well let a program exit with a code, and go on. It never means one to crash,
        // or to end with an exception.
        let is_unintended = |end: &RankEnd| {
            !matches!(end.failure, RankFailure::Exit(Exit::Code(_)))
                || end.check.is_some()
                || end.exception.is_some()
        };
        let finding = rank_failure(results, is_unintended).and_then(|(_, finding)| finding);
        return (completed(plan, results), finding);
    }

    if let Some(outcome) = stopped_by_node(plan, results, exited_cleanly) {
        return (outcome, None);
    }

    if let Some(reason) = &head.why_not_run {
        return (Outcome::new(Cause::ExitCode, reason).with_code(1), None);
    }

    let is_relevant = |end: &RankEnd| {
        !is_shell || failed_launch.is_some_and(|failed| failed.launch == end.launch)
    };
    if let Some((mut outcome, finding)) = rank_failure(results, is_relevant) {
        outcome.message += missing_module_advice(plan, results, is_relevant);
        return (outcome, finding);
    }

    let exited =
        |process, code| Outcome::new(Cause::ExitCode, describe_exit(process, code)).with_code(code);
    let outcome = match head.ending {
        TaskEnd::Exited(Exit::Code(0)) => match failed_launch {
            Some(launch) => exited("The last mpirun", launch.code),
            None => completed(plan, results),
        },
        TaskEnd::Exited(Exit::Code(code)) => exited(command_name(plan), code),
        TaskEnd::Exited(exit @ Exit::Signal(signal)) => {
            let message = format!("{} {}.", command_name(plan), describe_signal(signal));
            Outcome::new(Cause::Signal, message).with_code(exit.code())
        }
        _ => Outcome::new(
            Cause::LaunchFailed,
            "The job was stopped before its program ended.",
        ),
    };
    (outcome, None)
}

/// A notebook's owner has seen how each launch ended, so only JupyterLab's own end counts.
fn notebook_outcome(plan: &Plan, results: &[(&NodeName, &TaskResult)]) -> Outcome {
    let (_, head) = results[0];
    let exited_cleanly = head.ending == TaskEnd::Exited(Exit::Code(0));
    if !exited_cleanly && let Some(outcome) = stopped_by_node(plan, results, false) {
        return outcome;
    }

    let elapsed = duration(Duration::from_millis(head.elapsed_ms));
    let (cause, message) = match (&head.why_not_run, &head.ending, head.idle_s) {
        (Some(reason), ..) => (Cause::ExitCode, reason.clone()),
        (None, TaskEnd::Exited(Exit::Code(0)), Some(idle_s)) => (
            Cause::Completed,
            format!(
                "The notebook was ended after being idle for {}.",
                seconds(idle_s)
            ),
        ),
        (None, TaskEnd::Exited(Exit::Code(0)), None) => (
            Cause::Completed,
            format!("The notebook was shut down after {elapsed}."),
        ),
        (None, TaskEnd::Exited(exit), _) => (
            Cause::ExitCode,
            format!(
                "JupyterLab exited with code {}. The job's log may say why.",
                exit.code()
            ),
        ),
        _ => (Cause::LaunchFailed, "The notebook was stopped.".to_owned()),
    };
    let outcome = Outcome::new(cause, message);
    match head.ending {
        TaskEnd::Exited(exit) => outcome.with_code(exit.code()),
        _ => outcome,
    }
}

/// Returns a sentence on how to get a package, if Python has not found one.
fn missing_module_advice(
    plan: &Plan,
    results: &[(&NodeName, &TaskResult)],
    is_relevant: impl Fn(&RankEnd) -> bool,
) -> &'static str {
    let mut ends = results.iter().flat_map(|(_, result)| &result.failed_ranks);
    let lacks_module = ends.any(|end| {
        let class = end
            .exception
            .as_deref()
            .and_then(|exception| exception.split(':').next());
        is_relevant(end) && class == Some("ModuleNotFoundError")
    });
    // A student cannot choose the environment in which a hand-in is checked.
    if !lacks_module || plan.grading.is_some() {
        return "";
    }
    match plan.environment {
        Some(WantedEnvironment::Named(_)) => {
            " If that is a package, add it to the environment, or name all that the program needs in \
             a requirements.txt beside it."
        }
        Some(WantedEnvironment::Described { .. }) => {
            " If that is a package, add it to the job's requirements.txt or environment.yml."
        }
        None => {
            " If that is a package, name it in a requirements.txt beside the program, and Skep \
             installs it."
        }
    }
}

/// Names the process that the first node started, as the subject of a sentence.
fn command_name(plan: &Plan) -> &'static str {
    match plan.launch {
        Launch::Shell(_) if plan.batch.is_some() => "The script",
        Launch::Shell(_) => "The command",
        _ => "mpirun",
    }
}

fn completed(plan: &Plan, results: &[(&NodeName, &TaskResult)]) -> Outcome {
    let (_, head) = results[0];
    let elapsed = duration(Duration::from_millis(head.elapsed_ms));
    let subject = match (&plan.launch, results.len()) {
        (Launch::Shell(_), _) => command_name(plan).to_owned(),
        (_, 1) => count(plan.ranks, "rank"),
        (_, nodes) => format!("{} on {nodes} nodes", count(plan.ranks, "rank")),
    };
    Outcome::new(
        Cause::Completed,
        format!("{subject} finished in {elapsed}."),
    )
    .with_code(0)
}

/// Returns the outcome of a run that a node stopped at a limit, or could not carry out.
fn stopped_by_node(
    plan: &Plan,
    results: &[(&NodeName, &TaskResult)],
    exited_cleanly: bool,
) -> Option<Outcome> {
    for (node, result) in results {
        if result.out_of_memory && !exited_cleanly {
            let limit = result.memory_limit_mb;
            let message = format!(
                "The job needed more than its {limit} MiB of memory on {node} and was stopped."
            );
            return Some(Outcome::new(Cause::MemoryLimit, message));
        }
    }

    for (node, result) in results {
        if let Some(limit) = result.excess {
            let message = format!("The job {}.", describe_limit(limit, node));
            return Some(Outcome::new(limit_cause(limit), message));
        }
    }

    results
        .iter()
        .find_map(|(node, result)| match &result.ending {
            TaskEnd::Fault(fault) => Some(Outcome::new(
                Cause::LaunchFailed,
                format!("Node {node} could not run the job: {fault}."),
            )),
            TaskEnd::DamagedFile(message) => Some(Outcome::new(Cause::LaunchFailed, message)),
            TaskEnd::TimeLimit if !exited_cleanly => {
                let limit = seconds(plan.time_limit_s);
                let message = format!("The job reached its time limit of {limit} and was stopped.");
                Some(Outcome::new(Cause::TimeLimit, message))
            }
            _ => None,
        })
}

/// A script goes on after its build has failed. It then either fails for lack of its program, or
/// runs an old one. In the first case this puts the build's error into `outcome`. Otherwise it
/// returns the error as a note.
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

/// Returns the warning for a program that ran as several copies of itself, and not as one MPI
/// program.
pub fn serial_note(plan: &Plan, results: &[(&NodeName, &TaskResult)]) -> Option<String> {
    let copies: u64 = results
        .iter()
        .map(|(_, result)| u64::from(result.serial_ranks))
        .sum();
    if copies <= 1 {
        return None;
    }

    Some(match plan.launch {
        Launch::Python(_) => format!(
            "The script never imported mpi4py.MPI, so its {copies} ranks were separate serial \
             copies."
        ),
        Launch::Program(_) | Launch::Built => format!(
            "The program never called MPI_Init, so its {copies} ranks were separate serial \
             copies. Was it built without MPI?"
        ),
        Launch::Shell(_) => format!(
            "{copies} of the processes that mpirun started never called MPI_Init, so they were \
             separate serial copies."
        ),
    })
}
