//! Getting in: the first admin's link, passwords, API tokens and browser logins.

use std::net::IpAddr;

use skep_model::records::{NewAccount};
use skep_model::{Account, AccountSource, Role, User, UserId, UserName};
use skep_protocol::rest::{BrowserLogin, CreatedToken, NewToken, Token};
use skep_store::{AccountChange};
use tokio::sync::watch;

use crate::passwords::verify;
use crate::users::name_taken;
use crate::{Engine, Error, Result, is_same_secret, new_secret, now, one_line};

pub(crate) const OVERTAKEN: Error =
    Error::Unauthenticated("The account was disabled or given a new password meanwhile.");

impl Engine {
    /// The secret of the link that makes the first admin, while no admin has a password.
    pub async fn setup_token(&self) -> Result<Option<String>> {
        Ok(if self.store.an_admin_has_a_password().await? {
            None
        } else {
            self.setup_token.lock().await.clone()
        })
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
    pub async fn set_up(&self, token: &str, name: &str, password: String) -> Result<User> {
        self.check_setup_token(token).await?;
        let name: UserName = name.trim().parse()?;
        let password_hash = Some(self.passwords.hash(password).await?);
        let mut unused = self.setup_token.lock().await;
        if unused.is_none() {
            return Err(Error::Forbidden("This link has just been used."));
        }
        let admin = match self
            .store
            .user_named(name.as_str())
            .await?
            .filter(User::is_admin)
        {
            Some(admin) => self
                .store
                .change_account(
                    admin.id,
                    &AccountChange {
                        password_hash,
                        disabled: Some(false),
                        ..Default::default()
                    },
                )
                .await
                .map(|_| User {
                    generation: admin.generation + 1,
                    ..admin
                })?,
            None => {
                let new = NewAccount {
                    password_hash,
                    ..NewAccount::local(name.clone(), Role::Admin, now())
                };
                self.store
                    .add_account(&new)
                    .await?
                    .ok_or_else(|| name_taken(&name))?
                    .user
            }
        };
        *unused = None;
        self.record(&admin, "user_made", "Became the first admin.")
            .await;
        Ok(admin)
    }

    /// A local account's password is never sent to the directory.
    pub async fn log_in(&self, name: &str, password: String, from: IpAddr) -> Result<User> {
        let (name, known) = (name.trim(), self.store.account(name.trim()).await?);
        let found = match self.settings.ldap.as_ref().filter(|_| {
            known
                .as_ref()
                .is_none_or(|account| account.source == AccountSource::Directory)
        }) {
            Some(directory) => {
                self.passwords
                    .attempt(
                        from,
                        name,
                        AccountSource::Directory,
                        self.log_in_through(directory, name, &password),
                    )
                    .await
            }
            None => {
                self.check_password(from, name, known.as_ref(), password)
                    .await
            }
        };
        let refusal = match found {
            Ok(Some(Account {
                user,
                disabled: false,
                ..
            })) => {
                self.store.note_login(user.id, now()).await?;
                self.record(&user, "login", format!("Logged in from {from}."))
                    .await;
                return Ok(user);
            }
            Ok(Some(_)) => Error::Forbidden("This account is disabled. Ask the cluster's admin."),
            Ok(None) => Error::Unauthenticated("The name or the password is wrong."),
            Err(refusal @ Error::Forbidden(_)) => refusal,
            Err(other) => return Err(other),
        };
        // A name that is nobody's may be a password that was typed in the wrong field.
        self.record_as(
            known.as_ref().map(|account| &account.user.name),
            "login_failed",
            format!("From {from}. {refusal}"),
        )
        .await;
        Err(refusal)
    }

    pub(crate) async fn check_password(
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
            verify(password, hash)
                .await
                .map(|matches| account.filter(|_| matches).cloned())
        };
        self.passwords
            .attempt(from, name, AccountSource::Local, check)
            .await
    }

    pub async fn user_with_token(&self, token: &str) -> Result<User> {
        self.store
            .user_with_token(token, now())
            .await?
            .ok_or(Error::Unauthenticated(
                "The API token is wrong, has expired or has been revoked.",
            ))
    }

    pub async fn user_with_id(&self, id: UserId) -> Result<Option<User>> {
        Ok(self.store.user(id).await?)
    }

