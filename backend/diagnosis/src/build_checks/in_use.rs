//! Finds a buffer that a function uses between starting an operation on it and completing that.
//!
//! A statement is accused only if the operation is active on every way to it.

use skep_model::FindingKind;

use super::accesses::{Access, accesses, is_harmless_call};
use super::calls::{Buffer, MpiCall};
use super::functions::{mpi_name, signature_of};
use super::gimple::{Action, Function};
use super::overlap::Overlap;
use super::values::Base;
use super::warning::BuildWarning;

/// The work on one function is its statements times its operations, and stops at this.
const MAX_WORK: usize = 20_000_000;

/// An operation, from the statement that starts it.
struct Operation<'a> {
    function: &'a Function,
    call: &'a MpiCall<'a>,
    /// This is the call itself, or the `MPI_Start` of a persistent request.
    start: usize,
    /// The variable that holds the request, if only MPI calls of this function can reach it.
    private_request: Option<String>,
}

pub(super) fn check_uses(function: &Function, calls: &[MpiCall]) -> Vec<BuildWarning> {
    let accesses = accesses(function);
    let starts = calls.iter().flat_map(|call| {
        starts_of(function, calls, call)
            .into_iter()
            .map(move |start| (call, start))
    });
    starts
        .take(MAX_WORK / function.statements.len().max(1))
        .filter_map(|(call, start)| {
            let private_request = private_request(function, call);
            Operation {
                function,
                call,
                start,
                private_request,
            }
            .first_misuse(&accesses)
        })
        .collect()
}

/// Returns the statements after which a call's buffers are in use.
fn starts_of(function: &Function, calls: &[MpiCall], call: &MpiCall) -> Vec<usize> {
    let signature = call.signature;
    if !signature.is_persistent {
        let is_nonblocking = signature.request.is_some() || signature.is_one_sided;
        return Vec::from_iter(is_nonblocking.then_some(call.index));
    }

    // A start is this call's only if nothing between the two can have made the request anew.
    let Some(request) = signature.request.map(|position| &call.arguments[position]) else {
        return Vec::new();
    };
    let makes_request = |index: usize| {
        calls
            .iter()
            .any(|other| other.index == index && other.signature.request.is_some())
    };
    let variable = private_request(function, call);
    let remakes = |index: usize| match &variable {
        Some(name) => {
            makes_request(index)
                && function.statements[index].mentions(name)
                && !is_other_element(function, index, request)
        }
        None => true,
    };
    let current = certainly_after(function, call.index, remakes);
    function
        .calls()
        .filter(|&(index, symbol, arguments)| {
            current[index] && is_start_of(request, symbol, arguments)
        })
        .map(|(index, ..)| index)
        .collect()
}

fn is_start_of(request: &str, symbol: &str, arguments: &[String]) -> bool {
    match (mpi_name(symbol).as_deref(), arguments) {
        (Some("mpi_start"), [started, ..]) => started == request,
        (Some("mpi_startall"), [count, array, ..]) => {
            let (variable, index) = constant_element(request).unwrap_or((request, 0));
            array.trim_end_matches("[0]") == variable
                && count.parse().is_ok_and(|count: u32| index < count)
        }
        _ => false,
    }
}

/// Splits an operand such as `&requests[2]`.
fn constant_element(operand: &str) -> Option<(&str, u32)> {
    let (array, index) = operand.strip_suffix(']')?.split_once('[')?;
    Some((array, index.parse().ok()?))
}

/// Returns whether a call names another constant element of the array that `request` is in.
fn is_other_element(function: &Function, index: usize, request: &str) -> bool {
    let Action::Call {
        function: symbol,
        arguments,
        ..
    } = &function.statements[index].action
    else {
        return false;
    };
    let position = match mpi_name(symbol).as_deref() {
        Some("mpi_wait" | "mpi_test" | "mpi_request_free") => Some(0),
        _ => signature_of(symbol).and_then(|signature| signature.request),
    };
    let other = position.and_then(|position| constant_element(arguments.get(position)?));
    other
        .zip(constant_element(request))
        .is_some_and(|(other, own)| other != own)
}

fn private_request(function: &Function, call: &MpiCall) -> Option<String> {
    let argument = &call.arguments[call.signature.request?];
    let Base::Variable(name) = function.pointee(argument)?.base else {
        return None;
    };
    let is_private = function
        .statements
        .iter()
        .filter(|statement| statement.mentions(&name))
        .all(|statement| match &statement.action {
            Action::Call { function, .. } => mpi_name(function).is_some(),
            Action::Assign { target, value } => *target == name && !value.contains(&name),
            Action::Other => true,
            Action::Phi { .. } | Action::Jump => false,
        });
    (is_private && function.locals.contains(&name)).then_some(name)
}

/// Marks the statements that are reached from `sources`. The search does not go on from a statement
/// for which `is_end` holds.
fn reached(
    function: &Function,
    sources: impl Iterator<Item = usize>,
    is_end: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let mut is_reached = vec![false; function.statements.len()];
    let mut pending: Vec<usize> = sources.collect();
    while let Some(index) = pending.pop() {
        if !std::mem::replace(&mut is_reached[index], true) && !is_end(index) {
            pending.extend(&function.statements[index].successors);
        }
    }
    is_reached
}

