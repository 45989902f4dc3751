//! Reads a rank's variables through its program's debug information (DWARF).
//!
//! | Module | Its job |
//! |---|---|
//! | `module` | loads a program or a library, and keeps what has been read of it |
//! | `dwarf` | turns debug information into types, variables and functions |
//! | `evaluate` | works out where a variable is, from a frame's registers and memory |
//! | `variables` | walks the stack of a process that stands still, and prints its variables |
//! | `buffers` | compares the buffers of MPI calls with the variables that they are |
//!
//! The files and the memory are the job's, so this must run only inside its sandbox. All work ends
//! at a deadline, and whatever cannot be understood is left out.

mod budget;
mod buffers;
mod dwarf;
mod evaluate;
mod module;
#[cfg(test)]
mod tests;
mod variables;

use std::path::Path;
use std::time::Instant;

use skep_model::{BufferUse, FrameVariables, Registers, Violation};

use module::Modules;

/// The debug information of one launch's program and libraries. Each is loaded when it is needed.
pub struct DebugInfo {
    modules: Modules,
}

impl DebugInfo {
    /// `is_own` says whether a file is the user's own code. No other file's variables are read.
    pub fn new(is_own: impl Fn(&Path) -> bool + Send + 'static) -> Self {
        Self {
            modules: Modules::new(Box::new(is_own)),
        }
    }

    /// Returns the variables of a thread's frames in the user's own code, the innermost first. The
    /// frame that `registers` describes must not return meanwhile.
    pub fn variables(
        &mut self,
        pid: i32,
        registers: &Registers,
        deadline: Instant,
    ) -> Vec<FrameVariables> {
        self.modules.budget.deadline = deadline;
        variables::of_thread(&mut self.modules, pid, registers).unwrap_or_default()
    }

    /// Returns the mistake in a call's use of a buffer, if it has one. The rank may have ended.
    pub fn check_buffer(&mut self, buffer: &BufferUse, deadline: Instant) -> Option<Violation> {
        self.modules.budget.deadline = deadline;
        buffers::check(&mut self.modules, buffer)
    }
}
