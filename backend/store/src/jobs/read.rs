//! Reads jobs, and deletes finished ones.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use skep_model::records::ReusableBuild;
use skep_model::{Event, Job, JobId, JobOrder, JobState, Timestamp, UserId};
use sqlx::{QueryBuilder, Sqlite};

use crate::{Result, Store, from_json, parse};

/// Other writes wait while this many rows are deleted.
const DELETED_AT_ONCE: u32 = 1000;

/// A filter on jobs. A group's members are left out unless `array` names it, and are then sorted by
/// index.
#[derive(Debug, Default, Clone)]
pub struct JobQuery {
    pub owner: Option<UserId>,
    /// This keeps only other users' jobs that are shared with this user.
    pub shared_with: Option<UserId>,
    pub state: Option<JobState>,
    pub array: Option<JobId>,
    /// This matches a part of a job's name.
    pub name: Option<String>,
    pub queue: Option<String>,
    pub only_notebooks: bool,
    pub order: JobOrder,
    /// The last job of the page before. It applies only to an order by id.
    pub after: Option<JobId>,
    pub skipped: u32,
    pub limit: u32,
}

impl JobQuery {
    pub fn is_by_id(&self) -> bool {
        self.array.is_some() || matches!(self.order, JobOrder::Newest | JobOrder::Oldest)
    }

    /// Returns the job whose number the sought name is, as in `12` or `#12`.
    pub fn sought_id(&self) -> Option<JobId> {
        self.name.as_ref()?.trim_start_matches('#').parse().ok()
    }

    fn push_conditions(&self, query: &mut QueryBuilder<Sqlite>) {
        let is_plain = self.is_by_id() && self.name.is_none() && self.queue.is_none();
        match self.array {
            Some(array) => query.push("WHERE array_id = ").push_bind(array.0),
            None if self.shared_with.is_some() => query.push("WHERE array_id IS NULL"),
            None if is_plain && (self.owner.is_none() || self.state.is_none()) => {
                query.push("WHERE array_id IS NULL")
            }
            None => query.push("INDEXED BY jobs_for_lists WHERE array_id IS NULL"),
        };
        if let Some(owner) = self.owner {
            query.push(" AND owner_id = ").push_bind(owner.0);
        }
        if self.owner.is_some() {
            // The jobs that check a user's hand-ins are not theirs to see.
            query.push(
                " AND id NOT IN (SELECT id FROM jobs INDEXED BY grading_jobs WHERE storage_id = 0)",
            );
        }
        if let Some(viewer) = self.shared_with {
            query
                .push(" AND owner_id != ")
                .push_bind(viewer.0)
                .push(" AND id IN (SELECT job_id FROM job_viewers WHERE user_id = ")
                .push_bind(viewer.0)
                .push(")");
        }
        if let Some(state) = self.state {
            query.push(" AND state = ").push_bind(state.to_string());
        }
        if let Some(name) = &self.name {
            query
                .push(" AND (plan ->> 'name' GLOB ")
                .push_bind(crate::search::containing(name));
            if let Some(id) = self.sought_id() {
                // The number of an array's member finds the array.
                query
                    .push(" OR id IN (")
                    .push_bind(id.0)
                    .push(", (SELECT array_id FROM jobs WHERE id = ")
                    .push_bind(id.0)
                    .push("))");
            }
            query.push(")");
        }
        if let Some(queue) = &self.queue {
            query
                .push(" AND plan ->> '$.needs.queue' = ")
                .push_bind(queue);
        }
        if self.only_notebooks {
            query.push(" AND plan ->> 'interaction' = 'notebook'");
        }
    }
}

#[derive(sqlx::FromRow)]
pub(super) struct JobRow {
    id: i64,
    owner_id: i64,
    owner_name: String,
    state: String,
    spec: String,
    plan: String,
    standing: String,
    member: Option<String>,
    tally: Option<String>,
    shape: Option<String>,
    build_attempt: u32,
    builder: Option<String>,
    build_reused_from: Option<i64>,
    attempt: u32,
    placement: String,
    stopping: Option<String>,
    outcome: Option<String>,
    notes: String,
    submitted_at: i64,
    started_at: Option<i64>,
    finished_at: Option<i64>,
    files_removed_at: Option<i64>,
    folder_kept_until: Option<i64>,
}

