//! Runs one task on one node.
//!
//! ```text
//! worker ─ supervisor ─ bwrap ┊ init ─ mpirun or orted ─ rank wrapper ─ the program
//!              │              ┊  └ hears from rank wrappers and the remote-shell hook
//!            spool       outside ┊ inside the sandbox
//! ```
//!
//! All four of our programs are the `skep` binary under another name. The supervisor outlives its
//! worker. Everything that touches the job's descriptors happens in init, with the job's own
//! privileges and limits; the supervisor only reads init's messages, and trusts none of them.

mod folder;
mod image;
mod inside;
mod openmpi;
mod setup;
mod spool;
mod supervisor;
mod wire;

use std::path::Path;
use std::process::ExitCode;

pub use folder::{Assignment, FORMAT_VERSION, TaskFolder};
pub use image::make_image;
pub use wire::Order;

const SUPERVISOR: &str = "skep-supervisor";
const INIT: &str = "skep-init";
const RANK: &str = "skep-rank";
const RSH: &str = "skep-rsh";

/// Runs the helper that this process was started as, if it is one. Call it before starting threads.
pub fn run_helper() -> Option<ExitCode> {
    let called = std::env::args_os().next()?;
    let name = Path::new(&called).file_name()?.to_str()?;
    let helper = match name {
        SUPERVISOR => supervisor::main,
        INIT => inside::init::main,
        RANK => inside::rank::main,
        RSH => inside::rsh::main,
        _ => return None,
    };
    Some(helper().unwrap_or_else(|error| {
        eprintln!("{name}: {error:#}");
        ExitCode::FAILURE
    }))
}
