//! File contents, each stored once under its hash.
//!
//! Content is stored before the row that refers to it is committed. So the sweep spares whatever was
//! stored or asked for lately, and reusing a blob counts as that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use skep_model::Digest;
use tempfile::TempDir;

use crate::{Result, Store, blocking};

/// For more files than this it is quicker to sync the whole file system.
const SYNCED_ONE_BY_ONE: usize = 32;
/// No upload takes this long.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Blobs {
    root: PathBuf,
    incoming: PathBuf,
}

impl Blobs {
    pub(crate) fn open(data: &Path) -> io::Result<Self> {
        let blobs = Self {
            root: data.join("blobs"),
            incoming: data.join("incoming"),
        };
        fs::create_dir_all(&blobs.root)?;
        fs::create_dir_all(&blobs.incoming)?;
        Ok(blobs)
    }

    pub fn path(&self, digest: &Digest) -> PathBuf {
        self.root.join(&digest.as_str()[..2]).join(digest.as_str())
    }

    /// A folder to write contents to. What is not passed to [`Self::keep`] is deleted with it.
    pub fn scratch(&self) -> io::Result<TempDir> {
        TempDir::new_in(&self.incoming)
    }

    /// Moves files in from a scratch folder. Returns each one's digest once all are safe on disk.
    pub fn keep(&self, contents: &[&Path]) -> io::Result<Vec<Digest>> {
        let digest = |content: &&Path| {
            Ok(Digest::from(
                *blake3::Hasher::new()
                    .update_reader(File::open(content)?)?
                    .finalize()
                    .as_bytes(),
            ))
        };
        let digests = contents
            .iter()
            .map(digest)
            .collect::<io::Result<Vec<_>>>()?;
        let new: BTreeMap<PathBuf, &Path> = digests
            .iter()
            .zip(contents)
            .filter(|(digest, _)| self.renew(digest).is_err())
            .map(|(digest, &content)| (self.path(digest), content))
            .collect();
        // Content first: a blob that has its name is taken to be whole.
        self.sync(new.values().copied().collect())?;
        let mut folders = BTreeSet::new();
        for (path, content) in &new {
            let folder = path.parent().expect("a blob is in a folder");
            if folders.insert(folder) && fs::create_dir(folder).is_ok() {
                folders.insert(&self.root);
            }
            fs::rename(content, path)?;
        }
        self.sync(folders.into_iter().collect())?;
        Ok(digests)
    }

    fn sync(&self, paths: Vec<&Path>) -> io::Result<()> {
        if paths.len() > SYNCED_ONE_BY_ONE {
            return Ok(rustix::fs::syncfs(File::open(&self.root)?)?);
        }
        paths
            .into_iter()
            .try_for_each(|path| File::open(path)?.sync_all())
    }

    /// Keeps a blob from the sweep until a new row can refer to it. Fails if there is no such blob.
    pub fn renew(&self, digest: &Digest) -> io::Result<()> {
        File::open(self.path(digest))?.set_modified(SystemTime::now())
    }
}

fn is_older(path: &Path, age: Duration) -> bool {
    fs::metadata(path)
        .and_then(|file| file.modified())
        .is_ok_and(|time| time.elapsed().is_ok_and(|since| since >= age))
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect()
}

impl Store {
    /// Deletes abandoned uploads, and blobs that nothing refers to once they are `age` old.
    pub async fn sweep_blobs(&self, age: Duration) -> Result<()> {
        let data = self.blobs.root.parent().expect("it is in the data folder");
        let Some(_lock) = crate::backup::keep_backups_out(data)? else {
            return Ok(());
        };
        let old = |folder: PathBuf, age| {
            blocking(move || {
                Ok(entries(&folder)?
                    .into_iter()
                    .filter(|path| is_older(path, age))
                    .collect::<Vec<_>>())
            })
        };
        for upload in old(self.blobs.incoming.clone(), ABANDONED).await? {
            blocking(move || fs::remove_dir_all(upload)).await?;
        }
        for folder in entries(&self.blobs.root)? {
            for path in old(folder, age).await? {
                let digest = path.file_name().and_then(|name| name.to_str());
                let is_used = sqlx::query_scalar!(
                    r#"SELECT EXISTS (SELECT 1 FROM job_files WHERE digest = ?1)
                           OR EXISTS (SELECT 1 FROM template_files WHERE digest = ?1)
                           OR EXISTS (SELECT 1 FROM home_files WHERE digest = ?1) AS "used!: bool""#,
                    digest
                );
                if !is_used.fetch_one(&self.readers).await? && is_older(&path, age) {
                    fs::remove_file(&path)?;
                }
            }
        }
        Ok(())
    }
}
