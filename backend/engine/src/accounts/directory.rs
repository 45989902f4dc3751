//! Keeps accounts in line with the directory, at each login and at intervals.
//!
//! An account belongs to an entry's stable id, and not to its name. So a user who is renamed keeps their
//! account, and somebody who is given a former user's name does not get it.

use std::sync::Arc;
use std::time::Duration;

use skep_model::records::NewAccount;
use skep_model::{Account, AccountSource, Role, User, UserName};

use crate::accounts::Accounts;
use crate::accounts::following::Standing;
use crate::accounts::ldap::{DirectoryEntry, LdapClient};
use crate::queue::commands::{Command, QueueHandle};
use crate::support::now;
use crate::{Error, Result};

const PROVIDER: &str = "ldap";
/// A recheck ends once this many accounts in a row could not be checked, since the directory is then down.
const MAX_FAILURES_IN_A_ROW: u32 = 5;

pub(crate) struct DirectorySync {
    pub ldap: LdapClient,
    pub accounts: Arc<Accounts>,
    pub queue: QueueHandle,
}

impl DirectorySync {
    /// Checks a password with the directory. It then makes the user's account, or brings that into
    /// line with their entry.
    pub(crate) async fn log_in(&self, typed: &str, password: &str) -> Result<Option<Account>> {
        let Some(entry) = self.ldap.authenticate(typed, password).await? else {
            return Ok(None);
        };
        if let Some(namesake) = self.accounts.store.account(&entry.name).await?
            && let Some(subject) = self
                .accounts
                .store
                .identity_of(namesake.user.id, PROVIDER)
                .await?
            && entry.subject.as_ref() != Some(&subject)
        {
            self.entry_of(&namesake.user).await?;
        }

        let _exclusive = self.accounts.exclusive.lock().await;
        let known = self.account_of(&entry).await?;

        let Some(role) = self.ldap.role_of(&entry) else {
            if let Some(former) = known {
                self.shut_out(&former).await?;
            }
            return Err(Error::Forbidden(
                "You are in none of the directory's groups that may use this cluster.",
            ));
        };
        let account = match known {
            Some(account) => account,
            None => self.make_account_for(&entry, role).await?,
        };
        self.follow_entry(&account, &entry, role).await?;
        Ok(self
            .accounts
            .store
            .account(account.user.name.as_str())
            .await?)
    }

    /// Returns the entry's account. An account that is tied to no entry yet was imported, or is
    /// from before accounts were tied. The entry that has its name gets it.
    async fn account_of(&self, entry: &DirectoryEntry) -> Result<Option<Account>> {
        if let Some(subject) = &entry.subject
            && let Some(account) = self
                .accounts
                .store
                .account_with_identity(PROVIDER, subject)
                .await?
        {
            return Ok(Some(account));
        }
        let Some(namesake) = self.accounts.store.account(&entry.name).await? else {
            return Ok(None);
        };
        if namesake.source != AccountSource::Directory {
            return Err(Error::Forbidden(
                "Your name in the directory is that of another account here. Ask the cluster's admin.",
            ));
        }

        let is_tied = self
            .accounts
            .store
            .identity_of(namesake.user.id, PROVIDER)
            .await?
            .is_some();
        let was_somebodys = namesake.has_left && namesake.last_login_at.is_some();
        match &entry.subject {
            Some(_) if is_tied || was_somebodys => Ok(None),
            None if is_tied || was_somebodys => Err(Error::Forbidden(
                "The directory does not show whether the account with your name is yours. Ask the cluster's admin.",
            )),
            Some(subject) => {
                self.accounts
                    .store
                    .add_identity(namesake.user.id, PROVIDER, subject)
                    .await?;
                Ok(Some(namesake))
            }
            None => Ok(Some(namesake)),
        }
    }

