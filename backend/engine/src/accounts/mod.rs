//! Users' accounts, and the ways into them.

pub(crate) mod directory;
mod following;
pub(crate) mod import;
pub(crate) mod ldap;
pub(crate) mod logins;
pub(crate) mod offline;
pub(crate) mod oidc;
pub(crate) mod password_links;
pub(crate) mod passwords;
pub(crate) mod tokens;
pub(crate) mod users;

use std::net::IpAddr;
use std::sync::Arc;

use skep_model::{Account, AccountSource, Action, User, UserName};
use skep_store::{AccountChange, Store};

use crate::access::{AccessChanges, Resource, authorize};
use crate::accounts::passwords::{Passwords, verify_password};
use crate::audit::log::AuditLog;
use crate::{Error, Result};

/// What all parts of this module do with accounts.
pub(crate) struct Accounts {
    pub store: Store,
    pub audit: Arc<AuditLog>,
    pub passwords: Passwords,
    pub access_changes: AccessChanges,
    /// This is held from a check on an account until the change that rests on it, such as from finding
    /// that a name is free until it is taken.
    pub exclusive: tokio::sync::Mutex<()>,
}

/// The refusal for a request whose user was shut out while it was under way.
pub(crate) const SHUT_OUT_MEANWHILE: Error =
    Error::Unauthenticated("The account was disabled or given a new password meanwhile.");

pub(crate) const DISABLED: Error =
    Error::Forbidden("This account is disabled. Ask the cluster's admin.");

pub(crate) fn name_taken(name: &UserName) -> Error {
    Error::NameTaken(format!("There is already a user named {name}."))
}

pub(crate) fn require_enabled(account: &Account) -> Result<()> {
    if account.disabled {
        return Err(Error::WrongState(format!(
            "{} is disabled.",
            account.user.name
        )));
    }
    Ok(())
}

pub(crate) fn require_local(account: &Account) -> Result<()> {
    let name = &account.user.name;
    match account.source {
        AccountSource::Local => Ok(()),
        AccountSource::Directory => Err(Error::WrongState(format!(
            "The password of {name} is the directory's, and is changed there."
        ))),
        AccountSource::Oidc => Err(Error::WrongState(format!(
            "{name} logs in through single sign-on, and has no password here."
        ))),
    }
}

impl Accounts {
    /// Returns the account with this name, if the actor may take the action on it.
    pub async fn find(&self, actor: &User, action: Action, name: &str) -> Result<Account> {
        authorize(actor, action, Resource::Account(name))?;
        let account = self.store.account(name).await?;
        account.ok_or_else(|| Error::NotFound(format!("user \"{name}\"")))
    }

    pub async fn change(&self, user: &User, change: AccountChange) -> Result<()> {
        if let Some(refusal) = self.store.change_account(user.id, &change).await? {
            return Err(Error::account_refused(refusal, &user.name));
        }
        self.access_changes.notify();
        Ok(())
    }

    /// Checks a local password. With no account, it fails just as slowly.
    pub async fn check_password(
        &self,
        from: IpAddr,
        name: &str,
        account: Option<&Account>,
        password: String,
    ) -> Result<Option<Account>> {
        let hash = match account {
            Some(account) => self.store.password_hash(account.user.id).await?,
            None => None,
        };
        let check = async {
            let is_right = verify_password(password, hash).await?;
            Ok(if is_right { account.cloned() } else { None })
        };
        self.passwords
            .attempt(from, name, AccountSource::Local, check)
            .await
    }
}
