//! Carries the requests of the crate `openidconnect` to the provider.

use std::pin::Pin;
use std::time::Duration;

use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::redirect::Policy;
use url::Url;

use crate::settings::ldap::TrustedRoots;
use crate::settings::oidc::{OidcSettings, is_loopback};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum HttpError {
    #[error(transparent)]
    Request(#[from] reqwest::Error),
    #[error("the provider names the address {0}, which is not encrypted")]
    NotEncrypted(String),
    #[error("the answer has more than {} KiB", MAX_ANSWER_BYTES >> 10)]
    TooLarge,
    #[error("the answer has the status {0}")]
    ServerFault(reqwest::StatusCode),
}

pub(super) struct HttpClient {
    client: reqwest::Client,
    /// The issuer is on this machine, and has no TLS.
    is_plain: bool,
}

impl HttpClient {
    #[allow(
        deprecated,
        reason = "the post-quantum provider needs a much heavier build"
    )]
    pub fn new(settings: &OidcSettings) -> Result<Self, HttpError> {
        // This fails only if a provider is installed already.
        let _ = rustls::crypto::ring::default_provider().install_default();

        let issuer = settings.issuer.url();
        let is_plain = issuer.scheme() == "http";
        // A redirect would take the client secret to an address that nobody has checked.
        let mut builder = reqwest::Client::builder()
            .redirect(Policy::none())
            .timeout(TIMEOUT)
            .pool_max_idle_per_host(0)
            .user_agent("skep");
        if is_loopback(issuer) {
            builder = builder.no_proxy();
        }
        if let Some(TrustedRoots(roots)) = settings.ca_file.clone() {
            let tls = rustls::ClientConfig::builder()
                .with_root_certificates(roots)
                .with_no_client_auth();
            builder = builder.tls_backend_preconfigured(tls);
        } else if is_plain {
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            client: builder.build()?,
            is_plain,
        })
    }

    /// Refuses an address to which secrets would travel in the clear.
    pub fn check_address(&self, url: &Url) -> Result<(), HttpError> {
        match url.scheme() {
            "https" => Ok(()),
            "http" if self.is_plain && is_loopback(url) => Ok(()),
            _ => Err(HttpError::NotEncrypted(url.to_string())),
        }
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let request = reqwest::Request::try_from(request)?;
        self.check_address(request.url())?;
        let mut answer = self.client.execute(request).await?;
        if answer.status().is_server_error() {
            return Err(HttpError::ServerFault(answer.status()));
        }

        let mut body = Vec::new();
        while let Some(chunk) = answer.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(HttpError::TooLarge);
            }
        }

        let mut response = HttpResponse::new(body);
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        Ok(response)
    }
}

impl<'c> AsyncHttpClient<'c> for HttpClient {
    type Error = HttpError;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, HttpError>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}
