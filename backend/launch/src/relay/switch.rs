//! Passes frames between the helpers of one job.
//!
//! Each helper dials those that it has frames for, and a connection carries messages one way only.
//! It begins with the job's secret and the caller's own address. Every helper dials the first
//! node's at the start, and that one tells them all of each other.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_model::Endpoint;
use skep_sandbox::{FrameRing, MAX_FRAME_BYTES};

use crate::ipc::secret;

/// Connecting, and then saying hello, may each take this long.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const READ_BUFFER_BYTES: usize = 256 << 10;

/// The helper on one of the job's nodes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Peer {
    /// The position of the helper's node among the job's nodes.
    pub index: usize,
    pub address: SocketAddr,
}

/// On the wire, each message follows its length as two big-endian bytes.
#[derive(Serialize, Deserialize)]
enum Message<'a> {
    Hello {
        secret: &'a str,
        caller: Peer,
    },
    Introduce(Peer),
    /// A frame of this many bytes follows the message.
    Frame(usize),
}

impl Message<'_> {
    fn write(&self, mut stream: &TcpStream, frame: &[u8]) -> io::Result<()> {
        let header = postcard::to_stdvec(self).map_err(io::Error::other)?;
        let length = (header.len() as u16).to_be_bytes();
        stream.write_all(&[&length[..], &header, frame].concat())
    }
}

fn read_message<'a>(reader: &mut impl Read, buffer: &'a mut Vec<u8>) -> io::Result<Message<'a>> {
    let mut length = [0; 2];
    reader.read_exact(&mut length)?;
    buffer.resize(u16::from_be_bytes(length).into(), 0);
    reader.read_exact(buffer)?;
    postcard::from_bytes(buffer).map_err(io::Error::other)
}

struct Switch {
    own: Peer,
    secret: String,
    packets: OwnedFd,
    addresses: Mutex<HashMap<usize, SocketAddr>>,
    /// The connection to each node's helper, once it has been dialled.
    outgoing: Vec<Mutex<Option<TcpStream>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of this lock panics")
}

/// Starts the threads that do the work. They run until the process ends.
pub(super) fn start(
    own: Peer,
    node_count: usize,
    first: Endpoint,
    packets: OwnedFd,
    listener: TcpListener,
) -> io::Result<()> {
    let switch = Arc::new(Switch {
        own,
        secret: first.secret,
        packets,
        addresses: Mutex::new(HashMap::from([(0, first.address)])),
        outgoing: (0..node_count).map(|_| Mutex::default()).collect(),
    });

    let sender = switch.clone();
    std::thread::Builder::new().spawn(move || {
        if let Err(error) = sender.send_frames() {
            eprintln!("relaying its network: {error}");
        }
    })?;
    std::thread::Builder::new().spawn(move || {
        for stream in listener.incoming().flatten() {
            let switch = switch.clone();
            // A caller whose connection fails dials again with its next frame.
            let _ = std::thread::Builder::new().spawn(move || switch.receive_from(stream));
        }
    })?;
    Ok(())
}

impl Switch {
    fn send_frames(&self) -> io::Result<()> {
        let mut ring = FrameRing::map(self.packets.try_clone()?)?;
        // The first node cannot send to this one before it has heard from it.
        self.send(0, &Message::Introduce(self.own), &[]);
        loop {
            ring.receive(|frame| {
                if let Some(index) = skep_sandbox::destination_of(frame) {
                    self.send(index, &Message::Frame(frame.len()), frame);
                }
            })?;
        }
    }

    /// Sends a message, or drops it if it cannot be sent. The job's own TCP sends a lost frame
    /// again, as on any network.
    fn send(&self, index: usize, message: &Message, frame: &[u8]) {
        let Some(connection) = self.outgoing.get(index) else {
            return;
        };
        if index == self.own.index {
            return;
        }

        let mut connection = lock(connection);
        if connection.is_none() {
            *connection = self.dial(index).ok();
        }
        if let Some(stream) = &*connection
            && message.write(stream, frame).is_err()
        {
            *connection = None;
        }
    }

    fn dial(&self, index: usize) -> io::Result<TcpStream> {
        let address = lock(&self.addresses).get(&index).copied();
        let address = address.ok_or(io::ErrorKind::NotFound)?;
        let stream = TcpStream::connect_timeout(&address, HANDSHAKE_TIMEOUT)?;
        stream.set_nodelay(true)?;

        let hello = Message::Hello {
            secret: &self.secret,
            caller: self.own,
        };
        hello.write(&stream, &[])?;
        Ok(stream)
    }

    fn receive_from(&self, stream: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, &stream);
        let mut buffer = Vec::new();

        stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let Message::Hello { secret, caller } = read_message(&mut reader, &mut buffer)? else {
            return Ok(());
        };
        if !secret::matches(secret, &self.secret) {
            return Ok(());
        }
        stream.set_read_timeout(None)?;
        self.add_peer(caller);

        loop {
            match read_message(&mut reader, &mut buffer)? {
                Message::Introduce(peer) => self.add_peer(peer),
                Message::Frame(length @ ..=MAX_FRAME_BYTES) => {
                    buffer.resize(length, 0);
                    reader.read_exact(&mut buffer)?;
                    let _ = rustix::io::write(&self.packets, &buffer);
                }
                Message::Frame(_) | Message::Hello { .. } => return Ok(()),
            }
        }
    }

    /// Remembers a helper's address. The first node also introduces a new helper and the earlier
    /// ones to each other.
    fn add_peer(&self, newcomer: Peer) {
        let mut addresses = lock(&self.addresses);
        let earlier = addresses.clone();
        let is_new = addresses.insert(newcomer.index, newcomer.address).is_none();
        drop(addresses);

        if is_new && self.own.index == 0 {
            for (index, address) in earlier {
                self.send(index, &Message::Introduce(newcomer), &[]);
                self.send(
                    newcomer.index,
                    &Message::Introduce(Peer { index, address }),
                    &[],
                );
            }
        }
    }
}
