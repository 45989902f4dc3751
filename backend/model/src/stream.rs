//! What the server and a sandbox say to each other on a stream to the sandbox's terminals.
//!
//! The server begins with a [`StreamRequest`]. After `Attach`, each frame is one message of a
//! [terminal's](crate::terminal) WebSocket. The other requests get one [`StreamReply`], which
//! ends the stream unless it is `Connected`.

use serde::{Deserialize, Serialize};

use crate::terminal::TerminalOptions;
use crate::{Invalid, NodeName};

/// A frame starts with a byte for its kind, and its length as four big-endian bytes.
pub const HEADER_BYTES: usize = 5;
/// This leaves room for typed input in which JSON has escaped every character.
pub const MAX_PAYLOAD_BYTES: usize = 128 << 10;
const JSON: u8 = 0;
const BYTES: u8 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamRequest {
    Attach(TerminalOptions),
    /// Add this to the job's standard input.
    Type {
        text: String,
        end: bool,
    },
    /// Have another of the job's nodes connect to this one's folders and network. That otherwise
    /// happens only when the first rank starts there.
    Introduce(NodeName),
    /// Connect to the job's web application, which in a notebook is JupyterLab. This is sent to the
    /// job's first node.
    ///
    /// The sandbox connects to the application's socket from inside, since the job could replace
    /// that by a link. It answers with `Connected` or `NotListening`. After `Connected`, each
    /// [`Frame::Bytes`] carries a piece of that one connection, in either direction, and has at
    /// most [`MAX_PAYLOAD_BYTES`]. The end of the stream closes the connection, and the reverse.
    Application,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamReply {
    Done,
    /// The job takes no typed input, or that has been ended.
    InputIsClosed,
    /// The application has taken the connection. It wants `Authorization: token TOKEN` with every
    /// request. The job can forge this text.
    Connected {
        token: String,
    },
    /// The application is still starting, or the job has none.
    NotListening,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame {
    Json(Vec<u8>),
    Bytes(Vec<u8>),
}

impl Frame {
    pub fn json(message: &impl Serialize) -> Self {
        Self::Json(serde_json::to_vec(message).expect("our messages have only string keys"))
    }

    /// Returns the frame that a header announces, filled with zeros for the caller to read into.
    pub fn announced_by(header: [u8; HEADER_BYTES]) -> Result<Self, Invalid> {
        let [kind, length @ ..] = header;
        let length = u32::from_be_bytes(length) as usize;
        match kind {
            _ if length > MAX_PAYLOAD_BYTES => Err(Invalid("A frame is too long.".into())),
            JSON => Ok(Self::Json(vec![0; length])),
            BYTES => Ok(Self::Bytes(vec![0; length])),
            _ => Err(Invalid("A frame is of no known kind.".into())),
        }
    }

    pub fn payload_mut(&mut self) -> &mut [u8] {
        let (Self::Json(payload) | Self::Bytes(payload)) = self;
        payload
    }

    /// Returns the frame as it is sent.
    pub fn encode(&self) -> Vec<u8> {
        let (kind, payload) = match self {
            Self::Json(payload) => (JSON, payload),
            Self::Bytes(payload) => (BYTES, payload),
        };
        [&[kind][..], &(payload.len() as u32).to_be_bytes(), payload].concat()
    }

    /// Returns the message in the frame, unless the frame holds something else.
    pub fn message<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        match self {
            Self::Json(json) => serde_json::from_slice(json).ok(),
            Self::Bytes(_) => None,
        }
    }
}
