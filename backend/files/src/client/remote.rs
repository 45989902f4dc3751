//! Sends calls to the server, and sends them again for as long as it is out of reach.

use std::io::{self, BufReader};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, OnceLock, RwLock};
use std::time::Duration;

use fuser::Errno;
use rustix::net::sockopt;

use super::cache::Cache;
use super::session_copy::SessionCopy;
use crate::protocol::{
    self, Answer, Answered, Buffer, Call, Endpoint, Forgotten, Hello, LeaseId, NodeId, Reply,
    Request, SMALL_FILE_BYTES, Socket,
};
use crate::{CONNECTIONS_PER_MOUNT, lock};

/// A connection on which the other machine has acknowledged nothing for this long is replaced.
/// TCP would go on by itself, but with pauses that grow to minutes.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(500);
/// A restarted server keeps locks for their holders for much longer than this.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const MAX_FORGOTTEN_PER_CALL: usize = 4096;

/// The way to the server.
enum Route {
    Tcp(Endpoint),
    /// Whoever listens on this Unix socket carries the bytes to the server.
    Relay(PathBuf),
}

/// One export of one server, as a client reaches it.
pub struct Remote {
    export: String,
    session: u64,
    route: OnceLock<Route>,
    idle_channels: Mutex<Vec<Channel>>,
    channel_freed: Condvar,
    forgotten: Mutex<Vec<Forgotten>>,
    /// This is present only for a server that can be restarted while the mount lasts.
    restorable: Option<Restorable>,
}

#[derive(Default)]
struct Restorable {
    copy: Mutex<SessionCopy>,
    /// Each call shares this until its answer is in the copy. Restoring the session takes it alone,
    /// so that it misses no answer that the earlier server gave.
    calls: RwLock<()>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Channel {
    number: usize,
    last_sequence: u64,
    connection: Option<BufReader<Socket>>,
    incoming: Buffer,
    /// The lease that came with the last answer.
    lease: Option<LeaseId>,
}

impl Remote {
    /// Calls wait until [`Self::set_endpoint`] has said where the server is.
    pub fn new(export: &str) -> io::Result<Self> {
        let channel = |number| Channel {
            number,
            ..Channel::default()
        };
        Ok(Self {
            export: export.to_owned(),
            session: getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?,
            route: OnceLock::new(),
            idle_channels: Mutex::new((0..CONNECTIONS_PER_MOUNT).map(channel).collect()),
            channel_freed: Condvar::new(),
            forgotten: Mutex::default(),
            restorable: None,
        })
    }

    /// Reaches a [`crate::HomeServer`] through whoever listens on a Unix socket. Calls wait while
    /// nobody does.
    pub fn over_socket(export: &str, socket: PathBuf) -> io::Result<Self> {
        Ok(Self {
            route: Route::Relay(socket).into(),
            restorable: Some(Restorable::default()),
            ..Self::new(export)?
        })
    }

    /// Says where the server is. Only the first call has an effect.
    pub fn set_endpoint(&self, endpoint: Endpoint) {
        let _ = self.route.set(Route::Tcp(endpoint));
    }

    pub(crate) fn has_endpoint(&self) -> bool {
        self.route.get().is_some()
    }

    /// While files are open, has a thread ping the server. So they and their locks are restored
    /// soon after a restart, even if their programs make no call.
    pub(crate) fn watch_for_restarts(self: &Arc<Self>) -> io::Result<()> {
        if self.restorable.is_none() {
            return Ok(());
        }
        let remote = Arc::downgrade(self);
        std::thread::Builder::new().spawn(move || {
            while let Some(remote) = remote.upgrade()
                && let Some(session) = &remote.restorable
            {
                let has_open_files = lock(&session.copy).has_open_files();
                if has_open_files {
                    let _ = remote.call(Request::Ping);
                }
                std::thread::sleep(PING_INTERVAL);
            }
        })?;
        Ok(())
    }

    /// Records lookups that the kernel has forgotten. The server hears of them with the next call.
    pub(crate) fn forget(&self, node: NodeId, mut lookups: u64) {
        if let Some(session) = &self.restorable {
            lookups = lock(&session.cache).forget(node, lookups);
        }
        lock(&self.forgotten).push(Forgotten { node, lookups });
    }

    pub(crate) fn call(&self, request: Request) -> Result<Reply, Errno> {
        self.exchange(request, &[], |answer, _| answer)
    }

    /// Sends `data` with the request, and gives `handle_answer` the answer and the data that came
    /// with it.
    pub(crate) fn exchange<T>(
        &self,
        request: Request,
        data: &[u8],
        handle_answer: impl FnOnce(Result<Reply, Errno>, &[u8]) -> T,
    ) -> T {
        let Some(session) = &self.restorable else {
            return self.ask_server(request, data, |answer, channel| {
                handle_answer(answer, channel.incoming.data())
            });
        };
        let file = request
            .handle()
            .and_then(|handle| lock(&session.copy).node_of(handle));
        let look_in_cache = || lock(&session.cache).answer(&request, file);

        let mut cached = look_in_cache();
        if cached.is_none()
            && let Request::Read { handle, .. } = request
            && file.is_some_and(|node| lock(&session.cache).should_read_whole(node))
        {
            let whole = Request::Read {
                handle,
                offset: 0,
                length: SMALL_FILE_BYTES + 1,
                has_copy: false,
            };
            self.ask_and_cache(session, whole, &[], file, |_, _| ());
            cached = look_in_cache();
        }
        match cached {
            Some((answer, received)) => handle_answer(answer, &received),
            None => self.ask_and_cache(session, request, data, file, handle_answer),
        }
    }

