//! Picks the rank whose failure ended a run, and says what happened to it and where.

use skep_model::{
    Cause, Exit, Finding, FindingKind, Frame, NodeName, Outcome, RankEnd, RankFailure, RankPlace,
    TaskResult,
};

use super::error_class;
use super::failed_check::FailedCheck;
use super::signal::describe_signal;

const MAX_EXCEPTION_CHARS: usize = 400;

#[derive(Clone, Copy)]
struct FailedRank<'a> {
    node: &'a NodeName,
    end: &'a RankEnd,
}

/// Returns the verdict on the failed ranks that are relevant, or `None` if there are none.
pub(super) fn rank_failure(
    results: &[(&NodeName, &TaskResult)],
    is_relevant: impl Fn(&RankEnd) -> bool,
) -> Option<(Outcome, Option<Finding>)> {
    let failed: Vec<FailedRank> = results
        .iter()
        .flat_map(|&(node, result)| {
            result
                .failed_ranks
                .iter()
                .map(move |end| FailedRank { node, end })
        })
        .filter(|rank| is_relevant(rank.end))
        .collect();

    let culprit = find_culprit(&failed)?;
    let outcome = culprit.outcome();
    let finding = finding_kind(culprit.end).map(|kind| Finding {
        kind,
        message: outcome.message.clone(),
        ranks: places_of_same_failure(&failed, culprit.end),
        parts: Vec::new(),
        advice: None,
        variables: Vec::new(),
    });
    Some((outcome, finding))
}

fn find_culprit<'a>(failed: &[FailedRank<'a>]) -> Option<FailedRank<'a>> {
    // An error in an MPI call may be only the loss of a peer, so any other failure comes before it.
    let first = failed.iter().min_by_key(|rank| {
        let is_mpi_error = matches!(rank.end.failure, RankFailure::MpiError(_));
        (is_mpi_error, rank.end.after_ms)
    })?;

    // The first rank may have been killed before it could say where it was.
    let first_with_stack = failed
        .iter()
        .filter(|rank| rank.end.failure == first.end.failure && !rank.end.stack.frames.is_empty())
        .min_by_key(|rank| rank.end.after_ms);
    Some(*first_with_stack.unwrap_or(first))
}

/// Returns the ranks that failed in the same way and at the same line as the culprit. Only the
/// culprit's place has a stack.
fn places_of_same_failure(failed: &[FailedRank], culprit: &RankEnd) -> Vec<RankPlace> {
    let frame = culprit.stack.frames.first();
    let mut places = Vec::new();
    for FailedRank { node, end } in failed {
        if end.failure != culprit.failure || end.stack.frames.first() != frame {
            continue;
        }
        let shows_stack = frame.is_some() && end.rank == culprit.rank;
        places.push(RankPlace {
            rank: end.rank,
            node: (*node).clone(),
            file: frame.and_then(|frame| frame.file.clone()),
            line: frame.and_then(|frame| frame.line),
            stack: shows_stack.then(|| end.stack.clone()),
            waits_for: Vec::new(),
        });
    }
    places.sort_by_key(|place| place.rank);
    places.dedup_by_key(|place| place.rank);
    places
}

