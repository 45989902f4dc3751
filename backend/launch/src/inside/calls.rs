//! How the helpers in a sandbox call on init.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use serde::{Deserialize, Serialize};
use skep_model::{ChangedResult, LaunchEnd, RankEnd};

use crate::ipc::MessageSocket;

pub(super) const INIT_SOCKET: &str = "/run/skep/init.socket";

/// A request to init, which answers with a number. The job can forge these, and can only harm
/// itself that way.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Call {
    /// This comes with the rank's stdout and stderr. There is no answer.
    Capture {
        rank: u32,
    },
    /// Init answers with `0` once `mpirun` may learn of the rank's end.
    RankEnded {
        failed: Option<RankEnd>,
        is_serial: bool,
    },
    /// Init answers with `1` if the job is being stopped.
    IsStopping,
    LaunchEnded(LaunchEnd),
    Note(String),
    /// A compiler's checks have printed this line, which a script may have kept out of its output.
    BuildWarning(String),
    ChangedResult(ChangedResult),
    /// The shell has printed this message, which the script may have kept out of its output.
    ShellError(String),
    /// A rank could not write to this path, which is outside the job's folders.
    WriteRefused(String),
    /// Init answers with the socket for streams and, if the job takes typed input, the keyboard's end
    /// of that input.
    TakeStreams,
    /// The job's owner has typed this, and init adds it to the log.
    Typed(String),
    /// The notebook cannot be run, for the reason that this sentence gives.
    NotRun(String),
    /// The notebook is being ended, after being idle for this many seconds.
    WasIdle(u32),
    /// Init has the line run on another node, and answers with its exit code.
    Remote {
        node: String,
        line: String,
    },
}

/// A helper's connection to init.
pub(super) struct InitConnection(MessageSocket);

impl InitConnection {
    pub fn open() -> io::Result<Self> {
        MessageSocket::connect(INIT_SOCKET).map(Self)
    }

    /// Has init read a rank's output from these descriptors.
    pub fn capture(&self, rank: u32, stdout: BorrowedFd, stderr: BorrowedFd) -> io::Result<()> {
        self.0.send(&Call::Capture { rank }, &[stdout, stderr])
    }

    /// Returns the descriptors with which init answers [`Call::TakeStreams`].
    pub fn take_streams(&self) -> io::Result<Vec<OwnedFd>> {
        self.0.send(&Call::TakeStreams, &[])?;
        Ok(self.0.receive::<i32>()?.1)
    }

    /// Waits for init's answer. Init closes the connection after it has answered.
    pub fn call(&self, call: &Call) -> io::Result<i32> {
        self.0.send(call, &[])?;
        match self.0.receive() {
            Ok((answer, _)) => Ok(answer),
            // Init goes only when the job is over. This process is about to be killed, and has
            // nothing to report.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => std::process::exit(1),
            Err(error) => Err(error),
        }
    }
}

/// Makes one call on a connection of its own.
pub(super) fn call_init(call: &Call) -> io::Result<i32> {
    InitConnection::open()?.call(call)
}

/// Adds a sentence to the job's notes. The job goes on whether or not that works.
pub(super) fn note(text: String) {
    let _ = call_init(&Call::Note(text));
}

/// Init's end of a helper's connection.
pub(super) struct Caller(pub MessageSocket);

impl Caller {
    pub fn answer(self, code: i32) {
        // The caller may have been killed meanwhile.
        let _ = self.0.send(&code, &[]);
    }
}

impl AsFd for Caller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
