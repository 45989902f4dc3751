//! A stream to the terminals in a sandbox. What comes from there is the job's to forge.

use std::io;

use skep_model::stream::{Frame, HEADER_BYTES};
use skep_model::terminal::{TerminalMessage, ViewerMessage};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio_util::sync::CancellationToken;

/// The server's end of a stream that a node has opened. Carry its bytes until `closed` is cancelled.
pub struct NodeStream<T> {
    pub stream: T,
    pub closed: CancellationToken,
}

pub enum TerminalOutput {
    /// The number of a stream, followed by its output.
    Bytes(Vec<u8>),
    Message(TerminalMessage),
}

pub struct TerminalReader(ReadHalf<DuplexStream>);

pub struct TerminalWriter(WriteHalf<DuplexStream>);

pub(super) fn split(stream: DuplexStream) -> (TerminalReader, TerminalWriter) {
    let (reader, writer) = tokio::io::split(stream);
    (TerminalReader(reader), TerminalWriter(writer))
}

impl TerminalReader {
    /// Returns `None` once the stream has ended, or has carried something that no terminal says.
    pub async fn next(&mut self) -> Option<TerminalOutput> {
        match self.receive().await.ok()? {
            Frame::Bytes(bytes) => Some(TerminalOutput::Bytes(bytes)),
            json => json.message().map(TerminalOutput::Message),
        }
    }

    pub(super) async fn receive(&mut self) -> io::Result<Frame> {
        let mut header = [0; HEADER_BYTES];
        self.0.read_exact(&mut header).await?;
        let mut frame = Frame::announced_by(header).map_err(io::Error::other)?;
        self.0.read_exact(frame.payload_mut()).await?;
        Ok(frame)
    }
}

impl TerminalWriter {
    pub async fn send_input(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        self.send(&Frame::Bytes(bytes)).await
    }

    pub async fn send_message(&mut self, message: &ViewerMessage) -> io::Result<()> {
        self.send(&Frame::json(message)).await
    }

    pub(super) async fn send(&mut self, frame: &Frame) -> io::Result<()> {
        self.0.write_all(&frame.encode()).await
    }
}