/// Marks the statements that can be reached only through `start`, with no end since then.
fn certainly_after(function: &Function, start: usize, is_end: impl Fn(usize) -> bool) -> Vec<bool> {
    let after = |index: usize| function.statements[index].successors.iter().copied();
    let ends: Vec<bool> = (0..function.statements.len())
        .map(|index| index != start && is_end(index))
        .collect();

    let possibly = reached(function, after(start), |index| ends[index]);
    let after_ends = (0..ends.len())
        .filter(|&index| ends[index] && possibly[index])
        .flat_map(after);
    let otherwise = reached(function, after_ends.chain([0]), |index| index == start);
    possibly
        .iter()
        .zip(otherwise)
        .map(|(&is_possible, has_other_way)| is_possible && !has_other_way)
        .collect()
}

impl Operation<'_> {
    /// Returns whether a statement may complete the operation, or let another thread do so.
    fn may_complete(&self, index: usize) -> bool {
        let statement = &self.function.statements[index];
        let Action::Call {
            function: symbol, ..
        } = &statement.action
        else {
            return false;
        };
        let signature = self.call.signature;
        let Some(name) = mpi_name(symbol) else {
            let is_out_of_reach = self.private_request.is_some() && !signature.is_one_sided;
            return !is_out_of_reach && !is_harmless_call(symbol);
        };

        let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        if has_prefix(&["mpi_finalize", "mpi_abort"])
            || (signature.is_one_sided && has_prefix(&["mpi_win_"]))
        {
            return true;
        }
        // A function of the program's own may have a name like MPI's.
        let is_known = signature_of(symbol).is_some()
            || has_prefix(&[
                "mpi_comm_",
                "mpi_barrier",
                "mpi_wtime",
                "mpi_start",
                "mpi_type_",
                "mpi_probe",
                "mpi_iprobe",
                "mpi_get_count",
            ]);
        match (&self.private_request, signature.request) {
            _ if is_known => false,
            (Some(variable), Some(position)) => {
                statement.mentions(variable)
                    && !is_other_element(self.function, index, &self.call.arguments[position])
            }
            _ => true,
        }
    }

    /// Returns whether the statement `goal` follows the start whichever way the branches go,
    /// provided that each loop runs at least once.
    fn always_reaches(&self, goal: usize, active: &[bool]) -> bool {
        let statements = &self.function.statements;
        let mut visits = vec![0; statements.len()];
        let mut pending = statements[self.start].successors.clone();
        while let Some(index) = pending.pop() {
            if index == goal || visits[index] == 2 {
                continue;
            }
            let successors = &statements[index].successors;
            if !active[index] || successors.is_empty() {
                return false;
            }
            visits[index] += 1;
            // A loop of C has its test after its body, and one of Fortran has it before.
            let body = match successors[..] {
                [body, _] if body < index => Some(body),
                [_, body] if self.is_at_top_of_loop(index) => Some(body),
                _ => None,
            };
            match body {
                Some(body) if visits[index] == 1 => pending.push(body),
                _ => pending.extend(successors),
            }
        }
        true
    }

    /// Returns whether a statement tests a loop's counter, just after the counter's PHI node.
    fn is_at_top_of_loop(&self, index: usize) -> bool {
        let statements = &self.function.statements;
        let is_counter = |target: &str| statements[index].mentions(target);
        let phis =
            statements[..index]
                .iter()
                .rev()
                .map_while(|statement| match &statement.action {
                    Action::Phi { target, values } => Some((target, values)),
                    _ => None,
                });
        let is_stepped = |value: &String| {
            self.function
                .definition(value)
                .is_some_and(|(at, _)| at > index)
        };
        phis.into_iter()
            .any(|(target, values)| is_counter(target) && values.iter().any(is_stepped))
    }

    fn first_misuse(&self, accesses: &[Access]) -> Option<BuildWarning> {
        let active = certainly_after(self.function, self.start, |index| self.may_complete(index));
        let overlap = Overlap {
            function: self.function,
            call: self.call.index,
            active: &active,
        };

        for access in accesses.iter().filter(|access| active[access.index]) {
            for buffer in &self.call.buffers {
                if !access.is_write && !buffer.parameter.is_written {
                    continue;
                }
                // A branch may be taken only by the ranks for which the call ignores the buffer.
                let is_always_used = !buffer.may_have_no_peer && !buffer.parameter.may_be_ignored;
                let is_unconditional = || self.always_reaches(access.index, &active);
                let is_misuse = if overlap.is_certain(buffer, access) {
                    is_always_used || is_unconditional()
                } else {
                    overlap.is_in_first_round(buffer, access) && is_unconditional()
                };
                if is_misuse && let Some(warning) = self.warning(buffer, access) {
                    return Some(warning);
                }
            }
        }
        None
    }

    fn warning(&self, buffer: &Buffer, access: &Access) -> Option<BuildWarning> {
        let location = self.function.statements[access.index].location.as_ref()?;
        let signature = self.call.signature;
        let name = match &buffer.variable.words {
            Some(words) => format!("the buffer \"{words}\""),
            None => "a buffer".into(),
        };
        let message = format!(
            "the program {} {name} while the {} at line {} may still be {} it.",
            if access.is_write { "changes" } else { "reads" },
            signature.name,
            self.call.location.line,
            if buffer.parameter.is_written {
                "writing to"
            } else {
                "using"
            },
        );
        let advice = match signature.request {
            Some(_) => "Complete the request first, with MPI_Wait or its like.",
            None => {
                "Complete the operation first, with MPI_Win_fence, MPI_Win_flush or the end of its epoch."
            }
        };

        let warning = BuildWarning::at_call(
            FindingKind::BufferInUse,
            self.call,
            message,
            advice.to_owned(),
        );
        (location.file == self.call.location.file).then_some(BuildWarning {
            line: location.line,
            ..warning
        })
    }
}
