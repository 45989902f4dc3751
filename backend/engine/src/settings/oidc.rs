//! The section `[oidc]` of the configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;

use openidconnect::{ClientSecret, IssuerUrl};
use serde::{Deserialize, Deserializer, de};
use skep_model::Name;
use url::{Host, Url};

use crate::settings::ldap::TrustedRoots;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcSettings {
    #[serde(deserialize_with = "issuer")]
    pub(crate) issuer: IssuerUrl,
    pub(crate) client_id: String,
    #[serde(default, deserialize_with = "secret")]
    client_secret: Option<ClientSecret>,
    client_secret_file: Option<PathBuf>,
    pub(crate) ca_file: Option<TrustedRoots>,
    /// The login page's button says "Log in with" and then this.
    #[serde(default = "default_label")]
    pub label: String,
    #[serde(default = "default_scopes")]
    pub(crate) scopes: Vec<String>,
    #[serde(default = "default_name_claim")]
    pub(crate) name_claim: String,
    /// The provider's users cannot choose their own names, so a name says who somebody is.
    #[serde(default)]
    pub(crate) trust_names: bool,
    #[serde(default = "default_groups_claim")]
    pub(crate) groups_claim: String,
    #[serde(default)]
    pub(crate) user_groups: Vec<String>,
    #[serde(default)]
    pub(crate) admin_groups: Vec<String>,
    /// The members of each of these groups of the provider belong to a group in Skep.
    #[serde(default)]
    pub(crate) groups: BTreeMap<String, Name>,
    /// A provider does not tell Skep when somebody leaves, so their API tokens last at most this
    /// long. With 0, there is no limit.
    #[serde(default = "default_token_days")]
    pub token_days: u16,
}

fn default_label() -> String {
    "single sign-on".into()
}

fn default_scopes() -> Vec<String> {
    vec!["profile".into(), "email".into()]
}

fn default_name_claim() -> String {
    "preferred_username".into()
}

fn default_groups_claim() -> String {
    "groups".into()
}

fn default_token_days() -> u16 {
    90
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Reads the issuer as it is written, since tokens must name it letter for letter.
fn issuer<'de, D: Deserializer<'de>>(text: D) -> Result<IssuerUrl, D::Error> {
    let advice = || {
        de::Error::custom(
            "write it like https://login.example.org/realms/campus. Only a loopback address may \
             have http://",
        )
    };
    let issuer = IssuerUrl::new(String::deserialize(text)?).map_err(|_| advice())?;

    let url = issuer.url();
    let is_private = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    if !is_private || url.query().or(url.fragment()).or(url.password()).is_some() {
        return Err(advice());
    }
    if url.path().contains("/.well-known/") {
        return Err(de::Error::custom(
            "leave out /.well-known/ and all that follows it",
        ));
    }
    Ok(issuer)
}

/// serde's own error for a value of another type would quote that value.
fn secret<'de, D: Deserializer<'de>>(text: D) -> Result<Option<ClientSecret>, D::Error> {
    let secret = String::deserialize(text).map_err(|_| de::Error::custom("put it in quotes"))?;
    Ok(Some(ClientSecret::new(secret)))
}

impl OidcSettings {
    /// Returns the secret, unless Skep is a public client. The file is read anew each time, so a
    /// new secret needs no restart, and a worker that shares the configuration needs no such file.
    pub(crate) async fn client_secret(&self) -> Result<Option<ClientSecret>, String> {
        let Some(file) = &self.client_secret_file else {
            return Ok(self.client_secret.clone());
        };
        if self.client_secret.is_some() {
            return Err("Give either client_secret or client_secret_file, and not both".into());
        }

        // The path is not shown, since it may be the secret under the wrong key.
        let bytes = tokio::fs::read(file)
            .await
            .map_err(|error| format!("Cannot read client_secret_file: {error}"))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let secret = text.trim();
        if secret.is_empty() || secret.contains(char::is_control) {
            return Err(
                "client_secret_file must hold the secret on one line, and nothing else".into(),
            );
        }
        Ok(Some(ClientSecret::new(secret.to_owned())))
    }

    /// Whether any setting depends on a user's groups.
    pub(crate) fn uses_groups(&self) -> bool {
        !(self.user_groups.is_empty() && self.admin_groups.is_empty() && self.groups.is_empty())
    }

    pub(crate) fn token_life_s(&self) -> Option<u32> {
        (self.token_days > 0).then(|| u32::from(self.token_days).saturating_mul(24 * 3600))
    }
}
