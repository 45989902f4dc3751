//! The contents of files, as they come in, are kept and go out.

pub(crate) mod archive;
pub(crate) mod download;
pub(crate) mod fair_limits;
pub(crate) mod home_accounts;
pub(crate) mod new_files;
pub(crate) mod pieces;
pub(crate) mod quota;
pub(crate) mod upload;

use std::sync::Arc;

use skep_intake::Input;
use skep_model::{JobFile, User};
use skep_store::{Blobs, Lease};

use crate::content::fair_limits::{FairLimits, Permit};
use crate::settings::{Settings, bytes};
use crate::support::blocking;
use crate::{Error, Result};

/// Reads stored contents, and keeps them from being deleted while they are in use.
pub struct Contents {
    pub(crate) blobs: Blobs,
    pub(crate) settings: Arc<Settings>,
    pub(crate) limits: Arc<FairLimits>,
}

impl Contents {
    /// Hold the permit while converting an image for the user.
    pub async fn permit_to_convert(&self, actor: &User) -> Permit {
        self.limits.conversions.acquire(actor.id).await
    }

    /// Makes sure that the files' contents exist, and that they will for as long as `lease` does.
    pub(crate) async fn hold(&self, lease: &Lease, files: Vec<JobFile>) -> Result<Vec<JobFile>> {
        if files.is_empty() {
            return Ok(files);
        }
        let lease = lease.clone();
        let blobs = self.blobs.clone();
        blocking(move || {
            for file in &files {
                lease.hold(&file.digest);
                if !blobs.looks_intact(&file.digest, file.size)? {
                    return Err(Error::damaged(file));
                }
            }
            Ok(files)
        })
        .await
    }

    /// Holds the contents, and also reads them to see that they are intact. A very large one is left to
    /// the node that fetches it, since the server makes nothing from those.
    pub(crate) async fn hold_verified(
        &self,
        lease: &Lease,
        files: Vec<JobFile>,
    ) -> Result<Vec<JobFile>> {
        let files = self.hold(lease, files).await?;
        if files.is_empty() {
            return Ok(files);
        }
        let blobs = self.blobs.clone();
        let largest = bytes(self.settings.unpacked_limit_mb);
        blocking(move || {
            for file in files.iter().filter(|file| file.size <= largest) {
                verify_content(&blobs, file)?;
            }
            Ok(files)
        })
        .await
    }

    /// Returns stored files in the form in which a submission's files are read.
    pub(crate) async fn as_inputs(&self, lease: &Lease, files: Vec<JobFile>) -> Result<Vec<Input>> {
        let input = |file: JobFile| Input {
            path: file.path,
            content: self.blobs.path(&file.digest),
            size: file.size,
            executable: file.executable,
            modified_at: file.modified_at,
            digest: Some(file.digest),
        };
        Ok(self
            .hold_verified(lease, files)
            .await?
            .into_iter()
            .map(input)
            .collect())
    }
}

/// Reads a stored file to see that it is intact. This blocks.
pub(crate) fn verify_content(blobs: &Blobs, file: &JobFile) -> Result<()> {
    if !blobs.is_intact(&file.digest)? {
        return Err(Error::damaged(file));
    }
    Ok(())
}
