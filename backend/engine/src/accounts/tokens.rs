//! API tokens.

use std::sync::Arc;

use skep_model::{AccountSource, Action, User};
use skep_protocol::rest::{CreatedToken, NewToken, Token};
use skep_store::TokenRecord;

use crate::accounts::{Accounts, SHUT_OUT_MEANWHILE, require_enabled};
use crate::support::now;
use crate::support::secrets::new_secret;
use crate::support::text::one_line;
use crate::{Error, Result};

pub struct Tokens {
    pub(crate) accounts: Arc<Accounts>,
    /// The longest life of a token of somebody who logs in through single sign-on.
    pub(crate) single_sign_on_life_s: Option<u32>,
}

impl Tokens {
    pub async fn user_of(&self, token: &str) -> Result<User> {
        let user = self.accounts.store.user_with_token(token, now()).await?;
        user.ok_or(Error::Unauthenticated(
            "The API token is wrong, has expired or has been revoked.",
        ))
    }

    /// Shortens the life of a new token to that of the token with which it is asked for.
    pub async fn limit_to_life_of(&self, token: &str, new: &mut NewToken) -> Result<()> {
        if let Some(expiry) = self.accounts.store.token_expiry(token).await? {
            let left_s = expiry.since(now()).as_secs().try_into().unwrap_or(u32::MAX);
            new.expires_in_s = Some(new.expires_in_s.unwrap_or(left_s).min(left_s));
        }
        Ok(())
    }

    pub async fn add(&self, actor: &User, user: &str, new: &NewToken) -> Result<CreatedToken> {
        let owner = self.accounts.find(actor, Action::Change, user).await?;
        require_enabled(&owner)?;
        let name = one_line("A token needs a name", &new.name, 1..=100)?;
        if new.expires_in_s == Some(0) {
            return Err(Error::invalid(
                "A token must last for at least a second. Give no time for one that does not expire.",
            ));
        }

        let longest_s = if owner.source == AccountSource::Oidc {
            self.single_sign_on_life_s
        } else {
            None
        };
        let life_s = new.expires_in_s.into_iter().chain(longest_s).min();
        let expires_at = life_s.map(|life_s| now().plus_seconds(life_s));
        let token = new_secret("api");
        // The actor is as they were when they logged in. So a user who has been shut out since gets no token.
        let holder = if owner.user.id == actor.id {
            actor
        } else {
            &owner.user
        };
        let id = self
            .accounts
            .store
            .add_token(holder, name, &token, now(), expires_at)
            .await?
            .ok_or(SHUT_OUT_MEANWHILE)?;

        let message = format!("Made token {id} (\"{name}\") for {}.", owner.user.name);
        self.accounts
            .audit
            .record(actor, "token_made", message)
            .await;
        Ok(CreatedToken {
            id,
            name: name.to_owned(),
            token,
            expires_at,
        })
    }

    pub async fn list(&self, actor: &User, user: &str) -> Result<Vec<Token>> {
        let owner = self.accounts.find(actor, Action::View, user).await?.user;
        let view = |record: TokenRecord| Token {
            id: record.id,
            name: record.name,
            created_at: record.created_at,
            expires_at: record.expires_at,
        };
        Ok(self
            .accounts
            .store
            .tokens(owner.id)
            .await?
            .into_iter()
            .map(view)
            .collect())
    }

    pub async fn revoke(&self, actor: &User, user: &str, id: i64) -> Result<()> {
        let owner = self.accounts.find(actor, Action::Change, user).await?.user;
        if !self.accounts.store.delete_token(owner.id, id).await? {
            return Err(Error::NotFound(format!("token {id}")));
        }
        self.accounts.access_changes.notify();
        self.accounts
            .audit
            .record(
                actor,
                "token_revoked",
                format!("Revoked token {id} of {}.", owner.name),
            )
            .await;
        Ok(())
    }
}
