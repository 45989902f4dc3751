//! Keeps accounts in line with the directory, at each login and at intervals.
//!
//! An account belongs to an entry's stable id, and not to its name. So a user who is renamed keeps their
//! account, and somebody who is given a former user's name does not get it.

mod ldap;

use std::time::Duration;

use skep_model::records::{NewAccount};
use skep_model::{Account, AccountSource, Role, User, UserName};
use skep_store::{AccountChange};

pub use ldap::Directory;
use ldap::Entry;

use crate::owner::Command;
use crate::queue::People;
use crate::{Engine, Error, Result, now};

const PROVIDER: &str = "ldap";
/// A recheck ends once this many accounts in a row could not be checked, since the directory is then down.
const MAX_FAILURES_IN_A_ROW: u32 = 5;

impl Engine {
    /// Makes the account, or brings it into line with the directory.
    pub(crate) async fn log_in_through(
        &self,
        directory: &Directory,
        typed: &str,
        password: &str,
    ) -> Result<Option<Account>> {
        let Some(entry) = directory.authenticate(typed, password).await? else {
            return Ok(None);
        };
        if let Some(namesake) = self.store.account(&entry.name).await?
            && let Some(subject) = self.store.identity_of(namesake.user.id, PROVIDER).await?
            && entry.subject.as_ref() != Some(&subject)
        {
            self.entry_of(directory, &namesake.user).await?;
        }

        let _naming = self.naming.lock().await;
        let known = self.account_of(&entry).await?;

        let Some(role) = directory.role_of(&entry) else {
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
        self.follow_entry(directory, &account, &entry, role).await?;
        Ok(self.store.account(account.user.name.as_str()).await?)
    }

    /// An account that is tied to no entry yet was imported, or is from before accounts were tied. The
    /// entry that has its name gets it.
    async fn account_of(&self, entry: &Entry) -> Result<Option<Account>> {
        if let Some(subject) = &entry.subject
            && let Some(account) = self.store.account_with_identity(PROVIDER, subject).await?
        {
            return Ok(Some(account));
        }
        let Some(namesake) = self.store.account(&entry.name).await? else {
            return Ok(None);
        };
        if namesake.source == AccountSource::Local {
            return Err(Error::Forbidden(
                "Your name in the directory is that of a local account here. Ask the cluster's admin.",
            ));
        }

        let is_tied = self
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
                self.store
                    .add_identity(namesake.user.id, PROVIDER, subject)
                    .await?;
                Ok(Some(namesake))
            }
            None => Ok(Some(namesake)),
        }
    }

    /// If a former user has the name, the account gets it with a number.
    async fn make_account_for(&self, entry: &Entry, role: Role) -> Result<Account> {
        let mut name: UserName = entry.name.parse()?;
        let mut number = 1;
        loop {
            let new = NewAccount {
                source: AccountSource::Directory,
                ..NewAccount::local(name, role, now())
            };
            if let Some(made) = self.store.add_account(&new).await? {
                let message = format!("Made from the directory's {}, as {role}.", entry.name);
                self.record(&made.user, "user_made", message).await;
                return Ok(made);
            }
            number += 1;
            name = format!("{}-{number}", entry.name).parse()?;
        }
    }

    async fn follow_entry(
        &self,
        directory: &Directory,
        account: &Account,
        entry: &Entry,
        role: Role,
    ) -> Result<()> {
        let user = &account.user;
        match &entry.subject {
            Some(subject) => _ = self.store.add_identity(user.id, PROVIDER, subject).await?,
            None => tracing::warn!(
                "The directory shows no stable id for {}. Set id_attribute under [ldap].",
                entry.name
            ),
        }

        let mut change = AccountChange {
            has_left: account.has_left.then_some(false),
            ..Default::default()
        };
        if account.email.is_none() {
            change.email = entry
                .mail
                .as_deref()
                .and_then(|mail| mail.parse().ok())
                .map(Some);
        }
        if change.has_left.is_some() || change.email.is_some() {
            self.alter(user, change).await?;
        }

        if !directory.admin_groups.is_empty() && role != user.role {
            let change = AccountChange {
                role: Some(role),
                ..Default::default()
            };
            // The last admin stays one.
            if self.store.change_account(user.id, &change).await?.is_none() {
                self.feeds.access.send_replace(());
                self.record(
                    user,
                    "user_changed",
                    format!("The directory's groups gave the role {role}."),
                )
                .await;
            }
        }

        let mut people = People::default();
        for (dn, group) in &directory.groups {
            let list = if entry.groups.contains(dn) {
                &mut people.joins
            } else {
                &mut people.leaves
            };
            list.push((user.name.clone(), group.clone()));
        }
        self.owner.ask(Command::People(people)).await.map(drop)
    }

    /// Nothing is deleted, since a slip in the directory or in its settings may make everybody seem gone.
    async fn shut_out(&self, account: &Account) -> Result<()> {
        if !account.has_left {
            self.alter(
                &account.user,
                AccountChange {
                    has_left: Some(true),
                    ..Default::default()
                },
            )
            .await?;
            let message = format!(
                "The directory no longer lets {} in, so their logins and tokens do not work.",
                account.user.name
            );
            self.record_as(None, "user_left", message).await;
        }
        Ok(())
    }

    pub(crate) async fn keep_rechecking(self, directory: Directory) {
        loop {
            // An error has been logged where it arose. While the directory is down, everybody stays as they are.
            let _ = self.recheck_all(&directory).await;
            tokio::time::sleep(Duration::from_secs(directory.recheck_s.get().into())).await;
        }
    }

    async fn recheck_all(&self, directory: &Directory) -> Result<()> {
        let mut failures_in_a_row = 0;
        for Account {
            user,
            source,
            disabled,
            ..
        } in self.store.accounts().await?
        {
            if source != AccountSource::Directory || disabled {
                continue;
            }
            let checked = async {
                self.recheck(
                    directory,
                    &user.name,
                    self.entry_of(directory, &user).await?,
                )
                .await
            };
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
    async fn entry_of(&self, directory: &Directory, user: &User) -> Result<Option<Entry>> {
        let known = self.store.identity_of(user.id, PROVIDER).await?;
        let entry = directory
            .look_up(user.name.as_str(), known.as_deref())
            .await?;
        let present = entry.as_ref().and_then(|entry| entry.subject.as_ref());
        if let (Some(known), Some(present)) = (&known, present)
            && known != present
        {
            self.store
                .change_identity(user.id, PROVIDER, present)
                .await?;
        }
        Ok(entry)
    }

    async fn recheck(
        &self,
        directory: &Directory,
        name: &UserName,
        entry: Option<Entry>,
    ) -> Result<()> {
        let _naming = self.naming.lock().await;
        // It may have been changed while the directory was being asked.
        let account = self.store.account(name.as_str()).await?;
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
        match directory.role_of(&entry) {
            Some(role) if is_own => self.follow_entry(directory, &account, &entry, role).await,
            _ => self.shut_out(&account).await,
        }
    }
}