impl JobRow {
    pub(super) fn into_job(self) -> Result<Job> {
        Ok(Job {
            id: JobId(self.id),
            owner: UserId(self.owner_id),
            owner_name: parse(&self.owner_name)?,
            spec: from_json(&self.spec)?,
            plan: from_json(&self.plan)?,
            state: parse(&self.state)?,
            scheduling: from_json(&self.standing)?,
            member: self.member.as_deref().map(from_json).transpose()?,
            progress: self.tally.as_deref().map(from_json).transpose()?,
            shape: self.shape.as_deref().map(from_json).transpose()?,
            build_attempt: self.build_attempt,
            builder: self.builder.as_deref().map(parse).transpose()?,
            build_reused_from: self.build_reused_from.map(JobId),
            attempt: self.attempt,
            placement: from_json(&self.placement)?,
            stopping: self.stopping.as_deref().map(from_json).transpose()?,
            outcome: self.outcome.as_deref().map(from_json).transpose()?,
            notes: from_json(&self.notes)?,
            submitted_at: Timestamp::from_millis(self.submitted_at),
            started_at: self.started_at.map(Timestamp::from_millis),
            finished_at: self.finished_at.map(Timestamp::from_millis),
            files_removed_at: self.files_removed_at.map(Timestamp::from_millis),
            folder_kept_until: self.folder_kept_until.map(Timestamp::from_millis),
        })
    }
}

/// Conditions are added as needed, since `? IS NULL OR …` would keep SQLite from using an index.
pub(super) fn select_jobs() -> QueryBuilder<Sqlite> {
    QueryBuilder::new(
        "SELECT jobs.*, users.name AS owner_name,
                (SELECT max(kept_until) FROM leftovers INDEXED BY kept_folders CROSS JOIN jobs AS own ON own.id = job_id
                 WHERE kept_until IS NOT NULL AND jobs.id IN (own.id, own.array_id)) AS folder_kept_until
         FROM jobs CROSS JOIN users ON users.id = owner_id WHERE 1",
    )
}

impl Store {
    async fn fetch_jobs(&self, query: &mut QueryBuilder<Sqlite>) -> Result<Vec<Job>> {
        query
            .build_query_as()
            .fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(JobRow::into_job)
            .collect()
    }

    pub async fn job(&self, id: JobId) -> Result<Option<Job>> {
        match self.job_row(id).await? {
            None => self.unmade_member(id).await,
            job => Ok(job),
        }
    }

    pub(crate) async fn job_row(&self, id: JobId) -> Result<Option<Job>> {
        Ok(self
            .fetch_jobs(select_jobs().push(" AND jobs.id = ").push_bind(id.0))
            .await?
            .pop())
    }

    pub async fn jobs(&self, filter: &JobQuery) -> Result<Vec<Job>> {
        match filter.array {
            Some(array) => self.members(array, filter).await,
            None => self.job_rows(filter).await,
        }
    }

    /// Counts the jobs that the filter lets through, on all of their pages.
    pub async fn count_jobs(&self, filter: &JobQuery) -> Result<u64> {
        let mut query = QueryBuilder::new("SELECT count(*) FROM jobs ");
        filter.push_conditions(&mut query);
        let rows: i64 = query.build_query_scalar().fetch_one(&self.readers).await?;
        Ok(rows as u64 + self.count_unmade_members(filter).await?)
    }

