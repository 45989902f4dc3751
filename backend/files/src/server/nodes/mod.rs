//! The files and directories that one client has looked up.
//!
//! A node is reached through an `O_PATH` descriptor, which stays right when the file is renamed or
//! deleted. A client may know more files than a process may have descriptors, though. So only
//! open files, recently used nodes and a number of directories keep theirs. Any other node is found
//! again by its last known name, and is stale if another file has that name by now. The client's
//! kernel answers a stale node by looking its path up anew.

mod search;

use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatxFlags, StatxTimestamp};
use rustix::io::{Errno, Result};

use crate::protocol::{
    Attributes, EntryName, KnownNode, MAX_RESTORED_NODES, NodeId, ROOT, Reply, Time, is_plain_name,
};

/// This many of the latest lookups keep their descriptors.
const MAX_RECENT: usize = 128;
/// A descriptor keeps a deleted file's disk space, so a lookup keeps its descriptor only briefly.
const RECENT_TIMEOUT: Duration = Duration::from_secs(2);
/// This is longer than a tick of the clock from which the kernel takes a file's times.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// A path of 4096 bytes has no more parts than this.
const MAX_DEPTH: usize = 2048;
/// No file system of Linux has longer names.
const MAX_NAME_BYTES: usize = 1024;

/// How much the server keeps for one client.
#[derive(Clone, Copy)]
pub(super) struct Retention {
    /// The most directories that keep their descriptors for as long as the client knows them.
    directories: usize,
    nodes: usize,
    /// Whether the export is searched for a node that no longer has its last known name.
    searches: bool,
}

impl Retention {
    pub const JOB: Self = Self {
        directories: 512,
        nodes: usize::MAX,
        searches: false,
    };
    /// One process serves all homes, so it keeps less for each client, and loses it in a restart.
    pub const HOME: Self = Self {
        directories: 64,
        nodes: 2 * MAX_RESTORED_NODES,
        searches: true,
    };
}

struct Node {
    /// The node's last known name.
    entry: EntryName,
    generation: u32,
    is_directory: bool,
    /// The number of lookups that the client's kernel has yet to forget.
    lookups: u64,
    descriptor: Weak<OwnedFd>,
    /// Whether the export has been searched for the node in vain.
    is_lost: bool,
}

struct RecentDescriptor {
    used_at: Instant,
    _descriptor: Arc<OwnedFd>,
}

pub(super) struct Nodes {
    root: Arc<OwnedFd>,
    root_inode: u64,
    retention: Retention,
    known: HashMap<NodeId, Node>,
    /// This and `recent` are what keep the descriptors of nodes open.
    directories: HashMap<NodeId, Arc<OwnedFd>>,
    recent: VecDeque<RecentDescriptor>,
}

/// Returns a path by which calls that take no descriptor reach exactly the file of this one.
pub(super) fn path_of(descriptor: impl AsFd) -> String {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd())
}

fn is_directory(mode: u32) -> bool {
    FileType::from_raw_mode(mode) == FileType::Directory
}

/// Opens one entry of a directory as a node. A symbolic link is opened itself, and not followed.
pub(super) fn open_entry(directory: impl AsFd, name: &[u8]) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(directory, name, flags, Mode::empty())
}

pub(crate) fn attributes(descriptor: impl AsFd) -> Result<Attributes> {
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
    let stat = rustix::fs::statx(descriptor, "", AtFlags::EMPTY_PATH, wanted)?;
    let time = |stamp: StatxTimestamp| Time {
        seconds: stamp.tv_sec,
        nanoseconds: stamp.tv_nsec,
    };
    let changed = Duration::new(stat.stx_ctime.tv_sec as u64, stat.stx_ctime.tv_nsec);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Ok(Attributes {
        node: stat.stx_ino,
        generation: stat.stx_btime.tv_sec as u32 ^ stat.stx_btime.tv_nsec,
        mode: stat.stx_mode.into(),
        links: stat.stx_nlink,
        size: stat.stx_size,
        blocks: stat.stx_blocks,
        accessed: time(stat.stx_atime),
        modified: time(stat.stx_mtime),
        changed: time(stat.stx_ctime),
        has_stable_ctime: now.saturating_sub(changed) > CLOCK_TICK,
    })
}

