//! Reads the variables of one launch's ranks, and checks the buffers that they have published.
//!
//! The programs are the job's, so each piece of work has a deadline, and a thread of its own whose
//! failure loses nothing else.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use skep_debuginfo::DebugInfo;
use skep_diagnosis::{CallSiteTable, RecordHeader, STILL_MS};
use skep_model::{FindingKind, FrameVariables, RankSnapshot, Violation};
use skep_sandbox::WORK_DIR;

use super::interrupt::interrupt;
use super::rank::WatchedRank;
use crate::inside::locate::own_modules;

/// About this many of a launch's ranks are read, on all of its nodes together.
const MAX_READ_RANKS: usize = 64;
/// A deadlock is reported later by the time that its ranks take to read.
const READ_TIMEOUT: Duration = Duration::from_secs(1);
/// Ranks often wait without being deadlocked. Reading those may take one part in this many of the
/// launch's time, beyond the first `READ_TIMEOUT`.
const WAITING_SHARE: u32 = 200;
/// The buffers of all of the launch's ranks are checked within this time.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// A rank's variables at one moment.
pub(super) struct ReadFrames {
    frames: Vec<FrameVariables>,
    occasion: Occasion,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    /// The rank was waiting. The values hold for as long as it has this progress.
    Wait(u64),
    OwnFailure,
    OthersFailure,
}

impl ReadFrames {
    pub fn add_to(&self, snapshot: &mut RankSnapshot) {
        if !matches!(self.occasion, Occasion::Wait(progress) if progress != snapshot.progress) {
            snapshot.frames.clone_from(&self.frames);
            snapshot.has_failed = self.occasion == Occasion::OwnFailure;
        }
    }
}

pub(super) struct Inspector {
    debug_info: DebugInfo,
    /// The folder in which the ranks began.
    folder: PathBuf,
    started: Instant,
    spent_on_waits: Duration,
    spent_on_checks: Duration,
    read_failures: usize,
}

impl Inspector {
    pub fn new(program: &Path, folder: &Path) -> Self {
        Self {
            debug_info: DebugInfo::new(own_modules(program)),
            folder: folder.to_owned(),
            started: Instant::now(),
            spent_on_waits: Duration::ZERO,
            spent_on_checks: Duration::ZERO,
            read_failures: 0,
        }
    }

    /// Reads some of the ranks that have waited for a while, without disturbing them. `snapshots`
    /// are those of the ranks that have a record.
    pub fn read_waiting(
        &mut self,
        ranks: &mut [WatchedRank],
        snapshots: &[RankSnapshot],
        world_size: u32,
    ) {
        if self.read_failures > 0
            || self.spent_on_waits > READ_TIMEOUT + self.started.elapsed() / WAITING_SHARE
        {
            return;
        }
        let chosen = choose_waiting(snapshots, quota(ranks.len(), world_size));
        let began = Instant::now();
        isolated(|| {
            for rank in ranks {
                let Some(snapshot) = chosen.iter().find(|snapshot| snapshot.rank == rank.number)
                else {
                    rank.frames = None;
                    continue;
                };
                let occasion = Occasion::Wait(snapshot.progress);
                if rank
                    .frames
                    .as_ref()
                    .is_none_or(|known| known.occasion != occasion)
                {
                    let frames = self.read_in_place(rank, began + READ_TIMEOUT);
                    rank.frames = frames.map(|frames| ReadFrames { frames, occasion });
                }
            }
        });
        self.spent_on_waits += began.elapsed();
    }

    /// Reads the ranks that are failing. After the first failure it reads some of the others too,
    /// before the launcher kills them.
    pub fn read_failing(&mut self, ranks: &mut [WatchedRank]) {
        let deadline = Instant::now() + READ_TIMEOUT;
        let is_first = self.read_failures == 0;
        isolated(|| {
            let mut others_quota = 0;
            let rank_count = ranks.len();
            for rank in &mut *ranks {
                let is_read = rank
                    .frames
                    .as_ref()
                    .is_some_and(|known| known.occasion == Occasion::OwnFailure);
                if let Some(header) = RecordHeader::of(&rank.record)
                    && header.is_failing()
                    && !is_read
                    && self.read_failures < MAX_READ_RANKS
                    && let Some(frames) = self.read_in_place(rank, deadline)
                {
                    rank.frames = Some(ReadFrames {
                        frames,
                        occasion: Occasion::OwnFailure,
                    });
                    self.read_failures += 1;
                    others_quota = quota(rank_count, header.size());
                }
            }
            if is_first && others_quota > 0 {
                self.read_others(ranks, others_quota, deadline);
            }
        });
    }

    /// Reads the last rank and the first ones.
    fn read_others(&mut self, ranks: &mut [WatchedRank], quota: usize, deadline: Instant) {
        let mut others: Vec<&mut WatchedRank> = ranks.iter_mut().collect();
        others.retain(|rank| {
            rank.frames
                .as_ref()
                .is_none_or(|known| known.occasion != Occasion::OwnFailure)
        });
        others.sort_by_key(|rank| rank.number);
        let last = others.pop();
        for rank in last.into_iter().chain(others).take(quota) {
            let frames = self
                .read_in_place(rank, deadline)
                .or_else(|| self.read_interrupted(rank, deadline));
            rank.frames = frames.map(|frames| ReadFrames {
                frames,
                occasion: Occasion::OthersFailure,
            });
        }
    }

