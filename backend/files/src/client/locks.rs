//! Takes and releases locks for this machine's programs.
//!
//! The server never waits for a lock, since that would tie up one of its threads for each waiting
//! program. A program that wants to wait is put on a list here, and one thread keeps asking for it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, Once};
use std::time::Duration;

use fuser::{Errno, ReplyEmpty, RequestId};
use rustix::fs::{AtFlags, CWD, StatxFlags};

use super::Remote;
use super::attributes::reply_with_nothing;
use crate::lock;
use crate::protocol::{HandleId, LockKind, NodeId, RangeLock, Request};

const FIRST_PAUSE: Duration = Duration::from_micros(100);
const MAX_PAUSE: Duration = Duration::from_millis(10);

/// A program that waits for a lock.
struct Waiter {
    id: RequestId,
    request: Request,
    reply: ReplyEmpty,
}

#[derive(Default)]
struct Waiters {
    list: Mutex<VecDeque<Waiter>>,
    added: Condvar,
}

pub(super) struct Locks {
    remote: Arc<Remote>,
    device_number: u64,
    waiters: Arc<Waiters>,
    /// The thread that retries is started when a program first has to wait.
    retry_thread: Once,
    /// The owners who may have `fcntl` locks on each file. When any other owner closes the file,
    /// the server need not be told.
    owners: Mutex<HashMap<NodeId, HashSet<u64>>>,
    /// The handles that may have a `flock` lock, each with its file.
    flocked_handles: Mutex<HashMap<HandleId, NodeId>>,
}

impl Locks {
    pub fn new(remote: Arc<Remote>, device_number: u64) -> Self {
        Self {
            remote,
            device_number,
            waiters: Arc::default(),
            retry_thread: Once::new(),
            owners: Mutex::default(),
            flocked_handles: Mutex::default(),
        }
    }

    /// `wait_as` is the id of the kernel's request, if its program wants to wait for the lock.
    pub fn lock_range(
        &self,
        node: NodeId,
        wanted: RangeLock,
        wait_as: Option<RequestId>,
        reply: ReplyEmpty,
    ) {
        lock(&self.owners)
            .entry(node)
            .or_default()
            .insert(wanted.owner);
        self.call_or_wait(Request::SetLock(wanted), wait_as, reply);
    }

    pub fn lock_file(
        &self,
        node: NodeId,
        handle: HandleId,
        kind: LockKind,
        wait_as: Option<RequestId>,
        reply: ReplyEmpty,
    ) {
        if kind == LockKind::Unlocked {
            lock(&self.flocked_handles).remove(&handle);
        } else {
            lock(&self.flocked_handles).insert(handle, node);
        }
        self.call_or_wait(Request::LockFile { handle, kind }, wait_as, reply);
    }

    fn call_or_wait(&self, request: Request, wait_as: Option<RequestId>, reply: ReplyEmpty) {
        let answer = self.remote.call(request.clone());
        match (answer, wait_as) {
            (Err(Errno::EAGAIN), Some(id)) => self.add_waiter(Waiter { id, request, reply }),
            (answer, _) => reply_with_nothing(answer, reply),
        }
    }

    fn add_waiter(&self, waiter: Waiter) {
        lock(&self.waiters.list).push_back(waiter);
        self.waiters.added.notify_one();
        self.retry_thread.call_once(|| {
            let remote = self.remote.clone();
            let waiters = self.waiters.clone();
            std::thread::spawn(move || waiters.keep_retrying(&remote));
        });
    }

    /// Ends the wait of a program that has been signalled. Returns false if it is not on the list
    /// just now.
    pub fn interrupt(&self, id: RequestId) -> bool {
        let mut list = lock(&self.waiters.list);
        let position = list.iter().position(|waiter| waiter.id == id);
        let Some(waiter) = position.and_then(|position| list.remove(position)) else {
            return false;
        };
        waiter.reply.error(Errno::EINTR);
        true
    }

