//! Publishes, copies and deletes environments.

use skep_model::{Audience, Timestamp, UserId};

use super::UNUSED_LIFE_S;

use crate::{Result, Store};

impl Store {
    /// Returns false if the environment has lost its name, or if another of that name is published
    /// to everybody.
    pub async fn publish_environment(&self, id: i64, audience: Option<Audience>) -> Result<bool> {
        let update = sqlx::query!(
            "UPDATE OR IGNORE environments SET audience = ? WHERE id = ? AND name IS NOT NULL",
            audience.map(|audience| audience.to_string()),
            id
        );
        Ok(update.execute(&self.writer).await?.rows_affected() > 0)
    }

    /// Gives another user an environment of their own with the same files, and returns its id. It
    /// returns `None` if the original has gone.
    pub async fn copy_environment(
        &self,
        id: i64,
        owner: UserId,
        now: Timestamp,
    ) -> Result<Option<i64>> {
        let mut transaction = self.begin().await?;
        let copy = sqlx::query_scalar!(
            r#"INSERT INTO environments (owner_id, recipe, recipe_key, manifest, created_at, kept_until)
               SELECT ?, recipe, recipe_key, manifest, created_at, ? FROM environments
               WHERE id = ? AND recipe_key IS NOT NULL RETURNING id AS "id!""#,
            owner.0,
            now.plus_seconds(UNUSED_LIFE_S).millis(),
            id
        );
        let Some(copy) = copy.fetch_optional(&mut *transaction).await? else {
            return Ok(None);
        };
        sqlx::query!(
            "INSERT INTO environment_files SELECT ?, path, digest, size FROM environment_files WHERE environment_id = ?",
            copy,
            id
        ).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Some(copy))
    }

    /// Takes an environment's name away, and keeps it from being listed or found again.
    pub async fn retire_environment(&self, id: i64) -> Result<()> {
        sqlx::query!(
            "UPDATE environments SET name = NULL, audience = NULL, recipe_key = NULL, kept_until = 0 WHERE id = ?",
            id
        ).execute(&self.writer).await?;
        Ok(())
    }

    /// Lets the owner's unused environments go without the usual wait.
    pub async fn stop_keeping_environments(&self, owner: UserId) -> Result<()> {
        sqlx::query!(
            "UPDATE environments SET kept_until = 0 WHERE owner_id = ? AND id IN (SELECT id FROM unused_environments)",
            owner.0
        ).execute(&self.writer).await?;
        Ok(())
    }

    /// Returns whether [`Self::drop_unused_environments`] has anything to do.
    pub async fn has_unused_environments(&self, now: Timestamp) -> Result<bool> {
        let found = sqlx::query_scalar!(
            r#"SELECT EXISTS (
                   SELECT 1 FROM unused_environments WHERE kept_until <= ?
                       AND (NOT is_on_record OR EXISTS (SELECT 1 FROM environment_files WHERE environment_id = id))
               ) AS "found!: bool""#,
            now.millis()
        );
        Ok(found.fetch_one(&self.readers).await?)
    }

    /// Only the queue's task may call this, and only when all of its jobs are committed. Otherwise a
    /// job that has just been accepted could lose its environment.
    pub async fn drop_unused_environments(&self, now: Timestamp) -> Result<()> {
        let mut transaction = self.begin().await?;
        let unused = sqlx::query!(
            r#"SELECT id AS "id!", is_on_record AS "is_on_record!: bool" FROM unused_environments WHERE kept_until <= ?
                   AND (NOT is_on_record OR EXISTS (SELECT 1 FROM environment_files WHERE environment_id = id))"#,
            now.millis()
        );
        for row in unused.fetch_all(&mut *transaction).await? {
            let db = &mut *transaction;
            if row.is_on_record {
                sqlx::query!(
                    "DELETE FROM environment_files WHERE environment_id = ?",
                    row.id
                )
                .execute(&mut *db)
                .await?;
                sqlx::query!(
                    "UPDATE environments SET recipe_key = NULL WHERE id = ?",
                    row.id
                )
                .execute(db)
                .await?;
            } else {
                sqlx::query!("DELETE FROM environments WHERE id = ?", row.id)
                    .execute(db)
                    .await?;
            }
        }
        Ok(transaction.commit().await?)
    }
}
