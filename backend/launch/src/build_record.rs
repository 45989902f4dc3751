//! Records what a build has read outside its own folder, so that a node can later tell whether it
//! must repeat the build.
//!
//! A record has each path that the build looked at, and also those that it looked for and did not
//! find, since a new header can hide one that is later in the search path. Links are resolved, and
//! every folder and link on the way has an entry of its own.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, StatxTimestamp, statx};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::Assignment;
use crate::mounts::shared_mounts;

/// The folders of the node's own software that every sandbox shows.
const SYSTEM_FOLDERS: [&str; 6] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
];
/// The kernel follows no more links than this in one path.
const MAX_LINKS: u32 = 40;

/// What was at a path when the build looked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum PathState {
    Missing,
    Forbidden,
    Link(PathBuf),
    /// The build only passed through this folder, so other files may come and go there.
    Folder,
    /// The build read the names in this folder.
    ListedFolder {
        changed_ns: i64,
    },
    /// The time of the last change shows an edit that kept the size and the modification time.
    File {
        size: u64,
        modified_ns: i64,
        changed_ns: i64,
    },
}

fn nanoseconds(time: StatxTimestamp) -> i64 {
    time.tv_sec
        .wrapping_mul(1_000_000_000)
        .wrapping_add(time.tv_nsec.into())
}

impl PathState {
    fn of(path: &Path, is_listed: bool) -> io::Result<Self> {
        // NFS would otherwise answer from its cache for up to a minute.
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_FORCE_SYNC;
        let status = match statx(CWD, path, flags, StatxFlags::BASIC_STATS) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => return Ok(Self::Missing),
            Err(Errno::ACCESS) => return Ok(Self::Forbidden),
            status => status?,
        };

        let changed_ns = nanoseconds(status.stx_ctime);
        Ok(match FileType::from_raw_mode(status.stx_mode.into()) {
            FileType::Symlink => Self::Link(path.read_link()?),
            FileType::Directory if is_listed => Self::ListedFolder { changed_ns },
            FileType::Directory => Self::Folder,
            _ => Self::File {
                size: status.stx_size,
                modified_ns: nanoseconds(status.stx_mtime),
                changed_ns,
            },
        })
    }

    fn is_folder(&self) -> bool {
        matches!(self, Self::Folder | Self::ListedFolder { .. })
    }
}

