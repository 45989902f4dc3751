//! Holds a task to the quotas of the home folders that it has bound, where no server sees its
//! writes.
//!
//! While the folders have room, the task runs untouched, and they are measured only when the disk's
//! free space has fallen far enough to matter. Once one is nearly full, `tracer` follows the task's
//! system calls, and fails each write that would pass the quota. A task that gets round the tracer
//! and goes on writing is stopped.

mod calls;
mod folder;
mod processes;
mod tracer;

use std::sync::Arc;
use std::time::Instant;

use nix::unistd::Pid;
use skep_model::{ExceededLimit, UserId};

use self::folder::{BoundFolder, Usage};
use self::processes::Processes;
use self::tracer::Tracer;
use crate::Assignment;

/// Tracing begins with less room than this. A fast writer needs about as much between two looks.
const TRACE_BELOW_BYTES: u64 = 64 << 20;
/// Tracing ends only with this much room, so that it does not keep starting and ending.
const TRACE_UNTIL_BYTES: u64 = 96 << 20;
/// A task is stopped if it adds this much to a folder that is over its quota already.
const MAX_EXCESS_BYTES: u64 = 64 << 20;
const MAX_EXCESS_FILES: u64 = 10_000;

/// How things stood when a folder was found to be over its quota.
#[derive(Clone, Copy)]
struct Overdraft {
    usage: Usage,
    /// The bytes that the task had written to any disk.
    written: u64,
}

pub(super) struct HomeQuota {
    folders: Arc<[BoundFolder]>,
    /// This has an entry for each of the folders.
    overdrafts: Vec<Option<Overdraft>>,
    processes: Processes,
    tracer: Option<Tracer>,
    /// After a tracer has ended, the next one waits until then.
    may_trace_at: Instant,
}

impl HomeQuota {
    /// Returns nothing if the task has no bound folder with a quota of Skep's. Call this before the
    /// task's command starts, so that even its first write to a full folder fails.
    pub fn start(assignment: &Assignment, bubblewrap: u32) -> Option<Self> {
        let homes = assignment.local_homes.as_ref()?;
        let owner = UserId(assignment.task.owner.id.into());
        let processes = Processes::beneath(Pid::from_raw(bubblewrap as i32));
        let mut folders = Vec::new();
        for shown in assignment.task.home.as_ref()?.shown_folders(owner) {
            if let Some(quota) = homes
                .quotas
                .iter()
                .find(|quota| quota.stored == shown.stored)
            {
                folders.push(BoundFolder::new(
                    &homes.root,
                    quota,
                    shown.in_sandbox.into(),
                    processes,
                ));
            }
        }
        if folders.is_empty() {
            return None;
        }

        let mut quota = Self {
            overdrafts: vec![None; folders.len()],
            folders: folders.into(),
            processes,
            tracer: None,
            may_trace_at: Instant::now(),
        };
        quota.update_tracer();
        Some(quota)
    }

    /// Returns a note for the job, if it starts out being traced.
    pub fn note(&self) -> Option<String> {
        let folder = self
            .folders
            .iter()
            .find(|folder| folder.room() < TRACE_BELOW_BYTES)?;
        Some(format!(
            "{} is nearly full. Skep checks the job's writes against its quota, which \
             slows the job down.",
            folder.in_sandbox.display()
        ))
    }

    /// Returns how many bytes can be written to the disk before [`Self::check`] must be called
    /// again.
    pub fn safe_bytes(&self) -> u64 {
        // The tracer does the urgent work, so an idle shell in a full folder costs few wake-ups.
        if self.tracer.is_some() {
            return 4 * MAX_EXCESS_BYTES;
        }
        let steps = self.folders.iter().map(|folder| self.step_of(folder));
        steps.min().unwrap_or(u64::MAX)
    }

    /// Returns by how much the disk's free space must fall for the folder to be measured again.
    fn step_of(&self, folder: &BoundFolder) -> u64 {
        if self.tracer.is_some() {
            return MAX_EXCESS_BYTES;
        }
        folder
            .room()
            .saturating_sub(TRACE_BELOW_BYTES / 2)
            .max(TRACE_BELOW_BYTES / 2)
    }

    /// Measures the folders that are due, and starts or ends the tracing.
    pub fn check(&mut self) -> Option<ExceededLimit> {
        for (index, folder) in self.folders.clone().iter().enumerate() {
            let measured = folder.measure_if_due(self.step_of(folder), self.tracer.is_some());
            if let Some(usage) = measured
                && self.keeps_overdrawing(index, usage)
            {
                return Some(ExceededLimit::HomeQuota);
            }
        }
        self.update_tracer();
        None
    }

    /// Other tasks write to the same folder, so this one is blamed only if it has written too.
    fn keeps_overdrawing(&mut self, index: usize, usage: Usage) -> bool {
        let limit = self.folders[index].limit;
        let has_too_many_bytes = usage.stored_bytes > limit.bytes;
        let has_too_many_files = usage.amount.files > limit.files;
        let overdraft = &mut self.overdrafts[index];
        if !has_too_many_bytes && !has_too_many_files {
            *overdraft = None;
            return false;
        }

        let written = self.processes.written_bytes();
        let start = overdraft.get_or_insert(Overdraft {
            usage,
            written: written.unwrap_or(0),
        });
        // A process that hides its count from us gets the blame.
        let written_since = written.map_or(u64::MAX, |now| now.saturating_sub(start.written));
        let added_bytes = usage.stored_bytes.saturating_sub(start.usage.stored_bytes);
        let added_files = usage.amount.files.saturating_sub(start.usage.amount.files);
        let has_grown = (has_too_many_bytes && added_bytes > MAX_EXCESS_BYTES)
            || (has_too_many_files && added_files > MAX_EXCESS_FILES);
        if !has_grown {
            return false;
        }

        *overdraft = None;
        written_since > added_bytes.min(MAX_EXCESS_BYTES) / 2
    }

    fn update_tracer(&mut self) {
        if let Some(ended) = self.tracer.take_if(|tracer| tracer.has_ended()) {
            self.may_trace_at = Instant::now() + ended.into_pause();
        }
        let least_room = self
            .folders
            .iter()
            .map(BoundFolder::room)
            .min()
            .unwrap_or(u64::MAX);
        match &self.tracer {
            Some(tracer) => tracer.set_needed(least_room < TRACE_UNTIL_BYTES),
            None if least_room < TRACE_BELOW_BYTES && Instant::now() >= self.may_trace_at => {
                // Without a tracer, the task is still stopped if it keeps writing.
                self.tracer = Tracer::start(self.processes, self.folders.clone()).ok();
            }
            None => {}
        }
    }
}
