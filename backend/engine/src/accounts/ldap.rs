//! Speaks to LDAP or Active Directory: finds a user's entry, and binds as it with their password.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, Scope, SearchEntry, ldap_escape};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use skep_model::{Name, Role, UserName};
use url::Url;

use crate::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(10);
/// A referral, and no such object.
const NOT_HERE: [u32; 2] = [10, 32];
/// Invalid credentials, and the ways in which servers say that an account is locked.
const REFUSED: [u32; 3] = [49, 19, 53];
/// The stable ids of OpenLDAP, Active Directory, FreeIPA and 389 Directory Server.
const ID_ATTRIBUTES: [&str; 4] = ["entryUUID", "objectGUID", "ipaUniqueID", "nsUniqueId"];
/// Where Active Directory, 389 Directory Server and OpenLDAP say that an account is locked.
const LOCK_ATTRIBUTES: [&str; 3] = [
    "userAccountControl",
    "nsAccountLock",
    "pwdAccountLockedTime",
];

type Answer<T> = std::result::Result<T, LdapError>;

/// docs/users.md explains each key.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Directory {
    url: Address,
    ca_file: Option<Trust>,
    bind_dn: Option<String>,
    #[serde(default)]
    bind_password: String,
    base: String,
    #[serde(default = "uid")]
    name_attribute: String,
    id_attribute: Option<String>,
    #[serde(default = "quarter_hour")]
    pub(super) recheck_s: NonZeroU32,
    filter: Option<Filter>,
    member_filter: Option<Filter>,
    #[serde(default)]
    user_groups: Vec<String>,
    #[serde(default)]
    pub(super) admin_groups: Vec<String>,
    #[serde(default)]
    pub(super) groups: BTreeMap<String, Name>,
}

fn quarter_hour() -> NonZeroU32 {
    NonZeroU32::new(900).expect("it is not zero")
}

fn uid() -> String {
    "uid".into()
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "Url")]
struct Address(Url);

impl TryFrom<Url> for Address {
    type Error = &'static str;
    fn try_from(url: Url) -> std::result::Result<Self, Self::Error> {
        (matches!(url.scheme(), "ldap" | "ldaps") && url.has_host())
            .then_some(Self(url))
            .ok_or("write it like ldaps://host, or ldap://host for StartTLS")
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "PathBuf")]
struct Trust(rustls::RootCertStore);

impl TryFrom<PathBuf> for Trust {
    type Error = String;
    fn try_from(file: PathBuf) -> std::result::Result<Self, String> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_file_iter(file)
                .map_err(|error| error.to_string())?
                .flatten(),
        );
        (!roots.is_empty())
            .then_some(Self(roots))
            .ok_or("it has no certificate in PEM form".into())
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Filter(String);

impl TryFrom<String> for Filter {
    type Error = &'static str;
    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let is_sound = ldap3::parse_filter(&text).is_ok()
            && (text.contains("{name}") || text.contains("{dn}"));
        is_sound
            .then_some(Self(text))
            .ok_or("write an LDAP filter with {name} or {dn} in it, like (uid={name})")
    }
}

fn fill(filter: &str, name: &str, dn: &str) -> String {
    // In one pass, so that neither value is searched for the other's mark.
    filter
        .split("{name}")
        .map(|part| part.replace("{dn}", &ldap_escape(dn)))
        .collect::<Vec<_>>()
        .join(&ldap_escape(name))
}

pub(super) struct Entry {
    dn: String,
    /// Its stable id, as the inside of a filter that finds it. `None` if the directory shows none.
    pub subject: Option<String>,
    pub name: String,
    pub mail: Option<String>,
    /// Those of the configured ones that it is in.
    pub groups: Vec<String>,
    pub is_locked: bool,
}

