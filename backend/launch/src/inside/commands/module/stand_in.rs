//! What `module` does where the site's own program cannot: it selects an MPI, and never fails.

use std::io;

use skep_model::MpiRequest;

use super::FUNCTIONS_FILE;
use super::site::Site;
use crate::inside::calls::note;
use crate::mpi::{Installation, settings};
use crate::setup::runtime::Runtime;

pub(super) fn run(runtime: &Runtime, site: &Site, arguments: &[String]) -> io::Result<()> {
    let words: Vec<&str> = arguments
        .iter()
        .map(String::as_str)
        .filter(|word| !word.starts_with('-'))
        .collect();

    match words.as_slice() {
        ["load" | "add" | "try-load", modules @ ..] => {
            for module in modules {
                load(runtime, site, module)?;
            }
        }
        ["swap" | "switch", .., module] => load(runtime, site, module)?,
        [] | ["list", ..] => {
            if let Some(mpi) = settings::selected(runtime) {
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
    Ok(())
}

fn load(runtime: &Runtime, site: &Site, module: &str) -> io::Result<()> {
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
            "\"module load {module}\" did nothing: {}",
            why_nothing_is_loaded(site)
        ));
    }
    Ok(())
}

fn why_nothing_is_loaded(site: &Site) -> String {
    if !site.has_module_files() {
        "only MPIs are modules here, and the rest is as the node has it.".into()
    } else if site.program.is_none() {
        "this node has neither Lmod nor Environment Modules. Ask your admin to install one.".into()
    } else {
        format!("it needs a shell function. Use Bash, or run \". {FUNCTIONS_FILE}\" first.")
    }
}

fn nearest_mpi<'a>(runtime: &'a Runtime, request: &MpiRequest) -> Option<&'a Installation> {
    // The selected MPI comes first, so that it stays when another would do no better.
    let candidates = settings::selected(runtime).into_iter().chain(&runtime.mpis);
    let nearest = request.nearest(candidates.map(|mpi| mpi.name.as_str()))?;
    runtime.mpis.iter().find(|mpi| mpi.name == nearest)
}
