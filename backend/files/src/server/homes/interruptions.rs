//! Adds to the journal entry of an interrupted change what it takes to resolve it later.
//!
//! Its client may come back only after others have changed the folder, or after further restarts.
//! So the first process that finds the entry writes down where its own changes begin.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::fs::Stat;
use rustix::time::ClockId;

use super::journal::{Entry, Progress};
use crate::lock;
use crate::protocol::Time;

/// This is longer than a tick of the clock from which the kernel takes a file's times.
const CLOCK_TICK: Duration = Duration::from_millis(20);

struct InterruptedAppend {
    journal: File,
    entry: Entry,
}

/// The changes to one folder that a killed process has left unfinished.
#[derive(Default)]
pub(super) struct Interruptions {
    /// The appends to files that this process has not seen yet, by inode number.
    appends: Mutex<HashMap<u64, InterruptedAppend>>,
    /// If the making of an entry was interrupted, nothing is made before this.
    may_make_at: Option<Instant>,
}

impl Interruptions {
    pub fn add(&mut self, journal: &Path, mut entry: Entry) {
        let open = || File::options().read(true).write(true).open(journal);
        match &mut entry.progress {
            Progress::Making {
                restarted_at: restarted_at @ None,
            } => {
                let now = rustix::time::clock_gettime(ClockId::Realtime);
                *restarted_at = Some(Time {
                    seconds: now.tv_sec,
                    nanoseconds: now.tv_nsec as u32,
                });
                self.may_make_at = Some(Instant::now() + CLOCK_TICK);
                let _ = open().and_then(|journal| entry.write(&journal));
            }
            &mut Progress::Appending {
                inode,
                size_at_restart: None,
                ..
            } => {
                if let Ok(journal) = open() {
                    lock(&self.appends).insert(inode, InterruptedAppend { journal, entry });
                }
            }
            _ => {}
        }
    }

    /// Waits until a new entry's time of birth is sure to be later than the restart.
    pub fn before_making(&self) {
        if let Some(time) = self.may_make_at {
            std::thread::sleep(time.saturating_duration_since(Instant::now()));
        }
    }

    pub fn before_changing(&self, file: &Stat) {
        let mut appends = lock(&self.appends);
        let Some(InterruptedAppend { journal, mut entry }) = appends.remove(&file.st_ino) else {
            return;
        };
        let is_still_there = Entry::read(&journal, entry.call).is_some();
        if is_still_there
            && let Progress::Appending {
                size_at_restart, ..
            } = &mut entry.progress
        {
            *size_at_restart = Some(file.st_size as u64);
            let _ = entry.write(&journal);
        }
    }
}
