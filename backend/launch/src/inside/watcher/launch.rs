//! What the watcher keeps of one `mpirun`'s ranks on this node.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use skep_diagnosis::{CallSiteTable, Detail, RawSite, STILL_MS};
use skep_model::windows::OneSided;
use skep_model::{CallSite, LaunchRecords, RankSnapshot};

use super::LAST_READ_TIMEOUT;
use super::inspector::Inspector;
use super::rank::WatchedRank;
use crate::inside::locate::locate_calls;

/// After looking up lines, the live view does without further lookups for this many times as long
/// as that took.
const LOOKUP_BACKOFF: u32 = 200;
const MAX_LOCATED_SITES: usize = 8192;
const MAX_PROGRAM_NAME_CHARS: usize = 100;

pub(super) struct WatchedLaunch {
    id: u64,
    program: PathBuf,
    /// The folder in which its ranks began.
    folder: PathBuf,
    world_size: u32,
    pub running: Vec<WatchedRank>,
    ended: Vec<RankSnapshot>,
    /// The call sites that the snapshots in `ended` refer to.
    sites: CallSiteTable,
    /// The source line of each call site that has been looked up.
    located: HashMap<RawSite, CallSite>,
    next_lookup: Instant,
    /// The time that is left for the ranks' last snapshots. A report that came too late would be
    /// lost whole, so the lines of samples are left out instead.
    time_for_endings: Duration,
    inspector: Inspector,
}

impl WatchedLaunch {
    pub fn new(id: u64, program: PathBuf, folder: PathBuf) -> Self {
        Self {
            inspector: Inspector::new(&program, &folder),
            id,
            program,
            folder,
            world_size: 0,
            running: Vec::new(),
            ended: Vec::new(),
            sites: CallSiteTable::default(),
            located: HashMap::new(),
            next_lookup: Instant::now(),
            time_for_endings: LAST_READ_TIMEOUT * 3 / 4,
        }
    }

    /// Ends the ranks whose flags are set. `has_ended` has a flag for each of `running`.
    pub fn end_ranks(&mut self, has_ended: &[bool]) {
        let mut ended = Vec::new();
        let ranks = std::mem::take(&mut self.running);
        for (rank, &has_ended) in ranks.into_iter().zip(has_ended) {
            if has_ended {
                ended.push(rank);
            } else {
                self.running.push(rank);
            }
        }
        self.take_last_snapshots(ended);
    }

    pub fn end_all_ranks(&mut self) {
        let ranks = std::mem::take(&mut self.running);
        self.take_last_snapshots(ranks);
    }

    /// Reads the ranks' records and looks up their lines. Only then are their sockets closed. The
    /// wrappers wait for that, since a script may go on to replace the program.
    fn take_last_snapshots(&mut self, ranks: Vec<WatchedRank>) {
        if ranks.is_empty() {
            return;
        }

        let deadline = Instant::now() + self.time_for_endings;
        for rank in &ranks {
            if let Some(mut reading) = rank.read(Detail::Everything, &mut self.sites)
                && self.ended.len() < reading.world_size as usize
            {
                self.inspector
                    .check_buffers(rank, &mut self.sites, &mut reading.snapshot);
                if let Some(frames) = &rank.frames {
                    frames.add_to(&mut reading.snapshot);
                }

                self.world_size = reading.world_size;
                self.ended.push(RankSnapshot {
                    is_gone: true,
                    ..reading.snapshot
                });
            }
        }
        self.locate(self.sites.sites().to_vec(), deadline);
        self.time_for_endings = deadline.saturating_duration_since(Instant::now());
    }

    fn locate(&mut self, mut sites: Vec<RawSite>, samples_deadline: Instant) {
        sites.retain(|site| !self.located.contains_key(site));
        // Each rank has samples at addresses of its own, so those wait for the last rank.
        if !self.running.is_empty() {
            sites.retain(|site| site.sampled.is_none());
        }
        if sites.is_empty() || self.located.len() >= MAX_LOCATED_SITES {
            return;
        }

        let began = Instant::now();
        let located = locate_calls(&sites, &self.program, &self.folder, samples_deadline);
        self.located.extend(sites.into_iter().zip(located));
        self.next_lookup = Instant::now() + began.elapsed() * LOOKUP_BACKOFF;
    }

    /// Reads the running ranks, and returns their snapshots with those of the ended ones.
    pub fn records(&mut self, detail: Detail) -> LaunchRecords {
        // The briefest report has only the sites that the running ranks are at.
        let mut current_sites = CallSiteTable::default();
        let table = if detail == Detail::Summary {
            &mut current_sites
        } else {
            &mut self.sites
        };
        let mut ranks = Vec::new();
        for rank in &self.running {
            if let Some(reading) = rank.read(detail, table) {
                self.world_size = reading.world_size;
                ranks.push(reading.snapshot);
            }
        }
        let sites = table.sites().to_vec();
        let members = table.members();
        if detail == Detail::Records {
            self.add_variables(&mut ranks);
        }

        let is_any_still = ranks.iter().any(|rank| rank.still_ms >= STILL_MS);
        if detail > Detail::Summary || is_any_still || Instant::now() >= self.next_lookup {
            self.locate(sites.clone(), Instant::now());
        }

        ranks.extend(self.ended.iter().map(|rank| with_detail(rank, detail)));
        LaunchRecords {
            launch: self.id,
            program: self.program_name(),
            size: self.world_size,
            sites: sites.iter().map(|site| self.call_site(site)).collect(),
            members,
            ranks,
        }
    }

    fn add_variables(&mut self, snapshots: &mut [RankSnapshot]) {
        self.inspector
            .read_waiting(&mut self.running, snapshots, self.world_size);
        for rank in &self.running {
            if let Some(frames) = &rank.frames
                && let Some(snapshot) = snapshots
                    .iter_mut()
                    .find(|snapshot| snapshot.rank == rank.number)
            {
                frames.add_to(snapshot);
            }
        }
    }

    pub fn read_failing_ranks(&mut self) {
        self.inspector.read_failing(&mut self.running);
    }

    fn call_site(&self, site: &RawSite) -> CallSite {
        match self.located.get(site) {
            Some(located) => located.clone(),
            None => CallSite {
                call: site.call.clone(),
                ..Default::default()
            },
        }
    }

    fn program_name(&self) -> String {
        let name = self.program.file_name().unwrap_or_default();
        name.to_string_lossy()
            .chars()
            .filter(|character| !character.is_control())
            .take(MAX_PROGRAM_NAME_CHARS)
            .collect()
    }
}

fn with_detail(snapshot: &RankSnapshot, detail: Detail) -> RankSnapshot {
    match detail {
        Detail::Summary => snapshot.outline(),
        Detail::Records => RankSnapshot {
            one_sided: snapshot.one_sided.as_ref().map(OneSided::without_log),
            costs: Vec::new(),
            spans: Vec::new(),
            events: Vec::new(),
            samples: Default::default(),
            ..snapshot.clone()
        },
        Detail::Everything => snapshot.clone(),
    }
}
