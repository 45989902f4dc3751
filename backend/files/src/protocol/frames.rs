//! Sends and receives frames.
//!
//! A frame is two little-endian `u32` lengths, a message in postcard's encoding, and then any file
//! data. The data stays outside the encoding so that it is not copied.

use std::fs::File;
use std::io::{self, BufReader, IoSlice, Read, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A connected TCP or Unix socket. Both kinds are read and written like a file.
pub(crate) type Socket = File;

/// The most file data in one frame.
pub(crate) const MAX_DATA_BYTES: usize = 1 << 20;
/// The longest encoded message. The largest real one is a patch of many short runs.
const MAX_MESSAGE_BYTES: usize = 4 << 20;

pub(crate) fn send(
    stream: &mut impl Write,
    message: &impl Serialize,
    data: &[u8],
) -> io::Result<()> {
    send_start(stream, message, data, data.len())
}

/// Sends a frame whose data is a part of a file, without copying it. It fails if the file has
/// become too short, and the stream is then of no further use.
pub(crate) fn send_from_file(
    mut stream: &Socket,
    message: &impl Serialize,
    file: impl AsFd,
    part: Range<u64>,
) -> io::Result<()> {
    send_start(&mut stream, message, &[], (part.end - part.start) as usize)?;
    let mut offset = part.start;
    while offset < part.end {
        let left = (part.end - offset) as usize;
        if rustix::fs::sendfile(stream, &file, Some(&mut offset), left)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// Sends the start of a frame that has `data_bytes` of data in all. The caller sends whatever
/// follows `data`.
fn send_start(
    stream: &mut impl Write,
    message: &impl Serialize,
    data: &[u8],
    data_bytes: usize,
) -> io::Result<()> {
    let message = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let message_length = (message.len() as u32).to_le_bytes();
    let data_length = (data_bytes as u32).to_le_bytes();

    let mut parts = [&message_length[..], &data_length, &message, data].map(IoSlice::new);
    let mut unsent = &mut parts[..];
    while !unsent.is_empty() {
        let sent = stream.write_vectored(unsent)?;
        IoSlice::advance_slices(&mut unsent, sent);
    }
    Ok(())
}

/// Waits until a frame begins, or the connection ends.
///
/// A read would wait too. But a thread that sleeps in a read of a Unix socket is also woken, for
/// nothing, when the peer takes what that thread has sent.
pub(crate) fn wait_for_frame(
    reader: &BufReader<impl AsFd>,
    timeout: Option<Duration>,
) -> io::Result<()> {
    if !reader.buffer().is_empty() {
        return Ok(());
    }
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    let mut sockets = [PollFd::new(reader.get_ref(), PollFlags::IN)];
    match retry_on_intr(|| poll(&mut sockets, timeout.as_ref()))? {
        0 => Err(io::ErrorKind::TimedOut.into()),
        _ => Ok(()),
    }
}

/// Space for one frame at a time. It is reused, so that large reads and writes allocate nothing.
#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    length: usize,
}

impl Buffer {
    pub fn data(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// Makes the data `length` bytes long, and returns it for the caller to fill.
    pub fn resize(&mut self, length: usize) -> &mut [u8] {
        if self.bytes.len() < length {
            self.bytes.resize(length, 0);
        }
        self.length = length;
        &mut self.bytes[..length]
    }

    /// Reads one frame and returns its message. The frame's data is then in [`Self::data`].
    pub fn receive<T: DeserializeOwned>(&mut self, stream: &mut impl Read) -> io::Result<T> {
        let message_bytes = read_length(stream)?;
        let data_bytes = read_length(stream)?;
        if message_bytes > MAX_MESSAGE_BYTES || data_bytes > MAX_DATA_BYTES {
            return Err(io::Error::other("a frame is too long"));
        }

        stream.read_exact(self.resize(message_bytes))?;
        let message = postcard::from_bytes(self.data()).map_err(io::Error::other)?;
        stream.read_exact(self.resize(data_bytes))?;
        Ok(message)
    }
}

fn read_length(stream: &mut impl Read) -> io::Result<usize> {
    let mut bytes = [0; 4];
    stream.read_exact(&mut bytes)?;
    Ok(u32::from_le_bytes(bytes) as usize)
}
