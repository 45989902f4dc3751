//! Finds or makes the account of somebody who has logged in at the provider.
//!
//! An account belongs to an issuer and a subject. A name or an address finds only an account that
//! an admin has left waiting for its user, and only if the provider vouches for it.

use skep_model::records::NewAccount;
use skep_model::{Account, AccountSource, Role};

use crate::accounts::DISABLED;
use crate::accounts::following::Standing;
use crate::accounts::oidc::SingleSignOn;
use crate::accounts::oidc::claims::Person;
use crate::accounts::oidc::names::{candidates, trusted_name};
use crate::queue::commands::Command;
use crate::support::now;
use crate::{Error, Result};

/// Whether an account that no subject owns has this person's trusted name or verified address.
fn seems_to_be(account: &Account, person: &Person) -> bool {
    let has_name = trusted_name(person).is_some_and(|name| {
        name.as_str()
            .eq_ignore_ascii_case(account.user.name.as_str())
    });
    let addresses = account.email.as_ref().zip(person.email.as_ref());
    let has_address =
        addresses.is_some_and(|(own, given)| own.as_str().eq_ignore_ascii_case(given.as_str()));
    account.identity.is_none() && (has_name || (has_address && account.email_is_confirmed))
}

impl SingleSignOn {
    /// Returns the person's account, brought into line with their claims.
    pub(super) async fn admit(&self, person: &Person) -> Result<Account> {
        let settings = &self.provider.settings;
        let store = &self.accounts.store;
        let identity = &person.identity;

        let _exclusive = self.accounts.exclusive.lock().await;
        let known = store
            .account_with_identity(&identity.issuer, &identity.subject)
            .await?;
        let Some(role) = person.role(settings) else {
            if let Some(former) = &known {
                self.accounts.mark_as_left(former, "provider").await?;
            }
            tracing::info!(
                "The subject {:?} is in none of user_groups. The claim {} has {:?}.",
                identity.subject,
                settings.groups_claim,
                person.groups
            );
            return Err(Error::Forbidden(
                "You are in none of the groups that may use this cluster. Ask the cluster's admin.",
            ));
        };
        let account = match known {
            Some(account) if account.disabled => return Err(DISABLED),
            Some(account) => account,
            None => self.first_account(person, role).await?,
        };

        let standing = Standing {
            authority: "provider",
            email: person.email.clone(),
            role: (!settings.admin_groups.is_empty()).then_some(role),
            groups: &person.groups,
            group_names: &settings.groups,
        };
        let memberships = self.accounts.follow(&account, standing).await?;
        self.queue.ask(Command::ChangeUsers(memberships)).await?;
        store
            .account(account.user.name.as_str())
            .await?
            .ok_or(Error::Internal)
    }

    /// Ties a waiting account to the person, or else makes one.
    async fn first_account(&self, person: &Person, role: Role) -> Result<Account> {
        let mut likely = self.accounts.store.accounts().await?;
        likely.retain(|account| seems_to_be(account, person));
        // A user who was disabled must not come back through another door.
        if likely.iter().any(|account| account.disabled) {
            return Err(DISABLED);
        }

        likely.retain(|account| account.source == AccountSource::Oidc);
        if likely.len() > 1 {
            let names = skep_model::words::join(likely.iter().map(|account| &account.user.name));
            tracing::warn!(
                "The subject {:?} fits the accounts {names}. Link one of them to it.",
                person.identity.subject
            );
            return Err(Error::Forbidden(
                "Several accounts here have your name or address. Ask the cluster's admin to link yours.",
            ));
        }
        let Some(waiting) = likely.pop() else {
            return self.make_account(person, role).await;
        };

        let identity = &person.identity;
        self.accounts
            .store
            .add_identity(waiting.user.id, &identity.issuer, &identity.subject)
            .await?;
        let message = format!(
            "Linked {} to the subject \"{}\" of {}, at their first login.",
            waiting.user.name, identity.subject, identity.issuer
        );
        self.accounts
            .audit
            .record(&waiting.user, "user_linked", message)
            .await;
        Ok(waiting)
    }

    async fn make_account(&self, person: &Person, role: Role) -> Result<Account> {
        let store = &self.accounts.store;
        let identity = &person.identity;
        for candidate in candidates(person) {
            // A place in a course goes to whoever has its name.
            if !candidate.is_trusted && store.is_named_in_a_course(&candidate.name).await? {
                continue;
            }

            let new = NewAccount {
                source: AccountSource::Oidc,
                email: person.email.clone(),
                ..NewAccount::local(candidate.name, role, now())
            };
            if let Some(made) = store.add_account_with_identity(&new, identity).await? {
                let message = format!(
                    "Made for the subject \"{}\" of {}, as {role}.",
                    identity.subject, identity.issuer
                );
                self.accounts
                    .audit
                    .record(&made.user, "user_made", message)
                    .await;
                return Ok(made);
            }
        }
        Err(Error::internal("No name is free for a new account."))
    }
}
