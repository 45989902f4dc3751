//! How the worker, the supervisor and their helper processes talk to each other.

mod channel;
pub(crate) mod messages;
mod poll;
pub(crate) mod secret;
mod socket;

pub(crate) use channel::{Channel, MAX_MESSAGE_BYTES, json_line};
pub(crate) use poll::{PollSet, wait_readable};
pub(crate) use socket::MessageSocket;
