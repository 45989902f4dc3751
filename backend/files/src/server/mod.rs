//! The serving side: accepts connections, and applies each call once.
//!
//! Each connection has a thread. A session outlives its connections, so that a client that was cut
//! off finds its open files and its locks as it left them.

mod channel;
mod files;
mod homes;
mod inputs;
mod locks;
mod nodes;
mod session;

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::net::sockopt::{self, Timeout};

use crate::protocol::{Buffer, Hello, Socket};
use crate::{CONNECTIONS_PER_MOUNT, lock};
use channel::{Channel, answer_calls};
pub use homes::{HomeExport, HomeServer};
pub use inputs::Input;
use inputs::Inputs;
use nodes::Retention;
#[cfg(test)]
pub(crate) use nodes::attributes;
use session::Session;

/// A connection must show the secret within this time.
const HELLO_TIMEOUT: Duration = Duration::from_secs(5);
/// The most open connections that have not shown the secret yet. Each has a thread.
const MAX_UNAUTHENTICATED: usize = 32;
const CLEANUP_INTERVAL: Duration = Duration::from_secs(1);

/// A folder that clients can mount.
pub struct Export {
    root: Arc<OwnedFd>,
    inputs: Arc<Inputs>,
}

impl Export {
    /// Call this before anything can change the `inputs`, since it records what they are like now.
    pub fn new(folder: &Path, inputs: &[Input]) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = rustix::fs::open(folder, flags, Mode::empty())?;
        Ok(Self {
            inputs: Inputs::record(&root, inputs).into(),
            root: root.into(),
        })
    }
}

/// Reads the frame with which a connection starts.
fn receive_hello(reader: &mut BufReader<&Socket>) -> io::Result<Hello> {
    sockopt::set_socket_timeout(reader.get_ref(), Timeout::Recv, Some(HELLO_TIMEOUT))?;
    let hello: Hello = Buffer::default().receive(reader)?;
    if hello.channel >= CONNECTIONS_PER_MOUNT {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(hello)
}

/// One client's mount.
struct ClientMount {
    session: Session,
    channels: [Channel; CONNECTIONS_PER_MOUNT],
}

pub struct Server {
    secret: blake3::Hash,
    exports: HashMap<String, Export>,
    max_mounts: usize,
    mounts: Mutex<HashMap<u64, Arc<ClientMount>>>,
    /// The number of open connections that have not shown the secret yet.
    unauthenticated: AtomicUsize,
}

impl Server {
    /// Clients choose among the `exports` by name. At most `max_mounts` of them are served.
    pub fn new(secret: &str, exports: HashMap<String, Export>, max_mounts: usize) -> Self {
        Self {
            // Hashes compare in constant time.
            secret: blake3::hash(secret.as_bytes()),
            exports,
            max_mounts,
            mounts: Mutex::default(),
            unauthenticated: AtomicUsize::new(0),
        }
    }

    /// Serves for as long as the process lives. The process's umask should be 0, since clients
    /// have applied their own.
    pub fn run(self, listener: &TcpListener) -> io::Result<std::convert::Infallible> {
        let server = Arc::new(self);
        let cleaner = server.clone();
        std::thread::Builder::new().spawn(move || cleaner.keep_closing_idle_descriptors())?;

        loop {
            while server.unauthenticated.load(Ordering::Relaxed) >= MAX_UNAUTHENTICATED {
                std::thread::sleep(Duration::from_millis(1));
            }
            // This fails when descriptors run out, which passes. The client tries again.
            let Ok((stream, _)) = listener.accept() else {
                std::thread::sleep(Duration::from_millis(10));
                continue;
            };

            server.unauthenticated.fetch_add(1, Ordering::Relaxed);
            let connection_server = server.clone();
            let thread = std::thread::Builder::new().spawn(move || connection_server.serve(stream));
            if thread.is_err() {
                server.unauthenticated.fetch_sub(1, Ordering::Relaxed);
            }
        }
    }

    fn keep_closing_idle_descriptors(&self) {
        loop {
            std::thread::sleep(CLEANUP_INTERVAL);
            let mounts: Vec<Arc<ClientMount>> = lock(&self.mounts).values().cloned().collect();
            for mount in mounts {
                mount.session.close_idle_descriptors();
            }
        }
    }

    /// Returns when the connection ends. The client then makes another, so no error is reported.
    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let socket = Arc::new(Socket::from(OwnedFd::from(stream)));
        let mut reader = BufReader::new(&*socket);
        let hello = receive_hello(&mut reader);
        self.unauthenticated.fetch_sub(1, Ordering::Relaxed);
        let hello = hello?;

        let mount = self.admit(&hello)?;
        let channel = &mount.channels[hello.channel];
        channel.replace_connection(Arc::downgrade(&socket));
        sockopt::set_socket_timeout(&socket, Timeout::Recv, None)?;
        sockopt::set_tcp_nodelay(&socket, true)?;

        let session = &mount.session;
        answer_calls(reader, None, |call, data, output| {
            channel.apply_once(session, call, |request| {
                session.apply(request, data, output)
            })
        })
    }

    /// Checks the secret, and returns the client's mount, which it makes if this is its first
    /// connection.
    fn admit(&self, hello: &Hello) -> io::Result<Arc<ClientMount>> {
        let refusal = || io::Error::from(io::ErrorKind::PermissionDenied);
        let knows_secret = blake3::hash(hello.secret.as_bytes()) == self.secret;
        if !knows_secret {
            return Err(refusal());
        }

        let mut mounts = lock(&self.mounts);
        if let Some(mount) = mounts.get(&hello.session) {
            return Ok(mount.clone());
        }

        let export = self.exports.get(&hello.export).ok_or_else(refusal)?;
        if mounts.len() >= self.max_mounts {
            return Err(refusal());
        }
        let mount = Arc::new(ClientMount {
            session: Session::new(export, Retention::JOB)?,
            channels: Default::default(),
        });
        mounts.insert(hello.session, mount.clone());
        Ok(mount)
    }
}
