//! Folders that nodes may still have of attempts that are over.

use skep_model::records::LeftoverFolder;
use skep_model::{JobId, Phase, TaskId, Timestamp};
use sqlx::SqliteConnection;

use crate::jobs::group_files;
use crate::{Result, Store, parse};

pub(crate) async fn save(db: &mut SqliteConnection, leftover: &LeftoverFolder) -> Result<()> {
    sqlx::query!(
        "INSERT OR REPLACE INTO leftovers VALUES (?, ?, ?, ?)",
        leftover.task.job.0,
        leftover.task.attempt,
        leftover.node.as_str(),
        leftover.kept_until.map(Timestamp::millis)
    )
    .execute(db)
    .await?;
    Ok(())
}

impl Store {
    /// Lists the folders of a job or of a group's members that have not expired by `now`. The
    /// latest attempt comes first.
    pub async fn leftovers(&self, job: JobId, now: Timestamp) -> Result<Vec<LeftoverFolder>> {
        let rows = sqlx::query!(
            "SELECT job_id, attempt, node, kept_until FROM leftovers
             WHERE job_id IN (SELECT id FROM jobs WHERE id = ?1 OR array_id = ?1)
             AND (kept_until IS NULL OR kept_until > ?2) ORDER BY attempt DESC",
            job.0,
            now.millis()
        );
        let mut leftovers = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            leftovers.push(LeftoverFolder {
                task: TaskId {
                    job: JobId(row.job_id),
                    phase: Phase::Run,
                    attempt: row.attempt as u32,
                },
                node: parse(&row.node)?,
                kept_until: row.kept_until.map(Timestamp::from_millis),
            });
        }
        Ok(leftovers)
    }

    /// Records that the node has sent what it could. It keeps the rest if `kept_until` is set.
    pub async fn update_leftover(&self, leftover: &LeftoverFolder) -> Result<()> {
        let mut transaction = self.begin().await?;
        let TaskId { job, attempt, .. } = leftover.task;
        let deleted = sqlx::query!(
            "DELETE FROM leftovers WHERE job_id = ? AND attempt = ? AND node = ?",
            job.0,
            attempt,
            leftover.node.as_str()
        );
        if deleted.execute(&mut *transaction).await?.rows_affected() > 0
            && leftover.kept_until.is_some()
        {
            save(&mut transaction, leftover).await?;
        }
        let array = sqlx::query_scalar!(
            "SELECT id FROM jobs WHERE id = (SELECT array_id FROM jobs WHERE id = ?)
             AND finished_at IS NOT NULL AND files_removed_at IS NULL",
            job.0
        );
        if let Some(array) = array.fetch_optional(&mut *transaction).await? {
            group_files::gather_results(&mut transaction, JobId(array)).await?;
        }
        Ok(transaction.commit().await?)
    }
}