/// The attribute's first value, whether or not it is text.
fn value_of<'a>(entry: &'a SearchEntry, attribute: &str) -> Option<&'a [u8]> {
    let texts = entry
        .attrs
        .iter()
        .filter_map(|(name, values)| Some((name, values.first()?.as_bytes())));
    let binaries = entry
        .bin_attrs
        .iter()
        .filter_map(|(name, values)| Some((name, values.first()?.as_slice())));
    texts
        .chain(binaries)
        .find(|(name, _)| name.eq_ignore_ascii_case(attribute))
        .map(|(_, value)| value)
}

fn text_of<'a>(entry: &'a SearchEntry, attribute: &str) -> Option<&'a str> {
    std::str::from_utf8(value_of(entry, attribute)?).ok()
}

/// Active Directory's ids are binary.
fn as_assertion(attribute: &str, value: &[u8]) -> String {
    let escaped = value.iter().map(|&byte| match byte {
        b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("\\{byte:02x}"),
    });
    format!("{attribute}={}", escaped.collect::<String>())
}

/// Whether an admin has locked it for good. A lock after wrong passwords does not count, since anybody
/// can bring that about.
fn is_locked(entry: &SearchEntry) -> bool {
    const ACCOUNT_DISABLED: u32 = 2;
    const UNTIL_UNLOCKED: &str = "000001010000Z";
    let [flags, lock, locked_since] = LOCK_ATTRIBUTES.map(|attribute| text_of(entry, attribute));
    flags
        .and_then(|flags| flags.parse::<u32>().ok())
        .is_some_and(|flags| flags & ACCOUNT_DISABLED != 0)
        || lock.is_some_and(|lock| lock.eq_ignore_ascii_case("true"))
        || locked_since == Some(UNTIL_UNLOCKED)
}

