//! Answers a step's tasks: it gives each its order and its copy of `srun`'s input, and hears of failures.
//!
//! One thread serves them all, since a step may have more tasks than its first node may have threads.
//! The input is kept in a file, so that a task that reads slowly, or never, holds up no other.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use skep_model::Exit;
use skep_sandbox::WORK_DIR;

use super::task::{Greeting, Input, Order};
use crate::ipc::messages::line;

const GREETING_PATIENCE: Duration = Duration::from_secs(10);
const MAX_GREETING_BYTES: u64 = 1024;
const PIECE_BYTES: usize = 1 << 16;

/// A task that has failed without ending the step.
pub(super) struct Failed {
    pub task: u32,
    pub exit: Exit,
}

/// Starts the thread. Returns the value of the tasks' endpoint variable, and the failures as they come.
pub(super) fn start(
    address: Ipv4Addr,
    orders: Vec<Order>,
    input: Option<File>,
) -> io::Result<(String, Receiver<Failed>)> {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(io::Error::other)?;
    let listener = TcpListener::bind((address, 0))?;
    // All tasks connect at the same moment.
    rustix::net::listen(&listener, 4096)?;
    let (failures, reported) = channel();

    let mut server = Server {
        listener,
        secret: hex::encode(secret),
        orders,
        input: input.map(SharedInput::new).transpose()?,
        readers: Vec::new(),
        failures,
    };
    let endpoint = format!("{}@{}", server.secret, server.listener.local_addr()?);
    std::thread::spawn(move || {
        let error = loop {
            if let Err(error) = server.turn() {
                break error;
            }
        };
        // The tasks would take the end of their connections for the end of their input.
        eprintln!("srun: passing on its input: {error}");
        std::process::exit(1);
    });
    Ok((endpoint, reported))
}

/// As much of the input as the fastest task has asked for.
struct SharedInput {
    /// `None` once it has ended.
    source: Option<File>,
    stored: File,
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
        let mut piece = [0; PIECE_BYTES];
        let length = self
            .source
            .as_mut()
            .map_or(Ok(0), |source| source.read(&mut piece))?;
        self.stored.write_all_at(&piece[..length], self.end)?;
        self.end += length as u64;
        if length == 0 {
            self.source = None;
        }
        Ok(())
    }
}

/// A task that is being sent the input.
struct Reader {
    stream: TcpStream,
    position: u64,
    has_gone: bool,
}

impl Reader {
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
    orders: Vec<Order>,
    input: Option<SharedInput>,
    readers: Vec<Reader>,
    failures: Sender<Failed>,
}

impl Server {
    fn turn(&mut self) -> io::Result<()> {
        let end = self.input.as_ref().map_or(0, |input| input.end);
        let source = self.input.as_ref().and_then(|input| input.source.as_ref());
        self.readers
            .retain(|reader| !reader.has_gone && (reader.position < end || source.is_some()));
        let behind: Vec<usize> = (0..self.readers.len())
            .filter(|&at| self.readers[at].position < end)
            .collect();
        let wants_more = behind.len() < self.readers.len();

        let mut polled = vec![PollFd::new(&self.listener, PollFlags::IN)];
        polled.extend(
            behind
                .iter()
                .map(|&at| PollFd::new(&self.readers[at].stream, PollFlags::OUT)),
        );
        if wants_more {
            polled.extend(source.map(|source| PollFd::new(source, PollFlags::IN)));
        }
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        let ready: Vec<bool> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();

        if let Some(input) = &mut self.input {
            for (&at, _) in behind
                .iter()
                .zip(&ready[1..])
                .filter(|(_, is_ready)| **is_ready)
            {
                self.readers[at].send_piece(input)?;
            }
            if ready.get(1 + behind.len()) == Some(&true) {
                input.read_more()?;
            }
        }
        if ready[0] {
            // A connection that fails is its own task's trouble, or a stranger's.
            let _ = self.greet();
        }
        Ok(())
    }

    fn greet(&mut self) -> io::Result<()> {
        let (mut stream, _) = self.listener.accept()?;
        stream.set_read_timeout(Some(GREETING_PATIENCE))?;
        let mut text = String::new();
        BufReader::new((&stream).take(MAX_GREETING_BYTES)).read_line(&mut text)?;
        let greeting: Greeting = serde_json::from_str(&text)?;

        // Hashes are compared in constant time.
        let is_ours =
            blake3::hash(greeting.secret.as_bytes()) == blake3::hash(self.secret.as_bytes());
        let (true, Some(order)) = (is_ours, self.orders.get(greeting.task as usize)) else {
            return Ok(());
        };
        if let Some(exit) = greeting.failure {
            return self
                .failures
                .send(Failed {
                    task: greeting.task,
                    exit,
                })
                .map_err(io::Error::other);
        }

        stream.write_all(&line(order))?;
        if let (Input::Sent, Some(input)) = (&order.input, &self.input) {
            stream.set_nonblocking(true)?;
            self.readers.push(Reader {
                stream,
                position: input.start,
                has_gone: false,
            });
        }
        Ok(())
    }
}
