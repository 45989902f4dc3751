//! The helper that answers the worker's streams: it runs shells in terminals, and takes typed input.
//!
//! It lives in the sandbox, with the task's own rights and limits. So shells and their scrollback
//! outlast a viewer, the worker and the server, and cost the server nothing while nobody looks.
//!
//! In a user's shell and in an interactive allocation, this helper is the task's command, and ends
//! with its main session. In a notebook it is the task's command too, and ends with JupyterLab. In
//! any other job, init starts it when the first stream comes.

mod application;
pub(super) mod keyboard;
mod notebook;
pub(super) mod pty;
mod queries;
mod scrollback;
mod session;
mod shell;
mod viewer;

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;
use skep_model::stream::{Frame, HEADER_BYTES, StreamReply, StreamRequest};
use skep_model::terminal::{DEFAULT_COMMAND, MAIN_SESSION, TerminalMessage, TerminalOptions};
use skep_model::words::seconds;

use self::keyboard::Keyboard;
use self::notebook::Notebook;
use self::session::Session;
use super::calls::{Call, InitConnection, call_init, note};
use crate::ipc::PollSet;
use crate::setup::runtime::Runtime;

const MAX_SESSIONS: usize = 16;
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
/// A task that exists for its terminal ends if nobody has come for this long.
const ARRIVAL_TIMEOUT_S: u32 = 600;
/// Once a session has ended, its viewer has this long to come back for its last output.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(600);
/// An allocation waits less long, since it keeps its cores meanwhile.
const ALLOCATION_FAREWELL_TIMEOUT: Duration = Duration::from_secs(120);

struct Terminals {
    runtime: Runtime,
    started: Instant,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    keyboard: Mutex<Keyboard>,
    notebook: Option<Notebook>,
    /// A byte on this socket has the main thread look at the sessions.
    waker: UnixStream,
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    // A process group of its own keeps the helper from a script's "kill 0".
    rustix::process::setpgid(None, None)?;
    let mut fds = InitConnection::open()?.take_streams()?.into_iter();
    let listener = UnixListener::from(fds.next().context("init sent no socket")?);

    let (waker, mut wake_ups) = UnixStream::pair()?;
    let is_stopping = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGTERM, is_stopping.clone())?;
    signal_hook::low_level::pipe::register(signal_hook::consts::SIGTERM, waker.try_clone()?)?;

    let runtime = Runtime::load()?;
    let setup = runtime.terminals.notebook.as_ref();
    let notebook = match setup.map(|setup| Notebook::start(setup.idle_s)).transpose() {
        Ok(notebook) => notebook,
        Err(reason) => {
            call_init(&Call::NotRun(reason))?;
            return Ok(ExitCode::FAILURE);
        }
    };
    if notebook.is_some() {
        signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, waker.try_clone()?)?;
    }

    let terminals = Arc::new(Terminals {
        runtime,
        notebook,
        started: Instant::now(),
        sessions: Mutex::default(),
        keyboard: Mutex::new(Keyboard::new(fds.next())),
        waker,
    });
    loop {
        let mut poll = PollSet::default();
        poll.add(&listener);
        let woken = poll.add(&wake_ups);
        if poll
            .wait(Some(Instant::now() + REVIEW_INTERVAL))?
            .any(&woken)
        {
            let _wake_up_count = wake_ups.read(&mut [0; 256])?;
        }

        while let Ok((stream, _)) = listener.accept() {
            let terminals = terminals.clone();
            // At the task's limit on processes, the stream closes and its viewer tries again.
            let _ = std::thread::Builder::new().spawn(move || terminals.serve(&stream));
        }
        if let Some(code) = terminals.review(is_stopping.load(Ordering::Relaxed)) {
            return Ok(ExitCode::from(code as u8));
        }
    }
}

fn receive(stream: &mut impl Read) -> io::Result<Frame> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let mut frame = Frame::announced_by(header).map_err(io::Error::other)?;
    stream.read_exact(frame.payload_mut())?;
    Ok(frame)
}

