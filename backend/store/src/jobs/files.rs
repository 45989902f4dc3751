//! The files of jobs.
//!
//! A row's origin is a [`FileOrigin`], or one of two that users do not see: `building` for what has arrived
//! from a build that the queue has not accepted yet, and `removed` for a file that a run started with and
//! deleted. The members of an array share its uploaded, inherited and built files.

use skep_model::{
    Digest, FileOrigin, Job, JobFile, JobId, LOST_ATTEMPT_PREFIX, Phase, TaskId,
    lost_attempt_folder,
};
use sqlx::SqliteConnection;

use crate::{Result, Store, file_rows, job_file, parse, to_json};

const BUILDING: &str = "building";
pub(crate) const REMOVED: &str = "removed";

impl Store {
    /// Returns all versions of the job's files, sorted by path. For one path, the earliest version
    /// comes first.
    pub async fn job_files(&self, job: JobId) -> Result<Vec<(FileOrigin, JobFile)>> {
        let mut files = Vec::new();
        for origin in FileOrigin::ALL {
            let found = self.job_files_from(job, origin).await?;
            files.extend(found.into_iter().map(|file| (origin, file)));
        }
        files.sort_by(|(_, one), (_, other)| one.path.cmp(&other.path));
        Ok(files)
    }

    /// Returns the files of one origin, sorted by path.
    pub async fn job_files_from(&self, job: JobId, origin: FileOrigin) -> Result<Vec<JobFile>> {
        self.files_with_origin(
            job,
            &origin.to_string(),
            origin != FileOrigin::Output,
            u32::MAX,
        )
        .await
    }

    /// Returns what has arrived from the job's present build.
    pub async fn files_being_built(&self, job: JobId) -> Result<Vec<JobFile>> {
        self.files_with_origin(job, BUILDING, false, u32::MAX).await
    }

    /// Returns the job itself, or its group if that has not made it.
    async fn job_holding_files(&self, job: JobId) -> Result<JobId> {
        let row = sqlx::query_scalar!("SELECT id FROM jobs WHERE id = ?", job.0);
        if row.fetch_optional(&self.readers).await?.is_some() {
            return Ok(job);
        }
        Ok(self
            .array_reserving(job)
            .await?
            .map_or(job, |array| array.id))
    }

    /// With `may_be_groups`, a member that has no such files of its own gets those of its group.
    pub(crate) async fn files_with_origin(
        &self,
        job: JobId,
        origin: &str,
        may_be_groups: bool,
        limit: u32,
    ) -> Result<Vec<JobFile>> {
        let job = if may_be_groups {
            self.job_holding_files(job).await?
        } else {
            job
        };
        let rows = sqlx::query!(
            "SELECT path, digest, size, executable, modified_at FROM job_files
             WHERE origin = ?2 AND job_id = coalesce(
                 (SELECT array_id FROM jobs WHERE id = ?1 AND ?3
                  AND NOT EXISTS (SELECT 1 FROM job_files WHERE job_id = ?1 AND origin = ?2)), ?1)
             ORDER BY path LIMIT ?4",
            job.0,
            origin,
            may_be_groups,
            limit
        );
        let rows = rows.fetch_all(&self.readers).await?;
        rows.iter()
            .map(|row| {
                job_file(
                    &row.path,
                    &row.digest,
                    row.size,
                    row.executable,
                    row.modified_at,
                )
            })
            .collect()
    }

    /// Returns up to `limit` files of each origin, with the earliest origin first, and how many
    /// paths the job has. The paths are counted only if some may have been left out, and the count
    /// is otherwise 0.
    pub async fn some_job_files(
        &self,
        job: JobId,
        limit: u32,
    ) -> Result<(Vec<(FileOrigin, JobFile)>, u64)> {
        let mut files = Vec::new();
        for origin in FileOrigin::ALL {
            let found = self
                .files_with_origin(
                    job,
                    &origin.to_string(),
                    origin != FileOrigin::Output,
                    limit,
                )
                .await?;
            files.extend(found.into_iter().map(|file| (origin, file)));
        }
        if files.len() < limit as usize {
            return Ok((files, 0));
        }
        let count = sqlx::query_scalar!("SELECT count(DISTINCT path) FROM job_files WHERE job_id IN (?1, (SELECT array_id FROM jobs WHERE id = ?1))
             AND (origin IN ('input', 'inherited', 'build') OR (origin = 'output' AND job_id = ?1))", job.0);
        Ok((files, count.fetch_one(&self.readers).await? as u64))
    }

    /// Returns the latest version of one file.
    pub async fn job_file(&self, job: JobId, path: &str) -> Result<Option<(FileOrigin, JobFile)>> {
        let holder = self.job_holding_files(job).await?;
        let rows = sqlx::query!(
            "SELECT origin, digest, size, executable, modified_at FROM job_files WHERE job_id IN (?3, (SELECT array_id FROM jobs WHERE id = ?1)) AND origin IN ('input', 'inherited', 'build', 'output') AND path = ?2 AND (job_id = ?1 OR origin != 'output')",
            job.0,
            path,
            holder.0
        );
        let mut versions = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            let file = job_file(path, &row.digest, row.size, row.executable, row.modified_at)?;
            versions.push((parse(&row.origin)?, file));
        }
        Ok(versions.into_iter().max_by_key(|(origin, _)| *origin))
    }

