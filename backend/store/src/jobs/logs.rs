//! A job's log: an append-only file with one [`LogEntry`] on each line, read by byte offset.
//!
//! Appends are not synced one by one, and are outside the database. Each entry says where it ends in
//! its node's spool, so after a crash the log itself tells each worker where to continue.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use skep_model::{Chunk, JobId, LogEntry, NodeName, TaskId};

use crate::{Result, blocking};

#[derive(Clone)]
pub struct Logs {
    root: PathBuf,
    writers: Arc<Mutex<HashMap<JobId, Weak<Mutex<Appender>>>>>,
}

/// Appends to one job's log. The job's nodes share one writer, and the file is open for as long as
/// any of them holds it.
#[derive(Clone)]
pub struct LogWriter(Arc<Mutex<Appender>>);

struct Appender {
    job: JobId,
    path: PathBuf,
    recovered: bool,
    file: Option<File>,
    length: u64,
    spool_offsets: HashMap<(TaskId, NodeName), u64>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of this lock panics")
}

/// Calls `visit` with each whole entry from `offset` on, and where it ends, until that says to stop.
fn scan(
    path: &Path,
    mut offset: u64,
    mut visit: impl FnMut(u64, LogEntry) -> bool,
) -> io::Result<()> {
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => BufReader::with_capacity(1 << 16, file?),
    };
    reader.seek(SeekFrom::Start(offset))?;
    let mut line = Vec::new();
    loop {
        line.clear();
        offset += reader.read_until(b'\n', &mut line)? as u64;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
        // An offset from a client may point into the middle of a line.
        if serde_json::from_slice(&line).is_ok_and(|entry| !visit(offset, entry)) {
            return Ok(());
        }
    }
}

impl Logs {
    pub(crate) fn new(data: &Path) -> Self {
        Self {
            root: data.join("logs"),
            writers: Arc::default(),
        }
    }

    pub(crate) fn path(&self, job: JobId) -> PathBuf {
        self.root.join(format!("{}/{job}.jsonl", job.0 / 1000))
    }

    pub fn writer(&self, job: JobId) -> LogWriter {
        let mut writers = lock(&self.writers);
        if let Some(shared) = writers.get(&job).and_then(Weak::upgrade) {
            return LogWriter(shared);
        }
        writers.retain(|_, writer| writer.strong_count() > 0);
        let appender = Appender {
            job,
            path: self.path(job),
            recovered: false,
            file: None,
            length: 0,
            spool_offsets: HashMap::new(),
        };
        let shared = Arc::new(Mutex::new(appender));
        writers.insert(job, Arc::downgrade(&shared));
        LogWriter(shared)
    }

    /// Reads about `bytes` of entries from `offset` on, each with the offset of the next. It
    /// returns none at the end.
    pub async fn read(&self, job: JobId, offset: u64, bytes: u64) -> Result<Vec<(u64, LogEntry)>> {
        let path = self.path(job);
        if self.length(job) <= offset {
            return Ok(Vec::new());
        }
        blocking(move || {
            let mut entries = Vec::new();
            scan(&path, offset, |end, entry| {
                entries.push((end, entry));
                end - offset < bytes
            })?;
            Ok(entries)
        })
        .await
    }

    pub fn length(&self, job: JobId) -> u64 {
        fs::metadata(self.path(job)).map_or(0, |file| file.len())
    }

    /// Returns the highest job id that has a log.
    pub(crate) fn last_job(&self) -> Option<JobId> {
        let numbered = |folder: &Path| {
            let entries = fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path());
            entries
                .filter_map(|path| Some((path.file_stem()?.to_str()?.parse::<i64>().ok()?, path)))
                .collect::<Vec<_>>()
        };
        let mut folders = numbered(&self.root);
        folders.sort();
        let last = folders
            .iter()
            .rev()
            .find_map(|(_, folder)| numbered(folder).into_iter().max());
        last.map(|(id, _)| JobId(id))
    }

    /// Whether every whole line can be read. A crash may have torn the last, which its worker sends again.
    pub(crate) fn is_intact(&self, job: JobId) -> io::Result<bool> {
        let mut reader = match File::open(self.path(job)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
            file => BufReader::new(file?),
        };
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            if serde_json::from_slice::<LogEntry>(&line).is_err() {
                return Ok(false);
            }
            line.clear();
        }
        Ok(true)
    }

    pub(crate) fn remove(&self, job: JobId) -> io::Result<()> {
        match fs::remove_file(self.path(job)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }
}

