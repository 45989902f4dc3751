//! What the watcher keeps of one `mpirun`'s ranks on this node.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use skep_diagnosis::{
    CallSiteTable, Detail, ProcessFacts, RawSite, RecordHeader, STILL_MS, read_record, trim_rank,
};
use skep_model::{CallSite, LaunchRecords, RankSnapshot};

use crate::inside::MessageSocket;
use crate::inside::locate::locate_calls;

/// Looking up lines for the live view may take one part in so many of the time.
const LOOKUP_THRIFT: u32 = 200;
/// A loop may sleep between its polls.
const POLLING_PAUSE: Duration = Duration::from_secs(2);
const MAX_KNOWN_SITES: usize = 8192;

pub(super) struct Rank {
    number: u32,
    /// It speaks or hangs up when the rank has ended.
    pub wrapper: MessageSocket,
    record: File,
    /// As it was last seen, and since when its progress has been that.
    seen: Option<(RecordHeader, Instant)>,
    polled_at: Option<Instant>,
    /// When it was first seen still.
    cpu_ms_before: Option<u64>,
}

/// Its processor time in milliseconds and its threads, unless it has ended.
fn process_of(pulse: &RecordHeader) -> Option<(u64, i64)> {
    let stat = procfs::process::Process::new(pulse.pid())
        .ok()?
        .stat()
        .ok()
        .filter(|stat| stat.state != 'Z')?;
    Some((
        (stat.utime + stat.stime) * 1000 / procfs::ticks_per_second(),
        stat.num_threads,
    ))
}

impl Rank {
    pub fn new(number: u32, wrapper: MessageSocket, record: File) -> Self {
        Self {
            number,
            wrapper,
            record,
            seen: None,
            polled_at: None,
            cpu_ms_before: None,
        }
    }

    pub fn look(&mut self, now: Instant) {
        let Some(pulse) = RecordHeader::of(&self.record) else {
            return self.seen = None;
        };
        let unchanged = self
            .seen
            .filter(|(before, _)| before.progress() == pulse.progress());
        let has_polled = unchanged.is_some_and(|(before, _)| before.polls() != pulse.polls());
        self.polled_at = if has_polled {
            Some(now)
        } else {
            self.polled_at.filter(|_| unchanged.is_some())
        };
        self.cpu_ms_before = match unchanged {
            Some(_) if !pulse.is_computing() => {
                self.cpu_ms_before.or_else(|| Some(process_of(&pulse)?.0))
            }
            _ => None,
        };
        self.seen = Some((pulse, unchanged.map_or(now, |(_, since)| since)));
    }

    /// Its progress, if it has been in one call for a while.
    pub fn still_at(&self, now: Instant) -> Option<u64> {
        let (pulse, since) = self.seen?;
        (!pulse.is_computing() && (now - since).as_millis() >= STILL_MS.into())
            .then(|| pulse.progress())
    }

    fn view(&self, detail: Detail, legend: &mut CallSiteTable) -> Option<(u32, RankSnapshot)> {
        let pulse = RecordHeader::of(&self.record)?;
        let since = self
            .seen
            .filter(|(seen, _)| seen.progress() == pulse.progress())
            .map(|(_, since)| since);
        let process = process_of(&pulse);
        let now = clock_gettime(ClockId::Monotonic);
        let facts = ProcessFacts {
            now_ns: now.tv_sec * 1_000_000_000 + now.tv_nsec,
            is_polling: since.is_some()
                && self
                    .polled_at
                    .is_some_and(|at| at.elapsed() < POLLING_PAUSE),
            threads: process.map_or(0, |(_, threads)| threads),
        };
        let cpu_ms = process.zip(self.cpu_ms_before).filter(|_| since.is_some());
        let mut view = RankSnapshot {
            rank: self.number,
            is_gone: process.is_none(),
            still_ms: since.map_or(0, |since| since.elapsed().as_millis() as u64),
            still_cpu_ms: cpu_ms.map_or(0, |((now, _), before)| now.saturating_sub(before)),
            ..read_record(&self.record, pulse, &facts, detail, legend)
        };
        trim_rank(&mut view, pulse.size());
        Some((pulse.size(), view))
    }
}

pub(super) struct Launch {
    id: u64,
    program: PathBuf,
    /// Where its ranks began.
    folder: PathBuf,
    size: u32,
    pub running: Vec<Rank>,
    ended: Vec<RankSnapshot>,
    /// That of `ended`.
    legend: CallSiteTable,
    located: HashMap<RawSite, CallSite>,
    next_lookup: Instant,
}

impl Launch {
    pub fn new(id: u64, program: PathBuf, folder: PathBuf) -> Self {
        let (legend, located) = Default::default();
        Self {
            id,
            program,
            folder,
            size: 0,
            running: Vec::new(),
            ended: Vec::new(),
            legend,
            located,
            next_lookup: Instant::now(),
        }
    }

    /// Their wrappers wait for this, since a script may go on to replace the program.
    pub fn end_ranks(&mut self, has_ended: impl FnMut(&mut Rank) -> bool) {
        let ranks: Vec<Rank> = self.running.extract_if(.., has_ended).collect();
        for rank in &ranks {
            if let Some((size, view)) = rank
                .view(Detail::Everything, &mut self.legend)
                .filter(|(size, _)| self.ended.len() < *size as usize)
            {
                self.size = size;
                self.ended.push(RankSnapshot {
                    is_gone: true,
                    ..view
                });
            }
        }
        if !ranks.is_empty() {
            self.locate(self.legend.sites().to_vec());
        }
    }

    fn locate(&mut self, mut sites: Vec<RawSite>) {
        sites.retain(|site| !self.located.contains_key(site));
        if !sites.is_empty() && self.located.len() < MAX_KNOWN_SITES {
            let began = Instant::now();
            let located = locate_calls(&sites, &self.program, &self.folder);
            self.located.extend(sites.into_iter().zip(located));
            self.next_lookup = Instant::now() + began.elapsed() * LOOKUP_THRIFT;
        }
    }

    pub fn view(&mut self, detail: Detail) -> LaunchRecords {
        let mut fresh = CallSiteTable::default();
        let legend = if detail == Detail::Glance {
            &mut fresh
        } else {
            &mut self.legend
        };
        let mut ranks = Vec::new();
        for (size, view) in self
            .running
            .iter()
            .filter_map(|rank| rank.view(detail, legend))
        {
            self.size = size;
            ranks.push(view);
        }
        let sites = legend.sites().to_vec();
        let members = legend.members();
        let is_any_still = ranks.iter().any(|view| view.still_ms >= STILL_MS);
        if detail > Detail::Glance || is_any_still || Instant::now() >= self.next_lookup {
            self.locate(sites.clone());
        }
        ranks.extend(self.ended.iter().map(|view| match detail {
            Detail::Glance => view.outline(),
            Detail::Books => RankSnapshot {
                costs: Vec::new(),
                spans: Vec::new(),
                ..view.clone()
            },
            Detail::Everything => view.clone(),
        }));
        let located = |site: &RawSite| {
            self.located.get(site).cloned().unwrap_or(CallSite {
                call: site.call.clone(),
                ..Default::default()
            })
        };
        let program = self
            .program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        LaunchRecords {
            launch: self.id,
            program: program
                .chars()
                .filter(|c| !c.is_control())
                .take(100)
                .collect(),
            size: self.size,
            sites: sites.iter().map(located).collect(),
            members,
            ranks,
        }
    }
}
