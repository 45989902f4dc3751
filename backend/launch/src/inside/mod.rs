//! The programs that run inside the sandbox, and how the others call on init.

pub(crate) mod commands;
pub(crate) mod file_server;
pub(crate) mod hints;
pub(crate) mod init;
mod locate;
mod processes;
pub(crate) mod rank;
pub(crate) mod tracer;
pub(crate) mod watcher;

use std::io;

use serde::{Deserialize, Serialize};
use skep_model::{LaunchEnd, RankEnd};

use crate::ipc::socket::MessageSocket;

const SOCKET: &str = "/run/skep/init.socket";

/// The job can forge these, and can only harm itself that way.
#[derive(Debug, Serialize, Deserialize)]
enum Call {
    /// Comes with the rank's stdout and stderr. There is no answer.
    Capture {
        rank: u32,
    },
    /// Answered with `0` once `mpirun` may learn of it.
    RankEnded {
        failed: Option<RankEnd>,
        is_serial: bool,
    },
    /// Answered with `1` if the job is being stopped.
    IsStopping,
    LaunchEnded(LaunchEnd),

    Note(String),
    /// A message of the shell, which the script may have kept out of its output.
    ShellError(String),
    /// A rank could not write to this path, which is outside the job's folders.
    WriteRefused(String),
    /// Answered with the command's exit code.
    Remote {
        node: String,
        line: String,
    },
}

/// The arguments of this helper.
fn arguments() -> Vec<String> {
    std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect()
}

/// Adds a sentence to the job's notes. The job goes on whether or not that works.
fn note(text: String) {
    let _ = MessageSocket::to_init().and_then(|init| init.ask(&Call::Note(text)));
}

impl MessageSocket {
    fn to_init() -> io::Result<Self> {
        Self::to(SOCKET)
    }

    fn ask(&self, call: &Call) -> io::Result<i32> {
        self.send(call, &[])?;
        match self.receive() {
            // Init goes only when the job is over. This process is about to be killed, and has nothing to report.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => std::process::exit(1),
            answer => Ok(answer?.0),
        }
    }

    fn answer(self, code: i32) {
        // The caller may have been killed meanwhile.
        let _ = self.send(&code, &[]);
    }
}
