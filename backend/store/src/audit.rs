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

    /// Newest first.
    pub async fn audit(
        &self,
        actor: Option<&str>,
        action: Option<&str>,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<AuditRecord>> {
        let mut query = sqlx::QueryBuilder::new("SELECT * FROM audit WHERE id < ");
        query.push_bind(before.unwrap_or(i64::MAX));
        for (column, value) in [(" AND actor = ", actor), (" AND action = ", action)] {
            value
                .into_iter()
                .for_each(|value| _ = query.push(column).push_bind(value.to_owned()));
        }
        Ok(query
            .push(" ORDER BY id DESC LIMIT ")
            .push_bind(limit)
            .build_query_as()
            .fetch_all(&self.readers)
            .await?)
    }

    /// Failed logins go first, since anybody can make as many as they like.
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

    /// Empty for none.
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
