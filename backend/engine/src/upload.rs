//! Receives files, streaming them to disk within a limit.

use std::pin::pin;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use skep_model::{JobFile, User};
use tokio::io::AsyncWriteExt;

use crate::settings::bytes;
use crate::{Engine, Error, Result};

/// The files of one submission, in the order in which they came.
pub struct Upload {
    engine: Engine,
    bytes_left: u64,
    pub(crate) files: Vec<JobFile>,
    pub(crate) notes: Vec<String>,
}

impl Engine {
    pub fn upload(&self, _actor: &User) -> Upload {
        Upload { engine: self.clone(), bytes_left: self.upload_limit(), files: Vec::new(), notes: Vec::new() }
    }

    pub fn upload_limit(&self) -> u64 {
        bytes(self.settings.upload_limit_mb)
    }

    pub fn upload_too_large(&self) -> Error {
        Error::TooLarge(format!(
            "The upload is larger than the limit of {} MiB. Send less.",
            self.settings.upload_limit_mb
        ))
    }

    /// Writes `content` to `file`, and takes its size off `room`. False if it does not fit.
    pub(crate) async fn receive(
        file: std::fs::File,
        content: impl Stream<Item = Result<Bytes>>,
        room: &mut u64,
    ) -> Result<bool> {
        let (mut file, mut content) = (tokio::fs::File::from_std(file), pin!(content));
        while let Some(bytes) = content.next().await.transpose()? {
            let Some(left) = room.checked_sub(bytes.len() as u64) else { return Ok(false) };
            *room = left;
            file.write_all(&bytes).await?;
        }
        file.flush().await?;
        Ok(true)
    }

    /// Makes sure that the files' contents exist, and will until rows can refer to them.
    pub(crate) async fn renew_contents(&self, files: Vec<JobFile>) -> Result<Vec<JobFile>> {
        if files.is_empty() {
            return Ok(files);
        }
        let blobs = self.store.blobs.clone();
        blocking(move || Ok(files.iter().try_for_each(|file| blobs.renew(&file.digest)).map(|()| files)?)).await
    }
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

impl Upload {
    pub async fn add(&mut self, name: &str, content: impl Stream<Item = Result<Bytes>>) -> Result<()> {
        let path = skep_intake::file_name(name)?;
        if self.files.len() >= skep_intake::MAX_FILES {
            return Err(Error::TooLarge(format!("A job may have at most {} uploaded files.", skep_intake::MAX_FILES)));
        }
        let blobs = &self.engine.store.blobs;
        let (file, incoming) = blobs.incoming()?;
        if !Engine::receive(file, content, &mut self.bytes_left).await? {
            return Err(self.engine.upload_too_large());
        }
        let (name, written) = (path.clone(), incoming.to_path_buf());
        let (note, executable) =
            blocking(move || Ok((skep_intake::repair(&name, &written)?, skep_intake::is_executable(&written)))).await?;
        let (digest, size) = blobs.keep(incoming).await?;
        self.notes.extend(note);
        self.files.push(JobFile { path, digest, size, executable });
        Ok(())
    }
}