impl Nodes {
    pub fn new(root: Arc<OwnedFd>, retention: Retention) -> Result<Self> {
        Ok(Self {
            root_inode: attributes(&root)?.node,
            root,
            retention,
            known: HashMap::new(),
            directories: HashMap::new(),
            recent: VecDeque::new(),
        })
    }

    /// The root must have the id 1, so it swaps ids with whatever has that inode number.
    pub fn id_of(&self, inode: u64) -> NodeId {
        match inode {
            ROOT => self.root_inode,
            _ if inode == self.root_inode => ROOT,
            _ => inode,
        }
    }

    /// Returns the directory that holds `entry`. This is where every name from a client is checked.
    pub fn parent_of(&mut self, entry: &EntryName) -> Result<Arc<OwnedFd>> {
        if !is_plain_name(&entry.name) {
            return Err(Errno::INVAL);
        }
        self.descriptor(entry.parent)
    }

    pub fn descriptor(&mut self, id: NodeId) -> Result<Arc<OwnedFd>> {
        self.descriptor_by_name(id).or_else(|_| self.search(id))
    }

    fn search(&mut self, id: NodeId) -> Result<Arc<OwnedFd>> {
        let inode = self.id_of(id);
        let node = self.known.get_mut(&id).ok_or(Errno::STALE)?;
        if !self.retention.searches || node.is_lost {
            return Err(Errno::STALE);
        }
        let found = search::find(&self.root, inode, node.generation);
        node.is_lost = found.is_none();
        let found = found.ok_or(Errno::STALE)?;

        // A directory that was this hard to find takes the place of any other.
        if node.is_directory
            && self.directories.len() == self.retention.directories
            && let Some(&other) = self.directories.keys().next()
        {
            self.directories.remove(&other);
        }
        self.keep_descriptor(id, found)
    }

    /// Does what [`Self::descriptor`] does, but never searches.
    pub fn descriptor_by_name(&mut self, id: NodeId) -> Result<Arc<OwnedFd>> {
        // Climb to the nearest node that has a descriptor, and then open the ones on the way back.
        let mut closed = Vec::new();
        let mut current = id;
        let mut descriptor = loop {
            if current == ROOT {
                break self.root.clone();
            }
            let node = self.known.get(&current).ok_or(Errno::STALE)?;
            if let Some(descriptor) = node.descriptor.upgrade() {
                break descriptor;
            }
            // Names that are out of date can form a circle.
            if closed.len() == MAX_DEPTH {
                return Err(Errno::STALE);
            }
            closed.push(current);
            current = node.entry.parent;
        };

        for id in closed.into_iter().rev() {
            let node = &self.known[&id];
            let opened = open_entry(&descriptor, &node.entry.name).map_err(|_| Errno::STALE)?;
            let found = attributes(&opened)?;
            if self.id_of(found.node) != id || found.generation != node.generation {
                return Err(Errno::STALE);
            }
            descriptor = self.keep_descriptor(id, opened)?;
        }
        Ok(descriptor)
    }

    pub fn look_up(&mut self, entry: EntryName) -> Result<Reply> {
        let opened = open_entry(&*self.parent_of(&entry)?, &entry.name)?;
        let found = attributes(&opened)?;
        let moved_from = self.old_name_of_directory(&entry, &found);

        let attributes = self.add(entry, opened, found)?;
        Ok(match moved_from {
            Some(from) => Reply::Moved { attributes, from },
            None => Reply::Attributes(attributes),
        })
    }

    /// If what was found at `entry` is a directory that the client knows under another parent,
    /// returns the name that the client knows.
    fn old_name_of_directory(&self, entry: &EntryName, found: &Attributes) -> Option<EntryName> {
        let known = self.known.get(&self.id_of(found.node))?;
        let has_moved = known.entry.parent != entry.parent && known.generation == found.generation;
        (has_moved && is_directory(found.mode)).then(|| known.entry.clone())
    }

