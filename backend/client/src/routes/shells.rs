//! The routes about shells, terminals, notebooks and typed input.

use reqwest::Method;
use skep_model::JobId;
use skep_model::terminal::{
    MAX_MESSAGE_BYTES, STDERR, STDOUT, TerminalMessage, TerminalOptions, ViewerMessage,
};
use skep_protocol::rest::{List, NewNotebookTicket, NewShell, NotebookTicket, Shell, TypedInput};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{Bytes, Message};

use crate::{Client, Error, Receiver, Sender};

/// The shell or the job in whose sandbox a terminal runs.
#[derive(Debug, Clone, Copy)]
pub enum TerminalHost {
    Shell(i64),
    Job(JobId),
}

/// Something that a terminal's socket has brought.
pub enum TerminalEvent {
    Stdout(Bytes),
    Stderr(Bytes),
    Message(TerminalMessage),
    /// The server has closed the socket, because the user was logged out or disabled.
    LoggedOut,
}

pub struct TerminalSender(Sender);

pub struct TerminalReceiver(Receiver);

impl Client {
    pub async fn shells(&self) -> Result<List<Shell>, Error> {
        self.json(self.api(Method::GET, "shells")).await
    }

    /// Returns a way into a notebook of the caller's, which works once and not for long.
    pub async fn notebook_ticket(
        &self,
        job: JobId,
        wanted: &NewNotebookTicket,
    ) -> Result<NotebookTicket, Error> {
        let request = self.api(Method::POST, &format!("jobs/{job}/notebook/ticket"));
        self.json(request.json(wanted)).await
    }

    pub async fn open_shell(&self, new: &NewShell) -> Result<Shell, Error> {
        self.json(self.api(Method::POST, "shells").json(new)).await
    }

    pub async fn close_shell(&self, id: i64) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("shells/{id}"));
        self.send_without_answer(request).await
    }

    pub async fn terminal(
        &self,
        host: TerminalHost,
        options: &TerminalOptions,
    ) -> Result<(TerminalSender, TerminalReceiver), Error> {
        let route = match host {
            TerminalHost::Shell(id) => format!("shells/{id}/terminal"),
            TerminalHost::Job(id) => format!("jobs/{id}/terminal"),
        };
        let request = self.api(Method::GET, &route).query(options);
        let (sender, receiver) = self.socket(request).await?;
        Ok((TerminalSender(sender), TerminalReceiver(receiver)))
    }

    pub async fn type_input(&self, job: JobId, input: &TypedInput) -> Result<(), Error> {
        let request = self
            .api(Method::POST, &format!("jobs/{job}/input"))
            .json(input);
        self.send_without_answer(request).await
    }
}

impl TerminalSender {
    pub async fn send(&mut self, message: &ViewerMessage) -> Result<(), Error> {
        self.0.send(message).await
    }

    pub async fn send_input(&mut self, input: &[u8]) -> Result<(), Error> {
        for part in input.chunks(MAX_MESSAGE_BYTES) {
            self.0.send_frame(Message::binary(part.to_vec())).await?;
        }
        Ok(())
    }
}

impl TerminalReceiver {
    /// Returns the next event. A closed connection is a transient error.
    pub async fn receive(&mut self) -> Result<TerminalEvent, Error> {
        loop {
            let event = match self.0.receive_frame().await? {
                Message::Binary(bytes) => match bytes.first() {
                    Some(&STDOUT) => TerminalEvent::Stdout(bytes.slice(1..)),
                    Some(&STDERR) => TerminalEvent::Stderr(bytes.slice(1..)),
                    _ => return Err(Error::NotSkep("output of an unknown stream".into())),
                },
                Message::Text(text) => match serde_json::from_str(&text) {
                    Ok(message) => TerminalEvent::Message(message),
                    Err(error) => return Err(Error::NotSkep(error.to_string())),
                },
                Message::Close(Some(frame)) if frame.code == CloseCode::Policy => {
                    TerminalEvent::LoggedOut
                }
                _ => continue,
            };
            return Ok(event);
        }
    }
}
