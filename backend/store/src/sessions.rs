//! Browser logins, for `tower-sessions`. Ids are stored hashed, as tokens are.

use async_trait::async_trait;
use time::OffsetDateTime;
use tower_sessions::session::{Id, Record};
use tower_sessions::session_store::{Error, Result, SessionStore};

use crate::{Store, from_json, secret_hash, to_json};

/// The session value that holds the user's id. It has a column too, so that all of a user's logins
/// can be found.
pub const SESSION_USER_KEY: &str = "user_id";

#[derive(Clone)]
pub struct Sessions(pub Store);

impl std::fmt::Debug for Sessions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Sessions")
    }
}

fn backend(error: impl std::fmt::Display) -> Error {
    Error::Backend(error.to_string())
}

fn hash(id: &Id) -> String {
    secret_hash(&id.to_string())
}

#[async_trait]
impl SessionStore for Sessions {
    /// Ids have 128 random bits, so there is no collision to look for.
    async fn create(&self, record: &mut Record) -> Result<()> {
        self.save(record).await
    }

    async fn save(&self, record: &Record) -> Result<()> {
        let save = sqlx::query!(
            "INSERT OR REPLACE INTO sessions (hash, user_id, data, expires_at) VALUES (?, ?, ?, ?)",
            hash(&record.id),
            record.data.get(SESSION_USER_KEY).and_then(serde_json::Value::as_i64),
            to_json(&record.data),
            record.expiry_date.unix_timestamp() * 1000
        );
        save.execute(&self.0.writer).await.map(drop).map_err(backend)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let now = OffsetDateTime::now_utc().unix_timestamp() * 1000;
        let row =
            sqlx::query!("SELECT data, expires_at FROM sessions WHERE hash = ? AND expires_at > ?", hash(id), now);
        let Some(row) = row.fetch_optional(&self.0.readers).await.map_err(backend)? else { return Ok(None) };
        let expiry_date = OffsetDateTime::from_unix_timestamp(row.expires_at / 1000).map_err(backend)?;
        Ok(Some(Record { id: *id, data: from_json(&row.data).map_err(backend)?, expiry_date }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        sqlx::query!("DELETE FROM sessions WHERE hash = ?", hash(id))
            .execute(&self.0.writer)
            .await
            .map(drop)
            .map_err(backend)
    }
}
