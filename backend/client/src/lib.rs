//! The client side of the REST API and of the worker protocol.

mod error;
mod multipart;
mod routes;
mod socket;
mod stream;
mod tls;
mod transfer;

use std::io;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use skep_protocol::worker::Pin;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use url::Url;

pub use error::Error;
pub use multipart::LocalFile;
pub use routes::{
    AssignmentId, Configurable, FileSource, QuizId, TerminalEvent, TerminalHost, TerminalReceiver,
    TerminalSender,
};
pub use socket::{Receiver, Sender};
pub use stream::ByteStream;
pub use tls::{crypto_provider, fingerprint};
pub use transfer::{PartialDownload, TransferMeter, Uploads};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The server closes an idle connection after 30 seconds, so the client gives it up sooner.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// Reads a server's address as people type it: `head:8080` means `http://head:8080/`.
pub fn parse_server_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let with_scheme = if text.contains("://") {
        text.to_owned()
    } else {
        format!("http://{text}")
    };
    match Url::parse(&with_scheme) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(format!(
            "\"{text}\" is not a server's address. Write it like http://head:8080."
        )),
    }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    server: Url,
    token: Option<String>,
}

impl Client {
    /// `token` is a user's API token or a node's credential.
    pub fn new(server: Url, pin: Option<Pin>, token: Option<&str>) -> Result<Self, Error> {
        let _ = crypto_provider().install_default();
        let is_plain_http = server.scheme() == "http";
        if is_plain_http && pin.is_some() {
            return Err(Error::Untrusted {
                server,
                cause: "one is pinned, so the address must begin with https://".into(),
            });
        }

        // A cluster's own traffic is not for the proxy through which its machines reach the web.
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .http1_only()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if is_plain_http {
            // Loading the system's certificates would be most of a short command's time.
            builder = builder.tls_certs_only([]);
        } else if let Some(pin) = pin {
            let config = tls::pinned_config(pin).map_err(io::Error::other)?;
            builder = builder.tls_backend_preconfigured(config);
        }

        Ok(Self {
            http: builder.build().map_err(io::Error::other)?,
            server,
            token: token.map(|token| token.trim().to_owned()),
        })
    }

    /// Makes the client of a command in a sandbox. The server knows from the socket whose it is.
    pub fn over_socket(socket: &std::path::Path) -> Result<Self, Error> {
        let _ = crypto_provider().install_default();
        let builder = reqwest::Client::builder()
            .no_proxy()
            .http1_only()
            .pool_idle_timeout(IDLE_TIMEOUT)
            .tls_certs_only([])
            .unix_socket(socket);
        Ok(Self {
            http: builder.build().map_err(io::Error::other)?,
            server: "http://skep".parse().expect("this is a URL"),
            token: None,
        })
    }

    pub fn server(&self) -> &Url {
        &self.server
    }

    /// Returns the server's URL with `path` appended. Each part between slashes is percent-encoded.
    pub fn url(&self, path: &str) -> Url {
        let mut url = self.server.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(path.split('/'));
        url
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, self.url(path));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// Begins a request to a route of the REST API.
    fn api(&self, method: Method, route: &str) -> RequestBuilder {
        self.request(method, &format!("api/v1/{route}"))
    }

    /// Explains a failure of the connection by its root cause.
    fn connection_error(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let server = self.server.clone();
        if let Some(cause) = tls::describe_certificate_fault(error) {
            return Error::Untrusted { server, cause };
        }

        let mut root = error;
        while let Some(source) = root.source() {
            root = source;
        }
        let mut cause = root.to_string();

        // These are the words of hyper and of rustls when the server speaks the other scheme.
        if cause.contains("invalid HTTP version") || cause.contains("InvalidContentType") {
            cause += if server.scheme() == "http" {
                ". Try https://"
            } else {
                ". Try http://"
            };
        }
        Error::Unreachable { server, cause }
    }

    /// Sends a request, and turns an answer with an error status into an error.
    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response = request
            .send()
            .await
            .map_err(|error| self.connection_error(&error))?;
        let status = response.status();
        if !status.is_client_error() && !status.is_server_error() {
            return Ok(response);
        }

        Err(match response.json().await {
            Ok(problem) => Error::Refused(problem),
            // A proxy answers like this while the server behind it restarts.
            Err(_) if status.is_server_error() => Error::Unreachable {
                server: self.server.clone(),
                cause: status.to_string(),
            },
            Err(_) => Error::NotSkep(status.to_string()),
        })
    }

    /// Sends a request whose answer has nothing to read.
    async fn send_without_answer(&self, request: RequestBuilder) -> Result<(), Error> {
        self.send(request).await?;
        Ok(())
    }

    /// Sends a request, and reads its answer as JSON.
    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let response = self.send(request).await?;
        let body = response
            .bytes()
            .await
            .map_err(|error| self.connection_error(&error))?;
        serde_json::from_slice(&body).map_err(|error| Error::NotSkep(error.to_string()))
    }

    /// Sends a request, and copies its answer's body to `to`.
    async fn download(
        &self,
        request: RequestBuilder,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        let mut response = self.send(request).await?;
        while let Some(bytes) = response
            .chunk()
            .await
            .map_err(|error| self.connection_error(&error))?
        {
            to.write_all(&bytes).await?;
        }
        Ok(to.flush().await?)
    }
}