/// Returns the node's folders that a task sees. Each is at the same path inside its sandbox as
/// outside.
pub(crate) fn shown_folders(assignment: &Assignment) -> Vec<PathBuf> {
    let system = SYSTEM_FOLDERS.into_iter().map(PathBuf::from);
    let mpis = assignment.mpis.iter().filter_map(|mpi| mpi.prefix.clone());
    let mounts = shared_mounts::visible_folders(&assignment.task)
        .into_iter()
        .map(|folder| folder.path);
    let cuda = assignment.gpus.software.compiler_path().cloned();
    system.chain(mpis).chain(cuda).chain(mounts).collect()
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reads(BTreeMap<PathBuf, PathState>);

/// Gathers a build's reads from inside its sandbox.
pub(crate) struct Recorder {
    /// The folders in which reads are recorded.
    pub folders: Vec<PathBuf>,
    pub reads: Reads,
}

fn is_beneath_any(path: &Path, folders: &[PathBuf]) -> bool {
    folders
        .iter()
        .any(|folder| path != folder && path.starts_with(folder))
}

impl Recorder {
    /// Records an absolute path as it is just before the build first uses it.
    pub fn record(&mut self, path: &Path, is_opened: bool) -> io::Result<()> {
        let mut reached = PathBuf::new();
        let mut links_left = MAX_LINKS;
        let is_folder = self.walk(&mut reached, path, &mut links_left)?;
        if !is_folder || !is_opened {
            return Ok(());
        }

        // A build opens a folder in order to list it.

        let is_shown = self
            .folders
            .iter()
            .any(|folder| reached.starts_with(folder));
        let is_listed = matches!(
            self.reads.0.get(&reached),
            Some(PathState::ListedFolder { .. })
        );
        if is_shown && !is_listed {
            let state = PathState::of(&reached, true)?;
            self.reads.0.insert(reached, state);
        }
        Ok(())
    }

    /// Goes on from `reached` as the kernel would. Returns whether that ends at a folder.
    fn walk(
        &mut self,
        reached: &mut PathBuf,
        rest: &Path,
        links_left: &mut u32,
    ) -> io::Result<bool> {
        for component in rest.components() {
            match component {
                Component::ParentDir => {
                    reached.pop();
                }
                Component::CurDir => {}
                _ => reached.push(component),
            }
            // What is there differs from one process to the next.
            if reached.starts_with("/proc") {
                return Ok(false);
            }

            let is_folder = match self.state_of(reached)? {
                PathState::Link(target) if *links_left > 0 => {
                    *links_left -= 1;
                    reached.pop();
                    self.walk(reached, &target, links_left)?
                }
                state => state.is_folder(),
            };
            if !is_folder {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn state_of(&mut self, path: &Path) -> io::Result<PathState> {
        if let Some(state) = self.reads.0.get(path) {
            return Ok(state.clone());
        }
        let state = PathState::of(path, false)?;
        if is_beneath_any(path, &self.folders) {
            self.reads.0.insert(path.to_owned(), state.clone());
        }
        Ok(state)
    }
}

#[derive(Serialize, Deserialize)]
pub struct BuildRecord {
    /// Another version of Skep may give compilers other options.
    version: String,
    host_uid: Option<u32>,
    folders: Vec<PathBuf>,
    reads: Reads,
}

impl BuildRecord {
    /// Returns a record, unless `reads` are malformed. They come from inside the sandbox, where the
    /// build could forge them. So they are also refused unless checking them looks only at what the
    /// build could see anyway.
    pub(crate) fn new(assignment: &Assignment, reads: &str) -> Option<Self> {
        let reads: Reads = serde_json::from_str(reads).ok()?;
        let folders = shown_folders(assignment);

        let is_known_folder = |path: &Path| {
            folders.iter().any(|folder| folder == path)
                || reads.0.get(path).is_some_and(PathState::is_folder)
        };
        let is_in_sight = |path: &PathBuf| {
            folders.contains(path)
                || (path.file_name().is_some() && path.parent().is_some_and(is_known_folder))
        };
        if !reads.0.keys().all(is_in_sight) {
            return None;
        }

        Some(Self {
            version: env!("CARGO_PKG_VERSION").into(),
            host_uid: assignment.host_uid(),
            folders,
            reads,
        })
    }

    /// Returns whether the build would find everything as it did. This blocks.
    pub fn is_current(&self) -> bool {
        if self.version != env!("CARGO_PKG_VERSION") {
            return false;
        }
        // A thread of its own takes the owner's id, since NFS seldom lets root read what users may.
        let compared = std::thread::scope(|scope| scope.spawn(|| self.compare_as_owner()).join());
        matches!(compared, Ok(Ok(true)))
    }

    /// Changes the calling thread's ids for good, and returns whether every path is unchanged.
    fn compare_as_owner(&self) -> io::Result<bool> {
        if let Some(uid) = self.host_uid {
            skep_sandbox::become_job_user(uid)?;
        }

        // A folder comes before what is in it, so one that has become a link is never followed.
        for (path, recorded) in &self.reads.0 {
            // A mount may be a link on the node, and is a folder in the sandbox.
            let path = if self.folders.contains(path) && recorded.is_folder() {
                path.join(".")
            } else {
                path.clone()
            };
            let was_listed = matches!(recorded, PathState::ListedFolder { .. });
            if PathState::of(&path, was_listed)? != *recorded {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    /// Returns whether a build that opened `opened` may be reused after `change`.
    fn survives(opened: &str, change: impl Fn(&Path) -> io::Result<()>) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        for version in ["v1", "v2"] {
            fs::create_dir(top.join(version)).unwrap();
            fs::write(top.join(version).join("a.h"), "one").unwrap();
        }
        symlink("v1", top.join("current")).unwrap();

        let mut recorder = Recorder {
            folders: vec![top.clone()],
            reads: Reads::default(),
        };
        recorder.record(&top.join(opened), true).unwrap();
        change(&top).unwrap();
        let version = env!("CARGO_PKG_VERSION").into();
        BuildRecord {
            version,
            host_uid: None,
            folders: recorder.folders,
            reads: recorder.reads,
        }
        .is_current()
    }

    #[test]
    fn a_file_that_the_build_never_looked_for_does_not_matter() {
        assert!(survives("current/a.h", |top| fs::write(
            top.join("v1/b.h"),
            ""
        )));
    }

    #[test]
    fn a_change_behind_a_link_is_seen() {
        assert!(!survives("v2/../current/a.h", |top| fs::write(
            top.join("v1/a.h"),
            "three"
        )));
    }

    #[test]
    fn a_link_that_leads_elsewhere_is_seen() {
        let relink = |top: &Path| {
            fs::remove_file(top.join("current")).and_then(|()| symlink("v2", top.join("current")))
        };
        assert!(!survives("current/a.h", relink));
    }

    #[test]
    fn a_file_that_was_missing_and_has_appeared_is_seen() {
        assert!(!survives("current/b.h", |top| fs::write(
            top.join("v1/b.h"),
            ""
        )));
    }
}
