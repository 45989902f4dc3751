//! The links with which users choose a password.
//!
//! A `base_url` is the address at which people reach the server, with no final slash.

use std::net::IpAddr;
use std::sync::Arc;

use skep_model::records::{LinkSecret, Recipient};
use skep_model::{Action, Email, User, UserName};
use skep_protocol::rest::PasswordLink;
use skep_store::AccountChange;

use crate::accounts::{Accounts, SHUT_OUT_MEANWHILE, require_enabled, require_local};
use crate::mail::Outbox;
use crate::support::now;
use crate::support::secrets::new_secret;
use crate::{Error, Result};

const LINK_LIFE_DAYS: u32 = 14;

pub(crate) fn new_link() -> LinkSecret {
    LinkSecret {
        secret: new_secret("link"),
        expires_at: now().plus_seconds(LINK_LIFE_DAYS * 24 * 3600),
    }
}

pub struct PasswordLinks {
    pub(crate) accounts: Arc<Accounts>,
    pub(crate) outbox: Arc<Outbox>,
}

impl PasswordLinks {
    /// Makes a link that replaces any earlier one. The present password works until the link is used.
    pub async fn add(&self, actor: &User, name: &str, base_url: &str) -> Result<PasswordLink> {
        let account = self.accounts.find(actor, Action::Administer, name).await?;
        require_local(&account)?;
        require_enabled(&account)?;

        let link = new_link();
        self.accounts.store.set_link(account.user.id, &link).await?;
        let message = format!("Made a link to set the password of {}.", account.user.name);
        self.accounts
            .audit
            .record(actor, "password_link_made", message)
            .await;
        self.send(&account.user.name, account.email.as_ref(), &link, base_url)
            .await
    }

    /// Mails a stored link, if the user has an address and the cluster sends mail.
    pub(crate) async fn send(
        &self,
        name: &UserName,
        email: Option<&Email>,
        link: &LinkSecret,
        base_url: &str,
    ) -> Result<PasswordLink> {
        let url = format!("{base_url}/welcome/{}", link.secret);
        let mut mailed = false;
        if self.outbox.is_enabled
            && let Some(email) = email
        {
            let body = format!(
                "You are {name} on the cluster at {base_url}.\n\
                 Choose your password here, within {LINK_LIFE_DAYS} days:\n\n{url}\n"
            );
            self.outbox
                .post(
                    Recipient::Address(email.clone()),
                    "Choose your password",
                    body,
                )
                .await?;
            mailed = true;
        }
        Ok(PasswordLink {
            url,
            expires_at: link.expires_at,
            mailed,
        })
    }

    pub async fn user_of(&self, secret: &str) -> Result<User> {
        let user = self.accounts.store.user_with_link(secret, now()).await?;
        user.ok_or(Error::Forbidden("This link has been used, replaced or has expired. Log in, or ask the cluster's admin for another."))
    }

    /// Sets the password of the link's user, and returns them as logged in.
    pub async fn redeem(&self, secret: &str, password: String, from: IpAddr) -> Result<User> {
        let Accounts {
            store,
            audit,
            passwords,
            exclusive,
            ..
        } = &*self.accounts;
        self.user_of(secret).await?;
        let password_hash = Some(passwords.hash(password).await?);

        // The link is looked up again under the lock, so that it cannot be used twice.
        let _exclusive = exclusive.lock().await;
        let user = self.user_of(secret).await?;
        let shuts_out = store.password_hash(user.id).await?.is_some();
        self.accounts
            .change(
                &user,
                AccountChange {
                    password_hash,
                    shuts_out,
                    ..AccountChange::default()
                },
            )
            .await?;

        let user = store.user(user.id).await?.ok_or(SHUT_OUT_MEANWHILE)?;
        store.note_login(user.id, now()).await?;
        audit
            .record(
                &user,
                "login",
                format!("Chose a password through a link, from {from}."),
            )
            .await;
        Ok(user)
    }
}
