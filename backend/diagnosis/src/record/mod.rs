//! Reads the record that a rank's probe keeps. The rank can write anything there, at any time.

mod call_sites;
mod events;
mod layout;
mod tables;
mod trim;
mod violations;

use std::fs::File;

use skep_model::{OperationKind, RankRecords, RankSnapshot, RankState, SiteSpan, WaitMode};

pub use call_sites::{CallSiteTable, RawSite};
use layout::{Header, Record};
use tables::{TableReader, clamped, read_rows};
pub use trim::{trim_rank, trim_to_fit};

/// The size of a record. The probe takes no file of another size.
pub const RECORD_BYTES: u64 = size_of::<Record>() as u64;
pub(crate) const MAX_RANKS: usize = layout::MAX_RANKS as usize;
const MAX_OPERATIONS_IN_SUMMARY: usize = 4;

/// How much of a record is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// The snapshot says only what the rank is doing.
    Summary,
    /// The snapshot has all that a verdict needs.
    Records,
    /// The snapshot has the rank's profile too.
    Everything,
}

/// The small part of a record that is read several times a second.
#[derive(Clone, Copy)]
pub struct RecordHeader(Header);

impl RecordHeader {
    /// Returns `None` until the rank is past `MPI_Init`.
    pub fn of(file: &File) -> Option<Self> {
        let header: Header = read_rows(file, 0, 1).pop()?;
        let is_valid =
            header.size == RECORD_BYTES as i64 && (1..=layout::MAX_RANKS).contains(&header.ranks);
        is_valid.then_some(Self(header))
    }

    pub fn progress(&self) -> u64 {
        self.0.progress as u64
    }

    pub fn polls(&self) -> u64 {
        self.0.polls as u64
    }

    pub fn pid(&self) -> i32 {
        self.0.pid as i32
    }

    /// Returns the number of ranks in `MPI_COMM_WORLD`.
    pub fn size(&self) -> u32 {
        self.0.ranks as u32
    }

    pub fn is_computing(&self) -> bool {
        self.0.wait == layout::NOT_WAITING && self.0.stage < layout::FINALIZING
    }

    fn state(&self, facts: &ProcessFacts) -> RankState {
        match self.0.stage {
            layout::FINALIZING => RankState::Finalizing,
            layout::FINALIZED => RankState::Finished,
            _ if self.0.wait != layout::NOT_WAITING => RankState::Waiting,
            _ if facts.is_polling => RankState::Polling,
            _ => RankState::Computing,
        }
    }

    /// Whether the probe has left the record alone since before this header was read. Only then do
    /// the tables that were read meanwhile agree with each other.
    fn is_still_current(&self, file: &File) -> bool {
        let was_locked = self.0.version % 2 != 0;
        !was_locked && Self::of(file).is_some_and(|now| now.0.version == self.0.version)
    }
}

/// What only the watcher knows of a rank.
#[derive(Default)]
pub struct ProcessFacts {
    /// The present time by `CLOCK_MONOTONIC`.
    pub now_ns: i64,
    pub is_polling: bool,
    pub threads: i64,
}

/// Returns a snapshot that lacks only the rank's number and how long it has been still. The sites
/// and communicators that it refers to are added to `call_sites`.
pub fn read_record(
    file: &File,
    header: RecordHeader,
    facts: &ProcessFacts,
    detail: Detail,
    call_sites: &mut CallSiteTable,
) -> RankSnapshot {
    let mut reader = TableReader::new(file, header.0, call_sites);
    let mut snapshot = snapshot_of_header(header, facts, &mut reader);

    let awaits_operations = snapshot.needs.is_some();
    if detail > Detail::Summary || awaits_operations {
        snapshot.operations = reader.operations(awaits_operations);
    }
    if detail == Detail::Summary {
        snapshot
            .operations
            .retain(|operation| operation.is_awaited && operation.kind != OperationKind::Local);
        snapshot.operations.truncate(MAX_OPERATIONS_IN_SUMMARY);
        return snapshot;
    }

    snapshot.links = reader.peer_totals();
    snapshot.violations = reader.violations();
    if snapshot.lost_at.is_none() {
        snapshot.records = Some(RankRecords {
            tallies: reader.tallies(),
            collectives: reader.collective_logs(),
        });
    }
    if detail == Detail::Everything {
        add_profile(&mut snapshot, &header.0, &mut reader);
    }

    if !header.is_still_current(file) {
        snapshot.records = None;
    }
    snapshot
}

fn snapshot_of_header(
    record_header: RecordHeader,
    facts: &ProcessFacts,
    reader: &mut TableReader,
) -> RankSnapshot {
    let header = &record_header.0;
    let state = record_header.state(facts);

    let elapsed_ns = match state {
        RankState::Finalizing | RankState::Finished => clamped(header.finalized_at),
        _ => clamped(facts.now_ns.saturating_sub(header.origin)),
    };
    let mpi_ns = clamped(header.in_mpi) + current_call_ns(header, state, elapsed_ns);
    let site = match state {
        RankState::Polling => Some(reader.site(header.poll_site)),
        _ if header.progress > 0 => Some(reader.site(header.site)),
        _ => None,
    };
    let lost_at = match header.lost_at {
        0 => None,
        call => Some(reader.name(call).unwrap_or("a callback".into())),
    };
    let may_have_threads = header.may_use_threads != 0;

    RankSnapshot {
        doing: state,
        site,
        progress: record_header.progress(),
        elapsed_ns,
        mpi_ns: mpi_ns.min(elapsed_ns),
        needs: match header.wait {
            layout::FOR_ALL => Some(WaitMode::All),
            layout::FOR_ONE => Some(WaitMode::One),
            _ => None,
        },
        may_have_threads,
        has_threads: may_have_threads && facts.threads > header.helper_threads.saturating_add(1),
        lost_at,
        ..RankSnapshot::default()
    }
}

/// Returns the time that the rank has spent in its present call. The probe counts that time only
/// when the call returns.
fn current_call_ns(header: &Header, state: RankState, elapsed_ns: u64) -> u64 {
    if state == RankState::Waiting {
        elapsed_ns.saturating_sub(clamped(header.entered_at))
    } else {
        0
    }
}

fn add_profile(snapshot: &mut RankSnapshot, header: &Header, reader: &mut TableReader) {
    let current_call_ns = current_call_ns(header, snapshot.doing, snapshot.elapsed_ns);
    snapshot.costs = reader.costs(current_call_ns);
    snapshot.spans = reader.spans();
    snapshot.events = reader.events();
    snapshot.origin_ns = clamped(header.origin);
    snapshot.starved_share = clamped(header.starved) as f32 / header.starved_until.max(1) as f32;

    if current_call_ns > 0
        && let Some(site) = snapshot.site
    {
        snapshot.spans.push(SiteSpan {
            site,
            start_ns: snapshot.elapsed_ns - current_call_ns,
            end_ns: snapshot.elapsed_ns,
            mpi_ns: current_call_ns,
            calls: 1,
        });
    }
}