impl FailedRank<'_> {
    fn outcome(self) -> Outcome {
        let (cause, code) = match self.end.failure {
            RankFailure::Exit(exit @ Exit::Signal(_)) => (Cause::Signal, exit.code()),
            RankFailure::Exit(Exit::Code(code)) => (Cause::ExitCode, code),
            RankFailure::Abort(code)
            | RankFailure::MpiError(code)
            | RankFailure::BeforeInit(code)
            | RankFailure::CalledTwice(code)
            | RankFailure::AfterFinalize(code) => (Cause::MpiAbort, code),
            RankFailure::MissingLibrary(_) => (Cause::ExitCode, 127),
            RankFailure::WrongMpi => (Cause::MpiAbort, 1),
            RankFailure::WrongWorld(_) => (Cause::LaunchFailed, 1),
            RankFailure::Unfinalized | RankFailure::OpenSession => (Cause::ExitCode, 1),
        };
        Outcome::new(cause, self.message()).with_code(code)
    }

    fn message(self) -> String {
        let Self { node, end } = self;
        let rank = format!("Rank {} on {node}", end.rank);
        let location = end
            .stack
            .frames
            .first()
            .and_then(Frame::location)
            .unwrap_or_default();
        let mpi_call = end.stack.mpi_call();
        let call = mpi_call.unwrap_or("an MPI call");
        let in_call = mpi_call
            .map(|call| format!(" in {call}"))
            .unwrap_or_default();

        match &end.failure {
            RankFailure::Exit(Exit::Code(_)) if let Some(exception) = exception(end) => {
                format!("{rank} raised an exception{location}: {exception}")
            }
            RankFailure::Exit(_) if let Some(check) = FailedCheck::of(end) => {
                check.message(&rank, &format!("{in_call}{location}"))
            }
            RankFailure::Exit(Exit::Signal(signal)) => {
                format!("{rank} {}{in_call}{location}.", describe_signal(*signal))
            }
            RankFailure::Exit(Exit::Code(code)) if location.is_empty() => {
                describe_exit(&rank, *code)
            }
            RankFailure::Exit(Exit::Code(code)) => {
                format!("{rank} exited with code {code}{location}.")
            }
            RankFailure::Abort(code) => {
                format!("{rank} called MPI_Abort with code {code}{location}.")
            }
            RankFailure::MpiError(_) => format!(
                "{rank} was stopped by an error in {call}{location}{}",
                error_class::describe(end.error_class.as_deref())
            ),
            RankFailure::BeforeInit(_) => {
                format!("{rank} called {call}{location} before MPI_Init.")
            }
            RankFailure::CalledTwice(_) => format!(
                "{rank} called {call} a second time{location}. \
                 A program may begin MPI only once, and end it only once."
            ),
            RankFailure::AfterFinalize(_) => {
                format!("{rank} called {call}{location} after MPI_Finalize.")
            }
            RankFailure::MissingLibrary(library) => format!(
                "The program needs {library}, which {node} does not have. \
                 Upload that with it, or upload its source."
            ),
            RankFailure::WrongMpi => String::from(
                "The program is linked to another MPI than the job's, so each rank would have run \
                 alone. Ask for its own as \"mpi\".",
            ),
            RankFailure::WrongWorld(size) => format!(
                "The MPI on {node} is broken: MPI_COMM_WORLD had size {size}, which is not the \
                 number of ranks that were started. Ask for another as \"mpi\", and tell the \
                 cluster's admin."
            ),
            RankFailure::OpenSession => {
                format!("{rank} exited{location} without calling MPI_Session_finalize.")
            }
            RankFailure::Unfinalized => {
                format!("{rank} exited{location} without calling MPI_Finalize.")
            }
        }
    }
}

/// Quotes a Python exception as the end of a sentence.
fn exception(end: &RankEnd) -> Option<String> {
    let printable = end
        .exception
        .as_ref()?
        .chars()
        .filter(|character| !character.is_control());
    let text: String = printable.take(MAX_EXCEPTION_CHARS).collect();
    let full_stop = if text.ends_with(['.', '?', '!']) {
        ""
    } else {
        "."
    };
    Some(format!("{text}{full_stop}"))
}

/// Returns `None` for a failure that no line of the program is to blame for.
fn finding_kind(end: &RankEnd) -> Option<FindingKind> {
    if FailedCheck::of(end).is_some() {
        return Some(FindingKind::FailedCheck);
    }
    match end.failure {
        RankFailure::Exit(Exit::Signal(_)) => Some(FindingKind::Crash),
        RankFailure::Exit(Exit::Code(_)) => Some(FindingKind::Exit),
        RankFailure::Abort(_) => Some(FindingKind::MpiAbort),
        RankFailure::MpiError(_) | RankFailure::CalledTwice(_) => Some(FindingKind::MpiError),
        RankFailure::BeforeInit(_) => Some(FindingKind::CallBeforeInit),
        RankFailure::AfterFinalize(_) => Some(FindingKind::CallAfterFinalize),
        RankFailure::Unfinalized | RankFailure::OpenSession => Some(FindingKind::MissingFinalize),
        RankFailure::MissingLibrary(_) | RankFailure::WrongMpi | RankFailure::WrongWorld(_) => None,
    }
}

/// Returns a sentence on a process that exited with `code` at an unknown line.
pub(super) fn describe_exit(process: &str, code: i32) -> String {
    let hint = match code {
        126 => ", which usually means that a file could not be executed",
        127 => ", which usually means that a program or library was not found",
        _ => "",
    };
    format!("{process} exited with code {code}{hint}.")
}
