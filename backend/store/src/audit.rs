//! The audit log, and the admins' notice.

use skep_model::Timestamp;

use crate::{Result, Store};

const MAX_ENTRIES: i64 = 1_000_000;

#[derive(sqlx::FromRow)]
pub struct AuditRecord {
    pub id: i64,
    pub at: i64,
    pub actor: Option<String>,
    pub action: String,
    pub message: String,
}

pub struct AuditQuery<'a> {
    pub actor: Option<&'a str>,
    pub action: Option<&'a str>,
    /// This matches a part of the message, or the whole name of the actor.
    pub subject: Option<&'a str>,
    pub before: Option<i64>,
}

impl AuditQuery<'_> {
    fn select(&self, columns: &str) -> sqlx::QueryBuilder<sqlx::Sqlite> {
        let mut query = sqlx::QueryBuilder::new(format!("SELECT {columns} FROM audit WHERE id < "));
        query.push_bind(self.before.unwrap_or(i64::MAX));
        if let Some(actor) = self.actor {
            query.push(" AND actor = ").push_bind(actor);
        }
        if let Some(action) = self.action {
            query.push(" AND action = ").push_bind(action);
        }
        if let Some(subject) = self.subject {
            query
                .push(" AND (message GLOB ")
                .push_bind(crate::search::containing(subject));
            query.push(" OR actor = ").push_bind(subject).push(")");
        }
        query
    }
}

impl Store {
    pub async fn add_to_audit(
        &self,
        at: Timestamp,
        actor: Option<&str>,
        action: &str,
        message: &str,
    ) -> Result<()> {
        sqlx::query!(
            "INSERT INTO audit (at, actor, action, message) VALUES (?, ?, ?, ?)",
            at.millis(),
            actor,
            action,
            message
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Lists the newest entries first.
    pub async fn audit(
        &self,
        filter: &AuditQuery<'_>,
        skipped: u32,
        limit: u32,
    ) -> Result<Vec<AuditRecord>> {
        let mut query = filter.select("*");
        query
            .push(" ORDER BY id DESC LIMIT ")
            .push_bind(limit)
            .push(" OFFSET ")
            .push_bind(skipped);
        Ok(query.build_query_as().fetch_all(&self.readers).await?)
    }

    pub async fn count_audit(&self, filter: &AuditQuery<'_>) -> Result<u64> {
        let count: i64 = filter
            .select("count(*)")
            .build_query_scalar()
            .fetch_one(&self.readers)
            .await?;
        Ok(count as u64)
    }

    /// Deletes the oldest entries. Failed logins go first, since anybody can make as many as they
    /// like.
    pub(crate) async fn trim_audit(&self) -> Result<()> {
        sqlx::query!(
            "DELETE FROM audit WHERE action = 'login_failed' AND id <= (SELECT max(id) FROM audit) - ?",
            MAX_ENTRIES / 10
        )
        .execute(&self.writer)
        .await?;
        sqlx::query!(
            "DELETE FROM audit WHERE id <= (SELECT id FROM audit ORDER BY id DESC LIMIT 1 OFFSET ?)",
            MAX_ENTRIES
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Returns empty text if there is no notice.
    pub async fn notice(&self) -> Result<String> {
        Ok(sqlx::query_scalar!("SELECT text FROM notice")
            .fetch_optional(&self.readers)
            .await?
            .unwrap_or_default())
    }

    pub async fn set_notice(&self, text: &str) -> Result<()> {
        sqlx::query!("INSERT OR REPLACE INTO notice VALUES (1, ?)", text)
            .execute(&self.writer)
            .await?;
        Ok(())
    }
}