    pub async fn user_of_session(&self, session: &str) -> Result<Option<User>> {
        Ok(self.store.user_of_session(session, now()).await?)
    }

    /// Wakes when some login or token may have stopped working, or some user's role has changed.
    pub fn watch_access(&self) -> watch::Receiver<()> {
        self.feeds.access.subscribe()
    }

    /// For after the session has been deleted.
    pub async fn logged_out(&self, user: &User) {
        self.feeds.access.send_replace(());
        self.record(user, "logout", "Logged out.").await;
    }

    /// Shortens the life of a new token to that of the token with which it is asked for.
    pub async fn limit_to_life_of(&self, token: &str, new: &mut NewToken) -> Result<()> {
        if let Some(expiry) = self.store.token_expiry(token).await? {
            let left_s = expiry.since(now()).as_secs().try_into().unwrap_or(u32::MAX);
            new.expires_in_s = Some(
                new.expires_in_s
                    .map_or(left_s, |asked_s| asked_s.min(left_s)),
            );
        }
        Ok(())
    }

    pub async fn add_token(
        &self,
        actor: &User,
        user: &str,
        new: &NewToken,
    ) -> Result<CreatedToken> {
        let owner = self.own_account(actor, user).await?;
        if owner.disabled {
            return Err(Error::WrongState(format!(
                "{} is disabled.",
                owner.user.name
            )));
        }
        let name = one_line("A token needs a name", &new.name, 1..=100)?;
        if new.expires_in_s == Some(0) {
            return Err(Error::invalid(
                "A token must last for at least a second. Give no time for one that does not expire.",
            ));
        }
        let expires_at = new.expires_in_s.map(|seconds| now().plus_seconds(seconds));
        let token = new_secret("api");
        let holder = if owner.user.id == actor.id {
            actor
        } else {
            &owner.user
        };
        let id = self
            .store
            .add_token(holder, name, &token, now(), expires_at)
            .await?
            .ok_or(OVERTAKEN)?;
        self.record(
            actor,
            "token_made",
            format!("Made token {id} (\"{name}\") for {}.", owner.user.name),
        )
        .await;
        Ok(CreatedToken {
            id,
            name: name.to_owned(),
            token,
            expires_at,
        })
    }

    pub async fn tokens(&self, actor: &User, user: &str) -> Result<Vec<Token>> {
        let tokens = self
            .store
            .tokens(self.own_account(actor, user).await?.user.id)
            .await?;
        Ok(tokens
            .into_iter()
            .map(|token| Token {
                id: token.id,
                name: token.name,
                created_at: token.created_at,
                expires_at: token.expires_at,
            })
            .collect())
    }

    pub async fn revoke_token(&self, actor: &User, user: &str, id: i64) -> Result<()> {
        let owner = self.own_account(actor, user).await?.user;
        self.withdraw(
            actor,
            &owner,
            "token",
            id,
            self.store.delete_token(owner.id, id).await?,
        )
        .await
    }

    /// `current` is the id of the session that asks, if one does.
    pub async fn logins(
        &self,
        actor: &User,
        user: &str,
        current: Option<&str>,
    ) -> Result<Vec<BrowserLogin>> {
        let logins = self
            .store
            .logins(self.own_account(actor, user).await?.user.id, current, now())
            .await?;
        let view = |skep_store::LoginRecord {
                        id,
                        about: (created_at, address, browser),
                        is_current,
                    }| BrowserLogin {
            id,
            created_at,
            address,
            browser,
            current: is_current,
        };
        Ok(logins.into_iter().map(view).collect())
    }

    pub async fn end_login(&self, actor: &User, user: &str, id: i64) -> Result<()> {
        let owner = self.own_account(actor, user).await?.user;
        self.withdraw(
            actor,
            &owner,
            "login",
            id,
            self.store.delete_login(owner.id, id).await?,
        )
        .await
    }

    async fn withdraw(
        &self,
        actor: &User,
        owner: &User,
        kind: &str,
        id: i64,
        was_there: bool,
    ) -> Result<()> {
        if !was_there {
            return Err(Error::NotFound(format!("{kind} {id}")));
        }
        self.feeds.access.send_replace(());
        self.record(
            actor,
            &format!("{kind}_revoked"),
            format!("Revoked {kind} {id} of {}.", owner.name),
        )
        .await;
        Ok(())
    }
}
