//! Ties accounts to who their users are elsewhere, which outlasts a change of name.
//!
//! A provider is `ldap`, or the URL of an OpenID Connect issuer.

use skep_model::{Account, UserId};

use crate::{Result, Store};

impl Store {
    pub async fn account_with_identity(
        &self,
        provider: &str,
        subject: &str,
    ) -> Result<Option<Account>> {
        let name = sqlx::query_scalar!(
            "SELECT name FROM identities JOIN users ON users.id = user_id WHERE provider = ? AND subject = ?",
            provider,
            subject
        );
        match name.fetch_optional(&self.readers).await? {
            Some(name) => self.account(&name).await,
            None => Ok(None),
        }
    }

    pub async fn identity_of(&self, user: UserId, provider: &str) -> Result<Option<String>> {
        let subject = sqlx::query_scalar!(
            "SELECT subject FROM identities WHERE user_id = ? AND provider = ?",
            user.0,
            provider
        );
        Ok(subject.fetch_optional(&self.readers).await?)
    }

    /// Gives a user's identity another subject, unless that is another user's.
    pub async fn change_identity(&self, user: UserId, provider: &str, subject: &str) -> Result<()> {
        let update = sqlx::query!(
            "UPDATE OR IGNORE identities SET subject = ? WHERE user_id = ? AND provider = ?",
            subject,
            user.0,
            provider
        );
        update.execute(&self.writer).await?;
        Ok(())
    }

    /// Returns false if the user has an identity there already, or if this one is another user's.
    pub async fn add_identity(&self, user: UserId, provider: &str, subject: &str) -> Result<bool> {
        let insert = sqlx::query!(
            "INSERT OR IGNORE INTO identities VALUES (?, ?, ?)",
            provider,
            subject,
            user.0
        );
        Ok(insert.execute(&self.writer).await?.rows_affected() > 0)
    }
}
