//! WebSockets to the server.

use std::net::TcpStream;

use reqwest::header::HeaderName;
use serde_json::Value;
use tungstenite::client::IntoClientRequest;
use tungstenite::{Error, HandshakeError, Message, WebSocket};

use super::{User, WAIT_TIMEOUT};

impl User {
    /// Opens a WebSocket. The error is the HTTP status with which the server refused it.
    pub fn socket(&self, path: &str) -> Result<Socket, u16> {
        let url = format!("{}{path}", self.url.replace("http", "ws"));
        let mut request = url.into_client_request().unwrap();
        for (name, value) in &self.headers {
            let name = HeaderName::from_static(name);
            request.headers_mut().insert(name, value.parse().unwrap());
        }

        let address = self.url.split('/').nth(2).unwrap();
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(Socket(socket)),
            Err(HandshakeError::Failure(Error::Http(response))) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }
}

/// An open WebSocket, which yields its JSON messages until the server closes it.
pub struct Socket(pub(super) WebSocket<TcpStream>);

impl Iterator for Socket {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        loop {
            match self.0.read().unwrap() {
                Message::Text(text) => return Some(serde_json::from_str(&text).unwrap()),
                Message::Close(_) => return None,
                _ => {}
            }
        }
    }
}

impl Socket {
    pub fn send_json(&mut self, message: &Value) {
        self.0.send(Message::text(message.to_string())).unwrap();
    }

    /// Waits until the connection ends without a closing frame.
    #[track_caller]
    pub fn wait_until_cut(mut self) {
        let error = self.0.read().unwrap_err();
        let has_timed_out =
            matches!(&error, Error::Io(cause) if cause.kind() == std::io::ErrorKind::WouldBlock);
        assert!(!has_timed_out, "the socket has stayed open");
    }

    /// Reads until the server closes the socket, and returns the close code.
    pub fn close_code(mut self) -> u16 {
        loop {
            if let Message::Close(frame) = self.0.read().unwrap() {
                return frame.unwrap().code.into();
            }
        }
    }
}
