//! A viewer of a terminal, as the pages and `skep shell` are.

use serde_json::{Value, json};
use tungstenite::Message;

use super::User;
use super::socket::Socket;

pub struct Terminal {
    socket: Socket,
    /// All output that this viewer has been sent.
    pub screen: String,
    /// The part of `screen` that earlier waits have used up.
    matched: usize,
    /// The offset with which to attach again.
    pub offset: u64,
    exit: Option<Value>,
}

impl User {
    /// Opens a shell, and returns its route.
    #[track_caller]
    pub fn open_shell(&self) -> String {
        format!(
            "/api/v1/shells/{}",
            self.post("/api/v1/shells", json!({})).id()
        )
    }

    /// Attaches to the shell or the job at `route`. It waits for a node that is out of touch.
    #[track_caller]
    pub fn terminal(&self, route: &str, query: &str) -> Terminal {
        let socket = super::wait_for("the terminal", || {
            match self.socket(&format!("{route}/terminal?{query}")) {
                Err(503) => None,
                other => Some(other.unwrap()),
            }
        });
        socket.0.get_ref().set_nodelay(true).unwrap();
        Terminal {
            socket,
            screen: String::new(),
            matched: 0,
            offset: 0,
            exit: None,
        }
    }
}

impl Terminal {
    pub fn type_text(&mut self, text: &str) {
        self.socket
            .0
            .send(Message::binary(text.to_owned()))
            .unwrap();
    }

    pub fn send(&mut self, message: Value) {
        self.socket
            .0
            .send(Message::text(message.to_string()))
            .unwrap();
    }

    /// Takes one message, and returns false if the socket has closed.
    fn receive(&mut self) -> bool {
        match self.socket.0.read() {
            Ok(Message::Binary(bytes)) => {
                self.screen += &String::from_utf8_lossy(&bytes[1..]);
                self.offset += bytes.len() as u64 - 1;
            }
            Ok(Message::Text(text)) => {
                let message: Value = serde_json::from_str(&text).unwrap();
                match message["offset"].as_u64() {
                    Some(offset) => self.offset = offset,
                    None => self.exit = Some(message),
                }
            }
            Ok(Message::Close(_)) | Err(_) => return false,
            Ok(_) => {}
        }
        true
    }

    /// Waits until `text` appears after what the last wait has found.
    #[track_caller]
    pub fn shows(&mut self, text: &str) {
        loop {
            if let Some(start) = self.screen[self.matched..].find(text) {
                self.matched += start + text.len();
                return;
            }
            assert!(
                self.receive(),
                "{text:?} did not come, after {:?}:\n{}",
                self.exit,
                self.screen
            );
        }
    }

    /// Types a line, and waits for this text in its output. The line itself must not hold the text.
    #[track_caller]
    pub fn answers(&mut self, line: &str, text: &str) {
        assert!(
            !line.contains(text),
            "the line's echo would pass for its output"
        );
        self.type_text(&format!("{line}\n"));
        self.shows(text);
    }

    /// Reads until the socket closes, and returns the message about the shell's end, if one came.
    pub fn ends(&mut self) -> Option<Value> {
        while self.receive() {}
        self.exit.take()
    }

    pub fn close_code(self) -> u16 {
        self.socket.close_code()
    }
}
