//! Picks the rank whose failure ended a run, and says what happened to it and where.

use skep_model::{
    Cause, Exit, Finding, FindingKind, Frame, NodeName, Outcome, RankEnd, RankFailure, RankPlace,
    TaskResult,
};

use crate::outcome::signal::fate;

pub(crate) fn rank_failure(
    results: &[(&NodeName, &TaskResult)],
    counts: impl Fn(&RankEnd) -> bool,
) -> Option<(Outcome, Option<Finding>)> {
    let failures = results
        .iter()
        .flat_map(|&(node, result)| result.failed_ranks.iter().map(move |end| (node, end)));
    let failures = failures.filter(|(_, end)| counts(end));
    // An error in a call may be only the loss of a peer.
    let (node, end) = failures.clone().min_by_key(|(_, end)| {
        (
            matches!(end.failure, RankFailure::MpiError(_)),
            end.after_ms,
        )
    })?;
    // The first may have been killed before it could say where it was.
    let located = failures
        .clone()
        .filter(|(_, other)| other.failure == end.failure && !other.stack.frames.is_empty());
    let (node, end) = located
        .min_by_key(|(_, other)| other.after_ms)
        .unwrap_or((node, end));
    let who = format!("Rank {} on {node}", end.rank);
    let at = end
        .stack
        .frames
        .first()
        .and_then(Frame::location)
        .unwrap_or_default();
    let mpi_call = end.stack.mpi_call();
    let call = mpi_call.unwrap_or("an MPI call");
    let check = failed_check(end);
    let (cause, message, code) = match end.failure {
        RankFailure::Exit(exit) if let Some(check) = &check => {
            let cause = if matches!(exit, Exit::Signal(_)) { Cause::Signal } else { Cause::ExitCode };
            (cause, format!("{who} was stopped by a check{at}: {check}. Its output has the details."), exit.code())
        }
        RankFailure::Exit(exit @ Exit::Signal(signal)) => (Cause::Signal, format!("{who} {}{}{at}.", fate(signal), mpi_call.map(|call| format!(" in {call}")).unwrap_or_default()), exit.code()),
        RankFailure::Exit(Exit::Code(code)) => (Cause::ExitCode, exited_at(&who, code, &at), code),
        RankFailure::Abort(code) => (Cause::MpiAbort, format!("{who} called MPI_Abort with code {code}{at}."), code),
        RankFailure::MpiError(code) => {
            (Cause::MpiAbort, format!("{who} was stopped by an error in {call}{at}. Its output names the error."), code)
        }
        RankFailure::BeforeInit(code) => (Cause::MpiAbort, format!("{who} called {call}{at} before MPI_Init."), code),
        RankFailure::AfterFinalize(code) => (Cause::MpiAbort, format!("{who} called {call}{at} after MPI_Finalize."), code),
        RankFailure::MissingLibrary(ref library) => (
            Cause::ExitCode,
            format!("The program needs {library}, which {node} does not have. Upload that with it, or upload its source."),
            127,
        ),
        RankFailure::WrongMpi => (
            Cause::MpiAbort,
            "The program is linked to another MPI than the job's, so each rank would have run alone. Ask for its own as \"mpi\".".into(),
            1,
        ),
        RankFailure::WrongWorld(size) => (
            Cause::LaunchFailed,
            format!("The MPI on {node} is broken: MPI_COMM_WORLD had size {size}, which is not the number of ranks that were started. Ask for another as \"mpi\", and tell the cluster's admin."),
            1,
        ),
        RankFailure::Unfinalized => (Cause::ExitCode, format!("{who} exited{at} without calling MPI_Finalize."), 1),
    };
    let finding = check
        .map(|_| FindingKind::FailedCheck)
        .or(kind(&end.failure))
        .map(|kind| {
            let alike = failures.filter(|(_, other)| {
                other.failure == end.failure
                    && other.stack.frames.first() == end.stack.frames.first()
            });
            let mut ranks: Vec<_> = alike
                .map(|(node, other)| place(node, other, other.rank == end.rank))
                .collect();
            ranks.sort_by_key(|place| place.rank);
            ranks.dedup_by_key(|place| place.rank);
            Finding {
                kind,
                message: message.clone(),
                ranks,
                parts: Vec::new(),
                advice: None,
            }
        });
    Some((Outcome::new(cause, message).with_code(code), finding))
}

/// What a sanitizer or Fortran's bounds check found.
fn failed_check(end: &RankEnd) -> Option<String> {
    let named = |name: &str| {
        name.chars()
            .filter(|c| c.is_ascii_graphic())
            .take(80)
            .collect::<String>()
            .replace('-', " ")
    };
    let is_fortran = end.stack.call.as_deref() == Some("gfortran_runtime_error_at");
    end.check
        .as_deref()
        .filter(|check| *check != "SEGV")
        .map(named)
        .or(is_fortran.then(|| "a Fortran run-time error, such as an index out of bounds".into()))
}

/// `None` for a failure that no line of the program is to blame for.
fn kind(failure: &RankFailure) -> Option<FindingKind> {
    match failure {
        RankFailure::Exit(Exit::Signal(_)) => Some(FindingKind::Crash),
        RankFailure::Exit(Exit::Code(_)) => Some(FindingKind::Exit),
        RankFailure::Abort(_) => Some(FindingKind::MpiAbort),
        RankFailure::MpiError(_) => Some(FindingKind::MpiError),
        RankFailure::BeforeInit(_) => Some(FindingKind::CallBeforeInit),
        RankFailure::AfterFinalize(_) => Some(FindingKind::CallAfterFinalize),
        RankFailure::Unfinalized => Some(FindingKind::MissingFinalize),
        RankFailure::MissingLibrary(_) | RankFailure::WrongMpi | RankFailure::WrongWorld(_) => None,
    }
}

fn place(node: &NodeName, end: &RankEnd, with_stack: bool) -> RankPlace {
    let frame = end.stack.frames.first();
    RankPlace {
        rank: end.rank,
        node: node.clone(),
        file: frame.and_then(|frame| frame.file.clone()),
        line: frame.and_then(|frame| frame.line),
        stack: frame.filter(|_| with_stack).map(|_| end.stack.clone()),
        waits_for: Vec::new(),
    }
}

pub(crate) fn exited(who: &str, code: i32) -> String {
    exited_at(who, code, "")
}

fn exited_at(who: &str, code: i32, at: &str) -> String {
    let hint = match code {
        _ if !at.is_empty() => at,
        126 => ", which usually means that a file could not be executed",
        127 => ", which usually means that a program or library was not found",
        _ => "",
    };
    format!("{who} exited with code {code}{hint}.")
}
