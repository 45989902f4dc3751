//! Brings together the files that the members of a job group wrote.

use skep_model::words::count;
use skep_model::{JobFile, JobId, LOST_ATTEMPT_PREFIX, Plan, Timestamp};
use sqlx::{SqliteConnection, SqliteExecutor};

use crate::jobs::files::{REMOVED, insert};
use crate::{Result, Store, commit, from_json, job_file};

/// An array lists no more of its members' results than this. Each member still has all of its own.
const MAX_ARRAY_FILES: u32 = 1_000_000;

/// What one or more runs have done to the files that they started with.
#[derive(Default)]
pub struct FileChanges {
    pub written: Vec<JobFile>,
    pub removed: Vec<JobFile>,
}

impl Store {
    /// Returns the changes of the members that ended before `until`, in an array whose members take
    /// turns.
    pub async fn changes_of_turns(
        &self,
        array: JobId,
        until: Option<Timestamp>,
    ) -> Result<FileChanges> {
        changes_of_turns(&self.readers, array, until).await
    }
}

async fn changes_of_turns(
    db: impl SqliteExecutor<'_>,
    array: JobId,
    until: Option<Timestamp>,
) -> Result<FileChanges> {
    // With max(), SQLite takes the other columns from the row that has the maximum.
    let rows = sqlx::query!(
        r#"SELECT path AS "path!", origin AS "origin!", digest AS "digest!", size AS "size!",
                  executable AS "executable!", modified_at, max(finished_at) AS "last: i64"
           FROM jobs CROSS JOIN job_files ON job_id = jobs.id
           WHERE array_id = ? AND finished_at < ? AND origin IN ('output', 'removed') AND instr(path, ?) != 1
           GROUP BY path"#,
        array.0,
        until.map_or(i64::MAX, Timestamp::millis),
        LOST_ATTEMPT_PREFIX
    );
    let mut changes = FileChanges::default();
    for row in rows.fetch_all(db).await? {
        let file = job_file(
            &row.path,
            &row.digest,
            row.size,
            row.executable,
            row.modified_at,
        )?;
        if row.origin == REMOVED {
            changes.removed.push(file);
        } else {
            changes.written.push(file);
        }
    }
    Ok(changes)
}

/// Gives an array that has ended its members' results as its own.
pub(crate) async fn gather_results(db: &mut SqliteConnection, array: JobId) -> Result<()> {
    let row = sqlx::query!(
        r#"SELECT plan, finished_at AS "finished_at!" FROM jobs WHERE id = ?"#,
        array.0
    );
    let row = row.fetch_one(&mut *db).await?;
    let plan: Plan = from_json(&row.plan)?;
    sqlx::query!(
        "DELETE FROM job_files WHERE job_id = ? AND origin IN ('output', 'removed')",
        array.0
    )
    .execute(&mut *db)
    .await?;

    if plan.takes_turns() {
        let changes = changes_of_turns(&mut *db, array, None).await?;
        insert(db, array, "output", &changes.written).await?;
        return insert(db, array, REMOVED, &changes.removed).await;
    }

    // Where members wrote different contents under one name, each goes in a folder named for its index.
    sqlx::query!("INSERT OR IGNORE INTO job_files (job_id, origin, path, digest, size, executable, modified_at)
         SELECT ?1, origin, iif(origin = 'removed' OR min(digest) OVER same = max(digest) OVER same,
                                path, (member ->> 'index') || '/' || path),
                digest, size, executable, modified_at
         FROM jobs JOIN job_files ON job_id = jobs.id
         WHERE array_id = ?1 AND origin IN ('output', 'removed') AND octet_length(path) < 1000
         WINDOW same AS (PARTITION BY origin, path) LIMIT ?2", array.0, MAX_ARRAY_FILES)
.execute(&mut *db).await?;

    // The runs of a scaling study are meant to write the same files.
    if plan.sizes().is_empty()
        && let Some(note) = note_on_conflicts(db, array, &plan).await?
    {
        commit::add_late_note(db, array, Timestamp::from_millis(row.finished_at), &note).await?;
    }
    Ok(())
}

async fn note_on_conflicts(
    db: &mut SqliteConnection,
    array: JobId,
    plan: &Plan,
) -> Result<Option<String>> {
    let first = sqlx::query!(
        r#"SELECT path AS "path!", min(member ->> 'index') AS "lowest!: i64", max(member ->> 'index') AS "highest!: i64",
                  count(*) OVER () AS "conflicts!: i64"
           FROM jobs JOIN job_files ON job_id = jobs.id WHERE array_id = ? AND origin = 'output'
           GROUP BY path HAVING min(digest) != max(digest) ORDER BY path LIMIT 1"#,
        array.0
    );
    let Some(first) = first.fetch_optional(db).await? else {
        return Ok(None);
    };
    let path = first.path;
    let others = match first.conflicts {
        1 => String::new(),
        all => format!(" and of {}", count(all as u64 - 1, "other file")),
    };
    let advice = if plan.starts_fresh {
        ""
    } else {
        " For them to take turns on one file, run them one at a time, with %1 after the indices."
    };
    Ok(Some(format!(
        "The members wrote different versions of \"{path}\"{others}, and none saw what another wrote. \
         Each version is in a folder named for its member's index, such as \"{}/{path}\" and \"{}/{path}\".{advice}",
        first.lowest, first.highest
    )))
}
