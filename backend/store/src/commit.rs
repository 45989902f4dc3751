//! The queue's writes. Many events, and the rows that they lead to, go into one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_model::{Digest, Event, FileOrigin, Job, JobFile, JobId, NodeName, Setup, Timestamp};
use sqlx::SqliteConnection;

use crate::{
    LeftoverFolder, NewAccount, NodeChange, OutgoingMail, PackedProfiles, Result, Store, accounts,
    array_files, ids, job_files, leftovers, nodes, outbox, profiles, setup, storage, to_json,
    usage,
};

/// A statement costs more than a row does, so rows go in as one JSON array.
const ROWS_AT_ONCE: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Idempotency {
    pub key: String,
    /// Shows whether a repeat of the key is the same request.
    pub request_hash: String,
}

/// What it takes to tell whether a job's build can stand in for another.
#[derive(Debug, Clone)]
pub struct ReusableBuild {
    /// Stands for all that Skep gave the build.
    pub key: String,
    /// This node made the build, and keeps the record of what else it read.
    pub node: NodeName,
    pub record: Digest,
}

#[derive(Debug, Default)]
pub struct ChangeSet {
    /// The highest job id that has been given out, if that has risen.
    pub last_id: Option<JobId>,

    /// New and changed jobs, as they are after `events`.
    pub jobs: BTreeMap<JobId, Arc<Job>>,
    /// Jobs as they were when an attempt ended that is to be followed by another.
    pub lost_attempts: Vec<Job>,
    pub events: Vec<(JobId, Timestamp, Event)>,
    pub files: Vec<(JobId, FileOrigin, Vec<JobFile>)>,
    pub leftovers: Vec<LeftoverFolder>,
    /// Notes for jobs that have left the queue.
    pub late_notes: Vec<(JobId, Timestamp, String)>,
    pub idempotency: Vec<(JobId, Idempotency)>,
    pub builds: Vec<(JobId, ReusableBuild)>,
    pub profiles: Vec<(JobId, PackedProfiles)>,
    pub nodes: Vec<(NodeName, NodeChange)>,
    /// They come with a change to `setup`, which has their groups.
    pub accounts: Vec<NewAccount>,
    pub letters: Vec<OutgoingMail>,
    pub setup: Option<Arc<Setup>>,
    /// The cores of all registered nodes.
    pub capacity: Option<(Timestamp, u32)>,
}

