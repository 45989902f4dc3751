//! File contents, each stored once under its hash.
//!
//! Content is stored before the row that refers to it is committed. So the sweep spares whatever was
//! stored or asked for lately, and reusing a blob counts as that.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use skep_model::Digest;
use tempfile::{NamedTempFile, TempPath};

use crate::{Result, Store, blocking};

#[derive(Clone)]
pub struct Blobs {
    root: PathBuf,
    incoming: PathBuf,
}

impl Blobs {
    pub(crate) fn open(data: &Path) -> io::Result<Self> {
        let blobs = Self { root: data.join("blobs"), incoming: data.join("incoming") };
        fs::create_dir_all(&blobs.root)?;
        fs::create_dir_all(&blobs.incoming)?;
        Ok(blobs)
    }

    pub fn path(&self, digest: &Digest) -> PathBuf {
        self.root.join(&digest.as_str()[..2]).join(digest.as_str())
    }

    /// A file to write content to. It is deleted unless it is passed to [`Self::keep`].
    pub fn incoming(&self) -> Result<(File, TempPath)> {
        Ok(NamedTempFile::new_in(&self.incoming)?.into_parts())
    }

    /// Returns the digest and size once the content is safe on disk.
    pub async fn keep(&self, content: TempPath) -> Result<(Digest, u64)> {
        let blobs = self.clone();
        blocking(move || {
            let file = File::open(&content)?;
            let mut hasher = blake3::Hasher::new();
            let digest = Digest::from(*hasher.update_reader(&file)?.finalize().as_bytes());
            if blobs.renew(&digest).is_err() {
                let path = blobs.path(&digest);
                let folder = path.parent().expect("a blob is in a folder");
                if fs::create_dir(folder).is_ok() {
                    File::open(&blobs.root)?.sync_all()?;
                }
                file.sync_all()?;
                content.persist(&path)?;
                File::open(folder)?.sync_all()?;
            }
            Ok((digest, hasher.count()))
        })
        .await
    }

    /// Keeps a blob from the sweep until a new row can refer to it. Fails if there is no such blob.
    pub fn renew(&self, digest: &Digest) -> io::Result<()> {
        File::open(self.path(digest))?.set_modified(SystemTime::now())
    }
}

fn is_older(path: &Path, age: Duration) -> bool {
    fs::metadata(path).and_then(|file| file.modified()).is_ok_and(|time| time.elapsed().is_ok_and(|since| since >= age))
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

impl Store {
    /// Deletes abandoned uploads, and blobs that no job refers to, once they are `age` old.
    pub async fn sweep_blobs(&self, age: Duration) -> Result<()> {
        for folder in entries(&self.blobs.root)?.into_iter().chain([self.blobs.incoming.clone()]) {
            let old = blocking(move || {
                Ok(entries(&folder)?.into_iter().filter(|path| is_older(path, age)).collect::<Vec<_>>())
            });
            for path in old.await? {
                let digest = path.file_name().and_then(|name| name.to_str());
                let user = sqlx::query_scalar!("SELECT job_id FROM job_files WHERE digest = ? LIMIT 1", digest);
                if user.fetch_optional(&self.readers).await?.is_none() && is_older(&path, age) {
                    fs::remove_file(&path)?;
                }
            }
        }
        Ok(())
    }
}
