//! The server's data folder.
//!
//! ```text
//! skep.db           SQLite, WAL, synchronous=FULL: one writing connection and a pool of readers
//! skep.format-N.db  the database as it was before a migration
//! blobs/AB/DIGEST   file contents
//! history/NODE.v1   a node's health over time
//! homes/            home folders and groups' folders, unless they are on a site's file system
//! incoming/         uploads that are not blobs yet
//! last-job-id       a copy of the highest job id, in case the database is set back
//! logs/N/JOB.jsonl  output; N is the job's id divided by 1000
//! ```

mod accounts;
mod audit;
mod cluster;
mod commit;
mod content;
mod courses;
mod environments;
mod homes;
mod jobs;
mod maintenance;
mod notebook_access;
mod outbox;
mod search;
mod shells;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use skep_model::{JobFile, Timestamp};
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};

pub use accounts::records::{AccountChange, AccountRefusal};
pub use accounts::sessions::{
    LoginRecord, SESSION_ABOUT_KEY, SESSION_GENERATION_KEY, SESSION_USER_KEY, Sessions,
};
pub use accounts::tokens::TokenRecord;
pub use audit::{AuditQuery, AuditRecord};
pub use cluster::history::{History, Readings, SERIES, Tier};
pub use cluster::nodes::{JoinResult, JoinTokenRecord};
pub use content::blobs::{Blobs, Lease, digest_of};
pub use content::disk::DiskSpace;

pub use content::storage::{FILE_ROW_BYTES, LEAST_CONTENT_BYTES, StorageUse, StoredJob};
pub use content::uploads::{Uploader, Uploads};
pub use courses::assignments::{AssignmentRecord, RunKey};
pub use courses::comments::MAX_COMMENTS_PER_HAND_IN;
pub use courses::grades::GradeCause;
pub use courses::hand_ins::{HandInRecord, NewHandIn};
pub use courses::members::{CourseGroup, MAX_COURSE_MEMBERS, MemberLists, MemberRecord};
pub use courses::quizzes::attempts::{AttemptRefusal, NewQuizAttempt, QuizAttemptRecord};
pub use courses::quizzes::standings::{QuizGrades, QuizStanding};
pub use courses::quizzes::{MAX_QUIZZES_PER_COURSE, QuizContent, QuizRecord, QuizRefusal};
pub use courses::records::{CourseRecord, CourseRefusal, CourseUpdate, MAX_COURSES_PER_USER};
pub use courses::standings::{HandedInFile, Standing};
pub use environments::records::EnvironmentRecord;
pub use homes::KNOWN_CONTENT_BYTES;
pub use jobs::group_files::FileChanges;
pub use jobs::logs::{LogWriter, Logs};
pub use jobs::profiles::pack_profiles;
pub use jobs::read::JobQuery;
pub use jobs::scan::JobScan;
pub use jobs::templates::Template;
pub use jobs::traces::{GpuTrace, Trace, TracePoint};
pub use jobs::usage::{NodeJobRecord, UsageQuery, UsageRecord};
pub use maintenance::backup::{Backup, back_up, restore};
pub use maintenance::check::{CheckReport, check};
pub use maintenance::schema::{is_outdated, lock};
pub use notebook_access::{Credential, NotebookPort};
pub use outbox::QueuedMail;
pub use shells::ShellRecord;

use maintenance::{ids, schema};

pub const DATABASE: &str = "skep.db";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("a stored value cannot be read: {0}")]
    Damaged(String),
    #[error(
        "its data is from a newer version of Skep (format {found}, and this one reads up to {known}). Upgrade Skep"
    )]
    Newer { found: i64, known: i64 },
    #[error(
        "it has logs or stored files, but its database skep.db is missing or empty. Nothing was changed. \
         Put the database back, or move the folder away and restore a backup"
    )]
    DatabaseMissing,
    #[error("{0}")]
    Homes(String),
    #[error("another server is using it")]
    InUse,
    #[error("it holds a cluster already. Move that away first, or choose another --data")]
    Occupied,
    #[error("the file is not a whole backup, or there is no room for it ({0})")]
    Unpacking(String),
}

