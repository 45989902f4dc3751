//! Stores what jobs inherit from those that they depend on.

use skep_model::{FileOrigin, JobFile, JobId};

use crate::jobs::files::{REMOVED, insert};
use crate::{FileChanges, Result, Store};

impl Store {
    /// Returns what a job's run wrote and deleted.
    pub async fn changes_of(&self, job: JobId) -> Result<FileChanges> {
        let mut written = self.job_files_from(job, FileOrigin::Output).await?;
        written.retain(|file| !file.path.is_of_lost_attempt());
        Ok(FileChanges {
            written,
            removed: self
                .files_with_origin(job, REMOVED, false, u32::MAX)
                .await?,
        })
    }

    /// Returns the inherited files that were stored under this very job, and not under its group.
    pub async fn own_inherited_files(&self, job: JobId) -> Result<Vec<JobFile>> {
        self.files_with_origin(job, &FileOrigin::Inherited.to_string(), false, u32::MAX)
            .await
    }

    /// Does nothing if the job has inherited files already, so that all of its nodes, attempts and members
    /// start with the same ones.
    pub async fn save_inherited_files(&self, job: JobId, files: &[JobFile]) -> Result<()> {
        let mut transaction = self.begin().await?;
        let origin = FileOrigin::Inherited.to_string();
        let earlier = sqlx::query_scalar!(
            "SELECT path FROM job_files WHERE job_id = ? AND origin = ? LIMIT 1",
            job.0,
            origin
        );
        if earlier.fetch_optional(&mut *transaction).await?.is_none() {
            insert(&mut transaction, job, &origin, files).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Finds an unfinished job that is still to inherit files from this job, or from a member of
    /// this group.
    pub async fn heir_of(&self, job: JobId) -> Result<Option<JobId>> {
        let heir = sqlx::query_scalar!(
            r#"SELECT heir AS "heir!: i64" FROM awaited_files
               WHERE job_id IN (SELECT id FROM jobs WHERE id = ?1 OR array_id = ?1) LIMIT 1"#,
            job.0
        );
        Ok(heir.fetch_optional(&self.readers).await?.map(JobId))
    }
}