    /// Releases the locks that end when a program closes one descriptor of this handle. The program
    /// waits until this returns.
    pub fn on_close(&self, node: NodeId, handle: HandleId, owner: u64) {
        let had_locks = lock(&self.owners)
            .get_mut(&node)
            .is_some_and(|owners| owners.remove(&owner));
        if had_locks {
            let _ = self.remote.call(Request::ReleaseLocks { node, owner });
        }

        // A flock lock ends with the last descriptor of its handle, but the kernel reports that
        // only after close() has returned. By then the program may have told another machine to go
        // ahead, and HDF5 there fails on a lock that it would not wait for.
        let is_flocked = lock(&self.flocked_handles).contains_key(&handle);
        if is_flocked && !is_open_in_any_process(self.device_number, node) {
            let kind = LockKind::Unlocked;
            let _ = self.remote.call(Request::LockFile { handle, kind });
        }
    }

    /// Forgets a handle that is gone. The server drops the handle's locks with it.
    pub fn on_release(&self, node: NodeId, handle: HandleId) {
        lock(&self.flocked_handles).remove(&handle);
        let mut owners = lock(&self.owners);
        if owners.get(&node).is_some_and(HashSet::is_empty) {
            owners.remove(&node);
        }
    }
}

impl Waiters {
    /// Returns the number of waiters, once there are any.
    fn wait_for_any(&self) -> usize {
        self.added
            .wait_while(lock(&self.list), |list| list.is_empty())
            .expect("no holder of this lock panics")
            .len()
    }

    fn keep_retrying(&self, remote: &Remote) {
        let mut pause = FIRST_PAUSE;
        loop {
            let waiting = self.wait_for_any();
            std::thread::sleep(pause);
            pause = MAX_PAUSE.min(pause * 2);

            for _ in 0..waiting {
                let Some(waiter) = lock(&self.list).pop_front() else {
                    break;
                };
                match remote.call(waiter.request.clone()) {
                    Err(Errno::EAGAIN) => lock(&self.list).push_back(waiter),
                    answer => {
                        reply_with_nothing(answer, waiter.reply);
                        pause = FIRST_PAUSE;
                    }
                }
            }
        }
    }
}

/// Returns whether a process of this user has a descriptor of the file, or has it mapped.
fn is_open_in_any_process(device_number: u64, node: NodeId) -> bool {
    let Ok(processes) = fs::read_dir("/proc") else {
        return true;
    };
    let file = FileId {
        major: rustix::fs::major(device_number),
        minor: rustix::fs::minor(device_number),
        inode: node,
    };
    processes
        .flatten()
        .any(|process| file.is_open_in(&process.path()))
}

#[derive(PartialEq)]
struct FileId {
    major: u32,
    minor: u32,
    inode: u64,
}

impl FileId {
    fn of(path: &Path) -> Option<Self> {
        // Without `STATX_DONT_SYNC`, this would send a request to this very process.
        let stat = rustix::fs::statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::INO).ok()?;
        Some(Self {
            major: stat.stx_dev_major,
            minor: stat.stx_dev_minor,
            inode: stat.stx_ino,
        })
    }

    /// `process` is a process's folder in `/proc`.
    fn is_open_in(&self, process: &Path) -> bool {
        let Ok(descriptors) = fs::read_dir(process.join("fd")) else {
            return false;
        };
        let has_descriptor = descriptors
            .flatten()
            .any(|descriptor| Self::of(&descriptor.path()).as_ref() == Some(self));
        has_descriptor || self.is_mapped_in(process)
    }

    fn is_mapped_in(&self, process: &Path) -> bool {
        let mappings = fs::read(process.join("maps")).unwrap_or_default();
        let columns = format!(" {:02x}:{:02x} {} ", self.major, self.minor, self.inode);
        String::from_utf8_lossy(&mappings).contains(&columns)
    }
}
