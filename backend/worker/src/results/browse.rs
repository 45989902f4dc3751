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

/// Looking through folders takes processor time that the node's jobs have booked.
static LOOKERS: Semaphore = Semaphore::const_new(2);

type Answer = (Served, Box<dyn AsyncRead + Send + Unpin>);

pub(crate) async fn show(client: Client, folder: TaskFolder, request: u64, what: FileRequest) {
    let look = move || {
        let folders = JobFolders::of_running(&folder, &folder.assignment()?.task)?;
        match what {
            FileRequest::Files { max_entries } => list(&folder, &folders, max_entries),
            FileRequest::File { path, wanted } => open(&folders, &path, &wanted),
        }
    };
    let turn = LOOKERS.acquire().await;
    let found = tokio::task::spawn_blocking(look).await;
    drop(turn);
    // Whoever asked may have hung up, and asks again if the answer breaks off.
    let _ = client
        .answer(request, found.ok().and_then(Result::ok))
        .await;
}

fn list(folder: &TaskFolder, folders: &JobFolders, max_entries: usize) -> io::Result<Answer> {
    let first = InitialFiles::of(folder);
    let all = folders.list(max_entries).files.into_iter();
    let written: Vec<rest::File> = all
        .filter(|(path, found)| !first.is_untouched(path, found))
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

/// A file that is growing is sent up to the size that it has now.
fn open(folders: &JobFolders, path: &FilePath, wanted: &Wanted) -> io::Result<Answer> {
    let mut file = folders.open_named(path)?;
    let found = file.metadata()?;
    let tag = format!(
        "{:x}-{:x}-{:x}.{:x}",
        found.ino(),
        found.len(),
        found.ctime(),
        found.ctime_nsec()
    );
    let served = wanted.select(found.len(), tag);
    file.seek(SeekFrom::Start(served.bytes().start))?;
    Ok((served, Box::new(tokio::fs::File::from(file))))
}
