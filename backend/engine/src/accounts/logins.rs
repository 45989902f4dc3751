//! Logging in with a password, browser logins, and the link that makes the first admin.

use std::net::IpAddr;
use std::sync::Arc;

use skep_model::records::NewAccount;
use skep_model::{Account, AccountSource, Action, Role, User, UserId, UserName};
use skep_protocol::rest::BrowserLogin;
use skep_store::{AccountChange, LoginRecord, Sessions};
use tokio::sync::watch;

use crate::accounts::directory::DirectorySync;
use crate::accounts::{Accounts, DISABLED, name_taken};
use crate::support::now;
use crate::support::secrets::{is_same_secret, new_secret};
use crate::{Error, Result};

pub struct Logins {
    accounts: Arc<Accounts>,
    directory: Option<Arc<DirectorySync>>,
    has_single_sign_on: bool,
    /// The secret in the link that makes the first admin, until that has been used.
    setup_token: tokio::sync::Mutex<Option<String>>,
}

impl Logins {
    pub(crate) async fn new(
        accounts: Arc<Accounts>,
        directory: Option<Arc<DirectorySync>>,
        has_single_sign_on: bool,
    ) -> skep_store::Result<Self> {
        let needs_admin = !accounts.store.an_admin_has_a_password().await?;
        let setup_token = needs_admin.then(|| new_secret("setup")).into();
        Ok(Self {
            accounts,
            directory,
            has_single_sign_on,
            setup_token,
        })
    }

    /// Returns the secret of the link that makes the first admin, for as long as no admin has a password.
    pub async fn setup_token(&self) -> Result<Option<String>> {
        if self.accounts.store.an_admin_has_a_password().await? {
            return Ok(None);
        }
        Ok(self.setup_token.lock().await.clone())
    }

    pub async fn check_setup_token(&self, token: &str) -> Result<()> {
        match self.setup_token().await? {
            Some(expected) if is_same_secret(&expected, token) => Ok(()),
            Some(_) => Err(Error::Forbidden(
                "This link is out of date. Use the one that the server printed when it last started.",
            )),
            None => Err(Error::Forbidden(
                "This link has been used: the cluster has an admin. Log in instead.",
            )),
        }
    }

    /// Makes the first admin, or gives a password to the one that [`crate::admin_token`] made.
    pub async fn make_first_admin(
        &self,
        token: &str,
        name: &str,
        password: String,
    ) -> Result<User> {
        self.check_setup_token(token).await?;
        let name: UserName = name.trim().parse()?;
        let password_hash = Some(self.accounts.passwords.hash(password).await?);
        let mut unused_token = self.setup_token.lock().await;
        if unused_token.is_none() {
            return Err(Error::Forbidden("This link has just been used."));
        }

        let store = &self.accounts.store;
        // An admin whom the provider's groups have made is somebody, whose account must stay theirs.
        let namesake = store.account(name.as_str()).await?;
        let admin = match namesake
            .filter(|account| account.user.is_admin() && account.identity.is_none())
        {
            Some(Account { user: admin, .. }) => {
                let change = AccountChange {
                    password_hash,
                    disabled: Some(false),
                    ..AccountChange::default()
                };
                store.change_account(admin.id, &change).await?;
                // A new password ends the account's earlier logins.
                User {
                    generation: admin.generation + 1,
                    ..admin
                }
            }
            None => {
                let account = NewAccount {
                    password_hash,
                    ..NewAccount::local(name.clone(), Role::Admin, now())
                };
                store
                    .add_account(&account)
                    .await?
                    .ok_or_else(|| name_taken(&name))?
                    .user
            }
        };
        *unused_token = None;
        self.accounts
            .audit
            .record(&admin, "user_made", "Became the first admin.")
            .await;
        Ok(admin)
    }