fn send(mut stream: &UnixStream, frame: &Frame) -> io::Result<()> {
    stream.write_all(&frame.encode())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Terminals {
    fn serve(&self, stream: &UnixStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let request = receive(&mut reader)?
            .message()
            .ok_or(io::ErrorKind::InvalidData)?;
        let reply = match request {
            StreamRequest::Attach(options) => return self.attach(reader, &options),
            StreamRequest::Type { text, end } => lock(&self.keyboard).type_text(&text, end)?,
            StreamRequest::Application => match &self.notebook {
                Some(notebook) => return notebook.connect(reader),
                None => StreamReply::NotListening,
            },
            StreamRequest::Introduce(node) => {
                call_init(&Call::Remote {
                    node: node.to_string(),
                    line: "true".into(),
                })?;
                StreamReply::Done
            }
        };
        send(stream, &Frame::json(&reply))
    }

    fn attach(&self, reader: BufReader<&UnixStream>, options: &TerminalOptions) -> io::Result<()> {
        let result = match self.find_or_start(options) {
            Ok(session) => viewer::serve(&session, reader, options),
            Err(reason) => {
                let exit = TerminalMessage::Exit {
                    code: 1,
                    reason: Some(reason),
                };
                send(reader.get_ref(), &Frame::json(&exit))
            }
        };
        (&self.waker).write_all(b".")?;
        result
    }

    /// Returns the session that the viewer asks for. The error is a sentence for that viewer.
    fn find_or_start(&self, options: &TerminalOptions) -> Result<Arc<Session>, String> {
        let name = options.session.as_deref().unwrap_or(MAIN_SESSION);
        let mut sessions = lock(&self.sessions);
        if let Some(session) = sessions.get(name) {
            return Ok(session.clone());
        }
        // A viewer that comes back may be sending the rest of a script, which no new shell must run.
        if options.offset.is_some() {
            return Err("The shell has ended.".into());
        }
        if sessions.len() >= MAX_SESSIONS {
            return Err(format!(
                "There are {MAX_SESSIONS} terminals open here. Close one first."
            ));
        }

        let setup = &self.runtime.terminals;
        let line = match &setup.main_line {
            Some(line) if name == MAIN_SESSION => line,
            _ => DEFAULT_COMMAND,
        };
        let session = shell::start(line, &setup.folder, options)
            .and_then(Session::start)
            .map_err(|error| format!("The shell could not be started: {error}."))?;
        sessions.insert(name.to_owned(), session.clone());
        Ok(session)
    }

    fn is_main(&self, name: &str) -> bool {
        name == MAIN_SESSION && self.runtime.terminals.main_line.is_some()
    }

    fn is_allocation(&self, name: &str) -> bool {
        self.is_main(name) && !self.runtime.is_shell
    }

    /// Returns whether a session has ended, and nobody is expected to ask for its output any more.
    fn is_finished(&self, name: &str, session: &Arc<Session>, is_stopping: bool) -> bool {
        let state = session.state();
        let timeout = if self.is_allocation(name) {
            ALLOCATION_FAREWELL_TIMEOUT
        } else {
            FAREWELL_TIMEOUT
        };
        // A viewer holds its session from before it counts itself until it has had the last message.
        let is_watched = Arc::strong_count(session) > 1;
        let is_end_awaited = !(state.is_end_sent || state.hung_up_at.is_some() || is_stopping);
        state.exit_code.is_some()
            && (!(is_watched || is_end_awaited) || state.active_at.elapsed() > timeout)
    }

    /// Closes idle sessions and forgets ended ones. Returns an exit code once the helper is done.
    fn review(&self, is_stopping: bool) -> Option<i32> {
        let mut sessions = lock(&self.sessions);
        for (name, session) in sessions.iter() {
            if let Some(reason) = self.reason_to_close(name, session, is_stopping) {
                session.hang_up(Some(reason));
            }
            session.kill_if_overdue();
        }

        let finished =
            sessions.extract_if(|name, session| self.is_finished(name, session, is_stopping));
        for (name, session) in finished {
            let state = session.state();
            if self.is_allocation(&name) && !state.is_end_sent {
                // This goes to the job's log, where its owner will look for it.
                let _ = io::stdout().write_all(&state.unsent_output());
            }
            if self.is_main(&name) {
                return state.exit_code;
            }
        }

        if let Some(notebook) = &self.notebook {
            let terminal_use = sessions
                .values()
                .map(|session| session.state().active_at)
                .max();
            return notebook.review(terminal_use);
        }
        if is_stopping && sessions.is_empty() {
            return Some(0);
        }
        let setup = &self.runtime.terminals;
        let is_awaited = setup.main_line.is_some() && !sessions.contains_key(MAIN_SESSION);
        if is_awaited && self.started.elapsed().as_secs() > ARRIVAL_TIMEOUT_S.into() {
            note(format!(
                "Nobody opened its terminal for {}, so it was ended.",
                seconds(ARRIVAL_TIMEOUT_S)
            ));
            return Some(1);
        }
        None
    }

    fn reason_to_close(&self, name: &str, session: &Session, is_stopping: bool) -> Option<String> {
        if is_stopping {
            return Some("It was stopped, or has reached its time limit.".into());
        }
        // An allocation has a time limit instead.
        let idle_s = self.runtime.terminals.idle_s;
        if idle_s == 0 || self.is_allocation(name) {
            return None;
        }
        let is_idle = session.state().active_at.elapsed().as_secs() >= idle_s.into();
        is_idle.then(|| format!("It was closed after being idle for {}.", seconds(idle_s)))
    }
}
