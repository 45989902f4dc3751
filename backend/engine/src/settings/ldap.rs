//! The section `[ldap]` of the configuration.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use skep_model::Name;
use url::Url;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LdapSettings {
    pub(crate) url: LdapUrl,
    pub(crate) ca_file: Option<TrustedRoots>,
    pub(crate) bind_dn: Option<String>,
    #[serde(default)]
    pub(crate) bind_password: String,
    pub(crate) base: String,
    #[serde(default = "default_name_attribute")]
    pub(crate) name_attribute: String,
    pub(crate) id_attribute: Option<String>,
    #[serde(default = "default_recheck_s")]
    pub(crate) recheck_s: NonZeroU32,
    pub(crate) filter: Option<FilterPattern>,
    pub(crate) member_filter: Option<FilterPattern>,
    #[serde(default)]
    pub(crate) user_groups: Vec<String>,
    #[serde(default)]
    pub(crate) admin_groups: Vec<String>,
    /// The members of each of these groups in the directory belong to a group in Skep.
    #[serde(default)]
    pub(crate) groups: BTreeMap<String, Name>,
}

fn default_name_attribute() -> String {
    "uid".into()
}

fn default_recheck_s() -> NonZeroU32 {
    NonZeroU32::new(900).expect("it is not zero")
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "Url")]
pub(crate) struct LdapUrl(pub Url);

impl TryFrom<Url> for LdapUrl {
    type Error = &'static str;

    fn try_from(url: Url) -> std::result::Result<Self, Self::Error> {
        if !matches!(url.scheme(), "ldap" | "ldaps") || !url.has_host() {
            return Err("write it like ldaps://host, or ldap://host for StartTLS");
        }
        Ok(Self(url))
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "PathBuf")]
pub(crate) struct TrustedRoots(pub rustls::RootCertStore);

impl TryFrom<PathBuf> for TrustedRoots {
    type Error = String;

    fn try_from(file: PathBuf) -> std::result::Result<Self, String> {
        let certificates =
            CertificateDer::pem_file_iter(file).map_err(|error| error.to_string())?;
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(certificates.flatten());
        if roots.is_empty() {
            return Err("it has no certificate in PEM form".into());
        }
        Ok(Self(roots))
    }
}

/// An LDAP filter with `{name}` or `{dn}` in it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct FilterPattern(pub String);

impl TryFrom<String> for FilterPattern {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let has_placeholder = text.contains("{name}") || text.contains("{dn}");
        if !has_placeholder || ldap3::parse_filter(&text).is_err() {
            return Err("write an LDAP filter with {name} or {dn} in it, like (uid={name})");
        }
        Ok(Self(text))
    }
}
