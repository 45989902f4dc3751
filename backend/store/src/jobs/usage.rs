//! What jobs have had of the cluster, and how much there was to have.

use futures_util::TryStreamExt;
use skep_model::records::UserCharges;
use skep_model::{Job, JobId, Name, NodeAssignment, NodeName, Timestamp, UserId, UserName};
use sqlx::SqliteConnection;

use crate::{Result, Store, parse, to_json};

/// A filter on the attempts that ran at some time from `from` until `to`.
pub struct UsageQuery<'a> {
    pub from: Timestamp,
    pub to: Timestamp,
    pub user: Option<&'a str>,
    pub group: Option<&'a str>,
    pub queue: Option<&'a str>,
}

pub struct UsageRecord {
    pub job: JobId,
    pub name: String,
    pub user: String,
    pub group: Option<String>,
    pub queue: String,
    pub cores: u32,
    pub gpus: u32,
    pub eligible_at: Timestamp,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

/// A job's time on one node.
pub struct NodeJobRecord {
    pub job: JobId,
    pub name: String,
    pub owner: UserId,
    pub owner_name: UserName,
    pub cores: u32,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

impl Store {
    /// Lists the jobs that run on a node, and those that ended there last. On a busy cluster it
    /// looks only so far back.
    pub async fn jobs_on_node(
        &self,
        node: &NodeName,
        since: Timestamp,
        limit: u32,
    ) -> Result<Vec<NodeJobRecord>> {
        let rows = sqlx::query!(
            r#"SELECT job_id AS "job_id!", recent.name AS "name!", user_id AS "user_id!", users.name AS "user!", value ->> 'cores' AS "cores!: u32",
                      started_at AS "started_at!", finished_at AS "finished_at?"
               FROM (SELECT * FROM usage WHERE finished_at IS NULL
                     UNION ALL SELECT * FROM (SELECT * FROM usage WHERE finished_at >= ?2 ORDER BY finished_at DESC LIMIT 20000)) AS recent
               CROSS JOIN json_each(placement) CROSS JOIN users ON users.id = user_id WHERE value ->> 'node' = ?1 LIMIT ?3"#,
            node.as_str(),
            since.millis(),
            limit
        );
        let mut jobs_on_node = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            let started_at = Timestamp::from_millis(row.started_at);
            let finished_at = row.finished_at.map(Timestamp::from_millis);
            jobs_on_node.push(NodeJobRecord {
                job: JobId(row.job_id),
                name: row.name,
                owner: UserId(row.user_id),
                owner_name: parse(&row.user)?,
                cores: row.cores,
                started_at,
                finished_at,
            });
        }
        Ok(jobs_on_node)
    }

    /// Calls `visit` with each attempt that the query finds, until that returns false.
    pub async fn visit_usage(
        &self,
        query: &UsageQuery<'_>,
        mut visit: impl FnMut(UsageRecord) -> bool,
    ) -> Result<()> {
        let from = query.from.millis();
        let to = query.to.millis();
        let mut rows = sqlx::query!(
            r#"SELECT job_id AS "job_id!", usage.name, users.name AS user, group_name, queue, cores, gpus,
                      eligible_at, started_at, finished_at
             FROM usage JOIN users ON users.id = user_id
             WHERE (finished_at >= ?1 OR finished_at IS NULL) AND started_at < ?2
             AND (?3 IS NULL OR users.name = ?3) AND (?4 IS NULL OR group_name = ?4) AND (?5 IS NULL OR queue = ?5)"#,
            from, to, query.user, query.group, query.queue
        )
        .fetch(&self.readers);
        while let Some(row) = rows.try_next().await? {
            let attempt = UsageRecord {
                job: JobId(row.job_id),
                name: row.name,
                user: row.user,
                group: row.group_name,
                queue: row.queue,
                cores: row.cores as u32,
                gpus: row.gpus as u32,
                eligible_at: Timestamp::from_millis(row.eligible_at),
                started_at: Timestamp::from_millis(row.started_at),
                finished_at: row.finished_at.map(Timestamp::from_millis),
            };
            if !visit(attempt) {
                break;
            }
        }
        Ok(())
    }