    pub(crate) async fn job_rows(&self, filter: &JobQuery) -> Result<Vec<Job>> {
        // The index jobs_for_lists has no start times, so those are looked up for the few jobs that are running.
        let run_time = "coalesce(jobs.finished_at - jobs.started_at, CASE WHEN jobs.state = 'running' THEN
        (SELECT unixepoch('subsec') * 1000 - own.started_at FROM jobs AS own WHERE own.id = jobs.id) END)";
        // These expressions are spelt as in that index, or SQLite would not use it.
        let order = match if filter.array.is_some() {
            JobOrder::Oldest
        } else {
            filter.order
        } {
            JobOrder::Newest => "jobs.id DESC",
            JobOrder::Oldest => "jobs.id",
            JobOrder::Name => "(plan ->> 'name') COLLATE NOCASE, jobs.id DESC",
            JobOrder::NameReversed => "(plan ->> 'name') COLLATE NOCASE DESC, jobs.id DESC",
            JobOrder::Largest => "plan ->> 'ranks' DESC, jobs.id DESC",
            JobOrder::Smallest => "plan ->> 'ranks', jobs.id DESC",
            JobOrder::Longest => &format!("{run_time} DESC, jobs.id DESC"),
            JobOrder::Shortest => &format!("{run_time} NULLS LAST, jobs.id DESC"),
        };

