//! What `mpirun` calls in place of ssh: `skep-rsh NODE WORD...`.
//!
//! The start is a request with a later exit report, not a connection, so it outlasts a restart of
//! the server or of either worker.

use std::process::ExitCode;

use anyhow::Context;

use crate::inside::calls::{Call, call_init};

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let mut args = std::env::args().skip(1);
    let node = args.next().context("no node was given")?;
    let mut words: Vec<String> = args.collect();

    // Open MPI 5 passes on this node's network, but the other node has a setting of its own. So the
    // key is removed, with the option before it and the value after it.
    let is_network_key = |word: &String| word.trim_matches('"') == "prte_if_include";
    if let Some(key) = words.iter().position(is_network_key) {
        let start = key.saturating_sub(1);
        let end = words.len().min(key + 2);
        words.drain(start..end);
    }

    let line = words.join(" ");
    let code = call_init(&Call::Remote { node, line })?;
    Ok(ExitCode::from(code as u8))
}