    pub async fn log_in(&self, name: &str, password: String, from: IpAddr) -> Result<User> {
        let Accounts { store, audit, .. } = &*self.accounts;
        let name = name.trim();
        let known = store.account(name).await?;

        let refusal = match self
            .authenticate(name, known.as_ref(), password, from)
            .await
        {
            Ok(Some(account)) if account.disabled => DISABLED,
            Ok(Some(Account { user, .. })) => {
                store.note_login(user.id, now()).await?;
                audit
                    .record(&user, "login", format!("Logged in from {from}."))
                    .await;
                return Ok(user);
            }
            Ok(None) if self.has_single_sign_on => Error::Unauthenticated(
                "The name or the password is wrong. With single sign-on you have no password here: \
                 use its button, or \"skep login --sso\".",
            ),
            Ok(None) => Error::Unauthenticated("The name or the password is wrong."),
            Err(refusal @ Error::Forbidden(_)) => refusal,
            Err(other) => return Err(other),
        };
        // A name that is nobody's is not recorded. It may be a password that was typed in the wrong field.
        let actor = known.as_ref().map(|account| &account.user.name);
        audit
            .record_as(actor, "login_failed", format!("From {from}. {refusal}"))
            .await;
        Err(refusal)
    }

    /// What is typed for an account of another source is never sent to the directory.
    async fn authenticate(
        &self,
        name: &str,
        known: Option<&Account>,
        password: String,
        from: IpAddr,
    ) -> Result<Option<Account>> {
        let may_be_in_directory =
            known.is_none_or(|account| account.source == AccountSource::Directory);
        match &self.directory {
            Some(directory) if may_be_in_directory => {
                let check = directory.log_in(name, &password);
                self.accounts
                    .passwords
                    .attempt(from, name, AccountSource::Directory, check)
                    .await
            }
            _ => {
                self.accounts
                    .check_password(from, name, known, password)
                    .await
            }
        }
    }

    /// Call this after the user's session has been deleted.
    pub async fn logged_out(&self, user: &User) {
        self.accounts.access_changes.notify();
        self.accounts
            .audit
            .record(user, "logout", "Logged out.")
            .await;
    }

    /// Returns the store in which browser logins are kept.
    pub fn sessions(&self) -> Sessions {
        Sessions(self.accounts.store.clone())
    }

    pub async fn user_with_id(&self, id: UserId) -> Result<Option<User>> {
        Ok(self.accounts.store.user(id).await?)
    }

    pub async fn user_of_session(&self, session: &str) -> Result<Option<User>> {
        Ok(self.accounts.store.user_of_session(session, now()).await?)
    }

    /// Wakes when some login or token may have stopped working, or some user's role has changed.
    pub fn watch_access(&self) -> watch::Receiver<()> {
        self.accounts.access_changes.subscribe()
    }

    /// Lists a user's browser logins. `current` is the id of the session that asks, if one does.
    pub async fn list(
        &self,
        actor: &User,
        name: &str,
        current: Option<&str>,
    ) -> Result<Vec<BrowserLogin>> {
        let owner = self.accounts.find(actor, Action::View, name).await?.user;
        let records = self.accounts.store.logins(owner.id, current, now()).await?;
        let view = |record: LoginRecord| BrowserLogin {
            id: record.id,
            created_at: record.created_at,
            address: record.address,
            browser: record.browser,
            current: record.is_current,
        };
        Ok(records.into_iter().map(view).collect())
    }

    pub async fn end(&self, actor: &User, name: &str, id: i64) -> Result<()> {
        let owner = self.accounts.find(actor, Action::Change, name).await?.user;
        if !self.accounts.store.delete_login(owner.id, id).await? {
            return Err(Error::NotFound(format!("login {id}")));
        }
        self.accounts.access_changes.notify();
        self.accounts
            .audit
            .record(
                actor,
                "login_revoked",
                format!("Revoked login {id} of {}.", owner.name),
            )
            .await;
        Ok(())
    }
}
