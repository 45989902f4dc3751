//! An environment's row is written in the same transactions as the job that builds it. So no crash
//! leaves one without the other.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_model::records::{JobEvent, PackedEnvironment};
use skep_model::{EnvironmentOrder, Event, Job, JobId, Name, Timestamp};
use sqlx::SqliteConnection;

use super::{ARCHIVE_PATH, UNUSED_LIFE_S};
use crate::{Result, to_json};

/// Follows the starts and the ends of the jobs that build environments. Their inputs must have been
/// written.
pub(crate) async fn follow_jobs(
    db: &mut SqliteConnection,
    jobs: &BTreeMap<JobId, Arc<Job>>,
    events: &[JobEvent],
    built: &[(JobId, PackedEnvironment)],
) -> Result<()> {
    for JobEvent { job: id, at, event } in events {
        let job = &jobs[id];
        let Some(order) = &job.plan.builds_environment else {
            continue;
        };
        match event {
            Event::Submitted => add(db, job, order).await?,
            Event::Finished { outcome } => match built.iter().find(|(builder, _)| builder == id) {
                Some((_, packed)) => mark_built(db, job, packed, *at).await?,
                None => mark_failed(db, job, &outcome.message, *at).await?,
            },
            _ => {}
        }
    }
    Ok(())
}

async fn add(db: &mut SqliteConnection, job: &Job, order: &EnvironmentOrder) -> Result<()> {
    let name = order.name.as_ref().map(Name::as_str);
    sqlx::query!(
        "UPDATE environments SET name = NULL, recipe_key = NULL, kept_until = 0
         WHERE owner_id = ? AND name = ? AND failure IS NOT NULL",
        job.owner.0,
        name
    )
    .execute(&mut *db)
    .await?;

    let insert = sqlx::query!(
        "INSERT INTO environments (owner_id, name, recipe, recipe_key, build_job, created_at, kept_until)
         VALUES (?, ?, ?, ?, ?, ?, 0)",
        job.owner.0,
        name,
        to_json(&order.recipe),
        order.key,
        job.id.0,
        job.submitted_at.millis()
    );
    let id = insert.execute(&mut *db).await?.last_insert_rowid();
    sqlx::query!(
        "INSERT INTO environment_files SELECT ?, path, digest, size FROM job_files WHERE job_id = ? AND origin = 'input'",
        id,
        job.id.0
    ).execute(db).await?;
    Ok(())
}

/// The new environment takes the name, and the audience, from those that had it before.
async fn mark_built(
    db: &mut SqliteConnection,
    job: &Job,
    packed: &PackedEnvironment,
    at: Timestamp,
) -> Result<()> {
    let row = sqlx::query!(
        r#"SELECT id AS "id!", name,
               (SELECT max(audience) FROM environments WHERE owner_id = own.owner_id AND name = own.name AND id < own.id)
                   AS "audience?: String"
           FROM environments AS own WHERE build_job = ?"#,
        job.id.0
    );
    let Some(row) = row.fetch_optional(&mut *db).await? else {
        return Ok(());
    };

    sqlx::query!(
        "UPDATE environments SET name = NULL, audience = NULL, recipe_key = NULL, kept_until = 0
         WHERE owner_id = ? AND name = ? AND id < ?",
        job.owner.0,
        row.name,
        row.id
    )
    .execute(&mut *db)
    .await?;
    sqlx::query!(
        "UPDATE environments SET manifest = ?, audience = ?, kept_until = iif(recipe_key IS NULL, 0, ?) WHERE id = ?",
        to_json(&packed.manifest),
        row.audience,
        at.plus_seconds(UNUSED_LIFE_S).millis(),
        row.id
    ).execute(&mut *db).await?;
    sqlx::query!(
        "INSERT INTO environment_files VALUES (?, ?, ?, ?)",
        row.id,
        ARCHIVE_PATH,
        packed.archive.digest.as_str(),
        packed.archive.size as i64
    )
    .execute(db)
    .await?;
    Ok(())
}

/// An environment that this one was to replace keeps its name.
async fn mark_failed(
    db: &mut SqliteConnection,
    job: &Job,
    failure: &str,
    at: Timestamp,
) -> Result<()> {
    sqlx::query!(
        "UPDATE environments AS own SET failure = ?, kept_until = iif(recipe_key IS NULL, 0, ?),
             name = iif(EXISTS (SELECT 1 FROM environments WHERE owner_id = own.owner_id AND name = own.name AND id != own.id),
                        NULL, name)
         WHERE build_job = ?",
        failure,
        at.plus_seconds(UNUSED_LIFE_S).millis(),
        job.id.0
    ).execute(db).await?;
    Ok(())
}
