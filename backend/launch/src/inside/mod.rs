//! The programs that run inside the sandbox.
//!
//! Init is the first of them. The others reach it through [`calls`].

mod calls;
pub(crate) mod commands;
mod end_launch;
pub(crate) mod file_server;
pub(crate) mod hints;
pub(crate) mod init;
mod locate;
mod processes;
pub(crate) mod rank;
pub(crate) mod terminals;
pub(crate) mod tracer;
mod trials;
pub(crate) mod watcher;

/// Returns the arguments of this helper.
fn arguments() -> Vec<String> {
    std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect()
}
