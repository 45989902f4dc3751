//! Logins through LDAP or Active Directory: find the user's entry, and bind as it with their password.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, Scope, SearchEntry, ldap_escape};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use skep_model::{Account, Name, Role, Source, UserName};
use skep_store::{AccountChange, NewAccount};
use url::Url;

use crate::owner::Command;
use crate::queue::People;
use crate::{Engine, Error, Result, now};

const PATIENCE: Duration = Duration::from_secs(10);
/// A referral, and no such object.
const NOT_HERE: [u32; 2] = [10, 32];
/// Invalid credentials, and the ways in which servers say that an account is locked.
const REFUSED: [u32; 3] = [49, 19, 53];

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
    filter: Option<Filter>,
    member_filter: Option<Filter>,
    #[serde(default)]
    user_groups: Vec<String>,
    #[serde(default)]
    admin_groups: Vec<String>,
    #[serde(default)]
    groups: BTreeMap<String, Name>,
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

struct Entry {
    name: String,
    mail: Option<String>,
    /// Those of the configured ones that it is in.
    groups: Vec<String>,
}

impl Directory {
    #[allow(
        deprecated,
        reason = "the post-quantum provider needs a much heavier build"
    )]
    async fn connect(&self) -> std::result::Result<Ldap, LdapError> {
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

    async fn is_in(
        &self,
        ldap: &mut Ldap,
        group: &str,
        name: &str,
        dn: &str,
    ) -> std::result::Result<bool, LdapError> {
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

    /// `None` if the name or the password is wrong.
    async fn look_up(
        &self,
        typed: &str,
        password: &str,
    ) -> std::result::Result<Option<Entry>, LdapError> {
        // A bind without a password is an anonymous one, which succeeds whatever the name.
        // And a directory takes many odd spellings for one name, each of which would have its own guesses.
        if password.is_empty() || typed.parse::<UserName>().is_err() {
            return Ok(None);
        }
        let mut ldap = self.connect().await?;
        let filter = self
            .filter
            .as_ref()
            .map_or(format!("({}={{name}})", self.name_attribute), |filter| {
                filter.0.clone()
            });
        let (found, _) = ldap
            .search(
                &self.base,
                Scope::Subtree,
                &fill(&filter, typed, ""),
                [&*self.name_attribute, "mail"],
            )
            .await?
            .success()?;
        let Ok([only]) = <[_; 1]>::try_from(found) else {
            return Ok(None);
        };
        let entry = SearchEntry::construct(only);
        let value = |wanted: &str| {
            entry
                .attrs
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
                .and_then(|(_, values)| values.first().cloned())
        };
        let (name, mut groups) = (value(&self.name_attribute).unwrap_or_default(), Vec::new());
        // Before the user's own bind, which may be allowed to see less.
        for group in self
            .user_groups
            .iter()
            .chain(&self.admin_groups)
            .chain(self.groups.keys())
        {
            if self.is_in(&mut ldap, group, &name, &entry.dn).await? {
                groups.push(group.clone());
            }
        }
        let bound = ldap.simple_bind(&entry.dn, password).await?;
        let _ = ldap.unbind().await;
        if REFUSED.contains(&bound.rc) {
            Ok(None)
        } else {
            bound.success().map(|_| {
                Some(Entry {
                    name,
                    mail: value("mail"),
                    groups,
                })
            })
        }
    }
}

impl Engine {
    /// Makes the account, or brings it into line with the directory.
    pub(crate) async fn log_in_through(
        &self,
        directory: &Directory,
        typed: &str,
        password: &str,
    ) -> Result<Option<Account>> {
        let answer = tokio::time::timeout(PATIENCE, directory.look_up(typed, password))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let answer = answer
            .inspect_err(|error| tracing::error!("The directory at {}: {error}", directory.url.0));
        let Some(entry) = answer.map_err(|_| Error::DirectoryDown)? else {
            return Ok(None);
        };
        let is_in_any = |groups: &[String]| groups.iter().any(|group| entry.groups.contains(group));
        let role = if is_in_any(&directory.admin_groups) {
            Role::Admin
        } else {
            Role::User
        };
        if role == Role::User
            && !directory.user_groups.is_empty()
            && !is_in_any(&directory.user_groups)
        {
            if let Some(former) = self
                .store
                .account(&entry.name)
                .await?
                .filter(|known| known.source == Source::Directory)
            {
                self.alter(
                    &former.user,
                    AccountChange {
                        shuts_out: true,
                        ..Default::default()
                    },
                )
                .await?;
            }
            return Err(Error::Forbidden(
                "You are in none of the directory's groups that may use this cluster.",
            ));
        }
        let (name, email): (UserName, _) = (
            entry.name.parse()?,
            entry.mail.as_deref().and_then(|mail| mail.parse().ok()),
        );

        let _naming = self.naming.lock().await;
        let new = NewAccount {
            source: Source::Directory,
            email,
            ..NewAccount::local(name.clone(), role, now())
        };
        if let Some(made) = self.store.add_account(&new).await? {
            self.record(
                &made.user,
                "user_made",
                format!("Made from the directory, as {role}."),
            )
            .await;
        }
        let account = self
            .store
            .account(name.as_str())
            .await?
            .filter(|account| account.source == Source::Directory);
        let account = account.ok_or(Error::Forbidden(
            "Your name in the directory is that of a local account here. Ask the cluster's admin.",
        ))?;
        let role = Some(role)
            .filter(|&role| !directory.admin_groups.is_empty() && role != account.user.role);
        let refusal = self
            .store
            .change_account(
                account.user.id,
                &AccountChange {
                    role,
                    email: new.email.filter(|_| account.email.is_none()).map(Some),
                    ..Default::default()
                },
            )
            .await?;
        if let Some(role) = role {
            self.feeds.access.send_replace(());
            let but = if refusal.is_some() {
                ", but the last admin stays one"
            } else {
                ""
            };
            self.record(
                &account.user,
                "user_changed",
                format!("The directory's groups gave the role {role}{but}."),
            )
            .await;
        }
        let mut people = People::default();
        for (dn, group) in &directory.groups {
            if entry.groups.contains(dn) {
                &mut people.joins
            } else {
                &mut people.leaves
            }
            .push((account.user.name.clone(), group.clone()));
        }
        self.owner.ask(Command::People(people)).await?;
        Ok(self.store.account(name.as_str()).await?)
    }
}
