//! `module`, for scripts from clusters that have one. It selects an MPI, and never fails.

use std::io;
use std::process::ExitCode;

use skep_model::MpiRequest;

use crate::inside::arguments;
use crate::inside::calls::note;
use crate::mpi::{Installation, settings};
use crate::setup::runtime::Runtime;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    let arguments = arguments();
    let words: Vec<&str> = arguments
        .iter()
        .map(String::as_str)
        .filter(|word| !word.starts_with('-'))
        .collect();

    match words.as_slice() {
        ["load" | "add" | "try-load", modules @ ..] => {
            for module in modules {
                load(&runtime, module)?;
            }
        }
        ["swap" | "switch", .., module] => load(&runtime, module)?,
        [] | ["list", ..] => {
            if let Some(mpi) = settings::selected(&runtime) {
                eprintln!("Currently Loaded Modulefiles:\n 1) {}", mpi.name);
            }
        }
        ["avail" | "av" | "spider", ..] => {
            for mpi in &runtime.mpis {
                eprintln!("{}", mpi.name);
            }
        }
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn load(runtime: &Runtime, module: &str) -> io::Result<()> {
    if let Some(request) = MpiRequest::parse(module)
        && let Some(mpi) = nearest_mpi(runtime, &request)
    {
        settings::select(runtime, mpi)?;
        if !request.is_met_by(&mpi.name) {
            note(format!(
                "\"module load {module}\" selected {}, the nearest here.",
                mpi.name
            ));
        }
    } else {
        note(format!(
            "\"module load {module}\" did nothing: only MPIs are modules here, and \
             the rest is as the node has it."
        ));
    }
    Ok(())
}

fn nearest_mpi<'a>(runtime: &'a Runtime, request: &MpiRequest) -> Option<&'a Installation> {
    // The selected MPI comes first, so that it stays when another would do no better.
    let candidates = settings::selected(runtime).into_iter().chain(&runtime.mpis);
    let nearest = request.nearest(candidates.map(|mpi| mpi.name.as_str()))?;
    runtime.mpis.iter().find(|mpi| mpi.name == nearest)
}
