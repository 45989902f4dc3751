//! Verifies a data folder: its database, every stored content, every log and the home folders.
//!
//! It reads the folder of any release, changes nothing, and works while the server runs.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use futures_util::TryStreamExt;
use skep_model::{Digest, JobId};
use sqlx::{Connection, SqliteConnection};

use crate::homes::backup::KnownHomes;
use crate::maintenance::backup;
use crate::maintenance::schema;
use crate::{Blobs, DATABASE, Logs, Result, parse};

/// The tables that name contents. Each query gives the digest of every file, and words that say whose
/// file it is. Earlier formats lack some of the tables.
const REFERENCES: [(&str, &str); 7] = [
    (
        "job_files",
        "SELECT digest, printf('\"%s\" of job %d', path, job_id) AS place FROM job_files",
    ),
    (
        "home_files",
        "SELECT digest, printf('\"%s\" in the home folder of %s', path, name) AS place
         FROM home_files JOIN users ON users.id = user_id",
    ),
    (
        "template_files",
        "SELECT digest, printf('\"%s\" of the template \"%s\"', path, name) AS place
         FROM template_files JOIN templates ON templates.id = template_id",
    ),
    (
        "assignment_files",
        "SELECT digest, printf('\"%s\" of the assignment %s/%s', path, courses.name, assignments.name)
         FROM assignment_files JOIN assignments ON assignments.id = assignment_id
            JOIN courses ON courses.id = course_id",
    ),
    (
        "expected_outputs",
        "SELECT digest, printf('with the expected output of the check \"%s\" of %s/%s',
            check_name, courses.name, assignments.name)
         FROM expected_outputs JOIN assignments ON assignments.id = assignment_id
            JOIN courses ON courses.id = course_id",
    ),
    (
        "hand_in_files",
        "SELECT digest, printf('\"%s\" of hand-in %d', path, hand_in_id) FROM hand_in_files",
    ),
    (
        "environment_files",
        "SELECT digest, printf('%s of environment %d', iif(path = '', 'with the packages', printf('\"%s\"', path)), environment_id)
         FROM environment_files",
    ),
];

#[derive(Default)]
pub struct CheckReport {
    /// Each fault is a sentence on something that is damaged or missing.
    pub faults: Vec<String>,
    /// Each warning is a sentence on something in a home folder that a backup cannot hold.
    pub warnings: Vec<String>,
    /// How many different contents the database names.
    pub contents: u64,
    /// Stored contents that the database does not name. They do no harm, and only take up space.
    pub unused_contents: u64,
    pub unused_bytes: u64,
}

pub async fn check(data: &Path) -> Result<CheckReport> {
    let _lock = backup::keep_sweeps_out(data)?;
    let mut report = check_against(&data.join(DATABASE), data).await?;

    let mut db = schema::read_only(&data.join(DATABASE)).await?;
    let homes = KnownHomes::read(&mut db, data).await;
    db.close().await?;
    match homes {
        Ok(Some(homes)) => {
            // Home folders have no digests to compare, so they are read as a backup would read them.
            let findings = homes.pack(&mut tar::Builder::new(std::io::sink()))?;
            report.faults.extend(findings.faults);
            report.warnings = findings.warnings;
        }
        Err(error) if report.faults.is_empty() => return Err(error),
        // The faults say why the database cannot be read.
        Ok(None) | Err(_) => {}
    }
    Ok(report)
}

/// Checks `database`, and the files in `data` that it names.
pub(crate) async fn check_against(database: &Path, data: &Path) -> Result<CheckReport> {
    let mut connection = schema::read_only(database).await?;
    schema::version(&mut connection).await?;

    // One transaction sees one state of the database, whatever the server does meanwhile.
    let mut db = connection.begin().await?;
    let mut report = CheckReport::default();
    check_database(&mut db, &mut report).await?;
    if report.faults.is_empty() {
        check_contents(&mut db, &Blobs::at(data), &mut report).await?;
        check_logs(&mut db, &Logs::new(data), &mut report).await?;
    }
    db.rollback().await?;
    connection.close().await?;
    Ok(report)
}

async fn check_database(db: &mut SqliteConnection, report: &mut CheckReport) -> Result<()> {
    let findings: Vec<String> = sqlx::query_scalar("PRAGMA integrity_check")
        .fetch_all(&mut *db)
        .await?;
    for finding in findings.iter().filter(|finding| *finding != "ok") {
        report
            .faults
            .push(format!("The database is damaged: {finding}."));
    }

    let dangling = r#"SELECT DISTINCT "table", parent FROM pragma_foreign_key_check"#;
    let dangling: Vec<(String, String)> = sqlx::query_as(dangling).fetch_all(db).await?;
    for (table, parent) in dangling {
        report.faults.push(format!(
            "The database is damaged: rows of {table} refer to {parent} that are gone."
        ));
    }
    Ok(())
}

async fn check_contents(
    db: &mut SqliteConnection,
    blobs: &Blobs,
    report: &mut CheckReport,
) -> Result<()> {
    let tables: Vec<String> = sqlx::query_scalar("SELECT name FROM sqlite_schema")
        .fetch_all(&mut *db)
        .await?;
    let mut named: HashSet<Digest> = HashSet::new();
    let mut damaged: HashSet<Digest> = HashSet::new();

    for (table, query) in REFERENCES {
        if !tables.iter().any(|name| name == table) {
            continue;
        }
        let mut rows = sqlx::query_as::<_, (String, String)>(query).fetch(&mut *db);
        while let Some((digest, place)) = rows.try_next().await? {
            let digest: Digest = parse(&digest)?;
            if named.insert(digest.clone()) && !blobs.is_intact(&digest)? {
                damaged.insert(digest.clone());
            }
            if damaged.contains(&digest) {
                let state = if blobs.path(&digest).exists() {
                    "damaged"
                } else {
                    "missing"
                };
                report
                    .faults
                    .push(format!("The file {place} is {state} (content {digest})."));
            }
        }
    }
    report.contents = named.len() as u64;

    for folder in fs::read_dir(&blobs.root).into_iter().flatten() {
        for file in fs::read_dir(folder?.path()).into_iter().flatten() {
            let file = file?;
            let digest = file.file_name().to_string_lossy().parse::<Digest>();
            if !digest.is_ok_and(|digest| named.contains(&digest)) {
                report.unused_contents += 1;
                report.unused_bytes += file.metadata()?.len();
            }
        }
    }
    Ok(())
}

async fn check_logs(
    db: &mut SqliteConnection,
    logs: &Logs,
    report: &mut CheckReport,
) -> Result<()> {
    let jobs: Vec<i64> = sqlx::query_scalar("SELECT id FROM jobs")
        .fetch_all(db)
        .await?;
    for job in jobs.into_iter().map(JobId) {
        if !logs.is_intact(job)? {
            report.faults.push(format!(
                "The log of job {job} is damaged. What can be read of it is still shown."
            ));
        }
    }
    Ok(())
}