    /// If a former user has the name, the account gets it with a number.
    async fn make_account_for(&self, entry: &DirectoryEntry, role: Role) -> Result<Account> {
        let mut name: UserName = entry.name.parse()?;
        let mut number = 1;
        loop {
            let new = NewAccount {
                source: AccountSource::Directory,
                ..NewAccount::local(name, role, now())
            };
            if let Some(made) = self.accounts.store.add_account(&new).await? {
                let message = format!("Made from the directory's {}, as {role}.", entry.name);
                self.accounts
                    .audit
                    .record(&made.user, "user_made", message)
                    .await;
                return Ok(made);
            }
            number += 1;
            name = format!("{}-{number}", entry.name).parse()?;
        }
    }

    async fn follow_entry(
        &self,
        account: &Account,
        entry: &DirectoryEntry,
        role: Role,
    ) -> Result<()> {
        let user = &account.user;
        match &entry.subject {
            Some(subject) => {
                _ = self
                    .accounts
                    .store
                    .add_identity(user.id, PROVIDER, subject)
                    .await?;
            }
            None => tracing::warn!(
                "The directory shows no stable id for {}. Set id_attribute under [ldap].",
                entry.name
            ),
        }

        let settings = &self.ldap.settings;
        let standing = Standing {
            authority: "directory",
            email: entry.mail.as_deref().and_then(|mail| mail.parse().ok()),
            role: (!settings.admin_groups.is_empty()).then_some(role),
            groups: &entry.groups,
            group_names: &settings.groups,
        };
        let memberships = self.accounts.follow(account, standing).await?;
        self.queue
            .ask(Command::ChangeUsers(memberships))
            .await
            .map(drop)
    }

    async fn shut_out(&self, account: &Account) -> Result<()> {
        self.accounts.mark_as_left(account, "directory").await
    }

    pub(crate) async fn keep_rechecking(self: Arc<Self>) {
        loop {
            // An error has been logged where it arose. While the directory is down, everybody stays as they are.
            let _ = self.recheck_all().await;
            tokio::time::sleep(Duration::from_secs(
                self.ldap.settings.recheck_s.get().into(),
            ))
            .await;
        }
    }

    async fn recheck_all(&self) -> Result<()> {
        let mut failures_in_a_row = 0;
        for Account {
            user,
            source,
            disabled,
            ..
        } in self.accounts.store.accounts().await?
        {
            if source != AccountSource::Directory || disabled {
                continue;
            }
            let checked = async { self.recheck(&user.name, self.entry_of(&user).await?).await };
            match checked.await {
                Ok(()) => failures_in_a_row = 0,
                Err(error) if failures_in_a_row == MAX_FAILURES_IN_A_ROW => return Err(error),
                Err(_) => failures_in_a_row += 1,
            }
        }
        Ok(())
    }

    /// Looks up a user's entry. If the admin or the directory has changed which attribute is the id, the
    /// account is tied to the entry's new id.
    async fn entry_of(&self, user: &User) -> Result<Option<DirectoryEntry>> {
        let known = self.accounts.store.identity_of(user.id, PROVIDER).await?;
        let entry = self
            .ldap
            .look_up(user.name.as_str(), known.as_deref())
            .await?;
        let present = entry.as_ref().and_then(|entry| entry.subject.as_ref());
        if let (Some(known), Some(present)) = (&known, present)
            && known != present
        {
            self.accounts
                .store
                .change_identity(user.id, PROVIDER, present)
                .await?;
        }
        Ok(entry)
    }

    async fn recheck(&self, name: &UserName, entry: Option<DirectoryEntry>) -> Result<()> {
        let _exclusive = self.accounts.exclusive.lock().await;
        // The account may have been changed while the directory was being asked.
        let account = self.accounts.store.account(name.as_str()).await?;
        let Some(account) = account.filter(|account| account.source == AccountSource::Directory)
        else {
            return Ok(());
        };

        let Some(entry) = entry else {
            return self.shut_out(&account).await;
        };
        let is_own = match self.account_of(&entry).await {
            Err(Error::Forbidden(_)) => false,
            holder => holder?.is_some_and(|holder| holder.user.id == account.user.id),
        };
        match self.ldap.role_of(&entry) {
            Some(role) if is_own => self.follow_entry(&account, &entry, role).await,
            _ => self.shut_out(&account).await,
        }
    }
}
