//! Reads the record that a rank's probe keeps. The rank can write anything there, at any time.

mod call_sites;
mod events;
mod layout;
mod operations;
mod samples;
mod signatures;
mod tables;
mod trim;
mod variables;
mod violations;
mod windows;

use std::fs::File;

use skep_model::{OperationKind, RankRecords, RankSnapshot, RankState, SiteSpan, WaitMode};

pub use call_sites::{CallSiteTable, RawSite, SampledCode};
use layout::{Header, Record};
use operations::wait_mode;
use tables::{TableReader, clamped, read_rows, table};
pub use trim::{trim_rank, trim_to_fit};

/// The size of a record. The probe takes no file of another size.
pub const RECORD_BYTES: u64 = size_of::<Record>() as u64;
pub(crate) const MAX_RANKS: usize = layout::MAX_RANKS as usize;
pub(crate) const MAX_COMMUNICATORS: usize = layout::MAX_COMMUNICATORS as usize;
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

    /// Returns the ids of the threads that are inside MPI or that belong to it, if the rank waits
    /// while its other threads might call MPI.
    pub fn threads_in_mpi(&self, file: &File) -> Option<Vec<i32>> {
        let header = &self.0;
        if header.may_use_threads == 0
            || header.wait == layout::NOT_WAITING
            || header.has_unlisted_calls != 0
        {
            return None;
        }

        let mut ids = table!(file, mpi_threads, layout::MAX_MPI_THREADS);
        for row in table!(file, thread_calls, header.thread_calls) {
            if row.wait != layout::NOT_WAITING {
                ids.push(row.thread_id as i32);
            }
        }
        Some(ids)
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
    /// Each thread outside MPI sleeps until another thread of the rank wakes it.
    pub are_other_threads_parked: bool,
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

    let thread_rows = reader.thread_rows();
    snapshot.thread_calls = thread_rows
        .iter()
        .map(|row| reader.thread_call(row))
        .collect();
    // A call that cannot be followed speaks for the whole rank.
    let telling_call = snapshot
        .thread_calls
        .iter()
        .min_by_key(|call| call.needs.is_some());
    if let Some(call) = telling_call
        && snapshot.doing == RankState::Waiting
    {
        snapshot.site = Some(call.site);
        snapshot.needs = call.needs;
    }

    if detail > Detail::Summary || snapshot.needs.is_some() {
        snapshot.operations = reader.operations(&thread_rows);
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
    snapshot.excused = reader.suspicion(layout::EXCUSED);
    snapshot.one_sided = reader.one_sided(detail);
    if snapshot.lost_at.is_none() {
        snapshot.records = Some(RankRecords {
            tallies: reader.tallies(),
            collectives: reader.collective_logs(),
            pairs: reader.pairs(),
            datatypes: reader.datatypes(),
            inactive_requests: reader.inactive_requests(),
            special_peers: reader.special_peers(),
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
            layout::FOR_BUFFERED_SENDS => Some(WaitMode::All),
            wait => wait_mode(wait),
        },
        may_have_threads,
        has_threads: may_have_threads
            && !facts.are_other_threads_parked
            && facts.threads > header.helper_threads.saturating_add(1),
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
    snapshot.samples = reader.samples();
    snapshot.startup = reader.startup();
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
