//! The queue's writes. Many events, and the rows that they lead to, go into one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use skep_model::records::{ChangeSet, Idempotency, JobEvent, ReusableBuild};
use skep_model::{
    Event, GroupMember, GroupProgress, Job, JobId, JobSpec, JobState, NodeAssignment, NodeName,
    Outcome, Plan, SchedulingState, Shape, Timestamp, UserId,
};
use sqlx::SqliteConnection;

use crate::accounts::records as accounts;
use crate::cluster::nodes;
use crate::cluster::setup;
use crate::content::storage;
use crate::courses::members as course_members;
use crate::environments::building;
use crate::jobs::files as job_files;
use crate::jobs::group_files;
use crate::jobs::leftovers;
use crate::jobs::profiles;
use crate::jobs::shares;
use crate::jobs::usage;
use crate::maintenance::ids;
use crate::{Logs, Result, Store, outbox, to_json};

/// A statement costs more than a row does, so this many rows go in as one JSON array.
const ROWS_AT_ONCE: usize = 256;

impl Store {
    /// Returns once all of the changes are on disk.
    pub async fn commit(&self, changes: &ChangeSet) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin().await?;
        write_changes(&mut transaction, &self.logs, changes).await?;
        transaction.commit().await?;

        if let Some(last_id) = changes.last_id {
            // The commit stands, whatever becomes of this copy.
            let _ = self.last_job.note(last_id);
        }
        Ok(())
    }
}

async fn write_changes(db: &mut SqliteConnection, logs: &Logs, changes: &ChangeSet) -> Result<()> {
    // Every field is named, so that the compiler refuses a new field that is not written.
    let ChangeSet {
        last_id,
        jobs,
        lost_attempts,
        events,
        files,
        leftovers,
        late_notes,
        idempotency,
        builds,
        environments,
        profiles,
        nodes,
        accounts,
        mail,
        setup,
        deleted_groups,
        capacity,
    } = changes;

    save_jobs(db, jobs).await?;
    save_usage(db, jobs, lost_attempts).await?;
    save_events(db, events).await?;
    for (job, origin, files) in files {
        job_files::insert(db, *job, &origin.to_string(), files).await?;
    }
    building::follow_jobs(db, jobs, events, environments).await?;
    tidy_after_tasks(db, logs, jobs, events).await?;

    for leftover in leftovers {
        leftovers::save(db, leftover).await?;
    }
    for (job, at, note) in late_notes {
        add_late_note(db, *job, *at, note).await?;
    }
    for attempt in lost_attempts {
        job_files::set_aside(db, attempt).await?;
    }
    for job in jobs.values() {
        if job.progress.is_some() && job.state.is_final() {
            group_files::gather_results(db, job.id).await?;
        }
    }
    for (job, idempotency) in idempotency {
        save_idempotency(db, *job, idempotency).await?;
    }
    for (job, build) in builds {
        save_build(db, *job, build).await?;
    }
    for (job, packed) in profiles {
        profiles::save(db, *job, packed).await?;
    }

    for (node, change) in nodes {
        nodes::save(db, node, change).await?;
    }
    for account in accounts {
        accounts::insert(db, account).await?;
    }
    for message in mail {
        outbox::save(db, message).await?;
    }
    if let Some(setup) = setup {
        setup::save(db, setup).await?;
    }
    for group in deleted_groups {
        shares::delete_of_group(db, group).await?;
        course_members::delete_of_group(db, group).await?;
    }
    if let Some((at, cores)) = *capacity {
        usage::save_capacity(db, at, cores).await?;
    }
    if let Some(last_id) = last_id {
        ids::raise(db, "jobs", last_id.0).await?;
    }
    Ok(())
}

async fn save_usage(
    db: &mut SqliteConnection,
    jobs: &BTreeMap<JobId, Arc<Job>>,
    lost_attempts: &[Job],
) -> Result<()> {
    let attempts = lost_attempts.iter().chain(jobs.values().map(|job| &**job));
    let attempts: Vec<&Job> = attempts
        .filter(|job| job.started_at.is_some() && !job.placement.is_empty())
        .collect();
    for some in attempts.chunks(ROWS_AT_ONCE) {
        usage::save(db, some).await?;
    }
    Ok(())
}

/// Drops the files of builds that are over, and counts the logs of tasks that have ended.
async fn tidy_after_tasks(
    db: &mut SqliteConnection,
    logs: &Logs,
    jobs: &BTreeMap<JobId, Arc<Job>>,
    events: &[JobEvent],
) -> Result<()> {
    let mut builds_over = Vec::new();
    let mut tasks_ended = Vec::new();
    for JobEvent { job, event, .. } in events {
        let ends_a_build = matches!(
            event,
            Event::BuildStarted { .. } | Event::Built { .. } | Event::Finished { .. }
        );
        if ends_a_build && jobs[job].build_attempt > 0 {
            builds_over.push(*job);
        }
        if matches!(
            event,
            Event::Built { .. } | Event::Requeued { .. } | Event::Finished { .. }
        ) {
            tasks_ended.push(*job);
        }
    }

    if !builds_over.is_empty() {
        job_files::clear_builds(db, &builds_over).await?;
    }
    storage::measure_logs(db, logs, tasks_ended).await
}

