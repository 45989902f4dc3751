//! A backup is a gzipped tar of the data folder, with the database as it was at one moment.
//!
//! Contents are stored before the rows that name them and logs only grow, so whatever that database refers to
//! is still there afterwards, as long as no sweep runs. This reads any earlier release's folder, and changes nothing.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use skep_homes::{HOMES_FOLDER, Unpacker};
use skep_model::JobId;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use crate::homes::backup::KnownHomes;
use crate::maintenance::check::check_against;
use crate::maintenance::ids;
use crate::maintenance::schema;
use crate::{DATABASE, Error, Logs, Result};

const COPIED_PATHS: [&str; 4] = ["blobs", "history", "tls", "worker/credential.json"];
const LOCK: &str = "backup.lock";

/// What a backup holds.
pub struct Backup {
    pub jobs: usize,
    /// Each fault is a sentence on something in the backup that is damaged or missing. The rest is
    /// sound.
    pub faults: Vec<String>,
    /// Each warning is a sentence on something in a home folder that a backup cannot hold.
    pub warnings: Vec<String>,
}

/// No content is deleted for as long as the returned file is open.
pub(crate) fn keep_sweeps_out(data: &Path) -> io::Result<File> {
    let lock = File::open(data.join(LOCK)).or_else(|_| File::create(data.join(LOCK)))?;
    lock.lock_shared()?;
    Ok(lock)
}

/// No backup begins for as long as the returned file is open. Returns `None` while one is being
/// made.
pub(crate) fn keep_backups_out(data: &Path) -> io::Result<Option<File>> {
    let file = File::create(data.join(LOCK))?;
    Ok(file.try_lock().is_ok().then_some(file))
}

async fn jobs(db: &mut SqliteConnection, only_unfinished: bool) -> Result<Vec<JobId>> {
    let query = sqlx::query_scalar("SELECT id FROM jobs WHERE finished_at IS NULL OR NOT ?")
        .bind(only_unfinished);
    Ok(query.fetch_all(db).await?.into_iter().map(JobId).collect())
}

/// Adds up to `max_bytes` of a file that may be growing, or may have been deleted just now.
fn append(
    tar: &mut tar::Builder<impl Write>,
    path: &Path,
    name: &Path,
    max_bytes: u64,
) -> io::Result<()> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    let metadata = file.metadata()?;
    let mut header = tar::Header::new_gnu();
    if metadata.is_dir() {
        let mut names = fs::read_dir(path)?.map(|entry| entry.map(|entry| entry.file_name()));
        return names.try_for_each(|inner| {
            inner.and_then(|inner| append(tar, &path.join(&inner), &name.join(inner), max_bytes))
        });
    }
    let size = metadata.len().min(max_bytes);
    header.set_metadata(&metadata);
    header.set_size(size);
    tar.append_data(&mut header, name, file.chain(io::repeat(b'\n')).take(size))
}