    pub async fn charges(&self, since: Timestamp) -> Result<Vec<UserCharges>> {
        let rows = sqlx::query!(
            r#"SELECT users.name AS "user!", group_name, queue AS "queue!", max(started_at * was_in_turn) AS "last_turn!: i64",
                      total(cores * (finished_at - started_at)) / 1000 AS "core_s!: f64",
                      total(gpus * (finished_at - started_at)) / 1000 AS "gpu_s!: f64", max(finished_at) AS "last_end?: i64"
               FROM usage JOIN users ON users.id = user_id WHERE finished_at >= ? OR finished_at IS NULL
               GROUP BY user_id, group_name, queue, finished_at / 3600000"#,
            since.millis()
        );
        let mut charges = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            charges.push(UserCharges {
                user: parse(&row.user)?,
                group: row.group_name.as_deref().map(parse).transpose()?,
                queue: parse(&row.queue)?,
                last_turn: Timestamp::from_millis(row.last_turn),
                core_seconds: row.core_s.max(0.0),
                gpu_seconds: row.gpu_s.max(0.0),
                last_end: row.last_end.map(Timestamp::from_millis),
            });
        }
        Ok(charges)
    }

    /// Returns the cluster's cores from each time on, in order.
    pub async fn capacity(&self) -> Result<Vec<(Timestamp, u32)>> {
        let rows = sqlx::query!("SELECT at, cores FROM capacity ORDER BY at")
            .fetch_all(&self.readers)
            .await?;
        Ok(rows
            .iter()
            .map(|row| (Timestamp::from_millis(row.at), row.cores as u32))
            .collect())
    }
}

/// Saves or updates the usage of these attempts, each of which has had cores.
pub(crate) async fn save(db: &mut SqliteConnection, attempts: &[&Job]) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Row<'a> {
        job: JobId,
        attempt: u32,
        was_in_turn: bool,
        name: &'a str,
        user: UserId,
        group: &'a Option<Name>,
        queue: &'a Name,
        cores: u32,
        gpus: u32,
        placement: &'a [NodeAssignment],
        eligible_at: i64,
        started_at: Option<i64>,
        finished_at: Option<i64>,
    }

    let rows = attempts.iter().map(|job| Row {
        job: job.id,
        attempt: job.attempt,
        was_in_turn: job.scheduling.was_in_turn,
        name: &job.plan.name,
        user: job.owner,
        group: &job.plan.group,
        queue: &job.plan.needs.queue,
        cores: job.cores(),
        gpus: job.gpus(),
        placement: &job.placement,
        eligible_at: job.eligible_at().millis(),
        started_at: job.started_at.map(Timestamp::millis),
        finished_at: job.charged_until().map(Timestamp::millis),
    });
    sqlx::query!(
        "INSERT OR REPLACE INTO usage (
             job_id, attempt, was_in_turn, name, user_id, group_name, queue, cores, placement,
             eligible_at, started_at, finished_at, gpus)
         SELECT value ->> 'job', value ->> 'attempt', value ->> 'was_in_turn', value ->> 'name',
             value ->> 'user', value ->> 'group', value ->> 'queue', value ->> 'cores',
             value -> 'placement', value ->> 'eligible_at', value ->> 'started_at',
             value ->> 'finished_at', value ->> 'gpus'
         FROM json_each(?)",
        to_json(&Vec::from_iter(rows))
    )
    .execute(db)
    .await?;
    Ok(())
}

pub(crate) async fn save_capacity(
    db: &mut SqliteConnection,
    at: Timestamp,
    cores: u32,
) -> Result<()> {
    sqlx::query!(
        "INSERT OR REPLACE INTO capacity SELECT ?1, ?2 WHERE ?2 IS NOT (SELECT cores FROM capacity ORDER BY at DESC LIMIT 1)",
        at.millis(),
        cores
    )
    .execute(db)
    .await?;
    Ok(())
}
