//! Fetches the provider's description and its keys, and keeps them for a while.
//!
//! Nothing is fetched before it is needed, so the server starts while the provider is down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use openidconnect::core::CoreProviderMetadata;

use crate::accounts::oidc::failure::Failure;
use crate::accounts::oidc::http::HttpClient;
use crate::settings::oidc::OidcSettings;

/// A key that the provider withdraws is trusted for at most this long.
const MAX_AGE: Duration = Duration::from_secs(15 * 60);
/// Tokens with unknown keys cause at most one fetch in this time.
const REFETCH_INTERVAL: Duration = Duration::from_secs(10);

/// What the provider has said about itself, with the client that reaches it.
pub(super) struct Description {
    pub metadata: CoreProviderMetadata,
    pub http: HttpClient,
    fetched_at: Instant,
}

#[derive(Default)]
pub(super) struct Discovery(tokio::sync::Mutex<Cache>);

#[derive(Default)]
struct Cache {
    description: Option<Arc<Description>>,
    last_failure: Option<(Instant, Failure)>,
    refetched_at: Option<Instant>,
}

impl Discovery {
    pub async fn description(&self, settings: &OidcSettings) -> Result<Arc<Description>, Failure> {
        let asked_at = Instant::now();
        let mut cache = self.0.lock().await;
        if let Some(known) = &cache.description
            && known.fetched_at.elapsed() < MAX_AGE
        {
            return Ok(known.clone());
        }
        // Those who waited for a fetch share its failure, so that timeouts do not add up.
        if let Some((failed_at, failure)) = &cache.last_failure
            && *failed_at > asked_at
        {
            return Err(failure.clone());
        }
        cache.fetch(settings).await
    }

    /// Returns the newest description that can be had, after a token did not fit the keys of `old`.
    pub async fn newer_than(
        &self,
        old: &Arc<Description>,
        settings: &OidcSettings,
    ) -> Result<Arc<Description>, Failure> {
        let mut cache = self.0.lock().await;
        let is_too_soon = cache
            .refetched_at
            .is_some_and(|at| at.elapsed() < REFETCH_INTERVAL);
        if let Some(known) = &cache.description
            && (is_too_soon || !Arc::ptr_eq(known, old))
        {
            return Ok(known.clone());
        }
        cache.refetched_at = Some(Instant::now());
        cache.fetch(settings).await
    }
}

impl Cache {
    async fn fetch(&mut self, settings: &OidcSettings) -> Result<Arc<Description>, Failure> {
        let fetched = fetch(settings).await.map(Arc::new);
        match &fetched {
            Ok(description) => self.description = Some(description.clone()),
            Err(failure) => self.last_failure = Some((Instant::now(), failure.clone())),
        }
        fetched
    }
}

async fn fetch(settings: &OidcSettings) -> Result<Description, Failure> {
    let http = HttpClient::new(settings)
        .map_err(|error| Failure::unusable("Cannot set up TLS", &error))?;
    let metadata = CoreProviderMetadata::discover_async(settings.issuer.clone(), &http)
        .await
        .map_err(|error| Failure::unusable("Cannot read the provider's description", &error))?;
    http.check_address(metadata.authorization_endpoint().url())
        .map_err(|error| Failure::unusable("Cannot send users to the provider", &error))?;
    Ok(Description {
        metadata,
        http,
        fetched_at: Instant::now(),
    })
}
