//! Follows the progress of one rank, by sampling its record.

use std::fs::File;
use std::time::{Duration, Instant};

use procfs::process::Process;
use rustix::time::{ClockId, clock_gettime};
use skep_diagnosis::{
    CallSiteTable, Detail, ProcessFacts, RecordHeader, STILL_MS, read_record, trim_rank,
};
use skep_model::RankSnapshot;

use super::inspector::ReadFrames;
use super::parked::ParkedThreads;
use crate::cpu_time::ticks_to_ms;
use crate::ipc::MessageSocket;

/// A loop may sleep between its polls, so a rank counts as polling for this long after one.
const MAX_POLLING_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct WatchedRank {
    pub number: u32,
    /// The wrapper writes to this socket or closes it when the rank has ended.
    pub wrapper: MessageSocket,
    pub record: File,
    pub frames: Option<ReadFrames>,
    last_sample: Option<Sample>,
    /// The time at which the rank was last seen to poll without making progress.
    polled_at: Option<Instant>,
    /// The rank's processor time when it was first seen still.
    cpu_ms_before: Option<u64>,
    /// The first look that found the rank's other threads as they have been since.
    parked: Option<ParkedThreads>,
}

#[derive(Clone, Copy)]
struct Sample {
    header: RecordHeader,
    /// The time since which the rank's progress has been what `header` shows.
    unchanged_since: Instant,
}

/// A rank's snapshot, with the number of ranks that its record gives for the launch.
pub(super) struct Reading {
    pub snapshot: RankSnapshot,
    pub world_size: u32,
}

impl WatchedRank {
    pub fn new(number: u32, wrapper: MessageSocket, record: File) -> Self {
        Self {
            number,
            wrapper,
            record,
            frames: None,
            last_sample: None,
            polled_at: None,
            cpu_ms_before: None,
            parked: None,
        }
    }

    pub fn sample(&mut self, now: Instant) {
        let Some(header) = RecordHeader::of(&self.record) else {
            self.last_sample = None;
            return;
        };
        let Some(earlier) = self.sample_without_progress(&header) else {
            self.polled_at = None;
            self.parked = None;
            self.cpu_ms_before = None;
            self.last_sample = Some(Sample {
                header,
                unchanged_since: now,
            });
            return;
        };

        if earlier.header.polls() != header.polls() {
            self.polled_at = Some(now);
        }
        if header.is_computing() {
            self.cpu_ms_before = None;
        } else if self.cpu_ms_before.is_none() {
            self.cpu_ms_before = ProcessUsage::of(&header).map(|usage| usage.cpu_ms);
        }
        self.last_sample = Some(Sample { header, ..earlier });

        match (self.parked_threads(&header), &self.parked) {
            (Some(parked), Some(earlier)) if parked.is_same_as(earlier) => {}
            (parked, _) => self.parked = parked,
        }
    }

    fn parked_threads(&self, header: &RecordHeader) -> Option<ParkedThreads> {
        ParkedThreads::of(header.pid(), &header.threads_in_mpi(&self.record)?)
    }

    fn have_threads_stayed_parked(&self, header: &RecordHeader) -> bool {
        self.parked.as_ref().is_some_and(|earlier| {
            self.parked_threads(header)
                .is_some_and(|parked| parked.has_lasted_since(earlier))
        })
    }

    /// Returns the last sample, if `header` shows no progress since then.
    fn sample_without_progress(&self, header: &RecordHeader) -> Option<Sample> {
        self.last_sample
            .filter(|sample| sample.header.progress() == header.progress())
    }

    /// Returns the rank's progress, if it has been in one call for a while.
    pub fn progress_if_still(&self, now: Instant) -> Option<u64> {
        let sample = self.last_sample?;
        let unchanged_ms = (now - sample.unchanged_since).as_millis();
        let is_still = !sample.header.is_computing() && unchanged_ms >= STILL_MS.into();
        is_still.then(|| sample.header.progress())
    }

    /// Reads the rank's record, and adds its call sites to `sites`.
    pub fn read(&self, detail: Detail, sites: &mut CallSiteTable) -> Option<Reading> {
        let header = RecordHeader::of(&self.record)?;
        let unchanged_since = self
            .sample_without_progress(&header)
            .map(|sample| sample.unchanged_since);
        let usage = ProcessUsage::of(&header);

        let now = clock_gettime(ClockId::Monotonic);
        let has_polled_lately = self
            .polled_at
            .is_some_and(|time| time.elapsed() < MAX_POLLING_PAUSE);
        let facts = ProcessFacts {
            now_ns: now.tv_sec * 1_000_000_000 + now.tv_nsec,
            is_polling: unchanged_since.is_some() && has_polled_lately,
            threads: usage.map_or(0, |usage| usage.threads),
            are_other_threads_parked: unchanged_since.is_some()
                && self.have_threads_stayed_parked(&header),
        };
        let still_cpu_ms = match (usage, self.cpu_ms_before) {
            (Some(usage), Some(before)) if unchanged_since.is_some() => {
                usage.cpu_ms.saturating_sub(before)
            }
            _ => 0,
        };

        let mut snapshot = RankSnapshot {
            rank: self.number,
            is_gone: usage.is_none(),
            still_ms: unchanged_since.map_or(0, |since| since.elapsed().as_millis() as u64),
            still_cpu_ms,
            ..read_record(&self.record, header, &facts, detail, sites)
        };
        let world_size = header.size();
        trim_rank(&mut snapshot, world_size);
        Some(Reading {
            snapshot,
            world_size,
        })
    }
}

#[derive(Clone, Copy)]
struct ProcessUsage {
    cpu_ms: u64,
    threads: i64,
}

impl ProcessUsage {
    /// Returns `None` if the rank's process has ended.
    fn of(header: &RecordHeader) -> Option<Self> {
        let stat = Process::new(header.pid()).ok()?.stat().ok()?;
        if stat.state == 'Z' {
            return None;
        }
        Some(Self {
            cpu_ms: ticks_to_ms(stat.utime + stat.stime),
            threads: stat.num_threads,
        })
    }
}
