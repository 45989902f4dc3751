//! Goes through many jobs and their members, without holding them all in memory.

use futures_util::TryStreamExt;
use skep_model::{Job, JobId, Timestamp, UserId};
use sqlx::{QueryBuilder, Sqlite};

use super::read::{JobRow, select_jobs};
use crate::{Result, Store};

const IS_UNFINISHED: &str = " AND state IN ('building', 'queued', 'held', 'running')";

/// A choice of jobs. A group's job comes with those of its members that have been made.
#[derive(Debug, Default)]
pub struct JobScan {
    pub owner: Option<UserId>,
    /// Only these jobs are chosen, whenever they ended.
    pub ids: Option<Vec<JobId>>,
    pub names: Option<Vec<String>>,
    /// Without this or `ids`, only unfinished jobs are chosen.
    pub ended_since: Option<Timestamp>,
    /// The last job of the page before.
    pub after: Option<JobId>,
    pub limit: u32,
}

impl JobScan {
    fn push_time_condition(&self, query: &mut QueryBuilder<Sqlite>) {
        if self.ids.is_some() {
            return;
        }
        match self.ended_since {
            Some(since) => query
                .push(" AND (finished_at IS NULL OR finished_at >= ")
                .push_bind(since.millis())
                .push(")"),
            None => query.push(IS_UNFINISHED),
        };
    }

    /// Adds a query for the ids of the chosen jobs, without the members that come with them.
    fn push_chosen(&self, query: &mut QueryBuilder<Sqlite>) {
        query.push("SELECT id FROM jobs ");
        if let Some(ids) = &self.ids {
            query
                .push("NOT INDEXED WHERE id IN (SELECT value FROM json_each(")
                .push_bind(serde_json::json!(ids).to_string())
                .push("))");
        } else if self.names.is_some() || self.ended_since.is_none() {
            // This index has the states and the names, so few rows have to be read.
            query.push("INDEXED BY jobs_for_lists WHERE array_id IS NULL");
        } else {
            query.push("WHERE array_id IS NULL");
        }

        if let Some(owner) = self.owner {
            query.push(" AND owner_id = ").push_bind(owner.0);
        }
        if let Some(names) = &self.names {
            query
                .push(" AND plan ->> 'name' IN (SELECT value FROM json_each(")
                .push_bind(serde_json::json!(names).to_string())
                .push("))");
        }
        self.push_time_condition(query);
    }
}

impl Store {
    /// Passes the chosen jobs to `visit` in the order of their ids, so a group comes before its
    /// members. They are all read as they were at one moment.
    pub async fn scan_jobs(&self, scan: &JobScan, mut visit: impl FnMut(Job)) -> Result<()> {
        let mut query = select_jobs();
        query.push(" AND jobs.id IN (WITH chosen AS (");
        scan.push_chosen(&mut query);
        query.push(
            ") SELECT id FROM chosen UNION ALL SELECT jobs.id FROM chosen \
             CROSS JOIN jobs INDEXED BY jobs_by_array WHERE array_id = chosen.id",
        );
        scan.push_time_condition(&mut query);
        query
            .push(") AND jobs.id > ")
            .push_bind(scan.after.map_or(0, |last| last.0))
            .push(" ORDER BY jobs.id LIMIT ")
            .push_bind(scan.limit);

        let mut rows = query.build_query_as::<JobRow>().fetch(&self.readers);
        while let Some(row) = rows.try_next().await? {
            visit(row.into_job()?);
        }
        Ok(())
    }
}
