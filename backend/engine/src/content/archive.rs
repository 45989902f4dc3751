//! Packs stored files into a zip as it is being downloaded.

use std::io;
use std::io::{BufWriter, Write};
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use skep_model::{FOLDER_MARK, JobFile, Timestamp};
use skep_store::Blobs;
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

struct ChannelWriter(mpsc::Sender<io::Result<Bytes>>);

impl Write for ChannelWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self
            .0
            .send_timeout(Ok(Bytes::copy_from_slice(bytes)), STALL_TIMEOUT);
        tokio::runtime::Handle::current()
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

fn write_zip(
    blobs: &Blobs,
    files: Vec<(String, JobFile)>,
    writer: ChannelWriter,
) -> io::Result<()> {
    let mut zip = zip::ZipWriter::new_stream(BufWriter::with_capacity(128 << 10, writer));

    for (name, file) in files {
        let options = SimpleFileOptions::default().last_modified_time(zip_time(file.modified_at));
        if file.path.is_folder_mark() {
            zip.add_directory(name.trim_end_matches(FOLDER_MARK), options)?;
            continue;
        }
        let options = options
            .compression_level(Some(1))
            .large_file(file.size > u64::from(u32::MAX) / 2);
        zip.start_file(
            name,
            options.unix_permissions(if file.executable { 0o755 } else { 0o644 }),
        )?;
        verify_content(blobs, &file).map_err(io::Error::other)?;
        io::copy(
            &mut std::fs::File::open(blobs.path(&file.digest))?,
            &mut zip,
        )?;
    }
    zip.finish()?.flush()
}

impl Contents {
    /// Zips files that are beneath `top`, which the zip calls `name`. The caller takes the permit before it
    /// lists them.
    pub(crate) async fn archive(
        &self,
        permit: Permit,
        name: &str,
        top: &str,
        files: Vec<JobFile>,
    ) -> Result<Archive> {
        let with_name = |file: JobFile| {
            let path = format!(
                "{name}/{}",
                file.path.beneath(top).unwrap_or(file.path.file_name())
            );
            // Some unpackers take a backslash for a separator, and would follow one out of the folder.
            (path.replace('\\', "\u{ff3c}"), file)
        };
        let lease = self.blobs.lease();
        let files = self
            .hold(&lease, files)
            .await?
            .into_iter()
            .map(with_name)
            .collect();

        let blobs = self.blobs.clone();
        let (sender, chunks) = mpsc::channel(2);
        tokio::spawn(async move {
            let writer = ChannelWriter(sender.clone());
            let packed =
                tokio::task::spawn_blocking(move || write_zip(&blobs, files, writer)).await;
            drop((permit, lease));
            // The error breaks the download off, so that it is not taken for whole.
            if let Err(error) = packed.unwrap_or_else(|panic| Err(panic.into())) {
                let _ = sender.send(Err(error)).await;
            }
        });
        Ok(Archive {
            name: name.to_owned(),
            chunks,
        })
    }
}

impl Archive {
    pub fn into_stream(mut self) -> impl Stream<Item = io::Result<Bytes>> {
        futures_util::stream::poll_fn(move |context| self.chunks.poll_recv(context))
    }
}
