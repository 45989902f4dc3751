//! The supervisor's connection to its worker, which may go away and come back at any time.

use std::io;
use std::os::unix::net::UnixListener;

use rustix::net::SendFlags;

use crate::ipc::messages::{Order, SPOOLED};
use crate::ipc::{Channel, PollSet};

pub(super) struct WorkerConnection<'a> {
    pub listener: &'a UnixListener,
    /// This is `None` while no worker is connected.
    pub channel: Option<Channel>,
}

impl<'a> WorkerConnection<'a> {
    pub fn new(listener: &'a UnixListener) -> Self {
        Self {
            listener,
            channel: None,
        }
    }

    /// Accepts a connection in place of any earlier one, and has the worker look at the spool.
    pub fn accept(&mut self) -> io::Result<()> {
        let (stream, _) = self.listener.accept()?;
        self.channel = Some(Channel::new(stream));
        self.wake(SPOOLED);
        Ok(())
    }

    /// Reads once, and drops the connection if it has ended or failed.
    pub fn receive_orders(&mut self) -> Vec<Order> {
        if let Some(channel) = &mut self.channel
            && let Ok(Some(orders)) = channel.receive()
        {
            return orders;
        }
        self.channel = None;
        Vec::new()
    }

    pub fn wake(&self, reason: u8) {
        if let Some(channel) = &self.channel {
            // If this fails, the worker is gone or has earlier wake-ups still to read.
            let _ = rustix::net::send(
                channel,
                &[reason],
                SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
            );
        }
    }

    /// Returns when the worker closes its connection, or makes another.
    pub fn wait_for_release(&mut self) -> io::Result<()> {
        while let Some(channel) = &self.channel {
            let mut poll = PollSet::default();
            poll.add(channel);
            let listener = poll.add(self.listener);
            if poll.wait(None)?.any(&listener) {
                break;
            }
            // The task is over, so the orders are read only to find the end of the stream.
            self.receive_orders();
        }
        Ok(())
    }
}