async fn save_events(db: &mut SqliteConnection, events: &[JobEvent]) -> Result<()> {
    #[derive(Serialize)]
    struct Row<'a> {
        job: JobId,
        at: i64,
        event: &'a Event,
    }

    for some in events.chunks(ROWS_AT_ONCE) {
        let rows: Vec<Row> = some
            .iter()
            .map(|JobEvent { job, at, event }| Row {
                job: *job,
                at: at.millis(),
                event,
            })
            .collect();
        sqlx::query!(
            "INSERT INTO job_events (job_id, at, event)
             SELECT value ->> 'job', value ->> 'at', value -> 'event' FROM json_each(?)",
            to_json(&rows)
        )
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

async fn save_idempotency(
    db: &mut SqliteConnection,
    job: JobId,
    idempotency: &Idempotency,
) -> Result<()> {
    sqlx::query!(
        "UPDATE jobs SET idempotency_key = ?, request_hash = ? WHERE id = ?",
        idempotency.key,
        idempotency.request_hash,
        job.0
    )
    .execute(db)
    .await?;
    Ok(())
}

async fn save_build(db: &mut SqliteConnection, job: JobId, build: &ReusableBuild) -> Result<()> {
    sqlx::query!(
        "UPDATE jobs SET build_key = ?, build_node = ?, build_record = ? WHERE id = ?",
        build.key,
        build.node.as_str(),
        build.record.as_str(),
        job.0
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Adds a note to a job that has left the queue, unless the job has that note already.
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

/// The columns of the table `jobs` that the queue writes.
#[derive(Serialize)]
struct JobRow<'a> {
    id: JobId,
    owner_id: UserId,
    state: JobState,
    attempt: u32,
    array_id: Option<JobId>,
    build_attempt: u32,
    builder: &'a Option<NodeName>,
    build_reused_from: Option<JobId>,
    submitted_at: i64,
    started_at: Option<i64>,
    finished_at: Option<i64>,
    spec: &'a JobSpec,
    plan: &'a Plan,
    standing: &'a SchedulingState,
    placement: &'a [NodeAssignment],
    notes: &'a [String],
    shape: &'a Option<Shape>,
    stopping: &'a Option<Outcome>,
    outcome: &'a Option<Outcome>,
    member: &'a Option<GroupMember>,
    tally: &'a Option<GroupProgress>,
}

impl<'a> From<&'a Job> for JobRow<'a> {
    fn from(job: &'a Job) -> Self {
        // Every field is named, so that the compiler refuses a new field that is not stored. The three
        // that are ignored belong to other tables, or are written when files expire.
        let Job {
            id,
            owner,
            owner_name: _,
            spec,
            plan,
            state,
            scheduling,
            member,
            progress,
            shape,
            build_attempt,
            builder,
            build_reused_from,
            attempt,
            placement,
            stopping,
            outcome,
            notes,
            submitted_at,
            started_at,
            finished_at,
            files_removed_at: _,
            folder_kept_until: _,
        } = job;
        Self {
            id: *id,
            owner_id: *owner,
            state: *state,
            attempt: *attempt,
            array_id: member.map(|member| member.array),
            build_attempt: *build_attempt,
            builder,
            build_reused_from: *build_reused_from,
            submitted_at: submitted_at.millis(),
            started_at: started_at.map(Timestamp::millis),
            finished_at: finished_at.map(Timestamp::millis),
            spec,
            plan,
            standing: scheduling,
            placement,
            notes,
            shape,
            stopping,
            outcome,
            member,
            tally: progress,
        }
    }
}

async fn save_jobs(db: &mut SqliteConnection, jobs: &BTreeMap<JobId, Arc<Job>>) -> Result<()> {
    let rows: Vec<JobRow> = jobs.values().map(|job| JobRow::from(&**job)).collect();
    for some in rows.chunks(ROWS_AT_ONCE) {
        // A shape may be a JSON string, which ->> would store without its quotes.
        sqlx::query!(
            "WITH rows AS MATERIALIZED (SELECT jsonb(value) AS job FROM json_each(?))
             INSERT INTO jobs (
                 id, owner_id, state, attempt, array_id, build_attempt, builder, build_reused_from,
                 submitted_at, started_at, finished_at, spec, plan, standing, placement, notes,
                 shape, stopping, outcome, member, tally)
             SELECT job ->> 'id', job ->> 'owner_id', job ->> 'state', job ->> 'attempt',
                 job ->> 'array_id', job ->> 'build_attempt', job ->> 'builder',
                 job ->> 'build_reused_from', job ->> 'submitted_at', job ->> 'started_at',
                 job ->> 'finished_at', job -> 'spec', job -> 'plan', job -> 'standing',
                 job -> 'placement', job -> 'notes', nullif(job -> 'shape', 'null'),
                 job ->> 'stopping', job ->> 'outcome', job ->> 'member', job ->> 'tally'
             FROM rows WHERE true
             ON CONFLICT (id) DO UPDATE SET
                 state = excluded.state, attempt = excluded.attempt,
                 build_attempt = excluded.build_attempt, builder = excluded.builder,
                 build_reused_from = excluded.build_reused_from, started_at = excluded.started_at,
                 finished_at = excluded.finished_at, spec = excluded.spec, plan = excluded.plan,
                 standing = excluded.standing, placement = excluded.placement,
                 notes = excluded.notes, shape = excluded.shape, stopping = excluded.stopping,
                 outcome = excluded.outcome, tally = excluded.tally",
            to_json(&some)
        )
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}
