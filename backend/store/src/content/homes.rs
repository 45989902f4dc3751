//! Home folders. As with a job's files, a row names each file and its content is a blob.

use skep_model::{FilePath, JobFile, Timestamp, UserId};
use sqlx::SqliteConnection;

use crate::content::storage::storage_use;
use crate::{Result, Store, file_rows, to_json};

#[derive(Debug, Clone)]
pub struct HomeFile {
    pub file: JobFile,
    pub modified_at: Timestamp,
}

#[derive(Debug, Clone, Copy)]
pub struct HomeQuota {
    pub bytes: u64,
    pub files: u64,
}

/// A change to a home folder, which is made whole or not at all.
pub struct HomeChange {
    pub remove: Vec<JobFile>,
    pub add: Vec<JobFile>,
    /// Whether a file may take the place of one with other content.
    pub replace: bool,
    pub quota: HomeQuota,
}

#[derive(Debug)]
pub enum HomeRefusal {
    Exists(String),
    /// A folder would be merged into this one.
    FolderExists(String),
    FileAndFolder(String),
    OverQuota,
    TooManyFiles,
    PathTooLong,
}

/// A file, or a folder with all that is beneath it.
pub struct HomeEntry {
    pub name: String,
    pub is_folder: bool,
    pub size: u64,
    pub modified_at: Timestamp,
    /// The number of entries in this entry's folder, including itself.
    pub folder_entries: u64,
}

/// Other writes wait while this many rows are deleted.
pub(crate) const DELETED_AT_ONCE: u32 = 1000;
const MAX_PATH_BYTES: usize = 1024;
/// Files have this path for a moment while they are moved. No path of a user's has a control
/// character.
const PARKED: &str = "\u{1}";

