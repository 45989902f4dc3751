//! A stream of JSON messages, one on each line.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) const MAX_MESSAGE_BYTES: usize = 8 << 20;

pub(crate) fn json_line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("our messages have only string keys");
    line.push(b'\n');
    line
}

pub(crate) struct Channel {
    pub stream: UnixStream,
    /// The start of a message whose end has not arrived yet.
    incomplete: Vec<u8>,
}

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        Self {
            stream,
            incomplete: Vec::new(),
        }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.stream.write_all(&json_line(message))
    }

    /// Reads once, and returns the messages that this completes, or `None` at the end of the
    /// stream.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<Vec<T>>> {
        let mut buffer = [0; 1 << 16];
        let length = match self.stream.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => 0,
            other => other?,
        };
        if length == 0 {
            return Ok(None);
        }

        let received = &buffer[..length];
        let earlier_length = self.incomplete.len();
        self.incomplete.extend_from_slice(received);
        if self.incomplete.len() > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("a message is too long"));
        }

        let complete_length = match received.iter().rposition(|&byte| byte == b'\n') {
            Some(last_newline) => earlier_length + last_newline + 1,
            None => 0,
        };
        let messages = serde_json::Deserializer::from_slice(&self.incomplete[..complete_length])
            .into_iter()
            .collect::<Result<_, _>>()?;
        self.incomplete.drain(..complete_length);
        Ok(Some(messages))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
