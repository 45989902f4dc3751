//! One channel of a session. It remembers its last answer, so that a call that is sent again is
//! applied only once.

use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};

use super::session::{PartOfFile, Session};
use crate::lock;
use crate::protocol::{Answer, Buffer, Call, Reply, Request};

struct LastCall {
    sequence: u64,
    answer: Answer,
}

#[derive(Default)]
pub(super) struct Channel {
    connection: Mutex<Option<Arc<TcpStream>>>,
    /// This stays locked while a call is being applied.
    last_call: Mutex<Option<LastCall>>,
}

/// What is to be sent back for a call.
pub(super) enum Response {
    Answer(Answer),
    PartOfFile(PartOfFile),
}

impl Channel {
    /// Closes the channel's earlier connection, which the client has given up.
    pub fn replace_connection(&self, stream: Arc<TcpStream>) {
        if let Some(earlier) = lock(&self.connection).replace(stream) {
            let _ = earlier.shutdown(Shutdown::Both);
        }
    }

    /// Applies a new call, or repeats the answer to one whose answer did not arrive.
    pub fn apply_once(
        &self,
        session: &Session,
        call: Call,
        data: &[u8],
        output: &mut Buffer,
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

        let answer = session
            .apply(call.request, data, output)
            .map_err(|errno| errno.raw_os_error());
        *last_call = Some(LastCall {
            sequence,
            answer: answer.clone(),
        });
        Ok(Response::Answer(answer))
    }
}