    fn ask_and_cache<T>(
        &self,
        session: &Restorable,
        request: Request,
        data: &[u8],
        file: Option<NodeId>,
        handle_answer: impl FnOnce(Result<Reply, Errno>, &[u8]) -> T,
    ) -> T {
        let pending = lock(&session.cache).begin(request.clone(), data, file);
        self.ask_server(request, data, |answer, channel| {
            let received = channel.incoming.data();
            lock(&session.cache).finish(pending, &answer, received, channel.lease);
            handle_answer(answer, received)
        })
    }

    fn ask_server<T>(
        &self,
        request: Request,
        data: &[u8],
        handle_answer: impl FnOnce(Result<Reply, Errno>, &Channel) -> T,
    ) -> T {
        let mut channel = self.take_channel();
        channel.last_sequence += 1;
        let call = Call {
            sequence: channel.last_sequence,
            forgotten: self.take_forgotten(),
            request,
        };

        let answer = self
            .call_until_answered(&mut channel, &call, data)
            .map_err(to_errno);
        let result = handle_answer(answer, &channel);

        lock(&self.idle_channels).push(channel);
        self.channel_freed.notify_one();
        result
    }

    fn call_until_answered(&self, channel: &mut Channel, call: &Call, data: &[u8]) -> Answer {
        let mut pause = FIRST_PAUSE;
        let mut is_repeat = false;
        loop {
            let was_connected = channel.connection.is_some();
            let attempt = match &self.restorable {
                Some(session) => self.try_call_in(session, channel, call, data),
                None => self.try_call(channel, call, data),
            };
            if let Ok(answer) = attempt {
                // The answer to a repeat may be older than its lease.
                if is_repeat {
                    channel.lease = None;
                }
                return answer;
            }
            is_repeat = true;
            // The other side closes idle connections, which is no reason to wait.
            if was_connected {
                continue;
            }
            std::thread::sleep(pause);
            pause = MAX_PAUSE.min(pause * 2);
        }
    }

    /// Takes the channel that was used last, so that a quiet mount needs only one connection.
    fn take_channel(&self) -> Channel {
        let mut idle = self
            .channel_freed
            .wait_while(lock(&self.idle_channels), |idle| idle.is_empty())
            .expect("no holder of this lock panics");
        idle.pop().expect("the wait is over")
    }

    fn take_forgotten(&self) -> Vec<Forgotten> {
        let mut forgotten = lock(&self.forgotten);
        let rest = forgotten.len().saturating_sub(MAX_FORGOTTEN_PER_CALL);
        forgotten.split_off(rest)
    }

    /// Makes a call, and first restores the session if the server asks for that.
    fn try_call_in(
        &self,
        session: &Restorable,
        channel: &mut Channel,
        call: &Call,
        data: &[u8],
    ) -> io::Result<Answer> {
        loop {
            let sharing = session.calls.read();
            let answer = self.try_call(channel, call, data)?;
            if !matches!(answer, Ok(Reply::SessionUnknown)) {
                lock(&session.copy).record(call, &answer);
                return Ok(answer);
            }
            drop(sharing);
            self.try_restore(session, channel)?;
        }
    }

    fn try_restore(&self, session: &Restorable, channel: &mut Channel) -> io::Result<()> {
        let _alone = session.calls.write();
        let steps = lock(&session.copy).restore_steps();
        for step in steps {
            let call = Call {
                sequence: 0,
                forgotten: Vec::new(),
                request: Request::Restore(step),
            };
            match self.try_call(channel, &call, &[])? {
                Ok(Reply::SessionUnknown) => {}
                Ok(Reply::Restored { lost }) => {
                    for handle in lost {
                        lock(&session.copy).close(handle);
                    }
                    break;
                }
                // The server refuses all calls, so the one that is waiting will get this error too.
                _ => break,
            }
        }
        Ok(())
    }

    /// After a failure the channel has no connection, and the call may or may not have been
    /// applied.
    fn try_call(&self, channel: &mut Channel, call: &Call, data: &[u8]) -> io::Result<Answer> {
        let mut connection = match channel.connection.take() {
            Some(connection) => connection,
            None => BufReader::new(self.connect(channel.number)?),
        };
        protocol::send(connection.get_mut(), call, data)?;
        if let Some(Route::Relay(_)) = self.route.get() {
            protocol::wait_for_frame(&connection, None)?;
        }
        let Answered { answer, lease } = channel.incoming.receive(&mut connection)?;
        channel.lease = lease;
        channel.connection = Some(connection);
        Ok(answer)
    }

    fn connect(&self, channel: usize) -> io::Result<Socket> {
        let (stream, secret): (OwnedFd, _) = match self.route.wait() {
            Route::Tcp(endpoint) => (connect_tcp(endpoint)?.into(), endpoint.secret.clone()),
            Route::Relay(path) => (UnixStream::connect(path)?.into(), String::new()),
        };
        let mut socket = Socket::from(stream);
        let hello = Hello {
            secret,
            export: self.export.clone(),
            session: self.session,
            channel,
        };
        protocol::send(&mut socket, &hello, &[])?;
        Ok(socket)
    }
}

fn connect_tcp(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&endpoint.address, SILENCE_TIMEOUT)?;
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_keepintvl(&stream, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_user_timeout(&stream, SILENCE_TIMEOUT.as_millis() as u32)?;
    Ok(stream)
}

/// The kernel refuses a reply whose code is no errno, and its caller would wait for ever.
fn to_errno(code: i32) -> Errno {
    match code {
        1..512 => Errno::from_i32(code),
        _ => Errno::EIO,
    }
}
