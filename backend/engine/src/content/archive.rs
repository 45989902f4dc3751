//! Packs files into a zip as it is being downloaded.

use std::io;
use std::io::{BufWriter, Write};
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use skep_model::{FOLDER_MARK, FilePath, JobFile, Timestamp};

use tokio::sync::mpsc;
use zip::write::SimpleFileOptions;

use crate::Result;
use crate::content::fair_limits::Permit;
use crate::content::{Contents, verify_content};

/// A download that takes nothing for this long is dropped.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Archive {
    /// The name of the one folder in the zip.
    pub name: String,
    chunks: mpsc::Receiver<io::Result<Bytes>>,
}

struct ChannelWriter(mpsc::Sender<io::Result<Bytes>>, tokio::runtime::Handle);

impl Write for ChannelWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self
            .0
            .send_timeout(Ok(Bytes::copy_from_slice(bytes)), STALL_TIMEOUT);
        self.1
            .block_on(sent)
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A zip has local times, which begin in 1980.
fn zip_time(time: Option<Timestamp>) -> zip::DateTime {
    let time = time
        .unwrap_or_else(crate::support::now)
        .in_zone(&jiff::tz::TimeZone::system());
    let [month, day, hour, minute, second] = [
        time.month(),
        time.day(),
        time.hour(),
        time.minute(),
        time.second(),
    ]
    .map(i8::unsigned_abs);
    zip::DateTime::from_date_and_time(time.year().unsigned_abs(), month, day, hour, minute, second)
        .unwrap_or_default()
}

/// A zip that is being sent. Its methods block.
pub(crate) struct Zip {
    writer: zip::ZipWriter<zip::write::StreamWriter<BufWriter<ChannelWriter>>>,
    name: String,
    top: String,
}

/// What a zip says about a file.
pub(crate) struct ZipEntry<'a> {
    pub path: &'a FilePath,
    pub size: u64,
    pub executable: bool,
    pub modified_at: Option<Timestamp>,
}

impl Zip {
    /// Adds one entry to the archive. If the entry marks an empty folder, `content` is not read.
    pub fn add(&mut self, entry: &ZipEntry, content: impl io::Read) -> io::Result<()> {
        self.add_in("", entry, content)
    }

    /// Adds an entry within a folder of the archive. `folder` is empty, or ends with a slash.
    fn add_in(
        &mut self,
        folder: &str,
        entry: &ZipEntry,
        mut content: impl io::Read,
    ) -> io::Result<()> {
        let path = entry
            .path
            .beneath(&self.top)
            .unwrap_or(entry.path.file_name());
        // Some unpackers take a backslash for a separator, and would follow one out of the folder.
        let name = format!("{}/{folder}{path}", self.name).replace('\\', "\u{ff3c}");
        let options = SimpleFileOptions::default().last_modified_time(zip_time(entry.modified_at));
        if entry.path.is_folder_mark() {
            return Ok(self
                .writer
                .add_directory(name.trim_end_matches(FOLDER_MARK), options)?);
        }

        let options = options
            .compression_level(Some(1))
            .large_file(entry.size > u64::from(u32::MAX) / 2)
            .unix_permissions(if entry.executable { 0o755 } else { 0o644 });
        self.writer.start_file(name, options)?;
        io::copy(&mut content, &mut self.writer).map(drop)
    }
}

impl Contents {
    /// Zips files that are beneath `top`, which the zip calls `name`. The caller takes the permit
    /// before it lists them.
    pub(crate) async fn archive(
        &self,
        permit: Permit,
        name: &str,
        top: &str,
        files: Vec<JobFile>,
    ) -> Result<Archive> {
        self.archive_folders(permit, name, top, vec![(String::new(), files)])
            .await
    }

    /// Zips several sets of files, each in a folder of its own. The names of those end with a slash.
    pub(crate) async fn archive_folders(
        &self,
        permit: Permit,
        name: &str,
        top: &str,
        folders: Vec<(String, Vec<JobFile>)>,
    ) -> Result<Archive> {
        let lease = self.blobs.lease();
        let mut held = Vec::new();
        for (folder, files) in folders {
            held.push((folder, self.hold(&lease, files).await?));
        }
        let blobs = self.blobs.clone();

        Ok(Archive::start(permit, name, top, move |zip| {
            let _lease = lease;
            for (folder, files) in held {
                for file in files {
                    verify_content(&blobs, &file).map_err(io::Error::other)?;
                    let entry = ZipEntry {
                        path: &file.path,
                        size: file.size,
                        executable: file.executable,
                        modified_at: file.modified_at,
                    };
                    zip.add_in(
                        &folder,
                        &entry,
                        std::fs::File::open(blobs.path(&file.digest))?,
                    )?;
                }
            }
            Ok(())
        }))
    }
}

impl Archive {
    /// Has a thread call `fill`, which adds files that are beneath `top`. The zip calls that
    /// `name`.
    pub(crate) fn start(
        permit: Permit,
        name: &str,
        top: &str,
        fill: impl FnOnce(&mut Zip) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let (sender, chunks) = mpsc::channel(2);
        let channel = ChannelWriter(sender.clone(), tokio::runtime::Handle::current());
        let own_name = name.to_owned();
        let top = top.to_owned();
        let write = move || {
            let writer = zip::ZipWriter::new_stream(BufWriter::with_capacity(128 << 10, channel));
            let mut zip = Zip {
                writer,
                name: own_name,
                top,
            };
            fill(&mut zip)?;
            zip.writer.finish()?.flush()
        };

        tokio::spawn(async move {
            let packed = tokio::task::spawn_blocking(write).await;
            drop(permit);
            // The error breaks the download off, so that it is not taken for whole.
            if let Err(error) = packed.unwrap_or_else(|panic| Err(panic.into())) {
                let _ = sender.send(Err(error)).await;
            }
        });
        Self {
            name: name.to_owned(),
            chunks,
        }
    }

    pub fn into_stream(mut self) -> impl Stream<Item = io::Result<Bytes>> {
        futures_util::stream::poll_fn(move |context| self.chunks.poll_recv(context))
    }
}
