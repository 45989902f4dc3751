//! The last counts of home folders, their known contents, and the folders that are to go.

use skep_homes::Amount;
use skep_model::{JobFile, Name, UserId};

use crate::{Result, Store, file_rows, job_file, parse};

/// The content of a home folder's file is only noted if it is at least this large.
pub const KNOWN_CONTENT_BYTES: u64 = 1 << 20;

impl Store {
    /// Keeps a home folder's count for the next start of the server.
    pub async fn note_home_use(&self, user: UserId, used: Amount) -> Result<()> {
        sqlx::query!(
            "UPDATE user_storage SET home_bytes = ?, home_files = ? WHERE user_id = ?",
            used.bytes as i64,
            used.files as i64,
            user.0
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Notes that a home folder has these files. Those that are small, or have no time, are
    /// ignored.
    pub async fn note_home_contents(&self, user: UserId, mut files: Vec<JobFile>) -> Result<()> {
        files.retain(|file| file.size >= KNOWN_CONTENT_BYTES && file.modified_at.is_some());
        if files.is_empty() {
            return Ok(());
        }
        sqlx::query!("INSERT OR REPLACE INTO home_contents (user_id, path, content, size, modified_at)
             SELECT ?, value ->> 'path', value ->> 'digest', value ->> 'size', value ->> 'modified_at'
             FROM json_each(?)", user.0, file_rows(&files)).execute(&self.writer).await?;
        Ok(())
    }

    /// Returns the files that have been noted. A job may have changed any of them since.
    pub async fn home_contents(&self, user: UserId) -> Result<Vec<JobFile>> {
        let rows = sqlx::query!(
            "SELECT path, content, size, modified_at FROM home_contents WHERE user_id = ?",
            user.0
        );
        let rows = rows.fetch_all(&self.readers).await?;
        rows.iter()
            .map(|row| job_file(&row.path, &row.content, row.size, 0, Some(row.modified_at)))
            .collect()
    }

    /// What has been noted at the same paths in the meantime stays.
    pub async fn forget_home_contents(&self, user: UserId, files: &[JobFile]) -> Result<()> {
        sqlx::query!(
            "DELETE FROM home_contents WHERE user_id = ? AND (path, content, modified_at) IN
             (SELECT value ->> 'path', value ->> 'digest', value ->> 'modified_at'
              FROM json_each(?))",
            user.0,
            file_rows(files)
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Lists the deleted users whose home folders have yet to be deleted.
    pub async fn deleted_homes(&self) -> Result<Vec<UserId>> {
        let users = sqlx::query_scalar!("SELECT user_id FROM deleted_homes")
            .fetch_all(&self.readers)
            .await?;
        Ok(users.into_iter().map(UserId).collect())
    }

    pub async fn forget_deleted_home(&self, user: UserId) -> Result<()> {
        sqlx::query!("DELETE FROM deleted_homes WHERE user_id = ?", user.0)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// Lists the deleted groups whose folders are still in their places. A new group may have the
    /// same name.
    pub async fn deleted_group_folders(&self) -> Result<Vec<Name>> {
        let names = sqlx::query_scalar!("SELECT name FROM deleted_group_folders")
            .fetch_all(&self.readers)
            .await?;
        names.iter().map(|name| parse(name)).collect()
    }

    pub async fn forget_deleted_group_folder(&self, group: &Name) -> Result<()> {
        sqlx::query!(
            "DELETE FROM deleted_group_folders WHERE name = ?",
            group.as_str()
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }
}
