//! What a build has read outside its own folder, by which a node can later tell whether to repeat it.
//!
//! A record has each path that the build looked at, and also those that it looked for and did not find,
//! since a new header can hide one that is later in the search path. Links are resolved, and every
//! folder and link on the way has an entry of its own.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, StatxTimestamp, statx};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::Assignment;
use crate::mounts::shared_mounts;
use crate::supervisor::sandbox;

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum State {
    Missing,
    Forbidden,
    Link(PathBuf),
    /// The build only passed through it, so other files may come and go there.
    Folder,
    /// The build read the names in it.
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

impl State {
    fn of(path: &Path, is_listed: bool) -> io::Result<Self> {
        // NFS would otherwise answer from its cache for up to a minute.
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_FORCE_SYNC;
        let found = match statx(CWD, path, flags, StatxFlags::BASIC_STATS) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => return Ok(Self::Missing),
            Err(Errno::ACCESS) => return Ok(Self::Forbidden),
            found => found?,
        };
        let changed_ns = nanoseconds(found.stx_ctime);
        Ok(match FileType::from_raw_mode(found.stx_mode.into()) {
            FileType::Symlink => Self::Link(path.read_link()?),
            FileType::Directory if is_listed => Self::ListedFolder { changed_ns },
            FileType::Directory => Self::Folder,
            _ => Self::File {
                size: found.stx_size,
                modified_ns: nanoseconds(found.stx_mtime),
                changed_ns,
            },
        })
    }

    fn is_folder(&self) -> bool {
        matches!(self, Self::Folder | Self::ListedFolder { .. })
    }
}

/// The node's folders that a task sees. Each is at the same path inside its sandbox as outside.
pub(crate) fn shown_folders(assignment: &Assignment) -> Vec<PathBuf> {
    let system = SYSTEM_FOLDERS.into_iter().map(PathBuf::from);
    let mpis = assignment.mpis.iter().filter_map(|mpi| mpi.prefix.clone());
    let mounts = shared_mounts::visible_folders(&assignment.task)
        .into_iter()
        .map(|(folder, _)| folder);
    system.chain(mpis).chain(mounts).collect()
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reads(BTreeMap<PathBuf, State>);

/// Gathers a build's reads from inside its sandbox.
pub(crate) struct Recorder {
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
    pub fn note(&mut self, path: &Path, is_opened: bool) -> io::Result<()> {
        let mut reached = PathBuf::new();
        let mut links_left = MAX_LINKS;
        if !self.walk(&mut reached, path, &mut links_left)? || !is_opened {
            return Ok(());
        }

        let is_shown = self
            .folders
            .iter()
            .any(|folder| reached.starts_with(folder));
        if is_shown && !matches!(self.reads.0.get(&reached), Some(State::ListedFolder { .. })) {
            let state = State::of(&reached, true)?;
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
                Component::ParentDir => _ = reached.pop(),
                Component::CurDir => {}
                _ => reached.push(component),
            }
            // What is there differs from one process to the next.
            if reached.starts_with("/proc") {
                return Ok(false);
            }
            let is_folder = match self.state_of(reached)? {
                State::Link(target) if *links_left > 0 => {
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

    fn state_of(&mut self, path: &Path) -> io::Result<State> {
        if let Some(state) = self.reads.0.get(path) {
            return Ok(state.clone());
        }
        let state = State::of(path, false)?;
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
    /// `reads` come from inside the sandbox, where the build could forge them. They are refused unless
    /// checking them looks only at what the build could see anyway.
    pub(crate) fn new(assignment: &Assignment, reads: &str) -> Option<Self> {
        let reads: Reads = serde_json::from_str(reads).ok()?;
        let folders = shown_folders(assignment);

        let is_known_folder = |path: &Path| {
            folders.iter().any(|folder| folder == path)
                || reads.0.get(path).is_some_and(State::is_folder)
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
            host_uid: sandbox::host_uid(&assignment.task),
            folders,
            reads,
        })
    }

    /// Whether the build would find everything as it did. It blocks.
    pub fn is_current(&self) -> bool {
        // A folder comes before what is in it, so one that has become a link is never followed.
        let compare = || {
            self.host_uid
                .map(skep_sandbox::become_job_user)
                .transpose()?;
            for (path, then) in &self.reads.0 {
                // A mount may be a link on the node, and is a folder in the sandbox.
                let path = if self.folders.contains(path) && then.is_folder() {
                    path.join(".")
                } else {
                    path.clone()
                };
                if State::of(&path, matches!(then, State::ListedFolder { .. }))? != *then {
                    return Ok(false);
                }
            }
            io::Result::Ok(true)
        };

        // A thread of its own takes the owner's id, since NFS seldom lets root read what users may.
        self.version == env!("CARGO_PKG_VERSION")
            && std::thread::scope(|scope| matches!(scope.spawn(compare).join(), Ok(Ok(true))))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    /// Whether a build that opened `opened` may be reused after `change`.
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
        recorder.note(&top.join(opened), true).unwrap();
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
