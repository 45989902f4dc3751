//! Brings a database up to this version, with a copy to go back to.

use std::fs::{self, File};
use std::path::Path;

use sqlx::migrate::Migrator;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use crate::{DATABASE, Error, Result};

static MIGRATOR: Migrator = sqlx::migrate!("../../migrations");

fn known() -> i64 {
    MIGRATOR
        .iter()
        .map(|migration| migration.version)
        .max()
        .unwrap_or(0)
}

/// Keeps a second server out, for as long as the returned file is open.
pub fn lock(data: &Path) -> Result<File> {
    let file = File::create(data.join("server.lock"))?;
    file.try_lock().map(|()| file).map_err(|_| Error::InUse)
}

pub(crate) async fn read_only(database: &Path) -> Result<SqliteConnection> {
    Ok(SqliteConnectOptions::new()
        .filename(database)
        .read_only(true)
        .connect()
        .await?)
}

/// Returns the last migration that the database has had, or 0. It refuses a database from a later
/// release.
pub(crate) async fn version(db: &mut SqliteConnection) -> Result<i64> {
    let tables = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations'")
        .fetch_optional(&mut *db)
        .await?;
    let found = match tables {
        Some(_) => {
            sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM _sqlx_migrations")
                .fetch_one(db)
                .await?
        }
        None => 0,
    };
    if found > known() {
        Err(Error::Newer {
            found,
            known: known(),
        })
    } else {
        Ok(found)
    }
}

/// Whether opening the folder would change it into what the release that wrote it cannot read.
pub async fn is_outdated(data: &Path) -> Result<bool> {
    let database = data.join(DATABASE);
    if !database.exists() {
        return Ok(false);
    }
    let mut db = read_only(&database).await?;
    let found = version(&mut db).await;
    db.close().await?;
    Ok((1..known()).contains(&found?))
}

/// Refuses a folder that has logs or stored files and no database. A new database would know none of
/// them, and would give their jobs' ids to new jobs.
pub(crate) async fn require_database_for_files(data: &Path) -> Result<()> {
    let has_entries = |folder: &&str| {
        fs::read_dir(data.join(folder)).is_ok_and(|mut entries| entries.next().is_some())
    };
    if !["blobs", "logs", "homes/users"].iter().any(has_entries) {
        return Ok(());
    }
    let database = data.join(DATABASE);
    // Opening an empty database would make SQLite delete its write-ahead log.
    if !database.try_exists()? || database.metadata()?.len() == 0 {
        return Err(Error::DatabaseMissing);
    }
    let mut db = read_only(&database).await?;
    let found = version(&mut db).await;
    db.close().await?;
    if found? == 0 {
        return Err(Error::DatabaseMissing);
    }
    Ok(())
}

/// Copies the database as it is at one moment, also while others write to it.
pub(crate) async fn copy(db: &mut SqliteConnection, to: &Path) -> Result<()> {
    sqlx::query("VACUUM INTO ?")
        .bind(to.to_string_lossy())
        .execute(db)
        .await?;
    Ok(File::open(to)?.sync_all()?)
}

pub(crate) async fn migrate(db: &mut SqliteConnection, data: &Path) -> Result<()> {
    let found = version(db).await?;
    if (1..known()).contains(&found) {
        let scratch = tempfile::TempDir::new_in(data)?;
        copy(db, &scratch.path().join(DATABASE)).await?;
        fs::rename(
            scratch.path().join(DATABASE),
            data.join(format!("skep.format-{found}.db")),
        )?;
        File::open(data)?.sync_all()?;
    }
    Ok(MIGRATOR.run_direct(None, db, false).await?)
}
