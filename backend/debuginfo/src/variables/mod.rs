//! Reads the variables of the user's own frames, in a process that stands still.

mod print;
mod unwind;

use skep_model::{FrameVariables, Registers, VariableValue};

use crate::budget::Budget;
use crate::dwarf::{CodePoint, Function, Variable};
use crate::evaluate::Frame;
use crate::module::Modules;
use unwind::Process;

pub(crate) fn of_thread(
    modules: &mut Modules,
    pid: i32,
    registers: &Registers,
) -> Option<Vec<FrameVariables>> {
    let process = Process::open(pid)?;
    let calls = process.stack(modules, registers);

    // A function may have lost an argument that its caller still knows, so callers come first.
    let mut frames: Vec<FrameVariables> = Vec::new();
    let mut passed = Passed::default();
    for call in calls.iter().rev() {
        let from_caller = std::mem::take(&mut passed);
        let Some(point) = modules.code_point(&call.module, call.address) else {
            continue;
        };
        // After a tail call, the caller has called another function than this one.
        let is_callee = point
            .functions
            .last()
            .is_some_and(|function| function.name == from_caller.callee);
        let frame = Frame {
            frame_base: point.frame_base.as_ref(),
            entry_values: if is_callee { &from_caller.values } else { &[] },
            ..call.frame(&process)
        };
        passed = Passed::by(&point, &frame).unwrap_or_default();

        for function in point
            .functions
            .iter()
            .rev()
            .filter(|function| is_users_own(function))
        {
            // Of a recursion, only the innermost call is shown.
            frames.retain(|outer| outer.function != function.name || outer.file != function.file);
            frames.insert(0, read_function(function, &frame, &modules.budget)?);
            frames.truncate(FrameVariables::MAX_PER_RANK);
        }
    }
    Some(frames)
}

/// The values that a function has passed to another in registers.
#[derive(Default)]
struct Passed {
    callee: String,
    values: Vec<(u16, u64)>,
}

impl Passed {
    fn by(point: &CodePoint, frame: &Frame) -> Option<Self> {
        let call = point.call.as_ref()?;
        let values = call
            .arguments
            .iter()
            .filter_map(|(register, value)| Some((*register, frame.number(value, None, None)?)));
        Some(Self {
            callee: call.callee.clone(),
            values: values.collect(),
        })
    }
}

/// A program holds code from the system's headers too.
fn is_users_own(function: &Function) -> bool {
    !function.is_generated
        && function
            .file
            .as_ref()
            .is_some_and(|file| !skep_model::is_installed_path(file))
}

fn read_function(function: &Function, frame: &Frame, budget: &Budget) -> Option<FrameVariables> {
    let mut variables: Vec<VariableValue> = Vec::new();
    for variable in function
        .variables
        .iter()
        .filter(|variable| !is_handle(variable))
    {
        budget.check_time()?;
        // A variable of an inner block hides one of the same name.
        variables.retain(|outer| outer.name != variable.name);
        // The innermost blocks come last, and say most about the line.
        if variables.len() == FrameVariables::MAX_VARIABLES {
            variables.remove(FrameVariables::MAX_VARIABLES / 2);
        }
        variables.push(VariableValue {
            name: variable.name.clone(),
            type_name: variable.value_type.name.clone(),
            value: print::variable(frame, variable),
        });
    }
    Some(FrameVariables {
        function: function.name.clone(),
        file: function.file.clone(),
        line: function.line,
        variables,
    })
}

/// The value of a communicator, a request or another of MPI's handles says nothing to a reader.
fn is_handle(variable: &Variable) -> bool {
    let name = variable.value_type.name.to_ascii_lowercase();
    let Some(kind) = name.strip_prefix("mpi_") else {
        return false;
    };
    let handles = [
        "comm",
        "datatype",
        "errhandler",
        "file",
        "group",
        "info",
        "message",
        "op",
        "request",
        "session",
        "win",
    ];
    kind.split([' ', '[', ','])
        .next()
        .is_some_and(|kind| handles.contains(&kind))
}
