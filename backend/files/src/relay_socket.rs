//! The end of a Unix socket from which an async task carries calls and answers onwards.
//!
//! Tokio's own stream always listens for room to write. The kernel reports such room whenever the
//! peer reads, so each message would wake the runtime a second time, for nothing. This stream
//! listens for room only while a write is waiting for it.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

pub struct RelaySocket {
    socket: AsyncFd<UnixStream>,
    /// A second descriptor of the socket, which is present while the socket is full.
    awaiting_room: Option<AsyncFd<UnixStream>>,
}

#[allow(unsafe_code)]
fn listen(socket: UnixStream, interest: Interest) -> io::Result<AsyncFd<UnixStream>> {
    // SAFETY: the stream owns its descriptor, and nothing in this file replaces the stream.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}

impl RelaySocket {
    /// This must be called within a Tokio runtime.
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: listen(socket, Interest::READABLE)?,
            awaiting_room: None,
        })
    }
}

impl AsyncRead for RelaySocket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut readiness = ready!(self.socket.poll_read_ready(context))?;
            let space = buffer.initialize_unfilled();
            if let Ok(outcome) = readiness.try_io(|socket| socket.get_ref().read(space)) {
                return Poll::Ready(outcome.map(|length| buffer.advance(length)));
            }
        }
    }
}

impl AsyncWrite for RelaySocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            match self.socket.get_ref().write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => {
                    self.awaiting_room = None;
                    return Poll::Ready(outcome);
                }
            }

            if let Some(awaiting_room) = &self.awaiting_room {
                ready!(awaiting_room.poll_write_ready(context))?.clear_ready();
            } else {
                let second = self.socket.get_ref().try_clone()?;
                self.awaiting_room = Some(listen(second, Interest::WRITABLE)?);
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.get_ref().shutdown(Shutdown::Write))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn more_than_the_socket_holds_arrives_whole() {
        let (left, right) = UnixStream::pair().unwrap();
        let mut sender = RelaySocket::new(left).unwrap();
        let mut receiver = RelaySocket::new(right).unwrap();
        let sent: Vec<u8> = (0..=250).cycle().take(2 << 20).collect();

        let send = async {
            sender.write_all(&sent).await?;
            sender.shutdown().await
        };
        let mut received = Vec::new();
        tokio::try_join!(send, receiver.read_to_end(&mut received)).unwrap();
        assert!(received == sent);
    }
}
