//! Answers a step's tasks: it gives each its spec and its copy of `srun`'s input, and hears of
//! failures.
//!
//! One thread serves them all, since a step may have more tasks than its first node may have
//! threads. The input is kept in a file, so that a task that reads slowly, or never, holds up no
//! other.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use skep_model::Exit;
use skep_sandbox::WORK_DIR;

use super::task::{Greeting, Input, TaskSpec};
use crate::ipc::{json_line, secret};

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_GREETING_BYTES: u64 = 1024;
const PIECE_BYTES: usize = 1 << 16;

/// A task that has failed without ending the step.
pub(super) struct TaskFailure {
    pub task: u32,
    pub exit: Exit,
}

/// A server whose thread is running.
pub(super) struct RunningServer {
    /// The value of [`super::task::ENDPOINT_VARIABLE`] with which the tasks find it.
    pub endpoint: String,
    pub failures: Receiver<TaskFailure>,
}

pub(super) fn start(
    address: Ipv4Addr,
    specs: Vec<TaskSpec>,
    input: Option<File>,
) -> io::Result<RunningServer> {
    let secret = secret::generate::<16>()?;
    let listener = TcpListener::bind((address, 0))?;
    // All tasks connect at the same moment.
    rustix::net::listen(&listener, 4096)?;

    let (failure_sender, failures) = channel();

    let mut server = Server {
        listener,
        secret,
        specs,
        input: input.map(SharedInput::new).transpose()?,
        receivers: Vec::new(),
        failures: failure_sender,
    };
    let endpoint = format!("{}@{}", server.secret, server.listener.local_addr()?);

    std::thread::spawn(move || {
        let error = loop {
            if let Err(error) = server.handle_events() {
                break error;
            }
        };
        // The tasks would take the end of their connections for the end of their input.
        eprintln!("srun: passing on its input: {error}");
        std::process::exit(1);
    });
    Ok(RunningServer { endpoint, failures })
}

/// As much of `srun`'s input as the fastest task has asked for.
struct SharedInput {
    /// The place that more input comes from, or `None` once the input has ended.
    source: Option<File>,
    stored: File,
    /// The offsets in `stored` at which the input begins and ends.
    start: u64,
    end: u64,
}

impl SharedInput {
    fn new(mut source: File) -> io::Result<Self> {
        if source.metadata()?.is_file() {
            let start = source.stream_position()?;
            let end = source.seek(SeekFrom::End(0))?;
            return Ok(Self {
                source: None,
                stored: source,
                start,
                end,
            });
        }

        // The job's folder is on a disk, whereas /tmp would count against its memory.
        Ok(Self {
            source: Some(source),
            stored: tempfile::tempfile_in(WORK_DIR)?,
            start: 0,
            end: 0,
        })
    }

    fn read_more(&mut self) -> io::Result<()> {
        let Some(source) = &mut self.source else {
            return Ok(());
        };

        let mut piece = [0; PIECE_BYTES];
        let length = source.read(&mut piece)?;
        self.stored.write_all_at(&piece[..length], self.end)?;
        self.end += length as u64;
        if length == 0 {
            self.source = None;
        }
        Ok(())
    }
}

/// A task that is being sent the input.
struct InputReceiver {
    stream: TcpStream,
    position: u64,
    has_gone: bool,
}

impl InputReceiver {
    fn send_piece(&mut self, input: &SharedInput) -> io::Result<()> {
        let mut piece = [0; PIECE_BYTES];
        let length = input.stored.read_at(&mut piece, self.position)?;
        match self.stream.write(&piece[..length]) {
            Ok(sent @ 1..) => self.position += sent as u64,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => self.has_gone = true,
        }
        Ok(())
    }
}

struct Server {
    listener: TcpListener,
    secret: String,
    specs: Vec<TaskSpec>,
    input: Option<SharedInput>,
    receivers: Vec<InputReceiver>,
    failures: Sender<TaskFailure>,
}

impl Server {
    /// Waits once, and then sends input, reads more of it, or greets a task.
    fn handle_events(&mut self) -> io::Result<()> {
        let end = self.input.as_ref().map_or(0, |input| input.end);
        let source = self.input.as_ref().and_then(|input| input.source.as_ref());
        // Dropping a receiver closes its connection, which ends that task's input.
        self.receivers
            .retain(|receiver| !receiver.has_gone && (receiver.position < end || source.is_some()));
        let lagging: Vec<usize> = (0..self.receivers.len())
            .filter(|&index| self.receivers[index].position < end)
            .collect();
        let wants_more = lagging.len() < self.receivers.len();

        let mut polled = vec![PollFd::new(&self.listener, PollFlags::IN)];
        for &index in &lagging {
            polled.push(PollFd::new(&self.receivers[index].stream, PollFlags::OUT));
        }
        if wants_more && let Some(source) = source {
            polled.push(PollFd::new(source, PollFlags::IN));
        }
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;

        let ready: Vec<bool> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
        let has_connection = ready[0];
        let (writable, source_ready) = ready[1..].split_at(lagging.len());

        if let Some(input) = &mut self.input {
            for (&index, &is_writable) in lagging.iter().zip(writable) {
                if is_writable {
                    self.receivers[index].send_piece(input)?;
                }
            }
            if source_ready.contains(&true) {
                input.read_more()?;
            }
        }
        if has_connection {
            // A connection that fails is its own task's trouble, or a stranger's.
            let _ = self.greet();
        }
        Ok(())
    }

    fn greet(&mut self) -> io::Result<()> {
        let (mut stream, _) = self.listener.accept()?;
        stream.set_read_timeout(Some(GREETING_TIMEOUT))?;
        let mut text = String::new();
        BufReader::new((&stream).take(MAX_GREETING_BYTES)).read_line(&mut text)?;
        let greeting: Greeting = serde_json::from_str(&text)?;

        if !secret::matches(&greeting.secret, &self.secret) {
            return Ok(());
        }
        let task = greeting.task;
        let Some(spec) = self.specs.get(task as usize) else {
            return Ok(());
        };

        if let Some(exit) = greeting.failure {
            let failure = TaskFailure { task, exit };
            return self.failures.send(failure).map_err(io::Error::other);
        }

        stream.write_all(&json_line(spec))?;
        if spec.input == Input::Sent
            && let Some(input) = &self.input
        {
            stream.set_nonblocking(true)?;
            self.receivers.push(InputReceiver {
                stream,
                position: input.start,
                has_gone: false,
            });
        }
        Ok(())
    }
}