pub async fn back_up(data: &Path, out: impl Write + Send) -> Result<Backup> {
    let _lock = keep_sweeps_out(data)?;
    let mut live = schema::read_only(&data.join(DATABASE)).await?;
    let logs = Logs::new(data);
    schema::version(&mut live).await?;
    // A log must hold nothing of an attempt that the database does not know of.
    let before: HashMap<JobId, u64> = jobs(&mut live, true)
        .await?
        .into_iter()
        .map(|job| (job, logs.length(job)))
        .collect();
    let scratch = tempfile::TempDir::new_in(data.join("incoming"))?;
    let snapshot = scratch.path().join(DATABASE);
    schema::copy(&mut live, &snapshot).await?;
    live.close().await?;

    let mut db = SqliteConnectOptions::new()
        .filename(&snapshot)
        .connect()
        .await?;
    // Without its boot id, a node is taken to have restarted. So a job that has ended there
    // meanwhile does not begin again.
    sqlx::query("UPDATE nodes SET machine = json_set(machine, '$.boot_id', '')")
        .execute(&mut db)
        .await?;
    let homes = KnownHomes::read(&mut db, data).await?;
    if homes.is_some() {
        // A restore puts them in the data folder.
        sqlx::query("UPDATE homes_folder SET path = NULL")
            .execute(&mut db)
            .await?;
    }
    let all = jobs(&mut db, false).await?;
    let unfinished = HashSet::<JobId>::from_iter(jobs(&mut db, true).await?);
    db.close().await?;

    let mut tar = tar::Builder::new(GzEncoder::new(out, Compression::fast()));
    append(&mut tar, &snapshot, DATABASE.as_ref(), u64::MAX)?;
    for job in &all {
        let path = logs.path(*job);
        let earlier = before.get(job).copied().unwrap_or(0);
        let name = path
            .strip_prefix(data)
            .expect("logs are in the data folder");
        append(
            &mut tar,
            &path,
            name,
            if unfinished.contains(job) {
                earlier
            } else {
                u64::MAX
            },
        )?;
    }
    COPIED_PATHS
        .iter()
        .try_for_each(|name| append(&mut tar, &data.join(name), name.as_ref(), u64::MAX))?;
    let findings = homes
        .map(|homes| homes.pack(&mut tar))
        .transpose()?
        .unwrap_or_default();
    tar.into_inner()?.finish()?.flush()?;

    let mut faults = check_against(&snapshot, data).await?.faults;
    faults.extend(findings.faults);
    Ok(Backup {
        jobs: all.len(),
        faults,
        warnings: findings.warnings,
    })
}

/// Returns a sentence on each file of a home folder that could not be restored.
fn unpack(backup: impl Read, into: &Path) -> io::Result<Vec<String>> {
    let mut tar = tar::Archive::new(GzDecoder::new(backup));
    let mut homes = Unpacker::new(into)?;
    for entry in tar.entries()? {
        let mut entry = entry?;
        if Unpacker::takes(&entry.path()?) {
            homes.unpack(&mut entry)?;
        } else {
            entry.unpack_in(into)?;
        }
    }

    // The checksum comes last.
    io::copy(&mut tar.into_inner(), &mut io::sink())?;
    homes.finish()
}

/// Unpacks a backup into a folder that holds no cluster.
pub async fn restore(backup: impl Read, data: &Path) -> Result<Backup> {
    fs::create_dir_all(data)?;
    let _lock = schema::lock(data)?;
    if [DATABASE, "skep.db-wal", "logs", HOMES_FOLDER]
        .iter()
        .chain(&COPIED_PATHS)
        .any(|name| data.join(name).exists())
    {
        return Err(Error::Occupied);
    }
    let scratch = tempfile::TempDir::new_in(data)?;
    let snapshot = scratch.path().join(DATABASE);
    let mut faults = unpack(backup, scratch.path()).map_err(|error| {
        let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        })
        .last();
        Error::Unpacking(cause.map(ToString::to_string).unwrap_or_default())
    })?;
    if !snapshot.is_file() {
        return Err(Error::Unpacking("it holds no database".into()));
    }
    let age = snapshot
        .metadata()?
        .modified()?
        .elapsed()
        .unwrap_or_default();
    faults.extend(check_against(&snapshot, scratch.path()).await?.faults);

    let mut db = SqliteConnectOptions::new()
        .filename(&snapshot)
        .connect()
        .await?;
    ids::skip_after_restore(&mut db, age).await?;
    let count = jobs(&mut db, false).await?.len();
    db.close().await?;

    let mut names: Vec<PathBuf> = fs::read_dir(scratch.path())?
        .map(|entry| Ok(entry?.file_name().into()))
        .collect::<io::Result<_>>()?;
    // The folder holds a cluster once it has the database.
    names.sort_by_key(|name| name == Path::new(DATABASE));
    rustix::fs::syncfs(File::open(data)?).map_err(io::Error::from)?;
    names
        .iter()
        .try_for_each(|name| fs::rename(scratch.path().join(name), data.join(name)))?;
    crate::make_private(data)?;
    File::open(data)?.sync_all()?;
    Ok(Backup {
        jobs: count,
        faults,
        warnings: Vec::new(),
    })
}
