//! Nodes, their credentials, and the tokens with which they join.

use skep_model::{Machine, NodeName, Timestamp, UserId};

use crate::{Result, Store, from_json, parse, secret_hash};

pub struct NodeRecord {
    pub name: NodeName,
    pub revoked: bool,
    pub machine: Option<Machine>,
}

pub enum Enrolment {
    Joined(NodeName),
    BadToken,
    NameTaken,
}

impl Store {
    pub async fn add_join_token(&self, token: &str, uses: u32, by: UserId, expires_at: Timestamp) -> Result<()> {
        sqlx::query!(
            "INSERT INTO join_tokens (hash, uses_left, created_by, expires_at) VALUES (?, ?, ?, ?)",
            secret_hash(token),
            uses,
            by.0,
            expires_at.millis()
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Gives the node the first of `names` that is free or was revoked. The server's own worker has
    /// no `join_token`. A refusal does not use the token up.
    pub async fn enrol(
        &self,
        join_token: Option<&str>,
        names: impl Iterator<Item = NodeName>,
        credential: &str,
        now: Timestamp,
    ) -> Result<Enrolment> {
        let mut transaction = self.begin().await?;
        if let Some(token) = join_token {
            let spend = sqlx::query!(
                "UPDATE join_tokens SET uses_left = uses_left - 1 WHERE hash = ? AND uses_left > 0 AND expires_at > ?",
                secret_hash(token),
                now.millis()
            );
            if spend.execute(&mut *transaction).await?.rows_affected() == 0 {
                return Ok(Enrolment::BadToken);
            }
        }
        for name in names {
            let insert = sqlx::query_scalar!(
                "INSERT INTO nodes (name, credential_hash, joined_at) VALUES (?1, ?2, ?3)
                 ON CONFLICT (name) DO UPDATE SET credential_hash = ?2, joined_at = ?3, machine = NULL
                 WHERE credential_hash IS NULL RETURNING name",
                name.as_str(),
                secret_hash(credential),
                now.millis()
            );
            if let Some(stored_name) = insert.fetch_all(&mut *transaction).await?.pop() {
                transaction.commit().await?;
                return Ok(Enrolment::Joined(parse(&stored_name)?));
            }
        }
        Ok(Enrolment::NameTaken)
    }

    pub async fn node_with_credential(&self, credential: &str) -> Result<Option<NodeName>> {
        let name = sqlx::query_scalar!("SELECT name FROM nodes WHERE credential_hash = ?", secret_hash(credential));
        name.fetch_optional(&self.readers).await?.as_deref().map(parse).transpose()
    }

    pub async fn revoke_node(&self, name: &NodeName) -> Result<()> {
        sqlx::query!("UPDATE nodes SET credential_hash = NULL WHERE name = ?", name.as_str())
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    pub async fn nodes(&self) -> Result<Vec<NodeRecord>> {
        let rows = sqlx::query!("SELECT name, credential_hash, machine FROM nodes").fetch_all(&self.readers).await?;
        rows.into_iter()
            .map(|row| {
                let machine = row.machine.as_deref().map(from_json).transpose()?;
                Ok(NodeRecord { name: parse(&row.name)?, revoked: row.credential_hash.is_none(), machine })
            })
            .collect()
    }

    /// Deletes join tokens and logins that can no longer be used.
    pub async fn sweep_expired(&self, now: Timestamp) -> Result<()> {
        sqlx::query!("DELETE FROM join_tokens WHERE uses_left = 0 OR expires_at <= ?", now.millis())
            .execute(&self.writer)
            .await?;
        sqlx::query!("DELETE FROM sessions WHERE expires_at <= ?", now.millis()).execute(&self.writer).await?;
        Ok(())
    }
}
