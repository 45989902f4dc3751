//! What each user stores. Triggers keep the counts; see the table `user_storage` in the migrations.

use std::collections::BTreeMap;

use skep_model::{JobId, Timestamp, UserId};
use sqlx::{SqliteConnection, SqliteExecutor};

use crate::{Logs, Result, Store, to_json};

/// The triggers count this much for a file's row.
pub const FILE_ROW_BYTES: u64 = 256;
/// The triggers count at least this much for a file's content.
pub const LEAST_CONTENT_BYTES: u64 = 4096;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct StorageUse {
    pub home_bytes: u64,
    pub home_files: u64,
    pub job_file_bytes: u64,
    /// The bytes of logs, and of the database's own rows.
    pub record_bytes: u64,
    /// The user's own quota, if they have one.
    pub quota_mb: Option<u32>,
}

impl StorageUse {
    pub fn bytes(&self) -> u64 {
        self.home_bytes + self.job_file_bytes + self.record_bytes
    }
}

pub struct StoredJob {
    pub id: i64,
    pub name: String,
    pub finished_at: Option<i64>,
    /// This includes what the job shares with other jobs or with the home folder.
    pub bytes: i64,
}

pub(crate) async fn storage_use(db: impl SqliteExecutor<'_>, user: UserId) -> Result<StorageUse> {
    let row = sqlx::query!(
        "SELECT home_bytes, home_files, job_file_bytes, record_bytes, home_quota_mb
         FROM user_storage JOIN users ON users.id = user_id WHERE user_id = ?",
        user.0
    );
    let row = row.fetch_optional(db).await?;
    Ok(row.map_or_else(StorageUse::default, |row| StorageUse {
        home_bytes: row.home_bytes as u64,
        home_files: row.home_files as u64,
        job_file_bytes: row.job_file_bytes as u64,
        record_bytes: row.record_bytes as u64,
        quota_mb: row.home_quota_mb.map(|quota| quota as u32),
    }))
}

pub(crate) async fn measure_logs(
    db: &mut SqliteConnection,
    logs: &Logs,
    jobs: impl IntoIterator<Item = JobId>,
) -> Result<()> {
    let mut lengths: BTreeMap<i64, u64> = jobs
        .into_iter()
        .map(|job| (job.0, logs.length(job)))
        .collect();
    lengths.retain(|_, length| *length > 0);
    if !lengths.is_empty() {
        sqlx::query!(
            "UPDATE jobs SET log_bytes = value FROM json_each(?) WHERE jobs.id = CAST(key AS INTEGER)",
            to_json(&lengths)
        )
        .execute(db)
        .await?;
    }
    Ok(())
}

impl Store {
    pub async fn storage_use(&self, user: UserId) -> Result<StorageUse> {
        storage_use(&self.readers, user).await
    }

    /// Returns what each user stores.
    pub async fn everybodys_storage(&self) -> Result<Vec<(UserId, StorageUse)>> {
        let rows = sqlx::query!(
            "SELECT user_id, home_bytes, home_files, job_file_bytes, record_bytes, home_quota_mb
             FROM user_storage JOIN users ON users.id = user_id"
        );
        let mut users = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            let used = StorageUse {
                home_bytes: row.home_bytes as u64,
                home_files: row.home_files as u64,
                job_file_bytes: row.job_file_bytes as u64,
                record_bytes: row.record_bytes as u64,
                quota_mb: row.home_quota_mb.map(|quota_mb| quota_mb as u32),
            };
            users.push((UserId(row.user_id), used));
        }
        Ok(users)
    }

    /// Lists the owner's largest jobs. A job group is listed once, with the bytes of all of its
    /// members.
    pub async fn largest_jobs(&self, owner: UserId, limit: u32) -> Result<Vec<StoredJob>> {
        // A job group's own results are those of its members.
        let jobs = sqlx::query_as!(
            StoredJob,
            r#"SELECT id AS "id!", plan ->> 'name' AS "name!: String", finished_at, bytes AS "bytes!: i64"
               FROM jobs JOIN (
                   SELECT coalesce(array_id, id) AS whole, sum(record_bytes + (
                       SELECT coalesce(sum(size), 0) FROM job_files
                       WHERE job_id = jobs.id AND origin != 'removed' AND (tally IS NULL OR origin != 'output')
                   )) AS bytes
                   FROM jobs WHERE owner_id = ? AND storage_id != 0 GROUP BY whole ORDER BY bytes DESC LIMIT ?
               ) ON id = whole ORDER BY bytes DESC"#,
            owner.0,
            limit
        );
        Ok(jobs.fetch_all(&self.readers).await?)
    }

    /// The members of job groups are left out.
    pub async fn jobs_ended_before(&self, owner: UserId, cutoff: Timestamp) -> Result<Vec<JobId>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM jobs WHERE owner_id = ? AND storage_id != 0 AND array_id IS NULL AND finished_at <= ?"#,
            owner.0,
            cutoff.millis()
        );
        Ok(ids
            .fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(JobId)
            .collect())
    }

    /// Call this when a log has grown after its job's end.
    pub async fn measure_log(&self, job: JobId) -> Result<()> {
        measure_logs(&mut *self.writer.acquire().await?, &self.logs, [job]).await
    }

    /// Counts the logs that were written before there was a quota.
    pub async fn measure_old_logs(&self) -> Result<()> {
        loop {
            let mut transaction = self.begin().await?;
            let jobs = sqlx::query_scalar!(
                r#"DELETE FROM unmeasured_logs WHERE job_id IN (SELECT job_id FROM unmeasured_logs LIMIT 1000)
                   RETURNING job_id AS "job_id!""#
            );
            let jobs = jobs.fetch_all(&mut *transaction).await?;
            if jobs.is_empty() {
                return Ok(());
            }
            measure_logs(&mut transaction, &self.logs, jobs.into_iter().map(JobId)).await?;
            transaction.commit().await?;
        }
    }
}
