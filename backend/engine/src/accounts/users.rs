//! Makes, shows, changes and deletes users.
//!
//! A `base_url` is the address at which people reach the server, with no final slash.

use std::net::IpAddr;
use std::sync::Arc;

use skep_model::records::{NewAccount, Recipient};
use skep_model::words::join;
use skep_model::{Account, AccountSource, Action, Email, Setup, User};
use skep_protocol::rest;
use skep_protocol::rest::{NewPassword, NewUser, UserChange};
use skep_queue::UserChanges;
use skep_store::AccountChange;

use crate::access::{Resource, allowed, authorize, authorize_admin, may};
use crate::accounts::password_links::{PasswordLinks, new_link};
use crate::accounts::{Accounts, SHUT_OUT_MEANWHILE, name_taken, require_local};
use crate::mail::Outbox;
use crate::queue::commands::{Command, QueueHandle};
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::support::secrets::new_secret;
use crate::support::{now, to_the_end};
use crate::{Error, Result};

pub struct Users {
    pub(crate) settings: Arc<Settings>,
    pub(crate) accounts: Arc<Accounts>,
    pub(crate) links: Arc<PasswordLinks>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) queue: QueueHandle,
    pub(crate) feed: Arc<QueueFeed>,
}

fn user_view(actor: &User, account: Account, setup: &Setup) -> rest::User {
    let name = account.user.name;
    let groups = setup
        .groups
        .iter()
        .filter(|group| group.members.contains(&name));
    rest::User {
        actions: allowed(
            actor,
            [Action::Change, Action::Administer, Action::Delete],
            Resource::Account(name.as_str()),
        ),
        groups: groups.map(|group| group.name.clone()).collect(),
        name,
        role: account.user.role,
        source: account.source,
        identity: account.identity,
        email: account.email,
        email_confirmed: account.email_is_confirmed,
        has_left: account.has_left,
        disabled: account.disabled,
        has_password: account.has_password,
        home_quota_mb: account.home_quota_mb,
        shares: account.shares,
        last_login_at: account.last_login_at,
        link: None,
    }
}

/// Lists in words what a change does to an account, for the audit log.
fn describe_user_change(before: &Account, change: &UserChange) -> Vec<String> {
    let mut clauses = Vec::new();
    if let Some(role) = change.role
        && role != before.user.role
    {
        clauses.push(format!("role {role}"));
    }
    if let Some(email) = &change.email
        && (*email != before.email || !before.email_is_confirmed)
    {
        clauses.push(format!(
            "address {}",
            email.as_ref().map_or("none", Email::as_str)
        ));
    }
    if let Some(disabled) = change.disabled
        && disabled != before.disabled
    {
        clauses.push(if disabled { "disabled" } else { "enabled" }.into());
    }
    if let Some(quota_mb) = change.home_quota_mb
        && quota_mb != before.home_quota_mb
    {
        clauses.push(match quota_mb {
            Some(quota_mb) => format!("quota {quota_mb} MiB"),
            None => "the cluster's quota".into(),
        });
    }
    if let Some(shares) = change.shares
        && shares != before.shares
    {
        clauses.push(format!("shares {shares}"));
    }
    if ends_single_sign_on(before, change) {
        clauses.push("no longer linked to single sign-on".into());
    } else if change.unlink {
        clauses.push("no longer tied to an entry of the directory".into());
    }
    clauses
}

/// Such an account becomes a local one. The link may have been to the wrong person, so its logins
/// and tokens end.
fn ends_single_sign_on(before: &Account, change: &UserChange) -> bool {
    change.unlink && before.source == AccountSource::Oidc
}

/// Whoever has the earlier address must not get the account, so the store ends the link that went there.
fn ends_invitation(before: &Account, change: &UserChange) -> bool {
    let is_invited = before.source == AccountSource::Local && !before.has_password;
    is_invited
        && before.email.is_some()
        && change
            .email
            .as_ref()
            .is_some_and(|email| *email != before.email)
}

