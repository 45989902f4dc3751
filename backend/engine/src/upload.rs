//! Receives files, streaming them to disk within a limit, and stores them once they are wanted.

use std::path::{Path, PathBuf};
use std::pin::pin;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use skep_intake::Input;
use skep_model::{JobFile, User};
use skep_store::Blobs;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::settings::bytes;
use crate::{Engine, Error, Result};

/// The files of one submission, in the order in which they came. They go with it, unless they are kept.
pub struct Upload {
    engine: Engine,
    bytes_left: u64,
    scratch: Option<TempDir>,
    pub(crate) inputs: Vec<Input>,
}

impl Engine {
    pub fn upload(&self, _actor: &User) -> Upload {
        Upload {
            engine: self.clone(),
            bytes_left: self.upload_limit(),
            scratch: None,
            inputs: Vec::new(),
        }
    }

    pub fn upload_limit(&self) -> u64 {
        bytes(self.settings.upload_limit_mb)
    }

    pub fn upload_too_large(&self) -> Error {
        Error::TooLarge(format!(
            "The upload is larger than the limit of {} MiB. Send less, or put large files in your home folder.",
            self.settings.upload_limit_mb
        ))
    }

    /// Makes sure that the files' contents exist, and will until rows can refer to them.
    pub(crate) async fn renew_contents(&self, files: Vec<JobFile>) -> Result<Vec<JobFile>> {
        if files.is_empty() {
            return Ok(files);
        }
        let blobs = self.store.blobs.clone();
        blocking(move || {
            Ok(files
                .iter()
                .try_for_each(|file| blobs.renew(&file.digest))
                .map(|()| files)?)
        })
        .await
    }

    pub(crate) async fn stored_inputs(&self, files: Vec<JobFile>) -> Result<Vec<Input>> {
        let input = |JobFile {
                         path,
                         digest,
                         size,
                         executable,
                     }| Input {
            path,
            content: self.store.blobs.path(&digest),
            size,
            executable,
            digest: Some(digest),
        };
        Ok(self
            .renew_contents(files)
            .await?
            .into_iter()
            .map(input)
            .collect())
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::internal)?
}

/// Writes `content` to a new file, and takes its size off `room`. False if it does not fit.
pub(crate) async fn receive(
    file: &Path,
    content: impl Stream<Item = Result<Bytes>>,
    room: &mut u64,
) -> Result<bool> {
    let (mut file, mut content) = (
        tokio::fs::File::from_std(std::fs::File::create_new(file)?),
        pin!(content),
    );
    while let Some(bytes) = content.next().await.transpose()? {
        let Some(left) = room.checked_sub(bytes.len() as u64) else {
            return Ok(false);
        };
        *room = left;
        file.write_all(&bytes).await?;
    }
    file.flush().await?;
    Ok(true)
}

/// Stores the contents that are not stored yet. It blocks.
pub(crate) fn keep(blobs: &Blobs, inputs: Vec<Input>) -> Result<Vec<JobFile>> {
    let new: Vec<&Path> = inputs
        .iter()
        .filter(|input| input.digest.is_none())
        .map(|input| &*input.content)
        .collect();
    let mut digests = blobs.keep(&new)?.into_iter();
    let file = |Input {
                    path,
                    size,
                    executable,
                    digest,
                    ..
                }| JobFile {
        path,
        size,
        executable,
        digest: digest
            .or_else(|| digests.next())
            .expect("each new content has a digest"),
    };
    Ok(inputs.into_iter().map(file).collect())
}

impl Upload {
    pub fn files(&self) -> usize {
        self.inputs.len()
    }

    pub(crate) fn scratch(&mut self) -> Result<PathBuf> {
        let scratch = self
            .scratch
            .take()
            .map_or_else(|| self.engine.store.blobs.scratch(), Ok)?;
        Ok(self.scratch.insert(scratch).path().to_owned())
    }

    pub async fn add(
        &mut self,
        name: &str,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let (path, most) = (
            skep_intake::file_name(name)?,
            self.engine.settings.file_limit,
        );
        if self.inputs.len() >= most.get() as usize {
            return Err(Error::TooLarge(format!(
                "A job may have at most {most} files."
            )));
        }
        let file = self.scratch()?.join(self.inputs.len().to_string());
        if !receive(&file, content, &mut self.bytes_left).await? {
            return Err(self.engine.upload_too_large());
        }
        self.inputs.push(Input::new(path, file)?);
        Ok(())
    }
}
