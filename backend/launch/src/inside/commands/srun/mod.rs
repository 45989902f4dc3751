//! `srun`, as a job sees it.
//!
//! One call of `srun` is a step, and each process that it starts is one of the step's tasks. The
//! tasks are started by the selected MPI's launcher, so that they can be ranks of one program. All
//! that `srun` does and `mpirun` does not is in a [`task::TaskSpec`], which each task's wrapper
//! fetches from this process.

mod cards;
mod layout;
mod locks;
mod multi_prog;
mod option_table;
mod options;
mod server;
mod step;
mod streams;
pub(in crate::inside) mod task;

use std::process::ExitCode;

use super::launcher;
use crate::inside::arguments;
use step::Step;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let words = arguments();
    if launcher::is_query(&words) {
        println!("This is Skep's srun. Its options are in the manual's page on batch scripts.");
        return Ok(ExitCode::SUCCESS);
    }

    launcher::run_and_report(|runtime, launch| Step::allocate(runtime, &words)?.run(launch))
}
