//! The programs that run inside the sandbox, and how the others call on init.

mod capture;
pub(crate) mod init;
mod locate;
pub(crate) mod module;
pub(crate) mod mpirun;
mod processes;
pub(crate) mod rank;
pub(crate) mod rsh;
mod srun;
pub(crate) mod sync;
pub(crate) mod watcher;

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_model::{LaunchEnd, RankEnd};

const SOCKET: &str = "/run/skep/init.socket";
const MAX_CALL_BYTES: usize = 1 << 16;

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
    LaunchEnded(LaunchEnd),
    Synced {
        at: i64,
    },
    Note(String),
    /// Answered with the command's exit code.
    Remote {
        node: String,
        line: String,
    },
}

/// Adds a sentence to the job's notes. The job goes on whether or not that works.
fn note(text: String) {
    let _ = Line::to_init().and_then(|init| init.ask(&Call::Note(text)));
}

/// A socket that keeps message boundaries and can carry descriptors.
struct Line(OwnedFd);

impl Line {
    fn socket(flags: SocketFlags) -> io::Result<OwnedFd> {
        Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC | flags, None)?)
    }

    fn listen(path: &str) -> io::Result<OwnedFd> {
        let listener = Self::socket(SocketFlags::NONBLOCK)?;
        net::bind(&listener, &SocketAddrUnix::new(path)?)?;
        net::listen(&listener, 1024)?;
        Ok(listener)
    }

    fn accept(listener: impl AsFd) -> io::Result<Self> {
        Ok(Self(net::accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?))
    }

    fn to_init() -> io::Result<Self> {
        Self::to(SOCKET)
    }

    fn to(path: &str) -> io::Result<Self> {
        let socket = Self::socket(SocketFlags::empty())?;
        net::connect(&socket, &SocketAddrUnix::new(path)?)?;
        Ok(Self(socket))
    }

    fn send(&self, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(fds));
        net::sendmsg(&self.0, &[IoSlice::new(&serde_json::to_vec(message)?)], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// Fails once the other side has gone.
    fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut buffer = vec![0; MAX_CALL_BYTES];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received =
            net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut buffer)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let mut fds = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                fds.extend(rights);
            }
        }
        Ok((serde_json::from_slice(&buffer[..received.bytes])?, fds))
    }

    fn ask(&self, call: &Call) -> io::Result<i32> {
        self.send(call, &[])?;
        Ok(self.receive()?.0)
    }

    fn answer(self, code: i32) {
        // The caller may have been killed meanwhile.
        let _ = self.send(&code, &[]);
    }
}
