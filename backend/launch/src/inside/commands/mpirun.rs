//! `mpirun` and `mpiexec`, as a job sees them.
//!
//! They call the selected MPI's own launcher. In a shell line they also report how the launch
//! ended, since the line's own exit code may hide that.

use std::process::ExitCode;

use super::launcher::{self, Launch};
use crate::inside::arguments;
use crate::mpi::{Kind, options};

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let words = arguments();
    launcher::run_and_report(|runtime, number| {
        let program = match &runtime.program {
            Some(program) => program.first().cloned(),
            // The line names the same program whichever MPI it is rewritten for.
            None => options::rewrite(&words, Kind::Mpich, &[]).program,
        };
        let launch = Launch {
            number,
            words,
            program: program.clone(),
            environment: launcher::own_environment(),
            passes_input: true,
            stdout: None,
            stderr: None,
        };

        let code = launch.run(runtime)?;
        if code != 0
            && let Some(program) = program
            && !program.is_empty()
        {
            launcher::note_if_missing(&program);
        }
        Ok(code)
    })
}
