//! One channel of a session. It remembers its last answer, so that a call that is sent again is
//! applied only once.

use std::io::{self, BufReader};
use std::sync::{Mutex, Weak};
use std::time::Duration;

use rustix::io::Result;
use rustix::net::Shutdown;

use super::session::{PartOfFile, Session};
use crate::lock;
use crate::protocol::{self, Answer, Answered, Buffer, Call, LeaseId, Reply, Request, Socket};

struct LastCall {
    sequence: u64,
    answer: Answer,
}

#[derive(Default)]
pub(super) struct Channel {
    connection: Mutex<Weak<Socket>>,
    /// This stays locked while a call is being applied.
    last_call: Mutex<Option<LastCall>>,
}

/// What is to be sent back for a call.
pub(super) enum Response {
    Answer(Answer),
    /// The client may cache this answer.
    Leased(Answer, LeaseId),
    PartOfFile(PartOfFile),
}

/// Answers the calls on one connection until it fails or falls idle. `respond` is given each call,
/// its data and a buffer for the data of the answer.
pub(super) fn answer_calls(
    mut reader: BufReader<&Socket>,
    idle_timeout: Option<Duration>,
    mut respond: impl FnMut(Call, &[u8], &mut Buffer) -> io::Result<Response>,
) -> io::Result<()> {
    let mut socket = *reader.get_ref();
    let mut incoming = Buffer::default();
    let mut outgoing = Buffer::default();
    loop {
        if idle_timeout.is_some() {
            protocol::wait_for_frame(&reader, idle_timeout)?;
        }
        let call = incoming.receive(&mut reader)?;
        outgoing.resize(0);
        match respond(call, incoming.data(), &mut outgoing)? {
            Response::Answer(answer) => {
                protocol::send(&mut socket, &Answered::from(answer), outgoing.data())?;
            }
            Response::Leased(answer, lease) => {
                let leased = Answered {
                    answer,
                    lease: Some(lease),
                };
                protocol::send(&mut socket, &leased, outgoing.data())?;
            }
            Response::PartOfFile(part) => {
                let answer = Answered::from(Ok(Reply::Data));
                protocol::send_from_file(socket, &answer, &part.open.file, part.bytes)?;
            }
        }
    }
}

impl Channel {
    /// Closes the channel's earlier connection, which the client has given up.
    pub fn replace_connection(&self, socket: Weak<Socket>) {
        let earlier = std::mem::replace(&mut *lock(&self.connection), socket);
        if let Some(earlier) = earlier.upgrade() {
            let _ = rustix::net::shutdown(earlier, Shutdown::Both);
        }
    }

    /// Gives a new call to `apply`, or repeats the answer to one whose answer did not arrive.
    pub fn apply_once(
        &self,
        session: &Session,
        call: Call,
        apply: impl FnOnce(Request) -> Result<Reply>,
    ) -> io::Result<Response> {
        let sequence = call.sequence;
        let mut last_call = lock(&self.last_call);
        match &*last_call {
            Some(last) if sequence < last.sequence => {
                return Err(io::Error::other(
                    "the call is from a connection that was replaced",
                ));
            }
            Some(last) if sequence == last.sequence => {
                // The data of a read is not kept. Reading again is harmless.
                if !matches!(call.request, Request::Read { .. }) {
                    return Ok(Response::Answer(last.answer.clone()));
                }
            }
            _ => {
                session.forget(&call.forgotten);
                // If sending this fails, the repeated call goes the ordinary way, which can report
                // an error.
                if let Some(part) = session.large_read(&call.request) {
                    let answer = Ok(Reply::Data);
                    *last_call = Some(LastCall { sequence, answer });
                    return Ok(Response::PartOfFile(part));
                }
            }
        }

        let answer = apply(call.request).map_err(|errno| errno.raw_os_error());
        *last_call = Some(LastCall {
            sequence,
            answer: answer.clone(),
        });
        Ok(Response::Answer(answer))
    }
}
