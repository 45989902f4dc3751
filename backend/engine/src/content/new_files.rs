//! Writes files that arrive to disk, and stores them once they are wanted.

use std::path::{Path, PathBuf};
use std::pin::pin;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use skep_intake::Input;
use skep_model::{Digest, JobFile};
use skep_protocol::transfer::FileFacts;
use skep_store::Lease;
use tokio::io::AsyncWriteExt;

use crate::Result;
use crate::support::now;

/// Writes `content` to a new file. `admit` is asked before each chunk, with its length.
pub(crate) async fn receive_file(
    file: &Path,
    content: impl Stream<Item = Result<Bytes>>,
    mut admit: impl FnMut(u64) -> Result<()>,
) -> Result<()> {
    let mut file = tokio::fs::File::from_std(std::fs::File::create_new(file)?);
    let mut content = pin!(content);
    while let Some(bytes) = content.next().await.transpose()? {
        admit(bytes.len() as u64)?;
        file.write_all(&bytes).await?;
    }
    Ok(file.flush().await?)
}

/// Adds what the sender has said about a file.
pub(crate) fn with_facts(input: Input, facts: FileFacts) -> Input {
    Input {
        executable: input.executable || facts.executable,
        // The sender's clock may be ahead.
        modified_at: facts.modified_at.map(|time| time.min(now())),
        digest: facts.digest,
        ..input
    }
}

/// Files that have their digests, and whose contents may not all be stored yet.
pub(crate) struct HashedFiles {
    pub files: Vec<JobFile>,
    new: Vec<(Digest, PathBuf)>,
}

impl HashedFiles {
    /// Works out the digests that are not known yet. This blocks.
    pub fn of(inputs: Vec<Input>) -> Result<Self> {
        let mut files = Vec::new();
        let mut new = Vec::new();
        for input in inputs {
            let digest = match input.digest {
                Some(digest) => digest,
                None => {
                    let digest = skep_store::digest_of(&input.content)?;
                    new.push((digest.clone(), input.content));
                    digest
                }
            };
            files.push(JobFile {
                path: input.path,
                digest,
                size: input.size,
                executable: input.executable,
                modified_at: input.modified_at,
            });
        }
        Ok(Self { files, new })
    }

    /// Stores the contents that are not stored yet. This blocks.
    pub fn keep(self, lease: &Lease) -> Result<Vec<JobFile>> {
        lease.keep(
            self.new
                .iter()
                .map(|(digest, content)| (digest, content.as_path())),
        )?;
        Ok(self.files)
    }
}
