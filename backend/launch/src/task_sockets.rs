//! The Unix sockets in a task's folder.
//!
//! ```text
//! control       the supervisor listens, for its worker
//! terminals     the sandbox listens, for its worker; the job has the socket, but not its path
//! homes         the worker listens, for the file client
//! link/server   the worker listens, for the commands in the sandbox, which sees `link` read-only
//! ```
//!
//! So no path that the worker connects to or listens on is one that a job could replace.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::TaskFolder;

const CONTROL: &str = "control";
const TERMINALS: &str = "terminals";
pub(crate) const HOMES: &str = "homes";
const LINK_FOLDER: &str = "link";
const SERVER: &str = "link/server";

/// The sockets on which a task's own processes listen.
pub(crate) struct TaskListeners {
    pub control: UnixListener,
    pub terminals: UnixListener,
}

impl TaskFolder {
    pub(crate) fn link_folder(&self) -> PathBuf {
        self.0.join(LINK_FOLDER)
    }

    pub(crate) fn listen(&self) -> io::Result<TaskListeners> {
        fs::create_dir(self.link_folder())?;
        fs::set_permissions(self.link_folder(), Permissions::from_mode(0o755))?;
        Ok(TaskListeners {
            control: self.with_socket_path(CONTROL, |path| UnixListener::bind(path))?,
            terminals: self.with_socket_path(TERMINALS, |path| UnixListener::bind(path))?,
        })
    }

    /// Connects to the supervisor. Write lines from [`crate::Order::to_line`] to the stream. A byte
    /// comes back when the spool has grown, and the stream ends when the supervisor does.
    pub fn connect(&self) -> io::Result<UnixStream> {
        self.with_socket_path(CONTROL, |path| UnixStream::connect(path))
    }

    /// Opens a [stream](skep_model::stream) to the sandbox's terminals. It does not block, and it
    /// fails if the sandbox has left too many streams unanswered.
    pub fn connect_to_terminals(&self) -> io::Result<UnixStream> {
        use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        self.with_socket_path(TERMINALS, |path| {
            Ok(net::connect(&socket, &SocketAddrUnix::new(path)?)?)
        })?;
        Ok(socket.into())
    }

    /// Listens for the task's file client, in place of any earlier listener.
    pub fn listen_for_homes(&self) -> io::Result<UnixListener> {
        self.listen_anew(HOMES)
    }

    /// Listens for the commands in the sandbox, in place of any earlier listener.
    pub fn listen_for_commands(&self) -> io::Result<UnixListener> {
        self.listen_anew(SERVER)
    }

    fn listen_anew(&self, name: &str) -> io::Result<UnixListener> {
        self.with_socket_path(name, |path| {
            let _ = fs::remove_file(path);
            let listener = UnixListener::bind(path)?;
            // The task may run under another id. The worker's data folder keeps everybody else out.
            fs::set_permissions(path, Permissions::from_mode(0o666))?;
            Ok(listener)
        })
    }

    /// Calls `open` with the path of a socket. A socket's path may have only 107 bytes, so this one
    /// goes through a descriptor of the folder.
    fn with_socket_path<T>(
        &self,
        name: &str,
        open: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let folder = File::open(&self.0)?;
        let path = format!("/proc/self/fd/{}/{name}", folder.as_raw_fd());
        open(Path::new(&path))
    }
}