    /// Finds a file with this content in one of the owner's jobs. One of `job` or of its group is
    /// preferred.
    pub async fn file_with_content(&self, job: &Job, digest: &Digest) -> Result<Option<JobFile>> {
        let row = sqlx::query!("SELECT path, size, executable, modified_at FROM job_files JOIN jobs ON jobs.id = job_id
             WHERE digest = ? AND owner_id = ? ORDER BY job_id IN (?, ?) DESC LIMIT 1", digest.as_str(), job.owner.0, job.id.0, job.member.map(|member| member.array.0));
        let row = row.fetch_optional(&self.readers).await?;
        row.map(|row| {
            job_file(
                &row.path,
                digest.as_str(),
                row.size,
                row.executable,
                row.modified_at,
            )
        })
        .transpose()
    }

    /// Adds what a task made. Returns false, and adds nothing, if the job has no more use for that task.
    pub async fn add_results(&self, task: TaskId, files: &[JobFile]) -> Result<bool> {
        self.add_task_files(task, files, "output").await
    }

    /// Does as [`Self::add_results`] does, for the files that a run has deleted.
    pub async fn add_removals(&self, task: TaskId, files: &[JobFile]) -> Result<bool> {
        self.add_task_files(task, files, REMOVED).await
    }

    async fn add_task_files(&self, task: TaskId, files: &[JobFile], origin: &str) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let job = sqlx::query!(
            r#"SELECT state, attempt, build_attempt, builder, started_at,
                      EXISTS (SELECT 1 FROM leftovers WHERE job_id = ?1 AND attempt = ?2) AS "is_left_over!: bool",
                      plan -> 'in_place' IS NOT NULL AS "works_in_place!: bool"
               FROM jobs WHERE id = ?1"#,
            task.job.0,
            task.attempt
        );
        let Some(job) = job.fetch_optional(&mut *transaction).await? else {
            return Ok(false);
        };
        let attempt = i64::from(task.attempt);
        let is_current_attempt = job.attempt == attempt && job.started_at.is_some();
        let db = &mut *transaction;
        match task.phase {
            Phase::Build if job.builder.is_some() && job.build_attempt == attempt => {
                insert(db, task.job, BUILDING, files).await?;
            }
            Phase::Run if is_current_attempt && (job.state == "running" || job.is_left_over) => {
                insert(db, task.job, origin, files).await?;
            }
            Phase::Run if job.is_left_over && (origin == REMOVED || job.works_in_place) => {}
            Phase::Run if job.is_left_over => {
                let folder = lost_attempt_folder(task.attempt);
                let moved = |file: &JobFile| {
                    Some(JobFile {
                        path: format!("{folder}/{}", file.path).parse().ok()?,
                        ..file.clone()
                    })
                };
                insert(
                    db,
                    task.job,
                    "output",
                    &Vec::from_iter(files.iter().filter_map(moved)),
                )
                .await?;
            }
            _ => return Ok(false),
        }
        transaction.commit().await?;
        Ok(true)
    }
}

pub(crate) async fn insert(
    db: &mut SqliteConnection,
    job: JobId,
    origin: &str,
    files: &[JobFile],
) -> Result<()> {
    sqlx::query!("INSERT OR REPLACE INTO job_files (job_id, origin, path, digest, size, executable, modified_at)
         SELECT ?, ?, value ->> 'path', value ->> 'digest', value ->> 'size',
             value ->> 'executable', value ->> 'modified_at' FROM json_each(?)", job.0, origin, file_rows(files))
.execute(db).await?;
    Ok(())
}

/// Drops what arrived from these jobs' builds, which have been accepted or given up.
pub(crate) async fn clear_builds(db: &mut SqliteConnection, jobs: &[JobId]) -> Result<()> {
    sqlx::query!(
        "DELETE FROM job_files WHERE job_id IN (SELECT value FROM json_each(?)) AND origin = ?",
        to_json(&jobs),
        BUILDING
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Moves the results of an attempt that does not count into a folder of their own. A job that works
/// in place has its results where it wrote them, so it keeps nothing here.
pub(crate) async fn set_aside(db: &mut SqliteConnection, attempt: &Job) -> Result<()> {
    sqlx::query!(
        "DELETE FROM job_files WHERE job_id = ? AND origin = ?",
        attempt.id.0,
        REMOVED
    )
    .execute(&mut *db)
    .await?;
    if attempt.plan.in_place.is_some() {
        sqlx::query!(
            "DELETE FROM job_files WHERE job_id = ? AND origin = 'output'",
            attempt.id.0
        )
        .execute(db)
        .await?;
        return Ok(());
    }

    let folder = format!("{}/", lost_attempt_folder(attempt.attempt));
    sqlx::query!("UPDATE job_files SET path = ?2 || path
         WHERE job_id = ?1 AND origin = 'output' AND instr(path, ?3) != 1 AND octet_length(?2 || path) <= 1024", attempt.id.0, folder, LOST_ATTEMPT_PREFIX)
.execute(db).await?;
    Ok(())
}