impl Appender {
    /// Reads what an earlier writer left, and cuts off an entry that a crash tore.
    fn recover(&mut self) -> io::Result<()> {
        if !self.recovered && self.path.exists() {
            scan(&self.path, 0, |end, entry| {
                let task = TaskId {
                    job: self.job,
                    phase: entry.phase,
                    attempt: entry.attempt,
                };
                self.spool_offsets
                    .insert((task, entry.node), entry.spool_offset);
                self.length = end;
                true
            })?;
            let file = File::options().write(true).open(&self.path)?;
            file.set_len(self.length)?;
            self.file = Some(file);
        }
        self.recovered = true;
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => {
                fs::create_dir_all(self.path.parent().expect("a log is in a folder"))?;
                self.file.insert(File::create(&self.path)?)
            }
        };
        if let Err(error) = file.write_all_at(bytes, self.length) {
            // Viewers may have read some of these entries. The worker sends the same ones again.
            let _ = file.set_len(self.length);
            return Err(error);
        }
        self.length += bytes.len() as u64;
        Ok(())
    }
}

impl LogWriter {
    /// Whether the log does not exist yet. Asking saves most jobs a trip to another thread.
    fn is_unwritten(&self) -> bool {
        self.0
            .try_lock()
            .is_ok_and(|appender| appender.path.try_exists().is_ok_and(|exists| !exists))
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Appender) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        blocking(move || {
            let mut appender = lock(&shared);
            appender.recover()?;
            work(&mut appender)
        })
        .await
    }

    /// Returns how much of this node's spool is in the log.
    pub async fn spool_offset(&self, task: TaskId, node: NodeName) -> Result<u64> {
        if self.is_unwritten() {
            return Ok(0);
        }
        self.with(move |appender| {
            Ok(appender
                .spool_offsets
                .get(&(task, node))
                .copied()
                .unwrap_or(0))
        })
        .await
    }

    /// Appends chunks. It drops those that the log already has, and all of them once it is `limit`
    /// bytes long.
    pub async fn append(
        &self,
        task: TaskId,
        node: NodeName,
        chunks: Vec<(u64, Chunk)>,
        limit: u64,
    ) -> Result<()> {
        self.with(move |appender| {
            let source = (task, node);
            let mut reached = appender.spool_offsets.get(&source).copied().unwrap_or(0);
            let mut bytes = Vec::new();
            for (spool_offset, chunk) in chunks {
                if spool_offset > reached && appender.length < limit {
                    reached = spool_offset;
                    let entry = LogEntry {
                        phase: task.phase,
                        attempt: task.attempt,
                        node: source.1.clone(),
                        spool_offset,
                        chunk,
                    };
                    serde_json::to_writer(&mut bytes, &entry)?;
                    bytes.push(b'\n');
                }
            }
            appender.write(&bytes)?;
            appender.spool_offsets.insert(source, reached);
            Ok(())
        })
        .await
    }

    /// Call this before a worker is allowed to forget its spool.
    pub async fn sync(&self) -> Result<()> {
        if self.is_unwritten() {
            return Ok(());
        }
        self.with(|appender| appender.file.as_ref().map_or(Ok(()), File::sync_data))
            .await
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use skep_model::Phase;

    use super::*;

    #[tokio::test]
    async fn after_a_crash_nothing_is_lost_or_repeated() {
        let data = tempfile::tempdir().unwrap();
        let task = TaskId {
            job: JobId(7),
            phase: Phase::Run,
            attempt: 1,
        };
        let node = || "bee".parse::<NodeName>().unwrap();
        let chunks = |offsets: &[u64]| {
            offsets
                .iter()
                .map(|&offset| (offset, Chunk::remark(offset)))
                .collect()
        };

        let logs = Logs::new(data.path());
        logs.writer(task.job)
            .append(task, node(), chunks(&[10, 20]), u64::MAX)
            .await
            .unwrap();
        File::options()
            .append(true)
            .open(logs.path(task.job))
            .unwrap()
            .write_all(b"{\"phase\":\"ru")
            .unwrap();

        let logs = Logs::new(data.path());
        let writer = logs.writer(task.job);
        assert_eq!(writer.spool_offset(task, node()).await.unwrap(), 20);
        writer
            .append(task, node(), chunks(&[20, 30]), u64::MAX)
            .await
            .unwrap();
        let entries = logs.read(task.job, 0, u64::MAX).await.unwrap();
        assert_eq!(
            entries
                .iter()
                .map(|(_, entry)| &*entry.chunk.text)
                .collect::<String>(),
            "10\n20\n30\n"
        );
        assert_eq!(
            logs.read(task.job, entries[1].0, u64::MAX).await.unwrap(),
            entries[2..]
        );
    }
}