impl Users {
    pub async fn get(&self, actor: &User, name: &str) -> Result<rest::User> {
        let account = self.accounts.find(actor, Action::View, name).await?;
        Ok(user_view(actor, account, &self.feed.setup()))
    }

    pub async fn list(&self, actor: &User) -> Result<Vec<rest::User>> {
        authorize_admin(actor)?;
        let setup = self.feed.setup();
        let accounts = self.accounts.store.accounts().await?;
        Ok(accounts
            .into_iter()
            .map(|account| user_view(actor, account, &setup))
            .collect())
    }

    /// A user who is given no password gets a link with which to choose one.
    pub async fn add(&self, actor: &User, new: NewUser, base_url: &str) -> Result<rest::User> {
        authorize_admin(actor)?;
        let mut account = NewAccount::local(new.name.trim().parse()?, new.role, now());
        account.email = new.email;
        match new.password {
            Some(password) => {
                account.password_hash = Some(self.accounts.passwords.hash(password).await?);
            }
            None => account.link = Some(new_link()),
        }

        let exclusive = self.accounts.exclusive.lock().await;
        let made = self
            .accounts
            .store
            .add_account(&account)
            .await?
            .ok_or_else(|| name_taken(&account.name))?;
        drop(exclusive);
        self.accounts
            .audit
            .record(
                actor,
                "user_made",
                format!("Made the {} {}.", account.role, account.name),
            )
            .await;

        let mut user = user_view(actor, made, &self.feed.setup());
        if let Some(link) = &account.link {
            user.link = Some(
                self.links
                    .send(&user.name, user.email.as_ref(), link, base_url)
                    .await?,
            );
        }
        Ok(user)
    }

    pub async fn change(
        &self,
        actor: &User,
        name: &str,
        change: UserChange,
        base_url: &str,
    ) -> Result<rest::User> {
        let before = self.accounts.find(actor, Action::Change, name).await?;
        let user = &before.user;
        let only_the_address = UserChange {
            email: change.email.clone(),
            ..UserChange::default()
        };
        if change != only_the_address {
            authorize(actor, Action::Administer, Resource::Account(name))?;
        }
        if change.shares == Some(0) {
            return Err(Error::invalid("shares must be at least 1."));
        }

        let becomes_local = ends_single_sign_on(&before, &change);
        let account_change = AccountChange {
            role: change.role,
            email: change.email.clone(),
            email_is_own_claim: !may(actor, Action::Administer, Resource::Account(name)),
            disabled: change.disabled,
            home_quota_mb: change.home_quota_mb,
            shares: change.shares,
            unlinks: change.unlink,
            source: becomes_local.then_some(AccountSource::Local),
            shuts_out: becomes_local,
            ..AccountChange::default()
        };
        self.accounts.change(user, account_change).await?;
        if change.email.is_some() {
            self.ask_to_confirm_address(user, base_url).await?;
        }
        if let Some(shares) = change.shares {
            let changes = UserChanges {
                shares: vec![(user.name.clone(), shares)],
                ..UserChanges::default()
            };
            self.queue.ask(Command::ChangeUsers(changes)).await?;
        }

        let clauses = describe_user_change(&before, &change);
        if !clauses.is_empty() {
            self.accounts
                .audit
                .record(
                    actor,
                    "user_changed",
                    format!("Changed {}: {}.", user.name, join(clauses)),
                )
                .await;
        }

        let mut changed = self.get(actor, name).await?;
        if ends_invitation(&before, &change) && !changed.disabled {
            changed.link = Some(self.links.add(actor, name, base_url).await?);
        }
        Ok(changed)
    }

