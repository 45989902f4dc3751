//! Speaks to LDAP or Active Directory: finds a user's entry, and binds as it with their password.

use std::sync::Arc;
use std::time::Duration;

use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, Scope, SearchEntry, ldap_escape};
use skep_model::{Role, UserName};

use crate::settings::ldap::{LdapSettings, TrustedRoots};
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
/// These result codes are a referral and "no such object".
const NOT_FOUND_CODES: [u32; 2] = [10, 32];
/// These result codes are "invalid credentials", and the ways in which servers say that an account
/// is locked.
const REFUSAL_CODES: [u32; 3] = [49, 19, 53];
/// These attributes hold the stable ids of OpenLDAP, Active Directory, FreeIPA and 389 Directory
/// Server.
const ID_ATTRIBUTES: [&str; 4] = ["entryUUID", "objectGUID", "ipaUniqueID", "nsUniqueId"];
/// In these attributes, Active Directory, 389 Directory Server and OpenLDAP say that an account is
/// locked.
const LOCK_ATTRIBUTES: [&str; 3] = [
    "userAccountControl",
    "nsAccountLock",
    "pwdAccountLockedTime",
];

type LdapResult<T> = std::result::Result<T, LdapError>;

pub(crate) struct LdapClient {
    pub settings: LdapSettings,
}

fn fill_pattern(filter: &str, name: &str, dn: &str) -> String {
    // This is done in one pass, so that neither value is searched for the other's placeholder.
    filter
        .split("{name}")
        .map(|part| part.replace("{dn}", &ldap_escape(dn)))
        .collect::<Vec<_>>()
        .join(&ldap_escape(name))
}

pub(crate) struct DirectoryEntry {
    dn: String,
    /// The entry's stable id, written as the inside of a filter that finds it. It is `None` if the
    /// directory shows none.
    pub subject: Option<String>,
    pub name: String,
    pub mail: Option<String>,
    /// The configured groups that the entry is in.
    pub groups: Vec<String>,
    pub is_locked: bool,
}

/// Returns the attribute's first value, whether or not that is text.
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

/// Writes an assertion that the attribute has this value. It escapes bytes, because Active
/// Directory's ids are binary.
fn as_assertion(attribute: &str, value: &[u8]) -> String {
    let escaped = value.iter().map(|&byte| match byte {
        b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("\\{byte:02x}"),
    });
    format!("{attribute}={}", escaped.collect::<String>())
}

/// Whether an admin has locked the account for good. A lock after wrong passwords does not count,
/// since anybody can bring that about.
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

