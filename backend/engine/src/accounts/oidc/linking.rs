//! Lets an admin move an account that exists to single sign-on.

use skep_model::{AccountSource, Action, OidcIdentity, User};
use skep_protocol::rest::{self, NewIdentity};
use skep_store::AccountChange;

use crate::accounts::oidc::claims::MAX_SUBJECT_CHARS;
use crate::accounts::users::Users;
use crate::support::text::{non_blank, one_line};
use crate::{Error, Result};

impl Users {
    /// Makes an account log in through the provider, and in no other way. Without a subject, it
    /// waits for the first login that has its confirmed address or its trusted name.
    pub async fn link(&self, actor: &User, name: &str, new: &NewIdentity) -> Result<rest::User> {
        let exclusive = self.accounts.exclusive.lock().await;
        let account = self.accounts.find(actor, Action::Administer, name).await?;
        let user = &account.user;
        let Some(settings) = &self.settings.oidc else {
            return Err(Error::WrongState(
                "This cluster has no single sign-on. Add [oidc] to its configuration first.".into(),
            ));
        };

        let issuer = settings.issuer.as_str();
        let subject = non_blank(&new.subject)
            .map(|subject| one_line("A subject", subject, 1..=MAX_SUBJECT_CHARS))
            .transpose()?;
        let message = match subject {
            Some(subject) => {
                self.require_unlinked(issuer, subject, user).await?;
                format!(
                    "Linked {} to the subject \"{subject}\" of {issuer}.",
                    user.name
                )
            }
            None if settings.trust_names || account.email_is_confirmed => format!(
                "Left {} waiting for a first login through {issuer}.",
                user.name
            ),
            None => {
                return Err(Error::invalid(format!(
                    "No login could find {}, who has no confirmed address. Give them one, or give \
                     the subject.",
                    user.name
                )));
            }
        };

        let identity = subject.map(|subject| OidcIdentity {
            issuer: issuer.to_owned(),
            subject: subject.to_owned(),
        });
        // The earlier subject may have been another person, whose tokens must not stay.
        let loses_subject = account.identity.is_some() && account.identity != identity;
        let change = AccountChange {
            source: Some(AccountSource::Oidc),
            // A link lets in a user who has left, which must not bring their old tokens back.
            shuts_out: loses_subject || account.has_left,
            identity,
            ..AccountChange::default()
        };
        self.accounts.change(user, change).await?;
        drop(exclusive);

        self.accounts
            .audit
            .record(actor, "user_linked", message)
            .await;
        self.get(actor, name).await
    }

    /// Refuses a subject that belongs to another account than this user's.
    async fn require_unlinked(&self, issuer: &str, subject: &str, user: &User) -> Result<()> {
        match self
            .accounts
            .store
            .account_with_identity(issuer, subject)
            .await?
        {
            Some(holder) if holder.user.id != user.id => Err(Error::WrongState(format!(
                "That subject belongs to {}. Delete or unlink that account first.",
                holder.user.name
            ))),
            _ => Ok(()),
        }
    }
}