    /// Returns `None` unless the rank stays inside one MPI call, or inside its crash handler.
    fn read_in_place(
        &mut self,
        rank: &WatchedRank,
        deadline: Instant,
    ) -> Option<Vec<FrameVariables>> {
        let before = RecordHeader::of(&rank.record)?;
        let frames = self.read(before.pid(), &before.registers(&rank.record)?, deadline)?;
        let after = RecordHeader::of(&rank.record)?;
        let has_stayed = if before.is_failing() {
            after.is_failing()
        } else {
            after.progress() == before.progress()
        };
        has_stayed.then_some(frames)
    }

    fn read_interrupted(
        &mut self,
        rank: &WatchedRank,
        deadline: Instant,
    ) -> Option<Vec<FrameVariables>> {
        let pid = RecordHeader::of(&rank.record)?.pid();
        self.read(pid, &interrupt(pid, deadline)?, deadline)
    }

    fn read(
        &mut self,
        pid: i32,
        registers: &skep_model::Registers,
        deadline: Instant,
    ) -> Option<Vec<FrameVariables>> {
        let mut frames = self.debug_info.variables(pid, registers, deadline);
        for file in frames.iter_mut().filter_map(|frame| frame.file.as_mut()) {
            if let Ok(path_in_job) = Path::new(file).strip_prefix(WORK_DIR) {
                *file = path_in_job.to_string_lossy().into_owned();
            }
        }
        (!frames.is_empty()).then_some(frames)
    }

    /// Adds the mistakes in the use of the rank's buffers to its last snapshot.
    pub fn check_buffers(
        &mut self,
        rank: &WatchedRank,
        sites: &mut CallSiteTable,
        snapshot: &mut RankSnapshot,
    ) {
        let Some(header) = RecordHeader::of(&rank.record) else {
            return;
        };
        let buffers = header.buffer_uses(&rank.record, sites);
        if buffers.is_empty() {
            return;
        }
        let began = Instant::now();
        let deadline = began + CHECK_TIMEOUT.saturating_sub(self.spent_on_checks);
        isolated(|| {
            let mut accused_sites = HashSet::new();
            for mut buffer in buffers {
                buffer.module = self.folder.join(&buffer.module);
                if !accused_sites.contains(&buffer.site)
                    && let Some(violation) = self.debug_info.check_buffer(&buffer, deadline)
                {
                    accused_sites.insert(buffer.site);
                    add_violation(&mut snapshot.violations, violation);
                }
            }
        });
        self.spent_on_checks += began.elapsed();
    }
}

/// Returns this node's share of the ranks that are read.
fn quota(local_ranks: usize, world_size: u32) -> usize {
    (MAX_READ_RANKS * local_ranks)
        .div_ceil(world_size.max(1) as usize)
        .clamp(2, MAX_READ_RANKS)
}

/// Chooses one rank for each line, and then the last rank and the first ones.
fn choose_waiting(snapshots: &[RankSnapshot], quota: usize) -> Vec<&RankSnapshot> {
    // With several threads, the saved registers may be those of a call that has returned.
    let mut waiting: Vec<_> = snapshots
        .iter()
        .filter(|rank| rank.still_ms >= STILL_MS && !rank.has_threads)
        .collect();
    waiting.sort_by_key(|rank| rank.rank);
    let last = waiting.last().map(|rank| rank.rank);
    let mut seen_sites = HashSet::new();
    waiting.sort_by_cached_key(|rank| (!seen_sites.insert(rank.site), Some(rank.rank) != last));
    waiting.truncate(quota);
    waiting
}

/// One mistake must give one finding. This one names the variable, so it replaces an overrun that
/// the probe has seen, and yields to a wrong argument, from which it may follow.
fn add_violation(violations: &mut Vec<Violation>, violation: Violation) {
    let is_cause = |kind| {
        matches!(
            kind,
            FindingKind::InvalidArgument | FindingKind::WindowAccess
        )
    };
    if violations
        .iter()
        .any(|known| known.site == violation.site && is_cause(known.kind))
    {
        return;
    }
    let is_effect = |kind| {
        matches!(
            kind,
            FindingKind::BufferOverrun
                | FindingKind::BufferType
                | FindingKind::OverlappingBuffers
                | FindingKind::BufferInUse
        )
    };
    violations.retain(|known| {
        let is_at_the_site =
            known.site == violation.site || known.other_site == Some(violation.site);
        !(is_at_the_site && is_effect(known.kind))
    });
    violations.push(violation);
}

/// Runs `work` on a thread of its own. When that ends, the ranks that it has interrupted go on.
fn isolated(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        if let Ok(thread) = std::thread::Builder::new().spawn_scoped(scope, work) {
            let _ = thread.join();
        }
    });
}
