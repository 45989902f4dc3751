//! Commands that the first node's `mpirun` starts on the job's other nodes.
//!
//! Our remote shell calls the first node's init, which asks its supervisor for the start. The
//! request travels through the server to the other node's init, and the exit code travels back the
//! same way.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use skep_model::{Chunk, RemoteExit, RemoteStart};

use super::{ChildRole, Init};
use crate::inside::calls::Caller;
use crate::ipc::messages::FromInit;
use crate::mpi::settings;
use crate::setup::BASH;

/// Remote starts go through the spool and the server, so they are bounded as output is.
const MAX_TOTAL_BYTES: usize = 16 << 20;
/// Each start counts for this much more than its command line.
const OVERHEAD_BYTES: usize = 256;
const MAX_RUNNING_PER_PEER: usize = 128;
/// This is the code that ssh exits with when it cannot reach a host.
const UNREACHABLE: i32 = 255;

/// The remote starts that this node has asked for.
#[derive(Default)]
pub(super) struct RemoteStarts {
    /// The remote shells that are waiting for their command's exit code.
    waiting: HashMap<u64, Caller>,
    last_id: u64,
    total_bytes: usize,
}

impl RemoteStarts {
    pub fn on_exit(&mut self, exit: RemoteExit) {
        if let Some(shell) = self.waiting.remove(&exit.id) {
            shell.answer(exit.code);
        }
    }
}

impl Init<'_> {
    /// Asks for `line` to be run on the node called `name`. This happens on the first node.
    pub(super) fn request_remote_start(
        &mut self,
        shell: Caller,
        name: &str,
        line: String,
    ) -> io::Result<()> {
        let runtime = &self.setup.runtime;
        let peers = runtime.peers();
        let mpi = settings::selected(runtime).map(|mpi| mpi.name.clone());
        let starts = &mut self.remote_starts;
        starts.total_bytes += line.len() + OVERHEAD_BYTES;

        let Some(peer) = peers.iter().find(|peer| peer.node.as_str() == name) else {
            let reason = format!("{name:?} is not one of this job's other nodes.");
            return self.refuse_remote_start(shell, &reason);
        };
        if starts.total_bytes > MAX_TOTAL_BYTES
            || starts.waiting.len() >= MAX_RUNNING_PER_PEER * peers.len()
        {
            let reason = "This job has started too many commands on its other nodes.";
            return self.refuse_remote_start(shell, reason);
        }

        starts.last_id += 1;
        starts.waiting.insert(starts.last_id, shell);
        let start = RemoteStart {
            id: starts.last_id,
            node: peer.node.clone(),
            mpi: mpi.unwrap_or_default(),
            line,
            file_server: self.file_server.clone(),
            // The supervisor fills these in.
            relay: None,
            elapsed_ms: 0,
        };
        self.send(&FromInit::RemoteStart(start))
    }

    fn refuse_remote_start(&mut self, shell: Caller, reason: &str) -> io::Result<()> {
        shell.answer(UNREACHABLE);
        self.send(&FromInit::Output(Chunk::remark(reason)))
    }

    /// Runs a command that the first node has asked for. This happens on the other nodes.
    pub(super) fn run_remote_start(&mut self, start: RemoteStart) -> io::Result<()> {
        let id = start.id;
        if self.is_stopping {
            return self.report_remote_exit(id, UNREACHABLE);
        }

        if let Err(error) = self.spawn_remote_start(start) {
            self.send(&FromInit::Output(Chunk::remark(format!("{error:#}."))))?;
            self.report_remote_exit(id, UNREACHABLE)?;
        }
        Ok(())
    }

    fn spawn_remote_start(&mut self, start: RemoteStart) -> anyhow::Result<()> {
        self.select_mpi(&start.mpi)?;
        let words = [BASH.into(), "-c".into(), start.line];
        let stdin = File::open("/dev/null")?;
        Ok(self.spawn(ChildRole::Remote(start.id), &words, stdin)?)
    }

    pub(super) fn report_remote_exit(&mut self, id: u64, code: i32) -> io::Result<()> {
        self.send(&FromInit::RemoteExit(RemoteExit { id, code }))
    }
}
