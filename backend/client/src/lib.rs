//! The client side of the REST API and of the worker protocol.

mod multipart;
mod routes;
mod socket;
mod tls;
mod transfer;

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use skep_protocol::rest::Problem;
use skep_protocol::worker::Pin;
use url::Url;

pub use multipart::LocalFile;
pub use routes::Configurable;
pub use socket::{Receiver, Sender};
pub use tls::{crypto_provider, fingerprint};
pub use transfer::{Meter, Partial, Uploads};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server understood, and said no.
    #[error("{}", .0.detail)]
    Refused(Box<Problem>),
    #[error("Cannot reach {server}: {cause}.")]
    Unreachable { server: Url, cause: String },
    #[error("The certificate of {server} is not trusted: {cause}.")]
    Untrusted { server: Url, cause: String },
    #[error("The server's answer is not Skep's ({0}). Check the URL.")]
    NotSkep(String),
    #[error("Cannot read or write on this machine")]
    Local(#[from] std::io::Error),
}

impl Error {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(problem) => problem.status >= 500 && !self.is_damaged(),
            Self::Unreachable { .. } => true,
            Self::Untrusted { .. } | Self::NotSkep(_) | Self::Local(_) => false,
        }
    }

    /// Whether the request was built on something that has changed on the server since.
    pub fn is_outdated(&self) -> bool {
        matches!(self, Self::Refused(problem) if problem.code == "changed")
    }

    /// Whether the server's copy of a file is damaged.
    pub fn is_damaged(&self) -> bool {
        matches!(self, Self::Refused(problem) if problem.code == "damaged")
    }

    pub fn is_unauthenticated(&self) -> bool {
        matches!(self, Self::Refused(problem) if problem.status == 401)
    }
}

/// Reads a server's address as people type it: `head:8080` means `http://head:8080/`.
pub fn parse_server_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let whole = if text.contains("://") {
        text.to_owned()
    } else {
        format!("http://{text}")
    };
    Url::parse(&whole)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            format!("\"{text}\" is not a server's address. Write it like http://head:8080.")
        })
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
        // A cluster's own traffic is not for the proxy through which its machines reach the web.
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .http1_only()
            .connect_timeout(Duration::from_secs(10))
            // The server closes an idle connection after 30 seconds.
            .pool_idle_timeout(Duration::from_secs(20));
        if server.scheme() == "http" && pin.is_some() {
            return Err(Error::Untrusted {
                server,
                cause: "one is pinned, so the address must begin with https://".into(),
            });
        } else if server.scheme() == "http" {
            // Loading the system's certificates would be most of a short command's time.
            builder = builder.tls_certs_only([]);
        } else if let Some(pin) = pin {
            builder = builder
                .tls_backend_preconfigured(tls::trusting(pin).map_err(std::io::Error::other)?);
        }
        let http = builder.build().map_err(std::io::Error::other)?;
        Ok(Self {
            http,
            server,
            token: token.map(|token| token.trim().to_owned()),
        })
    }

    pub fn server(&self) -> &Url {
        &self.server
    }

    /// The server's URL with `path` appended. Each part between slashes is percent-encoded.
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

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        if let Some(cause) = tls::distrust(error) {
            return Error::Untrusted {
                server: self.server.clone(),
                cause,
            };
        }
        let root = std::iter::successors(Some(error), |error| error.source())
            .last()
            .unwrap_or(error);
        let mut cause = root.to_string();
        if cause.contains("invalid HTTP version") || cause.contains("InvalidContentType") {
            cause += if self.server.scheme() == "http" {
                ". Try https://"
            } else {
                ". Try http://"
            };
        }
        Error::Unreachable {
            server: self.server.clone(),
            cause,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response = request
            .send()
            .await
            .map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        if !status.is_client_error() && !status.is_server_error() {
            return Ok(response);
        }
        Err(match response.json().await {
            Ok(problem) => Error::Refused(problem),
            // A proxy answers so while the server behind it restarts.
            Err(_) if status.is_server_error() => Error::Unreachable {
                server: self.server.clone(),
                cause: status.to_string(),
            },
            Err(_) => Error::NotSkep(status.to_string()),
        })
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let body = self
            .send(request)
            .await?
            .bytes()
            .await
            .map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body).map_err(|error| Error::NotSkep(error.to_string()))
    }

    async fn download(
        &self,
        request: RequestBuilder,
        to: &mut (impl tokio::io::AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        use tokio::io::AsyncWriteExt;
        let mut response = self.send(request).await?;
        while let Some(bytes) = response
            .chunk()
            .await
            .map_err(|error| self.unreachable(&error))?
        {
            to.write_all(&bytes).await?;
        }
        Ok(to.flush().await?)
    }
}