    /// Counts one lookup of the file that `opened` is an `O_PATH` descriptor of.
    pub fn add(
        &mut self,
        entry: EntryName,
        opened: OwnedFd,
        found: Attributes,
    ) -> Result<Attributes> {
        let node = self.id_of(found.node);
        let attributes = Attributes { node, ..found };
        self.count_lookups(KnownNode::new(entry, &attributes))?;
        self.keep_descriptor(node, opened)?;
        Ok(attributes)
    }

    /// Takes a client's word for a node, unless it is known already. The name is checked against
    /// the file when the node is first used.
    pub fn restore(&mut self, node: KnownNode) -> Result<()> {
        if self.known.contains_key(&node.id) {
            return Ok(());
        }
        self.count_lookups(node)
    }

    /// Adds to a node's lookups, and records its name.
    pub fn count_lookups(&mut self, new: KnownNode) -> Result<()> {
        let name = &new.entry.name;
        if !is_plain_name(name) || name.len() > MAX_NAME_BYTES {
            return Err(Errno::INVAL);
        }
        let earlier = self.known.remove(&new.id);
        if self.known.len() >= self.retention.nodes {
            self.drop_unused_nodes();
        }

        let earlier_lookups = earlier.as_ref().map_or(0, |node| node.lookups);
        let node = Node {
            entry: new.entry,
            generation: new.generation,
            is_directory: new.is_directory,
            lookups: new.lookups.saturating_add(earlier_lookups),
            descriptor: earlier.map(|node| node.descriptor).unwrap_or_default(),
            is_lost: false,
        };
        self.known.insert(new.id, node);
        Ok(())
    }

    /// Makes nodes without a descriptor stale. It spares directories if it can, since any of them
    /// may be a program's working directory.
    fn drop_unused_nodes(&mut self) {
        let is_used = |node: &Node| node.descriptor.strong_count() > 0;
        self.known
            .retain(|_, node| node.is_directory || is_used(node));
        if self.known.len() > self.retention.nodes / 2 {
            self.known.retain(|_, node| is_used(node));
        }
    }

    /// Keeps a descriptor for a known node: the one that it has already, or else `opened`.
    pub fn keep_descriptor(&mut self, id: NodeId, opened: OwnedFd) -> Result<Arc<OwnedFd>> {
        let node = self.known.get_mut(&id).ok_or(Errno::STALE)?;
        let descriptor = node.descriptor.upgrade().unwrap_or_else(|| opened.into());
        node.descriptor = Arc::downgrade(&descriptor);

        if node.is_directory && self.directories.len() < self.retention.directories {
            self.directories.insert(id, descriptor.clone());
        } else {
            if self.recent.len() == MAX_RECENT {
                self.recent.pop_front();
            }
            self.recent.push_back(RecentDescriptor {
                used_at: Instant::now(),
                _descriptor: descriptor.clone(),
            });
        }
        Ok(descriptor)
    }

    /// Records the new name of what the client has just renamed to `entry`, and returns its id.
    pub fn record_rename(&mut self, directory: &OwnedFd, entry: EntryName) -> Option<NodeId> {
        let stat = rustix::fs::statat(directory, &*entry.name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let id = self.id_of(stat.st_ino);
        self.known.get_mut(&id)?.entry = entry;
        Some(id)
    }

    pub fn forget(&mut self, id: NodeId, lookups: u64) {
        let Some(node) = self.known.get_mut(&id) else {
            return;
        };
        node.lookups = node.lookups.saturating_sub(lookups);
        if node.lookups == 0 {
            self.known.remove(&id);
            self.directories.remove(&id);
        }
    }

    pub fn close_idle_descriptors(&mut self) {
        self.recent
            .retain(|recent| recent.used_at.elapsed() < RECENT_TIMEOUT);
    }
}
