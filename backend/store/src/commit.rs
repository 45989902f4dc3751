//! The queue's writes. Many events, and the rows that they lead to, go into one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_model::{Event, FileOrigin, Job, JobFile, JobId, NodeName, Setup, Timestamp};
use sqlx::SqliteConnection;

use crate::{
    Letter, NewAccount, NodeChange, PackedProfiles, Result, Store, accounts, nodes, outbox, profiles, setup, to_json,
    usage,
};

/// An array lists no more of its members' results than this. Each member still has all of its own.
const MAX_ARRAY_FILES: u32 = 100_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Idempotency {
    pub key: String,
    /// Shows whether a repeat of the key is the same request.
    pub request_hash: String,
}

#[derive(Debug, Default)]
pub struct Batch {
    /// New and changed jobs, as they are after `events`.
    pub jobs: BTreeMap<JobId, Arc<Job>>,
    pub events: Vec<(JobId, Timestamp, Event)>,
    pub files: Vec<(JobId, FileOrigin, Vec<JobFile>)>,
    pub idempotency: Vec<(JobId, Idempotency)>,
    pub build_keys: Vec<(JobId, String)>,
    pub profiles: Vec<(JobId, PackedProfiles)>,
    pub nodes: Vec<(NodeName, NodeChange)>,
    /// They come with a change to `setup`, which has their groups.
    pub accounts: Vec<NewAccount>,
    pub letters: Vec<Letter>,
    pub setup: Option<Arc<Setup>>,
    /// The cores of all registered nodes.
    pub capacity: Option<(Timestamp, u32)>,
}

impl Store {
    pub async fn commit(&self, batch: &Batch) -> Result<()> {
        if batch.jobs.is_empty() && batch.nodes.is_empty() && batch.setup.is_none() && batch.capacity.is_none() {
            return Ok(());
        }
        let mut transaction = self.begin().await?;
        let db = &mut *transaction;
        for job in batch.jobs.values() {
            save_job(db, job).await?;
            usage::save(db, job).await?;
        }
        for (job, at, event) in &batch.events {
            sqlx::query!(
                "INSERT INTO job_events (job_id, at, event) VALUES (?, ?, ?)",
                job.0,
                at.millis(),
                to_json(event)
            )
            .execute(&mut *db)
            .await?;
        }
        for (job, origin, files) in &batch.files {
            // One statement, since a job may have thousands and every other commit waits for this one.
            sqlx::query!(
                "INSERT OR REPLACE INTO job_files (job_id, origin, path, digest, size, executable)
                 SELECT ?, ?, value ->> 'path', value ->> 'digest', value ->> 'size', value ->> 'executable' FROM json_each(?)",
                job.0,
                origin.to_string(),
                to_json(files),
            )
            .execute(&mut *db)
            .await?;
        }
        for array in batch.jobs.values().filter(|job| job.tally.is_some() && job.state.is_final()) {
            gather_results(db, array.id).await?;
        }
        for (job, Idempotency { key, request_hash }) in &batch.idempotency {
            sqlx::query!(
                "UPDATE jobs SET idempotency_key = ?, request_hash = ? WHERE id = ?",
                key,
                request_hash,
                job.0
            )
            .execute(&mut *db)
            .await?;
        }
        for (job, key) in &batch.build_keys {
            sqlx::query!("UPDATE jobs SET build_key = ? WHERE id = ?", key, job.0).execute(&mut *db).await?;
        }
        for (job, packed) in &batch.profiles {
            profiles::save(db, *job, packed).await?;
        }
        for (node, change) in &batch.nodes {
            nodes::save(db, node, change).await?;
        }
        for account in &batch.accounts {
            accounts::insert(db, account).await?;
        }
        for letter in &batch.letters {
            outbox::save(db, letter).await?;
        }
        if let Some(setup) = &batch.setup {
            setup::save(db, setup).await?;
        }
        if let Some((at, cores)) = batch.capacity {
            usage::save_capacity(db, at, cores).await?;
        }
        Ok(transaction.commit().await?)
    }
}

async fn save_job(db: &mut SqliteConnection, job: &Job) -> Result<()> {
    sqlx::query!(
        "INSERT INTO jobs (id, owner_id, state, spec, plan, shape, build_attempt, builder, build_reused_from, attempt,
                           placement, stopping, outcome, notes, submitted_at, started_at, finished_at,
                           standing, member, array_id, tally)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21)
         ON CONFLICT (id) DO UPDATE SET state = ?3, plan = ?5, shape = ?6, build_attempt = ?7, builder = ?8,
             build_reused_from = ?9, attempt = ?10, placement = ?11, stopping = ?12, outcome = ?13, notes = ?14,
             started_at = ?16, finished_at = ?17, spec = ?4, standing = ?18, tally = ?21",
        job.id.0,
        job.owner.0,
        job.state.to_string(),
        to_json(&job.spec),
        to_json(&job.plan),
        job.shape.as_ref().map(to_json),
        job.build_attempt,
        job.builder.as_ref().map(NodeName::as_str),
        job.build_reused_from.map(|job| job.0),
        job.attempt,
        to_json(&job.placement),
        job.stopping.as_ref().map(to_json),
        job.outcome.as_ref().map(to_json),
        to_json(&job.notes),
        job.submitted_at.millis(),
        job.started_at.map(Timestamp::millis),
        job.finished_at.map(Timestamp::millis),
        to_json(&job.standing),
        job.member.as_ref().map(to_json),
        job.member.map(|member| member.array.0),
        job.tally.as_ref().map(to_json),
    )
    .execute(db)
    .await?;
    Ok(())
}

/// An array's results are its members'. Where they differ under one name, each is in a folder named for its index.
async fn gather_results(db: &mut SqliteConnection, array: JobId) -> Result<()> {
    sqlx::query!(
        "INSERT OR IGNORE INTO job_files (job_id, origin, path, digest, size, executable)
         SELECT ?1, origin, iif(min(digest) OVER same = max(digest) OVER same, path, (member ->> 'index') || '/' || path),
                digest, size, executable
         FROM jobs JOIN job_files ON job_id = jobs.id WHERE array_id = ?1 WINDOW same AS (PARTITION BY path) LIMIT ?2",
        array.0,
        MAX_ARRAY_FILES
    )
    .execute(db)
    .await?;
    Ok(())
}