    /// Does nothing if the address is confirmed, or if the cluster sends no mail.
    async fn ask_to_confirm_address(&self, user: &User, base_url: &str) -> Result<()> {
        let store = &self.accounts.store;
        let Some(Account {
            email: Some(email),
            email_is_confirmed: false,
            ..
        }) = store.account(user.name.as_str()).await?
        else {
            return Ok(());
        };
        if !self.outbox.is_enabled {
            return Ok(());
        }

        let secret = new_secret("address");
        store.set_email_link(user.id, &email, &secret).await?;
        let body = format!(
            "The user {} on the cluster at {base_url} has given this address as their own.\n\
             If that is you, confirm it here. If not, do nothing.\n\n{base_url}/confirm/{secret}\n",
            user.name
        );
        // As with mail about a job, this counts against the user's limit.
        self.outbox
            .post(
                Recipient::Owner(user.id, Some(email)),
                "Confirm your address",
                body,
            )
            .await
    }

    /// The link works only for the user who asked for it. So whoever gets one by surprise cannot confirm
    /// somebody else's claim by clicking on it.
    pub async fn confirm_address(&self, actor: &User, secret: &str) -> Result<()> {
        if !self.accounts.store.confirm_email(actor.id, secret).await? {
            return Err(Error::Forbidden(
                "This link is for another user, or for an address that has been changed since.",
            ));
        }
        self.accounts
            .audit
            .record(
                actor,
                "address_confirmed",
                "Confirmed their address through a link.",
            )
            .await;
        Ok(())
    }

    pub async fn delete(&self, actor: &User, name: &str) -> Result<()> {
        let user = self.accounts.find(actor, Action::Delete, name).await?.user;

        // Without its last user, a queue would be open to all and a reservation would be maintenance.
        let setup = self.feed.setup();
        let queues = setup
            .queues
            .iter()
            .map(|queue| ("queue", &queue.name, &queue.users));
        let reservations = setup
            .reservations
            .iter()
            .map(|terms| ("reservation", &terms.name, &terms.users));
        for (kind, holder, users) in queues.chain(reservations) {
            if users.contains(&user.name) {
                return Err(Error::WrongState(format!(
                    "The {kind} \"{holder}\" names {}. Change that first.",
                    user.name
                )));
            }
        }

        // The user's open connections must be closed, even if whoever asked hangs up.
        let accounts = self.accounts.clone();
        let queue = self.queue.clone();
        let actor = actor.clone();
        to_the_end(async move {
            let _exclusive = accounts.exclusive.lock().await;
            let deleted = queue.ask(Command::DeleteUser(user.clone())).await;
            accounts.access_changes.notify();
            deleted?;
            accounts
                .audit
                .record(&actor, "user_deleted", format!("Deleted {}.", user.name))
                .await;
            Ok(())
        })
        .await
    }

    /// Ends the user's browser logins. Resetting somebody else's password ends their tokens too.
    pub async fn set_password(
        &self,
        actor: &User,
        name: &str,
        new: NewPassword,
        from: IpAddr,
    ) -> Result<()> {
        let account = self.accounts.find(actor, Action::Change, name).await?;
        require_local(&account)?;
        let is_own = account.user.id == actor.id;
        if is_own && account.has_password {
            let current = new.current_password.unwrap_or_default();
            if self
                .accounts
                .check_password(from, name, Some(&account), current)
                .await?
                .is_none()
            {
                return Err(Error::Forbidden("The present password is wrong."));
            }
        }
        let password_hash = Some(self.accounts.passwords.hash(new.password).await?);

        let _exclusive = self.accounts.exclusive.lock().await;
        if self.accounts.store.user(actor.id).await?.as_ref() != Some(actor) {
            return Err(SHUT_OUT_MEANWHILE);
        }
        let shuts_out = account.has_password && !is_own;
        self.accounts
            .change(
                &account.user,
                AccountChange {
                    password_hash,
                    shuts_out,
                    ..AccountChange::default()
                },
            )
            .await?;
        self.accounts
            .audit
            .record(
                actor,
                "password_set",
                format!("Set the password of {}.", account.user.name),
            )
            .await;
        Ok(())
    }
}
