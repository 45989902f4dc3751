//! What `mpirun` calls in place of ssh: `skep-rsh NODE WORD...`.
//!
//! The start is a request with a later exit report, not a connection, so it outlasts a restart of
//! the server or of either worker.

use std::process::ExitCode;

use anyhow::Context;

use crate::inside::{Call, MessageSocket};

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let mut args = std::env::args().skip(1);
    let node = args.next().context("no node was given")?;
    let mut words: Vec<String> = args.collect();
    // Open MPI 5 passes on this node's network, but the other has a setting of its own.
    if let Some(at) = words
        .iter()
        .position(|word| word.trim_matches('"') == "prte_if_include")
    {
        words.drain(at.saturating_sub(1)..words.len().min(at + 2));
    }
    let line = words.join(" ");
    let code = MessageSocket::to_init()?.ask(&Call::Remote { node, line })?;
    Ok(ExitCode::from(code as u8))
}
