//! Single sign-on through an OpenID Connect provider.
//!
//! [`SingleSignOn::begin`] gives a browser a ticket (`tickets`), and the provider's address. The
//! browser comes back with a code. [`SingleSignOn::finish`] exchanges that for an ID token
//! (`provider`), reads who it is about (`claims`), and finds or makes their account (`matching`).

pub(crate) mod check;
mod claims;
mod discovery;
mod failure;
mod http;
mod linking;
mod matching;
mod names;
mod provider;
pub(crate) mod tickets;

use std::net::IpAddr;
use std::sync::Arc;

use openidconnect::RedirectUrl;
use serde::Deserialize;
use skep_model::{AccountSource, User};
use url::Url;

use self::claims::Person;
use self::failure::Failure;
use self::provider::Provider;
use self::tickets::Tickets;
use crate::accounts::Accounts;
use crate::queue::commands::QueueHandle;
use crate::settings::oidc::OidcSettings;
use crate::support::now;
use crate::{Error, Result};

/// The provider sends browsers back to this path.
pub const CALLBACK_PATH: &str = "/login/sso/callback";

const STALE: Error =
    Error::Forbidden("This login is out of date, or was begun in another browser. Log in again.");

pub struct SingleSignOn {
    provider: Provider,
    tickets: Tickets,
    accounts: Arc<Accounts>,
    queue: QueueHandle,
}

/// A login that has just begun.
pub struct BegunLogin {
    /// The browser goes to this page of the provider.
    pub url: Url,
    /// The callback will have this in its query. It tells a browser's logins apart.
    pub state: String,
    /// The browser must keep this, and give it to nobody else.
    pub ticket: String,
}

/// The query with which the provider sends a browser back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Callback {
    pub state: String,
    code: Option<String>,
    iss: Option<String>,
    error: Option<String>,
    error_description: String,
}

/// `base_url` is the address at which people reach the server, with no final slash.
fn callback_url(base_url: &str) -> Result<RedirectUrl> {
    RedirectUrl::new(format!("{base_url}{CALLBACK_PATH}"))
        .map_err(|_| Error::invalid("The request does not say which host it is for."))
}

impl SingleSignOn {
    pub(crate) fn new(settings: OidcSettings, accounts: Arc<Accounts>, queue: QueueHandle) -> Self {
        Self {
            provider: Provider::new(settings),
            tickets: Tickets::new(),
            accounts,
            queue,
        }
    }

    /// `next` is the page that the browser first asked for. The provider never learns it.
    pub async fn begin(&self, next: &str, base_url: &str) -> Result<BegunLogin> {
        let ticket = Tickets::issue(next, now());
        let secrets = self.tickets.secrets_of(&ticket);
        let url = self
            .provider
            .login_url(&secrets, callback_url(base_url)?)
            .await?;
        Ok(BegunLogin {
            url,
            state: secrets.state,
            ticket,
        })
    }

    /// Returns the user who has logged in. `ticket` is what the browser has kept for this state.
    pub async fn finish(
        &self,
        callback: Callback,
        ticket: &str,
        base_url: &str,
        from: IpAddr,
    ) -> Result<User> {
        let Accounts { store, audit, .. } = &*self.accounts;
        let person = self
            .identify_unless_barred(callback, ticket, base_url, from)
            .await?;

        match self.admit(&person).await {
            Ok(account) => {
                let user = account.user;
                store.note_login(user.id, now()).await?;
                audit
                    .record(
                        &user,
                        "login",
                        format!("Logged in through single sign-on, from {from}."),
                    )
                    .await;
                Ok(user)
            }
            Err(refusal @ Error::Forbidden(_)) => {
                let identity = &person.identity;
                let known = store
                    .account_with_identity(&identity.issuer, &identity.subject)
                    .await?;
                let actor = known.as_ref().map(|account| &account.user.name);
                let message = format!(
                    "From {from}, through single sign-on as the subject \"{}\". {refusal}",
                    identity.subject
                );
                audit.record_as(actor, "login_failed", message).await;
                Err(refusal)
            }
            Err(other) => Err(other),
        }
    }

    /// Refusals count against their address as wrong passwords do. So a stranger can neither fill
    /// the audit log, nor have Skep flood the provider.
    async fn identify_unless_barred(
        &self,
        callback: Callback,
        ticket: &str,
        base_url: &str,
        from: IpAddr,
    ) -> Result<Person> {
        let state = callback.state.clone();
        let mut refusal = STALE;
        let check = async {
            match self.identify(callback, ticket, base_url).await {
                Ok(person) => Ok(Some(person)),
                Err(error @ Error::Forbidden(_)) => {
                    refusal = error;
                    Ok(None)
                }
                Err(other) => Err(other),
            }
        };
        // No user's name begins with a colon, so nobody's password is barred by this.
        let guessed = format!(":{state}");
        if let Some(person) = self
            .accounts
            .passwords
            .attempt(from, &guessed, AccountSource::Oidc, check)
            .await?
        {
            return Ok(person);
        }

        let message = format!("From {from}, through single sign-on. {refusal}");
        self.accounts
            .audit
            .record_as(None, "login_failed", message)
            .await;
        Err(refusal)
    }

    async fn identify(&self, callback: Callback, ticket: &str, base_url: &str) -> Result<Person> {
        let secrets = self
            .tickets
            .spend(ticket, &callback.state, now())
            .ok_or(STALE)?;
        if let Some(issuer) = &callback.iss
            && issuer != self.provider.settings.issuer.as_str()
        {
            return Err(
                Failure::BadAnswer(format!("The callback names the issuer {issuer}")).into(),
            );
        }
        let code = match (callback.code, callback.error.as_deref()) {
            (Some(code), None) => code,
            (_, Some("access_denied")) => {
                return Err(Error::Forbidden(
                    "The login was cancelled, or the provider does not let you in.",
                ));
            }
            (_, error) => {
                let error = error.unwrap_or("no code");
                let cause = format!(
                    "The provider answers with {error}: {}",
                    callback.error_description
                );
                return Err(Failure::BadAnswer(cause).into());
            }
        };

        let person = self
            .provider
            .identify(code, &secrets, callback_url(base_url)?)
            .await;
        if matches!(person, Err(Failure::Unusable(_))) {
            self.tickets.refund(&secrets);
        }
        Ok(person?)
    }
}
