//! Nodes, their credentials, and the tokens with which they join.

use skep_model::records::{NodeChange, NodeRecord};
use skep_model::{NodeName, Timestamp, UserId};

use sqlx::SqliteConnection;

use crate::{Result, Store, from_json, parse, secret_hash, to_json};

const EVENTS_KEPT: u32 = 200;

pub(crate) async fn save(
    db: &mut SqliteConnection,
    node: &NodeName,
    change: &NodeChange,
) -> Result<()> {
    let name = node.as_str();
    match change {
        NodeChange::Machine(machine) => {
            sqlx::query!("UPDATE nodes SET machine = ? WHERE name = ?", to_json(machine), name).execute(db).await?
        }
        NodeChange::DrainReason(reason) => {
            sqlx::query!("UPDATE nodes SET drain_reason = ? WHERE name = ?", reason.as_deref(), name)
                .execute(db)
                .await?
        }
        NodeChange::Event(at, message) => {
            sqlx::query!(
                "INSERT INTO node_events (node, at, message) SELECT name, ?, ? FROM nodes WHERE name = ?",
                at.millis(),
                message,
                name
            )
            .execute(db)
            .await?
        }
        NodeChange::Removed => sqlx::query!("DELETE FROM nodes WHERE name = ?", name).execute(db).await?,
    };
    Ok(())
}

pub struct JoinTokenRecord {
    pub id: i64,
    pub uses_left: i64,
    pub created_by: String,
    pub expires_at: i64,
}

pub enum JoinResult {
    Joined(NodeName),
    BadToken,
    NameTaken,
}

impl Store {
    pub async fn add_join_token(
        &self,
        token: &str,
        uses: u32,
        by: UserId,
        expires_at: Timestamp,
    ) -> Result<i64> {
        let insert = sqlx::query!(
            "INSERT INTO join_tokens (hash, uses_left, created_by, expires_at) VALUES (?, ?, ?, ?)",
            secret_hash(token),
            uses,
            by.0,
            expires_at.millis()
        );
        Ok(insert.execute(&self.writer).await?.last_insert_rowid())
    }

    /// Lists the join tokens that can still be used.
    pub async fn join_tokens(&self, now: Timestamp) -> Result<Vec<JoinTokenRecord>> {
        let all = sqlx::query_as!(JoinTokenRecord, "SELECT join_tokens.id, uses_left, name AS created_by, expires_at FROM join_tokens JOIN users ON users.id = created_by
             WHERE uses_left > 0 AND expires_at > ? ORDER BY join_tokens.id", now.millis());
        Ok(all.fetch_all(&self.readers).await?)
    }

    pub async fn delete_join_token(&self, id: i64) -> Result<bool> {
        Ok(sqlx::query!("DELETE FROM join_tokens WHERE id = ?", id)
            .execute(&self.writer)
            .await?
            .rows_affected()
            > 0)
    }

    /// Lists the newest events first.
    pub async fn node_events(&self, node: &NodeName) -> Result<Vec<(Timestamp, String)>> {
        let rows = sqlx::query!(
            "SELECT at, message FROM node_events WHERE node = ? ORDER BY id DESC LIMIT ?",
            node.as_str(),
            EVENTS_KEPT
        );
        Ok(rows
            .fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(|row| (Timestamp::from_millis(row.at), row.message))
            .collect())
    }

    /// Gives the node the first of `names` that is free or was revoked. The server's own worker has
    /// no `join_token`. A refusal does not use the token up.
    pub async fn join_node(
        &self,
        join_token: Option<&str>,
        names: impl Iterator<Item = NodeName>,
        credential: &str,
        now: Timestamp,
    ) -> Result<JoinResult> {
        let mut transaction = self.begin().await?;
        if let Some(token) = join_token {
            let spend = sqlx::query!(
                "UPDATE join_tokens SET uses_left = uses_left - 1 WHERE hash = ? AND uses_left > 0 AND expires_at > ?",
                secret_hash(token),
                now.millis()
            );
            if spend.execute(&mut *transaction).await?.rows_affected() == 0 {
                return Ok(JoinResult::BadToken);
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
                return Ok(JoinResult::Joined(parse(&stored_name)?));
            }
        }
        Ok(JoinResult::NameTaken)
    }

    pub async fn node_with_credential(&self, credential: &str) -> Result<Option<NodeName>> {
        let name = sqlx::query_scalar!(
            "SELECT name FROM nodes WHERE credential_hash = ?",
            secret_hash(credential)
        );
        name.fetch_optional(&self.readers)
            .await?
            .as_deref()
            .map(parse)
            .transpose()
    }

    pub async fn revoke_node(&self, name: &NodeName) -> Result<()> {
        sqlx::query!(
            "UPDATE nodes SET credential_hash = NULL WHERE name = ?",
            name.as_str()
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    pub async fn nodes(&self) -> Result<Vec<NodeRecord>> {
        let rows = sqlx::query!("SELECT name, credential_hash, machine, drain_reason FROM nodes")
            .fetch_all(&self.readers)
            .await?;
        rows.into_iter()
            .map(|row| {
                let machine = row.machine.as_deref().map(from_json).transpose()?;
                Ok(NodeRecord {
                    name: parse(&row.name)?,
                    revoked: row.credential_hash.is_none(),
                    machine,
                    drain_reason: row.drain_reason,
                })
            })
            .collect()
    }

    /// Deletes join tokens and logins that can no longer be used, and the oldest events and audit entries.
    pub async fn sweep_expired(&self, now: Timestamp) -> Result<()> {
        sqlx::query!(
            "DELETE FROM join_tokens WHERE uses_left = 0 OR expires_at <= ?",
            now.millis()
        )
        .execute(&self.writer)
        .await?;
        sqlx::query!("DELETE FROM sessions WHERE expires_at <= ?", now.millis())
            .execute(&self.writer)
            .await?;
        sqlx::query!("DELETE FROM node_events WHERE id IN (
                 SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY node ORDER BY id DESC) AS age FROM node_events) WHERE age > ?)", EVENTS_KEPT).execute(&self.writer).await?;
        sqlx::query!("DELETE FROM leftovers WHERE kept_until <= ?", now.millis())
            .execute(&self.writer)
            .await?;
        self.trim_audit().await
    }
}
