//! Sees to it that no id is given out twice, even after the database has been set back.
//!
//! People note job ids, scripts wait for them, and nodes name folders by them. A user's id decides which
//! files on shared mounts are theirs.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use skep_model::JobId;
use sqlx::SqliteConnection;

use crate::{Logs, Result};

const LAST_JOB: &str = "last-job-id";

/// A backup cannot know how many ids were given out after it. So a restore skips more of them than any
/// cluster uses in that time.
const JOBS_SKIPPED: i64 = 1_000_000;
const JOBS_SKIPPED_PER_SECOND: i64 = 100;
const USERS_SKIPPED: i64 = 10_000;
const USERS_SKIPPED_PER_HOUR: i64 = 60;

/// A copy of the last job id, outside the database.
pub(crate) struct LastJobFile(File);

impl LastJobFile {
    /// Moves the database's counter past every job that this data folder has seen.
    pub async fn open(data: &Path, db: &mut SqliteConnection, logs: &Logs) -> Result<Self> {
        let path = data.join(LAST_JOB);
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)?;
        let noted = fs::read_to_string(path)?.trim().parse().ok().map(JobId);
        if let Some(last) = noted.max(logs.last_job()) {
            raise(db, "jobs", last.0).await?;
        }
        Ok(Self(file))
    }

    /// The file is not synced, since the database has the same number unless somebody replaces that.
    pub fn note(&self, last: JobId) -> io::Result<()> {
        self.0
            .write_all_at(format!("{:020}\n", last.0).as_bytes(), 0)
    }
}

async fn last_id(db: &mut SqliteConnection, table: &str) -> Result<Option<i64>> {
    let last = sqlx::query_scalar("SELECT seq FROM sqlite_sequence WHERE name = ?").bind(table);
    Ok(last.fetch_optional(db).await?)
}

/// Makes the next id of `table` higher than `last`.
pub(crate) async fn raise(db: &mut SqliteConnection, table: &str, last: i64) -> Result<()> {
    let statement = match last_id(db, table).await? {
        Some(known) if known >= last => return Ok(()),
        Some(_) => "UPDATE sqlite_sequence SET seq = ?2 WHERE name = ?1",
        None => "INSERT INTO sqlite_sequence (name, seq) VALUES (?1, ?2)",
    };
    sqlx::query(statement)
        .bind(table)
        .bind(last)
        .execute(db)
        .await?;
    Ok(())
}

/// Skips the ids that may have been given out since a backup of this age was made.
pub(crate) async fn skip_after_restore(db: &mut SqliteConnection, age: Duration) -> Result<()> {
    let age_s = age.as_secs() as i64;
    let jobs = JOBS_SKIPPED + JOBS_SKIPPED_PER_SECOND * age_s;
    let users = USERS_SKIPPED + USERS_SKIPPED_PER_HOUR * age_s / 3600;
    for (table, skipped) in [("jobs", jobs), ("users", users)] {
        let last = last_id(db, table).await?.unwrap_or(0);
        raise(db, table, last + skipped).await?;
    }
    Ok(())
}