impl LdapClient {
    #[allow(
        deprecated,
        reason = "the post-quantum provider needs a much heavier build"
    )]
    async fn connect(&self) -> LdapResult<Ldap> {
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut settings =
            LdapConnSettings::new().set_starttls(self.settings.url.0.scheme() == "ldap");
        if let Some(TrustedRoots(roots)) = self.settings.ca_file.clone() {
            settings = settings.set_config(Arc::new(
                rustls::ClientConfig::builder()
                    .with_root_certificates(roots)
                    .with_no_client_auth(),
            ));
        }
        let (connection, mut ldap) =
            LdapConnAsync::from_url_with_settings(settings, &self.settings.url.0).await?;
        tokio::spawn(tokio::time::timeout(TIMEOUT, connection.drive()));
        if let Some(dn) = &self.settings.bind_dn {
            ldap.simple_bind(dn, &self.settings.bind_password)
                .await?
                .success()?;
        }
        Ok(ldap)
    }

    async fn is_in_group(
        &self,
        ldap: &mut Ldap,
        group: &str,
        name: &str,
        dn: &str,
    ) -> LdapResult<bool> {
        let filter = self.settings.member_filter.as_ref().map_or(
            "(|(member={dn})(uniqueMember={dn})(memberUid={name}))",
            |filter| &filter.0,
        );
        // 1.1 asks for no attributes.
        let found = ldap
            .search(group, Scope::Base, &fill_pattern(filter, name, dn), ["1.1"])
            .await?;
        if NOT_FOUND_CODES.contains(&found.1.rc) {
            tracing::warn!("The directory has no group {group}.");
            return Ok(false);
        }
        Ok(!found.success()?.0.is_empty())
    }

    /// Returns `None` unless exactly one entry matches.
    async fn find(&self, ldap: &mut Ldap, filter: &str) -> LdapResult<Option<DirectoryEntry>> {
        let ids = self
            .settings
            .id_attribute
            .as_deref()
            .map_or(ID_ATTRIBUTES.to_vec(), |own| vec![own]);
        let attributes = [
            &[&*self.settings.name_attribute, "mail"][..],
            &ids,
            &LOCK_ATTRIBUTES,
        ]
        .concat();
        let (mut found, _) = ldap
            .search(&self.settings.base, Scope::Subtree, filter, attributes)
            .await?
            .success()?;
        // Active Directory adds referrals to its other partitions.
        found.retain(|entry| !entry.is_ref());
        let Ok([only]) = <[_; 1]>::try_from(found) else {
            return Ok(None);
        };
        let entry = SearchEntry::construct(only);

        let name = text_of(&entry, &self.settings.name_attribute)
            .unwrap_or_default()
            .to_owned();
        let mut groups = Vec::new();
        for group in self
            .settings
            .user_groups
            .iter()
            .chain(&self.settings.admin_groups)
            .chain(self.settings.groups.keys())
        {
            if self.is_in_group(ldap, group, &name, &entry.dn).await? {
                groups.push(group.clone());
            }
        }
        Ok(Some(DirectoryEntry {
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
        match &self.settings.filter {
            Some(filter) => fill_pattern(&filter.0, name, ""),
            None => format!("({}={})", self.settings.name_attribute, ldap_escape(name)),
        }
    }

    async fn with_timeout<T>(&self, asking: impl Future<Output = LdapResult<T>>) -> Result<T> {
        let answer = tokio::time::timeout(TIMEOUT, asking)
            .await
            .unwrap_or_else(|late| Err(late.into()));
        answer.map_err(|error| {
            tracing::error!("The directory at {}: {error}", self.settings.url.0);
            Error::DirectoryDown
        })
    }

    /// Returns `None` if the name or the password is wrong.
    pub(crate) async fn authenticate(
        &self,
        typed: &str,
        password: &str,
    ) -> Result<Option<DirectoryEntry>> {
        // A bind without a password is an anonymous one, which succeeds whatever the name.
        // And a directory takes many odd spellings for one name, each of which would have its own guesses.
        if password.is_empty() || typed.parse::<UserName>().is_err() {
            return Ok(None);
        }
        self.with_timeout(async {
            let mut ldap = self.connect().await?;
            // This comes before the user's own bind, which may be allowed to see less.
            let Some(entry) = self.find(&mut ldap, &self.filter_for(typed)).await? else {
                return Ok(None);
            };
            let bound = ldap.simple_bind(&entry.dn, password).await?;
            let _ = ldap.unbind().await;
            if REFUSAL_CODES.contains(&bound.rc) {
                return Ok(None);
            }
            bound.success().map(|_| Some(entry))
        })
        .await
    }

    /// Finds a user's entry by its id, or by their name if that is not known.
    pub(crate) async fn look_up(
        &self,
        name: &str,
        subject: Option<&str>,
    ) -> Result<Option<DirectoryEntry>> {
        self.with_timeout(async {
            let mut ldap = self.connect().await?;
            let filter =
                subject.map_or_else(|| self.filter_for(name), |subject| format!("({subject})"));
            let mut found = self.find(&mut ldap, &filter).await?;

            // The admin's filter may also say who is let in. One that is for logging in with an address finds
            // nobody by name, so the address is tried too.
            if let Some(entry) = &found
                && self.settings.filter.is_some()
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

    /// Returns `None` if the entry may not use the cluster.
    pub(crate) fn role_of(&self, entry: &DirectoryEntry) -> Option<Role> {
        let is_in_any = |groups: &[String]| groups.iter().any(|group| entry.groups.contains(group));
        if entry.is_locked {
            None
        } else if is_in_any(&self.settings.admin_groups) {
            Some(Role::Admin)
        } else {
            (self.settings.user_groups.is_empty() || is_in_any(&self.settings.user_groups))
                .then_some(Role::User)
        }
    }
}
