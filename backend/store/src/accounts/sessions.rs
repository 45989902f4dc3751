//! Stores browser logins for `tower-sessions`. Their ids are stored hashed, as tokens are.

use async_trait::async_trait;
use skep_model::{Timestamp, User, UserId};
use tower_sessions::cookie::time::OffsetDateTime;
use tower_sessions::session::{Id, Record};
use tower_sessions::session_store::{Error, Result, SessionStore};

use crate::{Store, from_json, secret_hash, to_json};

/// The session value that holds the user's id. It has a column too, so that all of a user's logins
/// can be found.
pub const SESSION_USER_KEY: &str = "user_id";

/// The session value that holds the user's generation. A session with an earlier one is not stored.
pub const SESSION_GENERATION_KEY: &str = "generation";

/// The session value that holds when it began, from which address, and in which browser.
pub const SESSION_ABOUT_KEY: &str = "about";

pub struct LoginRecord {
    pub id: i64,
    pub created_at: Timestamp,
    pub address: String,
    pub browser: String,
    pub is_current: bool,
}

impl Store {
    /// Lists a user's logins. `current` is the id of the session that asks, if one does.
    pub async fn logins(
        &self,
        user: UserId,
        current: Option<&str>,
        now: Timestamp,
    ) -> crate::Result<Vec<LoginRecord>> {
        let rows = sqlx::query!(
            r#"SELECT id AS "id!", hash, data -> 'about' AS "about!: String" FROM sessions WHERE user_id = ? AND expires_at > ? ORDER BY id"#,
            user.0,
            now.millis()
        );
        let rows = rows.fetch_all(&self.readers).await?;
        let current = current.map(secret_hash);
        rows.into_iter()
            .map(|row| {
                let (created_at, address, browser) = from_json(&row.about)?;
                Ok(LoginRecord {
                    id: row.id,
                    created_at,
                    address,
                    browser,
                    is_current: Some(row.hash) == current,
                })
            })
            .collect()
    }

    pub async fn user_of_session(&self, id: &str, now: Timestamp) -> crate::Result<Option<User>> {
        let found = sqlx::query_scalar!(
            "SELECT user_id FROM sessions WHERE hash = ? AND expires_at > ?",
            secret_hash(id),
            now.millis()
        );
        let Some(user) = found.fetch_optional(&self.readers).await?.flatten() else {
            return Ok(None);
        };
        self.user(UserId(user)).await
    }

    pub async fn delete_login(&self, user: UserId, id: i64) -> crate::Result<bool> {
        Ok(sqlx::query!(
            "DELETE FROM sessions WHERE user_id = ? AND id = ?",
            user.0,
            id
        )
        .execute(&self.writer)
        .await?
        .rows_affected()
            > 0)
    }
}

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
            "INSERT INTO sessions (hash, user_id, data, expires_at)
             SELECT ?1, ?2, ?3, ?4 WHERE ?2 IS NULL OR (SELECT generation FROM users WHERE id = ?2) = ?5
             ON CONFLICT (hash) DO UPDATE SET user_id = ?2, data = ?3, expires_at = ?4",
            hash(&record.id),
            record.data.get(SESSION_USER_KEY).and_then(serde_json::Value::as_i64),
            to_json(&record.data),
            record.expiry_date.unix_timestamp() * 1000,
            record.data.get(SESSION_GENERATION_KEY).and_then(serde_json::Value::as_i64)
        );
        save.execute(&self.0.writer)
            .await
            .map(drop)
            .map_err(backend)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let now = OffsetDateTime::now_utc().unix_timestamp() * 1000;
        let row = sqlx::query!(
            "SELECT data, expires_at FROM sessions WHERE hash = ? AND expires_at > ?",
            hash(id),
            now
        );
        let Some(row) = row.fetch_optional(&self.0.readers).await.map_err(backend)? else {
            return Ok(None);
        };
        let expiry_date =
            OffsetDateTime::from_unix_timestamp(row.expires_at / 1000).map_err(backend)?;
        Ok(Some(Record {
            id: *id,
            data: from_json(&row.data).map_err(backend)?,
            expiry_date,
        }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        sqlx::query!("DELETE FROM sessions WHERE hash = ?", hash(id))
            .execute(&self.0.writer)
            .await
            .map(drop)
            .map_err(backend)
    }
}
