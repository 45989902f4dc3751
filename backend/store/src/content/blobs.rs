//! File contents, each stored once under its hash.
//!
//! A content stays for as long as a row refers to it or a [`Lease`] holds it. Contents are stored before
//! their rows are committed, so whoever stores or copies one holds a lease until then.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use skep_model::Digest;
use tempfile::TempDir;

use crate::content::integrity::Verdicts;

/// For more files than this it is quicker to sync the whole file system.
const SYNCED_ONE_BY_ONE: usize = 32;

#[derive(Clone)]
pub struct Blobs {
    pub(crate) root: PathBuf,
    pub(crate) incoming: PathBuf,
    leases: Arc<Mutex<Leases>>,
    pub(crate) verdicts: Verdicts,
}

#[derive(Default)]
pub(crate) struct Leases {
    /// How many times each content is held.
    pub held: HashMap<Digest, usize>,
    /// These contents were stored since the last sweep. A row may never have come to refer to them.
    pub unclaimed: HashSet<Digest>,
    /// The sweep is about to delete these. A new lease takes its contents out of this set.
    pub to_delete: HashSet<Digest>,
}

/// Keeps contents from being deleted until it and all its clones are dropped.
#[derive(Clone)]
pub struct Lease(Arc<HeldContents>);

struct HeldContents {
    blobs: Blobs,
    digests: Mutex<Vec<Digest>>,
}

impl Blobs {
    /// This makes no folder, and so suits a data folder that is only to be read.
    pub(crate) fn at(data: &Path) -> Self {
        Self {
            root: data.join("blobs"),
            incoming: data.join("incoming"),
            leases: Arc::default(),
            verdicts: Verdicts::default(),
        }
    }

    pub(crate) fn open(data: &Path) -> io::Result<Self> {
        let blobs = Self::at(data);
        fs::create_dir_all(&blobs.root)?;
        fs::create_dir_all(&blobs.incoming)?;
        Ok(blobs)
    }

    pub(crate) fn leases(&self) -> MutexGuard<'_, Leases> {
        self.leases.lock().expect("no holder of this lock panics")
    }

    pub fn path(&self, digest: &Digest) -> PathBuf {
        self.root.join(&digest.as_str()[..2]).join(digest.as_str())
    }

    /// Makes a folder to write contents to. What is not passed to [`Lease::keep`] is deleted with
    /// it.
    pub fn scratch(&self) -> io::Result<TempDir> {
        TempDir::new_in(&self.incoming)
    }

    /// Returns a lease that holds nothing yet.
    pub fn lease(&self) -> Lease {
        Lease(Arc::new(HeldContents {
            blobs: self.clone(),
            digests: Mutex::default(),
        }))
    }

    fn sync(&self, paths: Vec<&Path>) -> io::Result<()> {
        if paths.len() > SYNCED_ONE_BY_ONE {
            return Ok(rustix::fs::syncfs(File::open(&self.root)?)?);
        }
        paths
            .into_iter()
            .try_for_each(|path| File::open(path)?.sync_all())
    }
}

pub fn digest_of(content: &Path) -> io::Result<Digest> {
    let hash = blake3::Hasher::new()
        .update_reader(File::open(content)?)?
        .finalize();
    Ok(Digest::from(*hash.as_bytes()))
}

impl Lease {
    /// Holds a content, whether or not it is stored.
    pub fn hold(&self, digest: &Digest) {
        let mut leases = self.0.blobs.leases();
        leases.to_delete.remove(digest);
        *leases.held.entry(digest.clone()).or_default() += 1;
        self.0
            .digests
            .lock()
            .expect("no holder of this lock panics")
            .push(digest.clone());
    }

    /// Stores and holds files from a scratch folder, each with its digest. Returns once all are safe on disk.
    /// A stored content that is damaged is replaced.
    pub fn keep<'a>(
        &self,
        contents: impl IntoIterator<Item = (&'a Digest, &'a Path)>,
    ) -> io::Result<()> {
        let blobs = &self.0.blobs;
        let mut new: BTreeMap<&Digest, &Path> = BTreeMap::new();
        for (digest, content) in contents {
            self.hold(digest);
            if !blobs.is_intact(digest)? {
                new.insert(digest, content);
            }
        }
        blobs
            .leases()
            .unclaimed
            .extend(new.keys().copied().cloned());

        // The contents are synced before they are renamed, because a blob that has its name is
        // taken to be whole.
        blobs.sync(new.values().copied().collect())?;
        let mut folders = BTreeSet::new();
        for (digest, content) in new {
            let path = blobs.path(digest);
            let folder = path.parent().expect("a blob is in a folder");
            if folders.insert(folder.to_owned()) && fs::create_dir(folder).is_ok() {
                folders.insert(blobs.root.clone());
            }
            fs::rename(content, path)?;
        }
        blobs.sync(folders.iter().map(PathBuf::as_path).collect())
    }
}

impl Drop for HeldContents {
    fn drop(&mut self) {
        let mut leases = self.blobs.leases();
        for digest in self
            .digests
            .get_mut()
            .expect("no holder of this lock panics")
        {
            match leases.held.get_mut(digest) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(leases.held.remove(digest)),
            }
        }
    }
}
