//! `module`, for scripts from clusters that have one. It selects an MPI, and never fails.

use std::process::ExitCode;

use skep_model::MpiRequest;

use crate::inside::{arguments, note};
use crate::mpi::settings;
use crate::setup::runtime::Runtime;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let runtime = Runtime::load()?;
    let mut words = arguments();
    words.retain(|word| !word.starts_with('-'));
    let wanted = match words
        .split_first()
        .map(|(verb, rest)| (verb.as_str(), rest))
    {
        Some(("load" | "add" | "try-load", modules)) => modules,
        Some(("swap" | "switch", [.., module])) => std::slice::from_ref(module),
        Some(("list", _)) | None => {
            settings::active(&runtime)
                .into_iter()
                .for_each(|mpi| eprintln!("Currently Loaded Modulefiles:\n 1) {}", mpi.name));
            &[]
        }
        Some(("avail" | "av" | "spider", _)) => {
            runtime
                .mpis
                .iter()
                .for_each(|mpi| eprintln!("{}", mpi.name));
            &[]
        }
        Some(_) => &[],
    };
    for module in wanted {
        // The selected one comes first, so that it stays when another would do no better.
        let names = settings::active(&runtime)
            .into_iter()
            .chain(&runtime.mpis)
            .map(|mpi| mpi.name.as_str());
        let wish = MpiRequest::parse(module);
        let nearest = wish.as_ref().and_then(|wish| wish.nearest(names));
        match runtime
            .mpis
            .iter()
            .find(|mpi| Some(mpi.name.as_str()) == nearest)
            .zip(wish)
        {
            Some((mpi, wish)) => {
                settings::activate(&runtime, mpi)?;
                if !wish.is_met_by(&mpi.name) {
                    note(format!(
                        "\"module load {module}\" selected {}, the nearest here.",
                        mpi.name
                    ));
                }
            }
            None => note(format!(
                "\"module load {module}\" did nothing: only MPIs are modules here, and the rest is as the node has it."
            )),
        }
    }
    Ok(ExitCode::SUCCESS)
}