impl Error {
    pub fn is_disk_full(&self) -> bool {
        const SQLITE_FULL: &str = "13";
        match self {
            Self::Io(error) => error.kind() == std::io::ErrorKind::StorageFull,
            Self::Database(sqlx::Error::Database(error)) => {
                error.code().as_deref() == Some(SQLITE_FULL)
            }
            _ => false,
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Store {
    writer: SqlitePool,
    readers: SqlitePool,
    pub blobs: Blobs,
    pub logs: Logs,
    pub history: History,
    last_job: Arc<ids::LastJobFile>,
}

impl Store {
    /// Makes the folder if it is missing, and brings its database up to date.
    pub async fn open(data: &Path) -> Result<Self> {
        fs::create_dir_all(data)?;
        make_private(data)?;
        schema::require_database_for_files(data).await?;
        let options = SqliteConnectOptions::new()
            .filename(data.join(DATABASE))
            .busy_timeout(Duration::from_secs(10));
        let pool = |connections| {
            SqlitePoolOptions::new()
                .max_connections(connections)
                .test_before_acquire(false)
        };
        let writing = options
            .clone()
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // Without this, a row that is replaced would not release its content.
            .pragma("recursive_triggers", "on");
        let writer = pool(1)
            .idle_timeout(None)
            .max_lifetime(None)
            .connect_with(writing)
            .await?;
        schema::migrate(&mut *writer.acquire().await?, data).await?;
        let logs = Logs::new(data);
        let last_job = ids::LastJobFile::open(data, &mut *writer.acquire().await?, &logs).await?;
        let readers = pool(8).connect_with(options.read_only(true)).await?;
        Ok(Self {
            writer,
            readers,
            blobs: Blobs::open(data)?,
            logs,
            last_job: last_job.into(),
            history: History::open(data)?,
        })
    }

    /// Moves the write-ahead log into the database file, so that this one file has everything.
    pub async fn checkpoint(&self) -> Result<()> {
        sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)")
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    async fn begin(&self) -> Result<sqlx::Transaction<'static, sqlx::Sqlite>> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }
}

fn make_private(data: &Path) -> std::io::Result<()> {
    fs::set_permissions(data, Permissions::from_mode(0o700))
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("model types have only string keys")
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::Damaged(error.to_string()))
}

fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<T> {
    text.parse()
        .map_err(|error: T::Err| Error::Damaged(error.to_string()))
}

/// Secrets are long and random, so a fast hash is enough to make a stolen database useless.
fn secret_hash(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_string()
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work)
        .await
        .map_err(std::io::Error::other)??)
}

/// Makes a file from the columns that every table of files has.
fn job_file(
    path: &str,
    digest: &str,
    size: i64,
    executable: i64,
    modified_at: Option<i64>,
) -> Result<JobFile> {
    Ok(JobFile {
        path: parse(path)?,
        digest: parse(digest)?,
        size: size as u64,
        executable: executable != 0,
        modified_at: modified_at.map(Timestamp::from_millis),
    })
}

/// Writes files as a JSON array for `json_each`. The keys are the names of those columns.
fn file_rows(files: &[JobFile]) -> String {
    #[derive(serde::Serialize)]
    struct Row<'a> {
        path: &'a str,
        digest: &'a str,
        size: u64,
        executable: bool,
        modified_at: Option<i64>,
    }

    let rows = files.iter().map(|file| Row {
        path: file.path.as_str(),
        digest: file.digest.as_str(),
        size: file.size,
        executable: file.executable,
        modified_at: file.modified_at.map(Timestamp::millis),
    });
    to_json(&Vec::from_iter(rows))
}