impl Store {
    pub async fn commit(&self, batch: &ChangeSet) -> Result<()> {
        if batch.jobs.is_empty()
            && batch.late_notes.is_empty()
            && batch.nodes.is_empty()
            && batch.setup.is_none()
            && batch.capacity.is_none()
        {
            return Ok(());
        }
        let mut transaction = self.begin().await?;
        let db = &mut *transaction;
        let jobs: Vec<&Job> = batch.jobs.values().map(|job| &**job).collect();
        for jobs in jobs.chunks(ROWS_AT_ONCE) {
            save_jobs(db, jobs).await?;
        }
        let has_run = |job: &&Job| job.started_at.is_some() && !job.placement.is_empty();
        let attempts: Vec<&Job> = batch
            .lost_attempts
            .iter()
            .chain(jobs)
            .filter(has_run)
            .collect();
        for attempts in attempts.chunks(ROWS_AT_ONCE) {
            usage::save(db, attempts).await?;
        }
        for events in batch.events.chunks(ROWS_AT_ONCE) {
            let rows: Vec<_> = events
                .iter()
                .map(|(job, at, event)| (job, at.millis(), event))
                .collect();
            sqlx::query!(
                "INSERT INTO job_events (job_id, at, event) SELECT value ->> 0, value ->> 1, value -> 2 FROM json_each(?)",
                to_json(&rows)
            )
            .execute(&mut *db)
            .await?;
        }
        for (job, origin, files) in &batch.files {
            job_files::insert(db, *job, &origin.to_string(), files).await?;
        }
        let has_left_a_build = |(job, _, event): &&(JobId, Timestamp, Event)| {
            batch.jobs[job].build_attempt > 0
                && matches!(
                    event,
                    Event::BuildStarted { .. } | Event::Built { .. } | Event::Finished { .. }
                )
        };
        let built: Vec<JobId> = batch
            .events
            .iter()
            .filter(has_left_a_build)
            .map(|(job, ..)| *job)
            .collect();
        if !built.is_empty() {
            job_files::clear_builds(db, &built).await?;
        }
        let has_ended_a_task = |event: &Event| {
            matches!(
                event,
                Event::Built { .. } | Event::Requeued { .. } | Event::Finished { .. }
            )
        };
        let logged = batch
            .events
            .iter()
            .filter(|(.., event)| has_ended_a_task(event))
            .map(|(job, ..)| *job);
        storage::measure_logs(db, &self.logs, Vec::from_iter(logged)).await?;
        for leftover in &batch.leftovers {
            leftovers::save(db, leftover).await?;
        }
        for (job, at, note) in &batch.late_notes {
            add_late_note(db, *job, *at, note).await?;
        }
        for attempt in &batch.lost_attempts {
            job_files::set_aside(db, attempt).await?;
        }
        for array in batch
            .jobs
            .values()
            .filter(|job| job.progress.is_some() && job.state.is_final())
        {
            array_files::gather_results(db, array.id).await?;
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
        for (job, build) in &batch.builds {
            sqlx::query!(
                "UPDATE jobs SET build_key = ?, build_node = ?, build_record = ? WHERE id = ?",
                build.key,
                build.node.as_str(),
                build.record.as_str(),
                job.0
            )
            .execute(&mut *db)
            .await?;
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
        if let Some(last) = batch.last_id {
            ids::raise(db, "jobs", last.0).await?;
        }
        transaction.commit().await?;

        if let Some(last) = batch.last_id {
            // The commit stands, whatever becomes of this copy.
            let _ = self.last_job.note(last);
        }
        Ok(())
    }
}

pub(crate) async fn add_late_note(
    db: &mut SqliteConnection,
    job: JobId,
    at: Timestamp,
    note: &str,
) -> Result<()> {
    let added = sqlx::query!(
        "UPDATE jobs SET notes = json_insert(notes, '$[#]', ?1)
         WHERE id = ?2 AND ?1 NOT IN (SELECT value FROM json_each(notes))",
        note,
        job.0
    );
    if added.execute(&mut *db).await?.rows_affected() > 0 {
        let event = Event::Noted { note: note.into() };
        sqlx::query!(
            "INSERT INTO job_events (job_id, at, event) VALUES (?, ?, ?)",
            job.0,
            at.millis(),
            to_json(&event)
        )
        .execute(db)
        .await?;
    }
    Ok(())
}

async fn save_jobs(db: &mut SqliteConnection, jobs: &[&Job]) -> Result<()> {
    let rows = jobs.iter().map(|job| {
        let times = [Some(job.submitted_at), job.started_at, job.finished_at]
            .map(|time| time.map(Timestamp::millis));
        (
            (
                job.id,
                job.owner.0,
                job.state,
                job.attempt,
                job.member.map(|member| member.array),
            ),
            (job.build_attempt, &job.builder, job.build_reused_from),
            times,
            (
                &job.spec,
                &job.plan,
                &job.scheduling,
                &job.placement,
                &job.notes,
            ),
            (
                &job.shape,
                &job.stopping,
                &job.outcome,
                &job.member,
                &job.progress,
            ),
        )
    });
    sqlx::query!(
        "WITH rows AS MATERIALIZED (SELECT jsonb(value) AS job FROM json_each(?))
         INSERT INTO jobs (id, owner_id, state, attempt, array_id,
                           build_attempt, builder, build_reused_from,
                           submitted_at, started_at, finished_at,
                           spec, plan, standing, placement, notes,
                           shape, stopping, outcome, member, tally)
         SELECT job ->> '$[0][0]', job ->> '$[0][1]', job ->> '$[0][2]', job ->> '$[0][3]', job ->> '$[0][4]',
                job ->> '$[1][0]', job ->> '$[1][1]', job ->> '$[1][2]',
                job ->> '$[2][0]', job ->> '$[2][1]', job ->> '$[2][2]',
                job -> '$[3][0]', job -> '$[3][1]', job -> '$[3][2]', job -> '$[3][3]', job -> '$[3][4]',
                nullif(job -> '$[4][0]', 'null'), job ->> '$[4][1]', job ->> '$[4][2]', job ->> '$[4][3]', job ->> '$[4][4]'
         FROM rows WHERE true
         ON CONFLICT (id) DO UPDATE SET
             (state, attempt, build_attempt, builder, build_reused_from, started_at, finished_at,
              spec, plan, standing, placement, notes, shape, stopping, outcome, tally) =
             (excluded.state, excluded.attempt, excluded.build_attempt, excluded.builder, excluded.build_reused_from,
              excluded.started_at, excluded.finished_at, excluded.spec, excluded.plan, excluded.standing,
              excluded.placement, excluded.notes, excluded.shape, excluded.stopping, excluded.outcome, excluded.tally)",
        to_json(&Vec::from_iter(rows))
    )
    .execute(db)
    .await?;
    Ok(())
}
