//! Finds users, and keeps their API tokens.

use skep_model::{Timestamp, User, UserId};

use crate::{Result, Store, parse, secret_hash};

struct UserRow {
    id: i64,
    name: String,
    role: String,
    generation: i64,
}

impl UserRow {
    fn into_user(self) -> Result<User> {
        Ok(User {
            id: UserId(self.id),
            name: parse(&self.name)?,
            role: parse(&self.role)?,
            generation: self.generation,
            confined_to: None,
        })
    }
}

pub struct TokenRecord {
    pub id: i64,
    pub name: String,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

impl Store {
    pub async fn password_hash(&self, user: UserId) -> Result<Option<String>> {
        Ok(
            sqlx::query_scalar!("SELECT password_hash FROM users WHERE id = ?", user.0)
                .fetch_one(&self.readers)
                .await?,
        )
    }

    pub async fn an_admin_has_a_password(&self) -> Result<bool> {
        let admin = sqlx::query_scalar!(
            "SELECT id FROM users WHERE role = 'admin' AND password_hash IS NOT NULL LIMIT 1"
        );
        Ok(admin.fetch_optional(&self.readers).await?.is_some())
    }

    /// Returns `None` for a user who is disabled or has left, as a token of theirs would.
    pub async fn user(&self, id: UserId) -> Result<Option<User>> {
        let row = sqlx::query_as!(
            UserRow,
            "SELECT id, name, role, generation FROM users WHERE id = ? AND NOT disabled AND NOT has_left",
            id.0
        );
        row.fetch_optional(&self.readers)
            .await?
            .map(UserRow::into_user)
            .transpose()
    }

    pub async fn user_named(&self, name: &str) -> Result<Option<User>> {
        let row = sqlx::query_as!(
            UserRow,
            "SELECT id, name, role, generation FROM users WHERE name = ?",
            name
        );
        row.fetch_optional(&self.readers)
            .await?
            .map(UserRow::into_user)
            .transpose()
    }

    /// Returns `None` for a token that does not expire, or that is not known.
    pub async fn token_expiry(&self, token: &str) -> Result<Option<Timestamp>> {
        let expiry = sqlx::query_scalar!(
            "SELECT expires_at FROM api_tokens WHERE hash = ?",
            secret_hash(token)
        );
        Ok(expiry
            .fetch_optional(&self.readers)
            .await?
            .flatten()
            .map(Timestamp::from_millis))
    }

    pub async fn user_with_token(&self, token: &str, now: Timestamp) -> Result<Option<User>> {
        let row = sqlx::query_as!(
            UserRow,
            "SELECT users.id, users.name, role, generation FROM api_tokens JOIN users ON users.id = user_id WHERE hash = ? AND NOT disabled AND NOT has_left AND (expires_at IS NULL OR expires_at > ?)",
            secret_hash(token),
            now.millis()
        );
        row.fetch_optional(&self.readers)
            .await?
            .map(UserRow::into_user)
            .transpose()
    }

    /// Returns the token's id, or `None` if the user's logins have been ended meanwhile.
    pub async fn add_token(
        &self,
        user: &User,
        name: &str,
        token: &str,
        now: Timestamp,
        expires_at: Option<Timestamp>,
    ) -> Result<Option<i64>> {
        let insert = sqlx::query!(
            "INSERT INTO api_tokens (user_id, name, hash, created_at, expires_at)
             SELECT id, ?, ?, ?, ? FROM users WHERE id = ? AND generation = ?",
            name,
            secret_hash(token),
            now.millis(),
            expires_at.map(Timestamp::millis),
            user.id.0,
            user.generation
        );
        let done = insert.execute(&self.writer).await?;
        Ok((done.rows_affected() > 0).then(|| done.last_insert_rowid()))
    }

    pub async fn tokens(&self, user: UserId) -> Result<Vec<TokenRecord>> {
        let rows = sqlx::query!(
            "SELECT id, name, created_at, expires_at FROM api_tokens WHERE user_id = ? ORDER BY id",
            user.0
        );
        let rows = rows.fetch_all(&self.readers).await?.into_iter();
        Ok(rows
            .map(|row| TokenRecord {
                id: row.id,
                name: row.name,
                created_at: Timestamp::from_millis(row.created_at),
                expires_at: row.expires_at.map(Timestamp::from_millis),
            })
            .collect())
    }

    pub async fn delete_token(&self, user: UserId, id: i64) -> Result<bool> {
        let delete = sqlx::query!(
            "DELETE FROM api_tokens WHERE user_id = ? AND id = ?",
            user.0,
            id
        );
        Ok(delete.execute(&self.writer).await?.rows_affected() > 0)
    }
}
