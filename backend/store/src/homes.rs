//! Home folders. As with a job's files, a row names each file and its content is a blob.

use skep_model::{FilePath, JobFile, Timestamp, UserId};
use sqlx::SqliteExecutor;

use crate::{Result, Store, file_rows, to_json};

#[derive(Debug, Clone)]
pub struct HomeFile {
    pub file: JobFile,
    pub modified_at: Timestamp,
}

#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub bytes: u64,
    pub files: u64,
}

/// Made whole or not at all.
pub struct HomeChange {
    pub remove: Vec<JobFile>,
    pub add: Vec<JobFile>,
    /// Whether a file may take the place of one with other content.
    pub replace: bool,
    pub quota: Usage,
}

#[derive(Debug)]
pub enum HomeRefusal {
    Exists(String),
    FileAndFolder(String),
    /// What the folder would have held.
    OverQuota(Usage),
}

async fn usage(db: impl SqliteExecutor<'_>, user: UserId) -> Result<Usage> {
    let row = sqlx::query!(
        r#"SELECT COALESCE(SUM(size), 0) AS "bytes!: i64", COUNT(*) AS files FROM home_files WHERE user_id = ?"#,
        user.0
    );
    let row = row.fetch_one(db).await?;
    Ok(Usage {
        bytes: row.bytes as u64,
        files: row.files as u64,
    })
}

impl Store {
    pub async fn home_usage(&self, user: UserId) -> Result<Usage> {
        usage(&self.readers, user).await
    }

    /// The file at `path` or those beneath it, in order, from the one after `after`.
    pub async fn home_files(
        &self,
        user: UserId,
        path: Option<&FilePath>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<HomeFile>> {
        // "0" is the character after "/".
        let rows = sqlx::query!(
            "SELECT path, digest, size, executable, modified_at FROM home_files
             WHERE user_id = ?1 AND path > ?2 AND path >= ?3 AND path < IIF(?3 = '', x'ff', ?3 || '0')
               AND (?3 IN ('', path) OR path > ?3 || '/')
             ORDER BY path LIMIT ?4",
            user.0,
            after,
            path.map_or("", FilePath::as_str),
            limit
        );
        let mut files = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            let file = crate::job_file(
                &row.path,
                &row.digest,
                row.size,
                row.executable,
                Some(row.modified_at),
            )?;
            files.push(HomeFile {
                file,
                modified_at: Timestamp::from_millis(row.modified_at),
            });
        }
        Ok(files)
    }

    /// A change that takes no more room is allowed even over the quota.
    pub async fn change_home(
        &self,
        user: UserId,
        change: &HomeChange,
        now: Timestamp,
    ) -> Result<Option<HomeRefusal>> {
        let removed = file_rows(&change.remove);
        let added = file_rows(&change.add);
        let folders: std::collections::BTreeSet<&str> = change
            .add
            .iter()
            .flat_map(|file| file.path.folders())
            .collect();
        let mut transaction = self.begin().await?;
        let db = &mut *transaction;
        let before = usage(&mut *db, user).await?;
        // By content too, so that what was uploaded since the caller looked is not lost.
        sqlx::query!(
            "DELETE FROM home_files WHERE user_id = ? AND (path, digest) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?))",
            user.0,
            removed
        )
        .execute(&mut *db)
        .await?;
        if !change.replace {
            let taken = sqlx::query_scalar!(
                r#"SELECT old.path AS "path!" FROM json_each(?) new CROSS JOIN home_files old
                   WHERE user_id = ? AND old.path = new.value ->> 0 AND digest != new.value ->> 1 LIMIT 1"#,
                added,
                user.0
            );
            if let Some(path) = taken.fetch_optional(&mut *db).await? {
                return Ok(Some(HomeRefusal::Exists(path)));
            }
        }
        sqlx::query!(
            "INSERT OR REPLACE INTO home_files (user_id, path, digest, size, executable, modified_at)
             SELECT ?, value ->> 0, value ->> 1, value ->> 2, value ->> 3, coalesce(value ->> 4, ?) FROM json_each(?)",
            user.0,
            now.millis(),
            added
        )
        .execute(&mut *db)
        .await?;
        let both = sqlx::query_scalar!(
            r#"SELECT path AS "path!" FROM home_files WHERE user_id = ?1 AND path IN (SELECT value FROM json_each(?2))
               UNION ALL
               SELECT new.value ->> 0 FROM json_each(?3) new CROSS JOIN home_files old
               WHERE user_id = ?1 AND old.path > (new.value ->> 0) || '/' AND old.path < (new.value ->> 0) || '0'
               LIMIT 1"#,
            user.0,
            to_json(&folders),
            added
        );
        if let Some(path) = both.fetch_optional(&mut *db).await? {
            return Ok(Some(HomeRefusal::FileAndFolder(path)));
        }
        let after = usage(&mut *db, user).await?;
        if after.bytes > change.quota.bytes.max(before.bytes)
            || after.files > change.quota.files.max(before.files)
        {
            return Ok(Some(HomeRefusal::OverQuota(after)));
        }
        transaction.commit().await?;
        Ok(None)
    }
}
