//! WebSockets that carry JSON in text frames, and bytes in binary ones. They start as an ordinary
//! request, so they share its TLS, its token and its error messages.

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use reqwest::{RequestBuilder, StatusCode, Upgraded, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_protocol::worker::MAX_MESSAGE_BYTES;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::{Client, Error};

pub struct Sender {
    client: Client,
    sink: SplitSink<WebSocketStream<Upgraded>, Message>,
}

pub struct Receiver {
    client: Client,
    stream: SplitStream<WebSocketStream<Upgraded>>,
}

impl Client {
    pub(crate) async fn upgrade(
        &self,
        request: RequestBuilder,
    ) -> Result<WebSocketStream<Upgraded>, Error> {
        let request = request
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key());
        let response = self.send(request).await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(Error::NotSkep(format!(
                "{} in place of a WebSocket",
                response.status()
            )));
        }

        let connection = response
            .upgrade()
            .await
            .map_err(|error| self.connection_error(&error))?;
        let config = WebSocketConfig::default()
            .read_buffer_size(16 << 10)
            .max_message_size(Some(MAX_MESSAGE_BYTES))
            .max_frame_size(Some(MAX_MESSAGE_BYTES))
            .max_write_buffer_size(2 * MAX_MESSAGE_BYTES);
        Ok(WebSocketStream::from_raw_socket(connection, Role::Client, Some(config)).await)
    }

    pub(crate) async fn socket(
        &self,
        request: RequestBuilder,
    ) -> Result<(Sender, Receiver), Error> {
        let (sink, stream) = self.upgrade(request).await?.split();
        let sender = Sender {
            client: self.clone(),
            sink,
        };
        let receiver = Receiver {
            client: self.clone(),
            stream,
        };
        Ok((sender, receiver))
    }
}

impl Sender {
    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), Error> {
        let text = serde_json::to_string(message).map_err(std::io::Error::from)?;
        self.send_frame(Message::text(text)).await
    }

    pub(crate) async fn send_frame(&mut self, frame: Message) -> Result<(), Error> {
        self.sink
            .send(frame)
            .await
            .map_err(|error| self.client.connection_error(&error))
    }
}

impl Receiver {
    /// Returns the next message. A closed connection is a transient error.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        loop {
            if let Message::Text(text) = self.receive_frame().await? {
                return serde_json::from_str(&text)
                    .map_err(|error| Error::NotSkep(error.to_string()));
            }
        }
    }

    pub(crate) async fn receive_frame(&mut self) -> Result<Message, Error> {
        if let Some(frame) = self.stream.next().await {
            return frame.map_err(|error| self.client.connection_error(&error));
        }
        let closed = std::io::Error::other("it closed the connection");
        Err(self.client.connection_error(&closed))
    }
}