        let mut query = select_jobs();
        query.push(" AND jobs.id IN (SELECT id FROM jobs ");
        filter.push_conditions(&mut query);
        if let Some(last) = filter.after {
            query
                .push(if order.ends_with("DESC") {
                    " AND id < "
                } else {
                    " AND id > "
                })
                .push_bind(last.0);
        }
        query
            .push(format!(" ORDER BY {order} LIMIT "))
            .push_bind(filter.limit)
            .push(" OFFSET ")
            .push_bind(filter.skipped);
        self.fetch_jobs(query.push(format!(") ORDER BY {order}")))
            .await
    }

    /// Reads the jobs row by row, since all at once they would take twice the memory.
    pub async fn unfinished_jobs(&self) -> Result<Vec<Arc<Job>>> {
        let mut query = select_jobs();
        let rows = query
            .push(" AND state IN ('building', 'queued', 'held', 'running')")
            .build_query_as::<JobRow>();
        rows.fetch(&self.readers)
            .map(|row| Ok(row?.into_job()?.into()))
            .try_collect()
            .await
    }

    /// Lists the jobs that check hand-ins, without the members of their groups.
    pub async fn grading_jobs(&self) -> Result<Vec<JobId>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM jobs INDEXED BY grading_jobs WHERE storage_id = 0 AND array_id IS NULL"#
        );
        Ok(ids
            .fetch_all(&self.readers)
            .await?
            .into_iter()
            .map(JobId)
            .collect())
    }

    pub async fn job_events(&self, job: JobId) -> Result<Vec<(Timestamp, Event)>> {
        let rows = sqlx::query!(
            "SELECT at, event FROM job_events WHERE job_id = ? ORDER BY id",
            job.0
        );
        rows.fetch_all(&self.readers)
            .await?
            .iter()
            .map(|row| Ok((Timestamp::from_millis(row.at), from_json(&row.event)?)))
            .collect()
    }

    pub async fn last_job_id(&self) -> Result<JobId> {
        let last = sqlx::query_scalar!(
            r#"SELECT seq AS "seq!: i64" FROM sqlite_sequence WHERE name = 'jobs'"#
        );
        Ok(JobId(
            last.fetch_optional(&self.readers).await?.unwrap_or(0),
        ))
    }

    /// Returns the job that `owner` submitted with this key, and the hash of that request.
    pub async fn job_with_idempotency_key(
        &self,
        owner: UserId,
        key: &str,
    ) -> Result<Option<(JobId, String)>> {
        let row = sqlx::query!(
            r#"SELECT id, request_hash AS "request_hash!" FROM jobs WHERE owner_id = ? AND idempotency_key = ?"#,
            owner.0,
            key
        );
        Ok(row
            .fetch_optional(&self.readers)
            .await?
            .map(|row| (JobId(row.id), row.request_hash)))
    }

    /// Returns the latest build with this key, and the oldest job that still holds it.
    pub async fn job_with_build(&self, key: &str) -> Result<Option<(JobId, ReusableBuild)>> {
        let row = sqlx::query!(
            r#"SELECT id, build_node AS "node!", build_record AS "record!" FROM jobs WHERE build_key = ?
               ORDER BY coalesce(build_reused_from, id) DESC, id LIMIT 1"#,
            key
        );
        let Some(row) = row.fetch_optional(&self.readers).await? else {
            return Ok(None);
        };
        let build = ReusableBuild {
            key: key.to_owned(),
            node: parse(&row.node)?,
            record: parse(&row.record)?,
        };
        Ok(Some((JobId(row.id), build)))
    }

    /// Removes the files of one job that finished before `cutoff`. Returns that job, if there was
    /// one.
    pub async fn remove_old_files(
        &self,
        cutoff: Timestamp,
        now: Timestamp,
    ) -> Result<Option<JobId>> {
        let mut transaction = self.begin().await?;
        let job = sqlx::query_scalar!(
            r#"UPDATE jobs SET files_removed_at = ?, build_key = NULL
               WHERE id = (SELECT id FROM jobs WHERE files_removed_at IS NULL AND finished_at < ?
                           AND (SELECT finished_at FROM jobs AS whole WHERE whole.id = coalesce(jobs.array_id, jobs.id)) IS NOT NULL
                           AND id NOT IN (SELECT job_id FROM awaited_files)
                           LIMIT 1)
               RETURNING id AS "id!""#,
            now.millis(),
            cutoff.millis()
        );
        let job = job.fetch_optional(&mut *transaction).await?;
        sqlx::query!("DELETE FROM job_files WHERE job_id = ?", job)
            .execute(&mut *transaction)
            .await?;
        sqlx::query!("DELETE FROM leftovers WHERE job_id = ?", job)
            .execute(&mut *transaction)
            .await?;
        sqlx::query!(
            "UPDATE job_profiles SET profiles = NULL WHERE job_id = ?",
            job
        )
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(job.map(JobId))
    }

    /// Deletes a job, or a group with its members. It does nothing to a job that has not finished,
    /// which only the queue may change.
    pub async fn delete_finished_job(&self, job: &Job) -> Result<bool> {
        if !job.state.is_final() {
            return Ok(false);
        }
        // The log goes first, because a full disk may need its room for the rest.
        let members = (job.member_ids().start.0..job.member_ids().end.0).map(JobId);
        let logs = self.logs.clone();
        let ids: Vec<JobId> = members.chain([job.id]).collect();
        crate::blocking(move || ids.into_iter().try_for_each(|id| logs.remove(id))).await?;

        self.remove_files_in_parts(job.id).await?;
        sqlx::query!("DELETE FROM jobs WHERE id = ?", job.id.0)
            .execute(&self.writer)
            .await?;
        Ok(true)
    }

    /// Deletes the files of a job or of an array a part at a time, since other writes wait for each part.
    /// It leaves less than one part. If there were more, the job no longer counts as having its files.
    async fn remove_files_in_parts(&self, job: JobId) -> Result<()> {
        loop {
            let part = sqlx::query_scalar!(
                r#"SELECT json_group_array(json_object('job', job_id, 'origin', origin, 'path', path)) AS "keys!: String" FROM (
                       SELECT job_id, origin, path FROM job_files
                       WHERE job_id IN (SELECT id FROM jobs WHERE id = ?1 OR array_id = ?1) LIMIT ?2)
                   HAVING count(*) = ?2"#,
                job.0,
                DELETED_AT_ONCE
            );
            let Some(keys) = part.fetch_optional(&self.readers).await? else {
                return Ok(());
            };

            let mut transaction = self.begin().await?;
            sqlx::query!(
                "UPDATE jobs SET files_removed_at = finished_at, build_key = NULL
                 WHERE (id = ?1 OR array_id = ?1) AND files_removed_at IS NULL",
                job.0
            )
            .execute(&mut *transaction)
            .await?;
            sqlx::query!("DELETE FROM job_files
                 WHERE (job_id, origin, path) IN (SELECT value ->> 'job', value ->> 'origin', value ->> 'path' FROM json_each(?))", keys).execute(&mut *transaction).await?;
            transaction.commit().await?;
        }
    }
}
