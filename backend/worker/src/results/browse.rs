//! Answers the server's questions about the files in a task's folder.

use std::io::{self, Cursor, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;

use skep_client::Client;
use skep_launch::TaskFolder;
use skep_model::{FileOrigin, FilePath};
use skep_protocol::rest;
use skep_protocol::transfer::{Served, Wanted};
use skep_protocol::worker::FileRequest;
use tokio::io::AsyncRead;
use tokio::sync::Semaphore;

use crate::results::changes::InitialFiles;
use crate::results::job_folders::JobFolders;

/// Few requests are answered at once, since looking through folders takes processor time that the
/// node's jobs have booked.
static SCAN_PERMITS: Semaphore = Semaphore::const_new(2);

/// The description of an answer, and its body.
type Answer = (Served, Box<dyn AsyncRead + Send + Unpin>);

pub(crate) async fn answer_file_request(
    client: Client,
    folder: TaskFolder,
    request: u64,
    what: FileRequest,
) {
    let read = move || {
        let folders = JobFolders::of_running(&folder, &folder.assignment()?.task)?;
        match what {
            FileRequest::Files { max_entries } => {
                list_written_files(&folder, &folders, max_entries)
            }
            FileRequest::File { path, wanted } => open_file(&folders, &path, &wanted),
        }
    };

    let permit = SCAN_PERMITS.acquire().await;
    let answer = tokio::task::spawn_blocking(read).await;
    drop(permit);

    // Whoever asked may have hung up, and asks again if the answer breaks off.
    let _ = client
        .answer(request, answer.ok().and_then(Result::ok))
        .await;
}

fn list_written_files(
    folder: &TaskFolder,
    folders: &JobFolders,
    max_entries: usize,
) -> io::Result<Answer> {
    let initial = InitialFiles::of(folder);
    let listing = folders.list(max_entries);
    let written: Vec<rest::File> = listing
        .files
        .into_iter()
        .filter(|(path, found)| !initial.is_untouched(path, found))
        .map(|(path, found)| rest::File {
            path,
            size: found.size,
            executable: found.executable,
            origin: FileOrigin::Output,
            modified_at: Some(found.modified.into()),
            digest: None,
        })
        .collect();

    let json = serde_json::to_vec(&written)?;
    let served = Wanted::default().select(json.len() as u64, String::new());
    Ok((served, Box::new(Cursor::new(json))))
}

/// Opens the wanted part of a file. A file that is growing is sent up to the size that it has now.
fn open_file(folders: &JobFolders, path: &FilePath, wanted: &Wanted) -> io::Result<Answer> {
    let mut file = folders.open_named(path)?;
    let metadata = file.metadata()?;
    let tag = format!(
        "{:x}-{:x}-{:x}.{:x}",
        metadata.ino(),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec()
    );

    let served = wanted.select(metadata.len(), tag);
    file.seek(SeekFrom::Start(served.bytes().start))?;
    Ok((served, Box::new(tokio::fs::File::from(file))))
}
