//! Brings an account into line with what the directory or the single sign-on provider says.

use std::collections::BTreeMap;

use skep_model::{Account, Email, Name, Role};
use skep_queue::UserChanges;
use skep_store::AccountChange;

use crate::Result;
use crate::accounts::Accounts;

/// What is said about a user who may use the cluster.
pub(super) struct Standing<'a> {
    /// Who says so, for the audit log. It is `directory` or `provider`.
    pub authority: &'static str,
    /// An account that has an address keeps it.
    pub email: Option<Email>,
    /// This is `None` where roles are set in Skep.
    pub role: Option<Role>,
    /// The authority's groups that the user is in.
    pub groups: &'a [String],
    /// The authority's groups that count, each with its name in Skep.
    pub group_names: &'a BTreeMap<String, Name>,
}

impl Accounts {
    /// Changes the account, and returns the changes to its groups, which are for the queue to make.
    pub(super) async fn follow(
        &self,
        account: &Account,
        standing: Standing<'_>,
    ) -> Result<UserChanges> {
        let user = &account.user;
        let mut change = AccountChange {
            has_left: account.has_left.then_some(false),
            ..Default::default()
        };
        if account.email.is_none() {
            change.email = standing.email.map(Some);
        }
        if change.has_left.is_some() || change.email.is_some() {
            self.change(user, change).await?;
        }

        if let Some(role) = standing.role
            && role != user.role
        {
            let change = AccountChange {
                role: Some(role),
                ..Default::default()
            };
            // The last admin stays one.
            if self.store.change_account(user.id, &change).await?.is_none() {
                self.access_changes.notify();
                let message = format!("The {}'s groups gave the role {role}.", standing.authority);
                self.audit.record(user, "user_changed", message).await;
            }
        }

        let mut memberships = UserChanges::default();
        for (theirs, ours) in standing.group_names {
            let list = if standing.groups.contains(theirs) {
                &mut memberships.joins
            } else {
                &mut memberships.leaves
            };
            list.push((user.name.clone(), ours.clone()));
        }
        Ok(memberships)
    }

    /// Nothing is deleted, since a slip at the authority or in its settings may make everybody seem
    /// gone.
    pub(super) async fn mark_as_left(&self, account: &Account, authority: &str) -> Result<()> {
        if !account.has_left {
            let change = AccountChange {
                has_left: Some(true),
                ..Default::default()
            };
            self.change(&account.user, change).await?;
            let message = format!(
                "The {authority} no longer lets {} in, so their logins and tokens do not work.",
                account.user.name
            );
            self.audit.record_as(None, "user_left", message).await;
        }
        Ok(())
    }
}
