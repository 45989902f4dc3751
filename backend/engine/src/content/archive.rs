//! Packs stored files into a zip as it is being downloaded.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use skep_model::{FOLDER_MARK, JobFile, Timestamp};
use skep_store::Blobs;
use tokio::sync::mpsc;
use zip::write::SimpleFileOptions;

use crate::download::verify;
use crate::{Engine, Result, Turn};

/// A download that takes nothing for this long is dropped.
const STALL: Duration = Duration::from_secs(60);

pub struct Archive {
    /// Of the one folder in it.
    pub name: String,
    chunks: mpsc::Receiver<io::Result<Bytes>>,
}

struct Outlet(mpsc::Sender<io::Result<Bytes>>);

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self
            .0
            .send_timeout(Ok(Bytes::copy_from_slice(bytes)), STALL);
        tokio::runtime::Handle::current()
            .block_on(sent)
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A zip has local times, from 1980 on.
fn zip_time(time: Option<Timestamp>) -> zip::DateTime {
    let time = time
        .unwrap_or_else(crate::now)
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

fn pack(blobs: &Blobs, files: Vec<(String, JobFile)>, outlet: Outlet) -> io::Result<()> {
    let mut zip = zip::ZipWriter::new_stream(BufWriter::with_capacity(128 << 10, outlet));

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
        verify(blobs, &file).map_err(io::Error::other)?;
        io::copy(
            &mut std::fs::File::open(blobs.path(&file.digest))?,
            &mut zip,
        )?;
    }
    zip.finish()?.flush()
}

impl Engine {
    /// The files are beneath `top`, which the zip calls `name`. Take the turn before listing them.
    pub(crate) async fn archive(
        &self,
        turn: Turn,
        name: &str,
        top: &str,
        files: Vec<JobFile>,
    ) -> Result<Archive> {
        let named = |file: JobFile| {
            // Some unpackers take a backslash for a separator, and would follow one out of the folder.
            let path = format!(
                "{name}/{}",
                file.path.beneath(top).unwrap_or(file.path.file_name())
            );
            (path.replace('\\', "\u{ff3c}"), file)
        };
        let lease = self.store.blobs.lease();
        let files = self
            .lease_contents(&lease, files)
            .await?
            .into_iter()
            .map(named)
            .collect();
        let blobs = self.store.blobs.clone();
        let (outlet, chunks) = mpsc::channel(2);

        tokio::spawn(async move {
            let own = Outlet(outlet.clone());
            let packed = tokio::task::spawn_blocking(move || pack(&blobs, files, own)).await;
            drop((turn, lease));
            // So that the download breaks off, and is not taken for whole.
            if let Err(error) = packed.unwrap_or_else(|panic| Err(panic.into())) {
                let _ = outlet.send(Err(error)).await;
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