impl Directory {
    #[allow(
        deprecated,
        reason = "the post-quantum provider needs a much heavier build"
    )]
    async fn connect(&self) -> Answer<Ldap> {
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut settings = LdapConnSettings::new().set_starttls(self.url.0.scheme() == "ldap");
        if let Some(Trust(roots)) = self.ca_file.clone() {
            settings = settings.set_config(Arc::new(
                rustls::ClientConfig::builder()
                    .with_root_certificates(roots)
                    .with_no_client_auth(),
            ));
        }
        let (connection, mut ldap) =
            LdapConnAsync::from_url_with_settings(settings, &self.url.0).await?;
        tokio::spawn(tokio::time::timeout(PATIENCE, connection.drive()));
        if let Some(dn) = &self.bind_dn {
            ldap.simple_bind(dn, &self.bind_password).await?.success()?;
        }
        Ok(ldap)
    }

    async fn is_in(&self, ldap: &mut Ldap, group: &str, name: &str, dn: &str) -> Answer<bool> {
        let filter = self.member_filter.as_ref().map_or(
            "(|(member={dn})(uniqueMember={dn})(memberUid={name}))",
            |filter| &filter.0,
        );
        // 1.1 asks for no attributes.
        let found = ldap
            .search(group, Scope::Base, &fill(filter, name, dn), ["1.1"])
            .await?;
        if NOT_HERE.contains(&found.1.rc) {
            tracing::warn!("The directory has no group {group}.");
            return Ok(false);
        }
        Ok(!found.success()?.0.is_empty())
    }

    /// `None` unless exactly one entry fits.
    async fn find(&self, ldap: &mut Ldap, filter: &str) -> Answer<Option<Entry>> {
        let ids = self
            .id_attribute
            .as_deref()
            .map_or(ID_ATTRIBUTES.to_vec(), |own| vec![own]);
        let attributes = [&[&*self.name_attribute, "mail"][..], &ids, &LOCK_ATTRIBUTES].concat();
        let (mut found, _) = ldap
            .search(&self.base, Scope::Subtree, filter, attributes)
            .await?
            .success()?;
        // Active Directory adds referrals to its other partitions.
        found.retain(|entry| !entry.is_ref());
        let Ok([only]) = <[_; 1]>::try_from(found) else {
            return Ok(None);
        };
        let entry = SearchEntry::construct(only);

        let name = text_of(&entry, &self.name_attribute)
            .unwrap_or_default()
            .to_owned();
        let mut groups = Vec::new();
        for group in self
            .user_groups
            .iter()
            .chain(&self.admin_groups)
            .chain(self.groups.keys())
        {
            if self.is_in(ldap, group, &name, &entry.dn).await? {
                groups.push(group.clone());
            }
        }
        Ok(Some(Entry {
            subject: ids
                .iter()
                .find_map(|id| Some(as_assertion(id, value_of(&entry, id)?))),
            mail: text_of(&entry, "mail").map(String::from),
            is_locked: is_locked(&entry),
            dn: entry.dn,
            name,
            groups,
        }))
    }

    fn filter_for(&self, name: &str) -> String {
        match &self.filter {
            Some(filter) => fill(&filter.0, name, ""),
            None => format!("({}={})", self.name_attribute, ldap_escape(name)),
        }
    }

    async fn in_time<T>(&self, asking: impl Future<Output = Answer<T>>) -> Result<T> {
        let answer = tokio::time::timeout(PATIENCE, asking)
            .await
            .unwrap_or_else(|late| Err(late.into()));
        answer.map_err(|error| {
            tracing::error!("The directory at {}: {error}", self.url.0);
            Error::DirectoryDown
        })
    }

    /// `None` if the name or the password is wrong.
    pub(super) async fn authenticate(&self, typed: &str, password: &str) -> Result<Option<Entry>> {
        // A bind without a password is an anonymous one, which succeeds whatever the name.
        // And a directory takes many odd spellings for one name, each of which would have its own guesses.
        if password.is_empty() || typed.parse::<UserName>().is_err() {
            return Ok(None);
        }
        self.in_time(async {
            let mut ldap = self.connect().await?;
            // This comes before the user's own bind, which may be allowed to see less.
            let Some(entry) = self.find(&mut ldap, &self.filter_for(typed)).await? else {
                return Ok(None);
            };
            let bound = ldap.simple_bind(&entry.dn, password).await?;
            let _ = ldap.unbind().await;
            if REFUSED.contains(&bound.rc) {
                return Ok(None);
            }
            bound.success().map(|_| Some(entry))
        })
        .await
    }

    /// Finds a user's entry by its id, or by their name if that is not known.
    pub(super) async fn look_up(&self, name: &str, subject: Option<&str>) -> Result<Option<Entry>> {
        self.in_time(async {
            let mut ldap = self.connect().await?;
            let filter =
                subject.map_or_else(|| self.filter_for(name), |subject| format!("({subject})"));
            let mut found = self.find(&mut ldap, &filter).await?;

            // The admin's filter may also say who is let in. One that is for logging in with an address finds
            // nobody by name, so the address is tried too.
            if let Some(entry) = &found
                && self.filter.is_some()
                && subject.is_some()
            {
                let spellings = [Some(&entry.name), entry.mail.as_ref()]
                    .into_iter()
                    .flatten();
                let any: String = spellings.map(|typed| self.filter_for(typed)).collect();
                let (fits, _) = ldap
                    .search(&entry.dn, Scope::Base, &format!("(|{any})"), ["1.1"])
                    .await?
                    .success()?;
                if fits.is_empty() {
                    found = None;
                }
            }
            let _ = ldap.unbind().await;
            Ok(found)
        })
        .await
    }

    /// `None` if the entry may not use the cluster.
    pub(super) fn role_of(&self, entry: &Entry) -> Option<Role> {
        let is_in_any = |groups: &[String]| groups.iter().any(|group| entry.groups.contains(group));
        if entry.is_locked {
            None
        } else if is_in_any(&self.admin_groups) {
            Some(Role::Admin)
        } else {
            (self.user_groups.is_empty() || is_in_any(&self.user_groups)).then_some(Role::User)
        }
    }
}