/// Gives the file at `from`, or all beneath it, the path `to`. The two must not overlap.
async fn rename(db: &mut SqliteConnection, user: UserId, from: &str, to: &str) -> Result<()> {
    sqlx::query!("UPDATE OR REPLACE home_files SET path = ?3 || substr(path, length(?2) + 1)
         WHERE user_id = ?1 AND path >= ?2 AND path < ?2 || '0' AND (path = ?2 OR path > ?2 || '/')", user.0, from, to).execute(db).await?;
    Ok(())
}

/// What a file or a folder holds.
pub struct Extent {
    pub rows: i64,
    pub files: i64,
    pub bytes: i64,
    longest_path: i64,
}

async fn extent(db: impl sqlx::SqliteExecutor<'_>, user: UserId, path: &str) -> Result<Extent> {
    let extent = sqlx::query_as!(
        Extent,
        r#"SELECT count(*) AS "rows!: i64", coalesce(sum(size), 0) AS "bytes!: i64",
                  count(*) FILTER (WHERE substr(path, -length(?3)) != ?3) AS "files!: i64",
                  coalesce(max(octet_length(path)), 0) AS "longest_path!: i64"
           FROM home_files WHERE user_id = ?1 AND path >= ?2 AND path < ?2 || '0' AND (path = ?2 OR path > ?2 || '/')"#,
        user.0,
        path,
        skep_model::FOLDER_MARK
    );
    Ok(extent.fetch_one(db).await?)
}

impl Store {
    pub async fn home_extent(&self, user: UserId, path: &FilePath) -> Result<Extent> {
        extent(&self.readers, user, path.as_str()).await
    }

    /// Lists what lies directly in a folder, with the folders first. The top is the empty path.
    pub async fn home_entries(
        &self,
        user: UserId,
        folder: &str,
        skipped: u32,
        limit: u32,
    ) -> Result<Vec<HomeEntry>> {
        let prefix = if folder.is_empty() {
            String::new()
        } else {
            format!("{folder}/")
        };
        let rows = sqlx::query!(
            r#"SELECT iif(slash > 0, substr(rest, 1, slash - 1), rest) AS "name!: String", slash > 0 AS "is_folder!: bool",
                      sum(size) AS "size!: i64", max(modified_at) AS "modified_at!: i64",
                      count(*) OVER () AS "siblings!: i64"
               FROM (SELECT substr(path, length(?2) + 1) AS rest, instr(substr(path, length(?2) + 1), '/') AS slash,
                            size, modified_at
                     FROM home_files WHERE user_id = ?1 AND path > ?2 AND path < iif(?2 = '', x'ff', ?3 || '0'))
               WHERE rest != ?4 GROUP BY 1 ORDER BY 2 DESC, 1 COLLATE NOCASE, 1 LIMIT ?5 OFFSET ?6"#,
            user.0,
            prefix,
            folder,
            skep_model::FOLDER_MARK,
            limit,
            skipped
        );
        let rows = rows.fetch_all(&self.readers).await?.into_iter();
        Ok(rows
            .map(|row| HomeEntry {
                name: row.name,
                is_folder: row.is_folder,
                size: row.size as u64,
                modified_at: Timestamp::from_millis(row.modified_at),
                folder_entries: row.siblings as u64,
            })
            .collect())
    }

    /// Deletes a file, or a folder with all that is in it, a part at a time. Returns false if there was none.
    pub async fn delete_from_home(&self, user: UserId, path: &FilePath) -> Result<bool> {
        let mut has_deleted = false;
        loop {
            let part = sqlx::query!("DELETE FROM home_files WHERE user_id = ?1 AND path IN (
                     SELECT path FROM home_files
                     WHERE user_id = ?1 AND path >= ?2 AND path < ?2 || '0' AND (path = ?2 OR path > ?2 || '/') LIMIT ?3)", user.0, path.as_str(), DELETED_AT_ONCE);
            let deleted = part.execute(&self.writer).await?.rows_affected();
            has_deleted |= deleted > 0;
            if deleted < DELETED_AT_ONCE.into() {
                return Ok(has_deleted);
            }
        }
    }

    /// Moves a file or a folder, whole or not at all. `extent` is what [`Self::home_extent`] found at `from`.
    pub async fn move_in_home(
        &self,
        user: UserId,
        from: &FilePath,
        to: &FilePath,
        extent: &Extent,
        replace: bool,
    ) -> Result<Option<HomeRefusal>> {
        if extent.longest_path as usize + to.as_str().len() > MAX_PATH_BYTES + from.as_str().len() {
            return Ok(Some(HomeRefusal::PathTooLong));
        }
        let mut transaction = self.begin().await?;
        let db = &mut *transaction;

        // When a folder moves up into its parent, a new path may be one that has yet to move.
        let mut source = from.as_str();
        if from.is_within(to) {
            rename(db, user, source, PARKED).await?;
            source = PARKED;
        }
        let is_merge = self::extent(&mut *db, user, to.as_str()).await?.rows > 0;
        if is_merge && !replace {
            let is_file = sqlx::query_scalar!(
                "SELECT 1 FROM home_files WHERE user_id = ? AND path IN (?, ?)",
                user.0,
                source,
                to.as_str()
            );
            if is_file.fetch_optional(&mut *db).await?.is_none() {
                return Ok(Some(HomeRefusal::FolderExists(to.to_string())));
            }
            let taken = sqlx::query_scalar!(
                r#"SELECT old.path AS "path!" FROM home_files new CROSS JOIN home_files old
                   WHERE new.user_id = ?1 AND new.path >= ?2 AND new.path < ?2 || '0' AND (new.path = ?2 OR new.path > ?2 || '/')
                     AND old.user_id = ?1 AND old.path = ?3 || substr(new.path, length(?2) + 1) AND old.digest != new.digest
                   LIMIT 1"#,
                user.0,
                source,
                to.as_str()
            );
            if let Some(path) = taken.fetch_optional(&mut *db).await? {
                return Ok(Some(HomeRefusal::Exists(path)));
            }
        }
        rename(db, user, source, to.as_str()).await?;

        let both = sqlx::query_scalar!(
            r#"SELECT path AS "path!" FROM home_files WHERE user_id = ?1 AND path IN (SELECT value FROM json_each(?2))
               UNION ALL
               SELECT path FROM home_files file WHERE ?4 AND user_id = ?1 AND path >= ?3 AND path < ?3 || '0' AND EXISTS (
                   SELECT 1 FROM home_files WHERE user_id = ?1 AND path > file.path || '/' AND path < file.path || '0')
               LIMIT 1"#,
            user.0,
            to_json(&Vec::from_iter(to.folders())),
            to.as_str(),
            is_merge
        );
        if let Some(path) = both.fetch_optional(&mut *db).await? {
            return Ok(Some(HomeRefusal::FileAndFolder(path)));
        }
        transaction.commit().await?;
        Ok(None)
    }

    /// Lists the file at `path` or those beneath it, in order, from the one after `after`.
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
        let before = storage_use(&mut *db, user).await?;
        // Files are matched by their content too, so that what was uploaded since the caller looked
        // is not lost.
        sqlx::query!(
            "DELETE FROM home_files WHERE user_id = ? AND (path, digest) IN (SELECT value ->> 'path', value ->> 'digest' FROM json_each(?))",
            user.0,
            removed
        )
        .execute(&mut *db)
        .await?;
        if !change.replace {
            let taken = sqlx::query_scalar!(
                r#"SELECT old.path AS "path!" FROM json_each(?) new CROSS JOIN home_files old
                   WHERE user_id = ? AND old.path = new.value ->> 'path' AND digest != new.value ->> 'digest' LIMIT 1"#,
                added,
                user.0
            );
            if let Some(path) = taken.fetch_optional(&mut *db).await? {
                return Ok(Some(HomeRefusal::Exists(path)));
            }
        }
        sqlx::query!(
            "INSERT OR REPLACE INTO home_files (user_id, path, digest, size, executable, modified_at)
             SELECT ?, value ->> 'path', value ->> 'digest', value ->> 'size',
                 value ->> 'executable', coalesce(value ->> 'modified_at', ?) FROM json_each(?)",
            user.0,
            now.millis(),
            added
        )
        .execute(&mut *db)
        .await?;
        let both = sqlx::query_scalar!(
            r#"SELECT path AS "path!" FROM home_files WHERE user_id = ?1 AND path IN (SELECT value FROM json_each(?2))
               UNION ALL
               SELECT new.value ->> 'path' FROM json_each(?3) new CROSS JOIN home_files old
               WHERE user_id = ?1 AND old.path > (new.value ->> 'path') || '/' AND old.path < (new.value ->> 'path') || '0'
               LIMIT 1"#,
            user.0,
            to_json(&folders),
            added
        );
        if let Some(path) = both.fetch_optional(&mut *db).await? {
            return Ok(Some(HomeRefusal::FileAndFolder(path)));
        }
        let after = storage_use(&mut *db, user).await?;
        let has_grown = after.bytes() > before.bytes() || after.home_bytes > before.home_bytes;
        if after.home_files > change.quota.files.max(before.home_files) {
            return Ok(Some(HomeRefusal::TooManyFiles));
        } else if has_grown && after.bytes() > change.quota.bytes {
            return Ok(Some(HomeRefusal::OverQuota));
        }
        transaction.commit().await?;
        Ok(None)
    }
}
